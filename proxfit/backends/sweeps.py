"""When the fused kernel takes a pass over X, and the check that it must pass first."""

import math
import os
import warnings
from collections.abc import Hashable, Sequence
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from proxfit.arrays import TINY, Array, Floats, library, to_host
from proxfit.backends.design import Swept
from proxfit.backends.tracing import Formula, Traced

if TYPE_CHECKING:
    from proxfit.backends.device_dense import DeviceDense

#: The most columns of which a program can hold whole rows in its registers.
WIDEST = 4096
#: With several scores, the most of them for rows of up to so many columns.
MOST_SCORES = {256: 32, 512: 16}
#: The rows of the check: enough for several programs and tiles, and a ragged last one.
CHECKED_ROWS = 131
#: How far the kernel may be from the library, as a share of the terms that were added up.
AGREEMENT = 1e-11
#: Whether the kernel has agreed with the library, for each form in which it is compiled.
_verdicts: dict[Hashable, bool] = {}


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def takes(X: Array, each: tuple[int, ...]) -> bool:
    """Whether a kernel can read X for rows of `each` scores: on a card, or in the interpreter."""
    if library(X) != "torch" or not 0 < X.shape[1] <= WIDEST or X.is_neg():
        return False
    fits = each and any(X.shape[1] <= p and 1 < each[0] <= K for p, K in MOST_SCORES.items())
    # Triton 3.6 cannot compile a float64 matrix product of values that it loaded in under 32 bits.
    if each and not (fits and X.itemsize >= 4):
        return False
    return (X.is_cuda or os.environ.get("TRITON_INTERPRET") == "1") and _has_triton()


def by_kernel(
    design: "DeviceDense",
    formula: Formula,
    traced: Traced,
    x: Floats | None,
    vectors: Sequence[Array | None],
    each: tuple[int, ...],
) -> Swept | None:
    """The pass, unless the kernel has not been seen to agree with the library on such a one."""
    X, absent = design.X, tuple(part is None for part in (design.index, design.centre, x))
    layout = X.device, X.dtype, X.shape[1], X.stride(), X.data_ptr() % 16
    form = traced.source, layout, absent, each
    if form not in _verdicts:
        try:
            agrees = _agrees(design, formula, traced, x is not None, vectors, each)
            reason = "it disagrees with PyTorch's own products"
        except Exception as error:  # Triton needs a C compiler, and a card that it knows
            agrees, reason = False, f"{type(error).__name__}: {error}"
        if agrees is None:
            return None
        _verdicts[form] = agrees
        if not agrees:
            message = f"proxfit's fused kernel is not used, so passes over X are slower ({reason})"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
    return _launch(design, traced, x, vectors, each) if _verdicts[form] else None


def _launch(
    design: "DeviceDense",
    traced: Traced,
    x: Floats | None,
    vectors: Sequence[Array | None],
    each: tuple[int, ...],
) -> Swept:
    from proxfit.backends.triton_kernel import launch

    values = np.concatenate([() if x is None else x.ravel(), traced.numbers])
    sent = design.asarray(values) if len(values) else None  # together, as one transfer
    numbers = sent[-len(traced.numbers) :] if sent is not None and traced.numbers else None
    arrays = design.X, design.index, design.centre, None if x is None else sent, numbers
    z, parts = launch(traced, *arrays, [v for v in vectors if v is not None], each)
    gradient, first, second, sums, overlap = (part if len(part) else None for part in parts)
    products = intercept = None
    if gradient is not None:
        gradient = gradient.view(*each, -1)
        products, intercept = gradient[..., :-1], gradient[..., -1]
    overlap = None if overlap is None else overlap.view(*each, *each)
    return Swept(z, products, intercept, first, second, sums, overlap)


def _agrees(
    design: "DeviceDense",
    formula: Formula,
    traced: Traced,
    multiply: bool,
    vectors: Sequence[Array | None],
    each: tuple[int, ...],
) -> bool | None:
    """Compare the two on the first rows. None if those are not finite, and so prove nothing."""
    n, p = min(design.shape[0], CHECKED_ROWS), design.shape[1]
    few, vectors = design.head(n), [v if v is None else v[:n] for v in vectors]
    rows = few.widened(slice(0, n))
    x, z = None, rows.new_zeros((n, *each))
    if multiply:  # not the caller's coefficients, which may all be zero
        sizes = to_host(rows.abs().amax(0))
        x = np.cos(np.arange(math.prod(each) * (p + 1))).reshape(*each, -1)
        x /= np.append(np.where(sizes > TINY, sizes, 1) * p**0.5, 4)
        z = rows @ few.asarray(x[..., :-1].T) + few.asarray(x[..., -1])
    residual, weight, sums, overlap = formula(z, *vectors)
    # Each value, with the size of the terms that it is the sum of.
    expected = [(z, 1 + p**0.5) if multiply else None]
    products = (residual, rows), (residual, rows.new_ones(n)), (weight, rows), (weight, rows * rows)
    for factor, matrix in products:
        left = None if factor is None else factor.t()
        expected.append(None if left is None else (left @ matrix, left.abs() @ matrix.abs()))
    for total in sums, overlap:
        expected.append(None if total is None else (total, total.abs() + residual.abs().sum()))
    if not all(pair[0].isfinite().all() for pair in expected if pair):
        return None
    pairs = zip(_launch(few, traced, x, vectors, each), expected, strict=True)
    return all(
        ((ours - pair[0]).abs() <= AGREEMENT * pair[1]).all() for ours, pair in pairs if pair
    )
