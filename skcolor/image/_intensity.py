"""Mapping stored values to the range from 0 to 1, and measuring their range."""

import warnings

import numpy as np
from PIL import Image

from skcolor.image._arrays import DecodedImage, get_standard_maximum, is_in_standard_range

# Data that spans less of its standard range than this is taken to be in other units. For uint16,
# that includes 14-bit data.
MIN_STANDARD_SPANS = {"u": 1 / 4, "f": 1 / 16}
_CLIPPING_TOLERANCE = 0.5 / 255  # Less than the rounding error of 8 bits.
_MAX_FLOAT_VALUE = 1e30  # Rasters mark missing data with the extremes of float32.
_OUTLIER_FRACTION = 0.01
_MAX_QUANTILE_SAMPLES = 1 << 16
_REMEDY = "Put RescaleIntensity first, and fit it on images of this type."


def _clip_to_unit_range(values: np.ndarray, range_name: str) -> np.ndarray:
    low, high = values.min(), values.max()
    if low < -_CLIPPING_TOLERANCE or high > 1 + _CLIPPING_TOLERANCE:
        warnings.warn(
            f"Pixel values outside {range_name} were clipped. To keep them, pass a wider in_range "
            "to RescaleIntensity.",
            stacklevel=2,
        )
    return values.clip(0, 1) if low < 0 or high > 1 else values


def check_standard_range(image: DecodedImage) -> np.ndarray:
    """Return the opaque pixels, or raise `ValueError` unless they have a standard range."""
    pixels, white = image.pixels, get_standard_maximum(image.pixels.dtype)
    if white is None:
        raise ValueError(
            f"Pixels of dtype {pixels.dtype} have no standard range. {_REMEDY} For values from "
            "0 to 255, image.astype(np.uint8) also works."
        )
    if white == 255:
        return image.composite_on_white()
    if not is_in_standard_range(pixels):
        if not np.isfinite(pixels).all():
            raise ValueError(f"The image has NaN or infinite pixels. {_REMEDY}")
        raise ValueError(
            f"Float pixels must be from 0 to 1, got {pixels.min():g} to {pixels.max():g}. "
            f"{_REMEDY} For values from 0 to 255, you can also divide by 255."
        )
    if 0 < pixels.max() < (threshold := white * MIN_STANDARD_SPANS[pixels.dtype.kind]):
        warnings.warn(
            f"An image of dtype {pixels.dtype} has no value above {threshold:.5g}, and is read as "
            f"dark, because white is {white}. {_REMEDY}",
            stacklevel=2,
        )
    pixels = image.composite_on_white()
    return _clip_to_unit_range(pixels, "0 to 1") if white == 1 else pixels


def _find_missing_values(band: np.ndarray, no_data_value: float | None) -> np.ndarray:
    is_missing = np.zeros(band.shape, bool)
    if band.dtype.kind == "f":
        is_missing = ~(np.abs(band) < min(_MAX_FLOAT_VALUE, float(np.finfo(band.dtype).max)))
    if no_data_value is not None and abs(no_data_value) < _MAX_FLOAT_VALUE:
        is_missing |= band == no_data_value
    return is_missing


def _fill_missing_values(plane: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
    """Return `plane` with a smooth extension of the valid pixels, since a constant adds edges."""
    if not is_missing.any():
        return plane
    plane = np.where(is_missing, np.float32(0), plane)
    if is_missing.all():
        return plane
    sums, weights = (
        np.asarray(Image.fromarray(array).reduce(2))
        for array in (plane, (~is_missing).astype(np.float32))
    )
    coarse = _fill_missing_values(sums / np.where(weights > 0, weights, 1), weights == 0)
    height, width = plane.shape
    upsampled = Image.fromarray(coarse).resize(
        (width, height), Image.Resampling.BILINEAR, box=(0, 0, width / 2, height / 2)
    )
    return np.where(is_missing, np.asarray(upsampled), plane)


def fill_unit_plane(plane: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return a float32 `plane` with the outside of `mask` filled smoothly from the inside."""
    return plane if mask is None else _fill_missing_values(plane, ~mask)


def fill_stored_pixels(image: DecodedImage) -> np.ndarray:
    """Return opaque pixels of the stored dtype, with the outside of the mask filled smoothly."""
    pixels = image.composite_on_white()
    if image.mask is None:
        return pixels
    pixels, is_outside = pixels.copy(), ~image.mask
    for band in np.moveaxis(pixels, -1, 0):
        is_missing = _find_missing_values(band, image.no_data_value) | is_outside
        if not is_missing.all():
            valid_values = band[~is_missing]
            plane = np.where(is_missing, 0, band).astype(np.float32)
            values = _fill_missing_values(plane, is_missing)[is_outside].astype(np.float64)
            values = values.clip(valid_values.min(), valid_values.max())
            band[is_outside] = values if band.dtype.kind == "f" else np.rint(values)
    return pixels


def rescale_band(image: DecodedImage, band_index: int, in_range: np.ndarray) -> np.ndarray:
    """Return one opaque band as float32, with `in_range` mapped to 0 to 1."""
    band, (low, high) = image.pixels[..., band_index], in_range.tolist()
    is_missing = _find_missing_values(band, image.no_data_value)
    if image.mask is not None and is_missing.any():  # Only inside pixels may fill the others.
        is_missing |= ~image.mask
    with np.errstate(over="ignore", invalid="ignore"):
        plane = np.subtract(band, low, dtype=np.result_type(band.dtype, np.float32), order="C")
        plane /= high - low
    plane[is_missing] = 0
    if (opacity := image.compute_opacity()) is not None:
        plane[opacity[..., 0] == 0] = 0
    plane = _clip_to_unit_range(plane, f"in_range=({low:g}, {high:g})")
    plane = _fill_missing_values(plane.astype(np.float32, copy=False), is_missing)
    return plane if opacity is None else ((plane - 1) * opacity[..., 0] + 1).astype(np.float32)


def _compute_robust_maximum(plane: np.ndarray) -> float:
    """Return the largest value that is not an isolated outlier. NaN is ignored."""
    eroded = np.minimum(np.minimum(plane[:-2], plane[1:-1]), plane[2:])
    eroded = np.minimum(np.minimum(eroded[:, :-2], eroded[:, 1:-1]), eroded[:, 2:])
    values = plane[~np.isnan(plane)]
    step = len(values) // _MAX_QUANTILE_SAMPLES | 1
    quantile = np.quantile(values[::step], 1 - _OUTLIER_FRACTION, method="higher")
    return float(np.fmax.reduce(eroded, axis=None, initial=quantile))


def measure_range(image: DecodedImage) -> np.ndarray:
    """Return the minimum, robust minimum, robust maximum and maximum, or NaN without valid pixels.

    A robust extreme is reached by a whole 3 × 3 window or by 1% of a band, which hot and dead
    pixels are not.
    """
    extremes = []
    for band in np.moveaxis(image.pixels, -1, 0):
        is_missing = _find_missing_values(band, image.no_data_value)
        if image.alpha is not None:
            is_missing |= image.alpha[..., 0] == 0
        if image.mask is not None:
            is_missing |= ~image.mask
        if not is_missing.all():
            plane = band.astype(np.result_type(band.dtype, np.float32))
            plane[is_missing] = np.nan
            robust_range = -_compute_robust_maximum(-plane), _compute_robust_maximum(plane)
            extremes.append([np.nanmin(plane), *robust_range, np.nanmax(plane)])
    if not extremes:
        return np.full(4, np.nan)
    return np.concatenate([np.min(extremes, axis=0)[:2], np.max(extremes, axis=0)[2:]])
