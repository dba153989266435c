"""NumPy arrays. Kernels centre and widen each value as they read it, so X is never copied."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proxfit.arrays import Floats, Index, Mask, frozen
from proxfit.backends.design import BLOCK, Design, slices
from proxfit.jit import kernel


class Dense(Design):
    """Rows `start:stop` of a contiguous float32 or float64 array, less `centre`."""

    def __init__(
        self, X: NDArray[Any], centre: Floats | None = None, start: int = 0, stop: int | None = None
    ) -> None:
        stop = len(X) if stop is None else stop
        self.X, self.start, self.stop = X, start, stop
        self.centre = np.zeros(X.shape[1]) if centre is None else centre
        self.shape = (stop - start, X.shape[1])
        self.size = self.shape[0] * self.shape[1]
        # Kernels see C order only: a Fortran-ordered X is passed as its transpose.
        by_row = X.flags.c_contiguous
        self._view = (frozen(X if by_row else X.T), by_row, self.centre)

    @classmethod
    def of(cls, X: NDArray[Any]) -> "Dense":
        """Wrap any real array; only other types than float, and strided views, are copied."""
        if X.dtype not in (np.float32, np.float64):
            X = X.astype(np.float32 if X.dtype.itemsize <= 2 else np.float64)
        return cls(X if X.flags.forc and X.flags.aligned else np.array(X, order="C"))

    def matvec(self, w: Floats) -> Floats:
        if w.ndim == 2:
            used = np.flatnonzero(w.any(axis=0))
            return np.concatenate([part @ w[:, used].T for _, part in self.columns(used)])
        z = np.zeros(self.shape[0])
        _products(*self._view, self.start, np.array(w), z)
        return z

    def rmatvec(self, r: Floats) -> Floats:
        if r.ndim == 2:
            parts = self.columns(np.arange(self.shape[1]))
            return np.asarray(sum(r[rows].T @ part for rows, part in parts))
        return self._sums(r, r, 0.0)[0]

    def rmatvec_pair(self, r: Floats, d: Floats) -> tuple[Floats, Floats]:
        return self._sums(r, d, 0.0)

    def moments(self, d: Floats) -> tuple[Floats, Floats]:
        return self._sums(d, d, 1.0)

    def _sums(self, r: Floats, d: Floats, square: float) -> tuple[Floats, Floats]:
        first, second = np.zeros(self.shape[1]), np.zeros(self.shape[1])
        _sums(*self._view, self.start, r, d, square, first, second)
        return first, second

    def columns(self, index: Index) -> Iterator[tuple[slice, Floats]]:
        for rows in slices(self.shape[0], max(BLOCK // 4 // max(len(index), 1), 1024)):
            yield rows, self._gather(rows, index)

    def _gather(self, rows: slice, index: Index) -> Floats:
        by_row, shape = self._view[1], (rows.stop - rows.start, len(index))
        out = np.empty(shape if by_row else shape[::-1])
        _gather(*self._view, self.start + rows.start, index, out)
        return out if by_row else out.T

    def take_rows(self, rows: Index) -> "Dense":
        return Dense(np.ascontiguousarray(self.X[self.start + rows]), self.centre)

    def take_columns(self, index: Index) -> "Dense":
        return Dense(self._gather(slice(0, self.shape[0]), index))

    def centred(self, centre: Floats, far: Mask) -> "Dense":
        return Dense(self.X, centre, self.start, self.stop)

    def pivot(self, row: int) -> Floats:
        return np.array(self.X[self.start + row], dtype=np.float64)

    def split(self) -> list[tuple[slice, Design]]:
        n, p = self.shape
        return [
            (rows, Dense(self.X, self.centre, self.start + rows.start, self.start + rows.stop))
            for rows in slices(n, min(max(BLOCK // max(p, 1), 256), 2**14))
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Dense, (self.X, self.centre, self.start, self.stop)


@kernel
def _products(A: Any, by_row: bool, centre: Floats, start: int, w: Floats, z: Floats) -> None:
    n, p = len(z), len(w)
    used, count = np.empty(p, np.uint64), 0
    for j in range(p):
        if w[j] != 0:
            used[count] = j
            count += 1
    if not by_row:
        for k in range(count):
            column, c, wj = A[used[k], start : start + n], centre[used[k]], w[used[k]]
            for i in range(n):
                z[i] += (column[i] - c) * wj
    elif 8 * count < p:
        for i in range(n):
            row, total = A[start + i], 0.0
            for k in range(count):
                total += (row[used[k]] - centre[used[k]]) * w[used[k]]
            z[i] = total
    else:
        for i in range(n):
            row, total = A[start + i], 0.0
            for j in range(p):
                total += (row[j] - centre[j]) * w[j]
            z[i] = total


@kernel
def _sums(
    A: Any,
    by_row: bool,
    centre: Floats,
    start: int,
    r: Floats,
    d: Floats,
    square: float,
    first: Floats,
    second: Floats,
) -> None:
    """`first = X^T r`, and `second = X^T d`, with X squared if `square` is 1 rather than 0."""
    n, p, plain = len(r), len(centre), 1.0 - square
    if not by_row:
        for j in range(p):
            column, c, a, b = A[j, start : start + n], centre[j], 0.0, 0.0
            for i in range(n):
                x = column[i] - c
                a += r[i] * x
                b += d[i] * x * (square * x + plain)
            first[j], second[j] = a, b
        return
    # Two rows at a time halve the traffic on the sums. An odd row pairs with itself at weight 0.
    for i in range(0, n, 2):
        k = min(i + 1, n - 1)
        upper, lower = A[start + i], A[start + k]
        r0, d0, r1, d1 = r[i], d[i], r[k] * (k - i), d[k] * (k - i)
        for j in range(p):
            x0, x1 = upper[j] - centre[j], lower[j] - centre[j]
            first[j] += r0 * x0 + r1 * x1
            second[j] += d0 * x0 * (square * x0 + plain) + d1 * x1 * (square * x1 + plain)


@kernel
def _gather(A: Any, by_row: bool, centre: Floats, start: int, index: Index, out: Floats) -> None:
    p = len(centre)
    if by_row:
        for i in range(out.shape[0]):
            row, target = A[start + i], out[i]
            for k in range(len(index)):
                j = np.uint64(index[k])
                target[k] = row[j] - centre[j] if index[k] < p else 1.0
    else:
        for k in range(len(index)):
            target = out[k]
            if index[k] < p:
                column, c = A[index[k], start : start + len(target)], centre[index[k]]
                for i in range(len(target)):
                    target[i] = column[i] - c
            else:
                for i in range(len(target)):
                    target[i] = 1.0
