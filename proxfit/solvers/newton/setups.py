"""A working set with its penalty, subproblem and model; and the way back to the whole problem."""

import math
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.threads import threads
from proxfit.arrays import Floats, Index, Mask
from proxfit.backends.views import Costs
from proxfit.penalties.blocks import restricted
from proxfit.problem import CentredProblem, Point
from proxfit.problem.point import Sums
from proxfit.solvers.newton import method, models, plans, screening
from proxfit.solvers.newton.descent import Descent
from proxfit.solvers.newton.joint import Joint
from proxfit.solvers.newton.method import CURRENT, DAMPING, GRADIENT, Evaluation, Solutions, X
from proxfit.solvers.newton.restricted import Restricted
from proxfit.solvers.newton.semismooth import Semismooth
from proxfit.solvers.newton.subproblems import (
    Kept,
    Places,
    Quadratic,
    Reduced,
    Shared,
    evaluation_of,
)
from proxfit.solvers.newton.workspace import Workspace

#: An evaluation of this many nanoseconds is worth sharing among threads, and hides Python's cost.
SHARED = 4e5
_UNIFORM = np.ones(1)


class Iterate:
    """A flat `x` of the whole problem with its gradient. It becomes a `Point` only on request."""

    def __init__(
        self, problem: CentredProblem, x: Floats, gradient: Floats, here: Evaluation, *rest: Any
    ) -> None:
        self.problem, self.x, self.gradient, self.here, self._rest = (
            problem,
            x,
            gradient,
            here,
            rest,
        )
        self._point: Point | None = None

    @classmethod
    def of(cls, problem: CentredProblem, point: Point) -> "Iterate":
        """The iterate at a point."""
        found = cls(problem, point.x.ravel(), point.gradient.ravel(), evaluation_of(problem, point))
        found._point = point
        return found

    @property
    def point(self) -> Point:
        """The same with its bounds on rounding."""
        if self._point is None:
            shape, (sums, size, _) = (*self.problem.coef_shape[:-1], -1), self.here
            x, gradient = self.x.reshape(shape), self.gradient.reshape(shape)
            self._point = self.problem.point(x, gradient, sums, size, *self._rest)
        return self._point


class Found(NamedTuple):
    """A run's solutions in the whole problem, with a row for each. The next run overwrites it."""

    xs: Floats
    gradients: Floats
    #: As in `Solutions`.
    figures: Floats
    overlaps: Floats | None = None
    #: As for `CentredProblem.point`.
    cancelled: Floats | None = None
    #: The points themselves, if the problem evaluated them.
    known: list[Point] | None = None

    def iterate(self, problem: CentredProblem, row: int) -> Iterate:
        """A copy of one solution."""
        if self.known:
            return Iterate.of(problem, self.known[row])
        *sums, size, shift = self.figures[row, :-2].tolist()
        overlap = None if self.overlaps is None else self.overlaps[row]
        cancelled = 0.0 if self.cancelled is None else float(self.cancelled[row])
        arrays = self.xs[row].copy(), self.gradients[row].copy()
        return Iterate(problem, *arrays, Evaluation(Sums(*sums), size, shift), overlap, cancelled)

    def points(self, problem: CentredProblem, count: int) -> Point:
        """The first solutions, as a run of points."""
        shape = (count, *problem.coef_shape[:-1], -1)
        x, gradient = self.xs[:count].reshape(shape), self.gradients[:count].reshape(shape)
        *sums, size, _ = self.figures[:count, :-2].T
        overlap = None if self.overlaps is None else self.overlaps[:count]
        cancelled = 0.0 if self.cancelled is None else self.cancelled[:count]
        return problem.point(x, gradient, Sums(*sums), size, overlap, cancelled)


def new_setup(space: Workspace, index: Index, start: Iterate) -> "Setup":
    """The means to solve on the entries `index`, from `start`."""
    problem, blocks, costs = space.problem, space.problem.blocks, space.costs(index)
    penalty = Restricted(problem, index) if blocks is None else restricted(blocks, index)
    space.setbacks.grow_to(len(index))
    plan = plans.plan(space, penalty, costs, index, start.x)
    kind = ByReductions if space.storage is None else ByHessian if plan.from_hessian else ByKernels
    return kind(space, index, penalty, plan, costs, start)


class Setup:
    """What the three ways to evaluate the loss share."""

    #: The most steps for an alpha, and the most alphas, before the working set is reviewed.
    budget, longest = 50, 1000
    #: The share of a pass over X that an evaluation is, unless the problem counts them itself.
    share = 0.0

    def __init__(
        self,
        space: Workspace,
        index: Index,
        penalty: Any,
        plan: plans.Plan,
        costs: Costs,
        start: Iterate,
    ) -> None:
        self.space, self.index, self.penalty, self.plan = space, index, penalty, plan
        self.units, self.whole = space.units(index), len(index) == space.size
        self.outside: Mask = np.ones(space.size, dtype=bool)
        self.outside[index] = False
        self.sub = self._subproblem(costs, start)
        built = models.build(space, plan, self.sub, penalty, index, self.units.scales)
        self.model, self.compact = built.model, built.compact
        compiled = screening.follow if plan.model == "screened" else method.compiled_follow
        self.follow = compiled if built.compiled else method.follow

    def _subproblem(self, costs: Costs, start: Iterate) -> Any:
        raise NotImplementedError

    def begin(self, start: Iterate, count: int, work: Floats, state: Floats) -> Any:
        """The subproblem for a run of `count` alphas, and its `Evaluation` of `start`."""
        raise NotImplementedError

    def found(self, run: Solutions) -> Found:
        """The run's solutions in the whole problem."""
        raise NotImplementedError

    def goes_on(self, crawled: bool, content: bool, tried: int, finished: int) -> bool:
        """Note the setbacks of a run, and say whether this model may serve the next one too."""
        kind, setbacks = self.plan.model, self.space.setbacks
        if isinstance(self.model, Descent):
            setbacks.sweeps, self.model.taken[0] = self.model.taken[0] / tried, 0.0
        by_products = isinstance(self.model, Semismooth)
        # A screen reports a crawl when it is nearly full, which will not pass.
        failed = crawled and (not content or kind == "screened")
        if failed := failed or (by_products and self.model.hessian.overspent):
            setbacks.add(kind, by_products, len(self.index))
        return not (finished and setbacks.forgive()) and not failed

    def _widened(self, run: Solutions) -> tuple[Floats, Floats]:
        """The run's `xs` on all the entries, and memory for as many gradients."""
        xs, gradients = self.space.memory(len(run.xs))
        xs.fill(0.0)
        xs[:, self.index] = run.xs
        return xs, gradients


class ByReductions(Setup):
    """For rows on a device or a cluster."""

    def _subproblem(self, costs: Costs, start: Iterate) -> Reduced:
        problem = self.space.problem
        if not self.whole:  # each evaluation sees all columns, so the set can follow at no cost
            self.budget = self.longest = 1
        ahead = problem.rows.remote and self.plan.model == "gram"
        return Reduced(problem, self.index, start.point, ahead, self.plan.share)

    def begin(self, start: Iterate, count: int, work: Floats, state: Floats) -> Any:
        self.sub.point, self.sub.points = start.point, []
        state[CURRENT] = start.point is not self.space.problem.null_guide
        return self.sub, start.here

    def found(self, run: Solutions) -> Found:
        points, (xs, gradients) = self.sub.points, self._widened(run)
        gradients[:] = [point.gradient.ravel() for point in points]
        overlaps = None if points[0].overlap is None else np.array([p.overlap for p in points])
        return Found(xs, gradients, run.figures, overlaps, None, points)


class ByKernels(Setup):
    """For rows that kernels can read."""

    def _subproblem(self, costs: Costs, start: Iterate) -> Shared:
        space, plan, storage = self.space, self.plan, self.space.storage
        assert storage is not None
        held = storage.hold(space.entries(self.index), plan.use)
        assert held.entries is not None
        starts, flat = held.entries
        if space.classes > 1:
            flat = flat + np.arange(space.classes).repeat(np.diff(starts)) * (held.width + 1)
        places = Places(held.entries, flat, self.units.sizes, space.problem.fit_intercept)
        sampled = plan.model == "gram" and plan.share < 1
        importance = storage.importance(held, self.units.scales) if sampled else _UNIFORM
        count = threads.count() if plan.evaluation > SHARED and space.problem.loss.rowwise else 1
        self.share = min(costs.products / (storage.whole_cost * space.classes + 1), 1.0)
        parts = space.formulas, held, places, self.units.scales, importance, count
        if space.problem.loss.joint:
            return Joint(space.problem.local_rows(), self.index, *parts)
        return Shared(*parts)

    def begin(self, start: Iterate, count: int, work: Floats, state: Floats) -> Any:
        space, sub, here, of_rows = self.space, self.sub, start.here, not self.sub.held.complete
        length = space.formulas.n if of_rows else space.width
        values = np.empty((count, 0 if self.whole else space.classes, length))
        sub.kept = Kept(values, of_rows, np.empty((count, space.classes, space.classes)))
        sub.last = work[X].copy(), float(state[DAMPING])
        # A quadratic loss has the same Hessian weights everywhere.
        constant = space.problem.loss.quadratic or start.point is space.problem.null_guide
        if not space.weighed and constant:
            space.formulas.weigh_constant(start.point.x)
        elif not space.weighed:
            here = sub.evaluate(work[X], work[GRADIENT], 0.0)
            space.problem.meter[0] += self.share
        space.weighed = True
        return sub if self.compact is None else self.compact._replace(kept=sub.kept), here

    def found(self, run: Solutions) -> Found:
        space, count, (values, of_rows, overlaps) = self.space, len(run.xs), self.sub.kept
        overlaps = overlaps if space.formulas.coupled else None
        if self.whole:
            return Found(run.xs, run.gradients, run.figures, overlaps)
        (xs, gradients), values = self._widened(run), values[:count]
        if of_rows:
            assert space.storage is not None
            rows = values.reshape(-1, values.shape[-1])
            space.storage.transposed(rows, gradients.reshape(len(rows), -1))
            space.problem.meter[0] += 1
        else:
            gradients[:] = values.reshape(count, -1)
        gradients[:, self.index] = run.gradients
        return Found(xs, gradients, run.figures, overlaps)


class ByHessian(ByKernels):
    """For a quadratic loss on all the columns of tall data, which is read only once."""

    quadratic: Quadratic | None = None

    def begin(self, start: Iterate, count: int, work: Floats, state: Floats) -> Any:
        if self.quadratic is None:
            problem, x, gradient = self.space.problem, work[X].copy(), work[GRADIENT].copy()
            H, height = np.empty((len(x), len(x))), self.sub.evaluate(x, gradient, 0.0).sums.height
            self.sub.hessian(H, 1.0, False)
            problem.meter[0], self.share = problem.meter[0] + 2, 0.0
            curvature = float(problem.loss.smoothness)
            self.quadratic = Quadratic(H, x, gradient, height, curvature, self.sub.places)
        return self.quadratic, self.quadratic.evaluate(work[X], work[GRADIENT], 0.0)

    def found(self, run: Solutions) -> Found:
        sub = self.quadratic
        assert sub is not None
        # The Hessian rounds relative to the scores, and not to the residuals.
        cancelled = np.abs(run.xs - sub.x) @ self.units.scales + math.sqrt(2 * sub.height)
        return Found(run.xs, run.gradients, run.figures, None, cancelled)
