"""The final values of the kept splits, as ridge problems on the engine."""

import numpy as np

from proxfit.arrays import TINY, Floats, Mask
from proxfit.penalties import ElasticNet
from proxfit.problem import Problem
from proxfit.pruning.task import Setting, Task, Values, inverse_link
from proxfit.solvers import ProxGrad, solve

#: From so close a start, a few gradient steps cost less than one Newton step, and compile sooner.
SOLVER = ProxGrad(newton=True)
#: The duality gap to reach, relative to the error on the labels. Under so weak a ridge it far
#: overstates the excess, and a closer fit predicts no better.
TOL = 0.1
#: Sweeps over a softmax's classes end at this many, or when the scores' mean squared change is less
#: than this share of the tolerance.
SWEEPS, SETTLED = 6, 0.2


def refit(task: Task, kept: Mask, setting: Setting, start: Values, tol: float = TOL) -> Values:
    """Fit the outputs one at a time, from a `start` that has only `kept` splits.

    Given the other classes' scores, the softmax's loss in one class is the logistic loss with an
    offset. So each tree's leaves serve one class, and sweeps over them approach the joint
    optimum. Other losses need only one.
    """
    regions, width, coupled = task.regions, task.regions.trees.width, task.coupled
    coef, bias, z = start.coef.copy(), start.bias.copy(), start.z.copy(order="F")
    penalty = ElasticNet(task.ridge(setting) / task.weight.sum(), 0.0)
    targets, parts = task.targets(setting), []
    relative = tol * _leeway(task, targets, z)
    for first in range(0, len(bias), width):
        splits = np.flatnonzero(kept & (regions.output == first))
        parts += [(splits, regions.design(splits))] * width
    for _ in range(SWEEPS if coupled else 1):
        top, before = z.max(axis=1), z.copy(order="F")
        odds = np.exp(z - top[:, None])
        for k, (splits, design) in enumerate(parts):
            odds[:, k] = 0.0
            offset = -top - np.log(odds.sum(axis=1) + TINY) if coupled else None
            X = design if len(splits) else np.zeros((len(z), 1))
            problem = Problem(X, targets[:, k], task.loss, penalty, task.weight, offset)
            old = coef[splits, k % width] if len(splits) else np.zeros(1)
            result = solve(problem, SOLVER, tol=relative, start=(old, bias[k]))
            coef[splits, k % width], bias[k] = result.coef[: len(splits)], result.intercept
            z[:, k] = design @ coef[splits, k % width] + bias[k]
            if coupled:
                odds[:, k] = np.exp(z[:, k] - top)
        if np.mean((z - before) ** 2) < SETTLED * tol:
            break
    return Values(coef, bias, z)


def _leeway(task: Task, targets: Floats, z: Floats) -> float:
    """How many times the error on the labels exceeds that on the targets, from 1 to `1 / TOL`.

    The engine's gap is relative to the latter, which a large model can bring close to 0.
    """
    mean = inverse_link(task.link, z)
    labels, blend = ((task.weight @ (mean - y) ** 2).sum() for y in (task.labels, targets))
    return float(np.clip(labels / (blend + TINY), 1, 1 / TOL))
