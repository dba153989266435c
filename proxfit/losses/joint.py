"""Losses in which rows compete: sum_k c_k log(sum_i a_ki e^(z_i)) - sum_i d_i z_i"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from proxfit._utils.jit import inlined
from proxfit.arrays import EPS, Array, Floats, like, to_host
from proxfit.losses.base import Loss


class Expansion(NamedTuple):
    """A joint loss to second order. Its arrays have each row's part, over that row's weight."""

    value: Array
    gradient: Array
    #: The Hessian times some moves is `curvature * moves - coupled(moves)`. Both parts are positive
    #: semidefinite. The moves are a vector, or the columns of a matrix.
    curvature: Array
    #: The Hessian's diagonal. Where the model is nearly sure, it is far below `curvature`.
    room: Array
    coupled: Callable[[Array], Array]
    #: A bound on the mean loss's Fenchel-Young gap once the gradient has lost this share of itself.
    shrinking: Callable[[float], float]


class JointLoss(Loss):
    """A sum of log-sum-exps over sets of rows, less a linear term, such as Cox's.

    It ignores what is common to all scores, so it has no intercept. The weights are part of it.
    """

    rowwise = False
    joint = True

    @abstractmethod
    def prepare(self, y: Array, weight: Array | None = None) -> Any:
        """What the formulas get as `y`, from the targets and the weights as they were given."""

    @abstractmethod
    def expand_on_host(self, z: Floats, y: Any) -> Expansion:
        """`expand`, for NumPy arrays."""

    def compile_for(self, y: Any) -> Any:
        """A record like `PartialLikelihood` for the prepared `y`, or None to run from Python."""
        return None

    def expand(self, z: Array, y: Any) -> Expansion:
        """All that solvers and the certificate need at the scores `z`, as arrays of their kind."""
        found = self.expand_on_host(to_host(z), y)
        if isinstance(z, type(found.value)):
            return found
        value, gradient, curvature, room = (like(rows, z) for rows in found[:4])

        def coupled(moves: Array) -> Array:
            return like(found.coupled(to_host(moves)), z)

        return Expansion(value, gradient, curvature, room, coupled, found.shrinking)

    def value(self, z: Array, y: Any) -> Array:
        return self.expand(z, y).value

    def gradient(self, z: Array, y: Any) -> Array:
        return self.expand(z, y).gradient

    def curvature(self, z: Array, y: Any) -> Array:
        return self.expand(z, y).curvature


@inlined
def damped(curvature: Array, gradient: Array, damping: float) -> Array:
    """The diagonal part of the Hessian, as a Newton step takes it."""
    # The Hessian is a difference, which must not round to below zero where the loss is flat.
    return curvature * (1 + 1e3 * EPS) + damping * abs(gradient)


def prepared(loss: Loss, y: Array, weight: Array) -> Any:
    """The targets as any loss's formulas take them."""
    return loss.prepare(y, weight) if isinstance(loss, JointLoss) else loss.prepare(y)
