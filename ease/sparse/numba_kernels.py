"""The CPU kernels. Each sum runs in a fixed order, so no result depends on the thread count.

Features are float32, or bfloat16 seen as uint16. Sums are always float32.
"""

import numpy as np
from numba import njit, prange

from ease.sparse.backend import SLOT_BITS, SLOT_MASK
from ease.sparse.register_block import (
    LANES,
    ROWS,
    WIDEST,
    correlate_pairs,
    interleave_rows,
    multiply_pairs,
    narrow,
    widen,
)

TILE_ROWS = 512  # at most

_BYTES = 4  # in a word
_SIGN_BIT = 31
_IN_ORDER = np.arange(TILE_ROWS, dtype=np.int32)


@njit(cache=True, nogil=True, parallel=True)
def descend(
    coarse: np.ndarray, children: np.ndarray, place: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    for offset in prange(len(steps)):
        for voxel in range(len(place)):
            # Unsigned indices spare numba's test for negative ones.
            step = steps[offset, np.uint32(place[voxel] & SLOT_MASK)]
            parent = coarse[np.uint32(step >> SLOT_BITS), np.uint32(place[voxel] >> SLOT_BITS)]
            child = children[np.uint32(step & SLOT_MASK), np.uint32(max(parent, 0))]
            # `child if parent >= 0 else -1` without a branch: the shift gives 0, or all ones.
            out[offset, voxel] = child | (parent >> _SIGN_BIT)


@njit(cache=True, nogil=True, parallel=True)
def list_pairs(
    indices: np.ndarray,
    tile_rows: int,
    sources: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Per tile and offset, the pairs that exist, then padding that writes to a scratch row."""
    for tile in prange(len(counts)):
        start = np.int64(tile) * tile_rows
        for offset in range(len(indices)):
            entries = indices[offset, start : start + tile_rows]
            source, target = sources[tile, offset], targets[tile, offset]
            count = 0
            # Always write, and advance only past a pair that exists: a branch would be slower.
            for row in range(len(entries)):
                source[np.uint32(count)] = entries[row]
                target[np.uint32(count)] = row
                count += entries[row] >= 0
            counts[tile, offset] = count
            for padding in range(count, count + ROWS):
                source[padding] = 0
                target[padding] = tile_rows


@njit(inline="always")
def _block_width(remaining: int) -> int:
    # Two blocks of two vectors keep the multipliers busier than three and one.
    return 2 * LANES if remaining == 4 * LANES else min(remaining, WIDEST)


@njit(cache=True, nogil=True)
def _convolve_tile(
    features: np.ndarray,
    weight: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> None:
    offsets, inputs, outputs = weight.shape
    for offset in range(offsets):
        column = 0
        while column < outputs:
            columns = _block_width(outputs - column)
            for pair in range(0, counts[offset], ROWS):
                pair_bytes = _BYTES * (offset * sources.shape[1] + pair)
                multiply_pairs(
                    weight,
                    np.int64(features.ctypes.data),
                    np.int64(sources.ctypes.data) + pair_bytes,
                    np.int64(weight.ctypes.data) + _BYTES * (offset * inputs * outputs + column),
                    np.int64(sums.ctypes.data) + _BYTES * column,
                    np.int64(targets.ctypes.data) + pair_bytes,
                    (inputs, outputs, columns),
                )
            column += columns


@njit(cache=True, nogil=True, parallel=True)
def convolve(
    features: np.ndarray,
    weight: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    affine: np.ndarray,
    residual: np.ndarray,
    floor: np.float32,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = max(sum * affine[0] + affine[1] + residual, floor). An empty residual is left out."""
    workers, tile_rows = len(scratch), scratch.shape[1] - 1
    for worker in prange(workers):
        sums = scratch[worker]
        for tile in range(np.int64(worker), len(counts), workers):
            for row in range(tile_rows + 1):
                for column in range(sums.shape[1]):
                    sums[row, column] = 0
            _convolve_tile(features, weight, sources[tile], targets[tile], counts[tile], sums)
            start, end = tile * tile_rows, (tile + 1) * tile_rows
            _finish_tile(sums, affine, residual[start:end], floor, out[start:end])


@njit(cache=True, nogil=True)
def _finish_tile(
    sums: np.ndarray, affine: np.ndarray, residual: np.ndarray, floor: np.float32, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for column in range(out.shape[1]):
            value = sums[row, column] * affine[0, column] + affine[1, column]
            if len(residual):
                value += widen(residual[row, column])
            out[row, column] = narrow(floor if value < floor else value, out)


@njit(cache=True, nogil=True)
def interleave(halves: np.ndarray, listed: np.ndarray, words: np.ndarray) -> None:
    """Each two listed bfloat16 rows as one row of words. An odd last row is paired with zeros."""
    width, start = halves.shape[1], np.int64(halves.ctypes.data)
    for pair in range((len(listed) + 1) // 2):
        has_second = np.int64(2 * pair + 1 < len(listed))
        interleave_rows(
            start + 2 * width * listed[2 * pair],
            start + 2 * width * listed[2 * pair + has_second],
            -has_second,  # as a mask: all ones, or zero
            np.int64(words.ctypes.data) + _BYTES * width * pair,
            width,
        )


@njit(cache=True, nogil=True)
def _correlate(
    features: np.ndarray,
    sources: np.ndarray,
    gradient: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
) -> None:
    inputs, outputs = sums.shape
    column = 0
    while column < outputs:
        columns = _block_width(outputs - column)
        for channel in range(0, inputs, ROWS):
            correlate_pairs(
                features,
                np.int64(features.ctypes.data) + _BYTES * channel,
                np.int64(sources.ctypes.data),
                np.int64(gradient.ctypes.data) + _BYTES * column,
                np.int64(targets.ctypes.data),
                np.int64(sums.ctypes.data) + _BYTES * (channel * outputs + column),
                (inputs, outputs, columns, len(sources)),
            )
        column += columns


@njit(cache=True, nogil=True)
def _correlate_bfloat16(
    features: np.ndarray,
    sources: np.ndarray,
    gradient: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The sum runs over pairs here, so they are first packed two to a word."""
    inputs, outputs = sums.shape
    count = (len(sources) + 1) // 2
    feature_words = scratch[: count * inputs].reshape(count, inputs)
    gradient_words = scratch[count * inputs : count * (inputs + outputs)].reshape(count, outputs)
    interleave(features, sources, feature_words)
    interleave(gradient, targets, gradient_words)
    in_order = _IN_ORDER[:count]
    _correlate(feature_words, in_order, gradient_words, in_order, sums)


@njit(cache=True, nogil=True, parallel=True)
def weight_gradient(
    features: np.ndarray,
    gradient: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    tile_rows: int,
    scratch: np.ndarray | None,
    shares: int,
    sums: np.ndarray,
) -> None:
    """Add each group of tiles to its own `sums[group]`, with the offsets dealt into `shares`.

    Only bfloat16 has `scratch`, a row for each share of each group.
    """
    groups, offsets = sums.shape[:2]
    for job in prange(groups * shares):
        group, share = np.int64(job) // shares, np.int64(job) % shares
        for tile in range(group, len(counts), groups):
            tile_gradient = gradient[tile * tile_rows :]
            for offset in range(share, offsets, shares):
                count, total = counts[tile, offset], sums[group, offset]
                read, written = sources[tile, offset][:count], targets[tile, offset][:count]
                if scratch is None:
                    _correlate(features, read, tile_gradient, written, total)
                else:
                    _correlate_bfloat16(features, read, tile_gradient, written, total, scratch[job])
