"""Array types, and the moves between the host and an array's own library."""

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


def namespace(array: Array) -> Any:
    """The array API namespace that `array` belongs to."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_host(array: Array) -> NDArray[Any]:
    """`array` as a NumPy array, without a copy where it already is one."""
    return np.asarray(array)


def like(values: Any, model: Array) -> Array:
    """Host `values` as an array of the library, and on the device, of `model`."""
    if isinstance(model, np.ndarray):
        return np.asarray(values)
    return namespace(model).asarray(np.array(values), device=model.device)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. It protects the caller's data, and gives kernels one type to compile."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view
