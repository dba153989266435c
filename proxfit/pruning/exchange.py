"""Which splits to add and which to drop, by a quadratic model of the loss.

Adding goes by a cheap estimate, and takes too many. Dropping then allows exactly for what the
other splits can make up for, as Optimal Brain Surgeon does for a network's weights.
"""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotri

from proxfit._utils.jit import internal, kernel
from proxfit._utils.native import axpy
from proxfit.arrays import TINY, Floats, Index, Mask
from proxfit.pruning.quadratic import Block
from proxfit.pruning.regions import Regions, add_rows

#: The candidates that are looked at for each node that is wanted.
LOOKED_AT = 4
#: A candidate is skipped if those before it have left it less than this share of its gain.
FRESH = 0.3
#: A block's splits are ranked for this many times the share that must go, and at least this many.
RANKED, LEAST_RANKED = 2.0, 100
#: A gain below this share of the squared gradient is rounding.
NEGLIGIBLE = 1e-12


class Exchange:
    """The moves among the splits of some trees. `model` is always `Task.derivatives`."""

    def __init__(self, regions: Regions) -> None:
        self.regions, trees = regions, regions.trees
        self.parent, self.levels = trees.parent, trees.levels
        #: The nodes that a split adds: its children, and a root also itself.
        self.cost = np.where(self.parent < 0, 3, 2)

    def add(self, kept: Mask, model: Floats, ridge: float, nodes: float, trees: float) -> Mask:
        """`kept` with about `nodes` more, in at most that many `trees`.

        A split is judged together with the ancestors that it needs, by their gain for each node,
        so that a weak split does not hide a strong one below it.
        """
        regions, parent = self.regions, self.parent
        sums, free = regions.sums(model), np.flatnonzero(regions.trees.is_split & ~kept)
        whole, part = sums[free], sums[regions.minor[free]]
        share = part[:, -1] / (whole[:, -1] + TINY)
        contrast = part[:, :-1] - whole[:, :-1] * share[:, None]
        gain, cost = np.zeros(len(kept)), self.cost * ~kept
        gain[free] = (contrast**2).sum(axis=1) / (part[:, -1] * (1 - share) + ridge)
        free = free[gain[free] > NEGLIGIBLE * np.mean(model[..., :-1] ** 2)]
        total = gain.copy()
        for at in self.levels[1:]:
            total[at] += total[parent[at]]
            cost[at] += cost[parent[at]]
        room = trees - np.count_nonzero(kept[regions.trees.roots])
        if room < 1:
            free = free[kept[regions.trees.roots][regions.tree[free]]]
        rate = total[free] / cost[free]
        best, more = np.argsort(-rate)[: int(LOOKED_AT * nodes)], kept.copy()
        spans = regions.order, regions.tree, regions.first, regions.last, regions.trees.right
        limits, work = (float(ridge), float(nodes), float(room)), np.empty((2, model.shape[2]))
        queue = free[best], FRESH * rate[best], gain
        _add(*queue, more, parent, regions.output, spans, model.copy(), limits, work)
        return more

    def dropping_order(
        self, blocks: list[Block], coef: Floats, ridge: float, share: float
    ) -> Index:
        """The blocks' splits, from the one that is missed least, and each before its parent.

        About a `share` of them will be dropped, so the order of the strongest is not worked out.
        """
        orders, prices = [np.empty(0, np.intp)], [np.empty(0)]
        for block in blocks:
            ranked = int(max(RANKED * share * len(block.splits), LEAST_RANKED))
            order, price = self._rank(block, coef[block.splits], ridge, ranked)
            orders.append(block.splits[order])
            prices.append(np.maximum.accumulate(price))
        return np.concatenate(orders)[np.argsort(np.concatenate(prices), kind="stable")]

    def _rank(self, block: Block, coef: Floats, ridge: float, count: int) -> tuple[Index, Floats]:
        """The order within one block, and the rise of the loss for each node saved."""
        splits, size = block.splits, len(block.splits)
        lower = dpotri(block.factor(ridge), lower=True, overwrite_c=True)[0]
        inverse = np.ascontiguousarray(lower.T + lower)
        inverse[np.diag_indices(size)] /= 2
        best = np.ascontiguousarray((coef - inverse @ (block.gradient + ridge * coef)).T)
        above = self.parent[splits]
        above = np.where(above < 0, -1, np.searchsorted(splits, above))
        order, price, count = np.empty(size, np.intp), np.full(size, np.inf), min(count, size)
        work = np.empty((count, size)), np.empty((4, size)), np.empty(size, np.intp)
        _drop(inverse, best, above, self.cost[splits], order[:count], price, *work)
        order[count:] = np.delete(np.arange(size), order[:count])[::-1]
        return order, price


@internal
def _gain(node: int, spans: Any, model: Floats, ridge: float, work: Floats) -> float:
    """The gain of one split. It leaves in `work` how far each child's scores would move."""
    order, tree, first, last, right = spans
    rows, h = order[tree[node]], model.shape[1] - 1
    add_rows(model, rows[first[node] : first[right[node]]], work[0])
    add_rows(model, rows[first[right[node]] : last[node]], work[1])
    share, gain = work[0, h] / (work[0, h] + work[1, h] + TINY), 0.0
    for k in range(h):
        contrast = (1 - share) * work[0, k] - share * work[1, k]
        move = contrast / (work[0, h] * (1 - share) + ridge)
        gain += move * contrast
        work[0, k], work[1, k] = (share - 1) * move, share * move
    return gain


@internal
def _take(node: int, spans: Any, model: Floats, work: Floats) -> None:
    """Change the model's gradient by the moves that `_gain` found."""
    order, tree, first, last, right = spans
    h = model.shape[1] - 1
    for side in range(2):
        child, moves = right[node] if side else node + 1, work[side]
        rows = order[tree[node], first[child] : last[child]]
        if h == 1:
            move = moves[0]
            for row in rows:
                model[row, 0] += model[row, 1] * move
            continue
        for row in rows:
            axpy(model[row, h], moves[:h], model[row, :h])


@kernel
def _add(
    candidates: Index,
    least_rates: Floats,
    gains: Floats,
    kept: Mask,
    parent: Index,
    group: Index,
    spans: Any,
    model: Floats,
    limits: tuple[float, float, float],
    work: Floats,
) -> None:
    """Take candidates in turn. Gains seldom rise, so an old one is enough to reject by."""
    ridge, nodes, trees = limits
    for i, candidate in enumerate(candidates):
        own, gain, cost, node = model[group[candidate]], 0.0, 0, candidate
        while node >= 0 and not kept[node]:
            gain, cost, node = gain + gains[node], cost + 2, parent[node]
        opens = node < 0
        if cost == 0 or opens > trees:
            continue
        least, node, latest = least_rates[i] * (cost + opens), candidate, -1
        while node >= 0 and not kept[node] and gain >= least:
            gain -= gains[node]
            gains[node], latest = _gain(node, spans, own, ridge, work), node
            gain, node = gain + gains[node], parent[node]
        if gain < least:
            continue
        nodes, trees, node = nodes - cost - opens, trees - opens, candidate
        while node >= 0 and not kept[node]:
            if node != candidate or node != latest:
                _gain(node, spans, own, ridge, work)
            _take(node, spans, own, work)
            kept[node], node = True, parent[node]
        if nodes <= 0:
            return


@kernel
def _drop(
    inverse: Floats,
    coef: Floats,
    parent: Index,
    cost: Index,
    order: Index,
    price: Floats,
    factor: Floats,
    work: Floats,
    child: Index,
) -> None:
    """Drop one split at a time. This is a pivoted Cholesky factorisation of the inverse Hessian."""
    size, (pivot, rise, saved, alive) = len(cost), (work[0], work[1], work[2], work[3])
    for j in range(size):
        pivot[j], alive[j] = inverse[j, j], 1.0
    for step in range(len(order)):
        # Find the subtree that is missed least for its nodes, and in it a split with none below.
        for j in range(size):
            rise[j], saved[j], child[j] = 0.0, 0.0, -1
        least, chosen = np.inf, -1
        for j in range(size - 1, -1, -1):
            if not alive[j]:
                continue
            for k in range(len(coef)):
                rise[j] += coef[k, j] ** 2 / pivot[j]
            saved[j] += cost[j]
            if chosen < 0 or rise[j] < least * saved[j]:
                least, chosen = rise[j] / saved[j], j
            if parent[j] >= 0:
                rise[parent[j]] += rise[j]
                saved[parent[j]] += saved[j]
                child[parent[j]] = j
        while child[chosen] >= 0:
            chosen = child[chosen]
        column, root = factor[step], np.sqrt(pivot[chosen])
        for j in range(size):
            column[j] = inverse[chosen, j]
        for earlier in range(step):
            axpy(-factor[earlier, chosen], factor[earlier], column)
        for j in range(size):
            column[j] /= root
            pivot[j] = max(pivot[j] - column[j] ** 2, 1e-14 * inverse[j, j])
        for k in range(len(coef)):
            axpy(-coef[k, chosen] / root, column, coef[k])
        alive[chosen], order[step], price[step] = 0.0, chosen, least
