"""The ridge problem that gives a set of splits their values.

Each split has one coefficient, which is added to the score of the rows in its smaller child. The
ridge therefore draws a child towards its parent, and a small child most.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from proxfit.arrays import Floats
from proxfit.losses import Loss
from proxfit.pruning.regions import Regions

#: Every target moves this far towards the mean target, so that a score that the rows would send
#: to infinity stays finite.
SMOOTHING = 1e-6


def inverse_link(link: str, z: Floats) -> Floats:
    """The mean target at the scores `z`, of shape (rows, outputs)."""
    if link == "logit":
        return np.asarray(expit(z) if z.shape[1] == 1 else softmax(z, axis=1))
    return np.exp(z) if link == "log" else z


class Setting(NamedTuple):
    """How strongly a refit is held back."""

    #: In rows: a child with this many moves half as far as it would like.
    ridge: float
    #: The share of the whole ensemble's prediction in the targets.
    blend: float


class Values(NamedTuple):
    """A row of `coef` for each node, and the scores that they give with the bias."""

    coef: Floats
    bias: Floats
    z: Floats


@dataclass(frozen=True)
class Task:
    """What is to be fitted. Scores and targets have shape (rows, outputs), stored by columns."""

    regions: Regions
    labels: Floats
    #: The whole ensemble's prediction.
    teacher: Floats
    weight: Floats
    #: The loss of one output. Under the softmax it is that of one class against the others.
    loss: Loss

    @property
    def link(self) -> str:
        """The link of the trees."""
        return self.regions.trees.link

    @property
    def coupled(self) -> bool:
        """Whether the outputs go through a softmax."""
        return self.link == "logit" and self.labels.shape[1] > 1

    def targets(self, setting: Setting) -> Floats:
        """The blend of the labels and the teacher."""
        targets = self.labels + setting.blend * (self.teacher - self.labels)
        if self.link in ("logit", "log"):
            targets += SMOOTHING * (self.teacher.mean(axis=0) - targets)
        return targets

    def ridge(self, setting: Setting) -> float:
        """The ridge beside the summed loss: its rows times a row's curvature."""
        mean = self.teacher.mean(keepdims=True)
        z = np.log(mean) if self.link == "log" else 0 * mean
        return setting.ridge * float(self.loss.curvature(z, mean).item())

    def constant(self) -> Values:
        """The best model without any split."""
        trees = self.regions.trees
        bias = np.average(self.targets(Setting(0.0, 0.5)), axis=0, weights=self.weight)
        if self.link == "logit" and len(bias) == 1:
            bias = np.log(bias) - np.log1p(-bias)
        elif self.link in ("logit", "log"):
            bias = np.log(bias)
        z = np.tile(bias[:, None], len(self.weight)).T
        return Values(np.zeros(trees.value.shape), bias, z)

    def loss_and_gradient(self, z: Floats, targets: Floats) -> tuple[float, Floats]:
        """The summed loss at the scores `z`, and its gradient in them."""
        if self.coupled:
            z = z - z.max(axis=1, keepdims=True)
            gradient = np.exp(z)
            total = gradient.sum(axis=1)
            losses = np.log(total) - np.einsum("nk,nk->n", targets, z)
            gradient /= total[:, None]
            gradient -= targets
        else:
            losses = self.loss.value(z, targets).sum(axis=1)
            gradient = self.loss.gradient(z, targets)
        return float(self.weight @ losses), gradient * self.weight[:, None]

    def derivatives(self, z: Floats, setting: Setting) -> Floats:
        """For each output that trees start at and each row: the gradients, then the curvature."""
        targets, width = self.targets(setting), self.regions.trees.width
        if self.link == "logit":
            mean = inverse_link(self.link, z)
            gradient, curvature = mean - targets, mean * (1 - mean)
        else:
            gradient, curvature = self.loss.gradient(z, targets), self.loss.curvature(z, targets)
        both = np.empty((z.shape[1] // width, len(z), width + 1))
        both[..., :-1] = (gradient.T * self.weight).reshape(-1, width, len(z)).swapaxes(1, 2)
        both[..., -1] = curvature.T[::width] * self.weight
        return both
