"""Chooses working sets, solves on them, and checks the entries left out."""

import math
from typing import NamedTuple

import numpy as np

from proxfit.arrays import EPS, Floats, Index
from proxfit.penalties.blocks import Blocks
from proxfit.problem import CentredProblem, Point
from proxfit.solvers.newton import method, working_set
from proxfit.solvers.newton.method import CRAWLS, CURRENT, EVALUATIONS, REGRET, Goal, Solutions
from proxfit.solvers.newton.setups import ByHessian, Found, Iterate, Setup, new_setup
from proxfit.solvers.newton.working_set import DOUBTFUL, ROUGH, SHORT_RUN, Reach, WorkingSet
from proxfit.solvers.newton.workspace import Workspace

#: The alphas in a run on all the entries.
WHOLE_RUN = 100
#: The most numbers that a run keeps of each kind, unless that leaves it under `LANES` alphas.
RUN_NUMBERS, LANES = 2**19, 8
#: The share of the tolerance that the method aims for, so that the certificate agrees with it.
MARGIN = 0.6
#: `Goal.slack` where every digit costs more conjugate gradients: Eisenstat and Walker's rule.
SLACK = 5.0
#: A working set that is this many times its support may be worth a shorter run.
CROWD = 1.4
#: A point is far from the solution if some zero is under this much pressure.
FAR = 2.0
#: The least tolerance for which a quadratic loss is evaluated from its Hessian.
ROUNDED_TOL = 1e-9


class Solved(NamedTuple):
    """What one call of `Engine.advance` did."""

    found: Found
    #: For how many of the alphas the method can do no more. If none, it will go on with the first.
    finished: int
    #: The steps for each of those alphas, or for that first.
    steps: Index
    #: The passes over X and the objective after each step of the last alpha that was tried.
    log: list[tuple[float, float]]


class Solution(NamedTuple):
    """A flat `x` and its gradient, from which the next solutions are predicted."""

    alpha: float
    x: Floats
    gradient: Floats


class Engine:
    """Solves a problem under falling multiples of its penalty, each time from its last point."""

    def __init__(
        self, problem: CentredProblem, start: Point, stationary: bool, solves: int = 1
    ) -> None:
        #: If `stationary`, tolerances are for the stationarity, and not for the gap.
        self.problem, self.stationary = problem, stationary
        self.space, self.last = Workspace(problem, solves), Iterate.of(problem, start)
        self.state, self.reach = np.zeros(CRAWLS + 1), Reach()
        self.solutions: list[Solution] = []
        self.setup: Setup | None = None
        #: Whether to allow nothing for rounding, as once the certificate has refused a point.
        self.strict = False
        self._memory = np.empty((2, self.space.size))
        self._pressure = self._memory[0]

    @property
    def point(self) -> Point:
        """The last iterate."""
        return self.last.point

    def restart(self, point: Point) -> None:
        """Go on from a point that was found elsewhere."""
        self.last, self.solutions, self.space.weighed = Iterate.of(self.problem, point), [], False
        self.state[REGRET] = math.inf

    def advance(self, alphas: Floats, tol: float, budget: int) -> Solved:
        """Solve on one working set, for as many of `alphas` as it is likely to serve."""
        space, summary = self.space, self.problem.summary
        space.may_round = tol >= ROUNDED_TOL and not (self.stationary or self.strict)
        if isinstance(self.setup, ByHessian) and not space.may_round:
            self.setup, space.weighed = None, False
        if (
            space.takes_all()
            or space.screens(self.last.x)
            or (self.setup is not None and self.setup.whole)
        ):
            alphas = alphas[: min(max(RUN_NUMBERS // space.size, LANES), WHOLE_RUN)]
            index, reduction = np.arange(space.size), 0.0
        else:
            numbers = max(space.size, summary.count * (summary.classes or 1))
            alphas = alphas[: min(max(RUN_NUMBERS // numbers, LANES), self.reach.length)]
            pressure = self._pressures(alphas[0])
            # A gradient from far off says little about later alphas, or about who will join.
            far = not self.solutions and _top(pressure) > FAR
            alphas, (index, complete) = self._choose(alphas[:1] if far else alphas, pressure)
            reduction = DOUBTFUL if far and space.solves == 1 and len(index) < space.size else 0.0
            if not (complete or self.solutions):
                alphas, reduction = alphas[:1], ROUGH
        if (setup := self.setup) is None or not np.array_equal(index, setup.index):
            setup = self.setup = self._new_setup(index)
            self.state[REGRET] = math.inf
        alphas, budget = alphas[: setup.longest], min(budget, setup.budget)
        return self._solve_on(setup, alphas, tol, budget, reduction)

    def polish(self, point: Point, index: Index, budget: int) -> Point:
        """Go on from `point`, on these entries alone and as far as rounding allows."""
        self.restart(point)
        self._solve_on(new_setup(self.space, index, self.last), np.ones(1), 0.0, budget, 0.0)
        return self.point

    def top_pressure(self, alpha: float) -> float:
        """The most pressure on a penalised zero of the last iterate."""
        return _top(self._pressures(alpha))

    def _pressures(self, alpha: float) -> Floats:
        """Those on each entry of the last iterate, in the memory that `working_set` reads."""
        assert self.problem.blocks is not None
        self.problem.blocks.pressure(alpha, self.last.x, self.last.gradient, self._pressure)
        return self._pressure

    def _new_setup(self, index: Index) -> Setup:
        return new_setup(self.space, index, self.last)

    def _choose(self, alphas: Floats, pressure: Floats) -> tuple[Floats, WorkingSet]:
        """The alphas of the next run, and a working set for the gradient expected at its end.

        `pressure` is what `_pressures` gives for the first alpha.
        """
        blocks, x, setup = self.problem.blocks, self.last.x, self.setup
        assert blocks is not None
        lean, last = self.space.setbacks.iterative > 0, len(setup.index) if setup else 0
        if len(alphas) == 1:
            most = 2 * np.count_nonzero(x) + working_set.SPARE
            if setup and len(setup.index) < most and not pressure[setup.outside].max() > 1:
                return alphas, WorkingSet(setup.index, True)
            chosen = working_set.choose(self.problem, self._memory, working_set.NEAR, lean, last)
        while len(alphas) > 1:
            ahead, _ = memory = np.empty((2, len(x)))
            blocks.pressure(alphas[-1], x, self._expected(alphas[-1]), ahead)
            # Today's violators go first, or those expected later could keep them out for ever.
            np.multiply(pressure, 1 / EPS, out=ahead, where=pressure > 1)
            # A group's gradient turns, so extrapolating overstates its norm: it needs less margin.
            near = 1 - self.reach.margin + working_set.MARGIN * (len(blocks.members) > 0)
            chosen = working_set.choose(self.problem, memory, near, lean, 0)
            crowded = not chosen.complete or self._crowded(chosen.members)
            if len(alphas) <= SHORT_RUN or not crowded:
                break
            alphas = alphas[: max(2 * len(alphas) // 3, SHORT_RUN)]
        if self.space.nearly_all(chosen):
            return alphas, WorkingSet(np.arange(len(x)), True)
        return alphas, chosen

    def _crowded(self, index: Index) -> bool:
        """Whether candidates for far-off alphas would slow the steps for the near ones."""
        support = np.count_nonzero(self.last.x)
        if self.problem.loss.quadratic or len(index) < CROWD * support + working_set.SPARE // 2:
            return False
        return len(index) ** 2 > self.space.costs(index).products + self.problem.summary.count

    def _expected(self, alpha: float) -> Floats:
        """The gradient at the solution for `alpha`, on the line through the last two."""
        if len(self.solutions) < 2:
            return self.last.gradient
        (before, _, earlier), (last, _, latest) = self.solutions[-2:]
        return latest + (alpha - last) / (last - before) * (latest - earlier)

    def _solve_on(
        self, setup: Setup, alphas: Floats, tol: float, budget: int, reduction: float
    ) -> Solved:
        """Run the method for `alphas`, from the last point and on this working set."""
        problem, state, passes = self.problem, self.state, self.problem.meter[0]
        run, log = self._run(setup, alphas, self._goal(setup, tol, budget, reduction))
        found, steps = setup.found(run), run.figures[:, -2].astype(np.intp)
        finished = tried = len(steps)
        # A new set has the worst violators. If those need no step, the next would be the same.
        checks = not setup.whole and (tried > 1 or steps[0] > 0)
        if checks and isinstance(setup.penalty, Blocks) and problem.blocks is not None:
            finished = working_set.first_violation(
                problem.blocks, run.alphas, found.xs, found.gradients, setup.outside, self._pressure
            )
        if len(alphas) > 1:
            self.reach = self.reach.after(finished, tried, len(setup.index))
        content, crawled = bool(run.figures[-1, -1]), state[CRAWLS] >= method.PATIENCE
        if not content and (crawled or reduction or steps[-1] >= budget):
            finished = min(finished, tried - 1)
        if not setup.goes_on(crawled, content, tried, finished):
            self.setup = None

        self.last = found.iterate(problem, min(finished, tried - 1))
        for row in range(max(finished - 3, 0), finished if self.space.solves > 1 else 0):
            new = Solution(run.alphas[row], found.xs[row].copy(), found.gradients[row].copy())
            self.solutions = [*(old for old in self.solutions[-2:] if old.alpha > new.alpha), new]
        each, least = (
            (problem.meter[0] - passes) / max(state[EVALUATIONS], 1),
            problem.summary.least,
        )
        history = [(passes + each * k, least + height) for k, height in log[: steps[-1]].tolist()]
        return Solved(found, finished, steps[: max(finished, 1)], history)

    def _goal(self, setup: Setup, tol: float, budget: int, reduction: float) -> Goal:
        problem, loss, rounding = self.problem, self.problem.loss, 0.0 if self.strict else 4 * EPS
        slack = SLACK * (setup.plan.smooth and setup.plan.model == "iterative")
        return Goal(
            MARGIN * tol, self.stationary, rounding, float(reduction), budget, slack,
            problem.stake_rule, float(loss.smoothness), bool(loss.quadratic),
            problem.summing_error, problem.summary.magnitude, setup.units.dual, setup.units.weights,
            setup.units.shifts,
        )  # fmt: skip

    def _run(self, setup: Setup, alphas: Floats, goal: Goal) -> tuple[Solutions, Floats]:
        """The rows that `method.follow` fills, and its log."""
        index, state, first = setup.index, self.state, len(self.solutions)
        work, run = np.empty((7, len(index))), Solutions.of(first + len(alphas), len(index))
        work[method.X], work[method.GRADIENT] = self.last.x[index], self.last.gradient[index]
        run.alphas[first:], log = alphas, np.empty((goal.budget, 2))
        for row, (alpha, x, gradient) in enumerate(self.solutions):
            run.alphas[row], run.xs[row], run.gradients[row] = (
                alpha,
                x[index],
                gradient[index],
            )
        state[CURRENT] = state[EVALUATIONS] = 0
        sub, here = setup.begin(self.last, len(alphas), work, state)
        parts = sub, setup.model, setup.penalty, goal
        last = setup.follow(*parts, work, state, here, run, first, log)
        self.problem.meter[0] += state[EVALUATIONS] * setup.share
        return Solutions(*(array[first:last] for array in run)), log


def _top(pressure: Floats) -> float:
    return float(pressure.max(where=pressure < math.inf, initial=0.0))
