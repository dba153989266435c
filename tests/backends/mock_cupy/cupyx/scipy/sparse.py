"""The part of `cupyx.scipy.sparse` that proxfit uses, computed by SciPy."""

from types import SimpleNamespace

import cupy
import numpy as np
import scipy.sparse as sp


class csr_matrix:
    ndim = 2

    def __init__(self, parts, shape=None):
        if not sp.issparse(parts):
            assert parts[1].dtype == parts[2].dtype == np.int32
            parts = sp.csr_matrix(tuple(part.get() for part in parts), shape=shape)
        self._matrix, self.shape, self.dtype = parts, parts.shape, parts.dtype
        self.data = cupy.asarray(parts.data)

    def tocoo(self):
        coo = self._matrix.tocoo()
        return SimpleNamespace(**{k: cupy.asarray(getattr(coo, k)) for k in ("row", "col", "data")})

    def __matmul__(self, dense):
        assert self.has_canonical_format and self._matrix.has_canonical_format
        return cupy.asarray(self._matrix @ dense.get())
