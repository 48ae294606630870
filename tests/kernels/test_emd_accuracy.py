"""The relative tolerance of EMD on ill-conditioned problems, against exact references."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from skcolor import Signature, pairwise_emd
from skcolor.kernels import _pot, solve_with_pot
from tests.helpers import make_signatures

METRICS = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"]


def assert_emd_equals(source, target, metric, expected):
    distance = pairwise_emd([source], [target], metric=metric)[0, 0]
    np.testing.assert_allclose(distance, float(expected), rtol=1e-5, atol=0)


def compute_reference_cost(first, second, metric):
    """Return the ground distance from its formula, with 400 significant digits."""
    with localcontext(prec=400):
        x, y = (np.array([Decimal(float(value)) for value in center]) for center in (first, second))
        if metric == "cosine":
            if not (x.any() and y.any()):
                return Fraction(int(x.any() != y.any()))
            return Fraction(round(1 - x @ y / ((x @ x) * (y @ y)).sqrt(), 390))
        differences = abs(x - y)
        costs = {
            "euclidean": (differences @ differences).sqrt(),
            "sqeuclidean": differences @ differences,
            "cityblock": differences.sum(),
            "chebyshev": differences.max(),
        }
        return Fraction(costs[metric])


def normalize_exactly(weights):
    fractions = [Fraction(weight) for weight in np.asarray(weights).tolist()]
    return np.array(fractions) / sum(fractions)


def compute_reference_emd(costs, supply, demand):
    """Return the optimum by successive shortest paths, in rational arithmetic."""
    flow = np.zeros(costs.shape, object)
    while (residual_supply := supply - flow.sum(axis=1)).any():
        # Bellman-Ford. A path lists rows and columns alternately, starting with a row.
        row_paths = {row: (0, [row]) for row in np.flatnonzero(residual_supply)}
        column_paths = {}
        for _ in range(len(supply) + 1):
            for row, (length, path) in row_paths.items():
                for column, cost in enumerate(costs[row]):
                    if column not in column_paths or length + cost < column_paths[column][0]:
                        column_paths[column] = length + cost, [*path, column]
            for row, column in np.argwhere(flow):
                length, path = column_paths[column]
                if row not in row_paths or length - costs[row, column] < row_paths[row][0]:
                    row_paths[row] = length - costs[row, column], [*path, row]
        residual_demand = demand - flow.sum(axis=0)
        _, path = min(column_paths[column] for column in np.flatnonzero(residual_demand))
        forward_arcs, backward_arcs = (path[::2], path[1::2]), (path[2::2], path[1:-1:2])
        amount = min(residual_supply[path[0]], residual_demand[path[-1]], *flow[backward_arcs])
        flow[forward_arcs] += amount
        flow[backward_arcs] -= amount
    return (flow * costs).sum()


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    metric=st.sampled_from(METRICS),
    n_features=st.sampled_from([1, 2, 3, 64]),
    center_decades=st.sampled_from([0, 3, 8, 16, 35]),
    weight_decades=st.sampled_from(["counts", 0, 6, 12, 20, 100]),
    perturbation=st.sampled_from([0, 1e-14, 1e-9, 1e-4, 1]),
    shares_weights=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_emd_tolerance_over_wide_cost_and_weight_ranges(
    seed, metric, n_features, center_decades, weight_decades, perturbation, shares_weights, dtype
):
    rng = np.random.default_rng(seed)
    n_clusters = rng.integers(2, 7)
    if dtype == np.float32:  # Signature accepts float32 values up to 1e17.
        center_decades = min(center_decades, 16)
    scales = 10 ** rng.uniform(-center_decades, center_decades, (n_clusters, 1))
    centers = scales * rng.standard_normal((2, n_clusters, n_features))
    centers[1] = centers[0] + perturbation * centers[1]
    outlier_index = scales.argmax()
    centers[1, outlier_index] = centers[0, outlier_index]
    if weight_decades == "counts":
        weights = rng.integers(1, 9, (2, n_clusters))
    else:
        weights = rng.random((2, n_clusters)) * 0.1 ** rng.uniform(0, weight_decades, n_clusters)
    if shares_weights:
        weights[1] = weights[0]
    target_size = n_clusters if shares_weights else rng.integers(1, n_clusters + 1)
    source_weights, target_weights = weights[0], weights[1, :target_size]
    source = Signature(centers[0].astype(dtype), source_weights)
    target = Signature(centers[1, :target_size].astype(dtype), target_weights)
    if weight_decades != "counts":
        source_weights, target_weights = source.weights, target.weights
    costs = [[compute_reference_cost(x, y, metric) for y in target.centers] for x in source.centers]
    expected = compute_reference_emd(
        np.array(costs), normalize_exactly(source_weights), normalize_exactly(target_weights)
    )
    assert_emd_equals(source, target, metric, expected)


@pytest.mark.parametrize("metric", METRICS[:4])
@pytest.mark.parametrize("outlier_coordinate", [1e6, 1e16, 1e32, 1e150])
@pytest.mark.parametrize("n_clusters", [5, 40])
def test_emd_with_shared_outlier_center(metric, outlier_coordinate, n_clusters):
    for seed in range(5):
        point_sets = np.random.default_rng(seed).random((2, n_clusters, 2)) * 70
        costs = cdist(*point_sets, metric)
        source, target = (
            Signature(np.vstack([points, [outlier_coordinate] * 2]), np.ones(n_clusters + 1))
            for points in point_sets
        )
        expected = costs[linear_sum_assignment(costs)].sum() / (n_clusters + 1)
        assert_emd_equals(source, target, metric, expected)


@pytest.mark.parametrize("n_clusters", [31, 300])
def test_emd_with_outlier_matches_sorting_in_one_dimension(n_clusters):
    values = np.random.default_rng(0).random((2, n_clusters))
    values[:, -1] = 1e6
    source, target = (Signature(row[:, None], np.ones(n_clusters)) for row in values)
    expected = np.mean(np.diff(np.sort(values), axis=0) ** 2)
    assert_emd_equals(source, target, "sqeuclidean", expected)


def test_rounding_of_normalized_counts_is_not_transported():
    rng = np.random.default_rng(0)
    for _ in range(20):
        source_counts, target_counts = rng.multinomial(1000, np.full(7, 1 / 7), 2)
        source = Signature([[0]] * 7 + [[1e30]], [*source_counts, 200])
        target = Signature([[1]] * 7 + [[1e30]], [*target_counts, 200])
        assert_emd_equals(source, target, "euclidean", 5 / 6)


@pytest.mark.parametrize("weight", [1e-10, 1e-17, 1e-100])
def test_tiny_weight_is_transported(weight):
    source = Signature([[0], [1 / weight]], [1, weight])
    assert_emd_equals(source, Signature([[0]], [1]), "euclidean", 1)


def test_emd_at_float64_range_limits():
    origin = Signature([[0, 0]], [1])
    tiny, huge = (Signature([[3 * scale, 4 * scale]], [1]) for scale in (1e-200, 1e200))
    assert_emd_equals(origin, tiny, "euclidean", 5e-200)
    with pytest.raises(ValueError, match="metric='sqeuclidean' underflows"):
        pairwise_emd([origin, tiny], metric="sqeuclidean")
    with pytest.raises(ValueError, match=r"overflow float64: max\(abs\(centers\)\)=4e\+200"):
        pairwise_emd([origin, huge], metric="sqeuclidean")


def test_exact_flow_supports_zero_weights():
    source = Signature([[5], [0], [1e30]], [0, 3, 1])
    target = Signature([[1e30], [1], [7]], [1, 3, 0])
    flow, cost = solve_with_pot(source, target, "euclidean")
    assert flow.tolist() == [[0, 0, 0], [0, 0.75, 0], [0.25, 0, 0]]
    assert cost == 0.75


@pytest.mark.parametrize("metric", METRICS)
def test_well_conditioned_pairs_skip_exact_solver(metric, monkeypatch):
    monkeypatch.delattr(_pot, "solve_exactly")
    signatures = [make_signatures(1, size, 16, size)[0] for size in (1, 2, 10, 40, 300, 400)]
    assert np.isfinite(pairwise_emd(signatures, metric=metric)).all()
