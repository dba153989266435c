"""NumPy arrays. Kernels centre and widen each value as they read it, so X is never copied."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proxfit._utils.native import aligned
from proxfit._utils.threads import threads
from proxfit.arrays import Floats, Index, Mask, frozen
from proxfit.backends import dense_kernels as kernels
from proxfit.backends.dense_kernels import DenseMatrix
from proxfit.backends.design import BLOCK, Design, slices
from proxfit.backends.views import Held, Storage

#: Values that a core's own cache holds with room to spare.
TILE = 2**15
#: For the rows' Gram matrix: the columns taken at a time, and the products that are worth a thread.
CHUNK, SHARED_PAIRS = 272, 2**25


class Dense(Design):
    """Rows `start:stop` of a contiguous float32 or float64 array, less `centre`."""

    def __init__(
        self,
        X: NDArray[Any],
        centre: Floats | None = None,
        start: int = 0,
        stop: int | None = None,
        near: bool = False,
    ) -> None:
        stop = len(X) if stop is None else stop
        self.X, self.start, self.stop = X, start, stop
        #: Whether no column is far from zero, so that BLAS may multiply first and centre after.
        self.near = near or centre is None
        self.centre = np.zeros(X.shape[1]) if centre is None else centre
        self.shape = (stop - start, X.shape[1])
        self.size = self.shape[0] * self.shape[1]
        # Kernels see C order only: a Fortran-ordered X is passed as its transpose.
        by_row = not X.flags.f_contiguous
        blas = self.near and X.dtype == np.float64
        self._view = DenseMatrix(frozen(X if by_row else X.T), by_row, self.centre, start, blas)

    @classmethod
    def of(cls, X: NDArray[Any]) -> "Dense":
        """Wrap any real array; only other types than float, and strided views, are copied."""
        if X.dtype not in (np.float32, np.float64):
            X = X.astype(np.float32 if X.dtype.itemsize <= 2 else np.float64)
        return cls(X if X.flags.forc and X.flags.aligned else np.array(X, order="C"))

    def matvec(self, w: Floats) -> Floats:
        n, p = self.shape
        if w.ndim == 2 or (self.size > TILE and 16 * np.count_nonzero(w) < p):
            used = np.flatnonzero(np.atleast_2d(w).any(axis=0))
            return np.concatenate([part @ w[..., used].T for _, part in self.columns(used)])
        z = np.empty((1, n))
        self._view.multiply(np.array(w[None]), 0, n, z, z[0])
        return z[0]

    def rmatvec(self, r: Floats) -> Floats:
        R = np.array(r.T, np.float64, order="C", ndmin=2)
        if self._view.near and (r.ndim == 1 or not self._view.by_row):
            sums = r.T @ self.X[self.start : self.stop]
            kernels.take_centre(R, self.centre, np.atleast_2d(sums))
            return sums
        if r.ndim == 2 and not self._view.by_row:
            parts = self.columns(np.arange(self.shape[1]))
            return np.asarray(sum(r[rows].T @ part for rows, part in parts))
        sums = np.zeros((len(R), self.shape[1]))
        self._view.add_transposed(R, 0, len(r), sums, sums[0])
        return sums if r.ndim == 2 else sums[0]

    def moments(self, d: Floats) -> tuple[Floats, Floats]:
        return self.moments_and_rmatvec(d, d)[:2]

    def moments_and_rmatvec(self, d: Floats, r: Floats) -> tuple[Floats, Floats, Floats]:
        products, first, second = np.zeros((3, self.shape[1]))
        kernels.sums(self._view, 0, r, products, d, first, second)
        return first, second, products

    def columns(self, index: Index) -> Iterator[tuple[slice, Floats]]:
        for rows in slices(self.shape[0], max(BLOCK // 16 // max(len(index), 1), 1024)):
            out = np.empty((len(index), rows.stop - rows.start))
            kernels.copy_columns(self._view, index, rows.start, rows.stop, out, 0)
            yield rows, out.T

    def row_gram(self, weights: Floats) -> Floats:
        (n, p), roots = self.shape, np.sqrt(weights)

        def some(run: Sequence[slice]) -> Floats:
            gram, first, end = np.zeros((n, n)), run[0].start, run[-1].stop
            kernels.row_gram(self._view, first, roots[first:end], aligned((n, CHUNK)), gram)
            return gram

        return reduce(np.add, threads.map(some, slices(p, max(SHARED_PAIRS // n**2, CHUNK))))

    def take_rows(self, rows: Index) -> "Dense":
        # `take` is the faster, but would first copy all of an X that is not in C order.
        rows = self.start + rows
        X = self.X.take(rows, axis=0) if self._view.by_row else self.X[rows]
        return Dense(X, self.centre, near=self.near)

    def copy_columns(self, index: Index, out: Floats) -> None:
        """Write the columns `index`, centred, to the rows of `out`."""

        def copy(run: Sequence[slice]) -> None:
            start, stop = run[0].start, run[-1].stop
            kernels.copy_columns(self._view, index, start, stop, out, start)

        threads.map(copy, slices(self.shape[0], max(BLOCK // 2 // max(len(index), 1), 8)))

    def view(self) -> Held:
        # Short runs of a column would come from memory one cache line at a time.
        least = 64 if self._view.by_row else 1024
        return Held(self._view, self.shape[1], max(min(TILE // max(self.shape[1], 1), 2048), least))

    def storage(self, scales: Floats, brief: bool = False) -> Storage:
        from proxfit.backends.storage import for_dense

        return for_dense(self, scales, brief)

    def centred(self, centre: Floats, large_mean: Mask) -> "Dense":
        return Dense(self.X, centre, self.start, self.stop, not large_mean.any())

    def pivot(self, row: int) -> Floats:
        return np.array(self.X[self.start + row], dtype=np.float64)

    def split(self) -> list[tuple[slice, Design]]:
        n, p = self.shape
        return [
            (rows, self._view_of(rows))
            for rows in slices(n, min(max(BLOCK // max(p, 1), 256), 2**16))
        ]

    def _view_of(self, rows: slice) -> "Dense":
        return Dense(
            self.X, self.centre, self.start + rows.start, self.start + rows.stop, self.near
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Dense, (self.X, self.centre, self.start, self.stop, self.near)
