"""Measure proxfit against its peers, and redraw docs/benchmarks.md.

    python -m validation.benchmark --data FOLDER --adelie PYTHON

Each measurement is saved as it ends and replaces its earlier self, so `--only` can repeat a part
and Ctrl-C loses only the one in progress.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from proxfit.studies import Study
from proxfit.studies.environment import environment
from validation import data, scaling, workloads
from validation.speed import page, races, sections
from validation.speed.peers import Proxfit, peers

ROOT = Path(__file__).parent.parent
NEED_DATA = ("real", "cv")
PEERS = ["scikit-learn", "skglm", "celer", "glum", "glmnet", "adelie"]


def plan(arguments: argparse.Namespace) -> dict[str, dict[str, Callable[[], Any]]]:
    """Every measurement, by section and name."""
    folder, patience = arguments.data, arguments.patience
    field = {k: peer for k, peer in peers(arguments.adelie).items() if k in arguments.peers}

    def each(function: Callable[[str], Any], names: Any) -> dict[str, Callable[[], Any]]:
        return {name: partial(function, name) for name in names}

    solvers = {"proxfit": Proxfit(), **{k: peer for k, peer in field.items() if peer.version()}}
    return {
        "workloads": each(
            lambda name: races.race(name, races.workload(name), field, patience), workloads.SPECS
        ),
        "real": each(
            lambda name: races.race(name, races.real(folder, name), field, patience), races.REAL
        ),
        "small": each(sections.small, ["squared", "logistic"]),
        "cv": each(
            lambda name: sections.cross_validation(folder, name, patience),
            ["riboflavin", "california", "spambase", "imdb"],
        ),
        "memory": each(sections.memory, [n for n in workloads.SPECS if n.startswith("tall")]),
        "start": {"start": sections.start_up},
        "hard": each(lambda name: sections.hard(solvers[name]), solvers),
        "scaling": each(scaling.measure, scaling.AXES),
    }


def selectors(section: str, name: str) -> set[str]:
    """The words after `--only` that choose a measurement."""
    stem = races.REAL[name][0] if section == "real" else name
    alone = {name, stem} if section in ("workloads", "real") else set()
    return {section, f"{section}/{name}", f"{section}/{stem}", *alone}


def save(result: Any, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(result, Study):
        result.save(file)
    else:
        content = {"environment": environment([]), "result": result}
        file.write_text(json.dumps(content, indent=1) + "\n")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    data.add_folder(parser)
    add = parser.add_argument
    add("--adelie", metavar="PYTHON", help="the interpreter of an environment that has adelie")
    add("--only", nargs="*", metavar="PART",
        help="sections (workloads, real, small, cv, memory, start, hard, scaling), problems "
        "(tall_squared, adult, adult_10) or both (cv/imdb); with none, just redraw")  # fmt: skip
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    add("--patience", type=float, default=2.0,
        help="give up on a peer at this multiple of the best peer's time (default: 2)")  # fmt: skip
    add("--output", type=Path, default=ROOT, metavar="FOLDER",
        help="write docs/ and validation/results/ here and not in the project")  # fmt: skip
    arguments = parser.parse_args(argv)

    jobs = {(s, name): job for s, part in plan(arguments).items() for name, job in part.items()}
    if unknown := set(arguments.only or []).difference(*(selectors(*key) for key in jobs)):
        parser.error(f"--only knows nothing called {', '.join(sorted(unknown))}")
    results, began, status = arguments.output / "validation/results/speed", time.monotonic(), 0
    try:
        for (section, name), job in jobs.items():
            if arguments.only is not None and selectors(section, name).isdisjoint(arguments.only):
                continue
            if section in NEED_DATA and (reason := data.missing(arguments.data)):
                print(f"skipped {section}/{name}: {reason}")
                continue
            print(f"[{time.monotonic() - began:4.0f} s] {section}/{name}", flush=True)
            save(result := job(), results / section / f"{name}.json")
            if section not in ("workloads", "real"):
                print(result.get("counts", result), flush=True)
    except KeyboardInterrupt:
        status = 130
    print(page.write(results, arguments.output / "docs"))
    return status


if __name__ == "__main__":
    raise SystemExit(main())
