"""Anderson's extrapolation for sweeps of coordinate descent.

Bertrand and Massias (2021). Anderson acceleration of coordinate descent. AISTATS.
"""

import math
from typing import NamedTuple

import numpy as np

from proxfit._utils.jit import internal
from proxfit._utils.native import cholesky, copy, fill, solve_lower, solve_upper, total
from proxfit._utils.records import record
from proxfit.arrays import TINY, Floats
from proxfit.penalties.blocks import Blocks

#: Sweeps whose moves differ by under this share are drifting along dependent columns to a kink.
#: Their mix could point either way, so the last move is repeated, at most so many times.
DRIFT, LONGEST = 0.01, 500.0


@record
class Cycle(NamedTuple):
    """The point before a few sweeps and after each; and a matrix and a vector for mixing them."""

    points: Floats
    mixing: Floats
    #: Whether the model is the loss itself. Any other is wrong long before a drift ends.
    quadratic: bool

    @internal
    def extrapolate(self, penalty: Blocks, alpha: float, metric: Floats, new: Floats) -> None:
        """Write the mix of the points whose sweeps cancel best, stopped at the penalty's kinks.

        The model need not be lower there. Refusing such points would lose most of the gain on
        nearly singular faces, where the next sweep mends what they overshoot.
        """
        (points, R, quadratic), count = self, len(self.points) - 1
        mix, last = R[count, :count], points[count]
        for a in range(count):
            for e in range(len(new)):
                new[e] = metric[e] * (points[a + 1, e] - points[a, e])
            for b in range(a, count):
                product = 0.0
                for e in range(len(new)):
                    product += new[e] * (points[b + 1, e] - points[b, e])
                R[a, b] = product
            R[a, a], mix[a] = R[a, a] * (1 + 1e-10) + TINY, 1.0
        end, before = count - 1, count - 2
        turn = math.sqrt(abs(1 + (R[before, before] - 2 * R[before, end]) / R[end, end]))
        copy(last, new)
        if quadratic and turn < DRIFT:
            fill(mix, 0.0)
            mix[before] = -min(1 / turn, LONGEST)
            mix[end] = 1 - mix[before]
        elif cholesky(R, count):
            solve_lower(R, count, mix)
            solve_upper(R, count, mix)
        else:
            return
        whole = total(mix)  # it overflows where the moves' squares underflow
        for a in range(count - 1 if 0 < whole < math.inf else 0):
            share = mix[a] / whole
            for e in range(len(new)):
                new[e] += share * (points[a + 1, e] - last[e])
        penalty.project(alpha, last, new)


def new_cycle(sweeps: int, size: int, quadratic: bool) -> Cycle:
    """The memory for so many sweeps over `size` entries."""
    points, mixing = np.empty((sweeps + 1, size)), np.empty((sweeps + 1, sweeps + 1))
    return Cycle(points, mixing, bool(quadratic))
