"""The saved measurements: a file for each, in a folder for each section."""

import json
from pathlib import Path
from typing import Any

from proxfit.studies import Study
from proxfit.studies.environment import environment
from validation import real_jobs, scaling, workloads
from validation.speed import cliffs, sections
from validation.speed.entrants import PEERS
from validation.speed.races import Race

ROOT = Path(__file__).parents[2]
#: The jobs of the sections that are races.
RACED = {"real": real_jobs.SPECS, "workloads": workloads.SPECS, "cliffs": cliffs.CLIFFS}
#: The order of the rows of every table.
ORDER = [name for names in RACED.values() for name in names]
ORDER += [
    *sections.CROSS_VALIDATED,
    *sections.PREDICTORS,
    *scaling.AXES,
    "proxfit",
    *PEERS,
    "squared",
]


class Results:
    """The results and the pages under `root`, which is the project or a folder laid out like it."""

    def __init__(self, root: Path) -> None:
        self.folder, self.docs = root / "validation/results/speed", root / "docs"

    def save(
        self, section: str, name: str, result: Race | Study | dict[str, Any], peers: Any = ()
    ) -> None:
        file = self.folder / section / f"{name.replace(' ', '_')}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(result, dict):
            content = {"environment": environment(peers), "name": name, "result": result}
            file.write_text(json.dumps(content, indent=1) + "\n")
        else:
            getattr(result, "study", result).save(file)

    def studies(self, section: str) -> dict[str, Study]:
        """The studies of a section, by name."""
        return _ordered({file.stem: Study.load(file) for file in self._files(section)})

    def races(self, section: str) -> dict[str, Race]:
        """The races of a section, by name."""
        return {name: Race(name, study) for name, study in self.studies(section).items()}

    def rows(self, section: str) -> dict[str, Any]:
        """The plain values of any other section, by name."""
        saved = {file.stem: json.loads(file.read_text()) for file in self._files(section)}
        return _ordered({row.get("name", stem): row["result"] for stem, row in saved.items()})

    def environments(self, section: str) -> list[dict[str, Any]]:
        """Where and when each measurement of a section was made."""
        return [json.loads(file.read_text())["environment"] for file in self._files(section)]

    def _files(self, section: str) -> list[Path]:
        return sorted((self.folder / section).glob("*.json"))


def _ordered(found: dict[str, Any]) -> dict[str, Any]:
    return {name: found[name] for name in sorted(found, key=[*ORDER, *found].index)}
