"""The model for a loss that is not convex: its Hessian with the negative curvature turned over.

At a good solution, rows on either side of an inflection cancel most of each other's curvature.
A model made of the positive part alone is far too stiff, and takes ten times the steps.
"""

import numpy as np
from scipy.linalg import eigh

from proxfit.arrays import TINY, Floats
from proxfit.solvers.newton.gram import CONSTANT, RIDGE, Gram
from proxfit.solvers.newton.subproblems import Shared

#: The share of the rows in each of the two parts, and the steps that both cost. Most rows are
#: flat, and get little chance.
SHARE, PRICE = 0.2, 8.0
#: The least curvature in any direction, as a share of the diagonal of both parts together.
FLOOR = 1e-3
#: That diagonal is at least this share of a typical one, as a rare column's rows may all be flat.
RARE = 1e-3


class Signed:
    """A `Gram` model that is renewed from rows whose curvatures have both signs."""

    def __init__(self, gram: Gram, sub: Shared, scales: Floats) -> None:
        self.gram, self.scales = gram, scales
        sub.parts = [part._replace(floor=-np.inf) for part in sub.parts]
        self.learn, self.minimise = gram.learn, gram.minimise

    def price(self, grade: float) -> float:
        return PRICE

    def renew(self, sub: Shared, grade: float, exact: bool) -> None:
        H, weights = self.gram.H, sub.rows.curvature
        signed, down = weights.copy(), np.empty(H.shape)
        for part, out in (-signed, down), (signed, H):
            np.maximum(part, 0.0, out=weights)
            sub.hessian(out, 1.0 if exact else SHARE, not exact)
        weights[:] = signed
        size = H.diagonal() + down.diagonal()
        scale = np.sqrt(size + (RARE * (size / self.scales**2).mean() + TINY) * self.scales**2)
        values, vectors = eigh(
            (H - down) / scale / scale[:, None], check_finite=False, driver="evd"
        )
        vectors *= scale[:, None]
        np.matmul(vectors * (np.abs(values) + FLOOR), vectors.T, H)
        self.gram.state[[RIDGE, CONSTANT]] = -1.0, 0.0
