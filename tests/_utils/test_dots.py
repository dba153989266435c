"""The products among rows, against NumPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from proxfit._utils.dots import add_dots
from proxfit._utils.native import LINE, aligned

SIZES = st.integers(0, 14)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-4)])
@given(SIZES, SIZES, st.integers(0, 70), st.integers(0, 3), st.booleans())
def test_it_adds_to_its_own_corner_alone(dtype, error, rows, others, count, first, upper):
    rng = np.random.default_rng(rows)
    A = rng.standard_normal((rows, 70)).astype(dtype)
    B = A if upper else rng.standard_normal((others, 70)).astype(dtype)
    out = rng.standard_normal((20, 20)).astype(dtype)
    wanted, part = out.copy(), np.triu if upper else np.asarray
    wanted[first : first + len(A), first : first + len(B)] -= 2 * A[:, :count] @ B[:, :count].T
    add_dots(-2.0, A, B, count, out, first, upper)
    assert_allclose(part(out), part(wanted), atol=error)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3))
def test_an_aligned_array(shape):
    array = aligned(tuple(shape))
    assert array.ctypes.data % LINE == 0 and array.shape == tuple(shape)
