"""max(0, 1 - t z)^2, with t = 2y - 1 and y in {0, 1}"""

from typing import Any

from proxfit.arrays import Array, Floats, clip, namespace
from proxfit.losses.base import Loss
from proxfit.losses.compiled import row_by_row


@row_by_row
def _compiled(z: float, y: float, _: float) -> tuple[float, ...]:
    shortfall = 1 - (2 * y - 1) * z
    shortfall = 0.0 if shortfall < 0 else shortfall
    return shortfall**2, (2 - 4 * y) * shortfall, 2.0 * (shortfall > 0), 2 * shortfall


class SquaredHinge(Loss):
    """The loss of a linear support vector machine.

    It takes two classes, and gives no probabilities.

    Examples
    --------
    >>> import numpy as np, proxfit as pf
    >>> pf.losses.SquaredHinge().value(np.array([-1.0, 0.0, 2.0]), np.ones(3))
    array([4., 1., 0.])
    """

    classifies = True
    has_margin = True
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

    @property
    def safe_shift(self) -> float:
        return 1.0

    def compile(self) -> tuple[Any, ...]:
        return (_compiled(),)

    def start(self, mean: Floats) -> Floats:
        return mean[1] - mean[0]


def _shortfall(z: Array, y: Array) -> Array:
    return clip(1 - (2 * y - 1) * z, 0.0, None)
