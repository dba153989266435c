"""alpha * sum_j f_j * (l1_ratio * |w_j| + (1 - l1_ratio) / 2 * w_j^2),  lower <= w <= upper"""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils import checks
from proxfit._utils.inheritance import written_for
from proxfit.arrays import EPS, Array, Floats, Mask, like, namespace
from proxfit.penalties.base import Penalty
from proxfit.penalties.blocks import BlockTerms
from proxfit.penalties.columns import PerColumn, Unplaced

#: The settings for each column, as messages name them.
_CALLED = {"factor": "penalty_factor (factor)", "lower": "lower", "upper": "upper"}


class Terms(NamedTuple):
    """An elastic net spelled out: each field is a scalar or has an entry per coefficient."""

    l1: Any
    l2: Any
    lower: Any
    upper: Any


class ElasticNet(PerColumn):
    """The elastic net, with a factor and bounds for each coefficient.

    Parameters
    ----------
    alpha : float
        The strength, at least 0.
    l1_ratio : float
        The share of the L1 norm: 1 is the lasso and 0 is ridge.
    factor : float, array of shape (p,), Series or dict, optional
        Multiplies each coefficient's penalty, as given. 0 frees a coefficient. Infinity drops its
        column, and is kept as bounds of 0.
    lower, upper : float, array of shape (p,), Series or dict, optional
        Bounds on the coefficients. An infinite entry means no bound.

    Raises
    ------
    ValueError
        If a setting is out of range, or the settings for each column differ in length.

    Notes
    -----
    A Series or a dict goes by column name, and a column that it leaves out gets the default.

    References
    ----------
    Zou and Hastie (2005). Regularization and variable selection via the elastic net.
    doi:10.1111/j.1467-9868.2005.00503.x

    Examples
    --------
    >>> import numpy as np, proxfit as pf
    >>> lasso = pf.ElasticNet(alpha=1.0, l1_ratio=1.0, factor=[1, 1, 0], upper=4)
    >>> lasso.prox(np.array([0.5, 9.0, 0.5]), step=1.0)
    array([0. , 4. , 0.5])
    """

    separable = True
    factor: Any = Unplaced()
    lower: Any = Unplaced()
    upper: Any = Unplaced()

    def __init__(
        self,
        alpha: float = 0.01,
        l1_ratio: float = 0.5,
        factor: Any = None,
        lower: Any = None,
        upper: Any = None,
    ) -> None:
        self.alpha = checks.number("alpha", alpha)
        self.l1_ratio = checks.number("l1_ratio", l1_ratio, 0, 1)
        self.sd: Floats | None = None
        self._configure(factor=factor, lower=lower, upper=upper)

    def _defaults(self, width: int) -> dict[str, Any]:
        return {"factor": 1.0, "lower": -math.inf, "upper": math.inf}

    def _set(self, settings: dict[str, Any]) -> None:
        arrays = {name: _setting(name, setting) for name, setting in settings.items()}
        self.factor, self.lower, self.upper = arrays["factor"], arrays["lower"], arrays["upper"]
        if self.factor is None and not self.bounded:
            return
        if self.factor is not None and (self.factor < 0).any():
            raise ValueError("the penalty factor (factor, penalty_factor) must not be negative")
        lengths = {_CALLED[k]: len(a) for k, a in arrays.items() if a is not None and a.ndim}
        if len(set(lengths.values())) > 1:
            raise ValueError(" but ".join(f"{k} has {n} entries" for k, n in lengths.items()))
        lower, upper = self._bounds
        if np.any(lower > upper) or np.any(lower == math.inf) or np.any(upper == -math.inf):
            raise ValueError("lower must not exceed upper, and a finite value must lie between")
        if self.factor is not None and (dropped := np.isinf(self.factor)).any():
            # Bounds hold at alpha=0 too, where the product with infinity has no value.
            self.factor = np.where(dropped, 1.0, self.factor)
            self.lower, self.upper = np.where(dropped, 0.0, lower), np.where(dropped, 0.0, upper)

    @property
    def _bounds(self) -> tuple[Any, Any]:
        lower = -math.inf if self.lower is None else self.lower
        return lower, math.inf if self.upper is None else self.upper

    @property
    def bounded(self) -> bool:
        """Whether any bounds were given."""
        return self.lower is not None or self.upper is not None

    @property
    def terms(self) -> Terms:
        """The weights of `|w|` and of `w^2 / 2`, and the bounds."""
        weight = self.alpha if self.factor is None else self.alpha * self.factor
        l1, l2 = weight * self.l1_ratio, weight * (1 - self.l1_ratio)
        if self.sd is not None:
            l1, l2 = l1 * self.sd, l2 * self.sd**2
        return Terms(l1, l2, *self._bounds)

    def _terms_for(self, w: Array) -> tuple[Array, Terms]:
        if isinstance(w, np.ndarray | list | tuple):
            return np.asarray(w, dtype=np.float64), self.terms
        xp = namespace(w)
        return xp.astype(w, xp.float64), Terms(*(like(term, w) for term in self.terms))

    def value(self, w: Array) -> float:
        w, (l1, l2, lower, upper) = self._terms_for(w)
        xp = namespace(w)
        if self.bounded and xp.any((w < lower) | (w > upper)):
            return math.inf
        size = xp.abs(w)
        if isinstance(l1, float):
            return l1 * float(size.sum()) + 0.5 * l2 * float(np.vdot(w, w))
        return float(xp.sum(size * (l1 + 0.5 * l2 * size)))

    def prox(self, w: Array, step: Any) -> Array:
        w, (l1, l2, lower, upper) = self._terms_for(w)
        xp = namespace(w)
        if isinstance(step, np.ndarray | list | tuple):
            step = like(step, w)
        cut = step * l1
        u = (w - xp.minimum(xp.maximum(w, -cut), cut)) / (1 + step * l2)
        return xp.minimum(xp.maximum(u, lower), upper) if self.bounded else u

    def conjugate(self, v: Floats) -> float:
        l1, l2, lower, upper = self.terms
        excess = np.abs(v) - l1
        with np.errstate(all="ignore"):
            if not self.bounded:
                over = ~(excess <= 0)
                return float((excess[over] ** 2 / (2 * _at(l2, over))).sum())
            w = np.clip(np.where(excess > 0, np.sign(v) * excess / l2, 0.0), lower, upper)
            if np.isinf(w).any():
                return math.inf
            return float((w * (v - l1 * np.sign(w) - 0.5 * l2 * w)).sum())

    @property
    def certifies(self) -> bool:
        l1, l2, lower, upper = self.terms
        return bool(
            np.count_nonzero(l1 + l2) or np.isfinite(lower).any() or np.isfinite(upper).any()
        )

    def check(self, shape: tuple[int, ...]) -> None:
        for attribute, name in _CALLED.items():
            setting = getattr(self, attribute)
            if setting is not None and setting.shape not in ((), shape[-1:]):
                raise ValueError(f"{name} has {len(setting)} entries but X has {shape[-1]} columns")

    def shrink(self, v: Floats) -> float:
        # Also where an L2 part makes the conjugate finite: a faint one leaves it very large.
        l1, l2, lower, upper = self.terms
        size = np.abs(v)
        over = size > l1
        if self.bounded:
            over &= np.where(v > 0, upper == math.inf, lower == -math.inf)
        if np.ndim(l1):
            over &= (l1 > 0) | (l2 == 0)
        if not over.any():
            return 1.0
        return float((_at(l1, over) / size[over]).min()) * (1 - 4 * EPS)

    def unpenalised(self, shape: tuple[int, ...]) -> Mask | None:
        l1, l2, lower, upper = self.terms
        if isinstance(l1, float) and l1 + l2 > 0:
            return None
        free = (l1 + l2 == 0) & (upper - lower == math.inf)
        return np.broadcast_to(free, shape) if np.any(free) else None

    def face(self, w: Floats, step: Any) -> tuple[Mask, Floats]:
        l1, l2, lower, upper = self.terms
        u = self.prox(w, step)
        return ((u != 0) | (l1 == 0)) & (lower < u) & (u < upper), l1 * np.sign(u) + l2 * u

    def residual(self, w: Floats, gradient: Floats, step: Any) -> Floats:
        l1, l2, lower, upper = self.terms
        slope = gradient + l2 * w + l1 * np.sign(w)
        size = np.abs(slope) - l1 * (w == 0)
        if self.bounded:
            size *= np.where(slope < 0, w < upper, w > lower)
        return np.maximum(size, 0.0)

    def block_terms(self) -> BlockTerms | None:
        return BlockTerms(*self.terms) if self.plain else None

    def alpha_max(self, v: Floats) -> float:
        if self.l1_ratio == 0:
            return math.inf
        l1, _, lower, upper = self.terms
        size, weight = np.maximum(v * (upper > 0), -v * (lower < 0)), np.broadcast_to(l1, v.shape)
        return float(np.max(size[weight > 0] / weight[weight > 0], initial=0.0))

    def times(self, alpha: float) -> Penalty:
        if not self.plain:  # its own formulas need not be linear in self.alpha
            return super().times(alpha)
        scaled = copy.copy(self)
        scaled.alpha = self.alpha * alpha
        return scaled

    def standardized(self, sd: Floats) -> Penalty:
        if not self.plain:
            if self.bounded:
                raise ValueError(
                    "standardize=True cannot keep the bounds of an ElasticNet subclass with its "
                    "own value or prox in the user's units; scale the columns yourself"
                )
            return super().standardized(sd)
        scaled = copy.copy(self)
        scaled.sd = sd  # the bounds stay in the user's units
        return scaled

    @property
    def plain(self) -> bool:
        """Whether `terms` is the whole story: a subclass may have changed the formulas."""
        return written_for(self, "plain", "value", "prox") is None

    def __repr__(self) -> str:
        given = self._waiting or vars(self)
        extras = [f", {k}=..." for k in _CALLED if given[k] is not None]
        settings = f"alpha={self.alpha:g}, l1_ratio={self.l1_ratio:g}{''.join(extras)}"
        return f"{type(self).__name__}({settings})"


def _at(term: Any, mask: Mask) -> Any:
    return term if isinstance(term, float) else np.broadcast_to(term, mask.shape)[mask]


def _setting(name: str, value: Any) -> Floats | None:
    if value is None:
        return None
    array = checks.floats(name, value, finite=False)
    if array.ndim > 1:
        raise ValueError(f"{name} must be a number or one per column, got shape {array.shape}")
    return array
