"""The gap from a point's own sums, with no further read of X. It takes a whole run at once.

The dual point is never formed. It is enough to know that one exists within a small box around the
rows' derivatives, and to take the worst of that box.
"""

import math
from typing import NamedTuple

import numpy as np

from proxfit._utils.jit import generic, kernel
from proxfit.arrays import TINY, Floats
from proxfit.losses.compiled import safe_shift
from proxfit.penalties.blocks import Blocks, Young
from proxfit.problem import CentredProblem, Point
from proxfit.problem.point import SHRINK, Figure, Sums, intercepts_hessian


class Bound(NamedTuple):
    """A gap before its allowance for rounding, and the penalty's terms that went into it."""

    gap: Figure
    young: Young


def applies(problem: CentredProblem) -> bool:
    """Whether the loss and the penalty allow this bound."""
    loss = problem.loss
    can_free_intercepts = not loss.multiclass or loss.defines("coupling") or loss.quadratic
    return can_free_intercepts and safe_shift(loss) is not None and problem.blocks is not None


def bound(problem: CentredProblem, point: Point, alphas: Floats) -> Bound:
    """The bound for each point of a run under its multiple of the penalty; or for a lone point."""
    blocks, reach = problem.blocks, safe_shift(problem.loss)
    assert blocks is not None and reach is not None
    shift = _shift(problem, point) if problem.fit_intercept else 0.0 * point.loss
    radius = shift * point.sums.room_square**0.5 + point.gradient_rounding
    xs, gradients = (values.reshape(len(alphas), -1) for values in (point.x, point.gradient))
    terms = np.empty((len(Young._fields), len(alphas)))
    _young(blocks, alphas, xs, gradients, np.atleast_1d(radius), dual_scales(problem), terms)
    young = Young(*(terms if np.ndim(point.loss) else terms[:, 0]))
    whole, shrunk = both_gaps(young, point.sums, shift, problem.loss.smoothness)
    gap = np.fmin(whole, shrunk + (1 - young.factor) * point.loss_rounding)
    return Bound(np.where(2 * shift <= reach, gap, math.inf)[()], young)


def dual_scales(problem: CentredProblem) -> Floats:
    """The scale of each entry of `x.ravel()`, or 0 where the dual point has no product."""
    scales = np.zeros((math.prod(problem.coef_shape[:-1]), len(problem.scales)))
    scales[:, :-1] = problem.scales[:-1] * ~problem.idle
    return scales.ravel()


@generic
def both_gaps(young: Young, sums: Sums, shift: Figure, smoothness: float) -> tuple[Figure, Figure]:
    """The gap of the dual point as it is, and once shrunk. `shift` is what frees the intercept."""
    moving = shift * (shift * (sums.room + sums.room_square / smoothness + TINY))
    lost = 1 - young.factor
    rate = np.minimum(np.abs(sums.height), sums.shrink_rate * np.maximum(2 * lost / SHRINK, 1.0))
    return young.whole + moving, young.shrunk + 2 * moving + lost * rate


def _shift(problem: CentredProblem, point: Point) -> Figure:
    """How far each derivative must move, in units of its room, for their sum to vanish."""
    slope, overlap = point.gradient[..., -1], point.overlap
    if len(problem.coef_shape) == 1:
        return (abs(slope) + point.gradient_rounding) / (point.sums.room + TINY)
    classes = slope.shape[-1]
    if overlap is None:
        return (np.abs(slope).max(axis=-1) + point.gradient_rounding) * classes / point.sums.room
    # A common shift does nothing, so the last class stays. What is left of a Laplacian has an
    # inverse with no negative entry.
    laplacian = intercepts_hessian(overlap)[..., :-1, :-1]
    right = np.stack([slope[..., :-1], np.ones(slope[..., :-1].shape)], axis=-1)
    try:
        moves, limits = np.moveaxis(np.linalg.solve(laplacian, right), -1, 0)
    except np.linalg.LinAlgError:
        return math.inf + point.loss
    width = moves.max(axis=-1, initial=0.0) - moves.min(axis=-1, initial=0.0)
    return width + 2 * np.abs(limits).max(axis=-1) * point.gradient_rounding


@kernel
def _young(
    blocks: Blocks,
    alphas: Floats,
    xs: Floats,
    gradients: Floats,
    radii: Floats,
    scales: Floats,
    out: Floats,
) -> None:
    for a in range(len(alphas)):
        for k, term in enumerate(blocks.young(alphas[a], xs[a], gradients[a], radii[a], scales)):
            out[k, a] = term
