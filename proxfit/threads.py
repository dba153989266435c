"""One thread pool for the process, which takes the place of BLAS's threads during a fit.

BLAS threads spin after each call and would starve the pool. So while a fit runs BLAS gets one
thread, and the pool gets as many as BLAS had: threadpoolctl's and joblib's limits carry over.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
_CORES = os.cpu_count() or 1


@cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class Threads:
    """A re-entrant context, shared by all fits, inside which `map` uses the cores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(_CORES, thread_name_prefix="proxfit")
        self._users = 0
        self._limits: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limits = [library.get_num_threads() for library in _blas()]
                for library in _blas():
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users = max(self._users - 1, 0)
            if not self._users:
                self._restore()

    def _restore(self) -> None:
        for library, limit in zip(_blas(), self._limits, strict=False):
            library.set_num_threads(limit)
        self._limits = []

    def _after_fork(self) -> None:
        """The parent's threads, and the fits that they were running, do not exist in a child."""
        if self._limits:
            self._restore()
        Threads.__init__(self)

    def map(self, function: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
        """Cut `items` into one run for each thread, and apply `function` to each run."""
        if len(items) == 1:
            return [function(items)]
        with self:
            count = min(max(self._limits, default=_CORES), len(items))
            cuts = [len(items) * i // count for i in range(count + 1)]
            first, *rest = (items[a:b] for a, b in zip(cuts, cuts[1:], strict=False))
            futures = [self._pool.submit(function, run) for run in rest]
            results = [function(first)]
            for future, run in zip(futures, rest, strict=True):
                # If other fits keep the pool busy, do the work here rather than queue for it.
                results.append(function(run) if future.cancel() else future.result())
            return results


threads = Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=threads._after_fork)
