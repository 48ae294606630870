"""Applying orientation and ICC profiles to pixels of any depth."""

import functools
import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

from skcolor.image._arrays import DecodedImage, get_standard_maximum, is_in_standard_range

# For each EXIF orientation, the axes to flip after the transposition that 5 to 8 need.
_FLIPPED_AXES = {2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_COLOR_SPACES = {"L": "gray", "RGB": "rgb", "CMYK": "cmyk"}
# In 8-bit levels. Variants of sRGB differ by less than 1 on average, and Display P3 by about 10.
_MAX_SRGB_DEVIATION = 2.0


def read_orientation(image: Image.Image) -> Any:
    """Return the EXIF or XMP orientation, or None if it is absent or malformed."""
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Pillow raises many types on malformed EXIF.
        return None


def apply_orientation(image: DecodedImage, orientation: Any) -> DecodedImage:
    if orientation not in _FLIPPED_AXES:
        return image
    is_transposed = orientation > 4

    def orient_array(array: np.ndarray) -> np.ndarray:
        return np.flip(array.swapaxes(0, 1) if is_transposed else array, _FLIPPED_AXES[orientation])

    return replace(
        image,
        pixels=orient_array(image.pixels),
        alpha=None if image.alpha is None else orient_array(image.alpha),
        original_size=image.original_size[::-1] if is_transposed else image.original_size,
    )


def _transform_8_bit(pixels: np.ndarray, transform: Any) -> np.ndarray:
    image = Image.frombytes(transform.input_mode, pixels.shape[1::-1], pixels.tobytes())
    return np.asarray(transform.apply(image))


@functools.lru_cache(maxsize=16)
def _build_srgb_transform(profile: bytes, mode: str) -> Any:
    """Return the 8-bit transform from `profile`, or None if it is sRGB or unusable for `mode`."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        srgb, flags = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOCACHE  # Threads share it.
        if mode == "L":  # The optimized transform is inaccurate in the shadows.
            flags |= ImageCms.Flags.NOOPTIMIZE
        transform = ImageCms.buildTransform(source, srgb, mode, "RGB", flags=flags)
        is_named_srgb = "sRGB" in ImageCms.getProfileDescription(source)
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    if is_named_srgb and mode != "CMYK":  # Some P3 profiles have that name too.
        colors = np.indices((6,) * len(mode), np.uint8).reshape(len(mode), 1, -1).T * np.uint8(51)
        deviations = _transform_8_bit(colors, transform).astype(int) - colors
        if np.abs(deviations).mean() < _MAX_SRGB_DEVIATION:
            return None
    return transform


def _transform_deep(pixels: np.ndarray, profile: bytes, mode: str) -> np.ndarray:
    import imagecodecs

    is_float = pixels.dtype.kind == "f"
    samples = np.rint(pixels.clip(0, 1) * np.float32(65535)) if is_float else pixels
    samples = np.ascontiguousarray(samples[..., 0] if mode == "L" else samples, np.uint16)
    rgb = imagecodecs.cms_transform(
        samples,
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=_COLOR_SPACES[mode],
        outcolorspace="rgb",
        flags=ImageCms.Flags.NOOPTIMIZE,  # The optimization is a coarse lookup table.
    )
    return rgb / np.float32(65535) if is_float else rgb


def convert_to_srgb(image: DecodedImage, profile: Any, is_cmyk: bool = False) -> DecodedImage:
    """Return a gray, RGB or CMYK image as gray or RGB. Other images are unchanged."""
    pixels = image.pixels
    mode = _MODES.get(pixels.shape[2])
    if mode is None or (mode == "CMYK") != is_cmyk:
        return image
    transform = _build_srgb_transform(profile, mode) if isinstance(profile, bytes) else None
    if transform is not None and is_in_standard_range(pixels):
        if pixels.dtype == np.uint8 and mode == "L":
            levels = np.arange(256, dtype=np.uint8).reshape(1, -1, 1)
            rgb = _transform_8_bit(levels, transform)[0][pixels[..., 0]]
        elif pixels.dtype == np.uint8:
            rgb = _transform_8_bit(pixels, transform)
        else:
            rgb = _transform_deep(pixels, profile, mode)
        return replace(image, pixels=rgb[..., 1:2] if mode == "L" else rgb)
    if not is_cmyk:
        return image
    white = np.float32(get_standard_maximum(pixels.dtype) or 1)
    rgb = (white - pixels[..., :3]) * (1 - pixels[..., 3:] / white)
    return replace(image, pixels=rgb if white == 1 else np.rint(rgb).astype(pixels.dtype))
