"""Tables, standard errors, held-out predictions and stability selection."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict

import proxfit as pf
from proxfit.backends.catalogue import BACKENDS

RNG = np.random.default_rng(0)
N = 120
X = RNG.normal([0, 30, 0], [1, 2, 0.1], (N, 3))
ONES = np.column_stack([np.ones(N), X])
Z = 0.6 * X[:, 0]
Y = Z + RNG.normal(size=N)
POSITIVE, COUNTS = RNG.gamma(2, np.exp(Z)), RNG.poisson(np.exp(Z))
TIMES = np.column_stack([np.ceil(4 * RNG.exponential(np.exp(-Z))), RNG.random(N) < 0.8])


def errors(model, **options):
    return model.coef_table(**options)["std_error"].to_numpy()


def log(z):
    return np.exp(z), np.exp(z)


@pytest.mark.parametrize(
    ("loss", "y", "link", "variance", "scaled"),
    [
        ("squared", Y, lambda z: (z, 1 + 0 * z), lambda m: 1, True),
        ("gamma", POSITIVE, log, lambda m: m**2, True),
        ("tweedie", COUNTS, log, lambda m: m**1.5, True),
        ("poisson", COUNTS, log, lambda m: m, False),
        ("negative_binomial", COUNTS, log, lambda m: m + m**2, False),
        (
            "logistic",
            Y > 0,
            lambda z: (stats.logistic.cdf(z), stats.logistic.pdf(z)),
            lambda m: m - m**2,
            False,
        ),
        (
            "probit",
            Y > 0,
            lambda z: (stats.norm.cdf(z), stats.norm.pdf(z)),
            lambda m: m - m**2,
            False,
        ),
    ],
)
def test_errors_are_those_of_the_textbook(loss, y, link, variance, scaled):
    s = np.linspace(0.2, 2, N)
    kind = pf.ElasticNetClassifier if y.dtype == bool else pf.ElasticNetRegressor
    model = kind(0, loss=loss).fit(X, y, s)
    table = model.coef_table(level=0.9)
    mean, slope = link(ONES @ table["coef"])
    bread = np.linalg.inv(ONES.T * (s * slope**2 / variance(mean)) @ ONES)
    dispersion = s @ ((y - mean) ** 2 / variance(mean)) / (N - 4) if scaled else 1
    error = np.sqrt(dispersion * bread.diagonal())
    assert_allclose(table["std_error"], error, rtol=1e-7)
    law = stats.t(N - 4) if scaled else stats.norm
    assert_allclose(table["p_value"], 2 * law.sf(abs(table["coef"]) / error), rtol=1e-6)
    assert_allclose(table["ci_upper"], table["coef"] + law.ppf(0.95) * error, rtol=1e-6)
    moves = (ONES * (s * (y - mean) * slope / variance(mean))[:, None]) @ bread
    assert_allclose(errors(model, robust=True), np.linalg.norm(moves, axis=0), rtol=1e-7)


FAMILIES = {
    "efron": (pf.ElasticNetCox(0, tol=1e-13), TIMES),
    "breslow": (pf.ElasticNetCox(0, ties="breslow", tol=1e-13), TIMES),
    "classes": (pf.ElasticNetClassifier(0, tol=1e-13), np.digitize(Y, [-0.5, 0.5])),
    "responses": (pf.ElasticNetRegressor(0, tol=1e-13), np.column_stack([Y, POSITIVE])),
    "huber": (pf.ElasticNetRegressor(0, loss=pf.losses.Huber(1.0), tol=1e-13), Y),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_robust_errors_are_the_infinitesimal_jackknife(name):
    (model, y), n, step = FAMILIES[name], 40, 1e-3
    if name == "efron":  # its terms move with the weights of tied events, which R's errors ignore
        y = y + np.outer(np.arange(N) / N, [1, 0])

    def coef(weight):
        return model.fit(X[:n], y[:n], weight).coef_table()["coef"].to_numpy()

    moves = [(coef(1 + row) - coef(1 - row)) / (2 * step) for row in step * np.eye(n)]
    found = errors(model.fit(X[:n], y[:n]), robust=True)
    assert_allclose(found, np.linalg.norm(moves, axis=0), rtol=1e-4)


def test_multinomial_errors_and_responses():
    model, y = FAMILIES["classes"]
    p = model.fit(X, y).predict_proba(X)
    H = sum(
        np.kron(np.diag(q) - np.outer(q, q), np.outer(x, x)) for q, x in zip(p, ONES, strict=True)
    )
    assert_allclose(errors(model), np.sqrt(np.linalg.pinv(H, 1e-12).diagonal()), rtol=1e-6)
    assert model.coef_table()["class"].tolist() == [0] * 4 + [1] * 4 + [2] * 4
    model, y = FAMILIES["responses"]
    apart = [errors(model.fit(X, column)) for column in y.T]
    assert_allclose(errors(model.fit(X, y)), np.concatenate(apart))


@pytest.mark.parametrize("name", ["breslow", "classes", "responses"])
@pytest.mark.parametrize("robust", [False, True])
def test_whole_weights_are_repeated_rows(name, robust):
    (model, y), times = FAMILIES[name], np.arange(N) % 3
    wanted = errors(model.fit(X.repeat(times, 0), y.repeat(times, 0)), robust=robust)
    assert_allclose(errors(model.fit(X, y, times), robust=robust), wanted, rtol=1e-6)


@pytest.mark.parametrize("name", ["scipy", "torch", "dask"])
def test_errors_on_other_backends(name):
    if reason := (backend := BACKENDS[name]).missing():
        pytest.skip(reason)
    model, y = FAMILIES["classes"]
    wanted = errors(model.fit(X, y))
    assert_allclose(errors(model.fit(backend.matrix(X), backend.vector(y))), wanted, rtol=1e-6)


@pytest.mark.parametrize("name", ["efron", "classes", "huber"])
def test_aliased_columns_are_marked_and_set_to_zero(name):
    (model, y), level = FAMILIES[name], pd.Categorical(np.arange(N) % 3)
    frame = pd.DataFrame({"a": X[:, 0], "g": level, "twice": 2 * X[:, 0] + 1, "same": 5.0})
    table = model.fit(frame, y).coef_table()
    assert set(table.index[table["aliased"]]) == {"g=0", "twice", "same"}
    assert not table["coef"][table["aliased"]].any()
    assert table["std_error"].isna().tolist() == table["aliased"].tolist()
    wanted = model.fit(np.column_stack([X[:, 0], level == 1, level == 2]), y).coef_table()
    columns = ["coef", "std_error"]
    assert_allclose(table[~table["aliased"]][columns], wanted[columns], rtol=1e-5, atol=1e-8)


def test_a_penalised_or_bounded_fit_has_no_errors():
    for settings in {"alpha": 0.01}, {"alpha": 0, "lower": 0}:
        model = pf.ElasticNetClassifier(**settings).fit(X, Y > 0)
        table = model.coef_table()
        assert table.columns.tolist() == ["coef", "standardized", "odds_ratio"]
        assert_allclose(table["standardized"][1:], model.coef_[0] * X.std(axis=0))
        assert_allclose(table["odds_ratio"], np.exp(table["coef"]))
        with pytest.raises(ValueError, match="stability_selection"):
            model.coef_table(robust=True)
    assert "no degrees of freedom" in pf.ElasticNetRegressor(0).fit(X[:3], Y[:3]).summary()


def test_rs_standard_errors(data_folder):
    cases = json.loads((data_folder / "families_expected.json").read_text())["cases"]
    assert len(cases := [case for case in cases if "se" in case]) == 6
    for case in cases:
        data = np.load(data_folder / case["data"])
        given = {k: data[case[k]] for k in ("offset", "strata") if k in case}
        X = data["X"][:, case.get("use_columns", slice(None))]
        if case["loss"] == "cox":
            model = pf.ElasticNetCox(0, ties=case["ties"])
            y = np.column_stack([data[case[k]] for k in ("start", "time", "event") if k in case])
        else:
            kind = pf.ElasticNetClassifier if case["loss"] == "logistic" else pf.ElasticNetRegressor
            model, y = kind(0, loss=case["loss"]), data[case["y"]]
        wanted = np.append(case.get("intercept_se", []), case["se"])
        print(case["name"], np.abs(errors(model.fit(X, y, **given)) / wanted - 1).max())
        assert_allclose(errors(model.fit(X, y, **given)), wanted, rtol=1e-6)


def test_summaries_are_short_and_escaped():
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(N, 60))).add_prefix("<b>")
    model = pf.ElasticNetRegressor(0.01, 0).fit(wide, wide["<b>41"] + Y / 9)
    lines = model.summary().splitlines()
    assert len(lines) < 32 and lines[-20].startswith("<b>41")
    assert len(model.summary(top=None).splitlines()) == len(lines) + 40
    assert "&lt;b&gt;41</th><td" in model._repr_mimebundle_()["text/html"]


def test_held_out_predictions():
    cv, keep = KFold(3), {"keep_predictions": True, "tol": 1e-11}
    for kind, y, method in [
        ("ElasticNetRegressor", Y, "predict"),
        ("ElasticNetClassifier", np.digitize(Y, [-0.5, 0.5]), "predict_proba"),
        ("ElasticNetCox", TIMES, "predict"),
    ]:
        model = getattr(pf, kind + "CV")([0.3, 0.05, 0.01], cv=cv, **keep).fit(X, y)
        single = getattr(pf, kind)(model.alpha_, tol=1e-11)
        wanted = cross_val_predict(single, X, y, cv=cv, method=method)
        assert_allclose(model.cv_predictions_, wanted, atol=1e-5)
    model = pf.ElasticNetRegressorCV(3, cv=[(range(100), range(100, N))], **keep).fit(X, Y)
    assert np.isnan(model.cv_predictions_).tolist() == [True] * 100 + [False] * 20
    assert not hasattr(model.set_params(keep_predictions=False).fit(X, Y), "cv_predictions_")


def test_leave_one_out_pools_the_auc():
    model = pf.ElasticNetClassifierCV(4, cv=LeaveOneOut(), scoring="roc_auc", keep_predictions=True)
    model.fit(X[:30], y := Y[:30] > 0)
    wanted = roc_auc_score(y, model.cv_predictions_[:, 1])
    assert model.cv_results_["mean_test_score"][model.best_index_] == pytest.approx(wanted)
    assert "pooled" in model.summary()


def test_stability_selection():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(N, 30))).add_prefix("noise")
    frame["side"] = pd.Categorical(np.where(Y > 0, "up", "down"))
    model = pf.ElasticNetRegressor(0.15, 0.9)
    found = pf.stability_selection(model, frame, Y, n_pairs=6, threshold=0.9)
    assert found.selected == ["side=down", "side=up"] and not hasattr(model, "coef_")
    assert found.false_selections == pytest.approx(found.frequencies.sum() ** 2 / (0.8 * 32))
    threaded = pf.stability_selection(model, frame, Y, n_pairs=6, n_jobs=2, verbose=True)
    assert threaded.frequencies.equals(found.frequencies)
    assert pf.plots.stability(found).get_yticklabels()[-1].get_text().startswith("side")
    cox = pf.stability_selection(pf.ElasticNetCox(0.1, 1), X, TIMES, n_pairs=3, strata=Y > 0)
    assert cox.frequencies["x0"] > cox.frequencies["x2"] == 0
    two = pf.stability_selection(pf.ElasticNetClassifier(), X, np.arange(N) < 2, n_pairs=4)
    assert len(two.frequencies) == 3  # each half has one of the two rows of the rare class
    with pytest.raises(ValueError, match="threshold"):
        pf.stability_selection(model, frame, Y, threshold=0.5)


def test_a_pickled_path_is_sparse():
    path = pf.path(np.random.default_rng(1).normal(size=(20, 2000)), Y[:20], l1_ratio=1, alphas=20)
    assert len(stored := pickle.dumps(path)) < path.coefs.nbytes / 20
    assert np.array_equal(pickle.loads(stored).coefs, path.coefs)


@pytest.mark.parametrize("kind", [pf.ElasticNetRegressor, pf.ElasticNetRegressorCV])
def test_responses_keep_the_names_of_a_frame(kind):
    X, Y = np.random.default_rng(0).standard_normal((2, 30, 2))
    model = kind().fit(X, pd.DataFrame(Y, columns=["height", "weight"]))
    assert model.coef_table()["response"].tolist() == ["height"] * 3 + ["weight"] * 3
    assert "height" in model.summary() and "height" not in model.fit(X, Y).summary()
