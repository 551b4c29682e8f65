"""The CPU kernels. Each sum runs in a fixed order, so no result depends on the thread count."""

import numpy as np
from numba import njit, prange

from ease.sparse.register_block import LANES, ROWS, WIDEST, correlate_pairs, multiply_pairs

_BYTES = 4


@njit(cache=True, nogil=True, parallel=True)
def descend(
    coarse: np.ndarray, children: np.ndarray, place: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    for offset in prange(len(steps)):
        for voxel in range(len(place)):
            # Unsigned indices spare numba's test for negative ones.
            step = steps[offset, np.uint32(place[voxel] & 7)]
            parent = coarse[np.uint32(step >> 3), np.uint32(place[voxel] >> 3)]
            child = children[np.uint32(step & 7), np.uint32(max(parent, 0))]
            out[offset, voxel] = child | parent >> 31


@njit(cache=True, nogil=True, parallel=True)
def list_pairs(
    table: np.ndarray, tile_rows: int, sources: np.ndarray, targets: np.ndarray, counts: np.ndarray
) -> None:
    """Per tile and offset, the pairs that exist, then padding that writes to a scratch row."""
    for tile in prange(len(counts)):
        start = np.int64(tile) * tile_rows
        for offset in range(len(table)):
            entries = table[offset, start : start + tile_rows]
            source, target = sources[tile, offset], targets[tile, offset]
            count = 0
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
    rows: np.ndarray,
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
                    np.int64(rows.ctypes.data),
                    np.int64(sources.ctypes.data) + pair_bytes,
                    np.int64(weight.ctypes.data) + _BYTES * (offset * inputs * outputs + column),
                    np.int64(sums.ctypes.data) + _BYTES * column,
                    np.int64(targets.ctypes.data) + pair_bytes,
                    (inputs, outputs, columns),
                )
            column += columns


@njit(cache=True, nogil=True, parallel=True)
def convolve(
    rows: np.ndarray,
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
            _convolve_tile(rows, weight, sources[tile], targets[tile], counts[tile], sums)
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
                value += residual[row, column]
            out[row, column] = floor if value < floor else value


@njit(cache=True, nogil=True, parallel=True)
def weight_gradient(
    rows: np.ndarray,
    gradient: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    tile_rows: int,
    shares: int,
    sums: np.ndarray,
) -> None:
    """Add each group of tiles to its own `sums[group]`, with the offsets dealt into `shares`."""
    groups, offsets, inputs, outputs = sums.shape
    for job in prange(groups * shares):
        group, share = np.int64(job) // shares, np.int64(job) % shares
        for tile in range(group, len(counts), groups):
            tile_gradient = np.int64(gradient.ctypes.data) + _BYTES * tile * tile_rows * outputs
            for offset in range(share, offsets, shares):
                pair_bytes = _BYTES * (tile * offsets + offset) * sources.shape[2]
                first_row = (group * offsets + offset) * inputs
                column = 0
                while column < outputs:
                    columns = _block_width(outputs - column)
                    for channel in range(0, inputs, ROWS):
                        element = (first_row + channel) * outputs + column
                        correlate_pairs(
                            np.int64(rows.ctypes.data) + _BYTES * channel,
                            np.int64(sources.ctypes.data) + pair_bytes,
                            tile_gradient + _BYTES * column,
                            np.int64(targets.ctypes.data) + pair_bytes,
                            np.int64(sums.ctypes.data) + _BYTES * element,
                            (inputs, outputs, columns, np.int64(counts[tile, offset])),
                        )
                    column += columns
