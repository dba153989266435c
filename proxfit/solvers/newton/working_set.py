"""The entries of `x` that Newton steps may move: the support, and those most likely to join it."""

import math
from typing import NamedTuple

import numpy as np

from proxfit._utils.jit import internal, kernel
from proxfit.arrays import Floats, Index, Mask
from proxfit.penalties.blocks import Blocks
from proxfit.problem import CentredProblem

#: A zero is a candidate once its gradient is this share of its threshold.
NEAR = 0.85
#: Where the path is expected to go, it may fall short by a margin: at least, and at most.
MARGIN, WIDEST_MARGIN = 0.06, 0.6
#: The alphas in a run on a working set: at first, in a short one, and at most.
FIRST_RUN, SHORT_RUN, LONGEST_RUN = 12, 4, 16
#: On more entries, an alpha that is solved in vain costs more than a new working set.
DEAR = 400
#: So many unused candidates cost too little to be worth a new working set.
SPARE = 200
#: The values of this many full columns may always join, up to `MOST_FIRST` sparse ones.
FEWEST, MOST_FIRST = 48, 1024
#: If this share of a working set came into use, the next may be this many times as large.
FILLED, SURGE = 0.8, 10
#: While the working set is known to lack violators, steps stop at this share of the violation.
ROUGH = 0.1
#: One that a single fit chose far from its solution may well lack some, so they stop at this share.
DOUBTFUL = 0.005
#: The most members of a set that `screening` holds.
MOST_SCREENED = 320


class WorkingSet(NamedTuple):
    """Entries of `x.ravel()`, in order. The intercepts are always among them."""

    members: Index
    #: Whether it has room for every entry that violates its optimality condition.
    complete: bool


class Reach(NamedTuple):
    """How far ahead a path's next working set looks, in alphas and in pressure."""

    length: int = FIRST_RUN
    margin: float = MARGIN

    def after(self, finished: int, tried: int, size: int) -> "Reach":
        """Once a set of this size has served only the `finished` ones of a run's alphas."""
        if finished == tried:
            return Reach(min(3 * self.length // 2, LONGEST_RUN), max(0.8 * self.margin, MARGIN))
        length = max(finished + 1, 2) if size > DEAR else max(finished + 3, SHORT_RUN)
        margin = self.margin * (2 if 2 * finished <= tried else 1)
        return Reach(min(length, LONGEST_RUN), min(margin, WIDEST_MARGIN))


class Shape(NamedTuple):
    """X's rows, its columns with the intercept's, and the share of its values that it stores."""

    n: int
    width: int
    density: float

    @classmethod
    def of(cls, problem: CentredProblem) -> "Shape":
        """That of a problem."""
        n, p = problem.summary.count, problem.n_features
        return cls(n, p + 1, max(problem.summary.size, 1) / (n * p))


def choose(
    problem: CentredProblem, pressure: Floats, near: float, lean: bool, last: int
) -> WorkingSet:
    """`select`, with no limit but its own."""
    index = np.empty(pressure.shape[1], dtype=np.intp)
    count, complete = select(Shape.of(problem), near, lean, last, len(index), pressure, index)
    return WorkingSet(index[:count].copy(), complete)


@kernel
def select(
    shape: Shape, near: float, lean: bool, last: int, most: int, memory: Floats, out: Index
) -> tuple[int, bool]:
    """Write the support and the candidates under the most pressure, which is in `memory[0]`.

    Taking too few costs passes over X, and taking too many makes each step dear. A `lean` set
    is for a Gram matrix, so it takes no more of sparse columns than it would of full ones. The
    `last` set had so many members. Returns how many there are, and whether all violators are in.
    """
    (n, width, density), pressure, values, count, held = shape, memory[0], memory[1], 0, 0
    for e in range(width - 1, len(pressure), width):
        pressure[e] = math.inf
    for e in range(len(pressure)):
        out[count], values[count] = e, pressure[e]
        count, held = count + (pressure[e] > near), held + (pressure[e] == math.inf)
    room = max(min(FEWEST / density, MOST_FIRST), held * min(1 / density, 4))
    capacity = held + int(max(room, n / 2 * density) if n < width else room)
    if held > FILLED * last > 0 and 2 * held < n:  # the support is likely to be far larger
        capacity = max(capacity, SURGE * held)
    capacity = min(capacity, held + max(FEWEST, held // 3) if lean else most, most)
    if count <= capacity:
        return count, True
    # A group's entries tie, and so stay together.
    least, kept, spare = _largest(values[:count], capacity), 0, most - capacity
    for k in range(capacity):
        spare += values[k] == least
    for e in out[:count]:
        out[kept] = e
        kept += pressure[e] > least or (pressure[e] == least and spare > 0)
        spare -= pressure[e] == least
    return kept, least <= 1


@internal
def _largest(values: Floats, count: int) -> float:
    """Move the `count` largest values to the front, by quickselect, and return their least."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, a, b = values[(low + high) // 2], low, high
        while a <= b:
            while values[a] > pivot:
                a += 1
            while values[b] < pivot:
                b -= 1
            if a <= b:
                values[a], values[b] = values[b], values[a]
                a, b = a + 1, b - 1
        low, high = a if b < count - 1 else low, b if count - 1 < a else high
    return values[count - 1]


@kernel
def violated(
    blocks: Blocks, alpha: float, x: Floats, gradient: Floats, outside: Mask, work: Floats
) -> bool:
    """Whether an entry outside the working set should move."""
    blocks.pressure(alpha, x, gradient, work)
    violators = 0
    for e in range(len(work)):
        violators += outside[e] & (work[e] > 1 + 1e-12)
    return violators > 0


@kernel
def first_violation(
    blocks: Blocks, alphas: Floats, xs: Floats, gradients: Floats, outside: Mask, work: Floats
) -> int:
    """The first of these points at which one should."""
    for a in range(len(alphas)):
        if violated(blocks, alphas[a], xs[a], gradients[a], outside, work):
            return a
    return len(alphas)
