"""The rows that reach each node, for sums over nodes and for a design with a column per split."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from proxfit._utils.jit import generic, kernel
from proxfit.arrays import Floats, Index, Mask
from proxfit.pruning.trees import Singles, Trees


class Regions:
    """For each tree, an order of the rows in which every node's rows lie side by side."""

    def __init__(self, trees: Trees, X: Any) -> None:
        dense, feature = trees.columns(X)
        self.trees, self.rows = trees, len(dense)
        self.order = np.empty((len(trees), self.rows), np.min_scalar_type(max(self.rows, 256)))
        self.tree = trees.tree
        #: The first output that each node adds to.
        self.output = trees.output[self.tree]
        #: Where each node's rows begin and end in its tree's order.
        self.first, self.last = np.zeros((2, trees.node_count), np.intp)
        self.last[trees.roots] = self.rows
        self.order[:] = np.arange(self.rows)
        tests = feature, trees.threshold, trees.missing_left, trees.right, self.tree
        spans = self.order, self.first, self.last, np.empty(self.rows, self.order.dtype)
        _partition(np.ascontiguousarray(dense.T), *tests, *spans)
        count, at = self.last - self.first, np.flatnonzero(trees.is_split)
        #: Each split's child with fewer rows.
        self.minor = np.zeros(trees.node_count, np.intp)
        self.minor[at] = np.where(count[at + 1] <= count[trees.right[at]], at + 1, trees.right[at])

    def sums(self, values: Floats) -> Floats:
        """The sum over each node's rows of `values[its tree's output]`, of shape (rows, any)."""
        total, trees = np.empty((self.trees.node_count, values.shape[2])), self.trees
        spans = self.order, self.first, self.last, self.tree
        _sums(values, *spans, trees.output, trees.feature, trees.right, total)
        return total

    def scores(self, nodes: Index, values: Floats, bias: Floats) -> Floats:
        """The bias plus a row of `values` on each node's rows, of shape (rows, outputs)."""
        z = np.tile(bias[:, None], self.rows)
        _scatter(self._spans(nodes), self.output[nodes], np.ascontiguousarray(values), z)
        return z.T

    def totals(self, nodes: Index, z: Floats) -> Floats:
        """The transpose of `scores`: the sums of `z` over each node's rows, in its own outputs."""
        total = np.empty((len(nodes), self.trees.width))
        _totals(self._spans(nodes), self.output[nodes], np.ascontiguousarray(z.T), total)
        return total

    def design(self, splits: Index) -> Any:
        """A CSR matrix with a column for each split, which marks the rows of its minor child."""
        starts, columns = self.by_rows(splits)
        # The engine is compiled again for each type of index, so they stay 32 bits if they can.
        index = np.int32 if len(columns) < 2**31 else np.int64
        parts = np.ones(len(columns), np.int8), columns.view(np.int32), starts.astype(index)
        return sp.csr_array(parts, (self.rows, len(splits))).astype(np.float64)

    def by_rows(self, splits: Index) -> tuple[Index, NDArray[np.uint32]]:
        """The design's ones: where each row's begin, and their columns in rising order."""
        child, starts = self.minor[splits], np.zeros(self.rows + 2, np.intp)
        columns = np.empty((self.last[child] - self.first[child]).sum(), np.uint32)
        _transpose(self._spans(child), starts, columns)
        return starts[:-1], columns

    def _spans(self, nodes: Index) -> tuple[NDArray[Any], Index, Index, Index]:
        return self.order, self.tree[nodes], self.first[nodes], self.last[nodes]

    def leaves(self, coef: Floats, bias: Floats, kept: Mask) -> Trees:
        """The trees that give the design's scores, for a row of `coef` at each `kept` split."""
        trees, value = self.trees, np.zeros(coef.shape)
        for at in trees.levels:
            at = at[kept[at]]
            value[at + 1] = value[trees.right[at]] = value[at]
            value[self.minor[at]] += coef[at]
        return replace(trees, value=value, bias=bias).cut(kept)


@kernel
def _partition(
    columns: Singles,
    feature: Index,
    threshold: Singles,
    missing_left: Mask,
    right: Index,
    tree: Index,
    order: NDArray[Any],
    first: Index,
    last: Index,
    spare: NDArray[Any],
) -> None:
    for node in range(len(feature)):
        if feature[node] < 0:
            continue
        rows, column = order[tree[node], first[node] : last[node]], columns[feature[node]]
        cut, missing, lefts = threshold[node], missing_left[node], 0
        for i in range(len(rows)):  # without a branch, which would be mispredicted half the time
            row = rows[i]
            x = column[row]
            rows[lefts] = spare[i - lefts] = row
            lefts += (x <= cut) | ((x != x) & missing)
        for i in range(lefts, len(rows)):
            rows[i] = spare[i - lefts]
        first[node + 1], last[right[node]] = first[node], last[node]
        last[node + 1] = first[right[node]] = first[node] + lefts


@kernel
def _sums(
    values: Floats,
    order: NDArray[Any],
    first: Index,
    last: Index,
    tree: Index,
    output: Index,
    feature: Index,
    right: Index,
    total: Floats,
) -> None:
    for node in range(len(feature) - 1, -1, -1):
        out = total[node]
        if feature[node] >= 0:
            for k in range(len(out)):
                out[k] = total[node + 1, k] + total[right[node], k]
            continue
        add_rows(values[output[tree[node]]], order[tree[node], first[node] : last[node]], out)


@generic
def add_rows(values: Floats, rows: NDArray[Any], total: Floats) -> None:
    """The sum of some rows of `values`."""
    if len(total) == 2:  # the usual case, whose sums stay in registers
        a, b = 0.0, 0.0
        for row in rows:
            a += values[row, 0]
            b += values[row, 1]
        total[0], total[1] = a, b
        return
    for k in range(len(total)):
        total[k] = 0.0
    for row in rows:
        for k in range(len(total)):
            total[k] += values[row, k]


@kernel
def _scatter(spans: Any, output: Index, values: Floats, z: Floats) -> None:
    order, tree, first, last = spans
    for j in range(len(tree)):
        for k in range(values.shape[1]):
            own, value = z[output[j] + k], values[j, k]
            for row in order[tree[j], first[j] : last[j]]:
                own[row] += value


@kernel
def _totals(spans: Any, output: Index, z: Floats, total: Floats) -> None:
    order, tree, first, last = spans
    for j in range(len(tree)):
        rows = order[tree[j], first[j] : last[j]]
        for k in range(total.shape[1]):
            own, running = z[output[j] + k], 0.0
            for i in range(len(rows)):
                running += own[rows[i]]
            total[j, k] = running


@kernel
def _transpose(spans: Any, starts: Index, columns: NDArray[np.uint32]) -> None:
    """A counting sort. Each row's place in `starts[1:]` moves from its beginning to its end."""
    order, tree, first, last = spans
    counts, places = starts[2:], starts[1:]
    for j in range(len(tree)):
        for row in order[tree[j], first[j] : last[j]]:
            counts[row] += 1
    for i in range(1, len(counts)):
        counts[i] += counts[i - 1]
    for j in range(len(tree)):
        for row in order[tree[j], first[j] : last[j]]:
            columns[places[row]] = j
            places[row] += 1
