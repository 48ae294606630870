"""Summaries of an image that change little under recompression, resizing and brightening."""

import functools
from typing import Any, NamedTuple

import numpy as np
import xxhash
from scipy.ndimage import gaussian_filter1d

from skcolor._numba import as_contiguous_array, compiled
from skcolor.image import read_image

FINE_SIZE, COARSE_SIZE = 64, 32  # The side lengths of the two detail images.
_FREQUENCY_COUNT = 7  # DCT frequencies per axis in a search vector.
_DETAIL_SIGMAS = 0.7, 2.0  # Of the band-pass filter, in pixels of a detail image.
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # JPEG compresses this mix least.
_CLIPPED_LEVEL = 0.98  # Of the maximum. Compression adds noise to a clipped area.
_CONTRAST_SIGMA = 3.0
# Detail below this fraction of the thumbnail's range is mostly compression noise.
_CONTRAST_FLOOR = 0.005
_QUANTIZATION_SCALE = 32  # Normalized detail lies within about 4 of zero, so it fits in int8.

# The intervals of one axis that a copy may have kept, as (start, stop) in fractions of that axis.
_INTERVALS = np.array([(0, 1), (0.08, 1), (0, 0.92), (0.05, 0.95), (0.09, 0.91)])
_ROW_INTERVALS, _COLUMN_INTERVALS = np.array([*np.ndindex(4, 4), (4, 4)]).T
# Each row is (top, bottom, left, right). The first is the whole image.
CROPS = np.hstack([_INTERVALS[_ROW_INTERVALS], _INTERVALS[_COLUMN_INTERVALS]])

FINGERPRINT_DTYPE = np.dtype(
    [
        ("vectors", np.float32, (len(CROPS), _FREQUENCY_COUNT**2 - 1)),
        ("coarse", np.int8, (COARSE_SIZE, COARSE_SIZE)),
        ("fine", np.int8, (FINE_SIZE, FINE_SIZE)),
        ("gray", np.uint8, (FINE_SIZE, FINE_SIZE)),
        ("chromaticity", np.float32, 3),
        ("clipped_fraction", np.float32),
    ]
)


class _Filters(NamedTuple):
    """Matrices that filter one axis. A 2-D filter is ``matrix @ image @ matrix.T``."""

    narrow: np.ndarray
    wide: np.ndarray
    contrast: np.ndarray


def _make_blur_matrix(size: int, sigma: float) -> np.ndarray:
    return gaussian_filter1d(np.eye(size, dtype=np.float32), sigma, axis=0)


@functools.cache
def _make_filters(size: int) -> _Filters:
    factor = FINE_SIZE // size
    narrow, wide = (
        _make_blur_matrix(FINE_SIZE, sigma * factor).reshape(size, factor, -1).mean(axis=1)
        for sigma in _DETAIL_SIGMAS
    )
    return _Filters(narrow, wide, _make_blur_matrix(size, _CONTRAST_SIGMA))


@functools.cache
def _make_cosine_basis() -> np.ndarray:
    """Return the DCT basis of each interval, of shape (n_intervals * n_frequencies, FINE_SIZE)."""
    edges = np.linspace(0, 1, FINE_SIZE + 1)
    starts, stops = _INTERVALS.T[:, :, None, None]
    positions = ((edges - starts) / (stops - starts)).clip(0, 1)
    frequencies = np.arange(_FREQUENCY_COUNT)[:, None]
    # The integral of the cosine over each pixel, so that an interval may end inside a pixel.
    integrals = positions * np.sinc(frequencies * positions)
    return np.diff(integrals).reshape(-1, FINE_SIZE).astype(np.float32)


@functools.cache
def _make_frequency_weights() -> np.ndarray:
    """Return weights that whiten the 1 / frequency amplitude spectrum of natural images."""
    return np.hypot(*np.indices((_FREQUENCY_COUNT,) * 2, np.float32)).ravel()[1:]


@compiled
def _resample_rows(source: np.ndarray, output: np.ndarray) -> None:
    """Resample axis 0 of `source` into the zeroed `output`, with a triangle filter."""
    step = len(source) / len(output)
    radius = max(step, 1.0)
    for output_index in range(len(output)):
        center = (output_index + 0.5) * step - 0.5
        start = max(int(np.ceil(center - radius)), 0)
        stop = min(int(center + radius) + 1, len(source))
        total_weight = 0.0
        for index in range(start, stop):
            total_weight += radius - abs(index - center)
        output_row = output[output_index]
        for index in range(start, stop):
            weight = np.float32((radius - abs(index - center)) / total_weight)
            source_row = source[index]
            for column in range(len(source_row)):
                output_row[column] += weight * np.float32(source_row[column])


def _resample(source: np.ndarray) -> np.ndarray:
    output = np.zeros((FINE_SIZE, source.shape[1]), np.float32)
    _resample_rows(as_contiguous_array(source, source.dtype), output)
    return output


def _make_square_thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Return the transposed image in shape (FINE_SIZE, n_bands, FINE_SIZE)."""
    height, width, band_count = pixels.shape
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(np.float32)
        if not (is_valid := np.isfinite(pixels)).all():
            pixels[~is_valid] = np.median(pixels[is_valid]) if is_valid.any() else 0
    rows = _resample(pixels.reshape(height, -1))
    return _resample(rows.T.reshape(width, -1)).reshape(FINE_SIZE, band_count, FINE_SIZE)


def _compute_detail(gray: np.ndarray, size: int) -> np.ndarray:
    """Return the band-pass image over its local contrast, so that no strong edge dominates."""
    narrow, wide, contrast = _make_filters(size)
    detail = narrow @ gray @ narrow.T - wide @ gray @ wide.T
    energy = contrast @ np.square(detail) @ contrast.T
    normalized = detail * _QUANTIZATION_SCALE / np.sqrt(energy + _CONTRAST_FLOOR**2)
    return np.rint(normalized).clip(-127, 127)


def _compute_search_vectors(gray: np.ndarray) -> np.ndarray:
    """Return the unit vector of the whitened low DCT coefficients of each of `CROPS`."""
    basis = _make_cosine_basis()
    coefficients = (basis @ gray @ basis.T).reshape((len(_INTERVALS), _FREQUENCY_COUNT) * 2)
    blocks = coefficients[_ROW_INTERVALS, :, _COLUMN_INTERVALS]
    vectors = blocks.reshape(len(CROPS), -1)[:, 1:] * _make_frequency_weights()
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)


def compute_fingerprint(image: Any) -> tuple[bytes, np.ndarray]:
    """Return a hash of the pixels, and a 0-D array of `FINGERPRINT_DTYPE`."""
    pixels = np.ascontiguousarray(read_image(image))
    digest = xxhash.xxh3_128_digest(pixels.data) + repr(pixels.shape).encode()
    thumbnail = _make_square_thumbnail(pixels)
    gray = _LUMA_WEIGHTS @ thumbnail if pixels.shape[2] == 3 else thumbnail.mean(axis=1)
    fingerprint = np.zeros((), FINGERPRINT_DTYPE)
    low, high = gray.min(), gray.max()
    if high - low <= 1e-5 * max(abs(low), abs(high)):  # Constant, up to rounding errors.
        return digest, fingerprint
    gray = (gray - low) / (high - low)
    fingerprint["gray"] = np.rint(255 * gray)
    fingerprint["vectors"] = _compute_search_vectors(gray)
    fingerprint["coarse"] = _compute_detail(gray, COARSE_SIZE)
    fingerprint["fine"] = _compute_detail(gray, FINE_SIZE)
    band_sums = np.abs(thumbnail[:, :3].sum(axis=(0, 2))) + 1e-12
    fingerprint["chromaticity"][: len(band_sums)] = band_sums / band_sums.sum()
    samples = pixels[:: len(pixels) // COARSE_SIZE + 1].ravel()
    fingerprint["clipped_fraction"] = np.count_nonzero(
        samples >= _CLIPPED_LEVEL * samples.max()
    ) / len(samples)
    return digest, fingerprint
