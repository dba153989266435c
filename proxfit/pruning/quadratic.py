"""A quadratic model of the loss in some splits' coefficients, in blocks of whole trees."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky

from proxfit._utils.jit import kernel
from proxfit.arrays import TINY, Floats, Index, Mask
from proxfit.pruning.regions import Regions

#: A block has about this many splits at most, which keeps the time linear.
BLOCK = 300


class Block(NamedTuple):
    """Splits that add to the same outputs, with the bias minimised out."""

    splits: Index
    #: The first of those outputs.
    output: int
    #: Only the upper triangle holds.
    hessian: Floats
    gradient: Floats
    #: The bias's own curvature, and the share of that in each split's minor child.
    curvature: float
    share: Floats

    def only(self, kept: Mask) -> "Block":
        """The block of the splits that are `kept`."""
        own = kept[self.splits]
        return self._replace(
            splits=self.splits[own],
            hessian=self.hessian[own][:, own],
            gradient=self.gradient[own],
            share=self.share[own],
        )

    def factor(self, ridge: float) -> Floats:
        """The lower Cholesky factor of the Hessian with a ridge, stored by columns."""
        matrix = np.array(self.hessian.T, order="F")
        matrix[np.diag_indices(len(matrix))] += ridge
        return np.asarray(cholesky(matrix, lower=True, overwrite_a=True, check_finite=False))


def quadratic_model(regions: Regions, kept: Mask, derivatives: Floats) -> list[Block]:
    """The blocks of the `kept` splits, from `Task.derivatives`."""
    found, everything = [], np.flatnonzero(kept)
    for output in np.unique(regions.output[everything]):
        splits = everything[regions.output[everything] == output]
        tree, count = regions.tree[splits], -(-len(splits) // BLOCK)
        block = np.searchsorted(tree, tree) * count // len(splits)
        for number in np.unique(block):
            found.append(_block(regions, splits[block == number], output, derivatives[output]))
    return found


def _block(regions: Regions, splits: Index, output: int, derivatives: Floats) -> Block:
    size, total = len(splits), np.ones(len(derivatives)) @ derivatives
    hessian, gradient = np.zeros((size, size)), np.zeros((size, len(total) - 1))
    _moments(*regions.by_rows(splits), derivatives, hessian, gradient)
    mass, curvature = hessian.diagonal().copy(), total[-1] + TINY
    share = mass / curvature
    hessian -= np.outer(share, mass)
    return Block(splits, output, hessian, gradient - np.outer(share, total[:-1]), curvature, share)


@kernel
def _moments(
    starts: Index, columns: NDArray[Any], derivatives: Floats, hessian: Floats, gradient: Floats
) -> None:
    """The gradient and the Hessian's upper triangle, for a design of zeros and ones."""
    for i in range(len(derivatives)):
        ones, curvature = columns[starts[i] : starts[i + 1]], derivatives[i, -1]
        for a in range(len(ones)):
            row = hessian[ones[a]]
            for column in ones[a:]:
                row[column] += curvature
            for k in range(gradient.shape[1]):
                gradient[ones[a], k] += derivatives[i, k]
