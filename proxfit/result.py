"""What a solve returns."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from proxfit.arrays import Array, Floats

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Result:
    """An answer and its certificate.

    Attributes
    ----------
    coef, intercept
        In the user's units: (p,) and a float, or (K, p) and (K,).
    objective : float
    gap : float
        An upper bound on `objective - optimum`, converged or not; infinite if not `certified`.
    converged : bool
        Whether `gap <= tol * objective`, down to rounding error. If not `certified`, whether
        `stationarity <= tol`.
    stationarity : float
        A measure of the least subgradient that has no units; 0 at a solution.
    message : str
        How the fit ended, and what to change if it stopped early.
    n_iter : int
    solver : str
    """

    coef: Array = field(repr=False)
    intercept: Any = field(repr=False)
    objective: float
    gap: float
    converged: bool
    stationarity: float = field(repr=False)
    n_iter: int
    solver: str
    message: str
    #: The columns of `history`, as a plain array.
    trace: Floats = field(repr=False)

    @property
    def certified(self) -> bool:
        """Whether the gap bounds anything. The message says why it does not."""
        return self.gap < math.inf

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each iteration: passes over X and seconds so far, the objective and the gap."""
        import pandas as pd

        index = pd.RangeIndex(1, len(self.trace) + 1, name="iteration")
        return pd.DataFrame(self.trace, index, ["passes", "seconds", "objective", "gap"])
