"""max(0, 1 - t z)^2, with t = 2y - 1 and y in {0, 1}"""

from proxfit.arrays import Array, Floats, clip, namespace
from proxfit.losses.base import Loss


class SquaredHinge(Loss):
    """The loss of a linear support vector machine."""

    classifies = True
    smoothness = 2.0

    def value(self, z: Array, y: Array) -> Array:
        return _shortfall(z, y) ** 2

    def gradient(self, z: Array, y: Array) -> Array:
        return (2 - 4 * y) * _shortfall(z, y)

    def curvature(self, z: Array, y: Array) -> Array:
        return 2 * namespace(z).astype(_shortfall(z, y) > 0, z.dtype)

    def conjugate(self, theta: Array, y: Array) -> Array:
        xp = namespace(theta)
        signed = (2 * y - 1) * theta
        return xp.where(signed > 0, xp.inf, signed + signed**2 / 4)

    def room(self, z: Array, y: Array, gradient: Array) -> Array:
        return namespace(z).abs(gradient)

    def start(self, mean: Floats) -> Floats:
        return mean[1] - mean[0]


def _shortfall(z: Array, y: Array) -> Array:
    return clip(1 - (2 * y - 1) * z, 0.0, None)
