"""sum_t (W_t log(sum_(i at risk) s_i e^(z_i)) - sum_(events) s_i z_i)

`W_t` is the weight of the events at the time `t`. Efron's rule takes the mean of that logarithm as
0, 1/m, ..., (m - 1)/m of each of its `m` events is left out of the sum.
"""

from dataclasses import dataclass

import numpy as np

from proxfit._utils import checks
from proxfit.arrays import Array, Floats, to_host
from proxfit.losses.base import Domain
from proxfit.losses.joint import Expansion, JointLoss
from proxfit.losses.partial_likelihood import PartialLikelihood
from proxfit.losses.risk_sets import Outcomes, RiskSets


@dataclass(frozen=True)
class Cox(JointLoss):
    """Minus the log partial likelihood of the proportional hazards model, over the total weight.

    The columns of `y` are `[start,] time, event`. A row is at risk while `start < t <= time`, and
    its `event` is 1, or 0 if it was censored. There is no intercept. `ElasticNetCox` fits this loss
    and adds survival curves; `Problem` and `path` take it as "cox".

    Parameters
    ----------
    ties : "efron" or "breslow"
        The rule for events at the same time. Under Efron's, a weight of 2 is not a repeated row.
    stratified : bool
        Whether `y` has one more column, last, which numbers each row's stratum.

    Raises
    ------
    ValueError
        If a setting is not one of these.

    References
    ----------
    Simon, Friedman, Hastie and Tibshirani (2011). Regularization paths for Cox's proportional
    hazards model via coordinate descent. doi:10.18637/jss.v039.i05

    Examples
    --------
    >>> import proxfit as pf
    >>> X, y = [[1], [0], [1], [0]], [[2, 1], [3, 1], [5, 1], [7, 0]]
    >>> result = pf.solve(pf.Problem(X, y, pf.losses.Cox("breslow"), pf.ElasticNet(0.1)))
    >>> result.coef.round(3), result.status
    (array([0.504]), 'certified')
    """

    ties: str = "efron"
    stratified: bool = False

    domain = Domain(columns=None)

    def __post_init__(self) -> None:
        checks.choice("ties", self.ties, dict.fromkeys(["efron", "breslow"]))
        checks.choice("stratified", self.stratified, dict.fromkeys([True, False]))

    def outcomes(self, y: Floats) -> Outcomes:
        """The columns of `y` by name."""
        if y.ndim != 2 or y.shape[1] - self.stratified not in (2, 3):
            more = ", and then the stratum" * self.stratified
            raise ValueError(
                f"y must have the columns time and event, or start, time and event{more}; "
                f"got shape {y.shape}"
            )
        *start, time, event = np.array(y.T[: y.shape[1] - self.stratified], order="C")
        return Outcomes(
            start[0] if start else None, time, event, y[:, -1] if self.stratified else None
        )

    def check(self, y: Floats) -> None:
        start, time, event, _ = self.outcomes(y)
        if len(odd := event[(event != 0) & (event != 1)]):
            raise ValueError(
                f"the event, which comes after the time in y, must be 1, or 0 for a censored row; "
                f"but it holds {odd[0]:g}"
            )
        if not event.any():
            raise ValueError("y has no event among the rows with any weight: all are censored")
        if start is not None and len(empty := np.flatnonzero(start >= time)):
            raise ValueError(
                f"each start must be before its time, but y has a row that starts at "
                f"{start[empty[0]]:g} and stops at {time[empty[0]]:g}"
            )

    def prepare(self, y: Array, weight: Array | None = None) -> RiskSets:
        weight = np.ones(y.shape[0]) if weight is None else to_host(weight)
        return RiskSets(self.outcomes(to_host(y)), weight, self.ties == "efron")

    def expand_on_host(self, z: Floats, y: RiskSets) -> Expansion:
        return y.expand(z)

    def compile_for(self, y: RiskSets) -> PartialLikelihood:
        return y.likelihood()

    def least(self, y: RiskSets) -> Floats:
        return y.least

    def magnitude(self, y: RiskSets) -> Floats:
        return np.abs(y.least) + y.event  # the logarithm of a sum near 1 rounds as the sum does

    @property
    def safe_shift(self) -> float:
        return 1.0
