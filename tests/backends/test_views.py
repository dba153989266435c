"""Every way to hold a working set, against plain NumPy."""

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from proxfit.backends import as_design, storage
from proxfit.backends.views import Entries, GramMemory, Sample

STORES = {"rows": np.array, "columns": np.asfortranarray, "csr": sp.csr_array, "csc": sp.csc_array}


@numba.njit
def gram(view, entries, sample, H, memory):
    """Only kernels may call this method."""
    view.gram(entries, sample, H, memory)


def held_entries(seed, store, use, in_place):
    """A view of random entries, the centred columns that they stand for, and their classes."""
    rng = np.random.default_rng(seed)
    n, p, classes = rng.choice([3, 37, 2100]), rng.choice([1, 9, 40]), rng.choice([1, 2, 4, 9])
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < rng.choice([0.05, 0.3, 1]))
    centre, share = X.mean(axis=0), rng.choice([0.3, 1])
    chosen = np.c_[rng.random((classes, p)) < share, np.ones(classes, dtype=bool)]
    owners, columns = np.nonzero(chosen)
    entries = Entries(np.append(0, chosen.sum(axis=1).cumsum()), columns.copy())
    design = as_design(STORES[store](X)).centred(centre, np.zeros(p, dtype=bool))
    with pytest.MonkeyPatch.context() as patch:
        if in_place:
            patch.setattr(storage, "SMALL", 0)
        held = design.storage(np.ones(p)).hold(entries, use)
    return rng, held, np.c_[X - centre, np.ones(n)][:, columns], owners, columns < p


cases = {
    "seed": st.integers(0, 10**6),
    "store": st.sampled_from(list(STORES)),
    "in_place": st.booleans(),
}


@settings(max_examples=150)
@given(use=st.sampled_from(["gram", "descent", "products"]), **cases)
def test_products(seed, store, use, in_place):
    rng, held, A, owners, real = held_entries(seed, store, use, in_place)
    classes, n, at = owners[-1] + 1, len(A), (owners[real], held.entries.slots[real])
    W, G = np.zeros((2, classes, held.width + 1))
    W[at] = rng.standard_normal(real.sum()) * (rng.random(real.sum()) < 0.7)
    R, scores, scratch = rng.standard_normal((classes, n)), np.empty((classes, n)), held.scratch
    held.view.multiply(W, 0, n, scores, np.empty(scratch))
    held.view.add_transposed(R, 0, n, G, np.empty(scratch))
    expected = (np.eye(classes)[owners[real]].T * W[at]) @ A[:, real].T
    assert_allclose(scores, expected, atol=1e-11)
    assert_allclose(G[at], (R[owners] * A.T).sum(axis=1)[real], atol=1e-10)


@settings(max_examples=100)
@given(rough=st.booleans(), **cases)
def test_the_hessian_of_a_sample(seed, store, rough, in_place):
    rng, held, A, owners, real = held_entries(seed, store, "gram", in_place)
    scales = np.where(real, 1.0 + held.entries.slots % 3, 1.0)
    classes, (n, m) = owners[-1] + 1, A.shape
    rows = np.flatnonzero(rng.random(n) < 0.6)
    roots, curvature = rng.uniform(1, 2, len(rows)), rng.random((classes, n))
    coupling = rng.random((classes, n * (classes > 1))) / classes
    H, sample = np.full((m, m), np.nan), Sample(rows, roots, curvature, coupling, rough)
    gram(held.view, held.entries, sample, H, GramMemory.of(scales, n))
    B, same = A[rows] * roots[:, None], owners == owners[:, None]
    own = (B * curvature[owners][:, rows].T).T @ B
    shared = B * coupling[owners][:, rows].T if classes > 1 else 0 * B
    expected = np.where(same, own, -shared.T @ shared)
    assert_allclose(H, expected, atol=(1e-5 if rough else 1e-12) * max(n, 10))


@pytest.mark.parametrize("store", [*STORES.values(), np.float32])
@given(n=st.integers(1, 70), p=st.integers(1, 150), count=st.integers(1, 14), seed=cases["seed"])
def test_a_run_of_residuals_meets_every_column(store, n, p, count, seed):
    rng = np.random.default_rng(seed)
    X, R = 1024 + rng.integers(-8, 8, (n, p)) / 8, rng.standard_normal((count, n))
    design = as_design(store(X)).centred(X[0].copy(), np.ones(p, dtype=bool))
    design.storage(np.ones(p)).transposed(R, out := np.full((count, p + 1), np.nan))
    assert_allclose(out[:, :-1], R @ (X - X[0]), atol=1e-13)
