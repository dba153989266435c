"""A ridge on wide data, whose solution is a combination of the rows.

So a fit to a square root of the rows' Gram matrix has the same scores, on far fewer columns.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from proxfit.arrays import Floats, Index
from proxfit.backends import as_design
from proxfit.penalties import ElasticNet
from proxfit.problem import CentredProblem, Point, reductions
from proxfit.solvers.newton.engine import Engine
from proxfit.solvers.newton.starts import roughly

#: It pays with this many columns for each row, and up to this many rows and scores.
WIDE, MOST_ROWS, MOST_SCORES = 3, 400, 2048
#: On fewer values, a second problem costs more than it saves.
FEWEST_VALUES = 10_000
#: The small problem's share of the tolerance, and its most steps.
SHARE, STEPS = 0.1, 100


class RowSpace(NamedTuple):
    """A problem, the small one that stands for it, and the way back."""

    problem: CentredProblem
    small: CentredProblem
    #: A Cholesky factor among some of the rows, which span the rest; and those rows.
    factor: Floats
    rows: Index
    #: One over each column's ridge.
    freedom: Floats

    def engine(self, solves: int) -> Engine:
        """An engine at the small problem's cold start."""
        small = self.small
        return Engine(small, small.null_guide or small.at(small.start()), False, solves)

    def point(self, x: Floats) -> Point:
        """The point with the same scores as the small problem's `x`, evaluated on X itself."""
        problem, w, b = self.problem, x[..., :-1], x[..., -1]
        shares = np.zeros((problem.summary.count, *b.shape))
        shares[self.rows] = lapack.dtrtrs(self.factor, w.T, lower=True, trans=1)[0]
        return _combination(problem, self.freedom, shares, b - w @ self.small.centre)


def of(problem: CentredProblem) -> RowSpace | None:
    """The row space of a problem whose penalty is a ridge on every column, if that pays."""
    found = _row_gram(problem)
    return found and _spanned(problem, *found)


def solution(problem: CentredProblem, null: Point, tol: float) -> Point | None:
    """A point that is about within `tol` of the optimum, if the row space pays."""
    if (found := _row_gram(problem)) is None:
        return None
    (gram, freedom), block, loss = found, problem.local_rows(), problem.loss
    if loss.quadratic:  # one Newton step from the null model, which is a system among the rows
        roots, slopes = np.sqrt(block.weight), reductions.scores(block, loss, null.x).gradient
        system = loss.smoothness * roots * gram * roots[:, None] + np.eye(len(gram))
        _, step, failed = lapack.dposv(system, reductions.weighted(roots, slopes))
        if not failed:
            return _combination(
                problem, freedom, -reductions.weighted(roots, step), null.x[..., -1]
            )
    rows = _spanned(problem, gram, freedom)
    roughly(engine := rows.engine(1), np.ones(1), SHARE * tol, STEPS)
    return rows.point(engine.point.x)


def _combination(problem: CentredProblem, freedom: Floats, shares: Floats, b: Floats) -> Point:
    return problem.at(problem.join(problem.local_rows().design.rmatvec(shares) * freedom, b))


def _row_gram(problem: CentredProblem) -> tuple[Floats, Floats] | None:
    """The rows' products under one over each column's ridge; and those factors."""
    n, p, classes = problem.summary.count, problem.n_features, problem.summary.classes or 1
    if p < max(WIDE * n, FEWEST_VALUES / n) or n > min(MOST_ROWS, MOST_SCORES / classes):
        return None
    blocks, terms = problem.blocks, problem.penalty.block_terms()
    if not (problem.rows.on_host and problem.loss.convex and terms and blocks):
        return None
    ridge = terms.l2 + problem.idle
    if not (blocks.is_smooth() and ridge.all()) or np.isfinite(terms.lower).any():
        return None
    gram = problem.local_rows().design.row_gram(freedom := ~problem.idle / ridge)
    return None if gram is None or not 0 < gram.trace() < math.inf else (gram, freedom)


def _spanned(problem: CentredProblem, gram: Floats, freedom: Floats) -> RowSpace:
    factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
    factor, pivots = np.tril(factor)[:, :rank], pivots - 1
    small = problem.on_columns(as_design(factor[np.argsort(pivots)]), ElasticNet(1.0, 0.0))
    return RowSpace(problem, small, np.asfortranarray(factor[:rank]), pivots[:rank], freedom)
