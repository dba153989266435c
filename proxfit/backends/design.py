"""The operations that every kind of X offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from proxfit.arrays import Array, Floats, Index, Mask, namespace
from proxfit.backends.device import Device
from proxfit.backends.views import Held, Storage

#: Values in a block of rows: few enough to stay in cache between `X w` and `X^T r`.
BLOCK = 2**20


class Swept(NamedTuple):
    """What one read of X gave. What was not asked for is None."""

    #: `X w + b`, `X^T` times the residuals, and their sum.
    z: Array
    products: Array
    intercept: Array
    #: As from `Design.moments`.
    first: Array
    second: Array
    #: As in `tracing.Terms`.
    sums: Array
    overlap: Array


class Design(ABC):
    """Some rows of X, each less a centre. All results are float64, whatever X holds.

    Coefficients and indices come from the host. Row vectors and results are arrays of the
    design's own library, on its device.
    """

    shape: tuple[int, int]
    #: Stored values, and so the cost of one product.
    size: int
    #: Set by a design that itself turns a coefficient vector into this many scores per row.
    outputs: int | None = None
    #: Where the arrays live, unless they are NumPy's.
    device: Device | None = None
    #: Whether `take_rows` copies nothing, and takes an index that is on the device.
    picks_on_device = False

    def asarray(self, values: NDArray[Any]) -> Array:
        """Host values as an array of this design's library, on its device."""
        return values if self.device is None else self.device.upload(values)

    @abstractmethod
    def matvec(self, w: Floats) -> Array:
        """`X w`: (n,) for `w` of shape (p,), and (n, K) for (K, p)."""

    @abstractmethod
    def rmatvec(self, r: Array) -> Array:
        """`X^T r`: (p,) for `r` of shape (n,), and (K, p) for (n, K)."""

    @abstractmethod
    def moments(self, d: Array) -> tuple[Array, Array]:
        """Each column's sum, and sum of squares, under the row weights `d`."""

    def moments_and_rmatvec(self, d: Array, r: Array) -> tuple[Array, Array, Array]:
        """`moments(d)` and `rmatvec(r)` for two vectors, in one read where the design can."""
        return (*self.moments(d), self.rmatvec(r))

    def sweep(
        self, formula: Any, setting: Any, x: Floats | None, vectors: Sequence[Array | None]
    ) -> Swept | None:
        """`formula(setting, z, *vectors)` between X's two products, if one kernel can do it all.

        `x` is the coefficients and then the intercept. The formula is a `tracing.Formula`.
        """
        return None

    @abstractmethod
    def columns(self, index: Index) -> Iterator[tuple[slice, Array]]:
        """The chosen columns as new dense arrays, a few rows at a time. Column p is all ones."""

    def row_gram(self, weights: Floats) -> Floats | None:
        """`X diag(weights) X^T`, if this storage gives it cheaply."""
        return None

    def gram(self, index: Index, d: Array) -> Array:
        """`C^T diag(d) C`, for C the `columns` and no negative `d`."""
        root, total = namespace(d).sqrt(d), None
        for rows, part in self.columns(index):
            part *= root[rows, None]
            piece = part.T @ part
            total = piece if total is None else total + piece
        return total

    @abstractmethod
    def take_rows(self, rows: Index) -> "Design":
        """A design of the chosen rows."""

    @abstractmethod
    def centred(self, centre: Floats, large_mean: Mask) -> Self:
        """The same X less `centre`, in place of any earlier centre.

        The columns marked `large_mean` must be centred entry by entry: their means dwarf their
        scales, so subtracting afterwards would lose every digit.
        """

    def pivot(self, row: int) -> Floats:
        """A cheap first centre, from which moments can be taken: that row of X, or zeros."""
        return np.zeros(self.shape[1])

    def split(self) -> list[tuple[slice, "Design"]]:
        """Blocks of rows that share X's memory."""
        return [(slice(0, self.shape[0]), self)]

    def view(self) -> Held | None:
        """All the columns in place, if kernels can read them."""
        return None

    def storage(self, scales: Floats, brief: bool = False) -> Storage | None:
        """Where working sets are held, if kernels can read X. `scales` are its columns'.

        A `brief` use makes so few passes that a copy may not be repaid.
        """
        return None


def slices(n: int, most: int) -> list[slice]:
    """Nearly equal runs of `range(n)`, none longer than `most`, in even number if several."""
    count = -(-n // max(most, 1))
    count += count % 2 if count > 1 else 0
    count = min(count, n)
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]
