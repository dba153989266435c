"""Holds working sets in the cheapest form: dense or sparse, copied or in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from proxfit._utils.native import LANES, aligned
from proxfit._utils.threads import threads
from proxfit.arrays import Floats, Index, frozen
from proxfit.backends import dense_kernels
from proxfit.backends.categorical_kernels import SplitMatrix
from proxfit.backends.column_views import DenseColumns, ShortRows, SparseColumns, new_columns
from proxfit.backends.dense import TILE, Dense
from proxfit.backends.design import BLOCK, Design, slices
from proxfit.backends.sparse import Sparse
from proxfit.backends.sparse_kernels import SparseMatrix
from proxfit.backends.views import Costs, Entries, Held, Storage

#: An X of this many values may be copied whole; of a larger one, this share may.
SMALL, COPIED_SHARE = 2**22, 0.3
#: The share of non-zeros under which sparse loops win, and that over which dense ones do.
MOSTLY_ZERO, MOSTLY_FULL = 0.2, 0.4
#: Sparse values whose copy costs no more than the calls that make it; and than the further reads of
#: X that a path's later working sets would need.
FREE, REPAID = 2**17, 2**23
#: Sparse rows with fewer values than this go by columns, unless so many can be shared by threads.
SHORT_ROW, UNSHARED_ROWS = 50, 40_000
#: A brief use repays that copy only if X has fewer values than this.
BRIEF_COPY = 200_000
#: With fewer columns than this, loops along rows are too short to run at full speed.
NARROW = 128
#: A brief use reads X in place if its rows have this many values, and all of it has this many. It
#: looks for zeros only in rows this long.
SHORT_DENSE, CACHED, BRIEF_WIDTH = 32, 2**20, 64
#: Nanoseconds for a value in a pair of products, and for a pair of values in a Hessian.
DENSE_VALUE, DENSE_PAIR, SPARSE_VALUE, SPARSE_PAIR = 0.33, 0.018, 1.7, 1.0
#: The first of those for each of several classes, where BLAS takes them together.
BLAS_VALUE = 0.13
#: Nanoseconds to copy a sparse value from its column into its row, and to weigh it.
ARRANGED_VALUE = 20.0
#: The most values of a frame with categorical columns that are copied out of its codes.
DECODED = 2**24


def for_dense(design: Dense, scales: Floats, brief: bool) -> Storage:
    """Dense storage, or sparse if most values are their column's commonest, as when one-hot."""
    n, p = design.shape
    sparse = _compressed(design, scales) if n >= 2048 and p >= BRIEF_WIDTH * brief else None
    return DenseStorage(design, brief) if sparse is None else SparseStorage(sparse, brief)


def for_sparse(design: Sparse, brief: bool) -> Storage:
    """Sparse storage, or dense if X is small and nearly full."""
    n, p = design.shape
    if design.size < MOSTLY_FULL * n * p or n * p > SMALL:
        return SparseStorage(design, brief)
    return DenseStorage(Dense(design.X[design.start : design.stop].toarray(), design.centre))


def _compressed(design: Dense, scales: Floats) -> Sparse | None:
    n, p = design.shape
    sample = design.X[design.start : design.stop : n // 32].astype(np.float64)
    common = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
    if np.count_nonzero(sample != common) > MOSTLY_ZERO * sample.size:
        return None
    # A centre that dwarfs its column's scale cannot be taken off after the sums.
    common = np.where(np.abs(design.centre - common) > 10 * scales, design.centre, common)

    def compress(run: Sequence[tuple[slice, Any]]) -> Any:
        start, stop = run[0][0].start, run[-1][0].stop
        room = int(1.25 * MOSTLY_ZERO * (stop - start) * p) + p
        kind = np.int32 if room < 2**31 else np.int64
        arrays = np.empty(room), np.empty(room, kind), np.zeros(stop - start + 1, kind)
        view = design.view().view._replace(centre=common, first=design.start + start)
        fits = dense_kernels.compress(view, *arrays)
        return sp.csr_array(arrays, (stop - start, p)) if fits else None

    parts = threads.map(compress, design.split())
    if any(part is None for part in parts):
        return None
    return Sparse(sp.vstack(parts, "csr") if parts[1:] else parts[0], design.centre - common)


class _Storage(Storage):
    design: Design

    def transposed(self, R: Floats, out: Floats) -> None:
        def some(run: Sequence[tuple[slice, Design]]) -> Floats:
            sums = np.empty(out.shape) if run[0][0].start else out
            sums.fill(0.0)
            self._add_transposed(R, run, sums)
            return sums

        for more in threads.map(some, self.design.split())[1:]:
            out += more

    def _add_transposed(self, R: Floats, run: Sequence[tuple[slice, Design]], sums: Floats) -> None:
        """Add the part of `R X` that is from these consecutive blocks of rows."""
        held, start, stop = self.design.view(), run[0][0].start, run[-1][0].stop
        assert held is not None
        held.view.add_transposed(R, start, stop, sums, aligned((held.scratch,)))

    def importance(self, held: Held, scales: Floats) -> Floats:
        assert held.entries is not None
        weights = np.zeros(held.width + 1)
        weights[held.entries.slots] = 1 / scales**2
        if isinstance(held.view, DenseColumns):
            held.view.add_squares(weights, sizes := np.ones(held.view.n))
            return sizes
        if isinstance(view := getattr(held.view, "rows", held.view), SparseMatrix):
            data, indices, indptr = view[:3]
            squares = view._replace(data=frozen(data * data), centre=np.zeros(held.width))
            sizes = np.empty((1, len(indptr) - 1))
            squares.multiply(weights[None], 0, len(indptr) - 1, sizes, weights)
            return 1 + sizes[0] + weights[:-1] @ view.centre**2
        return super().importance(held, scales)

    def _in_place(self, entries: Entries) -> Held:
        return self.design.view()._replace(entries=entries)  # type: ignore[union-attr]

    def _columns(self, entries: Entries) -> Index:
        """The distinct columns of `entries`, without the intercept's."""
        slots = entries.slots
        return slots[:-1] if len(entries.starts) == 2 else np.unique(slots)[:-1]


def _dense_columns(A: Floats, n: int, entries: Entries) -> Held:
    classes, m = len(entries.starts) - 1, len(entries.slots)
    step = 992 if len(A) <= 32 or m <= 32 else 432
    together = classes > 2 and 0 < len(A) * classes * BLAS_VALUE < m * DENSE_VALUE
    return Held(DenseColumns(A, n, entries, together), len(A), step, 0, entries, complete=False)


class DenseStorage(_Storage):
    """Copies columns as they are asked for and keeps them, while they are a small part of X."""

    design: Dense

    def __init__(self, design: Dense, brief: bool = False) -> None:
        n, p = design.shape
        self._stays = brief and p >= SHORT_DENSE and design.size > CACHED
        self.design, self.whole_cost = design, DENSE_VALUE * design.size
        large = int(COPIED_SHARE * design.size * design.X.itemsize / 8) // n
        self._most = p if design.size <= SMALL else max(large, 1)
        self._copies, self._count, self.gathers = np.empty((0, n)), 0, p >= NARROW
        #: The slot of each column that has been copied, or -1; then the intercept's.
        self._slots = np.full(p + 1, -1)

    def costs(self, entries: Entries) -> Costs:
        (n, p), m = self.design.shape, len(entries.slots)
        classes, width = len(entries.starts) - 1, len(self._columns(entries))
        value = BLAS_VALUE if classes > 2 else DENSE_VALUE
        if width <= self._most:
            products = n * min(DENSE_VALUE * m, value * classes * (width + 1))
            together = products < n * DENSE_VALUE * m and classes > 2
            pair = DENSE_PAIR * (min(0.3 + 4 / classes, 1.0) if together else 1.0)  # by symmetry
            return Costs(products, n * m * (pair * m + 1), together=together)
        gathered = n * (m * (DENSE_PAIR * m + 1) + p / 2)
        return Costs(value * n * p * classes, gathered, together=classes > 2)

    def transposed(self, R: Floats, out: Floats) -> None:
        (n, p), view = self.design.shape, self.design.view().view
        if not (view.by_row and p > n):
            self._ready_for_blas()
            return super().transposed(R, out)

        def some(run: Sequence[slice]) -> None:
            out[:, run[0].start : run[-1].stop] = 0.0
            view.add_combinations(R, 0, n, out, run[0].start, run[-1].stop)

        threads.map(some, slices(p, max(BLOCK // n // LANES, 1) * LANES))

    def _add_transposed(self, R: Floats, run: Sequence[tuple[slice, Design]], sums: Floats) -> None:
        for rows, part in run:
            sums[:, :-1] += part.rmatvec(R[:, rows].T)

    def hold(self, entries: Entries, use: str) -> Held:
        columns, p = self._columns(entries), self.design.shape[1]
        everything = use in ("products", "gather") and len(columns) == p >= NARROW
        stays = self._stays and use == "gram" and len(entries.starts) == 2
        if everything or (stays and len(columns) > COPIED_SHARE * p) or len(columns) > self._most:
            if len(entries.starts) > 3:
                self._ready_for_blas()
            return self._in_place(entries)
        new = columns[self._slots[columns] < 0]
        if self._count + len(new) > len(self._copies):
            self._make_room(columns)
        if len(new):
            self._slots[new] = np.arange(self._count, self._count + len(new))
            self.design.copy_columns(new, self._copies[self._count :])
            self._count += len(new)
        self._slots[p] = self._count
        entries = entries._replace(slots=self._slots[entries.slots])
        return _dense_columns(self._copies[: self._count], self.design.shape[0], entries)

    def _ready_for_blas(self) -> None:
        """Replace a small X by a centred copy, if BLAS would lose digits on it."""
        if (design := self.design).size <= SMALL and not design.view().view.near:
            self.design = Dense(design.X[design.start : design.stop] - design.centre)

    def _make_room(self, columns: Index) -> None:
        """Keep the copies of `columns` alone, with room for the rest of them and as many again."""
        kept = columns[self._slots[columns] >= 0]
        size = min(max(3 * len(columns), 256), self._most)
        copies = self._copies
        if size > len(copies):
            copies = new_columns(size, self.design.shape[0])
        kept = kept[np.argsort(self._slots[kept])]
        for slot, old in enumerate(self._slots[kept].tolist()):  # upwards, so it may be in place
            copies[slot] = self._copies[old]
        self._slots[:] = -1
        self._slots[kept] = np.arange(len(kept))
        self._copies, self._count = copies, len(kept)


class SparseStorage(_Storage):
    """Gives rows for a Hessian or for products with everything, and columns for descent."""

    design: Sparse

    def __init__(self, design: Sparse, brief: bool = False) -> None:
        self._brief = brief
        self.design, self._sizes = design, np.append(design.column_sizes(), 0)
        self._by_row = design.view().view.by_row
        self.whole_cost = SPARSE_VALUE * (design.size + design.shape[0])
        n = design.shape[0]
        self.rarest = float(self._sizes.min(where=self._sizes > 0, initial=n)) / n
        #: Some of the columns in CSC form, and the slot of each column among them or -1.
        self._csc: Sparse | None = None if self._by_row else design
        self._slots = np.arange(design.shape[1] + 1)
        if self._by_row:
            self._slots[:] = -1

    def costs(self, entries: Entries) -> Costs:
        n, m = self.design.shape[0], len(entries.slots)
        values = float(self._sizes[entries.slots].sum()) + n * (len(entries.starts) - 1)
        # Rows differ in length, and the long ones have most of the pairs.
        pairs = min(SPARSE_PAIR * values**2 / n + 4 * values, n * m * (DENSE_PAIR * m + 1))
        # Sparse columns seldom overlap much, so they are nearly orthogonal.
        density = values / (n * m)
        iterations, arranging = min(8 + 200 * density, 40.0), ARRANGED_VALUE * values
        return Costs(SPARSE_VALUE * values, pairs + 5 * m * m, iterations, arranging=arranging)

    def hold(self, entries: Entries, use: str) -> Held:
        columns, n = self._columns(entries), self.design.shape[0]
        values, classes = int(self._sizes[columns].sum()), len(entries.starts) - 1
        most = 2 * values > self.design.size and 2 * len(entries.slots) > classes * len(columns)
        if most and use == "products" and (self._by_row or classes > 1):
            return self._in_place(entries)
        alone = n < UNSHARED_ROWS or threads.count() == 1
        small, short = n * len(columns) <= 2 * TILE, values < SHORT_ROW * n and alone
        stays = not short or (self._brief and self.design.size > BRIEF_COPY)
        if most and use == "gram" and self._by_row and stays and not small:
            return _with_places(self._in_place(entries))
        csc = self._by_columns(columns)
        if use != "gram":
            return _sparse_columns(csc, entries._replace(slots=self._slots[entries.slots]))
        entries = entries._replace(slots=np.searchsorted(columns, entries.slots))
        X, centre = csc.X[:, self._slots[columns]], self.design.centre[columns]
        if small or values > MOSTLY_ZERO * n * len(columns):
            return _dense_columns(np.ascontiguousarray(X.T.toarray() - centre[:, None]), n, entries)
        rows = Sparse(X.tocsr(), centre).view()
        rows = _with_places(rows._replace(entries=entries, complete=False))
        if not short:
            return rows
        held = _sparse_columns(Sparse(X, centre), entries)
        return held._replace(view=ShortRows(held.view, rows.view))

    def _by_columns(self, columns: Index) -> Sparse:
        """A CSC matrix that has `columns`, and all those that were asked for before."""
        new, csc = columns[self._slots[columns] < 0], self._csc
        if csc is not None and not len(new):
            return csc
        # Any copy reads all of X, so columns that cost little beside that come along.
        left = np.flatnonzero(self._slots[:-1] < 0)
        if self._sizes[left].sum() - self._sizes[new].sum() < (FREE if self._brief else REPAID):
            new = left
        more, count = self.design.take_columns(new), 0 if csc is None else csc.shape[1]
        if csc is not None:
            more = Sparse(sp.hstack([csc.X, more.X], "csc"), np.append(csc.centre, more.centre))
        self._slots[new], self._slots[-1] = count + np.arange(len(new)), more.shape[1]
        self._csc = more
        return more


class CategoricalStorage(SparseStorage):
    """Copies the columns of a working set out of the codes only while they are few."""

    def hold(self, entries: Entries, use: str) -> Held:
        columns, n = self._columns(entries), self.design.shape[0]
        values, cells = int(self._sizes[columns].sum()), n * len(columns)
        if use == "gram" and MOSTLY_FULL * cells < values and cells <= DECODED:
            A = np.empty((len(columns), n))
            for rows, part in self.design.columns(columns):
                A[:, rows] = part.T
            slots = np.searchsorted(columns, entries.slots)
            return _dense_columns(A, n, entries._replace(slots=slots))
        copied = int(self._sizes[self._slots >= 0].sum())
        if values + copied * (self._slots[columns] < 0).any() <= DECODED:
            return super().hold(entries, use)
        return _with_places(self._in_place(entries)) if use == "gram" else self._in_place(entries)

    def importance(self, held: Held, scales: Floats) -> Floats:
        if not isinstance(view := held.view, SplitMatrix):
            return super().importance(held, scales)
        assert held.entries is not None
        weights, sizes = np.zeros(held.width + 1), np.empty((1, self.design.shape[0]))
        weights[held.entries.slots] = 1 / scales**2
        data, centre = frozen(view.sparse.data**2), np.zeros(held.width)
        sparse = view.sparse._replace(data=data, centre=centre)
        squares = view._replace(sparse=sparse, dense=frozen(view.dense**2))
        squares.multiply(weights[None], 0, sizes.size, sizes, weights)
        sizes += 1 + weights[:-1] @ view.sparse.centre**2
        return sizes[0]


def _sparse_columns(csc: Sparse, entries: Entries) -> Held:
    whole = csc.view().view
    view = SparseColumns(whole.data, whole.indices, whole.indptr, whole.centre, entries)
    return Held(view, csc.shape[1], 0, 0, entries, complete=False)


def _with_places(held: Held) -> Held:
    """A CSR view that can build the Hessian of its entries."""
    assert held.entries is not None
    starts, slots = held.entries
    places = np.full((len(starts) - 1, held.width + 1), -1)
    places[np.arange(len(starts) - 1).repeat(np.diff(starts)), slots] = np.arange(len(slots))
    return held._replace(view=held.view._replace(places=places))
