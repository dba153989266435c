"""Damped proximal Newton steps on a working set, for one alpha or a run of them.

Between steps the method remembers two numbers. The *damping* is how much of a secant is added to
each row's curvature; a step that has to be shortened raises it, and a whole one lowers it. The
*regret* counts the evaluations that an old model has cost beyond what a new one would have; once
that is as much as a new model costs, the model is renewed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import generic, kernel
from proxfit._utils.native import axpy, copy, dot, fill
from proxfit._utils.records import separate
from proxfit.arrays import TINY, Floats, Index
from proxfit.certificate.from_sums import both_gaps
from proxfit.problem.centred import ROUNDING
from proxfit.problem.point import StakeRule, Sums

#: The numbers in `state`. `CURRENT` is 1 while the subproblem's rows are those of the iterate, and
#: `GRADE` rises with the quality of Hessian that has proved necessary. The last two only count.
DAMPING, REGRET, GRADE, CURRENT, EVALUATIONS, CRAWLS = range(6)
#: The rows of `work`. The model's minimiser is sought from `TARGET`, where its gradient is `SLOPE`.
X, GRADIENT, TRIAL, TRIAL_GRADIENT, TARGET, SLOPE, MOVE = range(7)
#: The share of the promised fall that a step must deliver. An exact model delivers half or more;
#: a step that falls far short has overshot, and the next would swing back.
ARMIJO = 0.1
#: The digits that a step with a new model is expected to gain: near the solution, and far from it.
DIGITS, FAR_DIGITS = 1.7, 0.7
#: A violation that has only this factor left to shrink by is not worth a new model, unless the last
#: step kept more than this share of it.
CLOSE, STUCK = 0.3, 0.8
#: A step that keeps more than this share of the violation has made no real progress.
SLOW = 0.7
#: Beyond this many steps, models are minimised ever more exactly, as rough ones may be the cause.
USUAL_STEPS = 10
#: A step that gains less than this share of the objective is near the solution.
NEAR = 1e-3
#: The most that a step from a prediction may multiply the size of the scores.
LEAP = 1e3
#: Steps in a row that may get nowhere; and steps for one alpha whose models may be left unfinished.
PATIENCE = 3


class Evaluation(NamedTuple):
    """What a subproblem says of a point, beside its gradient."""

    sums: Sums
    #: The sum of `|x|` times the columns' scales.
    size: float
    #: About how far the derivatives must move, in units of their room, to free the intercepts.
    shift: float


class Goal(NamedTuple):
    """When to stop. It only estimates what the certificate will say."""

    tol: float
    #: Whether `tol` is for the stationarity, and not for the gap.
    stationary: bool
    #: A violation this small, relative to the terms of the gradient, is put down to rounding.
    rounding: float
    #: Stop early once the violation has shrunk by this factor.
    reduction: float
    budget: int
    #: A model may keep a share of the violation: this times the square of what the last step kept.
    slack: float
    rule: StakeRule
    smoothness: float
    quadratic: bool
    #: The relative rounding error of a sum over the rows, and the size of the least losses.
    summing_error: float
    magnitude: float
    #: For each entry: its scale as `young` takes it, and one over its squared scale.
    scales: Floats
    weights: Floats
    #: Rows of entries that have no penalty, and that a softmax lets move together for nothing.
    shifts: Index


class Progress(NamedTuple):
    """How far an iterate is from the goal."""

    #: The factor by which its violation has yet to shrink; 1 or more once it is there.
    needed: float
    #: The size of the least subgradient: the violation.
    distance: float
    penalty: float


class Solutions(NamedTuple):
    """Solutions along a path. The first rows may be from earlier runs."""

    alphas: Floats
    xs: Floats
    gradients: Floats
    #: The `Evaluation`, flat; the steps taken; and 1 if the method was content.
    figures: Floats

    @classmethod
    def of(cls, count: int, size: int) -> "Solutions":
        """Memory for `count` solutions of `size` entries."""
        xs, gradients = np.empty((2, count, size))
        return cls(np.empty(count), xs, gradients, np.empty((count, len(Sums._fields) + 4)))


@generic
def follow(
    sub: Any,
    model: Any,
    penalty: Any,
    goal: Goal,
    work: Floats,
    state: Floats,
    here: Evaluation,
    run: Solutions,
    first: int,
    log: Floats,
) -> int:
    """Solve for the run's alphas from row `first` on, and return the row after the last tried.

    `log` gets the evaluations so far and the objective's height after each step of that last one.
    """
    for row in range(first, len(run.alphas)):
        predicted = predict(run, row, work[TARGET], work[SLOPE])
        here, steps, content = solve(
            sub, model, penalty, run.alphas[row], goal, work, state, here, predicted, log
        )
        store(run, row, work, here, steps, content)
        sub.keep(row - first)
        if steps >= goal.budget or state[CRAWLS] >= PATIENCE:
            return row + 1
    return len(run.alphas)


compiled_follow = kernel(follow)


@generic
def store(
    run: Solutions, row: int, work: Floats, here: Evaluation, steps: int, content: bool
) -> None:
    """Make the iterate this row of the run."""
    copy(work[X], run.xs[row])
    copy(work[GRADIENT], run.gradients[row])
    figures, k = run.figures[row], 0
    for value in here.sums:
        figures[k], k = value, k + 1
    figures[k], figures[k + 1] = here.size, here.shift
    figures[k + 2], figures[k + 3] = steps, content


@separate
def solve(
    sub: Any,
    model: Any,
    penalty: Any,
    alpha: float,
    goal: Goal,
    work: Floats,
    state: Floats,
    here: Evaluation,
    predicted: bool,
    log: Floats,
) -> tuple[Evaluation, int, bool]:
    """Take at most a step for each row of `log`. Returns how many, and whether that was enough."""
    x, gradient, target, slope = work[X], work[GRADIENT], work[TARGET], work[SLOPE]
    now = progress(penalty, alpha, goal, x, gradient, here)
    enough, steps, fruitless, renewals = goal.reduction * now.distance, 0, 0, 0
    first, rate, near, state[CRAWLS] = now.distance + TINY, 0.0, False, 0
    while True:
        over = now.needed >= 1 or now.distance < enough or steps >= len(log)
        over = over or max(fruitless, state[CRAWLS]) >= PATIENCE
        if not state[CURRENT] and (over or fruitless):
            here = sub.evaluate(x, gradient, state[DAMPING])
            state[CURRENT], state[EVALUATIONS] = 1, state[EVALUATIONS] + 1
            now = progress(penalty, alpha, goal, x, gradient, here)
            continue
        if over:
            return here, steps, now.needed >= 1
        if state[REGRET] >= model.price(state[GRADE]):
            state[GRADE] += (renewals > 0 and near) + 8 * fruitless
            model.renew(sub, state[GRADE], renewals >= 8 or fruitless > 0)
            renewals, state[REGRET] = renewals + 1, 0.0
        if not predicted:
            copy(x, target)
            copy(gradient, slope)
        # The model's own error makes it pointless to minimise it exactly.
        forcing = 0.005 if predicted else max(0.4 * math.sqrt(min(now.distance / first, 1.0)), 0.01)
        forcing = 1e-9 if goal.quadratic else max(forcing, min(goal.slack * rate * rate, 0.4))
        wanted = now.distance * max(forcing, now.needed / 2, goal.reduction / 2)
        wanted *= 0.3 ** min(max(steps - USUAL_STEPS, 0), 12)
        done = model.minimise(penalty, alpha, x, target, slope, wanted * wanted, goal.weights)
        state[CRAWLS] += not done
        _hold_still(goal.shifts, x, target)

        there, length, fell = _search(sub, penalty, alpha, goal, work, state, here)
        # Where rows have lost their curvature, a prediction's error can become a leap of any size.
        if length == 0 or (predicted and there.size > LEAP * here.size > 0):
            state[CURRENT] = 0
            if not predicted:
                fruitless, state[REGRET] = fruitless + 1, math.inf
            predicted = False
            continue
        axpy(-1.0, work[TRIAL], x)
        axpy(-1.0, work[TRIAL_GRADIENT], gradient)
        model.learn(x, gradient)
        copy(work[TRIAL], x)
        copy(work[TRIAL_GRADIENT], gradient)
        objective, before, here = here.sums.height + now.penalty, now.distance, there
        now = progress(penalty, alpha, goal, x, gradient, here)
        # Only near the solution is a poor step the model's fault, and not the changing Hessian's.
        near = objective - here.sums.height - now.penalty < NEAR * (
            goal.rule.stake(here.sums) + now.penalty
        )
        rate = now.distance / (before + TINY)
        state[CRAWLS] += near and length == 1 and rate > SLOW and not model.price(0.0)
        hoped = DIGITS if near else FAR_DIGITS
        digits = min(max(-math.log10(rate + TINY), 0.15), hoped)
        worth_it = now.needed < CLOSE or rate > STUCK
        state[REGRET] += (hoped / digits - 1) * worth_it if length == 1 else math.inf
        fruitless = 0 if fell or rate < SLOW else fruitless + 1
        log[steps, 0], log[steps, 1] = state[EVALUATIONS], here.sums.height + now.penalty
        steps, predicted = steps + 1, False


@generic
def progress(
    penalty: Any, alpha: float, goal: Goal, x: Floats, gradient: Floats, here: Evaluation
) -> Progress:
    """Estimate what the certificate would say of `x`."""
    sums = here.sums
    rms = math.sqrt(sums.residual_square)
    violation = math.sqrt(penalty.violation(alpha, x, gradient, goal.weights))
    young = penalty.young(alpha, x, gradient, here.shift * math.sqrt(sums.room_square), goal.scales)
    rounding = goal.rounding * (rms + sums.room * here.size)
    if goal.stationary:
        needed = goal.tol * rms / (violation + TINY)
    else:
        whole, shrunk = both_gaps(young, sums, here.shift, goal.smoothness)
        allowed = goal.tol * (goal.rule.stake(sums) + young.value)
        # Shrinking leaves a gap that falls with the violation; the other falls with its square.
        needed = max(allowed / (abs(shrunk) + TINY), math.sqrt(allowed / (abs(whole) + TINY)))
        if young.freest > 0:
            needed = min(needed, (goal.summing_error * rms + 4 * rounding) / young.freest)
    return Progress(max(rounding / (violation + TINY), needed), violation, young.value)


@separate
def _search(
    sub: Any,
    penalty: Any,
    alpha: float,
    goal: Goal,
    work: Floats,
    state: Floats,
    here: Evaluation,
) -> tuple[Evaluation, float, bool]:
    """Go towards the target while the objective falls, and leave the result in the trial rows.

    Returns it with the step's length, 0 if there is none, and whether it fell beyond rounding.
    """
    x, gradient, trial, trial_gradient = work[X], work[GRADIENT], work[TRIAL], work[TRIAL_GRADIENT]
    move, sums = work[MOVE], here.sums
    copy(work[TARGET], move)
    axpy(-1.0, x, move)
    start = dot(gradient, move)
    slope = start + penalty.change(alpha, x, work[TARGET])
    least = ROUNDING * here.size * math.sqrt(sums.residual_square)
    rounding = least + goal.summing_error * (abs(sums.height) + goal.magnitude)
    least += goal.summing_error * goal.rule.stake(sums)
    low, high, length = 0.0, 1.0, 1.0
    for tries in range(50 if slope < 0 else 0):
        damping = state[DAMPING] / 4
        if length < 1 and not goal.quadratic:
            damping = min(max(state[DAMPING], 1e-4) / length, 0.5)
        _between(x, work[TARGET], length, trial)
        there = sub.evaluate(trial, trial_gradient, damping)
        state[EVALUATIONS] += 1
        end, rise = dot(trial_gradient, move), there.sums.height - sums.height
        # The objectives may differ by rounding while the losses do not. The slopes still tell.
        from_slopes = length * (start + end) / 2
        if abs(rise - from_slopes) < 100 * rounding and -slope * length < 1e4 * rounding:
            rise = from_slopes
        rise += penalty.change(alpha, x, trial)
        if rise <= ARMIJO * length * slope:
            # Stopping short of the kink that cut the step would hide it from the next Hessian.
            if (
                length == 1
                or end - start > -0.1 * slope
                or high - length < 1e-4 * high
                or tries > 30
            ):
                state[DAMPING], state[CURRENT] = damping, 1
                return there, length, rise < -least
            low = length
        elif -length * slope < 1e-6 * least:
            break
        else:
            high = length
        if low > 0:
            length = low if tries > 30 or high - low < 1e-4 * high else (low + high) / 2
        else:
            best = length * slope / (2 * (length * slope - rise)) if rise < math.inf else 0.0
            length *= min(max(best, 0.1), 0.5)
    state[DAMPING] = 0.0 if goal.quadratic else min(max(100 * state[DAMPING], 1e-4), 0.5)
    return here, 0.0, False


@kernel
def _hold_still(shifts: Index, x: Floats, target: Floats) -> None:
    """Undo common shifts. Rounding starts them, predictions compound them, and they cost digits."""
    for k in range(len(shifts)):
        shift = 0.0
        for e in shifts[k]:
            shift += (target[e] - x[e]) / shifts.shape[1]
        for e in shifts[k]:
            target[e] -= shift


@kernel
def _between(start: Floats, end: Floats, share: float, out: Floats) -> None:
    """A point of the segment, which rounding does not carry past an end and so past a bound."""
    for e in range(len(out)):
        a, b = start[e], end[e]
        out[e] = b if share == 1 else min(max(a + share * (b - a), min(a, b)), max(a, b))


@kernel
def predict(run: Solutions, row: int, x: Floats, gradient: Floats) -> bool:
    """Extrapolate the last solutions and their gradients alike, by a parabola in `log(alpha)`.

    A model around the result needs its Hessian only for the prediction's error, and not for the
    whole step. So an old or sampled Hessian serves.
    """
    alphas, first, amplification = run.alphas, row, 0.0
    while first > max(row - 3, 0) and 0.6 * alphas[first - 1] < alphas[first] < alphas[first - 1]:
        first -= 1
    fill(x, 0.0)
    fill(gradient, 0.0)
    for a in range(first, row):
        weight = 1.0
        for b in range(first, row):
            if b != a:
                weight *= np.log(alphas[row] / alphas[b]) / np.log(alphas[a] / alphas[b])
        axpy(weight, run.xs[a], x)
        axpy(weight, run.gradients[a], gradient)
        amplification += abs(weight)
    # A long step after short ones would magnify the solutions' own errors.
    return row - first > 1 and amplification < 16
