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
from proxfit.point import Point
from proxfit.problem import Problem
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
        # The largest objective so far, and the rounding error of the last point's loss.
        self._top, self._noise = 1.0, 0.0
        self._floors: tuple[float, float] | None = None
        # The iterations at which a plain and a polished proof are next due.
        self._next_proof, self._next_polish, self._polished = 1, 8, 0.0

    def review(self, point: Point, objective: float, n: int, passes: float, brief: bool) -> bool:
        """Make the proofs that are due at iteration `n`, and say whether the point will do."""
        # A proof can cost more than an iteration, so long runs try one every 5% of the way.
        if n >= self._next_proof:
            self._next_proof = n + 1 + n // 20
            self.prove(point, objective, brief=brief or self.problem.rows.remote)
        if self.accepts(point, objective):
            return True
        if n < self._next_polish:
            return False
        self.prove(point, objective, effort=max(passes - self._polished, 1.0))
        self._next_polish, self._polished = n + 4 + n // 4, passes
        return self.accepts(point, objective)

    def last_try(self, point: Point, passes: float) -> None:
        """Spend as much on proving the final point as the run has spent on finding it."""
        objective = self.problem.value(point)
        self.prove(point, objective)
        if not self.accepts(point, objective):
            self.prove(point, objective, effort=max(passes, 200.0))

    def gap(self, objective: float) -> float:
        """The least proven gap of a point with this objective."""
        if objective == self._objective:
            return self._gap
        # The bound is from another point, so this one's rounding is not in it yet.
        rounding = self._noise + self.problem.summing_error * abs(objective)
        return max(self._gap + (objective - self._objective), 0.0) + rounding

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
        self._noise = point.noise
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
        if self._floors is None:
            null = self.problem.at(self.problem.start())
            size = abs(self.problem.value(null)) + self.problem.facts.magnitude
            self._floors = EPS * size, max(1e-11 * size, 16 * null.noise)
        least, most = self._floors
        return gap <= max(least, min(noise, most))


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
    point, converged, ending = None, False, "stalled"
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
                converged = judge.review(point, objective, n, passes, run.brief)
            trace.append((passes, time.perf_counter() - began, objective, judge.gap(objective)))
            shown = watch(point) if watch else None
            if bar is not None:
                bar.set_postfix(shown or _figures(judge, objective), refresh=False)
                bar.update()
            if converged or n >= budget:
                ending = "rounding" if converged else "budget"  # why, should the verdict be no
                break

        stack.enter_context(np.errstate(all="ignore"))
        point = point or run.point or problem.at(run.x)
        if not converged:
            judge.last_try(point, problem.meter[0])
        coef, intercept, point = _as_returned(judge.problem, point)
        objective, measure = problem.value(point), certificate.stationarity(problem, point)
        converged, gap = judge.accepts(point, objective), judge.gap(objective)
    converged = converged and ending != "diverged"
    passes = trace.pop()[0] if trace else problem.meter[0]
    trace.append((passes, time.perf_counter() - began, objective, gap))
    message = _message(solver, judge, ending, converged, len(trace), objective, measure)
    facts = objective, gap, converged, measure, len(trace)
    return Result(coef, intercept, *facts, solver.name, message, np.array(trace)), point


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


def _figures(judge: Judge, objective: float) -> dict[str, Any]:
    gap = {} if judge.obstacle else {"gap": f"{judge.gap(objective):.1e}"}
    return {"objective": f"{objective:.6g}", **gap}


def describe_gap(gap: float, height: float) -> str:
    """A gap in words, given how far the objective is above the loss's least value."""
    share = f" ({gap / height:.2g} of the objective)" if 0 < height < math.inf else ""
    return f"a duality gap of {gap:.2g}{share}"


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
        state = describe_gap(judge.gap(objective), abs(objective - judge.problem.facts.least))
    else:
        state = f"a stationarity of {measure:.2g} (not certified: {judge.obstacle})"
    if converged:
        return f"converged with {state}"
    automatic = solver.name.endswith("newton") or getattr(solver, "newton", False)
    faster = "" if automatic else ", use solver='auto'"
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
