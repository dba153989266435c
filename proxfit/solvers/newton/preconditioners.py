"""Preconditioners: each multiplies by about the inverse of a face's matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from proxfit._utils.jit import kernel
from proxfit._utils.native import axpy, dot, fill
from proxfit.arrays import TINY, Floats, Index
from proxfit.penalties.blocks import Blocks
from proxfit.solvers.newton.faces import Face
from proxfit.solvers.newton.woodbury import Woodbury

Preconditioner = Callable[[Floats], Floats]
#: Under a ridge many eigenvalues are the ridge's own, and the whole diagonal would scatter them.
SMOOTH_SHARE = 0.15
#: Under this share of the largest curvature, another is rounding error.
SINGULAR = 1e-10


def cholesky(matrix: Floats, penalty: Any, face: Face) -> Preconditioner:
    """From the loss's Hessian on the face, which it overwrites."""
    mask = face.mask.copy()
    penalty.add_hessian(face.work, mask, matrix)
    diagonal = np.abs(matrix.diagonal()) + TINY
    for ridge in (1e-14, 1e-11, 1e-8, 1e-5, 1e-2, 1e9):
        np.fill_diagonal(matrix, diagonal * (1 + ridge))
        factor, failed = (
            lapack.dpotrf(matrix.T, lower=True, clean=False) if len(matrix) else (matrix, 0)
        )
        if not failed:
            break

    def precondition(residual: Floats) -> Floats:
        guess = np.zeros(len(residual))
        if len(factor):
            guess[mask] = lapack.dpotrs(factor, residual[mask], lower=True)[0]
        return guess

    return precondition


def wide(woodbury: Woodbury, penalty: Blocks, face: Face, diagonal: Floats) -> Preconditioner:
    """By Woodbury's identity."""
    woodbury.factor(penalty, face.mask, face.work, diagonal)

    def precondition(residual: Floats) -> Floats:
        woodbury.solve(penalty, residual, guess := np.empty(len(residual)))
        return guess

    return precondition


class Centring(NamedTuple):
    """What lets each entry move together with the intercepts that suit it."""

    #: Where each class begins among the entries. Its last entry is its intercept.
    starts: Index
    #: The columns' means under the rows' curvatures, and the inverse of the intercepts' Hessian.
    means: Floats
    inverse: Floats
    #: The share of the diagonal that acts on what coupled classes have in common. Damping adds it.
    common: float = 0.0

    @classmethod
    def of(cls, sub: Any) -> "Centring":
        """At a subproblem's last evaluation."""
        curvature, coupling, starts = sub.rows.curvature, sub.rows.coupling, sub.places.entries[0]
        mass = curvature.sum(axis=1) + TINY
        means = sub.weighted_sums() / mass.repeat(np.diff(starts))
        means[starts[1:] - 1] = 0.0
        if not coupling.size:
            return cls(starts, means, np.diag(1 / mass))
        corner = -(coupling @ coupling.T)
        np.fill_diagonal(corner, mass)
        common = float(corner.sum() / mass.sum())
        inverse = np.linalg.pinv(corner, SINGULAR, hermitian=True)
        return cls(starts, means, inverse, common * (common > SINGULAR))


NO_CENTRING = Centring(np.zeros(1, dtype=np.intp), np.empty(0), np.empty((0, 0)))


def jacobi(
    diagonal: Floats, penalty: Blocks, face: Face, centring: Centring, smooth: bool, coupled: bool
) -> Preconditioner:
    """From a diagonal for the loss, and the penalty's own Hessian."""
    share, sizes, ridge = SMOOTH_SHARE if smooth else 1.0, np.diff(centring.starts), face.work[1]
    inverse = face.mask / (share * diagonal + ridge)
    # A softmax ignores what a column's classes share, so only the ridge and damping act on that.
    alike = smooth and coupled and sizes.size and not np.ptp(sizes) and face.mask.all()
    ridge = ridge[: sizes[0] if alike else 0]
    if alike:
        ridge = ridge + centring.common * diagonal.reshape(len(sizes), -1).mean(axis=0)
    parts = inverse, face.work[2], ridge / (ridge**2 + TINY), np.empty((2, len(ridge)))
    centring, totals = centring._replace(inverse=centring.inverse / share), np.empty(len(sizes))

    def precondition(residual: Floats) -> Floats:
        _jacobi(*parts, penalty, centring, totals, residual, guess := np.empty(len(residual)))
        return guess

    return precondition


@kernel
def _jacobi(
    inverse: Floats,
    direction: Floats,
    shared: Floats,
    work: Floats,
    blocks: Blocks,
    centring: Centring,
    totals: Floats,
    residual: Floats,
    guess: Floats,
) -> None:
    """`shared` is the inverse for what the classes have in common, if that is taken apart."""
    (starts, means, corner, _), classes, width = centring, len(totals), len(shared)
    common, mean = work[0], work[1]
    fill(common, 0.0)
    for c in range(classes if width else 0):
        axpy(1 / classes, residual[starts[c] : starts[c + 1]], common)
    for e in range(0 if classes else len(guess)):
        guess[e] = inverse[e] * residual[e]
    for c in range(classes):
        own = slice(starts[c], starts[c + 1])
        out, given, factor, centre = guess[own], residual[own], inverse[own], means[own]
        rhs = totals[c] = given[-1] - (common[-1] if width else 0.0)
        for j in range(len(out)):
            out[j] = factor[j] * (given[j] - (common[j] if width else 0.0) - centre[j] * rhs)
    for g in range(len(blocks.starts) - 1):  # by the Sherman-Morrison formula
        group, along, square = blocks.members[blocks.starts[g] : blocks.starts[g + 1]], 0.0, 0.0
        for e in group:
            along += direction[e] * guess[e]
            square += inverse[e] * direction[e] ** 2
        for e in group:
            guess[e] += inverse[e] * direction[e] * along / max(1 - square, 1e-14)
    for j in range(width):
        mean[j] = common[j] * shared[j]
    for c in range(classes):
        own = slice(starts[c], starts[c + 1])
        guess[starts[c + 1] - 1] = dot(corner[c], totals) - dot(means[own], guess[own])
        axpy(-1 / classes, guess[own][:width], mean)
    for c in range(classes):
        axpy(1.0, mean, guess[starts[c] :])
