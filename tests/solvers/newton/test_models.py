"""Each of the engine's models, forced on problems that it might not be chosen for."""

from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet

import proxfit as pf
from proxfit.solvers.newton import gram, hessians, models, plans, setups
from proxfit.solvers.newton.setbacks import DESCENT, EXHAUSTED, Setbacks
from tests.problems import everything, make
from validation import sweep, workloads

GROUPS = np.arange(12) // 3
PENALTIES = {
    "lasso": pf.ElasticNet(0.01, 1),
    "ridge": pf.ElasticNet(0.01, 0),
    "groups": pf.GroupElasticNet(0.01, 0.9, GROUPS),
}


@pytest.fixture
def force(monkeypatch):
    """Overrule the plan, and list the models that are then built."""
    plan, build, built = plans.plan, models.build, []

    def listed(*arguments):
        built.append(build(*arguments))
        return built[-1]

    def overrule(**fields):
        monkeypatch.setattr(plans, "plan", lambda *a: plan(*a)._replace(**fields))
        monkeypatch.setattr(models, "build", listed)
        return built

    return overrule


def check(case):
    problem = pf.Problem(**case)
    result = pf.solve(problem, tol=1e-9)
    assert result.status == "certified"
    assert result.objective == pytest.approx(pf.solve(problem, "cvxpy").objective, 1e-6)


def kind(built):
    return type(getattr(built.model, "hessian", built.model)).__name__


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial"])
@pytest.mark.parametrize(
    ("model", "penalty", "expected"),
    [
        ("gram", "lasso", "Gram"),
        ("gram", "groups", "BlockGram"),
        ("wide", "ridge", "Wide"),
        ("wide", "groups", "Wide"),
        ("iterative", "lasso", "Descent"),
        ("iterative", "ridge", "Products"),
    ],
)
def test_each_model_reaches_the_reference(force, loss, model, penalty, expected):
    built = force(model=model, from_hessian=False)
    check(make(loss, penalty=PENALTIES[penalty]))
    assert kind(built[0]) == expected


@pytest.mark.parametrize("loss", ["huber", "poisson", "multinomial"])
@pytest.mark.parametrize("model", ["gram", "wide", "iterative"])
def test_each_model_takes_weights_offsets_factors_and_bounds(force, loss, model):
    force(model=model, from_hessian=False)
    check(everything(loss))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_conjugate_gradients_on_rows_shared_among_threads(force, monkeypatch, loss, penalty):
    monkeypatch.setattr(setups, "SHARED", 0)
    monkeypatch.setattr("proxfit._utils.threads.Threads.count", lambda self: 3)
    monkeypatch.setattr("proxfit.solvers.newton.hessians.LARGEST_GRAM", 0)
    monkeypatch.setattr("proxfit.solvers.newton.woodbury.MOST_SCORES", 0)
    built = force(model="iterative")
    check(make(loss, penalty=PENALTIES[penalty]))
    assert kind(built[0]) == "Products"


def test_a_hessian_from_few_rows_changes_the_steps_but_not_the_answer(force):
    case = make("logistic", n=600, penalty=PENALTIES["lasso"])
    exact = pf.solve(pf.Problem(**case), tol=1e-12)
    force(model="gram", share=0.1, price=1e9)
    sampled = pf.solve(pf.Problem(**case), tol=1e-12)
    assert sampled.converged and sampled.n_iter > exact.n_iter
    assert_allclose(sampled.coef, exact.coef, atol=1e-9)


def test_wide_ridge_is_one_step_by_woodburys_identity(force, monkeypatch):
    monkeypatch.setattr("proxfit.solvers.newton.row_space.solution", lambda *_: None)
    X = np.random.default_rng(0).standard_normal((30, 3000)).cumsum(axis=1)
    y, built = X[:, ::500].sum(axis=1), force()
    result = pf.solve(pf.Problem(X, y, penalty=pf.ElasticNet(0.01, 0)))
    U, s, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    assert_allclose(result.coef, (s / (s**2 + 0.3) * ((y - y.mean()) @ U)) @ Vt, atol=1e-7)
    assert result.converged and result.n_iter <= 2 and len(built) == 1


def test_a_rare_column_does_not_mislead_the_start_on_tall_data():
    rng = np.random.default_rng(0)
    X = sp.random_array((40_000, 60), density=0.1, rng=rng).toarray()
    X[:, :20] *= rng.random((40_000, 20)) < 0.005
    y = X @ rng.standard_normal(60) > rng.logistic(size=40_000)
    result = pf.solve(pf.Problem(X, y, "logistic", pf.ElasticNet(1e-5, 0)))
    assert result.converged and result.history.passes.iloc[-1] < 15


def test_on_a_cluster_each_model_is_minimised_exactly_to_spare_rounds():
    work = workloads.make("tall_logistic_path")
    X, penalty = da.from_array(work.X[:8000], (4000, -1)), pf.ElasticNet(10 * work.alphas[-1])
    result = pf.solve(pf.Problem(X, work.y[:8000], "logistic", penalty))
    assert result.converged and result.n_iter <= 7


@pytest.mark.parametrize("factor", [None, np.linspace(0, 2, 400)])
def test_a_wide_ridge_path_matches_its_closed_form(force, factor):
    case, alphas = make(n=20, p=400), np.geomspace(100, 1e-3, 12)
    force(model="wide")
    path = pf.path(case["X"], case["y"], "squared", 0.0, alphas, penalty_factor=factor, tol=1e-10)
    X, y = case["X"] - case["X"].mean(axis=0), case["y"] - case["y"].mean()
    ridge = np.eye(400) * (1.0 if factor is None else factor)
    expected = [np.linalg.solve(X.T @ X + 20 * alpha * ridge, X.T @ y) for alpha in alphas]
    assert_allclose(path.coefs, expected, atol=1e-7)
    assert path.n_iters.max() <= 2


@pytest.mark.parametrize("order", "CF")
def test_the_ridge_is_added_to_a_matrix_in_either_order(order):
    blocks = pf.Problem(**make(penalty=pf.ElasticNet(2.0, 0))).blocks
    face, rows, matrix = (
        np.empty(13, dtype=bool),
        np.empty((3, 13)),
        np.zeros((13, 13), order=order),
    )
    blocks.derivatives(1.0, np.ones(13), face, rows)
    blocks.add_hessian(rows, face, matrix)
    assert_allclose(matrix, np.diag([2.0] * 12 + [0.0]))


@pytest.fixture
def products(monkeypatch):
    """A list that grows with each product with a Hessian that is not held."""
    calls, times = [], hessians.Products.times
    monkeypatch.setattr(hessians.Products, "times", lambda *args: calls.append(times(*args)))
    return calls


def test_damping_does_not_stall_conjugate_gradients_on_what_classes_share(products):
    assert pf.solve(sweep.draw(3, 275).job().task().problem).converged
    assert 0 < len(products) < 6000


def test_products_give_way_to_a_matrix_once_they_have_cost_as_much(products):
    assert pf.solve(sweep.draw(3, 586).job().task().problem).converged
    assert 0 < len(products) < 2500


def test_a_huber_fit_goes_on_until_some_row_has_room_to_free_the_intercept():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 5)) * [1, 10, 100, 1000, 1]
    y = 1e5 * rng.exponential(size=4000) + 20 * X[:, 3]
    assert pf.path(X, y, pf.losses.Huber(1.0), alphas=40, alpha_min_ratio=1e-3).converged.all()


@pytest.mark.parametrize("gathers", [True, False])
def test_a_wide_sparse_ridge_never_builds_a_matrix_of_all_its_columns(gathers, monkeypatch):
    rng = np.random.default_rng(0)
    X = sp.random_array((70, 6000), density=0.03, format="csr", rng=rng)
    monkeypatch.setattr(hessians.preconditioners, "cholesky", None)
    if not gathers:
        monkeypatch.setattr(hessians.woodbury, "MOST_VALUES", 0)
        monkeypatch.setattr(plans, "woodbury", SimpleNamespace(cost=lambda *_: 1.0))
    result = pf.solve(pf.Problem(X, rng.poisson(2, 70), "poisson", pf.ElasticNet(0.01, 0)))
    assert result.status == "certified"


def test_slow_descent_is_not_taken_at_its_word_where_no_matrix_can_follow(monkeypatch):
    monkeypatch.setattr(plans, "LARGEST_GRAM", 1000)
    result = pf.solve(sweep.draw(3, 674).job().task().problem)
    assert result.converged and result.n_iter < 100


@pytest.mark.parametrize("number", [150, 249])
def test_groups_of_repeated_or_shared_columns_stay_on_the_compiled_model(force, number):
    built = force()
    assert sweep.draw(8, number).job().path().converged.all()
    assert {kind(each) for each in built} == {"BlockGram"}


def test_a_path_keeps_its_factor_while_the_ridge_falls_and_loses_no_digits(force):
    force(model="gram")
    X, y, *_ = make(n=120, p=200).values()
    path = pf.path(X, y, l1_ratio=0.05, alpha_min_ratio=1e-3)
    exact = ElasticNet(path.alphas[-2], l1_ratio=0.05, tol=1e-13, max_iter=10**6).fit(X, y).coef_
    assert np.count_nonzero(exact) > gram.KEPT
    assert_allclose(path.coefs[-2], exact, atol=1e-5)


@pytest.mark.parametrize(("n", "p", "l1_ratio"), [(150, 200, 0.0), (100, 1200, 0.1)])
def test_a_hinge_on_separable_rows_takes_few_steps(n, p, l1_ratio):
    rng = np.random.default_rng(0)
    X, y = 10 * rng.standard_normal((n, p)), rng.random(n) < 0.5
    result = pf.solve(pf.Problem(X, y, "squared_hinge", pf.ElasticNet(0.01, l1_ratio)))
    assert result.status == "certified" and result.n_iter <= 15


def texts(n, p, seed=0):
    """Short rows of words with Zipf's frequencies, so that many rare columns are dependent."""
    rng, chances = np.random.default_rng(seed), 1 / np.arange(3, p + 3)
    words = rng.choice(p, (n, 8), p=chances / chances.sum())
    X = sp.csr_array((np.ones(8 * n), (np.arange(n).repeat(8), words.ravel())), (n, p))
    return X, X @ rng.standard_normal(p) + rng.standard_normal(n)


def test_descent_finishes_a_faint_lasso_on_rare_words_without_a_large_matrix(force):
    (X, y), built = texts(2500, 5000), force()
    result = pf.solve(pf.Problem(X, y, penalty=pf.ElasticNet(2e-4, 1)))
    assert result.converged and np.count_nonzero(result.coef) > 1000
    assert kind(built[-1]) == "Descent"


def test_repeated_rows_do_not_hide_that_a_hinge_needs_exact_steps(force):
    (X, y), built, rows = texts(150, 400), force(), np.arange(150).repeat(12)
    result = pf.solve(pf.Problem(X[rows], y[rows] > 0, "squared_hinge", pf.ElasticNet(1e-6, 1)))
    assert result.converged and built[-1].model.sweeps == gram.FILLING


def test_descent_gets_another_try_only_on_a_set_larger_than_any_that_it_failed_on():
    setbacks = Setbacks()
    setbacks.add("iterative", False, 1000)
    setbacks.add("iterative", True, 500)
    setbacks.grow_to(1100)
    assert setbacks.iterative == EXHAUSTED
    setbacks.grow_to(1500)
    assert setbacks.iterative == DESCENT
