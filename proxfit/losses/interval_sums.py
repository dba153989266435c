"""For each of many times, the sum of `weight * e^z` over the rows whose interval holds it.

Taking those who have not yet entered from those who have not yet left would lose every digit
beside one large score. So the sums are a network of additions alone, with a few edges for each row
and time. Each vertex keeps its sum relative to the largest score that reaches it.
"""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.elementary import exp_of
from proxfit._utils.jit import exact_kernel, internal
from proxfit._utils.native import copy, fill
from proxfit._utils.records import record
from proxfit.arrays import Floats, Index

#: An interval that begins late is cut at multiples of this many times. It exceeds the logarithm of
#: any number of times, which keeps the edges in proportion to them.
BLOCK = 32
#: The largest score at a vertex that no row reaches.
_UNREACHED = -1e300


class Builder:
    """Collects edges, each after all those into its tail. The first vertices are the rows."""

    def __init__(self, rows: int) -> None:
        self.size, self.edges = rows, list[Any]()

    def new(self, count: int) -> Index:
        """Further vertices."""
        self.size += count
        return np.arange(self.size - count, self.size)

    def link(self, tails: Index, heads: Index, scale: Any = 1.0) -> None:
        """Add each tail's sum, times `scale`, to its head's."""
        self.edges.append((tails, heads, np.broadcast_to(scale, len(tails))))

    def run(self, nodes: Index, segments: Index) -> None:
        """Pass each node's sum on to the next, within segments."""
        same = segments[:-1] == segments[1:]
        self.link(nodes[:-1][same], nodes[1:][same])

    def onwards(self, sources: Index, at: Index, targets: Index, segments: Index) -> None:
        """Each source reaches the targets from `at` to the end of that segment."""
        if len(sources):
            self.link(sources, (nodes := self.new(len(targets)))[at])
            self.run(nodes, segments)
            self.link(nodes, targets)

    def backwards(self, sources: Index, at: Index, targets: Index, segments: Index) -> None:
        """Each source reaches the targets from the start of a segment up to `at`."""
        self.onwards(sources, len(targets) - 1 - at, targets[::-1], segments[::-1])

    def cover(self, sources: Index, first: Index, last: Index, targets: Index) -> None:
        """Each source reaches the targets from `first` to `last`."""
        blocks, inside = np.arange(len(targets)) // BLOCK, first // BLOCK == last // BLOCK
        self._halved(sources[inside], first[inside], last[inside], targets)
        sources, first, last = sources[~inside], first[~inside], last[~inside]
        self.onwards(sources, first, targets, blocks)
        self.backwards(sources, last, targets, blocks)
        first, last = first // BLOCK + 1, last // BLOCK - 1
        if (long := first <= last).any():
            wholes = self.new(blocks[-1] + 1)
            self._halved(sources[long], first[long], last[long], wholes)
            self.link(wholes[blocks], targets)

    def _halved(self, sources: Index, first: Index, last: Index, targets: Index) -> None:
        """`cover`, by cutting each interval at the roundest binary number that it holds."""
        levels = np.frexp(first ^ last)[1]
        self.link(sources[levels == 0], targets[first[levels == 0]])
        for level in np.unique(levels[levels > 0]):
            here, halves = levels == level, np.arange(len(targets)) >> (level - 1)
            self.onwards(sources[here], first[here], targets, halves)
            self.backwards(sources[here], last[here], targets, halves)

    def network(self) -> "Network":
        """The edges so far."""
        tails, heads, scales = map(np.concatenate, zip(*self.edges, strict=True))
        return Network(tails.astype(np.uint32), heads.astype(np.uint32), scales, self.size)


@record
class Network(NamedTuple):
    """Edges in an order in which they can be added."""

    tails: Any
    heads: Any
    scales: Floats
    size: int

    def sums(self, z: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """What `add_up` writes for the vertices. Kernels cannot call this."""
        top, sums = np.empty((2, self.size))
        self.add_up(np.array(z, np.float64), weight, top, sums, np.empty(len(self.tails)))
        return top, sums

    @exact_kernel
    def add_up(self, z: Floats, weight: Floats, top: Floats, sums: Floats, gains: Floats) -> None:
        """Write each vertex's largest score and its sum over `e` to that, and each edge's gain."""
        tails, heads, scales, _ = self
        copy(z, top)
        fill(top[len(z) :], _UNREACHED)
        copy(weight, sums)
        fill(sums[len(z) :], 0.0)
        for e in range(len(tails)):
            top[heads[e]] = max(top[heads[e]], top[tails[e]])
        for e in range(len(tails)):
            gains[e] = top[tails[e]] - top[heads[e]]
        for e in range(len(tails)):
            gains[e] = scales[e] * exp_of(gains[e])
        self.send_on(gains, sums)

    @internal
    def send_on(self, gains: Floats, values: Floats) -> None:
        """Send the vertices' `values` along the edges, in place."""
        tails, heads = self.tails, self.heads
        for e in range(len(tails)):
            values[heads[e]] += gains[e] * values[tails[e]]

    @internal
    def send_back(self, gains: Floats, values: Floats, squares: Floats | None) -> None:
        """The transpose of `send_on`. Any `squares` go along too, by the squared gains."""
        tails, heads = self.tails, self.heads
        for e in range(len(tails) - 1, -1, -1):
            tail, head, gain = tails[e], heads[e], gains[e]
            values[tail] += gain * values[head]
            if squares is not None:
                squares[tail] += gain * gain * squares[head]
