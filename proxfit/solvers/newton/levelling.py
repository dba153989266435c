"""Shifts that the loss ignores can go wherever the penalty is least.

A softmax ignores what a column's classes share, and any loss what a one-hot variable's levels share
once they are centred. No method that moves one coefficient at a time finds those directions.
"""

import math
from typing import NamedTuple

import numpy as np

from proxfit._utils.jit import kernel
from proxfit.arrays import Floats, Index
from proxfit.penalties.blocks import L1, L2, LOWER, NORM, UPPER
from proxfit.problem import CentredProblem, reductions


class Shifts(NamedTuple):
    """Sets of a working set's entries, each of which can move together for nothing."""

    starts: Index
    members: Index


NO_SHIFTS = Shifts(np.zeros(1, dtype=np.intp), np.empty(0, dtype=np.intp))


def one_hot_variables(problem: CentredProblem) -> Index:
    """For each column, the number of the one-hot variable that it is a level of, or -1."""
    variables = np.full(problem.n_features, -1)
    if count := _candidates(problem.centre, problem.sizes, variables):
        # Two balanced binary columns also have means that add up to 1, so read X to be sure.
        shifts = np.append(np.random.default_rng(0).uniform(1, 2, count), 0.0)[variables]
        if problem.rows.sum(reductions.mean_square, np.append(shifts, 0.0))[0] > 1e-20 * count:
            variables[:] = -1
    return variables


def free_shifts(problem: CentredProblem, variables: Index, index: Index) -> Shifts:
    """Those that lie wholly among the entries `index`."""
    width, classes = len(problem.scales), math.prod(problem.coef_shape[:-1])
    places = np.full(classes * width, -1)
    places[index] = np.arange(len(index))
    places, count = places.reshape(classes, width)[:, :-1], variables.max() + 1
    levels = np.flatnonzero(variables >= 0)
    labels = (variables[levels] + count * np.arange(classes)[:, None]).ravel()
    members = places[:, levels].ravel()
    if classes > 1 and problem.loss.defines("coupling"):
        whole = places[:, (places >= 0).all(axis=0)].T
        labels = np.append(labels, classes * count + np.arange(whole.size) // classes)
        members = np.append(members, whole)
    kept = ~np.isin(labels, labels[members < 0])
    return Shifts(np.flatnonzero(np.diff(labels[kept], prepend=-1, append=-1)), members[kept])


@kernel
def _candidates(means: Floats, sizes: Floats, out: Index) -> int:
    """Number the runs of 0/1 columns whose means add up to 1, and return how many there are."""
    first, total, count = 0, 0.0, 0
    for j in range(len(means)):
        total += means[j]
        if abs(sizes[j] ** 2 - means[j] * (1 - means[j])) > 1e-12 or total > 1 + 1e-12:
            first, total = j + 1, 0.0
        elif total > 1 - 1e-12:
            for level in range(first, j + 1):
                out[level] = count if sizes[level] else -1
            first, total, count = j + 1, 0.0, count + 1
    return count


@kernel
def level(table: Floats, shifts: Shifts, u: Floats) -> None:
    """Shift each set, from one kink or bound to the next, while its penalty falls."""
    for k in range(len(shifts.starts) - 1):
        entries = shifts.members[shifts.starts[k] : shifts.starts[k + 1]]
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
