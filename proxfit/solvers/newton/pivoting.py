"""An exact finish for a quadratic model plus a penalty on lone entries: a primal active-set method.

The face is the coefficients that are neither zero nor at a bound. On it the problem is a linear
system, whose Cholesky factor `R` (upper, in the order of `face`) is updated as the face changes.
"""

import math
from typing import Any

import numpy as np

from proxfit._utils.jit import internal
from proxfit._utils.native import axpy, cholesky, copy, dot, solve_lower, solve_upper
from proxfit._utils.records import separate
from proxfit.arrays import Floats, Index
from proxfit.penalties.blocks import L1, L2, LOWER, UPPER, descent_rates, on_face


@separate
def gather(H: Floats, index: Index, ridge: float, R: Floats) -> None:
    """Copy the upper triangle of `H` among `index` to `R`, with a share `ridge` more diagonal."""
    for a in range(len(index)):
        row, out = H[index[a]], R[a]
        for b in range(a, len(index)):
            out[b] = row[np.uint64(index[b])]
        out[a] *= 1 + ridge


@separate
def factor(H: Floats, table: Floats, alpha: float, u: Floats, R: Floats, face: Index) -> Any:
    """The face of `u` and its factor. Returns its size, and the share added to the diagonal.

    That share is the least that rounding allows, or -1 if none will do.
    """
    size, ridge = 0, 1e-13
    for e in range(len(u)):
        face[size] = e
        size += on_face(table, e, alpha, u[e]) and H[e, e] + alpha * table[L2, e] > 0
    while ridge < 1:
        gather(H, face[:size], ridge, R)
        for a in range(size):
            R[a, a] += alpha * table[L2, face[a]] * (1 + ridge)
        if cholesky(R, size):
            return size, ridge
        ridge *= 100
    return size, -1.0


@separate
def update(R: Floats, size: int, plus: Floats, minus: Floats) -> bool:
    """Add `plus plus^T - minus minus^T` to the factored matrix. False if that would lose digits."""
    for a in range(size):
        raised = R[a, a] ** 2 + plus[a] ** 2
        if not raised - minus[a] ** 2 > 1e-6 * raised:
            return False
        between, new = math.sqrt(raised), math.sqrt(raised - minus[a] ** 2)
        # A rotation, then a hyperbolic one in its stable form.
        c, s, shrink, t = R[a, a] / between, plus[a] / between, new / between, minus[a] / between
        row, up, down = R[a, a + 1 : size], plus[a + 1 : size], minus[a + 1 : size]
        R[a, a], stretch = new, 1 / shrink
        for i in range(len(row)):
            value = (c * row[i] + s * up[i] - t * down[i]) * stretch
            row[i], up[i], down[i] = value, c * up[i] - s * row[i], shrink * down[i] - t * value
    return True


@internal
def _drop(R: Floats, face: Index, size: int, gone: int) -> None:
    """Take one column out of the factor, and rotate it back to a triangle."""
    for a in range(size):
        row = R[a, max(gone, a - 1) : size]
        for i in range(len(row) - 1):
            row[i] = row[i + 1]
    for a in range(gone, size - 1):
        face[a] = face[a + 1]
        upper, lower = R[a, a : size - 1], R[a + 1, a : size - 1]
        norm = math.sqrt(upper[0] ** 2 + lower[0] ** 2)
        c, s = upper[0] / norm, lower[0] / norm
        for i in range(len(upper)):
            x, y = upper[i], lower[i]
            upper[i], lower[i] = c * x + s * y, c * y - s * x


@separate
def finish(
    H: Floats,
    table: Floats,
    alpha: float,
    u: Floats,
    slope: Floats,
    R: Floats,
    face: Index,
    size: int,
    ridge: float,
    wanted: float,
    weights: Floats,
    work: Floats,
) -> int:
    """Move `u` to the minimiser, keeping `slope` up to date, and return the face's new size.

    `R` factors the face's matrix with its diagonal raised by the share `ridge`. So a singular face
    has a long step, which ends where a coefficient drops out. A violation whose square under
    `weights` is at most `wanted` will do.
    """
    m = len(u)
    # An entry's sign is 2 while it is off the face.
    sign, start, rhs, step, score = work[0], work[1], work[2], work[3], work[4]
    changes = min(20 * m + 100, 10**9 // (m * m))  # so that Ctrl-C is heard about once a second
    for e in range(m):
        sign[e] = 2.0
    for a in range(size):
        sign[face[a]] = np.sign(u[face[a]])
    total, refinements = 0.0, 0
    while changes > 0 and refinements < 8:
        copy(u, start)
        for a in range(size):
            e = face[a]
            rhs[a] = -(slope[e] + alpha * (table[L1, e] * sign[e] + table[L2, e] * u[e]))

        # Go to the face's minimiser, dropping each coefficient that meets zero or a bound.
        gain, changes = 0.0, changes - 1
        while size > 0 and changes >= 0:
            copy(rhs[:size], step)
            solve_lower(R, size, step)
            solve_upper(R, size, step)
            length, blocker, edge = 1.0, size, 0.0
            for a in range(size):
                e = face[a]
                stop = table[UPPER, e] if step[a] > 0 else table[LOWER, e]
                if alpha * table[L1, e] > 0 and step[a] * sign[e] < 0 and stop * sign[e] < 0:
                    stop = 0.0
                if step[a] != 0 and (stop - u[e]) / step[a] < length:
                    length, blocker, edge = max((stop - u[e]) / step[a], 0.0), a, stop
            for a in range(size):
                e = face[a]
                u[e] = min(max(u[e] + length * step[a], table[LOWER, e]), table[UPPER, e])
                gain += length * (1 - length / 2) * step[a] * rhs[a]
            if blocker == size:
                break
            u[face[blocker]], sign[face[blocker]] = edge, 2.0
            for a in range(size - 1):
                rhs[a] = (1 - length) * rhs[a + (a >= blocker)]
            _drop(R, face, size, blocker)
            size, changes = size - 1, changes - 1
        for e in range(m):
            if u[e] != start[e]:
                axpy(u[e] - start[e], H[e], slope)
        if total > 0 and not gain > 1e-24 * total:
            break
        total += gain

        # Admit the worst violators.
        worst = left = 0.0
        for e in range(m):
            up, down = descent_rates(table, e, alpha, u[e], slope[e])
            rate, curvature = max(up, down, 0.0), H[e, e] + alpha * table[L2, e]
            # A slight violator may be a copy of a column in use, and make the face singular.
            slight = 1e-13 if m * weights[e] * rate * rate > wanted else 1e-7
            wakes = sign[e] == 2 and curvature > 0 and rate > slight * alpha * table[L1, e]
            score[e] = rate * rate / curvature if wakes else 0.0
            start[e] = np.sign(u[e]) if u[e] != 0 else (1.0 if up > down else -1.0)
            worst, left = max(worst, score[e]), left + weights[e] * rate * rate
        if worst == 0:  # solving again would remove the ridge's bias
            refinements += 8 if left <= wanted or gain <= 1e-16 * total else 1
        for e in range(m):
            if score[e] > 0.01 * worst and changes > 1:
                for a in range(size):
                    step[a] = H[e, face[a]]
                solve_lower(R, size, step)
                for a in range(size):
                    R[a, size] = step[a]
                curvature = H[e, e] + alpha * table[L2, e]
                rest = curvature * (1 + ridge) - dot(step[:size], step)
                R[size, size] = math.sqrt(max(rest, ridge * curvature))
                face[size], sign[e], size, changes = e, start[e], size + 1, changes - 1
    return size
