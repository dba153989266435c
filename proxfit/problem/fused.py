"""The loss and its gradient from one read of X, for rows that kernels can see.

A few rows at a time go through the product with X, the loss's formulas and the product with X's
transpose, while they stay in cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import exact_kernel, kernel
from proxfit._utils.native import aligned, copy, dot, fill, total
from proxfit._utils.records import record, separate
from proxfit.arrays import EPS, TINY, Floats, Index
from proxfit.backends import Block
from proxfit.backends.views import Entries, GramMemory, Held, Sample
from proxfit.losses import Loss
from proxfit.losses import compiled as tiles
from proxfit.losses.compiled import Compiled, row_of
from proxfit.problem.point import SHRINK, Sums

#: The numbers in each group of a tile: few enough for the first cache, or enough to hide Python.
COMPILED_TILE, INTERPRETED_TILE = 992, 2**14
#: The fewest rows in a tile, as memory serves short runs of many classes slowly.
SHORTEST_TILE = 144
#: The running sums of `evaluate`: `Sums`, the height's lost digits, and each class's curvature.
LOST, CLASSES = len(Sums._fields), len(Sums._fields) + 1
HEIGHT, SHRINK_RATE = map(Sums._fields.index, ("height", "shrink_rate"))
_NONE = np.empty(0)


class Sampling(NamedTuple):
    """How much each row weighs in a Hessian beside its curvature, and memory for a sample."""

    importance: Floats
    rows: Index
    roots: Floats
    memory: GramMemory


def new_sampling(importance: Floats, n: int, scales: Floats) -> Sampling:
    """For a Hessian on `n` rows, among entries of these scales."""
    rows, roots = np.empty(n + 1, dtype=np.intp), np.empty(n + 1)
    return Sampling(importance, rows, roots, GramMemory.of(scales, n))


@record
class Fused(NamedTuple):
    """The rows `start:stop` under a view of X, with what the last evaluation left of each."""

    X: Any
    start: int
    stop: int
    step: int
    y: Floats
    least: Floats
    weight: Floats
    offset: Floats
    smoothness: float
    #: The least curvature that a row may have: 0, unless the model can use negative ones.
    floor: float
    #: For each class and row, times the row's weight: the derivative, and the Hessian's diagonal.
    #: The coupling, which is empty for most losses, is times the square root of that weight.
    residual: Floats
    curvature: Floats
    coupling: Floats
    tile: Floats
    scratch: Floats
    totals: Floats

    @kernel
    def loss_and_gradient(self, loss: Compiled, W: Floats, G: Floats, damping: float) -> None:
        """`evaluate`, compiled."""
        evaluate(self, loss, W, G, damping)

    @kernel
    def add_hessian_times(self, W: Floats, G: Floats) -> None:
        """Add the last evaluation's Hessian times `W` to `G`. It overwrites `residual`."""
        for top in range(self.start, self.stop, self.step):
            end = min(top + self.step, self.stop)
            self.X.multiply(W, top, end, self.residual, self.scratch)
            for low in range(top, end, self.tile.shape[1]):
                high = min(low + self.tile.shape[1], end)
                _apply(self.curvature, self.coupling, W, low, high, self.residual, self.tile[0], G)
            self.X.add_transposed(self.residual, top, end, G, self.scratch)

    @kernel
    def sampled_hessian(
        self, entries: Entries, share: float, rough: bool, sampling: Sampling, H: Floats
    ) -> None:
        """The Hessian from this share of the rows, each drawn in proportion to its part in it."""
        (importance, rows, roots, memory), start, n = sampling, self.start, self.stop - self.start
        fill(roots[:n], 0.0)
        for c in range(len(self.curvature)):
            curvature = self.curvature[c, start : self.stop]
            for i in range(n):
                roots[i] += curvature[i] * importance[start + i if len(importance) > 1 else 0]
        rate, count = share * n / total(roots[:n]) if share < 1 else math.inf, 0
        for i in range(n):
            chance = 1.0 if rate == math.inf else min(rate * roots[i], 1.0)
            # Multiples of the golden ratio cover [0, 1) evenly, and repeat with no period of X's.
            taken = roots[i] > 0 and ((start + i) * 2654435769 & 0xFFFFFFFF) < chance * 2.0**32
            rows[count], roots[count] = start + i, chance
            count += taken
        for t in range(count):
            roots[t] = 1 / math.sqrt(roots[t])
        sample = Sample(rows[:count], roots[:count], self.curvature, self.coupling, rough)
        self.X.gram(entries, sample, H, memory)


@separate
def evaluate(rows: Fused, loss: Any, W: Floats, G: Floats, damping: float) -> None:
    """Add the gradient at `W` to `G`, and leave the sums in `rows.totals`.

    `damping` times a secant is added to each row's curvature, for the Hessians that follow.
    """
    fill(rows.totals, 0.0)
    for top in range(rows.start, rows.stop, rows.step):
        end = min(top + rows.step, rows.stop)
        rows.X.multiply(W, top, end, rows.residual, rows.scratch)
        for low in range(top, end, rows.tile.shape[1]):
            high = min(low + rows.tile.shape[1], end)
            _load(rows.tile, rows.y[low:high], rows.residual, rows.offset, W, low)
            loss.fill(rows.tile, low, high - low)
            arrays = rows.residual, rows.curvature, rows.coupling, rows.totals
            weight, least = rows.weight[low:high], rows.least[low:high]
            _reduce(
                rows.tile, weight, least, low, damping, (rows.floor, rows.smoothness), arrays, G
            )
        rows.X.add_transposed(rows.residual, top, end, G, rows.scratch)


@kernel
def _load(tile: Floats, y: Floats, products: Floats, offset: Floats, W: Floats, low: int) -> None:
    copy(y, tile[tiles.TARGET])
    for c in range(len(W)):
        z, intercept = tile[row_of(tiles.SCORES, c)], W[c, W.shape[1] - 1]
        own, given = products[c, low : low + len(y)], offset[c, low : low + len(y)]
        for i in range(len(own)):
            z[i] = own[i] + intercept
        for i in range(len(given)):
            z[i] += given[i]


@kernel
def _reduce(
    tile: Floats,
    s: Floats,
    least: Floats,
    low: int,
    damping: float,
    limits: tuple[float, float],
    arrays: tuple[Floats, Floats, Floats, Floats],
    G: Floats,
) -> None:
    residuals, curvatures, couplings, totals = arrays
    n, coupled, (flattest, smoothness) = len(s), couplings.shape[1] > 0, limits
    height, secant, pearson = tile[tiles.VALUE], tile[tiles.SPARE], tile[tiles.SPARE + 1]
    for i in range(len(least)):
        height[i] -= least[i]
    for i in range(n):
        secant[i], pearson[i] = 0.0, 0.0
    for i in range(n if damping else 0):
        # Twice the curvature of the parabola that has this row's value, slope and least value.
        # It bounds the step where the loss itself is straight.
        floor = 1e3 * EPS * abs(least[i]) if len(least) else 0.0
        secant[i] = damping / (abs(height[i]) + floor + TINY)
    root = tile[tiles.TARGET]  # the formulas are done with it
    for i in range(n if coupled else 0):
        root[i] = math.sqrt(s[i])
    for c in range(len(residuals)):
        z, gradient = tile[row_of(tiles.SCORES, c)], tile[row_of(tiles.GRADIENT, c)]
        curvature, room = tile[row_of(tiles.CURVATURE, c)], tile[row_of(tiles.ROOM, c)]
        own = curvature if coupled else room
        residual, weights = residuals[c, low : low + n], curvatures[c, low : low + n]
        slope = square = rooms = room_square = score_square = mass = 0.0
        for i in range(n):
            g, share = gradient[i], s[i] * own[i]
            residual[i] = s[i] * g
            weights[i] = s[i] * (max(curvature[i], flattest) + secant[i] * g * g)
            slope, square, mass = slope + s[i] * g, square + s[i] * g * g, mass + weights[i]
            rooms, room_square = rooms + share, room_square + share * own[i]
            score_square += (share * z[i]) * z[i]
        for i in range(n):
            pearson[i] += gradient[i] * gradient[i] / (min(room[i], smoothness) + TINY)
        coupling = couplings[c, low : low + n]
        for i in range(len(coupling)):
            coupling[i] = root[i] * room[i]
        G[c, G.shape[1] - 1] += slope
        for k, term in enumerate(Sums(0.0, square, rooms, room_square, score_square, 0.0)):
            totals[k] += term
        totals[CLASSES + c] += mass
    rate = 0.0
    for i in range(n):
        rate += s[i] * min(SHRINK * pearson[i], abs(height[i]))
    totals[SHRINK_RATE] += rate
    _add_carefully(totals, dot(s, height))


@exact_kernel
def _add_carefully(totals: Floats, height: float) -> None:
    """Kahan's sum: the roundings of many equal tiles would otherwise pile up."""
    height -= totals[LOST]
    new = totals[HEIGHT] + height
    totals[HEIGHT], totals[LOST] = new, (new - totals[HEIGHT]) - height if new < math.inf else 0.0


@kernel
def _apply(
    curvatures: Floats,
    couplings: Floats,
    W: Floats,
    low: int,
    high: int,
    moves: Floats,
    shared: Floats,
    G: Floats,
) -> None:
    """Multiply each row's moves, intercepts added, by that row's matrix."""
    fill(shared[: high - low], 0.0)
    for c in range(len(W)):
        move, coupling, intercept = moves[c, low:high], couplings[c, low:high], W[c, W.shape[1] - 1]
        for i in range(len(coupling)):
            shared[i] += coupling[i] * (move[i] + intercept)
    for c in range(len(W)):
        move, coupling, intercept = moves[c, low:high], couplings[c, low:high], W[c, W.shape[1] - 1]
        curvature = curvatures[c, low:high]
        if len(coupling):
            for i in range(len(move)):
                own = move[i] + intercept
                move[i] = curvature[i] * own - coupling[i] * (shared[i] - coupling[i] * own)
        else:
            for i in range(len(move)):
                move[i] = curvature[i] * (move[i] + intercept)
        G[c, G.shape[1] - 1] += total(move)


class Formulas:
    """A block's loss and row vectors as kernels take them, with memory for each row's results."""

    def __init__(self, block: Block, loss: Loss, classes: int) -> None:
        n, compiled = block.design.shape[0], tiles.compiled(loss)
        self.n, self.coupled = n, loss.defines("coupling")
        self.loss = compiled or tiles.form_for(loss, block.y)
        size = (COMPILED_TILE if compiled else INTERPRETED_TILE) // classes
        self._width = min(max(size - size % 16, SHORTEST_TILE), n) if loss.rowwise else n
        offset = np.empty((classes, 0)) if block.offset is None else block.offset.T
        if several := compiled is not None and block.y.ndim == 2:  # their offsets are in y already
            offset = -block.y.T
        self._residual, self._curvature = aligned((2, classes, n))
        self._arrays = (
            block.y if compiled and not several else block.weight,
            _NONE if block.least is None else block.least,
            block.weight,
            np.ascontiguousarray(offset).reshape(classes, -1) if offset.size else offset,
            float(loss.smoothness),
            0.0,
            self._residual,
            self._curvature,
            np.empty((classes, n if self.coupled else 0)),
        )

    def under(self, held: Held, start: int, stop: int) -> Fused:
        """Some of the rows under a view. Each has memory of its own, and so can have a thread."""
        classes, step = len(self._curvature), held.step or stop - start
        if not isinstance(self.loss, Compiled):
            step = max(step, self._width)
        scratch = aligned((held.scratch,)) if classes > 1 else _NONE
        memory = tiles.new_tile(classes, self._width), scratch, np.empty(CLASSES + classes)
        return Fused(held.view, start, stop, step, *self._arrays, *memory)

    def curved_rows(self) -> tuple[int, float]:
        """How many rows had curvature at the last evaluation, and their mean Newton step."""
        step = np.abs(self._residual).sum() / (self._curvature.sum() + TINY)
        return int(np.count_nonzero(self._curvature.any(axis=0))), float(step)

    def weigh_constant(self, x: Floats) -> None:
        """Leave the rows' results for an `x` that has only intercepts, without reading X."""
        W = np.array(x[..., -1:], ndmin=2)
        self.evaluate(self.under(NO_COLUMNS, 0, self.n), W, np.zeros(W.shape), 0.0)

    def evaluate(self, rows: Fused, W: Floats, G: Floats, damping: float) -> None:
        """`evaluate`, in one kernel if the loss and the view are both compiled."""
        if isinstance(self.loss, Compiled) and isinstance(rows.X, tuple):
            rows.loss_and_gradient(self.loss, W, G, damping)
        else:
            evaluate(rows, self.loss, W, G, damping)


@separate
def class_overlap(coupling: Floats, out: Floats) -> None:
    """`coupling @ coupling.T`, from which the Hessian among the intercepts follows."""
    for a in range(len(out)):
        fill(out[a], 0.0)
    for low in range(0, coupling.shape[1], 512):
        for a in range(len(out)):
            for b in range(a):
                out[a, b] += dot(coupling[a, low : low + 512], coupling[b, low : low + 512])
                out[b, a] = out[a, b]


@record
class NoColumns(NamedTuple):
    """The view for a model that has only intercepts, and so need not read X."""

    product: float = 0.0

    def multiply(self, W: Floats, start: int, stop: int, out: Floats, scratch: Floats) -> None:
        for c in range(len(out)):
            fill(out[c, start:stop], self.product)

    def add_transposed(self, R: Floats, start: int, stop: int, G: Floats, scratch: Floats) -> None:
        pass


NO_COLUMNS = Held(NoColumns(), 0, 4 * COMPILED_TILE)


def once(block: Block, loss: Loss, held: Held, x: Floats) -> tuple[Floats, ...]:
    """The gradient at `x`, the weighted derivatives, the `Sums` in one array, and any overlap."""
    W = np.array(x, ndmin=2)
    formulas, G = Formulas(block, loss, len(W)), np.zeros(W.shape)
    rows = formulas.under(held, 0, block.design.shape[0])
    formulas.evaluate(rows, W, G, 0.0)
    overlap = rows.coupling @ rows.coupling.T if rows.coupling.size else _NONE
    return G, rows.residual, rows.totals[:LOST], overlap
