"""SciPy sparse matrices, kept as CSR or CSC as they came, and centred implicitly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from proxfit.arrays import Floats, Index, Mask, frozen
from proxfit.backends.design import BLOCK, Compressed, Design, slices
from proxfit.jit import kernel


class Sparse(Design):
    """Rows `start:stop` of a float64 CSR or CSC array without repeated entries, less `centre`."""

    descends = True

    def __init__(
        self, X: Any, centre: Floats | None = None, start: int = 0, stop: int | None = None
    ) -> None:
        stop = X.shape[0] if stop is None else stop
        self.X, self.start, self.stop = X, start, stop
        self.centre = np.zeros(X.shape[1]) if centre is None else centre
        self.shape = (stop - start, X.shape[1])
        self._by_row = X.format == "csr"
        indptr = X.indptr[start : stop + 1] if self._by_row else X.indptr
        self.size = int(indptr[-1] - indptr[0])
        self._arrays = (frozen(X.data), _unsigned(X.indices), _unsigned(indptr))
        self._uncentred = X

    @classmethod
    def of(cls, X: Any) -> "Sparse":
        """Wrap any sparse matrix, sharing its arrays where they are usable as they are."""
        X = X.astype(np.float64, copy=False)  # first, so that repeated entries add up exactly
        X = sp.csc_array(X) if X.format == "csc" else sp.csr_array(X)
        design = cls(X)
        fault = _fault(*design._arrays[1:], X.shape[1] if design._by_row else X.shape[0])
        if fault == _OUT_OF_RANGE:
            raise ValueError("X is not a valid sparse matrix: an index lies outside its shape")
        if fault == _REPEATED:
            X = X.copy()
            X.has_canonical_format = False
            X.sum_duplicates()
            return cls(X)
        return design

    def matvec(self, w: Floats) -> Floats:
        if w.ndim == 2:
            return np.stack([self.matvec(row) for row in w], axis=1)
        w = np.array(w)
        z = np.full(self.shape[0], -(self.centre @ w))
        if w.any():
            _products(*self._arrays, self._by_row, w, z)
        return z

    def rmatvec(self, r: Floats) -> Floats:
        if r.ndim == 2:
            r = np.ascontiguousarray(r.T)
            pairs = [self.rmatvec_pair(r[k], r[(k + 1) % len(r)]) for k in range(0, len(r), 2)]
            return np.concatenate(pairs)[: len(r)]
        return self.rmatvec_pair(r, r)[0]

    def rmatvec_pair(self, r: Floats, d: Floats) -> tuple[Floats, Floats]:
        first, second = self._sums(r, d, 0.0)
        return first - r.sum() * self.centre, second - d.sum() * self.centre

    def moments(self, d: Floats) -> tuple[Floats, Floats]:
        raw, squares = self._sums(d, d, 1.0)
        first = raw - d.sum() * self.centre
        return first, np.maximum(squares - self.centre * (raw + first), 0.0)

    def _sums(self, r: Floats, d: Floats, square: float) -> Floats:
        out = np.zeros((self.shape[1], 2))
        _sums(*self._arrays, self._by_row, r, d, square, out)
        return out.T

    def columns(self, index: Index) -> Iterator[tuple[slice, Floats]]:
        ones = index == self.shape[1]
        stored = np.where(ones, 0, index)
        chosen = self._matrix()[:, stored].tocsr()
        for rows in slices(self.shape[0], max(BLOCK // 4 // len(index), 256)):
            part = chosen[rows].tocoo()
            out = np.tile(-self.centre[stored], (part.shape[0], 1))
            out[part.row, part.col] += part.data
            out[:, ones] = 1.0
            yield rows, out

    def _matrix(self) -> Any:
        return self.X if self.shape == self.X.shape else self.X[self.start : self.stop]

    def take_rows(self, rows: Index) -> "Sparse":
        if not self._by_row:
            # Picking rows out of CSC reads all of it, and mini-batches do so again and again.
            if not hasattr(self, "_csr"):
                self._csr = Sparse(self.X.tocsr(), self.centre)
            return self._csr.take_rows(rows)
        return Sparse(self.X[self.start + rows], self.centre)

    def take_columns(self, index: Index) -> "Sparse":
        X = self._matrix()
        return Sparse((X if len(index) == X.shape[1] else X[:, index]).tocsc(), self.centre[index])

    def centred(self, centre: Floats, far: Mask) -> "Sparse":
        X, n = self._uncentred, self.X.shape[0]
        if far.any():  # such columns are nearly full already, so filling them costs little
            X = X - (sp.csr_array(np.ones((n, 1))) @ sp.csr_array((centre * far)[None]))
        design = Sparse(X, centre * ~far, self.start, self.stop)
        design._uncentred = self._uncentred
        return design

    def split(self) -> list[tuple[slice, Design]]:
        n, p = self.shape
        if not self._by_row:
            return super().split()
        # Each block writes sums for all p columns, so it must hold many more values than that.
        count = max(self.size // max(BLOCK // 2, 16 * p), 1)
        return [
            (rows, Sparse(self.X, self.centre, self.start + rows.start, self.start + rows.stop))
            for rows in slices(n, -(-n // count))
        ]

    def compressed(self) -> Compressed:
        return Compressed(*self._arrays, self.centre)


def _unsigned(index: Any) -> Any:
    """Unsigned indices spare the kernels a test for negative ones at every access."""
    return frozen(np.ascontiguousarray(index).view(f"u{index.itemsize}"))


_REPEATED, _OUT_OF_RANGE = 1, 2


@kernel
def _fault(indices: Any, indptr: Any, width: int) -> int:
    """Look for repeated and impossible entries. Unsorted ones do no harm."""
    seen, fault = np.zeros(width, np.uint32), 0
    for i in range(len(indptr) - 1):
        if indptr[i + 1] > len(indices):
            return _OUT_OF_RANGE
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] >= width:
                return _OUT_OF_RANGE
            if seen[indices[k]] == i + 1:
                fault = _REPEATED
            seen[indices[k]] = i + 1
    return fault


@kernel
def _products(data: Floats, indices: Any, indptr: Any, by_row: bool, w: Floats, z: Floats) -> None:
    for i in range(len(indptr) - 1):
        if by_row:
            total = 0.0
            for k in range(indptr[i], indptr[i + 1]):
                total += data[k] * w[indices[k]]
            z[i] += total
        elif w[i] != 0:
            wi = w[i]
            for k in range(indptr[i], indptr[i + 1]):
                z[indices[k]] += data[k] * wi


@kernel
def _sums(
    data: Floats,
    indices: Any,
    indptr: Any,
    by_row: bool,
    r: Floats,
    d: Floats,
    square: float,
    out: Floats,
) -> None:
    """`X^T r` and `X^T d` side by side, the latter with X squared if `square` is 1 and not 0."""
    plain = 1.0 - square
    for i in range(len(indptr) - 1):
        if by_row:
            ri, di = r[i], d[i]
            for k in range(indptr[i], indptr[i + 1]):
                x, j = data[k], indices[k]
                out[j, 0] += ri * x
                out[j, 1] += di * x * (square * x + plain)
        else:
            a, b = 0.0, 0.0
            for k in range(indptr[i], indptr[i + 1]):
                x, j = data[k], indices[k]
                a += r[j] * x
                b += d[j] * x * (square * x + plain)
            out[i, 0], out[i, 1] = a, b
