"""sum_j of a function of t = |w_j| whose slope is alpha up to knee * alpha, and then falls evenly
to reach 0 at gamma * alpha. MCP has its knee at 0, and SCAD at 1.
"""

import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from proxfit._utils import checks
from proxfit._utils.inheritance import written_for
from proxfit._utils.records import record
from proxfit.arrays import Array, Floats, like, to_host
from proxfit.penalties.base import Penalty


@record
class Curve(NamedTuple):
    """The penalty on an absolute value `t`, or on an array of them, under the threshold `alpha`."""

    gamma: float
    knee: float

    def value(self, alpha: float, t: Any) -> Any:
        inside = np.minimum(t, self.gamma * alpha)
        past = np.maximum(inside - self.knee * alpha, 0.0)
        return alpha * inside - past**2 / (2 * (self.gamma - self.knee))

    def slope(self, alpha: float, t: Any) -> Any:
        left = (self.gamma * alpha - t) / (self.gamma - self.knee)
        return np.minimum(np.maximum(left, 0.0), alpha)

    def concavity(self, alpha: float, t: Any) -> Any:
        """Minus the second derivative."""
        return ((t >= self.knee * alpha) & (t < self.gamma * alpha)) / (self.gamma - self.knee)


class Concave(Penalty):
    """A penalty that starts as the lasso and levels off, so that large coefficients go unshrunk."""

    separable = True
    convex = False
    knee: ClassVar[float]

    def __init__(self, alpha: float, gamma: float) -> None:
        self.alpha = checks.number("alpha", alpha)
        self.gamma = checks.number("gamma", gamma, self.knee + 1, strict=True)
        self.sd: Any = 1.0

    @property
    def curve(self) -> Curve:
        """The formulas, for standardised coefficients."""
        return Curve(float(self.gamma), float(self.knee))

    def value(self, w: Array) -> float:
        t = self.sd * np.abs(to_host(w).astype(float, copy=False))
        return float(self.curve.value(self.alpha, t[t != 0]).sum())

    def slopes(self, w: Floats) -> Floats:
        """The slope in each `|w_j|`. The lasso with these weights lies above the penalty."""
        return self.sd * self.curve.slope(self.alpha, self.sd * np.abs(w))

    def prox(self, w: Array, step: Any) -> Array:
        v, width, end = to_host(w).astype(float), self.gamma - self.knee, self.gamma * self.alpha
        t, step = self.sd * np.abs(v), to_host(step) * self.sd**2
        low = (t - step * self.alpha).clip(0.0, self.knee * self.alpha)
        high = np.maximum(t, end)
        with np.errstate(all="ignore"):
            middle = ((t * width - step * end) / (width - step)).clip(None, end)
            firm = np.where(t > end, t, np.where(middle > self.knee * self.alpha, middle, low))
            # A longer step makes the middle part concave, so the best point is on another part.
            a, b = (step * self.curve.value(self.alpha, u) + (u - t) ** 2 / 2 for u in (low, high))
            u = np.where(step < width, firm, np.where(a <= b, low, high))
            return like(np.where(u == t, v, np.sign(v) * u / self.sd), w)

    def residual(self, w: Floats, gradient: Floats, step: Any) -> Floats:
        slopes = self.slopes(w)
        at_zero = np.maximum(np.abs(gradient) - slopes, 0.0)
        return np.where(w == 0, at_zero, np.abs(gradient + slopes * np.sign(w)))

    def alpha_max(self, v: Floats) -> float:
        weight = self.slopes(np.zeros(v.shape))
        return float(np.max(np.abs(v)[weight > 0] / weight[weight > 0], initial=0.0))

    def times(self, alpha: float) -> Self:
        """The penalty with its threshold multiplied by `alpha`, and not the whole function."""
        other = copy.copy(self)
        other.alpha = self.alpha * alpha
        return other

    def standardized(self, sd: Floats) -> Penalty:
        if not reweighs(self):
            return super().standardized(sd)
        other = copy.copy(self)
        other.sd = sd
        return other

    def __repr__(self) -> str:
        return f"{type(self).__name__}(alpha={self.alpha:g}, gamma={self.gamma:g})"


def reweighs(penalty: Penalty) -> bool:
    """Whether this is a concave penalty whose `curve` belongs to its value."""
    return isinstance(penalty, Concave) and not written_for(penalty, "curve", "value", "prox")


class MCP(Concave):
    """The minimax concave penalty. It is not convex, so a fit is stationary and not certified.

    With `t = |w_j|` it is `alpha * t - t^2 / (2 * gamma)` up to `gamma * alpha`, and then flat.

    Parameters
    ----------
    alpha : float
        The threshold, at least 0. An estimator's or a path's `alpha` multiplies it.
    gamma : float
        Above 1. A larger one is nearer to the lasso. The usual values suppose `standardize=True`.

    Raises
    ------
    ValueError
        If a setting is out of range.

    References
    ----------
    Breheny and Huang (2011). Coordinate descent algorithms for nonconvex penalized regression,
    with applications to biological feature selection. doi:10.1214/10-AOAS388

    Examples
    --------
    >>> import numpy as np, proxfit as pf
    >>> pf.penalties.MCP(1.0).prox(np.array([0.9, 2.0, 5.0]), step=1.0)
    array([0. , 1.5, 5. ])
    """

    knee = 0.0

    def __init__(self, alpha: float = 1.0, gamma: float = 3.0) -> None:
        super().__init__(alpha, gamma)


class SCAD(Concave):
    """The smoothly clipped absolute deviation. It is not convex, so a fit is not certified.

    It is the lasso up to `|w_j| = alpha`, a parabola up to `gamma * alpha`, and flat beyond.

    Parameters
    ----------
    alpha : float
        The threshold, at least 0. An estimator's or a path's `alpha` multiplies it.
    gamma : float
        Above 2. A larger one is nearer to the lasso. The usual values suppose `standardize=True`.

    Raises
    ------
    ValueError
        If a setting is out of range.

    References
    ----------
    Breheny and Huang (2011). Coordinate descent algorithms for nonconvex penalized regression,
    with applications to biological feature selection. doi:10.1214/10-AOAS388

    Examples
    --------
    >>> import numpy as np, proxfit as pf
    >>> pf.penalties.SCAD(1.0).prox(np.array([0.9, 2.0, 5.0]), step=1.0)
    array([0., 1., 5.])
    """

    knee = 1.0

    def __init__(self, alpha: float = 1.0, gamma: float = 3.7) -> None:
        super().__init__(alpha, gamma)
