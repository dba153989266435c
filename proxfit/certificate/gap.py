"""The duality gap."""

import math

import numpy as np

from proxfit.arrays import EPS, TINY, Array, Floats, Index, clip, namespace
from proxfit.backends import Block
from proxfit.certificate import conditioning, from_sums, inherited
from proxfit.certificate.dual_point import correction, dual_point, unpenalised
from proxfit.certificate.from_sums import Bound
from proxfit.certificate.stationarity import excusable_rounding
from proxfit.losses import Loss
from proxfit.losses.compiled import safe_shift
from proxfit.problem import Point, Problem, reductions
from proxfit.problem.centred import ROUNDING
from proxfit.problem.point import Figure

#: Where classes separate, the loss has faded below rounding once the scores have grown this much.
FADING = 40.0
#: The gradient that an unpenalised column may keep, in units of that gradient's rounding error.
LEFTOVER = 8.0
_ONE = np.ones(1)


def why_uncertified(problem: Problem) -> str | None:
    """Why no useful bound exists for this problem, or None if one does."""
    loss, penalty = problem.loss, problem.penalty
    inherited.check_loss(problem)
    if not (loss.convex and penalty.convex):
        return "the problem is not convex"
    if not (loss.defines("conjugate") or loss.joint):
        return "the loss has no conjugate"
    if not penalty.certifies:
        absent = penalty.unpenalised(problem.coef_shape) is not None
        return "there is no penalty" if absent else "the penalty has no conjugate"
    if inherited.wrong_conjugate(problem):
        return "the penalty changes the value that its inherited conjugate belongs to"
    free = unpenalised(problem)
    if free is not None and free.sum() > conditioning.LARGEST_GRAM:
        return f"more than {conditioning.LARGEST_GRAM} coefficients are unpenalised"
    return None


def duality_gap(
    problem: Problem, point: Point, effort: float = 0.0, enough: float = math.inf
) -> float:
    """An upper bound on the exact objective at `point` less the optimum.

    With no `effort` it comes from the point's sums if it can. Otherwise a dual point is formed,
    with about that many passes, unless its gap is sure to exceed `enough`.
    """
    if not effort and from_sums.applies(problem):
        gap, found = gaps_from_sums(problem, point, _ONE)
        # Only a dual point that is formed can cancel a real gradient on unpenalised columns.
        if not (found.gap < min(enough, gap) and _has_leftover(problem, point, found)):
            return float(gap)
    gap = _formed_gap(problem, point, effort, enough)
    # Matching the subgradient can also do harm, and sums allow for more rounding than there is.
    if effort and not gap <= enough < math.inf and from_sums.applies(problem):
        gap = min(gap, _formed_gap(problem, point, 0.0, enough))
    return gap


def _formed_gap(problem: Problem, point: Point, effort: float, enough: float) -> float:
    penalty, w = problem.penalty, point.w
    value = float(penalty.value(w))
    gap = _at_zero(point, value) + penalty.conjugate(np.zeros(w.shape))
    if (dual := dual_point(problem, point, effort)) is not None:
        factor, slack = _penalty_gap(problem, point, dual.v, value)
        _require_positive(problem, point, slack, value)
        if slack < min(gap, enough):
            rows = _loss_gap(problem, point, dual.shift, factor)
            if rows == math.inf:  # a row that needs all its room may overstep by a rounding
                factor *= 1 - 1e-10
                slack = _slack(problem, point, factor * dual.v, value)
                rows = _loss_gap(problem, point, dual.shift, factor)
            _require_positive(problem, point, rows, value)
            if rows + slack < gap:  # NaN leaves gap as it is
                faint, amplification = hidden_by_rounding(problem, point, value)
                held = np.delete(np.abs(w) * problem.scales[:-1], faint, -1).sum()
                found = _with_leftover(
                    problem, point, rows + slack, dual.rounded, amplification, held
                )
                gap = min(gap, found + _score_allowance(problem, point))
    _require_positive(problem, point, gap, value)
    return float(_rounded_up(problem, gap, value))


def gaps_from_sums(problem: Problem, point: Point, alphas: Floats) -> tuple[Figure, Bound]:
    """`duality_gap` with no effort, for a run of points under these multiples of the penalty."""
    found = from_sums.bound(problem, point, alphas)
    gap, young = found
    if np.count_nonzero(young.free):
        free = unpenalised(problem)
        columns = np.flatnonzero(np.atleast_2d(~problem.idle if free is None else free).any(axis=0))
        amplification = conditioning.projected(problem, columns, 0 * problem.scales, problem.scales)
        size = point.score_rounding / ROUNDING
        gap = _with_leftover(problem, point, gap, young.free, amplification, size)
        gap = np.where(_has_leftover(problem, point, found), math.inf, gap)
    gap = np.fmin(gap + _score_allowance(problem, point), _at_zero(point, young.value))
    return _rounded_up(problem, gap, young.value), found


def _has_leftover(problem: Problem, point: Point, found: Bound) -> Figure:
    """Whether an unpenalised column has more of a gradient than rounding accounts for."""
    rounding = point.gradient_rounding + point.mean_room * excusable_rounding(point)
    return found.young.freest > LEFTOVER * rounding


def _at_zero(point: Point, value: Figure) -> Figure:
    """The gap of a zero dual point, which is always feasible, before the penalty's conjugate."""
    return point.sums.height + value + point.loss_rounding


def _rounded_up(problem: Problem, gap: Figure, value: Figure) -> Figure:
    return np.maximum(gap, 0.0) * (1 + 1e-9) + problem.summing_error * abs(value)


def _score_allowance(problem: Problem, point: Point) -> Figure:
    return problem.loss_change(point.score_rounding, point.rms_residual, point.mean_room)


def _require_positive(problem: Problem, point: Point, gap: float, value: float) -> None:
    if (
        gap
        < -1e-7 * (abs(point.loss) + abs(value) + problem.summary.magnitude)
        - 1e3 * point.loss_rounding
    ):
        raise ValueError(
            f"the duality gap is negative ({gap:.3g}): the conjugate of {problem.loss} or of "
            f"{problem.given_penalty} does not belong to its value"
        )


def _with_leftover(
    problem: Problem,
    point: Point,
    gap: Figure,
    leftover: Figure,
    amplification: float,
    held: Figure,
) -> Figure:
    """`gap`, allowing for the rounding of `v` and for a `leftover` that was read as zero.

    `held` is the size of the coefficients that the penalty holds.
    """
    # Cancelling the error on the faint columns moves the dual point by this share of its size,
    # which the rows feel to second order, and the other columns to first.
    moved = amplification * (point.gradient_rounding + leftover) / (point.rms_residual + TINY)
    gap = (np.maximum(gap, 0.0) ** 0.5 + moved * point.stake**0.5) ** 2
    # An error in `v` acts over the way to the optimum.
    way = point.score_rounding / ROUNDING
    way = way + (0 if problem.loss.translates else FADING * max(amplification, 1))
    return gap + moved * point.rms_residual * held + way * leftover


def hidden_by_rounding(problem: Problem, point: Point, value: float) -> tuple[Index, float]:
    """The barely penalised columns, and how much their dependence amplifies a gradient's error."""
    error = problem.summing_error * point.rms_residual * problem.scales[:-1]
    faint = conditioning.faint_columns(problem, error, point.stake + abs(value))
    return faint, conditioning.projected(problem, faint, 0 * error, problem.scales)


def _penalty_gap(problem: Problem, point: Point, v: Floats, value: float) -> tuple[float, float]:
    """A factor for the dual point, and the penalty's part of the gap with it."""
    factor, whole = problem.penalty.shrink(v), _slack(problem, point, v, value)
    if factor < 1:
        shrunk = _slack(problem, point, factor * v, value)
        # Shrinking costs the loss about this much; the part that outliers add, to first order.
        height, stake = point.sums.height, point.stake
        if shrunk + (1 - factor) * ((1 - factor) * stake + max(height - stake, 0.0)) < whole:
            return factor, shrunk
    return 1.0, whole


def _slack(problem: Problem, point: Point, v: Floats, value: float) -> float:
    return value + problem.penalty.conjugate(v) - float(np.vdot(v, point.w))


def _loss_gap(problem: Problem, point: Point, shift: Floats | None, factor: float) -> float:
    if shift is None and factor == 1:
        return 0.0
    gaps = _joint_gap if problem.loss.joint else _row_gaps
    return float(problem.rows.sum(gaps, problem.loss, point.x, shift, factor)[0])


def _joint_gap(
    block: Block, loss: Loss, x: Floats, shift: Floats | None, factor: float
) -> tuple[Array]:
    """A bound on a joint loss's Fenchel-Young gap, which is a sum of divergences.

    Adding the Hessian times `u` to the gradient multiplies each term's shares by `1 + u - mean`.
    They stay positive while `u` spans less than 1, and the chi-square that this costs is `u H u`.
    """
    at, lost = reductions.scores(block, loss, x), 1 - factor
    assert at.expansion is not None
    xp, moving = namespace(at.z), 0 * at.z[0]
    if shift is not None:
        u = reductions.predict(block, shift)
        seen = xp.where(at.room > 0, u, u[xp.argmax(at.room)])
        moving = block.weight @ (
            u * correction(block, loss, x, shift) + ROUNDING * at.expansion.curvature * u * u
        )
        moving = xp.where(xp.max(seen) - xp.min(seen) < 1, xp.abs(moving), math.inf)
    return (2 * (moving + at.expansion.shrinking(lost)),)


def _row_gaps(
    block: Block, loss: Loss, x: Floats, shift: Floats | None, factor: float
) -> tuple[Array]:
    """The sum of the rows' Fenchel-Young gaps, each with its own rounding error."""
    at = reductions.scores(block, loss, x)
    xp = namespace(at.z)
    added = 0 * at.gradient if shift is None else correction(block, loss, x, shift)
    theta, reach = factor * (at.gradient + added), safe_shift(loss)
    conjugate, product, moved = loss.conjugate(theta, block.y), theta * at.z, theta - at.gradient
    chi_square = moved**2 / (clip(at.room, None, min(loss.smoothness, 1e300)) + TINY)
    chi_square = xp.where(xp.abs(added) > (reach or 0.0) * at.room, math.inf, chi_square)
    parts = [product, xp.abs(product), xp.abs(moved), chi_square]
    product, size, moved, chi_square = (xp.sum(a, axis=1) if a.ndim == 2 else a for a in parts)
    gaps = at.value + conjugate - product + 4 * EPS * (xp.abs(at.value) + xp.abs(conjugate) + size)
    # The three terms cancel, which loses every digit on an outlier or a huge count. But a row
    # that was not moved has no gap, and a Kullback-Leibler divergence is under its chi-square.
    if reach is not None:
        gaps = xp.where(gaps < math.inf, xp.minimum(gaps, chi_square), gaps)
    if loss.rowwise:
        gaps = xp.where(moved == 0, 0.0, gaps)
    return (reductions.pairwise_sum(block.weight, gaps),)
