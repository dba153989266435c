"""Timing one of proxfit's solvers, or a user's function, on a task."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from proxfit._utils import checks
from proxfit.problem import Point, Problem
from proxfit.solvers import Solver, new_run, pick, threads_for
from proxfit.solvers.base import Steps
from proxfit.studies.adapter import TOLERANCES
from proxfit.studies.data import Unsupported
from proxfit.studies.runs import Mark, Outcome, Rules, climb, recorded
from proxfit.studies.task import Task
from proxfit.studies.timing import settle, timed

#: Scoring can cost more than an iteration, so a long run gets this many scores for each of its
#: lengths so far.
SCORES_PER_LENGTH = 50


def count_passes(problem: Problem, passes: float = 1.0) -> None:
    """Declare reads of X that a solver makes itself, for plots and tables by passes.

    Parameters
    ----------
    problem : Problem
        The one that the solver was given.
    passes : float
        A gradient counts as 1, and a batch as its share of the rows.

    Raises
    ------
    ValueError
        If `passes` is negative or not finite.

    Examples
    --------
    >>> from proxfit import compare, studies
    >>> def ista(problem, run):
    ...     X, y, w, step = problem.X, problem.y, run.start[0], 1 / problem.lipschitz()
    ...     while True:
    ...         w = problem.penalty.prox(w - step * X.T @ (X @ w - y) / len(y), step)
    ...         studies.count_passes(problem)
    ...         yield w, 0.0
    >>> curves = compare([studies.tall(50, 3, fit_intercept=False)], [ista]).curves()
    >>> curves["passes"][:3].tolist()
    [1.0, 2.0, 3.0]
    """
    problem.meter[0] += checks.number("passes", passes)


class Own:
    """A solver entered for one task. One that yields is timed along its iterates."""

    def __init__(self, solver: Any, task: Task) -> None:
        self.solver, self.task = solver, task
        self.is_function = not isinstance(solver, str | Solver)
        self.iterates: bool | None = None

    def run(self, seed: int, rules: Rules) -> Outcome:
        with recorded(Outcome()) as outcome:
            if self.task.is_path:
                raise Unsupported("only adapters take a path")
            if self.iterates is None:  # an untimed start, for imports and compiling
                _, _, answer = self._start(seed, TOLERANCES[0])
                if isinstance(answer, Iterator):
                    list(islice(answer, 2))
                self.iterates = isinstance(answer, Iterator)
            settle()
            if self.iterates:
                self._time_iterates(outcome, seed, rules)
            else:
                climb(outcome, self.task, partial(self._call, seed), TOLERANCES, rules)
        return outcome

    def _start(self, seed: int, tol: float) -> tuple[float, Problem, Any]:
        setup, problem = timed(self.task.builder(private=not isinstance(self.solver, str)))
        run = replace(new_run(problem, tol, None, seed), stops=TOLERANCES)
        if self.is_function:
            seconds, answer = timed(partial(self.solver, problem, run))
            return seconds, problem, answer
        try:
            chosen = pick(self.solver, problem)
        except ValueError as refusal:
            raise Unsupported(str(refusal)) from None
        # proxfit's solvers lean on the checks and moments of a Problem, so they pay for them.
        return setup, problem, chosen.iterate(problem, run)

    def _call(self, seed: int, tol: float, limit: float) -> tuple[float, float, Any]:
        seconds, problem, answer = self._start(seed, tol)
        return seconds, problem.meter[0], answer

    def _time_iterates(self, outcome: Outcome, seed: int, rules: Rules) -> None:
        outcome.elapsed, problem, iterates = self._start(seed, rules.goal)
        limit, done = min(rules.time_limit, rules.cutoff), 0
        with threads_for(self.solver):
            while True:
                most, left = 1 + done // SCORES_PER_LENGTH, limit - outcome.elapsed
                seconds, (count, iterate) = timed(partial(_advance, iterates, most, left))
                if not count:
                    ending = f"it ended after {done} iterations, short of {rules.goal:g}"
                    return outcome.fall_short("inaccurate", ending)
                done, outcome.elapsed = done + count, outcome.elapsed + seconds
                if outcome.elapsed > limit:
                    return outcome.time_out(rules, limit)
                answer = iterate if self.is_function else _answer(problem, iterate)
                cost = done, math.nan, outcome.elapsed, problem.meter[0] or math.nan
                outcome.marks.append(
                    Mark(*cost, *self.task.score(answer), self.task.measure(answer))
                )
                if outcome.marks[-1].suboptimality <= rules.goal:
                    return None


def _advance(iterates: Iterator[Any], most: int, seconds: float) -> tuple[int, Any]:
    deadline, count, last = time.perf_counter() + seconds, 0, None
    for iterate in islice(iterates, most):
        count, last = count + 1, iterate
        if isinstance(iterate, Steps):
            count, last = count + len(iterate.earlier), iterate.point
        if time.perf_counter() > deadline:
            break
    return count, last


def _answer(problem: Problem, iterate: Any) -> Any:
    x = iterate.x if isinstance(iterate, Point) else iterate
    return problem.unpack(x) if np.isfinite(x).all() else (x, x)
