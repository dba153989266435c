"""Minimises a model plus any penalty that has a prox and is smooth on its non-zero entries.

A few sweeps of descent find those entries, the *face*, and a Newton step settles them. If that step
runs into many kinks, as it does when the model is badly conditioned, the semismooth Newton
augmented Lagrangian method takes over. It works on the dual, which has none.
"""

from functools import partial
from typing import Any

import numpy as np

from proxfit.arrays import TINY, Floats
from proxfit.solvers.newton.faces import CHANGE, DAMPING, MOVE, RHS, new_face, settle

#: Newton steps on the dual, before the best point so far will have to do.
DUAL_STEPS = 60
#: The proximal term's share of the Hessian's diagonal: at first, and at least.
FIRST_SHARE, LEAST_SHARE = 0.1, 1e-12


class Semismooth:
    """A model for `method`, around a Hessian from `hessians`."""

    def __init__(self, hessian: Any, size: int) -> None:
        self.hessian, self.face = hessian, new_face(size)
        self.price, self.renew, self.learn = hessian.price, hessian.renew, hessian.learn

    def minimise(
        self,
        penalty: Any,
        alpha: float,
        x: Floats,
        u: Floats,
        slope: Floats,
        wanted: float,
        weights: Floats,
    ) -> bool:
        """As `Gram.minimise`. It counts as done unless another model would be the cheaper."""
        task = penalty, alpha, u, slope, wanted, weights
        if not settle(self.hessian, *task, self.face, True, DAMPING):
            self._on_the_dual(*task)
        return not self.hessian.overspent

    def _on_the_dual(
        self, penalty: Any, alpha: float, u: Floats, slope: Floats, wanted: float, weights: Floats
    ) -> None:
        """Proximal point steps from `centre`, each found by Newton's method on its dual.

        The dual point is the model's gradient `s` at `v`. Its primal point `p` is a prox, and the
        two agree at the solution. `u` ends as the best `p`.
        """
        hessian, start, start_slope = self.hessian, u.copy(), slope.copy()
        centre, v, s, least, share, steps = u.copy(), u.copy(), slope.copy(), 0.0, FIRST_SHARE, 0
        (mask, work), apart = self.face, np.empty(len(u))

        def primal(s: Floats) -> Floats:
            p = np.empty(len(s))
            penalty.prox(alpha, metric * centre - s, metric, p)
            return p

        def dual_slope(move: Floats, change: Floats, length: float) -> float:
            return float(change @ (primal(s + length * change) - v - length * move))

        for _ in range(DUAL_STEPS):
            metric = penalty.usable(share * hessian.diagonal)
            p = primal(s)
            hessian.times(p - v, apart)
            value = (p - start) @ (start_slope + s + apart) / 2 + penalty.change(alpha, start, p)
            solved = penalty.violation(alpha, p, s + apart, weights) <= wanted
            if value < least or solved:
                least, u[:] = value, p
            if solved or (hessian.overspent and least < 0):
                return
            gap = (p - v) @ apart
            if gap <= 0.3 * (metric * (p - centre)) @ (p - centre):
                share = max(share / (30 if steps <= 1 else 10 if steps <= 3 else 3), LEAST_SHARE)
                centre, steps = p, 0
                continue
            penalty.derivatives(alpha, p, mask, work)
            work[1] += metric
            work[RHS] = -apart * mask
            hessian.step(penalty, self.face, 1e-3 * (weights @ work[RHS] ** 2), weights)
            move, change = work[MOVE] + p - v, work[CHANGE] + apart
            length = _root(partial(dual_slope, move, change), change @ (p - v))
            if not length > 0:
                return
            v, s, steps = v + length * move, s + length * change, steps + 1


def _root(slope: Any, first: float) -> float:
    """About where a falling `slope`, which is `first` at 0, crosses zero; at most 1."""
    low, high, at_low, at_high = 0.0, 1.0, first, slope(1.0)
    if not first > 0 or at_high > -0.3 * first:
        return float(first > 0)
    for _ in range(30):
        # Interpolation alone would creep along a slope that has a kink.
        length = low + (high - low) * min(max(at_low / (at_low - at_high + TINY), 0.25), 0.9)
        if abs(here := slope(length)) < 0.1 * first:
            return length
        low, at_low, high, at_high = (
            (length, here, high, at_high) if here > 0 else (low, at_low, length, here)
        )
    return low
