"""The driver for a path: it certifies a solver's points a run at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from proxfit._utils.threads import threads
from proxfit.arrays import EPS, Floats, Index, Mask, to_host
from proxfit.certificate import from_sums
from proxfit.certificate.criterion import Criterion, allowed
from proxfit.certificate.gap import gaps_from_sums, why_uncertified
from proxfit.problem import Point, Problem
from proxfit.problem.centred import ROUNDING
from proxfit.result import Result
from proxfit.solvers.base import Run, Solver
from proxfit.solvers.driver import centred_parts, drive, moves_when_stored, rise_from_intercepts


class Fits(NamedTuple):
    """Answers for some alphas, in the user's units and on the host, with a row for each."""

    alphas: Floats
    coefs: Floats
    intercepts: Floats
    objectives: Floats
    gaps: Floats
    converged: Mask
    n_iters: Index
    #: What each fit has to say if it stopped early, and otherwise None.
    remarks: NDArray[Any]

    @classmethod
    def of(cls, alpha: float, result: Result) -> "Fits":
        """One result as a run."""
        parts = alpha, result.coef, result.intercept, result.objective, result.gap
        arrays = [to_host(part)[None] for part in (*parts, result.converged, result.n_iter)]
        remark = None if result.converged else f"at alpha={alpha:.3g}, {result.message}"
        return cls._make([*arrays, np.array([remark], dtype=object)])

    @classmethod
    def joined(cls, runs: Sequence["Fits"], out: Floats | None = None) -> "Fits":
        """One run after another. The coefficients go to `out`, where some may be already."""
        if not runs[1:]:
            return runs[0]
        alphas, coefs, *rest = zip(*runs, strict=True)
        rest = [np.concatenate(parts) for parts in rest]
        return cls._make([np.concatenate(alphas), np.concatenate(coefs, out=out), *rest])

    @property
    def messages(self) -> list[str]:
        """Why any fits stopped early."""
        return list(self.remarks[~self.converged])

    def size(self) -> int:
        """The number of fits."""
        return len(self.alphas)

    def take(self, rows: slice) -> "Fits":
        """Some of the fits."""
        return Fits._make(array[rows] for array in self)


def drive_runs(
    solver: Solver, run: Run, alphas: Floats, max_iter: int | None, out: Floats | None
) -> Iterator[Fits]:
    """Solve under each multiple of the penalty, and prove each answer.

    Points that their own sums do not prove, and all those of a solver that has no runs, go through
    `drive` one at a time. The coefficients may be written to the rows of `out`.
    """
    problem, budget = run.problem.metered(), max_iter or solver.max_iter
    runs = solver.runs(problem, alphas, replace(run, budget=budget))
    at_once = from_sums.applies(problem) and why_uncertified(problem) is None

    def alone(alpha: float, start: Point, spent: int) -> tuple[Fits, Point]:
        here = replace(run, problem=problem.times(alpha), x=start.x, point=start, warm=True)
        result, point = drive(solver, here, budget, spent=spent)
        return Fits.of(alpha, result), point

    def proven(points: Point, steps: Index) -> Fits:
        rows = None if out is None else out[-len(alphas) :][: len(steps)]
        fits = _certified(problem, points, alphas[: len(steps)], steps, run.tol, at_once, rows)
        if fits.converged.all():
            return fits
        each = [fits.take(slice(k, k + 1)) for k in range(len(steps))]
        for k in np.flatnonzero(~fits.converged).tolist():
            each[k], _ = alone(float(alphas[k]), points[k], int(steps[k]))
        return Fits.joined(each)

    point = run.point or problem.at(run.x)
    while len(alphas):
        with threads, np.errstate(all="ignore"):  # not across a yield, where the caller's code runs
            fits = proven(*found) if (found := next(runs, None)) else None
        if fits is None:
            fits, point = alone(float(alphas[0]), point, 0)
        yield fits
        alphas = alphas[fits.size() :]


def _certified(
    problem: Problem,
    points: Point,
    alphas: Floats,
    steps: Index,
    tol: float,
    provable: bool,
    out: Floats | None,
) -> Fits:
    remarks = np.empty(len(alphas), dtype=object)
    w, b = centred_parts(problem, points.x)
    coefs = np.add(w, 0.0, out=out)
    intercepts = b + problem.y_shift - coefs @ problem.centre
    if not provable:
        objectives, done = _stationary(problem, points, alphas, intercepts, tol)
        gaps = np.full(len(alphas), np.inf)
        return Fits(
            alphas, coefs, intercepts, objectives, gaps, done, np.maximum(steps, 1), remarks
        )
    excess, (_, young) = gaps_from_sums(problem, points, alphas)
    # Rounding moves the intercept on its way to the user's units. The centres' part of that is
    # bounded through the columns' scales, which spares a pass over the coefficients.
    means = float((np.abs(problem.centre) / problem.scales[:-1]).max()) + 1
    moved = points.score_rounding * means + 4 * EPS * np.abs(problem.y_shift).max()
    idle = np.abs(coefs[..., problem.idle]) @ np.abs(problem.centre[problem.idle])  # no scale
    moved = moved + ROUNDING * idle.reshape(len(alphas), -1).max(axis=1)
    excess = excess + rise_from_intercepts(problem, points, moved)
    objectives = points.loss + young.value
    gaps = excess + problem.rounding(points, objectives)
    # Without a penalty there is no gap, here as for a single fit.
    proven = (excess <= allowed(problem, points, young.value, tol)) & (alphas > 0)
    return Fits(alphas, coefs, intercepts, objectives, gaps, proven, np.maximum(steps, 1), remarks)


def _stationary(
    problem: Problem, points: Point, alphas: Floats, intercepts: Floats, tol: float
) -> tuple[Floats, Mask]:
    """Under a penalty that is not convex: the objectives, and which points need no further look."""
    objectives, done = np.zeros(len(alphas)), np.zeros(len(alphas), dtype=bool)
    for k in range(0 if problem.penalty.convex else len(alphas)):
        here, point = problem.times(float(alphas[k])), points[k]
        objectives[k] = objective = here.value(point)
        terms = np.abs(point.w) @ np.abs(problem.centre) + np.abs(intercepts[k])
        if not moves_when_stored(here, point, terms):
            done[k] = Criterion(here, tol).accepts(point, objective)
    return objectives, done
