"""k-means and its distance kernels, against reference implementations."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from skcolor._algorithms import (
    KMEANS_BATCH_SIZE,
    PANEL,
    compute_dot_products,
    compute_squared_distances,
    find_nearest_rows,
    fit_kmeans,
    make_panels,
)


@pytest.mark.parametrize(
    ("row_count", "point_count", "n_features"), [(1, 1, 1), (7, 33, 9), (83, 70, 131)]
)
def test_distance_kernels_match_scipy(row_count, point_count, n_features):
    generator = np.random.default_rng(0)
    rows = generator.random((row_count, n_features), np.float32)
    points = generator.random((point_count, n_features), np.float32)
    panels = make_panels(points)
    out = np.empty((row_count, len(panels) * PANEL), np.float32)

    compute_dot_products(rows, panels, 0, len(panels), out)
    np.testing.assert_allclose(out[:, :point_count], rows.astype(float) @ points.T, rtol=1e-5)

    expected = cdist(rows, points, "sqeuclidean")
    compute_squared_distances(rows, panels, 0, len(panels), out)
    np.testing.assert_allclose(out[:, :point_count], expected, rtol=1e-5)

    row_indices, squared_distances = find_nearest_rows(rows, panels, point_count)
    np.testing.assert_array_equal(row_indices, expected.argmin(axis=0))
    np.testing.assert_allclose(squared_distances, expected.min(axis=0), rtol=1e-5)


def select_reference_centers(points, uniform_draws):
    """Run greedy k-means++, with one row of `uniform_draws` per center."""
    centers = []
    weights, min_distances = np.ones(len(points)), np.full(len(points), np.inf)
    for draws in uniform_draws:
        candidates = points[np.searchsorted(weights.cumsum(), draws * weights.sum(), "right")]
        distances = np.minimum(cdist(candidates, points, "sqeuclidean"), min_distances)
        best_trial = distances.sum(axis=1).argmin()
        centers.append(candidates[best_trial])
        weights = min_distances = distances[best_trial]
    return np.array(centers)


def run_reference_iteration(points, centers, labels):
    """Update `centers` and `labels` by Hartigan's method, and return (reduction, inertia)."""

    def compute_costs(index):
        distances = ((centers - points[index]) ** 2).sum(axis=1)
        if labels[index] < 0:
            return distances, distances
        sizes = np.bincount(labels, minlength=len(centers))
        is_member = np.arange(len(centers)) == labels[index]
        factors = sizes / np.where(is_member, np.maximum(sizes - 1, 1), sizes + 1)
        return distances * factors, distances

    total_reduction = inertia = 0
    for start in range(0, len(points), KMEANS_BATCH_SIZE):
        indices = range(start, min(start + KMEANS_BATCH_SIZE, len(points)))
        batch_costs = [compute_costs(index) for index in indices]
        for index, (initial_costs, distances) in zip(indices, batch_costs):
            source, target = labels[index], initial_costs.argmin()
            inertia += distances[target]
            if source >= 0:
                costs, _ = compute_costs(index)
                if costs[target] >= costs[source] or (labels == source).sum() < 2:
                    continue
                total_reduction += costs[source] - costs[target]
            labels[index] = target
            for label in {source, target} - {-1}:
                centers[label] = points[labels == label].mean(axis=0)
    return total_reduction, inertia


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_features", [3, 70])
def test_kmeans_matches_reference(seed, n_features):
    points = np.random.default_rng(10).random((300, n_features), np.float32)
    generator = np.random.default_rng(seed)
    shuffled_points = points[generator.permutation(300)].astype(float)
    expected_centers = select_reference_centers(shuffled_points[:256], generator.random((8, 5)))
    labels = np.full(300, -1)
    run_reference_iteration(shuffled_points, expected_centers, labels)
    for _ in range(50):
        reduction, inertia = run_reference_iteration(shuffled_points, expected_centers, labels)
        if reduction <= 0.03 * inertia:
            break

    centers, cluster_sizes = fit_kmeans(points, 8, seed)
    np.testing.assert_array_equal(cluster_sizes, np.bincount(labels))
    np.testing.assert_allclose(centers, expected_centers, atol=1e-5)


def test_kmeans_separates_clusters_far_from_the_origin():
    # Squared norms of 1e9 have a float32 rounding error of 100, and the squared distances are 4.
    generator = np.random.default_rng(0)
    means = 10_000 + np.sqrt(2) * np.eye(10)[:4]
    points = np.repeat(means, [10, 20, 30, 40], axis=0) + generator.normal(0, 0.01, (100, 10))
    centers, cluster_sizes = fit_kmeans(points, 4, seed=0)
    np.testing.assert_allclose(centers[np.argsort(cluster_sizes)], means, rtol=0, atol=0.05)
    assert sorted(cluster_sizes) == [10, 20, 30, 40]


def test_kmeans_indices_equal_a_copy():
    generator = np.random.default_rng(0)
    points, indices = generator.random((90, 5), np.float32), generator.integers(90, size=200)
    expected = fit_kmeans(points[indices], 6, seed=0)
    for array, expected_array in zip(fit_kmeans(points, 6, seed=0, indices=indices), expected):
        np.testing.assert_array_equal(array, expected_array)
