"""The benchmark pages, one for each file in templates/, from the saved results."""

import math
import statistics
from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Any

from proxfit._utils.tables import Cell, TextTable, figure
from validation import real_jobs, scaling
from validation.speed import charts, cliffs, families, races, sections
from validation.speed.entrants import PEERS
from validation.speed.races import US, Limits, Race, ratio
from validation.speed.results import RACED, Results

ABSENT = "Not measured."
Races = dict[str, Race]
#: What the jobs for each of proxfit's solvers are called in a headline.
KINDS = {"auto": "real jobs", "psgd": "jobs for `psgd`", "prox_grad": "jobs for `prox_grad`"}
#: The sections on each page.
PAGES = {
    "benchmarks": [],
    "benchmarks-real-jobs": ["real"],
    "benchmarks-workloads": ["workloads"],
    "benchmarks-families": ["families"],
    "benchmarks-cross-validation": ["cv"],
    "benchmarks-cliffs": ["cliffs", "sweep"],
    "benchmarks-first-order": ["first_order"],
    "benchmarks-hard-cases": ["hard"],
    "benchmarks-overhead": ["small", "predict", "start"],
    "benchmarks-scaling": ["memory", "scaling"],
}


def write(results: Results) -> None:
    """Redraw every page and its figures."""
    (results.docs / "images").mkdir(parents=True, exist_ok=True)
    real, made = results.races("real"), results.races("workloads")
    fields = {
        "real_headline": headline("real", real),
        "workloads_headline": headline("workloads", made),
        "patience": f"{Limits.patience:g}",
        "time_limit": f"{Limits.time_limit:g}",
        "hard_limit": f"{sections.HARD_LIMIT:g}",
        **_first_order(results),
    }
    for section, table in TABLES.items():
        found = results.races(section) if section in RACED else results.rows(section)
        fields[section] = table(found).markdown() if found else ABSENT
        if section in RACED:
            fields[f"{section}_peers"] = _every_peer(found).markdown() if found else ABSENT
            fields[f"{section}_settings"] = _settings(found).markdown() if found else ABSENT
    found = results.rows("families")
    fields["families_details"] = families.details(found).markdown() if found else ABSENT
    for section, found in {"real": real, "workloads": made}.items():
        raced = [race for race in found.values() if race.peer]
        fields[f"{section}_chart"] = charts.leads(raced, results.docs, section) if raced else ""
    for page, its_sections in PAGES.items():
        machine = _machine([e for section in its_sections for e in results.environments(section)])
        template = Template(
            (Path(__file__).with_name("templates") / f"{page}.md").read_text("utf-8")
        )
        text = template.substitute({k: v.rstrip() for k, v in fields.items()}, machine=machine)
        note = f"<!-- Written by validation/speed/pages.py from templates/{page}.md. -->\n"
        (results.docs / f"{page}.md").write_text(note + _tidy(text), encoding="utf-8")


def _tidy(text: str) -> str:
    """Without the blank lines that empty fields leave."""
    return "\n\n".join(filter(None, (part.strip("\n") for part in text.split("\n\n")))) + "\n"


def headline(section: str, found: Races) -> str:
    """The geometric mean of the leads and their range, for each kind of job."""
    groups: dict[str, list[Race]] = {}
    for name, race in found.items():
        kind = _subject(section, real_jobs.solver_of(name) if section == "real" else "auto")
        if not math.isnan(race.lead):
            groups.setdefault(kind, []).append(race)
    lines = []
    for kind, group in groups.items():
        worst, leads = min(group, key=lambda race: race.lead), [race.lead for race in group]
        mean = statistics.geometric_mean(leads) if worst.lead else 0.0
        bound = "" if all(race.peer for race in group) else "at least "
        lost = [f"`{race.name}`" for race in group if race.lead < 1]
        lines.append(
            f"On {len(group)} {kind}, proxfit is {bound}{mean:.2f} times as fast as the fastest "
            f"peer in the geometric mean. Its lead runs from {ratio(worst.lead)} on `{worst.name}` "
            f"to {max(leads):.2f}. It loses on {', '.join(lost) or 'none'}."
        )
    return "\n\n".join(lines) or f"The {_subject(section)} have not been measured."


def _subject(section: str, solver: str = "auto") -> str:
    return KINDS[solver] if section == "real" else "generated workloads"


def _races(found: Races) -> TextTable:
    rows = []
    for race in found.values():
        name, *rest = race.row()
        rows.append(
            [name, "{rows:,} x {columns:,}".format(**race.study.problems[race.name]), *rest]
        )
    return TextTable([races.HEAD[0], "size", *races.HEAD[1:]], rows, "lrrlr")


def _cliffs(found: Races) -> TextTable:
    rows = []
    for name, race in found.items():
        sibling = race.sibling or ""
        plainer = sibling.removeprefix(f"{US}, "), race.cell(sibling).text
        rows.append([*race.row(), *plainer, cliffs.CLIFFS[name]])
    return TextTable([*races.HEAD, "plainer fit", "its ms", "problem"], rows, "lrlrrlrl")


def _every_peer(found: Races) -> TextTable:
    names = [name for name in PEERS if any(name in race.runs for race in found.values())]
    rows = ([name, *map(race.cell, names)] for name, race in found.items())
    return TextTable(["job", *names], rows, "lr")


def _settings(found: Races) -> TextTable:
    rows = ([name, race.peer, race.setting] for name, race in found.items() if race.peer)
    return TextTable(["job", "fastest peer", "settings"], rows)


def _machine(environments: list[dict[str, Any]]) -> str:
    if not environments:
        return ""

    def distinct(texts: Any) -> str:
        return ", ".join(dict.fromkeys(texts))

    hardware = "{processor} with {cores} cores ({system})"
    versions = (f"{k} {v or 'absent'}" for e in environments for k, v in e["versions"].items())
    return (
        f"- Hardware: {distinct(hardware.format(**e['hardware']) for e in environments)}.\n"
        f"- Versions: {distinct(versions)}.\n"
        f"- Measured on {distinct(sorted(e['date'][:10] for e in environments))}."
    )


def _pair(row: dict[str, float], scale: float) -> list[Any]:
    """proxfit's time and the peer's, and the lead."""
    ours, theirs = row["proxfit"], row["peer"]
    cells = Cell(figure(scale * ours), ours < theirs), Cell(figure(scale * theirs), theirs < ours)
    return [*cells, f"{theirs / ours:.2f}"]


def _small(rows: dict[str, Any]) -> TextTable:
    def error(value: float) -> str:
        return f"{value:.0e}" if value >= 1e-11 else "under 1e-11"

    head = ["loss", "proxfit, ms", "scikit-learn, ms", "lead", "proxfit's error", "scikit-learn's"]
    table = [
        [loss, *_pair(row, 1e3), *(error(row[f"{k}_suboptimality"]) for k in ("proxfit", "peer"))]
        for loss, row in rows.items()
    ]
    return TextTable(head, table, "lr")


def _predict(rows: dict[str, Any]) -> TextTable:
    table = [[kind, call, *_pair(row, 1e6)] for kind in rows for call, row in rows[kind].items()]
    return TextTable(["model", "call", "proxfit, µs", "scikit-learn, µs", "lead"], table, "llr")


def _cv(rows: dict[str, Any]) -> TextTable:
    table = []
    for name, row in rows.items():
        cells = [figure(1e3 * row["proxfit"]), "not run", "", "", ""]
        if "peer" in row:
            cells = _pair(row, 1e3) + [f"{row[k]:.4g}" for k in ("deviance", "peer_deviance")]
        table.append([name, figure(1e3 * row["path"]), *cells])
    head = ["data", "one path, ms", "ten folds, ms", "cv.glmnet, ms", "lead"]
    return TextTable([*head, "least deviance", "glmnet's"], table, "lr")


def _memory(rows: dict[str, Any]) -> TextTable:
    table = [
        [
            name,
            f"{row['X'] / 1e6:.0f}",
            f"{row['extra'] / 1e6:.0f}",
            f"{row['extra'] / row['X']:.2f}",
        ]
        for name, row in rows.items()
    ]
    return TextTable(["workload", "X, MB", "extra, MB", "share of X"], table, "lr")


def _start(rows: dict[str, Any]) -> TextTable:
    names = {"cold": "four first fits, compiling", "warm": "the same fits in a later process"}
    times = [[names.get(key, key), figure(seconds)] for key, seconds in rows["start"].items()]
    return TextTable(["a new process that runs", "seconds"], times, "lr")


def _hard(rows: dict[str, Any]) -> TextTable:
    verdicts = ["right", "wrong", "failed", "unsupported"]
    counts = [[k, *(row["counts"].get(v, 0) for v in verdicts)] for k, row in rows.items()]
    return TextTable(["solver", *verdicts], counts, "lr")


def _sweep(rows: dict[str, Any]) -> TextTable:
    head = ["seed", "draws", "under half", "slower", "worst lead", "worst draw"]
    return TextTable(head, (row.values() for row in rows.values()), "rrrrrl")


TABLES: dict[str, Callable[[dict[str, Any]], TextTable]] = {
    "real": _races,
    "workloads": _races,
    "cliffs": _cliffs,
    "sweep": _sweep,
    "families": families.leads,
    "cv": _cv,
    "small": _small,
    "predict": _predict,
    "memory": _memory,
    "start": _start,
    "hard": _hard,
    "scaling": scaling.table,
}


def _first_order(results: Results) -> dict[str, str]:
    studies = results.studies("first_order")
    fields = dict.fromkeys(["by_seconds", "by_passes", "profile", "rough"], ABSENT)
    if accurate := studies.get("accurate"):
        for x in ("seconds", "passes"):
            chart = charts.convergence(accurate, x, results.docs)
            fields[f"by_{x}"] = f"{chart}\n\n{accurate.to_markdown(of=x)}"
        fields["profile"] = charts.profile(accurate, results.docs)
    if rough := studies.get("rough"):
        fields["rough"] = rough.to_markdown()
    return fields
