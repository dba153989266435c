"""A problem as solvers see it: a function of `x`, on centred columns."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from proxfit.arrays import EPS, TINY, Floats, Index, namespace
from proxfit.backends import Block, Design, Local, Rows, draw
from proxfit.losses import Loss
from proxfit.penalties import Penalty
from proxfit.penalties.blocks import Blocks, blocks_of
from proxfit.problem import null_model, reductions, summary
from proxfit.problem.point import Figure, Point, StakeRule, Sums

#: Roundings allowed for in a score, a gradient or an objective.
ROUNDING = 16 * EPS


class CentredProblem:
    """Summarised rows under a loss and a penalty, centred if there is an intercept."""

    penalty: Penalty

    def __init__(
        self,
        rows: Rows,
        found: summary.DataSummary,
        loss: Loss,
        fit_intercept: bool,
        standardize: bool,
    ) -> None:
        self.summary, self.coef_shape = found, found.coef_shape
        self.fit_intercept, self.standardize = fit_intercept, standardize
        #: Reads of the whole of X so far. Each run counts on its own copy of the problem.
        self.meter = [0.0]
        self._share = 1.0
        #: Taken from y and added to the intercept, so that a large mean costs no digits.
        self.y_shift: Any = 0.0
        if loss.translates and fit_intercept and found.offset is not None:
            self.y_shift = found.offset if loss.multiclass else float(found.offset)
        self.rows = rows.map(summary.normalised, loss, found.weight, self.y_shift)
        self.loss = loss.for_targets(lambda: summary.targets(self.rows))
        #: The intercept that a cold start takes.
        self._null = np.zeros(found.coef_shape[:-1])
        if fit_intercept:
            self._null = null_model.intercept(self.rows, self.loss, found)
        #: The whitenings found so far, by their columns. Copies of the problem share them.
        self.whitenings: dict[bytes, Floats] = {}
        # The mean curvature can vanish, as when every Huber residual is on the linear part. So it
        # counts for at least one row's, and a classifier's stake for at most 100 RMS derivatives
        # (`stake` multiplies by 4).
        least = loss.translates * min(loss.smoothness, 1.0) / found.count
        self.stake_rule = StakeRule(float(loss.defines("curvature")), least, loss.classifies / 25)
        self._blocks: tuple[Penalty, Blocks | None] | None = None
        self._centre()

    def _centre(self) -> None:
        self.centre, self.sd = np.zeros(self.rows.width), None
        # Sums taken about the means are of no use to a problem that stays uncentred.
        wanted = self.summary.outputs is None and (self.fit_intercept or not self.standardize)
        x = self._null_model() if wanted else None
        if self.fit_intercept or self.standardize or self.loss.joint:
            found, large_mean = summary.centring(self.rows, self.summary.pivot, self.loss, x)
            mean, square = found.first, found.second
            self.sd = np.sqrt(square) if self.standardize else None
            if self.fit_intercept:
                self.centre, self.rows = mean, self.rows.map(summary.centred, mean, large_mean)
            elif self.loss.joint:  # it ignores what all scores share, so no intercept is needed
                self.rows = self.rows.map(summary.centred, mean, large_mean)
            else:
                square = square + mean**2
        else:
            found = summary.moments(self.rows, self.loss, x)
            square = found.second
        #: The columns that are all zero once centred, and so cannot move any score.
        self.idle = square == 0
        #: The root mean square of each centred column, then the intercept's: how much each entry of
        #: `x` adds to the size of a score.
        self.sizes = np.concatenate([np.sqrt(square), [1.0]])
        #: The same with 1 in place of 0.
        self.scales = self.sizes + (self.sizes == 0)
        #: The intercept-only model, if it came free with the moments. A step can start from it,
        #: but it proves nothing: its gradient has more rounding.
        self.null_guide = None
        if x is not None:
            # An idle column's gradient is rounding error, and nothing would stop it from running.
            coef, *rest = found.evaluated
            self.null_guide = self._evaluated(x, coef * ~self.idle, *rest)

    @property
    def n_samples(self) -> int:
        """The rows of X."""
        return self.rows.length

    @property
    def n_features(self) -> int:
        """The columns of X."""
        return self.rows.width

    def at(self, x: Floats, *gram: Any) -> Point:
        """Evaluate the loss at `x`; given an index and a damping, the Hessian there too."""
        coef, intercept, sums, overlap, *matrix = self.sum(reductions.evaluate, x, *gram)
        point = self._evaluated(x, coef, intercept, sums, overlap)
        return replace(point, among=gram[0], gram=matrix[0]) if gram else point

    def _evaluated(
        self, x: Floats, coef: Floats, intercept: Floats, sums: Floats, overlap: Floats
    ) -> Point:
        gradient, size = self.join(coef, intercept), float((np.abs(x) @ self.sizes).sum())
        with np.errstate(all="ignore"):
            return self.point(x, gradient, Sums(*sums), size, overlap if overlap.size else None)

    def point(
        self,
        x: Floats,
        gradient: Floats,
        sums: Sums,
        size: Figure,
        overlap: Floats | None = None,
        cancelled: Figure = 0.0,
    ) -> Point:
        """A point or a run from its sums, with bounds on their rounding.

        `size` is the sum of `|x|` times the columns' scales. If the residuals were never formed,
        `cancelled` is the size of the terms whose difference they are.
        """
        rms, error = sums.residual_square**0.5, self.summing_error
        # Scores count by their room: where the loss is flat, a score's rounding does not matter.
        score_size = (sums.score_square / (sums.room + TINY)) ** 0.5
        score = ROUNDING * (size + score_size)
        loss = error * (abs(sums.height) + 2 * self.summary.magnitude + cancelled**2)
        loss += self.loss_change(score, rms, sums.room)
        return Point(
            x, gradient, sums.height + self.summary.least, sums, rms, score_size,
            score, loss, error * (rms + cancelled), self.stake_rule.stake(sums), overlap,
        )  # fmt: skip

    def loss_change(self, move: Figure, rms: Figure, room: Figure) -> Figure:
        """The most that moving the scores this far can change the loss, from such a point."""
        return move * (rms + np.minimum(self.curvature(room) * move, 2 * self.loss.steepness))

    def curvature(self, room: Figure) -> Figure:
        """A bound on the rows' mean curvature near a point that has this mean room."""
        return self.loss.smoothness if self.loss.smoothness < math.inf else 2 * room + EPS

    @property
    def blocks(self) -> Blocks | None:
        """The penalty as blocks of `x.ravel()`, if it is made of them."""
        if self._blocks is None or self._blocks[0] is not self.penalty:
            terms = self.penalty.block_terms()
            blocks = terms and blocks_of(terms, self.coef_shape, self.fit_intercept)
            self._blocks = self.penalty, blocks
        return self._blocks[1]

    def rounding(self, point: Point, objective: Figure) -> Figure:
        """The rounding error of the objective at `point`."""
        return point.loss_rounding + self.summing_error * abs(objective - point.loss)

    @property
    def summing_error(self) -> float:
        """The relative rounding error of a sum over the rows."""
        return ROUNDING * (1 + math.sqrt(self.summary.count) / 8)

    def gradient_at(self, x: Floats) -> Floats:
        """The loss's gradient alone."""
        return self.join(*self.sum(reductions.gradient, x))

    def sum(self, function: Any, *args: Any) -> tuple[Floats, ...]:
        """One pass: `function(block, loss, *args)`, added up over the blocks."""
        self.meter[0] += self._share
        return self.rows.sum(function, self.loss, *args)

    def join(self, coef: Floats, intercept: Floats) -> Floats:
        """A gradient's two parts as one array. An intercept that is not fitted feels nothing."""
        joined = np.empty((*coef.shape[:-1], coef.shape[-1] + 1))
        joined[..., :-1], joined[..., -1] = coef, intercept if self.fit_intercept else 0.0
        return joined

    def start(self) -> Floats:
        """A cold start: the intercept-only model, moved inside any constraints."""
        return self.feasible(self._null_model())

    def _null_model(self) -> Floats:
        x = np.zeros((*self.coef_shape[:-1], self.n_features + 1))
        x[..., -1] = self._null
        return x

    def feasible(self, x: Floats) -> Floats:
        """`x`, or a point near it that breaks no constraint."""
        if self.penalty.value(x[..., :-1]) < math.inf:
            return x
        x = x.copy()
        x[..., :-1] = self.penalty.prox(x[..., :-1], 1e-30 / self.metric(self.scales**2))
        return x

    def value(self, point: Point) -> float:
        """The objective at an evaluated point."""
        return float(point.loss) + float(self.penalty.value(point.w))

    def metric(self, curvature: Floats) -> Any:
        """What to divide a step by for the prox, given a curvature for each entry of `x`."""
        if self.penalty.separable:
            return curvature[..., :-1]
        if self.sd is None:
            return float(curvature[..., :-1].max())
        scale = np.where(self.sd > 0, self.sd, 1.0) ** 2
        return scale * (curvature[..., :-1] / scale).max()

    def metered(self) -> Self:
        """A copy that counts its own passes, so that runs can share a problem."""
        other = copy.copy(self)
        other.meter = [0.0]
        return other

    def local(self, what: str) -> Local:
        """The rows, for `what` has to pick among them."""
        if not isinstance(self.rows, Local):
            raise ValueError(
                f"{what} needs X in this process; on Dask arrays use the solver 'auto', "
                "'prox_newton' or 'prox_grad', and the gradient of all rows"
            )
        if not self.loss.rowwise:
            raise ValueError(f"{what} needs a loss that is a sum over rows, not {self.loss}")
        return self.rows

    def local_rows(self) -> Block:
        """All the rows as one block, if they are in this process."""
        assert isinstance(self.rows, Local)
        return self.rows.whole

    def take_rows(self, index: Index, weight: Floats | None = None) -> Self:
        """The problem on some rows, in the same coordinates; their weights are made to sum to 1."""
        block = self.local("rows").whole.take(index)
        s = block.weight if weight is None else block.design.asarray(weight)
        return self._on(Local(replace(block, weight=s / namespace(s).sum(s))))

    def sample(self, count: int) -> Self:
        """The problem on so many rows, drawn where they are and in proportion to their weights."""
        whole = self.local("a sample").whole
        rows, weight = draw(whole.weight, count)
        return self._on(Local(replace(whole.take(rows), weight=weight)))

    def on_columns(self, design: Design, penalty: Penalty) -> Self:
        """The same rows under other columns, which take this penalty as it is."""
        other, shape = copy.copy(self), (*self.coef_shape[:-1], design.shape[1])
        other.rows = Local(replace(self.local_rows(), design=design), split=False)
        other.summary = replace(
            self.summary, size=design.size, coef_shape=shape, pivot=design.pivot(0)
        )
        other.coef_shape, other.penalty, other.standardize = shape, penalty, False
        other.meter, other.whitenings = [0.0], {}
        other._centre()
        return other

    def _on(self, rows: Local) -> Self:
        other, design = copy.copy(self), rows.whole.design
        other.null_guide, other.whitenings = None, {}
        other.rows, other._share = rows, self._share * design.size / max(self.summary.size, 1)
        other.summary = replace(self.summary, count=design.shape[0], size=design.size)
        return other
