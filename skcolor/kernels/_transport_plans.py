"""Optimal transport plans, and the derivatives of the EMD that follow from them."""

import numpy as np

from skcolor._numba import LANES, allocate_aligned_zeros, as_contiguous_array, compiled
from skcolor._utils import (
    normalize_l2,
)
from skcolor.kernels._batch import SignatureBatch
from skcolor.kernels._block import FAST_METRIC
from skcolor.kernels._simplex import (
    _MAX_COST,
    MAX_CLUSTERS,
    TOTAL_MASS,
    SimplexState,
    allocate_state,
    compute_cost_range,
    pad_to_lanes,
    solve_transport,
)

_MIN_RELATIVE_DISTANCE = 1e-6  # Centers closer than this fraction of the maximum cost coincide.


@compiled
def _solve_transport_plans(
    squared_distances: np.ndarray,
    supply: np.ndarray,
    demands: np.ndarray,
    starts: np.ndarray,
    state: SimplexState,
    flows: np.ndarray,
    row_duals: np.ndarray,
) -> None:
    """Write each target's optimal flow and row duals, unless the simplex cannot solve it."""
    row_count = len(supply)
    for target in range(len(row_duals)):
        start, demand = starts[target], demands[starts[target] : starts[target + 1]]
        if max(row_count, len(demand)) > MAX_CLUSTERS:
            continue
        cost, _ = solve_transport(squared_distances, start, supply, demand, state)
        if np.isnan(cost):
            continue
        min_cost, max_cost = compute_cost_range(squared_distances, start, row_count, len(demand))
        cost_range = max(max_cost - min_cost, max_cost * 1e-3)  # As in solve_transport.
        for row in range(row_count):
            row_duals[target, row] = state.dual_variables[row] * (cost_range / _MAX_COST)
        for slot in range(row_count + len(demand) - 1):
            first_node, second_node = state.basic_arcs[slot, 0], state.basic_arcs[slot, 1]
            column = start + max(first_node, second_node) - pad_to_lanes(row_count)
            flows[min(first_node, second_node), column] = state.flows[slot] / TOTAL_MASS


def compute_transport_plans(
    source: SignatureBatch, targets: SignatureBatch, costs: np.ndarray, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return flows in the shape of `costs`, and duals of shape (n_targets, n_source_clusters)."""
    row_count, column_count = costs.shape
    flows, row_duals = np.zeros(costs.shape), np.full((len(targets), row_count), np.nan)
    if metric == FAST_METRIC:
        # Vector loads extend past the last column.
        squared_distances = allocate_aligned_zeros(row_count, column_count + LANES)
        with np.errstate(over="ignore"):
            squared_distances[:, :column_count] = costs**2
        _solve_transport_plans(
            squared_distances,
            as_contiguous_array(source.integer_masses, np.int32),
            as_contiguous_array(targets.integer_masses, np.int32),
            as_contiguous_array(targets.starts, np.int64),
            allocate_state(max(row_count, int(np.diff(targets.starts).max()))),
            flows,
            row_duals,
        )
    for target in np.flatnonzero(np.isnan(row_duals[:, 0])):
        import ot

        columns = slice(*targets.starts[target : target + 2])
        cost_scale = costs[:, columns].max() or 1.0
        flows[:, columns], log = ot.emd(
            np.array(source.weights),
            np.array(targets.weights[columns]),
            costs[:, columns] / cost_scale,
            numItermax=100 * costs[:, columns].size + 10**5,
            log=True,
        )
        row_duals[target] = cost_scale * log["u"]
    return flows, row_duals


def compute_center_gradients(
    centers: np.ndarray, targets: np.ndarray, costs: np.ndarray, flows: np.ndarray, metric: str
) -> np.ndarray:
    """Return the gradient of Σ flows * costs with respect to `centers`."""
    if metric == "cosine":
        directions, norms = normalize_l2(centers), np.linalg.norm(centers, axis=1, keepdims=True)
        sums = flows @ normalize_l2(targets)
        radial_parts = directions * (directions * sums).sum(axis=1, keepdims=True)
        return (radial_parts - sums) / np.where(norms > 0, norms, np.inf)
    if metric in ("cityblock", "chebyshev"):
        rows, columns = np.nonzero(flows)
        differences = centers[rows] - targets[columns]
        signs, gradients = np.sign(differences), np.zeros(centers.shape)
        if metric == "chebyshev":
            signs *= np.arange(centers.shape[1]) == np.abs(differences).argmax(axis=1)[:, None]
        np.add.at(gradients, rows, flows[rows, columns, None] * signs)
        return gradients
    if metric == "sqeuclidean":
        factors = 2 * flows
    else:
        factors = flows / np.where(costs > _MIN_RELATIVE_DISTANCE * costs.max(), costs, np.inf)
    return factors.sum(axis=1, keepdims=True) * centers - factors @ targets
