"""Argument checks. Each error names the argument and what it must be."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from proxfit.arrays import Floats, to_host

T = TypeVar("T")


def number(
    name: str, value: Any, low: float = 0.0, high: float = math.inf, *, strict: bool = False
) -> float:
    """A finite real number in [low, high], or above `low` when `strict`."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    x = float(value)
    if not (math.isfinite(x) and low <= x <= high) or (strict and x == low):
        wanted = f"{'above' if strict else 'at least'} {low:g}"
        if high < math.inf:
            wanted += f" and at most {high:g}"
        raise ValueError(f"{name} must be a finite number {wanted}, got {value!r}")
    return x


def count(name: str, value: Any, low: int = 1) -> int:
    """A whole number of at least `low`."""
    if not isinstance(value, Integral) or int(value) < low:
        raise ValueError(f"{name} must be a whole number of at least {low}, got {value!r}")
    return int(value)


def choice(name: str, value: Any, options: Mapping[Any, T]) -> T:
    """The option called `value`."""
    try:
        return options[value]
    except (KeyError, TypeError):
        known = ", ".join(map(repr, options))
        raise ValueError(f"unknown {name} {value!r}; choose from {known}") from None


def floats(name: str, value: Any, *, finite: bool = True) -> Floats:
    """A float64 copy on the host, free of NaN and, if `finite`, of infinity."""
    try:
        array = to_host(value)
        if array.dtype.kind in "cmM":
            raise TypeError(f"got {array.dtype}")
        array = np.array(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers ({error})") from None
    if not (np.isfinite(array).all() if finite else not np.isnan(array).any()):
        raise ValueError(f"{name} contains {'NaN' if np.isnan(array).any() else 'infinity'}")
    return array


def per_row(name: str, value: Any, n: int, *, ndim: tuple[int, ...] = (1,)) -> Floats:
    """Finite numbers, one entry for each of the `n` rows of X."""
    array = floats(name, value)
    if array.ndim not in ndim or len(array) != n:
        raise ValueError(
            f"{name} must have one entry for each of the {n} rows of X, got shape {array.shape}"
        )
    return array
