"""An iterate with its loss and gradient, which solvers and the certificate share."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from proxfit._utils.records import record
from proxfit.arrays import TINY, Floats, Index

#: A number about one point, or an array of one for each point of a run.
Figure: TypeAlias = Any
#: The share by which `Sums.shrink_rate` supposes the dual point to be shrunk.
SHRINK = 1e-4


class Sums(NamedTuple):
    """Weighted sums over the rows. With several classes, they are over the classes too."""

    #: The loss above its least value.
    height: Figure
    residual_square: Figure
    room: Figure
    room_square: Figure
    #: The squared scores, each times its room.
    score_square: Figure
    #: What shrinking the derivatives by `SHRINK` can add to the gap, divided by `SHRINK`.
    shrink_rate: Figure


@record
class StakeRule(NamedTuple):
    """How much of a loss depends on the coefficients.

    That is the loss above its least value, but no more than a few times the mean squared derivative
    over the mean curvature. How far off an outlier or a wild offset lies adds to the first and not
    to the second, and it does not change the solution.
    """

    #: 1 if the room stands for the curvature, and 0 if nothing does.
    trust: float
    #: Lower limits on the mean room: a number, and a multiple of the RMS derivative.
    least: float
    relative: float

    def stake(self, sums: Sums) -> Figure:
        """The stake of the points that have these sums."""
        room = np.maximum(sums.room, self.least + self.relative * np.sqrt(sums.residual_square))
        return np.minimum(
            np.abs(sums.height), 4 * sums.residual_square / (self.trust * room + TINY)
        )


@dataclass(frozen=True)
class Point:
    """The loss and its gradient at `x`, which is laid out as `reductions` describes.

    A *run* of points along a path is a `Point` whose fields all have one more axis, in front.
    """

    x: Floats
    gradient: Floats
    loss: Figure
    sums: Sums
    #: The root mean squares of the rows' derivatives, and of the scores as counted by their room.
    rms_residual: Figure
    score_size: Figure
    #: Bounds on the rounding errors of a score, of `loss`, and of a unit column's gradient.
    score_rounding: Figure
    loss_rounding: Figure
    gradient_rounding: Figure
    #: How much of the loss depends on the coefficients: see `StakeRule`.
    stake: Figure
    #: For coupled classes, the sum of the products of each two classes' couplings.
    overlap: Floats | None = None
    #: Some entries and the Hessian among them, if it was asked for in the same pass.
    among: Index | None = None
    gram: Floats | None = None

    @property
    def w(self) -> Floats:
        """The coefficients."""
        return self.x[..., :-1]

    @property
    def mean_room(self) -> Figure:
        """The rows' mean room, which for most losses is their mean curvature."""
        return self.sums.room

    def __getitem__(self, which: int | slice) -> "Point":
        """One point of a run, or a shorter run."""
        values = (getattr(self, field.name) for field in fields(self))
        return Point(*(_pick(value, which) for value in values))

    @classmethod
    def stack(cls, points: Sequence["Point"]) -> "Point":
        """Some points as a run."""
        columns = ([getattr(point, field.name) for point in points] for field in fields(cls))
        return cls(*map(_stacked, columns))


def intercepts_hessian(overlap: Floats) -> Floats:
    """The Hessian among a softmax's intercepts, which is the Laplacian of the classes' overlap."""
    unit = np.eye(overlap.shape[-1])
    apart = overlap * (1 - unit)
    return np.asarray(apart.sum(axis=-1)[..., None] * unit - apart)


def _stacked(values: list[Any]) -> Any:
    if isinstance(values[0], Sums):
        return Sums(*np.transpose(values))
    return None if values[0] is None else np.array(values)


def _pick(value: Any, which: int | slice) -> Any:
    if isinstance(value, Sums):
        return Sums(*(field[which] for field in value))
    return None if value is None else value[which]
