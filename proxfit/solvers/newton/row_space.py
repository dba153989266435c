"""A start for a ridge on wide data: its solution is a combination of the rows.

So a fit to a square root of the rows' Gram matrix has the same scores, on far fewer columns.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from proxfit.backends import as_design
from proxfit.penalties import ElasticNet
from proxfit.problem import CentredProblem, Point
from proxfit.solvers.newton.engine import Engine
from proxfit.solvers.newton.starts import roughly

#: It pays with this many columns for each row, and up to this many rows and scores.
WIDE, MOST_ROWS, MOST_SCORES = 3, 400, 2048
#: On fewer values, a second problem costs more than it saves.
FEWEST_VALUES = 10_000
#: The small problem's share of the tolerance, and its most steps.
SHARE, STEPS = 0.1, 100


def points(problem: CentredProblem, tol: float) -> Iterator[Point]:
    """A point that is about within `tol` of the optimum; none, unless the method suits."""
    n, classes = problem.summary.count, problem.summary.classes or 1
    if problem.n_features < max(WIDE * n, FEWEST_VALUES / n) or n > min(
        MOST_ROWS, MOST_SCORES / classes
    ):
        return
    blocks, terms = problem.blocks, problem.penalty.block_terms()
    if not (problem.rows.on_host and problem.loss.convex and terms and blocks):
        return
    if (
        not blocks.is_smooth()
        or np.isfinite(terms.lower).any()
        or (terms.l2 + problem.idle).min() <= 0
    ):
        return
    design, freedom = problem.local_rows().design, ~problem.idle / (terms.l2 + problem.idle)
    if (gram := design.row_gram(freedom)) is None or not math.isfinite(gram.trace()):
        return
    factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
    factor, pivots = np.tril(factor)[:, :rank], pivots - 1
    if not rank:
        return
    small = problem.on_columns(as_design(factor[np.argsort(pivots)]), ElasticNet(1.0, 0.0))
    engine = Engine(small, small.null_guide or small.at(small.start()), stationary=False)
    roughly(engine, np.ones(1), SHARE * tol, STEPS)
    w, b = engine.point.w, engine.point.x[..., -1]
    shares = np.zeros((n, *b.shape))
    shares[pivots[:rank]] = lapack.dtrtrs(factor[:rank], w.T, lower=True, trans=1)[0]
    yield problem.at(problem.join(design.rmatvec(shares) * freedom, b - w @ small.centre))
