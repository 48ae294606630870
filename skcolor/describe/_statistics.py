"""Moments and histograms of the pixels in regions."""

from typing import NamedTuple

import numpy as np

from skcolor._numba import LANES, compiled, full, inlined, lane_sum, load_masked, ramp, where
from skcolor.describe._runs import Runs

MIN_STD = 1e-5  # A region with a lower standard deviation is constant, up to rounding error.
_RUNS_PER_PARTIAL_SUM = 16  # Bounds the rounding error of the float32 accumulators.
_PIXEL_VARIANCE = 1 / 12  # The variance of a unit square along each axis.


class Moments(NamedTuple):
    """Arrays of shape (n_regions,). For a constant region, all but `mean` are zero."""

    mean: np.ndarray
    std: np.ndarray
    skewness: np.ndarray
    excess_kurtosis: np.ndarray


@inlined
def _add_power_sums(plane: np.ndarray, spans: np.ndarray, origin: float, sums: np.ndarray) -> None:
    """Add the sum of `(plane - origin) ** k` over `spans` to `sums[k]`, for k from 0 to 4."""
    sum1 = sum2 = sum3 = sum4 = full(0.0, LANES)
    for run_index in range(len(spans)):
        y, start_x, stop_x = spans[run_index, 0], spans[run_index, 1], spans[run_index, 2]
        sums[0] += stop_x - start_x
        for x in range(start_x, stop_x, LANES):
            is_in_run = ramp(LANES) < stop_x - x
            deviation = where(is_in_run, load_masked(plane, (y, x), LANES) - origin, 0.0)
            square = deviation * deviation
            sum1 = sum1 + deviation
            sum2 = sum2 + square
            sum3 = sum3 + square * deviation
            sum4 = sum4 + square * square
    for index, lane_sums in enumerate((sum1, sum2, sum3, sum4)):
        sums[index + 1] += lane_sum(lane_sums)


@compiled
def _accumulate_power_sums(
    plane: np.ndarray, runs: Runs, origins: np.ndarray, sums: np.ndarray
) -> None:
    for region in range(len(sums)):
        spans = runs.spans[runs.offsets[region] : runs.offsets[region + 1]]
        for start in range(0, len(spans), _RUNS_PER_PARTIAL_SUM):
            stop = start + _RUNS_PER_PARTIAL_SUM
            _add_power_sums(plane, spans[start:stop], origins[region], sums[region])


def _compute_moments_about(plane: np.ndarray, runs: Runs, origins: np.ndarray) -> np.ndarray:
    """Return the moments of orders 1 to 4 about `origins`, with shape (4, n_regions)."""
    sums = np.zeros((len(origins), 5))
    _accumulate_power_sums(plane, runs, origins, sums)
    pixel_counts = sums[:, 0]
    return sums.T[1:] / np.maximum(pixel_counts, 1)


def compute_means(plane: np.ndarray, runs: Runs) -> np.ndarray:
    """Return the mean of `plane` in each region, or 0 for an empty region."""
    origins = np.zeros(len(runs.offsets) - 1, np.float32)
    return _compute_moments_about(plane, runs, origins)[0]


def compute_moments(plane: np.ndarray, runs: Runs) -> Moments:
    """Return the moments of `plane` in each region, by the corrected two-pass algorithm."""
    origins = compute_means(plane, runs).astype(np.float32)
    mean_error, moment2, moment3, moment4 = _compute_moments_about(plane, runs, origins)
    variance = moment2 - mean_error**2
    has_variance = variance > MIN_STD**2
    nonzero_variance = np.where(has_variance, variance, 1)
    skewness = (moment3 - 3 * mean_error * moment2) / nonzero_variance**1.5
    excess_kurtosis = (moment4 - 4 * mean_error * moment3) / nonzero_variance**2 - 3
    return Moments(
        mean=origins + mean_error,
        std=np.sqrt(nonzero_variance) * has_variance,
        skewness=skewness * has_variance,
        excess_kurtosis=excess_kurtosis * has_variance,
    )


@compiled
def _accumulate_histograms(
    plane: np.ndarray,
    weights: np.ndarray,
    runs: Runs,
    lower_bounds: np.ndarray,
    bins_per_unit: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Divide each pixel's weight linearly between its two nearest bins.

    Each row of `histograms` starts with an underflow bin and ends with an overflow bin.
    """
    max_position = np.float32(histograms.shape[1] - 1.001)
    for region in range(len(histograms)):
        for run_index in range(runs.offsets[region], runs.offsets[region + 1]):
            y = runs.spans[run_index, 0]
            row_weights = weights[min(y, len(weights) - 1)]  # A single row is broadcast.
            start_x = np.uint32(runs.spans[run_index, 1])
            stop_x = np.uint32(runs.spans[run_index, 2])
            for x in range(start_x, stop_x):
                position = (plane[y, x] - lower_bounds[region]) * bins_per_unit[region] + 0.5
                clipped_position = min(max(position, 0), max_position)
                lower_bin = np.uint32(clipped_position)
                upper_weight = (clipped_position - lower_bin) * row_weights[x]
                histograms[region, lower_bin] += row_weights[x] - upper_weight
                histograms[region, lower_bin + np.uint32(1)] += upper_weight


def compute_histograms(
    plane: np.ndarray,
    runs: Runs,
    n_bins: int,
    lower_bound: float | np.ndarray,
    upper_bound: float | np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return linearly interpolated histograms of shape (n_regions, n_bins).

    Each sums to 1, or to 0 if the region has no weight. The bounds are scalars or have shape
    (n_regions,). With `weights`, `plane` holds angles and the histograms are circular.
    """
    region_count = len(runs.offsets) - 1
    padded_histograms = np.zeros((region_count, n_bins + 2))
    lower_bounds = np.full(region_count, lower_bound, float)
    bins_per_unit = np.full(region_count, n_bins / (upper_bound - lower_bound))
    pixel_weights = np.ones_like(plane[:1]) if weights is None else weights
    _accumulate_histograms(
        plane, pixel_weights, runs, lower_bounds, bins_per_unit, padded_histograms
    )
    underflow_target, overflow_target = (1, -2) if weights is None else (-2, 1)
    padded_histograms[:, underflow_target] += padded_histograms[:, 0]
    padded_histograms[:, overflow_target] += padded_histograms[:, -1]
    histograms = padded_histograms[:, 1:-1]
    totals = histograms.sum(axis=1, keepdims=True)
    return histograms / np.where(totals > 0, totals, 1)


@compiled
def _fill_energies(levels: np.ndarray, runs: Runs, counts: np.ndarray, out: np.ndarray) -> None:
    for region in range(len(out)):
        counts[:] = 0
        area = squared_count_sum = 0
        for run_index in range(runs.offsets[region], runs.offsets[region + 1]):
            y = runs.spans[run_index, 0]
            for level in levels[y, runs.spans[run_index, 1] : runs.spans[run_index, 2]]:
                area += 1
                # (count + 1)**2 - count**2 = 2 * count + 1
                squared_count_sum = squared_count_sum + 2 * counts[level] + 1
                counts[level] += 1
        out[region] = squared_count_sum / max(area, 1) ** 2


def compute_energies(levels: np.ndarray, runs: Runs) -> np.ndarray:
    """Return each region's sum of the squared probabilities of the uint8 `levels`."""
    energies = np.empty(len(runs.offsets) - 1)
    _fill_energies(levels, runs, np.zeros(256, np.int64), energies)
    return energies


class ShapeMoments(NamedTuple):
    """Geometric moments of shape (n_regions,), in pixels. Each pixel is a unit square."""

    area: np.ndarray
    centroid_x: np.ndarray
    centroid_y: np.ndarray
    variance_x: np.ndarray
    covariance_xy: np.ndarray
    variance_y: np.ndarray


@compiled
def _accumulate_shape_sums(runs: Runs, sums: np.ndarray) -> None:
    """Add each region's integrals of 1, x, y, x², xy and y² to `sums`, of shape (6, n_regions)."""
    for region in range(sums.shape[1]):
        for run_index in range(runs.offsets[region], runs.offsets[region + 1]):
            y = float(runs.spans[run_index, 0])
            start_x, stop_x = runs.spans[run_index, 1], runs.spans[run_index, 2]
            length = float(stop_x - start_x)
            x = (start_x + stop_x - 1) / 2
            run_means = (1.0, x, y, x * x + length**2 / 12, x * y, y * y + _PIXEL_VARIANCE)
            for index, mean in enumerate(run_means):
                sums[index, region] += length * mean


def compute_shape_moments(runs: Runs) -> ShapeMoments:
    """Return each region's geometric moments. An empty region has those of a single pixel."""
    sums = np.zeros((6, len(runs.offsets) - 1))
    _accumulate_shape_sums(runs, sums)
    area = np.maximum(sums[0], 1)
    mean_x, mean_y, mean_xx, mean_xy, mean_yy = sums[1:] / area
    return ShapeMoments(
        area=area,
        centroid_x=mean_x,
        centroid_y=mean_y,
        variance_x=np.maximum(mean_xx - mean_x * mean_x, _PIXEL_VARIANCE),
        covariance_xy=mean_xy - mean_x * mean_y,
        variance_y=np.maximum(mean_yy - mean_y * mean_y, _PIXEL_VARIANCE),
    )
