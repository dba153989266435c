"""alpha * inner(sd * w)"""

from typing import Any

import numpy as np

from proxfit.arrays import Array, Floats, Mask, like, to_host
from proxfit.penalties.base import Penalty


class Derived(Penalty):
    """Any object with `value` and `prox` as a `Penalty`, multiplied and on scaled coefficients."""

    def __init__(self, inner: Any, *, alpha: float = 1.0, sd: Floats | None = None) -> None:
        self.inner, self.alpha, self.sd = inner, alpha, sd
        self.separable = getattr(inner, "separable", False)
        self.convex = getattr(inner, "convex", True)
        # A constant column has no effect beside an intercept, so any scale serves for it.
        self._scale = 1.0 if sd is None else np.where(sd > 0, sd, 1.0)

    def value(self, w: Array) -> float:
        value = float(self.inner.value(self._scale * to_host(w)))
        return value if value == np.inf else self.alpha * value

    def prox(self, w: Array, step: Any) -> Array:
        u = self.inner.prox(self._scale * to_host(w), self._inner_step(step))
        return like(np.asarray(u) / self._scale, w)

    def _inner_step(self, step: Any) -> Any:
        step = self.alpha * to_host(step) * self._scale**2
        if self.separable or step.ndim == 0:
            return step[()]
        if np.ptp(step) > 1e-12 * step.max():
            raise ValueError(
                "with standardize=True, a penalty that is not separable has a prox only for steps "
                "in proportion to 1 / problem.sd**2"
            )
        return float(step.max())

    def conjugate(self, v: Floats) -> float:
        return self.alpha * float(self.inner.conjugate(self._inner_pull(v)))

    def _inner_pull(self, v: Floats) -> Floats:
        return v / (self.alpha * self._scale)

    @property
    def certifies(self) -> bool:
        can = getattr(self.inner, "certifies", hasattr(self.inner, "conjugate"))
        return bool(can and self.convex and self.alpha > 0)

    def check(self, shape: tuple[int, ...]) -> None:
        if hasattr(self.inner, "check"):
            self.inner.check(shape)

    def shrink(self, v: Floats) -> float:
        if hasattr(self.inner, "shrink"):
            return float(self.inner.shrink(self._inner_pull(v)))
        return super().shrink(v)

    def unpenalised(self, shape: tuple[int, ...]) -> Mask | None:
        return self.inner.unpenalised(shape) if hasattr(self.inner, "unpenalised") else None

    def alpha_max(self, v: Floats) -> float:
        if hasattr(self.inner, "alpha_max"):
            return float(self.inner.alpha_max(self._inner_pull(v)))
        return super().alpha_max(v)

    def __repr__(self) -> str:
        return ("" if self.alpha == 1 else f"{self.alpha:g} * ") + repr(self.inner)
