"""Every named loss runs through the same checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from proxfit.losses import LOSSES, Huber
from proxfit.losses.compiled import Interpreted, compiled, results, safe_shift
from tests.problems import make
from validation import naive

pytestmark = pytest.mark.parametrize("name", LOSSES)


def sample(name):
    y = make(name)["y"].astype(float)
    z, direction = np.random.default_rng(1).normal(0, 2, (2, 80, 3))
    loss = Huber() if name == "huber" else LOSSES[name]
    return (loss, z, y, direction) if loss.multiclass else (loss, z[:, 0], y, direction[:, 0])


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
    theta = np.full(z.shape, 100.0 if name == "gamma" else -100.0)
    with np.errstate(invalid="ignore"):
        assert np.isinf(loss.conjugate(theta, y)).any() == (name != "squared")


def test_the_compiled_form_agrees_with_the_formulas(name):
    loss, z, y, _ = sample(name)
    y = loss.prepare(y)
    for scale in (0.0, 1e-9, 1.0, 30.0) + (1e3,) * (loss.smoothness < np.inf):
        value, gradient, *rest = results(compiled(loss), scale * z, y)
        assert_allclose(value, loss.value(scale * z, y), rtol=1e-14)
        assert_allclose(gradient, loss.gradient(scale * z, y), rtol=1e-14, atol=1e-300)
        expected = results(Interpreted(loss, y), scale * z, y)[2:]
        assert_allclose(rest, expected, rtol=1e-14, atol=3e-16)


def test_a_loss_with_a_formula_of_its_own_gets_no_short_cut(name):
    loss = sample(name)[0]

    class Doubled(type(loss)):
        def value(self, z, y):
            return 2 * super().value(z, y)

    patched = type(loss)()
    vars(patched)["value"] = Doubled().value
    assert compiled(loss) is not None and safe_shift(loss) is not None
    for own in (Doubled(), patched):
        assert compiled(own) is None and safe_shift(own) is None


def test_a_safe_shift_of_the_derivatives_keeps_its_bound_on_the_gap(name):
    loss, z, y, direction = sample(name)
    z, y = 3 * z, loss.prepare(y)
    value, gradient = loss.value(z, y), loss.gradient(z, y)
    room, reach = loss.room(z, y, gradient), min(safe_shift(loss), 100.0)
    for shift in reach * np.array([-0.5, -0.01, 0.01, 0.5]):
        if (u := loss.coupling(z, y)) is None:
            move, mass = shift * room, room + room**2 / loss.smoothness
        else:  # the classes' shifts are at most `shift` apart
            shifts = shift * (direction > 0)
            move, mass = u * (shifts - (u * shifts).sum(axis=1, keepdims=True)), u * (1 - u)
        gap = value + loss.conjugate(gradient + move, y) - by_row((gradient + move) * z)
        assert (gap <= shift**2 * by_row(mass) + 1e-13 * (1 + np.abs(value))).all()
