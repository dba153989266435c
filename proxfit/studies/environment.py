"""The software and hardware that a study ran on."""

import platform
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from joblib import cpu_count
from threadpoolctl import threadpool_info

from proxfit import __version__
from proxfit.studies.adapter import Adapter


def environment(solvers: Iterable[Any]) -> dict[str, Any]:
    """The date, versions, hardware and threads. It names no user, host or path."""
    versions: dict[str, Any] = {"python": platform.python_version(), "proxfit": __version__}
    versions |= {name: version(name) for name in ("numpy", "scipy", "numba", "scikit-learn")}
    versions |= {s.package: s.version() for s in solvers if isinstance(s, Adapter)}
    keys = "internal_api", "version", "num_threads"
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions,
        "hardware": {
            "processor": _processor(),
            "cores": cpu_count(),
            "system": f"{platform.system()} {platform.machine()}",
        },
        "threads": [{key: pool[key] for key in keys} for pool in threadpool_info()],
    }


def _processor() -> str:
    # On Linux, `platform` knows only the architecture.
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.processor() or platform.machine()
