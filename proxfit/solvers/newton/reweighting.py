"""The engine for MCP and SCAD. At zero they are the lasso, so it chooses and checks as for one."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from proxfit.arrays import Floats, Index, Mask
from proxfit.penalties import ElasticNet
from proxfit.penalties.concave import Concave
from proxfit.problem import CentredProblem, Point
from proxfit.solvers.newton import concave, faces, method
from proxfit.solvers.newton.engine import Engine, Solved
from proxfit.solvers.newton.setups import Setup

#: The tolerance of the lasso that a cold fit starts from.
LASSO_TOL = 1e-4
#: The most steps for that lasso, and for a second try at an alpha.
BUDGET = 100


class Reweighting(Engine):
    """It solves the lasso until `leave_the_lasso` is called."""

    def __init__(self, problem: CentredProblem, start: Point, solves: int) -> None:
        assert isinstance(problem.penalty, Concave)
        lasso, self.penalty = copy.copy(problem), problem.penalty
        lasso.penalty = ElasticNet(1.0, 1.0, self.penalty.slopes(np.zeros(problem.n_features)))
        super().__init__(lasso, start, stationary=True, solves=solves)
        self.space.may_screen = False
        self._sd = np.append(np.broadcast_to(self.penalty.sd, problem.n_features), 0.0)
        self._concave, self._misled = False, np.zeros(1)

    def leave_the_lasso(self, alpha: float, cold: bool) -> None:
        """Go on under the concave penalty: from the lasso's solution for `alpha`, if `cold`."""
        if cold:
            self._finish(alpha, LASSO_TOL)
        self._concave, self.setup, self.solutions = True, None, []

    def _new_setup(self, index: Index) -> Setup:
        setup, penalty = super()._new_setup(index), self.penalty
        if not self._concave:
            return setup
        sd, fades = self._sd[index % len(self._sd)], not self.problem.loss.translates
        memory = self._misled, faces.new_face(len(sd)), np.empty(len(sd))
        tangents = concave.Tangents(penalty.curve, float(penalty.alpha), sd, fades, *memory)
        chosen = concave.follow if setup.follow is method.follow else concave.compiled_follow

        def follow(sub: Any, model: Any, *rest: Any) -> int:
            return chosen(tangents, model if hasattr(model, "times") else sub, sub, model, *rest)

        setup.follow = follow  # type: ignore[assignment]
        return setup

    def _finish(self, alpha: float, tol: float) -> Solved:
        budget = BUDGET
        while not (solved := self.advance(np.array([alpha]), tol, budget)).finished:
            if (budget := budget - max(len(solved.log), 1)) <= 0:
                break
        return solved

    def looking_back(
        self, runs: Iterator[tuple[Point, Index]], alphas: Floats, tol: float
    ) -> Iterator[tuple[Point, Index]]:
        """A path's runs, with some points replaced by lower ones from the next alpha.

        A column that leaves the support may mark a jump to another branch of local minima. The old
        branch is shallow near its end, so the new one is tried at the alpha before the jump.
        """
        held: tuple[float, Point, Index] | None = None
        for points, steps in runs:
            points, first, last = _kept(points), 0, len(steps) - 1
            if held is not None:
                yield self._lower(held[0], held[1], points[:1], tol), held[2]
            for k in np.flatnonzero(_leaves(points.w[:-1], points.w[1:])).tolist():
                if k > first:
                    yield points[first:k], steps[first:k]
                lower = self._lower(alphas[k], points[k : k + 1], points[k + 1 : k + 2], tol)
                yield lower, steps[k : (first := k + 1)]
            if last > first:
                yield points[first:last], steps[first:last]
            held, alphas = (alphas[last], points[last:], steps[last:]), alphas[last + 1 :]
        if held is not None:
            yield held[1:]

    def _lower(self, alpha: float, old: Point, following: Point, tol: float) -> Point:
        """`old`, or any lower solution for `alpha` that the `following` one leads to."""
        if not _leaves(old.w, following.w).any():
            return old
        last, solutions, penalty = self.point, self.solutions, self.penalty.times(alpha)
        self.restart(following[0])
        solved = self._finish(alpha, tol)
        new = _kept(solved.found.points(self.problem, 1))
        self.restart(last)
        self.solutions = solutions
        before, after = (point.sums.height[0] + penalty.value(point.w[0]) for point in (old, new))
        content = solved.finished and solved.found.figures[0, -1]
        return new if content and after < (1 - tol) * before else old


def _leaves(before: Floats, after: Floats) -> Mask:
    """For each of a run's coefficients, whether one that was in use is zero afterwards."""
    return np.asarray(((before != 0) & (after == 0)).any(axis=tuple(range(1, before.ndim))))


def _kept(points: Point) -> Point:
    """A run that the engine's next one will not overwrite."""
    return replace(points, x=points.x.copy(), gradient=points.gradient.copy())
