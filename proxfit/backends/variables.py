"""A frame's columns, and the coefficients that they stand for."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proxfit.arrays import Index


@dataclass(frozen=True)
class Variables:
    """A frame's columns. A numeric one has a coefficient, and so has each level of the rest."""

    names: list[Any]
    #: The levels of each categorical column, by its position.
    levels: dict[int, list[Any]]

    @property
    def sizes(self) -> Index:
        """How many coefficients each has."""
        sizes = np.ones(len(self.names), dtype=np.intp)
        sizes[list(self.levels)] = list(map(len, self.levels.values()))
        return sizes

    @property
    def starts(self) -> Index:
        """The first coefficient of each, and then the number of them all."""
        return np.append(0, self.sizes.cumsum())

    @property
    def coef_names(self) -> NDArray[Any]:
        """A numeric column's own name, and `variable=level` for a level."""
        names: list[Any] = []
        for j, name in enumerate(self.names):
            names += [f"{name}={level}" for level in self.levels[j]] if j in self.levels else [name]
        return np.fromiter(names, object)


def plain_level(level: Any) -> Any:
    """Text, a number or a boolean as Python's own; anything else, such as an interval, as text."""
    if isinstance(level, np.number | np.bool_ | np.str_):
        level = level.item()
    return level if isinstance(level, str | int | float) else str(level)


def places_of(levels: list[Any], among: list[Any], missing: int) -> list[int]:
    """Where each level is `among` others. `pandas.cut` writes whole ends as 1 or as 1.0."""

    def short(level: Any) -> Any:
        interval = isinstance(level, str) and level.startswith(("(", "["))
        return re.sub(r"\.0(?=, |[])]$)", "", level) if interval else level

    exact = {level: place for place, level in enumerate(among)}
    near = {short(level): place for level, place in exact.items()}
    return [exact.get(level, near.get(short(level), missing)) for level in levels]
