"""How X is stored and multiplied: the only code that knows dense, sparse, GPU or Dask."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from proxfit import checks
from proxfit.backends.dense import Dense
from proxfit.backends.design import Design
from proxfit.backends.rows import Block, Local, Rows, make_block
from proxfit.backends.sparse import Sparse

__all__ = ["Block", "Design", "Local", "Rows", "as_design", "load"]


def as_design(X: Any) -> Design:
    """The design for an array in this process. The kind of array picks the backend."""
    if isinstance(X, Design):
        return X
    if not sp.issparse(X):
        X = np.asarray(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"X must be a matrix with at least one row and column, got shape {X.shape}"
        )
    if X.dtype.kind not in "biuf":
        X = checks.floats("X", X)
    return Sparse.of(X) if sp.issparse(X) else Dense.of(X)


def load(X: Any, y: Any, sample_weight: Any, offset: Any, *, split: bool = True) -> Rows:
    """The rows of a problem. Without `split` they stay in one block."""
    return Local(*make_block(as_design(X), y, sample_weight, offset), split=split)
