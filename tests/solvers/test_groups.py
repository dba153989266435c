from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, MultiTaskLasso

import proxfit as pf
from proxfit.losses import LOSSES
from proxfit.paths.continuation import alpha_max, follow
from proxfit.penalties import GroupElasticNet
from proxfit.solvers import ProxGrad, ProxNewton, new_run
from tests.problems import make
from validation import draws, fuzz

GROUPS = np.arange(12) // 3


@pytest.mark.parametrize("shape", [(12,), (3, 12)])
@pytest.mark.parametrize("ratio", [0, 0.6, 1])
@pytest.mark.parametrize("scaled", [False, True])
def test_hessian_matches_finite_differences(shape, ratio, scaled):
    rng = np.random.default_rng(0)
    penalty = GroupElasticNet(0.7, ratio, GROUPS)
    if scaled:  # the last column is constant, and so free
        penalty = penalty.times(3.0).standardized(np.append(rng.uniform(0.5, 2, 11), 0.0))
    w = rng.standard_normal(shape) * (GROUPS != 1)
    index = np.flatnonzero(w)
    gradient, matrix, labels = penalty.hessian(w, index)
    nudges = 1e-6 * np.eye(w.size)[index].reshape(-1, *shape)
    slopes = [penalty.value(w + h) - penalty.value(w - h) for h in nudges]
    bends = [penalty.hessian(w + h, index)[0] - penalty.hessian(w - h, index)[0] for h in nudges]
    assert_allclose(gradient, np.array(slopes) / 2e-6, atol=1e-6)
    assert_allclose(matrix, np.array(bends) / 2e-6, atol=1e-6)
    kinked = (ratio > 0) & ~(scaled & (index % 12 == 11))
    assert_allclose(labels, np.where(kinked, index // 3, -1))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("standardize", [False, True])
def test_wide_and_faint_agrees_with_the_reference(loss, standardize):
    penalty = GroupElasticNet(1e-3, 1, np.arange(45) // 3)
    problem = pf.Problem(**make(loss, n=20, p=45, penalty=penalty, standardize=standardize))
    result = pf.solve(problem, max_iter=100)
    assert result.objective == pytest.approx(pf.solve(problem, "cvxpy").objective, 2e-6)


@pytest.mark.parametrize("seed", [187, 539, 675, 826, 1509, 1583, 1784, 2289, 2408])
def test_problems_that_defeat_first_order_steps(seed):
    assert pf.solve(pf.Problem(**draws.draw(seed).case), max_iter=500).converged
    assert fuzz.trial(seed, reference=False) == (True, [])


def test_a_path_takes_few_iterations():
    case = make("logistic", penalty=GroupElasticNet(1, 1, GROUPS))
    problem = pf.Problem(**{**case, "X": case["X"] + 30 * case["X"][:, :1]})
    results = follow(problem, alpha_max(problem) * np.geomspace(1, 1e-5, 12), max_iter=40)
    assert all(run.converged.all() for run in results)


def test_fewer_passes_on_collinear_dask_columns():
    case = make("logistic", penalty=GroupElasticNet(1e-3, 1, GROUPS))
    case["X"] = case["X"] + 3 * case["X"][:, :1]
    problem = pf.Problem(**{**case, "X": da.from_array(case["X"], (40, 12))})
    auto, plain = (
        pf.solve(problem, name).history.passes.iloc[-1] for name in ("auto", "prox_grad")
    )
    assert auto < plain / 2


def test_a_users_penalty_gets_newton_steps_if_it_has_a_hessian(monkeypatch):
    class Plain:
        value, prox = (inner := GroupElasticNet(1e-3, 1, GROUPS)).value, inner.prox

    class Curved(Plain):
        hessian = Plain.inner.hessian

    case = make("logistic")
    case["X"] = case["X"] + 10 * case["X"][:, :1]

    def solve(penalty, solver):
        return pf.solve(pf.Problem(**{**case, "penalty": penalty}), solver)

    plain, curved = solve(Plain(), "auto"), solve(Curved(), "auto")
    assert plain.n_iter == solve(Plain(), "prox_grad").n_iter > 3 * curved.n_iter
    assert curved.objective == pytest.approx(solve(Plain.inner, "cvxpy").objective, 1e-6)
    monkeypatch.setattr("proxfit.solvers.newton.polish.LARGEST_GRAM", 1)
    assert solve(Curved(), "auto").n_iter == plain.n_iter


def test_newton_needs_backtracking():
    with pytest.raises(ValueError, match="newton=True needs backtrack=True"):
        ProxGrad(backtrack=False, precondition=False, newton=True)


@pytest.mark.parametrize("free", [0, 1])
def test_a_wide_grouped_multinomial_path_reaches_a_tight_tolerance(free):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 6)) @ rng.standard_normal((6, 600)) + rng.standard_normal(
        (80, 600)
    )
    y = (X[:, -4:] + rng.gumbel(size=(80, 4))).argmax(axis=1)
    X[:, 0] = rng.standard_normal(80)
    penalty = GroupElasticNet(1, 1, factor=np.arange(600) >= free, across_outputs=True)
    problem = pf.Problem(X, y, "multinomial", penalty, standardize=True)
    alphas = alpha_max(problem) * np.geomspace(1, 0.01, 100)
    run = replace(new_run(problem, 1e-10), budget=50)
    # The softmax ignores a shift that all classes share, so nothing else would stop its drift.
    for points, steps in ProxNewton().runs(problem, alphas, run):
        assert np.abs(points.x[..., [0, -1]].sum(axis=1)).max() < 1e-6 and steps.max() < 20
    assert all(fits.converged.all() for fits in follow(problem, alphas, tol=1e-10))


@pytest.mark.parametrize("across", [False, True])
def test_correlated_columns_and_many_responses_agree_with_scikit_learn(across):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 30)) + 2 * rng.standard_normal((150, 1))
    Y = X[:, :9] @ rng.standard_normal((9, 6)) + rng.standard_normal((150, 6))
    penalty = GroupElasticNet(1, 1, across_outputs=True) if across else pf.ElasticNet(1, 1, lower=0)
    path = pf.path(X, Y, penalty=penalty, alphas=15, tol=1e-10)
    peer = MultiTaskLasso() if across else Lasso(positive=True)
    peer.set_params(alpha=path.alphas[-1], tol=1e-14, max_iter=10**5).fit(X, Y)
    assert path.converged.all() and path.n_iters.max() <= 3
    assert_allclose(path.coefs[-1], peer.coef_, atol=1e-6)
