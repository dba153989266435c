"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, once per installation, and release the GIL while running.

    Numba's cache does not notice edits in other files, so a kernel calls only its own file's.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        # Enough to vectorise sums; the other fast-math flags assume away NaN and infinity.
        "fastmath": {"reassoc", "contract"},
    }
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return cast(F, numba.njit(**options)(function))
