"""Decoded pixels, their size limits, and the interpretation of an in-memory array."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

MAX_PIXELS = 80_000_000  # The limit on the size at which stages process an image.
MAX_REDUCIBLE_PIXELS = 250_000_000  # The limit on the original size of an image that is reduced.
MAX_OVERSHOOT = 0.3  # Lanczos and cubic resampling ring by about this much at a hard corner.
_MAX_LEADING_BANDS = 16

Size = tuple[int, int]  # Width and height.


def compute_reduced_size(width: int, height: int, max_pixels: int | None) -> Size:
    """Return the largest size of the same proportions with at most `max_pixels` pixels."""
    if max_pixels is None or width * height <= max_pixels:
        return width, height
    factor = math.sqrt(max_pixels / (width * height))
    width, height = (min(max(int(side * factor), 1), max_pixels) for side in (width, height))
    return width, height


def check_size(width: int, height: int, max_pixels: int | None) -> None:
    """Raise `ValueError` if an image is empty, or too large to be read with `max_pixels`."""
    is_reduced = max_pixels is not None and max_pixels <= MAX_PIXELS
    if width * height > (MAX_REDUCIBLE_PIXELS if is_reduced else MAX_PIXELS):
        raise ValueError(
            f"The image has {width} x {height} pixels, and the limit is {MAX_PIXELS:,}, or "
            f"{MAX_REDUCIBLE_PIXELS:,} after Shrink. Use Shrink, or split the image into tiles."
        )
    if width * height == 0:
        raise ValueError(f"The image has no pixels: it is {width} x {height}.")


def get_standard_maximum(dtype: np.dtype) -> int | None:
    """Return the value of white, or None if `dtype` has no standard range."""
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return int(np.iinfo(dtype).max)
    return 1 if dtype.kind == "f" else None


def is_in_standard_range(pixels: np.ndarray) -> bool:
    """Return whether `pixels` are uint8, uint16, or floats from about 0 to 1."""
    if pixels.dtype.kind == "f":
        return bool(pixels.min() >= -MAX_OVERSHOOT and pixels.max() <= 1 + MAX_OVERSHOOT)
    return get_standard_maximum(pixels.dtype) is not None


def as_band_array(array: np.ndarray) -> np.ndarray:
    """Return `array` as real numbers of shape (height, width, n_bands)."""
    if array.ndim not in (2, 3) or array.shape[2:] == (0,):
        raise ValueError(
            f"An image must have shape (height, width) or (height, width, n_bands), "
            f"got {array.shape}."
        )
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Pixels must be real numbers, got dtype {array.dtype}.")
    return np.atleast_3d(array * np.uint8(255) if array.dtype.kind == "b" else array)


@dataclass(frozen=True)
class DecodedImage:
    """Upright pixels in their stored dtype and units."""

    pixels: np.ndarray  # Of shape (height, width, n_bands). A JPEG may have been reduced.
    original_size: Size
    alpha: np.ndarray | None = None  # Of shape (height, width, 1), and not premultiplied.
    no_data_value: float | None = None
    has_extra_sample: bool = False  # Whether the last of four bands is one that viewers omit.
    mask: np.ndarray | None = None  # Of shape (height, width), and true inside the region.
    uncropped_size: Size | None = None  # With a box, `original_size` is that of the crop.

    @classmethod
    def from_samples(cls, samples: np.ndarray, has_alpha: bool = False) -> "DecodedImage":
        """Build an image from `samples`, whose last band is alpha if `has_alpha`."""
        samples = as_band_array(samples)
        size = samples.shape[1], samples.shape[0]
        if not has_alpha:
            return cls(samples, size)
        pixels, alpha = samples[..., :-1], samples[..., -1:]
        white = get_standard_maximum(samples.dtype)
        if white is None:
            alpha = alpha / np.float32(max(alpha.max(), 1))
        is_opaque = alpha.min() >= (white or 1)
        return cls(pixels, size, None if is_opaque else alpha)

    @property
    def nbytes(self) -> int:
        arrays = self.pixels, self.alpha, self.mask
        return sum(array.nbytes for array in arrays if array is not None)

    def compute_opacity(self) -> np.ndarray | None:
        """Return alpha as float32 from 0 to 1, or None for an opaque image."""
        if self.alpha is None:
            return None
        maximum = np.float32(get_standard_maximum(self.alpha.dtype) or 1)
        return (self.alpha / maximum).clip(0, 1)

    def composite_on_white(self) -> np.ndarray:
        """Return opaque pixels of the same dtype. Without a standard range, alpha is ignored."""
        if self.alpha is None or not is_in_standard_range(self.pixels):
            return self.pixels
        white = get_standard_maximum(self.pixels.dtype) or 1
        blended = np.subtract(self.pixels, white, dtype=np.float32)
        blended *= self.compute_opacity()
        blended += white
        return blended if white == 1 else np.rint(blended, out=blended).astype(self.pixels.dtype)

    def select_bands(self, bands: np.ndarray | None) -> "DecodedImage":
        """Return the image with only `bands`. A gray image counts as three equal bands."""
        band_count = self.pixels.shape[2]
        if bands is None or (band_count == 1 and bands.max() < 3):
            return self
        check_band_indices(bands, band_count)
        return replace(self, pixels=self.pixels[..., bands], has_extra_sample=False)


def check_band_indices(bands: np.ndarray, band_count: int) -> None:
    if bands.max() >= band_count:
        raise ValueError(
            f"bands={bands.tolist()} is out of range for an image with n_bands={band_count}. "
            f"Use indices from 0 to {band_count - 1}."
        )


def check_array_layout(array: np.ndarray, max_pixels: int | None, has_bands: bool) -> np.ndarray:
    """Return `as_band_array(array)`, or raise `ValueError` if it is too large or channels-first."""
    if array.ndim > 1:
        check_size(array.shape[1], array.shape[0], max_pixels)
    array = as_band_array(array)
    height, width, band_count = array.shape
    if not has_bands and band_count > 4 and height < min(width, band_count, _MAX_LEADING_BANDS + 1):
        raise ValueError(
            f"An image must have shape (height, width, n_bands), got {array.shape}. It looks "
            "channels-first: use np.moveaxis(image, 0, -1), or else put SelectBands first."
        )
    return array


def interpret_array(array: np.ndarray, max_pixels: int | None, has_bands: bool) -> DecodedImage:
    """Return an in-memory image. With `has_bands`, the last axis is known to hold bands only."""
    array = check_array_layout(array, max_pixels, has_bands)
    return DecodedImage.from_samples(array) if has_bands else interpret_bands(array)


def interpret_bands(array: np.ndarray) -> DecodedImage:
    """Return the image of a 3-D array, which is RGBA if it has four bands of a standard range."""
    is_rgba = array.shape[2] == 4 and is_in_standard_range(array)
    if is_rgba and array[..., 3].max() < (get_standard_maximum(array.dtype) or 1):
        warnings.warn(
            "An array of shape (height, width, 4) is read as RGBA, but this one has no opaque "
            "pixel. If it has four bands, put SelectBands([0, 1, 2, 3]) first.",
            stacklevel=2,
        )
    return DecodedImage.from_samples(array, is_rgba)
