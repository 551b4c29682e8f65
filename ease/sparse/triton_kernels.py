"""Masked implicit GEMM: neighbour rows are gathered inside the matrix product, never stored.

Arrays are contiguous. `sources` is [offsets, tiles, TILE] and `targets` is [tiles, TILE]: the input
and output row at each place of a tile, or -1. Sizes are run-time values, and those that follow
the scene are not specialised on, so a new scene never compiles a new kernel.
"""

from typing import TypeAlias

import triton
import triton.language as tl

Pointer: TypeAlias = tl.tensor
INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def _places(rows: tl.tensor, columns: tl.tensor, width: int) -> tuple[tl.tensor, tl.tensor]:
    """The element numbers of a block of a matrix, and which of them exist."""
    elements = rows.to(tl.int64)[:, None] * width + columns[None, :]
    return elements, (rows >= 0)[:, None] & (columns < width)[None, :]


@triton.jit
def _gather(matrix: Pointer, rows: tl.tensor, columns: tl.tensor, width: int) -> tl.tensor:
    elements, exist = _places(rows, columns, width)
    return tl.load(matrix + elements, exist, other=0.0)


@triton.jit
def _multiply_add(left: tl.tensor, right: tl.tensor, total: tl.tensor) -> tl.tensor:
    if INTERPRETED:  # the interpreter would multiply the bits of a bfloat16 as an integer
        left, right = left.to(tl.float32), right.to(tl.float32)
    # Three TF32 products keep the accuracy of float32 on the tensor cores.
    return tl.dot(left, right, total, input_precision="tf32x3")


@triton.jit(do_not_specialize=["offsets", "relu"])
def convolve(
    features: Pointer,
    weight: Pointer,  # [offsets, inputs, outputs]
    sources: Pointer,
    targets: Pointer,
    used_offsets: Pointer,  # [tiles, offsets]: each tile's list of the offsets that it reads
    used_counts: Pointer,  # [tiles]
    scale: Pointer,  # this and the next two may be None
    shift: Pointer,
    residual: Pointer,
    out: Pointer,
    offsets: int,
    inputs: int,
    outputs: int,
    relu: int,
    TILE: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
) -> None:
    """One program for each tile and each block of OUT output channels."""
    tile, tiles = tl.program_id(0).to(tl.int64), tl.num_programs(0)
    lanes = tl.arange(0, TILE)
    columns = tl.program_id(1) * OUT + tl.arange(0, OUT)
    real_columns = columns < outputs
    blocks = tl.cdiv(inputs, IN)
    total = tl.zeros((TILE, OUT), tl.float32)
    # Offsets and input blocks share one loop, so that the compiler pipelines loads across both.
    for step in range(tl.load(used_counts + tile) * blocks):
        offset = tl.load(used_offsets + tile * offsets + step // blocks)
        channels = step % blocks * IN + tl.arange(0, IN)
        source = tl.load(sources + (offset * tiles + tile) * TILE + lanes)
        weight_rows = tl.where(channels < inputs, offset * inputs + channels, -1)
        left = _gather(features, source, channels, inputs)
        total = _multiply_add(left, _gather(weight, weight_rows, columns, outputs), total)

    elements, exist = _places(tl.load(targets + tile * TILE + lanes), columns, outputs)
    if scale is not None:
        total *= tl.load(scale + columns, real_columns, other=0.0).to(tl.float32)[None, :]
    if shift is not None:
        total += tl.load(shift + columns, real_columns, other=0.0).to(tl.float32)[None, :]
    if residual is not None:
        total += tl.load(residual + elements, exist, other=0.0).to(tl.float32)
    if relu != 0:
        total = tl.where(total < 0, 0.0, total)  # a NaN stays one, as in torch
    tl.store(out + elements, total.to(out.dtype.element_ty), exist)


@triton.jit(do_not_specialize=["tiles"])
def weight_gradient(
    features: Pointer,
    gradient: Pointer,
    sources: Pointer,
    targets: Pointer,
    used_tiles: Pointer,  # [offsets, tiles]: each offset's list of the tiles that read it
    used_counts: Pointer,  # [offsets]
    sums: Pointer,  # float32 [splits, offsets, inputs, outputs]
    tiles: int,
    inputs: int,
    outputs: int,
    TILE: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
) -> None:
    """One program for each IN by OUT block, offset and split. Each writes a sum of its own."""
    offset, offsets = tl.program_id(1).to(tl.int64), tl.num_programs(1)
    split, splits = tl.program_id(2), tl.num_programs(2)
    lanes = tl.arange(0, TILE)
    blocks = tl.cdiv(outputs, OUT)
    channels = tl.program_id(0) // blocks * IN + tl.arange(0, IN)
    columns = tl.program_id(0) % blocks * OUT + tl.arange(0, OUT)
    total = tl.zeros((IN, OUT), tl.float32)
    for step in range(split, tl.load(used_counts + offset), splits):
        tile = tl.load(used_tiles + offset * tiles + step)
        source = tl.load(sources + (offset * tiles + tile) * TILE + lanes)
        target = tl.load(targets + tile * TILE + lanes)
        left = tl.trans(_gather(features, source, channels, inputs))
        total = _multiply_add(left, _gather(gradient, target, columns, outputs), total)

    own_rows = tl.where(channels < inputs, (split * offsets + offset) * inputs + channels, -1)
    elements, exist = _places(own_rows, columns, outputs)
    tl.store(sums + elements, total, exist)
