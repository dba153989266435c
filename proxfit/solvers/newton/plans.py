"""Which model is cheapest for a working set, by what the design says that its columns cost."""

import math
from typing import Any, NamedTuple

import numpy as np

from proxfit.arrays import Floats, Index
from proxfit.backends.views import Costs
from proxfit.penalties.blocks import L2, Blocks
from proxfit.solvers.newton import woodbury
from proxfit.solvers.newton.hessians import CALL, FACTOR_STEP, LARGEST_GRAM
from proxfit.solvers.newton.setbacks import PRODUCTS
from proxfit.solvers.newton.workspace import Workspace

#: Nanoseconds for the bookkeeping of a compiled step.
STEP = 3e3
#: A Hessian's sample has at least this many rows for each entry.
ROWS_PER_ENTRY = 10
#: It also costs at least this many evaluations: a smaller one would be renewed at every step.
SAMPLE_COST = 1.5
#: The steps that a solution takes: from a cold start, and on a path.
STEPS_FOR_FIT, STEPS_FOR_PATH = 8, 3
#: The Python around a step that is not compiled, in units of that around a product.
CALLS_PER_STEP = 10
#: So few entries get a matrix whatever it costs.
ALWAYS_GRAM = 100
#: Products that take all classes together beat descent once they take this many nanoseconds.
BLAS_PRODUCTS = 10 * CALL
#: So do any products with this many classes, as descent moves every intercept with each entry.
MANY_CLASSES = 16
#: Nanoseconds for a group's entry in a sweep of descent, beyond its column's products.
GROUP_ENTRY = 50.0
#: How much longer the models without a matrix take under a joint loss.
JOINT_SLOWER = 30
#: Nanoseconds for a number of a shared matrix in a sweep.
SWEEP_STEP = 0.15
#: The products that such a sweep may cost, where descent on the columns is the other choice.
MOST_PRODUCTS = 1.1


class Plan(NamedTuple):
    """How to solve on a working set."""

    #: "gram" for a matrix, "wide" for Woodbury's identity, or "iterative" for neither; or
    #: "screened" for matrices on working sets that a kernel chooses; or "shared" for one matrix
    #: that serves several responses.
    model: str
    #: Whether the penalty is at most a ridge, and whether it is blocks with no groups.
    smooth: bool
    lone: bool
    #: Whether a model without a matrix finds its face by coordinate descent, or by products alone.
    descends: bool
    #: Whether Woodbury's identity can serve, if only once conjugate gradients have proved slow.
    by_rows: bool
    #: The share of the rows in a Hessian, and the steps that one of all rows costs.
    share: float
    price: float
    #: The nanoseconds of an evaluation, and whether the Hessian is to stand in for them all.
    evaluation: float
    from_hessian: bool

    @property
    def use(self) -> str:
        """What the columns are to be held for, as `Storage.hold` takes it."""
        if self.model == "gram" or self.from_hessian:
            return "gram"
        return "descent" if self.descends else "gather" if self.by_rows else "products"


def plan(space: Workspace, penalty: Any, costs: Costs, index: Index, x: Floats) -> Plan:
    """The plan for the entries `index`, which have this penalty and these costs, from `x` on."""
    found = _cheapest(space, penalty, costs, len(index), int(np.count_nonzero(x[index])))
    if len(index) == space.size and space.screens(x):
        return found._replace(model="screened", descends=False, evaluation=0.0, from_hessian=False)
    if isinstance(penalty, Blocks) and _shares(space, index, costs, found):
        return found._replace(model="shared")
    return found


def _shares(space: Workspace, index: Index, costs: Costs, other: Plan) -> bool:
    """Whether these entries are of several responses, and a shared matrix beats the other plan."""
    if not (space.problem.loss.quadratic and space.classes > 1 and len(index) > ALWAYS_GRAM):
        return False
    columns = len(np.unique(index % space.width))
    if other.smooth or space.setbacks.shared or columns > LARGEST_GRAM:
        return False
    if not other.lone and (other.model != "iterative" or space.setbacks.iterative):
        return True  # any other factor would span all the responses
    return SWEEP_STEP * len(index) * columns < MOST_PRODUCTS * (costs.products + CALL)


def _cheapest(space: Workspace, penalty: Any, costs: Costs, m: int, support: int) -> Plan:
    """The best of the general models for `m` entries, `support` of them in use."""
    problem, path, blocks = space.problem, space.solves > 1, isinstance(penalty, Blocks)
    n, quadratic, local = problem.summary.count, problem.loss.quadratic, space.storage is not None
    smooth, lone = blocks and penalty.is_smooth(), blocks and not len(penalty.members)
    support = m if smooth else min(max(support, m // 4), m)
    evaluation = space.evaluation(costs)
    step = evaluation + 2 * m * m

    share = max(ROWS_PER_ENTRY * m / n, SAMPLE_COST * evaluation / costs.gram)
    exact = space.exact_pays(costs, m)
    if exact or not (local and problem.loss.rowwise) or share > 0.5:
        share = space.sampled_share() if m == space.size else 1.0
    steps = 1 if quadratic and share == 1 else STEPS_FOR_PATH if path else STEPS_FOR_FIT

    # The cost of one solution under each model.
    gram = wide = math.inf
    if m <= LARGEST_GRAM:
        renewals = 2 / min(space.solves, 8) if quadratic else 0.5 if path else 3
        factor_lasts = quadratic and path and m == space.size and not penalty.table[L2].any()
        factor = 0.0 if factor_lasts else FACTOR_STEP * support**3
        gram = renewals * share * costs.gram + steps * (step + factor / 2)
        gram += costs.arranging / min(space.solves, 8)
    if local and blocks and (support if lone else m) > 1.5 * n * space.classes:
        first = woodbury.cost(n, space.classes, support)
        later = (
            woodbury.cost(n, space.classes, 0) if smooth else first
        )  # a ridge keeps its products
        wide = first + steps * later + 3 * (1 + steps) * costs.products
    products = PRODUCTS.get(space.setbacks.iterative, costs.iterations)
    products = max(products * (1 if path else 2), space.setbacks.sweeps)
    iterative = products * costs.products + steps * evaluation
    if smooth:  # conjugate gradients are driven from Python
        iterative += (products + CALLS_PER_STEP * steps) * CALL
    by_blas = costs.together and costs.products > BLAS_PRODUCTS
    descends = not (smooth or by_blas or space.classes >= MANY_CLASSES)
    if descends:  # descent measures each entry against every class's intercept
        iterative += steps * (space.classes - 1) * (costs.products / 2 + 3 * m * space.classes)
    if descends and not lone:
        iterative += products * GROUP_ENTRY * m
    if problem.loss.joint and not smooth:  # there is no descent to find the support without one
        wide, iterative = JOINT_SLOWER * wide, JOINT_SLOWER * iterative
    preferred = problem.rows.remote or (share < 1 and not local)
    if not blocks or m <= ALWAYS_GRAM or (preferred and m <= LARGEST_GRAM):
        gram = 0.0
    elif not lone and space.setbacks.gram and wide < math.inf:
        gram = math.inf

    model = "gram"
    if gram > min(wide, iterative):
        model = "wide" if wide < 3 * iterative else "iterative"  # only the first cost is certain
    price = 0.0 if problem.rows.remote else costs.gram / (step + STEP)
    from_hessian = exact and model == "gram" and m == space.size and n > 4 * m
    from_hessian = from_hessian and local and space.may_round
    # A ridge needs no descent, but on small data it gains more from the compiled model that has it.
    descends = descends or (model == "wide" and (not smooth or costs.products < CALL))
    return Plan(
        model, smooth, lone, descends, wide < math.inf, share, price, evaluation, bool(from_hessian)
    )
