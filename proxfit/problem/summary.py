"""The first look at the data: checks, the weights' total, and the columns' centres and scales."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils import checks
from proxfit.arrays import Array, Floats, Mask, namespace, to_host
from proxfit.backends import Block, Rows
from proxfit.losses import Loss
from proxfit.losses.joint import prepared
from proxfit.problem import reductions

#: The most targets that a block on a worker sends for a median.
SENT_TARGETS = 2**14
#: A squared mean over this many times the variance would cost sums more than two digits.
LARGE_MEAN = 100


@dataclass(frozen=True)
class DataSummary:
    """What a problem knows of its rows. Means are weighted."""

    loss: Loss  # the form of the given one that takes this y
    count: int  # rows with any weight
    size: int  # their stored values
    weight: float  # the sum of the weights
    coef_shape: tuple[int, ...]
    classes: int | None  # scores for each row, if there are several
    outputs: int | None  # the same, if the design makes them out of one coefficient vector
    mean: Floats  # of y, or each class's share
    least: float  # the loss's least possible value
    magnitude: float  # the mean size of the rows' least values
    offset: Floats | None  # the typical one; for a loss that translates, the typical y less offset
    pivot: Floats  # a first guess at the columns' means


def _look(block: Block, loss: Loss) -> dict[str, Any]:
    y, s = to_host(block.y), to_host(block.weight)
    try:
        loss.check(y)
    except ValueError:
        if (wider := loss.widened(y)) is None:
            raise
        return {"wider": wider}
    heaviest, weight = int(s.argmax()), s.sum()
    s = s / weight
    if loss.proportions:
        mean = np.array([s @ (1 - y), s @ y])
    elif loss.classifies:
        if y.max() > 1e6:
            raise ValueError(f"y must hold the labels 0, 1, 2, ..., got {y.max():g}")
        mean = np.bincount(y.astype(np.intp), s, minlength=2)
    else:
        mean = y[heaviest] + s @ (y - y[heaviest])  # exact when y is constant
    least = size = None
    if loss.defines("least"):
        least, size = loss.least(given := prepared(loss, y, block.weight)), loss.magnitude(given)
    offset = None if block.offset is None else to_host(block.offset)
    for name, values in {"y": y, "offset": offset}.items():
        if values is not None and max(values.max(), -values.min()) > 1e153:
            raise ValueError(f"{name} has a value too large to square; change its units")
    level = None
    if offset is None or _fits(offset, y, loss):  # else it is refused later
        folded = _folded(block, loss)
        level = folded.y if loss.translates else folded.offset
    return {
        "count": len(y),
        "size": block.design.size,
        "weight": float(weight),
        "outputs": block.design.outputs,
        "mean": np.asarray(mean),
        "least": 0.0 if least is None else s @ least,
        "magnitude": 0.0 if least is None else s @ np.abs(least if size is None else size),
        "offset_shape": None if offset is None else offset.shape[1:],
        "offset": None if level is None else loss.typical(to_host(level), s),
        "heaviest": s[heaviest] * weight,
        "pivot": block.design.pivot(heaviest),
    }


def _fits(offset: Floats, y: Floats, loss: Loss) -> bool:
    return offset.shape == y.shape if loss.translates else offset.ndim == 1 + loss.multiclass


def summarise(rows: Rows, loss: Loss) -> DataSummary:
    """Check the targets and offsets against the loss, and summarise them."""
    with np.errstate(over="ignore", invalid="ignore"):
        looks = rows.gather(_look, loss)
    if not looks:
        raise ValueError("sample_weight is zero for every row")
    for look in looks:
        if "wider" in look:
            return summarise(rows, look["wider"])
    weight = sum(look["weight"] for look in looks)
    if not math.isfinite(weight):
        raise ValueError("sample_weight adds up to infinity; divide it by its largest entry")
    first, outputs = looks[0], looks[0]["outputs"]
    if loss.classifies and len(looks) > 1:
        labels = max(len(look["mean"]) for look in looks)
        for look in looks:
            look["mean"] = np.pad(look["mean"], (0, labels - len(look["mean"])))

    def mean(key: str) -> Any:
        return sum(look["weight"] / weight * look[key] for look in looks)

    constant = all(np.array_equal(look["mean"], first["mean"]) for look in looks[1:])
    target = first["mean"] if constant else mean("mean")
    classes = outputs or loss.n_scores(target)
    if outputs and not loss.multiclass:
        raise ValueError(f"loss must take a score for each class with this design, got {loss}")
    if outputs and loss.classifies and len(target) > outputs:
        raise ValueError(f"y has the label {len(target) - 1}, but there are {outputs} classes")
    if loss.classifies and not outputs and np.count_nonzero(target) < 2:
        raise ValueError("y has only one class among the rows with any weight; two are needed")
    if classes and not outputs:
        _require_room(rows, classes)
    shape = () if classes is None else (classes,)
    if first["offset_shape"] not in (None, shape):
        each = "class" if loss.classifies else "response"
        wanted = "one number" if classes is None else f"{classes} numbers, one per {each},"
        raise ValueError(f"offset must have {wanted} for each row")
    offset = first["offset"]
    if offset is not None and len(looks) > 1:
        offsets, weights = (np.array([look[key] for look in looks]) for key in ("offset", "weight"))
        offset = loss.typical(offsets, weights / weight)
    return DataSummary(
        loss=loss,
        count=sum(look["count"] for look in looks),
        size=sum(look["size"] for look in looks),
        weight=weight,
        coef_shape=(rows.width,) if outputs else (*shape, rows.width),
        classes=classes,
        outputs=outputs,
        mean=target,
        least=float(mean("least")),
        magnitude=float(mean("magnitude")),
        offset=offset,
        pivot=max(looks, key=lambda look: look["heaviest"])["pivot"],
    )


def _require_room(rows: Rows, classes: int) -> None:
    """Each class has its own coefficients and scores. A card or a cluster holds its own scores."""
    each = checks.PER_COEFFICIENT * rows.width + checks.PER_SCORE * rows.length * rows.on_host
    what = f"the {classes:,} classes of y, on {rows.length:,} rows and {rows.width:,} columns,"
    checks.room(what, float(classes) * each, "If y is a quantity, fit a regression.")


def normalised(block: Block, loss: Loss, weight: float, shift: Any) -> Block:
    """Weights that sum to one over all blocks. Targets are less `shift`, and prepared."""
    shift = block.design.asarray(shift) if isinstance(shift, np.ndarray) else shift
    block = _folded(block, loss, shift)
    y = prepared(loss, block.y, block.weight)
    least = loss.least(y)
    if loss.joint and least is not None:  # its formulas run on the host
        least = block.design.asarray(least)
    return replace(block, y=y, weight=block.weight / weight, least=least)


def _folded(block: Block, loss: Loss, shift: Any = None) -> Block:
    """The same losses with as little offset as may be, since a large one costs scores digits.

    Targets that translate also lose `shift`.
    """
    y, offset = block.y, block.offset
    if loss.translates and offset is not None:
        # Knuth's two-sum keeps the digits that a large y would round away before it is shifted.
        rounded = y - offset
        lost = (y - (rounded - (rounded - y))) - (offset + (rounded - y))
        return replace(block, y=rounded if shift is None else rounded - shift + lost, offset=None)
    if loss.translates and shift is not None:
        return replace(block, y=y - shift)
    if offset is not None and loss.defines("coupling"):  # a softmax ignores what is common to a row
        return replace(block, offset=offset - namespace(offset).max(offset, axis=1, keepdims=True))
    return block


def targets(rows: Rows) -> tuple[Floats, Floats]:
    """The targets of all rows and their weights. A large block on a worker sends quantiles."""
    parts = rows.gather(_quantiles, SENT_TARGETS if rows.remote else math.inf)
    y, weight = map(np.concatenate, zip(*parts, strict=True))
    return y, weight


def _quantiles(block: Block, most: int) -> tuple[Floats, Floats]:
    y, weight = to_host(block.y), to_host(block.weight)
    if len(y) <= most:
        return y, weight
    order = np.argsort(y)
    below = np.cumsum(weight[order])
    chosen = np.searchsorted(below, below[-1] * (np.arange(most) + 0.5) / most)
    return y[order[chosen]], np.full(most, below[-1] / most)


def centred(block: Block, centre: Floats, large_mean: Mask) -> Block:
    """The block with `centre` taken from every row of X."""
    return replace(block, design=block.design.centred(centre, large_mean))


class Moments(NamedTuple):
    """Each column's mean and mean square; and if asked for, `reductions.evaluate` at some `x`."""

    first: Floats
    second: Floats
    evaluated: tuple[Floats, ...] = ()


def _moments(block: Block, loss: Loss, x: Floats | None) -> tuple[Array, ...]:
    if x is None:
        return block.design.moments(block.weight)
    residual, *rest = reductions.evaluate_constant(block, loss, x)
    if residual.ndim == 2:
        return *block.design.moments(block.weight), block.design.rmatvec(residual), *rest
    return *block.design.moments_and_rmatvec(block.weight, residual), *rest


def moments(rows: Rows, loss: Loss, x: Floats | None = None) -> Moments:
    """The columns' moments, which also show whether X is finite.

    An `x` with no coefficient but intercepts is evaluated in the same read.
    """
    first, second, *evaluated = rows.sum(_moments, loss, x)
    if not np.isfinite(second).all():
        column = int(np.argmin(np.isfinite(second)))
        raise ValueError(
            f"X contains NaN or infinity, or a value too large to square, in column {column}"
        )
    return Moments(first, second, tuple(evaluated))


def centring(rows: Rows, pivot: Floats, loss: Loss, x: Floats | None) -> tuple[Moments, Mask]:
    """Each column's mean and variance, with `x` evaluated; and whether the mean dwarfs the scale.

    Moments are taken about a guess at the mean. That is exact unless the guess is far off, and
    then they are taken again about the mean just found.
    """
    centre, large_mean = pivot, np.zeros(len(pivot), dtype=bool)
    for _ in range(4):
        first, second, evaluated = moments(rows.map(centred, centre, large_mean), loss, x)
        centre, variance = centre + first, np.maximum(second - first**2, 0.0)
        lost = first**2 > LARGE_MEAN * variance
        if not lost.any():
            break
        large_mean = large_mean | lost
    if evaluated:
        coef, intercept, *rest = evaluated
        evaluated = coef - first * intercept[..., None], intercept, *rest
    return Moments(centre, variance, evaluated), large_mean | (centre**2 > LARGE_MEAN * variance)
