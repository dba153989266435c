"""A wide ridge solved among its rows, against Newton steps on all the columns."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import proxfit as pf
from proxfit.solvers.newton import row_space
from tests.problems import make

N, P = 24, 450
RNG = np.random.default_rng(0)
SETTINGS = {
    "plain": {},
    "standardised": {"standardize": True},
    "no intercept": {"fit_intercept": False},
    "weights": {"sample_weight": RNG.uniform(0.1, 3, N) * (np.arange(N) != 5)},
    "factors": {"penalty": pf.ElasticNet(0.1, 0, RNG.uniform(0.1, 3, P))},
}


def ridge(loss, **settings):
    case = make(loss, n=N, p=P, penalty=pf.ElasticNet(0.1, 0)) | settings
    case["X"] = case["X"] + 5.0
    case["X"][:, 3], case["X"][1] = 2.0, case["X"][0]  # a constant column and a repeated row
    case["X"][1, 3] = 2.0
    return pf.Problem(**case)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("loss", ["squared", "poisson", "squared_hinge", "multinomial"])
def test_it_agrees_with_newton_steps(loss, name, monkeypatch):
    problem = ridge(loss, **SETTINGS[name])
    point = row_space.solution(problem, problem.at(problem.start()), 1e-10)
    monkeypatch.setattr(row_space, "solution", lambda *_: None)
    assert problem.value(point) == pytest.approx(pf.solve(problem, tol=1e-11).objective, 1e-9)


@pytest.mark.parametrize("name", SETTINGS)
def test_several_responses_with_offsets(name):
    y, offset = np.random.default_rng(1).normal(3, 2, (2, N, 3))
    problem = ridge("squared", y=y, offset=offset, **SETTINGS[name])
    point = row_space.solution(problem, problem.at(problem.start()), 1e-10)
    assert problem.value(point) == pytest.approx(pf.solve(problem, "cvxpy").objective, 1e-6)


@pytest.mark.parametrize("loss", ["squared", "multinomial"])
def test_a_path(loss, monkeypatch):
    case = make(loss, n=N, p=P, penalty=pf.ElasticNet(1, 0)) | {"standardize": True, "alphas": 30}
    path = pf.path(**case)
    monkeypatch.setattr(row_space, "of", lambda _: None)
    best = pf.path(**case, tol=1e-11).objectives
    assert path.converged.all() and (np.abs(path.objectives - best) <= path.gaps + 1e-11).all()


def test_cox():
    X, y = RNG.standard_normal((60, 300)), np.c_[RNG.integers(1, 20, 60), RNG.random(60) < 0.7]
    result = pf.solve(pf.Problem(X, y, "cox", pf.ElasticNet(0.1, 0)))
    assert result.status == "certified" and result.n_iter == 1


@pytest.mark.parametrize(
    "penalty",
    [pf.ElasticNet(0.1, 0.1), pf.ElasticNet(0.1, 0, lower=0), pf.ElasticNet(0.1, 0, np.arange(P))],
)
def test_it_leaves_other_penalties_alone(penalty):
    assert row_space.of(ridge("squared", penalty=penalty)) is None


@pytest.mark.parametrize("store", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_sparse_rows(loss, store):
    case = make(loss, n=N, p=P, penalty=pf.ElasticNet(0.1, 0))
    case["X"] = store(np.where(case["X"] > 1, case["X"], 0.0))
    problem = pf.Problem(**case)
    point = row_space.solution(problem, problem.at(problem.start()), 1e-10)
    assert problem.value(point) == pytest.approx(pf.solve(problem, "cvxpy").objective, 1e-6)


def test_categorical_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 9, (N, 60))).astype("category").rename(columns=str)
    X, y = X.assign(year=2000 + rng.standard_normal(N)), rng.standard_normal(N)
    problem = pf.Problem(X, y, "squared", pf.ElasticNet(0.1, 0))
    point = row_space.solution(problem, problem.at(problem.start()), 1e-10)
    plain = pf.Problem(pd.get_dummies(X).to_numpy(float), y, "squared", pf.ElasticNet(0.1, 0))
    assert problem.value(point) == pytest.approx(pf.solve(plain, "cvxpy").objective, 1e-6)
