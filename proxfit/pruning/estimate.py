"""Quick values for the splits, for the search to go by.

This is L-BFGS on all outputs at once. It starts from the Hessian that chose the splits, so a few
passes over the rows are enough, and least squares in one block takes one step.
"""

import numpy as np
from scipy.linalg.blas import dtrsv

from proxfit.arrays import Floats
from proxfit.pruning.quadratic import Block
from proxfit.pruning.task import Setting, Task, Values

MOST_STEPS = 30
#: Under a link the curvature changes by a factor of e for each unit of score, so no step moves a
#: score by more than this.
LONGEST_MOVE = 8.0
#: A step must gain this share of what its slope promises, and is halved at most so many times.
ARMIJO, HALVINGS = 0.1, 20


class Estimate:
    """The objective for some blocks' splits. A point is their coefficients and then the bias."""

    def __init__(self, task: Task, blocks: list[Block], setting: Setting) -> None:
        self.task, self.targets, self.ridge = task, task.targets(setting), task.ridge(setting)
        self.blocks = [block for block in blocks if len(block.splits)]
        self.factors = [block.factor(self.ridge) for block in self.blocks]
        self.splits = np.concatenate([np.empty(0, np.intp), *(b.splits for b in self.blocks)])
        self.nodes, self.count = task.regions.minor[self.splits], len(self.splits)

    def improve(self, start: Values, tol: float) -> Values:
        """Descend until the next step would gain less than `tol` of what has been gained."""
        point = np.vstack([start.coef[self.splits], start.bias.reshape(-1, start.coef.shape[1])])
        pairs: list[tuple[Floats, Floats]] = []
        z = self._scores(point)
        value, in_scores = self._value(point, z)
        first, gradient = value, self._gradient(point, in_scores)
        for _ in range(MOST_STEPS):
            step = self._direction(gradient, pairs)
            if (slope := np.vdot(gradient, step)) >= -2 * tol * (first - value):
                break
            move, length = self._scores(step), 1.0
            if self.task.link in ("logit", "log"):
                length = LONGEST_MOVE / max(move.max(), -move.min(), LONGEST_MOVE)
            for _ in range(HALVINGS):
                trial = point + length * step, z + length * move
                lower, in_scores = self._value(*trial)
                if lower < value + ARMIJO * length * slope:
                    break
                length /= 2
            else:
                break  # the gain is lost in rounding
            (point, z), value, old = trial, lower, gradient
            gradient = self._gradient(point, in_scores)
            if np.vdot(gradient - old, step) > 0:
                pairs.append((length * step, gradient - old))
        coef = np.zeros(start.coef.shape)
        coef[self.splits] = point[: self.count]
        return Values(coef, point[self.count :].ravel(), z)

    def _scores(self, point: Floats) -> Floats:
        return self.task.regions.scores(
            self.nodes, point[: self.count], point[self.count :].ravel()
        )

    def _value(self, point: Floats, z: Floats) -> tuple[float, Floats]:
        loss, in_scores = self.task.loss_and_gradient(z, self.targets)
        return loss + self.ridge * float((point[: self.count] ** 2).sum()) / 2, in_scores

    def _gradient(self, point: Floats, in_scores: Floats) -> Floats:
        in_coef = self.task.regions.totals(self.nodes, in_scores) + self.ridge * point[: self.count]
        return np.vstack([in_coef, in_scores.sum(axis=0).reshape(-1, point.shape[1])])

    def _direction(self, gradient: Floats, pairs: list[tuple[Floats, Floats]]) -> Floats:
        """The two-loop recursion, over pairs of a step and its change of the gradient."""
        if not pairs:
            return self._precondition(-gradient)
        step, change = pairs[-1]
        curvature = np.vdot(step, change)
        along = np.vdot(step, gradient) / curvature
        rest = self._direction(gradient - along * change, pairs[:-1])
        return rest - (along + np.vdot(change, rest) / curvature) * step

    def _precondition(self, vector: Floats) -> Floats:
        """Solve with each block's Hessian. An output without splits has a typical curvature."""
        solved, first = np.empty(vector.shape), 0
        in_bias, bias = vector[self.count :], solved[self.count :]
        curvature = np.full(len(bias), self.task.weight.sum() * self.task.ridge(Setting(1.0, 0.0)))
        for block in self.blocks:
            curvature[block.output] = block.curvature
        bias[:] = in_bias / curvature[:, None]
        for block, factor in zip(self.blocks, self.factors, strict=True):
            own = slice(first, first := first + len(block.splits))
            centred = vector[own] - np.outer(block.share, in_bias[block.output])
            for k, column in enumerate(centred.T):  # LAPACK's solver is slow for one column
                solved[own, k] = dtrsv(factor, dtrsv(factor, column, lower=1), lower=1, trans=1)
            bias[block.output] -= block.share @ solved[own]
        return solved
