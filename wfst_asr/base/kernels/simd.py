"""`Lanes`: float32 values that a kernel keeps in vector registers, 64 of them or a group of 16.

The compiler vectorizes plain loops, but keeps their running sums in memory. Gaussian scoring is
several times faster with the sums in registers. LLVM maps the type to whatever vector
instructions the processor has. These functions exist only inside kernels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from wfst_asr.base.kernels.jit import inline

WIDTH, GROUP = 64, 16

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _floats(kind.width))


def _floats(width: int) -> Any:
    return ir.VectorType(ir.FloatType(), width)


def _integers(width: int, bits: int = 32) -> Any:
    return ir.VectorType(ir.IntType(bits), width)


def _repeated(builder: Any, vector: Any, number: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _integers(vector.count)(None))


def _lanewise(emit: Callable[..., Any], *kinds: Any, width: int = WIDTH) -> Any:
    """The signature and code of an operation on lanes of one width. A number is repeated in every lane."""
    lanes = next((kind for kind in kinds if isinstance(kind, Lanes)), Lanes(width))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def as_lanes(kind: Any, value: Any) -> Any:
            if kind == lanes:
                return value
            return _repeated(builder, _floats(lanes.width), context.cast(builder, value, kind, types.float32))

        return emit(builder, *map(as_lanes, kinds, values, strict=True))

    return lanes(*kinds), generate


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a: _lanewise(emit, a))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a, b: _lanewise(emit, a, b))


def _define_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    # "contract" lets a product and a sum become one fused instruction.
    operation = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    overload(python_operator)(
        lambda a, b: (lambda a, b: operation(a, b)) if Lanes in (type(a), type(b)) else None
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    integers = _integers(whole.type.count)
    exponent = builder.add(builder.fptosi(whole, integers), integers(_EXPONENT_BIAS))
    return builder.bitcast(builder.shl(exponent, integers(_MANTISSA_BITS)), whole.type)


def _emit_exponent(builder: Any, positive: Any) -> Any:
    integers = _integers(positive.type.count)
    biased = builder.lshr(builder.bitcast(positive, integers), integers(_MANTISSA_BITS))
    return builder.sitofp(builder.sub(biased, integers(_EXPONENT_BIAS)), positive.type)


repeat = _unary(lambda builder, number: number)
repeat_in_group = intrinsic(lambda typing, a: _lanewise(lambda builder, number: number, a, width=GROUP))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_truncate = _unary(lambda builder, a: builder.sitofp(builder.fptosi(a, _integers(a.type.count)), a.type))
_power_of_two = _unary(_emit_power_of_two)
_exponent = _unary(_emit_exponent)
_PAIRS = [lane + side for lane in range(WIDTH) for side in (0, WIDTH)]
_zip_front = _binary(lambda builder, a, b: builder.shuffle_vector(a, b, _integers(WIDTH)(_PAIRS[:WIDTH])))
_zip_back = _binary(lambda builder, a, b: builder.shuffle_vector(a, b, _integers(WIDTH)(_PAIRS[WIDTH:])))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.intp)])


def _loader(width: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(builder.bitcast(address, _floats(width).as_pointer()), align=4)

    return intrinsic(
        lambda typing, array, index: (Lanes(width)(array, index), generate) if _is_flat(array) else None
    )


def _is_flat(array: Any, kind: Any = types.float32) -> bool:
    return bool(array.dtype == kind and array.layout == "C")


load, load_group = _loader(WIDTH), _loader(GROUP)
"""The values from a flat position of a contiguous float32 array: `load(array, index)`."""


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The inverse of `load` and `load_group`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=4)

    fits = _is_flat(array) and isinstance(lanes, Lanes)
    return (types.void(array, index, lanes), generate) if fits else None


@intrinsic
def store_pairs(typing: Any, array: Any, index: Any, firsts: Any, seconds: Any) -> Any:
    """Round two groups of lanes, which must fit in 16 bits, and store them in turns in an int16 array."""
    floats, order = _floats(2 * GROUP), [lane + side for lane in range(GROUP) for side in (0, GROUP)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(floats, [floats])
        rint = cgutils.get_or_insert_function(builder.module, kind, f"llvm.rint.v{2 * GROUP}f32")
        pairs = builder.call(rint, [builder.shuffle_vector(*values[2:], _integers(2 * GROUP)(order))])
        shorts = builder.fptosi(pairs, _integers(2 * GROUP, 16))
        address = _address(context, builder, signature, values)
        builder.store(shorts, builder.bitcast(address, shorts.type.as_pointer()), align=2)

    fits = _is_flat(array, types.int16) and firsts == seconds == Lanes(GROUP)
    return (types.void(array, index, firsts, seconds), generate) if fits else None


@intrinsic
def pair_products(typing: Any, pairs: Any, weights: Any) -> Any:
    """For each of a tuple of weights, a group of sums of products with (N, GROUP x 2) pairs of int16.

    Weights are (N,) int32s that hold a pair of int16 each, and the sums must fit in an int32. The sets of
    weights share the loading of the pairs. LLVM knows the pattern for x86's `pmaddwd`.
    """
    shorts, longs, integers = _integers(2 * GROUP, 16), _integers(2 * GROUP), _integers(GROUP)
    sides = [integers(list(range(side, 2 * GROUP, 2))) for side in (0, 1)]
    result = types.UniTuple(Lanes(GROUP), len(weights))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = builder.bitcast(
            context.make_array(pairs)(context, builder, values[0]).data, shorts.as_pointer()
        )
        arrays = [
            context.make_array(weights.dtype)(context, builder, each)
            for each in cgutils.unpack_tuple(builder, values[1])
        ]
        totals = [cgutils.alloca_once_value(builder, integers(None)) for _ in arrays]
        with cgutils.for_range(builder, arrays[0].nitems) as loop:
            row = builder.sext(builder.load(builder.gep(rows, [loop.index]), align=4), longs)
            for array, total in zip(arrays, totals, strict=True):
                pair = _repeated(builder, integers, builder.load(builder.gep(array.data, [loop.index])))
                products = builder.mul(row, builder.sext(builder.bitcast(pair, shorts), longs))
                sums = builder.add(*(builder.shuffle_vector(products, products, side) for side in sides))
                builder.store(builder.add(builder.load(total), sums), total)
        return context.make_tuple(
            builder, result, [builder.sitofp(builder.load(each), _floats(GROUP)) for each in totals]
        )

    fits = _is_flat(pairs, types.int16) and _is_flat(weights.dtype, types.int32)
    return (result(pairs, weights), generate) if fits else None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching flat position `index` of a contiguous array into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        builder.call(function, [address, word(0), word(3), word(1)])  # To read, keep, as data.

    return types.void(array, index), generate


@inline
def prefetch_row(array: np.ndarray, row: int) -> None:
    """Start fetching `array[row]`, of 32-bit values, into the cache."""
    size = array.strides[0] // 4
    for place in range(0, size, 16):
        prefetch(array, row * size + place)


@inline
def exp(x: Any) -> Any:
    """e to the x, for x <= 0, to float32 precision; it stays above 1e-26, clear of slow denormals."""
    x = maximum(x, -60.0)
    twos = _truncate(x * 1.4426950409 - 0.5)
    r = x - twos * 0.6931471806
    series = 1.0 + r * (1.0 + r * (0.5 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _power_of_two(twos)


@inline
def log(x: Any) -> Any:
    """The natural log of positive x, to float32 precision."""
    twos = _exponent(x * 1.4142135624)
    mantissa = x * _power_of_two(0.0 - twos)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    square = z * z
    return twos * 0.6931471806 + z * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inline
def transpose(tile: np.ndarray) -> None:
    """Transpose `tile[0]` of a (2, WIDTH, WIDTH) array, by log2(WIDTH) perfect shuffles through `tile[1]`."""
    half = WIDTH // 2
    for turn in range(6):
        old, new = (turn & 1) * WIDTH, (~turn & 1) * WIDTH
        for row in range(half):
            a, b = load(tile, (old + row) * WIDTH), load(tile, (old + row + half) * WIDTH)
            store(tile, (new + 2 * row) * WIDTH, _zip_front(a, b))
            store(tile, (new + 2 * row + 1) * WIDTH, _zip_back(a, b))


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no vector load straddles two."""
    return _aligned(np.zeros, shape)


def aligned_empty(*shape: int) -> np.ndarray:
    return _aligned(np.empty, shape)


def _aligned(allocate: Callable[..., np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape)
    spare = allocate(size + 16, np.float32)
    first = -spare.ctypes.data % 64 // 4
    return spare[first : first + size].reshape(shape)
