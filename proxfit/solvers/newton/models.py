"""Builds the model that a plan asks for, in its compiled form where there is one."""

from typing import Any, NamedTuple

from proxfit.arrays import Floats, Index
from proxfit.penalties.blocks import Blocks
from proxfit.solvers.newton.descent import new_descent
from proxfit.solvers.newton.faces import Wide, new_face
from proxfit.solvers.newton.gram import ALWAYS_FACTORED, FILLING, SIGNS, THRIFTY, new_gram
from proxfit.solvers.newton.groups import new_block_gram
from proxfit.solvers.newton.hessians import (
    FACTOR_STEP,
    LARGEST_GRAM,
    Matrix,
    Policy,
    Products,
)
from proxfit.solvers.newton.levelling import NO_SHIFTS
from proxfit.solvers.newton.plans import Plan
from proxfit.solvers.newton.responses import new_shared_gram
from proxfit.solvers.newton.screening import new_screen
from proxfit.solvers.newton.semismooth import Semismooth
from proxfit.solvers.newton.setbacks import EXHAUSTED
from proxfit.solvers.newton.signed import new_signed
from proxfit.solvers.newton.subproblems import Compact, Shared
from proxfit.solvers.newton.woodbury import new_woodbury
from proxfit.solvers.newton.workspace import Workspace

#: A larger matrix returns to Python at each step, so that Ctrl-C is heard.
LARGEST_COMPILED = 512
#: Any matrix is always factored if this many factors cost under an evaluation.
FACTORS = 10
#: Descent alone may sweep for as long as the factor that would take over takes, within these
#: limits. It has fewer sweeps when Newton steps come between.
SWEEPS, MOST_SWEEPS, SWEEPS_BETWEEN = 25, 400, 6


class Model(NamedTuple):
    """A model for `method`, and if kernels can run all of that, the subproblem in their form."""

    model: Any
    compiled: bool = False
    compact: Compact | None = None


def build(
    space: Workspace, plan: Plan, sub: Any, penalty: Any, index: Index, scales: Floats
) -> Model:
    """The model of the subproblem `sub`, which is on the entries `index`."""
    blocks, m, setbacks = isinstance(penalty, Blocks), len(index), space.setbacks.of(plan.model)
    compiles = blocks and isinstance(sub, Shared) and sub.compiles
    if plan.model == "screened":
        return Model(new_screen(space.problem, space.needs_exact_steps(m)), True, sub.compact(1))
    if plan.model == "shared":
        shared = new_shared_gram(space.problem, penalty, index)
        small = m * len(shared.H) <= LARGEST_COMPILED**2
        return Model(shared, True, sub.compact(1)) if compiles and small else Model(shared)
    if plan.model == "gram":
        return _with_matrix(space, plan, sub, blocks, compiles, scales)
    wide, descent = plan.model == "wide", None
    shifts = NO_SHIFTS if plan.smooth or not blocks else space.free_shifts(index)
    if (
        blocks
        and sub.rows is not None
        and not space.problem.loss.joint
        and hasattr(sub.rows.X, "span")
        and (wide or plan.descends)
    ):
        compiles = compiles and not setbacks
        rank = min(m, LARGEST_GRAM, space.problem.summary.count * space.classes)
        affordable = int(FACTOR_STEP * rank**3 / plan.evaluation)
        alone = min(max(affordable, SWEEPS), MOST_SWEEPS)
        sweeps = SWEEPS_BETWEEN if not compiles else 1 if wide else alone
        descent = new_descent(space.problem, sub.rows, sub.places.entries, sweeps, shifts)
        if compiles and wide:
            inverse = new_woodbury(sub.rows, sub.places.entries, len(penalty.starts) - 1)
            compact = sub.compact(1)
            return Model(Wide(compact, descent, inverse, new_face(m)), True, compact)
        if compiles:
            return Model(descent, True, sub.compact(1))
    may_give_way = m <= LARGEST_GRAM and not (wide or plan.smooth or setbacks == EXHAUSTED)
    policy = Policy(plan.smooth, plan.lone and not setbacks, wide and not plan.smooth, may_give_way)
    hessian = Products(space.problem, sub, index, space.costs, descent, shifts, policy)
    return Model(Semismooth(hessian, m))


def _with_matrix(
    space: Workspace, plan: Plan, sub: Any, blocks: bool, compiles: bool, scales: Floats
) -> Model:
    loss, m = space.problem.loss, len(scales)
    small = m <= LARGEST_COMPILED
    dear = m > ALWAYS_FACTORED and FACTORS * FACTOR_STEP * m**3 > plan.evaluation
    price, sweeps = plan.price, THRIFTY if dear else SIGNS
    if space.needs_exact_steps(m):
        price, sweeps = 0.0, FILLING
    gram = new_gram(m, plan.share, price, loss.quadratic, sweeps)
    if not plan.lone and (space.setbacks.gram or not blocks):
        return Model(Semismooth(Matrix(new_block_gram(gram), scales), m))
    model: Any = gram if plan.lone else new_block_gram(gram)
    if plan.lone and small and not loss.convex and isinstance(sub, Shared):
        model = new_signed(gram, scales, sub.rows.curvature.size)
        sub.allow_negative_curvature()
    if plan.from_hessian:
        return Model(model, small)
    return Model(model, True, sub.compact(m)) if compiles and small else Model(model)
