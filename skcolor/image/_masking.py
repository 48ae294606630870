"""Restricting decoded pixels to a region of interest."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from skcolor._utils import freeze_array, get_image_name
from skcolor.image._arrays import (
    MAX_PIXELS,
    DecodedImage,
    Size,
    check_array_layout,
    check_size,
    get_standard_maximum,
    interpret_bands,
)
from skcolor.image._containers import unwrap_image
from skcolor.image._decoding import decode
from skcolor.image._pillow import convert_pillow_image
from skcolor.records import Box, MaskedImage

# With this `max_pixels`, a decoder accepts `MAX_REDUCIBLE_PIXELS`, and still does not reduce a
# JPEG: the smallest reduction is to a quarter of the pixels, which is below `MAX_PIXELS`.
_FULL_RESOLUTION = MAX_PIXELS


def _decode_full_resolution(content: Any) -> DecodedImage:
    if isinstance(content, Image.Image):
        return convert_pillow_image(content, _FULL_RESOLUTION)
    return decode(content, _FULL_RESOLUTION)


def _load_mask(mask: Any, size: Size) -> np.ndarray:
    """Return `MaskedImage.mask` as a Boolean array, or raise `ValueError` unless it has `size`."""
    name = get_image_name(mask)
    if not isinstance(mask, np.ndarray):
        decoded = _decode_full_resolution(unwrap_image(mask))
        mask = (np.abs(decoded.pixels) > 0).any(axis=2)
        if decoded.alpha is not None:
            mask &= decoded.alpha[..., 0] > 0
    if mask.shape != size[::-1]:
        raise ValueError(
            f"mask{f' ({name})' if name else ''} has shape {mask.shape}, but the upright image has "
            f"(height, width) = {size[::-1]}. Pass a mask of the whole image, also with a box."
        )
    return mask


def _make_crop_slices(box: Box | None, size: Size) -> tuple[slice, slice]:
    """Return the rows and columns of `box`, or raise `ValueError` if it exceeds `size`."""
    left, top, right, bottom = box or (0, 0, *size)
    if right > size[0] or bottom > size[1]:
        raise ValueError(
            f"box={box} exceeds the upright image, which has width={size[0]} and height={size[1]}. "
            "Pass (left, top, right, bottom) within the image."
        )
    return slice(top, bottom), slice(left, right)


def _erase_outside(pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Replace the outside pixels by one inside pixel, which preserves the inside's extremes."""
    if mask is None:
        return pixels
    if not mask.any():
        return np.zeros_like(pixels)
    first_inside_index = np.unravel_index(mask.argmax(), mask.shape)
    return np.where(mask[..., None], pixels, pixels[first_inside_index])


def _find_unmasked_pixels(array: np.ma.MaskedArray, bands: np.ndarray | None) -> np.ndarray:
    """Return where no selected band of `array` is masked."""
    is_masked = np.atleast_3d(np.ma.getmaskarray(array))
    if bands is not None and bands.max() < is_masked.shape[2]:
        is_masked = is_masked[..., bands]
    return ~np.asarray(is_masked.any(axis=2))


def load_region_of_interest(
    image: MaskedImage | np.ma.MaskedArray, bands: np.ndarray | None
) -> DecodedImage:
    """Return the selected bands, cropped to the box, and without any value from outside the mask.

    The result is at full resolution, because a reduction would mix outside and inside pixels.
    """
    image = image if isinstance(image, MaskedImage) else MaskedImage(image)
    content = unwrap_image(image.image)
    if is_array := isinstance(content, np.ndarray):
        samples = check_array_layout(np.asarray(content), _FULL_RESOLUTION, bands is not None)
        decoded = DecodedImage.from_samples(samples)
    else:
        decoded = _decode_full_resolution(content)
    size = decoded.original_size
    crop = _make_crop_slices(image.box, size)
    mask = None if image.mask is None else _load_mask(image.mask, size)
    if isinstance(content, np.ma.MaskedArray):
        is_unmasked = _find_unmasked_pixels(content, bands)
        mask = is_unmasked if mask is None else mask & is_unmasked
    mask = None if mask is None or mask[crop].all() else freeze_array(mask[crop].copy())

    pixels, alpha = decoded.pixels[crop], None if decoded.alpha is None else decoded.alpha[crop]
    if is_array and bands is None and pixels.shape[2] == 4:
        # The values decide whether the fourth band is alpha. An empty mask has none of its own.
        is_empty = mask is not None and not mask.any()
        decoded = interpret_bands(pixels if is_empty else _erase_outside(pixels, mask))
        pixels, alpha = decoded.pixels, decoded.alpha
    if alpha is not None:
        alpha = _erase_outside(alpha, mask)
        is_opaque = alpha.min() >= (get_standard_maximum(alpha.dtype) or 1)
        alpha = None if is_opaque or (mask is not None and not mask.any()) else alpha
    cropped = replace(
        decoded,
        pixels=pixels,
        original_size=(pixels.shape[1], pixels.shape[0]),
        alpha=alpha,
        mask=mask,
        uncropped_size=size,
    ).select_bands(bands)
    return replace(cropped, pixels=_erase_outside(cropped.pixels, mask))


def check_cropped_size(image: DecodedImage, max_pixels: int | None) -> DecodedImage:
    """Return `image`, or raise `ValueError` if it is too large to be read with `max_pixels`."""
    check_size(*image.original_size, max_pixels)
    return image


def resize_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    """Return `mask` at `size`. A pixel is inside if at least half of its area is."""
    if mask.shape == size[::-1]:
        return mask
    coverage = Image.fromarray(mask * np.uint8(255)).resize(size, Image.Resampling.BOX)
    return freeze_array(np.asarray(coverage) >= 128)
