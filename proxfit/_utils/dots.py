"""All the dot products between the rows of two arrays.

BLAS first repacks both, which for a Hessian of few entries costs more than the products.
"""

from typing import Any

from proxfit._utils.jit import kernel

#: With more rows than this, BLAS is the faster.
FEW_ROWS = 1024


@kernel
def add_dots(factor: float, A: Any, B: Any, count: int, out: Any, first: int, upper: bool) -> None:
    """Add `factor * A[:, :count] @ B[:, :count].T` to `out[first:, first:]`.

    If `upper`, only the upper triangle is sure to be right. Sums are in the type of `A`.
    """
    # In this order three rows by four just fit AVX2's registers. The last row fills up.
    for a0 in range(0, len(A), 3):
        a1, a2 = min(a0 + 1, len(A) - 1), min(a0 + 2, len(A) - 1)
        x, y, z = A[a0, :count], A[a1, :count], A[a2, :count]
        for b0 in range(a0 if upper else 0, len(B), 4):
            b1, b2, b3 = min(b0 + 1, len(B) - 1), min(b0 + 2, len(B) - 1), min(b0 + 3, len(B) - 1)
            v0, v1 = B[b0, :count], B[b1, :count]
            v2, v3 = B[b2, :count], B[b3, :count]
            x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = z0 = z1 = z2 = z3 = A.dtype.type(0)
            for t in range(count):
                x0, y0, z0 = x0 + x[t] * v0[t], y0 + y[t] * v0[t], z0 + z[t] * v0[t]
                x1, y1, z1 = x1 + x[t] * v1[t], y1 + y[t] * v1[t], z1 + z[t] * v1[t]
                x2, y2, z2 = x2 + x[t] * v2[t], y2 + y[t] * v2[t], z2 + z[t] * v2[t]
                x3, y3, z3 = x3 + x[t] * v3[t], y3 + y[t] * v3[t], z3 + z[t] * v3[t]
            sums = (x0, x1, x2, x3), (y0, y1, y2, y3), (z0, z1, z2, z3)
            for a in range(min(3, len(A) - a0)):
                target = out[first + a0 + a, first + b0 :]
                for b in range(min(4, len(B) - b0)):
                    target[b] += factor * sums[a][b]
