"""A vectorized network simplex for small dense transportation problems.

The basis is a spanning tree whose arcs are stored in numbered slots. Each node stores the slots
on its path to the root as a bitset. The cycle that an entering arc closes is then the exclusive or
of two paths, a subtree is the set of nodes whose path contains one slot, and a pivot is a few dozen
vector operations with no unpredictable branch.

Costs and masses are rounded to integers. The rounded problem is solved exactly, so its optimum is
symmetric in the two signatures. It differs from the optimum of the original problem, and
`solve_transport` returns a bound on that difference, which the caller must check.
"""

from typing import NamedTuple

import numpy as np

from skcolor._numba import (
    LANES,
    allocate_aligned_zeros,
    bits_to_mask,
    full,
    inlined,
    lane_max,
    lane_min,
    load,
    load_masked,
    lowest_bit,
    mask_to_bits,
    maximum,
    minimum,
    ramp,
    round_up,
    sqrt,
    store,
    truncate,
    where,
)
from skcolor.kernels._warm_start import WarmStart, allocate_warm_start, compute_warm_start

MAX_CLUSTERS = 256
TOTAL_MASS = 1 << 30
NO_ARC = -1
_COST_LEVELS = 1 << 23  # The number of quantization steps in the range of the costs.
_ROW_BITS = 6  # The low bits of a cost hold its row index, so that a minimum is also an argmin.
_ROW_MASK = (1 << _ROW_BITS) - 1
_MAX_COST = _COST_LEVELS << _ROW_BITS
_INT32_MAX = np.iinfo(np.int32).max
_WORD_SHIFT = 5
_WORD_BITS = 1 << _WORD_SHIFT
_PRICING_BLOCK_VECTORS = 128  # Pricing a larger block costs more than the pivots that it saves.
_MAX_PIVOTS_PER_NODE = 40
# It exceeds any remaining column's key plus a cost, and adding a cost to it does not overflow.
_ELIMINATED_KEY = 5 * _MAX_COST // 2

Index = np.uint16  # Of a node or a slot. Unsigned indices omit numba's check for negative values.


class SimplexState(NamedTuple):
    """The costs, the basis and the solver's buffers.

    Row `i` is node `i`, and column `j` is node `pad_to_lanes(row_count) + j`. The reduced cost of
    an arc is its cost, minus its row's dual variable, plus its column's dual variable.
    """

    costs: np.ndarray  # (rows, columns)
    dual_variables: np.ndarray  # (nodes,)
    root_paths: np.ndarray  # (words, nodes): the bitset of slots between a node and the root.
    flows: np.ndarray  # (slots,)
    basic_arcs: np.ndarray  # (slots, 2): the end nodes, as (child, parent) in the initial basis.
    row_is_child: np.ndarray  # (words,): the bitset of slots whose child node is a row.
    cycle: np.ndarray  # (words,): the bitset of slots on the entering arc's cycle.
    backward_arcs: np.ndarray  # (words,): the bitset of the cycle's slots whose flow decreases.
    residual_demand: np.ndarray  # (columns,)
    column_keys: np.ndarray  # (columns,): minus the estimated dual, with the index in the low bits.
    warm_start: WarmStart


def allocate_state(max_clusters: int) -> SimplexState:
    """Return buffers for problems with up to `max_clusters` rows and columns."""
    capacity = round_up(min(max_clusters, MAX_CLUSTERS), LANES)
    node_count = 2 * capacity
    word_count = node_count // _WORD_BITS

    def allocate_int32(*shape: int) -> np.ndarray:
        return allocate_aligned_zeros(*shape, dtype=np.int32)

    return SimplexState(
        costs=allocate_int32(capacity, capacity),
        dual_variables=allocate_int32(node_count),
        root_paths=allocate_int32(word_count, node_count),
        flows=allocate_int32(node_count),
        basic_arcs=allocate_aligned_zeros(node_count, 2, dtype=Index),
        row_is_child=allocate_int32(word_count),
        cycle=allocate_int32(word_count),
        backward_arcs=allocate_int32(word_count),
        residual_demand=allocate_int32(capacity),
        column_keys=allocate_int32(capacity),
        warm_start=allocate_warm_start(capacity),
    )


@inlined
def pad_to_lanes(count: int) -> int:
    """Round `count` up to a multiple of `LANES`."""
    return (count + LANES - 1) & -LANES


@inlined
def compute_cost_range(
    squared_distances: np.ndarray, column_offset: int, row_count: int, column_count: int
) -> tuple[float, float]:
    """Return the minimum and the maximum ground distance."""
    minima, maxima = full(np.inf, LANES), full(0.0, LANES)
    for column in range(0, column_count, LANES):
        column_minima, column_maxima = full(np.inf, LANES), full(0.0, LANES)
        for row in range(row_count):
            values = load(squared_distances, (row, column_offset + column), LANES)
            column_minima = minimum(values, column_minima)
            column_maxima = maximum(values, column_maxima)
        is_valid = ramp(LANES) < column_count - column
        minima = minimum(where(is_valid, column_minima, np.inf), minima)
        maxima = maximum(where(is_valid, column_maxima, 0.0), maxima)
    return np.sqrt(lane_min(minima)), np.sqrt(lane_max(maxima))


@inlined
def quantize_costs(
    squared_distances: np.ndarray,
    column_offset: int,
    row_count: int,
    column_count: int,
    min_cost: float,
    cost_scale: float,
    state: SimplexState,
) -> None:
    """Fill `state.costs` with integer costs, and with zeros past the last column."""
    for column in range(0, column_count, LANES):
        is_valid = ramp(LANES) < column_count - column
        for row in range(row_count):
            distances = sqrt(load(squared_distances, (row, column_offset + column), LANES))
            levels = truncate(where(is_valid, (distances - min_cost) * cost_scale + 0.5, 0.0))
            packed_costs = levels << _ROW_BITS | row & _ROW_MASK
            store(state.costs, (row, column), where(is_valid, packed_costs, 0))


@inlined
def initialize_columns(demand: np.ndarray, state: SimplexState) -> None:
    """Fill `state.residual_demand` and `state.column_keys`."""
    for column in range(0, len(demand), LANES):
        store(state.residual_demand, column, load_masked(demand, column, LANES))
        duals = load(state.warm_start.column_duals, column, LANES)
        negated_duals = 0 - truncate(minimum(maximum(duals, -_MAX_COST), 2 * _MAX_COST))
        keys = negated_duals & -MAX_CLUSTERS | ramp(LANES) + column
        is_valid = ramp(LANES) < len(demand) - column
        store(state.column_keys, column, where(is_valid, keys, _ELIMINATED_KEY))


@inlined
def find_min_cost_column(
    row: int, column_count: int, eliminated_column: int, state: SimplexState
) -> int:
    """Remove `eliminated_column`, and return the column of lowest estimated reduced cost in `row`.

    A scalar store that removed the column earlier would stall the vector loads.
    """
    min_keys = full(_INT32_MAX, LANES)
    for column in range(0, column_count, LANES):
        is_eliminated = ramp(LANES) == eliminated_column - column
        # A `where` between the new and the loaded keys would compile to a slow masked store.
        lower_bounds = where(is_eliminated, full(_ELIMINATED_KEY, LANES), -_INT32_MAX)
        keys = maximum(load(state.column_keys, column, LANES), lower_bounds)
        store(state.column_keys, column, keys)
        costs = load(state.costs, (row, column), LANES) & -MAX_CLUSTERS
        min_keys = minimum(costs + keys, min_keys)
    return lane_min(min_keys) & (MAX_CLUSTERS - 1)


@inlined
def initialize_basis(supply: np.ndarray, demand: np.ndarray, state: SimplexState) -> None:
    """Find a basic feasible solution by the row minimum rule.

    Each arc eliminates one row or column, which is its child node.
    """
    row_count, column_count = len(supply), len(demand)
    initialize_columns(demand, state)
    rank, row = 0, Index(state.warm_start.row_order[0])
    residual_supply, remaining_columns, eliminated_column = supply[row], column_count, -1
    for slot in range(row_count + column_count - 1):
        column = find_min_cost_column(row, column_count, eliminated_column, state)
        residual_demand = state.residual_demand[column]
        column_node = pad_to_lanes(row_count) + column
        if remaining_columns > 1 and residual_demand <= residual_supply:
            state.flows[slot] = residual_demand
            state.basic_arcs[slot, 0], state.basic_arcs[slot, 1] = column_node, row
            residual_supply = residual_supply - residual_demand
            remaining_columns, eliminated_column = remaining_columns - 1, column
        else:
            state.flows[slot] = residual_supply
            state.basic_arcs[slot, 0], state.basic_arcs[slot, 1] = row, column_node
            state.residual_demand[column] = residual_demand - residual_supply
            rank = min(rank + 1, row_count - 1)
            row = Index(state.warm_start.row_order[Index(rank)])
            residual_supply = supply[row]


@inlined
def get_arc_cost(slot: int, row_count: int, state: SimplexState) -> int:
    """Return the cost of the basic arc in `slot`, with its row bits cleared."""
    first_node, second_node = state.basic_arcs[slot, 0], state.basic_arcs[slot, 1]
    row = min(first_node, second_node)
    column = Index(max(first_node, second_node) - pad_to_lanes(row_count))
    return state.costs[row, column] & ~_ROW_MASK


@inlined
def build_spanning_tree(
    row_count: int, column_count: int, word_count: int, state: SimplexState
) -> None:
    """Compute the initial root paths and dual variables. The root is the node not eliminated."""
    last_slot = row_count + column_count - 2
    root = state.basic_arcs[last_slot, 1]
    state.dual_variables[root] = 0
    for word in range(word_count):
        state.root_paths[word, root] = state.row_is_child[word] = 0
    for index in range(last_slot + 1):
        slot = Index(last_slot - index)
        child, parent = state.basic_arcs[slot, 0], state.basic_arcs[slot, 1]
        cost, is_row = get_arc_cost(slot, row_count, state), child < row_count
        state.dual_variables[child] = state.dual_variables[parent] + (cost if is_row else -cost)
        for word in range(word_count):
            state.root_paths[word, child] = state.root_paths[word, parent]
        state.root_paths[slot // _WORD_BITS, child] |= 1 << (slot % _WORD_BITS)
        state.row_is_child[slot // _WORD_BITS] |= is_row << (slot % _WORD_BITS)


@inlined
def find_entering_arc(
    row_start: int, row_stop: int, row_count: int, column_count: int, state: SimplexState
) -> tuple[int, int, int]:
    """Return the arc with the most negative reduced cost in the rows `row_start:row_stop`.

    The result is (row, column node, reduced cost). The row is `NO_ARC` if none is negative.
    """
    costs, row_duals = state.costs[row_start:row_stop], state.dual_variables[row_start:row_stop]
    first_column_node = pad_to_lanes(row_count)
    best_costs, best_columns = full(0, LANES), full(0, LANES)
    for column in range(0, column_count, LANES):
        column_minima = full(_INT32_MAX, LANES)
        for row in range(len(costs)):
            partial_costs = load(costs, (row, column), LANES) - row_duals[row]
            column_minima = minimum(partial_costs, column_minima)
        column_minima += load(state.dual_variables, first_column_node + column, LANES)
        is_lower = (column_minima < best_costs) & (ramp(LANES) < column_count - column)
        best_costs = where(is_lower, column_minima, best_costs)
        best_columns = where(is_lower, column, best_columns)
    packed_cost = lane_min(best_costs)
    if packed_cost >= 0:
        return NO_ARC, NO_ARC, 0
    column = lane_min(where(best_costs == packed_cost, best_columns + ramp(LANES), _INT32_MAX))
    entering_row = row_start + ((packed_cost - row_start) & _ROW_MASK)
    return entering_row, first_column_node + column, packed_cost & ~_ROW_MASK


@inlined
def augment_cycle(row: int, column_node: int, word_count: int, state: SimplexState) -> int:
    """Send the maximum flow around the entering arc's cycle, and return the leaving arc's slot."""
    min_flows = full(_INT32_MAX, _WORD_BITS)
    for word in range(word_count):
        cycle = state.root_paths[word, row] ^ state.root_paths[word, column_node]
        # An arc is backward if its child is a row on the row's path, or a column on the column's.
        backward_arcs = cycle & ~(state.root_paths[word, row] ^ state.row_is_child[word])
        state.cycle[word], state.backward_arcs[word] = cycle, backward_arcs
        flows = load(state.flows, word * _WORD_BITS, _WORD_BITS)
        is_backward = bits_to_mask(backward_arcs, _WORD_BITS)
        min_flows = minimum(where(is_backward, flows, _INT32_MAX), min_flows)
    flow_change, leaving_slot = lane_min(min_flows), 0
    for word in range(word_count):
        first_slot = word * _WORD_BITS
        flows = load(state.flows, first_slot, _WORD_BITS)
        blocking_arcs = mask_to_bits(flows == flow_change) & state.backward_arcs[word]
        blocking_slot = (first_slot + lowest_bit(blocking_arcs)) * (blocking_arcs != 0)
        leaving_slot = max(leaving_slot, blocking_slot)
        is_backward = bits_to_mask(state.backward_arcs[word], _WORD_BITS)
        augmented_flows = where(is_backward, flows - flow_change, flows + flow_change)
        is_on_cycle = bits_to_mask(state.cycle[word], _WORD_BITS)
        store(state.flows, first_slot, where(is_on_cycle, augmented_flows, flows))
    state.flows[Index(leaving_slot)] = flow_change  # The entering arc reuses the slot.
    return leaving_slot


@inlined
def apply_pivot(
    row: int,
    column_node: int,
    reduced_cost: int,
    node_count: int,
    word_count: int,
    state: SimplexState,
) -> None:
    """Exchange the leaving arc for the entering arc, and update the subtree that it reattaches."""
    slot = Index(augment_cycle(row, column_node, word_count, state))
    slot_word, slot_bit = slot >> _WORD_SHIFT, slot & (_WORD_BITS - 1)
    row_in_subtree = (state.root_paths[slot_word, row] >> slot_bit) & 1
    subtree_root = row if row_in_subtree else column_node
    # Child and parent swap on the path from the subtree's new root to the leaving arc.
    for word in range(word_count):
        leaving_path = (
            state.root_paths[word, state.basic_arcs[slot, 0]]
            | state.root_paths[word, state.basic_arcs[slot, 1]]
        )
        state.row_is_child[word] ^= state.root_paths[word, subtree_root] & ~leaving_path
    other_slots = state.row_is_child[slot_word] & ~(1 << slot_bit)
    state.row_is_child[slot_word] = other_slots | row_in_subtree << slot_bit
    state.basic_arcs[slot, 0], state.basic_arcs[slot, 1] = row, column_node
    state.cycle[slot_word] &= ~(1 << slot_bit)
    dual_change = reduced_cost * (2 * row_in_subtree - 1)
    for node in range(0, node_count, LANES):
        in_subtree = (load(state.root_paths, (slot_word, node), LANES) & (1 << slot_bit)) != 0
        duals = load(state.dual_variables, node, LANES)
        store(state.dual_variables, node, where(in_subtree, duals + dual_change, duals))
        for word in range(word_count):
            paths = load(state.root_paths, (word, node), LANES)
            updated_paths = where(in_subtree, paths ^ state.cycle[word], paths)
            store(state.root_paths, (word, node), updated_paths)


@inlined
def optimize_basis(row_count: int, column_count: int, word_count: int, state: SimplexState) -> bool:
    """Pivot with block pricing. Return whether the basis is optimal within the iteration limit."""
    block_rows = min(_ROW_MASK + 1, _PRICING_BLOCK_VECTORS * LANES // pad_to_lanes(column_count))
    node_count = pad_to_lanes(row_count) + column_count
    row_start = dual_feasible_rows = 0
    for _ in range(_MAX_PIVOTS_PER_NODE * (row_count + column_count)):
        row_stop = min(row_start + block_rows, row_count)
        row, column_node, reduced_cost = find_entering_arc(
            row_start, row_stop, row_count, column_count, state
        )
        if row == NO_ARC:
            dual_feasible_rows += row_stop - row_start
            if dual_feasible_rows >= row_count:
                return True
        else:
            dual_feasible_rows = 0
            nodes = Index(row), Index(column_node)
            apply_pivot(*nodes, reduced_cost, node_count, word_count, state)
        row_start = row_stop if row_stop < row_count else 0
    return False


@inlined
def compute_objective(row_count: int, column_count: int, state: SimplexState) -> float:
    """Return the cost in quantization steps, or NaN if a dual variable may have overflowed."""
    total_cost = max_dual = np.int64(0)
    for slot in range(row_count + column_count - 1):
        arc_cost = get_arc_cost(slot, row_count, state) >> _ROW_BITS
        total_cost += np.int64(state.flows[slot]) * arc_cost
        for endpoint in range(2):
            node = state.basic_arcs[slot, endpoint]
            max_dual = max(max_dual, abs(np.int64(state.dual_variables[node])))
    return total_cost / TOTAL_MASS if max_dual <= 1.25 * _MAX_COST else np.nan


@inlined
def solve_transport(
    squared_distances: np.ndarray,
    column_offset: int,
    supply: np.ndarray,
    demand: np.ndarray,
    state: SimplexState,
) -> tuple[float, float]:
    """Return the minimum cost of transporting `supply` to `demand`, and an absolute error bound.

    The squared ground distances start at column `column_offset` of `squared_distances`. The cost
    is NaN if the problem was not solved.
    """
    row_count, column_count = len(supply), len(demand)
    min_cost, max_cost = compute_cost_range(
        squared_distances, column_offset, row_count, column_count
    )
    if not 1e-12 < max_cost < 1e18:  # The squared distances underflow or overflow float32.
        return np.nan, 0.0
    cost_range = max(max_cost - min_cost, max_cost * 1e-3)
    cost_scale = np.float32(_COST_LEVELS / cost_range)
    word_count = (row_count + column_count + _WORD_BITS - 2) // _WORD_BITS
    quantize_costs(
        squared_distances, column_offset, row_count, column_count, min_cost, cost_scale, state
    )
    compute_warm_start(state.costs, supply, demand, state.warm_start)
    initialize_basis(supply, demand, state)
    build_spanning_tree(row_count, column_count, word_count, state)
    if not optimize_basis(row_count, column_count, word_count, state):
        return np.nan, 0.0
    # Each cost is within one step. Each mass is within one unit, which moves at most half a unit
    # per node over the whole cost range.
    error_bound = cost_range * (1 / _COST_LEVELS + (row_count + column_count) / (2 * TOTAL_MASS))
    return min_cost + compute_objective(row_count, column_count, state) / cost_scale, error_bound
