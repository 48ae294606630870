"""Ground distances between the centers of two signatures, in float64, for every metric."""

import math

import numpy as np

from skcolor.kernels._exact_simplex import convert_to_integers

_EPSILON = float(np.finfo(np.float64).eps)
_SMALLEST_SUBNORMAL = math.ulp(0.0)
_MAX_RELATIVE_COST_ERROR = 1e-6


def compute_cost_matrix(source: np.ndarray, target: np.ndarray, metric: str) -> np.ndarray:
    """Return the ground distance from each center in `source` to each center in `target`."""
    from scipy.spatial.distance import cdist

    if metric == "cosine":
        return _compute_cosine_distances(source, target)
    costs = cdist(source, target, metric)
    if not np.isfinite(costs).all():
        max_value = max(np.abs(source).max(), np.abs(target).max())
        raise ValueError(
            f"Ground distances with metric={metric!r} overflow float64: "
            f"max(abs(centers))={max_value:g}. Rescale the centers."
        )
    return costs


def _compute_cosine_distances(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return cosine distances. A zero vector is at 0 from itself, and at 1 from any other."""
    from scipy.spatial.distance import cdist

    if source.dtype == target.dtype == np.float32:  # Their squares are in the range of float64.
        costs = cdist(source, target, "cosine")
        if np.isfinite(costs).all():
            return costs
    centers = np.concatenate([source, target], dtype=np.float64)
    # Scaling by a power of two is exact, and keeps the norms from underflowing or overflowing.
    mantissas, exponents = np.frexp(np.abs(centers).max(axis=1, keepdims=True))
    centers = np.ldexp(centers, -exponents)
    costs = cdist(centers[: len(source)], centers[len(source) :], "cosine")
    if not mantissas.all():
        source_is_zero, target_is_zero = np.split(mantissas == 0, [len(source)])
        has_zero_vector = source_is_zero | target_is_zero.T
        costs = np.where(has_zero_vector, source_is_zero != target_is_zero.T, costs)
    return costs


def get_absolute_cost_error(metric: str, n_features: int) -> float:
    """Return a bound on the part of a cost's rounding error that is not relative to the cost."""
    if metric == "cosine":  # Subtracting the cosine from 1 cancels.
        return (n_features + 4) * _EPSILON
    underflow_error = n_features * _SMALLEST_SUBNORMAL  # In a sum of squares.
    return math.sqrt(underflow_error) if metric == "euclidean" else underflow_error


def refine_small_costs(
    costs: np.ndarray, source: np.ndarray, target: np.ndarray, metric: str
) -> None:
    """Recompute in place the `costs` that cancellation or underflow may have made inaccurate.

    A positive cost that is too small for float64 is rounded up, so that it stays positive.
    """
    if metric in ("cityblock", "chebyshev"):  # Subnormal differences and sums are exact.
        return
    threshold = get_absolute_cost_error(metric, source.shape[1]) / _MAX_RELATIVE_COST_ERROR
    for row, column in np.argwhere(costs < threshold):
        if np.array_equal(source[row], target[column]):
            costs[row, column] = 0.0
        elif metric == "cosine":
            costs[row, column] = _compute_small_cosine_distance(source[row], target[column])
        else:
            distance = math.dist(source[row], target[column])  # It rescales to avoid underflow.
            cost = distance if metric == "euclidean" else distance * distance
            costs[row, column] = max(cost, _SMALLEST_SUBNORMAL)


def _compute_small_cosine_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return 1 - cos as sin² / (1 + cos), with sin² from exact integers, for an acute angle."""
    first, second = convert_to_integers(first)[0], convert_to_integers(second)[0]
    squared_norm_product = (first @ first) * (second @ second)
    squared_area = squared_norm_product - (first @ second) ** 2
    if squared_area == 0:
        return 0.0
    squared_sine = squared_area / squared_norm_product
    return max(squared_sine / (1 + math.sqrt(1 - squared_sine)), _SMALLEST_SUBNORMAL)
