"""A softmax ignores what a column's classes share, so that part can go where the penalty is least.

No method that moves one coefficient at a time finds that direction.
"""

import math

import numpy as np

from proxfit._utils.jit import kernel
from proxfit.arrays import Floats, Index
from proxfit.penalties.blocks import L1, L2, LOWER, NORM, UPPER
from proxfit.problem import CentredProblem


def whole_columns(problem: CentredProblem, index: Index) -> Index:
    """For each column that has all its coupled classes among the entries `index`, their places."""
    width, classes = len(problem.scales), math.prod(problem.coef_shape[:-1])
    if classes == 1 or not problem.loss.defines("coupling"):
        return np.empty((0, classes), dtype=np.intp)
    places = np.full(classes * width, -1)
    places[index] = np.arange(len(index))
    places = places.reshape(classes, width)[:, :-1]
    return np.ascontiguousarray(places[:, (places >= 0).all(axis=0)].T)


@kernel
def level(table: Floats, columns: Index, u: Floats) -> None:
    """Shift each of these columns, from one kink or bound to the next, while its penalty falls."""
    for entries in columns:
        for _ in entries:
            slope = held = curvature = 0.0
            for e in entries:
                slope += table[L1, e] * np.sign(u[e]) + table[L2, e] * u[e]
                held += math.inf if table[NORM, e] else table[L1, e] * (u[e] == 0)
                curvature += table[L2, e]
            way = -np.sign(slope)
            free = length = (abs(slope) - held) / curvature
            for e in entries:
                length = min(length, way * (table[UPPER if way > 0 else LOWER, e] - u[e]))
                length = min(length, abs(u[e]) if u[e] * way < 0 else math.inf)
            if not 0 < length < math.inf:
                break
            for e in entries:
                u[e] = min(max(u[e] + way * length, table[LOWER, e]), table[UPPER, e])
            if length == free:
                break
