"""Measuring which part of an image remains after a network's preprocessing.

Image processors resize and crop by many different rules. So a processor is applied to an image
whose values are its own coordinates, and a line is fitted to the result.
"""

from collections.abc import Callable

import numpy as np

_MAX_LEVEL = 255
_MAX_REFINEMENTS = 4


def _make_ramp_image(size: np.ndarray, start: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Return x in R and B, so that their order is irrelevant, and y in G."""
    x_levels, y_levels = (
        np.rint(np.interp(np.arange(length), [first, first + extent], [0, _MAX_LEVEL]))
        for length, first, extent in zip(size, start, span)
    )
    image = np.empty((size[1], size[0], 3), np.uint8)
    image[..., 0] = image[..., 2] = x_levels
    image[..., 1] = y_levels[:, None]
    return image


def _fit_interval(levels: np.ndarray, start: float, span: float, length: int) -> np.ndarray:
    """Return the coordinates of the outer edges of the first and the last output pixel."""
    is_linear = (levels > 0) & (levels < _MAX_LEVEL)  # This excludes padding and clamped borders.
    if len(np.unique(levels[is_linear])) < 2:
        return np.array([-0.5, length - 0.5])
    coordinates = start + levels[is_linear] * span / _MAX_LEVEL
    line = np.polyfit(np.flatnonzero(is_linear), coordinates, 1)
    return np.polyval(line, [-0.5, len(levels) - 0.5])


def measure_crop_box(
    resize_and_crop: Callable[[np.ndarray], np.ndarray], width: int, height: int
) -> np.ndarray:
    """Return [[left, top], [right, bottom]] of the output, in the input's pixel coordinates.

    `resize_and_crop` maps uint8 pixels of shape (height, width, 3) to planes in the same units.
    """
    size = np.array([width, height])
    start, span = np.zeros(2), np.maximum(size - 1.0, 1)
    for _ in range(_MAX_REFINEMENTS):
        planes = resize_and_crop(_make_ramp_image(size, start, span)).astype(np.float64)
        levels = planes[0].max(axis=0), planes[1].max(axis=1)
        # A narrow crop spans few levels. Repeat with a ramp that covers little more than the crop.
        margin = 2 + span / _MAX_LEVEL
        first = start + span / _MAX_LEVEL * [axis_levels.min() for axis_levels in levels] - margin
        last = start + span / _MAX_LEVEL * [axis_levels.max() for axis_levels in levels] + margin
        box = np.column_stack([_fit_interval(*axis) for axis in zip(levels, start, span, size)])
        first, last = np.floor(first).clip(0), np.minimum(np.ceil(last), size - 1)
        if (np.maximum(last - first, 1) > span / 2).all():
            break
        start, span = first, np.maximum(last - first, 1)
    return box
