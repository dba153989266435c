"""alpha * (l1_ratio * sum_g sqrt(size of g) * |w_g|_2 + (1 - l1_ratio) / 2 * |w|^2)"""

import math
from typing import Any

import numpy as np

from proxfit import checks
from proxfit.arrays import EPS, TINY, Array, Floats, like, to_host
from proxfit.penalties.base import Penalty


class GroupElasticNet(Penalty):
    """The elastic net that keeps or drops whole groups of columns.

    Parameters
    ----------
    alpha : float
        The strength, at least 0.
    l1_ratio : float
        The share of the group norms: 1 is the group lasso and 0 is ridge.
    groups : array of shape (p,), or a list of lists
        A label for each column, or the column numbers of each group. With several classes, each
        class has its own groups.
    """

    def __init__(self, alpha: float, l1_ratio: float, groups: Any) -> None:
        self.alpha = checks.number("alpha", alpha)
        self.l1_ratio = checks.number("l1_ratio", l1_ratio, 0, 1)
        self.groups = groups
        if not np.iterable(groups) or not len(groups := list(groups)):
            raise ValueError("groups must give a label for each column, or each group's columns")
        if np.ndim(groups[0]):
            columns = np.concatenate(groups)
            if not np.array_equal(np.sort(columns), np.arange(len(columns))):
                raise ValueError("groups must name each of the columns 0, 1, 2, ... exactly once")
            groups = np.repeat(range(len(groups)), list(map(len, groups)))[np.argsort(columns)]
        _, self._group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self._l1 = self.alpha * self.l1_ratio * np.sqrt(sizes)
        self._l2 = self.alpha * (1 - self.l1_ratio)

    def _norms(self, w: Floats) -> Floats:
        squares = [np.bincount(self._group, row**2) for row in np.atleast_2d(w)]
        return np.sqrt(squares).reshape(*w.shape[:-1], -1)

    def value(self, w: Array) -> float:
        norms = self._norms(to_host(w))
        return float((norms * (self._l1 + self._l2 / 2 * norms)).sum())

    def prox(self, w: Array, step: float) -> Array:
        v = to_host(w)
        norms = self._norms(v)
        kept = np.maximum(norms - step * self._l1, 0.0) / (norms + TINY) / (1 + step * self._l2)
        return like(v * kept[..., self._group], w)

    def conjugate(self, v: Floats) -> float:
        excess = float((np.maximum(self._norms(v) - self._l1, 0.0) ** 2).sum())
        return excess / (2 * self._l2) if self._l2 else math.inf if excess else 0.0

    @property
    def certifies(self) -> bool:
        return self.alpha > 0

    def shrink(self, v: Floats) -> float:
        return (1 - 16 * EPS) / max(self.alpha_max(v), 1.0) if self._l1.any() else 1.0

    def alpha_max(self, v: Floats) -> float:
        # Ridge never zeroes a group, so start where a thousandth of it on the norms would.
        return float((self._norms(v) / (self._l1 if self.l1_ratio else 1e-3 * self._l2)).max())

    def check(self, shape: tuple[int, ...]) -> None:
        if len(self._group) != shape[-1]:
            raise ValueError(f"groups covers {len(self._group)} columns but X has {shape[-1]}")

    def __repr__(self) -> str:
        settings = f"alpha={self.alpha:g}, l1_ratio={self.l1_ratio:g}, {len(self._l1)} groups"
        return f"{type(self).__name__}({settings})"
