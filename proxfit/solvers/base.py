"""What a solver is: a generator of iterates, with no stopping rule, printing or warnings."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from proxfit.arrays import Array, Floats, Index, to_host
from proxfit.problem import Point, Problem


@dataclass
class Run:
    """What a solver is told about one solve.

    Attributes
    ----------
    start : (coef, intercept)
        Where to begin, in the user's units.
    tol : float
        The relative gap at which the driver stops.
    rng : numpy.random.Generator
        The only randomness that a solver should use.

    Examples
    --------
    >>> import proxfit as pf
    >>> def descent(problem, run):
    ...     (w, b), step = run.start, 1 / problem.lipschitz()
    ...     while True:
    ...         gradient, slope = problem.gradient(w, b)
    ...         w, b = problem.penalty.prox(w - step * gradient, step), b - step * slope
    ...         yield w, b
    >>> problem = pf.Problem([[0], [1], [2]], [0, 1, 3], penalty=pf.ElasticNet(0.1))
    >>> pf.solve(problem, descent).status
    'certified'
    """

    problem: Problem
    #: The start as the solvers' `x`, and whether it is better than a cold start.
    x: Floats
    warm: bool
    tol: float
    seed: Any = None
    #: The start evaluated, if that is known.
    point: Point | None = None
    #: The most iterations.
    budget: int = sys.maxsize
    #: Looser tolerances at which a solver that takes many iterations at a time should yield too.
    stops: Sequence[float] = ()

    @property
    def start(self) -> tuple[Array, Any]:
        return self.problem.unpack(self.x)

    @property
    def rng(self) -> np.random.Generator:
        self.seed = np.random.default_rng(self.seed)
        return self.seed


class Steps(NamedTuple):
    """An iterate of a solver that takes several iterations at a time."""

    point: Point
    #: The passes over X so far and the objective, for each iteration before this one.
    earlier: Sequence[Sequence[float]] = ()
    #: Whether the solver expects the certificate to accept it.
    settled: bool = False


class Solver(ABC):
    """A solver with its settings. A subclass sets `name` and writes `iterate`.

    Most solvers of your own need only be a function `solver(problem, run)`: see `Run`.
    """

    name: str
    #: The budget when the caller gives none.
    max_iter: int = 10_000
    #: Whether it runs on proxfit's own threads, with BLAS held to one.
    native = True
    #: The iterations in which it is usually `settled`, so that a costly proof would be wasted.
    patience = 0

    def refusal(self, problem: Problem) -> str | None:
        """Why this solver cannot take `problem`, or None if it can."""
        return None

    @abstractmethod
    def iterate(self, problem: Problem, run: Run) -> Iterator[Steps | Point | Floats]:
        """Yield each iterate, evaluated if the method has done so anyway. Never change one."""

    def runs(self, problem: Problem, alphas: Floats, run: Run) -> Iterator[tuple[Point, Index]]:
        """Runs of points for falling multiples of the penalty, with the iterations of each point.

        A solver that yields none is run for one multiple at a time. The next run may overwrite
        the arrays of the last.
        """
        return iter(())

    def pieces(self, problem: Problem, alphas: Floats) -> list[Floats]:
        """A path's alphas in consecutive pieces, each worth a thread and a cold start."""
        return [alphas]


class Function(Solver):
    """A user's `solver(problem, run)`, which yields `(coef, intercept)` pairs or returns one."""

    native = False

    def __init__(self, function: Callable[[Problem, Run], Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        if isinstance(function, type) and issubclass(function, Solver):
            raise TypeError(f"solver must be an object, not a class: pass {self.name}()")

    def iterate(self, problem: Problem, run: Run) -> Iterator[Floats]:
        answer = self.function(problem, run)
        for pair in answer if isinstance(answer, Iterator) else [answer]:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(
                    f"solver {self.name} must yield or return (coef, intercept), "
                    f"got {type(pair).__name__}"
                )
            yield np.full(run.x.shape, np.nan) if any(map(_blown, pair)) else problem.pack(*pair)


def _blown(part: Any) -> bool:
    """Whether these are numbers that have diverged. What is no number, `pack` refuses by name."""
    if part is None:
        raise TypeError("a solver's coef and intercept must be numbers, got None; use 0 for none")
    values = to_host(part)
    return values.dtype.kind == "f" and not np.isfinite(values).all()
