"""The model as a dense matrix, kept from step to step by BFGS updates."""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import internal, kernel
from proxfit._utils.native import axpy, dot, fill
from proxfit._utils.records import record
from proxfit.arrays import Floats, Index
from proxfit.penalties.blocks import L2, NORM, Blocks, best, on_face
from proxfit.solvers.newton import pivoting

#: The numbers in `Gram.state`: the factor's size, ridge and alpha, and 1 while `H` is exact
#: everywhere. A ridge of -1 means that there is no factor.
SIZE, RIDGE, ALPHA, CONSTANT = range(4)
#: How much larger a sample of rows is at each grade.
GROWTH = 1.6
#: What sweeps of descent are for. They may only fill a face that is far too small, as on a nearly
#: singular matrix they wake zeros that pivots must then drop one by one. They may find the signs
#: before each factorisation. Or where that costs far more than an evaluation, they may spare it.
FILLING, SIGNS, THRIFTY = range(3)
#: A matrix of so few entries is never `THRIFTY`.
ALWAYS_FACTORED = 64
#: A factor of this size is updated along with its matrix. A smaller one is as soon made again.
UPDATED = 16
#: One of this size is kept until its ridge has fallen to this share. Too much ridge only shortens
#: the steps, and a few more of those cost less than a new factor.
KEPT, STALE = 64, 0.75


@record
class Gram(NamedTuple):
    """Coordinate descent finds the signs, and a direct solve on the support finishes."""

    H: Floats
    R: Floats
    face: Index
    work: Floats
    state: Floats
    #: The share of the rows in a first sample, and how many steps a Hessian of all rows costs.
    share: float
    cost: float
    #: Whether the Hessian is the same at every point.
    quadratic: bool
    #: What its sweeps are for.
    sweeps: int

    def price(self, grade: float) -> float:
        """The steps that a renewal costs."""
        if self.state[CONSTANT]:
            return np.inf
        return self.cost * min(self.share * GROWTH ** min(grade, 99.0), 1.0)

    def renew(self, sub: Any, grade: float, exact: bool) -> None:
        """Take the Hessian at the last evaluation, in float64 if it must be `exact`."""
        share = self.share * GROWTH ** min(grade, 99.0)
        constant = self.quadratic and share > 0.5
        sub.hessian(self.H, 1.0 if share > 0.5 else share, not (exact or constant or self.cost < 1))
        self.state[RIDGE], self.state[CONSTANT] = -1.0, constant

    @kernel
    def times(self, move: Floats, out: Floats) -> None:
        """Write the matrix times a move."""
        fill(out, 0.0)
        for e in range(len(move)):
            if move[e] != 0:
                axpy(move[e], self.H[e], out)

    @kernel
    def learn(self, move: Floats, change: Floats) -> None:
        """Make the matrix agree with a measured change of the gradient, by the BFGS formula."""
        H, guess = self.H, self.work[0]
        if self.state[CONSTANT]:
            return
        self.times(move, guess)
        seen, expected = dot(move, change), dot(move, guess)
        if expected > 0 and 0.02 * expected < seen < 20 * expected:
            for e in range(len(H)):
                row, up, down = H[e], change[e] / seen, guess[e] / expected
                for f in range(len(row)):
                    row[f] += up * change[f] - down * guess[f]
            size = int(self.state[SIZE]) if self.state[RIDGE] > 0 else 0
            for a in range(size):
                self.work[1, a] = change[self.face[a]] / np.sqrt(seen)
                self.work[2, a] = guess[self.face[a]] / np.sqrt(expected)
            if size < UPDATED or not pivoting.update(self.R, size, self.work[1], self.work[2]):
                self.state[RIDGE] = -1.0

    @kernel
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
        """Move `u`, where the model's gradient is `slope`, to near the minimiser.

        `x` is the iterate. Returns whether the squared violation under `weights` met `wanted`.
        """
        H, state, table, support, kept = self.H, self.state, penalty.table, 0, 0
        fits, least = state[RIDGE] > 0, state[ALPHA] * (STALE if state[SIZE] >= KEPT else 1.0)
        for e in range(len(x)):
            if x[e] != u[e]:  # the iterate's face is a better start than a prediction's
                axpy(x[e] - u[e], H[e], slope)
                u[e] = x[e]
            support += on_face(table, e, alpha, x[e]) and H[e, e] + table[L2, e] > 0
            fits = fits and (table[L2, e] == 0 or least <= alpha <= state[ALPHA])
        for a in range(int(state[SIZE]) if fits else 0):
            kept += on_face(table, self.face[a], alpha, x[self.face[a]])
        # Along a path the last factor still fits, and updating it beats starting over.
        if not (fits and kept == support == state[SIZE]):
            # Sweeps may cost as much as the factorisation that they could save.
            full = self.sweeps == FILLING and 2 * support > len(x)
            for done in range(0 if full else 4 + len(x) // 16):
                changes = sweep(H, table, alpha, u, slope)
                if self.sweeps == THRIFTY and penalty.violation(alpha, u, slope, weights) <= wanted:
                    state[RIDGE] = -1.0
                    return True
                if changes <= 2 and done * 16 * len(x) >= support * support - 4096:
                    break
            state[SIZE], state[RIDGE] = pivoting.factor(H, table, alpha, u, self.R, self.face)
            state[ALPHA] = alpha
        elif self.quadratic and alpha < state[ALPHA]:
            wanted *= 1e-4  # a new factor would have given the coefficients all their digits
        if state[RIDGE] > 0:
            state[SIZE] = pivoting.finish(
                H, table, alpha, u, slope, self.R, self.face, int(state[SIZE]), state[RIDGE],
                wanted, weights, self.work,
            )  # fmt: skip
        return True


def new_gram(m: int, share: float, cost: float, quadratic: bool, sweeps: int) -> Gram:
    """A model of `m` entries, which has yet to be renewed."""
    memory = np.empty((m, m)), np.empty((m, m)), np.empty(m, dtype=np.intp), np.empty((5, m))
    settings = float(share), float(cost), bool(quadratic), int(sweeps)
    return Gram(*memory, np.array([0, -1, 0, 0.0]), *settings)


@internal
def sweep(H: Floats, table: Floats, alpha: float, u: Floats, slope: Floats) -> int:
    """Minimise along each lone entry. Returns how many changed their sign."""
    changes = 0
    for e in range(len(u)):
        new = best(table, e, alpha, H[e, e] * u[e] - slope[e], H[e, e], u[e])
        if new != u[e] and table[NORM, e] == 0:
            changes += not new * u[e] > 0
            axpy(new - u[e], H[e], slope)
            u[e] = new
    return changes
