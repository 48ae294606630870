"""Transportation problems solved by POT, verified by duality, and solved exactly if that fails."""

import numpy as np

from skcolor.kernels._cost_matrix import (
    compute_cost_matrix,
    get_absolute_cost_error,
    refine_small_costs,
)
from skcolor.kernels._exact_simplex import solve_exactly
from skcolor.records import Signature

_RELATIVE_TOLERANCE = 5e-6
_WEIGHT_SUM_ERROR = 2e-13  # The weights of each of two signatures sum to 1 within 1e-13.
_EPSILON = float(np.finfo(np.float64).eps)
_MIN_DISTANCE = float(np.finfo(np.float64).smallest_normal)


def _compute_error_bound(
    costs: np.ndarray,
    supply: np.ndarray,
    demand: np.ndarray,
    flow: np.ndarray,
    flow_cost: float,
    row_duals: np.ndarray,
) -> float:
    """Return a bound on the difference between `flow_cost`, the cost of `flow`, and the optimum.

    `costs` must be from 0 to 1. The bound holds for any non-negative `flow` and any `row_duals`.
    """
    # These column duals make every reduced cost non-negative, so the dual objective is a lower
    # bound on the optimum.
    row_duals = row_duals - row_duals.max()
    column_duals = (costs - row_duals[:, None]).min(axis=0)
    duality_gap = abs(flow_cost - supply @ row_duals - demand @ column_duals)
    # POT rounds the masses that it transports. Repairing the marginals gives an upper bound.
    supply_error = np.abs(flow.sum(axis=1) - supply).sum()
    demand_error = np.abs(flow.sum(axis=0) - demand).sum()
    relative_rounding_error = _WEIGHT_SUM_ERROR + 2 * _EPSILON * (len(supply) + len(demand))
    rounding_error = relative_rounding_error * (1 - row_duals.min())
    return duality_gap + 2 * (supply_error + demand_error) + rounding_error


def solve_with_pot(source: Signature, target: Signature, metric: str) -> tuple[np.ndarray, float]:
    """Return an optimal flow, and its cost within a relative tolerance of 1e-5.

    POT's tolerances are absolute, so its result is inaccurate if the optimum is many orders of
    magnitude below the largest cost. Such a problem is solved again in exact arithmetic.
    """
    import ot

    costs = compute_cost_matrix(source.centers, target.centers, metric)
    cost_scale = float(costs.max()) or 1.0
    scaled_costs = costs / cost_scale
    supply, demand = np.array(source.weights), np.array(target.weights)
    flow, log = ot.emd(
        supply,
        demand,
        scaled_costs,
        numItermax=100 * costs.size + 10**5,
        log=True,
        center_dual=False,
        check_marginals=False,
    )
    if log["warning"] is None:
        cost = float((flow * costs).sum())
        scaled_error_bound = _compute_error_bound(
            scaled_costs, supply, demand, flow, cost / cost_scale, log["u"]
        )
        error_bound = cost_scale * scaled_error_bound
        error_bound += get_absolute_cost_error(metric, source.centers.shape[1])
        if error_bound < _RELATIVE_TOLERANCE * cost:
            return flow, cost

    refine_small_costs(costs, source.centers, target.centers, metric)
    flow, exact_cost = solve_exactly(costs, supply, demand)
    if 0 < exact_cost < _MIN_DISTANCE:
        raise ValueError(
            f"The EMD with metric={metric!r} underflows float64: it is positive but below "
            f"{_MIN_DISTANCE:g}. Rescale the centers, or remove clusters of negligible weight."
        )
    return flow, float(exact_cost)
