import numpy as np
import pytest

import proxfit as pf
from proxfit.continuation import alpha_max, follow
from proxfit.losses import LOSSES
from proxfit.penalties import ElasticNet
from tests.problems import everything, make
from validation import naive


@pytest.mark.parametrize("loss", LOSSES)
def test_alpha_max_is_exactly_where_the_first_coefficient_enters(loss):
    factor = np.r_[0, np.linspace(0.5, 2, 11)]
    penalty = ElasticNet(1.0, 0.6, factor, lower=np.where(np.arange(12) % 2, 0, -np.inf))
    problem = pf.Problem(**{**everything(loss), "penalty": penalty})
    at, below = follow(problem, alpha_max(problem) * np.array([1, 0.999]), tol=1e-12)
    assert not at.coef[..., 1:].any()
    assert below.coef[..., 1:].any()


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("shape", [(80, 12), (30, 1500), (20_000, 30)])
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_every_point_is_as_good_as_its_gap_says(loss, shape, l1_ratio):
    case = make(loss, *shape, penalty=ElasticNet(1.0, l1_ratio))
    problem = pf.Problem(**case)
    alphas = alpha_max(problem) * np.geomspace(1, 1e-2, 40)
    results = list(follow(problem, alphas))
    assert all(result.converged for result in results)
    for alpha, result in list(zip(alphas, results, strict=True))[::3]:
        here = {**case, "penalty": ElasticNet(alpha, l1_ratio)}
        best = pf.solve(pf.Problem(**here), tol=1e-12)
        value, _ = naive.objective(here, result.coef, result.intercept)
        assert result.objective == pytest.approx(value, rel=1e-11)
        assert value - best.objective <= result.gap <= 1e-6 * value
