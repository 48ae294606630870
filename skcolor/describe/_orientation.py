"""Dominant orientation assignment, and mirror normalization of SIFT descriptors."""

import math

import numpy as np

from skcolor._numba import (
    LANES,
    allocate_aligned_zeros,
    compiled,
    compute_angle_in_turns,
    exp,
    full,
    inlined,
    interpolate_peak,
    lane_sum,
    load,
    make_shuffle,
    ramp,
    sqrt,
    store,
    to_float,
    where,
)
from skcolor.describe._sift_core import (
    GRID_SIZE,
    ORIENTATION_COUNT,
    SIFT_LENGTH,
)
from skcolor.image import ScaleSpace, compute_gradient, iter_pyramid_levels, warp_patch

_ANGLE_BIN_COUNT = 36
_SMOOTHING_PASS_COUNT = 4
_WINDOW_SIGMA = 1.5  # The sigma of the Gaussian window, in units of the keypoint's scale.
# The x component of the orientation bin in each lane.
_ORIENTATION_COSINES = (
    np.cos(np.arange(LANES) * 2 * np.pi / ORIENTATION_COUNT).round(7).astype(np.float32)
)
# A horizontal flip reverses the columns of cells, and maps each angle to pi - angle.
_mirror_orientations = make_shuffle(
    lambda count: [(count // 2 - index) % count for index in range(count)]
)


@inlined
def compute_polar_gradients(plane: np.ndarray, y: int, polar_row: np.ndarray) -> None:
    """Write the gradient magnitudes and orientations of row `y` to the two rows of `polar_row`.

    Orientations are in turns, counterclockwise on screen from +x.
    """
    for x in range(1, plane.shape[1] - 1, LANES):
        gradient_x, gradient_y = compute_gradient(plane, y, x)
        squared_magnitude = gradient_x * gradient_x + gradient_y * gradient_y
        is_valid = squared_magnitude > 0.0  # False for NaN, where a patch is outside the image.
        store(polar_row, (0, x), where(is_valid, sqrt(squared_magnitude), 0.0))
        orientation = compute_angle_in_turns(gradient_x, 0.0 - gradient_y)
        store(polar_row, (1, x), where(is_valid, orientation, 0.0))


@inlined
def _smooth_histogram(histogram: np.ndarray) -> None:
    """Convolve the circular `histogram` repeatedly with the box filter [1, 1, 1], in place."""
    for _ in range(_SMOOTHING_PASS_COUNT):
        previous_value, first_value = histogram[-1], histogram[0]
        for index in range(_ANGLE_BIN_COUNT):
            next_value = histogram[index + 1] if index + 1 < _ANGLE_BIN_COUNT else first_value
            current_value = histogram[index]
            histogram[index] = previous_value + current_value + next_value
            previous_value = current_value


@inlined
def _find_peak_angle(histogram: np.ndarray) -> float:
    """Return the interpolated position of the maximum of `histogram`, in radians."""
    peak_bin = 0
    for index in range(_ANGLE_BIN_COUNT):
        peak_bin = index if histogram[index] > histogram[peak_bin] else peak_bin
    next_bin = (peak_bin + 1) % _ANGLE_BIN_COUNT
    offset = interpolate_peak(histogram[peak_bin - 1], histogram[peak_bin], histogram[next_bin])
    return (peak_bin + offset) * 2 * np.pi / _ANGLE_BIN_COUNT


@inlined
def _fill_orientation_histogram(
    patch: np.ndarray, window_sigma: float, polar_row: np.ndarray, histogram: np.ndarray
) -> None:
    """Bin the gradient orientations of `patch`, weighted by magnitude and a Gaussian window."""
    patch_center = (len(patch) - 1) / 2
    histogram[:] = 0
    for y in range(1, len(patch) - 1):
        compute_polar_gradients(patch, y, polar_row)
        for x in range(1, len(patch) - 1, LANES):
            dx = to_float(ramp(LANES)) + (x - patch_center)
            squared_distance = dx * dx + (y - patch_center) ** 2
            gaussian = exp(squared_distance * (-0.5 / window_sigma**2))
            store(polar_row, (0, x), load(polar_row, (0, x), LANES) * gaussian)
        for x in range(1, len(patch) - 1):
            magnitude = polar_row[0, x]
            position = polar_row[1, x] * _ANGLE_BIN_COUNT
            lower_bin = int(position)
            histogram[lower_bin % _ANGLE_BIN_COUNT] += magnitude * (lower_bin + 1 - position)
            histogram[(lower_bin + 1) % _ANGLE_BIN_COUNT] += magnitude * (position - lower_bin)


@compiled
def _fill_dominant_angles(
    plane: np.ndarray,
    points: np.ndarray,
    frames: np.ndarray,
    patch: np.ndarray,
    polar_row: np.ndarray,
    histogram: np.ndarray,
    angles: np.ndarray,
) -> None:
    """Write the dominant orientation at each of `points` (x, y, window sigma) to `angles`."""
    for index in range(len(points)):
        warp_patch(plane, points[index, 0], points[index, 1], frames[index], patch)
        _fill_orientation_histogram(patch, points[index, 2], polar_row, histogram)
        _smooth_histogram(histogram)
        angles[index] = _find_peak_angle(histogram)


def compute_dominant_angles(
    gray: np.ndarray, xy: np.ndarray, scale: np.ndarray, frames: np.ndarray
) -> np.ndarray:
    """Return each keypoint's dominant gradient orientation, in radians.

    It is measured after affine normalization by `frames`, of shape (n_keypoints, 2, 2).
    """
    angles = np.zeros(len(xy))
    for planes, pixel_size, _, indices in iter_pyramid_levels(ScaleSpace(gray), scale):
        window_sigmas = _WINDOW_SIGMA * scale[indices]
        points = np.column_stack([xy[indices], window_sigmas]).astype(np.float64) / pixel_size
        level_frames = frames[indices].reshape(-1, 4)
        patch_size = 2 * math.ceil(3 * points[:, 2].max()) + 3
        patch = allocate_aligned_zeros(patch_size, patch_size)
        polar_row = allocate_aligned_zeros(2, patch_size + LANES)
        histogram = np.empty(_ANGLE_BIN_COUNT)
        level_angles = np.empty(len(indices))
        _fill_dominant_angles(
            planes[0], points, level_frames, patch, polar_row, histogram, level_angles
        )
        angles[indices] = level_angles
    return angles


@inlined
def _mirror_descriptor(descriptor: np.ndarray) -> None:
    for row in range(GRID_SIZE):
        for column in range(GRID_SIZE // 2):
            left = (row * GRID_SIZE + column) * ORIENTATION_COUNT
            right = (row * GRID_SIZE + GRID_SIZE - 1 - column) * ORIENTATION_COUNT
            left_cell = load(descriptor, left, ORIENTATION_COUNT)
            right_cell = load(descriptor, right, ORIENTATION_COUNT)
            store(descriptor, left, _mirror_orientations(right_cell))
            store(descriptor, right, _mirror_orientations(left_cell))


@compiled
def canonicalize_mirror(descriptors: np.ndarray) -> None:
    """Flip, in place, each descriptor whose first channel has a negative total x gradient.

    `descriptors` has shape (n_keypoints, n_channels, SIFT_LENGTH).
    """
    for keypoint_index in range(len(descriptors)):
        orientation_sums = full(0.0, LANES)
        for offset in range(0, SIFT_LENGTH, LANES):
            orientation_sums += load(descriptors, (keypoint_index, 0, offset), LANES)
        total_gradient_x = lane_sum(orientation_sums * load(_ORIENTATION_COSINES, 0, LANES))
        if total_gradient_x < 0:
            for channel in range(descriptors.shape[1]):
                _mirror_descriptor(descriptors[keypoint_index, channel])
