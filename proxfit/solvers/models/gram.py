"""The model as a dense matrix."""

import numpy as np
from scipy.linalg.lapack import dpotrf

from proxfit.arrays import Floats, Index
from proxfit.jit import kernel
from proxfit.penalties.elastic_net import Terms
from proxfit.solvers.models import active_set, descent


class Gram:
    """Coordinate descent finds the support, and a direct solve on it finishes."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = np.require(matrix, np.float64, ["C", "W"])

    def minimise(self, gradient: Floats, x: Floats, terms: Terms, *, exact: bool) -> Floats:
        """The minimiser; unless `exact`, a large model settles for a point near it."""
        H, k, table = self.matrix, len(x), np.array(terms)
        u, slope = x.copy(), gradient.copy()
        # These sweeps cost about as much as the factorisation that they may save.
        done = descent.on_gram(H, slope, u, table, 4 + k // 16, 1e-4)
        if done and not exact and k > 64 and terms.l1.any():
            return u
        diagonal = H.diagonal() + terms.l2
        free = ((u != 0) | (terms.l1 == 0)) & (terms.lower < u) & (u < terms.upper)
        members = np.flatnonzero(free & (diagonal > 0))
        size, R, face = len(members), np.empty((k, k)), np.empty(k, dtype=np.intp)
        face[:size] = members
        for ridge in (1e-13, 1e-11, 1e-8, 1e-4):
            block = np.empty((size, size))
            _copy(H, members, np.arange(size), block)
            block.ravel()[:: size + 1] = diagonal[members] * (1 + ridge)
            factor, failed = (
                dpotrf(block.T, lower=1, overwrite_a=1, clean=0) if size else (block, 0)
            )
            if not failed:
                R[:size, :size] = factor.T
                # The cap keeps one call to about a second, so that Ctrl-C is heard.
                changes = min(20 * k + 100, 10**9 // k**2)
                active_set.finish(H, slope, u, table, R, face, size, ridge, changes)
                break
        return u

    def correct(self, move: Floats, change: Floats) -> None:
        """Make the matrix agree with a measured change of the gradient, by the BFGS formula."""
        guess = self.matrix @ move
        seen, expected = float(move @ change), float(move @ guess)
        if expected > 0 and 0.2 * expected < seen < 5 * expected:
            pair = np.array([change, guess])
            self.matrix += pair.T @ (pair / [[seen], [-expected]])

    def extended(self, kept: Index, rows: Floats, order: Index) -> "Gram":
        """A matrix of the entries `kept` and then of new `rows`, which go to the places `order`."""
        matrix, new = np.empty((len(order), len(order))), order[len(kept) :]
        _copy(self.matrix, kept, order[: len(kept)], matrix)
        rows = rows[:, np.argsort(order)]
        matrix[new], matrix[:, new] = rows, rows.T
        return Gram(matrix)


@kernel
def _copy(source: Floats, index: Index, places: Index, target: Floats) -> None:
    """`target[places, places] = source[index, index]`, several times as fast as NumPy does it."""
    for a in range(len(index)):
        row, out = source[index[a]], target[places[a]]
        for b in range(len(index)):
            out[np.uint64(places[b])] = row[np.uint64(index[b])]
