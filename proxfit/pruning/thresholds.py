"""Rounding thresholds, so that they pack into fewer bits."""

from dataclasses import replace
from typing import Any

import numpy as np

from proxfit.pruning.trees import LARGEST, Singles, Trees

#: The share of the rows that rounding the thresholds may move across a split, on average.
MOVED = 1e-4


def shorten_thresholds(trees: Trees, X: Any) -> Trees:
    """Drop as many of all thresholds' last bits as hardly moves any row of a prepared X."""
    dense, feature = trees.columns(X)
    at = np.flatnonzero(trees.is_split)
    exact, dropped = trees.threshold[at], np.arange(17, dtype=np.uint32)[:, None]
    inward = exact.view(np.uint32) >> dropped << dropped
    outward = np.minimum(inward + (1 << dropped), LARGEST.view(np.uint32) >> dropped << dropped)
    options: Singles = np.stack([inward, outward.astype(np.uint32)]).view(np.float32)
    moved = np.empty(options.shape)
    for column in np.unique(feature[at]):
        own, values = feature[at] == column, np.sort(dense[:, column])
        cuts, first, back = np.unique(exact[own], return_index=True, return_inverse=True)
        below = values.searchsorted(options[..., np.flatnonzero(own)[first]], "right")
        moved[..., own] = np.abs(below - values.searchsorted(cuts, "right"))[..., back]
    harm = moved.min(axis=0)
    # A small split can lose all its rows while the mean stays low, so count those apart.
    share = np.minimum(trees.mass[at + 1], trees.mass[trees.right[at]])
    rows = len(dense) * share / trees.mass[trees.roots][trees.tree[at]]
    mild = harm.sum(axis=1) <= MOVED * len(dense) * len(at)
    mild &= (harm > np.maximum(rows / 2, 2)).sum(axis=1) <= 10 * MOVED * len(at)
    level = np.flatnonzero(mild).max()
    (down, up), (fewer, more) = options[:, level].astype(np.float64), moved[:, level]
    nearer = np.abs(down - exact) <= np.abs(up - exact)
    threshold = trees.threshold.copy()
    threshold[at] = np.where(np.where(fewer == more, nearer, fewer < more), down, up)
    return replace(trees, threshold=threshold)
