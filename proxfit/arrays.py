"""Array types, and the moves between the host and an array's own library."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: An array of any supported library, on any device.
Array: TypeAlias = Any
#: Arrays on the host.
Floats: TypeAlias = NDArray[np.float64]
Index: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

EPS = float(np.finfo(np.float64).eps)
TINY = float(np.finfo(np.float64).tiny)
_ON_HOST = (np.ndarray, np.generic, float, int)


def library(array: Any) -> str | None:
    """The library of a PyTorch, CuPy, Dask or array API array, found without importing it.

    None stands for what NumPy reads as it is: its own arrays, SciPy's, frames and lists.
    """
    kind: Any = type(array)
    return _library_of(kind)


@lru_cache
def _library_of(kind: Any) -> str | None:
    if issubclass(kind, _ON_HOST):
        return None
    roots = [parent.__module__.partition(".")[0] for parent in kind.__mro__]
    for root in roots:
        if root in ("torch", "cupy", "cupyx", "dask"):
            return root.removesuffix("x")
    return roots[0] if hasattr(kind, "__array_namespace__") else None


def namespace(array: Array) -> Any:
    """The array API namespace that `array` belongs to."""
    if isinstance(array, _ON_HOST):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def clip(array: Array, low: float | None, high: float | None) -> Array:
    """`array` held between two numbers. The array API wrapper for CuPy would synchronise here."""
    if hasattr(array, "clip"):
        return array.clip(low, high)
    return namespace(array).clip(array, low, high)


def to_host(array: Array) -> NDArray[Any]:
    """A dense `array` as a NumPy array, without a copy where it is on the host already."""
    match library(array):
        case None | "dask":
            return np.asarray(array)
        case "torch":
            narrow = array.is_floating_point() and array.itemsize < 4  # NumPy has no bfloat16
            return np.asarray((array.float() if narrow else array).numpy(force=True))
        case "cupy":
            return np.asarray(array.get())
        case _:
            return np.from_dlpack(array, device="cpu")


def like(values: Any, model: Any) -> Array:
    """Host `values` as a dense array of the library, and on the device, of `model`.

    Small arrays that go with a Dask array are NumPy's.
    """
    if library(model) in (None, "dask"):
        return np.asarray(values)
    if hasattr(model, "tocoo"):  # CuPy's sparse matrices have no device, but their values do
        model = model.data
    return namespace(model).asarray(np.array(values, order="C"), device=model.device)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. It protects the caller's data, and gives kernels one type to compile."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view
