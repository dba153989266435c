"""Survival, insurance, multi-output and MCP paths of 100 alphas, beside each peer that has them.

python -m validation.family_jobs --data FOLDER [--jobs NAME ...] [--output FOLDER]

Dense columns are standardised beforehand, so every solver gets the same arrays. An answer counts
when it is within 1e-6 of the optimum at every alpha, as a share of the height above the least loss.
A peer is timed at the loosest tolerance that does so, on one thread. Under MCP the optimum is
unknown: a fit counts when it is stationary to 1e-6, and the table compares the objectives.
"""

import argparse
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata
from sklearn.linear_model import enet_path
from threadpoolctl import threadpool_limits

import proxfit as pf
from proxfit.paths.continuation import alpha_max
from proxfit.studies import Data
from proxfit.studies.adapters import Adelie, Glmnet, Glum, Skglm
from proxfit.studies.adapters.worker import Worker
from proxfit.studies.timing import timed
from validation import data
from validation.speed import families, meters, pages
from validation.speed.families import Outcome
from validation.speed.races import US
from validation.speed.results import Results

ACCURACY = 1e-6
LASSO, SHARED = pf.ElasticNet(1, 1), pf.GroupElasticNet(1, 1, across_outputs=True)
#: model: the loss as the peers' scripts name it, the same for proxfit, and the penalty
MODELS: dict[str, tuple[str, Any, Any]] = {
    "Cox": ("cox", pf.losses.Cox("breslow"), LASSO),
    "Tweedie": ("tweedie", "tweedie", LASSO),
    "Gamma": ("gamma", "gamma", LASSO),
    "responses": ("responses", "squared", SHARED),
    "grouped": ("multinomial", "multinomial", SHARED),
    "MCP": ("squared", "squared", pf.penalties.MCP()),
}
#: name: the data, the model, and the first alpha over the last
JOBS = {
    "dlbcl_cox": ("dlbcl", "Cox", 100),
    "flchain_cox": ("flchain", "Cox", 1000),
    "car_tweedie": ("car_insurance", "Tweedie", 1000),
    "car_gamma": ("car_insurance", "Gamma", 1000),
    "yeast_responses": ("yeast", "responses", 100),
    "srbct_grouped": ("srbct", "grouped", 100),
    "reuters8_grouped": ("reuters8", "grouped", 100),
    "riboflavin_mcp": ("riboflavin", "MCP", 20),
}
#: Given a tolerance and a limit on the seconds: the seconds, the coefficients and the intercepts.
Fit = Callable[[float, float], tuple[float, Any, Any]]


class Job(NamedTuple):
    """A problem at an alpha of 1, and the same as the adapters take it."""

    problem: pf.Problem
    data: Data

    def path(self, tol: float = ACCURACY) -> pf.Path:
        """proxfit's answer, from the arrays."""
        given, problem = self.data, self.problem
        settings = {"sample_weight": given.sample_weight, "penalty": problem.given_penalty}
        return pf.path(given.X, given.y, problem.loss, alphas=given.alphas, tol=tol, **settings)

    def each(self, coefs: Any, intercepts: Any) -> Iterator[tuple[pf.Problem, Any, Any]]:
        """The problem and the answer at each alpha."""
        return zip(map(self.problem.times, self.data.alphas), coefs, intercepts, strict=True)


def make(folder: Path, name: str) -> Job:
    """The job of this name."""
    source, model, depth = JOBS[name]
    X, file = data.arrays(folder, source)
    if model == "Cox":
        return build(X, np.column_stack([file["time"], file["event"]]), model, depth)
    if model == "Gamma":
        X, y, weight = (a[file["has_claim"]] for a in (X, file["severity"], file["counts"]))
        return build(X, y, model, depth, weight)
    return build(X, file["y"], model, depth, file.get("exposure"))


def build(X: Any, y: np.ndarray, model: str, depth: float, weight: Any = None) -> Job:
    """A path for one of the `MODELS`."""
    kind, loss, penalty = MODELS[model]
    if model == "Cox":
        # glmnet needs positive times, and censored ones after the events that they tie with.
        y = np.column_stack([rankdata(y[:, 0], "dense") + (1 - y[:, 1]) / 2, y[:, 1]])
    if not sp.issparse(X):
        X = np.ascontiguousarray((X - X.mean(axis=0)) / np.where(np.ptp(X, 0), X.std(axis=0), 1))
    problem = pf.Problem(X, y, loss, penalty, weight)
    alphas = alpha_max(problem) * np.geomspace(1, 1 / depth, 100)
    return Job(problem, Data(X, y, kind, alphas, 1.0, model != "Cox", weight))


def by_script(peer: Worker, job: Job, tol: float, limit: float) -> tuple[float, Any, Any]:
    """A fit by glmnet or adelie. The second divides a loss by the classes or responses."""
    given, outputs = job.data, job.problem.summary.classes or 1
    if not peer.process.running:
        peer.process.start(peer.command)
    folder = peer.process.folder(given, peer.arrays)
    (given.alphas / (outputs if isinstance(peer, Adelie) else 1)).tofile(folder / "alphas")
    ask = {"folder": folder, "tol": tol, "loss": given.loss, "l1_ratio": 1.0, "threads": 1}
    ask |= {"fit_intercept": given.fit_intercept, "type.multinomial": "grouped"}
    seconds = peer.process.ask(
        ask | ({"columns": given.y.shape[1]} if given.y.ndim > 1 else {}), limit
    )
    rows = np.fromfile(folder / "answer").reshape(100, *job.problem.coef_shape[:-1], -1)
    return seconds, rows[..., :-1], rows[..., -1] * given.fit_intercept


def in_process(
    fit: Callable[..., Any], job: Job, tol: float, limit: float
) -> tuple[float, Any, Any]:
    """A fit by a Python package, on its own copy of the data."""
    given = job.data.copy("columns")
    with warnings.catch_warnings(action="ignore"):
        few = replace(given, alphas=given.alphas[:2])
        fit(few.copy("columns"), tol)  # imports and compiles
        with meters.deadline(limit):
            seconds, answers = timed(lambda: fit(given, tol))
    return seconds, *answers


def _scikit_learn(given: Data, tol: float) -> tuple[Any, Any]:
    mean = given.y.mean(axis=0)
    settings = {"l1_ratio": 1, "alphas": given.alphas, "tol": tol, "max_iter": 10**6}
    coefs = enet_path(given.X, given.y - mean, **settings)[1]
    return np.moveaxis(coefs, -1, 0), [mean] * 100


def _skglm(given: Data, tol: float) -> tuple[Any, Any]:
    from skglm import datafits, penalties, solvers

    X, y, mean = given.X, given.y - given.y.mean(), given.y.mean()
    solver, w, z = solvers.AndersonCD(1000, tol=tol, fit_intercept=False), 0 * X[0], 0 * y
    fits = (
        solver.solve(X, y, datafits.Quadratic(), penalties.MCPenalty(a, 3.0), w, z)
        for a in given.alphas
    )
    return [fit[0].copy() for fit in fits], [mean] * 100


def peers(job: Job) -> dict[str, tuple[Fit, tuple[float, ...]]]:
    """Those that are installed and can state the job, each with its tolerances, loosest first."""
    kind, found = job.data.loss, {}
    ladder = tuple(10.0 ** -np.arange(3, 13))
    if kind in ("cox", "responses", "multinomial", "gamma"):
        for peer in [Glmnet(), Adelie()][: 1 if kind == "gamma" else 2]:
            if peer.version():
                found[peer.package] = partial(by_script, peer, job), peer.tolerances[3:]
    if kind in ("gamma", "tweedie") and Glum().version():
        found["glum"] = partial(in_process, Glum().fit, job), (0.1, 0.01, *ladder)
    if kind == "responses" and not job.data.sparse:
        found["scikit-learn"] = partial(in_process, _scikit_learn, job), ladder
    if not job.problem.penalty.convex and Skglm().version():
        found["skglm"] = partial(in_process, _skglm, job), ladder
    return found


def race(job: Job, limit: float, max_lead: float = math.inf, among: Any = None) -> dict[str, Any]:
    """The job's size and each solver's `Outcome`, as plain values.

    A peer is given up when one fit takes `limit` seconds, or `max_lead` times as long as proxfit.
    Only those whose names are `among` these take part, if any are given.
    """
    convex, path, ours = job.problem.penalty.convex, job.path(), meters.best_of(job.path)
    best = job.path(1e-10).objectives if convex else path.objectives

    def excess(coefs: Any, intercepts: Any) -> np.ndarray:
        values = [problem.objective(*answer) for problem, *answer in job.each(coefs, intercepts)]
        return (values - best) / (best - job.problem.summary.least)

    def error(*answers: Any) -> float:
        if convex:
            return float(excess(*answers).max())
        return max(pf.certify(*fit).prox_residual for fit in job.each(*answers))

    def climb(fit: Fit, ladder: tuple[float, ...]) -> Outcome:
        for tol in ladder:
            try:
                seconds, *answers = fit(tol, limit)
            except TimeoutError:
                return Outcome(limit, "timeout", f"given up at tol={tol:g}")
            except RuntimeError as failure:
                return Outcome(0.0, "failed", f"at tol={tol:g} {failure}")
            remark = f"error {(left := error(*answers)):.0e} at tol={tol:g}"
            if left <= ACCURACY:
                break
            if seconds >= limit:
                return Outcome(seconds, "timeout", remark)
        else:
            return Outcome(seconds, "failed", remark)
        if seconds < meters.BUDGET:
            again = meters.best_times({"": lambda: fit(tol, math.inf)[0]})
            seconds = min(seconds, *again.values())
        if not convex:
            counts = ((sign * excess(*answers) > ACCURACY).sum() for sign in (1, -1))
            remark += "; its objective is higher at {} alphas and lower at {}".format(*counts)
        return Outcome(seconds, "ok", remark)

    limit, left = min(limit, max_lead * ours), error(path.coefs, path.intercepts)
    found = {US: Outcome(ours, "ok" if left <= ACCURACY else "failed", f"error {left:.0e}")}
    found |= {k: climb(*peer) for k, peer in peers(job).items() if among is None or k in among}
    size = "{:,} x {:,}".format(*job.data.X.shape)
    return {"size": size, "solvers": {name: list(outcome) for name, outcome in found.items()}}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    data.add_folder(parser)
    add = parser.add_argument
    add("--jobs", nargs="+", choices=JOBS, default=list(JOBS), metavar="NAME")
    add("--limit", type=float, default=6.0, help="the most seconds for a peer's fit (default: 6)")
    add("--output", type=Path, metavar="FOLDER",
        help="add the outcome to the benchmark pages under this folder, such as .")  # fmt: skip
    arguments = parser.parse_args(argv)
    if reason := data.missing(arguments.data):
        print(f"skipped: {reason}")
        return 0
    found = {}
    with threadpool_limits(1):
        for name in arguments.jobs:
            found[name] = race(make(arguments.data, name), arguments.limit)
            print(families.details({name: found[name]}).plain(), end="\n\n", flush=True)
    print(families.leads(found).plain())
    if arguments.output:
        results = Results(arguments.output)
        for name, result in found.items():
            results.save("families", name, result, [Glmnet(), Adelie(), Glum(), Skglm()])
        pages.write(results)
    return 0


if __name__ == "__main__":
    sys.exit(main())
