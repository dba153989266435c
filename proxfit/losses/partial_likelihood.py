"""Cox's partial likelihood to second order, in kernels. `RiskSets` makes it."""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.elementary import exp_of, log1p_of
from proxfit._utils.jit import kernel
from proxfit._utils.native import copy, fill, total
from proxfit._utils.records import record
from proxfit.arrays import EPS, Floats
from proxfit.losses import compiled as tiles
from proxfit.losses.interval_sums import Network
from proxfit.losses.joint import Expansion

#: For each vertex: its largest score, its sum, its term's weight over that sum squared, and two
#: numbers that are sent back to the rows.
TOP, SUM, FACTOR, FIRST, SECOND = range(5)
#: For each time, after its largest score: the mean over its terms of the risk set's sum over the
#: events' weight; and two distances from its events to the shares that the model gives those at
#: risk. The Kullback-Leibler divergence is the loss above its least, over the events' weight.
ODDS, DIVERGENCE, CHI_SQUARE = range(1, 4)


class Terms(NamedTuple):
    """The likelihood's terms and events. `RiskSets` describes these. Positions are unsigned."""

    vertices: Any
    time_of: Any
    share: Floats
    left: Floats
    mass: Floats
    least: Floats
    died: Any
    own: Any


@record
class PartialLikelihood(NamedTuple):
    """The risk sets, and what the last scores have left in them."""

    network: Network
    terms: Terms
    weight: Floats
    event: Floats
    #: The network's gains, and the numbers for each vertex and time.
    gains: Floats
    vertices: Floats
    times: Floats
    #: The first four fields of the `Expansion`.
    rows: Floats

    @classmethod
    def of(
        cls, network: Network, terms: Terms, weight: Floats, event: Floats
    ) -> "PartialLikelihood":
        """With memory of its own."""
        shapes: Any = len(network.tails), (5, network.size), (4, len(terms.mass)), (4, len(weight))
        return cls(network, terms, weight, event, *map(np.empty, shapes))

    @property
    def expansion(self) -> Expansion:
        """That at the last scores, until the next ones overwrite it."""
        value, gradient, curvature, room = self.rows
        return Expansion(value, gradient, curvature, room, self.coupled, self.shrinking)

    @kernel
    def expand(self, z: Floats) -> None:
        """Take in these scores."""
        network, terms, weight, event, gains, vertices, times, rows = self
        top, sums, factors = vertices[TOP], vertices[SUM], vertices[FACTOR]
        expected, squares, spare = vertices[FIRST], vertices[SECOND], rows[0]
        network.add_up(z, weight, top, sums, gains)
        fill(factors, 0.0)
        fill(expected, 0.0)
        fill(times.reshape(-1), 0.0)
        # Logarithms and exponentials get loops of their own, which compile to vector instructions.
        for k in range(len(terms.share)):
            v, t, share = terms.vertices[k], terms.time_of[k], terms.share[k]
            expected[v] = share * terms.mass[t] / sums[v]
            factors[v], spare[k] = expected[v] / sums[v], sums[v] / (terms.mass[t] * terms.left[k])
            times[TOP, t], times[ODDS, t] = top[v], times[ODDS, t] + share * spare[k]
        for k in range(len(terms.share)):
            odds = spare[k]
            spare[k] = log1p_of(abs(odds - 1) / min(odds, 1.0)) * (1.0 if odds > 1 else -1.0)
        for k in range(len(terms.share)):
            times[DIVERGENCE, terms.time_of[k]] += terms.share[k] * spare[k]
        for k in range(len(terms.died)):
            i, t = terms.died[k], terms.own[k]
            spare[k] = times[TOP, t] - z[i]
            times[DIVERGENCE, t] += weight[i] / terms.mass[t] * spare[k]
        for k in range(len(terms.died)):
            spare[k] = exp_of(spare[k])
        for k in range(len(terms.died)):
            t = terms.own[k]
            times[CHI_SQUARE, t] += weight[terms.died[k]] * spare[k] * times[ODDS, t]
        fill(rows[0], 0.0)
        for k in range(len(terms.died)):
            rows[0, terms.died[k]] = times[DIVERGENCE, terms.own[k]] + terms.least[terms.own[k]]

        copy(factors, squares)
        network.send_back(gains, expected, squares)
        gradient, curvature, room = rows[1], rows[2], rows[3]
        for i in range(len(z)):
            gradient[i], curvature[i] = expected[i] - event[i], expected[i]
            room[i] = max(expected[i] - weight[i] * squares[i], EPS * expected[i])

    @kernel
    def fill(self, tile: Floats, first: int, count: int) -> None:
        """As `Compiled.fill`, on a tile that has all the rows."""
        self.expand(tile[tiles.row_of(tiles.SCORES, 0)])
        copy(self.rows[0], tile[tiles.VALUE])
        for group in range(tiles.GRADIENT, tiles.ROOM + 1):
            copy(self.rows[group], tile[tiles.row_of(group, 0)])

    @kernel
    def shrinking(self, lost: float) -> float:
        """As in `Expansion`."""
        times, mass, gap = self.times, self.terms.mass, 0.0
        for t in range(len(mass)):
            gap += np.fmin(lost * times[CHI_SQUARE, t], mass[t] * abs(times[DIVERGENCE, t]))
        return lost * gap / total(self.weight)

    @kernel
    def couple(self, moves: Floats, out: Floats) -> None:
        """Write `Expansion.coupled` of each row of `moves`."""
        sums, factors, n = self.vertices[FIRST], self.vertices[FACTOR], len(self.weight)
        for k in range(len(moves)):
            fill(sums[n:], 0.0)
            for i in range(n):
                sums[i] = self.weight[i] * moves[k, i]
            self.network.send_on(self.gains, sums)
            for v in range(len(sums)):
                sums[v] *= factors[v]
            self.network.send_back(self.gains, sums, None)
            copy(sums[:n], out[k])

    def coupled(self, moves: Floats) -> Floats:
        """As in `Expansion`. Kernels cannot call this."""
        columns = np.array(moves.T, np.float64, order="C", ndmin=2)
        self.couple(columns, columns)
        return columns.T.reshape(moves.shape)
