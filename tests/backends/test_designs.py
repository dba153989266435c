"""Each operation of the device designs against plain NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import proxfit as pf
from proxfit.arrays import to_host
from proxfit.backends import as_design, device, device_dense, device_sparse
from tests.backends.helpers import backends, device_backends, make


def close(actual, expected):
    actual = to_host(actual)
    assert actual.dtype == np.float64 and actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-11)


def check(design, X, rng):
    n, p = X.shape
    w, W, r, R, d = (rng.standard_normal(shape) for shape in (p, (3, p), n, (n, 3), n))
    d, on = np.abs(d), design.asarray
    assert design.shape == X.shape
    close(design.matvec(w), X @ w)
    close(design.matvec(W), X @ W.T)
    close(design.rmatvec(on(r)), r @ X)
    close(design.rmatvec(on(R)), R.T @ X)
    close(design.moments_and_rmatvec(on(d), on(r))[2], r @ X)
    for actual, expected in zip(design.moments(on(d)), (d @ X, d @ X**2), strict=True):
        close(actual, expected)
    for index in (rng.integers(0, p + 1, 2 * p), np.array([p])):
        parts = list(design.columns(index))
        assert sum(part.shape[0] for _, part in parts) == n
        for rows, part in parts:
            close(part, np.column_stack([X, np.ones(n)])[rows, index])


@device_backends
@settings(max_examples=25)
@given(
    n=st.integers(1, 40),
    p=st.integers(1, 6),
    density=st.sampled_from([0.0, 0.2, 1.0]),
    dtype=st.sampled_from([np.float32, np.float64, np.int32, bool]),
    seed=st.integers(0, 999),
)
def test_operations(backend, n, p, density, dtype, seed):
    rng = np.random.default_rng(seed)
    X = (4 * rng.standard_normal((n, p)) * (rng.random((n, p)) < density)).astype(dtype)
    centre, rows = rng.standard_normal(p), rng.integers(0, n, n)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device_dense, "PART", 1)
        patch.setattr(device_dense, "MOST_PARTS", 4)
        design, X = as_design(backend.matrix(X)), X.astype(np.float64)
        check(design, X, rng)
        design = design.centred(-centre, rng.random(p) < 0.5).centred(centre, rng.random(p) < 0.5)
        kept = np.unique(rows)
        for outer, inner in (rows, kept), (kept, np.arange(0, len(kept), 2)):
            check(design.take_rows(outer).take_rows(inner), (X - centre)[outer][inner], rng)
        for run, part in design.split():
            close(part.matvec(centre), (X - centre)[run] @ centre)


@device_backends
def test_columns_of_a_tall_matrix_come_in_several_parts(backend, monkeypatch):
    monkeypatch.setattr(device_sparse, "PART", 2000)
    X, kept = make(n=700)[0], np.flatnonzero(np.arange(700) % 3)
    design, rng = as_design(backend.matrix(X)), np.random.default_rng(0)
    check(design, X, rng)
    check(design.take_rows(kept), X[kept], rng)


@device_backends
def test_a_pass_uploads_each_argument_once_and_downloads_once(backend, monkeypatch):
    monkeypatch.setattr(device_dense, "PART", 1)
    X, y, *_ = make(n=200)
    X = X.astype(np.float32)
    problem = pf.Problem(backend.matrix(X), y, "logistic")
    expected = pf.Problem(X, y, "logistic").objective(np.ones(6))
    calls = []

    def counted(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: calls.append(name) or function(*args))

    counted(device, "like")
    counted(device, "to_host")
    assert problem.objective(np.ones(6)) == pytest.approx(expected, rel=1e-13)
    assert calls.count("like") == calls.count("to_host") == 1


@backends(lambda name: name in ("torch", "torch-cuda", "cupy", "array-api-strict"))
def test_rows_of_no_weight_are_left_out_without_a_copy(backend):
    X, y, weight, _ = make()
    X[weight == 0] = np.nan
    moved = backend.matrix(X)
    problem = pf.Problem(moved, y, "logistic", sample_weight=weight)
    stored = problem.rows.whole.design.X
    assert stored is moved or stored.data_ptr() == moved.data_ptr()
    expected = pf.Problem(X, y, "logistic", sample_weight=weight).gradient(np.ones(6))[0]
    close(problem.gradient(np.ones(6))[0], expected)


@backends(lambda name: name.endswith("csr") and name != "dask-csr")
def test_a_solve_builds_the_librarys_matrices_once(backend, monkeypatch):
    X, y, *_ = make()
    built, build = [], device_sparse._matrix
    monkeypatch.setattr(device_sparse, "_matrix", lambda *parts: built.append(1) or build(*parts))
    result = pf.solve(pf.Problem(backend.matrix(X), y, "logistic", pf.ElasticNet(0.01)))
    assert result.converged and result.n_iter > 3
    assert len(built) == 3  # X, its transpose, and the squares of that


@backends(lambda name: name.endswith("csr") and name != "dask-csr")
@pytest.mark.parametrize("scoring", ["deviance", "roc_auc"])
def test_folds_and_rows_of_no_weight_share_one_sparse_matrix(backend, scoring, monkeypatch):
    X, y, weight, _ = make()
    X[:, 0] += 1e6
    made, init = [], device_sparse.Csr.__init__
    monkeypatch.setattr(device_sparse.Csr, "__init__", lambda *a: made.append(1) or init(*a))
    ours, theirs = (
        pf.ElasticNetClassifierCV([0.1, 0.01], cv=3, scoring=scoring, tol=1e-12).fit(A, y, weight)
        for A in (backend.matrix(X), X)
    )
    assert len(made) == 3  # X, its transpose, and the squares of that
    scores = (model.cv_results_["mean_test_score"] for model in (ours, theirs))
    np.testing.assert_allclose(*scores, atol=1e-6)


@backends(lambda name: name == "cupy-csr")
def test_strided_values_of_a_coo_matrix(backend):
    from cupyx.scipy.sparse import coo_matrix

    X = sp.coo_array(make()[0])
    strided = backend.vector(np.column_stack([X.data, -X.data]))[:, 0]
    matrix = coo_matrix((strided, (backend.vector(X.row), backend.vector(X.col))), shape=X.shape)
    check(as_design(matrix), X.toarray(), np.random.default_rng(0))


def test_repeated_and_unsorted_entries_add_up_in_float64():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    where, values = rng.integers(0, 5, (2, 60)), rng.standard_normal(60).astype(np.float32)
    X = sp.coo_array((values.astype(np.float64), where), shape=(6, 5)).toarray()
    coo = torch.sparse_coo_tensor(where, values, (6, 5), check_invariants=True)
    check(as_design(coo), X, rng)
    order = np.argsort(where[0], kind="stable")
    parts = np.searchsorted(where[0, order], np.arange(7)), where[1, order], values[order]
    csr = torch.sparse_csr_tensor(*map(torch.tensor, parts), (6, 5), check_invariants=False)
    check(as_design(csr), X, rng)
    assert np.array_equal(csr.col_indices(), parts[1]) and np.array_equal(csr.values(), parts[2])
    check(as_design(torch.tensor(X).to_sparse_csc()), X, rng)
