"""r^2 / 2 where |r| <= delta, and delta * (|r| - delta / 2) beyond, with r = z - y"""

import math
from dataclasses import dataclass

from proxfit import checks
from proxfit.arrays import Array, Floats, clip, namespace
from proxfit.losses.base import Loss


@dataclass(frozen=True)
class Huber(Loss):
    """Squared for errors up to `delta`, which is in the units of `y`, and linear beyond."""

    delta: float = 1.0

    translates = True
    smoothness = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", checks.number("delta", self.delta, strict=True))

    def value(self, z: Array, y: Array) -> Array:
        slope = self.gradient(z, y)
        return slope * (z - y - 0.5 * slope)

    def gradient(self, z: Array, y: Array) -> Array:
        return clip(z - y, -self.delta, self.delta)

    def curvature(self, z: Array, y: Array) -> Array:
        xp = namespace(z)
        return xp.astype(xp.abs(z - y) <= self.delta, z.dtype)

    def conjugate(self, theta: Array, y: Array) -> Array:
        xp = namespace(theta)
        return xp.where(xp.abs(theta) > self.delta, math.inf, theta * (0.5 * theta + y))

    def room(self, z: Array, y: Array, gradient: Array) -> Array:
        return 1 - namespace(z).abs(gradient) / self.delta

    def start(self, mean: Floats) -> Floats:
        return mean
