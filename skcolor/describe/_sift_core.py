"""The SIFT descriptor of one channel.

The Gaussian window and the bilinear weights are separable. Gradients are therefore binned by
orientation once per pyramid level, pooled vertically, and then pooled horizontally. Keypoints with
equal y and bin size, as on a dense grid, share the vertical pass, which makes their pooling a
strided convolution. Rotated and elliptical regions are first resampled into upright patches. If a
spatial bin is many pixels wide, the binned gradients are first summed in square tiles.
"""

import math
from typing import NamedTuple

import numpy as np

from skcolor._numba import (
    FOUR_REGISTERS,
    LANES,
    Lanes,
    absolute,
    allocate_aligned_zeros,
    compiled,
    compute_octant_angle,
    exp,
    full,
    inlined,
    lane_sum,
    load,
    make_shuffle,
    maximum,
    minimum,
    ramp,
    round_up,
    sqrt,
    store,
    to_float,
    where,
    zip_high,
    zip_low,
)
from skcolor.image import compute_gradient, warp_patch

GRID_SIZE = 4  # The number of spatial bins, or cells, along each axis.
ORIENTATION_COUNT = 8
SIFT_LENGTH = GRID_SIZE * GRID_SIZE * ORIENTATION_COUNT
WINDOW_RADIUS = GRID_SIZE / 2 + 0.5  # In bins. Interpolation extends half a bin beyond the grid.
_CLIP_THRESHOLD = 0.2
# About five tiles keep the cosine similarity to the untiled descriptor above 0.999. The default
# window's finest level has bins of 9.9 pixels.
_MIN_TILES_PER_BIN = 4.94
_MAX_TILE_SIZE = 5
_PIXELS_PER_VECTOR = FOUR_REGISTERS // ORIENTATION_COUNT
_MIN_NORM = 1e-12

# A gradient lies between an axis, which is an even bin, and a diagonal, which is an odd one. These
# are its two bins, by the bits (y is down, x is left, it is nearer to the y axis).
_OCTANT_BINS = (0, 1), (2, 1), (4, 3), (2, 3), (0, 7), (6, 7), (4, 5), (6, 5)
_OCTANT_MASKS = np.eye(ORIENTATION_COUNT, dtype=np.float32)[list(_OCTANT_BINS)].sum(axis=1).ravel()
_repeat_pair = make_shuffle(lambda count: [0, 1] * (ORIENTATION_COUNT // 2))


class ScratchBuffers(NamedTuple):
    """Preallocated arrays. Rows of `ring_buffer` and `pooled_rows` run by x, then orientation."""

    ring_buffer: np.ndarray  # The most recent rows of binned gradients.
    next_rows: np.ndarray  # For each strip of columns, the first row that has not been binned.
    pooled_rows: np.ndarray  # (GRID_SIZE, ...): those rows, pooled into each row of cells.
    magnitude_pairs: np.ndarray  # One row's magnitudes on the axis and the diagonal, interleaved.
    mask_offsets: np.ndarray  # The start of each of its pixels' masks in _OCTANT_MASKS.
    y_weights: np.ndarray  # (GRID_SIZE, ...): the weight of each window row in each cell.
    x_weights: np.ndarray  # (GRID_SIZE, ...): the weight of each window column in each cell.
    interval_stops: np.ndarray  # The first window row after each cell center, then the row count.


def compute_patch_size(bin_size: float) -> int:
    """Return the side of a patch that contains the window and a border for central differences."""
    return 2 * math.ceil(WINDOW_RADIUS * bin_size) + 3


def convert_to_tile_units(points: np.ndarray, nominal_bin_size: float) -> tuple[np.ndarray, int]:
    """Return `points` (x, y, bin size) in units of tiles, and the tile size in pixels."""
    tile_size = min(max(int(nominal_bin_size / _MIN_TILES_PER_BIN), 1), _MAX_TILE_SIZE)
    center_offset = (tile_size - 1) / 2, (tile_size - 1) / 2, 0
    return (points + center_offset) / tile_size, tile_size


def allocate_scratch_buffers(
    height: int, width: int, tile_size: int, max_bin_size: float
) -> ScratchBuffers:
    """Return the buffers for a plane of shape (height, width). `max_bin_size` is in tiles."""
    window_size = compute_patch_size(max_bin_size)
    row_length = (round_up(width // tile_size, LANES) + LANES + 2) * ORIENTATION_COUNT
    rows = allocate_aligned_zeros(GRID_SIZE + min(window_size, height), row_length)
    weights = np.empty((2, GRID_SIZE, window_size + LANES), np.float32)
    return ScratchBuffers(
        ring_buffer=rows[GRID_SIZE:],
        next_rows=np.empty(width // LANES + 1, np.int64),
        pooled_rows=rows[:GRID_SIZE],
        magnitude_pairs=np.zeros(2 * (width + LANES), np.float32),  # Zeros pad the last tile.
        mask_offsets=np.zeros(width + LANES, np.int32),
        y_weights=weights[0],
        x_weights=weights[1],
        interval_stops=np.empty(GRID_SIZE + 1, np.int64),
    )


@inlined
def _count_tiles(length: int, tile_size: int) -> int:
    """Return the tile count of an axis of `length` pixels. Each border pixel counts as one tile."""
    return (length + tile_size - 3) // tile_size + 2


@inlined
def _split_gradients(
    plane: np.ndarray, y: int, start: int, stop: int, buffers: ScratchBuffers
) -> None:
    """Divide gradient magnitudes between their nearest axis and their nearest diagonal.

    `start` and `stop` count the interior pixels of row `y`.
    """
    for x in range(1 + start, min(1 + stop, plane.shape[1] - 1), LANES):
        gradient_x, gradient_y = compute_gradient(plane, y, x)
        squared_magnitude = gradient_x * gradient_x + gradient_y * gradient_y
        # NaN, where a patch is outside the image, becomes a magnitude of 0 and a fraction of 1.
        magnitude = sqrt(maximum(squared_magnitude, 0.0))
        fraction = minimum(compute_octant_angle(gradient_x, gradient_y) * (4 / math.pi), 1.0)
        diagonal_part = magnitude * fraction
        axis_part = magnitude * (1.0 - fraction)
        store(buffers.magnitude_pairs, 2 * x - 2, zip_low(axis_part, diagonal_part))
        store(buffers.magnitude_pairs, 2 * x - 2 + LANES, zip_high(axis_part, diagonal_part))
        mask_offset = (
            where(absolute(gradient_y) > absolute(gradient_x), full(ORIENTATION_COUNT, LANES), 0)
            | where(gradient_x < 0.0, full(2 * ORIENTATION_COUNT, LANES), 0)
            | where(gradient_y > 0.0, full(4 * ORIENTATION_COUNT, LANES), 0)
        )
        store(buffers.mask_offsets, x - 1, mask_offset)


@inlined
def _bin_gradient(index: int, buffers: ScratchBuffers) -> Lanes:
    """Return the magnitude of interior pixel `index` of the row, in the 8 orientation bins."""
    mask = load(_OCTANT_MASKS, buffers.mask_offsets[np.uint64(index)], ORIENTATION_COUNT)
    return _repeat_pair(load(buffers.magnitude_pairs, 2 * index, 2)) * mask


@inlined
def _bin_tile_row(
    plane: np.ndarray, tile_row: int, start: int, stop: int, tile_size: int, buffers: ScratchBuffers
) -> None:
    """Write the orientation histograms of interior tiles `start` to `stop` to the ring buffer."""
    height, width = plane.shape
    stop = min(stop, _count_tiles(width, tile_size) - 2)
    top = 1 + (tile_row - 1) * tile_size
    out = buffers.ring_buffer[tile_row % len(buffers.ring_buffer)]
    for y in range(top, min(top + tile_size, height - 1)):
        _split_gradients(plane, y, start * tile_size, stop * tile_size, buffers)
        if tile_size == 1:
            for index in range(start, stop):
                store(out, (index + 1) * ORIENTATION_COUNT, _bin_gradient(index, buffers))
            continue
        left = start * tile_size
        for tile_column in range(start + 1, stop + 1):
            histogram = _bin_gradient(left, buffers) + _bin_gradient(left + 1, buffers)
            for step in range(2, _MAX_TILE_SIZE):  # A constant count lets the compiler unroll it.
                if step < tile_size:
                    histogram += _bin_gradient(left + step, buffers)
            offset = tile_column * ORIENTATION_COUNT
            if y > top:
                histogram = histogram + load(out, offset, ORIENTATION_COUNT)
            store(out, offset, histogram)
            left += tile_size


@inlined
def _bin_window(
    plane: np.ndarray, left: int, right: int, bottom: int, tile_size: int, buffers: ScratchBuffers
) -> None:
    """Fill the ring buffer up to row `bottom`, from column `left` to `right`, where it is not yet.

    Columns advance in strips of `LANES` tiles, so those that no window covers are never binned.
    """
    next_rows, min_row = buffers.next_rows, max(bottom - len(buffers.ring_buffer), 1)
    strip_start, strip_stop = (left - 1) // LANES, (right + LANES - 2) // LANES
    while strip_start < strip_stop:
        first_row, run_stop = max(next_rows[strip_start], min_row), strip_start
        while run_stop < strip_stop and max(next_rows[run_stop], min_row) == first_row:
            next_rows[run_stop] = max(first_row, bottom)
            run_stop += 1
        for row in range(first_row, bottom):
            _bin_tile_row(plane, row, strip_start * LANES, run_stop * LANES, tile_size, buffers)
        strip_start = run_stop


@inlined
def _get_interior_range(lower_bound: float, upper_bound: float, length: int) -> tuple[int, int]:
    """Return the start and stop indices of the interior pixels between two coordinates."""
    start = int(min(max(lower_bound + 1, 1), length))
    stop = int(min(max(upper_bound + 1, 1), length - 1))
    return start, stop


@inlined
def _get_window_range(center: float, bin_size: float, length: int) -> tuple[int, int]:
    """Return the start and stop indices of a descriptor's window along one axis."""
    return _get_interior_range(
        center - WINDOW_RADIUS * bin_size, center + WINDOW_RADIUS * bin_size, length
    )


@inlined
def _get_cell_range(center: float, bin_size: float, cell: int, length: int) -> tuple[int, int]:
    """Return the start and stop indices of the pixels that contribute to `cell` along one axis."""
    lower_bound = center + (cell - WINDOW_RADIUS) * bin_size
    upper_bound = center + (cell + 2 - WINDOW_RADIUS) * bin_size
    return _get_interior_range(lower_bound, upper_bound, length)


@inlined
def _fill_spatial_weights(
    center: float, bin_size: float, start: int, stop: int, weights: np.ndarray
) -> None:
    """Write each cell's interpolation weights times the Gaussian window, from `start` to `stop`."""
    for offset in range(0, stop - start, LANES):
        position = (to_float(ramp(LANES)) + (start + offset - center)) * (1 / bin_size)
        gaussian = exp(position * position * (-2 / GRID_SIZE**2))  # Sigma is GRID_SIZE / 2 bins.
        for cell in range(GRID_SIZE):
            cell_center = cell - (GRID_SIZE - 1) / 2
            linear_weight = maximum(1.0 - absolute(position - cell_center), 0.0)
            store(weights, (cell, offset), linear_weight * gaussian)


@inlined
def _pool_vertically(
    y: float, bin_size: float, left: int, right: int, height: int, buffers: ScratchBuffers
) -> None:
    """Pool columns `left` to `right` of `buffers.ring_buffer` into `buffers.pooled_rows`.

    The cell centers divide the window into intervals. A row is loaded once, and contributes to the
    cells at both ends of its interval.
    """
    top, bottom = _get_window_range(y, bin_size, height)
    _fill_spatial_weights(y, bin_size, top, bottom, buffers.y_weights)
    slot_count = len(buffers.ring_buffer)
    top_slot = top % slot_count
    for interval in range(GRID_SIZE + 1):
        _, stop = _get_interior_range(y, y + (interval + 1 - WINDOW_RADIUS) * bin_size, height)
        buffers.interval_stops[interval] = stop - top
    for x in range(left & -2, right, _PIXELS_PER_VECTOR):  # An even x is cache-line aligned.
        upper_cell_sum = full(0.0, FOUR_REGISTERS)
        row, slot = 0, top_slot
        for interval in range(GRID_SIZE + 1):
            lower_cell_sum = full(0.0, FOUR_REGISTERS)
            while row < buffers.interval_stops[interval]:
                gradients = load(buffers.ring_buffer, (slot, x * ORIENTATION_COUNT), FOUR_REGISTERS)
                if interval > 0:
                    upper_cell_sum += gradients * buffers.y_weights[interval - 1, np.uint64(row)]
                if interval < GRID_SIZE:
                    lower_cell_sum += gradients * buffers.y_weights[interval, np.uint64(row)]
                row += 1
                slot = slot + 1 if slot + 1 < slot_count else 0
            if interval > 0:
                store(buffers.pooled_rows, (interval - 1, x * ORIENTATION_COUNT), upper_cell_sum)
            upper_cell_sum = lower_cell_sum


@inlined
def _pool_horizontally(
    x: float, bin_size: float, left: int, width: int, buffers: ScratchBuffers, out: np.ndarray
) -> None:
    """Pool `buffers.pooled_rows` into the unnormalized descriptor `out`."""
    for cell in range(GRID_SIZE):
        start, stop = _get_cell_range(x, bin_size, cell, width)
        row0_sum = row1_sum = row2_sum = row3_sum = full(0.0, ORIENTATION_COUNT)
        for column in range(start, stop):
            weight = buffers.x_weights[cell, np.uint64(column - left)]
            offset = column * ORIENTATION_COUNT
            row0_sum += load(buffers.pooled_rows, (0, offset), ORIENTATION_COUNT) * weight
            row1_sum += load(buffers.pooled_rows, (1, offset), ORIENTATION_COUNT) * weight
            row2_sum += load(buffers.pooled_rows, (2, offset), ORIENTATION_COUNT) * weight
            row3_sum += load(buffers.pooled_rows, (3, offset), ORIENTATION_COUNT) * weight
        store(out, cell * ORIENTATION_COUNT, row0_sum)
        store(out, (GRID_SIZE + cell) * ORIENTATION_COUNT, row1_sum)
        store(out, (2 * GRID_SIZE + cell) * ORIENTATION_COUNT, row2_sum)
        store(out, (3 * GRID_SIZE + cell) * ORIENTATION_COUNT, row3_sum)


@inlined
def _normalize_descriptor(descriptor: np.ndarray, root: bool) -> float:
    """Clip and L2-normalize `descriptor` in place, and return its original norm."""
    input_squares = output_squares = full(0.0, LANES)
    for offset in range(0, SIFT_LENGTH, LANES):
        input_squares += load(descriptor, offset, LANES) * load(descriptor, offset, LANES)
    norm = np.sqrt(lane_sum(input_squares))
    for offset in range(0, SIFT_LENGTH, LANES):
        clipped = minimum(load(descriptor, offset, LANES), _CLIP_THRESHOLD * norm)
        output_squares += clipped if root else clipped * clipped
        store(descriptor, offset, sqrt(clipped) if root else clipped)
    factor = 1 / np.sqrt(lane_sum(output_squares)) if norm > _MIN_NORM else np.float32(0)
    for offset in range(0, SIFT_LENGTH, LANES):
        store(descriptor, offset, load(descriptor, offset, LANES) * factor)
    return norm


@inlined
def _find_group_stop(points: np.ndarray, start: int) -> int:
    """Return the stop index of the consecutive points that share the vertical pass of `start`.

    They have equal y and bin size, and overlapping windows in ascending order of x.
    """
    y, bin_size = points[start, 1], points[start, 2]
    stop = start + 1
    while (
        stop < len(points)
        and (points[stop, 1], points[stop, 2]) == (y, bin_size)
        and 0 <= points[stop, 0] - points[stop - 1, 0] < 2 * WINDOW_RADIUS * bin_size
    ):
        stop += 1
    return stop


@compiled
def describe_upright_points(
    plane: np.ndarray,
    points: np.ndarray,
    tile_size: int,
    keypoint_indices: np.ndarray,
    root: bool,
    buffers: ScratchBuffers,
    out: np.ndarray,
    contrasts: np.ndarray,
    channel: int,
) -> None:
    """Write the descriptors of `points` to `out[keypoint_indices, channel]`.

    Rows of `points` are (x, y, bin size) in tiles, sorted by the bottom edge of their windows.
    `contrasts` receives the approximate change of `plane` across one bin.
    """
    height = _count_tiles(len(plane), tile_size)
    width = _count_tiles(plane.shape[1], tile_size)
    buffers.next_rows[:] = 0
    group_stop = 0
    cached_weights_key = (0.0, 0.0, 0)
    for index in range(len(points)):
        x, y, bin_size = points[index, 0], points[index, 1], points[index, 2]
        left, right = _get_window_range(x, bin_size, width)
        if index >= group_stop:
            group_stop = _find_group_stop(points, index)
            _, bottom = _get_interior_range(y, y + WINDOW_RADIUS * bin_size, height)
            last_x = points[group_stop - 1, 0]
            _, group_right = _get_interior_range(x, last_x + WINDOW_RADIUS * bin_size, width)
            _bin_window(plane, left, group_right, bottom, tile_size, buffers)
            _pool_vertically(y, bin_size, left, group_right, height, buffers)
        weights_key = (x - left, bin_size, right - left)
        if weights_key != cached_weights_key:
            cached_weights_key = weights_key
            _fill_spatial_weights(x, bin_size, left, right, buffers.x_weights)
        descriptor = out[keypoint_indices[index], channel]
        _pool_horizontally(x, bin_size, left, width, buffers, descriptor)
        # A linear ramp that rises by 1 per bin has a norm of about 3 times the bin size in pixels.
        contrast = _normalize_descriptor(descriptor, root) / (3 * bin_size * tile_size)
        contrasts[keypoint_indices[index], channel] = contrast


@compiled
def describe_warped_points(
    plane: np.ndarray,
    points: np.ndarray,
    frames: np.ndarray,
    keypoint_indices: np.ndarray,
    root: bool,
    patch: np.ndarray,
    patch_point: np.ndarray,
    buffers: ScratchBuffers,
    out: np.ndarray,
    contrasts: np.ndarray,
    channel: int,
) -> None:
    """Resample each of `points` through its row of `frames`, and describe the upright patch.

    `patch` and `patch_point`, of shape (1, 3), are scratch buffers.
    """
    patch_center = (len(patch) - 1) / 2
    tile_size = np.int64(1)
    for index in range(len(points)):
        patch_point[0, 0] = patch_point[0, 1] = patch_center
        patch_point[0, 2] = points[index, 2]
        warp_patch(plane, points[index, 0], points[index, 1], frames[index], patch)
        describe_upright_points(
            patch,
            patch_point,
            tile_size,
            keypoint_indices[index:],
            root,
            buffers,
            out,
            contrasts,
            channel,
        )
