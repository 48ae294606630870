"""Separable Gaussian blur.

Rows are convolved horizontally into a ring buffer that stays in the CPU cache. The vertical pass
computes four adjacent output rows from one load of each input row.
"""

import functools
import math

import numpy as np

from skcolor._numba import (
    FOUR_REGISTERS,
    LANES,
    REGISTER,
    Lanes,
    allocate_aligned_zeros,
    compiled,
    full,
    inlined,
    load,
    load_masked,
    prefetch,
    round_up,
    store,
    store_masked,
)


@functools.lru_cache(maxsize=256)
def _make_gaussian_taps(sigma: float) -> np.ndarray:
    """Return the taps at offsets 0 to `radius` of a normalized, symmetric Gaussian kernel."""
    if sigma < 0.55:  # A sampled Gaussian this narrow has a variance well below sigma**2.
        return np.array([1 - sigma**2, sigma**2 / 2], np.float32)
    radius = math.ceil(3.3 * sigma)
    taps = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    kernel_sum = 2 * taps.sum() - taps[0]
    return (taps / kernel_sum).astype(np.float32)


@inlined
def _convolve_four_lines(
    source: np.ndarray, line_offsets: np.ndarray, x: int, taps: np.ndarray
) -> tuple[Lanes, ...]:
    """Convolve across the lines of `source`, and return one vector of each of the central four.

    `line_offsets` holds the start indices of 2 * radius + 4 lines, and `x` is an index in a line.
    """

    def load_line(index: int) -> Lanes:
        return load(source, line_offsets[np.uint64(index)] + x, REGISTER)

    radius = len(taps) - 1
    center = load_line(radius), load_line(radius + 1), load_line(radius + 2), load_line(radius + 3)
    sum0 = center[0] * taps[0]
    sum1 = center[1] * taps[0]
    sum2 = center[2] * taps[0]
    sum3 = center[3] * taps[0]
    preceding = following = center  # Two sliding windows of four lines.
    for distance in range(1, radius + 1):
        preceding = load_line(radius - distance), preceding[0], preceding[1], preceding[2]
        following = following[1], following[2], following[3], load_line(radius + 3 + distance)
        tap = taps[np.uint64(distance)]
        sum0 = sum0 + (preceding[0] + following[0]) * tap
        sum1 = sum1 + (preceding[1] + following[1]) * tap
        sum2 = sum2 + (preceding[2] + following[2]) * tap
        sum3 = sum3 + (preceding[3] + following[3]) * tap
    return sum0, sum1, sum2, sum3


@inlined
def _convolve_horizontally(
    row: np.ndarray, taps: np.ndarray, padded_row: np.ndarray, out: np.ndarray
) -> None:
    """Convolve one `row` into `out`. `padded_row` is a scratch buffer."""
    radius, width = len(taps) - 1, len(row)
    margin = (radius + FOUR_REGISTERS - 1) & -FOUR_REGISTERS
    for x in range(0, width, FOUR_REGISTERS):
        store(padded_row, margin + x, load_masked(row, x, FOUR_REGISTERS))
    for distance in range(0, radius, REGISTER):
        store(padded_row, margin - REGISTER - distance, full(row[0], REGISTER))
        store(padded_row, margin + width + distance, full(row[width - 1], REGISTER))
    for x in range(margin, margin + width, FOUR_REGISTERS):
        sums = load(padded_row, x, FOUR_REGISTERS) * taps[0]
        for distance in range(1, radius + 1):
            preceding = load(padded_row, x - distance, FOUR_REGISTERS)
            following = load(padded_row, x + distance, FOUR_REGISTERS)
            sums = sums + (preceding + following) * taps[np.uint64(distance)]
        store(out, x - margin, sums)
        for offset in range(0, FOUR_REGISTERS, LANES):
            prefetch(row, width + x - margin + offset)  # The next row.


@inlined
def _convolve_vertically(
    ring_buffer: np.ndarray, row_offsets: np.ndarray, y: int, taps: np.ndarray, out: np.ndarray
) -> None:
    """Convolve the rows of `ring_buffer` that start at `row_offsets` into `out[y : y + 4]`."""
    last_row = len(out) - 1
    for x in range(0, out.shape[1], REGISTER):
        row0, row1, row2, row3 = _convolve_four_lines(ring_buffer, row_offsets, x, taps)
        # Indices are clamped to last_row. In descending order, its valid values are stored last.
        store_masked(out, (min(y + 3, last_row), x), row3)
        store_masked(out, (min(y + 2, last_row), x), row2)
        store_masked(out, (min(y + 1, last_row), x), row1)
        store_masked(out, (y, x), row0)
        for offset in range(0, 4 * REGISTER, LANES):
            prefetch(out, (y + 4) * out.shape[1] + 4 * x + offset)  # The next four rows.


@compiled
def _convolve_planes(
    planes: np.ndarray,
    taps: np.ndarray,
    row_offsets: np.ndarray,
    row_stride: int,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Convolve horizontally into a ring buffer, and then vertically into `out`."""
    height = planes.shape[1]
    radius = len(taps) - 1
    slot_count = len(row_offsets)
    ring_size = min(slot_count, height) * row_stride
    ring_buffer, padded_row = scratch[:ring_size], scratch[ring_size:]
    for channel in range(len(planes)):
        next_row = 0
        for y in range(0, height, 4):
            while next_row < min(y + radius + 4, height):
                slot = ring_buffer[next_row % slot_count * row_stride :]
                _convolve_horizontally(planes[channel, next_row], taps, padded_row, slot)
                next_row += 1
            for line_index in range(slot_count):
                source_row = min(max(y - radius + line_index, 0), height - 1)
                row_offsets[line_index] = source_row % slot_count * row_stride
            _convolve_vertically(ring_buffer, row_offsets, y, taps, out[channel])


def blur_planes(planes: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    """Convolve each plane with a Gaussian, replicating the border pixels.

    Parameters
    ----------
    planes : ndarray of shape (n_channels, height, width)
        The C-contiguous float32 planes.
    sigma : float
        The Gaussian's standard deviation, in pixels.
    out : ndarray of shape (n_channels, height, width), default=None
        The output array, which may be `planes`. None allocates one.

    Returns
    -------
    ndarray of shape (n_channels, height, width)
        The blurred planes.
    """
    _, height, width = planes.shape
    taps = _make_gaussian_taps(sigma)
    out = np.empty_like(planes) if out is None else out
    row_offsets = np.empty(2 * len(taps) + 2, np.int64)
    # The extra register maps the rows of the ring buffer to different cache sets.
    row_stride = round_up(width, FOUR_REGISTERS) + REGISTER
    row_count = min(len(row_offsets), height) + 1
    scratch = allocate_aligned_zeros(row_count * row_stride + 2 * (len(taps) + FOUR_REGISTERS))
    _convolve_planes(planes, taps, row_offsets, row_stride, scratch, out)
    return out
