"""Hunt for problems on which proxfit is slow, by racing it on random ones.

    python -m validation.sweep --seed 0 --draws 200
    python -m validation.sweep --seed 0 --only 17      # that draw alone, with every peer's time

`draw(seed, number).job()` gives a draw's arrays. The exit status is 1 if proxfit fails on a draw,
or runs at under half the speed of the fastest peer.
"""

import argparse
import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

from proxfit._utils.tables import TextTable
from proxfit.losses import LOSSES, Cox, MultiSquared
from proxfit.studies.generators import SIGNAL, draw_targets
from validation import family_jobs, workloads
from validation.real_jobs import Job, largest_alpha
from validation.speed import families, pages, races
from validation.speed.entrants import Proxfit, add_peer_options, peers
from validation.speed.races import US, Limits, Race
from validation.speed.results import Results

#: The least lead that passes.
LEAST_LEAD = 0.5
#: Where no peer takes a problem, it may take this many times as long as its plainer sibling.
SIBLING_FACTOR = 3.0
FOLDS = 5
#: Each interface, with the most stored values of X times classes that keep a draw quick.
INTERFACES = {"array": 3e6, "frame": 3e6, "path": 5e5, "CV": 2e5}
STORAGES = ["dense", "dense", "by columns", "CSR", "CSC", "full CSR", "mostly zeros", "one-hot"]
CORRELATIONS = ["none", "0.5", "0.9", "0.99", "all 0.5", "all 0.9", "random walk"]
#: The most entries of a sparse X, which is drawn as a dense one.
MOST_ENTRIES = 2e7
#: The models of `family_jobs` that are more than a loss's name, with the loss that draws their y.
MODELS = {
    "Cox": Cox(),
    "responses": MultiSquared(),
    "grouped": LOSSES["multinomial"],
    "MCP": LOSSES["squared"],
}
#: The share of the draws that have one of them; and MCP's most depth, as it soon fits wide data.
MODEL_SHARE, MCP_DEPTH = 0.2, 50.0


@dataclass(frozen=True)
class Draw:
    """One random problem, and the way that proxfit is called on it."""

    seed: tuple[int, int]
    rows: int
    columns: int
    storage: str
    density: float
    correlation: str
    #: Whether the columns have their own units and means.
    raw: bool
    #: A loss's name, or one of the `MODELS`.
    loss: str
    classes: int
    l1_ratio: float
    #: The largest useful alpha over the last. A ridge takes the lasso's largest.
    depth: float
    interface: str

    def __str__(self) -> str:
        share = f" {self.density:.1%}" * (self.density < 1)
        loss = f"{self.loss} of {self.classes}" if self.classes > 1 else self.loss
        return (
            f"{self.rows:,} x {self.columns:,} {self.storage}{share}{', raw' * self.raw}, "
            f"correlation {self.correlation}, {loss}, l1_ratio {self.l1_ratio:g}, "
            f"depth {self.depth:,.0f}, {self.interface}"
        )

    def job(self) -> Any:
        """Its arrays and alphas: a `Job`, or for one of the `MODELS` that of `family_jobs`."""
        rng, loss = np.random.default_rng([*self.seed, 1]), (LOSSES | MODELS)[self.loss]
        X = self._matrix(rng)
        used = rng.permutation(self.columns)[: round(_between(rng, 2, max(self.columns / 2, 3)))]
        z = X[:, used] @ rng.standard_normal((len(used), self.classes))
        z = SIGNAL * (z - z.mean(axis=0)) / (z.std() or 1.0)
        y = draw_targets(loss, z if loss.multiclass else z[:, 0], rng)
        if loss.classifies:  # every fold has every class
            labels = max(self.classes, 2)
            y[: FOLDS * labels] = np.arange(FOLDS * labels) % labels
        if self.raw:
            X = (X + (self.density == 1) * rng.normal(0, 3, self.columns)) * _between(
                rng, 0.1, 100, self.columns
            )
        if self.storage.endswith(("CSR", "CSC")):
            X = sp.csr_matrix(X)
        if self.loss in MODELS:
            return family_jobs.build(X, y, self.loss, self.depth)
        top = largest_alpha(X, y, self.loss) / (self.l1_ratio or 1.0)
        count = 1 if self.interface in ("array", "frame") else 100
        return Job(
            X, y, self.loss, self.l1_ratio, top * np.geomspace(1 / self.depth, 1, count)[::-1]
        )

    def _matrix(self, rng: np.random.Generator) -> np.ndarray:
        n, p, last = self.rows, self.columns, self.correlation.split()[-1]
        if self.correlation == "random walk":
            X = rng.standard_normal((n, p)).cumsum(axis=1) / np.sqrt(np.arange(1, p + 1))
        elif self.correlation.startswith("all"):
            shared = np.sqrt(float(last)) * rng.standard_normal((n, 1))
            X = shared + np.sqrt(1 - float(last)) * rng.standard_normal((n, p))
        else:
            X = workloads.correlated(rng, n, p, 0.0 if last == "none" else float(last))
        if self.storage == "one-hot":
            levels = round(1 / self.density)
            blocks = (X[:, j : j + levels] for j in range(0, p, levels))
            return 1.0 * np.hstack([block == block.max(axis=1, keepdims=True) for block in blocks])
        return X if self.density == 1 else X * (rng.random((n, p)) < self.density)

    def entrant(self, job: Job) -> Proxfit:
        """proxfit, called as this draw says."""
        splitter = (StratifiedKFold if LOSSES[self.loss].classifies else KFold)(FOLDS)
        folds = list(splitter.split(job.X, job.y)) if self.interface == "CV" else None
        order = "columns" if self.storage in ("by columns", "CSC") else "rows"
        return Proxfit(order=order, frame=self.interface == "frame", folds=folds)


class Verdict(NamedTuple):
    """A draw's lead, its row of the table, a line about it, and every solver's time."""

    lead: float
    row: list[Any]
    summary: str
    every: TextTable


def _between(rng: np.random.Generator, low: float, high: float, size: Any = None) -> Any:
    return np.exp(rng.uniform(math.log(low), math.log(high), size))


def draw(seed: int, number: int) -> Draw:
    """The same for the same two numbers, whatever else is drawn."""
    rng = np.random.default_rng([seed, number])

    def pick(options: Any) -> Any:
        return list(options)[rng.integers(len(options))]

    interface, loss, l1_ratio = pick(INTERFACES), pick(LOSSES), pick([0.0, 0.1, 0.5, 0.9, 1.0])
    if (other := np.random.default_rng([seed, number, 2])).random() < MODEL_SHARE:
        interface, loss, l1_ratio = "path", list(MODELS)[other.integers(len(MODELS))], 1.0
    dense = interface == "frame" or loss == "MCP"
    storage = pick([s for s in STORAGES if not dense or "CS" not in s])
    while True:
        n, p = round(_between(rng, 40, 100_000)), round(_between(rng, 3, 20_000))
        several = (LOSSES | MODELS)[loss].multiclass
        classes = round(_between(rng, 3, min(60, n / 10))) if several else 1
        density = 1.0
        if storage in ("CSR", "CSC", "mostly zeros", "one-hot"):
            density = max(_between(rng, 0.002 if "CS" in storage else 0.02, 0.3), 2 / min(n, p))
        stored = n * p * (density if "CS" in storage else 1.0)
        if stored * classes <= INTERFACES[interface] and n * p <= MOST_ENTRIES:
            break
    depth = _between(rng, 3 if interface in ("array", "frame") else 30, 1e4 if n > p else 1e3)
    depth = min(depth, MCP_DEPTH) if loss == "MCP" else depth
    design = storage, float(density), pick(CORRELATIONS), rng.random() < 0.3 and loss in LOSSES
    return Draw((seed, number), n, p, *design, loss, classes, l1_ratio, float(depth), interface)


def measure(drawn: Draw, field: dict[str, Any], limits: Limits) -> Verdict:
    """Race a draw. A loss that few peers take is also fitted as its plainer sibling."""
    job, name = drawn.job(), str(drawn.seed[1])
    if drawn.loss in MODELS:
        with threadpool_limits(1):
            result = family_jobs.race(job, limits.time_limit, limits.max_lead, field)
        lead, row = families.judged(name, result)
        summary = "proxfit {1} ms; {2} {3} ms; lead {4}".format(*row)
        return Verdict(lead, row, summary, families.details({name: result}))
    plain = {"huber": "squared", "squared_hinge": "logistic"}.get(job.loss)
    siblings = {plain: replace(job, loss=plain).task()} if plain else {}
    race = races.race(name, job.task(), drawn.entrant(job), field, limits, siblings=siblings)
    every = TextTable(None, ([k, race.cell(k)] for k in race.runs), "lr")
    return Verdict(*judged(race), str(race), every)


def judged(race: Race) -> tuple[float, list[Any]]:
    """The lead and the table's row. Without any peer, the sibling's allowance stands in for one."""
    row, sibling = race.row(), race.sibling
    if not math.isnan(race.lead) or sibling is None:
        return race.lead, row
    lead = LEAST_LEAD * SIBLING_FACTOR * race.times[sibling] / race.times[US]
    return lead, [*row[:2], sibling, race.cell(sibling), races.ratio(lead)]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--draws", type=int, default=200, metavar="N", help="the draws 0 to N - 1 (default: 200)")
    add("--only", type=int, nargs="+", metavar="DRAW", help="these draws, with every peer's time")
    add("--worst", type=int, default=20, metavar="N", help="how many to list (default: 20)")
    add("--max-lead", type=float, default=1.0, metavar="LEAD",
        help="give up on a peer at this multiple of proxfit's time (default: 1)")  # fmt: skip
    add("--time-limit", type=float, default=20.0, metavar="SECONDS",
        help="for one fit, or one ladder of tolerances (default: 20)")  # fmt: skip
    add("--output", type=Path, metavar="FOLDER",
        help="add the outcome to the benchmark pages under this folder, such as .")  # fmt: skip
    add_peer_options(parser)
    arguments = parser.parse_args(argv)
    if min(arguments.seed, arguments.draws - 1, *(arguments.only or ())) < 0:
        parser.error("--seed and --only must not be negative, and --draws must be at least 1")
    field, began = peers(arguments.adelie, arguments.peers), time.monotonic()
    limits = Limits(max_lead=arguments.max_lead, time_limit=arguments.time_limit)
    found, interrupted = [], False
    try:
        for number in arguments.only or range(arguments.draws):
            drawn = draw(arguments.seed, number)
            print(f"[{time.monotonic() - began:4.0f} s] {number}: {drawn}", flush=True)
            lead, row, summary, every = measure(drawn, field, limits)
            print(f"         {summary}", flush=True)
            if arguments.only:
                print(every.plain(" " * 9))
            found.append((lead, row, drawn))
    except KeyboardInterrupt:
        interrupted = True
    ranked = sorted((entry for entry in found if not math.isnan(entry[0])), key=lambda e: e[0])
    rows = ([*row, drawn] for _, row, drawn in ranked[: arguments.worst])
    print(f"\n{TextTable(['draw', *races.HEAD[1:], 'problem'], rows, 'rrlrrl').plain()}")
    failed, slower = (sum(lead < bar for lead, *_ in ranked) for bar in (LEAST_LEAD, 1))
    print(
        f"\nOf {len(found)} draws, {len(found) - len(ranked)} have nothing to race. proxfit is the"
    )
    print(f"slower on {slower}, and under half the speed on {failed}.")
    if arguments.output and ranked:
        row = {"seed": arguments.seed, "draws": len(found), "under_half": failed, "slower": slower}
        row |= {"worst_lead": ranked[0][1][-1] or "0", "worst_draw": str(ranked[0][2])}
        (results := Results(arguments.output)).save("sweep", f"seed_{arguments.seed}", row)
        pages.write(results)
    return 130 if interrupted else int(failed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
