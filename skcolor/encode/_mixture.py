"""Gaussian mixtures with diagonal covariances.

A component's log density is linear in the sufficient statistics (x, x², 1), which EM and the Fisher
vector also accumulate. One matrix product therefore gives all responsibilities (the posterior
probabilities of the components), and only those above a threshold are accumulated.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs

from skcolor._algorithms import compute_dot_products, fit_kmeans, make_panels
from skcolor._numba import (
    LANES,
    allocate_aligned_zeros,
    as_contiguous_array,
    compiled,
    exp,
    full,
    inlined,
    lane_max,
    lane_sum,
    load,
    load_masked,
    lowest_bit,
    mask_to_bits,
    maximum,
    minimum,
    ramp,
    round_up,
    store,
    store_masked,
    where,
)
from skcolor._utils import split_into_chunks

_MIN_LOG_DENSITY = math.log(1e-5)  # Relative to the most probable component.
_MASK_BITS = 64  # The number of components that one bitmask selects from.
_MIN_RELATIVE_VARIANCE = 1e-3  # A fraction of the data's variance in the same feature.
_MIN_SOFT_COUNT = 1e-3  # Prevents a division by zero for a component without points.
_POINTS_PER_BATCH = 40  # Their statistics fit in the L1 cache.
_POINTS_PER_CHUNK = 4096  # Sums are float32 within a chunk, and float64 across chunks.
_INIT_POINTS_PER_COMPONENT = 50
_MAX_ITERATIONS = 30
_TOLERANCE = 1e-4  # EM stops below this log-likelihood increase per point and feature.


class Mixture(NamedTuple):
    """The parameters of a Gaussian mixture with diagonal covariances."""

    weights: np.ndarray  # Shape (n_components,).
    means: np.ndarray  # Shape (n_components, n_features).
    variances: np.ndarray  # Shape (n_components, n_features).


class _Buffers(NamedTuple):
    """The scratch arrays of the E-step. The first two have one row per point of a batch."""

    point_statistics: np.ndarray
    log_densities: np.ndarray
    components: np.ndarray  # The components that are selected for one point.
    densities: np.ndarray  # Their densities.


@inlined
def _fill_point_statistics(point: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the sufficient statistics (x, x²) of x = `point - origin`."""
    n_features = len(point)
    for feature in range(0, n_features, LANES):
        centered = load_masked(point, feature, LANES) - load_masked(origin, feature, LANES)
        store_masked(out[:n_features], feature, centered)
        store_masked(out[n_features:], feature, centered * centered)


@inlined
def _select_components(
    log_densities: np.ndarray, intercepts: np.ndarray, buffers: _Buffers
) -> tuple[np.int64, float]:
    """List the components whose density is not negligible, with their log densities.

    Return their count, and the maximum log density. `intercepts` is added to `log_densities`.
    """
    maxima = full(-np.inf, _MASK_BITS)
    for start in range(0, len(intercepts), _MASK_BITS):
        values = load(log_densities, start, _MASK_BITS) + load(intercepts, start, _MASK_BITS)
        store(log_densities, start, values)
        maxima = maximum(values, maxima)
    max_log_density, count = lane_max(maxima), np.int64(0)
    for start in range(0, len(intercepts), _MASK_BITS):
        values = load(log_densities, start, _MASK_BITS) - max_log_density
        component_bits = mask_to_bits(values > _MIN_LOG_DENSITY)
        while component_bits:
            component = np.uint64(start + lowest_bit(component_bits))
            component_bits &= component_bits - 1
            buffers.components[np.uint64(count)] = component
            buffers.densities[np.uint64(count)] = log_densities[component]
            count += 1
    return count, max_log_density


@inlined
def _exponentiate_log_densities(values: np.ndarray, count: int, max_log_density: float) -> float:
    """Replace `values[:count]` by exp(values - max_log_density), and return their sum."""
    totals = full(0.0, LANES)
    for start in range(0, count, LANES):
        densities = exp(minimum(load(values, start, LANES) - max_log_density, 0.0))
        totals += where(ramp(LANES) < count - start, densities, 0.0)
        store(values, start, densities)
    return lane_sum(totals)


@inlined
def _add_weighted_statistics(point_statistics: np.ndarray, weight: float, sums: np.ndarray) -> None:
    for column in range(0, len(sums), LANES):
        weighted_terms = load_masked(point_statistics, column, LANES) * weight
        store(sums, column, load(sums, column, LANES) + weighted_terms)


@compiled
def _accumulate_statistics(
    points: np.ndarray,
    origin: np.ndarray,
    coefficient_panels: np.ndarray,
    intercepts: np.ndarray,
    buffers: _Buffers,
    sums: np.ndarray,
    soft_counts: np.ndarray,
) -> float:
    """Run the E-step: add the statistics of `points` to `sums` and `soft_counts`.

    Return the log-likelihood, without the constant term -log(2π) / 2 per point and feature.
    """
    point_statistics, log_densities, components, densities = buffers
    log_likelihood = 0.0
    batch_size, panel_count = len(point_statistics), len(coefficient_panels)
    for start in range(0, len(points), batch_size):
        row_count = min(batch_size, len(points) - start)
        for row in range(row_count):
            _fill_point_statistics(points[start + row], origin, point_statistics[row])
        compute_dot_products(
            point_statistics[:row_count],
            coefficient_panels,
            np.int64(0),
            panel_count,
            log_densities,
        )
        for row in range(row_count):
            count, max_log_density = _select_components(log_densities[row], intercepts, buffers)
            total_density = _exponentiate_log_densities(densities, count, max_log_density)
            inverse_total = np.float32(1) / total_density
            for index in range(count):
                responsibility, component = densities[index] * inverse_total, components[index]
                _add_weighted_statistics(point_statistics[row], responsibility, sums[component])
                soft_counts[component] += responsibility
            log_likelihood += max_log_density + np.log(total_density)
    return log_likelihood


class Posteriors:
    """The E-step of a fixed mixture, with the log-density coefficients packed into panels."""

    def __init__(self, mixture: Mixture) -> None:
        weights, means, variances = (np.asarray(parameter, float) for parameter in mixture)
        component_count = len(means)
        # Centering on the mixture's mean limits the float32 cancellation error of the x² terms.
        self._origin = as_contiguous_array(weights @ means)
        self._centered_means = means - self._origin
        linear_coefficients = self._centered_means / variances
        normalization_terms = np.log(variances) + linear_coefficients * self._centered_means
        intercepts = np.log(weights) - 0.5 * normalization_terms.sum(axis=1)
        self._coefficient_panels = make_panels(np.hstack([linear_coefficients, -0.5 / variances]))
        # Padding components have density 0.
        self._intercepts = np.full(round_up(component_count, _MASK_BITS), -np.inf, np.float32)
        self._intercepts[:component_count] = intercepts

    def compute_statistics(self, points: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the sufficient statistics of `points`, and their log-likelihood.

        The statistics have shape (n_components, 2 * n_features + 1), and are additive over points.
        Each row is the responsibility-weighted sum of (x, x², 1), relative to the mixture's mean.
        """
        panels = self._coefficient_panels
        component_count = len(self._centered_means)
        padded_count, column_count = len(self._intercepts), panels.shape[1]
        buffers = _Buffers(
            point_statistics=allocate_aligned_zeros(_POINTS_PER_BATCH, column_count),
            log_densities=allocate_aligned_zeros(_POINTS_PER_BATCH, padded_count),
            components=np.empty(padded_count, np.uint32),
            densities=np.zeros(padded_count, np.float32),
        )
        statistics = np.zeros((component_count, column_count + 1))
        log_likelihood = 0.0
        for chunk in split_into_chunks(as_contiguous_array(points), _POINTS_PER_CHUNK):
            sums = allocate_aligned_zeros(component_count, round_up(column_count, LANES))
            soft_counts = np.zeros(component_count, np.float32)
            log_likelihood += _accumulate_statistics(
                chunk, self._origin, panels, self._intercepts, buffers, sums, soft_counts
            )
            statistics[:, :-1] += sums[:, :column_count]
            statistics[:, -1] += soft_counts
        return statistics, log_likelihood

    def center_statistics(
        self, statistics: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the responsibility-weighted sums of 1, x - mean and (x - mean)² per component."""
        means = self._centered_means
        n_features = means.shape[1]
        soft_counts = statistics[:, -1:]
        first_order = statistics[:, :n_features]
        second_order = statistics[:, n_features:-1]
        residual_sums = first_order - soft_counts * means
        squared_residual_sums = second_order - means * (first_order + residual_sums)
        return soft_counts, residual_sums, squared_residual_sums


def _initialize_mixture(
    points: np.ndarray, n_components: int, seed: int, data_variances: np.ndarray
) -> Mixture:
    """Return a mixture with one component per k-means cluster of a subsample of `points`."""
    order = np.random.default_rng(seed).permutation(len(points))
    subsample_indices = order[: _INIT_POINTS_PER_COMPONENT * n_components]
    means, cluster_sizes = fit_kmeans(points[subsample_indices], n_components, seed)
    variances = np.tile(data_variances / 4, (len(means), 1))
    return Mixture(cluster_sizes / cluster_sizes.sum(), means, variances)


def _compute_total_statistics(
    posteriors: Posteriors, points: np.ndarray, executor: ThreadPoolExecutor
) -> tuple[np.ndarray, float]:
    """Run the E-step in parallel. The sum has a fixed order, whatever the number of threads."""
    chunks = split_into_chunks(points, _POINTS_PER_CHUNK)
    total_statistics: Any = 0.0
    total_log_likelihood = 0.0
    for statistics, log_likelihood in executor.map(posteriors.compute_statistics, chunks):
        total_statistics += statistics
        total_log_likelihood += log_likelihood
    return total_statistics, total_log_likelihood


def fit_mixture(
    points: np.ndarray, n_components: int, seed: int, n_jobs: int | None = None
) -> Mixture:
    """Fit at most `n_components` Gaussians by expectation-maximization, initialized by k-means."""
    data_variances = points.var(axis=0, dtype=np.float64)
    data_variances = np.maximum(data_variances, 1e-6 * data_variances.mean() or 1.0)
    min_variances = _MIN_RELATIVE_VARIANCE * data_variances
    mixture = _initialize_mixture(points, n_components, seed, data_variances)
    previous_log_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        posteriors = Posteriors(mixture)
        # An iteration is too short for joblib, which polls, and may send the points to processes.
        with ThreadPoolExecutor(effective_n_jobs(n_jobs)) as executor:
            statistics, log_likelihood = _compute_total_statistics(posteriors, points, executor)
        soft_counts, residual_sums, squared_residual_sums = posteriors.center_statistics(statistics)
        soft_counts = np.maximum(soft_counts, _MIN_SOFT_COUNT)
        weights = soft_counts[:, 0] / soft_counts.sum()
        mean_updates = residual_sums / soft_counts
        variances = np.maximum(squared_residual_sums / soft_counts - mean_updates**2, min_variances)
        mixture = Mixture(weights, mixture.means + mean_updates, variances)
        if log_likelihood - previous_log_likelihood < _TOLERANCE * points.size:
            break
        previous_log_likelihood = log_likelihood
    return mixture
