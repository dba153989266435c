import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import proxfit as pf
from proxfit.penalties import MCP, SCAD
from proxfit.solvers.newton.reweighting import Reweighting
from tests.problems import everything, make
from validation import naive

each = pytest.mark.parametrize("kind", [MCP, SCAD])


@each
@given(st.floats(-6, 6), st.floats(0.01, 20), st.floats(2.01, 5), st.sampled_from([0, 0.5, 1, 3]))
def test_no_point_of_a_fine_grid_beats_the_prox(kind, w, step, gamma, sd):
    plain, grid = kind(0.7, gamma), np.linspace(-6, 6, 241)
    penalty = plain.standardized(np.array([sd], dtype=float))
    (u,) = penalty.prox(np.array([w]), step)
    values = [naive.penalty_value(plain, v, sd) + (v - w) ** 2 / (2 * step) for v in (u, *grid)]
    assert values[0] <= min(values) + 1e-12
    assert penalty.value(np.array([w])) == pytest.approx(naive.penalty_value(plain, w, sd))


@each
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "multinomial"])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_fit_is_a_local_minimum_below_the_lasso_and_claims_no_gap(kind, loss, store):
    case = everything(loss) | {"penalty": kind(0.08, 12)}
    problem = pf.Problem(**case | {"X": store(case["X"])})
    result = pf.solve(problem, tol=1e-9)
    assert (result.status, result.gap, result.solver) == ("stationary", np.inf, "prox_newton")
    assert "not convex" in result.message
    lasso = pf.solve(problem.with_penalty(pf.ElasticNet(0.08, 1)))
    here = naive.objective(case, result.coef, result.intercept)[0]
    assert here < naive.objective(case, lasso.coef, lasso.intercept)[0]
    for move in 1e-4 * np.eye(result.coef.size).reshape(-1, *result.coef.shape):
        for coef in (result.coef + move, result.coef - move):
            assert here <= naive.objective(case, coef, result.intercept)[0] + 1e-13


@each
def test_a_path_on_wide_data_finds_the_support_and_does_not_shrink_it(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 300))
    y = X[:, :3] @ [3, -2, 2] + 0.3 * rng.standard_normal(60)
    path = pf.path(X, y, penalty=kind(), alphas=30, standardize=True)
    assert path.converged.all() and path.n_nonzero[0] == 0 < path.n_nonzero[1]
    model = pf.ElasticNetRegressorCV(30, penalty=kind(), rule="1se", standardize=True).fit(X, y)
    oracle = pf.ElasticNetRegressor(0).fit(X[:, :3], y).coef_
    assert_allclose(path.coefs[path.n_nonzero == 3][-1, :3], oracle, atol=1e-5)
    assert model.coef_[:3].all() and np.count_nonzero(model.coef_) < 8


@each
def test_alpha_multiplies_the_threshold_on_any_backend(kind):
    case = make(penalty=kind(0.3, 20))
    model = pf.ElasticNetRegressor(0.1, penalty=kind(3, 20), tol=1e-9)
    model.fit(da.from_array(case["X"], (40, 12)), case["y"])
    assert_allclose(model.coef_, pf.solve(pf.Problem(**case), "prox_grad", 1e-9).coef, atol=1e-6)


@pytest.mark.parametrize(("kind", "gamma"), [(MCP, 1), (SCAD, 2)])
def test_too_small_a_gamma_is_refused(kind, gamma):
    with pytest.raises(ValueError, match=f"gamma must be a finite number above {gamma}"):
        kind(0.1, gamma)


def test_separable_classes_end_the_fit_soon_and_it_says_why():
    X = make()["X"]
    with pytest.warns(ConvergenceWarning, match="fits the rows perfectly"):
        model = pf.ElasticNetClassifier(0.01, penalty=MCP()).fit(X, X[:, 0] > 0)
    assert model.n_iter_ < 150


def test_rare_columns_that_split_off_a_few_rows_stay_finite_and_the_path_goes_on():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((1500, 300)) < 0.01)
    y = (rng.random(1500) < 0.1) | X[:, :12].any(axis=1)
    settings = {"alphas": 25, "alpha_min_ratio": 0.15, "standardize": True}
    path = pf.path(sp.csr_array(X), y, "logistic", penalty=MCP(), **settings)
    assert path.converged.all() and (np.diff(path.objectives) < 0).all()
    assert path.coefs[-1, :12].min() > 10 and np.abs(path.coefs).max() < 100


def test_looking_back_lowers_points_before_a_jump_and_raises_none(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 5)) @ rng.standard_normal((5, 400)) + rng.standard_normal(
        (50, 400)
    )
    y = X[:, :20].sum(axis=1) + rng.standard_normal(50)
    both = pf.path(X, y, penalty=MCP(), standardize=True)
    monkeypatch.setattr(Reweighting, "looking_back", lambda self, runs, *_: runs)
    forward = pf.path(X, y, penalty=MCP(), standardize=True)
    change = both.objectives / forward.objectives - 1
    assert both.converged.all() and change.max() < 1e-9 and change.min() < -1e-4


@pytest.mark.parametrize("loss", ["cox", "responses"])
def test_survival_times_and_several_responses_take_a_concave_penalty(loss):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 150))
    y = X[:, :2] @ [[1, 2], [-1, 1]] + 0.3 * rng.standard_normal((200, 2))
    if loss == "cox":
        y = np.column_stack([rng.exponential(np.exp(X[:, 1] - X[:, 0])), np.ones(200)])
    loss = loss.replace("responses", "squared")
    path = pf.path(X, y, loss, penalty=MCP(), alphas=[0.5, 0.35, 0.25], tol=1e-9)
    oracle = pf.solve(pf.Problem(X[:, :2], y, loss), tol=1e-12).coef
    assert path.converged.all() and path.n_nonzero[-1] == 2
    assert_allclose(path.coefs[-1][..., :2], oracle, atol=1e-6)
