"""Trees as a string of bits, with their leaves rounded to fit."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from proxfit.arrays import Floats
from proxfit.pruning.trees import Trees

#: The bits of a leaf's value: as many as a float has digits, unless it is quantised. A leaf with a
#: value for each class is most of its tree's size, so it gets fewer.
FULL_BITS, SCALAR_BITS, VECTOR_BITS = 24, 10, 6


class Widths(NamedTuple):
    """The bits of each field: two for a tree, four for a split, and one for a leaf's value."""

    splits: int
    output: int
    feature: int
    missing_left: int
    left_splits: int
    threshold: int
    value: int


def widths(trees: Trees, value: int) -> Widths:
    """The narrowest fields for these trees, with `value` bits for each value of a leaf."""
    *indices, threshold = _fields(trees)
    used = int(np.bitwise_or.reduce(threshold, initial=2**31))
    narrow = (int(field.max(initial=0)).bit_length() for field in indices)
    return Widths(*narrow, 33 - (used & -used).bit_length(), value)  # type: ignore[call-arg]


def leaf_bits(trees: Trees, quantised: bool) -> int:
    """The bits of a leaf's value."""
    return FULL_BITS if not quantised else SCALAR_BITS if trees.width == 1 else VECTOR_BITS


def byte_count(trees: Trees, quantised: bool) -> int:
    """The size of the two tables of `pack`. It does not depend on the leaves' values."""
    width, splits = widths(trees, leaf_bits(trees, quantised)), int(trees.is_split.sum())
    bits = len(trees) * sum(width[:2]) + splits * sum(width[2:6])
    bits += (splits + len(trees)) * trees.width * width.value
    return max(-(-bits // 8), 1) + 4 * len(trees.bias)


def quantise(trees: Trees, bits: int) -> Trees:
    """Leaves of `bits` bits: whole steps above their tree's least, which joins the bias."""
    low = _least(trees, trees.value)
    span = (trees.value - low[trees.tree])[~trees.is_split].max(initial=0.0)
    step = max(span / (2**bits - 2), np.abs(trees.bias + trees.per_output(low)).max() / 2**30)
    # With a short mantissa, sums of steps are exact in double precision, as they are in integers.
    mantissa, exponent = math.frexp(step or 1.0)
    step = math.ldexp(math.ceil(32 * mantissa) / 32 if bits < FULL_BITS else 1.0, exponent)
    low = _least(trees, steps := np.rint(trees.value / step))
    bias = np.rint(trees.bias / step) + trees.per_output(low)
    return replace(trees, value=step * (steps - low[trees.tree]), bias=step * bias, step=step)


class Packed(NamedTuple):
    """A score is `step * (bias + the sum of the leaves)`."""

    #: The records of all trees, then of all splits, then of all leaves, from the lowest bit up.
    table: NDArray[np.uint8]
    bias: NDArray[np.int32]
    step: float
    widths: Widths


def pack(trees: Trees) -> Packed:
    """The tables that the C code reads."""
    width = widths(trees, leaf_bits(trees, trees.step > 0))
    trees = trees if trees.step else quantise(trees, FULL_BITS)
    *indices, threshold = _fields(trees)
    values = np.rint(trees.value[~trees.is_split] / trees.step).ravel()
    fields = [*indices, threshold >> (32 - width.threshold), values]
    bits = [
        (field.astype(np.int64)[:, None] >> np.arange(count) & 1).astype(np.uint8)
        for field, count in zip(fields, width, strict=True)
    ]
    stream = np.concatenate([np.hstack(part).ravel() for part in (bits[:2], bits[2:6], bits[6:])])
    table = np.packbits(stream if len(stream) else [0], bitorder="little")
    return Packed(table, np.rint(trees.bias / trees.step).astype(np.int32), trees.step, width)


def _fields(trees: Trees) -> list[NDArray[Any]]:
    at = np.flatnonzero(trees.is_split)
    split = trees.feature[at], trees.missing_left[at], (trees.right[at] - at) // 2 - 1
    return [trees.sizes // 2, trees.output, *split, trees.threshold[at].view(np.uint32)]


def _least(trees: Trees, value: Floats) -> Floats:
    """The least of each tree's leaves."""
    return np.minimum.reduceat(np.where(trees.is_split[:, None], np.inf, value), trees.roots)
