"""What is computed on one block of rows. `Rows.sum` adds the results over all blocks.

`x` holds the coefficients with the intercept of the centred columns after them: it is (p + 1,),
or (K, p + 1) for K classes. An `index` counts along `x.ravel()`. Weights sum to one over all rows.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from proxfit.arrays import EPS, TINY, Array, Floats, Index, clip, namespace, to_host
from proxfit.backends import Block, draw
from proxfit.backends.design import Swept, slices
from proxfit.backends.tracing import Terms
from proxfit.backends.views import Entries
from proxfit.losses import Loss
from proxfit.losses.compiled import compiled
from proxfit.losses.joint import Expansion, JointLoss, damped
from proxfit.problem import fused
from proxfit.problem.point import SHRINK, Sums

#: For each row, `a` and `u` of a matrix `diag(a) - u u^T`; `u` is None if there is no such part.
#: A joint loss couples the rows instead, and its `u` is its `Expansion`.
HessianWeights = tuple[Array, Array | None]
#: The most values of dense columns that a joint loss's Hessian holds at once.
JOINT_VALUES = 2**23
_ALL, _NO_POINT = slice(None), np.empty(0)


@dataclass
class Scores:
    """A block's scores at `x` and what follows from them, kept until another `x` is asked for."""

    x: Floats
    z: Array
    value: Array
    gradient: Array
    room: Array
    expansion: Expansion | None = None
    weights: dict[float | None, HessianWeights] = field(default_factory=dict)


class _Rows(NamedTuple):
    """A block's vectors without its X, as a fused kernel hands them to a formula."""

    y: Array
    weight: Array
    least: Array | None


class Sample(NamedTuple):
    """The share of the rows that a Hessian is taken from, and how."""

    share: float
    #: Whether float32 will do, and each entry's scale.
    rough: bool
    scales: Floats


def predict(block: Block, x: Floats) -> Array:
    """`X w + b`, without the offset."""
    intercept = float(x[-1]) if x.ndim == 1 else block.design.asarray(np.array(x[:, -1]))
    if block.design.device and not (block.design.outputs or x[..., :-1].any()):  # spare a pass
        zero = 0 * block.weight
        return (zero if x.ndim == 1 else zero[:, None]) + intercept
    return block.design.matvec(x[..., :-1]) + intercept


def mean_square(block: Block, x: Floats) -> tuple[Array]:
    """The mean of the squares of `predict`, for one class."""
    return (block.weight @ predict(block, x) ** 2,)


def linear(block: Block, x: Floats) -> Array:
    """The scores `z`."""
    at, z = block.memo[1]
    z = z if at is x else predict(block, x)
    return z if block.offset is None else z + block.offset


def scores(block: Block, loss: Loss, x: Floats) -> Scores:
    """The scores at `x`. The same array `x` is recognised, so it must never be changed."""
    known: Scores | None = block.memo[0]
    if known is None or known.x is not x:
        known = block.memo[0] = _scores(block, loss, x, linear(block, x))
    return known


def _scores(block: Block | _Rows, loss: Loss, x: Floats, z: Array) -> Scores:
    if isinstance(loss, JointLoss):
        found = loss.expand(z, block.y)
        return Scores(x, z, found.value, found.gradient, found.room, found)
    gradient = loss.gradient(z, block.y)
    return Scores(x, z, loss.value(z, block.y), gradient, loss.room(z, block.y, gradient))


def weighted(weight: Array, rows: Array) -> Array:
    """Each row times its weight."""
    return (weight if rows.ndim == 1 else weight[:, None]) * rows


def weighted_sum(weight: Array, rows: Array) -> Array:
    """The weighted sum of all entries."""
    return weight @ (rows if rows.ndim == 1 else namespace(rows).sum(rows, axis=1))


def pairwise_sum(weight: Array, rows: Array) -> Array:
    """`total`, added in pairs: in one long run, the roundings of repeated rows would pile up."""
    return namespace(rows).sum(weighted(weight, rows))


def predict_transposed(block: Block, x: Floats, rows: Array) -> tuple[Array, Array]:
    """The transpose of `predict`: the parts for the coefficients and for the intercept."""
    xp = namespace(rows)
    return block.design.rmatvec(rows), xp.sum(rows, axis=0 if x.ndim == 2 else None)


def hessian_weights(block: Block, loss: Loss, x: Floats, damping: float | None) -> HessianWeights:
    """The rows' curvatures plus `damping` secants; with None, the room that a certificate has."""
    at, y = scores(block, loss, x), block.y
    if at.expansion is not None:
        return joint_weights(at.expansion, damping)
    if damping not in at.weights:
        a = at.room if damping is None else loss.curvature(at.z, y)
        if damping and not loss.quadratic:  # as in `fused`
            height = at.value if block.least is None else at.value - block.least * (1 - 1e3 * EPS)
            a = a + damping * weighted(1 / (namespace(a).abs(height) + TINY), at.gradient**2)
        at.weights[damping] = a, loss.coupling(at.z, y)
    return at.weights[damping]


def joint_weights(found: Expansion, damping: float | None) -> HessianWeights:
    """`hessian_weights` for a joint loss."""
    if damping is None:
        return found.curvature, found
    return damped(found.curvature, found.gradient, damping), found


def apply(matrix: HessianWeights, rows: Array) -> Array:
    """Each row multiplied by its own matrix."""
    a, u = matrix
    if u is None:
        return a * rows
    if isinstance(u, Expansion):
        return weighted(a, rows) - u.coupled(rows)
    return a * rows - u * namespace(u).sum(u * rows, axis=1, keepdims=True)


def evaluate(block: Block, loss: Loss, x: Floats, *also: Any) -> tuple[Array, ...]:
    """The gradient's two parts, the `Sums` in one array, and the classes' overlap or an empty one.

    With an index, a damping and perhaps a `Sample`, `gram` follows.
    """
    if _is_compiled(block, loss) and len(also) != 2:
        G, _, *rest = _compiled(block, loss, x, *also)
        return G[:, :-1].reshape(x[..., :-1].shape), G[:, -1].reshape(x.shape[:-1]), *rest
    if (swept := _swept(block, loss, x)) is not None:
        block.memo[1] = x, swept.z
        overlap = swept.sums[:0] if swept.overlap is None else swept.overlap
        products, rest = swept.products, [swept.intercept, swept.sums, overlap]
    else:
        residual, *rest = _row_sums(block, loss, scores(block, loss, x))
        products = block.design.rmatvec(residual)
    return products, *rest, *(gram(block, loss, x, *also) if also else ())


def _is_compiled(block: Block, loss: Loss) -> bool:
    return block.design.view() is not None and compiled(loss) is not None


def _compiled(
    block: Block, loss: Loss, x: Floats, *also: Any, gradient: bool = True
) -> tuple[Floats, ...]:
    """`fused.once`, and then any sampled Hessian, from the curvatures that it has left."""
    held = block.design.view()
    assert held is not None
    if not also:
        return fused.once(block, loss, held, x)
    (index, damping, sample), n = also, block.design.shape[0]
    formulas, G = fused.Formulas(block, loss, 1), np.zeros((1, len(x)))
    rows, H = formulas.under(held, 0, n), np.empty((len(index), len(index)))
    if gradient or x[:-1].any():
        formulas.evaluate(rows, np.array(x, ndmin=2), G, damping)
    else:
        formulas.weigh_constant(x)
    entries = Entries(np.array([0, len(index)]), index)
    memory = fused.new_sampling(np.ones(1), n, sample.scales)
    rows.sampled_hessian(entries, sample.share, sample.rough, memory, H)
    return G, rows.residual, rows.totals[: fused.LOST], np.empty(0), H


def _swept(block: Block, loss: Loss, x: Floats) -> Swept | None:
    """An evaluation by the design's own fused kernel, if it has one that takes this loss."""
    if not loss.rowwise or block.y.shape[1:] not in ((), x.shape[:-1]):
        return None
    vectors = block.y, block.weight, block.offset, block.least
    return block.design.sweep(_evaluation, loss, x, vectors)


def _evaluation(
    loss: Loss, z: Array, y: Array, weight: Array, offset: Array, least: Array
) -> Terms:
    z, rows = z if offset is None else z + offset, _Rows(y, weight, least)
    residual, sums, overlap = _terms(rows, loss, _scores(rows, loss, _NO_POINT, z))
    return Terms(residual, None, namespace(z).stack(list(sums)), overlap)


def evaluate_constant(block: Block, loss: Loss, x: Floats) -> tuple[Array, ...]:
    """`evaluate` for intercepts alone, with the weighted derivatives in first place."""
    if not _is_compiled(block, loss):
        return _row_sums(block, loss, scores(block, loss, x))
    G, residual, *rest = fused.once(block, loss, fused.NO_COLUMNS, x[..., -1:])
    return residual[0] if x.ndim == 1 else residual.T, G[:, -1].reshape(x.shape[:-1]), *rest


def _row_sums(block: Block, loss: Loss, at: Scores) -> tuple[Array, ...]:
    """What `fused` does in a kernel, for any array library."""
    xp, (residual, sums, overlap) = namespace(at.z), _terms(block, loss, at)
    intercept = xp.sum(residual, axis=0 if at.x.ndim == 2 else None)
    overlap = block.weight[:0] if overlap is None else overlap
    return residual, intercept, xp.stack(list(sums)), overlap


def _terms(block: Block | _Rows, loss: Loss, at: Scores) -> tuple[Array, Sums, Array | None]:
    s, xp, overlap = block.weight, namespace(at.z), None
    residual, room = weighted(s, at.gradient), at.room
    height = at.value if block.least is None else at.value - block.least
    pearson = at.gradient**2 / (clip(room, None, min(loss.smoothness, 1e300)) + TINY)
    if at.z.ndim == 2:
        pearson = xp.sum(pearson, axis=1)
    if (u := loss.coupling(at.z, block.y)) is not None:
        room, overlap = xp.abs(room - u * u), u.T @ weighted(s, u)
    sums = Sums(
        pairwise_sum(s, height),
        weighted_sum(s, at.gradient**2),
        weighted_sum(s, room),
        weighted_sum(s, room * room),
        weighted_sum(s, room * at.z * at.z),
        s @ xp.minimum(SHRINK * pearson, xp.abs(height)),
    )
    if at.expansion is not None:
        sums = sums._replace(shrink_rate=0 * sums.room + at.expansion.shrinking(SHRINK) / SHRINK)
    return residual, sums, overlap


def gradient(block: Block, loss: Loss, x: Floats) -> tuple[Array, Array]:
    """The gradient alone."""
    if (swept := _swept(block, loss, x)) is not None:
        return swept.products, swept.intercept
    return predict_transposed(
        block, x, weighted(block.weight, loss.gradient(linear(block, x), block.y))
    )


def diagonal(block: Block, loss: Loss, x: Floats, damping: float | None) -> tuple[Array, ...]:
    """The Hessian's intercept row, diagonal and corner; for several classes, their average."""
    a, u = hessian_weights(block, loss, x, damping)
    if a.ndim == 2:
        a = namespace(a).mean(a if u is None else namespace(a).abs(a - u * u), axis=1)
    return (*block.design.moments(block.weight * a), block.weight @ a)


def hessian_times(
    block: Block, loss: Loss, x: Floats, damping: float | None, direction: Floats
) -> tuple[Array, Array]:
    """The Hessian at `x` times `direction`."""
    matrix = hessian_weights(block, loss, x, damping)
    if not loss.joint and (
        swept := block.design.sweep(_scaled, None, direction, (block.weight, *matrix))
    ):
        return swept.products, swept.intercept
    moved = apply(matrix, predict(block, direction))
    return predict_transposed(block, x, weighted(block.weight, moved))


def _scaled(_: None, z: Array, weight: Array, a: Array, u: Array | None) -> Terms:
    return Terms(weighted(weight, apply((a, u), z)))


def gram(
    block: Block,
    loss: Loss,
    x: Floats,
    index: Index,
    damping: float | None,
    sample: Sample | None = None,
) -> tuple[Array]:
    """The Hessian at `x` among the entries `index`. A loss of one score may take a `sample`."""
    if sample is not None and _is_compiled(block, loss):
        return (_compiled(block, loss, x, index, damping, sample, gradient=False)[-1],)
    design, (a, u) = block.design, hessian_weights(block, loss, x, damping)
    if loss.joint:
        return (joint_gram(block, (a, u), index),)
    if a.ndim == 1:
        d = block.weight * a
        if sample is not None and sample.share < 1:
            rows, d = draw(d, math.ceil(sample.share * design.shape[0]))
            design = design.take_rows(rows if design.picks_on_device else to_host(rows))
        return (design.gram(index, d),)
    xp = namespace(a)
    classes, columns = np.divmod(index, x.shape[-1])
    if u is not None and x.ndim == 2:  # within a class, cancel row by row and not after summing
        a = xp.abs(a - u * u) + EPS * a
    root = xp.sqrt(weighted(block.weight, a))
    u = None if u is None else weighted(xp.sqrt(block.weight), u)

    def square(part: Array) -> Array:
        return part.T @ part

    result = None
    for rows, part in design.columns(columns):
        if x.ndim == 2:  # each coefficient moves the score of its own class
            own = design.asarray(classes)
            within = square(part * xp.take(root[rows, :], own, axis=1))
            across = 0.0 if u is None else -square(part * xp.take(u[rows, :], own, axis=1))
            piece = xp.where(own[:, None] == own, within, across)
        else:  # each coefficient moves every score, and `part` is (rows, classes, columns)
            piece = square(xp.reshape(part * root[rows, :, None], (-1, len(index))))
            if u is not None:
                piece -= square(xp.sum(part * u[rows, :, None], axis=1))
        result = piece if result is None else result + piece
    return (result,)


def joint_gram(block: Block, matrix: HessianWeights, index: Index) -> Array:
    """`gram` for a joint loss, whose Hessian takes all the rows of a column at once."""
    design, xp, strips = block.design, namespace(block.weight), []
    for some in slices(len(index), JOINT_VALUES // design.shape[0]):
        columns = xp.concat([part for _, part in design.columns(index[some])])
        moved = weighted(block.weight, apply(matrix, columns))
        parts = design.columns(index) if some.stop - some.start < len(index) else [(_ALL, columns)]
        strips.append(sum(part.T @ moved[rows, :] for rows, part in parts))
    hessian = xp.concat(strips, axis=1)
    return (hessian + hessian.T) / 2
