"""A user's penalty that has a `hessian`, with the methods that the engine asks of `Blocks`."""

from typing import Any

import numpy as np

from proxfit.arrays import Floats, Index, Mask
from proxfit.penalties.blocks import Young
from proxfit.problem import CentredProblem


class Restricted:
    """The penalty on the entries `index` of `x`, with the others at zero and an alpha of 1."""

    def __init__(self, problem: CentredProblem, index: Index) -> None:
        self.problem, self.penalty, width = problem, problem.penalty, len(problem.scales)
        self.penalised = index % width < width - 1
        self.index = (index - index // width)[self.penalised]
        self.metric = self.usable(np.take(problem.scales, index % width) ** 2)

    def _whole(self, x: Floats, rest: float = 0.0) -> Floats:
        w = np.full(self.problem.coef_shape, rest)
        w.ravel()[self.index] = x[self.penalised]
        return w

    def _metric(self, metric: Floats) -> Any:
        rest = self.problem.scales[:-1] ** 2
        rest = rest * (metric[self.penalised] / rest[self.index % len(rest)]).min()
        whole = np.broadcast_to(rest, self.problem.coef_shape).copy()
        whole.ravel()[self.index] = metric[self.penalised]
        return self.problem.metric(self.problem.join(whole, np.zeros(())))

    def usable(self, metric: Floats) -> Floats:
        """A metric that is no smaller, and in which the prox can be taken."""
        whole, metric = (
            np.broadcast_to(self._metric(metric), self.problem.coef_shape),
            metric.copy(),
        )
        metric[self.penalised] = whole.ravel()[self.index]
        return metric

    def change(self, alpha: float, old: Floats, new: Floats) -> float:
        return self.penalty.value(self._whole(new)) - self.penalty.value(self._whole(old))

    def prox(self, alpha: float, rhs: Floats, metric: Floats, out: Floats) -> None:
        out[:] = rhs / metric * self.problem.fit_intercept
        moved = self.penalty.prox(self._whole(rhs / metric), 1 / self._metric(metric))
        out[self.penalised] = moved.ravel()[self.index]

    def violation(self, alpha: float, x: Floats, gradient: Floats, weights: Floats) -> float:
        moved = np.empty(len(x))
        self.prox(alpha, x * self.metric - gradient, self.metric, moved)
        return float(weights @ ((x - moved) * self.metric) ** 2)

    def young(
        self, alpha: float, x: Floats, gradient: Floats, radius: float, scales: Floats
    ) -> Young:
        return Young(self.penalty.value(self._whole(x)), np.inf, 1.0, np.inf, 0.0, 0.0)

    def _smooth(self, x: Floats) -> tuple[Mask, Any]:
        inside = self.penalised & (x != 0)
        return inside, self.penalty.hessian(self._whole(x), self.index[inside[self.penalised]])

    def derivatives(self, alpha: float, x: Floats, face: Mask, out: Floats) -> None:
        """The Hessian is kept as a matrix, for `add_hessian`."""
        inside, (slope, hessian, _) = self._smooth(x)
        face[:], out[:3] = inside | (~self.penalised & self.problem.fit_intercept), 0.0
        out[0, inside], self._hessian = slope, (inside, hessian)

    def damp(self, alpha: float, damping: float, violation: Floats, rows: Floats) -> None:
        pass

    def add_hessian_times(self, rows: Floats, move: Floats, out: Floats) -> None:
        inside, hessian = self._hessian
        out += rows[1] * move
        out[inside] += hessian @ move[inside]

    def add_hessian(self, rows: Floats, face: Mask, matrix: Floats) -> None:
        inside, hessian = self._hessian
        matrix.ravel()[:: len(matrix) + 1] += rows[1, face]
        matrix[np.ix_(inside[face], inside[face])] += hessian

    def project(self, alpha: float, x: Floats, new: Floats) -> bool:
        # A part is past its kink once it points against the way that it points now.
        inside, (slope, _, labels) = self._smooth(x)
        parts = np.unique(labels, return_inverse=True)[1]
        crossed = (labels >= 0) & (np.bincount(parts, slope * new[inside])[parts] < 0)
        new[inside] *= ~crossed
        return bool(crossed.any())
