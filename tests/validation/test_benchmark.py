"""The benchmark's machinery, on problems too small to time."""

import math
import os
import time
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import proxfit as pf
from proxfit.losses import LOSSES
from proxfit.studies import Adapter, Task, tall

pytest.importorskip("resource", reason="the benchmark needs fork and its signals")
from validation import benchmark, first_order, real_jobs, scaling, sweep, workloads  # noqa: E402
from validation.speed import meters, pages, races, sections  # noqa: E402
from validation.speed.entrants import Fista, Proxfit  # noqa: E402
from validation.speed.forking import Child  # noqa: E402
from validation.speed.races import Limits  # noqa: E402
from validation.speed.results import ROOT, Results  # noqa: E402


@pytest.fixture(autouse=True)
def few_timings(monkeypatch):
    monkeypatch.setattr(meters, "TURNS", 1)
    monkeypatch.setattr(meters, "TURN_CALLS", 2)


@pytest.fixture
def folder(tmp_path):
    """Small stand-ins for two of the real data sets."""
    problem = tall(120, 4, loss="logistic")
    for name in ("magic", "colon"):
        np.savez(tmp_path / f"{name}.npz", X=problem.X, y=problem.y)
    return tmp_path


def test_a_child_is_stopped_in_the_middle_of_a_call():
    child = Child(
        lambda clock, before, during: time.sleep(before) or clock(lambda: time.sleep(during))
    )
    assert child.ask(0.5, 1.0, 0.0)[1] is None  # only what is on the clock counts
    with pytest.raises(TimeoutError):
        child.ask(0.01, 0.0, 600)
    assert not child.process.is_alive()


@pytest.mark.parametrize(
    ("job", "words"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(1), "crashed")]
)
def test_a_childs_failure_is_reported(job, words):
    child = Child(lambda clock: clock(job))
    with pytest.raises(RuntimeError, match=words):
        child.ask(60)
    child.end()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("alphas", [None, [4.0, 2.0, 1.0]])
def test_the_public_estimators_solve_the_same_task(loss, alphas):
    study = pf.compare({"p": Task(tall(80, 5, loss=loss), alphas)}, [Proxfit()])
    assert study.to_frame().suboptimality[0] <= 1e-6


@pytest.mark.parametrize("loss", Fista.takes)
def test_the_numpy_fista_solves_the_same_task(loss):
    row = pf.compare({"p": tall(80, 5, loss=loss)}, [Fista()]).to_frame().iloc[0]
    assert row.status == "ok" and row.passes > 1


@pytest.mark.parametrize("groups", [None, {"group_size": 2}])
@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "squared_hinge", "poisson"])
def test_a_jobs_path_starts_where_the_first_coefficient_enters(loss, groups):
    problem = tall(80, 5, loss=loss)
    task = real_jobs.build(problem.X, problem.y, loss, 0.5, 1.001, 2, groups).task()
    above, below = (pf.solve(task.problems[0].times(t), tol=1e-12).coef for t in (1.001, 0.999))
    assert not above.any() and below.any()


def test_peak_bytes_sees_a_temporary():
    assert meters.peak_bytes(lambda: np.ones(10**6).sum()) == pytest.approx(8e6, rel=0.01)


def test_jobs_take_turns_by_one_rule_and_keep_their_least_time(monkeypatch):
    monkeypatch.setattr(meters, "TURNS", 2)
    calls, times = [], {"quick": iter([0.03, 0.02, 0.01, 0.04]), "slow": iter([5.0])}
    jobs = {k: lambda k=k: calls.append(k) or next(times[k]) for k in times}
    assert meters.best_times(jobs) == {"quick": 0.01, "slow": 5.0}
    assert calls == ["quick", "quick", "slow", "quick", "quick"]


def test_scaling_measures_each_job_at_both_sizes():
    table = scaling.table({"rows": scaling.measure("rows", shrink=500)}).rows
    assert len(table) == 2 + len(scaling.FIRST_ORDER)
    assert all(float(row[4]) > 0 and float(row[5]) > 0 for row in table[1:])


class Scripted(Adapter):
    """It claims `cost` seconds, twice that by its first method, and is accurate from 1e-3 on."""

    package, takes, threaded = "numpy", {"squared": []}, False

    def __init__(self, task, cost):
        self.best, self.cost, self.calls = pf.solve(task.problem, tol=1e-12), cost, []

    def methods(self, data):
        return [{"slowness": 2}, {"slowness": 1}]

    def fit(self, data, tol, slowness):
        return [self.best.coef], [self.best.intercept + (tol > 1e-3)]

    def call(self, data, tol, setting, limit):
        self.calls.append((setting["slowness"], tol))
        return self.cost * setting["slowness"], self.fit(data, tol, 1)


class Claimed(Proxfit):
    def call(self, *arguments):
        return 0.4, super().call(*arguments)[1]


def test_a_race_gives_up_on_beaten_peers_and_can_reuse_its_winner(tmp_path):
    task = Task(tall(50, 3))
    peers = {"scikit-learn": Scripted(task, 0.2), "glum": Scripted(task, 5.0)}
    Results(tmp_path).save("workloads", "p", races.race("p", task, Claimed(), peers, Limits()))
    first = Results(tmp_path).races("workloads")["p"]
    assert (first.peer, first.lead) == ("scikit-learn", 0.5) and len(peers["glum"].calls) == 2
    assert "0.50 times" in (text := pages.headline("workloads", {"p": first})) and "on `p`" in text

    peers = {"scikit-learn": Scripted(task, 0.8), "glum": Scripted(task, 5.0)}
    again = races.race("p", task, Claimed(), peers, Limits(), first)
    assert set(peers["scikit-learn"].calls) == {(1, 1e-3)} and not peers["glum"].calls
    assert again.lead == 2 and again.settings() == first.settings()


def test_a_lead_over_peers_that_were_all_given_up_is_a_bound():
    task = Task(tall(50, 3))
    race = races.race("p", task, Claimed(), {"glum": Scripted(task, 5.0)}, Limits(max_lead=3))
    assert race.row()[2:] == ["all given up", "over 1,200", "over 3.00"]
    assert "at least 3.00 times" in pages.headline("workloads", {"p": race})


def test_a_fit_that_does_not_end_is_a_loss(monkeypatch):
    task = Task(tall(50, 3))
    peers = {"glum": Scripted(task, 0.1)}
    monkeypatch.setattr(Proxfit, "fit", lambda *_: time.sleep(600))
    race = races.race("p", task, Proxfit(), peers, Limits(time_limit=1))
    assert race.lead == 0 and race.cell("proxfit").text == "over 1,000"


def test_parts_merge_into_the_pages(folder, monkeypatch, capsys):
    tiny = (workloads.correlated, (100, 5, 0.5), 2, "squared", 0.5, 100, 1)
    monkeypatch.setitem(workloads.SPECS, "tall_squared", tiny)
    monkeypatch.setattr(sections, "PREDICTIONS", 1)
    common = ["--output", str(folder), "--peers", "scikit-learn", "sklearn-saga", "--only"]
    assert benchmark.main([*common, "tall_squared", "adult_*", "memory/tall_squared"]) == 0
    assert "skipped real/adult_fit: no folder" in capsys.readouterr().out
    parts = ["magic_psgd", "hard/proxfit", "predict/two*", "cv/colon"]
    assert benchmark.main([*common, *parts, "--data", str(folder)]) == 0
    text = {page: (folder / f"docs/{page}.md").read_text() for page in pages.PAGES}
    assert "| tall_squared | 100 x 5 |" in text["benchmarks-workloads"]
    assert "| magic_psgd | sklearn-saga | order=rows" in text["benchmarks-real-jobs"]
    assert "| proxfit | 32 | 0 | 0 | 0 |" in text["benchmarks-hard-cases"]
    assert "| two classes | predict_proba, frame |" in text["benchmarks-overhead"]
    assert "| colon |" in text["benchmarks-cross-validation"]
    assert (folder / "docs/images/benchmark_workloads.png").exists()


def test_the_pages_are_those_of_the_saved_results(tmp_path):
    results = Results(ROOT)
    results.docs = tmp_path
    pages.write(results)
    for page in pages.PAGES:
        assert (tmp_path / f"{page}.md").read_text() == (ROOT / f"docs/{page}.md").read_text()


def test_the_first_order_study_fills_its_page(folder, monkeypatch):
    for name, (_, _, accuracies) in first_order.STUDIES.items():
        solvers = ["prox_grad", "sklearn-saga"]
        monkeypatch.setitem(first_order.STUDIES, name, (["magic"], solvers, accuracies))
    assert first_order.main(["--data", str(folder), "--output", str(folder), "--seeds", "1"]) == 0
    text = (folder / "docs/benchmarks-first-order.md").read_text()
    assert all(head in text for head in ("ms to 1e-06", "passes to 1e-06", "ms to 0.001"))
    assert pages.ABSENT not in text and (folder / "docs/images/first_order_passes.png").exists()


def test_thinning_a_study_keeps_its_tables():
    study = pf.compare([tall(60, 10)], ["ista"])
    before, count = study.to_csv(), len(study.curves())
    first_order.thin(study)
    assert study.to_csv() == before and len(study.curves()) < count / 2


def test_the_draws_repeat_and_cover_every_kind():
    draws = [sweep.draw(3, number) for number in range(200)]
    assert draws[17] == sweep.draw(3, 17) != sweep.draw(4, 17)
    kinds = {
        "storage": sweep.STORAGES,
        "interface": sweep.INTERFACES,
        "loss": LOSSES | sweep.MODELS,
    }
    for field, options in (kinds | {"correlation": sweep.CORRELATIONS}).items():
        assert {getattr(drawn, field) for drawn in draws} == set(options)
    for drawn in (d for d in draws if d.rows * d.columns < 20_000):
        job, again = (getattr(each, "data", each) for each in (drawn.job(), drawn.job()))
        assert job.X.shape == (drawn.rows, drawn.columns) and 0 < job.alphas[-1] < math.inf
        assert sp.issparse(job.X) == ("CS" in drawn.storage)
        np.testing.assert_array_equal(job.y, again.y)


@pytest.mark.parametrize(
    ("change", "rival"),
    [
        ({"interface": "frame"}, "scikit-learn"),
        ({"interface": "CV"}, "scikit-learn"),
        ({"interface": "array", "loss": "squared_hinge"}, "proxfit, logistic"),
    ],
)
def test_the_sweep_races_a_draw(change, rival, monkeypatch, capsys, tmp_path):
    small = sweep.Draw((0, 0), 60, 4, "dense", 1.0, "0.5", True, "squared", 1, 0.5, 30.0, "array")
    monkeypatch.setattr(sweep, "draw", lambda *_: replace(small, **change))
    monkeypatch.setattr(Proxfit, "call", lambda *given: (9.0, Adapter.call(*given)[1]))
    command = f"--draws 1 --peers scikit-learn --output {tmp_path}"
    status = sweep.main(command.split())
    assert rival in capsys.readouterr().out.split("fastest peer")[1]
    assert status == (rival == "scikit-learn")  # its sibling takes just as long
    assert "60 x 4 dense, raw" in (tmp_path / "docs/benchmarks-cliffs.md").read_text()
