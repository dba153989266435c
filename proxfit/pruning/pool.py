"""Choosing among the members of an ensemble that averages them."""

import math
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from proxfit.arrays import Floats, Index
from proxfit.pruning.budget import Budget
from proxfit.pruning.errors import squared_error
from proxfit.pruning.forests import cut_members, set_values
from proxfit.pruning.functions import node_regularizer
from proxfit.pruning.leaves import refit_leaves
from proxfit.pruning.members import Members
from proxfit.pruning.readers import read_members
from proxfit.pruning.search import Choice, Selector
from proxfit.pruning.thresholds import shorten_thresholds
from proxfit.pruning.training import Trained
from proxfit.pruning.trees import Trees

#: How much of a tree is left each time that it proves too large.
SHRINK = 0.95


class Kept(NamedTuple):
    """What pruning leaves: the members' places, copies of them, and their weights."""

    places: Index
    members: Members
    weights: Floats
    #: Their sum in the array form, if that is what predicts.
    trees: Trees | None = None


class MemberPool:
    """The members to choose from. One pool serves any number of budgets."""

    def __init__(self, trained: Trained, refit: bool | str) -> None:
        self.trained, self.refit, self.selected_on = trained, refit, trained.selected_on
        self.members = Members.of_ensemble(trained.ensemble, trained.classes)
        self.X = self.members.prepare(trained.X)

    def size(self) -> dict[str, float]:
        """The members and nodes of the whole ensemble. Only trees have nodes."""
        try:
            nodes: float = node_regularizer(self.trained.ensemble)
        except ValueError:
            nodes = math.nan
        return {"members": len(self.members), "nodes": nodes}

    @cached_property
    def trees(self) -> Trees:
        """The whole ensemble, if its members are trees."""
        return read_members(self.members, np.full(len(self.members), 1 / len(self.members)))

    def choose(self, budget: Budget) -> Kept:
        """The best members within a budget."""
        most, members = int(min(budget.members, len(self.members))), self.members
        if not budget.limits_size:
            choice = self._selector.select(most)
        elif members.trees:
            members, choice = self._choose_cut(most, budget)
        else:
            choice = self._choose_whole(most, budget)
        kept, weights, y = members.keep(choice.support), choice.weights, self.trained.y
        if self.refit:
            # The targets correct the trees' bias, and the whole ensemble's vote has less noise.
            # Leaves that stay probabilities also need targets that they can reach.
            free = self.refit == "free"
            trust = 0.5 if kept.classifies and not free else 0.25
            targets = trust * self._vote + (1 - trust) * kept.targets(y)
            refit_leaves(kept, weights, self.X, targets, self.trained.weight, free=free)
        if budget.bytes == math.inf:
            return Kept(choice.support, kept, weights)
        trees = budget.rounded(read_members(kept, weights))
        return Kept(choice.support, set_values(kept, trees, weights), weights, trees)

    def _choose_whole(self, most: int, budget: Budget) -> Choice:
        sizes = np.array([node_regularizer(member) for member in self.members.estimators])
        if sizes.min() > budget.nodes:
            raise ValueError(
                f"no member fits max_nodes={budget.nodes}: the smallest has {sizes.min()} nodes. "
                "Raise max_nodes, or grow smaller trees with max_depth or max_leaf_nodes."
            )
        return self._selector.select(most, sizes, budget.nodes)

    def _choose_cut(self, most: int, budget: Budget) -> tuple[Members, Choice]:
        """Cut the trees back so that 1, 2, 4, ... of them fit, while that lowers the error."""
        trees = self.trees.at_most(2 * budget.room(self.trees))
        if self.refit or budget.bytes < math.inf:
            trees = shorten_thresholds(trees, self.X)
        room, best, least = budget.room(trees), None, math.inf
        for parts in (min(2**k, most) for k in count()):
            if parts < most and room / (2 * parts) >= trees.sizes.max():
                continue  # the next cut will still be none
            trees = trees.at_most(room / parts)
            # The room is an estimate, so a tree that is meant to fill it may be just too large.
            while trees.is_split.any() and not all(map(budget.allows, trees.apart())):
                trees = trees.at_most(SHRINK * trees.sizes.max())
            if self.trees.is_split.any() and not trees.is_split.any():
                raise budget.too_small()
            members = cut_members(self.members, trees)
            gram, slope, level = self._errors(members)
            choice = _choose_within(Selector(gram, slope), most, trees, budget)
            at, w = choice.support, choice.weights
            if (error := float(w @ (gram[np.ix_(at, at)] @ w / 2 + slope[at]) + level)) >= least:
                break
            best, least = (members, choice), error
            if parts == most or room / (2 * parts) < 3:
                break
        assert best is not None
        return best

    def _errors(self, members: Members) -> tuple[Floats, Floats, float]:
        trained = self.trained
        rows = self.X, trained.y, trained.weight
        if (held := trained.held) is not None:
            rows = _safe_indexing(self.X, held), trained.y[held], trained.weight[held]
        return squared_error(members, *rows, trained.unseen)

    @cached_property
    def _selector(self) -> Selector:
        return Selector(*self._errors(self.members)[:2])

    @cached_property
    def _vote(self) -> Floats:
        return self.members.combine(self.X, np.full(len(self.members), 1 / len(self.members)))


def _choose_within(selector: Selector, most: int, trees: Trees, budget: Budget) -> Choice:
    """Select by nodes, and allow fewer of them until the bytes fit too."""
    sizes = trees.sizes.astype(np.float64)
    room = max(budget.room(trees), sizes.max())
    while room >= sizes.min():
        choice = selector.select(most, sizes, room)
        if budget.allows(kept := _only(trees, choice.support)):
            return choice
        room = min(max(budget.room(kept), sizes.max()), kept.node_count - 1)
    raise budget.too_small()


def _only(trees: Trees, places: Any) -> Trees:
    used = np.isin(np.arange(len(trees)), places)
    return trees.cut(trees.is_split & used[trees.tree], used)
