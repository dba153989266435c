"""Views by columns, whose work is in proportion to the chosen entries."""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import kernel
from proxfit._utils.native import LANES, aligned, fill, total
from proxfit._utils.records import record
from proxfit.arrays import Floats, Index
from proxfit.backends import class_kernels
from proxfit.backends.dense_kernels import dense_gram
from proxfit.backends.sparse_kernels import SparseMatrix
from proxfit.backends.views import Entries, GramMemory, Sample


@record
class DenseColumns(NamedTuple):
    """Centred copies of columns, as the rows of `A`. Four go together, to share each load."""

    A: Floats
    #: The rows of X. `A` may have more columns, so that each of its rows starts on a cache line.
    n: int
    entries: Entries
    #: Whether several classes use so many of the columns that all should take all, two by two.
    together: bool

    @kernel
    def multiply(self, W: Floats, start: int, stop: int, out: Floats, scratch: Floats) -> None:
        A, _, (starts, slots), together = self
        for c in range(len(W)):
            fill(out[c, start:stop], 0.0)
        if together:
            class_kernels.multiply(A, W, start, stop, out)
        for c in range(len(W) - len(W) % 2 if together else 0, len(W)):
            z, last = out[c, start:stop], starts[c + 1] - 2
            j0 = j1 = j2 = j3 = slots[starts[c]]
            w0 = w1 = w2 = w3 = 0.0
            for e in range(starts[c], last + 1):
                if W[c, slots[e]] != 0:
                    j3, j2, j1, j0 = j2, j1, j0, slots[e]
                    w3, w2, w1, w0 = w2, w1, w0, W[c, slots[e]]
                if w3 != 0 or (e == last and w0 != 0):
                    x0, x1 = A[j0, start:stop], A[j1, start:stop]
                    x2, x3 = A[j2, start:stop], A[j3, start:stop]
                    for i in range(len(z)):
                        z[i] += w0 * x0[i] + w1 * x1[i] + w2 * x2[i] + w3 * x3[i]
                    w0 = w1 = w2 = w3 = 0.0

    @kernel
    def add_transposed(self, R: Floats, start: int, stop: int, G: Floats, scratch: Floats) -> None:
        A, _, (starts, slots), together = self
        if together:
            class_kernels.add_transposed(A, R, start, stop, G)
        for c in range(len(R) - len(R) % 2 if together else 0, len(R)):
            r, g, last = R[c, start:stop], G[c], starts[c + 1] - 2
            for e in range(starts[c], last + 1, 4):
                j0, j1 = slots[e], slots[min(e + 1, last)]
                j2, j3 = slots[min(e + 2, last)], slots[min(e + 3, last)]
                x0, x1 = A[j0, start:stop], A[j1, start:stop]
                x2, x3 = A[j2, start:stop], A[j3, start:stop]
                g0 = g1 = g2 = g3 = 0.0
                for i in range(len(r)):
                    g0 += r[i] * x0[i]
                    g1 += r[i] * x1[i]
                    g2 += r[i] * x2[i]
                    g3 += r[i] * x3[i]
                # All are read first, since the last column may fill several places.
                g[j0], g[j1], g[j2], g[j3] = g[j0] + g0, g[j1] + g1, g[j2] + g2, g[j3] + g3

    @kernel
    def gather(self, slots: Index, weights: Floats, rows: Index, factors: Floats, out: Any) -> None:
        n = len(rows)
        together = n > 0 and rows[n - 1] - rows[0] == n - 1
        for k in range(len(slots)):
            column, target, weight = self.A[slots[k]], out[k], weights[k]
            if together:
                column = column[rows[0] :]
                for t in range(n):
                    target[t] = column[t] * weight * factors[t]
            else:
                for t in range(n):
                    target[t] = column[np.uint64(rows[t])] * weight * factors[t]

    @kernel
    def add_squares(self, weights: Floats, out: Floats) -> None:
        """Add each row's squares, under a weight for each slot."""
        for j in range(len(self.A)):
            column, weight = self.A[j], weights[j]
            for i in range(len(out) if weight else 0):
                out[i] += weight * column[i] * column[i]

    def gram(self, entries: Entries, sample: Sample, H: Floats, memory: GramMemory) -> None:
        if class_kernels.pairs_pay(self.A, sample, memory):
            class_kernels.gram(self.A, entries, sample, H, memory)
        else:
            dense_gram(self, entries, sample, H, memory)

    def span(self, slot: int) -> tuple[Any, Any, float]:
        """The first and last `k` of the column's items, and the centre that they still need."""
        return np.uint64(0), np.uint64(self.n), 0.0

    def item(self, slot: int, k: int) -> tuple[Any, float]:
        """A row and its value."""
        return k, self.A[np.uint64(slot), k]


def new_columns(count: int, n: int) -> Floats:
    """Memory for `DenseColumns`. Each gets an odd number of cache lines, so that none collide."""
    return aligned((count, (-(-n // LANES) | 1) * LANES))


@record
class SparseColumns(NamedTuple):
    """A CSC matrix less `centre`. It takes all rows at once."""

    data: Floats
    indices: Any
    indptr: Any
    centre: Floats
    entries: Entries

    @kernel
    def multiply(self, W: Floats, start: int, stop: int, out: Floats, scratch: Floats) -> None:
        data, indices, indptr, centre, (starts, slots) = self
        for c in range(len(W)):
            z, level = out[c], 0.0
            for e in range(starts[c], starts[c + 1] - 1):
                level -= W[c, slots[e]] * centre[slots[e]]
            fill(z, level)
            for e in range(starts[c], starts[c + 1] - 1):
                j = slots[e]
                w = W[c, j]
                if w != 0:
                    for k in range(indptr[j], indptr[j + 1]):
                        z[indices[k]] += w * data[k]

    @kernel
    def add_transposed(self, R: Floats, start: int, stop: int, G: Floats, scratch: Floats) -> None:
        data, indices, indptr, centre, (starts, slots) = self
        for c in range(len(R)):
            r, whole = R[c], total(R[c])
            for e in range(starts[c], starts[c + 1] - 1):
                j, product = slots[e], 0.0
                for k in range(indptr[j], indptr[j + 1]):
                    product += data[k] * r[indices[k]]
                G[c, j] += product - whole * centre[j]

    @kernel
    def gather(self, slots: Index, weights: Floats, rows: Index, factors: Floats, out: Any) -> None:
        """For all the rows."""
        for k in range(len(slots)):
            j, target = slots[k], out[k]
            for t in range(len(rows)):
                target[t] = -self.centre[j] * weights[k] * factors[t]
            for at in range(self.indptr[j], self.indptr[j + 1]):
                target[self.indices[at]] += self.data[at] * weights[k] * factors[self.indices[at]]

    def span(self, slot: int) -> tuple[Any, Any, float]:
        return np.uint64(self.indptr[slot]), np.uint64(self.indptr[slot + 1]), self.centre[slot]

    def item(self, slot: int, k: int) -> tuple[Any, float]:
        return self.indices[k], self.data[k]


@record
class ShortRows(NamedTuple):
    """A matrix held both ways: products go by columns, as loops along short rows mispredict."""

    columns: SparseColumns
    rows: SparseMatrix

    def multiply(self, W: Floats, start: int, stop: int, out: Floats, scratch: Floats) -> None:
        self.columns.multiply(W, start, stop, out, scratch)

    def add_transposed(self, R: Floats, start: int, stop: int, G: Floats, scratch: Floats) -> None:
        self.columns.add_transposed(R, start, stop, G, scratch)

    def gram(self, entries: Entries, sample: Sample, H: Floats, memory: GramMemory) -> None:
        self.rows.gram(entries, sample, H, memory)
