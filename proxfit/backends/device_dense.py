"""Dense PyTorch, CuPy and array API arrays.

The fused kernel takes the passes that it can. For the others X is widened to float64 and centred
in a few large parts. No product is taken in float32, so TF32 and autocast cannot touch the
certificate.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from proxfit.arrays import Array, Floats, Index, Mask, to_host
from proxfit.backends import sweeps
from proxfit.backends.design import Design, Swept, slices
from proxfit.backends.device import Device
from proxfit.backends.tracing import Terms, trace

#: A part may have this many values, 256 MB once widened; or more, if there would be too many parts.
PART, MOST_PARTS = 2**25, 16


class DeviceDense(Design):
    """The rows `index` of a real array of any type and layout, less `centre`; all on one device."""

    device: Device
    picks_on_device = True

    def __init__(
        self,
        X: Array,
        device: Device,
        centre: Array | None = None,
        index: Array | None = None,
        near: bool = False,
    ) -> None:
        self.X, self.device, self.centre, self.index = X, device, centre, index
        #: Whether no column is far from zero, so that a product may be taken first, then centred.
        self.near = near or centre is None
        self.shape = (X.shape[0] if index is None else index.shape[0], X.shape[1])
        self.size = self.shape[0] * self.shape[1]

    def _runs(self, width: int) -> list[slice]:
        most = max(PART, -(-self.size // MOST_PARTS) + self.shape[1])
        return slices(self.shape[0], most // max(width, 1)) or [slice(0, 0)]

    def _stored(self, rows: slice) -> Array:
        if self.index is None:
            return self.X[rows, :]
        return self.device.take(self.X, self.index[rows], 0)

    def _widen(self, values: Array, centre: Array | None) -> Array:
        xp = self.device.xp
        if centre is None:
            return xp.astype(values, xp.float64, copy=False)
        if not xp.isdtype(values.dtype, "real floating"):
            values = xp.astype(values, xp.float64)
        return values - centre

    def widened(self, rows: slice) -> Array:
        """Some rows in float64, centred."""
        return self._widen(self._stored(rows), self.centre)

    def _each(self, work: Callable[[slice, Array], Array]) -> Iterator[Array]:
        """`work` on each part. Only one is held at a time."""
        return (work(rows, self.widened(rows)) for rows in self._runs(self.shape[1]))

    @property
    def _in_place(self) -> bool:
        """Whether the library can multiply X as it is stored."""
        return self.near and self.index is None and self.X.dtype == self.device.xp.float64

    def sweep(
        self, formula: Any, setting: Any, x: Floats | None, vectors: Sequence[Array | None]
    ) -> Swept | None:
        each = (
            x.shape[:-1] if x is not None else next(v for v in vectors if v is not None).shape[1:]
        )
        if not (self.size and sweeps.takes(self.X, each := tuple(each))):
            return None
        bound, ranks = partial(formula, setting), tuple(0 if v is None else v.ndim for v in vectors)
        known = self.device.traces.get(key := (formula, each, ranks))
        if known is None or known[0] is not setting:
            known = self.device.traces[key] = setting, trace(bound, each, ranks)
        return known[1] and sweeps.by_kernel(self, bound, known[1], x, vectors, each)

    def matvec(self, w: Floats) -> Array:
        if swept := self.sweep(_given, None, np.insert(w, w.shape[-1], 0.0, -1), (None, None)):
            return swept.z
        columns = self.asarray(w.T)
        if self._in_place:
            z = self.X @ columns
            return z if self.centre is None else z - self.centre @ columns
        first, *rest = self._each(lambda _, part: part @ columns)
        return self.device.xp.concat([first, *rest]) if rest else first

    def rmatvec(self, r: Array) -> Array:
        if swept := self.sweep(_given, None, None, (r, None)):
            return swept.products
        left = r if r.ndim == 1 else r.T
        if not self._in_place:
            return _sum(self._each(lambda rows, part: left[..., rows] @ part))
        if self.centre is None:
            return left @ self.X
        return left @ self.X - self.device.xp.sum(left, axis=-1, keepdims=True) * self.centre

    def moments(self, d: Array) -> tuple[Array, Array]:
        if swept := self.sweep(_given, None, None, (None, d)):
            return swept.first, swept.second
        stack = self.device.xp.stack
        both = _sum(self._each(lambda rows, part: stack([d[rows] @ part, d[rows] @ (part * part)])))
        return both[0, :], both[1, :]

    def moments_and_rmatvec(self, d: Array, r: Array) -> tuple[Array, Array, Array]:
        if swept := self.sweep(_given, None, None, (r, d)):
            return swept.first, swept.second, swept.products
        return super().moments_and_rmatvec(d, r)

    def columns(self, index: Index) -> Iterator[tuple[slice, Array]]:
        on, p, chosen = self.device, self.shape[1], self.device.columns(index)
        is_one, stored = chosen == p, chosen % p
        centre = None if self.centre is None else on.take(self.centre, stored, 0)
        for rows in self._runs(len(index) if self.index is None else max(len(index), p)):
            part = self._widen(on.take(self._stored(rows), stored, 1), centre)
            yield rows, on.xp.where(is_one, 1.0, part)

    def take_rows(self, rows: Index) -> "DeviceDense":
        """The same X under another index, which may be on the device already. Nothing is copied."""
        index = self.asarray(rows) if isinstance(rows, np.ndarray) else rows
        if self.index is not None:
            index = self.device.take(self.index, index, 0)
        return DeviceDense(self.X, self.device, self.centre, index, self.near)

    def head(self, n: int) -> "DeviceDense":
        """The first rows, laid out as all are."""
        X, index = (self.X[:n, :], None) if self.index is None else (self.X, self.index[:n])
        return DeviceDense(X, self.device, self.centre, index, self.near)

    def centred(self, centre: Floats, large_mean: Mask) -> "DeviceDense":
        near = not large_mean.any()
        return DeviceDense(self.X, self.device, self.asarray(centre), self.index, near)

    def pivot(self, row: int) -> Floats:
        return to_host(self._stored(slice(row, row + 1)))[0].astype(np.float64)


def _given(_: None, z: Array, residual: Array, weight: Array) -> Terms:
    return Terms(residual, weight)


def _sum(arrays: Iterator[Array]) -> Array:
    return sum(arrays, start=next(arrays))
