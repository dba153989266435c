"""Extrapolation, on iterations whose limit is known."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from proxfit.penalties.blocks import BlockTerms, blocks_of
from proxfit.solvers.newton import anderson


@numba.njit
def extrapolate(cycle, penalty, metric, new):
    """Only kernels may call it in its compiled form."""
    cycle.extrapolate(penalty, 1.0, metric, new)


def after(points, quadratic=False, l1=0.0, upper=np.inf):
    """The last entry of each point is its intercept."""
    count, size = points.shape
    cycle, new = anderson.new_cycle(count - 1, size, quadratic), np.empty(size)
    cycle.points[:] = points
    penalty = blocks_of(BlockTerms(l1, 0.0, upper=upper), (size - 1,), True)
    extrapolate(cycle, penalty, np.ones(size), new)
    return new


def approach(start, limit, rates):
    return limit + (start - limit) * rates ** np.arange(5)[:, None]


@given(size=st.integers(2, 30), seed=st.integers(0, 999))
def test_it_finds_the_limit_of_an_iteration_with_few_rates(size, seed):
    rng = np.random.default_rng(seed)
    start, limit = rng.standard_normal((2, size))
    points = approach(start, limit, rng.choice([0.3, 0.8], size))
    assert_allclose(after(points), limit, atol=1e-4)


def test_it_stops_at_zero_and_at_a_bound():
    points = approach(np.array([1.0, 0.0, 1.0]), np.array([-0.5, 3.0, -0.5]), 0.9)
    assert_allclose(after(points, l1=1.0, upper=2.0), [0, 2, -0.5], atol=1e-6)


def test_a_drift_of_a_quadratic_loss_is_followed_to_its_kink():
    points = np.array([1.0, 1.0, 0.0]) + np.arange(5)[:, None] * [-0.01, 0.01, 0.0]
    new = after(points, quadratic=True, l1=1.0)
    assert new[0] == 0 and new[1] >= 2


@pytest.mark.parametrize("scale", [0.0, 1e-155, 1e-170])
@pytest.mark.parametrize("quadratic", [False, True])
def test_moves_too_small_to_square_give_a_finite_point(scale, quadratic):
    points = approach(np.array([scale, 2 * scale]), np.zeros(2), 0.5)
    assert_array_equal(np.abs(after(points, quadratic)) <= 1e3 * scale, True)
