"""Loops over a sparse matrix in place. Its *lines* are its rows if it is CSR, or its columns."""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import generic, internal, kernel
from proxfit._utils.native import (
    LANES,
    LINE,
    add_multiple,
    axpy,
    dot,
    fill,
    load,
    prefetch,
    store,
    total,
)
from proxfit._utils.records import record
from proxfit.arrays import Floats, Index
from proxfit.backends.views import Entries, GramMemory, Sample, symmetrise

REPEATED, OUT_OF_RANGE = 1, 2


@record
class SparseMatrix(NamedTuple):
    """A view of all the columns of a CSR or CSC matrix, less `centre`. CSC takes all rows at once.

    Several classes go through the matrix together, in the lanes of a vector register.
    """

    data: Floats
    indices: Any
    indptr: Any
    by_row: bool
    centre: Floats
    #: For `gram`: the entry of each column and class, or -1.
    places: Index

    @kernel
    def multiply(self, W: Floats, start: int, stop: int, out: Floats, scratch: Floats) -> None:
        for c in range(len(W)):
            fill(out[c, start:stop], -dot(self.centre, W[c]))
        if self.by_row:
            _along_lines(self, W, len(self.centre), start, stop, out, scratch)
        else:
            _across_lines(self, W, np.intp(0), len(self.centre), out, stop, scratch)

    @kernel
    def add_transposed(self, R: Floats, start: int, stop: int, G: Floats, scratch: Floats) -> None:
        for c in range(len(R)):
            axpy(-total(R[c, start:stop]), self.centre, G[c])
        if self.by_row:
            _across_lines(self, R, start, stop, G, len(self.centre), scratch)
        else:
            _along_lines(self, R, stop, np.intp(0), len(self.centre), G, scratch)

    @internal
    def gram(self, entries: Entries, sample: Sample, H: Floats, memory: GramMemory) -> None:
        row_gram(self, self.centre, entries, sample, H, memory)

    def find(
        self, i: int, places: Index, factor: float, found: Any, values: Floats, count: int
    ) -> int:
        """Append a CSR row's values that have `places`, times `factor`. Returns the new `count`."""
        for k in range(self.indptr[i], self.indptr[i + 1]):
            e = places[self.indices[k]]
            found[count], values[count] = e, factor * self.data[k]
            count += e >= 0
        return count


@generic
def row_gram(
    rows: Any, centre: Floats, entries: Entries, sample: Sample, H: Floats, memory: GramMemory
) -> None:
    """Add each pair of a row's values, and centre afterwards."""
    (starts, slots), m = entries, len(H)
    classes, coupled = len(starts) - 1, sample.coupling.shape[1] > 0
    values, coupling, found = memory.pairs[0], memory.pairs[1], memory.found
    for e in range(m):
        fill(H[e], 0.0)
    for t in range(len(sample.rows)):
        i, root, count = sample.rows[t], sample.roots[t], np.intp(0)
        for c in range(classes):
            first, count = count, rows.find(i, rows.places[c], root, found, values, count)
            found[count], values[count] = starts[c + 1] - 1, root
            count += 1
            for a in range(first, count):
                row, own = H[found[a]], sample.curvature[c, i] * values[a]
                for b in range(np.uint64(first), np.uint64(a + 1)):
                    row[found[b]] += own * values[b]
                if coupled:
                    coupling[a] = sample.coupling[c, i] * values[a]
                    for b in range(np.uint64(first)):
                        row[found[b]] -= coupling[a] * coupling[b]
    symmetrise(H)
    for c in range(classes):
        for e in range(starts[c], starts[c + 1] - 1):
            axpy(-centre[slots[e]], H[starts[c + 1] - 1], H[e])
    for f in range(m):
        for c in range(classes):
            for e in range(starts[c], starts[c + 1] - 1):
                H[f, e] -= centre[slots[e]] * H[f, starts[c + 1] - 1]


@kernel
def _along_lines(
    view: SparseMatrix, V: Floats, size: int, start: Any, stop: int, out: Floats, scratch: Floats
) -> None:
    """Add the product of each line with each row of `V`, of `size` numbers, to `out`."""
    data, indices, indptr = view.data, view.indices, view.indptr
    if len(V) == 1:
        v, sums = V[0], out[0]
        for i in range(start, stop):
            product = 0.0
            for k in range(indptr[i], indptr[i + 1]):
                product += data[k] * v[indices[k]]
            sums[i] += product
        return
    for low in range(0, len(V), LANES):
        lanes = min(LANES, len(V) - low)
        fill(scratch[: (size + 2) * LANES], 0.0)
        for j in range(size):
            for c in range(lanes):
                scratch[j * LANES + c] = V[low + c, j]
        for i in range(start, stop):
            products = load(scratch, size)
            for k in range(indptr[i], indptr[i + 1]):
                products = add_multiple(products, data[k], load(scratch, indices[k]))
            store(scratch, size + 1, products)
            for c in range(lanes):
                out[low + c, i] += scratch[(size + 1) * LANES + c]


@kernel
def _across_lines(
    view: SparseMatrix, V: Floats, start: Any, stop: int, out: Floats, size: int, scratch: Floats
) -> None:
    """Add the lines, each times its number in a row of `V`, to the `size` numbers of `out`'s."""
    data, indices, indptr = view.data, view.indices, view.indptr
    if len(V) == 1:
        sums = out[0]
        for i in range(start, stop):
            factor = V[0, i]
            if factor != 0:
                for k in range(indptr[i], indptr[i + 1]):
                    sums[indices[k]] += factor * data[k]
        return
    for low in range(0, len(V), LANES):
        lanes = min(LANES, len(V) - low)
        fill(scratch[: (size + 1) * LANES], 0.0)
        for i in range(start, stop):
            for c in range(lanes):
                scratch[size * LANES + c] = V[low + c, i]
            factors = load(scratch, size)
            for k in range(indptr[i], indptr[i + 1]):
                j = indices[k]
                store(scratch, j, add_multiple(load(scratch, j), data[k], factors))
        for j in range(size):
            for c in range(lanes):
                out[low + c, j] += scratch[j * LANES + c]


@kernel
def moments(view: SparseMatrix, r: Floats, d: Floats, out: Floats) -> None:
    """`X^T r`, `X^T d` and `(X * X)^T d` without the centre, for each column in turn."""
    data, indices, indptr = view.data, view.indices, view.indptr
    for i in range(len(indptr) - 1):
        if view.by_row:
            ri, di = r[i], d[i]
            for k in range(indptr[i], indptr[i + 1]):
                x, at = data[k], np.uint64(3) * indices[k]
                out[at] += ri * x
                out[at + np.uint64(1)] += di * x
                out[at + np.uint64(2)] += di * x * x
        else:
            a, b, q = 0.0, 0.0, 0.0
            for k in range(indptr[i], indptr[i + 1]):
                x, j = data[k], indices[k]
                a += r[j] * x
                b += d[j] * x
                q += d[j] * x * x
            out[3 * i], out[3 * i + 1], out[3 * i + 2] = a, b, q


@kernel
def fault(indices: Any, indptr: Any, seen: Any) -> int:
    """Look for repeated and impossible entries. Unsorted ones do no harm. `seen` is zeros."""
    width, found = len(seen), 0
    for i in range(len(indptr) - 1):
        if indptr[i + 1] > len(indices):
            return OUT_OF_RANGE
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] >= width:
                return OUT_OF_RANGE
            if seen[indices[k]] == i + 1:
                found = REPEATED
            seen[indices[k]] = i + 1
    return found


@kernel
def count(view: SparseMatrix, counts: Any) -> None:
    """Count the values of CSR rows in each column."""
    for k in range(view.indptr[0], view.indptr[-1]):
        counts[view.indices[k]] += 1


@kernel
def transpose(
    view: SparseMatrix,
    place: Any,
    cursor: Any,
    first: int,
    values: Floats,
    rows: Any,
    wanted: Any,
) -> None:
    """Copy CSR rows, numbered from `first`, into CSC columns. The last place is not wanted."""
    (data, indices, indptr), unwanted = view[:3], len(cursor) - 1
    for i in range(len(indptr) - 1):
        found = 0
        for k in range(indptr[i], indptr[i + 1]):  # no branch here: it could not be predicted
            wanted[found] = k
            found += place[indices[k]] != unwanted
        for t in range(found):
            k = wanted[t]
            j = place[indices[k]]
            at = np.uint64(cursor[j])
            prefetch(values, cursor[j] * values.itemsize + LINE)
            prefetch(rows, cursor[j] * rows.itemsize + LINE)
            values[at], rows[at] = data[k], first + i
            cursor[j] += 1
