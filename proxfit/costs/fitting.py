"""From labelled rows with prices to a problem, and to its solution under each loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proxfit import inputs
from proxfit._utils.threads import threads
from proxfit.arrays import Array, Floats, Index, Mask
from proxfit.costs.amounts import Amounts
from proxfit.costs.descent import CostDescent
from proxfit.costs.penalty import ElasticNetPenalty
from proxfit.losses import Loss
from proxfit.losses.expected_cost import CERTAIN, ExpectedCost
from proxfit.paths.starts import usable_start
from proxfit.penalties import ElasticNet
from proxfit.problem import Problem, reductions
from proxfit.result import Result, Status
from proxfit.solvers import new_run, pick, threads_for
from proxfit.solvers.driver import drive

#: The names that a cost-sensitive classifier takes as `loss`.
COST_LOSSES = dict.fromkeys(["expected_cost", "weighted_log", "log"])


@dataclass(frozen=True)
class Cases:
    """Rows with their true classes, amounts and weights."""

    X: Array
    positive: Mask
    amounts: Amounts
    weight: Floats
    #: 1 if a high score means the positive class, and -1 if it means the other one.
    sign: int
    names: NDArray[Any] | None

    def take(self, rows: Index) -> "Cases":
        """Some of the rows."""
        parts = self.X[rows], self.positive[rows], self.amounts.take(rows), self.weight[rows]
        return Cases(*parts, self.sign, self.names)

    @property
    def gain(self) -> Floats:
        """What a high score saves on each row, over a low one."""
        return self.sign * self.amounts.gain(self.positive)

    @property
    def has_both_classes(self) -> bool:
        """Whether each class has some weight."""
        return bool(self.weight[self.positive].any() and self.weight[~self.positive].any())

    def mean(self, values: Floats) -> float:
        """The weighted mean over the rows."""
        return float(np.average(values, weights=self.weight))


@dataclass(frozen=True)
class Fitter:
    """The settings that every fit of one estimator shares."""

    #: The elastic net at `alpha=1`, with its factors and bounds.
    net: ElasticNet
    fit_intercept: bool
    standardize: bool
    solver: Any
    tol: float
    max_iter: int | None
    random_state: Any
    verbose: bool

    def _net(self, cases: Cases) -> ElasticNet:
        return self.net.placed(
            inputs.layout(cases.X.shape[1], cases.names, inputs.table(cases.X).variables)
        )

    def penalty(self, cases: Cases, loss: str, C: float) -> ElasticNetPenalty:
        """The penalty in the units of this loss."""
        scale = cases.mean(np.abs(cases.gain)) if loss == "expected_cost" else 1.0
        return ElasticNetPenalty.from_scale(
            objective_scale=scale or 1.0,
            C=C,
            l1_ratio=self.net.l1_ratio,
            fit_intercept=self.fit_intercept,
            n_samples=float(cases.weight.sum()),
        )

    def problem(self, cases: Cases, loss: str, C: float) -> Problem:
        """The problem of this loss. Where a mistake pays better, it is the row's target."""
        target: tuple[Array, str | Loss, Floats]
        if loss == "expected_cost":
            target = cases.gain, ExpectedCost(), cases.weight
        elif loss == "weighted_log":
            target = cases.gain > 0, "logistic", cases.weight * np.abs(cases.gain)
        else:
            target = cases.positive == (cases.sign > 0), "logistic", cases.weight
        y, formula, weight = target
        net = self._net(cases).times(self.penalty(cases, loss, C).lambda_)
        return Problem(cases.X, y, formula, net, weight, None, self.fit_intercept, self.standardize)

    def fit(self, cases: Cases, loss: str, C: float, last: Any = None) -> Result:
        """Solve, with `last` as a warm start. It gives no warning: the result says how it ended."""
        sides = np.unique(np.sign(cases.gain[(cases.weight > 0) & (cases.gain != 0)]))
        with threads_for(self.solver):
            if loss != "log" and len(sides) < 2:
                result = self._blanket(cases, loss, float(sides.sum()))
            elif loss == "expected_cost":
                result = self._search(cases, C, last)
            else:
                problem = self.problem(cases, loss, C)
                result = self._solve(problem, self.solver, last and usable_start(problem, *last))
        if loss != "expected_cost":
            return result
        # The loss is the cost above each row's better action, so add that action's own cost.
        amounts, positive = cases.amounts, cases.positive
        least = cases.mean(np.minimum(amounts.acting(positive), amounts.waiting(positive)))
        trace = result.trace + [0.0, 0.0, least, 0.0]
        return replace(result, objective=result.objective + least, trace=trace)

    def _solve(self, problem: Problem, solver: Any, start: Any) -> Result:
        run = new_run(problem, self.tol, start, self.random_state)
        return drive(pick(solver, problem), run, self.max_iter, self.verbose)[0]

    def _search(self, cases: Cases, C: float, last: Any) -> Result:
        """The best of the local minima that the convex solution and a few other starts lead to."""
        problem = self.problem(cases, "expected_cost", C)

        def descend(start: Any, rival: float = math.inf) -> Result:
            solver = CostDescent(rival) if self.solver == "auto" else self.solver
            return self._solve(problem, solver, start)

        def better(best: Result, start: Any) -> Result:
            return best if start is None else _lower(best, descend(start, best.objective))

        def each(starts: Sequence[Any]) -> list[Result]:
            return [descend(start) for start in starts]

        # A little ridge makes the start unique. The lasso alone would let rounding share a weight
        # out among collinear columns, and the search would follow it into another valley.
        net = self._net(cases)
        ridged = ElasticNet(1.0, min(net.l1_ratio, 0.9), net.factor, net.lower, net.upper)
        convex = replace(self, net=ridged).problem(cases, "weighted_log", C)
        start, _ = drive(pick("auto", convex), new_run(convex, 1e-8))
        downhill = -problem.gradient_at(np.zeros(len(problem.scales)))
        starts = [start, *filter(None, [_between_means(problem, downhill, start.coef != 0)])]
        side_by_side = self.solver == "auto" and not self.verbose
        best = reduce(_lower, sum(threads.map(each, starts), []) if side_by_side else each(starts))
        best = better(best, last and usable_start(problem, *last))
        if best.coef.any():  # smaller scores make the loss smoother, with fewer local minima
            best = better(best, (best.coef / 5, best.intercept / 5))
        if self.fit_intercept and best.converged:  # a blanket policy is a local minimum too
            blanket = 0 * best.coef, math.copysign(2 * CERTAIN, downhill[-1])
            if problem.value(problem.at(problem.feasible(problem.pack(*blanket)))) < best.objective:
                best = better(best, blanket)
        if not best.coef.any() and abs(best.intercept) >= CERTAIN:  # all such scores are as good
            best = descend((best.coef, math.copysign(2 * CERTAIN, best.intercept)))
        return best

    def _blanket(self, cases: Cases, loss: str, side: float) -> Result:
        """The answer when one action is never the worse, so that no row needs telling apart."""
        coef, net = np.zeros(cases.X.shape[1]), self._net(cases)
        inputs.finite(cases.X, cases.names, cases.weight)
        net.check(coef.shape)
        if not self.fit_intercept or net.value(coef) > 0:
            raise ValueError(
                "under these costs one action is best on every row, and only a free intercept "
                "with zero coefficients can say so: check the costs, fit_intercept and the bounds"
            )
        objective = math.exp(-2 * CERTAIN) if loss == "weighted_log" else 0.0
        gap = objective if loss == "weighted_log" else math.inf
        action = "acting" if side * cases.sign > 0 else "not acting"
        message = f"under these costs {action} is best on every row, so the model is constant"
        intercept, trace = 2 * CERTAIN * (side or -cases.sign), np.array([[0, 0, objective, gap]])
        status: Status = "certified" if gap < math.inf else "stationary"
        return Result(coef, intercept, objective, gap, status, 0.0, 1, "none", message, trace)


def _lower(first: Result, second: Result) -> Result:
    # Rounding must not break a tie, or the currency would choose among equal minima.
    return second if second.objective < first.objective * (1 - 1e-8) else first


def _between_means(problem: Problem, downhill: Floats, used: Mask) -> tuple[Array, Any] | None:
    """A sharp boundary between the two actions' mean rows, on the columns `used`.

    The loss ignores how wrong a row is, so the convex solution, which outliers pull on, can lie
    in a poorer valley than this.
    """
    direction = downhill / problem.scales**2 * np.append(used, True)
    if not direction[:-1].any():
        return None
    direction /= np.abs(direction * problem.scales).max()
    (square,) = problem.rows.sum(reductions.mean_square, direction)
    return problem.unpack(direction * (10 / math.sqrt(square)))
