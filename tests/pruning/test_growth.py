"""Keeping splits: the refit against CVXPY, the dropping against refits, and the budgets."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import mean_tweedie_deviance

from proxfit.losses import Squared
from proxfit.pruning import (
    PrunedEnsembleClassifier,
    PrunedEnsembleRegressor,
    estimate,
    exchange,
    quadratic,
)
from proxfit.pruning.estimate import Estimate
from proxfit.pruning.exchange import Exchange
from proxfit.pruning.members import Members
from proxfit.pruning.packing import quantise
from proxfit.pruning.quadratic import quadratic_model
from proxfit.pruning.readers import read_boosted, read_members
from proxfit.pruning.refit import refit
from proxfit.pruning.regions import Regions
from proxfit.pruning.synthetic import crossed
from proxfit.pruning.task import Setting, Task, inverse_link
from proxfit.pruning.thresholds import shorten_thresholds
from proxfit.pruning.trees import prepare
from tests.pruning.cases import boosted, linear_scores, three_classes

X, Y = three_classes(300)
XR, YR = make_friedman1(3000, noise=1.0, random_state=0)


def task_for(model, y, labels):
    trees, loss = read_boosted(model.fit(X, y), X)
    teacher = inverse_link(trees.link, trees.scores(prepare(X)))
    return Task(Regions(trees, prepare(X)), labels, teacher, 0.5 + np.arange(len(X)) % 2, loss)


def estimated(task, kept, setting, start, tol):
    blocks = quadratic_model(task.regions, kept, task.derivatives(start.z, setting))
    return Estimate(task, blocks, setting).improve(start, tol)


@pytest.mark.parametrize("method", [refit, estimated])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "logistic", "softmax"])
def test_the_values_match_cvxpy(loss, method, monkeypatch):
    monkeypatch.setattr(quadratic, "BLOCK", 3)
    monkeypatch.setattr("proxfit.pruning.refit.SWEEPS", 100)
    classes = {"logistic": 2, "softmax": 3}.get(loss, 0)
    y, options = (Y % classes, {}) if classes else (Y, {"loss": loss})
    labels = np.eye(3)[y] if classes == 3 else 1.0 * y[:, None]
    task = task_for(boosted("hist", classes, max_iter=2, max_depth=2, **options), y, labels)
    trees, setting = task.regions.trees, Setting(4.0, 0.3)
    found = method(task, trees.is_split, setting, task.constant(), 1e-10)
    splits, targets = np.flatnonzero(trees.is_split), 0.7 * labels + 0.3 * task.teacher
    own = trees.output[trees.tree[splits], None] == np.arange(labels.shape[1])
    coef, bias = cp.Variable(own.shape), cp.Variable((1, own.shape[1]))
    z = task.regions.design(splits).toarray() @ cp.multiply(own, coef) + np.ones((len(X), 1)) @ bias
    first, ridge = {
        "squared_error": lambda: (cp.square(z[:, 0]) / 2, 4.0),
        "poisson": lambda: (cp.exp(z[:, 0]), 4.0 * task.teacher.mean()),
        "logistic": lambda: (cp.logistic(z[:, 0]), 1.0),
        "softmax": lambda: (cp.log_sum_exp(z, axis=1), 1.0),
    }[loss]()
    rows = first - cp.sum(cp.multiply(targets, z), axis=1)
    cp.Problem(cp.Minimize(task.weight @ rows + ridge / 2 * cp.sum_squares(coef))).solve("CLARABEL")
    scores = task.regions.leaves(found.coef, found.bias, trees.is_split).scores(prepare(X))
    assert_allclose(inverse_link(trees.link, scores), inverse_link(trees.link, z.value), atol=5e-4)


def test_one_step_estimates_all_of_a_forests_classes_as_the_engine_fits_them(monkeypatch):
    monkeypatch.setattr(estimate, "MOST_STEPS", 1)
    forest = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, Y)
    trees = read_members(Members.of_ensemble(forest, forest.classes_), np.full(3, 1 / 3))
    task = Task(
        Regions(trees, prepare(X)), np.eye(3)[Y], forest.predict_proba(X), 1.0 + Y, Squared()
    )
    given = task, trees.is_split, Setting(4.0, 0.3), task.constant(), 1e-13
    assert_allclose(estimated(*given).z, refit(*given).z, atol=1e-5)


def test_the_products_with_regions_are_those_of_the_design():
    regions = task_for(boosted("hist", 3, max_iter=3), Y, np.eye(3)[Y]).regions
    splits, rng = np.flatnonzero(regions.trees.is_split), np.random.default_rng(0)
    design, nodes = regions.design(splits), regions.minor[splits]
    coef, z = rng.normal(size=(len(splits), 1)), rng.normal(size=(len(X), 3))
    own, bias = regions.output[splits, None] == np.arange(3), np.arange(3.0)
    assert_allclose(regions.scores(nodes, coef, bias), design @ (own * coef) + bias)
    assert_allclose(regions.totals(nodes, z)[:, 0], (design.T @ z)[own])
    assert design.indices.dtype == np.int32  # another type would compile the engine again


def test_splits_that_are_not_ranked_still_go_before_their_parents(monkeypatch):
    task = task_for(boosted("hist", 0, max_iter=6), X[:, 0] * X[:, 1], X[:, :1] * X[:, 1:2])
    trees, start = task.regions.trees, task.constant()
    model = task.derivatives(start.z, Setting(2.0, 0.0))
    given = quadratic_model(task.regions, trees.is_split, model), start.coef, 2.0
    whole = Exchange(task.regions).dropping_order(*given, 1.0)
    monkeypatch.setattr(exchange, "LEAST_RANKED", 5)
    order = Exchange(task.regions).dropping_order(*given, 0.0).tolist()
    assert order[:5] == whole[:5].tolist() and order != whole.tolist()
    assert sorted(order) == sorted(whole)
    assert all(trees.parent[at] not in order[:i] for i, at in enumerate(order))


def test_stumps_are_dropped_in_the_order_that_refitting_without_each_gives():
    y = X[:, 0] * X[:, 1] + X[:, 2]
    task = task_for(boosted("hist", 0, max_iter=12, max_depth=1, learning_rate=0.9), y, y[:, None])
    regions, start = task.regions, task.constant()
    kept, model = regions.trees.is_split, task.derivatives(start.z, Setting(2.0, 0.0))

    def least(splits):
        A = np.column_stack([np.ones(len(X)), regions.design(np.array(splits, int)).toarray()])
        ridge, pull = np.diag([0.0] + [2.0] * len(splits)), A.T @ (task.weight * y)
        return -pull @ np.linalg.solve(A.T * task.weight @ A + ridge, pull)

    rest, blocks = list(np.flatnonzero(kept)), quadratic_model(regions, kept, model)
    for dropped in Exchange(regions).dropping_order(blocks, start.coef, 2.0, 1.0)[:-1]:
        without = {split: least([s for s in rest if s != split]) for split in rest}
        assert without[dropped] == pytest.approx(min(without.values()), rel=1e-10)
        rest.remove(dropped)
    assert len(rest) == 1


FROZEN = FrozenEstimator(boosted("hist", 3, max_iter=6).fit(X, Y))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.none() | st.integers(1, 20),
    st.none() | st.integers(3, 200),
    st.none() | st.integers(24, 500),
    st.booleans(),
)
def test_all_budgets_are_hard_limits(members, nodes, size, refit):
    model = PrunedEnsembleClassifier(FROZEN, members, nodes, refit, 0, size).fit(X, Y)
    assert model.n_nodes_ == sum(tree.node_count for tree in model.estimators_)
    assert 3 <= model.n_nodes_ <= (nodes or np.inf) and model.n_bytes_ <= (size or np.inf)
    assert model.num_estimators() <= (members or np.inf)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


FOREST = FrozenEstimator(RandomForestClassifier(5, random_state=0).fit(X, Y))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.none() | st.integers(1, 3), st.integers(24, 400), st.sampled_from([False, "free"]))
def test_a_forest_fits_any_number_of_bytes_that_a_split_does(members, size, refit):
    model = PrunedEnsembleClassifier(FOREST, members, None, refit, 0, size).fit(X, Y)
    assert model.n_nodes_ >= 3 and model.n_bytes_ <= size
    assert model.num_estimators() <= (members or np.inf)


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("budget", [{"max_nodes": 2}, {"max_bytes": 3}, {"max_bytes": 15}])
def test_a_budget_that_nothing_fits_is_refused(budget, refit):
    with pytest.raises(ValueError, match="nothing fits"):
        PrunedEnsembleClassifier(FROZEN, **budget, refit_leaves=refit).fit(X, Y)


def test_kept_splits_beat_a_model_boosted_to_the_same_size():
    train, test = (XR[:2000], YR[:2000]), (XR[2000:], YR[2000:])
    large = boosted("hist", 0, max_iter=100)
    model = PrunedEnsembleRegressor(large, max_nodes=150, random_state=0).fit(*train)
    small = [
        boosted("hist", 0, max_iter=150 // (2 * k - 1), max_leaf_nodes=k, learning_rate=rate)
        for k in (2, 4, 8)
        for rate in (0.4, 0.8)
    ]
    assert model.n_nodes_ >= 148 and model.selected_on_ == "held-out"
    assert model.score(*test) > max(each.fit(*train).score(*test) for each in small) + 0.01


def test_a_large_budget_does_not_overfit_noise():
    X, z = linear_scores(3000, 6)
    y = z + 4 * np.random.default_rng(1).normal(size=3000)
    large = boosted("hist", 0, max_iter=60, min_samples_leaf=3)
    model = PrunedEnsembleRegressor(large, max_nodes=1000, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], z[1000:]) > large.fit(X[:1000], y[:1000]).score(X[1000:], z[1000:])


@pytest.mark.parametrize("rows", [slice(1000, 1040), slice(1000)], ids=["few", "seen"])
def test_a_frozen_model_that_fits_the_budget_keeps_its_accuracy(rows):
    noisy = YR + 2 * np.random.default_rng(0).normal(size=3000)
    large = boosted("hist", 0, max_iter=60).fit(XR[:1000], noisy[:1000])
    model = PrunedEnsembleRegressor(FrozenEstimator(large), max_bytes=32768, random_state=0)
    test = XR[1500:], YR[1500:]
    assert model.fit(XR[rows], noisy[rows]).score(*test) > large.score(*test) - 0.01


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "forest"])
def test_a_frozen_model_is_pruned_on_sparse_rows(library):
    rows = sp.csr_matrix(np.nan_to_num(X) * (np.nan_to_num(X) > -0.3))
    large = RandomForestClassifier(8, max_depth=4) if library == "forest" else boosted(library, 3)
    large.set_params(random_state=0).fit(rows, Y)
    model = PrunedEnsembleClassifier(FrozenEstimator(large), max_bytes=4096, random_state=0)
    assert np.mean(model.fit(rows[:100], Y[:100]).predict(rows) == large.predict(rows)) > 0.85


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array, sp.csr_matrix])
def test_made_up_rows_take_some_values_from_one_other_row(storage):
    A = np.arange(40, dtype=np.float32)[:, None] * np.ones(50, np.float32)
    made = sp.csr_array(crossed(storage(A), np.arange(40), np.random.default_rng(0))).toarray()
    assert made.dtype == np.float32 and np.mean(made != A) == pytest.approx(0.3, abs=0.05)
    assert all(len(set(row) | {i}) <= 2 for i, row in enumerate(made))


def test_counts_with_a_huge_outlier_are_refitted_without_overflow():
    y = np.random.default_rng(0).poisson(np.exp(YR / 5)).astype(float)
    y[XR[:, 0] > 0.99] *= 1e4
    large = boosted("lightgbm", 0, objective="poisson", n_estimators=100)
    model = PrunedEnsembleRegressor(large, max_nodes=100, random_state=0).fit(XR, y)
    assert model.predict(XR).sum() == pytest.approx(y.sum(), rel=0.05) and model.score(XR, y) > 0.9


@pytest.mark.parametrize(
    ("library", "options", "power"),
    [
        ("hist", {"loss": "gamma"}, 2),
        ("xgboost", {"objective": "reg:tweedie", "tweedie_variance_power": 1.2}, 1.2),
        ("lightgbm", {"objective": "tweedie", "tweedie_variance_power": 1.8}, 1.8),
    ],
)
def test_amounts_are_refitted_under_the_models_own_deviance(library, options, power):
    mean = 1e4 * np.exp(YR / 5)
    y, large = mean * np.random.default_rng(0).gamma(4, 1 / 4, 3000), boosted(library, 0, **options)
    model = PrunedEnsembleRegressor(large, max_nodes=150, random_state=0).fit(XR, y)
    assert getattr(read_boosted(large.fit(XR, y), XR)[1], "power", 2) == power
    ours, theirs = (mean_tweedie_deviance(mean, m.predict(XR), power=power) for m in (model, large))
    assert ours < theirs


def test_a_quantile_model_stays_one():
    large = boosted("hist", 0, loss="quantile", quantile=0.9, max_iter=60)
    model = PrunedEnsembleRegressor(large, max_nodes=200, random_state=0).fit(XR, YR)
    assert np.mean(model.predict(XR) > YR) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("library", "weights"),
    [
        ("hist", {"class_weight": "balanced"}),
        ("hist", {"class_weight": {0: 1, 1: 10}}),
        ("xgboost", {"scale_pos_weight": 10}),
        ("lightgbm", {"is_unbalance": True}),
    ],
)
def test_a_boosted_models_class_weights_survive(library, weights):
    X, z = linear_scores(2000, 6)
    y = 1 * (z + 1.3 * np.random.default_rng(1).logistic(size=2000) > 4.5)
    model = PrunedEnsembleClassifier(boosted(library, 2, **weights), max_nodes=30, random_state=0)
    labels = y if library == "xgboost" else np.array(["no", "yes"])[y]
    assert model.fit(X, labels).predict_proba(X)[:, 1].mean() > y.mean() + 0.15


def test_a_monotone_model_stays_monotone_at_the_defaults():
    large = boosted("hist", 0, max_iter=30, monotonic_cst=[1] + [0] * 9)
    model = PrunedEnsembleRegressor(large, max_bytes=500).fit(XR, YR)
    steps = [model.predict(np.column_stack([np.full(99, x), XR[:99, 1:]])) for x in np.r_[0:1:20j]]
    assert np.diff(steps, axis=0).min() >= 0 and np.diff(steps, axis=0).max() > 0


def test_the_units_of_y_do_not_matter():
    fits = [
        PrunedEnsembleRegressor(boosted("hist", 0), max_nodes=60, random_state=0).fit(XR, y)
        for y in (YR, YR / 2**20)
    ]
    assert_allclose(fits[0].predict(XR), 2**20 * fits[1].predict(XR))


def test_rounding_moves_few_rows_and_no_leaf_by_more_than_half_a_step():
    rows = prepare(XR + 100)
    trees = read_boosted(boosted("hist", 0).fit(rows, YR), rows)[0]
    short, coarse = shorten_thresholds(trees, rows), quantise(trees, 6)
    assert not (short.threshold.view(np.uint32)[trees.is_split] % 8).any()
    assert np.mean(short.scores(rows) != trees.scores(rows)) < 0.01
    assert np.abs(coarse.scores(rows) - trees.scores(rows)).max() <= 4.5 * coarse.step
    steps = coarse.value[~trees.is_split] / coarse.step
    assert set(steps.ravel()) <= set(range(64))
