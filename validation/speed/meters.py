"""Time and memory of jobs that are not a race to an accuracy."""

import statistics
import tracemalloc
from collections.abc import Callable
from typing import Any

from proxfit.studies.timing import settle, timed


def typical(
    job: Callable[[], Any], clock: Callable = timed, budget: float = 1.0
) -> tuple[float, Any]:
    """The median seconds of as many calls as fit in `budget`, at least one, and a result."""
    settle()
    times: list[float] = []
    while sum(times) < budget and len(times) < 1000:
        seconds, result = clock(job)
        times.append(seconds)
    return statistics.median(times), result


def peak_bytes(job: Callable[[], Any]) -> int:
    """The most memory that `job` holds at once, in Python's, NumPy's and Numba's allocations."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
