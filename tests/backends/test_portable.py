"""Predictions, labels and row-wise work give the same values on every kind of array."""

import operator

import numpy as np
import pytest
import scipy.sparse as sp

from proxfit.arrays import library, like, to_host
from proxfit.backends import (
    encode_labels,
    host_matrix,
    is_foreign,
    linear,
    lookup,
    map_rows,
    sum_rows,
)
from proxfit.losses.multinomial import softmax
from tests.backends.helpers import every_backend, make


@every_backend
def test_round_trips(backend):
    X, y, *_ = make()
    moved = backend.matrix(X)
    assert is_foreign(moved) == (backend.needs[0] != "numpy")
    assert sp.issparse(host_matrix(moved)) == (backend.csr is not None)
    assert abs(host_matrix(moved) - X).max() == 0
    back = like(y[::-1], moved)
    assert library(back) == (None if backend.remote else library(moved))
    assert np.array_equal(to_host(back), y[::-1])


@every_backend
def test_linear_keeps_the_digits_of_float32_with_large_means(backend):
    X, _, _, offset = make("multinomial")
    X, coef = (X + 1e5).astype(np.float32), np.cos(np.arange(18)).reshape(3, 6)
    intercept, moved = -1e5 * coef.sum(axis=1), backend.matrix(X)
    expected = (X.astype(np.float64) - 1e5) @ coef.T + offset
    scores = linear(moved, like(coef, moved), intercept, backend.vector(offset))
    assert library(scores) == library(moved)
    np.testing.assert_allclose(to_host(scores), expected, rtol=0, atol=1e-9)
    one = linear(moved, coef[0], intercept[0], offset[:, 0])
    np.testing.assert_allclose(to_host(one), expected[:, 0], rtol=0, atol=1e-9)
    np.testing.assert_allclose(to_host(map_rows(softmax, scores)), softmax(expected), atol=1e-9)


@every_backend
def test_linear_refuses_bad_input(backend):
    X = make()[0]
    with pytest.raises(ValueError, match="X has 6 features, but the model has 5"):
        linear(backend.matrix(X), np.ones(5))
    with pytest.raises(ValueError, match="offset must have"):
        to_host(linear(backend.matrix(X), np.ones((3, 6)), 0.0, np.ones(90)))
    X[3, 3] = np.inf
    with pytest.raises(ValueError, match="X contains NaN or infinity"):
        to_host(linear(backend.matrix(X), np.ones(6)))


@every_backend
def test_labels(backend):
    _, y, weight, _ = make("multinomial")
    labels = np.array([-4, 7, 9])[y]
    classes, codes = encode_labels(backend.vector(labels))
    assert classes.tolist() == [-4, 7, 9] and library(codes) == library(backend.vector(y))
    assert np.array_equal(to_host(codes), y)
    assert np.array_equal(to_host(lookup(classes, codes)), labels)
    assert np.array_equal(to_host(lookup(["a", "b", "c"], codes)), np.array(["a", "b", "c"])[y])
    totals = sum_rows(lambda k, s: np.bincount(k, s, minlength=3), codes, weight)
    np.testing.assert_allclose(totals, np.bincount(y, weight))
    both = map_rows(operator.mul, lookup(1 / totals, codes), weight)
    np.testing.assert_allclose(to_host(both), weight / totals[y])


@every_backend
@pytest.mark.parametrize(
    ("y", "message"),
    [([0, 1, np.nan], "NaN"), ([0, 1, 0.5], "continuous"), ([[0], [1], [1]], "one-dimensional")],
)
def test_bad_labels(backend, y, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(backend.vector(y))
