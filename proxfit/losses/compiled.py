"""A loss's formulas in the form that kernels call: on a tile of rows, in place."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from proxfit._utils.inheritance import written_for
from proxfit._utils.jit import by_address, call, exact_inlined, inlined, kernel
from proxfit._utils.native import aligned
from proxfit._utils.records import record
from proxfit.arrays import Floats
from proxfit.losses.base import Loss
from proxfit.losses.joint import Expansion, JointLoss

#: A tile has a column for each row of the data. Its first rows are these; the last two are free
#: for any use. Several responses have no room there, and are taken from the scores beforehand.
TARGET, VALUE, SPARE = 0, 1, 2
#: Then come four groups, each with a row for each class. The curvature is the Hessian's diagonal.
#: If the classes are coupled, the room is the coupling.
SCORES, GRADIENT, CURVATURE, ROOM = range(4)
_FORMULAS = "value", "gradient", "curvature", "coupling", "room", "conjugate", "least", "prepare"


def new_tile(classes: int, width: int) -> Floats:
    """Memory for the formulas of `width` rows."""
    return aligned((4 + 4 * classes, width))


@inlined
def row_of(group: int, k: int) -> int:
    """The row of a tile for one group and class."""
    return 4 + 4 * k + group


def row_by_row(formulas: Callable[[float, float, float], tuple[float, ...]]) -> Any:
    """Compile `formulas(z, y, setting)`, which gives a row's value, gradient, curvature, room."""
    formulas = exact_inlined(formulas)

    def fill(numbers: Any, settings: Any, classes: int, width: int, count: int) -> None:
        tile, setting = carray(numbers, (4 + 4 * classes, width)), settings[0]
        z, y, value = tile[row_of(SCORES, 0)], tile[TARGET], tile[VALUE]
        gradient, curvature = tile[row_of(GRADIENT, 0)], tile[row_of(CURVATURE, 0)]
        room = tile[row_of(ROOM, 0)]
        for i in range(count):
            value[i], gradient[i], curvature[i], room[i] = formulas(z[i], y[i], setting)

    fill.__qualname__ = formulas.__module__.rpartition(".")[2]  # each loss has a cache of its own
    return by_address(fill)


@record
class Compiled(NamedTuple):
    """Compiled formulas, with the loss's settings."""

    address: int
    settings: Floats

    @kernel
    def fill(self, tile: Floats, first: int, count: int) -> None:
        """Work out the tile's first `count` columns, which are the rows from `first` on."""
        call(self.address, (tile, self.settings, (len(tile) - 4) // 4, tile.shape[1], count))


class Interpreted:
    """The same for a loss without a compiled form, from its array formulas."""

    #: A joint loss at the last scores.
    expansion: Expansion

    def __init__(self, loss: Loss, y: Any) -> None:
        self.loss, self.y = loss, y

    def fill(self, tile: Floats, first: int, count: int) -> None:
        loss, groups = self.loss, tile[4:, :count].reshape(-1, 4, count)
        y = self.y[first : first + count] if loss.rowwise else self.y
        z = np.array(groups[:, SCORES].T if loss.multiclass else groups[0, SCORES], order="C")
        if isinstance(loss, JointLoss):
            self.expansion = found = loss.expand(z, y)
            tile[VALUE, :count], groups[0, GRADIENT] = found.value, found.gradient
            groups[0, CURVATURE], groups[0, ROOM] = found.curvature, found.room
            return
        gradient = loss.gradient(z, y)
        room, coupling = loss.room(z, y, gradient), loss.coupling(z, y)
        curvature = loss.curvature(z, y) if loss.defines("curvature") else room
        if coupling is not None:
            curvature, room = np.abs(curvature - coupling**2), coupling
        tile[VALUE, :count] = loss.value(z, y)
        for group, values in (GRADIENT, gradient), (CURVATURE, curvature), (ROOM, room):
            groups[:, group] = np.transpose(values)


def compiled(loss: Loss) -> Compiled | None:
    """The loss's compiled form, unless it has none or has replaced a formula that went into it."""
    if not loss.defines("compile") or written_for(loss, "compile", *_FORMULAS):
        return None
    address, *settings = loss.compile()
    return Compiled(address, np.array([*settings, 0.0]))


def form_for(loss: Loss, y: Any) -> Any:
    """What fills tiles for a loss that `compiled` has nothing for."""
    own = isinstance(loss, JointLoss) and loss.compile_for(y)
    replaced = own and written_for(loss, "compile_for", "expand", "expand_on_host")
    return own if own and not replaced else Interpreted(loss, y)


def results(form: Any, z: Floats, y: Floats) -> list[Floats]:
    """What either form gives for these rows: the value, gradient, curvature and room."""
    if y.ndim == 2:
        z, y = z - y if isinstance(form, Compiled) else z, y[:, 0]
    scores = z.reshape(len(z), -1).T
    tile = new_tile(len(scores), len(z))
    tile[TARGET], tile[row_of(SCORES, 0) :: 4] = y, scores
    form.fill(tile, 0, len(z))
    groups = (
        tile[row_of(group, 0) :: 4].T.reshape(z.shape) for group in (GRADIENT, CURVATURE, ROOM)
    )
    return [tile[VALUE], *groups]


def safe_shift(loss: Loss) -> float | None:
    """The loss's `safe_shift`, if that was written for its formulas."""
    return None if written_for(loss, "safe_shift", *_FORMULAS) else loss.safe_shift
