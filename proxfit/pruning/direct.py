"""The alternative to pruning: a boosted model that is trained small in the first place."""

import math
from bisect import bisect_left
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, r2_score

from proxfit.arrays import Floats
from proxfit.pruning.budget import Budget
from proxfit.pruning.holdout import hold_out
from proxfit.pruning.readers import read_boosted
from proxfit.pruning.thresholds import shorten_thresholds
from proxfit.pruning.trees import Trees, prepare

#: The settings that are tried. Longer runs of tiny trees are slow, and lose to larger trees.
LEAVES, RATES, MOST_ROUNDS = (3, 5, 10, 20, 40), (0.1, 0.2, 0.4, 0.8), 300
#: A split and the leaf that it adds take at least this many bytes.
LEAST_BYTES = 3

Rows = tuple[Any, NDArray[Any], Floats | None]


def direct_scores(
    train: Rows, test: Rows, budgets: list[Budget], classifies: bool, rng: np.random.Generator
) -> list[float]:
    """For each budget, the test score of the best `HistGradientBoosting` model within it.

    Its leaves per tree and its learning rate are chosen on a quarter of `train`, and it is then
    trained on all of it. Its size is measured as a pruned model's is. NaN means that none fits.
    """
    train, test = ((_dense(X), np.asarray(y), weight) for X, y, weight in (train, test))
    parts = hold_out(train[1] if classifies else np.zeros(len(train[1])), 0.25, rng)
    fitting, held = (_take(train, rows) for rows in parts)
    grid = list(product(LEAVES, RATES))
    found = np.array([_scores(fitting, held, budgets, classifies, *each) for each in grid])
    best, scores = np.nan_to_num(found, nan=-np.inf).argmax(axis=0), np.empty(len(budgets))
    for choice in np.unique(best):
        own = [budget for budget, i in zip(budgets, best, strict=True) if i == choice]
        scores[best == choice] = _scores(train, test, own, classifies, *grid[choice])
    return list(scores.tolist())


def _dense(X: Any) -> Any:
    X = prepare(X)
    return X.toarray() if sp.issparse(X) else X


def _take(rows: Rows, index: Any) -> Rows:
    X, y, weight = rows
    return X[index], y[index], None if weight is None else weight[index]


def _scores(
    train: Rows, test: Rows, budgets: list[Budget], classifies: bool, leaves: int, rate: float
) -> list[float]:
    """Train one model, and score as many of its rounds as each budget allows."""
    X, y, weight = train
    classes = np.unique(y) if classifies else np.empty(0)
    outputs = len(classes) if len(classes) > 2 else 1
    nodes = max(min(b.nodes, 2 * b.bytes / LEAST_BYTES) for b in budgets)
    rounds = min(math.ceil(nodes / (2 * leaves - 1) / outputs), MOST_ROUNDS)
    kind = HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor
    settings = {"l2_regularization": 1.0, "early_stopping": False, "random_state": 0}
    model = kind(learning_rate=rate, max_iter=rounds, max_leaf_nodes=leaves, **settings)
    trees = read_boosted(model.fit(X, y, sample_weight=weight), X[:100])[0]
    if budgets[0].bytes < math.inf:
        trees = shorten_thresholds(trees, X)

    def first(count: int) -> Trees:
        return trees.cut(trees.is_split & (trees.tree < count * outputs))

    def score(budget: Budget) -> float:
        count = bisect_left(range(1, rounds + 1), True, key=lambda k: not budget.allows(first(k)))
        if not count:
            return math.nan
        z = budget.rounded(first(count)).scores(test[0])
        if not classifies:
            return float(r2_score(test[1], z[:, 0], sample_weight=test[2]))
        labels = classes[z.argmax(axis=1) if outputs > 1 else 1 * (z[:, 0] > 0)]
        return float(accuracy_score(test[1], labels, sample_weight=test[2]))

    return [score(budget) for budget in budgets]
