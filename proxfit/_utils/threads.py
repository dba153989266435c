"""One thread pool for the process, which takes the place of BLAS's threads during a fit.

BLAS threads spin after each call and would starve the pool. So while a fit runs BLAS gets one
thread, and the pool gets as many as BLAS had: threadpoolctl's and joblib's limits carry over.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice, takewhile
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
_CORES = os.cpu_count() or 1


@cache
def _libraries(*, per_thread: bool) -> list[Any]:
    """The BLAS libraries whose limit belongs to the calling thread, or those with one for all."""
    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread == _is_per_thread(library.info())
    ]


def _is_per_thread(info: dict[str, Any]) -> bool:
    return info["internal_api"] == "mkl" or (
        info["internal_api"] == "openblas" and info["threading_layer"] == "openmp"
    )


def _limit(library: Any, count: int) -> None:
    # From threadpoolctl 3.8 the public method gives OpenBLAS to the first thread that calls it.
    # A fit must neither take it from the caller, nor fail to restore it from another thread.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class _Hold:
    """Holds some libraries to one thread for as long as it has any user."""

    def __init__(self, *, per_thread: bool) -> None:
        self.per_thread, self.users = per_thread, 0
        self.limits: list[int] = []

    def take(self) -> None:
        if not self.users:
            libraries = _libraries(per_thread=self.per_thread)
            self.limits = [library.get_num_threads() for library in libraries]
            for library in libraries:
                _limit(library, 1)
        self.users += 1

    def release(self) -> None:
        self.users = max(self.users - 1, 0)
        if not self.users and self.limits:
            libraries, limits, self.limits = _libraries(per_thread=self.per_thread), self.limits, []
            for library, limit in zip(libraries, limits, strict=True):
                _limit(library, limit)


class _ThreadHold(_Hold, threading.local):
    """A hold that each thread has for itself."""

    #: Whether this thread is inside `Threads.map`.
    busy = False


class Threads:
    """A re-entrant context, shared by all fits, inside which `map` uses the cores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(_CORES, thread_name_prefix="proxfit")
        self._shared, self._own = _Hold(per_thread=False), _ThreadHold(per_thread=True)

    def __enter__(self) -> None:
        if not self._own.users:
            with self._lock:
                self._shared.take()
        self._own.take()

    def __exit__(self, *error: object) -> None:
        self._own.release()
        if not self._own.users:
            with self._lock:
                self._shared.release()

    def _after_fork(self) -> None:
        """The parent's threads, and the fits that they were running, do not exist in a child."""
        for hold in (self._shared, self._own):
            hold.users = 1
            hold.release()
        Threads.__init__(self)

    def count(self) -> int:
        """The threads that a fit may use. Call it inside the context."""
        if self._own.busy:
            return 1
        return max(self._shared.limits + self._own.limits, default=_CORES)

    def map(self, function: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
        """Cut `items` into one run for each thread, and apply `function` to each run."""
        if len(items) == 1:
            return [function(items)]
        with self:
            count = min(self.count(), len(items))
            cuts = [len(items) * i // count for i in range(count + 1)]
            first, *rest = (items[a:b] for a, b in zip(cuts, cuts[1:], strict=False))
            futures = [self._submit(function, run) for run in rest]
            results = [self._busily(function, first)]
            for future, run in zip(futures, rest, strict=True):
                # If other fits keep the pool busy, do the work here rather than queue for it.
                mine = future.cancel()
                results.append(self._busily(function, run) if mine else future.result())
            return results

    def chain(self, streams: Sequence[Iterator[T]]) -> Iterator[T]:
        """The items of each stream in turn. Other threads work ahead on the later streams."""
        first, *rest = streams
        if not rest:
            yield from first
            return
        left = threading.Event()

        def ahead(stream: Iterator[T]) -> list[T]:
            return list(takewhile(lambda _: not left.is_set(), stream))

        futures = [self._submit(ahead, stream) for stream in rest]
        try:
            while taken := self._busily(list, islice(first, 1)):
                yield from taken
            for future, stream in zip(futures, rest, strict=True):
                yield from stream if future.cancel() else future.result()
        finally:
            left.set()

    def _busily(self, function: Callable[[T], R], run: T) -> R:
        """The other threads have their own runs, so work inside this one is not shared again."""
        before, self._own.busy = self._own.busy, True
        try:
            return function(run)
        finally:
            self._own.busy = before

    def _submit(self, function: Callable[[T], R], run: T) -> Future[R]:
        def job() -> R:
            with self:
                return self._busily(function, run)

        try:
            return self._pool.submit(job)
        except RuntimeError:  # the pool closes when the main thread ends, so the caller does it
            return Future()


threads = Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=threads._after_fork)
