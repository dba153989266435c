"""Frames with categorical columns, which are kept as codes and multiplied as if one-hot."""

import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from proxfit._utils import checks
from proxfit.arrays import Floats, Index, Mask, frozen
from proxfit.backends import categorical_kernels as kernels
from proxfit.backends.design import BLOCK, slices
from proxfit.backends.sparse import Sparse
from proxfit.backends.storage import MOSTLY_ZERO, CategoricalStorage
from proxfit.backends.variables import Variables, places_of
from proxfit.backends.views import Held, Storage

#: The least rows in a tile. Their scores stay in cache while each column is added to them.
TILE_ROWS = 2048


class Parts(NamedTuple):
    """What is stored, as `SplitMatrix` describes it."""

    sparse: Sparse
    dense: Floats
    columns: Index
    codes: NDArray[Any]


def code_type(variables: Variables) -> Any:
    """The type of the codes. Its largest value is no level, and so stands for a row of zeros."""
    return np.uint16 if max(map(len, variables.levels.values())) < 2**16 - 1 else np.uint32


class Categorical(Sparse):
    """A sparse matrix whose dense and one-hot columns are stored in less memory.

    It is also the array that stands for such a frame, so rows and columns can be picked with `[]`.
    """

    ndim, dtype, start = 2, np.dtype(np.float64), 0
    _by_row = True

    def __init__(self, variables: Variables, parts: Parts, uncentred: Parts | None = None) -> None:
        self.variables, self.parts, self._plain = variables, parts, uncentred or parts
        sparse, dense, columns, codes = parts
        self.shape, self.centre, self.stop = sparse.shape, sparse.centre, sparse.shape[0]
        self.size = sparse.size + self.stop * (len(dense) + len(codes))
        first = np.fromiter(variables.levels, np.intp)
        spans, rest = variables.starts[first[:, None] + np.arange(2)], sparse.view().view
        self._view: Any = kernels.SplitMatrix(
            rest, frozen(dense), columns, frozen(codes), spans, sparse.start, True, rest.places
        )

    @classmethod
    def of_columns(cls, variables: Variables, values: list[Any], n: int) -> "Categorical":
        """From each variable's codes or numbers, or the rows and values of its non-zeros."""
        codes, starts = np.empty((len(variables.levels), n), code_type(variables)), variables.starts
        for k, j in enumerate(variables.levels):
            codes[k] = values[j]
        dense, entries = {}, []
        for j, column in enumerate(values):
            if j in variables.levels:
                continue
            if not isinstance(column, tuple):
                if np.count_nonzero(column) >= MOSTLY_ZERO * n or n < TILE_ROWS:
                    dense[starts[j]] = column
                    continue
                column = np.flatnonzero(column), column[column != 0]
            entries.append((column[1], column[0], np.full(len(column[0]), starts[j])))
        shape = n, int(starts[-1])
        rest = sp.csr_array(shape)
        if entries:
            data, *where = map(np.concatenate, zip(*entries, strict=True))
            kind = sp.get_index_dtype(maxval=max(*shape, len(data)))
            rest = sp.csr_array((data, tuple(index.astype(kind) for index in where)), shape)
        A = np.array(list(dense.values()), np.float64).reshape(len(dense), n)
        return cls(variables, Parts(Sparse(rest), A, np.fromiter(dense, np.intp), codes))

    def recoded(self, wanted: Variables, strict: bool, sample_weight: Any = None) -> "Categorical":
        """The same rows under the `wanted` levels. Others are zeros, or refused if `strict`."""
        own, (sparse, dense, columns, old) = self.variables, self.parts
        if own.levels == wanted.levels:
            return self
        codes = np.empty(old.shape, code_type(wanted))
        none, counted = np.iinfo(codes.dtype).max, checks.counted(sample_weight, self.stop)
        for k, (j, levels) in enumerate(own.levels.items()):
            codes[k] = np.array(places_of(levels, wanted.levels[j], none), codes.dtype)[old[k]]
            unseen = (codes[k] == none) & (True if counted is None else counted)
            if strict and unseen.any():
                raise ValueError(
                    f"column {own.names[j]!r} has the level {levels[old[k, unseen.argmax()]]!r}, "
                    f"which the fit did not have (its levels are {reprlib.repr(wanted.levels[j])})"
                    "; with unseen='zero' it adds nothing to the score"
                )
        moved = np.repeat(wanted.starts[:-1], own.sizes)  # right for the numeric columns
        arrays = sparse.X.data, moved[sparse.X.indices].astype(np.int32), sparse.X.indptr
        rest = Sparse(sp.csr_array(arrays, (self.stop, wanted.starts[-1])))
        return Categorical(wanted, Parts(rest, dense, moved[columns], codes))

    def tocsr(self, index: Index | None = None) -> Any:
        """A copy of the stored values, without the centre: all of them, or the columns `index`."""
        index = np.arange(self.shape[1]) if index is None else index
        places = np.full(self.shape[1], -1)
        places[index] = np.arange(len(index))
        size = self.size if len(index) == self.shape[1] else self.column_sizes()[index].sum()
        kind = sp.get_index_dtype(maxval=max(size + 1, *self.shape))
        data, indices = np.empty(size + 1), np.empty(size + 1, kind)
        kernels.compress(self._view, places, data, indices, indptr := np.zeros(self.stop + 1, kind))
        arrays = data[: indptr[-1]], indices[: indptr[-1]], indptr
        return sp.csr_array(arrays, (self.stop, len(index)))

    def tocoo(self) -> Any:
        """The same, for outside programs that need the one-hot matrix."""
        return self.tocsr().tocoo()

    @property
    def X(self) -> Any:
        """A copy as CSR, for the solvers that read rows in any order."""
        return self.tocsr()

    def __getitem__(self, key: Any) -> Any:
        """`X[rows]` as one of these, or `X[:, columns]` as a SciPy array."""
        if isinstance(key, tuple):
            return self.tocsr(key[1])
        return self.take_rows(np.arange(self.stop)[key])

    def __len__(self) -> int:
        return self.stop

    def moments_and_rmatvec(self, d: Floats, r: Floats) -> tuple[Floats, Floats, Floats]:
        first, second, products = self.parts.sparse.moments_and_rmatvec(d, r)
        sums, view = np.zeros((2, self.shape[1])), self._view
        rest = view.sparse._replace(data=view.sparse.data[:0], centre=np.zeros(self.shape[1]))
        view._replace(sparse=rest).add_transposed(np.array([d, r]), 0, self.stop, sums, sums[0])
        squares, A = sums[0].copy(), view.dense[:, view.first : view.first + self.stop]
        squares[view.columns] = np.einsum("ji,ji,i->j", A, A, d)
        second = np.maximum(second + squares - 2 * self.centre * sums[0], 0.0)
        return first + sums[0], second, products + sums[1]

    def columns(self, index: Index) -> Iterator[tuple[slice, Floats]]:
        for rows, block in self.split():
            for some, part in Sparse(block.tocsr(), self.centre).columns(index):
                yield slice(rows.start + some.start, rows.start + some.stop), part

    def gram(self, index: Index, d: Floats) -> Floats:
        parts = (Sparse(X.tocsr(), self.centre).gram(index, d[rows]) for rows, X in self.split())
        return np.asarray(sum(parts))

    def take_rows(self, rows: Index) -> "Categorical":
        def taken(parts: Parts) -> Parts:
            sparse, dense, columns, codes = parts
            at = sparse.start + rows
            return Parts(sparse.take_rows(rows), dense.take(at, 1), columns, codes.take(at, 1))

        plain = None if self._plain is self.parts else taken(self._plain)
        return Categorical(self.variables, taken(self.parts), plain)

    def take_columns(self, index: Index) -> Sparse:
        return Sparse(self.tocsr(index).tocsc(), self.centre[index])

    def centred(self, centre: Floats, large_mean: Mask) -> "Categorical":
        sparse, dense, columns, codes = self._plain
        elsewhere = np.zeros(self.shape[1], dtype=bool)
        if large_mean.any():
            # A level that nearly every row has becomes a dense column, to be centred with those.
            codes, more = codes.copy(), {}
            for own, (first, end) in zip(codes, self._view.spans, strict=True):
                for code in np.flatnonzero(large_mean[first:end]):
                    more[first + code] = rows = own == code
                    own[rows] = np.iinfo(codes.dtype).max
            columns = np.append(columns, np.fromiter(more, np.intp))
            dense = np.vstack([dense, *more.values()])
            dense -= (centre * large_mean)[columns, None]
            elsewhere[columns] = large_mean[columns]
        sparse = sparse.centred(centre * ~elsewhere, large_mean & ~elsewhere)
        return Categorical(self.variables, Parts(sparse, dense, columns, codes), self._plain)

    def split(self) -> list[tuple[slice, Any]]:
        (n, p), sparse = self.shape, self.parts.sparse
        # Each block writes sums for all p columns, so it must hold many more values than that.
        count = max(self.size // max(BLOCK // 2, 16 * p), 1)
        if count == 1:
            return [(slice(0, n), self)]

        def block(rows: slice) -> Categorical:
            rest = Sparse(
                sparse.X, self.centre, sparse.start + rows.start, sparse.start + rows.stop
            )
            return Categorical(self.variables, self.parts._replace(sparse=rest))

        return [(rows, block(rows)) for rows in slices(n, -(-n // count))]

    def view(self) -> Held:
        # Each tile takes the centre from all p columns.
        p = self.shape[1]
        return Held(self._view, p, max(TILE_ROWS, 4 * p), self.parts.sparse.view().scratch)

    def storage(self, scales: Floats, brief: bool = False) -> Storage:
        return CategoricalStorage(self)

    def column_sizes(self) -> Index:
        if not hasattr(self, "_sizes"):
            view, sizes = self._view, self.parts.sparse.column_sizes()
            for codes, (first, end) in zip(view.codes, view.spans, strict=True):
                own = codes[view.first : view.first + self.stop]
                sizes[first:end] = np.bincount(own[own < end - first], minlength=end - first)
            sizes[view.columns] = self.stop
            self._sizes = sizes
        return self._sizes

    def __reduce__(self) -> tuple[Any, ...]:
        return Categorical, (self.variables, self.parts, self._plain)

    def __repr__(self) -> str:
        return f"Categorical({self.shape[0]} x {self.shape[1]})"
