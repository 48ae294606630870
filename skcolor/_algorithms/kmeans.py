"""k-means clustering, for signatures and codebooks.

Greedy k-means++ on a subsample selects the initial centers. Hartigan's method then reassigns one
point at a time, and accounts for the shift of both affected centers. It converges in far fewer
iterations than Lloyd's algorithm. All distances in this module are squared Euclidean distances.
"""

from typing import NamedTuple

import numpy as np

from skcolor._algorithms.distance_kernels import (
    PANEL,
    ROWS_PER_BLOCK,
    compute_dot_products,
    compute_squared_distance,
    compute_squared_distances,
    fill_panels,
    make_panels,
)
from skcolor._numba import (
    LANES,
    Lanes,
    allocate_aligned_zeros,
    as_contiguous_array,
    compiled,
    full,
    inlined,
    lane_sum,
    load,
    load_masked,
    mask_to_bits,
    maximum,
    minimum,
    prefetch,
    ramp,
    store,
    store_masked,
    where,
)

# The number of points whose candidate clusters are selected between two center updates. It affects
# the result, so it is a multiple of every processor's PANEL.
KMEANS_BATCH_SIZE = 32
_MAX_ITERATIONS = 50
_RELATIVE_TOLERANCE = 0.03  # Stop when an iteration reduces the inertia by at most this fraction.
_LOCAL_TRIAL_COUNT = ROWS_PER_BLOCK  # The k-means++ candidates per center: one block of distances.
_INIT_POINTS_PER_CLUSTER = 6
_MIN_INIT_POINTS = 256
_UNASSIGNED = -1
_PREFETCH_DISTANCE = 3  # In points. The processor cannot predict their random order.
# A distance from dot products has an error far below this fraction of the two squared norms.
_RELATIVE_ERROR_BOUND = 4e-6


class _InitializationState(NamedTuple):
    """The buffers of greedy k-means++. Padding points have distance 0, so they are never drawn."""

    min_distances: np.ndarray  # From each point to its nearest center.
    candidates: np.ndarray  # The candidates for the next center.
    candidate_distances: np.ndarray  # From each candidate to each point.
    centers: np.ndarray


class _ClusteringState(NamedTuple):
    """The clusters, and the scratch buffers of one batch of points."""

    centers: np.ndarray
    cluster_sizes: np.ndarray
    labels: np.ndarray  # The cluster of each point, in iteration order.
    batch_points: np.ndarray  # A contiguous copy, which stays in the CPU cache.
    batch_panels: np.ndarray  # `batch_points`, transposed.
    batch_norms: np.ndarray  # The points' squared norms.
    batch_distances: np.ndarray  # From each center to each point of the batch.
    candidate_labels: np.ndarray  # The cluster of lowest cost for each point of the batch.


@inlined
def _copy_point(point: np.ndarray, out: np.ndarray) -> None:
    for feature in range(0, len(point), LANES):
        store_masked(out, feature, load_masked(point, feature, LANES))


@inlined
def _search_cumulative_sum(weights: np.ndarray, threshold: float) -> int:
    """Return the index at which the cumulative sum of `weights` exceeds `threshold`."""
    selected_index = -1
    for start in range(0, len(weights), LANES):
        block_sum = lane_sum(load(weights, start, LANES))
        if block_sum > 0:
            selected_index = start
            if block_sum > threshold:
                break
            threshold -= block_sum
    for index in range(selected_index, selected_index + LANES):
        if weights[index] > 0:
            selected_index = index
            threshold -= weights[index]
            if threshold < 0:
                break
    return selected_index


@inlined
def _compute_candidate_inertia(distances: np.ndarray, min_distances: np.ndarray) -> float:
    """Return the inertia after adding a center at `distances` from the points."""
    total = full(0.0, LANES)
    for start in range(0, len(min_distances), LANES):
        total += minimum(load(distances, start, LANES), load(min_distances, start, LANES))
    return lane_sum(total)


@inlined
def _update_min_distances(distances: np.ndarray, min_distances: np.ndarray) -> None:
    for start in range(0, len(min_distances), LANES):
        updated = minimum(load(distances, start, LANES), load(min_distances, start, LANES))
        store(min_distances, start, updated)


@compiled
def _run_kmeans_plusplus(
    points: np.ndarray, panels: np.ndarray, uniform_draws: np.ndarray, state: _InitializationState
) -> int:
    """Fill `state.centers` by greedy k-means++, and return the number of distinct centers."""
    min_distances, candidates, candidate_distances, centers = state
    inertia = np.float32(len(points))
    for center_index in range(len(uniform_draws)):
        for trial in range(_LOCAL_TRIAL_COUNT):
            threshold = uniform_draws[center_index, trial] * inertia
            point_index = _search_cumulative_sum(min_distances, threshold)
            _copy_point(points[point_index], candidates[trial])
        compute_squared_distances(candidates, panels, np.int64(0), len(panels), candidate_distances)
        if center_index == 0:  # Discard the uniform weights of the first draw.
            min_distances[: len(points)] = np.inf
        best_trial, inertia = 0, np.float32(np.inf)
        for trial in range(_LOCAL_TRIAL_COUNT):
            trial_inertia = _compute_candidate_inertia(candidate_distances[trial], min_distances)
            if trial_inertia < inertia:
                best_trial, inertia = trial, trial_inertia
        _update_min_distances(candidate_distances[best_trial], min_distances)
        _copy_point(candidates[best_trial], centers[center_index])
        if inertia == 0:
            return center_index + 1
    return len(uniform_draws)


@inlined
def _update_center(point: np.ndarray, center: np.ndarray, weight: float) -> None:
    """Add `weight * (point - center)` to `center`."""
    for feature in range(0, len(point), LANES):
        center_values = load_masked(center, feature, LANES)
        residual = load_masked(point, feature, LANES) - center_values
        store_masked(center, feature, center_values + residual * weight)


@inlined
def _reassign_point(point: np.ndarray, source: int, target: int, state: _ClusteringState) -> float:
    """Move `point` from cluster `source` to `target` if that reduces the inertia.

    Return the reduction, or 0 if the point is not moved.
    """
    centers, sizes = state.centers, state.cluster_sizes
    if sizes[source] < 2:
        return 0.0
    source_distance = compute_squared_distance(point, centers[source])
    removal_gain = source_distance * sizes[source] / (sizes[source] - 1)
    target_distance = compute_squared_distance(point, centers[target])
    insertion_cost = target_distance * sizes[target] / (sizes[target] + 1)
    reduction = removal_gain - insertion_cost
    if reduction > 0:
        sizes[source] -= 1
        sizes[target] += 1
        _update_center(point, centers[source], -1 / sizes[source])
        _update_center(point, centers[target], 1 / sizes[target])
    return max(reduction, 0.0)


@inlined
def _compute_squared_norm(point: np.ndarray) -> float:
    total = full(0.0, LANES)
    for feature in range(0, len(point), LANES):
        values = load_masked(point, feature, LANES)
        total += values * values
    return lane_sum(total)


@inlined
def _estimate_distances(state: _ClusteringState) -> np.float32:
    """Fill `state.batch_distances` from dot products. Return the largest norm of a center."""
    panels, distances = state.batch_panels, state.batch_distances
    fill_panels(state.batch_points, panels)
    compute_dot_products(state.centers, panels, np.int64(0), len(panels), distances)
    max_center_norm = np.float32(0)
    for label in range(len(state.centers)):
        center_norm = _compute_squared_norm(state.centers[label])
        max_center_norm = max(max_center_norm, center_norm)
        for offset in range(0, distances.shape[1], PANEL):
            norm_sums = load(state.batch_norms, offset, PANEL) + center_norm
            estimates = norm_sums - load(distances, (label, offset), PANEL) * 2.0
            store(distances, (label, offset), maximum(estimates, 0.0))
    return max_center_norm


@inlined
def _select_candidate_labels(start: int, offset: int, state: _ClusteringState) -> Lanes:
    """Fill one panel of `state.candidate_labels` by Hartigan's cost. Return each choice's margin.

    The cost is the distance times n / (n - 1) for a point's current cluster of size n, and times
    n / (n + 1) for any other. For unassigned points, it is the distance.
    """
    current_labels = load_masked(state.labels, start + offset, PANEL)
    min_costs, second_costs, best_labels = full(np.inf, PANEL), full(np.inf, PANEL), full(0, PANEL)
    for label in range(len(state.centers)):
        size = max(state.cluster_sizes[label], 1)
        insertion_factor = size / (size + 1) if state.labels[start] != _UNASSIGNED else 1.0
        removal_factor = size / max(size - 1, 1)
        distances = load(state.batch_distances, (label, offset), PANEL)
        is_member = current_labels == label
        costs = where(is_member, distances * removal_factor, distances * insertion_factor)
        best_labels = where(costs < min_costs, label, best_labels)
        second_costs = minimum(maximum(costs, min_costs), second_costs)
        min_costs = minimum(costs, min_costs)
    store(state.candidate_labels, offset, best_labels)
    return second_costs - min_costs


@inlined
def _assign_candidates(start: int, stop: int, state: _ClusteringState) -> None:
    """Fill `state.candidate_labels` for the points from `start` to `stop`.

    Dot products take half the operations of differences, but can cancel. A batch that has a choice
    within their error bound is computed again from differences.
    """
    max_center_norm, panels = _estimate_distances(state), state.batch_panels
    for is_estimate in (True, False):
        ambiguous_bits = 0
        for offset in range(0, stop - start, PANEL):
            margins = _select_candidate_labels(start, offset, state)
            norm_sums = load(state.batch_norms, offset, PANEL) + max_center_norm
            is_ambiguous = margins <= norm_sums * _RELATIVE_ERROR_BOUND
            ambiguous_bits |= mask_to_bits(is_ambiguous & (ramp(PANEL) < stop - start - offset))
        if not (is_estimate and ambiguous_bits):
            break
        compute_squared_distances(
            state.centers, panels, np.int64(0), len(panels), state.batch_distances
        )


@compiled
def _run_hartigan_iteration(
    points: np.ndarray, order: np.ndarray, state: _ClusteringState
) -> tuple[float, float]:
    """Assign or reassign each of `points[order]`. Return the inertia's reduction and estimate."""
    centers, sizes, labels, batch_points, _, batch_norms, distances, candidate_labels = state
    total_reduction = inertia = 0.0
    for start in range(0, len(order), len(batch_points)):
        stop = min(start + len(batch_points), len(order))
        for offset in range(stop - start):
            upcoming_point = points[order[min(start + offset + _PREFETCH_DISTANCE, len(order) - 1)]]
            for feature in range(0, len(upcoming_point), LANES):
                prefetch(upcoming_point, feature)
            _copy_point(points[order[start + offset]], batch_points[offset])
            batch_norms[offset] = _compute_squared_norm(batch_points[offset])
        _assign_candidates(start, stop, state)
        for offset in range(stop - start):
            source, target = labels[start + offset], candidate_labels[offset]
            inertia += distances[target, offset]
            if source == _UNASSIGNED:
                labels[start + offset] = target
                sizes[target] += 1
                _update_center(batch_points[offset], centers[target], 1 / sizes[target])
            elif source != target:
                reduction = _reassign_point(batch_points[offset], source, target, state)
                total_reduction += reduction
                labels[start + offset] = target if reduction > 0 else source
    return total_reduction, inertia


def _initialize_centers(points: np.ndarray, uniform_draws: np.ndarray) -> np.ndarray:
    """Return distinct rows of `points`, at most one per row of `uniform_draws`."""
    panels = make_panels(points)
    padded_count, n_features = len(panels) * PANEL, points.shape[1]
    state = _InitializationState(
        min_distances=allocate_aligned_zeros(padded_count),
        candidates=allocate_aligned_zeros(_LOCAL_TRIAL_COUNT, n_features),
        candidate_distances=allocate_aligned_zeros(_LOCAL_TRIAL_COUNT, padded_count),
        centers=allocate_aligned_zeros(len(uniform_draws), n_features),
    )
    state.min_distances[: len(points)] = 1  # The first center is drawn uniformly.
    center_count = _run_kmeans_plusplus(points, panels, uniform_draws, state)
    return state.centers[:center_count]


def fit_kmeans(
    points: np.ndarray,
    n_clusters: int,
    seed: int,
    batch_size: int = KMEANS_BATCH_SIZE,
    indices: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centers and the sizes of at most `n_clusters` non-empty clusters of `points`.

    `indices`, which may repeat, selects the points without a copy.
    """
    generator = np.random.default_rng(seed)
    points = as_contiguous_array(points)
    order = generator.permutation(len(points) if indices is None else indices)
    point_count, n_features = len(order), points.shape[1]
    uniform_draws = generator.random((min(n_clusters, point_count), _LOCAL_TRIAL_COUNT))
    init_size = max(_INIT_POINTS_PER_CLUSTER * n_clusters, _MIN_INIT_POINTS)
    centers = _initialize_centers(points[order[:init_size]], uniform_draws)
    if len(centers) < len(uniform_draws):  # The subsample may omit some distinct points.
        centers = _initialize_centers(points[order], uniform_draws)
    batch_size = max(batch_size, PANEL)
    state = _ClusteringState(
        centers=centers,
        cluster_sizes=np.zeros(len(centers), np.int64),
        labels=np.full(point_count, _UNASSIGNED, np.int32),
        batch_points=allocate_aligned_zeros(batch_size, n_features),
        batch_panels=allocate_aligned_zeros(batch_size // PANEL, n_features, PANEL),
        batch_norms=allocate_aligned_zeros(batch_size),
        batch_distances=allocate_aligned_zeros(len(centers), batch_size),
        candidate_labels=allocate_aligned_zeros(batch_size, dtype=np.int32),
    )
    _run_hartigan_iteration(points, order, state)  # The initial assignment.
    for _ in range(_MAX_ITERATIONS):
        reduction, inertia = _run_hartigan_iteration(points, order, state)
        if reduction <= _RELATIVE_TOLERANCE * inertia:
            break
    is_nonempty = state.cluster_sizes > 0
    return centers[is_nonempty], state.cluster_sizes[is_nonempty]
