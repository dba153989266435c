"""The CVXPY reference as a solver."""

from collections.abc import Iterator

from proxfit.arrays import Floats
from proxfit.problem import Problem
from proxfit.solvers.base import Run, Solver


class Cvxpy(Solver):
    """Clarabel's answer to the reference formulation. It is slow, and shares no formula."""

    name = "cvxpy"
    native = False

    def refusal(self, problem: Problem) -> str | None:
        from proxfit import reference

        return reference.refusal(problem)

    def iterate(self, problem: Problem, run: Run) -> Iterator[Floats]:
        from proxfit import reference

        for coef, intercept in reference.answers(problem):
            yield problem.pack(coef, intercept)
