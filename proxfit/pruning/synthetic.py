"""Made-up rows, on which a pruned model can learn what the whole ensemble predicts."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from proxfit.arrays import Index

#: Made-up rows for each node of the ensemble, and the most rows and values in all.
PER_NODE, MOST_ROWS, MOST_VALUES = 2, 8000, 2**25
#: The share of a made-up row's values that come from a second row.
SWAPPED = 0.3


def rows_wanted(nodes: int, X: Any) -> int:
    """How many rows to make up for an ensemble of this many nodes."""
    return min(PER_NODE * nodes, MOST_ROWS, MOST_VALUES * X.shape[0] // max(X.size, 1) + 1)


def crossed(X: Any, rows: Index, rng: np.random.Generator) -> Any:
    """These `rows` of a prepared X, each with some of its values from a random other row."""
    own, other = X[rows], X[rng.integers(X.shape[0], size=len(rows))]
    if not sp.issparse(X):
        return np.where(rng.random(own.shape, np.float32) < SWAPPED, other, own)
    swapped = sp.csr_array(abs(own) + abs(other))
    swapped.data = (rng.random(swapped.nnz) < SWAPPED).astype(X.dtype)
    return sp.csr_array(own - swapped.multiply(own) + swapped.multiply(other))
