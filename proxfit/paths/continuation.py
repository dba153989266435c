"""Solving one problem under many multiples of its penalty, each starting from the last."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from proxfit._utils.threads import threads
from proxfit.arrays import Floats
from proxfit.certificate.stationarity import stationarity
from proxfit.penalties import ElasticNet
from proxfit.problem import Point, Problem
from proxfit.solvers import new_run, pick
from proxfit.solvers.base import Steps
from proxfit.solvers.runs import Fits, drive_runs

#: The largest alpha is read off the null model's gradient, so that is solved to this stationarity.
NULL_STATIONARITY = 1e-13


def null_point(problem: Problem) -> Point:
    """The solution under an infinite penalty: only what is unpenalised is fitted."""
    x, point, free = problem.start(), problem.null_guide, _free(problem)
    if point is None or x[..., :-1].any():
        point = problem.at(x)
    if (
        free is None
        and np.abs(point.gradient[..., -1]).max() <= NULL_STATIONARITY * point.rms_residual
    ):
        return point
    lower = upper = x.reshape(-1, x.shape[-1])[0, :-1]
    if free is not None:
        lower, upper = np.where(free[0], free[1], lower), np.where(free[0], free[2], upper)
    held = problem.with_penalty(ElasticNet(0.0, lower=lower, upper=upper))
    run = replace(new_run(held, 0.0), point=point, warm=True, budget=200)
    iterates = islice(pick("auto", held).iterate(held, run), run.budget)
    with threads, np.errstate(all="ignore"):
        for iterate in iterates:
            if not isinstance(
                new := iterate.point if isinstance(iterate, Steps) else iterate, Point
            ):
                break
            if stationarity(held, point := new) <= NULL_STATIONARITY:
                break
    return point


def _free(problem: Problem) -> tuple[Any, Any, Any] | None:
    """The columns that no multiple of the penalty holds back, and their bounds."""
    if (terms := problem.penalty.block_terms()) is None:
        return None
    free = (terms.l1 + terms.l2 + terms.norm == 0) & ~problem.idle
    return (free, terms.lower, terms.upper) if free.any() else None


def alpha_max(problem: Problem, null: Point | None = None) -> float:
    """The least multiple of the problem's penalty that zeroes every penalised coefficient.

    A ridge never does, so it gets one at which they gain under a thousandth of what is at stake
    in the null model. Raises NotImplementedError if the penalty cannot say.
    """
    point = null or null_point(problem)
    penalty, v = problem.penalty, -point.gradient[..., :-1]
    if (top := penalty.alpha_max(v)) < np.inf:
        return top * (1 + 1e-10)  # so that rounding leaves exact zeros
    if (free := penalty.unpenalised(v.shape)) is not None:
        v[free] = 0.0
    # The gain is at most the null model's duality gap, which falls as 1 / alpha.
    gap = penalty.value(point.w) + penalty.conjugate(v) - float(np.vdot(v, point.w))
    return float(1e3 * gap / point.stake) if point.stake > 0 else 0.0


def follow(
    problem: Problem,
    alphas: Floats,
    solver: Any = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    random_state: Any = None,
    lazy: bool = False,
    out: Floats | None = None,
) -> Iterator[Fits]:
    """The certified answers under `alphas` times the problem's penalty, a few at a time.

    The alphas must fall. It gives no warning: the fits say whether they converged. Unless it
    is to be `lazy`, other threads may work ahead on the later alphas. `out` is memory for all the
    coefficients, which spares `Fits.joined` a copy: on wide data they are much of a path's cost.
    """
    run, point = new_run(problem, tol, None, random_state), null_point(problem)
    run, solver = replace(run, x=point.x, point=point), pick(solver, problem)
    pieces = [alphas] if lazy else solver.pieces(problem, alphas)
    streams, first = [], 0
    for piece in pieces:
        rows = None if out is None else out[first : first + len(piece)]
        streams.append(drive_runs(solver, run, piece, max_iter, rows))
        first += len(piece)
    return threads.chain(streams)
