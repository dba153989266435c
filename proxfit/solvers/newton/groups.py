"""The model as a dense matrix, under a penalty with groups."""

import math
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import internal, kernel
from proxfit._utils.native import axpy, cholesky, fill, solve_lower, solve_upper
from proxfit._utils.records import record
from proxfit.arrays import TINY, Floats, Index
from proxfit.penalties.blocks import Blocks, group_prox
from proxfit.solvers.newton import faces
from proxfit.solvers.newton.faces import DAMPING, NEW, RESIDUAL, Face, off_face, settle
from proxfit.solvers.newton.gram import SIZE, Gram, sweep
from proxfit.solvers.newton.pivoting import gather

#: The least share of its diagonal that is added to a face's matrix, which may be singular.
RIDGE = 1e-10
#: For each this many entries, a factorisation costs a sweep, or a step of conjugate gradients.
SWEEP_ENTRIES, STEP_ENTRIES = 16, 32


@record
class BlockGram(NamedTuple):
    """Block coordinate descent finds the face, and Newton steps on it finish.

    A group's curvature changes with every move, so those steps come from conjugate gradients, with
    an earlier Cholesky factor as the preconditioner.
    """

    gram: Gram
    face: Face
    #: Each entry's place in the factor, or -1.
    places: Index
    #: In an array, the steps of conjugate gradients that a new factor would have saved so far.
    regret: Floats

    def price(self, grade: float) -> float:
        return self.gram.price(grade)

    def renew(self, sub: Any, grade: float, exact: bool) -> None:
        self.gram.renew(sub, grade, exact)
        self.regret[0] = math.inf

    def learn(self, move: Floats, change: Floats) -> None:
        self.gram.learn(move, change)

    def times(self, move: Floats, out: Floats) -> None:
        self.gram.times(move, out)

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
        """As `Gram.minimise`."""
        # Descent is skipped on the last face if that has a factor, unless `u` is a prediction.
        wrong_face = self.regret[0] == math.inf
        for e in range(len(u)):
            wrong_face |= u[e] != x[e]
        wrong_face = wrong_face or off_face(penalty, alpha, u, slope, weights, self.face) > wanted
        return settle(
            self, penalty, alpha, u, slope, wanted, weights, self.face, wrong_face, DAMPING
        )

    @kernel
    def descend(
        self,
        penalty: Blocks,
        alpha: float,
        u: Floats,
        slope: Floats,
        wanted: float,
        weights: Floats,
    ) -> bool:
        """Sweep while that is on course to meet `wanted` for the price of a factorisation."""
        H, (table, starts, members) = self.gram.H, penalty
        metric, rhs, new = self.gram.work[0], self.gram.work[1], self.gram.work[2]
        for g in range(len(starts) - 1):
            group = members[starts[g] : starts[g + 1]]
            for e in group:
                new[e] = 1 / math.sqrt(H[e, e]) if H[e, e] > 0 else 0.0
            for e in group:
                metric[e] = 0.0  # Gershgorin's bound on the group's block, at a unit diagonal
                for f in group:
                    metric[e] += abs(H[e, f]) * new[f]
                metric[e] *= H[e, e] * new[e]
        most, last = 4 + len(u) // SWEEP_ENTRIES, penalty.violation(alpha, u, slope, weights)
        for done in range(1, most + 1):
            sweep(H, table, alpha, u, slope)
            for g in range(len(starts) - 1):
                for e in members[starts[g] : starts[g + 1]]:
                    rhs[e] = metric[e] * u[e] - slope[e]
                group_prox(penalty, g, alpha, rhs, metric, new)
                for e in members[starts[g] : starts[g + 1]]:
                    if new[e] != u[e]:
                        axpy(new[e] - u[e], H[e], slope)
                        u[e] = new[e]
            left = penalty.violation(alpha, u, slope, weights)
            if left <= wanted:
                return True
            if 12 * done >= most and left * (left / last) ** ((most - done) / 2) > wanted:
                break
            last = left
        return False

    @internal
    def step(self, penalty: Blocks, face: Face, wanted: float, weights: Floats) -> None:
        """As `Wide.step`, to a residual of about `wanted`."""
        gram, regret, changed = self.gram, self.regret, False
        for e in range(len(self.places)):
            changed |= face.mask[e] != (self.places[e] >= 0)
        if changed or regret[0] >= 2 + gram.state[SIZE] / STEP_ENTRIES:
            gram.state[SIZE], regret[0] = _factor(gram, penalty, face, self.places), 0.0
        size, last, solution = int(gram.state[SIZE]), math.inf, gram.work[3]
        faces.begin_conjugate_gradients(face.work)
        fill(face.work[NEW], 0.0)
        for _ in range(3 + size // STEP_ENTRIES):
            for a in range(size):
                solution[a] = face.work[RESIDUAL, gram.face[a]]
            solve_lower(gram.R, size, solution)
            solve_upper(gram.R, size, solution)
            for a in range(size):
                face.work[NEW, gram.face[a]] = solution[a]
            last, left = faces.conjugate_step(self, penalty, face, face.work[NEW], last, weights)
            if left <= wanted:
                return
            regret[0] += 1


@internal
def _factor(gram: Gram, penalty: Blocks, face: Face, places: Index) -> int:
    """Factor the model's and the penalty's Hessian on the face, and return its size."""
    H, R, (mask, rows), size, ridge = gram.H, gram.R, face, 0, RIDGE
    for e in range(len(mask)):
        places[e], gram.face[size] = size if mask[e] else -1, e
        size += mask[e]
    while ridge < 1:
        gather(H, gram.face[:size], ridge, R)
        for a in range(size):
            R[a, a] += rows[1, gram.face[a]] + TINY
        for g in range(len(penalty.starts) - 1):
            group = penalty.members[penalty.starts[g] : penalty.starts[g + 1]]
            for e in group:
                for f in group:
                    if 0 <= places[e] <= places[f]:
                        R[places[e], places[f]] -= rows[2, e] * rows[2, f]
        if cholesky(R, size):
            break
        ridge *= 100
    return size


def new_block_gram(gram: Gram) -> BlockGram:
    """The model around this matrix."""
    return BlockGram(gram, faces.new_face(len(gram.H)), np.full(len(gram.H), -1), np.zeros(1))
