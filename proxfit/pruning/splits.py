"""Choosing among the splits of an ensemble of trees, whose leaves may then take any value."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing

from proxfit.arrays import Floats, Index
from proxfit.losses import Loss, Squared
from proxfit.pruning.budget import Budget
from proxfit.pruning.forests import cut_members, set_values
from proxfit.pruning.growth import choose_setting, grow, keep_strongest
from proxfit.pruning.holdout import hold_out
from proxfit.pruning.members import Members
from proxfit.pruning.pool import Kept
from proxfit.pruning.readers import is_boosted, read_boosted, read_members
from proxfit.pruning.regions import Regions
from proxfit.pruning.synthetic import crossed, rows_wanted
from proxfit.pruning.task import Setting, Task, inverse_link
from proxfit.pruning.thresholds import shorten_thresholds
from proxfit.pruning.training import HELD_OUT, Trained
from proxfit.pruning.trees import Trees, prepare

#: The rows on which a boosted model's trees are checked against its own scores.
CHECKED = 500
#: The search holds a number for each row and tree. Beyond this many it takes a sample of the rows,
#: though never a smaller one than this.
MOST_ENTRIES, LEAST_ROWS = 2**28, 50_000
#: No tree of a forest is offered more than this share of the budget, or else this many nodes.
TREE_SHARE, TREE_NODES = 0.25, 255
#: The pilot trains on this share of the rows, but if it can on at least and at most so many.
PILOT_SHARE, PILOT_ROWS = 1 / 3, (3000, 30_000)


class Source:
    """An ensemble's trees, with the rows that they are pruned on."""

    def __init__(self, trained: Trained, ensemble: Any, rows: Index) -> None:
        self.members = None
        self.loss: Loss | None = Squared()
        if is_boosted(ensemble):
            sample = _safe_indexing(trained.X, rows[:: -(-len(rows) // CHECKED)])
            self.trees, self.loss = read_boosted(ensemble, sample)
        else:
            self.members = members = Members.of_ensemble(ensemble, trained.classes)
            self.trees = read_members(members, np.full(len(members), 1 / len(members)))
        self.rows = rows = rows[: max(MOST_ENTRIES // len(self.trees), LEAST_ROWS)]
        self.X, self.y = prepare(_safe_indexing(trained.X, rows)), trained.y[rows]
        self.classes, self.weight = trained.classes, trained.weight[rows]

    def make_up_rows(self, rng: np.random.Generator) -> None:
        """Append rows that are like the given ones. Their labels are the ensemble's predictions."""
        like = np.arange(rows_wanted(self.trees.node_count, self.X)) % len(self.rows)
        stack = sp.vstack if sp.issparse(self.X) else np.vstack
        self.X = stack([self.X, crossed(self.X, like, rng)])
        self.rows = np.append(self.rows, self.rows[like])
        self.weight = np.append(self.weight, self.weight[like])

    def offer(self, budget: Budget, *, shorten: bool) -> Trees:
        """The trees to choose splits from."""
        trees = self.trees
        if self.members is not None:
            trees = trees.at_most(max(TREE_SHARE * budget.room(trees), TREE_NODES))
        return shorten_thresholds(trees, self.X) if shorten else trees

    def task(self, trees: Trees) -> Task:
        """The fit of some of these `trees`' splits."""
        labels = self._teacher.copy(order="F")
        # Labels would pull a quantile, say, to the mean. Its own predictions do not.
        if self.loss:
            labels[: len(self.y)] = self._labels()
        regions = Regions(trees, self.X)
        return Task(regions, labels, self._teacher, self.weight, self.loss or Squared())

    @cached_property
    def _teacher(self) -> Floats:
        return np.asfortranarray(inverse_link(self.trees.link, self.trees.scores(self.X)))

    def _labels(self) -> Floats:
        """What a perfect model predicts."""
        y, link = self.y, self.trees.link
        if self.classes is None:
            (self.loss or Squared()).check(y)
            return np.array(y[:, None], np.float64)
        hot = 1.0 * (y[:, None] == np.arange(len(self.classes)))
        return hot if hot.shape[1] != 2 else hot[:, 1:] if link == "logit" else np.diff(hot)


class SplitPool:
    """The splits to choose from. One pool serves any number of budgets.

    The ridge and the blend must be judged on rows that the ensemble has not seen, but keeping rows
    from it costs accuracy. So they are chosen on a pilot: a second ensemble on a part of the rows,
    pruned to the same part of the budget.

    A frozen ensemble is its own pilot. The rows given with it may be too few to show what it knows,
    or be those that it has memorised, so made-up rows hold the refit to its predictions.
    """

    def __init__(self, trained: Trained, refit: bool | str, rng: np.random.Generator) -> None:
        self.trained, self.refit, self.selected_on = trained, refit, trained.selected_on
        self.source = Source(trained, trained.ensemble, rng.permutation(len(trained.y)))
        self.trees = self.source.trees
        if refit:
            fitting, held = _pilot_rows(trained, rng)
            rows = rng.permutation(np.append(fitting, held))
            self.pilot = Source(trained, trained.retrain(fitting), rows)
            if self.selected_on == "given":
                self.source.make_up_rows(rng)
                self.pilot.make_up_rows(rng)
            self.held = np.isin(self.pilot.rows, held)
            self.selected_on = "given" if self.selected_on == "given" else "held-out"

    def size(self) -> dict[str, float]:
        """The members and nodes of the whole ensemble."""
        return {"members": len(self.trees), "nodes": self.trees.node_count}

    def choose(self, budget: Budget) -> Kept:
        """The best splits within a budget."""
        source = self.source
        shorten = budget.limits_size if self.refit else budget.bytes < np.inf
        trees = source.offer(budget, shorten=shorten)
        if self.refit:
            setting = self._setting(budget, budget.room(trees))
            trees = grow(source.task(trees), budget, setting)
        else:
            trees = keep_strongest(trees, budget)
        trees, count = budget.rounded(trees), len(trees)
        if source.members is None:
            members = Members(trees.apart(), [None] * count, [None] * count, len(trees.bias))
            return Kept(trees.member, members, np.ones(count), trees)
        weights = np.full(count, 1 / count)
        members = set_values(cut_members(source.members, trees), trees, weights)
        return Kept(trees.member, members, weights, trees)

    def _setting(self, budget: Budget, room: float) -> Setting:
        part = np.count_nonzero(~self.held) / len(self.source.rows)
        small = Budget(np.ceil(part * budget.members), max(part * room, 3))
        task = self.pilot.task(self.pilot.offer(small, shorten=False))
        ridge, blend = choose_setting(task, self.held, small)
        # The ensemble that has seen all rows is the better teacher, and needs less holding back.
        return Setting(part * ridge, blend)


def _pilot_rows(trained: Trained, rng: np.random.Generator) -> tuple[Index, Index]:
    """The rows that the pilot trains on, which have every class, and as many or fewer others."""
    count = len(trained.y)
    strata = np.zeros(count) if trained.classes is None else trained.y
    wanted = int(np.clip(PILOT_SHARE * count, *PILOT_ROWS))
    fitting, held = hold_out(strata, max(1 - wanted / count, HELD_OUT), rng)
    return fitting, rng.permutation(held)[:wanted]
