"""The stopping criterion: whether a point is within `tol` of the optimum."""

import math

import numpy as np

from proxfit.arrays import EPS, TINY
from proxfit.certificate import conditioning, from_sums
from proxfit.certificate.gap import FADING, duality_gap, hidden_by_rounding, why_uncertified
from proxfit.certificate.stationarity import excusable_rounding, face, stationarity
from proxfit.problem import Point, Problem
from proxfit.problem.point import Figure

#: Columns are nearly dependent if whitening them makes a gradient this many times as large.
AMPLIFIED = 1e3
#: A stake says little once the allowance is this share of it.
LOST_STAKE = 1e-2


def allowed(problem: Problem, point: Point, value: Figure, tol: float) -> Figure:
    """`tol` times what is at stake where the penalty has this `value`, or else rounding error."""
    stake, rounding = point.stake + abs(value), excusable_rounding(point)
    curvature = problem.curvature(point.mean_room)
    floor = 4 * problem.loss_change(rounding, point.rms_residual, point.mean_room)
    floor += curvature * EPS**2 * np.vdot(problem.y_shift, problem.y_shift)
    if problem.loss.classifies:  # even the rarest class's probabilities round to 1
        floor += EPS * problem.summary.mean[problem.summary.mean > 0].min()
    if problem.loss.joint:  # and so do the shares of events that are sure
        floor += EPS * problem.summary.magnitude
    return np.maximum(tol * stake, floor + 8 * problem.summing_error * stake)


class Criterion:
    """Decides whether a point is good enough, and keeps the best lower bound on the optimum."""

    def __init__(self, problem: Problem, tol: float, patience: int = 0) -> None:
        self.problem, self.tol = problem, tol
        self.why_uncertified = why_uncertified(problem)
        # The best proof: a point, its objective and its gap. Their difference, the lower bound,
        # would round a small gap away.
        self._point: Point | None = None
        self._objective, self._gap = 0.0, math.inf
        self._allowed: tuple[Point | None, float] = None, 0.0
        # The iterations at which a plain and a costly proof are next due.
        self._next_proof, self._spent = 1, 0.0
        self._next_costly = max(patience, 8 if problem.rows.on_host else 16)

    def review(self, point: Point, objective: float, n: int, passes: float, settled: bool) -> bool:
        """Make the proofs that are due at iteration `n`, and say whether the point will do.

        A solver that has `settled` expects it to, so it is worth more of an effort.
        """
        # A proof can cost more than an iteration, so long solves try one every 5% of the way.
        if settled or n >= self._next_proof:
            self._next_proof = n + 1 + n // 20
            self.prove(point, objective)
        if self.accepts(point, objective):
            return True
        if not (settled or n >= self._next_costly):
            return False
        self.prove(point, objective, effort=max(passes - self._spent, 1.0))
        self._next_costly, self._spent = n + 4 + n // 4, passes
        return self.accepts(point, objective)

    def last_try(self, point: Point, objective: float, passes: float) -> bool:
        """Spend as much on proving the final point as the solver has spent on finding it."""
        for effort in (0.0, max(passes, 200.0)):
            if self.accepts(point, objective):
                return True
            self.prove(point, objective, effort)
        return self.accepts(point, objective)

    def prove(self, point: Point, objective: float, effort: float = 0.0) -> None:
        """Try for a better lower bound. A costly one is taken only if it may end the solve."""
        if self.why_uncertified is None and math.isfinite(objective):
            costly = not effort and (self.problem.rows.remote or from_sums.applies(self.problem))
            enough = self.allowed(point, objective) if costly else math.inf
            gap = duality_gap(self.problem, point, effort, enough)
            if gap < self._excess(point, objective):
                self._point, self._objective, self._gap = point, objective, gap

    def _excess(self, point: Point, objective: float) -> float:
        """The least proven bound on the exact objective at `point` less the optimum."""
        if self._point is None or self._point is point:
            return self._gap
        rounding = self.problem.rounding
        noise = rounding(self._point, self._objective) + rounding(point, objective)
        return max(self._gap + (objective - self._objective), 0.0) + noise

    def gap(self, point: Point, objective: float) -> float:
        """The gap to report. It also covers the rounding error of `objective`."""
        gap = float(self._excess(point, objective) + self.problem.rounding(point, objective))
        return math.inf if math.isnan(gap) else gap

    def allowed(self, point: Point, objective: float) -> float:
        """The excess that counts as converged."""
        if self._allowed[0] is not point:
            value = self.problem.penalty.value(point.w)
            self._allowed = point, float(allowed(self.problem, point, value, self.tol))
        return self._allowed[1]

    def accepts(self, point: Point, objective: float) -> bool:
        """Whether the gap, or failing that stationarity, is within the tolerance."""
        problem = self.problem
        if not math.isfinite(objective):
            return False
        if self.why_uncertified is None:
            return self._excess(point, objective) <= self.allowed(point, objective)
        stationary = stationarity(problem, point) <= self.tol
        if not (problem.loss.convex and problem.penalty.convex):
            return stationary
        allowed = self.allowed(point, objective)
        # Separable classes have no optimum, only an objective that fades away.
        if (
            abs(point.sums.height + objective - point.loss) + problem.rounding(point, objective)
            <= allowed
        ):
            return True
        return stationary and self._newton_decrement(point, allowed) <= allowed

    def _newton_decrement(self, point: Point, allowed: float) -> float:
        """About what a Newton step would gain on the columns that the penalty barely holds."""
        problem = self.problem
        active, subgradient = face(problem, point)
        left = active * (point.gradient[..., :-1] + subgradient)
        error = problem.summing_error * point.rms_residual * problem.scales[:-1]
        # Heavy rows that are fitted to rounding hide what light ones, far off, could still gain.
        stake = point.stake if allowed < LOST_STAKE * point.stake else abs(point.sums.height)
        height = stake + abs(problem.penalty.value(point.w))
        faint = conditioning.faint_columns(problem, np.abs(left) + error, height)
        size = conditioning.projected(problem, faint, left, error)
        square = size**2 + float(np.square(point.gradient[..., -1]).sum())  # with the intercepts
        gain = square * stake / (point.rms_residual**2 + TINY)
        if problem.loss.defines("curvature"):  # most of the weight may lie where the loss is flat
            gain = max(gain, square / (2 * point.mean_room + TINY))
        # What nearly dependent columns leave may lie on a few flat rows, and fall for a long way.
        plain = np.linalg.norm((np.abs(left) + error) / problem.scales[:-1])
        if not problem.loss.translates and (size > AMPLIFIED * plain or self.dependent(point)):
            gain = max(gain, FADING * size)
        return float(min(gain, stake))

    def dependent(self, point: Point) -> bool:
        """Whether nearly dependent columns are the likely reason that `point` is not accepted."""
        value = float(self.problem.penalty.value(point.w))
        return hidden_by_rounding(self.problem, point, value)[1] > 1e6
