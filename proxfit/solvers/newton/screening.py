"""Working sets inside one kernel, for a dense X so small that Python would cost more than a pass.

To the engine this is a model of all the entries. For each alpha it solves on a working set, checks
the others with one product, and chooses again if any of them should move.
"""

import math
from typing import NamedTuple

import numpy as np

from proxfit._utils.jit import inlined, kernel
from proxfit._utils.native import fill
from proxfit._utils.records import separate
from proxfit.arrays import TINY, Floats, Index, Mask
from proxfit.backends.column_views import DenseColumns, new_columns
from proxfit.backends.views import Entries
from proxfit.penalties.blocks import Blocks
from proxfit.problem import CentredProblem
from proxfit.problem.fused import Fused, Sampling, new_sampling
from proxfit.solvers.newton import method, working_set
from proxfit.solvers.newton.gram import (
    ALWAYS_FACTORED,
    CONSTANT,
    SIGNS,
    THRIFTY,
    Gram,
    new_gram,
)
from proxfit.solvers.newton.method import (
    CRAWLS,
    GRADIENT,
    PATIENCE,
    REGRET,
    SLOPE,
    TARGET,
    Evaluation,
    Goal,
    Solutions,
    X,
)
from proxfit.solvers.newton.subproblems import Compact, Places
from proxfit.solvers.newton.working_set import MOST_SCREENED, NEAR, ROUGH, Shape

#: The steps that a Hessian costs for each row of X, where a step's time goes to its matrix.
PRICE = 0.006
#: The rows of `Screen.numbers` after the penalty's table: three units, then the method's `work`.
SIZES, SCALES, WEIGHTS, WORK, ROWS = 5, 6, 7, 8, 15


class Screen(NamedTuple):
    """Memory for a working set of up to `MOST_SCREENED` entries, each with a copy of its column."""

    shape: Shape
    #: For all the entries: those chosen, in order; whether each is left out; and `select`'s memory.
    chosen: Index
    outside: Mask
    pressure: Floats
    #: The copies, with coefficients and a gradient for them.
    columns: Floats
    W: Floats
    G: Floats
    #: Where each class begins; each entry's slot and place; and the intercepts, in one row.
    starts: Index
    places: Index
    shifts: Index
    #: Flat room for `ROWS` rows of a number for each entry.
    numbers: Floats
    gram: Gram
    sampling: Sampling
    rows: Index
    ones: Floats


def new_screen(problem: CentredProblem, exact: bool) -> Screen:
    """For the entries of this problem. If `exact`, each step gets a new Hessian and factor."""
    n, classes, most = problem.summary.count, math.prod(problem.coef_shape[:-1]), MOST_SCREENED
    size, ones = classes * len(problem.scales), np.ones(max(n, most))
    (W, G), sweeps = np.zeros((2, classes, most + 1)), SIGNS if exact else THRIFTY
    return Screen(
        Shape.of(problem), np.empty(size, np.intp), np.empty(size, bool), np.empty((2, size)),
        new_columns(most, n), W, G, np.zeros(classes + 1, np.intp), np.empty((2, most), np.intp),
        np.empty((1, classes), np.intp), np.empty(ROWS * most),
        new_gram(most, 1.0, 0.0 if exact else PRICE * n, problem.loss.quadratic, sweeps),
        new_sampling(ones[:1], n, ones[:most]), np.arange(n), ones,
    )  # fmt: skip


class Part(NamedTuple):
    """What `method.solve` takes, for the working set."""

    sub: Compact
    model: Gram
    penalty: Blocks
    goal: Goal
    work: Floats


@kernel
def follow(
    whole: Compact,
    screen: Screen,
    blocks: Blocks,
    goal: Goal,
    work: Floats,
    state: Floats,
    here: Evaluation,
    run: Solutions,
    first: int,
    log: Floats,
) -> int:
    """As `method.follow`. It reports a crawl once the support outgrows its memory."""
    x, gradient, index, m, complete = work[X], work[GRADIENT], screen.chosen, 0, True
    for row in range(first, len(run.alphas)):
        alpha, steps, idle, content = run.alphas[row], 0, 0, False
        predicted = method.predict(run, row, work[TARGET], work[SLOPE])
        expected = work[SLOPE] if predicted else gradient
        stale = m == 0 or _violated(screen, blocks, alpha, x, expected)
        while True:
            if stale:
                m, complete = _choose(whole, screen, blocks, goal, alpha, x, expected, m)
                state[REGRET] = math.inf
            sub, model, penalty, aim, own = _part(whole, screen, blocks, goal, m, complete)
            for k in (X, GRADIENT, TARGET, SLOPE):
                for a in range(m):
                    own[k, a] = work[k, index[a]]
            here, more, content = method.solve(
                sub, model, penalty, alpha, aim, own, state, here, predicted, log[steps:]
            )
            support = _widen(whole, index[:m], own, work)
            stale = _violated(screen, blocks, alpha, x, gradient)
            steps, idle, predicted, expected = steps + more, idle + (more == 0), False, gradient
            if support > MOST_SCREENED - working_set.FEWEST or idle >= PATIENCE:
                state[CRAWLS] = PATIENCE
            stopped = steps >= len(log) or state[CRAWLS] >= PATIENCE
            if stopped or (not stale and (complete or content)):
                break
            complete = True
        method.store(run, row, work, here, steps, content and not stale)
        whole.keep(row - first)
        if stopped:
            return row + 1
    return len(run.alphas)


@inlined
def _violated(screen: Screen, blocks: Blocks, alpha: float, x: Floats, gradient: Floats) -> bool:
    return working_set.violated(blocks, alpha, x, gradient, screen.outside, screen.pressure[0])


@separate
def _choose(
    whole: Compact,
    screen: Screen,
    blocks: Blocks,
    goal: Goal,
    alpha: float,
    x: Floats,
    gradient: Floats,
    last: int,
) -> tuple[int, bool]:
    """Fill the screen for a new working set. Returns its size, and whether it has all violators."""
    shape, pressure, index, starts = screen.shape, screen.pressure, screen.chosen, screen.starts
    blocks.pressure(alpha, x, gradient, pressure[0])
    for e in range(len(x)):
        screen.outside[e] = True
        # At an alpha of 0 every pressure is infinite, and the support must still come first.
        pressure[0, e] = math.inf if x[e] else min(pressure[0, e], 1 / TINY)
    m, complete = working_set.select(shape, NEAR, False, last, MOST_SCREENED, pressure, index)
    table, (slots, places) = screen.numbers[: WORK * m].reshape(WORK, m), screen.places
    for a in range(m):
        e, c = index[a], index[a] // shape.width
        screen.outside[e], places[a] = False, e - c * shape.width
        for k in range(SIZES):
            table[k, a] = blocks.table[k, e]
        table[SIZES, a], table[SCALES, a] = whole.places.sizes[e], goal.scales[e]
        table[WEIGHTS, a] = goal.weights[e]
        screen.sampling.memory.weights[a] = math.sqrt(goal.weights[e])
        starts[c + 1], screen.shifts[0, c] = a + 1, a
    for c in range(len(starts) - 1):
        columns, out = places[starts[c] : starts[c + 1] - 1], screen.columns[starts[c] :]
        whole.rows.X.gather(columns, screen.ones, screen.rows, screen.ones, out)
        for a in range(starts[c], starts[c + 1]):
            slots[a] = a if a < starts[c + 1] - 1 else MOST_SCREENED
            places[a] = c * (MOST_SCREENED + 1) + slots[a]
    screen.gram.state[CONSTANT] = 0.0
    return m, complete


@inlined
def _part(
    whole: Compact, screen: Screen, blocks: Blocks, goal: Goal, m: int, complete: bool
) -> Part:
    """The first `m` entries' share of the screen."""
    table, n, gram = screen.numbers[: ROWS * m].reshape(ROWS, m), len(screen.rows), screen.gram
    entries = Entries(screen.starts, screen.places[0, :m])
    rows = Fused(DenseColumns(screen.columns, n, entries, False), 0, n, n, *whole.rows[4:])
    places = Places(entries, screen.places[1, :m], table[SIZES], whole.places.fit_intercept)
    model = Gram(
        gram.H.reshape(-1)[: m * m].reshape(m, m),
        gram.R.reshape(-1)[: m * m].reshape(m, m),
        gram.face[:m], gram.work.reshape(-1)[: 5 * m].reshape(5, m),
        gram.state, 1.0, gram.cost, gram.quadratic,
        gram.sweeps if m > ALWAYS_FACTORED else min(gram.sweeps, SIGNS),
    )  # fmt: skip
    units = table[SCALES], table[WEIGHTS], screen.shifts[: len(goal.shifts)]
    aim = Goal(*(goal[:3] + (ROUGH * (1 - complete),) + goal[4:-3] + units))
    sub = Compact(rows, whole.loss, places, screen.W, screen.G, whole.kept, screen.sampling)
    return Part(sub, model, Blocks(table[:SIZES], blocks.starts, blocks.members), aim, table[WORK:])


@separate
def _widen(whole: Compact, index: Index, own: Floats, work: Floats) -> int:
    """Bring the iterate up to date on all the entries, and return the size of its support."""
    rows, gradient, support = whole.rows, work[GRADIENT], 0
    fill(gradient, 0.0)
    rows.X.add_transposed(
        rows.residual, 0, rows.stop, gradient.reshape(whole.G.shape), rows.scratch
    )
    for a in range(len(index)):
        work[X, index[a]], gradient[index[a]] = own[X, a], own[GRADIENT, a]
        support += own[X, a] != 0
    return support
