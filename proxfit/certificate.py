"""Bounds on how far a point is from optimal. docs/certificate.md derives them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from proxfit import inherited, passes
from proxfit.arrays import TINY, Array, Floats, Index, namespace
from proxfit.backends import Block
from proxfit.losses import Loss, shortcuts
from proxfit.penalties import ElasticNet, Penalty
from proxfit.point import Point
from proxfit.problem import Problem
from proxfit.smooth import ROUNDING
from proxfit.threads import threads

#: The most entries on which the dual point is corrected; it takes a Gram matrix of them.
MOST_PINNED = 2048


@dataclass(frozen=True)
class Certificate:
    """How good an answer is.

    Attributes
    ----------
    objective : float
        The objective at the answer.
    gap : float
        An upper bound on `objective - optimum`; infinite where the problem has no such bound.
    kkt : float
        The largest entry of the least subgradient, with the columns centred at their means.
    prox_residual : float
        The same for each column's own scale, relative to the rows' derivatives: it has no units.
        It is zero exactly where a proximal gradient step does not move.
    """

    objective: float
    gap: float
    kkt: float
    prox_residual: float


def certify(problem: Problem, coef: Any, intercept: Any = 0.0) -> Certificate:
    """Score anyone's answer to `problem`, and bound its distance from the optimum."""
    with threads, np.errstate(all="ignore"):
        point = problem.at(problem.pack(coef, intercept))
        objective, gap = problem.value(point), math.inf
        if not math.isfinite(objective):
            return Certificate(math.inf, gap, math.inf, math.inf)
        if obstacle(problem) is None:
            gap = duality_gap(problem, point)
            if gap > 1e-10 * (objective - problem.facts.least):
                gap = min(gap, duality_gap(problem, point, effort=200))
        kkt = float(residual(problem, point).max())
        return Certificate(objective, gap, kkt, stationarity(problem, point))


def obstacle(problem: Problem) -> str | None:
    """Why no useful bound exists for this problem, or None if one does."""
    loss, penalty = problem.loss, problem.penalty
    inherited.check_loss(problem)
    if not (loss.convex and penalty.convex):
        return "the problem is not convex"
    if not loss.defines("conjugate"):
        return "the loss has no conjugate"
    free = penalty.unpenalised(problem.coef_shape)
    if not penalty.certifies:
        return "the penalty has no conjugate" if free is None else "there is no penalty"
    if inherited.wrong_conjugate(problem):
        return "the penalty changes the value that its inherited conjugate belongs to"
    if free is not None and free.sum() > MOST_PINNED:
        return f"more than {MOST_PINNED} coefficients are unpenalised"
    return None


def _step(problem: Problem, point: Point) -> Any:
    """A step that is short enough for a proximal gradient step to descend."""
    curvature = problem.curvature(float(point.lever[-1]))
    return 1 / (curvature * len(problem.spread) * problem.metric(problem.spread**2))


def residual(problem: Problem, point: Point) -> Floats:
    """The size of each entry of the objective's least subgradient."""
    sizes = np.abs(point.gradient)
    step, penalty = _step(problem, point), problem.penalty
    measure = Penalty.residual if inherited.source(penalty, "residual") else type(penalty).residual
    sizes[..., :-1] = measure(penalty, point.w, point.gradient[..., :-1], step)
    return sizes


def stationarity(problem: Problem, point: Point) -> float:
    """The largest cosine between a column and what the penalty leaves of the rows' derivatives."""
    largest = float((residual(problem, point) / problem.spread).max())
    # Near a perfect fit the derivatives are themselves rounding error.
    largest -= min(problem.loss.smoothness, float(point.lever[-1])) * point.blur
    return largest / max(point.pull, largest) if largest > 0 else 0.0


def duality_gap(
    problem: Problem, point: Point, effort: float = 0.0, enough: float = math.inf
) -> float:
    """An upper bound on the objective at `point` less the optimum.

    The dual point is the rows' derivatives, corrected so that the intercept and the unpenalised
    coefficients feel no pull, and then shrunk into the domain of the penalty's conjugate. With
    `effort`, about that many passes are spent on correcting it on the support as well, which
    makes the bound nearly exact close to the optimum. A bound that is sure to exceed `enough` is
    not worked out, and a crude one is returned.
    """
    penalty, w = problem.penalty, point.w
    value = float(penalty.value(w))
    # A zero dual point is always feasible.
    gap = point.loss - problem.facts.least + value + penalty.conjugate(np.zeros(w.shape))
    index, target = _pins(problem, point, effort)
    for _ in range(3):
        v, shift, doubt = _corrected(problem, point, index, target)
        if v is None:
            break
        # The correction may turn the pull on an unpenalised coefficient away from its bound.
        turned = _turned(problem, v)
        if len(turned) == 0:
            factor, slack = penalty_gap(problem, point, v, value)
            if slack < min(gap, enough):
                rows = _loss_gap(problem, point, shift, factor, slack)
                if rows == math.inf:  # a row that needs all its room may overstep by a rounding
                    factor *= 1 - 1e-10
                    slack = _slack(problem, point, factor * v, value)
                    rows = _loss_gap(problem, point, shift, factor, slack)
                gap = min(gap, rows + slack + doubt)  # NaN leaves gap as it is
            break
        index = np.union1d(index, turned)
    if gap < -1e-7 * (abs(point.loss) + abs(value) + problem.facts.magnitude) - 1e3 * point.noise:
        raise ValueError(
            f"the duality gap is negative ({gap:.3g}): the conjugate of {problem.loss} or of "
            f"{problem.given_penalty} does not belong to its value"
        )
    return max(gap, 0.0) * (1 + 1e-9) + point.noise + problem.summing_error * abs(value)


def penalty_gap(problem: Problem, point: Point, v: Floats, value: float) -> tuple[float, float]:
    """A factor for the dual point whose pull is `v`, and the penalty's part of the gap with it."""
    factor, whole = problem.penalty.shrink(v), _slack(problem, point, v, value)
    if factor < 1:
        shrunk = _slack(problem, point, factor * v, value)
        # Shrinking costs the loss about this much; for the squared loss, exactly.
        if shrunk + (1 - factor) ** 2 * (point.loss - problem.facts.least) < whole:
            return factor, shrunk
    return 1.0, whole


def _slack(problem: Problem, point: Point, v: Floats, value: float) -> float:
    return value + problem.penalty.conjugate(v) - float(np.vdot(v, point.w))


def squared_gaps(
    problem: Problem, null: Point, alphas: Floats, xs: Floats, losses: Floats, gradients: Floats
) -> tuple[Floats, Floats, Floats]:
    """The objective, gap and stationarity of each row of `xs` under its multiple of the penalty.

    This is `duality_gap` in closed form, before rounding, for a squared loss under an elastic net
    with no bounds and nothing unpenalised. Such a loss has the same lever at `null` as anywhere.
    """
    assert isinstance(problem.penalty, ElasticNet)
    l1, l2 = (np.broadcast_to(term, problem.coef_shape) for term in problem.penalty.terms[:2])
    mean = gradients[:, -1]
    v = mean[:, None] * null.lever[:-1] - gradients[:, :-1]
    # Other columns add nothing to any sum below.
    used = np.flatnonzero((np.abs(v) > alphas[:, None] * l1).any(axis=0) | xs[:, :-1].any(axis=0))
    w, v, l1, l2 = xs[:, used], v[:, used], np.outer(alphas, l1[used]), np.outer(alphas, l2[used])
    value, inner = (l1 * np.abs(w) + l2 / 2 * w**2).sum(axis=1), (v * w).sum(axis=1)
    excess = np.maximum(np.abs(v) - l1, 0.0)
    with np.errstate(all="ignore"):
        whole = value + np.where(excess > 0, excess**2 / (2 * l2), 0.0).sum(axis=1) - inner
        factor = np.where(excess > 0, l1 / np.abs(v), 1.0).min(axis=1, initial=1.0)
        shrunk = value - factor * inner + (1 - factor) ** 2 * losses
        rate = np.where(w == 0, excess, np.abs(l1 * np.sign(w) + l2 * w - v))
        measure = (rate / problem.spread[used]).max(axis=1, initial=0.0) / np.sqrt(2 * losses)
    gaps = np.maximum(np.minimum(whole, shrunk), 0.0) + mean**2 / 2
    return losses + value, gaps * (1 + 1e-9) + problem.summing_error * value, measure


def _pins(problem: Problem, point: Point, effort: float) -> tuple[Index, Floats]:
    """The entries of `x` whose pull the dual point is made to match, and the pull for each."""
    pinned, target = np.zeros(point.x.shape, dtype=bool), np.zeros(point.x.shape)
    pinned[..., -1] = problem.fit_intercept
    free = problem.penalty.unpenalised(problem.coef_shape)
    if effort or free is not None:
        step, pull = _step(problem, point), -point.gradient[..., :-1]
        active, subgradient = problem.penalty.face(point.w + step * pull, step)
        if free is not None:
            pinned[..., :-1] = active & free
        if effort:
            facts = problem.facts
            work = effort * max(facts.size, 1e6)  # must cover the Gram matrix, and solving with it
            most = int(min((16 * work / facts.count) ** 0.5, (4 * work) ** (1 / 3), MOST_PINNED))
            if active.sum() > most:  # keep those whose pull is furthest from what it should be
                miss = active * np.abs(pull - subgradient) / (np.abs(subgradient) + 1e-100)
                active = miss > np.sort(miss, axis=None)[-most - 1]
            pinned[..., :-1] |= active
            # A penalty too faint to show in the objective is treated as none at all.
            faint = 1e-10 * (point.loss - facts.least) / max(active.sum(), 1) ** 0.5
            felt = np.abs(subgradient) * np.abs(point.w) > faint
            target[..., :-1] = (active & felt) * subgradient
    return np.flatnonzero(pinned), target


def _turned(problem: Problem, v: Floats) -> Index:
    """The unpenalised entries of `x` whose pull no bound holds."""
    free = problem.penalty.unpenalised(problem.coef_shape)
    if free is None:
        return np.empty(0, dtype=np.intp)
    far = problem.penalty.prox(np.where(free, np.sign(v) * 1e300, 0.0), 1.0)
    return np.flatnonzero(problem.join(free & (np.abs(far) == 1e300), np.zeros(())))


def _corrected(
    problem: Problem, point: Point, index: Index, target: Floats
) -> tuple[Floats | None, Floats | float, float]:
    """Move the dual point so that its pull on the entries `index` is `target`.

    Each row's derivative moves by its room times `shift . x_i`. Returns the new pull on the
    coefficients, or None if the intercept cannot be freed of its pull; that shift; and how much
    the gap must allow for the rounding that is left.
    """
    v, wanted, p = -point.gradient, target.ravel()[index], problem.n_features
    spread, error = problem.spread[index % (p + 1)], problem.summing_error + 3 * ROUNDING
    rounding = error * spread
    size, room = point.pull, float(point.lever[-1])
    shift: Floats | float = 0.0

    def miss() -> Floats:
        return v.ravel()[index] - wanted

    if (np.abs(miss()) <= rounding * size).all():
        pass
    elif len(index) == 1 and index[0] == p and v.ndim == 1:
        # The usual case needs no further read of X: the point carries the intercept's effect.
        if not room > 0:
            return None, shift, 0.0
        shift = float(v[-1]) / room
        return (v - shift * point.lever)[:-1], shift, 0.0
    else:
        (gram,) = problem.rows.sum(passes.gram, problem.loss, point.x, index, None)
        if not np.isfinite(gram).all():
            return None, shift, 0.0
        # A column whose rows have no room left, as when it separates the classes, is left alone.
        scale = np.sqrt(np.maximum(gram.diagonal(), 0.1 * room * spread**2) + TINY)
        values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
        inverse = np.divide(1, values, np.zeros(len(index)), where=values > 1e-14 * len(index))
        shift = np.zeros(v.shape)
        for _ in range(3):  # further rounds refine a badly conditioned solve
            shift.ravel()[index] += vectors @ (inverse * (miss() / scale @ vectors)) / scale
            coef, intercept, square = problem.rows.sum(_pull, problem.loss, point.x, shift)
            v, size = -problem.join(coef, intercept), max(point.pull, math.sqrt(square))
            if (np.abs(miss()) <= rounding * size).all():
                break
    # What is left is below the rounding error of the pull itself, so the target is as good a
    # reading of it. Without this, a penalty fainter than that error could never be matched.
    met, read = np.abs(miss()) <= rounding * size, v.copy()
    v[np.abs(v) <= error * size * problem.spread] = 0.0
    v.ravel()[index[met]] = wanted[met]
    # That error acts over the way to the optimum. Where classes separate, the way ends when the
    # loss has faded below rounding, about 40 further on in the scores.
    way = point.blur / ROUNDING + (0 if problem.loss.translates else 40)
    doubt = way * float((np.abs(v - read) / problem.spread).sum())
    return (None if v[..., -1].any() else v[..., :-1]), shift, doubt


def _dual(block: Block, loss: Loss, x: Floats, shift: Floats | float) -> Array:
    gradient, room = passes.scores(block, loss, x).gradient, passes.bend(block, loss, x, None)
    if isinstance(shift, float):
        return gradient + shift * room[0] if shift else gradient
    moved = passes.predict(block, shift)
    if room[1] is not None:
        # A softmax ignores what is common to a row. Taking that out keeps a sure row's digits.
        moved = moved - namespace(moved).sum(room[1] * moved, axis=1, keepdims=True)
    return gradient + passes.apply(room, moved)


def _pull(block: Block, loss: Loss, x: Floats, shift: Floats) -> tuple[Array, ...]:
    theta, s = _dual(block, loss, x, shift), block.weight
    return (*passes.pull_back(block, x, passes.weighted(s, theta)), passes.total(s, theta**2))


def _loss_gap(
    problem: Problem, point: Point, shift: Floats | float, factor: float, slack: float
) -> float:
    """The loss's part of the gap, or a bound on it that adds little to the penalty's `slack`."""
    near = factor == 1 and isinstance(shift, float) and abs(shift) < 0.5
    if near and shortcuts.concordant(problem.loss):
        bound = float(shift) ** 2 * float(point.lever[-1])
        if bound <= 0.1 * slack:
            return bound
    (rows,) = problem.rows.sum(_dual_loss, problem.loss, point.x, shift, factor)
    return point.loss + float(rows)


def _dual_loss(
    block: Block, loss: Loss, x: Floats, shift: Floats | float, factor: float
) -> tuple[Array]:
    theta, s = factor * _dual(block, loss, x, shift), block.weight
    z = passes.scores(block, loss, x).z
    return (
        passes.close_total(s, loss.conjugate(theta, block.y)) - passes.close_total(s, theta * z),
    )
