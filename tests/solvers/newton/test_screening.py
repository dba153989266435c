"""Working sets that a kernel chooses, against those that the engine does and the reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import proxfit as pf
from proxfit.solvers.newton import screening, working_set, workspace
from tests.problems import make

P = 200


@pytest.fixture
def calls(monkeypatch):
    """The rows that each call of the kernel reached."""
    follow, reached = screening.follow, []

    def listed(*arguments):
        reached.append(follow(*arguments))
        return reached[-1]

    monkeypatch.setattr(screening, "follow", listed)
    return reached


@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "poisson", "multinomial"])
@pytest.mark.parametrize("order", "CF")
def test_a_path_is_one_call_and_agrees_with_the_engines_sets(loss, order, calls, monkeypatch):
    case = make(loss, n=40, p=P, penalty=pf.ElasticNet(1, 0.9))
    case["X"] = np.array(case["X"] + 30.0, order=order)
    screened = pf.path(**case, alphas=20, tol=1e-10)
    assert calls == [20] and screened.converged.all()
    monkeypatch.setattr(workspace, "SCREENED_PATH", 0)
    assert_allclose(screened.objectives, pf.path(**case, alphas=20, tol=1e-10).objectives, 1e-9)
    assert calls == [20]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weights_offsets_bounds_and_free_columns(calls, fit_intercept):
    rng = np.random.default_rng(0)
    penalty = pf.ElasticNet(0.02, 0.8, np.r_[0, 0, rng.uniform(0.5, 2, P - 2)], -0.2, 0.3)
    rows = {"sample_weight": rng.uniform(0.1, 2, 50), "offset": rng.standard_normal(50)}
    case = make("logistic", n=50, p=P, penalty=penalty) | rows
    problem = pf.Problem(**case, fit_intercept=fit_intercept)
    result = pf.solve(problem, tol=1e-9)
    assert calls and result.status == "certified"
    assert result.objective == pytest.approx(pf.solve(problem, "cvxpy").objective, 1e-6)


def test_the_engine_takes_over_when_the_support_outgrows_the_screen(calls):
    problem = pf.Problem(**make("squared", n=40, p=900, penalty=pf.ElasticNet(0.1, 0.01)))
    result = pf.solve(problem)
    assert calls and result.converged and np.count_nonzero(result.coef) > working_set.MOST_SCREENED


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_path_may_end_at_an_alpha_of_zero(calls):
    case = make("squared", n=30, p=900, penalty=pf.ElasticNet(1, 1))
    path = pf.path(**case, alphas=[0.3, 0.1, 0.0])
    residual = case["X"] @ path.coefs[-1] + path.intercepts[-1] - case["y"]
    assert calls and np.abs(residual).max() < 1e-5 and path.objectives[-1] < 1e-10


def test_more_copies_of_a_column_than_the_screen_holds(calls):
    case = make("squared", n=30, p=P, penalty=pf.ElasticNet(0.05, 1))
    alone = pf.solve(pf.Problem(**case))
    case["X"] = np.c_[case["X"], np.tile(case["X"][:, [np.abs(alone.coef).argmax()]], 400)]
    result = pf.solve(pf.Problem(**case))
    assert result.converged and result.objective == pytest.approx(alone.objective, 2e-6)


@given(st.integers(0, 10**6), st.integers(60, 400))
def test_the_entries_under_the_most_pressure_are_chosen(seed, most):
    rng = np.random.default_rng(seed)
    pressure = rng.exponential(1, 400).round(rng.choice([0, 1, 9]))
    pressure[rng.permutation(400)[:10]] = pressure[-1] = np.inf
    out, shape = np.empty(400, np.intp), working_set.Shape(20, 400, 1.0)
    count, complete = working_set.select(shape, 0.85, False, 0, most, np.array([pressure] * 2), out)
    left = np.delete(pressure, out[:count])
    assert working_set.FEWEST < count <= most and (np.diff(out[:count]) > 0).all()
    assert left.max() <= pressure[out[:count]].min()
    assert not complete or left.max() <= 1
