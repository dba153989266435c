"""The reference's answers, for the solver "cvxpy"."""

import math
from collections.abc import Iterator
from typing import Any

from proxfit.arrays import Floats, to_host
from proxfit.problem import Problem
from proxfit.reference.formulation import formulate


def answers(problem: Problem) -> Iterator[tuple[Floats, Any]]:
    """Yield `(coef, intercept)` for one attempt after another, and end on the best of them."""
    formulation, tried = formulate(problem), []
    for coef, intercept, *_ in formulation.attempts():
        if problem.penalty.value(coef) == math.inf:  # Clarabel may miss a bound by a hair
            inside = problem.unpack(problem.feasible(problem.pack(coef, intercept)))
            coef, intercept = map(to_host, inside)
        tried.append((formulation.score(coef, intercept), (coef, intercept)))
        yield coef, intercept
    best = min(tried, key=lambda pair: pair[0])
    if best is not tried[-1]:
        yield best[1]
