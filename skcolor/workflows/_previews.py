"""Thumbnails that show a region of interest and an evidence map, without matplotlib."""

from typing import Any

import numpy as np
from PIL import Image

from skcolor.image import get_unmasked_image, make_thumbnail, read_mask, read_original_size
from skcolor.records import MaskedImage

_SIDE_LENGTH = 240
_POSITIVE_RGB, _NEGATIVE_RGB = (255, 30, 0), (0, 90, 255)
_MAX_OPACITY = 0.75
_MIN_GRAY_LEVEL = 50  # Both colors are visible on this gray, unlike on black.
_OUTSIDE_BRIGHTNESS = 0.3


def reduce_evidence_map(evidence_map: np.ndarray) -> np.ndarray:
    """Return the map at the size of a preview at most."""
    image = Image.fromarray(evidence_map.astype(np.float32))
    image.thumbnail((_SIDE_LENGTH, _SIDE_LENGTH), Image.Resampling.BOX)
    return np.array(image)


def _resize_plane(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    resized = Image.fromarray(plane.astype(np.float32)).resize(size, Image.Resampling.BILINEAR)
    return np.asarray(resized)[..., None]


def _make_region_mask(image: MaskedImage) -> np.ndarray:
    width, height = read_original_size(image)
    left, top, right, bottom = image.box or (0, 0, width, height)
    is_inside = np.zeros((height, width), bool)
    mask = read_mask(image)  # It has the size of the box.
    is_inside[max(top, 0) : bottom, max(left, 0) : right] = True if mask is None else mask
    return is_inside


def make_preview(image: Any, evidence_map: np.ndarray | None = None) -> Image.Image:
    """Return a thumbnail that is dark outside any region, and gray under any evidence map."""
    thumbnail = make_thumbnail(get_unmasked_image(image), _SIDE_LENGTH)
    pixels = np.asarray(thumbnail, np.float32)
    if evidence_map is not None:
        gray = _MIN_GRAY_LEVEL + pixels.mean(axis=2, keepdims=True) * (1 - _MIN_GRAY_LEVEL / 255)
        evidence = _resize_plane(evidence_map, thumbnail.size)
        opacity = _MAX_OPACITY * np.abs(evidence) / (np.abs(evidence).max() or 1)
        colors = np.where(evidence > 0, _POSITIVE_RGB, _NEGATIVE_RGB)
        pixels = (1 - opacity) * gray + opacity * colors
    if isinstance(image, MaskedImage):
        coverage = _resize_plane(_make_region_mask(image), thumbnail.size)
        pixels = pixels * (_OUTSIDE_BRIGHTNESS + (1 - _OUTSIDE_BRIGHTNESS) * coverage)
    return Image.fromarray(np.rint(pixels).astype(np.uint8))
