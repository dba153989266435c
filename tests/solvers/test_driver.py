import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import proxfit as pf
from proxfit.penalties import ElasticNet
from tests.problems import make


def ista(problem, run):
    (coef, intercept), step = run.start, 1 / problem.lipschitz()
    while True:
        for_coef, for_intercept = problem.gradient(coef, intercept)
        coef = problem.penalty.prox(coef - step * for_coef, step)
        intercept -= step * for_intercept
        yield coef, intercept


class Lasso:
    def value(self, w):
        return 0.1 * np.abs(w).sum()

    def prox(self, w, step):
        assert np.ndim(step) == 0
        return np.sign(w) * np.maximum(np.abs(w) - 0.1 * step, 0)


class CertifiedLasso(Lasso):
    def conjugate(self, v):
        return 0.0 if np.abs(v).max() <= 0.1 else np.inf


@pytest.mark.parametrize("standardize", [False, True])
def test_a_users_generator(standardize):
    problem = pf.Problem(**make(standardize=standardize))
    result = pf.solve(problem, ista)
    assert result.solver == "ista" and result.history.passes.iloc[-1] == result.n_iter
    assert 0 <= result.objective - pf.solve(problem, tol=0).objective <= result.gap


def test_a_users_function_that_returns_one_answer():
    problem = pf.Problem(**make())
    best = pf.solve(problem)
    assert pf.solve(problem, lambda problem, run: (best.coef, best.intercept)).converged


@pytest.mark.parametrize("penalty", [Lasso(), CertifiedLasso()])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("solver", ["auto", "psgd"])
def test_a_users_penalty(penalty, standardize, solver):
    case = make(standardize=standardize)
    result = pf.solve(pf.Problem(**{**case, "penalty": penalty}), solver, random_state=0)
    best = pf.solve(pf.Problem(**{**case, "penalty": ElasticNet(0.1, 1.0)}))
    assert result.objective == pytest.approx(best.objective, rel=1e-6)
    assert result.certified == isinstance(penalty, CertifiedLasso)


def test_stopping_early_warns_once_at_the_callers_line():
    problem = pf.Problem(**make("logistic"))
    with pytest.warns(ConvergenceWarning, match="duality gap of .* Raise max_iter") as caught:
        result = pf.solve(problem, "prox_grad", max_iter=2)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert not result.converged and result.n_iter == 2
    assert result.objective - pf.solve(problem).objective <= result.gap


def test_a_solver_that_blows_up_leaves_its_last_finite_iterate():
    def wild(problem, run):
        yield np.ones(12), 0.0
        yield np.full(12, np.nan), 0.0

    with pytest.warns(ConvergenceWarning, match="not finite"):
        result = pf.solve(pf.Problem(**make()), wild)
    assert not result.converged and (result.coef == 1).all()


def test_every_gap_in_the_history_is_a_bound():
    problem = pf.Problem(**make("logistic"))
    result = pf.solve(problem, "prox_grad")
    history = result.history
    assert list(history) == ["passes", "seconds", "objective", "gap"]
    assert history.passes.is_monotonic_increasing and history.seconds.is_monotonic_increasing
    assert (history.objective - pf.solve(problem, tol=0).objective <= history.gap).all()
    assert tuple(history.iloc[-1, 2:]) == (result.objective, result.gap)


def test_only_verbose_prints(capsys):
    problem = pf.Problem(**make())
    pf.solve(problem)
    assert capsys.readouterr() == ("", "")
    pf.solve(problem, verbose=True)
    assert "gap=" in capsys.readouterr().err


def test_a_warm_start_saves_work():
    problem = pf.Problem(**make("logistic"))
    cold = pf.solve(problem, tol=1e-10)
    assert pf.solve(problem, start=cold).n_iter == 1 < cold.n_iter


@pytest.mark.parametrize(
    "setting",
    [
        {"solver": "lbfgs"},
        {"tol": -1},
        {"max_iter": 0},
        {"start": [1, 2, 3]},
        {"random_state": "a"},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        pf.solve(pf.Problem(**make()), **setting)
