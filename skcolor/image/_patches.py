"""Grouping keypoints by pyramid level, and resampling their regions into upright squares."""

from collections.abc import Iterator

import numpy as np

from skcolor._numba import compiled
from skcolor.image._scale_space import ScaleSpace

_LEVELS_PER_OCTAVE = 4
_MIN_LEVEL = -_LEVELS_PER_OCTAVE  # A sigma of 0.5.
_MAX_GROUP_SIZE = 3  # ColorGrid loads the statistics of a group as one vector.
_LARGE_PIXELS = 1 << 22  # Above this pixel count, pyramids are built one channel at a time.


def split_channel_groups(planes: np.ndarray) -> list[slice]:
    """Split the channels into groups whose pyramids are built together, to bound memory.

    Parameters
    ----------
    planes : ndarray of shape (n_channels, height, width)
        The image.

    Returns
    -------
    list of slice
        One slice per channel if a plane exceeds `_LARGE_PIXELS`, and otherwise one per three.
    """
    group_size = 1 if planes[:1].size > _LARGE_PIXELS else _MAX_GROUP_SIZE
    return [slice(start, start + group_size) for start in range(0, len(planes), group_size)]


def iter_pyramid_levels(
    scale_space: ScaleSpace, sigmas: np.ndarray
) -> Iterator[tuple[np.ndarray, int, float, np.ndarray]]:
    """Round `sigmas` to quarter octaves, and yield each level that occurs, from fine to coarse.

    Parameters
    ----------
    scale_space : ScaleSpace
        The image's scale space.
    sigmas : ndarray of shape (n_keypoints,)
        The blur that each keypoint requires, in image pixels. Values are raised to at least 0.5.

    Yields
    ------
    planes : ndarray of shape (n_channels, level_height, level_width)
        The level.
    pixel_size : int
        The side of the level's pixels, in image pixels.
    sigma : float
        The level's blur, in its own pixels.
    indices : ndarray of shape (n_level_keypoints,)
        The indices of the `sigmas` that round to this level.
    """
    level_indices = np.rint(_LEVELS_PER_OCTAVE * np.log2(np.maximum(sigmas, 0.5))).astype(int)
    for level_index in np.flatnonzero(np.bincount(level_indices - _MIN_LEVEL)).tolist():
        level_index += _MIN_LEVEL
        octave = max(level_index // _LEVELS_PER_OCTAVE, 0)
        sigma = 2 ** (level_index / _LEVELS_PER_OCTAVE - octave)
        keypoint_indices = np.flatnonzero(level_indices == level_index)
        yield scale_space.level(octave, sigma), 2**octave, sigma, keypoint_indices


@compiled
def warp_patch(plane: np.ndarray, x: float, y: float, frame: np.ndarray, patch: np.ndarray) -> None:
    """Resample an affine region of `plane` into `patch`, by bilinear interpolation.

    Parameters
    ----------
    plane : ndarray of shape (height, width)
        One channel of the image.
    x, y : float
        The position in `plane` of the patch's center, in pixels.
    frame : ndarray of shape (4,)
        The row-major 2 × 2 matrix that maps (x, y) offsets in `patch` to offsets in `plane`.
    patch : ndarray of shape (patch_size, patch_size)
        The output. Samples outside `plane` are NaN.
    """
    height, width = plane.shape
    patch_center = (len(patch) - 1) / 2
    for row in range(len(patch)):
        row_start_x = x - frame[0] * patch_center + frame[1] * (row - patch_center)
        row_start_y = y - frame[2] * patch_center + frame[3] * (row - patch_center)
        for column in range(len(patch)):
            source_x = row_start_x + frame[0] * column
            source_y = row_start_y + frame[2] * column
            if 0 <= source_x < width - 1 and 0 <= source_y < height - 1:
                floor_y, floor_x = np.int64(source_y), np.int64(source_x)
                x_fraction = np.float32(source_x - floor_x)
                y_fraction = np.float32(source_y - floor_y)
                # Unsigned indices omit numba's check for negative values.
                top, left = np.uint64(floor_y), np.uint64(floor_x)
                bottom, right = top + np.uint64(1), left + np.uint64(1)
                upper = plane[top, left] + (plane[top, right] - plane[top, left]) * x_fraction
                lower = (
                    plane[bottom, left] + (plane[bottom, right] - plane[bottom, left]) * x_fraction
                )
                patch[row, column] = upper + (lower - upper) * y_fraction
            else:
                patch[row, column] = np.nan
