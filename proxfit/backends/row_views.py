"""X one row at a time and in any order, as stochastic solvers read it.

Both views have `dot(i, w)`, a row's product with `w`, and `add(i, factor, g)`, which adds a
multiple of the row to `g`. They leave `implicit` for the caller to take from each row, as it would
fill a sparse one. `fetch(i)` asks for a row ahead of its use, so that several can be on their way.
`item(i, k)` is a column and its value, for each `k` in the range `span(i)`.
"""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.native import LINE, prefetch
from proxfit._utils.records import record
from proxfit.arrays import Floats, frozen
from proxfit.backends.dense import Dense
from proxfit.backends.design import Design
from proxfit.backends.sparse import Sparse

#: The bytes of a dense row, or the values of a sparse one, after which the processor takes over.
FETCHED = 512


@record
class DenseRows(NamedTuple):
    """The rows of a C-ordered array, less `centre`."""

    A: Any
    centre: Floats
    implicit: Floats

    def fetch(self, i: int) -> None:
        row = self.A[i]
        for byte in range(0, min(row.size * row.itemsize, FETCHED) + LINE - 1, LINE):
            prefetch(row, byte)

    def dot(self, i: int, w: Floats) -> float:
        row, centre, product = self.A[i], self.centre, 0.0
        for j in range(len(centre)):
            product += (row[j] - centre[j]) * w[j]
        return product

    def add(self, i: int, factor: float, g: Floats) -> None:
        row, centre = self.A[i], self.centre
        for j in range(len(centre)):
            g[j] += factor * (row[j] - centre[j])

    def span(self, i: int) -> tuple[Any, Any]:
        return np.uint64(0), np.uint64(len(self.centre))

    def item(self, i: int, k: int) -> tuple[Any, float]:
        return k, self.A[np.uint64(i), k] - self.centre[k]


@record
class SparseRows(NamedTuple):
    """The rows of a CSR matrix."""

    data: Floats
    indices: Any
    indptr: Any
    implicit: Floats

    def fetch(self, i: int) -> None:
        first, last = np.intp(self.indptr[i]), np.intp(self.indptr[i + 1])
        for k in range(first, min(last, first + FETCHED) + LINE // 8 - 1, LINE // 8):
            prefetch(self.data, k * self.data.itemsize)
            prefetch(self.indices, k * self.indices.itemsize)

    def dot(self, i: int, w: Floats) -> float:
        data, indices, product = self.data, self.indices, 0.0
        for k in range(self.indptr[i], self.indptr[i + 1]):
            product += data[k] * w[indices[k]]
        return product

    def add(self, i: int, factor: float, g: Floats) -> None:
        data, indices = self.data, self.indices
        for k in range(self.indptr[i], self.indptr[i + 1]):
            g[indices[k]] += factor * data[k]

    def span(self, i: int) -> tuple[Any, Any]:
        return np.uint64(self.indptr[i]), np.uint64(self.indptr[i + 1])

    def item(self, i: int, k: int) -> tuple[Any, float]:
        return np.uint64(self.indices[k]), self.data[k]


def in_place(design: Design) -> DenseRows | SparseRows | None:
    """`by_rows`, unless that needs a copy."""
    stored = isinstance(design, Dense | Sparse) and design.view().view.by_row
    return by_rows(design) if stored else None


def by_rows(design: Design) -> DenseRows | SparseRows:
    """The rows of a design that has a `view`. One that is stored by columns is copied."""
    if isinstance(design, Dense):
        A = np.ascontiguousarray(design.X[design.start : design.stop])
        return DenseRows(frozen(A), design.centre, np.empty(0))
    assert isinstance(design, Sparse)
    rows = Sparse(design.X.tocsr(), design.centre, design.start, design.stop).view().view
    return SparseRows(rows.data, rows.indices, rows.indptr, rows.centre)
