import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import proxfit as pf
from proxfit.losses import LOSSES, Squared
from proxfit.penalties import ElasticNet
from tests.problems import everything, make
from validation import naive

seeds = st.integers(0, 10**6)


def somewhere(problem, seed=0):
    rng = np.random.default_rng(seed)
    coef = problem.penalty.prox(0.3 * rng.standard_normal(problem.coef_shape), 0.01)
    return coef, rng.standard_normal(problem.coef_shape[:-1]) * problem.fit_intercept


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_objective_is_the_definition(loss, store, fit_intercept):
    case = everything(loss)
    problem = pf.Problem(**{**case, "X": store(case["X"])}, fit_intercept=fit_intercept)
    point = somewhere(problem)
    assert problem.objective(*point) == pytest.approx(naive.objective(case, *point)[0], rel=1e-13)


def test_one_read_of_tall_data_gives_the_squared_loss_and_its_gradient():
    s, offset = np.random.default_rng(0).uniform(0.5, 2, (2, 9001))
    case = make(n=9001, p=40, sample_weight=s, offset=offset)
    w, b = somewhere(problem := pf.Problem(**case))
    r = s * (case["X"] @ w + b + offset - case["y"]) / s.sum()
    point = problem.at(problem.pack(w, b))
    assert_allclose(point.gradient, [*((case["X"] - problem.centre).T @ r), r.sum()], rtol=1e-10)
    assert problem.value(point) == pytest.approx(naive.objective(case, w, b)[0], rel=1e-13)


@pytest.mark.parametrize("loss", LOSSES)
def test_gradient_matches_finite_differences(loss):
    problem = pf.Problem(**{**everything(loss), "penalty": None})
    (w, b), (dw, db) = somewhere(problem), somewhere(problem, 1)
    up, down = (problem.objective(w + h * dw, b + h * db) for h in (1e-6, -1e-6))
    for_coef, for_intercept = problem.gradient(w, b)
    slope = np.vdot(for_coef, dw) + np.vdot(for_intercept, db)
    assert slope == pytest.approx((up - down) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("rows", [[3, 70, 3, -1, 9], slice(10, 30), np.arange(80) % 3 == 0])
def test_gradient_of_some_rows_counts_them_as_the_user_does(rows):
    case = make(sample_weight=np.arange(80) % 4)
    w, b = somewhere(problem := pf.Problem(**case))
    X, s = case["X"][rows], case["sample_weight"][rows]
    r = s * (X @ w + b - case["y"][rows]) / s.sum()
    for_coef, for_intercept = problem.gradient(w, b, rows=rows)
    assert_allclose([*for_coef, for_intercept], [*(X.T @ r), r.sum()], rtol=1e-11)


@pytest.mark.parametrize("p", [3, 40])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_lipschitz_is_the_top_eigenvalue(p, fit_intercept):
    case = make("logistic", p=p, fit_intercept=fit_intercept)
    A = np.column_stack([case["X"], np.full(80, float(fit_intercept))])
    assert pf.Problem(**case).lipschitz() == pytest.approx(np.linalg.norm(A, 2) ** 2 / 320)


def fitted(case):
    return pf.solve(pf.Problem(**case), tol=1e-13)


@given(seeds, st.sampled_from(list(LOSSES)))
def test_order_and_storage_do_not_matter(seed, loss):
    case, rng = make(loss, seed=seed), np.random.default_rng(seed)
    rows, columns = rng.permutation(80), rng.permutation(12)
    shuffled = {**case, "X": sp.csr_array(case["X"][rows][:, columns]), "y": case["y"][rows]}
    assert_allclose(fitted(shuffled).coef, fitted(case).coef[..., columns], atol=1e-5)


@given(seeds, st.sampled_from(list(LOSSES)))
def test_weights_are_repeated_rows(seed, loss):
    case = make(loss, seed=seed, standardize=True)
    counts = np.random.default_rng(seed).integers(1, 4, 80)
    repeated = {**case, "X": case["X"].repeat(counts, axis=0), "y": case["y"].repeat(counts)}
    assert_allclose(
        fitted({**case, "sample_weight": counts}).coef, fitted(repeated).coef, atol=1e-6
    )


@given(seeds, st.sampled_from(list(LOSSES)))
def test_units_do_not_matter_when_standardised(seed, loss):
    case = make(loss, seed=seed, standardize=True)
    unit = 10 ** np.random.default_rng(seed).uniform(-8, 8, 12)
    rescaled = fitted({**case, "X": (case["X"] + 100) * unit})
    assert_allclose(rescaled.coef * unit, fitted(case).coef, atol=1e-5)


def spoiled(array, value):
    array = np.array(array, dtype=float)
    array.flat[5] = value
    return array


GOOD = make("logistic")
BAD = [
    ("X contains NaN", {"X": spoiled(GOOD["X"], np.nan)}),
    ("X contains NaN or infinity", {"X": sp.csr_array(spoiled(GOOD["X"], np.inf))}),
    ("X contains NaN", {"X": spoiled(GOOD["X"], np.nan), "sample_weight": np.arange(80)[::-1]}),
    ("X must be a matrix", {"X": GOOD["X"][:, 0]}),
    ("X must be a matrix", {"X": GOOD["X"][:, :0]}),
    ("memory", {"X": sp.csr_array((80, 10**11))}),
    ("X must hold real numbers", {"X": GOOD["X"] * 1j}),
    ("y contains infinity", {"y": spoiled(GOOD["y"], np.inf)}),
    ("y must have one entry", {"y": GOOD["y"][1:]}),
    ("y must be one-dimensional", {"y": GOOD["y"][:, None]}),
    ("y must hold the labels 0 and 1", {"y": 2 * GOOD["y"] - 1}),
    ("y has only one class", {"y": np.ones(80)}),
    ("y has only one class", {"sample_weight": GOOD["y"]}),
    ("y must not be negative", {"y": -GOOD["y"], "loss": "poisson"}),
    ("y has no row of class 1", {"y": 2 * GOOD["y"], "loss": "multinomial"}),
    ("sample_weight must not be negative", {"sample_weight": spoiled(np.ones(80), -1)}),
    ("sample_weight is zero", {"sample_weight": np.zeros(80)}),
    ("offset contains NaN", {"offset": spoiled(np.ones(80), np.nan)}),
    ("offset must have one number", {"offset": np.ones((80, 1))}),
    ("unknown loss 'hinge'", {"loss": "hinge"}),
    ("unknown fit_intercept", {"fit_intercept": "no"}),
    ("factor.* has 3 entries", {"penalty": ElasticNet(factor=[1, 2, 3])}),
]


@pytest.mark.parametrize(("message", "change"), BAD)
def test_bad_input_is_named(message, change):
    with pytest.raises(ValueError, match=message):
        pf.Problem(**{**GOOD, **change})


def test_the_callers_arrays_never_change():
    case = everything("logistic")
    X = sp.csr_matrix(case["X"] + 1000)
    case["X"] = sp.csr_matrix((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)
    before = pickle.dumps(case)
    for solver in ("auto", "prox_grad", "psgd"):
        pf.solve(pf.Problem(**case), solver, random_state=0)
    assert pickle.dumps(case) == before


def test_a_loss_that_is_no_sum_over_rows_sees_all_of_them():
    class Centred(Squared):
        rowwise = False

        def gradient(self, z, y):
            assert len(z) == 200_000
            return z - y

    case = make(n=200_000, p=3)
    assert len(pf.Problem(**case).rows.blocks) > 1
    problem = pf.Problem(**{**case, "loss": Centred()})
    assert pf.solve(problem, "prox_grad").converged
    with pytest.raises(ValueError, match="sum over rows"):
        pf.solve(problem, "psgd")
