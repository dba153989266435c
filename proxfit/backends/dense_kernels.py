"""Loops over a dense array in place, which centre and widen each value as they read it.

Rows go four at a time, one from each quarter, as memory serves four long streams faster than one
or than four that interleave. The last row is repeated to fill up.
"""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import inlined, kernel
from proxfit._utils.native import (
    LANES,
    LINE,
    Corner,
    add_gram,
    add_multiple,
    add_product,
    axpy,
    corner,
    dot,
    fill,
    load,
    prefetch,
    store,
    subtract,
    total,
)
from proxfit._utils.records import record, separate
from proxfit.arrays import Floats, Index
from proxfit.backends.views import Entries, GramMemory, Sample, symmetrise

#: The share of its diagonal that keeps a singular Hessian positive after rounding to float32.
ROUGH_RIDGE = 2e-6
#: The rows that `add_combinations` reads side by side.
STRIP = 32


@inlined
def _quarters(i: int, n: int) -> tuple[int, int, int]:
    quarter = (n + 3) // 4
    return min(i + quarter, n - 1), min(i + 2 * quarter, n - 1), min(i + 3 * quarter, n - 1)


@record
class DenseMatrix(NamedTuple):
    """A view of all of X's columns. `A` is X if `by_row`, and otherwise its transpose."""

    A: Any
    by_row: bool
    centre: Floats
    #: The row of X that is the view's first.
    first: int
    #: Whether BLAS may multiply first and centre after: X is float64, and near its centre.
    near: bool

    def corner(self, start: int, transposed: bool) -> Corner:
        """The rows from `start` on, for BLAS."""
        top = self.first + start
        return corner(self.A, top * self.by_row, top * (1 - self.by_row), transposed == self.by_row)

    @kernel
    def multiply(self, W: Floats, start: int, stop: int, out: Floats, scratch: Floats) -> None:
        A, centre, top, n = self.A, self.centre, self.first + start, stop - start
        if self.near and len(W) > 2:
            for c in range(len(W)):
                fill(out[c, start:stop], -dot(centre, W[c]))
            left, target = corner(W, 0, 0, False), corner(out, 0, start, False)
            add_product(left, self.corner(start, True), target, len(W), len(centre), n)
            return
        for c in range(len(W)):
            w, z = W[c], out[c, start:stop]
            if not self.by_row:
                fill(z, 0.0)
                for j in range(len(centre)):
                    column, mean, wj = A[j, top : top + n], centre[j], w[j]
                    for i in range(n if wj != 0 else 0):
                        z[i] += (column[i] - mean) * wj
                continue
            for i in range((n + 3) // 4):
                i1, i2, i3 = _quarters(i, n)
                x0, x1, x2, x3 = A[top + i], A[top + i1], A[top + i2], A[top + i3]
                z0 = z1 = z2 = z3 = 0.0
                for j in range(len(centre)):
                    mean, wj = centre[j], w[j]
                    z0 += (x0[j] - mean) * wj
                    z1 += (x1[j] - mean) * wj
                    z2 += (x2[j] - mean) * wj
                    z3 += (x3[j] - mean) * wj
                z[i3], z[i2], z[i1], z[i] = z3, z2, z1, z0

    @kernel
    def add_transposed(self, R: Floats, start: int, stop: int, G: Floats, scratch: Floats) -> None:
        together, n = self.near and len(R) > 2, stop - start
        if self.by_row and len(R) > 2:
            self.add_combinations(R, start, stop, G, 0, len(self.centre))
            return
        if together:
            left, target = corner(R, 0, start, False), corner(G, 0, 0, False)
            add_product(left, self.corner(start, False), target, len(R), n, len(self.centre))
        for c in range(len(R)):
            if together:
                axpy(-total(R[c, start:stop]), self.centre, G[c])
            else:
                sums(self, start, R[c, start:stop], G[c], None, G[c], G[c])

    @kernel
    def add_combinations(
        self, R: Floats, start: int, stop: int, G: Floats, low: int, high: int
    ) -> None:
        """`add_transposed` on the columns `low:high` of an X that is stored by rows.

        BLAS would first repack X, which for a few dozen vectors costs more than the products. Six
        vectors go together, as their sums just fit AVX2's registers. The last one fills up.
        """
        A, centre, last, whole = self.A, self.centre, len(R) - 1, high - (high - low) % LANES
        for top in range(start, stop, STRIP):
            first, end = np.uint64(top), np.uint64(min(top + STRIP, stop))
            for j in range(low, whole, LANES):
                mean = load(centre[j:], 0)
                for c in range(0, len(R), 6):
                    c1, c2, c3 = min(c + 1, last), min(c + 2, last), min(c + 3, last)
                    c4, c5 = min(c + 4, last), min(c + 5, last)
                    r0, r1, r2, r3, r4, r5 = R[c], R[c1], R[c2], R[c3], R[c4], R[c5]
                    g0, g1, g2 = G[c, j:], G[c1, j:], G[c2, j:]
                    g3, g4, g5 = G[c3, j:], G[c4, j:], G[c5, j:]
                    s0, s1, s2 = load(g0, 0), load(g1, 0), load(g2, 0)
                    s3, s4, s5 = load(g3, 0), load(g4, 0), load(g5, 0)
                    for i in range(first, end):
                        row = A[np.uint64(self.first) + i, j:]
                        prefetch(row, 4 * LINE)
                        x = subtract(load(row, 0), mean)
                        s0, s1 = add_multiple(s0, r0[i], x), add_multiple(s1, r1[i], x)
                        s2, s3 = add_multiple(s2, r2[i], x), add_multiple(s3, r3[i], x)
                        s4, s5 = add_multiple(s4, r4[i], x), add_multiple(s5, r5[i], x)
                    store(g0, 0, s0), store(g1, 0, s1), store(g2, 0, s2)
                    store(g3, 0, s3), store(g4, 0, s4), store(g5, 0, s5)
            for j in range(whole, high):
                for c in range(len(R)):
                    product = 0.0
                    for i in range(first, end):
                        product += R[c, i] * (A[np.uint64(self.first) + i, j] - centre[j])
                    G[c, j] += product

    @kernel
    def gather(self, slots: Index, weights: Floats, rows: Index, factors: Floats, out: Any) -> None:
        """`out[k, t]` is X at `rows[t]` and `slots[k]`, times `factors[t]` and `weights[k]`."""
        A, centre, top, last = self.A, self.centre, self.first, len(rows) - 1
        for k in range(0 if self.by_row else len(slots)):
            column, mean, weight, target = A[slots[k], top:], centre[slots[k]], weights[k], out[k]
            for t in range(len(rows)):
                target[t] = (column[np.uint64(rows[t])] - mean) * weight * factors[t]
        for t in range(0, len(rows) if self.by_row else 0, 4):
            t0, t1 = np.uint64(t), np.uint64(min(t + 1, last))
            t2, t3 = np.uint64(min(t + 2, last)), np.uint64(min(t + 3, last))
            x0, x1 = A[top + rows[t0]], A[top + rows[t1]]
            x2, x3 = A[top + rows[t2]], A[top + rows[t3]]
            f0, f1, f2, f3 = factors[t0], factors[t1], factors[t2], factors[t3]
            for k in range(len(slots)):
                j, weight, target = np.uint64(slots[k]), weights[k], out[k]
                mean = centre[j]
                v0, v1, v2, v3 = x0[j] - mean, x1[j] - mean, x2[j] - mean, x3[j] - mean
                target[t0], target[t1] = v0 * weight * f0, v1 * weight * f1
                target[t2], target[t3] = v2 * weight * f2, v3 * weight * f3

    def gram(self, entries: Entries, sample: Sample, H: Floats, memory: GramMemory) -> None:
        dense_gram(self, entries, sample, H, memory)


@inlined
def dense_gram(view: Any, entries: Entries, sample: Sample, H: Floats, memory: GramMemory) -> None:
    """The Hessian among `entries`, by BLAS on a few gathered rows at a time."""
    if sample.rough:
        _dense_gram(view, entries, sample, memory.narrow, memory.narrow_sums, memory, H)
    else:
        _dense_gram(view, entries, sample, memory.wide, H, memory, H)


@separate
def _dense_gram(
    view: Any, entries: Entries, sample: Sample, A: Any, sums: Any, memory: GramMemory, H: Floats
) -> None:
    # The columns are brought to a scale of 1, which float32 can square.
    starts, slots, classes = entries.starts, entries.slots, len(entries.starts) - 1
    weights, factors = memory.weights, memory.factors
    # First the coupling, among all entries. Each class's own block is then made afresh.
    for c in range(-1, classes):
        first, last = (0, len(H)) if c < 0 else (starts[c], starts[c + 1])
        for e in range(first, last):
            for f in range(e, last):
                sums[e, np.uint64(f)] = 0.0
        for low in range(0, len(sample.rows) if c >= 0 or sample.coupling.size else 0, A.shape[1]):
            rows = sample.rows[low : low + A.shape[1]]
            for k in range(max(c, 0), classes if c < 0 else c + 1):
                end = starts[k + 1] - 1
                for t in range(len(rows)):
                    i = np.uint64(rows[t])
                    root = sample.coupling[k, i] if c < 0 else np.sqrt(sample.curvature[k, i])
                    factors[t] = A[end, t] = root * sample.roots[low + t]  # the intercept's column
                view.gather(
                    slots[starts[k] : end], weights[starts[k] :], rows, factors, A[starts[k] :]
                )
            add_gram(-1.0 if c < 0 else 1.0, A[first:], True, last - first, len(rows), sums, first)
    for e in range(len(H)):
        for f in range(e, len(H)):
            H[e, np.uint64(f)] = sums[e, np.uint64(f)] / (weights[e] * weights[np.uint64(f)])
        fill(H[e, :e], 0.0)
        H[e, e] *= 1 + ROUGH_RIDGE * sample.rough
    symmetrise(H)


@kernel
def sums(
    view: DenseMatrix,
    start: int,
    r: Floats,
    products: Floats,
    d: Floats | None,
    first: Floats,
    second: Floats,
) -> None:
    """Add `X^T r` to `products`; given `d`, `X^T d` to `first` and `(X * X)^T d` to `second`."""
    A, centre, top, n = view.A, view.centre, view.first + start, len(r)
    if not view.by_row:
        for j in range(len(centre)):
            column, mean, a, b, q = A[j, top : top + n], centre[j], 0.0, 0.0, 0.0
            for i in range(n):
                x = column[i] - mean
                a += r[i] * x
                if d is not None:
                    b += d[i] * x
                    q += d[i] * x * x
            products[j] += a
            if d is not None:
                first[j] += b
                second[j] += q
        return
    quarter = (n + 3) // 4
    for i in range(quarter):
        i1, i2, i3 = _quarters(i, n)
        x0, x1, x2, x3 = A[top + i], A[top + i1], A[top + i2], A[top + i3]
        real1, real2, real3 = i + quarter < n, i + 2 * quarter < n, i + 3 * quarter < n
        r0, r1, r2, r3 = r[i], r[i1] * real1, r[i2] * real2, r[i3] * real3
        d0 = d1 = d2 = d3 = 0.0
        if d is not None:
            d0, d1, d2, d3 = d[i], d[i1] * real1, d[i2] * real2, d[i3] * real3
        for j in range(len(centre)):
            mean = centre[j]
            v0, v1, v2, v3 = x0[j] - mean, x1[j] - mean, x2[j] - mean, x3[j] - mean
            products[j] += r0 * v0 + r1 * v1 + r2 * v2 + r3 * v3
            if d is not None:
                first[j] += d0 * v0 + d1 * v1 + d2 * v2 + d3 * v3
                second[j] += d0 * v0 * v0 + d1 * v1 * v1 + d2 * v2 * v2 + d3 * v3 * v3


@kernel
def row_gram(view: DenseMatrix, first: int, roots: Floats, work: Floats, out: Floats) -> None:
    """Turn zeros into the rows' Gram matrix, on columns from `first` on, each times its root."""
    for low in range(first, first + len(roots), work.shape[1]):
        factors, centre = roots[low - first :][: work.shape[1]], view.centre[low:]
        for i in range(len(work)):
            if view.by_row:
                row, target = view.A[view.first + i, low:], work[i]
                for j in range(len(factors)):
                    target[j] = (row[j] - centre[j]) * factors[j]
            else:
                for j in range(len(factors)):
                    work[i, j] = (view.A[low + j, view.first + i] - centre[j]) * factors[j]
        add_gram(1.0, work, True, len(work), len(factors), out, 0)
    for i in range(len(out)):
        for k in range(i):
            out[i, k] = out[k, i]


@kernel
def take_centre(R: Floats, centre: Floats, out: Floats) -> None:
    """Turn `R X` into the same for the centred X."""
    for k in range(len(R)):
        axpy(-total(R[k]), centre, out[k])


@kernel
def copy_columns(
    view: DenseMatrix, index: Index, start: int, stop: int, out: Floats, at: int
) -> None:
    """`out[k, at:]` gets those rows of the column `index[k]`. Column p is all ones."""
    A, centre = view.A, view.centre
    # A few rows at a time: enough to fill cache lines of `out`, few enough to stay in cache.
    tile = 16 if view.by_row else max(stop - start, 1)
    for low in range(0, stop - start, tile):
        count, top = min(tile, stop - start - low), view.first + start + low
        for k in range(len(index)):
            j, target = index[k], out[k, at + low : at + low + count]
            if j == len(centre):
                fill(target, 1.0)
            elif view.by_row:
                mean = centre[j]
                for i in range(count):
                    target[i] = A[np.uint64(top + i), np.uint64(j)] - mean
            else:
                column, mean = A[j, top : top + count], centre[j]
                for i in range(count):
                    target[i] = column[i] - mean


@kernel
def compress(view: DenseMatrix, data: Floats, indices: Any, indptr: Any) -> bool:
    """Write the view's non-zeros in CSR form. False if they do not fit."""
    A, centre, count = view.A, view.centre, np.uint64(0)
    for i in range(len(indptr) - 1):
        if count + len(centre) > len(data):
            return False
        row = np.uint64(view.first + i)
        for j in range(len(centre)):  # no branch here: it could not be predicted
            value = (A[row, j] if view.by_row else A[j, row]) - centre[j]
            data[count], indices[count] = value, j
            count += np.uint64(value != 0)
        indptr[i + 1] = count
    return True
