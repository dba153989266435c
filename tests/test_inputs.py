from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import proxfit as pf
from proxfit import inputs

RNG = np.random.default_rng(0)
COLUMNS = {"age": RNG.integers(20, 60, 30), "smoker": RNG.random(30) < 0.5, "dose": RNG.random(30)}
X = np.column_stack(list(COLUMNS.values()))
Y = X @ [0.1, 2, -3] + RNG.standard_normal(30)

FRAMES = {
    "mixed": pd.DataFrame(COLUMNS),
    "nullable": pd.DataFrame(COLUMNS).convert_dtypes(),
    "objects": pd.DataFrame(COLUMNS).astype(object),
    "decimal": pd.DataFrame(COLUMNS | {"age": [Decimal(int(v)) for v in COLUMNS["age"]]}),
    "sparse": pd.DataFrame(X, columns=list(COLUMNS)).astype(pd.SparseDtype(float, 0)),
    "polars": pl.DataFrame(COLUMNS),
    "polars decimal": pl.DataFrame(COLUMNS).cast({"age": pl.Decimal(10, 2)}),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_fits_like_its_array(frame):
    plain, model = pf.ElasticNetRegressor().fit(X, Y), pf.ElasticNetRegressor().fit(frame, Y)
    assert_allclose(model.predict(frame), plain.predict(X), rtol=1e-9)
    assert list(model.feature_names_in_) == list(pf.path(frame, Y, alphas=2).feature_names)
    assert list(model.feature_names_in_) == list(COLUMNS)


def test_frames_are_not_copied_widened_or_made_dense():
    for array in X, X.astype(np.float32):
        assert np.shares_memory(inputs.matrix(pd.DataFrame(array, copy=False)), array)
    assert sp.issparse(inputs.matrix(FRAMES["sparse"]))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"age": [1, 2], "odd": odd})
        for odd in (
            ["a", "b"], ["1", "2"], pd.Series([1, "b"]), pd.Categorical([1, 2]), [1j, 2],
            pd.to_datetime(["2020-01-01"] * 2), [1.0, np.nan], [1.0, np.inf], [None, None],
            pd.array([1, None], "Int64"), pd.array([True, None], "boolean"), [True, None],
        )
    ]
    + [
        pl.DataFrame({"age": [1, 2], "odd": odd})
        for odd in (["1", "2"], [1, None], [True, None], [None, None], [1.0, np.nan], [[1], [2]])
    ],
)  # fmt: skip
def test_a_text_column_or_missing_value_is_named(frame):
    fitted = pf.ElasticNetRegressor().fit(pd.DataFrame({"age": [1, 2], "odd": [3, 1]}), [0, 1])
    for call in (
        pf.ElasticNetRegressor().fit,
        pf.ElasticNetClassifierCV().fit,
        pf.path,
        fitted.score,
    ):
        with pytest.raises(ValueError, match="column 'odd'"):
            call(frame, [0, 1])


@pytest.mark.parametrize(
    "bad", [[[1, 2], [3]], [["a", "b"]], np.ma.masked_equal([[1, 2]], 1), [1, 2], np.ones((0, 2))]
)
def test_what_is_no_matrix_of_numbers_is_refused(bad):
    with pytest.raises(ValueError, match="X"):
        inputs.matrix(bad)


@pytest.mark.parametrize(
    "wrap",
    [
        list, np.array, pl.Series, pd.Categorical, lambda y: pd.Series(y).convert_dtypes(),
        lambda y: pd.Series(y, dtype=object),
    ],
)  # fmt: skip
@pytest.mark.parametrize("pair", [("no", "yes"), (-1, 1), (1, 2), (False, True)])
def test_any_labels(pair, wrap):
    y = [pair[int(high)] for high in np.median(Y) < Y]
    model = pf.ElasticNetClassifier().fit(X, wrap(y))
    assert model.classes_.tolist() == list(pair)
    assert_allclose(model.coef_, pf.ElasticNetClassifier().fit(X, np.median(Y) < Y).coef_)
    assert model.score(X, wrap(y)) == np.mean(model.predict(X) == y)


@pytest.mark.parametrize(
    "y",
    [
        ["a", None, "b"], [0, np.nan, 1], pd.Series(["a", None, "b"]), pl.Series([0, None, 1]),
        pd.array([True, None, False], "boolean"), [0.5, 1.5, 2.5], np.eye(3), ["a", np.nan, "b"],
    ],
)  # fmt: skip
def test_missing_or_continuous_labels_are_refused(y):
    with pytest.raises(ValueError, match=r"\by\b"):
        inputs.labels(y)


def test_balanced_classes_get_the_same_total_weight():
    y, s = np.array(list("aaabbc")), np.arange(1.0, 7)
    _, codes, weight = inputs.weighted_labels(y, pd.Series(s), "balanced")
    assert_allclose(np.bincount(codes, weight), 7)
    assert_array_equal(s, np.arange(1.0, 7))


@pytest.mark.parametrize("bad", ["even", {"z": 2}, {"a": -1}, {"a": np.nan}, {"a": 0}, [1, 2]])
def test_bad_class_weights_are_named(bad):
    with pytest.raises(ValueError, match="class_weight"):
        inputs.weighted_labels(["a", "b"], None, bad)
