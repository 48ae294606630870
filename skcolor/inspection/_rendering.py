"""Spreading the contributions of regions over the pixels of the original image."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from skcolor.image import get_region_image, map_to_original_image, read_original_size
from skcolor.inspection._trace import Contributions
from skcolor.records import REGION_RADIUS, Keypoints, Segmentation

_MAX_GRID_CELLS = 256 * 256
_CELLS_PER_SIGMA = 4  # The grid's resolution, in cells per standard deviation of the smoothing.
_LEVELS_PER_OCTAVE = 2  # Regions of similar size share one Gaussian filter.
_MIN_SIGMA = 0.125  # In cells. A narrower filter changes nothing.


def _as_original_keypoints(
    contributions: Contributions, image_size: tuple[int, int]
) -> tuple[Keypoints, np.ndarray]:
    """Return keypoints in the original image and their values. A segment gives one per pixel."""
    regions, values = contributions
    if regions is None:
        raise ValueError(
            "compute_evidence_map needs Descriptors with regions, got regions=None. "
            "Return Descriptors(values, regions) from the descriptor stage."
        )
    region_image = get_region_image(regions)
    if (region_image_size := read_original_size(region_image)) != image_size:
        raise ValueError(
            f"The model's regions lie in an image of (width, height)={region_image_size}, but "
            f"image has {image_size}. Resize with Shrink, which keeps the original coordinates."
        )
    if isinstance(regions, Segmentation):
        rows, columns = np.nonzero(regions.labels >= 0)  # -1 marks a masked pixel.
        labels = regions.labels[rows, columns]
        values = (values / np.bincount(labels))[labels]
        scales = np.full(len(labels), 0.5 / REGION_RADIUS)
        regions = Keypoints(region_image, np.column_stack([columns, rows]), scales)
    return map_to_original_image(regions), values


def _accumulate_on_grid(xy: np.ndarray, values: np.ndarray, grid_size: np.ndarray) -> np.ndarray:
    """Add each value to the four cells around its position, with bilinear weights."""
    width, height = grid_size
    x, y = xy[:, 0].clip(0, width - 1), xy[:, 1].clip(0, height - 1)
    columns, rows = x.astype(int), y.astype(int)
    right_values, lower_fractions = values * (x - columns), y - rows
    flat_indices = rows * (width + 1) + columns
    grid = np.zeros((height + 1) * (width + 1))
    for column_offset, column_values in enumerate([values - right_values, right_values]):
        lower_values = column_values * lower_fractions
        grid += np.bincount(flat_indices + column_offset, column_values - lower_values, len(grid))
        grid += np.bincount(flat_indices + column_offset + width + 1, lower_values, len(grid))
    return grid.reshape(height + 1, width + 1)[:height, :width]


def render_contributions(
    contribution_sets: list[Contributions], image_size: tuple[int, int], smoothing: float
) -> np.ndarray:
    """Return the contributions per pixel, of shape (height, width).

    Their sum is preserved, except for what is spread beyond the border.
    """
    pixel_count = image_size[0] * image_size[1]
    smoothing_sigma = smoothing * pixel_count**0.5
    cell_size = max(1, (pixel_count / _MAX_GRID_CELLS) ** 0.5, smoothing_sigma / _CELLS_PER_SIGMA)
    grid_size = np.ceil(np.divide(image_size, cell_size)).astype(int)
    cells_per_pixel = grid_size / image_size
    grids_by_level: dict[int, np.ndarray] = {}
    for contributions in contribution_sets:
        keypoints, values = _as_original_keypoints(contributions, image_size)
        xy = (keypoints.xy + 0.5) * cells_per_pixel - 0.5
        # A uniform disk has a standard deviation of half its radius along each axis.
        sigmas = np.maximum(keypoints.scale * (REGION_RADIUS / 2 / cell_size), _MIN_SIGMA)
        levels = np.rint(_LEVELS_PER_OCTAVE * np.log2(sigmas)).astype(int)
        for level in range(levels.min(), levels.max() + 1):
            if len(indices := np.flatnonzero(levels == level)):
                grid = _accumulate_on_grid(xy.take(indices, axis=0), values[indices], grid_size)
                grids_by_level[level] = grid + grids_by_level.get(level, 0)
    total = np.zeros(grid_size[::-1])
    for level, grid in grids_by_level.items():
        region_sigma = min(2 ** (level / _LEVELS_PER_OCTAVE), grid_size.max())
        sigma = np.hypot(region_sigma, smoothing_sigma / cell_size)
        # Reflection would double the noise's variance at the border, and put false peaks there.
        total += gaussian_filter(grid, sigma, mode="constant")
    densities = Image.fromarray((total * cells_per_pixel.prod()).astype(np.float32))
    return np.array(densities.resize(image_size, Image.Resampling.BILINEAR))
