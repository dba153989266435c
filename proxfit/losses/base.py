"""What a loss is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from proxfit.arrays import TINY, Array, Floats, clip, namespace

#: A bisection looks for `asinh(z)` up to this size, where `z` can still be squared, in these steps.
_WIDEST, _BISECTIONS = 350.0, 44


class Domain(NamedTuple):
    """The values that a target may take.

    Examples
    --------
    >>> import numpy as np, proxfit as pf
    >>> pf.losses.Poisson.domain
    Domain(low=0.0, strict=False, columns=1)
    """

    low: float = -math.inf
    #: Whether `low` itself is left out.
    strict: bool = False
    #: The columns of y, such as 2 for a time and an event. None is any number.
    columns: int | None = 1


class Loss(ABC):
    """A function of the scores `z` and the targets `y`, with one value for each row.

    `z` is (n,), or (n, K) for a `multiclass` loss. Formulas use `namespace(z)`, so that they run
    on every backend. Only `value` and `gradient` are required: `curvature` buys Newton's method,
    and `conjugate` buys a certificate.

    Examples
    --------
    >>> import numpy as np, proxfit as pf
    >>> from proxfit.arrays import namespace
    >>> class LogCosh(pf.losses.Loss):
    ...     def value(self, z, y):
    ...         return namespace(z).logaddexp(z - y, y - z) - np.log(2)
    ...     def gradient(self, z, y):
    ...         return namespace(z).tanh(z - y)
    >>> pf.solve(pf.Problem(np.eye(3), [0, 1, 5], LogCosh(), pf.ElasticNet(0.1))).status
    'stationary'
    """

    #: `y` holds the labels 0..K-1.
    classifies: ClassVar[bool] = False
    #: `y` may also hold the shares of the second of two classes.
    proportions: ClassVar[bool] = False
    #: There is a score for each class, or for each of several responses.
    multiclass: ClassVar[bool] = False
    convex: ClassVar[bool] = True
    #: The curvature is the same everywhere.
    quadratic: ClassVar[bool] = False
    #: Rows beyond a margin have no loss, so a fit rests on those inside: the support vectors.
    has_margin: ClassVar[bool] = False
    #: The loss depends on `z - y` alone, so a large mean can be taken out of `y`.
    translates: ClassVar[bool] = False
    #: Each row's value depends on that row alone. If not, rows are never split or sampled.
    rowwise: ClassVar[bool] = True
    #: It is a `JointLoss`.
    joint: ClassVar[bool] = False
    #: An upper bound on the curvature.
    smoothness: ClassVar[float] = math.inf
    #: What `y` may hold, unless it holds labels.
    domain: ClassVar[Domain] = Domain()

    @abstractmethod
    def value(self, z: Array, y: Array) -> Array:
        """The loss of each row."""

    @abstractmethod
    def gradient(self, z: Array, y: Array) -> Array:
        """The derivative in `z`."""

    def curvature(self, z: Array, y: Array) -> Array:
        """The second derivative. A row's Hessian is `diag(curvature) - coupling coupling^T`."""
        raise NotImplementedError

    def coupling(self, z: Array, y: Array) -> Array | None:
        """The rank-one part of a multiclass Hessian, if it has one."""
        return None

    def conjugate(self, theta: Array, y: Array) -> Array:
        """`sup_z theta z - value(z)` for each row; infinite outside its domain."""
        raise NotImplementedError

    def room(self, z: Array, y: Array, gradient: Array) -> Array:
        """How far each row's derivative can move and stay in the conjugate's domain, in proportion.

        The certificate shares out its corrections by it. It must vanish at the edge of that domain,
        as a smooth loss's curvature does.
        """
        if self.defines("curvature"):
            return self.curvature(z, y)
        return namespace(z).ones_like(z)

    def least(self, y: Array) -> Array | None:
        """Each row's least possible value, or None where that is zero."""
        return None

    def magnitude(self, y: Array) -> Array | None:
        """The size of the terms that cancel in each row's least value, if not that value's own."""
        return None

    def start(self, mean: Floats) -> Floats:
        """The best constant score, given the mean of `y` or, if it `classifies`, class shares."""
        return np.zeros(np.shape(mean) if self.multiclass else ())

    def n_scores(self, mean: Floats) -> int | None:
        """The scores of each row if there are several, given the `mean` that `start` gets."""
        return len(mean) if self.multiclass else None

    def inverse_link(self, z: Array) -> Array:
        """The mean of `y` at the scores `z`; if the loss `classifies`, the probabilities.

        This version is `z` itself, unless the gradient is affine in `y`, as a generalised linear
        model's is. Then it is the `y` at which the gradient vanishes.
        """
        if not self._has_hidden_link():
            return z
        xp = namespace(z)
        trial = 1 + xp.exp(clip(z, None, 700.0))  # as large as the mean, or digits would cancel
        at_zero = self.gradient(z, xp.zeros_like(z))
        return trial * at_zero / (at_zero - self.gradient(z, trial))

    def _has_hidden_link(self) -> bool:
        if self.translates or self.multiclass or not self.rowwise or self.domain.columns != 1:
            return False
        z = np.array([0.3, 1.1, 2.9])
        with np.errstate(all="ignore"):
            a, b, c, own = (self.gradient(z, y + 0 * z) for y in (0.0, 2.0, 4.0, z))
        return bool(np.allclose(a - b, b - c) and (a != b).all() and not np.allclose(own, 0))

    def log_probabilities(self, z: Array) -> Array:
        """The logarithm of each class's probability, along a last axis."""
        xp, p = namespace(z), self.inverse_link(z)
        return xp.log(p if self.multiclass else xp.stack([1 - p, p], axis=-1))

    @property
    def gives_probabilities(self) -> bool:
        """Whether the scores stand for probabilities of classes."""
        return self.classifies and self.defines("inverse_link")

    def prepare(self, y: Array) -> Any:
        """What the formulas get as `y`, worked out once from a block's checked targets.

        It must be an array with the same rows, unless the loss is not `rowwise`.
        """
        return y

    def typical(self, offset: Floats, weight: Floats) -> Floats:
        """The one offset that stands best for many. If the loss `translates`, they are targets."""
        return np.apply_along_axis(weighted_median, 0, offset, weight)

    def for_targets(self, targets: Callable[[], tuple[Floats, Floats]]) -> "Loss":
        """The loss with any settings taken from `targets()`: `y` less offsets, and the weights."""
        return self

    def check(self, y: Floats) -> None:
        """Raise a ValueError if `y` is not a valid target."""
        low, strict, columns = self.domain
        if columns == 1 and y.ndim != 1 and self.rowwise:
            raise ValueError(f"y must be one-dimensional, got shape {y.shape}")
        if columns not in (1, None) and y.shape[1:] != (columns,):
            raise ValueError(f"y must have {columns} columns for {self}, got shape {y.shape}")
        if low > -math.inf and ((least := y.min()) < low or (strict and least == low)):
            wanted = (
                f"be above {low:g}"
                if strict
                else f"be at least {low:g}"
                if low
                else "not be negative"
            )
            raise ValueError(f"y must {wanted} for the loss {self}, but it holds {least:g}")
        if self.multiclass and self.classifies:
            if (y < 0).any() or (y % 1).any():
                raise ValueError(f"y must hold the labels 0, 1, 2, ... for {self}")
        elif self.classifies and (y * (y - 1)).any():
            raise ValueError(f"y must hold the labels 0 and 1 for {self}")

    def widened(self, y: Floats) -> "Loss | None":
        """The form of this loss for a `y` that `check` has refused, if it has one."""
        return None

    @property
    def steepness(self) -> float:
        """An upper bound on the size of the derivative."""
        return math.inf

    @property
    def safe_shift(self) -> float | None:
        """How far the certificate may move a derivative, in units of its room, without a check.

        Within that it must stay in the conjugate's domain. And a move `d` to there, or to between
        there and zero, must cost a Fenchel-Young gap of at most `d^2 / min(room, smoothness)`.
        None makes no such promise.
        """
        return None

    def compile(self) -> tuple[Any, ...]:
        """The address of the compiled formulas, and then any settings that they take."""
        raise NotImplementedError

    def defines(self, method: str) -> bool:
        """Whether this loss has its own version of an optional method."""
        return getattr(type(self), method) is not getattr(Loss, method)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def conjugate_by_bisection(loss: Loss, theta: Array, y: Array) -> Array:
    """A conjugate that has no closed form. The error is below rounding, and on the high side."""
    xp, width = namespace(theta), 2 * _WIDEST
    low = xp.full_like(theta, -_WIDEST)
    with np.errstate(all="ignore"):
        for _ in range(_BISECTIONS):
            width /= 2
            low = xp.where(loss.gradient(xp.sinh(low + width), y) <= theta, low + width, low)
        left, right = xp.sinh(low), xp.sinh(low + width)
        short = theta - loss.gradient(left, y)
        # The loss lies above its tangent at the left end, and the supremum is between the ends.
        bound = theta * left - loss.value(left, y) + short * (right - left)
        return xp.where((short >= 0) & (theta <= loss.gradient(right, y)), bound, math.inf)


def weighted_mean(values: Floats, weight: Floats) -> Floats:
    """The mean under weights that sum to one. It is exact when the values are all equal."""
    first = values[weight.argmax()]
    return first + weight @ (values - first)


def weighted_median(values: Floats, weight: Floats) -> float:
    """The median, with a row of weight 2 counting as two rows."""
    if not np.ptp(weight):
        # `np.median` asks for several places at once, which NumPy does not vectorise.
        split = np.partition(values, len(values) // 2)
        return float(split[: (len(values) + 1) // 2].max() + split[len(values) // 2]) / 2
    order = np.argsort(values)
    below = np.cumsum(weight[order])
    # Where the halves tie, to within rounding, it lies midway between two values.
    low, high = order[np.searchsorted(below, below[-1] * np.array([0.5 - 1e-12, 0.5 + 1e-12]))]
    return float(values[low] + values[high]) / 2


def xlogx(x: Array) -> Array:
    """`x log x`: zero at zero, and infinite below."""
    xp = namespace(x)
    return xp.where(x < 0, math.inf, x * xp.log(xp.abs(x) + TINY))


def xlog_share(a: Array, b: Array) -> Array:
    """`a log(a / (a + b)) + b log(b / (a + b))`, however unequal; infinite below zero."""
    xp = namespace(a)
    small, large = xp.minimum(a, b), xp.maximum(a, b)
    ratio = xp.abs(small) / large
    return xp.where(small < 0, math.inf, large * xlogx(ratio) - (a + b) * xp.log1p(ratio))


def log_softmax(z: Array) -> Array:
    """Scores as the logarithms of probabilities, along the last axis."""
    xp = namespace(z)
    z = z - xp.max(z, axis=-1, keepdims=True)
    return z - xp.log(xp.sum(xp.exp(z), axis=-1, keepdims=True))


def one_hot(y: Array, z: Array) -> Array:
    """Booleans of the shape of `z`, true at each row's label."""
    xp = namespace(z)
    return y[:, None] == xp.arange(z.shape[1], dtype=y.dtype, device=y.device)
