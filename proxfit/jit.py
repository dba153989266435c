"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, once per installation, and release the GIL while running.

    Numba's cache does not notice edits in other files, so a kernel calls only its own file's.
    """
    # Enough to vectorise sums; the other fast-math flags assume away NaN and infinity.
    return _compiled(function, {"reassoc", "contract"})


def exact_kernel(function: F) -> F:
    """A `kernel` whose sums are taken in the order written."""
    return _compiled(function, {"contract"})


def _compiled(function: F, flags: set[str]) -> F:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": flags}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return cast(F, numba.njit(**options)(function))
