"""Better places than the null model to start a fit from."""

import math

import numpy as np

from proxfit.arrays import Floats
from proxfit.solvers.newton.engine import Engine

#: A sample has this many rows for each entry of `x`, within these limits on the rows and entries.
ROWS_PER_ENTRY, FEWEST_ROWS, MOST_ENTRIES = 12, 3000, 1024
#: It is worth its overhead on this many values, if there are this many times as many rows.
LARGE, TALL = 2e6, 4
#: The fewest rows that it must expect of the rarest class, and of the rarest column.
RAREST = 30
#: Beyond this tolerance or these steps, a fit follows only the sample's noise.
SAMPLE_TOL, SAMPLE_STEPS = 0.05, 10
#: Between stages alpha falls by this factor: under a quadratic loss, and under others.
QUADRATIC_STAGE, STAGE, MOST_STAGES = 3, 5, 12
#: A stage's tolerance, and its most steps on dense and on sparse data.
STAGE_TOL, STAGE_STEPS, SPARSE_STEPS = 1e-2, 3, 12
#: Sparse data gets stages once alpha is this many times below the largest useful one; and so does
#: data on which one more working set costs next to nothing.
SPARSE_DEPTH, SCREENED_DEPTH = 1e3, 60.0


def from_sample(whole: Engine, alpha: float) -> None:
    """Move the engine to the fit to a sample of tall data, if that is better on all of it."""
    problem, storage, entries = whole.problem, whole.space.storage, whole.space.size
    summary, size = problem.summary, max(ROWS_PER_ENTRY * entries, FEWEST_ROWS)
    if summary.size * (summary.classes or 1) < LARGE or summary.count < TALL * size:
        return
    if problem.rows.remote or not problem.loss.rowwise or not 24 < entries <= MOST_ENTRIES:
        return
    if whole.space.one_hessian_serves:
        return
    rarest = summary.mean.min() if problem.loss.classifies else 1.0
    if size * min(rarest, storage.rarest if storage else 1.0) < RAREST:
        return
    point, sample = whole.point, problem.sample(size)
    engine = Engine(sample, sample.at(point.x), stationary=False)
    roughly(engine, np.array([alpha]), SAMPLE_TOL, SAMPLE_STEPS)
    new = problem.at(engine.point.x)
    rise = alpha * (problem.penalty.value(new.w) - problem.penalty.value(point.w))
    if new.loss + rise < point.loss:
        whole.restart(new)


def through_larger_alphas(engine: Engine, alpha: float) -> None:
    """Bring the engine near `alpha` in stages.

    On wide dense data, a long step changes the residual enough to make distant columns violate
    their optimality conditions. Sparse columns seldom overlap, so they need stages only under so
    faint a penalty that the first steps would fit the rows with far too many of them.
    """
    problem = engine.problem
    top = engine.top_pressure(alpha)
    sparse = 4 * problem.summary.size < problem.summary.count * problem.n_features
    if (SCREENED_DEPTH if engine.space.may_screen else SPARSE_DEPTH if sparse else 1) < top:
        factor = QUADRATIC_STAGE if problem.loss.quadratic else STAGE
        stages = min(int(math.log(top, factor)), MOST_STAGES)
        for stage in range(stages, 0, -1):
            here = np.array([alpha * top ** (stage / (stages + 1))])
            roughly(engine, here, STAGE_TOL, SPARSE_STEPS if sparse else STAGE_STEPS, sparse)
        engine.solutions = []


def roughly(engine: Engine, alpha: Floats, tol: float, budget: int, again: bool = True) -> None:
    """Solve to `tol` within a few steps: on one working set, or `again` on further ones."""
    while budget > 0:
        solved = engine.advance(alpha, tol, budget)
        budget -= budget if solved.finished or not again else max(len(solved.log), 1)
