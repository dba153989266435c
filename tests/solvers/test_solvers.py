import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import proxfit as pf
from proxfit.losses import LOSSES
from proxfit.penalties import ElasticNet, GroupElasticNet
from proxfit.solvers import PSGD
from tests.problems import everything, make
from validation import data, real_jobs


def for_a_while(problem, solver, iterations, **settings):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return pf.solve(problem, solver, tol=0, max_iter=iterations, **settings)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_every_solver_agrees_with_the_reference(loss, store):
    case = everything(loss)
    problem = pf.Problem(**{**case, "X": store(case["X"])})
    best = pf.solve(problem, "cvxpy").objective
    for solver in ("prox_newton", "prox_grad", "psgd", "fista"):
        result = pf.solve(problem, solver, random_state=0)
        assert abs(result.objective - best) <= 1e-6 * (best - problem.summary.least), solver


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial"])
def test_groups_on_columns_in_very_different_units(loss):
    case = make(loss, penalty=GroupElasticNet(0.05, 0.9, np.arange(12) // 3))
    problem = pf.Problem(**{**case, "X": case["X"] * np.geomspace(1e-3, 1e3, 12)})
    assert pf.solve(problem).objective == pytest.approx(pf.solve(problem, "cvxpy").objective, 1e-6)


@pytest.mark.parametrize("name", ["ista", "fista"])
def test_textbook_methods_are_the_textbook(name):
    case = make()
    problem, A = pf.Problem(**case), np.column_stack([case["X"], np.ones(80)])
    step, t = 80 / np.linalg.norm(A, 2) ** 2, 1.0
    x = ahead = np.zeros(13)
    for _ in range(25):
        new = ahead - step * A.T @ (A @ ahead - case["y"]) / 80
        new[:-1] = np.sign(new[:-1]) * np.maximum(abs(new[:-1]) - step * 0.021, 0)
        new[:-1] /= 1 + step * 0.009
        t, last = (1 + np.sqrt(1 + 4 * t * t)) / 2, t
        x, ahead = new, new + (name == "fista") * (last - 1) / t * (new - x)
    result = for_a_while(problem, name, 25, start=(np.zeros(12), 0.0))
    assert_allclose([*result.coef, result.intercept], x, atol=1e-8)
    assert list(result.history.passes) == list(range(1, 26))


@pytest.mark.parametrize("solver", ["psgd", "prox_sgd", "prox_adam"])
def test_seeded_runs_repeat_exactly(solver):
    problem = pf.Problem(**make("logistic"))
    a, b, c = (for_a_while(problem, solver, 3, random_state=seed).coef for seed in (1, 1, 2))
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_full_batch_adam_settles_on_the_optimum():
    problem = pf.Problem(**make(penalty=ElasticNet(0.2, 1.0)))
    result = pf.solve(problem, PSGD("adam", batch_size=80), max_iter=3000)
    assert_allclose(result.coef, pf.solve(problem).coef, atol=2e-3)


@pytest.mark.parametrize("schedule", ["inverse_sqrt", "inverse", lambda epochs: 0.9**epochs])
def test_plain_sgd_gets_close(schedule):
    problem = pf.Problem(**make("logistic", n=400))
    result = for_a_while(problem, PSGD("sgd", schedule=schedule), 60, random_state=0)
    assert result.objective == pytest.approx(pf.solve(problem).objective, rel=5e-3)


def test_a_sparse_batch_holds_a_non_zero_for_each_column():
    X = sp.random_array((2000, 5000), density=0.002, format="csr", rng=0)
    assert PSGD().rows_per_batch(pf.Problem(X, np.arange(2000.0))) * X.nnz / 2000 >= 5000


@pytest.mark.parametrize("trap", ["rare column", "rare class", "heavy weights", "sorted"])
def test_a_row_sample_misses_nothing(trap):
    case = make("logistic", n=30_000, p=30, penalty=ElasticNet(1e-5, 0.5))
    if trap == "rare column":
        case["X"][:, 20] = np.isin(np.arange(30_000), [5, 777, 20_001]) * 100
    elif trap == "rare class":
        case["y"][np.flatnonzero(case["y"])[20:]] = 0
    elif trap == "heavy weights":
        case["sample_weight"] = np.where(np.arange(30_000) % 997 == 0, 1e4, 1)
    else:
        order = np.argsort(case["y"])
        case["X"], case["y"] = case["X"][order], case["y"][order]
    assert pf.solve(pf.Problem(**case)).n_iter <= 15


@pytest.mark.parametrize("name", ["diabetes", "prostate", "spambase"])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_all_solvers_on_raw_real_data(data_folder, name, store):
    X, y = data.load(data_folder, name)
    problem = pf.Problem(store(X), y, "logistic" if name == "spambase" else "squared", ElasticNet())
    solvers = ("prox_newton", "prox_grad", "psgd", "cvxpy")
    objectives = [pf.solve(problem, solver, random_state=0).objective for solver in solvers]
    assert_allclose(objectives, min(objectives), rtol=1e-6)


REGRESSION = ["riboflavin", "prostate", "diabetes", "longley", "bikeshare", "california"]
BINARY = ["colon", "adult", "bank", "magic", "eeg_eye_state", "spambase", "sms_spam", "imdb"]


@pytest.mark.parametrize("name", REGRESSION + BINARY)
@pytest.mark.parametrize("alpha", [1e-2, 1e-4])
def test_auto_on_every_real_set(data_folder, name, alpha):
    loss = "logistic" if name in BINARY else "squared"
    result = pf.solve(pf.Problem(*data.load(data_folder, name), loss, ElasticNet(alpha)))
    assert result.gap <= 1e-6 * result.objective


def test_a_stale_hessian_is_renewed_even_near_the_tolerance(data_folder):
    """An outlier leaves the margin, and takes nearly all the curvature in one direction along."""
    job = real_jobs.build(*data.load(data_folder, "eeg_eye_state"), "squared_hinge", 0.5, 1000, 50)
    path = pf.path(job.X, job.y, "squared_hinge", alphas=job.alphas)
    assert path.converged.all() and path.n_iters.max() < 20
