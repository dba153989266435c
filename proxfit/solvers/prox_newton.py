"""Proximal Newton steps on a working set."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from proxfit import certificate, survey
from proxfit.arrays import Floats, Index, to_host
from proxfit.backends import Local
from proxfit.penalties import ElasticNet
from proxfit.penalties.elastic_net import Terms, violation
from proxfit.problem import Point, Problem
from proxfit.solvers.base import Run, Solver
from proxfit.solvers.newton_step import Stepper


class ProxNewton(Solver):
    """The fast solver for elastic nets.

    Each iteration picks a working set, the support and the worst violators, and takes Newton
    steps on it. Hessians may be sampled or stale; gradients are exact, so the answer is too.
    """

    name = "prox_newton"
    max_iter = 500

    def refusal(self, problem: Problem) -> str | None:
        if not (isinstance(problem.penalty, ElasticNet) and problem.penalty.plain):
            return "it needs an ElasticNet penalty; use 'prox_grad'"
        if not problem.loss.defines("curvature"):
            return "it needs a loss with a curvature; use 'prox_grad'"
        return None

    def iterate(self, problem: Problem, run: Run) -> Iterator[Point]:
        if "newton" not in run.memory:
            run.memory["newton"] = Search(sample_rows(problem, run.x))
        search: Search = run.memory["newton"]
        point = run.point or (problem.at(run.x) if run.warm else search.warm_up(problem, run.x))
        yield (point := search.iterate(problem, point, run.tol) or point)
        idle = 0
        while idle < 3 and (new := search.iterate(problem, point, run.tol)) is not None:
            idle = 0 if search.progressed else idle + 1
            yield (point := new)


class Search:
    """The working set and what is known about it, kept from step to step and along a path."""

    def __init__(self, sample: Problem | None) -> None:
        self.stepper = Stepper(sample)
        self.index: Index = np.empty(0, dtype=np.intp)
        self.part: Problem | None = None
        self.progressed, self.worst = True, math.inf

    def warm_up(self, problem: Problem, x: Floats) -> Point:
        """A better start than `x`, from a sample of tall data or larger alphas on wide data."""
        sample = self.stepper.sample
        if sample is not None:
            search, point = Search(None), sample.at(x)
            for _ in range(12):
                before = sample.value(point)
                point = search.advance(sample, point, 1e-3) or point
                # Beyond this the steps only fit the sample's noise.
                if before - sample.value(point) < 3e-3 * (before - sample.facts.least):
                    break
            self.stepper.damping = search.stepper.damping
            new = problem.at(point.x)
            height = sample.value(point) - sample.facts.least
            if problem.value(new) - problem.facts.least < 1.5 * height:
                return new
        point = problem.at(x)
        if problem.n_features > problem.facts.count and not _descends(problem):
            assert isinstance(problem.penalty, ElasticNet)
            lasso = problem.penalty.l1_ratio > 0
            top = problem.penalty.alpha_max(-point.gradient[..., :-1]) if lasso else 0.0
            stages = min(int(math.log(max(top, 1.0), 2.5)), 12)
            for stage in range(stages, 0, -1):
                easier = problem.times(top ** (stage / (stages + 1)))
                point = self.advance(easier, point, 1e-2) or point
        return point

    def iterate(self, problem: Problem, point: Point, tol: float) -> Point | None:
        """Advance; and where steps cost next to nothing, go on from close by to the exact answer."""
        new = self.advance(problem, point, tol)
        for _ in range(3 if problem.facts.size < 5000 else 0):
            if new is None or not 1e-10 * new.pull < self.worst < 3 * math.sqrt(tol) * new.pull:
                break
            new = self.advance(problem, new, 0.0) or new
        return new

    def advance(self, problem: Problem, point: Point, tol: float) -> Point | None:
        """One iteration, or None if no step goes down."""
        terms = flat_terms(problem)
        rate = violation(terms, point.x, point.gradient)
        score = (rate / problem.spread).ravel()
        if not score.max() > 0:
            return None
        settled = self._choose(problem, point, terms, rate, score)
        index, width = self.index, problem.n_features + 1
        columns = np.unique(index % width)
        columns = columns[columns < width - 1]
        narrow = 4 * len(columns) <= width and self.stepper.sample is None
        if isinstance(problem.rows, Local) and len(columns) and (narrow or _descends(problem)):
            new = self._advance_on(columns, problem, point, terms, tol, settled)
        else:
            new = self.stepper.step(problem, point, index, index, pick(terms, point.x, index))
        if new is not None:
            after = violation(terms, new.x, new.gradient) / problem.spread
            fell = problem.value(point) - problem.value(new) > point.noise
            self.worst = float(after.max())
            self.progressed = fell or self.worst < 0.7 * score.max() or self.stepper.rough
        return new

    def _choose(
        self, problem: Problem, point: Point, terms: Terms, rate: Floats, score: Floats
    ) -> bool:
        """Update the working set. Returns whether it seems to hold the solution already."""
        kept = (point.x != 0) | ((terms.l1 == 0) & (rate > 0))
        kept[..., -1] = problem.fit_intercept
        held = np.flatnonzero(kept)
        waiting = np.where(kept.ravel(), -math.inf, score)
        violators = int(np.count_nonzero(waiting > 0))
        settled = violators <= len(held) // 20
        if len(self.index) <= 2 * len(held) + 64 and len(self.index):
            covered = np.count_nonzero(waiting[self.index] > 0) == violators
            if covered and np.count_nonzero(kept.ravel()[self.index]) == len(held):
                return settled
        # Those that nearly violate are taken too, or each would cost another pass. Coordinate
        # descent is linear in the set's size, so it can afford a much larger one.
        close = int(np.count_nonzero((rate > -0.1 * terms.l1) & ~kept))
        most = max(2 * len(held), 4096) if _descends(problem) else len(held)
        extra = min(max(min(close, most), 32), int(np.count_nonzero(waiting > -math.inf)))
        best = np.argpartition(waiting, -extra)[-extra:] if extra else held[:0]
        self.index, self.part = np.sort(np.concatenate([held, best])), None
        return settled

    def _advance_on(
        self,
        columns: Index,
        problem: Problem,
        point: Point,
        terms: Terms,
        tol: float,
        settled: bool,
    ) -> Point | None:
        """Several steps on a copy of the working set's columns, where passes are cheap."""
        assert isinstance(problem.penalty, ElasticNet)
        penalty = problem.penalty.take(columns)
        if self.part is None:
            self.part = problem.take_columns(columns, penalty)
        part = self.part
        part.penalty, part.meter = penalty, problem.meter
        both = np.append(columns, problem.n_features)
        classes, within = np.divmod(self.index, problem.n_features + 1)
        index = classes * len(both) + np.searchsorted(both, within)
        terms, spread = pick(terms, point.x, self.index), problem.spread[within]

        def worst(at: Point) -> float:
            rate = violation(terms, at.x.ravel()[index], at.gradient.ravel()[index])
            return float((rate / spread).max())

        start = here = replace(
            point,
            x=np.ascontiguousarray(point.x[..., both]),
            gradient=np.ascontiguousarray(point.gradient[..., both]),
            gram=None,
        )
        goal = worst(start) * (1e-6 if settled else 0.1)
        for _ in range(10):
            new = self.stepper.step(part, here, index, self.index, terms, exact=settled)
            if new is None:
                break
            here, value = new, penalty.value(new.w)
            if worst(here) <= goal:
                break
            _, gap = certificate.penalty_gap(part, here, -here.gradient[..., :-1], value)
            if 0 < gap <= 0.3 * tol * (here.loss - part.facts.least + value):
                break
        if here is start:
            return None
        x = np.zeros(point.x.shape)
        x[..., both] = here.x
        return problem.at(x)


def _descends(problem: Problem) -> bool:
    return isinstance(problem.rows, Local) and problem.rows.whole.design.descends


def flat_terms(problem: Problem) -> Terms:
    """The penalty's terms for a row of `x`. The intercept is free, or held at zero."""
    assert isinstance(problem.penalty, ElasticNet)
    table = np.empty((4, problem.n_features + 1))
    for row, term in zip(table, problem.penalty.terms, strict=True):
        row[:-1] = term
    table[:, -1] = (0, 0, -math.inf, math.inf) if problem.fit_intercept else 0
    return Terms(*table)


def pick(terms: Terms, x: Floats, index: Index) -> Terms:
    """The terms of some entries of `x.ravel()`."""
    within = index % x.shape[-1]
    return Terms(*(term[within] for term in terms))


def sample_rows(problem: Problem, x: Floats) -> Problem | None:
    """A weighted sample of tall data whose Hessian can stand in for the whole, if there is one."""
    n, p = problem.facts.count, problem.n_features
    size = max(4096, 48 * min(x.size, 512))
    usable = isinstance(problem.rows, Local) and problem.loss.rowwise and not _descends(problem)
    if not usable or n < 4 * size or x.size < 24:
        return None
    whole = problem.local("sampling").whole
    weight = share = to_host(whole.weight)
    if problem.loss.classifies:  # half of the sample is spread evenly over the classes
        boost = 1 / (len(problem.facts.mean) * problem.facts.mean + 1e-300)
        share = weight * (1 + boost[to_host(whole.y).astype(np.intp)]) / 2
    # Multiples of the golden ratio cover [0, 1) evenly, and repeat with no period of the data.
    draw = np.arange(n, dtype=np.uint32) * np.uint32(2654435769) * 2.0**-32
    for _ in range(2):
        chance = np.minimum(size * share, 1.0)
        rows = np.flatnonzero(draw < chance)
        sample = problem.take_rows(rows, weight[rows] / chance[rows])
        ratio = survey.moments(sample.rows)[1] / problem.spread[:-1] ** 2
        constant = (ratio == 0) & (problem.spread[:-1] == 1)
        missed = np.flatnonzero(((ratio < 0.7) | (ratio > 1.4)) & ~constant)
        if not len(missed):
            return sample
        if len(missed) > p // 8:
            break
        # Rare columns live in a few rows. Give each of them a hundredth of the sample.
        parts = whole.design.columns(missed)
        scale = whole.design.asarray(1 / problem.spread[missed] ** 2)
        rare = np.concatenate([to_host(part**2 @ scale) for _, part in parts])
        share = share + weight * rare / 100
    return None
