"""The tables for what `validation.family_jobs` measures."""

import math
from typing import Any, NamedTuple

from proxfit._utils.tables import TextTable, figure
from validation.speed.races import HEAD, US, ratio


class Outcome(NamedTuple):
    """How one solver did."""

    seconds: float
    #: "ok"; "timeout", if it needs more than those seconds; or "failed".
    status: str
    remark: str

    @property
    def milliseconds(self) -> str:
        """Its time in a table."""
        if self.status == "failed":
            return "failed"
        return "over " * (self.status == "timeout") + figure(1e3 * self.seconds)


def judged(name: str, result: dict[str, Any]) -> tuple[float, list[str]]:
    """A race's lead, which is NaN without any peer; and its cells under `HEAD`."""
    peers = {solver: Outcome(*outcome) for solver, outcome in result["solvers"].items()}
    ours = peers.pop(US)
    racing = {solver: peer for solver, peer in peers.items() if peer.status != "failed"}
    if not racing:
        return math.nan if ours.status == "ok" else 0.0, [name, ours.milliseconds, "none", "", ""]
    solver, peer = min(racing.items(), key=lambda pair: pair[1][:2])
    lead, late = peer.seconds / ours.seconds * (ours.status == "ok"), peer.status == "timeout"
    cells = ["all given up" if late else solver, peer.milliseconds, "over " * late + ratio(lead)]
    return lead, [name, ours.milliseconds, *cells]


def leads(results: dict[str, Any]) -> TextTable:
    """Each job against its fastest peer."""
    rows = (
        [name, result["size"], *judged(name, result)[1][1:]] for name, result in results.items()
    )
    return TextTable([HEAD[0], "size", *HEAD[1:]], rows, "lrrlr")


def details(results: dict[str, Any]) -> TextTable:
    """Every solver's time and accuracy."""
    rows = (
        [name, solver, Outcome(*outcome).milliseconds, Outcome(*outcome).remark]
        for name, result in results.items()
        for solver, outcome in result["solvers"].items()
    )
    return TextTable(["job", "solver", "ms", "accuracy"], rows, "llrl")
