"""alpha * (sum_e (l1_e |x_e| + l2_e / 2 * x_e^2) + sum_g |norm * x_g|_2),  lower <= x <= upper

A penalty made of blocks, in the form that kernels take. An entry whose `norm` is 0 is a block of
its own. The others are in groups, which have no bounds, and whose `l2` is in proportion to
`norm^2`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import inlined, kernel
from proxfit._utils.native import lowest_bit
from proxfit._utils.records import record
from proxfit.arrays import EPS, TINY, Floats, Index, Mask

L1, L2, LOWER, UPPER, NORM = range(5)
#: Most entries of a wide problem add nothing to the gap, and are passed by this many at a time.
WORD = 64
_NO_GROUPS = np.zeros(1, dtype=np.intp), np.empty(0, dtype=np.intp)


class BlockTerms(NamedTuple):
    """A penalty spelled out. Each number is one for all columns, or an array of one for each."""

    l1: Any
    l2: Any
    lower: Any = -math.inf
    upper: Any = math.inf
    norm: Any = 0.0
    #: Each column's group, numbered from 0, and whether a group spans all the classes.
    groups: Index | None = None
    across_outputs: bool = False


class Young(NamedTuple):
    """The penalty's part of a duality gap, `R(x) + R*(v) - v . x`, for the worst `v` in a box."""

    value: float
    whole: float
    #: The same once `v` is multiplied by `factor`, which brings it inside the unit ball.
    factor: float
    shrunk: float
    #: Unpenalised entries need `v = 0`, and are scored as if they had it. This is the sum of what
    #: they do have, each in units of its scale, and the largest term of that sum.
    free: float
    freest: float


@inlined
def soft(linear: float, threshold: float) -> float:
    """Soft thresholding."""
    return linear - min(max(linear, -threshold), threshold)


@inlined
def best(table: Floats, e: int, alpha: float, linear: float, metric: float, stay: float) -> float:
    """The `u` that minimises `metric / 2 * u^2 - linear * u` plus the penalty on one lone entry."""
    left, curvature = soft(linear, alpha * table[L1, e]), metric + alpha * table[L2, e]
    new = 0.0 if left == 0 else left / curvature if curvature > 0 else stay
    return min(max(new, table[LOWER, e]), table[UPPER, e])


@inlined
def descent_rates(table: Floats, e: int, alpha: float, x: float, g: float) -> tuple[float, float]:
    """How steeply a lone entry could lower the objective by going up, and by going down."""
    l1, slope = alpha * table[L1, e], g + alpha * table[L2, e] * x
    up, down = (l1 if x < 0 else -l1) - slope, (l1 if x > 0 else -l1) + slope
    return up if x < table[UPPER, e] else -math.inf, down if x > table[LOWER, e] else -math.inf


@inlined
def on_face(table: Floats, e: int, alpha: float, x: float) -> bool:
    """Whether the penalty is smooth in this entry, given that its group is not zero."""
    return (x != 0 or alpha * table[L1, e] == 0) and table[LOWER, e] < x < table[UPPER, e]


@record
class Blocks(NamedTuple):
    """The terms of each entry, and the `members` of each group, which begin at `starts`."""

    table: Floats
    starts: Index
    members: Index

    def labels(self) -> Index:
        """Each entry's group, counted from 1; 0 for a lone entry. Kernels cannot call this."""
        labels = np.zeros(self.table.shape[1], dtype=np.intp)
        labels[self.members] = np.arange(1, len(self.starts)).repeat(np.diff(self.starts))
        return labels

    def free(self) -> Mask:
        """The entries that have no penalty and no bound. Kernels cannot call this."""
        l1, l2, lower, upper, norm = self.table
        return (l1 + l2 + norm == 0) & (lower == -math.inf) & (upper == math.inf)

    @kernel
    def change(self, alpha: float, old: Floats, new: Floats) -> float:
        """How much the penalty rises, summed by entry so that a small change keeps its digits."""
        (table, starts, members), rise = self, 0.0
        for e in range(len(old)):
            rise += table[L1, e] * (abs(new[e]) - abs(old[e]))
            rise += 0.5 * table[L2, e] * (new[e] - old[e]) * (new[e] + old[e])
        for g in range(len(starts) - 1):
            before = after = difference = 0.0
            for t in range(starts[g], starts[g + 1]):
                e = members[t]
                a, b = table[NORM, e] * old[e], table[NORM, e] * new[e]
                before, after = before + a * a, after + b * b
                difference += table[NORM, e] * (new[e] - old[e]) * (a + b)
            rise += difference / (math.sqrt(before) + math.sqrt(after) + TINY)
        return alpha * rise

    @kernel
    def violation(self, alpha: float, x: Floats, gradient: Floats, weights: Floats) -> float:
        """The weighted sum of squares of the objective's least subgradient."""
        (table, starts, members), square = self, 0.0
        for e in range(len(x)):
            up, down = descent_rates(table, e, alpha, x[e], gradient[e])
            rate = max(up, down, 0.0) if table[NORM, e] == 0 else 0.0
            square += weights[e] * rate * rate
        for g in range(len(starts) - 1):
            size, dual = _group_sizes(self, g, alpha, x, gradient)
            for t in range(starts[g], starts[g + 1]):
                e = members[t]
                slope = gradient[e] + alpha * table[NORM, e] ** 2 * x[e] / (size + TINY)
                up, down = descent_rates(table, e, alpha, x[e], slope)
                rate = max(up, down, 0.0) * (1.0 if size else max(1 - alpha / (dual + TINY), 0.0))
                square += weights[e] * rate * rate
        return square

    @kernel
    def prox(self, alpha: float, linear: Floats, metric: Floats, out: Floats) -> None:
        """Minimise `sum(metric / 2 * u^2 - linear * u)` plus the penalty."""
        for e in range(len(out)):
            out[e] = best(self.table, e, alpha, linear[e], metric[e], 0.0)
        for g in range(len(self.starts) - 1):
            group_prox(self, g, alpha, linear, metric, out)

    @kernel
    def pressure(self, alpha: float, x: Floats, gradient: Floats, out: Floats) -> None:
        """Each zero's gradient as a share of what holds it there; infinite for a non-zero."""
        table, starts, members = self
        l1, lower, upper = table[L1], table[LOWER], table[UPPER]
        for e in range(len(x)):  # no branch here, so that it is vectorised
            g, share = gradient[e], abs(gradient[e]) / (alpha * l1[e])
            blocked = (g == 0) | ((g > 0) & (lower[e] == 0)) | ((g < 0) & (upper[e] == 0))
            out[e] = math.inf if x[e] != 0 else 0.0 if blocked else share
        for g in range(len(starts) - 1):
            size, dual = _group_sizes(self, g, alpha, x, gradient)
            pressure = math.inf if size else dual / alpha if dual else 0.0
            for t in range(starts[g], starts[g + 1]):
                out[np.uint64(members[np.uint64(t)])] = pressure

    @kernel
    def derivatives(self, alpha: float, x: Floats, face: Mask, out: Floats) -> None:
        """Mark the entries in which the penalty is smooth, and write three rows about them.

        These are the gradient, and the `d` and `u` of the Hessian: `diag(d)` less, for each group,
        `u u^T`.
        """
        table, starts, members = self
        for e in range(len(x)):
            face[e] = on_face(table, e, alpha, x[e])
            out[0, e] = alpha * (table[L1, e] * np.sign(x[e]) + table[L2, e] * x[e])
            out[1, e], out[2, e] = alpha * table[L2, e], 0.0
        for g in range(len(starts) - 1):
            size, _ = _group_sizes(self, g, alpha, x, x)
            for t in range(starts[g], starts[g + 1]):
                e = members[t]
                face[e] = face[e] and size > 0
                if face[e]:
                    unit = table[NORM, e] ** 2 * (x[e] / size)
                    out[0, e] += alpha * unit
                    out[1, e] += alpha * table[NORM, e] ** 2 / size
                    # A norm is straight along its own direction, and must not round to concave.
                    out[2, e] = (1 - 16 * EPS) * math.sqrt(alpha / size) * unit

    @kernel
    def damp(self, alpha: float, damping: float, violation: Floats, rows: Floats) -> None:
        """Give each group's norm some curvature along its own direction, in the Hessian `rows`.

        Where columns repeat, nothing else limits a Newton step that way. In proportion to the
        group's `violation`, it keeps the step near the group's size, and fades at the solution.
        """
        for g in range(len(self.starts) - 1):
            group, square = self.members[self.starts[g] : self.starts[g + 1]], 0.0
            for e in group:
                square += (violation[e] / self.table[NORM, e]) ** 2
            kept = math.sqrt(max(1 - damping * math.sqrt(square) / (alpha + TINY), 0.0))
            for e in group:
                rows[2, e] *= kept

    @kernel
    def add_hessian_times(self, rows: Floats, move: Floats, out: Floats) -> None:
        """Add the Hessian that `derivatives` wrote as `rows`, times a move on the face."""
        for e in range(len(move)):
            out[e] += rows[1, e] * move[e]
        for g in range(len(self.starts) - 1):
            group, along = self.members[self.starts[g] : self.starts[g + 1]], 0.0
            for e in group:
                along += rows[2, e] * move[e]
            for e in group:
                out[e] -= rows[2, e] * along

    def add_hessian(self, rows: Floats, face: Mask, matrix: Floats) -> None:
        """Add that Hessian to a matrix among the entries of the face. Kernels cannot call this."""
        matrix.flat[:: len(matrix) + 1] += rows[1, face]
        if len(self.members):
            direction, labels = rows[2, face], self.labels()[face]
            matrix -= (labels == labels[:, None]) * direction * direction[:, None]

    def usable(self, metric: Floats) -> Floats:
        """The prox takes any metric."""
        return metric

    def is_smooth(self) -> bool:
        """Whether this is at most a ridge, so that all the entries that can move are one face."""
        if len(self.members) or self.table[L1].any():
            return False
        lower, upper = self.table[LOWER], self.table[UPPER]
        return bool(((lower == upper) | ((lower == -math.inf) & (upper == math.inf))).all())

    @kernel
    def project(self, alpha: float, x: Floats, new: Floats) -> bool:
        """Stop each block of `new` at the first kink or bound on its way from `x`. Did any stop?"""
        (table, starts, members), stopped = self, False
        for e in range(len(x)):
            crossed = alpha * table[L1, e] > 0 and new[e] * x[e] < 0
            value = min(max(0.0 if crossed else new[e], table[LOWER, e]), table[UPPER, e])
            new[e], stopped = value, stopped or value != new[e]
        for g in range(len(starts) - 1):
            agreement = 0.0
            for t in range(starts[g], starts[g + 1]):
                agreement += table[NORM, members[t]] ** 2 * x[members[t]] * new[members[t]]
            for t in range(starts[g], starts[g + 1] if agreement < 0 else 0):
                new[members[t]], stopped = 0.0, True
        return stopped

    @kernel
    def young(
        self, alpha: float, x: Floats, gradient: Floats, radius: float, scales: Floats
    ) -> Young:
        """For every `v` within `radius * scales` of `-gradient`. A scale of 0 means `v = 0`."""
        table, starts, members = self
        value = whole = gap = free = freest = 0.0
        factor = using = 1.0
        for again in range(2):
            gap = 0.0
            low, awake = -WORD, np.uint64(0)
            while awake or low + WORD < len(x):
                if not awake:
                    low += WORD
                    awake = _awake(table, alpha, x, gradient, radius, scales, low)
                    continue
                e, awake = low + lowest_bit(awake), awake & (awake - np.uint64(1))
                w, reach, l1 = x[e], radius * scales[e], alpha * table[L1, e]
                l2, worst, left = alpha * table[L2, e], 0.0, 0.0
                for side in range(2):
                    v = using * (reach * (2 * side - 1) - gradient[e]) if scales[e] else 0.0
                    u = soft(v, l1) / l2 if abs(v) > l1 else 0.0
                    if abs(v) > l1 and abs(table[UPPER if v > 0 else LOWER, e]) == math.inf:
                        if l1 > 0 and not again:
                            factor = min(factor, (1 - 4 * EPS) * l1 / abs(v))
                        if l1 + l2 == 0:
                            left, u, v = max(left, abs(v) / scales[e]), w, 0.0
                    u = min(max(u, table[LOWER, e]), table[UPPER, e])
                    term = (u - w) * (v - 0.5 * l2 * (u + w)) - l1 * (abs(u) - abs(w))
                    worst = max(worst, term) if abs(u) < math.inf else math.inf
                gap += worst
                if not again:
                    value += abs(w) * (l1 + 0.5 * l2 * abs(w))
                    free, freest = free + left, max(freest, left)
            for g in range(len(starts) - 1):
                if again and _is_zero(members[starts[g] : starts[g + 1]], x):
                    continue  # the factor has brought it inside its ball
                size = dual = inner = own = 0.0
                for t in range(starts[g], starts[g + 1]):
                    f = np.uint64(members[np.uint64(t)])
                    w, reach = abs(x[f]), radius * scales[f]
                    size += (table[NORM, f] * w) ** 2
                    left = max(using * (abs(gradient[f]) + reach) - alpha * table[L1, f], 0.0)
                    dual += (left / table[NORM, f]) ** 2
                    own += alpha * w * (table[L1, f] + 0.5 * table[L2, f] * w)
                    inner -= using * (gradient[f] * x[f] + reach * w)
                own, excess = own + alpha * math.sqrt(size), math.sqrt(dual) - alpha
                f = np.uint64(members[starts[g]])
                gap += own - inner
                gap += (
                    (excess * table[NORM, f]) ** 2 / (2 * alpha * table[L2, f])
                    if excess > 0
                    else 0.0
                )
                if not again:
                    value += own
                    factor = (
                        min(factor, (1 - 64 * EPS) * alpha / (alpha + excess))
                        if excess > 0
                        else factor
                    )
            whole, using = gap if not again else whole, factor
            if factor == 1:
                break
        return Young(value, whole, factor, gap, free, freest)


@inlined
def _awake(
    table: Floats, alpha: float, x: Floats, g: Floats, radius: float, scales: Floats, low: int
) -> Any:
    """A bit for each of the next entries: whether it is lone, and has a term in the gap."""
    l1, norm, bits, first = table[L1], table[NORM], np.uint64(0), np.uint64(low)
    for k in range(np.uint64(min(WORD, len(x) - low))):
        e = first + k
        held = (x[e] == 0) & (abs(g[e]) + radius * scales[e] <= alpha * l1[e])
        bits |= np.uint64(not (held | (norm[e] > 0))) << k
    return bits


@inlined
def _is_zero(group: Index, x: Floats) -> bool:
    size = 0.0
    for e in group:
        size += abs(x[np.uint64(e)])
    return size == 0


@inlined
def _group_sizes(blocks: Blocks, g: int, alpha: float, x: Floats, gradient: Floats) -> Any:
    """A group's norm, and the dual norm of what its L1 terms leave of the gradient."""
    size = dual = 0.0
    for t in range(blocks.starts[g], blocks.starts[g + 1]):
        e = np.uint64(blocks.members[np.uint64(t)])
        size += (blocks.table[NORM, e] * x[e]) ** 2
        dual += (soft(gradient[e], alpha * blocks.table[L1, e]) / blocks.table[NORM, e]) ** 2
    return math.sqrt(size), math.sqrt(dual)


@kernel
def group_prox(
    blocks: Blocks, g: int, alpha: float, linear: Floats, metric: Floats, out: Floats
) -> None:
    """`Blocks.prox` on one group.

    With `t` the soft-thresholded `linear`, a kept group is `t r / (curvature r + alpha norm^2)`;
    `r` is its own norm. Newton's method on the reciprocal of that equation climbs to its root.
    """
    table, first, last, r = blocks.table, blocks.starts[g], blocks.starts[g + 1], 0.0
    for _ in range(50):
        square = slope = 0.0
        for t in range(first, last):
            e = blocks.members[t]
            curvature = metric[e] + alpha * table[L2, e]
            inverse = 1 / (curvature * r + alpha * table[NORM, e] ** 2)
            left = soft(linear[e], alpha * table[L1, e]) * inverse
            out[e], term = left * r, (table[NORM, e] * left) ** 2
            square, slope = square + term, slope + term * curvature * inverse
        if not (square > 1 + 16 * EPS and slope > 0):
            return
        r += (math.sqrt(square) - 1) * square / slope


def blocks_of(terms: BlockTerms, shape: tuple[int, ...], fit_intercept: bool) -> Blocks:
    """The blocks of `x.ravel()`, for coefficients of this shape, with their intercepts."""
    classes, p = math.prod(shape[:-1]), shape[-1]
    table: Floats = np.zeros((5, classes, p + 1))
    for row, term in zip(table, terms[:5], strict=True):
        row[:, :p] = term
    if fit_intercept:
        table[LOWER, :, p], table[UPPER, :, p] = -math.inf, math.inf
    table = table.reshape(5, -1)
    if terms.groups is None:
        return Blocks(table, *_NO_GROUPS)
    labels = np.append(terms.groups, 0) + np.arange(classes)[:, None] * (
        p * (not terms.across_outputs)
    )
    return _grouped(table, labels.ravel())


def _grouped(table: Floats, labels: Index) -> Blocks:
    members = np.flatnonzero(table[NORM])
    members = members[np.argsort(labels[members], kind="stable")]
    starts = np.flatnonzero(np.diff(labels[members], prepend=-1, append=-1))
    return Blocks(table, starts, members) if len(members) else Blocks(table, *_NO_GROUPS)


def restricted(blocks: Blocks, index: Index) -> Blocks:
    """The blocks of the entries `index`, which are in order and hold whole groups."""
    table = blocks.table.take(index, axis=1)
    if not len(blocks.members):
        return Blocks(table, *_NO_GROUPS)
    return _grouped(table, blocks.labels()[index])
