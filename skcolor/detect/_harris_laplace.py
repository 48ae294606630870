"""The simplified Harris-Laplace detector, on any number of channels.

Equation numbers refer to van de Sande et al., "Color Descriptors for Object Category Recognition".
"""

import functools

import numpy as np

from skcolor._numba import (
    LANES,
    compiled,
    full,
    inlined,
    interpolate_peak,
    load_masked,
    lowest_bit,
    prefetch,
    store_masked,
)
from skcolor.detect._octave_search import find_local_maxima, search_octaves
from skcolor.image import ScaleSpace, blur_planes, compute_gradient

_LEVELS_PER_OCTAVE = 4
# Three hold the tensor. Local maxima are never adjacent, so those of one level fit in one plane.
_SCRATCH_PLANE_COUNT = 3 + _LEVELS_PER_OCTAVE
# The differentiation scale is two levels below the integration scale: sigma_D = 0.71 sigma_I.
_DERIVATIVE_LEVEL_OFFSET = 2
_SQUARED_SCALE_RATIO = 2 ** (2 / _LEVELS_PER_OCTAVE)  # The ratio of sigma² between adjacent levels.


@compiled
def _compute_gradient_products(planes: np.ndarray, tensor: np.ndarray) -> None:
    """Write Ix², Ix Iy and Iy², summed over channels, to `tensor`, of shape (3, height, width).

    Border pixels are set to zero.
    """
    channel_count, height, width = planes.shape
    for y in range(height):
        tensor[0, y, 0] = tensor[1, y, 0] = tensor[2, y, 0] = 0
        for x in range(1, width, LANES):
            xx = xy = yy = full(0.0, LANES)
            for channel in range(channel_count if 0 < y < height - 1 and x < width - 1 else 0):
                gradient_x, gradient_y = compute_gradient(planes[channel], y, x)
                xx = xx + gradient_x * gradient_x
                xy = xy + gradient_x * gradient_y
                yy = yy + gradient_y * gradient_y
            store_masked(tensor, (0, y, x), xx)
            store_masked(tensor, (1, y, x), xy)
            store_masked(tensor, (2, y, x), yy)


@inlined
def _compute_laplacian(pixels: np.ndarray, index: int, width: int) -> float:
    """Return the five-point Laplacian at an interior `index` of flattened planes."""
    center, row, one = np.uint64(index), np.uint64(width), np.uint64(1)
    vertical_sum = pixels[center - row] + pixels[center + row]
    return vertical_sum + pixels[center - one] + pixels[center + one] - 4 * pixels[center]


@inlined
def _interpolate_laplacian(
    pixels: np.ndarray, height: int, width: int, y: int, x: int, dy: float, dx: float
) -> float:
    """Return the absolute Laplacian at (x + dx, y + dy), summed over channels (equation 6).

    It is interpolated linearly, because it varies rapidly with position near a corner.
    """
    step_y = (min(max(y + (1 if dy > 0 else -1), 1), height - 2) - y) * width
    step_x = min(max(x + (1 if dx > 0 else -1), 1), width - 2) - x
    laplacian_sum, index = 0.0, y * width + x
    while index < len(pixels):
        center = _compute_laplacian(pixels, index, width)
        slope_y = _compute_laplacian(pixels, index + step_y, width) - center
        slope_x = _compute_laplacian(pixels, index + step_x, width) - center
        laplacian_sum += abs(center + abs(dy) * slope_y + abs(dx) * slope_x)
        index += height * width
    return laplacian_sum


@inlined
def _compute_harris_response(tensor: np.ndarray, y: int, k: float, normalization: float) -> None:
    """Overwrite `tensor[0, y]` with `normalization` times det(M) - k trace(M)² (equation 2)."""
    for x in range(0, tensor.shape[2], LANES):
        xx = load_masked(tensor, (0, y, x), LANES)
        yy = load_masked(tensor, (2, y, x), LANES)
        xy = load_masked(tensor, (1, y, x), LANES)
        determinant = xx * yy - xy * xy
        trace = xx + yy
        store_masked(tensor, (0, y, x), (determinant - trace * trace * k) * normalization)


@compiled
def _find_corners(
    tensor: np.ndarray,
    levels: np.ndarray,
    level: int,
    k: float,
    normalization: float,
    threshold: float,
    laplacian_threshold: float,
    scale_tolerance: float,
    points: np.ndarray,
) -> int:
    """Write the corners whose Laplacian is maximal at `level` to `points`; return their count.

    Each row of `levels` holds the flattened planes of one level.
    """
    response = tensor[0]
    height, width = response.shape
    point_count = 0
    adjacent_levels = levels[level - 1 : level + 2]
    for y in range(-1, height - 1):
        _compute_harris_response(tensor, y + 1, k, normalization)
        for x_start in range(1, width - 1 if y > 0 else 0, LANES):
            offset = (y + 3) * width + x_start  # The first row that no Laplacian has read yet.
            while offset < adjacent_levels.size:
                prefetch(adjacent_levels, offset)
                offset += height * width
            maximum_bits = find_local_maxima(response, y, x_start, 1.0, threshold)
            while maximum_bits:
                x = x_start + lowest_bit(maximum_bits)
                maximum_bits &= maximum_bits - 1
                dx = interpolate_peak(response[y, x - 1], response[y, x], response[y, x + 1])
                dy = interpolate_peak(response[y - 1, x], response[y, x], response[y + 1, x])
                # The Laplacians at three levels, scale-normalized relative to `level`.
                position = height, width, y, x, dy, dx
                fine = _interpolate_laplacian(levels[level - 1], *position) / _SQUARED_SCALE_RATIO
                center = _interpolate_laplacian(levels[level], *position)
                if center <= max((1 - scale_tolerance) * fine, laplacian_threshold):
                    continue
                coarse = _interpolate_laplacian(levels[level + 1], *position) * _SQUARED_SCALE_RATIO
                points[point_count, 0] = x + dx
                points[point_count, 1] = y + dy
                points[point_count, 2] = level + interpolate_peak(fine, center, coarse)
                points[point_count, 3] = response[y, x]
                point_count += center > (1 - scale_tolerance) * coarse
    return point_count


def _detect_in_octave(
    sigmas: list[float],
    k: float,
    threshold: float,
    laplacian_threshold: float,
    scale_tolerance: float,
    levels: np.ndarray,
    scratch: np.ndarray,
) -> np.ndarray:
    """Return the corners in `levels` as rows of x, y, fractional level index and response."""
    channel_count, tensor = levels.shape[1], scratch[:3]
    points = scratch[3:].reshape(-1, 4)
    point_count = 0
    for derivative_level in range(_LEVELS_PER_OCTAVE):
        level = derivative_level + _DERIVATIVE_LEVEL_OFFSET
        _compute_gradient_products(levels[derivative_level], tensor)
        blur_planes(tensor, sigmas[level], tensor)
        # Averaging over channels makes the thresholds independent of `channel_count`.
        normalization = (sigmas[derivative_level] ** 2 / channel_count) ** 2
        min_laplacian = laplacian_threshold * channel_count / sigmas[level] ** 2
        point_count += _find_corners(
            tensor,
            levels.reshape(len(levels), -1),
            level,
            k,
            normalization,
            threshold,
            min_laplacian,
            scale_tolerance,
            points[point_count:],
        )
    return points[:point_count].copy()


def detect_harris_laplace(
    scale_space: ScaleSpace,
    min_scale: float,
    k: float,
    threshold: float,
    laplacian_threshold: float,
    scale_tolerance: float,
) -> np.ndarray:
    """Return the corners as rows of x, y, integration scale and Harris response."""
    relative_levels = range(-_DERIVATIVE_LEVEL_OFFSET, _LEVELS_PER_OCTAVE + 1)
    sigmas = [min_scale * 2 ** (level / _LEVELS_PER_OCTAVE) for level in relative_levels]
    parameters = float(k), float(threshold), float(laplacian_threshold), float(scale_tolerance)
    detect_in_octave = functools.partial(_detect_in_octave, sigmas, *parameters)
    return search_octaves(
        scale_space, sigmas, _LEVELS_PER_OCTAVE, _SCRATCH_PLANE_COUNT, detect_in_octave
    )
