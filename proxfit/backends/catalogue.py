"""Every backend by name, and how to put host data on it. The harness and the tests loop over it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp

from proxfit.arrays import Array


@dataclass(frozen=True)
class Backend:
    """One kind of array."""

    #: Converts a NumPy array of any shape.
    array: Callable[[Any], Array]
    #: Converts a SciPy CSR matrix, on a sparse backend.
    csr: Callable[[Any], Array] | None = None
    #: The module that it needs, and the package that provides it.
    needs: tuple[str, str] = ("numpy", "numpy")
    cuda: bool = False
    #: Whether its rows are out of reach, so that the stochastic solvers refuse it.
    remote: bool = False

    def missing(self) -> str | None:
        """What to install before this backend can run, or None if it can."""
        module, package = self.needs
        if find_spec(module) is None:
            return f"{module} is not installed (pip install {package})"
        if self.cuda and not import_module(module).cuda.is_available():
            return f"{module} finds no CUDA device (it needs an NVIDIA card and a CUDA build)"
        return None

    def matrix(self, X: Any) -> Array:
        """A NumPy or SciPy matrix on this backend, with the same values."""
        if self.csr is not None:
            return self.csr(sp.csr_matrix(X))
        return self.array(X.toarray() if sp.issparse(X) else np.asarray(X))

    def vector(self, v: Any) -> Array:
        """Targets, weights or offsets on this backend. None stays None."""
        return None if v is None else self.array(np.asarray(v))


def _torch(device: str, *, sparse: bool = False) -> Backend:
    def array(values: Any) -> Array:
        return import_module("torch").asarray(np.array(values), device=device)

    def csr(X: Any) -> Array:
        X = X.astype(np.float64) if not X.has_canonical_format else X.copy()
        X.sum_duplicates()  # PyTorch's CSR allows neither repeated nor unsorted entries
        parts = map(array, (X.indptr, X.indices, X.data))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            return import_module("torch").sparse_csr_tensor(*parts, X.shape, check_invariants=True)

    return Backend(array, csr if sparse else None, ("torch", "torch"), cuda=device == "cuda")


def _cupy(values: Any) -> Array:
    return import_module("cupy").asarray(values)


def _cupy_csr(X: Any) -> Array:
    floats = X if X.dtype.kind == "f" else X.astype(np.float64)
    return import_module("cupyx.scipy.sparse").csr_matrix(floats)


def _strict(values: Any) -> Array:
    xp = import_module("array_api_strict")
    return xp.asarray(np.array(values), device=xp.Device("device1"))


def _dask(values: Any) -> Array:
    """Uneven row blocks, one of them empty."""
    n = values.shape[0]
    chunks = ((n // 3, 0, n - n // 3), *values.shape[1:])
    return import_module("dask.array").from_array(values, chunks, name=False, asarray=False)


_CUPY, _DASK = ("cupy", "cupy-cuda12x"), ("dask", '"dask[array,distributed]"')

BACKENDS: dict[str, Backend] = {
    "numpy": Backend(np.asarray),
    "scipy": Backend(np.asarray, sp.csr_matrix),
    "torch": _torch("cpu"),
    "torch-csr": _torch("cpu", sparse=True),
    "torch-cuda": _torch("cuda"),
    "torch-cuda-csr": _torch("cuda", sparse=True),
    "cupy": Backend(_cupy, None, _CUPY, cuda=True),
    "cupy-csr": Backend(_cupy, _cupy_csr, _CUPY, cuda=True),
    "array-api-strict": Backend(_strict, None, ("array_api_strict", "array-api-strict")),
    "dask": Backend(_dask, None, _DASK, remote=True),
    "dask-csr": Backend(_dask, _dask, _DASK, remote=True),
}
