"""Cuts a path into pieces for several threads, where one fit has too little work to share."""

import numpy as np

from proxfit._utils.threads import threads
from proxfit.arrays import Floats
from proxfit.certificate.gap import why_uncertified
from proxfit.losses.compiled import compiled
from proxfit.problem import Problem

#: A piece needs this many alphas to repay its cold start.
FEWEST_ALPHAS = 10
#: With fewer scores and fewer products than these, the time goes to Python, which threads take in
#: turns. Groups take this many times the work.
FEWEST_SCORES, FEWEST_PRODUCTS, GROUP_WORK = 2000, 5e5, 4
#: On dense columns so few products will do, as `screening` needs no Python.
FEWEST_DENSE = 1e5
#: With more values, a fit shares out its rows, and needs no second copy of its columns.
MOST_VALUES = 2**23
#: The cost of the k-th alpha grows about as k to this power: on tall data, where most columns are
#: soon in use; on wide data; and on wide data that is mostly zeros.
TALL, WIDE, WIDE_AND_EMPTY = 0.2, 0.9, 2.0


def of(problem: Problem, alphas: Floats) -> list[Floats]:
    """Consecutive pieces of about equal cost."""
    summary, loss = problem.summary, problem.loss
    tall, scores = summary.count > 4 * problem.n_features, summary.count * (summary.classes or 1)
    grouped = problem.blocks is not None and len(problem.blocks.members) > 0
    products = summary.size * (summary.classes or 1) * (GROUP_WORK if grouped else 1)
    dense = summary.size == summary.count * problem.n_features
    small = scores < FEWEST_SCORES and products < (FEWEST_DENSE if dense else FEWEST_PRODUCTS)
    if small or summary.size > MOST_VALUES or (tall and loss.quadratic):  # one Hessian serves all
        return [alphas]
    # Only a proven answer is the same from any start, and a user's code may not suit threads.
    if not problem.rows.on_host or compiled(loss) is None or why_uncertified(problem):
        return [alphas]
    empty = 4 * summary.size < summary.count * problem.n_features
    power = TALL if tall else WIDE_AND_EMPTY if empty else WIDE
    with threads:
        most = threads.count()
    for count in range(most, 1, -1):
        cuts = (len(alphas) * (np.arange(1, count) / count) ** (1 / (1 + power))).astype(int)
        if len(alphas) - cuts[-1] >= FEWEST_ALPHAS:  # the last piece is the shortest
            return np.split(alphas, cuts)
    return [alphas]
