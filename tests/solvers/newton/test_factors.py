"""The Cholesky factor's updates and the turned-over Hessian, against NumPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from proxfit.solvers.newton import pivoting, signed
from proxfit.solvers.newton.gram import SIGNS, new_gram


@numba.njit
def update(R, size, plus, minus):
    """Only kernels may call it in its compiled form."""
    return pivoting.update(R, size, plus, minus)


def positive(rng, m):
    A = rng.standard_normal((m + 3, m))
    return A.T @ A


@given(m=st.integers(1, 40), seed=st.integers(0, 999))
def test_a_factor_follows_the_bfgs_formula(m, seed):
    rng = np.random.default_rng(seed)
    H, move = positive(rng, m), rng.standard_normal(m)
    plus, minus = (A @ move / np.sqrt(move @ A @ move) for A in (H + positive(rng, m), H))
    expected = H + np.outer(plus, plus) - np.outer(minus, minus)
    R = np.pad(np.linalg.cholesky(H).T, (0, 2))
    assert update(R, m, plus, minus)
    assert_allclose(R[:m, :m], np.linalg.cholesky(expected).T, atol=1e-9)


def test_an_update_that_leaves_the_matrix_singular_is_refused():
    assert not update(np.eye(2), 2, np.zeros(2), np.array([0.6, 0.8]))


@pytest.mark.parametrize("downwards", [0.0, 1.0])
@given(m=st.integers(1, 30), seed=st.integers(0, 999))
def test_negative_curvature_is_turned_over_in_the_columns_own_units(downwards, m, seed):
    rng = np.random.default_rng(seed)
    scales = 10.0 ** rng.uniform(-3, 3, m)
    up, down = (positive(rng, m) * scales * scales[:, None] * k for k in (1.0, downwards))
    size = np.diag(up + down)
    units = np.sqrt(size + signed.RARE * np.mean(size / scales**2) * scales**2)
    values, vectors = np.linalg.eigh((up - down) / units / units[:, None])
    model = signed.new_signed(new_gram(m, 1, 1, False, SIGNS), scales, 1)
    model.gram.H[:], model.down[:] = up, down
    model.turn_over()
    expected = vectors * (np.abs(values) + signed.FLOOR) @ vectors.T
    # Eigenvalues that are barely negative are left as they are.
    slack = signed.FLOOR / 5 * (-signed.FLOOR < values[0] < 0)
    assert_allclose(model.gram.H / units / units[:, None], expected, atol=1e-10 + slack)
