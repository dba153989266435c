"""How the loss is evaluated on a working set, whose entries make up a vector `x`.

Each subproblem can `evaluate`, give its `hessian` as a matrix, and `keep` what the engine needs of
a solution. The last two kinds also multiply by the Hessian without forming it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import generic, internal, kernel
from proxfit._utils.native import axpy, copy, fill
from proxfit._utils.records import record
from proxfit._utils.threads import threads
from proxfit.arrays import TINY, Floats, Index
from proxfit.backends.design import slices
from proxfit.backends.views import Entries, Held
from proxfit.losses.compiled import Compiled
from proxfit.problem import CentredProblem, Point, fused, reductions
from proxfit.problem.fused import Formulas, Fused, Sampling
from proxfit.problem.point import SHRINK, Sums
from proxfit.problem.reductions import Sample
from proxfit.solvers.newton.method import Evaluation

#: A column with under this share of the curvature that its scale suggests has rare large values,
#: which a sample has missed.
MISSED = 0.2


class Units(NamedTuple):
    """A number for each entry, from its column's scale; and `Goal.shifts`."""

    #: The scale, with 1 in place of 0; and as it is.
    scales: Floats
    sizes: Floats
    #: The scale as `Blocks.young` takes it, and one over its square.
    dual: Floats
    weights: Floats
    shifts: Index


class Places(NamedTuple):
    """Where the entries of `x` are in the coefficients `W` and the gradient `G` of a view."""

    entries: Entries
    #: Positions in `W.ravel()`.
    flat: Index
    sizes: Floats
    fit_intercept: bool


class Kept(NamedTuple):
    """For each solution, the rows' derivatives or else a whole `G`; and the classes' overlap."""

    values: Floats
    of_rows: bool
    overlaps: Floats


@record
class Compact(NamedTuple):
    """Rows under a compiled loss, on one thread. All of it can run inside a kernel."""

    rows: Fused
    loss: Compiled
    places: Places
    W: Floats
    G: Floats
    kept: Kept
    sampling: Sampling

    @internal
    def evaluate(self, x: Floats, gradient: Floats, damping: float) -> Evaluation:
        """Write the gradient at `x`, and leave the rows' Hessian weights with this `damping`."""
        scatter(self.places.flat, x, self.W, self.G)
        fused.evaluate(self.rows, self.loss, self.W, self.G, damping)
        return collect(self.places, x, self.G, self.rows.totals, gradient)

    def hessian(self, H: Floats, share: float, rough: bool) -> None:
        """Write the Hessian at the last evaluation, from about this share of the rows."""
        self.rows.sampled_hessian(self.places.entries, share, rough, self.sampling, H)

    @internal
    def times(self, move: Floats, out: Floats) -> None:
        """Write the Hessian at the last evaluation times a move."""
        scatter(self.places.flat, move, self.W, self.G)
        self.rows.add_hessian_times(self.W, self.G)
        collect(self.places, move, self.G, self.rows.totals, out)

    @internal
    def keep(self, row: int) -> None:
        """Keep the last evaluation as this row of the run."""
        keep_rows(self.kept, row, self.rows.residual, self.G)
        if self.rows.coupling.size:
            fused.class_overlap(self.rows.coupling, self.kept.overlaps[row])


@kernel
def scatter(flat: Index, x: Floats, W: Floats, G: Floats) -> None:
    """Put `x` in its places in `W`, and clear `G`."""
    coefficients = W.reshape(-1)
    for e in range(len(x)):
        coefficients[flat[e]] = x[e]
    fill(G.reshape(-1), 0.0)


@kernel
def collect(places: Places, x: Floats, G: Floats, totals: Floats, gradient: Floats) -> Evaluation:
    """Take the `gradient` from `G`, and the rest from the rows' `totals`."""
    whole, size, shift = G.reshape(-1), 0.0, 0.0
    sums = Sums(totals[0], totals[1], totals[2], totals[3], totals[4], totals[5])
    for e in range(len(x)):
        gradient[e], size = whole[places.flat[e]], size + abs(x[e]) * places.sizes[e]
    for c in range(len(G)):
        e = places.entries.starts[c + 1] - 1
        gradient[e] *= places.fit_intercept
        # Coupled classes affect each other, which their own curvatures do not show.
        room = min(totals[fused.CLASSES + c], sums.room)  # damping gives a certificate none
        shift = max(shift, abs(gradient[e]) * min(len(G), 3) / (room + TINY))
    return Evaluation(sums, size, shift)


@generic
def keep_rows(kept: Kept, row: int, residual: Floats, G: Floats) -> None:
    """Keep what the columns outside the working set need, as this row of the run."""
    for c in range(kept.values.shape[1]):
        copy(residual[c] if kept.of_rows else G[c], kept.values[row, c])


@record
class Quadratic(NamedTuple):
    """A quadratic loss from its Hessian and one evaluated point, with no further read of X."""

    H: Floats
    x: Floats
    gradient: Floats
    height: float
    curvature: float
    places: Places

    @kernel
    def evaluate(self, x: Floats, gradient: Floats, damping: float) -> Evaluation:
        copy(self.gradient, gradient)
        height, size, shift, starts = self.height, 0.0, 0.0, self.places.entries.starts
        for e in range(len(x)):
            if x[e] != self.x[e]:
                axpy(x[e] - self.x[e], self.H[e], gradient)
        for e in range(len(x)):
            height += (x[e] - self.x[e]) * (self.gradient[e] + gradient[e]) / 2
            size += abs(x[e]) * self.places.sizes[e]
        for c in range(1, len(starts)):
            gradient[starts[c] - 1] *= self.places.fit_intercept
            shift = max(shift, abs(gradient[starts[c] - 1]) / self.curvature)
        height = max(height, 0.0)
        square, room = 2 * self.curvature * height, self.curvature * (len(starts) - 1)
        sums = Sums(height, square, room, room * self.curvature, 0.0, 2 * SHRINK * height)
        return Evaluation(sums, size, shift)

    def hessian(self, H: Floats, share: float, rough: bool) -> None:
        for e in range(len(H)):
            copy(self.H[e], H[e])

    def keep(self, row: int) -> None:
        pass


class Shared:
    """Rows under any loss, shared out among threads where that pays."""

    #: Set for each run.
    kept = Kept(np.empty((0, 0, 0)), True, np.empty((0, 0, 0)))

    def __init__(
        self,
        formulas: Formulas,
        held: Held,
        places: Places,
        scales: Floats,
        importance: Floats,
        count: int,
    ) -> None:
        self.formulas, self.held, self.places, self.scales = formulas, held, places, scales
        self.importance, n = importance, formulas.n
        runs = (
            slices(n, -(-n // count))
            if held.step or getattr(held.view, "by_row", False)
            else [slice(0, n)]
        )
        self.parts = [formulas.under(held, rows.start, rows.stop) for rows in runs]
        self.W = np.zeros((len(places.entries.starts) - 1, held.width + 1))
        self._Gs = np.zeros((len(runs), *self.W.shape))
        #: The first part, whose arrays have all the rows.
        self.rows = self.parts[0]
        #: The last evaluation's point and damping.
        self.last = np.zeros(len(places.flat)), 0.0
        #: Whether it has a `compact` form.
        self.compiles = isinstance(formulas.loss, Compiled) and len(runs) == 1

    def allow_negative_curvature(self) -> None:
        """From now on, leave each row's curvature as it is and not its positive part."""
        self.parts = [part._replace(floor=-np.inf) for part in self.parts]
        self.rows = self.parts[0]

    def compact(self, size: int) -> Any:
        """Its one part as kernels take it, with memory for a Hessian of `size` entries."""
        rows, loss, scales = self.rows, self.formulas.loss, self.scales[:size]
        assert isinstance(loss, Compiled)
        sampling = fused.new_sampling(self.importance, self.formulas.n, scales)
        return Compact(rows, loss, self.places, self.W, self._Gs[0], self.kept, sampling)

    def _each(self, work: Callable[[Fused, Floats], None], x: Floats) -> Floats:
        """Do `work` on each part with `x` as the coefficients, and add up the gradients."""

        def some(run: Sequence[int]) -> None:
            for k in run:
                work(self.parts[k], self._Gs[k])

        self._Gs[1:] = 0.0
        scatter(self.places.flat, x, self.W, self._Gs[0])
        threads.map(some, range(len(self.parts)))
        for G in self._Gs[1:]:
            self._Gs[0] += G
        return self._Gs[0]

    def evaluate(self, x: Floats, gradient: Floats, damping: float) -> Evaluation:
        G = self._each(lambda rows, G: self.formulas.evaluate(rows, self.W, G, damping), x)
        self.last, totals = (x.copy(), damping), self.parts[0].totals
        for rows in self.parts[1:]:
            totals += rows.totals
        return collect(self.places, x, G, totals, gradient)

    def hessian(self, H: Floats, share: float, rough: bool) -> None:
        def some(run: Sequence[Fused]) -> Floats:
            rows = run[0]._replace(stop=run[-1].stop)
            n, out = rows.stop - rows.start, np.empty(H.shape) if rows.start else H
            memory = fused.new_sampling(self.importance, n, self.scales)
            rows.sampled_hessian(self.places.entries, share, rough, memory, out)
            return out

        for part in threads.map(some, self.parts)[1:]:
            H += part

    def keep(self, row: int) -> None:
        rows = self.parts[0]
        keep_rows(self.kept, row, rows.residual, self._Gs[0])
        if rows.coupling.size:
            np.matmul(rows.coupling, rows.coupling.T, self.kept.overlaps[row])

    def times(self, move: Floats, out: Floats) -> None:
        G = self._each(lambda rows, G: rows.add_hessian_times(self.W, G), move)
        G.take(self.places.flat, out=out, mode="clip")

    def weighted_sums(self) -> Floats:
        """Each entry's column, summed under the curvatures of its class."""

        def add(rows: Fused, G: Floats) -> None:
            rows.X.add_transposed(rows.curvature, rows.start, rows.stop, G, rows.scratch)

        return self._each(add, self.last[0]).take(self.places.flat)


class Reduced:
    """Rows that kernels cannot see, on a device or a cluster. Every sum is one of `reductions`."""

    rows = None

    def __init__(
        self, problem: CentredProblem, index: Index, start: Point, ahead: bool, share: float
    ) -> None:
        self.problem, self.index, self.point = problem, index, start
        #: Whether each evaluation brings its Hessian, since a round costs more than that does.
        self.ahead = ahead
        #: How the next Hessian is sampled; None once it takes all the rows, in float64.
        self.sample = Sample(share, True, problem.scales) if share < 1 else None
        self.last = start.x.ravel()[index], 0.0
        self.points: list[Point] = []

    def _request(self, damping: float) -> tuple[Any, ...]:
        return (self.index, damping, self.sample)[: 2 if self.sample is None else 3]

    @property
    def _constant(self) -> bool:
        """Whether the next Hessian is kept for good, so it is needed once and must be exact."""
        return self.problem.loss.quadratic and self.sample is None

    def _whole(self, x: Floats) -> Floats:
        whole = np.zeros(self.point.x.shape)
        whole.ravel()[self.index] = x
        return whole

    def evaluate(self, x: Floats, gradient: Floats, damping: float) -> Evaluation:
        damping = float(damping)
        also = self._request(damping) if self.ahead and not self._constant else ()
        self.point, self.last = self.problem.at(self._whole(x), *also), (x.copy(), damping)
        gradient[:] = self.point.gradient.ravel()[self.index]
        return evaluation_of(self.problem, self.point)

    def hessian(self, H: Floats, share: float, rough: bool) -> None:
        point, sampled = self.point, self.sample is not None
        if self.sample is not None:
            self.sample = self.sample._replace(share=share, rough=rough) if share < 1 else None
        if self._constant or point.among is None or not np.isin(self.index, point.among).all():
            self._fetch(H)
        else:
            assert point.gram is not None
            known = np.searchsorted(point.among, self.index)
            H[:] = point.gram[np.ix_(known, known)]
        if sampled and not (H.diagonal() >= MISSED * H[-1, -1] * self.problem.sizes**2).all():
            self.sample = None
            self._fetch(H)

    def _fetch(self, H: Floats) -> None:
        (H[:],) = self.problem.sum(reductions.gram, self.point.x, *self._request(self.last[1]))

    def keep(self, row: int) -> None:
        self.points[row:] = [self.point]

    def times(self, move: Floats, out: Floats) -> None:
        sums = self.problem.sum(
            reductions.hessian_times, self.point.x, self.last[1], self._whole(move)
        )
        out[:] = self.problem.join(*sums).ravel()[self.index]


def evaluation_of(problem: CentredProblem, point: Point) -> Evaluation:
    """What the method needs of an evaluated point."""
    sums, slope = Sums(*map(float, point.sums)), point.gradient[..., -1]
    shift = float(np.abs(slope).max()) * slope.size * min(slope.size, 3) / (sums.room + TINY)
    return Evaluation(sums, float((np.abs(point.x) @ problem.sizes).sum()), shift)
