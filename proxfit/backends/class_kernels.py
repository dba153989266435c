"""Loops for several classes that use the same dense columns, which are the rows of `A`.

With few classes BLAS spends more on packing than on multiplying. So the products take two classes
and four columns at a time, and leave an odd class to their caller. The last column fills up.
"""

import numpy as np

from proxfit._utils.dots import add_dots
from proxfit._utils.jit import inlined
from proxfit._utils.native import fill
from proxfit._utils.records import separate
from proxfit.arrays import Floats
from proxfit.backends.dense_kernels import ROUGH_RIDGE
from proxfit.backends.views import Entries, GramMemory, Sample

#: The products need so many rows at a time to run at speed.
FEWEST_ROWS = 48


@separate
def multiply(A: Floats, W: Floats, start: int, stop: int, out: Floats) -> None:
    """Add `W A` to `out`, on those rows of X."""
    last = len(A) - 1
    for j0 in range(0, len(A), 4):
        j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)
        x0, x1, x2, x3 = A[j0, start:stop], A[j1, start:stop], A[j2, start:stop], A[j3, start:stop]
        for c in range(0, len(W) - 1, 2):
            a, b, y, z = W[c], W[c + 1], out[c, start:stop], out[c + 1, start:stop]
            a0, a1, a2, a3 = a[j0], a[j1] * (j1 > j0), a[j2] * (j2 > j1), a[j3] * (j3 > j2)
            b0, b1, b2, b3 = b[j0], b[j1] * (j1 > j0), b[j2] * (j2 > j1), b[j3] * (j3 > j2)
            for i in range(len(y)):
                u0, u1, u2, u3 = x0[i], x1[i], x2[i], x3[i]
                y[i] += a0 * u0 + a1 * u1 + a2 * u2 + a3 * u3
                z[i] += b0 * u0 + b1 * u1 + b2 * u2 + b3 * u3


@separate
def add_transposed(A: Floats, R: Floats, start: int, stop: int, G: Floats) -> None:
    """Add `R A^T` to `G`, from those rows of X."""
    last = len(A) - 1
    for j0 in range(0, len(A), 4):
        j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)
        x0, x1, x2, x3 = A[j0, start:stop], A[j1, start:stop], A[j2, start:stop], A[j3, start:stop]
        for c in range(0, len(R) - 1, 2):
            a, b, y, z = G[c], G[c + 1], R[c, start:stop], R[c + 1, start:stop]
            a0, a1, a2, a3, b0, b1, b2, b3 = a[j0], a[j1], a[j2], a[j3], b[j0], b[j1], b[j2], b[j3]
            for i in range(len(y)):
                a0, a1 = a0 + y[i] * x0[i], a1 + y[i] * x1[i]
                a2, a3 = a2 + y[i] * x2[i], a3 + y[i] * x3[i]
                b0, b1 = b0 + z[i] * x0[i], b1 + z[i] * x1[i]
                b2, b3 = b2 + z[i] * x2[i], b3 + z[i] * x3[i]
            a[j0], a[j1], a[j2], a[j3], b[j0], b[j1], b[j2], b[j3] = a0, a1, a2, a3, b0, b1, b2, b3


@inlined
def _pair(a: int, b: int) -> int:
    """The place of a pair among all those without an order."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@inlined
def _shape(A: Floats, sample: Sample, memory: GramMemory) -> tuple[int, int, int]:
    """The pairs of columns, with the intercept's; those of classes; and the rows that fit."""
    columns, classes = _pair(len(A) + 1, 0), _pair(len(sample.coupling), 0)
    return columns, classes, memory.narrow.size // (columns + classes + len(A) + 1) // 16 * 16


@inlined
def pairs_pay(A: Floats, sample: Sample, memory: GramMemory) -> bool:
    """Whether `gram` applies, and takes fewer products than the entries' own pairs would."""
    columns, classes, rows = _shape(A, sample, memory)
    fewer = 2 * columns * classes < memory.narrow_sums.size and len(A) < len(memory.weights)
    return sample.rough and sample.coupling.size > 0 and rows >= FEWEST_ROWS and fewer


@separate
def gram(A: Floats, entries: Entries, sample: Sample, H: Floats, memory: GramMemory) -> None:
    """A float32 Hessian among `entries`, as the pairs of classes times the pairs of columns.

    Swapping two entries' classes, or their columns, changes nothing. That halves the work.
    """
    (starts, slots), (columns, classes, step), width = entries, _shape(A, sample, memory), len(A)
    flat, weights = memory.narrow.reshape(-1), memory.pairs[0]
    work = flat[: (columns + classes + width + 1) * step].reshape(-1, step)
    sums = memory.narrow_sums.reshape(-1)[: classes * columns].reshape(classes, columns)
    values, coupling = work[columns + classes :], sample.coupling
    fill(sums.reshape(-1), 0.0)
    fill(weights, 0.0)
    for e in range(len(slots)):
        weights[slots[e]] = memory.weights[e]  # a scale of 1, which float32 can square
    for low in range(0, len(sample.rows), step):
        rows, roots = sample.rows[low : low + step], sample.roots[low : low + step]
        for c in range(len(coupling)):  # each coupling waits where its class's curvature will be
            own = work[columns + _pair(c, c)]
            for t in range(len(rows)):
                own[t] = coupling[c, np.uint64(rows[t])]
            for d in range(c):
                _times(-1.0, own, work[columns + _pair(d, d)], work[columns + _pair(c, d)])
        for c in range(len(coupling)):
            own = work[columns + _pair(c, c)]
            for t in range(len(rows)):
                own[t] = sample.curvature[c, np.uint64(rows[t])]
        for j in range(width + 1):
            own, column = values[j], A[min(j, width - 1)]
            for t in range(len(rows)):
                own[t] = roots[t] * (column[np.uint64(rows[t])] * weights[j] if j < width else 1.0)
            for k in range(j + 1):
                _times(1.0, own, values[k], work[_pair(j, k)])
        add_dots(1.0, work[columns : columns + classes], work[:columns], len(rows), sums, 0, False)
    for c in range(len(coupling)):
        for e in range(starts[c], starts[c + 1]):
            for d in range(len(coupling)):
                own = sums[_pair(c, d)]
                for f in range(starts[d], starts[d + 1]):
                    H[e, f] = own[_pair(slots[e], slots[f])] / (
                        memory.weights[e] * memory.weights[f]
                    )
            H[e, e] *= 1 + ROUGH_RIDGE


@inlined
def _times(sign: float, a: Floats, b: Floats, out: Floats) -> None:
    for t in range(len(out)):
        out[t] = np.float32(sign) * a[t] * b[t]
