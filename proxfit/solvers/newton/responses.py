"""The model for several responses under a quadratic loss, which all share one Gram matrix."""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import inlined, internal, kernel
from proxfit._utils.native import axpy, copy, fill
from proxfit._utils.records import record
from proxfit.arrays import Floats, Index
from proxfit.backends import Block
from proxfit.losses import Loss
from proxfit.penalties.blocks import NORM, Blocks, best, group_prox
from proxfit.problem import CentredProblem
from proxfit.solvers.newton.anderson import Cycle, new_cycle
from proxfit.solvers.newton.faces import CHANGE, DAMPING, MOVE, Face, new_face, settle
from proxfit.solvers.newton.hessians import FACTOR_STEP
from proxfit.solvers.newton.plans import SWEEP_STEP
from proxfit.solvers.newton.response_faces import ResponseFaces, new_response_faces

#: Under groups, a Newton step costs about as much as this many factors of one response's block.
GROUP_FACTORS = 4
#: The share of the squared violation that an unfinished model may keep without it being a crawl.
PROGRESS = 0.5
#: The sweeps between extrapolations.
CYCLE = 6
#: Nanoseconds in a sweep for each entry, beyond its row of the matrix.
SWEEP_ENTRY = 30.0


@record
class SharedGram(NamedTuple):
    """Block coordinate descent, in which a move changes the slopes of its own response alone.

    Anderson's method extrapolates from every few sweeps, and Newton steps finish.
    """

    #: The Hessian among the working set's columns, and each entry's response and place in it.
    H: Floats
    responses: Index
    places: Index
    #: For each entry, a curvature that bounds its group's block.
    metric: Floats
    #: The model's slopes, with a row for each response; and two vectors of entries.
    slopes: Floats
    work: Floats
    cycle: Cycle
    face: Face
    faces: ResponseFaces

    def price(self, grade: float) -> float:
        return np.inf

    def renew(self, sub: Any, grade: float, exact: bool) -> None:
        pass

    def learn(self, move: Floats, change: Floats) -> None:
        pass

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
        """As `Gram.minimise`. Any other model is so much dearer that good progress will do."""
        enough = PROGRESS * penalty.violation(alpha, u, slope, weights)
        done = settle(self, penalty, alpha, u, slope, wanted, weights, self.face, True, DAMPING)
        return done or penalty.violation(alpha, u, slope, weights) < enough

    @internal
    def descend(
        self,
        penalty: Blocks,
        alpha: float,
        u: Floats,
        slope: Floats,
        wanted: float,
        weights: Floats,
    ) -> bool:
        """Sweep until that meets `wanted`, or has cost about as much as a Newton step."""
        responses, places, slopes, new = self.responses, self.places, self.slopes, self.work[1]
        fill(slopes.reshape(-1), 0.0)
        for e in range(len(u)):
            slopes[responses[e], places[e]] = slope[e]
        for done in range(_affordable_sweeps(self, penalty, u)):
            k = done % CYCLE
            if k == 0 and done:
                self.cycle.extrapolate(penalty, alpha, self.metric, new)
                for e in range(len(u)):
                    _move(self, e, new[e], u)
            if k == 0:
                copy(u, self.cycle.points[0])
            _sweep(self, penalty, alpha, u)
            copy(u, self.cycle.points[k + 1])
            for e in range(len(u)):
                slope[e] = slopes[responses[e], places[e]]
            if k % 2 == 0 and penalty.violation(alpha, u, slope, weights) <= wanted:
                return True
        return False

    def step(self, penalty: Blocks, face: Face, wanted: float, weights: Floats) -> None:
        """As `Wide.step`."""
        self.faces.solve(penalty, face)
        self.times(face.work[MOVE], face.work[CHANGE])

    @internal
    def times(self, move: Floats, out: Floats) -> None:
        """Write the Hessian times a move."""
        fill(self.slopes.reshape(-1), 0.0)
        for e in range(len(move)):
            if move[e] != 0:
                axpy(move[e], self.H[self.places[e]], self.slopes[self.responses[e]])
        for e in range(len(move)):
            out[e] = self.slopes[self.responses[e], self.places[e]]


@inlined
def _affordable_sweeps(model: SharedGram, penalty: Blocks, u: Floats) -> int:
    support, count = 0, len(model.slopes)
    for e in range(len(u)):
        support += u[e] != 0
    factors = GROUP_FACTORS if len(penalty.members) else count
    step = factors * FACTOR_STEP * (support / count) ** 3 + support**2 / count
    return 1 + int(step / (SWEEP_STEP * support * len(model.H) + SWEEP_ENTRY * len(u)))


@internal
def _sweep(model: SharedGram, penalty: Blocks, alpha: float, u: Floats) -> None:
    (responses, places, metric, slopes, work), (table, starts, members) = model[1:6], penalty
    linear, new = work[0], work[1]
    for e in range(len(u)):
        if table[NORM, e] == 0:
            linear[e] = metric[e] * u[e] - slopes[responses[e], places[e]]
            _move(model, e, best(table, e, alpha, linear[e], metric[e], u[e]), u)
    for g in range(len(starts) - 1):
        for e in members[starts[g] : starts[g + 1]]:
            linear[e] = metric[e] * u[e] - slopes[responses[e], places[e]]
        group_prox(penalty, g, alpha, linear, metric, new)
        for e in members[starts[g] : starts[g + 1]]:
            _move(model, e, new[e], u)


@inlined
def _move(model: SharedGram, e: int, new: float, u: Floats) -> None:
    if new != u[e]:
        axpy(new - u[e], model.H[model.places[e]], model.slopes[model.responses[e]])
        u[e] = new


def _gram(block: Block, loss: Loss, columns: Index) -> tuple[Floats]:
    return (block.design.gram(columns, block.weight),)


def new_shared_gram(problem: CentredProblem, penalty: Blocks, index: Index) -> SharedGram:
    """The model on the entries `index`, which have this penalty."""
    responses, columns = np.divmod(index, len(problem.scales))
    columns, places = np.unique(columns, return_inverse=True)
    H = problem.loss.smoothness * problem.sum(_gram, columns)[0]
    metric, roots = H.diagonal()[places], np.sqrt(H.diagonal())
    labels = penalty.labels() * (responses[-1] + 1) + responses
    labels, counts = labels[penalty.members], np.bincount(labels[penalty.members])
    for label in np.flatnonzero(counts > 1):  # Gershgorin's bound, at a unit diagonal
        own = places[entries := penalty.members[labels == label]]
        ratios = roots[own, None] / np.where(roots[own] > 0, roots[own], np.inf)
        metric[entries] = (np.abs(H[np.ix_(own, own)]) * ratios).sum(axis=1)
    memory = np.empty((responses[-1] + 1, len(H))), np.empty((2, len(index)))
    cycle = new_cycle(CYCLE, len(index), quadratic=True)
    starts = np.searchsorted(responses, np.arange(responses[-1] + 2))
    faces = new_face(len(index)), new_response_faces(H, places, starts, len(penalty.starts) - 1)
    return SharedGram(H, responses, places, metric, *memory, cycle, *faces)
