"""The model for several responses under a quadratic loss, which all share one Gram matrix."""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import inlined, internal, kernel
from proxfit._utils.native import axpy, cholesky, copy, dot, fill, solve_lower, solve_upper, total
from proxfit._utils.records import record
from proxfit.arrays import TINY, Floats, Index
from proxfit.backends import Block
from proxfit.losses import Loss
from proxfit.penalties.blocks import LOWER, NORM, UPPER, Blocks, best, group_prox
from proxfit.problem import CentredProblem
from proxfit.solvers.newton.hessians import CALL, LARGEST_GRAM
from proxfit.solvers.newton.plans import ALWAYS_GRAM
from proxfit.solvers.newton.workspace import Workspace

#: The most sweeps for one model. A sweep costs next to nothing beside a factorisation for all the
#: responses together, which is what takes over if these are not enough.
SWEEPS = 300
#: The sweeps between extrapolations.
CYCLE = 6
#: Nanoseconds for a number of the matrix in a sweep, and the products that a sweep may cost.
SWEEP_STEP, MOST_PRODUCTS = 0.2, 1.5


@record
class SharedGram(NamedTuple):
    """Block coordinate descent, in which a move changes the slopes of its own response alone.

    Anderson's method extrapolates from every few sweeps.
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
    #: The points and the slopes of a cycle of sweeps, and a matrix and a vector for mixing them.
    history: Floats
    mixing: Floats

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
        """As `Gram.minimise`."""
        responses, places, slopes, history = self.responses, self.places, self.slopes, self.history
        fill(slopes.reshape(-1), 0.0)
        for _ in range(SWEEPS // len(self.mixing)):
            for e in range(len(u)):
                slopes[responses[e], places[e]] = slope[e]
            copy(u, history[0, 0])
            for k in range(1, len(self.mixing)):
                _sweep(self, penalty, alpha, u)
                for e in range(len(u)):
                    slope[e] = history[1, k, e] = slopes[responses[e], places[e]]
                copy(u, history[0, k])
                if k % 2 and penalty.violation(alpha, u, slope, weights) <= wanted:
                    return True
            _extrapolate(self, penalty, alpha, u, slope)
        return False


@internal
def _sweep(model: SharedGram, penalty: Blocks, alpha: float, u: Floats) -> None:
    (_, responses, places, metric, slopes, work, _, _), (table, starts, members) = model, penalty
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


@internal
def _extrapolate(
    model: SharedGram, penalty: Blocks, alpha: float, u: Floats, slope: Floats
) -> None:
    """Go to the mix of the cycle's points whose sweeps cancel best, if the model is lower there."""
    points, slopes, R, count = (
        model.history[0],
        model.history[1],
        model.mixing,
        len(model.mixing) - 1,
    )
    new, change, mix = model.work[0], model.work[1], R[count, :count]
    for a in range(count):
        for e in range(len(u)):
            change[e] = model.metric[e] * (points[a + 1, e] - points[a, e])
        for b in range(a, count):
            product = 0.0
            for e in range(len(u)):
                product += change[e] * (points[b + 1, e] - points[b, e])
            R[a, b] = product
        R[a, a], mix[a] = R[a, a] * (1 + 1e-10) + TINY, 1.0
    if not cholesky(R, count):
        return
    solve_lower(R, count, mix)
    solve_upper(R, count, mix)
    copy(u, new)
    fill(change, 0.0)
    for a in range(count - 1):
        share = mix[a] / total(mix)
        for e in range(len(u)):
            new[e] += share * (points[a + 1, e] - u[e])
            change[e] += share * (slopes[a + 1, e] - slope[e])
    move, inside = points[0], True
    for e in range(len(u)):
        move[e] = new[e] - u[e]
        inside &= penalty.table[LOWER, e] <= new[e] <= penalty.table[UPPER, e]
    if inside and dot(move, slope) + dot(move, change) / 2 + penalty.change(alpha, u, new) < 0:
        copy(new, u)
        axpy(1.0, change, slope)


@inlined
def _move(model: SharedGram, e: int, new: float, u: Floats) -> None:
    if new != u[e]:
        axpy(new - u[e], model.H[model.places[e]], model.slopes[model.responses[e]])
        u[e] = new


def shares(space: Workspace, index: Index) -> bool:
    """Whether the entries `index` are of several responses, and a shared matrix would pay."""
    if not (space.problem.loss.quadratic and space.classes > 1 and len(index) > ALWAYS_GRAM):
        return False
    columns = len(np.unique(index % space.width))
    affordable = MOST_PRODUCTS * (space.costs(index).products + CALL)
    return columns <= LARGEST_GRAM and SWEEP_STEP * len(index) * columns < affordable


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
    cycle = np.empty((2, CYCLE + 1, len(index))), np.empty((CYCLE + 1, CYCLE + 1))
    return SharedGram(H, responses, places, metric, *memory, *cycle)
