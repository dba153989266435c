"""Newton steps for several responses, from matrices of one response's size.

The face's matrix is `B - U U^T`, where `B` has a block for each response and `U` a column for each
group. Its inverse is `B^-1 + B^-1 U (I - U^T B^-1 U)^-1 U^T B^-1`. Under groups across the
responses all the blocks are equal, so one factor serves them all.
"""

from typing import NamedTuple

import numpy as np

from proxfit._utils.jit import internal
from proxfit._utils.native import cholesky, copy, fill, invert, solve_lower, solve_upper
from proxfit._utils.records import record, separate
from proxfit.arrays import TINY, Floats, Index
from proxfit.penalties.blocks import Blocks
from proxfit.solvers.newton.faces import MOVE, RHS, Face
from proxfit.solvers.newton.groups import RIDGE
from proxfit.solvers.newton.hessians import LARGEST_GRAM
from proxfit.solvers.newton.pivoting import gather


@record
class ResponseFaces(NamedTuple):
    """The memory for such steps."""

    #: The Hessian among the columns, each entry's place in it, and where each response begins.
    H: Floats
    places: Index
    starts: Index
    #: The block that was factored last: its entries, their places, its factor and its inverse.
    entries: Index
    columns: Index
    R: Floats
    inverse: Floats
    #: Each entry's group among those on the face, or -1; and the matrix in the identity.
    labels: Index
    system: Floats
    #: A vector on a block, and one on the groups.
    work: Floats

    @internal
    def solve(self, penalty: Blocks, face: Face) -> None:
        """Write the move that solves the face's system."""
        rhs, move, direction = face.work[RHS], face.work[MOVE], face.work[2]
        groups, labels, size = _number_groups(self, penalty, face), self.labels, 0
        own, along = self.work[0], self.work[1]
        fill(move, 0.0)
        fill(along, 0.0)
        for again in range(2 if groups else 1):
            for k in range(len(self.starts) - 1):
                size = _block(self, face, k, size, groups > 0 and not again)
                entries = self.entries[:size]
                for a, e in enumerate(entries):
                    grouped = again and labels[e] >= 0
                    own[a] = rhs[e] + (direction[e] * along[labels[e]] if grouped else 0.0)
                solve_lower(self.R, size, own)
                solve_upper(self.R, size, own)
                for a, e in enumerate(entries):
                    move[e] = own[a]
                    if labels[e] >= 0 and not again:
                        along[labels[e]] += direction[e] * own[a]
                        _take_from_system(self, direction, a, size)
            # Without the groups' term, the move is still downhill: it minimises an upper bound.
            if again or not groups or not cholesky(self.system, groups):
                return
            solve_lower(self.system, groups, along)
            solve_upper(self.system, groups, along)


@internal
def _number_groups(memory: ResponseFaces, penalty: Blocks, face: Face) -> int:
    """Label the groups on the face, as far as there is room, and make `system` the identity."""
    count = 0
    for g in range(len(penalty.starts) - 1):
        used = False
        for e in penalty.members[penalty.starts[g] : penalty.starts[g + 1]]:
            memory.labels[e] = count if face.mask[e] and count < len(memory.system) else -1
            used |= memory.labels[e] >= 0
        count += used
    for a in range(count):
        fill(memory.system[a, :count], 0.0)
        memory.system[a, a] = 1 + RIDGE
    return count


@separate
def _block(memory: ResponseFaces, face: Face, k: int, last: int, inverted: bool) -> int:
    """Factor response k's block, unless it equals the `last`, of that size. Returns its size."""
    H, places, starts, entries, columns, R, inverse = memory[:7]
    diagonal, size, same = face.work[1], 0, True
    for e in range(starts[k], starts[k + 1]):
        if face.mask[e]:
            f = entries[size] if size < last else e
            same &= places[e] == places[f] and diagonal[e] == diagonal[f]
            entries[size], columns[size], size = e, places[e], size + 1
    if same and size == last:
        return size
    ridge = RIDGE
    while ridge < 1:
        gather(H, columns[:size], ridge, R)
        for a in range(size):
            R[a, a] += diagonal[entries[a]] + TINY
        if cholesky(R, size):
            break
        ridge *= 100
    if inverted:
        for a in range(size):
            copy(R[a, a:size], inverse[a, a:])
        invert(inverse, size)
    return size


@internal
def _take_from_system(memory: ResponseFaces, direction: Floats, a: int, size: int) -> None:
    """Subtract a row of the block's part of `U^T B^-1 U`, in the upper triangle."""
    entries, labels, row = memory.entries, memory.labels, memory.inverse[a]
    g, factor = labels[entries[a]], direction[entries[a]]
    for b in range(np.uint64(a), np.uint64(size)):
        f = np.uint64(entries[b])
        if labels[f] >= 0:
            term = factor * row[b] * direction[f] * (2.0 if labels[f] == g and b != a else 1.0)
            memory.system[np.uint64(min(g, labels[f])), np.uint64(max(g, labels[f]))] -= term


def new_response_faces(H: Floats, places: Index, starts: Index, groups: int) -> ResponseFaces:
    """For entries at these `places` of `H`."""
    size, groups = int(np.diff(starts).max()), min(groups, LARGEST_GRAM)
    (R, inverse), labels = np.empty((2, size, size)), np.full(len(places), -1)
    system, work = np.empty((groups, groups)), np.empty((2, max(size, groups)))
    entries, columns = np.empty((2, size), np.intp)
    return ResponseFaces(H, places, starts, entries, columns, R, inverse, labels, system, work)
