"""Where a fit starts: at the intercept-only model, or at an earlier answer."""

from typing import Any

import numpy as np

from proxfit.arrays import to_host
from proxfit.problem import Point, Problem


def cold_point(problem: Problem) -> Point:
    """The intercept-only model. Most problems have evaluated it already, with X's moments."""
    if problem.null_guide is not None:
        return problem.null_guide
    return problem.at(problem.start())


def cold_curvature(problem: Problem) -> float:
    """The curvature that an L2 penalty competes with, for a column of unit variance.

    It is that of the parabola with the intercept-only model's loss and slope: about the mean of y
    for the Poisson loss. It is 1 for a loss whose curvature does not depend on the unit of y.
    """
    if problem.loss.classifies or problem.loss.quadratic or problem.loss.joint:
        return 1.0
    point = cold_point(problem)
    moves = point.stake > 0 and point.rms_residual > 0
    return float(point.rms_residual**2 / (2 * point.stake)) if moves else 1.0


def usable_start(problem: Problem, coef: Any, intercept: Any) -> tuple[Any, Any] | None:
    """The last answer, unless it does not suit the new data or is worse than a cold start."""
    if tuple(coef.shape) != problem.coef_shape:
        return None
    x = problem.feasible(problem.pack(coef, to_host(intercept) * problem.fit_intercept))
    with np.errstate(all="ignore"):
        better = problem.value(problem.at(x)) <= problem.value(problem.at(problem.start()))
    return problem.unpack(x) if better else None
