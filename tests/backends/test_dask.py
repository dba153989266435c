"""What is particular to Dask: chunks, frames and laziness."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import proxfit as pf
from proxfit.backends import encode_labels, linear, lookup
from proxfit.losses import Squared
from proxfit.penalties import ElasticNet
from tests.backends.helpers import make

PENALTY = ElasticNet(0.02, 0.5)


def sizes(n):
    """Chunk sizes that add up to `n`; some are zero."""
    cuts = st.lists(st.sampled_from([0, 1, n // 3, n // 2, n]) | st.integers(0, n), max_size=10)
    return cuts.map(lambda inner: tuple(map(int, np.diff([0, *sorted(inner), n]))))


def unknown(array):
    """The same array, with its row chunks of unknown size."""
    rows = (np.nan,) * array.numblocks[0]
    return da.Array(array.dask, array.name, (rows, *array.chunks[1:]), meta=array)


def refuse(*args, **options):
    raise AssertionError("something was computed")


@given(
    chunks=st.tuples(sizes(90), sizes(90), sizes(90)),
    columns=st.sampled_from([(6,), (2, 4)]),
    hidden=st.sets(st.sampled_from([0, 1, 2])),
    sparse=st.sampled_from([None, sp.csr_matrix, sp.csr_array]),
)
def test_any_chunks_line_up(chunks, columns, hidden, sparse):
    X, y, weight, offset = make("multinomial")
    weight[: chunks[0][0] // 2 + 30] = 0
    arrays = [
        da.from_array(X, (chunks[0], columns)),
        da.from_array(y, (chunks[1],)),
        da.from_array(offset, (chunks[2], (1, 2))),
    ]
    if sparse:
        arrays[0] = arrays[0].map_blocks(sparse, meta=sparse((0, 0)))
    A, b, c = (unknown(array) if k in hidden else array for k, array in enumerate(arrays))
    coef = np.cos(np.arange(18)).reshape(3, 6)
    with dask.config.set(scheduler="synchronous"):
        ours = pf.Problem(A, b, "multinomial", PENALTY, weight, c).objective(coef)
        np.testing.assert_allclose(linear(A, coef, 1.0, c), X @ coef.T + 1 + offset)
    theirs = pf.Problem(X, y, "multinomial", PENALTY, weight, offset).objective(coef)
    assert ours == pytest.approx(theirs, rel=1e-13)
    assert np.isnan(A.shape[0]) == (0 in hidden)  # the caller's array is as it was


@pytest.mark.parametrize("kind", ["str", "category"])
def test_data_frames(kind):
    X, y, *_ = make()
    table = pd.DataFrame(X, columns=list("abcdef")).assign(y=np.where(y, "yes", "no"))
    kept = X[:, 1] > -0.5
    frame = dd.from_pandas(table.astype({"y": kind}), npartitions=4)
    frame = frame[frame.b > -0.5]
    classes, codes = encode_labels(frame.y)
    assert list(classes) == ["no", "yes"]
    assert list(lookup(classes, codes).compute()) == list(table.y[kept])
    expected = pf.solve(pf.Problem(X[kept], y[kept], "logistic", PENALTY), tol=1e-12)
    for features in (frame[list("abcdef")], frame[list("abcdef")].values):
        result = pf.solve(pf.Problem(features, codes, "logistic", PENALTY), tol=1e-12)
        np.testing.assert_allclose(result.coef, expected.coef, atol=1e-6)
        with dask.config.set(scheduler=refuse):
            scores = linear(features, result.coef, result.intercept)
        np.testing.assert_allclose(scores.compute(), X[kept] @ result.coef + result.intercept)


def test_blocks_with_one_class_each():
    X, y, *_ = make("multinomial")
    X, y = X[np.argsort(y)], np.sort(y)
    lazy = da.from_array(X, (tuple(np.bincount(y)), 6))
    ours, theirs = (pf.solve(pf.Problem(A, y, "multinomial", PENALTY)) for A in (lazy, X))
    assert abs(ours.objective - theirs.objective) <= ours.gap + theirs.gap


class Coupled(Squared):
    rowwise = False


def test_bad_input_is_named():
    X, y, *_ = make()
    lazy, holed = da.from_array(X, (40, 6)), X.copy()
    holed[85, 4] = np.nan
    frame = dd.from_pandas(pd.DataFrame({"a": y > 0, "b": pd.array([*y[1:], None])}), 2)
    for message, arguments in {
        "y must have one entry for each of the 90 rows of X": (unknown(lazy), y[1:]),
        "y must have one entry": (lazy, None),
        "sample_weight must have one entry": (lazy, y, "squared", None, da.ones(91)),
        "sample_weight must not be negative": (lazy, y, "squared", None, -da.ones(90)),
        "sample_weight is zero for every row": (lazy, y, "squared", None, da.zeros(90)),
        "y contains NaN": (lazy, da.from_array(holed[:, 4], 7)),
        "X contains NaN .* in column 4": (da.from_array(holed, 40), y),
        "column 'b' contains a missing value": (frame, y),
        "column 'c' is not numeric": (frame.assign(c="text"), y),
        "X has masked entries": (da.ma.masked_greater(lazy, 3), y),
        "X must be a matrix": (lazy[:, 0], y),
        "at least one row": (unknown(lazy[:0]), y[:0]),
        "a sum over rows": (lazy, y, Coupled()),
    }.items():
        with pytest.raises(ValueError, match=message):
            pf.Problem(*arguments)
