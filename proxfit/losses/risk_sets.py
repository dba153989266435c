"""Who is at risk at each event time, and what follows from that for any scores."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import kernel
from proxfit.arrays import Floats, Index, Mask
from proxfit.losses.interval_sums import Builder, Network
from proxfit.losses.joint import Expansion
from proxfit.losses.partial_likelihood import PartialLikelihood, Terms


class Outcomes(NamedTuple):
    """The columns of a survival target. A row is at risk while `start < t <= time`."""

    start: Floats | None
    time: Floats
    event: Floats
    stratum: Floats | None


class RiskSets:
    """The rows sorted once. The *times* are each stratum's distinct event times, in order.

    A time has one *term* in the likelihood, or under Efron's rule one for each of its events.
    """

    def __init__(self, outcomes: Outcomes, weight: Floats, efron: bool) -> None:
        (start, time, self.event, stratum), n = outcomes, len(weight)
        self.unit = weight.max()
        self.weight, self.died = weight / self.unit, np.flatnonzero(self.event)
        # One whole number orders the rows by stratum, and then by time.
        clock = np.unique(time[self.died])
        codes = np.zeros(n, np.intp) if stratum is None else np.unique(stratum, False, True)[1]
        base = codes * (len(clock) + 1)
        stop = base + np.searchsorted(clock, time, "right")
        keys, one, self.own, counts = np.unique(stop[self.died], True, True, True)
        #: Each time, and its stratum.
        self.times = time[self.died[one]]
        self.strata: Any = np.zeros(len(keys)) if stratum is None else stratum[self.died[one]]
        #: For each row: its stratum's first time, and the first and the last that it is at risk at.
        self.origin = self.first = np.searchsorted(keys, base, "right")
        self.last = np.searchsorted(keys, stop, "right") - 1
        if start is not None:
            self.first = np.searchsorted(
                keys, base + np.searchsorted(clock, start, "right"), "right"
            )
        #: The weight of each time's events.
        self.mass: Any = np.bincount(self.own, self.weight[self.died])
        terms = counts if efron else np.ones_like(counts)
        #: For each term: its time, its share of that time, and the share of the events still there.
        self.time_of = np.arange(len(keys)).repeat(terms)
        self.share = 1 / terms[self.time_of]
        self.left = (terms.cumsum()[self.time_of] - np.arange(len(self.time_of))) * self.share
        self.tied: Mask = terms > 1
        self._least = np.log(self.unit * self.mass) + self._mean(np.log(self.left))

    def _mean(self, of_terms: Floats) -> Floats:
        return np.asarray(np.bincount(self.time_of, self.share * of_terms), dtype=np.float64)

    def _for_events(self, of_times: Floats) -> Floats:
        rows = np.zeros(len(self.weight))
        rows[self.died] = of_times[self.own]
        return rows

    @property
    def least(self) -> Floats:
        """Each row's part of the saturated model's loss, over its weight."""
        return self._for_events(self._least)

    @cached_property
    def _network(self) -> tuple[Network, Index]:
        """The sums over the risk sets, and each term's vertex."""
        builder, last = Builder(len(self.weight)), self.last.copy()
        times, tied = builder.new(len(self.times)), self.tied[self.own]
        last[self.died[tied]] -= 1  # these join the terms of their own time in part
        used = self.first <= last
        early = np.flatnonzero(used & (self.first == self.origin))
        late = np.flatnonzero(used & (self.first > self.origin))
        if len(late):
            builder.cover(late, self.first[late], last[late], times)
            builder.backwards(early, last[early], times, self.strata)
        else:
            builder.link(early, times[last[early]])
            builder.run(times[::-1], self.strata[::-1])
        vertices, split = times[self.time_of], self.tied[self.time_of]
        events = builder.new(int(self.tied.sum()))
        place, terms = self.tied.cumsum() - 1, builder.new(int(split.sum()))
        builder.link(self.died[tied], events[place[self.own[tied]]])
        builder.link(vertices[split], terms)
        builder.link(events[place[self.time_of[split]]], terms, self.left[split])
        vertices[split] = terms
        return builder.network(), vertices

    def likelihood(self) -> PartialLikelihood:
        """The partial likelihood as kernels take it, with memory of its own."""
        network, vertices = self._network
        positions = vertices, self.time_of, self.died, self.own
        unsigned, time_of, died, own = (index.view(np.uintp) for index in positions)
        terms = Terms(unsigned, time_of, self.share, self.left, self.mass, self._least, died, own)
        return PartialLikelihood.of(network, terms, self.weight, self.event)

    def expand(self, z: Floats) -> Expansion:
        """The partial likelihood to second order."""
        likelihood = self.likelihood()
        likelihood.expand(np.array(z, np.float64))
        return likelihood.expansion

    def event_means(self, z: Floats, columns: Floats) -> Floats:
        """For each event, the columns' means over its risk set under the model; otherwise 0."""
        network, vertices = self._network
        total, *sums = (network.sums(z, self.weight * x)[1][vertices] for x in (1, *columns.T))
        return np.column_stack([self._for_events(self._mean(each / total)) for each in sums])

    def log_hazards(self, z: Floats) -> Floats:
        """The logarithm of the cumulative hazard at each time, for a row with the score 0."""
        (network, vertices), top = self._network, np.empty(len(self.times))
        top[self.time_of], sums = (values[vertices] for values in network.sums(z, self.weight))
        steps = np.log(self.mass * self._mean(1 / sums)) - top
        strata = np.split(steps, np.flatnonzero(np.diff(self.strata)) + 1)
        return np.concatenate([np.logaddexp.accumulate(part) for part in strata])

    def concordance(self, z: Floats) -> float:
        """The weighted share of pairs in which an event outscores a row that outlives it.

        A tie in the scores counts as half. It is NaN if there is no such pair.
        """
        last = self.last - self.event.astype(np.intp)
        used = np.flatnonzero(self.first <= last)
        rows = np.concatenate([used, used, self.died])
        changes = np.repeat([1, -1, 0], [len(used), len(used), len(self.died)])
        order = np.concatenate([self.first[used], last[used] + 1, self.own]).argsort(kind="stable")
        ranks = np.unique(z, return_inverse=True)[1]
        tree = np.zeros(ranks.max() + 2)
        right, pairs = _pairs(rows[order], changes[order], ranks, self.weight, tree)
        return right / pairs if len(used) else np.nan


@kernel
def _pairs(
    rows: Index, changes: Index, ranks: Index, weight: Floats, tree: Floats
) -> tuple[float, float]:
    """Rows enter and leave a Fenwick tree of the weight at each rank, which the events look up."""
    right = pairs = present = 0.0
    for k in range(len(rows)):
        rank, own = ranks[rows[k]], weight[rows[k]]
        if changes[k]:
            present, place = present + changes[k] * own, rank + 1
            while place < len(tree):
                tree[place] += changes[k] * own
                place += place & -place
            continue
        pairs += own * present
        for place in range(rank, rank + 2):
            while place > 0:
                right += own * tree[place] / 2
                place -= place & -place
    return right, pairs
