"""The estimators, paths and pruning on every backend, against the same calls on NumPy."""

import pickle
import threading
from importlib import import_module

import array_api_strict
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import KFold, StratifiedKFold

import proxfit as pf
from proxfit.arrays import library, to_host
from proxfit.backends.catalogue import BACKENDS
from proxfit.estimators import in_place
from proxfit.pruning import ProxPruningClassifier
from tests.backends.helpers import backends, make, other_backends


def same(ours, theirs, model):
    assert library(ours) == library(model)
    np.testing.assert_allclose(to_host(ours), theirs, atol=1e-5)


@other_backends
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_regressor(backend, loss):
    X, y, weight, offset = make(loss)
    A, b = backend.matrix(X.astype(np.float32)), backend.vector(y)
    ours = pf.ElasticNetRegressor(loss=loss, tol=1e-12, warm_start=True).fit(A, b, weight, offset)
    theirs = pf.ElasticNetRegressor(loss=loss, tol=1e-12).fit(X, y, weight, offset)
    same(ours.coef_, theirs.coef_, X if backend.remote else A)
    same(ours.predict(A, backend.vector(offset)), theirs.predict(X, offset), A)
    same(pickle.loads(pickle.dumps(ours)).predict(X, offset), theirs.predict(X, offset), X)
    assert ours.score(A, b, weight, offset) == pytest.approx(theirs.score(X, y, weight, offset))
    assert ours.fit(A, b, weight, offset).n_iter_ == 1
    assert "x1" in str(ours.summary())


@other_backends
@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_classifier(backend, loss):
    X, y, weight, _ = make(loss)
    A, labels, names = backend.matrix(X), 2 * y - 1, np.array(["a", "b", "c"])[y]
    ours, theirs = (pf.ElasticNetClassifier(class_weight="balanced", tol=1e-12) for _ in range(2))
    ours.fit(A, backend.vector(labels), backend.vector(weight))
    theirs.fit(X, labels, weight)
    for name in ("coef_", "intercept_"):
        same(getattr(ours, name), getattr(theirs, name), X if backend.remote else A)
    for method in ("predict", "predict_proba", "decision_function"):
        same(getattr(ours, method)(A), getattr(theirs, method)(X), A)
    assert ours.score(A, backend.vector(labels)) == pytest.approx(theirs.score(X, labels))
    predicted = to_host(ours.fit(A, names, weight).predict(A))
    assert np.array_equal(predicted, theirs.fit(X, names, weight).predict(X))


@other_backends
def test_path(backend):
    X, y, *_ = make("multinomial")
    A, options = backend.matrix(X), {"alphas": 3, "alpha_min_ratio": 0.1, "tol": 1e-12}
    ours, theirs = (
        pf.path(*data, "logistic", **options) for data in ((A, backend.vector(y)), (X, y))
    )
    np.testing.assert_allclose(ours.alphas, theirs.alphas, rtol=1e-9)
    same(ours.coefs, theirs.coefs, X if backend.remote else A)
    same(ours.predict_proba(A), theirs.predict_proba(X), A)
    same(ours.predict(A), theirs.predict(X), A)


@other_backends
def test_cross_validation(backend):
    X, y, *_ = make()
    ours, theirs = (
        pf.ElasticNetClassifierCV(alphas=[0.1, 0.01], cv=2, tol=1e-12) for _ in range(2)
    )
    ours.fit(backend.matrix(X), backend.vector(y))
    expected = theirs.fit(X, y).cv_results_["mean_test_score"]
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], expected, atol=1e-5)


@backends(lambda name: name in ("torch", "torch-cuda", "cupy", "array-api-strict"))
@pytest.mark.parametrize("batch_size", [0, 32])
def test_pruning(backend, batch_size):
    rng = np.random.default_rng(0)
    proba, y = rng.dirichlet(np.ones(3), (80, 12)).astype(np.float32), rng.integers(0, 3, 80)
    pruner = ProxPruningClassifier(
        l_ensemble_reg=4, batch_size=batch_size, epochs=5, random_state=0
    )
    moved = backend.vector(proba)
    for ours, theirs in zip(pruner.prune_(moved, y), pruner.prune_(proba, y), strict=True):
        same(ours, theirs, moved)


def test_bad_input_is_named():
    X, y, weight, _ = make()
    strict = BACKENDS["array-api-strict"]
    with pytest.raises(ValueError, match="X must be a matrix"):
        pf.ElasticNetRegressor().fit(da.from_array(X[:, 0]), y)
    with pytest.raises(ValueError, match="but sample_weight is on cpu"):
        model = pf.ElasticNetClassifier(class_weight="balanced")
        model.fit(strict.matrix(X), strict.vector(y), array_api_strict.asarray(weight))
    with pytest.warns(DataConversionWarning):
        column = pf.ElasticNetClassifier().fit(strict.matrix(X), strict.vector(y[:, None]))
    assert np.array_equal(column.predict(X), pf.ElasticNetClassifier().fit(X, y).predict(X))


def test_dask_predictions_are_lazy_and_no_rows_come_back():
    X, y, *_ = make(n=20_000)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcdef")).assign(y=y), npartitions=3)
    returned = []

    def scheduler(graph, keys, **options):
        result = dask.get(graph, keys, **options)
        returned.append(len(pickle.dumps(result)))
        return result

    for model in (pf.ElasticNetClassifier(class_weight="balanced"), pf.ElasticNetRegressor()):
        with dask.config.set(scheduler=scheduler):
            model.fit(frame[list("abcdef")], frame.y)
            score, rounds = model.score(frame[list("abcdef")], frame.y), len(returned)
            predicted = model.predict(frame[list("abcdef")])
        assert isinstance(predicted, da.Array) and len(returned) == rounds
        assert score == pytest.approx(model.score(frame[list("abcdef")].compute(), y))
        with pytest.raises(ValueError, match="same order"):
            model.predict(frame[list("bacdef")])
    assert max(returned) < len(y) / 4


@other_backends
@pytest.mark.parametrize(
    ("loss", "scoring"),
    [("poisson", None), ("multinomial", None), ("logistic", "accuracy"), ("logistic", "roc_auc")],
)
def test_folds_are_scored_where_they_are(backend, loss, scoring, monkeypatch):
    monkeypatch.setattr(in_place, "SCORES", 40)
    X, y, weight, offset = make(loss)
    X[weight == 0], rows = np.nan, np.arange(90)
    folds = [(rows[30:], np.append(rows[:30], 3)), (rows < 50, rows >= 50)]
    kind = pf.ElasticNetRegressorCV if loss == "poisson" else pf.ElasticNetClassifierCV
    ours, theirs = (
        kind(alphas=[0.1, 0.03], loss=loss, cv=cv, scoring=scoring, tol=1e-12)
        for cv in ([tuple(map(backend.vector, fold)) for fold in folds], folds)
    )
    with dask.config.set(scheduler="synchronous"):
        ours.fit(backend.matrix(X), *map(backend.vector, (y, weight, offset)))
    for name, expected in theirs.fit(X, y, weight, offset).cv_results_.items():
        np.testing.assert_allclose(ours.cv_results_[name], expected, atol=1e-5)


@backends(lambda name: name in ("cupy", "torch-cuda"))
def test_the_threads_of_folds_take_the_callers_stream(backend):
    X, y, *_ = make()
    cuda, seen = import_module(backend.needs[0]).cuda, []
    current = getattr(cuda, "get_current_stream", None) or cuda.current_stream

    def scorer(model, X, y):
        seen.append((threading.get_ident(), current()))
        return 0.0

    stream, model = cuda.Stream(), pf.ElasticNetRegressorCV(alphas=2, scoring=scorer, n_jobs=2)
    with stream:
        model.fit(backend.matrix(X), y)
    assert all(thread != threading.get_ident() and used == stream for thread, used in seen) and seen


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("poisson", {"cv": 2}),
        ("logistic", {"cv": KFold(2), "class_weight": "balanced"}),
        ("multinomial", {"cv": 3, "class_weight": {0: 2}, "scoring": "accuracy"}),
    ],
)
def test_dask_cross_validation_brings_no_rows_back(loss, options, monkeypatch):
    # Sending a fold's weights out would count as a result of this scheduler.
    monkeypatch.setattr(da.Array, "persist", lambda self: self)
    X, y, weight, offset = make(loss, n=20_000, p=3)
    returned = []

    def scheduler(graph, keys, **options):
        result = dask.get(graph, keys, **options)
        returned.append(len(pickle.dumps(result)))
        return result

    kind = pf.ElasticNetRegressorCV if loss == "poisson" else pf.ElasticNetClassifierCV
    ours, theirs = (kind([0.1, 0.01], loss=loss, tol=1e-12, **options) for _ in "ab")
    with dask.config.set(scheduler=scheduler):
        vectors = da.from_array(y, 7000), da.from_array(weight, 9000), da.from_array(offset)
        ours.fit(da.from_array(X, ((7000, 0, 13_000), 3)), *vectors)
    # Each fold's own score shows that it has the same rows.
    for name, expected in theirs.fit(X, y, weight, offset).cv_results_.items():
        np.testing.assert_allclose(ours.cv_results_[name], expected, rtol=1e-6)
    assert max(returned) < len(y) / 4


@backends(lambda name: name in ("dask", "torch-csr"))
@pytest.mark.parametrize(
    "options", [{"cv": KFold(3)}, {"cv": StratifiedKFold(2)}, {"cv": 2, "keep_predictions": True}]
)
def test_folds_that_lack_a_class_or_need_the_rows(backend, options):
    X, y, weight, offset = (
        array[np.argsort(make("multinomial")[1])] for array in make("multinomial")
    )
    ours, theirs = (pf.ElasticNetClassifierCV([0.05], tol=1e-12, **options) for _ in "ab")
    with dask.config.set(scheduler="synchronous"):
        ours.fit(backend.matrix(X), *map(backend.vector, (y, weight, offset)))
    for name, expected in theirs.fit(X, y, weight, offset).cv_results_.items():
        np.testing.assert_allclose(ours.cv_results_[name], expected, atol=1e-5)
