"""SciPy sparse matrices, kept as CSR or CSC as they came, and centred implicitly."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from proxfit._utils.native import LANES, aligned
from proxfit._utils.threads import threads
from proxfit.arrays import Floats, Index, Mask, frozen
from proxfit.backends import sparse_kernels as kernels
from proxfit.backends.design import BLOCK, Design, slices
from proxfit.backends.sparse_kernels import SparseMatrix
from proxfit.backends.views import Held, Storage

#: The rows' Gram matrix may take this many products for each value, as a fit without it would.
MOST_PAIRS = 64
_NO_PLACES = np.empty((0, 0), dtype=np.intp)


class Sparse(Design):
    """Rows `start:stop` of a float64 CSR or CSC array without repeated entries, less `centre`."""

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
        arrays = frozen(X.data), _unsigned(X.indices), _unsigned(indptr)
        self._view = SparseMatrix(*arrays, self._by_row, self.centre, _NO_PLACES)
        self._uncentred = X
        self._counts: NDArray[np.uint32] | None = None

    @classmethod
    def of(cls, X: Any) -> "Sparse":
        """Wrap any sparse matrix, sharing its arrays where they are usable as they are."""
        X = X.astype(np.float64, copy=False)  # first, so that repeated entries add up exactly
        X = sp.csc_array(X) if X.format == "csc" else sp.csr_array(X)
        design = cls(X)
        (indices, indptr), width = design._view[1:3], X.shape[1 if design._by_row else 0]

        def look(run: Sequence[slice]) -> int:
            lines = indptr[run[0].start : run[-1].stop + 1]
            return kernels.fault(indices, lines, np.zeros(width, np.uint32))

        count = max(len(indptr) - 1, 1)
        fault = max(threads.map(look, slices(count, -(-count // (1 + len(indices) // BLOCK)))))
        if fault == kernels.OUT_OF_RANGE:
            raise ValueError("X is not a valid sparse matrix: an index lies outside its shape")
        if fault == kernels.REPEATED:
            X = X.copy()
            X.has_canonical_format = False
            X.sum_duplicates()
            return cls(X)
        return design

    def matvec(self, w: Floats) -> Floats:
        W = np.array(np.atleast_2d(w), order="C")
        z = np.empty((len(W), self.shape[0]))
        self._view.multiply(W, 0, self.shape[0], z, self._scratch(len(W)))
        return z.T if w.ndim == 2 else z[0]

    def rmatvec(self, r: Floats) -> Floats:
        R = np.require(np.atleast_2d(r.T), np.float64, ["C", "W"])
        sums = np.zeros((len(R), self.shape[1]))
        self._view.add_transposed(R, 0, self.shape[0], sums, self._scratch(len(R)))
        return sums if r.ndim == 2 else sums[0]

    def _scratch(self, classes: int) -> Floats:
        return aligned((self.view().scratch,)) if classes > 1 else np.empty(0)

    def moments(self, d: Floats) -> tuple[Floats, Floats]:
        return self.moments_and_rmatvec(d, d)[:2]

    def moments_and_rmatvec(self, d: Floats, r: Floats) -> tuple[Floats, Floats, Floats]:
        out = np.zeros((self.shape[1], 3))
        kernels.moments(self._view, r, d, out.ravel())
        products, raw, squares = out.T
        first = raw - d.sum() * self.centre
        second = np.maximum(squares - self.centre * (raw + first), 0.0)
        return first, second, products - r.sum() * self.centre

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

    def gram(self, index: Index, d: Floats) -> Floats:
        if self._by_row and 0 < 2 * np.count_nonzero(d) < len(d):
            return self.take_rows(np.flatnonzero(d)).gram(index, d[d != 0])
        if len(index) <= 64:
            return np.asarray(super().gram(index, d))
        stored = index < self.shape[1]  # the column of ones is an empty one less a centre of -1
        A = self._matrix()[:, index * stored] @ sp.diags_array(stored * 1.0)
        if 10 * A.nnz > A.shape[0] * A.shape[1]:  # BLAS on the filled columns is faster
            return np.asarray(super().gram(index, d))
        centre, sums = np.append(self.centre, -1.0)[index], d @ A
        gram = (A.T @ (A * d[:, None])).todense()
        gram -= np.outer(sums, centre) + np.outer(centre, sums - d.sum() * centre)
        return np.asarray(gram)

    def row_gram(self, weights: Floats) -> Floats | None:
        if np.square(self.column_sizes()).sum() > MOST_PAIRS * self.size:
            return None
        X, shift = self._matrix(), weights * self.centre
        sums = X @ shift - self.centre @ shift / 2
        return np.asarray(((X * weights) @ X.T).toarray() - sums - sums[:, None])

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
        if not self._by_row:
            whole = len(index) == self.shape[1]
            return Sparse(self.X if whole else self.X[:, index], self.centre[index])
        # SciPy would pick the columns and then transpose them, on one thread, at thrice the cost.
        place = np.full(self.shape[1], len(index), dtype=np.uint32)
        place[index] = np.arange(len(index))
        blocks = self.split()
        counts = np.zeros((len(blocks), len(index) + 1), dtype=np.int64)
        counts[:, :-1] = self._block_counts()[:, index]
        indptr = np.append(0, np.cumsum(counts[:, :-1].sum(axis=0)))
        cursors = indptr + np.cumsum(counts, axis=0) - counts
        kind = self.X.indices.dtype
        data, indices = np.empty(indptr[-1]), np.empty(indptr[-1], dtype=kind)

        def fill(run: Sequence[int]) -> None:
            wanted = np.empty(len(place) + 1, np.uint64)
            for b in run:
                rows, block = blocks[b]
                kernels.transpose(block._view, place, cursors[b], rows.start, data, indices, wanted)

        threads.map(fill, range(len(blocks)))
        X = sp.csc_array((data, indices, indptr.astype(kind)), (self.shape[0], len(index)))
        return Sparse(X, self.centre[index])

    def _block_counts(self) -> NDArray[np.uint32]:
        """How many values each block of rows has in each column."""
        if self._counts is not None:  # `cached_property` holds a lock, which a fork leaves locked
            return self._counts
        blocks = self.split()
        counts = np.zeros((len(blocks), self.shape[1]), dtype=np.uint32)

        def count(run: Sequence[int]) -> None:
            for b in run:
                kernels.count(blocks[b][1]._view, counts[b])

        threads.map(count, range(len(blocks)))
        self._counts = counts
        return counts

    def centred(self, centre: Floats, large_mean: Mask) -> "Sparse":
        X, n = self._uncentred, self.X.shape[0]
        if large_mean.any():  # such columns are nearly full already, so filling them costs little
            X = X - (sp.csr_array(np.ones((n, 1))) @ sp.csr_array((centre * large_mean)[None]))
        design = Sparse(X, centre * ~large_mean, self.start, self.stop)
        design._uncentred = self._uncentred
        return design

    def split(self) -> list[tuple[slice, Any]]:
        n, p = self.shape
        if not self._by_row:
            return super().split()
        # Each block writes sums for all p columns, so it must hold many more values than that.
        count = max(self.size // max(BLOCK // 2, 16 * p), 1)
        return [
            (rows, Sparse(self.X, self.centre, self.start + rows.start, self.start + rows.stop))
            for rows in slices(n, -(-n // count))
        ]

    def view(self) -> Held:
        return Held(self._view, self.shape[1], 0, (self.shape[self._by_row] + 2) * LANES)

    def storage(self, scales: Floats, brief: bool = False) -> Storage:
        from proxfit.backends.storage import for_sparse

        return for_sparse(self, brief)

    def column_sizes(self) -> Index:
        """How many values each column stores."""
        if not self._by_row:
            return np.diff(self.X.indptr).astype(np.intp)
        return self._block_counts().sum(axis=0, dtype=np.intp)


def _unsigned(index: Any) -> Any:
    """Unsigned indices spare the kernels a test for negative ones at every access."""
    return frozen(np.ascontiguousarray(index).view(f"u{index.itemsize}"))
