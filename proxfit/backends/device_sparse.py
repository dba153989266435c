"""PyTorch's and CuPy's sparse matrices, as float64 CSR of both X and its transpose."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from proxfit.arrays import Array, Floats, Index, Mask, clip, library, namespace, to_host
from proxfit.backends.design import Design, slices
from proxfit.backends.device import Device
from proxfit.backends.device_dense import PART

#: Under this share of the rows, a batch or a sample is copied, so that its products cost less.
FEW_ROWS = 1 / 8
#: A value above this may have no finite square.
HUGE = 1e150


def entries(X: Any) -> tuple[Array, Array, Array]:
    """The row, column and value of each stored entry. They may repeat, in any order."""
    if library(X) != "torch":
        X = X.tocoo()
        return X.row, X.col, X.data
    X = X.detach().to_sparse_coo()
    if X.dense_dim():
        raise ValueError("X must be sparse in both dimensions; use X.to_dense().to_sparse_csr()")
    # The public `indices()` would first add up repeated entries, in the tensor's own precision.
    return X._indices()[0], X._indices()[1], X._values()


def _check_indices(row: Array, column: Array, shape: tuple[int, int]) -> None:
    if namespace(row).any((row < 0) | (row >= shape[0]) | (column < 0) | (column >= shape[1])):
        raise ValueError("X is not a valid sparse matrix: an index lies outside its shape")


def scipy_matrix(X: Any) -> Any:
    """X on the host. A CSR or CSC tensor that is there already keeps its memory."""
    layout, shape = str(getattr(X, "layout", "")), tuple(X.shape)
    if layout in ("torch.sparse_csr", "torch.sparse_csc") and not X.dense_dim():
        X, by_row = X.detach(), layout.endswith("csr")
        where = (
            (X.col_indices(), X.crow_indices()) if by_row else (X.row_indices(), X.ccol_indices())
        )
        data, *index = (np.ascontiguousarray(to_host(part)) for part in (X.values(), *where))
        data = data if data.dtype in (np.float32, np.float64) else data.astype(np.float64)
        return (sp.csr_array if by_row else sp.csc_array)((data, *index), shape=shape)
    row, column, data = map(to_host, entries(X))
    _check_indices(row, column, shape)
    return sp.csr_array((data.astype(np.float64), (row, column)), shape=shape)


def _matrix(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Any:
    """The library's own CSR matrix, of which only `@` is used."""
    if library(data) == "torch":
        import torch

        parts = indptr, indices, data.contiguous()
        return torch.sparse_csr_tensor(*parts, shape, check_invariants=False)
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    # cuSPARSE gets a bare pointer, and would read a strided array's neighbours as its values.
    matrix = csr_matrix((cupy.ascontiguousarray(data), indices, indptr), shape=shape)
    matrix.has_canonical_format = True  # or each product would check, and wait for the answer
    return matrix


def _count(size: int, model: Array) -> Array:
    return namespace(model).arange(size, device=model.device)


class Csr:
    """Compressed rows with sorted, distinct columns.

    The row pointers are on the host as well, so that picking rows waits for no result.
    """

    def __init__(self, data: Array, indices: Array, indptr: Index, width: int, on: Device) -> None:
        self.shape = (len(indptr) - 1, width)
        kind = "int32" if max(*self.shape, indptr[-1]) < 2**31 else "int64"
        self.data, self.indices = data, on.xp.astype(indices, getattr(on.xp, kind), copy=False)
        self.indptr, self.pointers, self.on = indptr, on.upload(indptr.astype(kind)), on

    @classmethod
    def of(
        cls, row: Array, column: Array, data: Array, shape: tuple[int, int], on: Device
    ) -> "Csr":
        """The matrix of these entries; repeated ones add up."""
        xp, (n, p) = on.xp, shape
        key, data = xp.astype(row, xp.int64) * p + column, xp.astype(data, xp.float64, copy=False)
        if not xp.all(key[1:] > key[:-1]):
            order = xp.argsort(key, stable=False)
            key, data = key[order], data[order]
            if not xp.all(fresh := key[1:] > key[:-1]):
                # Row i of this matrix holds the i-th run of equal keys.
                starts = np.concatenate([[0], to_host(xp.nonzero(fresh)[0]) + 1, [len(key)]])
                runs = cls(data, _count(len(key), key), starts, len(key), on)
                key, data = key[runs.pointers[:-1]], runs @ xp.ones_like(data)
        indptr = to_host(xp.searchsorted(key, _count(n + 1, key) * p)).astype(np.intp)
        return cls(data, key % max(p, 1), indptr, p, on)

    def rows(self) -> Array:
        """The row of each entry."""
        position = _count(len(self.data), self.data)
        return self.on.xp.searchsorted(self.pointers[1:], position, side="right")

    @cached_property
    def T(self) -> "Csr":
        """The transpose, stored too: the libraries' transposed products are far slower."""
        return Csr.of(self.indices, self.rows(), self.data, self.shape[::-1], self.on)

    def pick(self, index: Index, chosen: Array) -> tuple[Array, Array, Array]:
        """The `entries` of the rows `index`, numbered anew. `chosen` is the same, on the device."""
        xp, stops = self.on.xp, self.pointers[1:][chosen]
        ends = xp.cumulative_sum(xp.astype(stops - self.pointers[chosen], xp.int64))
        position = _count(int((self.indptr[index + 1] - self.indptr[index]).sum()), self.data)
        row = xp.searchsorted(ends, position, side="right")
        position += (stops - ends)[row]
        return row, self.indices[position], self.data[position]

    def take(self, index: Index) -> "Csr":
        """A copy of the chosen rows."""
        indptr = np.append(0, np.cumsum(self.indptr[index + 1] - self.indptr[index]))
        _, column, data = self.pick(index, self.on.upload(index))
        return Csr(data, column, indptr, self.shape[1], self.on)

    @cached_property
    def tame(self) -> bool:
        """Whether a weight of zero cancels any of the entries, and any of their squares."""
        return bool(self.on.xp.all(self.on.xp.abs(self.data) < HUGE))

    @cached_property
    def squared(self) -> "Csr":
        """The squares of the entries."""
        return Csr(self.data**2, self.indices, self.indptr, self.shape[1], self.on)

    @cached_property
    def _own(self) -> Any:
        """Built once, since CuPy's constructor waits for the device."""
        return _matrix(self.data, self.indices, self.pointers, self.shape)

    def __matmul__(self, dense: Array) -> Array:
        if not len(self.data):
            shape = (self.shape[0], *dense.shape[1:])
            return self.on.xp.zeros(shape, dtype=dense.dtype, device=dense.device)
        return self._own @ dense


class Filled(NamedTuple):
    """Columns of a large mean, centred entry by entry. They are nearly full, so it costs little."""

    index: Array
    values: Array
    #: For every column, 0 if it is one of these and else 1.
    others: Array


class DeviceSparse(Design):
    """Some distinct rows of a `Csr`, less `centre`, which is subtracted after each product.

    Products take all the rows, and give those that are left out a weight of zero.
    """

    device: Device

    def __init__(
        self,
        X: Csr,
        kept: Index | None = None,
        centre: Floats | None = None,
        large_mean: Mask | None = None,
    ) -> None:
        self.X, self.device, self.kept, self.large_mean = X, X.on, kept, large_mean
        sizes, p = np.diff(X.indptr)[slice(None) if kept is None else kept], X.shape[1]
        self.shape, self.size = (len(sizes), p), int(sizes.sum())
        self.centre = np.zeros(p) if centre is None else centre
        self._centre, self._filled = self.asarray(self.centre), None
        self._kept = None if kept is None else self.asarray(kept)
        if large_mean is not None and len(index := np.flatnonzero(large_mean)):
            values = self.device.xp.concat([part for _, part in self.columns(index)])
            self._filled = Filled(self.asarray(index), values, self.asarray(1.0 - large_mean))

    @classmethod
    def of(cls, X: Any) -> "DeviceSparse":
        """Convert a sparse matrix of any format, on its own device."""
        device, shape = Device(X), (int(X.shape[0]), int(X.shape[1]))
        row, column, data = entries(X)
        _check_indices(row, column, shape)
        return cls(Csr.of(row, column, data, shape, device))

    def _on_all_rows(self, values: Array, rest: float = 0) -> Array:
        if self._kept is None:
            return values
        shape = (self.X.shape[0], *values.shape[1:])
        whole = self.device.xp.full(shape, rest, dtype=values.dtype, device=values.device)
        whole[self._kept] = values
        return whole

    def matvec(self, w: Floats) -> Array:
        columns, filled, dense = self.asarray(w.T), self._filled, 0.0
        if filled is not None:
            dense = filled.values @ columns[filled.index]
            columns = columns * (filled.others if w.ndim == 1 else filled.others[:, None])
        z = self.X @ columns
        return (z if self._kept is None else z[self._kept]) + (dense - self._centre @ columns)

    def rmatvec(self, r: Array) -> Array:
        total, raw = self.device.xp.sum(r, axis=0), self.X.T @ self._on_all_rows(r)
        left, raw, total = (r, raw, total) if r.ndim == 1 else (r.T, raw.T, total[:, None])
        products = raw - total * self._centre
        if self._filled is not None:
            products[..., self._filled.index] = left @ self._filled.values
        return products

    def moments(self, d: Array) -> tuple[Array, Array]:
        first, total = self.rmatvec(d), self.device.xp.sum(d)
        raw = self.X.T.squared @ self._on_all_rows(d)
        second = clip(raw - self._centre * (2 * first + total * self._centre), 0.0, None)
        if self._filled is not None:
            second[self._filled.index] = d @ self._filled.values**2
        return first, second

    def columns(self, index: Index) -> Iterator[tuple[slice, Array]]:
        (n, p), xp, chosen = self.shape, self.device.xp, self.device.columns(index)
        column, row, data = self.X.T.pick(index % p, chosen % p)
        if self._kept is not None:
            row = self._on_all_rows(_count(n, data), -1)[row]
        is_one, centre = chosen == p, self._centre[chosen % p]
        for rows in slices(n, PART // len(index)) or [slice(0, 0)]:
            # The entries of other rows go to a spare one: picking them out would wait for a count.
            length = rows.stop - rows.start
            inside = (row >= rows.start) & (row < rows.stop)
            out = xp.zeros((length + 1, len(index)), dtype=data.dtype, device=data.device)
            out[xp.where(inside, row - rows.start, length), column] = data
            yield rows, xp.where(is_one, 1.0, out[:length] - centre)

    def take_rows(self, rows: Index) -> "DeviceSparse":
        X, rows = self.X, rows if self.kept is None else self.kept[rows]
        if len(rows) >= FEW_ROWS * X.shape[0] and (rows[1:] > rows[:-1]).all() and X.tame:
            return DeviceSparse(X, rows, self.centre, self.large_mean)
        return DeviceSparse(X.take(rows), None, self.centre, self.large_mean)

    def centred(self, centre: Floats, large_mean: Mask) -> "DeviceSparse":
        return DeviceSparse(self.X, self.kept, centre, large_mean)
