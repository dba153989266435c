"""What kernels cannot say in plain Python: BLAS calls and vector registers."""

import math
from typing import Any, NamedTuple

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic, models, register_model

from proxfit._utils.dots import FEW_ROWS, add_dots
from proxfit._utils.jit import exact_kernel, inlined, internal, kernel
from proxfit._utils.records import separate
from proxfit.arrays import Floats

#: The numbers in a `Lanes` value: two AVX2 registers.
LANES = 8
#: The bytes of a cache line.
LINE = 64

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("proxfit.Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(data.type.pointee, LANES)
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a C-ordered array, read as if it had `LANES` columns, in float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = builder.load(_pointer(context, builder, signature.args[0], *args), align=4)
        return builder.fpext(lanes, _VECTOR)

    return _Lanes()(array, types.uint64), emit


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature.args[0], *args[:2]), align=8)

    return types.void(array, types.uint64, lanes), emit


@intrinsic
def add_multiple(_: Any, base: Any, factor: Any, lanes: Any) -> Any:
    """`base + factor * lanes`, for one number `factor`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(_repeated(builder, args[1]), args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return _Lanes()(base, types.float64, lanes), emit


@intrinsic
def subtract(_: Any, lanes: Any, others: Any) -> Any:
    """`lanes - others`."""
    return _Lanes()(lanes, others), lambda context, builder, signature, args: builder.fsub(*args)


@intrinsic
def soft_lanes(_: Any, lanes: Any, threshold: Any) -> Any:
    """Soft thresholding of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        high, low = _repeated(builder, args[1]), _repeated(builder, builder.fneg(args[1]))
        clipped = builder.select(builder.fcmp_ordered("<", args[0], high), args[0], high)
        clipped = builder.select(builder.fcmp_ordered(">", clipped, low), clipped, low)
        return builder.fsub(args[0], clipped)

    return _Lanes()(lanes, types.float64), emit


def _repeated(builder: Any, number: Any) -> Any:
    lanes = ir.Constant(_VECTOR, ir.Undefined)
    for lane in range(LANES):
        lanes = builder.insert_element(lanes, number, ir.IntType(32)(lane))
    return lanes


@intrinsic
def prefetch(_: Any, array: Any, byte: Any) -> Any:
    """Start loading the cache line this far into an array. It need not lie inside."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return types.void(array, types.intp), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.uint64), emit


@intrinsic
def _address(_: Any, value: Any) -> Any:
    """Where an array starts, or where a copy of a number is: Fortran takes both by reference."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(value, types.Array):
            pointer = context.make_array(value)(context, builder, args[0]).data
        else:
            pointer = cgutils.alloca_once_value(builder, args[0])
        return builder.bitcast(pointer, cgutils.voidptr_t)

    return types.voidptr(value), emit


@intrinsic
def _number(_: Any, value: Any, like: Any) -> Any:
    """Where a copy of a number is, in the type of an array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], types.float64, like.dtype)
        return builder.bitcast(cgutils.alloca_once_value(builder, number), cgutils.voidptr_t)

    return types.voidptr(types.float64, like), emit


@intrinsic
def _integer_at(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(args[0], ir.IntType(32).as_pointer()))

    return types.int32(address), emit


def _routine(library: str, name: str, arguments: int) -> Any:
    # Cached code finds the routine by this name, wherever a later process has loaded it.
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    llvmlite.binding.add_symbol(f"proxfit_{name}", address)
    return types.ExternalFunction(f"proxfit_{name}", types.void(*[types.voidptr] * arguments))


_dsyrk, _ssyrk = _routine("blas", "dsyrk", 10), _routine("blas", "ssyrk", 10)
_dgemm, _sgemm = _routine("blas", "dgemm", 13), _routine("blas", "sgemm", 13)
_dpotrf, _dpotri = _routine("lapack", "dpotrf", 5), _routine("lapack", "dpotri", 5)
_dsyevd = _routine("lapack", "dsyevd", 11)
# Fortran sees the transpose, so its lower triangle is the upper one here.
_LOWER, _AS_IS, _TRANSPOSED, _VECTORS = (np.uint8(ord(letter)) for letter in "LNTV")


@internal
def add_gram(
    factor: float, A: Any, of_rows: bool, size: int, count: int, out: Any, first: int
) -> None:
    """Add `factor` times a Gram matrix to the upper triangle of `out`, from `out[first, first]` on.

    It is that of `size` rows of `A`, each `count` long; or else of as many columns. Both arrays
    are float32, or both are float64. The lower triangle may be changed too.
    """
    if of_rows and size <= FEW_ROWS:
        add_dots(factor, A[:size], A[:size], count, out, first, True)
        return
    how, order = _address(_TRANSPOSED if of_rows else _AS_IS), _address(np.int32(size))
    length, stride = _address(np.int32(count)), _address(np.int32(A.shape[1]))
    corner, out_stride = _address(out[first, first:]), _address(np.int32(out.shape[1]))
    matrix, (scale, one) = (_address(A), stride), (_number(factor, A), _number(1.0, A))
    if A.itemsize == 4:
        _ssyrk(_address(_LOWER), how, order, length, scale, *matrix, one, corner, out_stride)
    else:
        _dsyrk(_address(_LOWER), how, order, length, scale, *matrix, one, corner, out_stride)


class Corner(NamedTuple):
    """A matrix from one of its entries on, for BLAS; perhaps to be read transposed."""

    rest: Any
    stride: int
    transposed: bool


@inlined
def corner(A: Any, row: int, column: int, transposed: bool) -> Corner:
    """`A[row:, column:]`."""
    return Corner(A[row, column:], A.shape[1], transposed)


@separate
def add_product(A: Corner, B: Corner, out: Corner, rows: int, inner: int, columns: int) -> None:
    """`out += A @ B`, on these many rows, terms and columns. All have the same type."""
    one = _number(1.0, out.rest)
    arguments = (
        _address(_TRANSPOSED if B.transposed else _AS_IS),
        _address(_TRANSPOSED if A.transposed else _AS_IS),
        _address(np.int32(columns)), _address(np.int32(rows)), _address(np.int32(inner)), one,
        _address(B.rest), _address(np.int32(B.stride)),
        _address(A.rest), _address(np.int32(A.stride)), one,
        _address(out.rest), _address(np.int32(out.stride)),
    )  # fmt: skip
    if out.rest.itemsize == 4:
        _sgemm(*arguments)
    else:
        _dgemm(*arguments)


@internal
def cholesky(matrix: Floats, size: int) -> bool:
    """Factor the leading block as `R^T R`, in its upper triangle. False if it is not positive."""
    failed, stride = _address(np.int32(0)), _address(np.int32(matrix.shape[1]))
    _dpotrf(_address(_LOWER), _address(np.int32(size)), _address(matrix), stride, failed)
    return _integer_at(failed) == 0


@internal
def invert(factor: Floats, size: int) -> None:
    """Turn what `cholesky` has left into the upper triangle of the matrix's inverse."""
    failed, stride = _address(np.int32(0)), _address(np.int32(factor.shape[1]))
    _dpotri(_address(_LOWER), _address(np.int32(size)), _address(factor), stride, failed)


@internal
def eigen(matrix: Floats, values: Floats, memory: Floats) -> None:
    """Write a symmetric matrix's eigenvalues, and overwrite its rows with the eigenvectors."""
    size, split = _address(np.int32(len(matrix))), 5 * len(matrix) + 3
    _dsyevd(
        _address(_VECTORS), _address(_LOWER), size, _address(matrix), size, _address(values),
        _address(memory[split:]), _address(np.int32(len(memory) - split)),
        _address(memory), _address(np.int32(split)), _address(np.int32(0)),
    )  # fmt: skip


def eigen_memory(size: int) -> Floats:
    """What `eigen` needs for a matrix of this size."""
    return np.empty(2 * size**2 + 11 * size + 4)


def aligned(shape: tuple[int, ...]) -> Floats:
    """An empty array that starts on a cache line. A vector load across two costs twice as much."""
    memory = np.empty(8 * math.prod(shape) + LINE, np.uint8)
    return np.ndarray(shape, np.float64, memory, _to_next_line(memory))


@kernel
def _to_next_line(memory: Any) -> int:
    return int(-np.intp(memory.ctypes.data) % LINE)


@kernel
def copy(source: Floats, target: Floats) -> None:
    """`target[:] = source`, which Numba takes seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def fill(target: Floats, value: float) -> None:
    """`target[:] = value`."""
    for i in range(len(target)):
        target[i] = value


@internal
def solve_lower(R: Floats, size: int, b: Floats) -> None:
    """Solve `R^T y = b` in place."""
    for a in range(size):
        b[a] /= R[a, a]
        axpy(-b[a], R[a, a + 1 : size], b[a + 1 : size])


@internal
def solve_upper(R: Floats, size: int, b: Floats) -> None:
    """Solve `R y = b` in place."""
    for a in range(size - 1, -1, -1):
        b[a] = (b[a] - dot(R[a, a + 1 : size], b[a + 1 : size])) / R[a, a]


@kernel
def total(values: Floats) -> float:
    """`values.sum()`."""
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@kernel
def dot(a: Floats, b: Floats) -> float:
    """`a @ b`."""
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@intrinsic
def _fused_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return types.float64(types.float64, types.float64, types.float64), emit


@exact_kernel
def precise_dot(a: Floats, b: Floats) -> tuple[float, float]:
    """`a @ b` in twice the precision, as a sum of two numbers. Ogita, Rump and Oishi's Dot2."""
    high = low = 0.0
    for i in range(len(a)):
        product = _fused_multiply_add(a[i], b[i], 0.0)  # a plain product could be fused below
        new = high + product
        part = new - high
        low += (high - (new - part)) + (product - part) + _fused_multiply_add(a[i], b[i], -product)
        high = new
    return high, low


@kernel
def axpy(factor: float, source: Floats, target: Floats) -> None:
    """`target += factor * source`."""
    for i in range(len(source)):
        target[i] += factor * source[i]
