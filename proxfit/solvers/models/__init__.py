"""Quadratic models of the loss on a working set, each able to minimise itself plus the penalty.

A model is `gradient . d + d . H d / 2` for a move `d` from `x`. They differ in how they hold H.
"""

from proxfit.solvers.models.gram import Gram
from proxfit.solvers.models.products import Columns, Products, change

__all__ = ["Columns", "Gram", "Products", "change"]
