"""Whether fitted classifiers read the columns of X in their order.

A bagging ensemble may redraw the columns for each member, and only the ensemble records the draw.
The members do keep traces of their training data, which can be compared with the rows at hand.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import chdtri, xlogy
from sklearn.tree import BaseDecisionTree
from sklearn.utils import check_array

from proxfit.arrays import Floats, Mask
from proxfit.pruning.members import FORESTS

#: Members that are looked at. A bagging ensemble redraws the columns for all or for none.
EXAMINED = 64
#: The share of them that must show it. Of two columns, half the trees get the right one by luck.
QUORUM = 0.3
#: How rarely sampling alone may give a split its misfit.
LEVEL = 1e-3
#: How many times better another column must fit a split than its own does.
CONTRAST = 5.0
#: Standard errors that are not put down to chance.
SIGNIFICANT = 3.0
#: Where linear models, Gaussian naive Bayes, SVMs and neighbours keep numbers for each column.
MATRICES = ("coef_", "theta_", "var_", "support_vectors_", "_fit_X")
#: The share of the rows on which two columns must differ. Indicators tie by chance below it.
DISTINCT = 0.6
#: The share of the columns that must be copies. A draw with replacement repeats about a third.
REPEATED = 0.1


def read_other_columns(
    estimators: list[Any], known: list[NDArray[Any]], X: Any, y: NDArray[Any]
) -> bool:
    """Whether the members, whose classes are the `known` labels, were fitted on redrawn columns."""
    try:
        X = check_array(X, "csc", dtype=np.float32, ensure_all_finite=False)
    except (TypeError, ValueError):  # bagging takes only numbers
        return False
    verdicts, trees = [], []
    for i in range(0, len(estimators), -(-len(estimators) // EXAMINED)):
        member = estimators[i][0] if isinstance(estimators[i], FORESTS) else estimators[i]
        if not isinstance(member, BaseDecisionTree):
            verdicts.append(_saw_copies(member[-1] if hasattr(member, "steps") else member, X))
        elif member.tree_.node_count > 1:
            trees.append(member.tree_)
            verdicts.append(_root_fits_another_column(member.tree_, X, y == known[i][:, None]))
    return sum(verdicts) > QUORUM * len(verdicts) and not _thresholds_suit_columns(trees, X)


def _root_fits_another_column(tree: Any, X: Any, in_class: Mask) -> bool:
    misfit = _misfits(tree, X, in_class)
    # The root was the best of all columns on its own rows, which flatters its stored shares.
    chance = chdtri(len(in_class), LEVEL) + 2 * math.log(X.shape[1])
    return bool(misfit[tree.feature[0]] > max(chance, CONTRAST * misfit.min()))


def _thresholds_suit_columns(trees: list[Any], X: Any) -> bool:
    """Whether thresholds lie within their own column's range more often than a random column's.

    They still do on data that has drifted so far that the roots' shares no longer fit.
    """
    ends = (
        (X.nanmin(axis=0), X.nanmax(axis=0))
        if sp.issparse(X)
        else (np.fmin.reduce(X), np.fmax.reduce(X))
    )
    low, high = (np.ravel(end.toarray()) if sp.issparse(end) else end for end in ends)
    lead = variance = 0.0
    for tree in trees:
        # A tree draws each column once, however often it splits on it. Leaves have a negative one.
        columns, nodes = np.unique(tree.feature, return_index=True)
        columns, cuts = columns[columns >= 0], tree.threshold[nodes[columns >= 0]]
        chance = np.array([np.mean((low <= cut) & (cut < high)) for cut in cuts])
        lead += np.sum((low[columns] <= cuts) & (cuts < high[columns])) - chance.sum()
        variance += chance @ (1 - chance)
    return bool(lead > SIGNIFICANT * math.sqrt(variance))


def _misfits(tree: Any, X: Any, in_class: Mask) -> Floats:
    """For each column of X, how badly it gives the shares of each class that the root sent left
    and right. Class weights and class sizes do not change those shares.
    """
    children = [tree.children_left[0], tree.children_right[0]]
    stored = tree.value[children, 0] * tree.weighted_n_node_samples[children, None]
    sizes, totals = in_class.sum(axis=1), stored.sum(axis=0)
    both = (sizes > 0) & (totals > 0)
    if not both.any():
        return np.zeros(X.shape[1])
    # Class weights inflate a rare class's total, so its share of the rows at hand caps it.
    rows = tree.n_node_samples[0] * np.minimum(totals / totals.sum(), sizes / sizes.sum())
    trained = stored[:, both] * (rows[both] / totals[both])
    return _g_statistic(trained[..., None], _sides(tree, X, in_class[both]))


def _sides(tree: Any, X: Any, in_class: Mask) -> Floats:
    """The rows that go left and right, of shape (2, classes, columns)."""
    # Counting the side without the zeros keeps a sparse X sparse.
    counts_left, marked = tree.threshold[0] < 0, X.copy()
    values = marked.data if sp.issparse(X) else marked
    left = np.where(np.isnan(values), tree.missing_go_to_left[0], values <= tree.threshold[0])
    values[...] = left == counts_left
    counted = np.asarray(in_class.astype(X.dtype) @ marked, dtype=np.float64)
    rest = in_class.sum(axis=1)[:, None] - counted
    return np.array([counted, rest] if counts_left else [rest, counted])


def _g_statistic(first: Floats, second: Floats) -> Floats:
    """The likelihood-ratio statistic of two samples' counts of sides, summed over the classes."""

    def log_likelihood(counts: Floats) -> Any:
        return xlogy(counts, counts / counts.sum(axis=0)).sum(axis=(0, 1))

    return 2 * (log_likelihood(first) + log_likelihood(second) - log_likelihood(first + second))


def _saw_copies(member: Any, X: Any) -> bool:
    """Whether a fitted matrix, such as `coef_`, has equal columns where those of X differ."""
    stored = (getattr(member, name, None) for name in MATRICES)
    fitted = [m for m in stored if isinstance(m, np.ndarray) and m.shape[1:] == X.shape[1:]]
    if not fitted:
        return False
    matrix = np.vstack([m[:EXAMINED] for m in fitted]).astype(
        np.float32
    )  # copies agree to rounding
    _, first, group = np.unique(matrix, return_index=True, return_inverse=True, axis=1)
    used = matrix.any(axis=0)

    def distinct(other: Any) -> Mask:
        return used & (np.ravel((other != X).sum(axis=0)) > DISTINCT * X.shape[0])

    return bool(distinct(X[:, first[group.ravel()]]).sum() > REPEATED * distinct(0).sum())
