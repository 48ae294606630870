"""An approximate solution of a transportation problem, from which the simplex starts.

A few Sinkhorn iterations estimate the columns' dual variables, and show which rows concentrate
their flow on one column. Assigning those rows first, by estimated reduced cost, more than halves
the number of pivots. The estimate affects only the running time, so exp2 and log2 are approximated
by reinterpreting the bits of a float32.
"""

from typing import NamedTuple

import numpy as np

from skcolor._numba import (
    LANES,
    absolute,
    allocate_aligned_zeros,
    bits_as_float,
    float_as_bits,
    full,
    inlined,
    lane_max,
    lane_sum,
    load,
    load_masked,
    maximum,
    minimum,
    ramp,
    store,
    to_float,
    truncate,
    where,
)

_SINKHORN_ITERATIONS = 5
_REGULARIZATION = 0.25  # A cost of this many mean absolute deviations halves a kernel entry.
_EXPONENT_UNIT = 1 << 23  # Adding this to the bits of a float32 doubles it.
_BITS_OF_ONE = 127 * _EXPONENT_UNIT
_MAX_EXPONENT_BITS = 24.0 * _EXPONENT_UNIT


class WarmStart(NamedTuple):
    """The results and the buffers of the Sinkhorn iterations."""

    column_duals: np.ndarray  # (columns,): the estimated dual variables, in units of cost.
    row_order: np.ndarray  # (rows,): the row indices, by decreasing concentration of flow.
    gibbs_kernel: np.ndarray  # (rows, columns)
    row_scalings: np.ndarray  # (rows,)
    column_scalings: np.ndarray  # (columns,)


def allocate_warm_start(capacity: int) -> WarmStart:
    """Return buffers for problems with up to `capacity` rows and columns."""
    return WarmStart(
        column_duals=allocate_aligned_zeros(capacity),
        row_order=allocate_aligned_zeros(capacity, dtype=np.int32),
        gibbs_kernel=allocate_aligned_zeros(capacity, capacity),
        row_scalings=allocate_aligned_zeros(capacity),
        column_scalings=allocate_aligned_zeros(capacity),
    )


@inlined
def _center_costs(costs: np.ndarray, row_count: int, column_count: int, state: WarmStart) -> float:
    """Subtract the column and row means, and return the mean absolute residual plus 1.

    The column means are written to `state.column_duals`, and the residuals to `state.gibbs_kernel`.
    """
    for column in range(0, column_count, LANES):
        sums = full(0.0, LANES)
        for row in range(row_count):
            sums += to_float(load(costs, (row, column), LANES))
        store(state.column_duals, column, sums * (1 / row_count))
    absolute_sums = full(0.0, LANES)
    for row in range(row_count):
        sums = full(0.0, LANES)
        for column in range(0, column_count, LANES):
            row_costs = to_float(load(costs, (row, column), LANES))
            sums += row_costs - load(state.column_duals, column, LANES)
        row_mean = lane_sum(sums) * np.float32(1 / column_count)
        for column in range(0, column_count, LANES):
            row_costs = to_float(load(costs, (row, column), LANES))
            residuals = row_costs - load(state.column_duals, column, LANES) - row_mean
            store(state.gibbs_kernel, (row, column), residuals)
            absolute_sums += where(ramp(LANES) < column_count - column, absolute(residuals), 0.0)
    return lane_sum(absolute_sums) / (row_count * column_count) + 1


@inlined
def _initialize_sinkhorn(
    row_count: int, demand: np.ndarray, cost_per_bit: float, state: WarmStart
) -> None:
    """Exponentiate the residuals in `state.gibbs_kernel`, and initialize the column scalings."""
    for column in range(0, len(demand), LANES):
        demands = to_float(load_masked(demand, column, LANES))
        store(state.column_scalings, column, demands * (1 / _BITS_OF_ONE))
        for row in range(row_count):
            exponents = load(state.gibbs_kernel, (row, column), LANES) * (-1 / cost_per_bit)
            exponents = minimum(maximum(exponents, -_MAX_EXPONENT_BITS), _MAX_EXPONENT_BITS)
            entries = bits_as_float(truncate(exponents) + _BITS_OF_ONE)
            store(state.gibbs_kernel, (row, column), entries)


@inlined
def _run_sinkhorn_iteration(supply: np.ndarray, demand: np.ndarray, state: WarmStart) -> None:
    """Scale the rows to their supply, and then the columns to their demand."""
    kernel, row_count, column_count = state.gibbs_kernel, len(supply), len(demand)
    for row in range(row_count):
        sums = full(0.0, LANES)
        for column in range(0, column_count, LANES):
            sums += load(kernel, (row, column), LANES) * load(state.column_scalings, column, LANES)
        state.row_scalings[row] = np.float32(supply[row] + 1) / lane_sum(sums)
    for column in range(0, column_count, LANES):
        sums = full(0.0, LANES)
        for row in range(row_count):
            sums += load(kernel, (row, column), LANES) * state.row_scalings[row]
        store(state.column_scalings, column, to_float(load_masked(demand, column, LANES)) / sums)


@inlined
def _sort_rows(supply: np.ndarray, column_count: int, state: WarmStart) -> None:
    """Order the rows by the largest fraction of their supply that flows to one column."""
    row_count = len(supply)
    max_fractions = ranks = state.row_scalings  # Both overwrite that buffer, in turn.
    for row in range(row_count):
        max_flows = full(0.0, LANES)
        for column in range(0, column_count, LANES):
            entries = load(state.gibbs_kernel, (row, column), LANES)
            max_flows = maximum(entries * load(state.column_scalings, column, LANES), max_flows)
        max_fractions[row] *= lane_max(max_flows) / np.float32(supply[row] + 1)
    for start in range(0, row_count, LANES):
        # The row index in the low bits makes the keys unique, so the ranks are a permutation.
        keys = float_as_bits(load(max_fractions, start, LANES)) & ~0xFF | (ramp(LANES) + start)
        store(state.row_order, start, keys)
    for start in range(0, row_count, LANES):
        keys, greater_counts = load(state.row_order, start, LANES), full(0, LANES)
        for row in range(row_count):
            greater_counts = where(keys < state.row_order[row], greater_counts + 1, greater_counts)
        store(ranks, start, to_float(greater_counts))
    for row in range(row_count):
        state.row_order[int(ranks[row])] = row


@inlined
def _update_column_duals(demand: np.ndarray, cost_per_bit: float, state: WarmStart) -> None:
    """Add the logarithm of each column's scaling per unit of demand to its dual variable."""
    for column in range(0, len(demand), LANES):
        scalings = load(state.column_scalings, column, LANES)
        ratios = scalings / to_float(load_masked(demand, column, LANES) + 1)
        logarithms = to_float(float_as_bits(maximum(ratios, 1e-30) * _BITS_OF_ONE) - _BITS_OF_ONE)
        column_means = load(state.column_duals, column, LANES)
        store(state.column_duals, column, column_means + logarithms * cost_per_bit)


@inlined
def compute_warm_start(
    costs: np.ndarray, supply: np.ndarray, demand: np.ndarray, state: WarmStart
) -> None:
    """Fill `state.column_duals` and `state.row_order`. Costs past the last column must be zero."""
    row_count, column_count = len(supply), len(demand)
    mean_deviation = _center_costs(costs, row_count, column_count, state)
    cost_per_bit = _REGULARIZATION * mean_deviation / _EXPONENT_UNIT
    _initialize_sinkhorn(row_count, demand, cost_per_bit, state)
    for _ in range(_SINKHORN_ITERATIONS):
        _run_sinkhorn_iteration(supply, demand, state)
    _sort_rows(supply, column_count, state)
    _update_column_duals(demand, cost_per_bit, state)
