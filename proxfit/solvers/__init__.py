"""Solvers, and `solve`, which runs one through the driver."""

from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any

import numpy as np

from proxfit._utils import checks
from proxfit._utils.threads import threads
from proxfit.problem import Problem
from proxfit.result import Result
from proxfit.solvers.base import Function, Run, Solver
from proxfit.solvers.cvxpy import Cvxpy
from proxfit.solvers.driver import drive, warn
from proxfit.solvers.prox_grad import ProxGrad
from proxfit.solvers.prox_newton import ProxNewton
from proxfit.solvers.psgd import PSGD

__all__ = ["PSGD", "SOLVERS", "Cvxpy", "ProxGrad", "ProxNewton", "Run", "Solver", "solve"]

SOLVERS: dict[str, Solver] = {
    solver.name: solver
    for solver in (
        ProxNewton(),
        ProxGrad(),
        ProxGrad(accelerate=False, restart=False, backtrack=False, precondition=False, name="ista"),
        ProxGrad(restart=False, backtrack=False, precondition=False, name="fista"),
        PSGD(),
        PSGD("sgd"),
        PSGD("adam"),
        Cvxpy(),
    )
}


def pick(solver: Any, problem: Problem) -> Solver:
    """The solver for a name, an object or a user's function, if it can take `problem`."""
    if isinstance(solver, str) and solver == "auto":
        newton = SOLVERS["prox_newton"]
        return newton if newton.refusal(problem) is None else ProxGrad(newton=True)
    if isinstance(solver, Solver):
        chosen = solver
    elif callable(solver):
        chosen = Function(solver)
    else:
        chosen = checks.choice("solver", solver, {"auto": SOLVERS["prox_grad"], **SOLVERS})
    if (reason := chosen.refusal(problem)) is not None:
        raise ValueError(f"solver {chosen.name!r} cannot take this problem: {reason}")
    return chosen


def threads_for(solver: Any) -> AbstractContextManager[None]:
    """The context for all of a fit by this solver, its preparations included.

    One stray call of BLAS before the solve would leave its threads spinning all the way through.
    """
    known = SOLVERS.get(solver) if isinstance(solver, str) else solver
    return threads if known is None or getattr(known, "native", False) else nullcontext()


def new_run(problem: Problem, tol: float, start: Any = None, random_state: Any = None) -> Run:
    """Check the settings of a run."""
    tol = checks.number("tol", tol)
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    elif isinstance(random_state, Integral):
        checks.count("random_state", random_state, 0)
    elif not (random_state is None or isinstance(random_state, np.random.Generator)):
        raise ValueError(f"random_state must be None, a seed or a generator, got {random_state!r}")
    if start is None:
        return Run(problem, problem.start(), False, tol, random_state)
    if isinstance(start, Result):
        start = start.coef, start.intercept
    if not isinstance(start, tuple | list) or len(start) != 2:
        raise ValueError("start must be a pair (coef, intercept) or an earlier result")
    return Run(problem, problem.feasible(problem.pack(*start)), True, tol, random_state)


def solve(
    problem: Problem,
    solver: Any = "auto",
    tol: float = 1e-6,
    *,
    max_iter: int | None = None,
    start: Any = None,
    random_state: Any = None,
    verbose: bool = False,
) -> Result:
    """Solve `problem`, and prove how close the answer is.

    Parameters
    ----------
    problem : Problem
    solver : str, Solver or function
        "auto", "prox_newton", "prox_grad", "ista", "fista", "psgd", "prox_sgd", "prox_adam" or
        "cvxpy"; a solver object with its own settings; or a function `solver(problem, run)` that
        yields `(coef, intercept)` once per iteration, or returns one such pair.
    tol : float
        Stop once the duality gap is at most `tol` times the objective above the least loss.
    max_iter : int, optional
        By default the solver's own budget. A fit that stops early warns once.
    start : (coef, intercept) or Result, optional
        By default the intercept-only model.
    random_state : int or Generator, optional
        Seeds the stochastic solvers.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    Result
        Its `gap` bounds `objective - optimum`, whether or not the fit converged.

    Raises
    ------
    TypeError
        If `problem` is not a `Problem`.
    ValueError
        If a setting is not valid, or the solver cannot take this problem.

    Warns
    -----
    ConvergenceWarning
        If the fit stops early. It says what to change.

    Examples
    --------
    >>> import proxfit as pf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> problem = pf.Problem(X, y, "squared", pf.ElasticNet(alpha=0.5, l1_ratio=1))
    >>> result = pf.solve(problem, tol=1e-9)
    >>> result.coef.nonzero()[0].tolist(), round(result.objective, 2)
    ([2, 3, 6, 8], 2152.12)
    >>> print(result.gap <= 1e-9 * result.objective)
    True
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a proxfit.Problem, got {type(problem).__name__}")
    budget = None if max_iter is None else checks.count("max_iter", max_iter)
    with threads_for(solver):
        run = new_run(problem, tol, start, random_state)
        result, _ = drive(pick(solver, problem), run, budget, verbose)
    if not result.converged:
        warn(result.message)
    return result
