"""One read of a dense CUDA tensor for a product, a formula and the transposed product.

Each value is widened and centred in registers, and all sums are in float64. Every program writes
its own sums, which are then added in a fixed order: there are no atomics, so results repeat.
Rows of one score take plain multiplications. Rows of several take the card's matrix instructions.
"""

import hashlib
import linecache
import math
from functools import cache
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from proxfit.arrays import Array
from proxfit.backends.tracing import Traced

#: The values that a warp holds at once. All its threads repeat the formula of each of its rows,
#: so it gets few and long ones.
WARP_VALUES = 1024
#: With more warps than this, a program's threads would get too few registers.
MOST_WARPS = 8
#: Enough programs to fill a card, each with enough rows to dwarf the sums that it writes.
MOST_PROGRAMS, PROGRAM_ROWS = 4096, 128
#: A matrix instruction's shortest sum and its fewest scores, and the columns that a warp takes.
SHORTEST_SUM, FEWEST_CLASSES, WARP_COLUMNS = 16, 8, 64


@triton.jit(do_not_specialize=["n"])
def sweep(  # type: ignore[no-untyped-def]
    X, index, centre, x, numbers, vectors, scores, partial, n, p, row_stride, column_stride,
    FORMULA: tl.constexpr, RESIDUALS: tl.constexpr, MOMENTS: tl.constexpr, SUMS: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Work through every `num_programs`-th tile of rows. `index`, `centre` and `x` may be None."""
    program = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, WIDTH)
    real = columns < p
    if centre is not None:
        middle = tl.load(centre + columns, mask=real, other=0.0)
    if x is not None:
        w = tl.load(x + columns, mask=real, other=0.0)
        intercept = tl.load(x + p)
    gradient = tl.zeros((WIDTH,), tl.float64)
    first = tl.zeros((WIDTH,), tl.float64)
    second = tl.zeros((WIDTH,), tl.float64)
    zero = tl.zeros((ROWS,), tl.float64)
    total = zero
    sums = (zero, zero, zero, zero, zero, zero, zero, zero)[: SUMS + (SUMS == 0)]

    top = program * ROWS
    while top < n:
        rows = top + tl.arange(0, ROWS)
        live = rows < n
        at = tl.minimum(rows, n - 1)  # rows past the end repeat the last, and count for nothing
        stored = at
        if index is not None:
            stored = tl.load(index + at)
        places = stored[:, None] * row_stride + columns.to(tl.int64)[None, :] * column_stride
        tile = tl.load(X + places, mask=real[None, :], other=0).to(tl.float64)
        if centre is not None:
            tile -= middle[None, :]
        z = zero
        if x is not None:
            z = tl.sum(tile * w[None, :], axis=1) + intercept
            tl.store(scores + rows, z, mask=live)
        residual, weight, sums = FORMULA(z, vectors, numbers, at, live, None, None, sums)
        if RESIDUALS:
            gradient += tl.sum(tile * residual[:, None], axis=0)
            total += residual
        if MOMENTS:
            weighted = tile * weight[:, None]
            first += tl.sum(weighted, axis=0)
            second += tl.sum(weighted * tile, axis=0)
        top += tl.num_programs(0) * ROWS

    out = partial + program * (RESIDUALS * (p + 1) + 2 * MOMENTS * p + SUMS)
    if RESIDUALS:
        tl.store(out + columns, gradient, mask=real)
        tl.store(out + p, tl.sum(total, axis=0))
        out += p + 1
    if MOMENTS:
        tl.store(out + columns, first, mask=real)
        tl.store(out + p + columns, second, mask=real)
        out += 2 * p
    for k in tl.static_range(SUMS):
        tl.store(out + k, tl.sum(sums[k], axis=0))


@triton.jit(do_not_specialize=["n", "K"])
def sweep_classes(  # type: ignore[no-untyped-def]
    X, index, centre, x, numbers, vectors, scores, partial, n, p, row_stride, column_stride, K,
    FORMULA: tl.constexpr, RESIDUALS: tl.constexpr, OVERLAP: tl.constexpr, SUMS: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, STRIPS: tl.constexpr, CLASSES: tl.constexpr,
):  # fmt: skip
    """`sweep` for `K` scores in each row.

    A tile is (strips, rows, columns). Each warp multiplies one strip, as Triton would not itself
    share out a product that is long only along its sum.
    """
    program = tl.program_id(0).to(tl.int64)
    starts = tl.arange(0, STRIPS)[:, None] * (WIDTH // STRIPS)
    columns = starts + tl.arange(0, WIDTH // STRIPS)[None, :]
    classes = tl.arange(0, CLASSES)[None, :]
    real = columns < p
    entries = columns[:, :, None] + classes[None, :, :] * (p + 1)
    held = real[:, :, None] & (classes < K)[None, :, :]
    if centre is not None:
        middle = tl.load(centre + columns, mask=real, other=0.0)
    if x is not None:
        w = tl.load(x + entries, mask=held, other=0.0)
        intercepts = tl.load(x + classes * (p + 1) + p, mask=classes < K, other=0.0)
    gradient = tl.zeros(entries.shape, tl.float64)
    total = tl.zeros((ROWS, CLASSES), tl.float64)
    overlap = tl.zeros((CLASSES, CLASSES), tl.float64)
    zero = tl.zeros((ROWS, 1), tl.float64)
    sums = (zero, zero, zero, zero, zero, zero, zero, zero)[: SUMS + (SUMS == 0)]

    top = program * ROWS
    while top < n:
        rows = top + tl.arange(0, ROWS)[:, None]
        live = rows < n
        at = tl.minimum(rows, n - 1)
        stored = at
        if index is not None:
            stored = tl.load(index + at)
        places = stored[None, :, :] * row_stride + columns.to(tl.int64)[:, None, :] * column_stride
        tile = tl.load(X + places, mask=real[:, None, :], other=0).to(tl.float64)
        if centre is not None:
            tile -= middle[:, None, :]
        z = tl.zeros((ROWS, CLASSES), tl.float64)
        if x is not None:
            z = tl.sum(tl.dot(tile, w, out_dtype=tl.float64), axis=0) + intercepts
            tl.store(scores + rows * K + classes, z, mask=live & (classes < K))
        residual, pairs, sums = FORMULA(z, vectors, numbers, at, live, classes, K, sums)
        if RESIDUALS:
            right = tl.broadcast_to(residual[None, :, :], (STRIPS, ROWS, CLASSES))
            gradient = tl.dot(tl.permute(tile, (0, 2, 1)), right, gradient, out_dtype=tl.float64)
            total += residual
        if OVERLAP:
            overlap += pairs
        top += tl.num_programs(0) * ROWS

    out = partial + program * (RESIDUALS * K * (p + 1) + SUMS + OVERLAP * K * K)
    if RESIDUALS:  # `entries` is worked out afresh, or it would hold registers through the loop
        firsts = out + classes[None, :, :].to(tl.int64) * (p + 1)
        tl.store(firsts + columns[:, :, None], gradient, mask=held)
        tl.store(out + classes * (p + 1) + p, tl.sum(total, 0, keep_dims=True), mask=classes < K)
        out += K * (p + 1)
    for k in tl.static_range(SUMS):
        tl.store(out + k, tl.sum(sums[k]))
    if OVERLAP:
        others = tl.arange(0, CLASSES)[:, None]
        tl.store(out + SUMS + others * K + classes, overlap, mask=(others < K) & (classes < K))


class Tiling(NamedTuple):
    """The shape of a tile, and the warps that hold it."""

    rows: int
    width: int
    warps: int

    @classmethod
    def of(cls, p: int, by_row: bool) -> "Tiling":
        """For `p` columns. Down a column, it takes eight rows to use all that memory delivers."""
        width = max(triton.next_power_of_2(p), 16)
        warps = min(max((2 if by_row else 8) * width // WARP_VALUES, 1), MOST_WARPS)
        return cls(warps * WARP_VALUES // width, width, warps)

    @classmethod
    def of_strips(cls, p: int) -> "Tiling":
        """For `p` columns and several scores."""
        width = max(triton.next_power_of_2(p), SHORTEST_SUM)
        warps = min(max(width // WARP_COLUMNS, 1), MOST_WARPS)
        return cls(WARP_VALUES // WARP_COLUMNS, width, warps)


@cache
def function(source: str) -> Any:
    """A traced formula as a Triton function. Triton reads its source back, through `linecache`."""
    name = f"<proxfit formula {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    scope = {"tl": tl, "__name__": __name__}
    exec(compile(source, name, "exec"), scope)
    return triton.jit(scope["formula"])


def launch(
    traced: Traced,
    X: Array,
    index: Array | None,
    centre: Array | None,
    x: Array | None,
    numbers: Array | None,
    vectors: list[Array],
    each: tuple[int, ...],
) -> tuple[Array | None, tuple[Array, ...]]:
    """The scores if there is an `x`, with the shape `each` for a row; and the sums, flat.

    Those are the gradient in the layout of `x`, two moments, the formula's sums and its overlap.
    """
    (n, p), K = X.shape, math.prod(each)
    n = n if index is None else len(index)
    if each:
        kernel, tiling = sweep_classes, Tiling.of_strips(p)
        classes = max(triton.next_power_of_2(K), FEWEST_CLASSES)
        own = {"K": K, "OVERLAP": int(traced.overlap), "STRIPS": tiling.warps, "CLASSES": classes}
    else:
        kernel, tiling = sweep, Tiling.of(p, X.stride(1) <= X.stride(0))
        own = {"MOMENTS": int(traced.moments)}
    programs = min(triton.cdiv(n, max(tiling.rows, K * PROGRAM_ROWS)), MOST_PROGRAMS)
    moments, overlap = p * traced.moments, K * K * traced.overlap
    sizes = [K * (p + 1) * traced.residuals, moments, moments, traced.sums, overlap]
    partial = X.new_empty((programs, max(sum(sizes), 1)), dtype=torch.float64)
    scores = None if x is None else x.new_empty((n, *each))
    with torch.cuda.device_of(X):  # Triton launches on the current device, and its current stream
        kernel[(programs,)](
            X, index, centre, x, numbers, tuple(v.contiguous() for v in vectors) or None, scores,
            partial, n, p, *X.stride(), FORMULA=function(traced.source),
            RESIDUALS=int(traced.residuals), SUMS=traced.sums, ROWS=tiling.rows,
            WIDTH=tiling.width, **own, num_warps=tiling.warps, enable_fp_fusion=True,
        )  # fmt: skip
    return scores, partial[:, : sum(sizes)].sum(0).split(sizes)
