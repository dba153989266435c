"""The one loop that runs every solver. It owns stopping, history, progress and the warning."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from proxfit._utils.threads import threads
from proxfit.arrays import EPS, Array, Floats, to_host
from proxfit.certificate.criterion import Criterion
from proxfit.certificate.dual_point import unpenalised
from proxfit.certificate.stationarity import stationarity
from proxfit.problem import Point, Problem
from proxfit.problem.point import Figure
from proxfit.result import Result, Status
from proxfit.solvers.base import Run, Solver, Steps

#: The passes over X and the seconds so far, the objective and the gap.
Row = tuple[float, float, float, float]
#: Called with each iterate. What it returns is shown on the progress bar.
Watcher = Callable[[Point], dict[str, Any] | None]
#: A loss that is this small beside the penalty is a perfect fit.
PERFECT = 1e-9
#: A change of this share of the derivatives can show in the stationarity.
FELT = 1e-9


def drive(
    solver: Solver,
    run: Run,
    max_iter: int | None = None,
    verbose: bool = False,
    watch: Watcher | None = None,
    spent: int = 0,
) -> tuple[Result, Point]:
    """Run a solver until its iterate is proven good enough, or it can do no more.

    If iterations have been `spent` already, the run's start is their result, and is reviewed first.
    """
    problem, began = run.problem.metered(), time.perf_counter()
    criterion = Criterion(run.problem.metered(), run.tol, solver.patience)
    budget = max_iter or solver.max_iter
    trace: list[Row] = []
    point, converged = None, False
    status: Status = "stalled"
    with ExitStack() as stack:
        if solver.native:
            stack.enter_context(threads)
            stack.enter_context(np.errstate(all="ignore"))  # a trial step may overflow
        bar = stack.enter_context(_progress(solver, budget)) if verbose else None
        iterates = solver.iterate(problem, replace(run, budget=budget - spent))
        if spent and run.point is not None:
            before = [(0.0, problem.value(run.point))] * (spent - 1)
            iterates = chain([Steps(run.point, before, settled=True)], iterates)
        for iterate in iterates:
            new, earlier, settled = iterate if isinstance(iterate, Steps) else (iterate, (), False)
            with np.errstate(all="ignore"):
                if not isinstance(new, Point):
                    new = criterion.problem.at(summing_to_zero(problem, new))
                if not math.isfinite(new.loss):
                    status = "diverged"
                    break
                point, objective, passes = new, problem.value(new), problem.meter[0]
                n = len(trace) + len(earlier) + 1
                converged = criterion.review(point, objective, n, passes, settled)
            gap = criterion.gap(point, objective)
            _extend(trace, earlier, (passes, time.perf_counter() - began, objective, gap))
            shown = watch(point) if watch else None
            if bar is not None:
                bar.set_postfix(shown or _figures(objective, gap), refresh=False)
                bar.update(len(earlier) + 1)
            if converged or n >= budget:
                status = "stalled" if converged else "max_iter"  # unless the final check passes
                break

        stack.enter_context(np.errstate(all="ignore"))
        point = point or run.point or problem.at(run.x)
        reached = converged or criterion.last_try(point, problem.value(point), problem.meter[0])
        coef, intercept, point = _as_returned(criterion.problem, point)
        objective, measure = problem.value(point), stationarity(problem, point)
        if status != "diverged" and reached and criterion.last_try(point, objective, 0.0):
            status = "stationary" if criterion.why_uncertified else "certified"
        gap = criterion.gap(point, objective)
        passes = trace.pop()[0] if trace else problem.meter[0]
        trace.append((passes, time.perf_counter() - began, objective, gap))
        if criterion.why_uncertified is None:
            state = describe_gap(gap, abs(objective - problem.summary.least))
        else:
            state = f"a stationarity of {measure:.2g} (not certified: {criterion.why_uncertified})"
        message = f"converged with {state}"
        if status not in ("certified", "stationary"):
            done = f"{len(trace)} iteration{'s' * (len(trace) != 1)}"
            message = (
                f"{solver.name} stopped after {done} with {state}, not proven to be within "
                f"tol={run.tol:g}. {_advice(solver, criterion, point, status, reached)}"
            )
    figures = objective, gap, status, measure, len(trace)
    return Result(coef, intercept, *figures, solver.name, message, np.array(trace)), point


def _extend(trace: list[Row], earlier: Sequence[Sequence[float]], last: Row) -> None:
    """Add an iteration and those before it, which share its bound on the optimum and its time."""
    start, (_, end, final, gap) = trace[-1][1] if trace else 0.0, last
    for k, (passes, objective) in enumerate(earlier, start=1):
        seconds = start + (end - start) * k / (len(earlier) + 1)
        trace.append((passes, seconds, objective, gap + abs(objective - final) * (1 + 1e-9)))
    trace.append(last)


def _as_returned(problem: Problem, point: Point) -> tuple[Array, Any, Point]:
    """The answer in the user's units, and the point that it stands for.

    Beside very large means, rounding the intercept moves the point.
    """
    coef, intercept = problem.unpack(summing_to_zero(problem, point.x))
    if moves_when_stored(problem, point, intercept):
        point = problem.at(problem.pack(coef, intercept))
    return coef, intercept, point


def moves_when_stored(problem: Problem, point: Point, intercept: Any) -> bool:
    """Whether rounding this intercept, in the user's units, could show in what is judged."""
    moved = EPS * float(np.abs(to_host(intercept)).max())
    if not problem.penalty.convex and point.mean_room * moved > FELT * point.rms_residual:
        return True
    return bool(rise_from_intercepts(problem, point, moved) > point.loss_rounding / 4)


def rise_from_intercepts(problem: Problem, point: Point, moved: Figure) -> Figure:
    """The most that moving the intercepts this far adds to the loss, at a point or along a run."""
    slope = np.abs(point.gradient[..., -1]).reshape(*np.shape(point.loss), -1).sum(axis=-1)
    return moved * (slope + problem.curvature(point.mean_room) * moved)


def summing_to_zero(problem: Problem, x: Floats) -> Floats:
    """`x`, or a run of them, with intercepts and free coefficients centred over the classes."""
    return problem.join(*centred_parts(problem, x)) if _is_softmax(problem) else x


def centred_parts(problem: Problem, x: Floats) -> tuple[Floats, Floats]:
    """The coefficients and the intercepts of `summing_to_zero(problem, x)`, perhaps as views."""
    w, b = x[..., :-1], x[..., -1]
    if not _is_softmax(problem):
        return w, b
    if (free := unpenalised(problem)) is not None:
        centred = w - w.mean(axis=-2, keepdims=True) * free.all(axis=0)
        rows = centred.reshape(-1, *problem.coef_shape)
        kept = np.array([problem.feasible(problem.join(row, np.zeros(()))) for row in rows])
        inside = (kept[..., :-1] == rows).reshape(w.shape).all(axis=-2, keepdims=True)
        w = np.where(inside, centred, w)
    shift = np.mean(b - w @ problem.centre, axis=-1, keepdims=True)
    return w, b - shift * problem.fit_intercept


def _is_softmax(problem: Problem) -> bool:
    return len(problem.coef_shape) > 1 and problem.loss.defines("coupling")


def _progress(solver: Solver, budget: int) -> Any:
    from tqdm.auto import tqdm

    # A generous budget is not a length, and would show a bar that never fills.
    return tqdm(desc=solver.name, total=budget if budget <= 100 else None)


def _figures(objective: float, gap: float) -> dict[str, Any]:
    return {"objective": f"{objective:.6g}"} | ({"gap": f"{gap:.1e}"} if gap < math.inf else {})


def describe_gap(gap: float, height: float) -> str:
    """A gap in words, given how far the objective is above the loss's least value."""
    share = f" ({gap / height:.2g} of the objective)" if 0 < height < math.inf else ""
    return f"a duality gap of {gap:.2g}{share}"


def _advice(
    solver: Solver, criterion: Criterion, point: Point, status: Status, reached: bool
) -> str:
    """What to change. `reached` says that the point would do until its intercept was rounded."""
    if status == "diverged":
        return "Its next iterate was not finite. Use a smaller step or solver='auto'."
    if reached:
        return "The intercept cannot be stored precisely enough. Centre the columns and y."
    penalty = criterion.problem.penalty
    if not penalty.convex and point.sums.height < PERFECT * penalty.value(point.w):
        return "The model fits the rows perfectly, and may have no minimum. Use a larger alpha."
    if criterion.dependent(point):
        return (
            "Columns with little or no penalty are nearly linear combinations of each other. "
            "Drop some, penalise them, or centre a variable before taking its powers."
        )
    automatic = solver.name.endswith("newton") or getattr(solver, "newton", False)
    faster = "" if automatic else ", use solver='auto'"
    if status == "max_iter":
        return f"Raise max_iter{faster} or raise tol."
    return f"It could not improve on that. Rescale extreme columns{faster} or raise tol."


def warn(message: str) -> None:
    """Give the convergence warning, pointing at the caller's line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ConvergenceWarning, stacklevel=level)


_LIBRARIES = ("proxfit", "sklearn", "joblib")
