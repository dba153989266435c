"""Fits on a real cluster of worker processes."""

import dask.array as da
import numpy as np
import psutil
import pytest
import scipy.sparse as sp

import proxfit as pf
from proxfit.penalties import ElasticNet
from tests.backends.helpers import make
from validation import dask_rounds, workloads


@pytest.fixture(scope="module")
def client():
    with dask_rounds.cluster() as client:
        yield client


@pytest.mark.parametrize("name", ["tall_logistic", "tall_squared"])
def test_rounds_are_few_and_stay_small(client, name, tmp_path, monkeypatch):
    design, _, *rest = workloads.SPECS[name]
    monkeypatch.setitem(workloads.SPECS, name, (design, (40_000, 200, 0.9), *rest))
    work, fit = dask_rounds.stored(name, 0, tmp_path)
    client.rounds.clear()
    result, alpha = fit(), work.alphas[0]
    problem = pf.Problem(work.X, work.y, work.loss, ElasticNet(alpha, work.l1_ratio))
    assert result.converged and isinstance(result.coef, np.ndarray)
    excess = (
        workloads.objective(work, alpha, result.coef, result.intercept)
        - pf.solve(problem).objective
    )
    assert excess <= result.gap
    tasks, out, back = np.transpose(client.rounds)
    assert 3 <= len(tasks) <= 25 and np.ptp(tasks) == 0
    assert max(out) < work.y.nbytes / 10 and max(back) < work.y.nbytes


def test_a_worker_dies(client):
    X, y, weight, _ = make(n=600)
    lazy = da.from_array(sp.csr_matrix(X), (50, 6), asarray=False).persist()
    problem = pf.Problem(lazy, y, "logistic", ElasticNet(0.02, 0.5), weight)
    calm = pf.solve(problem)
    holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
    victim = client.processes()[holder]
    client.rounds.clear()
    client.before = lambda: len(client.rounds) == 2 and psutil.Process(victim).kill()
    result = pf.solve(problem)
    client.before = lambda: None
    assert victim not in client.processes().values()
    assert result.converged and np.array_equal(result.coef, calm.coef)
