import re

import numpy as np
import pytest

from validation import family_jobs, sweep
from validation.speed import families
from validation.speed.races import Limits


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Small stand-ins for the data sets, under their names."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    X = rng.standard_normal((90, 4))
    Y, ones = X[:, :3] + rng.standard_normal((90, 3)), np.ones(90)
    np.savez(folder / "dlbcl", X=X, time=Y[:, 0].round(), event=1.0 * (Y[:, 1] < 1))
    np.savez(folder / "yeast", X=X, y=Y)
    np.savez(folder / "srbct", X=X, y=1.0 * Y.argmax(axis=1))
    np.savez(folder / "car_insurance", X=X, y=np.exp(Y[:, 0]) * (Y[:, 1] > 0), exposure=ones)
    return folder


@pytest.mark.parametrize("name", ["dlbcl_cox", "yeast_responses", "srbct_grouped", "car_tweedie"])
def test_each_installed_peer_solves_the_same_problem(folder, name):
    job = family_jobs.make(folder, name)
    path = job.path()
    for fit, tolerances in family_jobs.peers(job).values():
        _, coefs, intercepts = fit(tolerances[4], 60)
        theirs = [problem.objective(*answer) for problem, *answer in job.each(coefs, intercepts)]
        np.testing.assert_allclose(theirs, path.objectives, rtol=1e-6)


def test_the_command_writes_its_page(folder, monkeypatch, tmp_path):
    every = family_jobs.peers
    monkeypatch.setattr(family_jobs, "peers", lambda job: {"ours": every(job)["scikit-learn"]})
    monkeypatch.setattr(family_jobs.data, "missing", lambda folder: None)
    family_jobs.main(f"--data {folder} --jobs yeast_responses --output {tmp_path}".split())
    page = (tmp_path / "docs/benchmarks-families.md").read_text()
    assert re.search(r"yeast_responses \| 90 x 4 \| [\d.]+ \| ours \| [\d.]+ \| [\d.]+ \|", page)


@pytest.mark.parametrize(
    ("ours", "peers", "lead", "cell"),
    [
        ("ok", [(4, "ok"), (1, "failed"), (6, "timeout")], 2, "2.00"),
        ("ok", [(6, "timeout")], 3, "over 3.00"),
        ("failed", [(4, "ok")], 0, "0"),
    ],
)
def test_only_accurate_answers_count(ours, peers, lead, cell):
    solvers = {"proxfit": (2, ours, "")} | {str(k): (*peer, "") for k, peer in enumerate(peers)}
    found, row = families.judged("job", {"solvers": solvers})
    assert (found, row[-1]) == (lead, cell)


@pytest.mark.parametrize("model", sweep.MODELS)
def test_the_sweep_fits_each_model(model):
    classes = 3 if sweep.MODELS[model].multiclass else 1
    drawn = sweep.Draw((0, 0), 60, 4, "dense", 1.0, "0.5", False, model, classes, 1.0, 30.0, "path")
    lead, row, *_ = sweep.measure(drawn, {}, Limits())
    assert np.isnan(lead) and float(row[1]) > 0
