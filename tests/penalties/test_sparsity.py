"""L0, TopK and Simplex against enumerated supports and CVXPY."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from proxfit.penalties import L0, Simplex, TopK
from proxfit.penalties.simplex import project_rows


def on_simplex(v):
    """The projection, by bisection on the common shift."""
    low, high = v.min() - 1, v.max()
    for _ in range(80):
        middle = (low + high) / 2
        low, high = (middle, high) if np.maximum(v - middle, 0).sum() > 1 else (low, middle)
    return np.maximum(v - high, 0)


def least(w, step, cost, price, most, simplex):
    best = np.inf if simplex else w @ w / (2 * step)
    for size in range(1, most + 1):
        for support in map(list, combinations(range(len(w)), size)):
            u = np.zeros(len(w))
            if simplex:
                u[support] = on_simplex((w - step * cost)[support])
            else:
                u[support] = (np.sign(w) * np.maximum(abs(w) - step * cost, 0))[support]
            best = min(best, cost @ abs(u) + price * size + (u - w) @ (u - w) / (2 * step))
    return best


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([0.01, 0.3, 5.0]), st.booleans())
def test_each_prox_is_the_best_over_all_supports(seed, k, step, ties):
    rng = np.random.default_rng(seed)
    w, cost, price = rng.normal(0, 0.5, 5), rng.random(5) * (seed % 3), 0.2 * rng.random()
    w = w.round(1) if ties else w
    cases = [
        (L0(price, cost), price, 5, False),
        (TopK(k, cost), 0, k, False),
        (Simplex(cost), 0, 5, True),
        (Simplex(cost, k=k), 0, k, True),
        (Simplex(cost, k=k, l0=price), price, k, True),
    ]
    for penalty, *settings in cases:
        u = penalty.prox(w, step)
        found = penalty.value(u) + (u - w) @ (u - w) / (2 * step)
        assert found == pytest.approx(least(w, step, cost, *settings), rel=1e-10), penalty


def test_the_simplex_prox_and_conjugate_agree_with_cvxpy():
    rng = np.random.default_rng(0)
    w, cost, u = rng.normal(0, 0.3, 8), rng.random(8), cp.Variable(8, nonneg=True)
    cp.Problem(cp.Minimize(cost @ u + cp.sum_squares(u - w) / 0.4), [sum(u) == 1]).solve("CLARABEL")
    assert_allclose(Simplex(cost).prox(w, 0.2), u.value, atol=1e-6)
    top = cp.Problem(cp.Maximize((w - cost) @ u), [sum(u) == 1]).solve("CLARABEL")
    assert Simplex(cost).conjugate(w) == pytest.approx(top, abs=1e-7)


@pytest.mark.parametrize("scale", [1e-300, 1e8, 1e300])
def test_the_simplex_is_reached_from_any_distance(scale):
    w = scale * np.array([1.0, 1.0, -3.0, 0.5])
    assert Simplex().value(Simplex().prox(w, 1.0)) == 0


def test_rows_are_projected_one_by_one():
    V = np.random.default_rng(0).normal(size=(20, 4))
    assert_allclose(project_rows(V), [on_simplex(row) for row in V], atol=1e-12)


def test_values():
    w = np.array([0.0, -2.0, 3.0])
    assert L0(0.5, [1, 1, 2]).value(w) == 9
    assert (TopK(2).value(w), TopK(1).value(w), Simplex().value(w)) == (0, np.inf, np.inf)
    assert Simplex(k=1).value([0.5, 0.5]) == np.inf


def test_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")
    w = np.array([0.2, -2.0, 0.7])
    for penalty in (L0(0.1), TopK(2), Simplex()):
        u = penalty.prox(torch.tensor(w), 0.5)
        assert_array_equal(u.numpy(), penalty.prox(w, 0.5))
        assert penalty.value(u) == penalty.value(u.numpy())


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="k must be"):
        TopK(0)
    with pytest.raises(ValueError, match="cost must"):
        Simplex([-1.0, 1.0])
    with pytest.raises(ValueError, match="cost has 2 entries"):
        L0(0.1, [1, 1]).check((3,))
