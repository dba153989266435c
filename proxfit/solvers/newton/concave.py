"""The method for MCP and SCAD on a working set: a series of weighted lassos for each alpha.

A lasso whose weights are the penalty's slopes at the iterate lies above the penalty, so solving it
lowers the objective. That converges only linearly. So the slopes are taken where a Newton step on
the support leads, which under a squared loss is exact once the support is right.
"""

import math
from typing import Any, NamedTuple

from proxfit._utils.jit import generic, kernel
from proxfit._utils.native import axpy, copy, dot
from proxfit._utils.records import record, separate
from proxfit.arrays import TINY, Floats
from proxfit.penalties.blocks import L1, Blocks
from proxfit.penalties.concave import Curve
from proxfit.problem.centred import ROUNDING
from proxfit.solvers.newton import faces, method
from proxfit.solvers.newton.faces import CHANGE, DIRECTION, MOVE, NEW, OWN, PRODUCT, RHS, Face
from proxfit.solvers.newton.method import (
    CRAWLS,
    CURRENT,
    EVALUATIONS,
    GRADIENT,
    PATIENCE,
    Evaluation,
    Goal,
    Solutions,
    X,
)

#: The lengths of a Newton step that are tried. Long ones leave a saddle point.
LENGTHS = (1.0, 0.5, 0.25, 0.1, 2.0, 4.0, 16.0)
#: The most products for that step, and the share of the violation that they may leave if the
#: Hessian changes.
MOST_PRODUCTS, FORCING = 200, 0.01
#: Below this share of the penalty, a loss that has no minimum is not followed further.
FADED = 1e-12
#: Under such a loss, each weight keeps this share of the tolerance. A column that splits off a few
#: rows would otherwise run on until its curvature is rounding error, and spoil every later step.
LEAST_WEIGHT = 0.4
#: A row of `Face.work` that conjugate gradients no longer need once they have finished.
GUESS = PRODUCT


@record
class Tangents(NamedTuple):
    """A concave penalty on a working set, which lays weighted lassos over itself."""

    curve: Curve
    #: The threshold at an alpha of 1, and each entry's standard deviation: 0 for an intercept.
    threshold: float
    sd: Floats
    #: Whether the loss may fall for ever, as it does when unshrunk columns split the classes.
    fades: bool
    #: In an array, whether the last Newton step was misled by a loss that is far from its model.
    misled: Floats
    face: Face
    #: The iterate before the last lasso.
    saved: Floats

    @kernel
    def value(self, alpha: float, x: Floats) -> float:
        """The penalty at `x`."""
        value = 0.0
        for e in range(len(x)):
            value += self.curve.value(alpha * self.threshold, self.sd[e] * abs(x[e]))
        return value

    @kernel
    def touch(self, lasso: Blocks, alpha: float, x: Floats, least: float, weights: Floats) -> None:
        """Give `alpha` times the `lasso` the penalty's slopes at `x`, or the `least` violation."""
        for e in range(len(x)):
            slope = self.sd[e] * self.curve.slope(alpha * self.threshold, self.sd[e] * abs(x[e]))
            floor = min(least / math.sqrt(weights[e]), self.sd[e] * alpha * self.threshold)
            lasso.table[L1, e] = max(slope, floor) / (alpha + TINY)

    @kernel
    def newton_system(self, lasso: Blocks, alpha: float, x: Floats, gradient: Floats) -> bool:
        """Write `face` as `settle` does, given a lasso that touches `x`. Is any of it concave?"""
        (mask, work), concave = self.face, False
        lasso.derivatives(alpha, x, mask, work)
        faces.right_hand_side(gradient, mask, work)
        for e in range(len(x)):
            concavity = self.curve.concavity(alpha * self.threshold, self.sd[e] * abs(x[e]))
            work[1, e] = -concavity * self.sd[e] ** 2 * mask[e]
            concave |= work[1, e] < 0
        return concave


@generic
def follow(
    tangents: Tangents,
    hessian: Any,
    sub: Any,
    model: Any,
    lasso: Blocks,
    goal: Goal,
    work: Floats,
    state: Floats,
    here: Evaluation,
    run: Solutions,
    first: int,
    log: Floats,
) -> int:
    """As `method.follow`. `hessian` is whichever of the model and the subproblem has products."""
    x, gradient, saved = work[X], work[GRADIENT], tangents.saved
    for row in range(first, len(run.alphas)):
        alpha, steps, fruitless, distance, fell = run.alphas[row], 0, 0, math.inf, True
        state[CRAWLS] = 0
        while True:
            least = tangents.fades * LEAST_WEIGHT * goal.tol * math.sqrt(here.sums.residual_square)
            tangents.touch(lasso, alpha, x, least, goal.weights)
            now = method.progress(lasso, alpha, goal, x, gradient, here)
            value, before = tangents.value(alpha, x), here
            fruitless = 0 if fell or now.distance < 0.7 * distance else fruitless + 1
            over = now.needed >= 1 or steps >= goal.budget or (steps > 0 and goal.reduction > 0)
            over = over or state[CRAWLS] >= PATIENCE or fruitless >= PATIENCE
            if over or abs(here.sums.height) < tangents.fades * FADED * value:
                break
            copy(x, saved)
            guessing = not tangents.misled[0] and tangents.newton_system(lasso, alpha, x, gradient)
            if guessing:
                if state[method.REGRET] == math.inf:
                    model.renew(sub, state[method.GRADE], False)
                    state[method.REGRET] = 0.0
                forcing = now.needed / 100 if goal.quadratic else max(now.needed / 100, FORCING)
                wanted = (forcing * now.distance) ** 2
                _guess(tangents, hessian, lasso, alpha, x, gradient, wanted, goal.weights)
                tangents.touch(lasso, alpha, tangents.face.work[GUESS], least, goal.weights)
                state[CURRENT] = 0
            here, more, _ = method.solve(
                sub, model, lasso, alpha, goal, work, state, here, False, log[steps:]
            )
            objective, distance = before.sums.height + value, now.distance
            rise = here.sums.height + tangents.value(alpha, x) - objective
            rounding = ROUNDING * before.size * math.sqrt(before.sums.residual_square)
            rounding += goal.summing_error * (abs(objective) + goal.magnitude)
            fell, tangents.misled[0] = rise < -rounding, guessing and rise > 4 * rounding
            if tangents.misled[0]:
                copy(saved, x)
                here, rise = sub.evaluate(x, gradient, 0.0), 0.0
                state[EVALUATIONS] += 1
            for _ in range(max(more, 1)):
                log[steps, 0], log[steps, 1], steps = (
                    state[EVALUATIONS],
                    objective + rise,
                    steps + 1,
                )
        if not state[CURRENT]:
            here, state[CURRENT] = sub.evaluate(x, gradient, 0.0), 1
            state[EVALUATIONS] += 1
        method.store(run, row, work, here, steps, now.needed >= 1)
        sub.keep(row - first)
        if steps >= goal.budget or state[CRAWLS] >= PATIENCE:
            return row + 1
    return len(run.alphas)


compiled_follow = kernel(follow)


@separate
def _guess(
    tangents: Tangents,
    hessian: Any,
    lasso: Blocks,
    alpha: float,
    x: Floats,
    gradient: Floats,
    wanted: float,
    weights: Floats,
) -> None:
    """Leave as the `GUESS` the point along the Newton step at which the model is lowest."""
    face, work, last = tangents.face, tangents.face.work, math.inf
    step, new, move, change, best = work[MOVE], work[NEW], work[OWN], work[CHANGE], work[GUESS]
    faces.begin_conjugate_gradients(work)
    for _ in range(MOST_PRODUCTS):
        _scaled(weights, work[faces.RESIDUAL], new)
        last, left = faces.conjugate_step(hessian, lasso, face, new, last, weights)
        if left <= wanted:
            break
    curvature, promise = dot(work[DIRECTION], work[PRODUCT]), dot(step, work[RHS]) / 2
    if curvature < 0:  # it is taken as positive
        axpy(-last / curvature, work[DIRECTION], step)
    start = lowest = tangents.value(alpha, x)
    copy(x, best)
    for length in LENGTHS:
        copy(x, new)
        axpy(length, step, new)
        lasso.project(alpha, x, new)
        copy(new, move)
        axpy(-1.0, x, move)
        hessian.times(move, change)
        value = dot(gradient, move) + dot(move, change) / 2 + tangents.value(alpha, new)
        if curvature > 0 and length == 1 and value - start < ROUNDING * start - 0.9 * promise:
            copy(new, best)
            break
        if value < lowest:
            lowest = value
            copy(new, best)


@kernel
def _scaled(factors: Floats, values: Floats, out: Floats) -> None:
    for e in range(len(out)):
        out[e] = factors[e] * values[e]
