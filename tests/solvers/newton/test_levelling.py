"""The shifts that a softmax's classes share, and a one-hot variable's levels."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import proxfit as pf
from proxfit.solvers.newton.levelling import free_shifts, level, one_hot_variables


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.5, 1.0]), st.booleans())
def test_no_shift_has_a_lower_penalty(seed, l1_ratio, bounded):
    rng, classes = np.random.default_rng(seed), 3 + seed % 4
    penalty = pf.ElasticNet(0.1, l1_ratio, lower=-0.5 if bounded else None)
    problem = pf.Problem(rng.random((12, 1)), np.arange(12) % classes, "multinomial", penalty)
    x = (rng.normal(rng.normal(), 1, (classes, 2)) * (rng.random((classes, 2)) < 0.7)).clip(-0.5)
    new = x.copy()
    level(
        problem.blocks.table, free_shifts(problem, np.array([-1]), np.arange(x.size)), new.ravel()
    )
    assert np.ptp(new[:, 0] - x[:, 0]) < 1e-14 and (new[:, 1] == x[:, 1]).all()
    least = min(penalty.value(x[:, :1] + shift) for shift in [*np.linspace(-6, 6, 61), *-x[:, 0]])
    assert penalty.value(new[:, :1]) <= least + 1e-14


def test_many_classes_under_a_faint_lasso_take_few_steps():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 220)) + 0.3 * rng.standard_normal((2000, 1))
    y = (X[:, :30] @ rng.standard_normal((30, 10)) / 4 + rng.gumbel(size=(2000, 10))).argmax(axis=1)
    result = pf.solve(pf.Problem(X, y, "multinomial", pf.ElasticNet(1 / 2000, 1)))
    assert result.converged and result.n_iter < 25


def test_one_hot_variables_are_found_and_their_shifts_move_no_score():
    rng = np.random.default_rng(0)
    a, b, c = (np.eye(k)[rng.integers(k - 1, size=200)] for k in (4, 6, 5))  # the last is empty
    X = np.c_[rng.random(200), a, b, rng.random(200) < 0.3, rng.random(200), c]
    problem = pf.Problem(X, rng.random(200), sample_weight=rng.random(200))
    starts, members = free_shifts(problem, one_hot_variables(problem), np.delete(np.arange(19), 14))
    sets = [list(part) for part in np.split(members, starts[1:-1])]
    assert sets == [[1, 2, 3], [5, 6, 7, 8, 9]]
    assert all(np.ptp(X[:, columns].sum(axis=1)) == 0 for columns in sets)


def test_two_balanced_binary_columns_are_no_variable():
    X = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (5, 1))
    assert (one_hot_variables(pf.Problem(X, np.arange(20.0))) == -1).all()
