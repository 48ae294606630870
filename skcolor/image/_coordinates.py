"""Mapping keypoints between a cropped or reduced image and its original image."""

from typing import Any

import numpy as np

from skcolor.image._pixels import get_region_image, read_box, read_image_size, read_original_size
from skcolor.records import Box, Keypoints, WorkingImage


def _compute_reduction_factors(image: Any, box: Box | None) -> np.ndarray:
    """Return the size of `box`, or else of the original image, divided by that of `image`."""
    original_image, has_size_limit = image, False
    while isinstance(original_image, WorkingImage):
        has_size_limit |= original_image.max_pixels is not None
        original_image = original_image.image
    if not has_size_limit:
        return np.ones(2)
    try:
        size = read_original_size(image) if box is None else np.subtract(box[2:], box[:2])
        return np.divide(size, read_image_size(image))
    except OSError as error:
        error.add_note("The image's size is needed to convert the coordinates of a WorkingImage.")
        raise


def _get_origin(box: Box | None) -> np.ndarray:
    return np.zeros(2) if box is None else np.array(box[:2], float)


def _rescale_keypoints(
    keypoints: Keypoints, factors: np.ndarray, offset: np.ndarray, image: Any
) -> Keypoints:
    """Return `keypoints` in `image`: enlarged by `factors`, and then translated by `offset`."""
    # Resizing keeps the image's corner fixed, which is half a pixel from the origin.
    xy = (keypoints.xy.astype(np.float64) + 0.5) * factors - 0.5 + offset
    # The two factors differ only by the rounding of the size, so circles and angles are kept.
    mean_factor = np.sqrt(factors.prod())
    shape = None if keypoints.shape is None else factors[:, None] / mean_factor * keypoints.shape
    scale = keypoints.scale * mean_factor
    return Keypoints(image, xy, scale, keypoints.response, keypoints.angle, shape)


def map_to_original_image(keypoints: Keypoints) -> Keypoints:
    """Return `keypoints` in the coordinates of their image before any crop or reduction."""
    box = read_box(keypoints.image)
    if box is None and not isinstance(keypoints.image, WorkingImage):
        return keypoints
    factors = _compute_reduction_factors(get_region_image(keypoints), box)
    return _rescale_keypoints(keypoints, factors, _get_origin(box), None)


def map_to_working_image(keypoints: Keypoints) -> Keypoints:
    """Convert imported `keypoints` from original coordinates to those of `keypoints.image`."""
    box = read_box(keypoints.image)
    if box is None and not isinstance(keypoints.image, WorkingImage):
        return keypoints
    factors = _compute_reduction_factors(keypoints.image, box)
    return _rescale_keypoints(keypoints, 1 / factors, -_get_origin(box) / factors, keypoints.image)
