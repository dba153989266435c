"""Coordinate descent on a model that is known only through X's columns and the rows' weights.

Each entry moves together with the intercepts that suit it best. That centres its column under the
rows' weights, without touching the rows where it is zero.
"""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import inlined, kernel
from proxfit._utils.native import axpy, copy, dot, fill, total
from proxfit._utils.records import record, separate
from proxfit.arrays import Floats, Index
from proxfit.backends.views import Entries
from proxfit.penalties.blocks import L2, NORM, Blocks, best, group_prox
from proxfit.problem import CentredProblem
from proxfit.problem.fused import Fused, class_overlap
from proxfit.solvers.newton.anderson import Cycle, new_cycle
from proxfit.solvers.newton.levelling import Shifts, level

#: The sweeps between extrapolations. The first of them visits the zeros too.
CYCLE = 4


class Directions(NamedTuple):
    """For each entry, the stored column in its class plus `carry` in the scores of all classes."""

    classes: Index
    slots: Index
    carry: Floats
    #: The Hessian between the stored column and the intercepts; and `corner` among the intercepts.
    cross: Floats
    corner: Floats
    curvature: Floats
    #: The Hessian between the whole direction and the intercepts: 0 if those are fitted.
    left: Floats


@record
class Descent(NamedTuple):
    """A model that is the Hessian of the rows' last evaluation, and so never old."""

    X: Any
    curvature: Floats
    coupling: Floats
    intercepts: Index
    fit_intercept: bool
    ways: Directions
    #: The inverse of the intercepts' Hessian, or zeros if they are not fitted.
    inverse: Floats
    diagonal: Floats
    #: The Hessian's diagonal part times the stored columns' moves, then their coupling.
    moved: Floats
    #: For each class: the carried score, the intercept's change of slope, its move, and its slope.
    sums: Floats
    work: Floats
    #: The most sweeps for one model; and in an array, a count of those taken.
    sweeps: int
    taken: Floats
    shifts: Shifts
    cycle: Cycle

    def price(self, grade: float) -> float:
        return 0.0

    def renew(self, sub: Any, grade: float, exact: bool) -> None:
        self.measure()

    def learn(self, move: Floats, change: Floats) -> None:
        pass

    @kernel
    def measure(self) -> None:
        """Take in the rows' new weights."""
        corner, inverse, count = self.ways.corner, self.inverse, len(self.intercepts)
        class_overlap(self.coupling, corner)
        mean = 0.0
        for c in range(count):
            for d in range(count):
                corner[c, d] = total(self.curvature[c]) if c == d else -corner[c, d]
            mean, self.diagonal[self.intercepts[c]] = mean + corner[c, c] / count, corner[c, c]
        for c in range(count):
            for d in range(count):  # a softmax ignores a common shift, so that gets some curvature
                inverse[c, d] = corner[c, d] + (mean / count if self.coupling.size else 0.0)
            inverse[c, c] += 1e-12 * mean + 1e-100
        for c in range(count):  # Gauss-Jordan elimination, in place
            pivot, inverse[c, c] = 1 / inverse[c, c], 1.0
            for d in range(count):
                inverse[c, d] *= pivot
            for d in range(count):
                if d != c:
                    factor, inverse[d, c] = inverse[d, c], 0.0
                    axpy(-factor, inverse[c], inverse[d])
        for c in range(0 if self.fit_intercept else count):
            fill(inverse[c], 0.0)
        _measure(self.X, self.curvature, self.coupling, self.ways, inverse, self.diagonal)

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
        """As `Gram.minimise`, but `slope` stays as it was."""
        sums, at = self.sums, self.intercepts
        for c in range(len(self.moved)):
            fill(self.moved[c], 0.0)
        for c in range(len(at)):
            sums[0, c], sums[1, c], sums[2, c], sums[3, c] = 0.0, 0.0, 0.0, slope[at[c]]
        done = _descend(self, penalty, alpha, u, slope, wanted, weights)
        for c in range(len(at)):
            u[at[c]] += sums[2, c] - dot(self.inverse[c], sums[3])
        return done


def new_descent(
    problem: CentredProblem, rows: Fused, entries: Entries, sweeps: int, shifts: Shifts
) -> Descent:
    """A model on these rows, whose view is by columns."""
    (starts, slots), (count, n) = entries, rows.curvature.shape
    m, classes = len(slots), np.arange(count).repeat(np.diff(starts))
    classes[starts[1:] - 1] = -1
    carry, cross, left = np.zeros((3, m, count))
    ways = Directions(classes, slots, carry, cross, np.empty((count, count)), np.zeros(m), left)
    cycle = new_cycle(CYCLE, m, problem.loss.quadratic)
    return Descent(
        rows.X, rows.curvature, rows.coupling, starts[1:] - 1, problem.fit_intercept, ways,
        np.empty((count, count)), np.empty(m), np.empty((count + (rows.coupling.size > 0), n)),
        np.empty((4, count)), np.empty((4, m)), sweeps, np.zeros(1), shifts, cycle,
    )  # fmt: skip


@separate
def _measure(
    view: Any,
    curvature: Floats,
    coupling: Floats,
    ways: Directions,
    inverse: Floats,
    diagonal: Floats,
) -> None:
    for e in range(len(diagonal)):
        c, slot, cross, carry = ways.classes[e], ways.slots[e], ways.cross[e], ways.carry[e]
        if c < 0:
            continue
        (first, last, centre), weights, linear, square = view.span(slot), curvature[c], 0.0, 0.0
        for k in range(first, last):
            i, x = view.item(slot, k)
            linear, square = linear + weights[i] * x, square + weights[i] * x * x
        for d in range(len(cross) if coupling.shape[1] else 0):
            own, other, product = coupling[c], coupling[d], 0.0
            for k in range(first, last):
                i, x = view.item(slot, k)
                product -= own[i] * other[i] * x
            cross[d] = product
        cross[c] = linear
        for d in range(len(cross)):
            carry[d] = -dot(inverse[d], cross) if inverse[c, c] else -centre * (d == c)
        for d in range(len(cross)):
            ways.left[e, d] = cross[d] + dot(ways.corner[d], carry)
        along = square + dot(cross, carry) + dot(ways.left[e], carry)
        ways.curvature[e] = max(along, 1e-12 * square)
        diagonal[e] = max(
            square - centre * (2 * linear - centre * ways.corner[c, c]), 1e-12 * square
        )


@inlined
def _slope(
    view: Any, coupling: Floats, ways: Directions, e: int, moved: Floats, sums: Floats
) -> float:
    """How much the moves so far have changed the model's slope along an entry's direction."""
    c, slot = ways.classes[e], ways.slots[e]
    (first, last, _), own, slope = view.span(slot), moved[c], 0.0
    if coupling.shape[1]:
        weights, shared = coupling[c], moved[len(moved) - 1]
        for k in range(first, last):
            i, x = view.item(slot, k)
            slope += x * (own[i] - weights[i] * shared[i])
    else:
        for k in range(first, last):
            i, x = view.item(slot, k)
            slope += x * own[i]
    for d in range(sums.shape[1]):
        slope += ways.cross[e, d] * sums[0, d] + ways.carry[e, d] * sums[1, d]
    return slope


@inlined
def _move(
    view: Any,
    curvature: Floats,
    coupling: Floats,
    ways: Directions,
    e: int,
    move: float,
    moved: Floats,
    sums: Floats,
) -> None:
    c, slot = ways.classes[e], ways.slots[e]
    (first, last, centre), own, diagonal = view.span(slot), moved[c], curvature[c]
    if coupling.shape[1]:
        weights, shared = coupling[c], moved[len(moved) - 1]
        for k in range(first, last):
            i, x = view.item(slot, k)
            own[i] += move * x * (diagonal[i] + weights[i] * weights[i])
            shared[i] += move * x * weights[i]
    else:
        for k in range(first, last):
            i, x = view.item(slot, k)
            own[i] += move * x * diagonal[i]
    for d in range(sums.shape[1]):
        sums[0, d] += move * ways.carry[e, d]
        sums[1, d] += move * ways.left[e, d]
        sums[2, d] += move * (ways.carry[e, d] + centre * (d == c))


@separate
def _descend(
    model: Descent,
    blocks: Blocks,
    alpha: float,
    u: Floats,
    slope: Floats,
    wanted: float,
    weights: Floats,
) -> bool:
    view, curvature, coupling, ways = model.X, model.curvature, model.coupling, model.ways
    moved, sums, work, intercept_slope = model.moved, model.sums, model.work, model.sums[3]
    table, starts, members = blocks
    start, rhs, metric, new = work[0], work[1], work[2], work[3]
    for e in range(len(u)):
        c = ways.classes[e]
        if c >= 0:
            centre = view.span(ways.slots[e])[2]
            start[e] = slope[e] + dot(ways.carry[e], intercept_slope) + centre * intercept_slope[c]
    last, everything, points = 0.0, True, model.cycle.points
    for sweep in range(model.sweeps):
        violation, k = 0.0, sweep % CYCLE
        if sweep and k == 0 and sweep + 2 <= model.sweeps:
            model.cycle.extrapolate(blocks, alpha, ways.curvature, new)
            for e in range(len(u)):
                if ways.classes[e] >= 0 and new[e] != u[e]:
                    _move(view, curvature, coupling, ways, e, new[e] - u[e], moved, sums)
                    u[e] = new[e]
            last = 0.0
        if sweep and everything:
            level(table, model.shifts, u)
        if k == 0:
            copy(u, points[0])
        for e in range(len(u)):
            if ways.classes[e] < 0 or table[NORM, e] > 0 or (u[e] == 0 and not everything):
                continue
            here, h = start[e] + _slope(view, coupling, ways, e, moved, sums), ways.curvature[e]
            value = best(table, e, alpha, h * u[e] - here, h, u[e])
            if value != u[e]:
                violation += weights[e] * ((value - u[e]) * (h + alpha * table[L2, e])) ** 2
                _move(view, curvature, coupling, ways, e, value - u[e], moved, sums)
                u[e] = value
        for g in range(len(starts) - 1):
            group = members[starts[g] : starts[g + 1]]
            # This bounds the group's block, as coupled classes at most double each other's.
            spanned = ways.classes[group[-1]] - ways.classes[group[0]] + 1
            factor = min(len(group) / spanned * (2 if coupling.shape[1] else 1), len(group))
            for e in group:
                metric[e] = factor * ways.curvature[e]
                rhs[e] = metric[e] * u[e] - start[e] - _slope(view, coupling, ways, e, moved, sums)
            group_prox(blocks, g, alpha, rhs, metric, new)
            for e in group:
                if new[e] != u[e]:
                    violation += weights[e] * ((new[e] - u[e]) * metric[e]) ** 2
                    _move(view, curvature, coupling, ways, e, new[e] - u[e], moved, sums)
                    u[e] = new[e]
        copy(u, points[k + 1])
        model.taken[0] += 1
        # A sweep meets the violation from before it, and leaves about the next in the series.
        rate = min(violation / last, 1.0) if last else 1.0
        left = violation * rate
        if left <= wanted and everything:
            return True
        # Zeros seldom wake, so most sweeps pass them by.
        everything = left * rate <= wanted or k == CYCLE - 1
        last = violation
    return False
