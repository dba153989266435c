"""Newton steps on the *face*: the entries in which the penalty is smooth."""

from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import generic, internal, kernel
from proxfit._utils.native import axpy, copy, dot, fill
from proxfit._utils.records import record, separate
from proxfit.arrays import Floats, Mask
from proxfit.penalties.blocks import Blocks
from proxfit.solvers.newton.descent import Descent
from proxfit.solvers.newton.woodbury import Woodbury

#: Rounds of descent and a Newton step for one model, and how often such a step may be halved.
ROUNDS, HALVINGS = 12, 3
#: Descent is skipped while under this share of the squared violation lies off the face.
OFF_FACE = 0.01
#: The first damping for a face whose matrix may be singular. `Woodbury` makes sure that it is not.
DAMPING = 0.005
#: The rows of `Face.work`, after the three of `Blocks.derivatives`.
RHS, MOVE, CHANGE, NEW = range(3, 7)
#: Those of conjugate gradients. `OWN` is the product with the loss's Hessian alone.
RESIDUAL, DIRECTION, OWN, PRODUCT = range(7, 11)


class Face(NamedTuple):
    """Which entries are on the face, the penalty's derivatives there, and a step's vectors."""

    mask: Mask
    work: Floats


def new_face(size: int) -> Face:
    """The memory for a working set of this size."""
    return Face(np.zeros(size, dtype=bool), np.empty((PRODUCT + 1, size)))


@separate
def settle(
    hessian: Any,
    penalty: Any,
    alpha: float,
    u: Floats,
    slope: Floats,
    wanted: float,
    weights: Floats,
    face: Face,
    wrong_face: bool,
    damping: float,
) -> bool:
    """Alternate descent, which finds the face, with Newton steps on it, while those go well.

    It moves `u` and `slope` as `Gram.minimise` does, and returns the same. It begins with descent
    if `u` may be on the `wrong_face`. The `damping` of `Blocks.damp` rises with each halved step.
    """
    mask, work = face
    rhs, move, change, new = work[RHS], work[MOVE], work[CHANGE], work[NEW]
    for _ in range(ROUNDS):
        if wrong_face and hessian.descend(penalty, alpha, u, slope, wanted, weights):
            return True
        penalty.derivatives(alpha, u, mask, work)
        right_hand_side(slope, mask, work)
        penalty.damp(alpha, damping, rhs, work)
        hessian.step(penalty, face, wanted / 4, weights)
        promise = dot(rhs, move)
        for tries in range(HALVINGS + 1):
            copy(u, new)
            axpy(1.0, move, new)
            stopped = penalty.project(alpha, u, new)
            copy(new, rhs)  # the move as it was rounded, which near the solution matters
            axpy(-1.0, u, rhs)
            if stopped or tries:
                hessian.times(rhs, change)
            rise = dot(rhs, slope) + dot(rhs, change) / 2 + penalty.change(alpha, u, new)
            if rise <= -0.1 * promise:
                break
            if tries == HALVINGS:
                return False
            axpy(-0.5, move, move)
            promise, damping = promise / 2, min(10 * max(damping, DAMPING), 1.0)
        copy(new, u)
        axpy(1.0, change, slope)
        left = penalty.violation(alpha, u, slope, weights)
        if left <= wanted:
            return True
        wrong_face = (
            tries > 0 or off_face(penalty, alpha, u, slope, weights, face) > OFF_FACE * left
        )
    return False


@generic
def off_face(
    penalty: Any, alpha: float, u: Floats, slope: Floats, weights: Floats, face: Face
) -> float:
    """The part of the squared violation that lies off the face."""
    _off_face(weights, face.mask, face.work[NEW])
    return float(penalty.violation(alpha, u, slope, face.work[NEW]))


@kernel
def _off_face(weights: Floats, mask: Mask, out: Floats) -> None:
    for e in range(len(mask)):
        out[e] = 0.0 if mask[e] else weights[e]


@kernel
def right_hand_side(slope: Floats, mask: Mask, work: Floats) -> None:
    """Write that of the face's Newton system, from the loss's `slope`."""
    for e in range(len(mask)):
        work[RHS, e] = -(slope[e] + work[0, e]) if mask[e] else 0.0


@kernel
def begin_conjugate_gradients(work: Floats) -> None:
    """Start on the face's system from a move of zero."""
    copy(work[RHS], work[RESIDUAL])
    for row in (MOVE, CHANGE, DIRECTION):
        fill(work[row], 0.0)


@generic
def conjugate_step(
    hessian: Any, penalty: Any, face: Face, guess: Floats, last: float, weights: Floats
) -> tuple[float, float]:
    """One step, given the preconditioned residual `guess` and the `last` size, at first infinite.

    Returns the new size, and the squared residual or else 0 if there is no way down.
    """
    mask, work = face
    size = _turn(guess, last, work)
    hessian.times(work[DIRECTION], work[OWN])
    _on_face(work[OWN], mask, work[PRODUCT])
    penalty.add_hessian_times(work, work[DIRECTION], work[PRODUCT])
    return size, _advance(size, weights, work)


@kernel
def _turn(guess: Floats, last: float, work: Floats) -> float:
    size, direction = dot(work[RESIDUAL], guess), work[DIRECTION]
    for e in range(len(guess)):
        direction[e] = guess[e] + size / last * direction[e]
    return size


@kernel
def _on_face(values: Floats, mask: Mask, out: Floats) -> None:
    for e in range(len(mask)):
        out[e] = values[e] * mask[e]


@kernel
def _advance(size: float, weights: Floats, work: Floats) -> float:
    curvature, residual, square = dot(work[DIRECTION], work[PRODUCT]), work[RESIDUAL], 0.0
    if curvature > 0 < size:
        axpy(size / curvature, work[DIRECTION], work[MOVE])
        axpy(size / curvature, work[OWN], work[CHANGE])
        axpy(-size / curvature, work[PRODUCT], residual)
        for e in range(len(residual)):
            square += weights[e] * residual[e] ** 2
    return square


@record
class Wide(NamedTuple):
    """A model for more entries than scores: a few sweeps of descent, and Woodbury's identity."""

    sub: Any
    descent: Descent
    woodbury: Woodbury
    face: Face

    def price(self, grade: float) -> float:
        return 0.0

    def renew(self, sub: Any, grade: float, exact: bool) -> None:
        self.descent.measure()

    def learn(self, move: Floats, change: Floats) -> None:
        pass

    @internal
    def minimise(
        self,
        penalty: Blocks,
        alpha: float,
        x: Floats,
        u: Floats,
        slope: Floats,
        wanted: float,
        weights: Floats,
    ) -> bool:
        return settle(self, penalty, alpha, u, slope, wanted, weights, self.face, True, 0.0)

    def descend(
        self,
        penalty: Blocks,
        alpha: float,
        u: Floats,
        slope: Floats,
        wanted: float,
        weights: Floats,
    ) -> bool:
        move, change = self.face.work[MOVE], self.face.work[CHANGE]
        copy(u, move)
        self.descent.minimise(penalty, alpha, u, u, slope, 0.0, weights)
        axpy(-1.0, u, move)
        self.sub.times(move, change)
        axpy(-1.0, change, slope)
        return penalty.violation(alpha, u, slope, weights) <= wanted

    def step(self, penalty: Blocks, face: Face, wanted: float, weights: Floats) -> None:
        """Write the move that solves the face's system, and the Hessian times that move."""
        self.woodbury.factor(penalty, face.mask, face.work, self.descent.diagonal)
        self.woodbury.solve(penalty, face.work[RHS], face.work[MOVE])
        self.sub.times(face.work[MOVE], face.work[CHANGE])

    def times(self, move: Floats, out: Floats) -> None:
        self.sub.times(move, out)
