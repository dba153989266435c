"""Hessians for `semismooth`: each can descend, multiply, and solve on a face."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from proxfit.arrays import TINY, Floats, Index
from proxfit.backends.views import Costs
from proxfit.penalties.blocks import Blocks
from proxfit.problem import CentredProblem, reductions
from proxfit.solvers.newton import faces, preconditioners, woodbury
from proxfit.solvers.newton.descent import Descent
from proxfit.solvers.newton.faces import RESIDUAL, Face
from proxfit.solvers.newton.groups import BlockGram
from proxfit.solvers.newton.levelling import Shifts, level
from proxfit.solvers.newton.preconditioners import NO_CENTRING, Centring, Preconditioner

#: The most entries that get a matrix.
LARGEST_GRAM = 2048
#: Nanoseconds for a factorisation, for each cube of its size; and for a product's Python.
FACTOR_STEP, CALL = 0.012, 3e4
#: The products that conjugate gradients usually need, and the most that they get.
USUAL_PRODUCTS, MOST_PRODUCTS = 8, 200
#: Products give way once they have cost this many steps more than a matrix would have.
OVERSPENT = 2.0


class Hessian:
    """What the kinds share: conjugate gradients, and proximal steps where nothing is better."""

    diagonal: Floats
    #: The length of the last proximal step, in units of the diagonal's inverse.
    length = 1.0
    #: The products that a step with a matrix would cost, and those taken beyond that so far.
    allowance, products = math.inf, 0.0

    @property
    def overspent(self) -> bool:
        """Whether it should give way to a matrix."""
        return self.products > OVERSPENT * self.allowance

    def times(self, move: Floats, out: Floats) -> None:
        """Write the Hessian times a move."""
        raise NotImplementedError

    def _preconditioner(self, penalty: Any, face: Face) -> tuple[Preconditioner, int]:
        """One for this face, and how many products it may be given."""
        raise NotImplementedError

    def step(self, penalty: Any, face: Face, wanted: float, weights: Floats) -> int:
        """As `Wide.step`, to a residual of `wanted`. Returns the products that it took."""
        faces.begin_conjugate_gradients(face.work)
        (precondition, most), size = self._preconditioner(penalty, face), math.inf
        for products in range(1, most + 1):  # noqa: B007
            guess = precondition(face.work[RESIDUAL])
            size, left = faces.conjugate_step(self, penalty, face, guess, size, weights)
            if left <= wanted:
                break
        return products

    def descend(
        self, penalty: Any, alpha: float, u: Floats, slope: Floats, wanted: float, weights: Floats
    ) -> bool:
        """Move `u` and `slope` some way down. Returns whether that met `wanted`."""
        new, change = np.empty((2, len(u)))
        diagonal = penalty.usable(self.diagonal)
        for _ in range(3):
            for _ in range(30):
                metric = diagonal / self.length
                penalty.prox(alpha, metric * u - slope, metric, new)
                move = new - u
                self.times(move, change)
                if (excess := (move @ change) / (move @ (metric * move) + TINY)) <= 1.5:
                    break
                self.length /= min(excess, 10.0)
            u[:], slope[:], self.length = new, slope + change, min(1.3 * self.length, 1.0)
        return bool(penalty.violation(alpha, u, slope, weights) <= wanted)


def _positive(diagonal: Floats, scales: Floats) -> Floats:
    """A diagonal to divide by, even where a column's rows have no curvature left."""
    return np.maximum(diagonal, 1e-12 * (float((diagonal / scales**2).max()) or 1.0) * scales**2)


class Matrix(Hessian):
    """A `Gram` model's matrix."""

    def __init__(self, model: BlockGram, scales: Floats) -> None:
        self.model, self.H, self.scales = model, model.gram.H, scales
        self.price, self.learn = model.price, model.learn

    def renew(self, sub: Any, grade: float, exact: bool) -> None:
        self.model.renew(sub, grade, exact)
        self.diagonal = _positive(self.H.diagonal(), self.scales)

    def times(self, move: Floats, out: Floats) -> None:
        np.matmul(self.H, move, out)

    def descend(
        self, penalty: Any, alpha: float, u: Floats, slope: Floats, wanted: float, weights: Floats
    ) -> bool:
        if isinstance(penalty, Blocks):
            return self.model.descend(penalty, alpha, u, slope, wanted, weights)
        return super().descend(penalty, alpha, u, slope, wanted, weights)

    def _preconditioner(self, penalty: Any, face: Face) -> tuple[Preconditioner, int]:
        index = np.flatnonzero(face.mask)
        return preconditioners.cholesky(self.H.take(index, 0).take(index, 1), penalty, face), 4


class Policy(NamedTuple):
    """What a plan and its setbacks mean for `Products`."""

    #: Whether the penalty is at most a ridge, so that there is no face to find.
    smooth: bool
    #: Descent judges by its moves, and groups or close columns move little while far from done.
    trusts_descent: bool
    #: Whether every face is factored, with no try of a cheap preconditioner. A ridge gets that try.
    factors: bool
    #: Whether a matrix could take over, once it has `overspent`.
    may_give_way: bool


class Products(Hessian):
    """A subproblem's own Hessian at its last evaluation, known through products.

    A face is solved with a cheap preconditioner, until that has been found to cost more than
    factoring its matrix does.
    """

    def __init__(
        self,
        problem: CentredProblem,
        sub: Any,
        index: Index,
        costs: Callable[[Index], Costs],
        descent: Descent | None,
        shifts: Shifts,
        policy: Policy,
    ) -> None:
        self.problem, self.sub, self.index, self.costs = problem, sub, index, costs
        self.descent, self.shifts, self.policy, own = descent, shifts, policy, costs(index)
        self.product_cost = own.products + CALL
        if policy.may_give_way:
            with_matrix = own.gram + FACTOR_STEP * len(index) ** 3
            self.allowance = max(with_matrix / self.product_cost, 2 * USUAL_PRODUCTS)
        self.classes, columns = np.divmod(index, len(problem.scales))
        self.scales = problem.scales[columns]
        #: The products that the last solve with a cheap preconditioner took.
        self.usual = math.inf if policy.factors else USUAL_PRODUCTS
        self.woodbury: woodbury.Woodbury | None = None

    def price(self, grade: float) -> float:
        return 0.0

    def learn(self, move: Floats, change: Floats) -> None:
        pass

    def times(self, move: Floats, out: Floats) -> None:
        self.products += 1
        self.sub.times(move, out)

    def renew(self, sub: Any, grade: float, exact: bool) -> None:
        self.centring = NO_CENTRING
        if not self.overspent:
            self.products = max(self.products - self.allowance, 0.0)
        if self.descent is not None:
            self.descent.measure()
            diagonal = self.descent.diagonal
        elif sub.rows is not None:
            # Each column's own rows say little more than all rows do, and would cost a pass.
            diagonal = sub.rows.curvature.sum(axis=1)[self.classes] * self.scales**2
        else:
            _, squares, mass = self.problem.sum(reductions.diagonal, *self._where())
            diagonal = np.append(squares, mass)[self.index % len(self.problem.scales)]
        self.diagonal = _positive(diagonal, self.scales)

    def _where(self) -> tuple[Floats, float]:
        """The whole `x` and the damping of the last evaluation."""
        x = np.zeros((*self.problem.coef_shape[:-1], len(self.problem.scales)))
        x.ravel()[self.index], damping = self.sub.last
        return x, damping

    def descend(
        self, penalty: Any, alpha: float, u: Floats, slope: Floats, wanted: float, weights: Floats
    ) -> bool:
        if self.policy.smooth:
            return False
        if self.descent is None:
            super().descend(penalty, alpha, u, slope, wanted, weights)
        else:
            start, change = u.copy(), np.empty(len(u))
            done = self.descent.minimise(penalty, alpha, u, u, slope, wanted, weights)
            if done and self.policy.trusts_descent:
                return True
            self.times(u - start, change)
            slope += change
        if len(self.shifts.members):
            level(penalty.table, self.shifts, u)
        return self.overspent or bool(penalty.violation(alpha, u, slope, weights) <= wanted)

    def step(self, penalty: Any, face: Face, wanted: float, weights: Floats) -> int:
        products = super().step(penalty, face, wanted, weights)
        if self.cheap:
            self.usual = products * (1 + (products >= self.most))
        return products

    def _preconditioner(self, penalty: Any, face: Face) -> tuple[Preconditioner, int]:
        size, rows = int(np.count_nonzero(face.mask)), self.sub.rows
        primal = dual = math.inf
        if size <= LARGEST_GRAM:
            primal = 3 * self.costs(self.index[face.mask]).gram + FACTOR_STEP * size**3 + 20 * CALL
        if rows is not None and hasattr(rows.X, "gather"):
            dual = woodbury.cost(self.problem.summary.count, len(rows.curvature), size)
        affordable = min(primal, dual) / self.product_cost
        self.cheap = 2 * self.usual < affordable or affordable == math.inf
        self.most = int(min(affordable, MOST_PRODUCTS)) + 1
        if self.cheap:
            if self.centring is NO_CENTRING and rows is not None and self.problem.fit_intercept:
                self.centring = Centring.of(self.sub)
            how = self.centring, self.policy.smooth, self.problem.loss.defines("coupling")
            return preconditioners.jacobi(self.diagonal, penalty, face, *how), self.most
        self.products += affordable
        if dual < primal:
            groups = len(penalty.starts) - 1
            self.woodbury = self.woodbury or woodbury.new_woodbury(
                rows, self.sub.places.entries, groups
            )
            most = MOST_PRODUCTS if self.problem.loss.joint else 8  # it lacks the rows' coupling
            return preconditioners.wide(self.woodbury, penalty, face, self.diagonal), most
        x, damping = self._where()
        (matrix,) = self.problem.sum(reductions.gram, x, self.index[face.mask], damping)
        return preconditioners.cholesky(np.array(matrix), penalty, face), 8
