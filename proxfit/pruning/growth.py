"""The best splits of an ensemble within a budget, with new values for their leaves.

The model grows in rounds. Each adds splits, drops the weakest, and refits.
"""

import copy
import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from proxfit.arrays import Floats, Index, Mask
from proxfit.pruning.budget import Budget
from proxfit.pruning.estimate import Estimate
from proxfit.pruning.exchange import Exchange
from proxfit.pruning.quadratic import Block, quadratic_model
from proxfit.pruning.refit import refit
from proxfit.pruning.task import Setting, Task, Values, inverse_link
from proxfit.pruning.trees import Trees

#: Each round multiplies the nodes by `GROWTH`. The first has at most `FIRST_NODES`, unless that
#: takes too many rounds.
FIRST_NODES, GROWTH = 20, 1.7
#: The most rounds. A pilot has only to rank settings, which it does in its last two.
ROUNDS, PILOT_ROUNDS = 8, 3
#: Up to this many splits there is a second round at the full size. Beyond it that gains little.
REVISED = 1000
#: A round offers this share of its size in nodes beyond what it keeps, and at least this many.
#: A wider choice fits the rows better, but not new ones.
SURPLUS, LEAST_SURPLUS = 0.15, 120
#: Rows of ridge that only the choice of new splits has, against those that isolate a few rows.
CAUTION = 16.0
#: The settings to choose from, and the places of the first.
RIDGES, BLENDS, FIRST_SETTING = 12 * 3.0 ** np.arange(-4, 5), (0.0, 0.3, 0.6, 0.85, 1.0), (4, 2)
#: The tolerances of an estimate along the way, and of one that is compared with others or kept.
ROUGH, COMPARED = 0.1, 0.02


class Growth:
    """A model of some of a task's splits."""

    def __init__(self, task: Task, setting: Setting) -> None:
        self.task, self.setting = task, setting
        self.pool, self.exchange = task.regions.trees, Exchange(task.regions)
        self.kept, self.values = np.zeros(self.pool.node_count, bool), self.task.constant()
        self.blocks: list[Block] = []

    def shares(self, budget: Budget, most: int) -> list[float]:
        """The share of the budget that each round fills."""
        rounds = math.ceil(math.log(max(self._room(budget) / FIRST_NODES, 1), GROWTH))
        return [GROWTH**-left for left in range(min(rounds, most - 1), -1, -1)]

    def advance(self, budget: Budget, share: float) -> None:
        """Exchange splits until they fill a `share` of the budget, and refit them roughly."""
        task, exchange, setting, size = self.task, self.exchange, self.setting, self._room(budget)
        size *= share
        limit = budget if share == 1 else Budget(np.ceil(share * budget.members), size)
        model, (coef, _, _) = task.derivatives(self.values.z, setting), self.values
        wanted = max(size - exchange.cost[self.kept].sum(), 0) + max(SURPLUS * size, LEAST_SURPLUS)
        cautious = task.ridge(setting._replace(ridge=setting.ridge + CAUTION))
        offered = exchange.add(self.kept, model, cautious, wanted, limit.members)
        blocks = quadratic_model(task.regions, offered, model)
        excess = 1 - size / max(exchange.cost[offered].sum(), size)
        order = exchange.dropping_order(blocks, coef, task.ridge(setting), excess)
        self.kept = _within(self.pool, order, limit)
        if share == 1 and offered.any() and not self.kept.any():
            raise budget.too_small()
        self.blocks = [block.only(self.kept) for block in blocks]
        self.values = self.estimate(setting, ROUGH)

    def estimate(self, setting: Setting, tol: float) -> Values:
        """Values for the kept splits under any setting."""
        return Estimate(self.task, self.blocks, setting).improve(self.values, tol)

    def _room(self, budget: Budget) -> float:
        """The nodes that will fit, going by those kept so far."""
        largest = np.sort(self.pool.sizes)[::-1][: int(min(budget.members, len(self.pool)))]
        like = self.pool.cut(self.kept) if self.kept.any() else self.pool
        return min(budget.room(like), float(largest.sum()))


def grow(task: Task, budget: Budget, setting: Setting) -> Trees:
    """The pruned trees."""
    growth = Growth(task, setting)
    for share in growth.shares(budget, ROUNDS):
        growth.advance(budget, share)
    # A second round at the full size can replace what the first chose without a refit to go by.
    if np.count_nonzero(growth.kept) <= REVISED:
        first, targets = copy.copy(growth), task.targets(setting)
        growth.advance(budget, 1.0)
        # The quadratic model takes the softmax's classes apart, so there it can also do harm.
        if task.coupled:
            growth = min(
                growth, first, key=lambda g: task.loss_and_gradient(g.values.z, targets)[0]
            )
    # The engine takes one output at a time, so with many of them it pays to start closer.
    kept, start = growth.kept, growth.estimate(setting, COMPARED / task.labels.shape[1])
    coef, bias, _ = refit(task, kept, setting, start)
    if not budget.allows(trees := task.regions.leaves(coef, bias, kept)):
        raise budget.too_small()
    return trees


def choose_setting(task: Task, held: Mask, budget: Budget) -> Setting:
    """The ridge and the blend with the least error on rows that the ensemble has not seen.

    It grows a model on the other rows, and searches along each axis after the last two rounds.
    """

    def at(place: Index) -> Setting:
        return Setting(float(RIDGES[place[0]]), BLENDS[place[1]])

    def error(values: Values) -> float:
        # The log loss would punish a confident model, which costs accuracy.
        residual: Floats = inverse_link(task.link, values.z[held]) - task.labels[held]
        return float(task.weight[held] @ (residual**2).sum(axis=1))

    place = np.array(FIRST_SETTING)
    growth = Growth(replace(task, weight=task.weight * ~held), at(place))
    for share in growth.shares(budget, PILOT_ROUNDS):
        growth.advance(budget, share)
        if share * GROWTH**1.5 < 1:
            continue
        growth.values = growth.estimate(growth.setting, COMPARED)
        for axis, count in enumerate((len(RIDGES), len(BLENDS))):
            first = place[axis]
            for step in np.outer([1, -1], np.arange(2) == axis):
                while 0 <= (place + step)[axis] < count:
                    trial = growth.estimate(at(place + step), COMPARED)
                    if not error(trial) < error(growth.values):
                        break
                    place = place + step
                    growth.setting, growth.values = at(place), trial
                if place[axis] != first:
                    break
    return growth.setting


def keep_strongest(trees: Trees, budget: Budget) -> Trees:
    """The strongest splits of the first trees, under the values that they have."""
    splits = np.flatnonzero(trees.is_split & (trees.tree < budget.members))
    order = splits[np.argsort(-trees.strength()[splits], kind="stable")]
    kept = _within(trees, order[::-1], budget)
    if (len(splits) and not kept.any()) or not budget.allows(found := trees.cut(kept)):
        raise budget.too_small()
    return found


def _within(trees: Trees, order: Index, budget: Budget) -> Mask:
    """The splits in `order`, less as few of the first as the budget requires."""
    kept = np.zeros(trees.node_count, bool)
    kept[order] = True
    offered = trees.cut(kept)
    place = np.empty(trees.node_count, np.intp)
    place[kept] = np.flatnonzero(offered.is_split)

    def fits(dropped: int) -> bool:
        rest = offered.is_split
        rest[place[order[:dropped]]] = False
        return budget.allows(offered.cut(rest))

    kept[order[: bisect_left(range(len(order)), True, key=fits)]] = False
    return kept
