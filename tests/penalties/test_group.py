import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import proxfit as pf
from proxfit.penalties import GroupElasticNet
from tests.problems import make
from validation import naive
from validation.draws import draw_groups


@given(st.integers(0, 10**6), st.sampled_from([(9,), (3, 9)]))
def test_value_prox_conjugate_and_blocks_belong_together(seed, shape):
    rng = np.random.default_rng(seed)
    penalty, w, step = draw_groups(rng, 0.3, 9), rng.standard_normal(shape), rng.random(shape) + 0.1
    assert penalty.value(w) == pytest.approx(naive.penalty_value(penalty, w, 1))
    u = penalty.prox(w, step)
    v = (w - u) / step * (1 - 1e-9)  # Fenchel's equality holds only at a subgradient
    assert penalty.value(u) + penalty.conjugate(v) == pytest.approx(np.vdot(u, v), 1e-6, 1e-9)
    problem = pf.Problem(**make("multinomial" if shape[1:] else "squared", p=9, penalty=penalty))
    x, metric = problem.join(w, np.zeros(())), problem.join(1 / step, np.ones(()))
    problem.blocks.prox(1.0, (x * metric).ravel(), metric.ravel(), x.reshape(-1))
    assert_allclose(x[..., :-1], u, atol=1e-12)


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("tau", [0, 0.4, 1])
def test_a_path_starts_where_the_first_penalised_group_enters(tau, across):
    penalty = GroupElasticNet(1, 0.9, np.arange(12) // 3, [1, 2, 0.5, 0], tau, across)
    case = make("multinomial", penalty=penalty, standardize=True)
    path = pf.path(**case, alphas=2, alpha_min_ratio=0.999, tol=1e-12)
    assert path.coefs[0, :, 9:].all() and not path.coefs[0, :, :9].any()
    assert path.coefs[1, :, :9].any()
    problem = pf.Problem(**case).times(0.03)
    assert pf.solve(problem).objective == pytest.approx(pf.solve(problem, "cvxpy").objective, 2e-6)


@pytest.mark.parametrize(
    ("groups", "factor"),
    [
        (["y", "y", "x", "z"], [0, 2, 1]),
        (["y", "y", "x", "z"], [2, 2, 0, 1]),
        (["y", "y", "x", "z"], {"y": 2, "x": 0}),
        ([[0, 1], [2], [3]], [2, 0, 1]),
        ([["b", "a"]], {"a": 2, "c": 0}),
        ([["b", "a"]], [2, 0, 1]),
        ({"pair": ["a", "b"], "lone": ["c"]}, pd.Series({"lone": 0, "pair": 2})),
        ({"b": "y", "a": "y", "c": "x"}, [0, 2, 1]),
    ],
)
def test_each_way_to_give_factors_means_the_same(groups, factor):
    X = pd.DataFrame(np.eye(4), columns=list("abcd"))
    problem = pf.Problem(X, np.ones(4), penalty=GroupElasticNet(1, 1, groups, factor))
    assert problem.penalty.value(np.array([3, 4, 7, 1])) == pytest.approx(2 * 2**0.5 * 5 + 1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"factor": [1, 2]}, "2 entries but there are 3 groups"),
        ({"factor": [1, 2, 1, 1]}, "same for all the columns of a group"),
        ({"factor": {"age": 0}}, "'age', which is no group and no column"),
        ({"factor": [1, -1, 1]}, "must not be negative"),
        ({"factor": [1, np.inf, 1]}, "factor contains infinity"),
        ({"tau": 2}, "tau must be"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(ValueError, match=words):
        pf.Problem(np.eye(4), np.ones(4), penalty=GroupElasticNet(1, 1, [0, 0, 1, 2], **settings))
