"""The subproblem of a joint loss, such as Cox's, whose Hessian couples the rows."""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import internal
from proxfit._utils.native import fill
from proxfit._utils.records import record
from proxfit.arrays import Floats, Index
from proxfit.backends import Block
from proxfit.backends.views import Costs, symmetrise
from proxfit.losses.compiled import Interpreted
from proxfit.losses.joint import Expansion, damped
from proxfit.problem import fused, reductions
from proxfit.problem.fused import Fused
from proxfit.problem.point import SHRINK
from proxfit.solvers.newton.method import Evaluation
from proxfit.solvers.newton.subproblems import Kept, Places, Shared, collect, keep_rows, scatter

#: Nanoseconds for a row's way through the loss's Hessian, and for the Python around a product.
ROW, CALL = 15.0, 4e4
#: Up to this many entries, a Hessian that is taken a column at a time keeps up with BLAS.
MOST_COMPILED = 96


@record
class CompactJoint(NamedTuple):
    """`Joint` inside a kernel, for a loss that has a compiled form."""

    rows: Fused
    loss: Any
    places: Places
    W: Floats
    G: Floats
    kept: Kept
    #: Two rows of scores; and in an array, the last evaluation's damping.
    moves: Floats
    damping: Floats

    @internal
    def evaluate(self, x: Floats, gradient: Floats, damping: float) -> Evaluation:
        scatter(self.places.flat, x, self.W, self.G)
        fused.evaluate(self.rows, self.loss, self.W, self.G, 0.0)
        self.rows.totals[fused.SHRINK_RATE] = self.loss.shrinking(SHRINK) / SHRINK
        self.damping[0] = damping
        return collect(self.places, x, self.G, self.rows.totals, gradient)

    @internal
    def times(self, move: Floats, out: Floats) -> None:
        rows, own, coupled, flat = self.rows, self.moves[:1], self.moves[1:], self.places.flat
        scatter(flat, move, self.W, self.G)
        rows.X.multiply(self.W, 0, rows.stop, own, rows.scratch)
        self.loss.couple(own, coupled)
        for i in range(rows.stop):
            diagonal = damped(self.loss.rows[2, i], self.loss.rows[1, i], self.damping[0])
            own[0, i] = rows.weight[i] * (diagonal * own[0, i] - coupled[0, i])
        rows.X.add_transposed(own, 0, rows.stop, self.G, rows.scratch)
        for e in range(len(out)):
            out[e] = self.G[0, flat[e]]

    @internal
    def hessian(self, H: Floats, share: float, rough: bool) -> None:
        for e in range(len(H)):
            fill(H[e], 0.0)
            H[e, e] = 1.0
            self.times(H[e], H[e])
            fill(H[e, :e], 0.0)
        symmetrise(H)

    def keep(self, row: int) -> None:
        keep_rows(self.kept, row, self.rows.residual, self.G)


class Joint(Shared):
    """It uses the whole Hessian. The diagonal alone needs ever more steps as a fit improves."""

    def __init__(self, block: Block, index: Index, *rest: Any) -> None:
        super().__init__(*rest)
        self.block, self.index, self._moves = block, index, np.empty((1, self.formulas.n))
        few = len(index) <= MOST_COMPILED and not self.held.complete
        self.compiles = few and not isinstance(self.formulas.loss, Interpreted)

    def compact(self, size: int) -> CompactJoint:
        parts = self.rows, self.formulas.loss, self.places, self.W, self._Gs[0], self.kept
        return CompactJoint(*parts, np.empty((2, self.formulas.n)), np.zeros(1))

    @property
    def _expansion(self) -> Expansion:
        return self.formulas.loss.expansion  # type: ignore[union-attr]

    def evaluate(self, x: Floats, gradient: Floats, damping: float) -> Evaluation:
        here = super().evaluate(x, gradient, 0.0)
        self.last, rate = (self.last[0], damping), self._expansion.shrinking(SHRINK) / SHRINK
        return here._replace(sums=here.sums._replace(shrink_rate=rate))

    def hessian(self, H: Floats, share: float, rough: bool) -> None:
        matrix = reductions.joint_weights(self._expansion, self.last[1])
        H[:] = reductions.joint_gram(self.block, matrix, self.index)

    def times(self, move: Floats, out: Floats) -> None:
        matrix, moves = reductions.joint_weights(self._expansion, self.last[1]), self._moves

        def add(rows: Fused, G: Floats) -> None:
            rows.X.multiply(self.W, 0, rows.stop, moves, rows.scratch)
            moves[0] = self.block.weight * reductions.apply(matrix, moves[0])
            rows.X.add_transposed(moves, 0, rows.stop, G, rows.scratch)

        self._each(add, move).take(self.places.flat, out=out, mode="clip")


def joint_costs(costs: Costs, n: int, m: int) -> Costs:
    """What `m` entries cost under a joint loss, whose Hessian is taken on dense columns."""
    gram = n * m * (0.06 * m + ROW) + 4 * CALL
    return costs._replace(products=costs.products + ROW * n + CALL, gram=gram)
