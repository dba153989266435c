"""A start for a fit under a firm ridge, by stochastic dual coordinate ascent.

Newton steps on many columns take a product with X for each of its large singular values. One pass
over the rows in random order removes all of those at once, and gains about a digit if no single
row can move its own score far. That holds for rows of unit length, such as tf-idf or embeddings.

Shalev-Shwartz and Zhang (2013). Stochastic dual coordinate ascent methods for regularized loss
minimization. Journal of Machine Learning Research 14.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import exact_inlined, exact_kernel
from proxfit._utils.native import LANES, add_multiple, aligned, fill, load, soft_lanes, store
from proxfit.arrays import TINY, Floats, Index
from proxfit.backends.row_views import in_place
from proxfit.losses.compiled import (
    CURVATURE,
    GRADIENT,
    SCORES,
    TARGET,
    VALUE,
    Compiled,
    compiled,
    new_tile,
    row_of,
)
from proxfit.penalties.blocks import soft
from proxfit.problem import CentredProblem, Point
from proxfit.problem.point import intercepts_hessian

#: With fewer columns, or more rows for each, Newton steps on a matrix or from a sample are faster.
FEWEST_COLUMNS, MOST_ROWS = 300, 48
#: With fewer rows, so is Woodbury's identity.
FEWEST_ROWS = 500
#: On shorter rows the loss's formulas take most of an epoch, and descent on an L1 term is faster.
SHORTEST_ROW = 25
#: The most that a typical row may move its own derivative, in units of its dual variable's change:
#: under a ridge on sparse rows, and where a working set or BLAS makes Newton steps cheaper.
MOST_FEEDBACK, LOW_FEEDBACK = 4.0, 1.0
#: The columns that start to move must be this many, and hold this share of X's squares.
FEWEST_MOVING, LEAST_SHARE = 300, 0.5
#: If they hold this share, no working set spares Newton steps much, so twice the feedback will do.
NEARLY_ALL = 0.9
#: The intercept is a column of this share of a row's squared length, whose ridge is recentred.
#: Under much feedback it gets less, or it would swing.
INTERCEPT_SHARE = 0.1
#: The gap after an epoch, over its squared change of the dual variables, is about this multiple of
#: the greatest feedback's square; and at least this.
GAP_FACTOR, LEAST_FACTOR = 2.0, 0.1
#: Rows are visited in runs of this many, which memory serves faster than single ones.
RUN = 8
#: Every so many epochs visit the rows that have no derivative; and the most epochs.
WAKING, MOST_EPOCHS = 3, 40
#: The row of an epoch's `work` that gets each class's mean curvature.
CURVATURES = 4


class Rows(NamedTuple):
    """The rows of X, and what the loss needs of each. The offsets may be empty."""

    X: Any
    y: Floats
    weight: Floats
    offset: Floats
    loss: Compiled
    smoothness: float


class Dual(NamedTuple):
    """A dual point, whose coefficients are `soft(V, l1) / l2`."""

    #: For each row and class, an estimate of the loss's derivative at the solution.
    theta: Floats
    #: `-X^T (weight * theta)`, with a row for each column; several classes fill whole lanes.
    V: Floats
    intercepts: Floats
    l1: float
    l2: float
    #: The squared value of the intercept's column.
    lift: float
    gap_factor: float


def points(problem: CentredProblem, tols: Sequence[float]) -> Iterator[Point]:
    """A point that is about within each of `tols` of the optimum; none, unless the method suits."""
    if (found := _begin(problem)) is None:
        return
    (rows, dual), rng, epoch = found, np.random.default_rng(0), 0
    (n, classes), least = dual.theta.shape, problem.summary.least
    order, tile, work = np.arange(0, n, RUN), new_tile(classes, 1), np.zeros((5, dual.V.shape[1]))
    for tol in tols:
        left = math.inf
        while left > 1 and epoch < MOST_EPOCHS:
            # Rows beyond a hinge seldom come back, so most epochs pass them by.
            everything = epoch < WAKING or epoch % WAKING == 0 or left < 10
            change, loss = _epoch(rows, dual, order, rng.random(len(order)), everything, tile, work)
            left = dual.gap_factor * change / (tol * rows.smoothness * (loss - least) + TINY)
            # The method of multipliers: the intercepts' ridge now pulls towards where they are.
            dual.intercepts[:] -= dual.lift / dual.l2 * (rows.weight @ dual.theta)
            epoch, problem.meter[0] = epoch + 1, problem.meter[0] + 1
        w = (dual.V - dual.V.clip(-dual.l1, dual.l1))[:, :classes].T / dual.l2
        b = dual.intercepts + (w @ rows.X.implicit if len(rows.X.implicit) else 0.0)
        shape = problem.coef_shape
        point = problem.at(problem.join(w.reshape(shape), b.reshape(shape[:-1])))
        yield _balanced(problem, point, work[CURVATURES, :classes])
        if epoch >= MOST_EPOCHS:
            return


def _balanced(problem: CentredProblem, point: Point, curvatures: Floats) -> Point:
    """The point after a Newton step on its intercepts.

    The last few rows leave those noisy. That costs the objective little, but the gap a thousand
    times more, as the correction of its dual point reaches every column.
    """
    if not (problem.fit_intercept and np.isfinite(point.gradient).all()):
        return point
    x, overlap = point.x.copy(), point.overlap
    hessian = np.diag(curvatures) if overlap is None else intercepts_hessian(overlap)
    step = np.linalg.lstsq(hessian, point.gradient[..., -1].ravel(), 1e-10)[0]
    x[..., -1] -= step.reshape(x.shape[:-1])
    return problem.at(x)


def _begin(problem: CentredProblem) -> tuple[Rows, Dual] | None:
    """The rows and a zero dual point, for a classifier under one elastic net for all columns."""
    loss, null, n, p = problem.loss, problem.null_guide, problem.summary.count, problem.n_features
    if not (p >= FEWEST_COLUMNS and FEWEST_ROWS <= n <= MOST_ROWS * p and problem.rows.on_host):
        return None
    terms, form = problem.penalty.block_terms(), compiled(loss)
    if not (null and terms and form and loss.classifies and loss.convex and np.all(terms.l2)):
        return None
    if any(map(np.ndim, terms[:5])) or terms[2:5] != (-math.inf, math.inf, 0.0):
        return None
    block, classes = problem.local_rows(), problem.summary.classes or 1
    if terms.l1 and classes == 1 and problem.summary.size < SHORTEST_ROW * n:
        return None
    if (X := in_place(block.design)) is None:
        return None
    squares = problem.sizes[:-1] ** 2 + (X.implicit**2 if len(X.implicit) else 0.0)
    feedback = squares.sum() * min(null.mean_room, loss.smoothness) / (n * terms.l2)
    if not _pays(null, len(X.implicit) > 0, squares, terms.l1, feedback):
        return None
    offset = np.empty((0, classes)) if block.offset is None else block.offset.reshape(n, classes)
    rows = Rows(X, block.y, block.weight, np.array(offset, order="C"), form, float(loss.smoothness))
    V = aligned((p, classes if classes == 1 else -(-classes // LANES) * LANES))
    V.fill(0.0)
    lift = INTERCEPT_SHARE * squares.sum() / max(1.5 * feedback, 1.0) * problem.fit_intercept
    factor = max(GAP_FACTOR * (squares.sum() * loss.smoothness / (n * terms.l2)) ** 2, LEAST_FACTOR)
    settings = float(terms.l1), float(terms.l2), float(lift), float(factor)
    return rows, Dual(np.zeros((n, classes)), V, np.array(null.x[..., -1], ndmin=1), *settings)


def _pays(null: Point, sparse: bool, squares: Floats, l1: float, feedback: float) -> bool:
    """Whether a few epochs will do, and Newton steps would need most of X."""
    if not (sparse or null.x.ndim > 1):  # BLAS is faster on dense rows with one score
        return False
    moving = np.atleast_2d(np.abs(null.gradient[..., :-1]) > l1).any(axis=0)
    share = squares @ moving / squares.sum()
    most = MOST_FEEDBACK if sparse and not l1 else LOW_FEEDBACK * (1 + (share > NEARLY_ALL))
    return bool(feedback < most and moving.sum() >= FEWEST_MOVING and share > LEAST_SHARE)


@exact_kernel  # vectorised sums would gather, which is slower
def _epoch(
    rows: Rows,
    dual: Dual,
    order: Index,
    draws: Floats,
    everything: bool,
    tile: Floats,
    work: Floats,
) -> tuple[float, float]:
    """Visit each row once. Returns the squared change of `theta`, and the loss met on the way."""
    (X, y, weight, offset, loss, smoothness), (theta, V, b, l1, l2, lift, _) = rows, dual
    z, slope, miss, moves, inverse = work[0], work[1], work[2], work[3], 1 / l2
    n, classes, change, total = len(y), len(b), 0.0, 0.0
    fill(work[CURVATURES], 0.0)
    for t in range(len(order)):
        other = int(draws[t] * (t + 1))
        order[t], order[other] = order[other], order[t]
    for t in range(RUN * len(order)):
        i = order[t // RUN] + t % RUN
        if t % RUN == RUN - 2:
            X.fetch(order[min(t // RUN + 1, len(order) - 1)])
        if i >= n or not (everything or theta[i, 0]):
            continue
        # How far the row's scores fall for a unit rise of its `theta`.
        reach = weight[i] * (_products(X, i, V, l1, z) + lift) * inverse
        for c in range(classes):
            z[c] = z[c] * inverse + b[c] + (offset[i, c] if len(offset) else 0.0)
            tile[row_of(SCORES, c), 0] = z[c]
        tile[TARGET, 0] = y[i]
        loss.fill(tile, i, 1)
        total, curvature, square = total + weight[i] * tile[VALUE, 0], 0.0, 0.0
        for c in range(classes):
            slope[c] = tile[row_of(GRADIENT, c), 0]
            miss[c] = slope[c] - theta[i, c]
            curvature = max(curvature, min(classes, 2) * tile[row_of(CURVATURE, c), 0])
            square += miss[c] ** 2
            work[CURVATURES, c] += weight[i] * tile[row_of(CURVATURE, c), 0]
        if square == 0:
            continue
        if reach * smoothness > 1:  # the curvature may change on the way, so take a secant
            length, rise = reach / (1 + reach * curvature), 0.0
            for c in range(classes):
                tile[row_of(SCORES, c), 0] = z[c] - length * miss[c]
            loss.fill(tile, i, 1)
            for c in range(classes):
                rise += (slope[c] - tile[row_of(GRADIENT, c), 0]) * miss[c]
            curvature = min(max(rise / (length * square + TINY), 0.0), smoothness)
        share = 1 / (1 + reach * curvature)
        for c in range(classes):
            theta[i, c] += share * miss[c]
            moves[c] = -weight[i] * share * miss[c]
            b[c] += lift * inverse * moves[c]
        _add(X, i, moves, V)
        change += weight[i] * share * share * square
    return change, total


@exact_inlined
def _products(X: Any, i: int, V: Floats, l1: float, out: Floats) -> float:
    """Write a row's product with each column of `soft(V, l1)`, and return its squared length."""
    (first, last), groups, square = X.span(i), np.uint64(V.shape[1] // LANES), 0.0
    if not groups:
        product = 0.0
        for k in range(first, last):
            j, x = X.item(i, k)
            product, square = product + x * soft(V[j, 0], l1), square + x * x
        out[0] = product
        return square
    fill(out, 0.0)
    for g in range(groups):
        products, square = load(out, g), 0.0
        for k in range(first, last):
            j, x = X.item(i, k)
            products = add_multiple(products, x, soft_lanes(load(V, j * groups + g), l1))
            square += x * x
        store(out, g, products)
    return square


@exact_inlined
def _add(X: Any, i: int, factors: Floats, V: Floats) -> None:
    """Add multiples of a row to the columns of `V`."""
    (first, last), groups = X.span(i), np.uint64(V.shape[1] // LANES)
    if not groups:
        factor = factors[0]
        for k in range(first, last):
            j, x = X.item(i, k)
            V[j, 0] += factor * x
    for g in range(groups):
        lanes = load(factors, g)
        for k in range(first, last):
            j, x = X.item(i, k)
            store(V, j * groups + g, add_multiple(load(V, j * groups + g), x, lanes))
