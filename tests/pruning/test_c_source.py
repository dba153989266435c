import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import ensemble as sk
from sklearn.naive_bayes import GaussianNB

from proxfit.pruning import PrunedEnsembleClassifier, PrunedEnsembleRegressor
from tests.pruning.cases import boosted, three_classes
from validation.compiled import COMPILER, run_in_c

X, Y = three_classes(900)
X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
NUMBERS = np.exp(np.nansum(X[:, :3], axis=1) / 2)
needs_a_compiler = pytest.mark.skipif(COMPILER is None, reason="no C compiler")


def forest(classes):
    return (sk.RandomForestClassifier if classes else sk.RandomForestRegressor)(6, random_state=0)


def table_bytes(source):
    tables = re.findall(r"static const u?int(\d+)_t \w+\[(\d+)\] = \{(.*?)\}", source, re.DOTALL)
    assert all(int(count) == len(numbers.split(",")) for _, count, numbers in tables)
    return sum(int(bits) // 8 * int(count) for bits, count, _ in tables)


@needs_a_compiler
@pytest.mark.parametrize("classes", [2, 3, 0])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("hist", {"max_bytes": 400}),
        ("hist", {"max_nodes": 150}),
        ("forest", {"max_bytes": 400}),
        ("forest", {"max_bytes": 400, "refit_leaves": False}),
        ("forest", {"n_members": 3}),
    ],
)
def test_the_c_file_agrees_with_predict(kind, settings, classes, tmp_path):
    estimator = forest(classes) if kind == "forest" else boosted(kind, classes)
    pruner = PrunedEnsembleClassifier if classes else PrunedEnsembleRegressor
    y = np.array(["a", "b", "c"])[Y % classes] if classes else NUMBERS
    model = pruner(estimator, **settings, random_state=0).fit(X[:600], y[:600])
    model = pickle.loads(pickle.dumps(model))
    predictions, scores = run_in_c(model, X, tmp_path)
    assert table_bytes(model.to_c()) == model.n_bytes_ <= settings.get("max_bytes", np.inf)
    if not classes:
        assert_allclose(predictions, model.predict(X), 1e-6, 1e-6 * NUMBERS.max())
        return
    assert_array_equal(predictions, model.predict(X))
    if classes == 2:
        second = expit(scores) if kind == "hist" else (1 + scores.clip(-1, 1)) / 2
        assert_allclose(second, model.predict_proba(X)[:, 1:], atol=1e-5)
        assert "n_members" in settings or model.n_bytes_ <= 4 * model.n_nodes_
    elif kind == "hist":
        assert_allclose(softmax(scores, axis=1), model.predict_proba(X), atol=1e-5)


@needs_a_compiler
@pytest.mark.parametrize(
    ("settings", "y"),
    [({"loss": "poisson"}, 1e-4 * NUMBERS**3), ({}, 1e7 + NUMBERS), ({}, np.full(len(X), -3.7))],
)
def test_a_log_link_a_large_mean_and_a_constant(settings, y, tmp_path):
    model = PrunedEnsembleRegressor(boosted("hist", 0, **settings), max_bytes=300).fit(X, y)
    assert_allclose(run_in_c(model, X, tmp_path)[0], model.predict(X), 3e-6)
    # The leaves are refitted to a blend of the labels and the whole model's predictions.
    whole = boosted("hist", 0, **settings).fit(X, y).predict(X).mean()
    blend = np.clip(model.predict(X).mean(), *sorted([y.mean(), whole]))
    assert model.predict(X).mean() == pytest.approx(blend, rel=0.01)


@needs_a_compiler
def test_names_reach_the_file_only_as_comments(tmp_path):
    names = ["*/ int x; /*", "line\n#error", "ends in \\", "??/", "größe", "\0", "$name", "age"]
    frame, y = pd.DataFrame(X, columns=names), np.array(["*/", "b\n", "c"])[Y]
    model = PrunedEnsembleClassifier(forest(3), max_nodes=30).fit(frame, y)
    assert_array_equal(run_in_c(model, X, tmp_path)[0], model.predict(frame))
    head = model.to_c().partition("*/")[0]
    assert "x[7]: age" in head and "class 2: c" in head


def test_a_bad_name_and_members_that_are_not_trees_are_refused():
    model = PrunedEnsembleClassifier(forest(3), 1).fit(X, Y)
    for name in "", "2x", "a-b", "a b", "int", "é", "a\n", None:
        with pytest.raises(ValueError, match="C identifier"):
            model.to_c(name)
    model = PrunedEnsembleClassifier(sk.BaggingClassifier(GaussianNB())).fit(*three_classes())
    assert not hasattr(model, "n_bytes_")
    with pytest.raises(ValueError, match="decision trees"):
        model.to_c()
