"""The compiled designs against plain NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from proxfit.backends import as_design
from proxfit.backends.dense import Dense

STORES = [np.asarray, np.asfortranarray, np.float32, sp.csr_array, sp.csc_array, sp.coo_matrix]


@pytest.mark.parametrize("store", STORES)
@given(n=st.integers(1, 40), p=st.integers(1, 30), seed=st.integers(0, 99))
def test_operations(store, n, p, seed):
    rng = np.random.default_rng(seed)
    X, centre = rng.integers(-4, 5, (n, p)) * (rng.random((n, p)) < 0.5) / 4, rng.normal(size=p)
    design, A = as_design(store(X)).centred(centre, rng.random(p) < 0.2), X - centre
    w, r, d = rng.normal(size=(3, p)), rng.normal(size=(n, 3)), rng.random(n)
    w[0, 1:] = 0
    rows, index = rng.integers(0, n, 5), np.flatnonzero(rng.random(p) < 0.5)

    def same(ours, expected):
        assert_allclose(ours, expected, atol=1e-11)

    same([design.matvec(row) for row in w], w @ A.T)
    same(design.matvec(w), A @ w.T)
    same(design.rmatvec(r), r.T @ A)
    same(design.moments_and_rmatvec(d, 1 - d), [d @ A, d @ A**2, (1 - d) @ A])
    same(design.row_gram(w[1] ** 2), A * w[1] ** 2 @ A.T)
    same(design.moments(d), [d @ A, d @ A**2])
    same(design.take_rows(rows).matvec(w[1]), A[rows] @ w[1])
    parts = [part for _, part in design.columns(np.append(index, p))]
    same(np.vstack(parts), np.column_stack([A[:, index], np.ones(n)]))
    index, d = rng.permutation(np.append(index, p)), d * (rng.random(n) < rng.random())
    C = np.column_stack([A, np.ones(n)])[:, index]
    same(design.gram(index, d), C.T * d @ C)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("index", [[3, 40, 0], range(41)])
def test_a_gram_matrix_of_many_rows(store, index):
    rng, index = np.random.default_rng(0), np.array(index)
    X, centre = rng.integers(-4, 5, (2500, 40)) / 4, rng.normal(size=40)
    d = rng.random(2500) * (rng.random(2500) < 0.7)
    design = as_design(store(X)).centred(centre, np.zeros(40, bool))
    C = np.column_stack([X - centre, np.ones(2500)])[:, index]
    assert_allclose(design.gram(index, d), C.T * d @ C, atol=1e-9)


@pytest.mark.parametrize("store", STORES)
def test_blocks_cover_the_rows(store):
    X = np.random.default_rng(0).integers(1, 9, (40_001, 30)) / 8
    blocks = as_design(store(X)).split()
    assert_allclose(np.concatenate([part.matvec(np.ones(30)) for _, part in blocks]), X.sum(axis=1))
    assert_allclose(sum(part.rmatvec(X[rows, 0].copy()) for rows, part in blocks), X[:, 0] @ X)


def test_an_index_outside_a_sparse_matrix_is_refused():
    X = sp.csr_array(np.eye(3))
    X.indices[1] = 7
    with pytest.raises(ValueError, match="outside its shape"):
        as_design(X)


@pytest.mark.parametrize("order", "CF")
def test_threads_share_the_rows_gram_matrix_by_columns(order, monkeypatch):
    monkeypatch.setattr("proxfit.backends.dense.SHARED_PAIRS", 0)
    monkeypatch.setattr("proxfit._utils.threads.Threads.count", lambda self: 3)
    rng = np.random.default_rng(0)
    X, (centre, weights) = np.array(rng.random((9, 1500)), order=order), rng.random((2, 1500))
    gram = Dense(X, centre).row_gram(weights)
    assert_allclose(gram, (X - centre) * weights @ (X - centre).T)
