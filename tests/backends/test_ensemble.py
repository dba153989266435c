import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import proxfit as pf
from proxfit.arrays import to_host
from proxfit.backends.catalogue import BACKENDS
from proxfit.backends.ensemble import Ensemble
from proxfit.penalties import ElasticNet, Simplex, TopK
from proxfit.pruning import ProxPruningClassifier
from proxfit.pruning.functions import LOSSES
from tests.pruning.cases import optimum, predictions

LAYOUTS = {
    "float64": lambda P: P,
    "float32": lambda P: P.astype(np.float32),
    "members first": lambda P: np.ascontiguousarray(P.swapaxes(0, 1)).swapaxes(0, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_products_match_einsum_over_several_blocks(layout, monkeypatch):
    monkeypatch.setattr("proxfit.backends.ensemble.BLOCK", 600)
    rng, P = np.random.default_rng(0), LAYOUTS[layout](predictions()[0])
    rows, members = rng.permutation(120)[:50], np.array([1, 2, 4, 6, 7])
    whole = Ensemble.of(P)
    run, block = whole.split()[1]
    chosen = whole.take_rows(rows).take_columns(members)
    for design, A in (whole, P), (block, P[run]), (chosen, P[rows][:, members]):
        A, (n, m) = A.astype(np.float64), design.shape
        w, r, d = rng.normal(size=m), rng.normal(size=(n, 3)), rng.random(n)
        for v in w, w * (np.arange(m) == 2), 0 * w:
            assert_allclose(design.matvec(v), np.einsum("nmc,m->nc", A, v))
        assert_allclose(design.rmatvec(r), np.einsum("nmc,nc->m", A, r))
        assert_allclose(design.moments(d), [np.einsum("nmc,n->m", B, d) for B in (A, A * A)])
        parts = np.concatenate([part for _, part in design.columns(np.array([0, 3, m]))])
        assert_allclose(parts, np.stack([A[:, 0], A[:, 3], np.ones((n, 3))], axis=2))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("simplex", [True, False])
def test_convex_problems_have_a_true_certificate(loss, simplex):
    (P, y), cost = predictions(), np.linspace(0.01, 0.05, 8)
    penalty = Simplex(cost) if simplex else ElasticNet(1, 1, cost)
    problem = pf.Problem(Ensemble.of(P), y, LOSSES[loss], penalty, fit_intercept=False)
    best = optimum(loss, P, y, cost, simplex)
    for solver in "auto", "psgd":
        result = pf.solve(problem, solver, random_state=0)
        assert result.certified and result.objective == pytest.approx(best, rel=2e-6)
    for w in np.random.default_rng(0).dirichlet(np.full(8, 0.3), 5):
        check = pf.certify(problem, w)
        assert check.objective - best <= check.gap < np.inf


def test_other_problems_say_that_they_are_not_certified():
    P, y = predictions()
    result = pf.solve(pf.Problem(Ensemble.of(P), y, LOSSES["mse"], TopK(3), fit_intercept=False))
    assert result.gap == np.inf and "not certified" in result.message


def test_an_intercept_is_refused():
    P, y = predictions()
    with pytest.raises(ValueError, match="fit_intercept=False"):
        pf.Problem(Ensemble.of(P), y, "multinomial")


@pytest.mark.parametrize("name", ["torch", "torch-cuda", "cupy", "array-api-strict"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "settings",
    [
        {"l_ensemble_reg": 3, "batch_size": 50},
        {"ensemble_regularizer": "L1", "l_ensemble_reg": 0.1, "batch_size": 0, "epochs": 10},
        {"loss": "cross-entropy", "l_ensemble_reg": 3, "normalize_weights": False},
    ],
)
def test_other_arrays_prune_as_numpy_does(name, dtype, settings, tmp_path):
    if reason := BACKENDS[name].missing():
        pytest.skip(reason)
    P, y = predictions()
    model = ProxPruningClassifier(random_state=0, out_path=tmp_path, **settings)
    theirs = BACKENDS[name].vector(P.astype(dtype))
    expected = model.prune_(P.astype(dtype), y)
    for target in y, BACKENDS[name].vector(y):
        for found, wanted in zip(model.prune_(theirs, target), expected, strict=True):
            assert type(found) is type(theirs) and found.device == theirs.device
            assert_allclose(to_host(found), wanted, atol=1e-7)


@pytest.mark.parametrize("layout", ["float32", "members first"])
def test_predictions_are_neither_copied_nor_changed(layout):
    rng = np.random.default_rng(0)
    P = LAYOUTS[layout](rng.random((30_000, 128, 4), dtype=np.float32))
    P.flags.writeable = False
    model = ProxPruningClassifier(l_ensemble_reg=4)
    model.prune_(*predictions())
    tracemalloc.start()
    model.prune_(P, rng.integers(4, size=len(P)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * P.nbytes
