"""Proximal Newton steps on a working set."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np

from proxfit._utils.inheritance import written_for
from proxfit.arrays import Floats, Index
from proxfit.certificate.gap import why_uncertified
from proxfit.penalties.concave import reweighs
from proxfit.problem import CentredProblem, Point, Problem
from proxfit.solvers.base import Run, Solver, Steps
from proxfit.solvers.newton import dual_ascent, pieces, row_space, starts
from proxfit.solvers.newton.engine import Engine
from proxfit.solvers.newton.reweighting import Reweighting

#: An X of fewer entries than this is solved to rounding level, which costs next to nothing: for one
#: fit, and for a path.
TINY_FIT, TINY_PATH, EXACT = 5000, 2000, 1e-13
#: On fewer values of X than this, the method yields only when it has finished.
QUIET = 10**6
#: If the certificate does not agree with the method, the tolerance shrinks this much, this often.
TIGHTER, TRIES = 100.0, 4
#: Coefficients get half as many digits as the objective. Below this tolerance it is their digits
#: that are wanted, and a fit takes up to this many more steps for them.
PRECISE, FINISH = 1e-9, 4
_ONE = np.ones(1)


class ProxNewton(Solver):
    """The fast solver for elastic nets, groups, MCP and SCAD. One iteration is one Newton step.

    It takes its steps on a working set: the support and the worst violators. Hessians may be
    sampled or old; gradients are exact, so the answer is too. It has no settings, and is what
    `solver="auto"` picks wherever it applies.

    Raises
    ------
    ValueError
        From `solve`, if the penalty is of another kind or the loss has no curvature.

    References
    ----------
    Lee, Sun and Saunders (2014). Proximal Newton-type methods for minimizing composite functions.
    SIAM Journal on Optimization 24(3), 1420-1443. doi:10.1137/130921428

    Examples
    --------
    >>> import proxfit as pf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> problem = pf.Problem(X, y, "squared", pf.ElasticNet(alpha=0.5, l1_ratio=1))
    >>> pf.solve(problem, pf.solvers.ProxNewton()).status
    'certified'
    """

    name = "prox_newton"
    max_iter = 1000
    patience = 40

    def refusal(self, problem: Problem) -> str | None:
        if problem.blocks is None and not (reweighs(problem.penalty) and problem.loss.convex):
            return "it needs an ElasticNet, GroupElasticNet, MCP or SCAD penalty; use 'prox_grad'"
        if not problem.loss.defines("curvature"):
            return "it needs a loss with a curvature; use 'prox_grad'"
        return None

    def iterate(self, problem: Problem, run: Run) -> Iterator[Steps]:
        tol = _tolerance(problem, run.tol, TINY_FIT)
        stops = [stop for stop in run.stops if stop > tol]
        for point in () if run.warm else _short_cuts(problem, stops, tol):
            run = replace(run, x=point.x, point=point, warm=True)
            if run.tol < PRECISE:
                break
            yield Steps(point, [], settled=False)
            run = replace(run, budget=run.budget - 1)
        engine = _start(problem, run, 1)
        budget, log = run.budget, list[tuple[float, float]]()
        for k, goal in enumerate([*stops, *(tol / TIGHTER**k for k in range(TRIES))]):
            engine.strict = engine.strict or k > len(stops)
            began, finished = budget, 0
            while budget > 0 and not finished:
                _, finished, _, more = engine.advance(_ONE, goal, budget)
                if finished and goal == run.tol < PRECISE and budget > len(more):
                    more += engine.advance(_ONE, goal**2, min(budget - len(more), FINISH)).log
                log, budget = log + more, budget - max(len(more), finished == 0)
                if finished or budget <= 0 or (log and problem.summary.size > QUIET):
                    yield Steps(engine.point, log[:-1], settled=bool(finished))
                    log = []
            if budget <= 0 or (budget == began and k > len(stops)):
                return

    def runs(self, problem: Problem, alphas: Floats, run: Run) -> Iterator[tuple[Point, Index]]:
        if written_for(self, "runs", "iterate"):
            return
        tol = _tolerance(problem, run.tol, TINY_PATH)
        if alphas.all() and (rows := row_space.of(problem)):
            for points, steps in _runs(rows.engine(len(alphas)), alphas, tol / 2, run.budget):
                yield Point.stack([rows.point(x) for x in points.x]), steps
            return
        engine = _start(problem, run, len(alphas), float(alphas[0]))
        runs = _runs(engine, alphas, tol, run.budget)
        yield from (
            engine.looking_back(runs, alphas, tol) if isinstance(engine, Reweighting) else runs
        )

    def pieces(self, problem: Problem, alphas: Floats) -> list[Floats]:
        own = written_for(self, "pieces", "runs", "iterate")  # a user's code may not suit threads
        return [alphas] if own else pieces.of(problem, alphas)


def _short_cuts(problem: Problem, stops: list[float], tol: float) -> Iterator[Point]:
    """Points that may spare a cold fit all its Newton steps on X."""
    if (null := problem.null_guide) is not None:
        direct, tols = row_space.solution(problem, null, tol), [*stops, tol, tol / TIGHTER]
        found = [direct] if direct else dual_ascent.points(problem, tols)
        yield from takewhile(lambda point: problem.value(point) < null.loss, found)


def _runs(engine: Engine, alphas: Floats, tol: float, budget: int) -> Iterator[tuple[Point, Index]]:
    spent = 0
    while len(alphas):
        solved = engine.advance(alphas, tol, budget - spent)
        solved.steps[0] += spent
        spent = 0 if solved.finished else max(int(solved.steps[0]), spent + 1)
        if solved.finished or spent >= budget:
            yield solved.found.points(engine.problem, len(solved.steps)), solved.steps
            alphas, spent = alphas[len(solved.steps) :], 0


def _tolerance(problem: CentredProblem, tol: float, tiny: int) -> float:
    cheap = problem.summary.count * problem.n_features < tiny and problem.penalty.convex
    return min(tol, EXACT) if cheap else tol


def _start(problem: Problem, run: Run, solves: int, alpha: float = 1.0) -> Engine:
    """An engine at the run's start, or if that is cold, somewhere better."""
    point, wide = run.point, problem.n_features > problem.summary.count
    if point is None and not (run.warm or run.x[..., :-1].any()):
        point = problem.null_guide
    point = point or problem.at(run.x)
    if problem.blocks is None:
        engine: Engine = Reweighting(problem, point, solves)
    else:
        engine = Engine(problem, point, why_uncertified(problem) is not None, solves)
    engine.strict = run.warm and run.point is not None
    if not run.warm:
        (starts.through_larger_alphas if wide else starts.from_sample)(engine, alpha)
    if isinstance(engine, Reweighting):
        engine.leave_the_lasso(alpha, cold=not run.warm)
    return engine
