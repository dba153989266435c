"""Time and memory of a job, and a limit on its time."""

import math
import signal
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from proxfit.studies.timing import settle, timed

#: Jobs take turns this many times, so that a busy moment of the machine does not decide.
TURNS = 3
#: A turn ends after this many calls or seconds. Calls in a row find the caches warm.
TURN_CALLS, TURN_SECONDS = 10, 0.1
#: A job gets no further turn once it has used this many seconds.
BUDGET = 1.0


def best_times(jobs: dict[str, Callable[[], float]]) -> dict[str, float]:
    """The least of the seconds that each job returns, over several calls by the same rule."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(TURNS):
        for name, job in jobs.items():
            if sum(times[name]) < BUDGET:
                settle()
                turn: list[float] = []
                while len(turn) < TURN_CALLS and sum(turn) < TURN_SECONDS:
                    turn.append(job())
                times[name] += turn
    return {name: min(seconds) for name, seconds in times.items()}


def seconds_of(job: Callable[[], Any]) -> float:
    """The seconds of one call."""
    return timed(job)[0]


def best_of(job: Callable[[], Any]) -> float:
    """The least seconds of several calls."""
    return best_times({"job": partial(seconds_of, job)})["job"]


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Raise TimeoutError in the main thread after so many seconds, but not while compiling."""

    def ring(*_: Any) -> None:
        if not global_compiler_lock.is_locked():
            raise TimeoutError
        signal.setitimer(signal.ITIMER_REAL, seconds)  # an error there would leave Numba broken

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds if seconds < math.inf else 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def peak_bytes(job: Callable[[], Any]) -> int:
    """The most memory that `job` holds at once, in Python's, NumPy's and Numba's allocations."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
