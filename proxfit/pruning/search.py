"""The best few members under a quadratic loss: continuation, swaps and an exact refit.

All of it works on an M by M Gram matrix, so its cost does not depend on the rows.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from proxfit.arrays import Floats, Index, Mask
from proxfit.penalties import Simplex
from proxfit.problem import Problem
from proxfit.solvers import ProxGrad, new_run
from proxfit.solvers.driver import drive

#: The least curvature, relative to the mean. It keeps twin members solvable.
FLOOR = 1e-10


@dataclass(frozen=True)
class Limits:
    """At most `count` members, whose `sizes` add up to at most `total`."""

    count: int
    sizes: Floats
    total: float = math.inf

    def allows(self, support: Index) -> bool:
        """Whether these members are within the budget."""
        return len(support) <= self.count and self.sizes[support].sum() <= self.total


class Choice(NamedTuple):
    """Some members with their best weights."""

    support: Index
    weights: Floats
    value: float


class Selector:
    """Minimises `w . gram w / 2 + slope . w` on the simplex, for any number of budgets."""

    def __init__(self, gram: Floats, slope: Floats | float = 0.0) -> None:
        # Measured from the members' mean, which changes only a constant on the simplex, the large
        # eigenvalue that they all share is gone.
        mean = gram.mean(axis=0)
        values, vectors = np.linalg.eigh(gram - mean[:, None] - (mean - mean.mean()))
        slope = mean + slope - np.min(mean + slope)
        #: The unit of `Choice.value`.
        self.unit = float(max(np.abs(values).mean(), 1e-6 * slope.max())) or 1.0
        # An out-of-bag estimate can also have negative curvature, which is noise.
        self.root = (vectors * np.sqrt(np.maximum(values / self.unit, FLOOR))).T
        self.gram, self.slope = self.root.T @ self.root, slope / self.unit
        self.everyone = np.arange(len(gram))
        self.convex = self._solve(self.everyone, np.full(len(gram), 1 / len(gram)), 1e-7, 1000)

    def select(self, count: int, sizes: Floats | None = None, total: float = math.inf) -> Choice:
        """The best choice found of at most `count` members, of a `total` size that one fits."""
        budget = Limits(count, np.zeros(len(self.gram)) if sizes is None else sizes, total)
        starts = [self._continuation(budget), *self._small_starts(budget)]
        anyone = np.ones(len(self.gram), dtype=bool)
        best = min((self._descend(self._score(s), budget, anyone) for s in starts), key=_value)
        # Single swaps cannot leave a local optimum. Banning a member for a while can.
        for member in best.support[np.argsort(best.weights)][:16]:
            if len(rest := best.support[best.support != member]):
                without = self._descend(self._score(rest), budget, self.everyone != member)
                best = min(best, self._descend(without, budget, anyone), key=_value)
        order = np.argsort(best.support)
        support = best.support[order]
        weights = self._solve(support, best.weights[order], 1e-12, 1000)
        return Choice(support[weights > 0], weights[weights > 0], best.value)

    def priced(self, price: float) -> Choice:
        """The best choice found when each member adds `price` to the objective."""

        def total(choice: Choice) -> float:
            return choice.value * self.unit + price * len(choice.support)

        count, best = 1, self.select(1)
        while len(best.support) == count:
            count = math.ceil(1.2 * count)
            if total(more := self.select(count)) >= total(best):
                break
            best = more
        return best

    def _solve(
        self, support: Index, start: Floats, tol: float, budget: int, k: int | None = None
    ) -> Floats:
        """Proximal gradient on the small least-squares problem that has the same objective."""
        X = math.sqrt(len(self.root)) * self.root[:, support]
        penalty = Simplex(self.slope[support], k=k)
        problem = Problem(X, np.zeros(len(X)), "squared", penalty, fit_intercept=False)
        return drive(ProxGrad(), new_run(problem, tol, (start, 0.0)), budget)[0].coef

    def _continuation(self, budget: Limits) -> Index:
        """From the convex solution, tighten a limit on the count until the budget is met."""
        support = np.flatnonzero(self.convex)
        weights = self.convex[support]
        while not budget.allows(support) and len(support) > 1:
            k = int(0.75 * len(support))
            k = max(k, budget.count) if len(support) > budget.count else k
            weights = self._solve(support, weights, 1e-3, 20, k)
            support, weights = support[weights > 0], weights[weights > 0]
        return support if budget.allows(support) else budget.sizes.argmin(0, keepdims=True)

    def _small_starts(self, budget: Limits) -> list[Index]:
        """The best single member; under a size limit, also various numbers of the smallest."""
        alone = np.where(budget.sizes <= budget.total, self._alone(), math.inf)
        starts = [alone.argmin(0, keepdims=True)]
        if np.sort(budget.sizes)[-budget.count :].sum() > budget.total:
            order = np.argsort(budget.sizes, kind="stable")[: budget.count]
            most = np.count_nonzero(np.cumsum(budget.sizes[order]) <= budget.total)
            starts += [
                order[:k] for k in np.unique(np.linspace(most, most / 2 + 0.5, 6, dtype=int))
            ]
        return starts

    def _alone(self) -> Floats:
        return self.gram.diagonal() / 2 + self.slope

    def _bordered(self, support: Index) -> Floats:
        """The matrix of the optimality conditions; its last row makes the weights add up to 1."""
        matrix = np.ones((len(support) + 1, len(support) + 1))
        matrix[:-1, :-1], matrix[-1, -1] = self.gram[np.ix_(support, support)], 0.0
        return matrix

    def _score(self, support: Index) -> Choice:
        """The weights in closed form, after dropping any member that would get a negative one."""
        while True:
            matrix, slope = self._bordered(support), self.slope[support]
            w = np.linalg.solve(matrix, np.append(-slope, 1.0))[:-1]
            if w.min() > 1e-9:
                w /= w.sum()
                return Choice(support, w, float(w @ (matrix[:-1, :-1] @ w / 2 + slope)))
            support = np.delete(support, w.argmin())

    def _descend(self, here: Choice, budget: Limits, allowed: Mask) -> Choice:
        """Add and swap members for as long as that helps."""
        while True:
            gains = np.where(allowed, self._gains(here, budget), -math.inf)
            least = 1e-9 * here.value + 10 * FLOOR
            # A gain is too high if the move turns a weight negative, so try the next few as well.
            for _ in range(16):
                leaves, joins = np.unravel_index(gains.argmax(), gains.shape)
                if not gains[leaves, joins] > least:
                    return here
                stay = here.support[np.arange(len(here.support)) != leaves]
                new = self._score(np.append(stay, joins))
                if new.value < here.value - least:
                    break
                gains[leaves, joins] = -math.inf
            else:
                return here
            here = new

    def _gains(self, here: Choice, budget: Limits) -> Floats:
        """What putting each member in each kept one's place gains. The last row is for adding."""
        support, w, value = here
        inverse = np.linalg.inv(self._bordered(support))
        cross = np.vstack([self.gram[support], np.ones(len(self.gram))])
        # Each member as a mix of the kept ones, what is new in it, and how steeply it descends.
        mix = inverse @ cross
        new = self.gram.diagonal() - (mix * cross).sum(axis=0)
        gradient = w @ cross[:-1] + self.slope
        descent = w @ gradient[support] - gradient
        gains = np.empty(mix.shape)
        gains[-1] = np.maximum(descent, 0.0) ** 2 / np.maximum(new, FLOOR) / 2
        if len(support) == 1:
            gains[0] = value - self._alone()
        else:  # taking one member out changes both by a term of rank one
            w, pivot = w[:, None], np.maximum(inverse.diagonal()[:-1, None], FLOOR)
            descent, new = descent + mix[:-1] * w / pivot, new + mix[:-1] ** 2 / pivot
            gains[:-1] = (np.maximum(descent, 0.0) ** 2 / np.maximum(new, FLOOR) - w**2 / pivot) / 2
        room = budget.total - budget.sizes[support].sum() + np.append(budget.sizes[support], 0.0)
        gains[budget.sizes > room[:, None]] = gains[:, support] = -math.inf
        if len(support) >= budget.count:
            gains[-1] = -math.inf
        return gains


def _value(choice: Choice) -> float:
    return choice.value
