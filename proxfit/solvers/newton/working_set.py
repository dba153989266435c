"""The entries of `x` that Newton steps may move: the support, and those most likely to join it."""

from typing import NamedTuple

import numpy as np

from proxfit._utils.jit import kernel
from proxfit.arrays import Floats, Index, Mask
from proxfit.penalties.blocks import Blocks
from proxfit.problem import CentredProblem

#: A zero is a candidate once its gradient is this share of its threshold: where the solver
#: is, and where the path is expected to go.
NEAR, NEAR_AHEAD = 0.85, 0.94
#: So many unused candidates cost too little to be worth a new working set.
SPARE = 200
#: The values of this many full columns may always join, up to `MOST_FIRST` sparse ones.
FEWEST, MOST_FIRST = 48, 1024
#: If this share of a working set came into use, the next may be this many times as large.
FILLED, SURGE = 0.8, 10


class WorkingSet(NamedTuple):
    """Entries of `x.ravel()`, in order. The intercepts are always among them."""

    members: Index
    #: Whether it has room for every entry that violates its optimality condition.
    complete: bool


def choose(
    problem: CentredProblem, pressure: Floats, near: float, lean: bool, last: int
) -> WorkingSet:
    """The support and the candidates under the most `pressure`, which this changes.

    Taking too few costs passes over X, and taking too many makes each step dear. A `lean` set
    is for a Gram matrix, so it takes no more of sparse columns than it would of full ones. The
    `last` set had so many members.
    """
    n, width = problem.summary.count, len(problem.scales)
    pressure[width - 1 :: width] = np.inf
    index = np.flatnonzero(pressure > near)
    values = pressure[index]
    held = int(np.count_nonzero(values == np.inf))
    density = max(problem.summary.size, 1) / (n * problem.n_features)
    capacity = max(min(FEWEST / density, MOST_FIRST), held * min(1 / density, 4))
    capacity = held + int(max(capacity, n / 2 * density) if n < width else capacity)
    if held > FILLED * last > 0 and 2 * held < n:  # the support is likely to be far larger
        capacity = max(capacity, SURGE * held)
    if lean:
        capacity = min(capacity, held + max(FEWEST, held // 3))
    if len(index) <= capacity:
        return WorkingSet(index, True)
    least = np.partition(values, -capacity)[
        -capacity
    ]  # a group's entries tie, and so stay together
    return WorkingSet(index[values >= least], bool(least <= 1))


@kernel
def first_violation(
    blocks: Blocks, alphas: Floats, xs: Floats, gradients: Floats, outside: Mask, work: Floats
) -> int:
    """The first of these points at which an entry outside the working set should move."""
    for a in range(len(alphas)):
        blocks.pressure(alphas[a], xs[a], gradients[a], work)
        violators = 0
        for e in range(len(work)):
            violators += outside[e] & (work[e] > 1 + 1e-12)
        if violators:
            return a
    return len(alphas)
