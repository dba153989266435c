"""Each adapter states exactly proxfit's objective: its tight answer is CVXPY's optimum."""

import os
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import proxfit as pf
from proxfit.penalties import ElasticNet, GroupElasticNet
from proxfit.studies import Task
from proxfit.studies.adapter import Data, Unsupported
from proxfit.studies.adapters import ADAPTERS
from validation.speed.peers import Adelie, Glmnet

EVERY = {**ADAPTERS, "glmnet": Glmnet(), "adelie": Adelie(os.environ.get("PROXFIT_ADELIE"))}
N, P = 60, 5
RNG = np.random.default_rng(0)
X = (RNG.standard_normal((N, P)) + 0.5) * (RNG.random((N, P)) < 0.7) * [1, 2, 0.5, 1, 1.5]
Z = X @ [1.0, -1.0, 2.0, 0.0, 0.2] + 0.7 + RNG.standard_normal(N)
TARGETS = {"squared": 3 * Z, "logistic": (Z > 0.5) * 1.0, "poisson": RNG.poisson(np.exp(Z / 3))}
TARGETS["multinomial"] = np.digitize(Z, [0, 1.5])
CASES = {
    "plain": {},
    "sparse": {"sparse": True},
    "ridge": {"l1_ratio": 0.0},
    "lasso, no intercept": {"l1_ratio": 1.0, "fit_intercept": False},
    "no intercept": {"fit_intercept": False},
    "weights": {"sample_weight": RNG.uniform(0.1, 5, N)},
    "sparse weights": {"sparse": True, "sample_weight": RNG.uniform(0.1, 5, N)},
    "standardize": {"standardize": True},
    "path": {"alphas": [2.0, 1.0, 0.3]},
    "sparse path": {"alphas": [2.0, 0.3], "sparse": True},
    "weighted path": {"alphas": [2.0, 0.3], "sample_weight": RNG.uniform(0.1, 5, N)},
    "offset": {"offset": RNG.standard_normal(N) / 3},
    "factor": {"factor": [0, 1, 2, 0.5, 3]},
    "bounds": {"lower": -0.1, "upper": 0.3, "standardize": True},
}


def task(
    loss, sparse=False, alphas=None, l1_ratio=0.6, factor=None, lower=None, upper=None, **rest
):
    penalty = ElasticNet(0.03, l1_ratio, factor, lower, upper)
    design = sp.csr_array(X) if sparse else X
    return Task(pf.Problem(design, TARGETS[loss], loss, penalty, **rest), alphas)


def oracle(loss, alpha, l1_ratio=0.6, factor=1.0, lower=-1e3, upper=1e3, **rest):
    """The minimiser, from the objective's definition."""
    y, s = TARGETS[loss], rest.get("sample_weight", np.ones(N))
    k = 3 if loss == "multinomial" else 1
    w, b = cp.Variable((P, k)), cp.Variable((1, k))
    z = X @ w + np.ones((N, 1)) @ b * rest.get("fit_intercept", True)
    if loss == "multinomial":
        rows = cp.log_sum_exp(z, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], z), axis=1)
    else:
        z = z[:, 0] + rest.get("offset", 0.0)
        rows = {
            "squared": cp.square(z - y) / 2,
            "logistic": cp.logistic(z) - cp.multiply(y, z),
            "poisson": cp.exp(z) - cp.multiply(y, z),
        }[loss]
    seen = np.diag(X.std(axis=0)) @ w if rest.get("standardize") else w
    each = cp.sum(l1_ratio * cp.abs(seen) + (1 - l1_ratio) / 2 * cp.square(seen), axis=1)
    objective = s @ rows / s.sum() + alpha * (factor * np.ones(P)) @ each
    return cp.Problem(cp.Minimize(objective), [w >= lower, w <= upper]).solve(cp.CLARABEL)


def taken():
    for name, adapter in EVERY.items():
        for loss in adapter.takes:
            for case, options in CASES.items():
                extras = {"sample_weight", "offset", "factor", "lower", "upper"} & set(options)
                if extras <= set(adapter.takes[loss]):
                    yield name, loss, case


@pytest.mark.parametrize(("name", "loss", "case"), list(taken()))
def test_every_method_reaches_the_optimum_of_the_same_objective(name, loss, case):
    adapter, options = EVERY[name], CASES[case]
    if adapter.version() is None:
        hint = " (set PROXFIT_ADELIE to its Python)" * (name == "adelie")
        pytest.skip(f"{name} is not installed{hint}")
    given = task(loss, **options)
    data = Data.of(given)
    if adapter.refusal(data):
        known = [("celer", "ridge"), ("celer", "logistic"), ("skglm", "sparse weights")]
        assert (name, case) in known or (name, loss) in known
        return
    optima = [oracle(loss, 0.03 * alpha, **options) for alpha in given.alphas]
    tol = 1e-14 if name in ("glmnet", "adelie") else 1e-9
    for method in adapter.methods(data):
        _, (coefs, intercepts) = adapter.call(data, tol, adapter.layouts()[0] | method, 60.0)
        answers = zip(given.problems, coefs, intercepts, strict=True)
        found = [problem.objective(coef / data.sd, b) for problem, coef, b in answers]
        assert found == pytest.approx(optima, rel=1e-7, abs=1e-8), method


@pytest.mark.parametrize("name", ADAPTERS)
def test_a_study_tunes_each_peer(name):
    if ADAPTERS[name].version() is None:
        pytest.skip(f"{name} is not installed")
    before = X.copy()
    study = pf.compare({"p": task("squared", standardize=name == "glum")}, [name], seeds=[0, 1])
    frame = study.to_frame()
    assert list(frame.status) == ["ok", "ok"]
    assert frame.objective[0] == pytest.approx(
        oracle("squared", 0.03, standardize=name == "glum"), rel=2e-6
    )
    assert all(word in frame.setting[0] for word in ("order=", "threads=", "tol="))
    assert study.environment["versions"][name] == ADAPTERS[name].version()
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (task("poisson"), "poisson"),
        (task("squared", lower=0.0), "lower"),
        (task("logistic", offset=Z), "offset"),
        (pf.Problem(X, Z, penalty=GroupElasticNet(0.1, 0.5, [0, 0, 1, 1, 1])), "ElasticNet"),
    ],
)
def test_another_objective_is_refused_rather_than_approximated(problem, reason):
    row = pf.compare({"p": problem}, ["scikit-learn"]).to_frame().iloc[0]
    assert row.status == "unsupported" and reason in row.message


def test_a_missing_package_gets_a_row():
    adapter = type("Absent", (type(ADAPTERS["glum"]),), {"package": "no-such-peer"})()
    row = pf.compare({"p": task("squared")}, [adapter]).to_frame().iloc[0]
    assert (row.solver, row.message) == ("no-such-peer", "no-such-peer is not installed")


@pytest.mark.parametrize("order", ["rows", "columns"])
@pytest.mark.parametrize("kind", [np.asarray, np.asfortranarray, sp.csr_matrix, sp.csc_matrix])
def test_a_fit_gets_its_own_arrays(kind, order):
    data = replace(Data.of(task("squared", **CASES["weights"])), X=kind(X))
    copy = data.copy(order)
    values = (data.X.data, copy.X.data) if data.sparse else (data.X, copy.X)
    for mine, its in [values, (data.y, copy.y), (data.sample_weight, copy.sample_weight)]:
        assert not np.shares_memory(mine, its)


def test_a_loss_is_not_passed_on_by_a_name_that_would_lose_its_settings():
    def data(delta):
        return Data.of(Task(pf.Problem(X, Z, pf.losses.Huber(delta), ElasticNet())))

    assert data(1).loss == "huber"
    with pytest.raises(Unsupported, match="delta=2"):
        data(2)
