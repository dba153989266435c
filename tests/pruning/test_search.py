from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from proxfit.pruning.search import Selector
from validation.pruning import optimal_trial


def least(residuals, support):
    """On the simplex, by non-negative least squares and a change of scale."""
    part = residuals[:, support]
    w = nnls(np.vstack([part, np.ones(len(support))]), np.append(np.zeros(len(part)), 1))[0]
    return np.sum((part @ w / w.sum()) ** 2)


def test_small_forests_reach_the_enumerated_optimum():
    assert np.mean([optimal_trial(seed) for seed in range(20)], axis=0).min() >= 0.95


def test_node_budgets_reach_the_enumerated_optimum():
    hits = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(5, 40, 10)
        residuals = rng.normal(size=(40, 10)) / sizes**0.2 + rng.normal(size=(40, 1))
        supports = [list(s) for k in range(1, 5) for s in combinations(range(10), k)]
        best = min(least(residuals, s) for s in supports if sizes[s].sum() <= 60)
        index, w, _ = Selector(residuals.T @ residuals).select(4, sizes, 60)
        hits += np.sum((residuals[:, index] @ w) ** 2) <= best * (1 + 1e-9)
    assert hits >= 19


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 30), st.integers(-12, 12))
def test_any_choice_is_within_budget_and_exact_on_its_support(seed, count, rows, power):
    rng = np.random.default_rng(seed)
    residuals = rng.normal(size=(rows, 10)) + rng.normal(size=(rows, 1))
    residuals = residuals[:, rng.integers(1 + seed % 10, size=10)]  # twins, or all the same
    sizes = rng.integers(1, 20, 10)
    total = sizes.min() + rng.integers(60)
    index, w, _ = Selector(10.0**power * residuals.T @ residuals).select(count, sizes, total)
    assert len(set(index)) == len(index) <= count and sizes[index].sum() <= total
    assert w.min() > 0 and w.sum() == pytest.approx(1, abs=1e-12)
    found = np.sum((residuals[:, index] @ w) ** 2)
    assert found == pytest.approx(least(residuals, index), rel=1e-8, abs=1e-9)
    assert found <= np.sum(residuals**2, axis=0)[sizes <= total].min() * (1 + 1e-8)
