import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import proxfit as pf
from validation import naive

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 4))
TIME = np.ceil(6 * RNG.exponential(np.exp(-X[:, 0])))
EVENT, SITE = RNG.random(60) < 0.7, RNG.choice(["north", "south"], 60)
Y = np.column_stack([TIME, EVENT])
LATE = np.column_stack([np.floor(TIME * RNG.random(60)), Y])


@pytest.mark.parametrize(
    "y",
    [
        Y.tolist(),
        pd.DataFrame({"days": TIME, "died": EVENT}),
        pd.DataFrame({"died": EVENT, "days": TIME}),
        np.rec.fromarrays([EVENT, TIME], names="status,survival_in_days"),
        np.column_stack([-np.ones(60), Y]),
    ],
)
def test_every_form_of_y_gives_the_same_fit(y):
    assert_allclose(pf.ElasticNetCox().fit(X, y).coef_, pf.ElasticNetCox().fit(X, Y).coef_)
    assert_allclose(pf.path(X, y, "cox", alphas=3).coefs, pf.path(X, Y, "cox", alphas=3).coefs)


def test_without_covariates_the_hazard_is_nelson_and_aalens():
    model = pf.ElasticNetCox(1e3, ties="breslow").fit(X, Y, strata=SITE)
    times = np.array([np.inf, 0.5, 3, 3.5])
    steps = [
        (EVENT & (t == TIME))[SITE == "south"].sum() / (TIME[SITE == "south"] >= t).sum()
        for t in (1, 2, 3)
    ]
    curve = model.predict_survival(X[:1], times, "south")[0]
    assert_allclose(curve[1:], np.exp([0, -sum(steps), -sum(steps)]))
    assert 0 < curve[0] < curve[2]
    assert set(model.baseline_hazard()["stratum"]) == {"north", "south"}


def test_cutting_a_row_in_two_or_moving_a_column_changes_no_curve():
    whole = pf.ElasticNetCox(0.02).fit(X, Y)
    halves = np.vstack([np.c_[0 * TIME, TIME / 2, 0 * TIME], np.c_[TIME / 2, Y]])
    cut = pf.ElasticNetCox(0.01).fit(np.vstack([X, X]) + 1e5, halves)
    assert_allclose(cut.predict_survival(X + 1e5, [2, 9]), whole.predict_survival(X, [2, 9]), 1e-5)


@given(st.integers(0, 1000))
def test_the_concordance_counts_every_pair(seed):
    weight = np.random.default_rng(seed).integers(0, 3, 60)
    model = pf.ElasticNetCox().fit(X, LATE, strata=SITE)
    z = model.predict(X.round())
    outlives = (TIME[:, None] < TIME) | ((TIME[:, None] == TIME) & ~EVENT)
    pairs = EVENT[:, None] & outlives & (LATE[:, 0] < TIME[:, None]) & (SITE[:, None] == SITE)
    pairs = pairs * np.outer(weight, weight)
    expected = (pairs * (np.sign(z[:, None] - z) + 1) / 2).sum() / pairs.sum()
    assert model.score(X.round(), LATE, weight, strata=SITE) == pytest.approx(expected)


@pytest.mark.parametrize("cv", [KFold(3), LeaveOneOut()])
def test_a_folds_deviance_is_that_of_all_rows_less_that_of_its_training_rows(cv):
    weight, offset = np.random.default_rng(1).uniform(0.5, 2, (2, 60))
    model = pf.ElasticNetCoxCV([0.05], cv=cv, tol=1e-12).fit(X, LATE, weight, offset, SITE)
    y, total = np.column_stack([LATE, SITE == "south"]), 0.0
    for train, _ in cv.split(X):
        fit = pf.ElasticNetCox(0.05).fit(*(a[train] for a in (X, LATE, weight, offset, SITE)))
        z = fit.predict(X, offset)
        for sign, rows in (1, slice(None)), (-1, train):
            value, least = naive.event_losses(fit.loss_, z[rows], y[rows], weight[rows])
            total += 2 * sign * (value - least).sum()
    assert -model.cv_results_["mean_test_score"] == pytest.approx(total / weight.sum(), rel=1e-6)


def test_it_works_inside_scikit_learn():
    steps = make_pipeline(StandardScaler(), pf.ElasticNetCox())
    search = GridSearchCV(steps, {"elasticnetcox__alpha": [9, 0.05]}, cv=KFold(3)).fit(X, Y)
    ours = pf.ElasticNetCoxCV([9, 0.05], cv=KFold(3), scoring="concordance", standardize=True)
    theirs = search.cv_results_["mean_test_score"]
    assert_allclose(ours.fit(X, Y).cv_results_["mean_test_score"], theirs)
    copied = pickle.loads(pickle.dumps(clone(ours).set_params(relax=True).fit(X, Y)))
    assert copied.predict_survival(X, 3).shape == (60, 1) and "intercept" not in copied.summary()
    assert pf.plots.cross_validation(ours).lines and len(pf.plots.survival(ours, X).lines) == 60


def test_a_plotted_curve_ends_with_the_last_event_of_its_stratum():
    early = Y[:, 0] < np.median(Y[:, 0])
    model = pf.ElasticNetCox().fit(X, Y, strata=np.where(early, "early", "late"))
    lines = pf.plots.survival(model, X[:2], strata=["late", "early"]).lines
    ends = [line.get_xdata()[np.isfinite(line.get_ydata())].max() for line in lines]
    assert ends == [Y[rows & (Y[:, 1] == 1), 0].max() for rows in (~early, early)]


def test_a_row_of_weight_zero_may_hold_anything():
    weight, site = np.arange(60) > 4, np.where(np.arange(60) < 5, None, SITE)
    X_, y = np.where(weight[:, None], X, np.nan), np.where(weight[:, None], LATE, np.nan)
    ours = pf.ElasticNetCoxCV(4).fit(X_, y, weight, strata=site)
    theirs = pf.ElasticNetCoxCV(4).fit(X[5:], LATE[5:], strata=SITE[5:])
    assert_allclose(ours.predict_survival(X, 4, SITE), theirs.predict_survival(X, 4, SITE))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"y": Y * [1, 0]}, "no event"),
        ({"sample_weight": ~EVENT}, "no event"),
        ({"y": np.c_[TIME, Y]}, "start must be before its time"),
        ({"y": Y[:, ::-1]}, "the event, which comes after the time"),
        ({"y": TIME}, "columns time and event"),
        ({"y": None}, "requires y"),
        ({"strata": SITE[1:]}, "one label for each of the 60 rows"),
        ({"strata": [None, *SITE[1:]]}, "missing label"),
        ({"X": da.from_array(X, (30, 4))}, "pass X.compute"),
    ],
)
def test_bad_data_is_named(change, words):
    with pytest.raises(ValueError, match=words):
        pf.ElasticNetCox().fit(**{"X": X, "y": Y} | change)


def test_strata_must_be_those_of_the_fit():
    model = pf.ElasticNetCox().fit(X, Y, strata=SITE)
    with pytest.raises(ValueError, match="unknown stratum 'east'; choose from 'north', 'south'"):
        model.predict_survival(X, 1, "east")
    with pytest.raises(ValueError, match="needs strata="):
        model.score(X, Y)
    with pytest.raises(ValueError, match="fitted without strata"):
        model.fit(X, Y).predict_survival(X, 1, SITE)
    with pytest.raises(ValueError, match="use ElasticNetCox"):
        pf.ElasticNetRegressor(loss="cox").fit(X, Y)
