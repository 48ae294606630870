"""Aligning two fingerprints by scale and translation, and measuring their correlation."""

import numpy as np

from skcolor._numba import compiled, inlined
from skcolor.datasets._fingerprint import CROPS, FINE_SIZE

_COARSE_ITERATIONS, _FINE_ITERATIONS = 5, 3
_MIN_INITIAL_CORRELATION = 0.1  # From less, the iterations rarely converge.
_MIN_COARSE_CORRELATION = 0.6
_MIN_CORRELATION = 0.8
_MAX_EDGE_OFFSET = 0.13  # As a fraction of the side length.
_MIN_MEAN_SQUARE = 16.0  # 1/64 of that of a detail image that has texture everywhere.
_MAX_CHROMATICITY_DIFFERENCE = 0.08
_SHADING_GRID_SIZE = 12
_SHADING_SIGMA = 0.04  # As a fraction of the side length.
_MAX_SHADING_ERROR = 0.035
_CLIPPING_TOLERANCE = 0.2
_PAIRS_PER_BATCH = 512


@inlined
def _update_interval(
    interval: np.ndarray, size: int, sums: tuple[float, float, float, float, float]
) -> None:
    """Solve one axis's 2 × 2 normal equations, and move the ends of `interval`."""
    hessian_00, hessian_01, hessian_11, gradient_0, gradient_1 = sums
    determinant = hessian_00 * hessian_11 - hessian_01**2
    if determinant > 0:
        shift = (hessian_11 * gradient_0 - hessian_01 * gradient_1) / determinant
        stretch = (hessian_00 * gradient_1 - hessian_01 * gradient_0) / determinant
        pixel_length = (interval[1] - interval[0]) / size
        interval[0] -= (shift - stretch / 2) * pixel_length
        interval[1] -= (shift + stretch / 2) * pixel_length


@inlined
def _accumulate(
    sums: tuple[float, float, float, float, float], slope: float, position: float, error: float
) -> tuple[float, float, float, float, float]:
    moment = slope * position
    return (
        sums[0] + slope * slope,
        sums[1] + slope * moment,
        sums[2] + moment * moment,
        sums[3] + slope * error,
        sums[4] + moment * error,
    )


@inlined
def _refine_crop(source: np.ndarray, copy: np.ndarray, crop: np.ndarray) -> float:
    """Return the correlation of `copy` with `crop` of `source`, and apply a Gauss-Newton step."""
    size = len(copy)
    row_sums = column_sums = (0.0, 0.0, 0.0, 0.0, 0.0)
    product = source_energy = copy_energy = 0.0
    for row in range(1, size - 1):
        y = crop[0] * size + (row + 0.5) * (crop[1] - crop[0]) - 0.5
        if not 0 <= y < size - 1:
            continue
        top = int(y)
        for column in range(1, size - 1):
            x = crop[2] * size + (column + 0.5) * (crop[3] - crop[2]) - 0.5
            if not 0 <= x < size - 1:
                continue
            left = int(x)
            upper = source[top, left] * (left + 1 - x) + source[top, left + 1] * (x - left)
            lower = source[top + 1, left] * (left + 1 - x) + source[top + 1, left + 1] * (x - left)
            warped, value = upper + (lower - upper) * (y - top), float(copy[row, column])
            product += warped * value
            source_energy += warped * warped
            copy_energy += value * value
            row_slope = (float(copy[row + 1, column]) - float(copy[row - 1, column])) / 2
            column_slope = (float(copy[row, column + 1]) - float(copy[row, column - 1])) / 2
            error = warped - value
            row_sums = _accumulate(row_sums, row_slope, (row + 0.5) / size - 0.5, error)
            column_sums = _accumulate(column_sums, column_slope, (column + 0.5) / size - 0.5, error)
    if min(source_energy, copy_energy) < _MIN_MEAN_SQUARE * size * size:
        return 0.0
    _update_interval(crop[:2], size, row_sums)
    _update_interval(crop[2:], size, column_sums)
    return product / np.sqrt(source_energy * copy_energy)


@inlined
def _align(source: np.ndarray, copy: np.ndarray, crop: np.ndarray, iteration_count: int) -> float:
    """Refine `crop` in place, and return the highest correlation."""
    best_correlation = 0.0
    for _ in range(iteration_count):
        correlation = _refine_crop(source, copy, crop)
        edge_offset = max(abs(crop[0]), abs(crop[1] - 1), abs(crop[2]), abs(crop[3] - 1))
        if correlation < _MIN_INITIAL_CORRELATION or edge_offset > _MAX_EDGE_OFFSET:
            return 0.0
        if correlation < best_correlation + 0.01:
            return max(correlation, best_correlation)
        best_correlation = correlation
    return best_correlation


@compiled
def _align_pairs(
    coarse: np.ndarray, fine: np.ndarray, pairs: np.ndarray, crops: np.ndarray, output: np.ndarray
) -> None:
    for index in range(len(pairs)):
        source, copy, crop = pairs[index, 0], pairs[index, 1], crops[index]
        if _align(coarse[source], coarse[copy], crop, _COARSE_ITERATIONS) > _MIN_COARSE_CORRELATION:
            output[index] = _align(fine[source], fine[copy], crop, _FINE_ITERATIONS)


def _compute_shading(grays: np.ndarray, crops: np.ndarray) -> np.ndarray:
    """Return Gaussian means on a grid within each crop, of shape (n_images, n_grid_points)."""
    starts, stops = crops[:, 0::2, None], crops[:, 1::2, None]
    positions = ((np.arange(FINE_SIZE) + 0.5) / FINE_SIZE - starts) / (stops - starts)
    grid = np.linspace(3 * _SHADING_SIGMA, 1 - 3 * _SHADING_SIGMA, _SHADING_GRID_SIZE)
    distances = (positions[:, :, None] - grid[:, None]).astype(np.float32) / _SHADING_SIGMA
    weights = np.exp(-np.minimum(distances**2 / 2, 30))
    weights /= weights.sum(axis=-1, keepdims=True)
    means = weights[:, 0] @ grays @ weights[:, 1].transpose(0, 2, 1)
    return means.reshape(len(grays), _SHADING_GRID_SIZE**2).astype(float)


def _compute_shading_errors(grays: np.ndarray, pairs: np.ndarray, crops: np.ndarray) -> np.ndarray:
    """Return the error of the best cubic tone curve, over the copy's standard deviation.

    Editing maps all pixels by one curve, whereas moving the light changes the shading locally.
    """
    sources = _compute_shading(grays[pairs[:, 0]], crops)
    copies = _compute_shading(grays[pairs[:, 1]], CROPS[:1])
    basis, _ = np.linalg.qr((sources[:, :, None] / 128 - 1) ** np.arange(4))
    fitted = basis @ (copies[:, None] @ basis).transpose(0, 2, 1)
    return (copies - fitted[:, :, 0]).std(axis=1) / grays[pairs[:, 1]].std(axis=(1, 2))


def _match_batch(fingerprints: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    vectors, (first, second) = fingerprints["vectors"], pairs.T
    forward = np.einsum("pcf,pf->pc", vectors[first], vectors[second, 0])
    backward = np.einsum("pcf,pf->pc", vectors[second], vectors[first, 0])
    is_forward = (forward.max(axis=1) >= backward.max(axis=1))[:, None]
    pairs = np.ascontiguousarray(np.where(is_forward, pairs, pairs[:, ::-1]))
    crops = CROPS[np.where(is_forward, forward, backward).argmax(axis=1)]
    correlations = np.zeros(len(pairs))
    _align_pairs(fingerprints["coarse"], fingerprints["fine"], pairs, crops, correlations)
    color_differences = np.ptp(fingerprints["chromaticity"][pairs], axis=1).max(axis=1)
    is_match = correlations >= _MIN_CORRELATION
    is_match &= color_differences <= _MAX_CHROMATICITY_DIFFERENCE
    shading_errors = _compute_shading_errors(fingerprints["gray"], pairs[is_match], crops[is_match])
    # A curve does not describe the means of areas in which brightening clipped some values.
    newly_clipped = np.ptp(fingerprints["clipped_fraction"][pairs[is_match]], axis=1)
    tolerances = _MAX_SHADING_ERROR + _CLIPPING_TOLERANCE * np.sqrt(newly_clipped)
    is_match[np.flatnonzero(is_match)] = shading_errors <= tolerances
    return is_match


def select_matches(fingerprints: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the rows of `pairs` whose detail, shading and color agree after a slight crop."""
    batches = np.split(pairs, range(_PAIRS_PER_BATCH, len(pairs), _PAIRS_PER_BATCH))
    return np.concatenate([batch[_match_batch(fingerprints, batch)] for batch in batches])
