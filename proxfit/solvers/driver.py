"""The one loop that runs every solver. It owns stopping, history, progress and the warning."""

import math
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from proxfit import certificate
from proxfit.arrays import EPS, Array, to_host
from proxfit.problem import Point, Problem
from proxfit.result import Result
from proxfit.solvers.base import Run, Solver
from proxfit.threads import threads

#: Called with each iterate. What it returns is shown on the progress bar.
Watcher = Callable[[Point], dict[str, Any] | None]


class Judge:
    """Decides whether a point is good enough, and keeps the best lower bound on the optimum."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        self.obstacle = certificate.obstacle(problem)
        # The bound is kept as a pair, as their difference would round a small gap away.
        self._objective, self._gap = 0.0, math.inf
        self._top = 1.0
        self._null: float | None = None

    def gap(self, objective: float) -> float:
        """The least proven gap of a point with this objective."""
        return max(self._gap + (objective - self._objective), 0.0)

    def prove(
        self, point: Point, objective: float, effort: float = 0.0, brief: bool = False
    ) -> None:
        """Try for a better lower bound; if `brief`, only for one that would end the run."""
        if self.obstacle is None and math.isfinite(objective):
            enough = max(self.tol, 1e-9) * abs(objective) + self.problem.facts.magnitude
            with np.errstate(all="ignore"):
                gap = certificate.duality_gap(
                    self.problem, point, effort, enough if brief else math.inf
                )
            if gap < self.gap(objective):
                self._objective, self._gap = objective, gap

    def accepts(self, point: Point, objective: float) -> bool:
        """Whether the gap, or failing that stationarity, is within the tolerance."""
        if not math.isfinite(objective):
            return False
        height, self._top = objective - self.problem.facts.least, max(self._top, abs(objective))
        if self.obstacle is None:
            gap = self.gap(objective)
            if gap <= max(self.tol * abs(height), (EPS * self.problem.shift) ** 2):
                return True
        elif certificate.stationarity(self.problem, point) <= self.tol:
            return True
        else:  # separable classes have no optimum, only an objective that fades away
            gap = abs(height) if self.problem.loss.convex else math.inf
        # The floor is the rounding error of the null model's objective, or that of this one,
        # unless that is large only because the coefficients are wild.
        noise = 4 * (point.noise + self.problem.summing_error * abs(objective))
        if gap > max(noise, 1e-12 * self._top):  # not worth a pass to find out
            return False
        if self._null is None:
            null = self.problem.at(self.problem.start())
            self._null = abs(self.problem.value(null)) + self.problem.facts.magnitude
        return gap <= max(EPS * self._null, min(noise, 1e-11 * self._null))


def drive(
    solver: Solver,
    run: Run,
    max_iter: int | None = None,
    verbose: bool = False,
    watch: Watcher | None = None,
) -> tuple[Result, Point]:
    """Run a solver until its iterate is proven good enough, or it can do no more."""
    problem, began = run.problem.metered(), time.perf_counter()
    judge, budget = Judge(run.problem.metered(), run.tol), max_iter or solver.max_iter
    trace: list[tuple[float, float, float, float]] = []
    point, objective, converged, ending = None, math.inf, False, "stalled"
    next_proof, next_polish, polished = 1, 8, 0.0
    with ExitStack() as stack:
        if solver.native:
            stack.enter_context(threads)
            stack.enter_context(np.errstate(all="ignore"))  # a trial step may overflow
        bar = stack.enter_context(_progress(solver, budget)) if verbose else None
        for n, iterate in enumerate(solver.iterate(problem, run), start=1):
            with np.errstate(all="ignore"):
                new = iterate if isinstance(iterate, Point) else judge.problem.at(iterate)
                if not math.isfinite(new.loss):
                    ending = "diverged"
                    break
                point, objective, passes = new, problem.value(new), problem.meter[0]
            # A proof can cost more than an iteration, so long runs try one every 5% of the way.
            if n >= next_proof:
                next_proof = n + 1 + n // 20
                judge.prove(point, objective, brief=run.brief or problem.rows.remote)
            converged = judge.accepts(point, objective)
            if n >= next_polish and not converged:
                judge.prove(point, objective, effort=max(passes - polished, 1.0))
                next_polish, polished = n + 4 + n // 4, passes
                converged = judge.accepts(point, objective)
            trace.append((passes, time.perf_counter() - began, objective, judge.gap(objective)))
            shown = watch(point) if watch else None
            if bar is not None:
                extra = {} if judge.obstacle else {"gap": f"{judge.gap(objective):.1e}"}
                bar.set_postfix(shown or {"objective": f"{objective:.6g}", **extra}, refresh=False)
                bar.update()
            if converged or n >= budget:
                ending = "budget"
                break
        if point is None:
            point = run.point or problem.at(run.x)
            objective = problem.value(point)
        if not converged:
            judge.prove(point, objective)
            if not judge.accepts(point, objective):
                judge.prove(point, objective, effort=max(problem.meter[0], 200.0))
        coef, intercept, point = _as_returned(judge.problem, point)
        objective = problem.value(point)
        if not judge.accepts(point, objective) and converged:
            ending = "rounding"
        converged = judge.accepts(point, objective) and ending != "diverged"
    gap, measure = judge.gap(objective), certificate.stationarity(problem, point)
    passes = trace.pop()[0] if trace else problem.meter[0]
    trace.append((passes, time.perf_counter() - began, objective, gap))
    message = _message(solver, judge, ending, converged, len(trace), objective, measure)
    history = np.array(trace)
    return (
        Result(
            coef, intercept, objective, gap, converged, measure, len(trace), solver.name, message,
            history,
        ),
        point,
    )  # fmt: skip


def _as_returned(problem: Problem, point: Point) -> tuple[Array, Any, Point]:
    """The answer in the user's units, and the point that it stands for.

    Beside very large means, rounding the intercept moves the point.
    """
    x = point.x
    if x.ndim == 2 and problem.fit_intercept and problem.loss.defines("coupling"):
        x = x.copy()  # a softmax ignores what the intercepts share, so make them sum to zero
        x[:, -1] -= np.mean(x[:, -1] - x[:, :-1] @ problem.centre)
    coef, intercept = problem.unpack(x)
    moved = EPS * float(np.abs(to_host(intercept)).max())
    curvature = problem.curvature(float(point.lever[-1]))
    change = moved * (float(np.abs(point.gradient[..., -1]).sum()) + curvature * moved)
    if change > point.noise / 4:
        point = problem.at(problem.pack(coef, intercept))
    return coef, intercept, point


def _progress(solver: Solver, budget: int) -> Any:
    from tqdm.auto import tqdm

    # A generous budget is not a length, and would show a bar that never fills.
    return tqdm(desc=solver.name, total=budget if budget <= 100 else None)


def _message(
    solver: Solver,
    judge: Judge,
    ending: str,
    converged: bool,
    n: int,
    objective: float,
    measure: float,
) -> str:
    if judge.obstacle is None:
        gap, height = judge.gap(objective), abs(objective - judge.problem.facts.least)
        state = f"a duality gap of {gap:.2g}"
        if 0 < height < math.inf:
            state += f" ({gap / height:.2g} of the objective)"
    else:
        state = f"a stationarity of {measure:.2g} (not certified: {judge.obstacle})"
    if converged:
        return f"converged with {state}"
    faster = "" if solver.name == "prox_newton" else ", use solver='auto'"
    advice = {
        "budget": f"Raise max_iter{faster} or raise tol.",
        "stalled": f"It could not improve on that. Rescale extreme columns{faster} or raise tol.",
        "diverged": "Its next iterate was not finite. Use a smaller step or solver='auto'.",
        "rounding": "The intercept cannot be stored precisely enough. Centre the columns and y.",
    }[ending]
    done = f"{n} iteration{'s' * (n != 1)}"
    return f"{solver.name} stopped after {done} with {state}, short of tol={judge.tol:g}. {advice}"


def warn(message: str) -> None:
    """Give the convergence warning, pointing at the caller's line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ConvergenceWarning, stacklevel=level)


_LIBRARIES = ("proxfit", "sklearn", "joblib")
