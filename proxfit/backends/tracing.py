"""Turns a formula for arrays of rows into Triton's source, by running it on symbols.

So a loss needs no second form for a card: the kernel does what its array formulas do.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from proxfit.arrays import Array


class Terms(NamedTuple):
    """What a formula gives the kernel to add up. Any may be None."""

    #: The rows' residuals, for `X^T`; and with one score, their weights for the columns' moments.
    residual: Array
    weight: Array = None
    #: A stack of sums over the rows; and with several scores, one such sum for each two of them.
    sums: Array = None
    overlap: Array = None


#: `formula(z, *vectors)`, where any of the vectors may be None.
Formula = Callable[..., Terms]


class Traced(NamedTuple):
    """A formula as the function `formula` that the kernels of `triton_kernel` call."""

    source: str
    #: What it loads from its argument `numbers`, so that a new setting compiles nothing.
    numbers: tuple[float, ...]
    residuals: bool
    moments: bool
    sums: int
    overlap: bool


@dataclass
class Total:
    """The sum of a symbol over the rows. Only the kernel's caller gets to know it."""

    of: "Symbol"


@dataclass
class Transposed:
    """A symbol of several scores, on the left of a product that sums over the rows."""

    of: "Symbol"

    def __matmul__(self, other: "Symbol") -> tuple["Symbol", "Symbol"]:
        return self.of, other


def _operator(template: str, *, truth: bool = False) -> Callable[..., "Symbol"]:
    return lambda *operands: operands[0].xp.apply(template, *operands, truth=truth)


def _logical(sign: str) -> Callable[..., "Symbol"]:
    return lambda a, b: a.xp.line(f"{a.xp.mask(a)} {sign} {a.xp.mask(b)}", _shape(a, b), True)


def _shape(*operands: Any) -> tuple[int, ...]:
    return np.broadcast_shapes(*(a.shape for a in operands if isinstance(a, Symbol)))


class Symbol:
    """Float64 or truth values. In their `shape`, 0 stands for the number of rows.

    In a kernel of several scores each is a matrix, of one column or of one for each score.
    """

    __array_ufunc__ = device = None

    def __init__(
        self, xp: "Namespace", name: str, shape: tuple[int, ...], truth: bool = False
    ) -> None:
        self.xp, self.name, self.dtype = xp, name, xp.bool if truth else xp.float64
        self.shape, self.ndim = shape, len(shape)

    __add__ = __radd__ = _operator("{} + {}")
    __mul__ = __rmul__ = _operator("{} * {}")
    __sub__, __rsub__ = _operator("{} - {}"), _operator("{1} - {0}")
    __truediv__, __rtruediv__ = _operator("{} / {}"), _operator("{1} / {0}")
    __neg__, __abs__ = _operator("-{}"), _operator("tl.abs({})")
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = (
        cast(Any, _operator(f"{{}} {sign} {{}}", truth=True))
        for sign in ("<", "<=", ">", ">=", "==", "!=")
    )
    __and__, __or__ = _logical("&"), _logical("|")

    def __pow__(self, power: Any) -> "Symbol":
        if power not in (1, 2, 3, 4):
            raise TypeError(f"the power {power} is not traced")
        return self if power == 1 else self * self ** (power - 1)

    def __matmul__(self, other: "Symbol") -> Total:
        return self.xp.sum(self * other)

    def __getitem__(self, key: Any) -> "Symbol":
        if self.ndim != 1 or key != (slice(None), None):
            raise TypeError("the only index that is traced is [:, None]")
        return Symbol(self.xp, self.name, (0, 1), self.dtype == self.xp.bool)

    @property
    def T(self) -> Transposed:
        return Transposed(self)

    def __bool__(self) -> bool:
        raise TypeError("a formula that branches on its values cannot be traced")

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a formula that calls NumPy cannot be traced")

    def __array_namespace__(self, api_version: str | None = None) -> "Namespace":
        return self.xp


class Namespace:
    """The part of the array API that works row by row. Each call writes a line, unless it has."""

    __name__ = "symbols"
    float64, bool, inf = "float64", "bool", math.inf

    def __init__(self, scores: tuple[int, ...]) -> None:
        #: The shape of a row's scores.
        self.scores = scores
        self.names: dict[str, str] = {}
        self.numbers: list[float] = []

    def line(self, expression: str, shape: tuple[int, ...] = (), truth: Any = False) -> Symbol:
        name = self.names.setdefault(expression, f"v{len(self.names)}")
        return Symbol(self, name, shape, truth)

    def number(self, value: Any) -> str:
        """The name of a symbol or a constant, in float64. Triton's own literals are float32."""
        if isinstance(value, Symbol):
            truth = value.dtype == self.bool
            return (self.line(f"{value.name}.to(tl.float64)") if truth else value).name
        if not isinstance(value, Real):
            raise TypeError(f"{type(value).__name__} is not traced")
        if (value := float(value)) in (-1, 0, 0.5, 1, 2):
            return self.line(f"tl.full(at.shape, {value}, tl.float64)").name
        if value not in self.numbers:
            self.numbers.append(value)
        return self.line(f"tl.load(numbers + {self.numbers.index(value)})").name

    def mask(self, value: Symbol) -> str:
        if value.dtype != self.bool:
            raise TypeError("a condition must be a truth value")
        return value.name

    def apply(self, template: str, *operands: Any, truth: Any = False) -> Symbol:
        return self.line(template.format(*map(self.number, operands)), _shape(*operands), truth)

    def abs(self, x: Symbol) -> Symbol:
        return abs(x)

    def exp(self, x: Symbol) -> Symbol:
        return self.apply("tl.exp({})", x)

    def log(self, x: Symbol) -> Symbol:
        return self.apply("tl.log({})", x)

    def sqrt(self, x: Symbol) -> Symbol:
        return self.apply("tl.sqrt({})", x)

    def log1p(self, x: Symbol) -> Symbol:
        u = 1 + x
        lost = (x - (u - 1)) / u  # what rounding 1 + x dropped
        return self.log(u) + self.where(abs(lost) < 1, lost, 0)

    def expm1(self, x: Symbol) -> Symbol:
        u = self.exp(x)
        small = self.where(u == 1, x, (u - 1) * x / self.log(u))  # the roundings of u cancel
        return self.where(abs(x) < 1, small, u - 1)

    def logaddexp(self, a: Any, b: Any) -> Symbol:
        return self.maximum(a, b) + self.log1p(self.exp(-abs(a - b)))

    def where(self, condition: Symbol, a: Any, b: Any) -> Symbol:
        choice = f"tl.where({self.mask(condition)}, {self.number(a)}, {self.number(b)})"
        return self.line(choice, _shape(condition, a, b))

    # Triton's own minimum and maximum drop a NaN, which would hide a step that overflowed.
    def minimum(self, a: Any, b: Any) -> Symbol:
        return self.apply("tl.where(({0} < {1}) | ({0} != {0}), {0}, {1})", a, b)

    def maximum(self, a: Any, b: Any) -> Symbol:
        return self.apply("tl.where(({0} > {1}) | ({0} != {0}), {0}, {1})", a, b)

    def clip(self, x: Symbol, min: Any = None, max: Any = None) -> Symbol:
        x = x if min is None else self.maximum(x, min)
        return x if max is None else self.minimum(x, max)

    def astype(self, x: Symbol, dtype: str) -> Symbol:
        return x != 0 if dtype == self.bool else 1 * x

    def full_like(self, x: Symbol, value: float) -> Symbol:
        return Symbol(self, self.number(value), x.shape)

    def ones_like(self, x: Symbol) -> Symbol:
        return self.full_like(x, 1)

    def zeros_like(self, x: Symbol) -> Symbol:
        return self.full_like(x, 0)

    def arange(self, stop: int, dtype: str, device: None = None) -> Symbol:
        if (stop,) != self.scores:
            raise TypeError("only the scores can be numbered")
        return self.line("classes.to(tl.float64)", self.scores)

    def sum(self, x: Symbol, axis: int | None = None, keepdims: Any = False) -> Any:
        if x.ndim == 1 and axis is None:
            return Total(x)
        return self._across("sum", 0, x, axis, keepdims)

    def max(self, x: Symbol, axis: int | None = None, keepdims: Any = False) -> Symbol:
        return self._across("max", -math.inf, x, axis, keepdims)

    def _across(self, name: str, neutral: float, x: Symbol, axis: Any, keepdims: Any) -> Symbol:
        """A reduction over each row's scores, without those that pad them to a power of two."""
        if x.shape != (0, *self.scores) or not self.scores or axis not in (1, -1):
            raise TypeError("only reductions over a row's scores are traced")
        real = f"tl.where(classes < K, {self.number(x)}, {self.number(neutral)})"
        return self.line(f"tl.{name}({real}, 1, keep_dims=True)", (0, 1) if keepdims else (0,))

    def stack(self, totals: Sequence[Total]) -> list[Symbol]:
        return [total.of for total in totals]


def trace(formula: Formula, scores: tuple[int, ...], ranks: Sequence[int]) -> Traced | None:
    """The formula for rows with this shape of scores, or None if it does what a kernel cannot.

    `ranks` are the dimensions of its vectors, or 0 for one that is None.
    """
    xp, places = Namespace(scores), np.cumsum(np.array(ranks) > 0) - 1
    where = "", "at", "at * K + classes, mask=classes < K, other=0.0"
    vectors = [
        xp.line(f"tl.load(vectors[{place}] + {where[rank]})", (0, *scores)[:rank]) if rank else None
        for place, rank in zip(places, ranks, strict=True)
    ]

    def counted(value: Symbol | None, mask: str = "live") -> str:
        return f"tl.where({mask}, {xp.number(0 if value is None else value)}, 0.0)"

    cells = "live & (classes < K)" if scores else "live"
    try:
        residual, weight, terms, overlap = formula(Symbol(xp, "z", (0, *scores)), *vectors)
        first, second = counted(residual, cells), counted(weight)
        if overlap is not None:
            left, right = (counted(side, cells) for side in overlap)
            second = f"tl.dot(tl.trans({left}), {right}, out_dtype=tl.float64)"
        added = [f"sums[{k}] + {counted(term)}, " for k, term in enumerate(terms or ())]
    except Exception:  # a user's formula may fail in any way; on real arrays it will say why
        return None
    lines = [
        "def formula(z, vectors, numbers, at, live, classes, K, sums):",
        *(f"{name} = {expression}" for expression, name in xp.names.items()),
        f"return {first}, {second}, ({''.join(added) or 'sums'})\n",
    ]
    parts = residual is not None, weight is not None, len(added), overlap is not None
    return Traced("\n    ".join(lines), tuple(xp.numbers), *parts)
