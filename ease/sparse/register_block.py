"""The innermost loops of the CPU convolution, written on LLVM vector types.

LLVM does not keep a block of sums in registers when it vectorises plain loops, so numba
intrinsics spell it out. They hold ROWS by 1 to 3 vectors of sums and add one outer product a step.
Arrays are passed as addresses of contiguous 32-bit words; strides count words. A word is a float32
or, where the `like` array holds integers, two bfloat16 values whose products are both added.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config

# Callers leave out an intrinsic's first argument, which its type would demand.
intrinsic: Any = extending.intrinsic

_MOST_VECTORS = 3
_DROPPED_BITS = 16  # a bfloat16 is the upper half of a float32
_HALF_STEP = 1 << (_DROPPED_BITS - 1)  # added first, so that dropping them rounds to the nearest


def _cpu_features() -> list[str]:
    features = config.CPU_FEATURES  # type: ignore[attr-defined]
    return (codegen.get_host_cpu_features() if features is None else features).split(",")


def _block_shape() -> tuple[int, int]:
    """Floats per vector, and as many rows as fit in the registers without spilling."""
    enabled = _cpu_features()
    if "+avx512f" in enabled:
        return 16, 8
    if "+avx" in enabled:
        return 8, 4
    return 4, 8 if "+neon" in enabled else 4


LANES, ROWS = _block_shape()
HAS_BFLOAT16 = "+avx512bf16" in _cpu_features()
WIDEST = _MOST_VECTORS * LANES

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)

Operands = Callable[[ir.Value], tuple[list[ir.Value], ir.Value]]


def _floats(builder: ir.IRBuilder, address: ir.Value, *offsets: ir.Value) -> ir.Value:
    pointer = builder.inttoptr(address, _FLOAT.as_pointer())
    for offset in offsets:
        pointer = builder.gep(pointer, [offset])
    return pointer


def _row_start(
    builder: ir.IRBuilder, row_numbers: ir.Value, index: ir.Value, stride: ir.Value
) -> ir.Value:
    pointer = builder.gep(builder.inttoptr(row_numbers, _INT32.as_pointer()), [index])
    return builder.mul(builder.sext(builder.load(pointer), _INT64), stride)


def _vectors(builder: ir.IRBuilder, pointer: ir.Value, count: int) -> list[ir.Value]:
    first = builder.bitcast(pointer, _VECTOR.as_pointer())
    return [builder.gep(first, [_INT64(index)]) for index in range(count)]


def _broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    single = builder.insert_element(
        ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT32(0)
    )
    return builder.shuffle_vector(single, single, ir.VectorType(_INT32, LANES)([0] * LANES))


def _multiply_add(builder: ir.IRBuilder, like: Any, *operands: ir.Value) -> ir.Value:
    first, second, total = operands
    if like.dtype == types.float32:
        name, arguments = f"llvm.fmuladd.v{LANES}f32", [first, second, total]
    else:
        words = [builder.bitcast(pairs, ir.VectorType(_INT32, LANES)) for pairs in (first, second)]
        name, arguments = "llvm.x86.avx512bf16.dpbf16ps.512", [total, *words]
    signature = ir.FunctionType(_VECTOR, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _accumulate(
    builder: ir.IRBuilder,
    like: Any,
    targets: list[ir.Value],
    count: int,
    steps: ir.Value,
    operands: Operands,
) -> None:
    """targets[r][:] += scalars[r] * row[:] at each step, where `operands` points to both."""
    homes = [_vectors(builder, target, count) for target in targets]
    sums = [
        [cgutils.alloca_once_value(builder, builder.load(home, align=4)) for home in row]
        for row in homes
    ]
    with cgutils.for_range(builder, steps) as loop:
        scalars, row = operands(loop.index)
        vectors = [builder.load(vector, align=4) for vector in _vectors(builder, row, count)]
        for scalar, row_sums in zip(scalars, sums, strict=True):
            factor = _broadcast(builder, builder.load(scalar))
            for vector, total in zip(vectors, row_sums, strict=True):
                added = _multiply_add(builder, like, factor, vector, builder.load(total))
                builder.store(added, total)
    for row_homes, row_sums in zip(homes, sums, strict=True):
        for home, total in zip(row_homes, row_sums, strict=True):
            builder.store(builder.load(total), home, align=4)


def _accumulate_columns(
    builder: ir.IRBuilder,
    like: Any,
    targets: list[ir.Value],
    columns: ir.Value,
    steps: ir.Value,
    operands: Operands,
) -> None:
    for count in range(1, _MOST_VECTORS + 1):
        with builder.if_then(builder.icmp_signed("==", columns, _INT64(count * LANES))):
            _accumulate(builder, like, targets, count, steps, operands)


@intrinsic
def multiply_pairs(
    _: Any, like: Any, features: Any, sources: Any, weight: Any, sums: Any, targets: Any, shape: Any
) -> Any:
    """sums[targets[r], :columns] += features[sources[r]] @ weight[:, :columns] for ROWS pairs.

    `shape` is (input width, output width, columns).
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        features, sources, weight, sums, targets, shape = arguments[1:]
        inputs, outputs, columns = cgutils.unpack_tuple(builder, shape)
        pairs = [_INT64(pair) for pair in range(ROWS)]
        read = [_floats(builder, features, _row_start(builder, sources, p, inputs)) for p in pairs]
        written = [_floats(builder, sums, _row_start(builder, targets, p, outputs)) for p in pairs]

        def operands(channel: ir.Value) -> tuple[list[ir.Value], ir.Value]:
            scalars = [builder.gep(row, [channel]) for row in read]
            return scalars, _floats(builder, weight, builder.mul(channel, outputs))

        _accumulate_columns(builder, like, written, columns, inputs, operands)

    return types.void(like, *[types.int64] * 5, types.UniTuple(types.int64, 3)), generate


@intrinsic
def correlate_pairs(
    _: Any,
    like: Any,
    features: Any,
    sources: Any,
    gradient: Any,
    targets: Any,
    sums: Any,
    shape: Any,
) -> Any:
    """sums[:ROWS, :columns] += outer(features[source, :ROWS], gradient[target, :columns]).

    It adds one product for each pair. `shape` is (input width, output width, columns, pairs).
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        features, sources, gradient, targets, sums, shape = arguments[1:]
        inputs, outputs, columns, pairs = cgutils.unpack_tuple(builder, shape)
        channels = [_INT64(channel) for channel in range(ROWS)]
        written = [_floats(builder, sums, builder.mul(channel, outputs)) for channel in channels]

        def operands(pair: ir.Value) -> tuple[list[ir.Value], ir.Value]:
            row = _floats(builder, features, _row_start(builder, sources, pair, inputs))
            scalars = [builder.gep(row, [channel]) for channel in channels]
            return scalars, _floats(builder, gradient, _row_start(builder, targets, pair, outputs))

        _accumulate_columns(builder, like, written, columns, pairs, operands)

    return types.void(like, *[types.int64] * 5, types.UniTuple(types.int64, 4)), generate


@intrinsic
def widen(_: Any, value: Any) -> Any:
    """A float32, or the 16 bits of a bfloat16, as a float32."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        if value == types.float32:
            return arguments[0]
        bits = builder.shl(builder.zext(arguments[0], _INT32), _INT32(_DROPPED_BITS))
        return builder.bitcast(bits, _FLOAT)

    return types.float32(value), generate


@intrinsic
def narrow(_: Any, value: Any, like: Any) -> Any:
    """A float32 as an element of `like`: itself, or the bits of the nearest bfloat16."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        if like.dtype == types.float32:
            return arguments[0]
        rounded = builder.add(builder.bitcast(arguments[0], _INT32), _INT32(_HALF_STEP))
        return builder.trunc(builder.lshr(rounded, _INT32(_DROPPED_BITS)), ir.IntType(16))

    return like.dtype(types.float32, like), generate


@intrinsic
def interleave_rows(_: Any, first: Any, second: Any, mask: Any, words: Any, width: Any) -> Any:
    """words[:width] = first | ((second << 16) & mask), from 16-bit rows of whole vectors."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        first, second, mask, words, width = arguments
        halves, wholes = ir.VectorType(ir.IntType(16), LANES), ir.VectorType(_INT32, LANES)
        masks = _broadcast(builder, builder.trunc(mask, _INT32))
        with cgutils.for_range(builder, builder.udiv(width, _INT64(LANES))) as loop:

            def vector(address: ir.Value, kind: ir.Type) -> ir.Value:
                return builder.gep(builder.inttoptr(address, kind.as_pointer()), [loop.index])

            low, high = (
                builder.zext(builder.load(vector(row, halves), align=2), wholes)
                for row in (first, second)
            )
            high = builder.and_(builder.shl(high, wholes([16] * LANES)), masks)
            builder.store(builder.or_(low, high), vector(words, wholes), align=4)

    return types.void(*[types.int64] * 5), generate
