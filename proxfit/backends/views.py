"""Views: X as kernels see it, for the coefficients that a solver has chosen.

Coefficients come as `W`, with a row for each class and a column for each of the view's *slots*,
then one for the intercept, which views leave alone. Values for the rows come as (classes, rows).
Every view has these methods, in which X is centred:

- `multiply(W, start, stop, out, scratch)` writes `X W^T` for those rows.
- `add_transposed(R, start, stop, G, scratch)` adds `R X` for those rows.

A view that can build a Hessian has `gram(entries, sample, H, memory)`. One that can give dense
columns has `gather(slots, weights, rows, factors, out)`. A view by columns works
on its chosen entries alone, and has `span(slot)` and `item(slot, k)` for coordinate descent.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from proxfit._utils.jit import kernel
from proxfit._utils.native import aligned
from proxfit.arrays import Floats, Index


class Entries(NamedTuple):
    """Chosen coefficients, class by class. The last of each class is its intercept."""

    starts: Index
    slots: Index


class Sample(NamedTuple):
    """Rows that stand for all in a Hessian, and the Hessian weights of all."""

    rows: Index
    #: The square root of how many rows each stands for.
    roots: Floats
    #: A row's matrix has the diagonal `curvature`, and `-coupling coupling^T` off it.
    curvature: Floats
    coupling: Floats
    #: Whether float32 will do.
    rough: bool


class GramMemory(NamedTuple):
    """What views need to build a Hessian. Pages that a view does not touch cost nothing."""

    #: One over each entry's scale.
    weights: Floats
    factors: Floats
    #: The same memory in two types.
    wide: Floats
    narrow: Any
    narrow_sums: Any
    pairs: Floats
    found: Any

    @classmethod
    def of(cls, scales: Floats, n: int) -> "GramMemory":
        """For entries of these scales, on `n` rows."""
        m = len(scales)
        chunk = min(n + -n % 16, 1040 if m <= 32 else 528 if m <= 256 else 272)  # whole cache lines
        wide = aligned((m, chunk))
        narrow = wide.view(np.float32).reshape(2 * m, chunk)
        arrays = np.empty(chunk), wide, narrow, np.empty((m, m), np.float32), np.empty((2, m + 1))
        return cls(1 / scales, *arrays, np.empty(m + 1, np.uint64))


class Held(NamedTuple):
    """A view, and what its user must know."""

    view: Any
    width: int
    #: The rows to take at a time, so that they stay in cache; 0 if all must go together.
    step: int
    #: The numbers of scratch memory that products with several classes need.
    scratch: int = 0
    #: The chosen entries, unless the view is of all the columns for all purposes.
    entries: Entries | None = None
    #: Whether the slots are X's own columns, and all get their products.
    complete: bool = True


class Costs(NamedTuple):
    """Roughly the nanoseconds that some entries take on one core."""

    #: A product with them and one with their transpose.
    products: float
    #: Their Hessian, from all the rows.
    gram: float
    #: How many products an iterative method is likely to need for one solution along a path.
    iterations: float = 80.0
    #: Whether a product takes all classes in one call of BLAS, far faster than one by one.
    together: bool = False
    #: Copying them into the form that a Hessian needs.
    arranging: float = 0.0


class Storage(ABC):
    """Holds the columns of a solver's working sets in whatever form is cheapest for them."""

    #: `Costs.products` for all the columns and one class.
    whole_cost: float
    #: The least share of the rows in which a column has values, empty columns aside.
    rarest = 1.0
    #: Whether its view of all the columns for "products" can `gather` them, on one thread.
    gathers = False

    @abstractmethod
    def costs(self, entries: Entries) -> Costs:
        """The costs of `entries`, whose slots are X's columns."""

    @abstractmethod
    def hold(self, entries: Entries, use: str) -> Held:
        """A view of `entries` for a "gram" matrix, for "descent", for "products", or to "gather".

        One for descent is by columns, and one to gather has that method, unless memory forbids it.
        """

    @abstractmethod
    def transposed(self, R: Floats, out: Floats) -> None:
        """Write `R X` on all the columns. `out` has one more, for the caller to fill."""

    def importance(self, held: Held, scales: Floats) -> Floats:
        """Each row's squared size among the held entries, in units of their `scales`.

        A single number stands for all rows, where finding out would cost a pass over X.
        """
        return np.ones(1)


@kernel
def symmetrise(H: Floats) -> None:
    """Add the two triangles of `H`, into both."""
    for low in range(0, len(H), 32):  # in strips, so that the columns stay in cache
        for e in range(low + 1, len(H)):
            for f in range(low, min(low + 32, e)):
                H[e, f] = H[f, e] = H[e, f] + H[f, e]
