"""The model for a loss that is not convex: its Hessian with the negative curvature turned over.

At a good solution, rows on either side of an inflection cancel most of each other's curvature.
A model made of the positive part alone is far too stiff, and takes ten times the steps.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import kernel
from proxfit._utils.native import add_gram, cholesky, copy, eigen, eigen_memory, fill
from proxfit._utils.records import record
from proxfit.arrays import TINY, Floats
from proxfit.backends.views import symmetrise
from proxfit.penalties.blocks import Blocks
from proxfit.solvers.newton.gram import CONSTANT, RIDGE, Gram

#: The share of the rows in each of the two parts, and the steps that both cost. Most rows are
#: flat, and get little chance.
SHARE, PRICE = 0.2, 8.0
#: The least curvature in any direction, as a share of the diagonal of both parts together.
FLOOR = 1e-3
#: That diagonal is at least this share of a typical one, as a rare column's rows may all be flat.
RARE = 1e-3


@record
class Signed(NamedTuple):
    """A `Gram` model that is renewed from rows whose curvatures have both signs."""

    gram: Gram
    scales: Floats
    #: The Hessian of the rows that curve downwards, a copy of the curvatures, and LAPACK's memory.
    down: Floats
    curvature: Floats
    work: Floats

    def price(self, grade: float) -> float:
        return PRICE

    def renew(self, sub: Any, grade: float, exact: bool) -> None:
        share, weights = 1.0 if exact else SHARE, sub.rows.curvature.reshape(-1)
        copy(weights, self.curvature)
        _positive_part(-1.0, self.curvature, weights)
        sub.hessian(self.down, share, not exact)
        _positive_part(1.0, self.curvature, weights)
        sub.hessian(self.gram.H, share, not exact)
        copy(self.curvature, weights)
        self.turn_over()

    def learn(self, move: Floats, change: Floats) -> None:
        self.gram.learn(move, change)

    def minimise(
        self,
        penalty: Blocks,
        alpha: float,
        x: Floats,
        u: Floats,
        slope: Floats,
        wanted: float,
        weights: Floats,
    ) -> bool:
        return self.gram.minimise(penalty, alpha, x, u, slope, wanted, weights)

    @kernel
    def turn_over(self) -> None:
        """Replace `H` by `H - down` with the sizes of its eigenvalues, at a unit diagonal."""
        gram, scales, A, _, work = self
        H, scale, values, m, typical = gram.H, gram.work[0], gram.work[1], len(A), 0.0
        gram.state[RIDGE], gram.state[CONSTANT] = -1.0, 0.0
        for e in range(m):
            typical += (H[e, e] + A[e, e]) / scales[e] ** 2 / m
        for e in range(m):
            scale[e] = math.sqrt(H[e, e] + A[e, e] + (RARE * typical + TINY) * scales[e] ** 2)
        for e in range(m):
            for f in range(m):
                H[e, f] -= A[e, f]
                A[e, f] = gram.R[e, f] = H[e, f] / scale[e] / scale[f]
            gram.R[e, e] += FLOOR / 10
        if not cholesky(gram.R, m):
            eigen(A, values, work)
            for e in range(m):
                for f in range(m):
                    A[e, f] *= math.sqrt(abs(values[e])) * scale[f]
                fill(H[e], 0.0)
            add_gram(1.0, A, False, m, m, H, 0)
            symmetrise(H)
        for e in range(m):
            H[e, e] += FLOOR * scale[e] ** 2


@kernel
def _positive_part(sign: float, values: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = max(sign * values[i], 0.0)


def new_signed(gram: Gram, scales: Floats, scores: int) -> Signed:
    """The model around this matrix, for rows with so many scores in all."""
    return Signed(gram, scales, np.empty(gram.H.shape), np.empty(scores), eigen_memory(len(scales)))
