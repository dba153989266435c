"""Every named loss runs through the same checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from proxfit.losses import LOSSES
from tests.problems import make
from validation import naive

pytestmark = pytest.mark.parametrize("name", LOSSES)


def sample(name):
    y = make(name)["y"].astype(float)
    z, direction = np.random.default_rng(1).normal(0, 2, (2, 80, 3))
    return (
        (LOSSES[name], z, y, direction)
        if name == "multinomial"
        else (LOSSES[name], z[:, 0], y, direction[:, 0])
    )


def by_row(a):
    return a.reshape(80, -1).sum(axis=1)


def test_value(name):
    loss, z, y, _ = sample(name)
    assert_allclose(loss.value(z, y), naive.row_losses(name, z, y), rtol=1e-12)


def test_derivatives(name):
    loss, z, y, d = sample(name)
    ahead, behind = z + 1e-6 * d, z - 1e-6 * d
    slope = (loss.value(ahead, y) - loss.value(behind, y)) / 2e-6
    assert_allclose(by_row(loss.gradient(z, y) * d), slope, atol=1e-7)
    bend, u = loss.curvature(z, y) * d, loss.coupling(z, y)
    if u is not None:
        bend -= u * by_row(u * d)[:, None]
    assert_allclose(bend, (loss.gradient(ahead, y) - loss.gradient(behind, y)) / 2e-6, atol=1e-7)
    assert (by_row(bend * d) <= loss.smoothness * by_row(d * d) * (1 + 1e-12)).all()


def test_conjugate_is_the_supremum(name):
    loss, z, y, d = sample(name)
    theta = loss.gradient(z, y)
    conjugate = loss.conjugate(theta, y)
    assert_allclose(conjugate, by_row(theta * z) - loss.value(z, y), atol=1e-11)
    assert (conjugate >= by_row(theta * (z + d)) - loss.value(z + d, y) - 1e-11).all()
    least = loss.least(y)
    assert_allclose(-loss.conjugate(0 * theta, y), 0 if least is None else least, atol=1e-14)


def test_conjugate_is_infinite_where_the_supremum_is(name):
    loss, z, y, _ = sample(name)
    theta = np.full(z.shape, -100.0)
    with np.errstate(invalid="ignore"):
        assert np.isinf(loss.conjugate(theta, y)).any() == (name != "squared")
