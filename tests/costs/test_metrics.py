import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import proxfit as pf
from proxfit.costs import plot_savings, savings, savings_curve, savings_scorer, total_cost
from tests.costs.samples import priced_rows, row_costs, some


@given(st.integers(0, 10**6))
def test_cost_and_savings_match_the_matrix_whatever_the_signs(seed):
    rng = np.random.default_rng(seed)
    y, act = rng.integers(2, size=(2, 30))
    names = "tp_benefit", "tn_benefit", "fp_cost", "fn_cost"
    amounts = {name: rng.normal(1, 3, 30) for name in names}
    cost, *blankets = (row_costs(y, policy, **amounts).sum() for policy in (act, 0, 1))
    assert total_cost(y, act, **amounts) == pytest.approx(cost)
    assert savings(y, act, **amounts) == pytest.approx((min(blankets) - cost) / abs(min(blankets)))
    counts = rng.integers(4, size=30)
    rows = np.repeat(np.arange(30), counts)
    repeated = savings(y[rows], act[rows], **some(amounts, rows))
    assert savings(y, act, **amounts, sample_weight=counts) == pytest.approx(repeated)


def test_beating_a_negative_baseline_is_a_positive_saving():
    # Acting on all earns 18, and perfect decisions earn 20.
    assert savings([1, 1, 0, 0], [1, 1, 0, 0], tp_benefit=10, fp_cost=1) == pytest.approx(2 / 18)
    assert savings([1, 1, 0, 0], [0, 0, 0, 0], tp_benefit=10, fp_cost=1) == -1


def test_a_free_baseline_is_measured_against_perfect_decisions():
    y, amounts = [1, 1, 0, 0], {"tp_benefit": 2, "fp_cost": 5}
    policies = y, [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]
    assert [savings(y, act, **amounts) for act in policies] == [1, 0.5, 0, -1.25]
    assert savings(y, [0, 1, 1, 1], fn_cost=3) == -0.5


def test_the_positive_class_is_never_guessed():
    y, act = np.array(["churn", "stay", "stay"]), np.array(["churn", "churn", "stay"])
    assert total_cost(y, act, fp_cost=1, fn_cost=10, pos_label="churn") == 1
    assert total_cost(y, act, fp_cost=1, fn_cost=10, pos_label="stay") == 10
    assert total_cost([True, False], [False, False], fn_cost=4) == 4
    with pytest.raises(ValueError, match="pos_label is required"):
        total_cost(y, act, fp_cost=1)


@pytest.mark.parametrize(
    "y, act, amounts, words",
    [
        ([0, 1], [0, 1], {}, "all zero"),
        ([0, 1], [0.2, 0.7], {"fp_cost": 1}, "binary"),
        ([0, 1], [0, 1, 1], {"fp_cost": 1}, "same length"),
        ([0, np.nan], [0, 1], {"fp_cost": 1}, "y_true contains NaN"),
        ([0, 1], [0, 1], {"fp_cost": 1, "pos_label": "yes"}, "pos_label"),
        ([0, 1], [0, 1], {"fp_cost": [1]}, "fp_cost must"),
        (pd.Series([0, 1]), [0, 1], {"fp_cost": pd.Series([1, 2], [1, 0])}, "index of fp_cost"),
    ],
)
def test_bad_input_is_named(y, act, amounts, words):
    with pytest.raises(ValueError, match=words):
        savings(y, act, **amounts)


def test_the_curve_and_its_plot_give_the_savings_at_each_threshold():
    X, y, amounts = priced_rows(n=80)
    score = X[:, 0].round(1)
    thresholds, saved = savings_curve(y, score, **amounts)
    expected = [savings(y, score >= threshold, **amounts) for threshold in np.unique(score)]
    np.testing.assert_allclose(saved, expected, atol=1e-12)
    pytest.importorskip("matplotlib")
    curve, best, _ = plot_savings(y, score, **amounts).lines
    np.testing.assert_array_equal(curve.get_xydata(), np.c_[thresholds, saved])
    assert best.get_ydata()[0] == saved.max()


@pytest.mark.parametrize("ours", [False, True])
def test_the_scorer_gets_each_folds_amounts(ours):
    X, y, amounts = priced_rows()
    rows = {"fn_cost": amounts["fn_cost"]}
    last = pf.CostSensitiveClassifier(loss="log", fp_cost=2) if ours else LogisticRegression()
    model, expected = make_pipeline(StandardScaler(), last), []
    scorer = pickle.loads(pickle.dumps(savings_scorer(fp_cost=2)))
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, y, cv=KFold(3), scoring=scorer, params=rows)
        for train, test in KFold(3).split(X):
            own = rows if ours else {}
            act = model.fit(X[train], y[train], **some(own, train)).predict(
                X[test], **some(own, test)
            )
            expected.append(savings(y[test], act, fp_cost=2, **some(rows, test)))
    np.testing.assert_allclose(scores, expected)
    assert np.isfinite(
        cross_val_score(model, X, y, scoring=savings_scorer(fp_cost=2, fn_cost=5))
    ).all()


def test_the_scorer_acts_on_the_models_own_class():
    X, y, _ = priced_rows()
    costs = {"fp_cost": 1, "fn_cost": 3}
    model = make_pipeline(StandardScaler(), pf.CostSensitiveClassifier(pos_label=0, **costs))
    assert savings_scorer(**costs)(model.fit(X, y), X, y) == model.score(X, y)
    assert savings_scorer(pos_label=1, **costs)(model, X, y) != model.score(X, y)
