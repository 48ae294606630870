"""Octave iteration, non-maximum suppression and sorting, shared by the scale-space detectors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skcolor._numba import LANES, inlined, load_masked, mask_to_bits, maximum, ramp
from skcolor.image import (
    DOWNSAMPLING_SIGMA,
    ScaleSpace,
    blur_planes,
    compute_incremental_sigma,
    find_inside_points,
    read_mask,
)
from skcolor.records import Keypoints

_BAND_PIXEL_COUNT = 1 << 20  # An octave is processed in bands of rows, which bounds the memory.
_MIN_OCTAVE_SIZE = 8  # The minimum height and width of an octave, in its pixels.
_MARGIN_SIGMAS = 7  # An upper bound on the support radius of two consecutive blurs.
# An edge that ends at the boundary of a mask resembles a corner or a blob up to this many sigmas
# from the boundary.
_MASK_MARGIN_SIGMAS = 3.0

# Maps levels of shape (n_levels, n_channels, height, width), and scratch planes, to a new array of
# shape (n_points, 4), with the columns x, y, fractional level index and response.
OctaveDetector = Callable[[np.ndarray, np.ndarray], np.ndarray]


@functools.lru_cache(maxsize=64)
def _plan_blur_cascade(base_sigma: float, sigmas: tuple[float, ...]) -> list[tuple[int, float]]:
    """Return each level's source index, where 0 is the octave's base, and its incremental sigma.

    The source is the coarsest earlier level whose incremental sigma is at least 1, so that the
    Gaussian kernel is adequately sampled.
    """
    cascade, source_sigmas = [], [base_sigma]
    for sigma in sigmas:
        eligible_sigmas = (
            candidate
            for candidate in source_sigmas
            if compute_incremental_sigma(sigma, candidate) >= 1
        )
        source_sigma = max(eligible_sigmas, default=base_sigma)
        source_index = source_sigmas.index(source_sigma)
        cascade.append((source_index, compute_incremental_sigma(sigma, source_sigma)))
        source_sigmas.append(max(sigma, base_sigma))
    return cascade


def _fill_levels(
    planes: np.ndarray, base_sigma: float, sigmas: Sequence[float], levels: np.ndarray
) -> None:
    """Blur `planes` from `base_sigma` to each of `sigmas`."""
    sources = planes, *levels
    cascade = _plan_blur_cascade(base_sigma, tuple(sigmas))
    for level, (source_index, incremental_sigma) in zip(levels, cascade):
        blur_planes(sources[source_index], incremental_sigma, level)


def _offer_downsampling_level(
    scale_space: ScaleSpace, base_sigma: float, sigmas: Sequence[float], levels: np.ndarray
) -> None:
    """Spare `scale_space` a blur, if one of `levels` is the one that it would compute."""
    cascade = _plan_blur_cascade(base_sigma, tuple(sigmas))
    for sigma, (source_index, _), level in zip(sigmas, cascade, levels):
        if sigma == DOWNSAMPLING_SIGMA and source_index == 0:
            scale_space.add_octave(level)


def search_octaves(
    scale_space: ScaleSpace,
    sigmas: Sequence[float],
    levels_per_octave: int,
    scratch_plane_count: int,
    detect_in_octave: OctaveDetector,
) -> np.ndarray:
    """Call `detect_in_octave` on each octave, blurred to `sigmas`, and concatenate the points.

    The result has shape (n_points, 4): x, y and sigma in image pixels, and the response.
    """
    point_arrays = [np.empty((0, 4), np.float32)]
    margin = int(_MARGIN_SIGMAS * sigmas[-1]) + 3
    image_size = min(scale_space.base(0)[0].shape[1:])
    level_plane_count = len(sigmas) * len(scale_space.base(0)[0])
    octave = 0
    while image_size >> octave >= _MIN_OCTAVE_SIZE:
        base_planes, base_sigma = scale_space.base(octave)
        height, width = base_planes.shape[1:]
        band_height = max(_BAND_PIXEL_COUNT // width, 8 * margin)
        for band_start in range(0, height, band_height):
            band_stop = band_start + band_height
            padded_start = max(band_start - margin, 0)
            planes = np.ascontiguousarray(base_planes[:, padded_start : band_stop + margin])
            # One block for all large temporaries lets malloc reuse it, without page faults.
            buffers = np.empty(
                (level_plane_count + scratch_plane_count, *planes.shape[1:]), np.float32
            )
            levels = buffers[:level_plane_count].reshape(len(sigmas), *planes.shape)
            _fill_levels(planes, base_sigma, sigmas, levels)
            if height <= band_height and scale_space.count_octaves() == octave + 1:
                _offer_downsampling_level(scale_space, base_sigma, sigmas, levels)
            points = detect_in_octave(levels, buffers[level_plane_count:])
            del buffers, levels
            points[:, 1] += padded_start
            if height > band_height:
                points = points[(band_start <= points[:, 1]) & (points[:, 1] < band_stop)]
            points[:, 2] = sigmas[0] * 2 ** (points[:, 2] / levels_per_octave)
            points[:, :3] *= 2**octave
            point_arrays.append(points)
        octave += 1
    return np.concatenate(point_arrays)


def make_sorted_keypoints(image: Any, points: np.ndarray, magnification: float) -> Keypoints:
    """Convert rows of x, y, sigma and response to keypoints, sorted by decreasing response.

    Points outside the mask of `image`, or near its boundary, are discarded.
    """
    if (mask := read_mask(image)) is not None:
        points = points[find_inside_points(points[:, :2], mask, _MASK_MARGIN_SIGMAS * points[:, 2])]
    sorted_points = points.take(np.argsort(-points[:, 3], kind="stable"), axis=0)
    scales = sorted_points[:, 2] * np.float32(magnification)
    return Keypoints(image, sorted_points[:, :2], scales, sorted_points[:, 3])


@inlined
def find_local_maxima(plane: np.ndarray, y: int, x: int, sign: float, threshold: float) -> int:
    """Return a bitmask of the 3 x 3 local maxima of `sign * plane` that exceed `threshold`.

    Bit i is the pixel (x + i, y). A tie is resolved in favor of the first pixel in raster order.
    """
    center = load_masked(plane, (y, x), LANES) * sign
    preceding_max = maximum(load_masked(plane, (y, x - 1), LANES) * sign, threshold)
    following_max = load_masked(plane, (y, x + 1), LANES) * sign
    for dx in range(-1, 2):
        preceding_max = maximum(load_masked(plane, (y - 1, x + dx), LANES) * sign, preceding_max)
        following_max = maximum(load_masked(plane, (y + 1, x + dx), LANES) * sign, following_max)
    is_maximum = (center > preceding_max) & (center >= following_max)
    is_interior = ramp(LANES) < plane.shape[1] - 1 - x
    return mask_to_bits(is_maximum & is_interior)
