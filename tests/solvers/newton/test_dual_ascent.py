"""The start by dual coordinate ascent, against Newton steps alone and the reference."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

import proxfit as pf
from proxfit.certificate.gap import duality_gap
from proxfit.solvers.newton import dual_ascent

N, P = 601, 400


def text(loss, classes, l1_ratio=0.0, *, dense=False, C=1.0, **more):
    """Rows of unit length, a few columns of which are far more common than the rest."""
    rng = np.random.default_rng(0)
    X = normalize(rng.random((N, P)) * (rng.random((N, P)) < np.arange(3, P + 3) ** -0.6))
    y = (4 * X @ rng.standard_normal((P, classes)) + rng.gumbel(size=(N, classes))).argmax(axis=1)
    penalty = pf.ElasticNet(1 / (N * C), l1_ratio)
    return pf.Problem(X if dense else sp.csr_array(X), y, loss, penalty, **more)


RNG = np.random.default_rng(1)
CASES = {
    "logistic": lambda: text("logistic", 2),
    "hinge": lambda: text("squared_hinge", 2),
    "no intercept": lambda: text("logistic", 2, fit_intercept=False),
    "weights and offsets": lambda: text(
        "logistic", 2, sample_weight=RNG.uniform(0.1, 3, N), offset=RNG.standard_normal(N)
    ),
    "classes under an L1 term": lambda: text("multinomial", 3, 0.2),
    "more classes than lanes": lambda: text("multinomial", 11, offset=RNG.random((N, 11))),
    "dense": lambda: text("multinomial", 3, dense=True),
}


@pytest.mark.parametrize("name", CASES)
def test_it_reaches_the_optimum_by_itself(name, monkeypatch):
    problem = CASES[name]()
    *_, last = dual_ascent.points(problem, [1e-3, 1e-8])
    monkeypatch.setattr(dual_ascent, "points", lambda *_: ())
    newton = pf.solve(problem, tol=1e-11)
    assert problem.value(last) == pytest.approx(newton.objective, 1e-8)


def test_a_fit_that_starts_there_is_certified_at_once():
    problem = CASES["hinge"]()
    result = pf.solve(problem)
    assert result.status == "certified" and result.n_iter <= 2
    assert result.objective == pytest.approx(pf.solve(problem, "cvxpy").objective, 1e-6)


@pytest.mark.parametrize("name", ["logistic", "hinge", "more classes than lanes"])
def test_balancing_the_intercepts_takes_most_of_the_gap(name, monkeypatch):
    problem = CASES[name]()
    (balanced,) = dual_ascent.points(problem, [1e-6])
    monkeypatch.setattr(dual_ascent, "_balanced", lambda problem, point, _: point)
    (noisy,) = dual_ascent.points(problem, [1e-6])
    assert duality_gap(problem, balanced) < duality_gap(problem, noisy) / 10


def test_newton_steps_finish_what_it_leaves(monkeypatch):
    monkeypatch.setattr(dual_ascent, "MOST_EPOCHS", 3)
    with pytest.warns(ConvergenceWarning):
        assert pf.solve(CASES["logistic"](), max_iter=1).status == "max_iter"
    result = pf.solve(CASES["logistic"]())
    assert result.status == "certified" and result.n_iter > 1


@pytest.mark.parametrize("settings", [{"C": 1e3}, {"l1_ratio": 1.0}, {"standardize": True}])
def test_it_leaves_a_faint_or_uneven_ridge_to_newton_steps(settings):
    assert not list(dual_ascent.points(text("multinomial", 3, **settings), [1e-6]))
