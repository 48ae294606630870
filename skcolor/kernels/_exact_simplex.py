"""A network simplex in arbitrary-precision integers, for ill-conditioned transportation problems.

Every float is an integer multiple of a power of two, so nothing is rounded, whatever the range of
the costs and the weights. Row `i` is node `i`, and column `j` is node `row_count + j`.
"""

import math
from fractions import Fraction

import numpy as np

_PRICING_BLOCK_ARCS = 500
_MAX_TOTAL_COUNT = 10**7  # Such fractions differ by at least 1e-14, so the nearest one is unique.
_NORMALIZATION_ERROR = 1e-15  # The relative rounding error of a normalized weight, at most.


def convert_to_integers(values: np.ndarray) -> tuple[np.ndarray, Fraction]:
    """Return an object array of Python integers, and a scale, whose product equals `values`."""
    mantissas, exponents = np.frexp(np.asarray(values, np.float64))
    min_exponent = int(exponents.min())
    significands = np.ldexp(mantissas, 53).astype(np.int64).astype(object)
    integers = significands << (exponents - min_exponent).astype(object)
    return integers, Fraction(2) ** (min_exponent - 53)


def _convert_to_masses(weights: np.ndarray) -> list[int]:
    """Return integers that are proportional to the normalized `weights`.

    Normalization rounds, so a cluster with a sixth of the counts in two signatures can have two
    different weights, and the difference would be transported at any cost. If the weights are
    rounded ratios of counts, those counts are recovered.
    """
    ratios, total_count = [], 1
    for weight in weights.tolist():
        ratio = Fraction(weight).limit_denominator(_MAX_TOTAL_COUNT)
        total_count = math.lcm(total_count, ratio.denominator)
        if total_count > _MAX_TOTAL_COUNT or abs(ratio - weight) > _NORMALIZATION_ERROR * weight:
            return convert_to_integers(weights)[0].tolist()
        ratios.append(ratio)
    return [int(ratio * total_count) for ratio in ratios]


class _Basis:
    """A basic feasible solution, as a spanning tree rooted at node 0."""

    def __init__(self, costs: np.ndarray, masses: list[int], arc_order: np.ndarray) -> None:
        """Saturate arcs in `arc_order`. `masses` are the supplies, followed by the demands."""
        self.costs = costs
        self.row_count, column_count = costs.shape
        node_count = len(masses)
        self.flows: list[dict[int, int]] = [{} for _ in masses]  # By both end nodes of each arc.
        residuals = masses.copy()
        for arc in arc_order.tolist():
            row, column_node = arc // column_count, self.row_count + arc % column_count
            if flow := min(residuals[row], residuals[column_node]):
                self._add_flow(row, column_node, flow)
                residuals[row] -= flow
                residuals[column_node] -= flow
        self.parents, self.depths = [-1] * node_count, [0] * node_count
        self.dual_variables = np.zeros(node_count, object)
        for child in self.flows[0]:
            self._attach_subtree(child, 0)

    def _add_flow(self, node: int, neighbor: int, flow_change: int) -> None:
        flow = self.flows[node].get(neighbor, 0) + flow_change
        self.flows[node][neighbor] = self.flows[neighbor][node] = flow

    def _attach_subtree(self, subtree_root: int, parent: int) -> None:
        """Recompute the parents, depths and dual variables of a subtree below `parent`."""
        stack = [(subtree_root, parent)]
        while stack:
            node, parent = stack.pop()
            self.parents[node], self.depths[node] = parent, self.depths[parent] + 1
            row, column_node = (node, parent) if node < parent else (parent, node)
            cost = self.costs[row, column_node - self.row_count]
            self.dual_variables[node] = cost - self.dual_variables[parent]
            for child in self.flows[node]:
                if child != parent:
                    stack.append((child, node))

    def find_entering_arc(self, rows: slice) -> tuple[int, int] | None:
        """Return the end nodes of the arc in `rows` with the most negative reduced cost, if any."""
        partial_costs = self.costs[rows] - self.dual_variables[self.row_count :]
        columns = partial_costs.argmin(axis=1)
        reduced_costs = partial_costs[np.arange(len(columns)), columns] - self.dual_variables[rows]
        offset = int(reduced_costs.argmin())
        if reduced_costs[offset] >= 0:
            return None
        return rows.start + offset, self.row_count + int(columns[offset])

    def apply_pivot(self, row: int, column_node: int) -> None:
        """Add the entering arc, augment its cycle, and remove the leaving arc."""
        # The paths lead to the common ancestor. A node stands for the arc to its parent, and the
        # arcs of each path alternate between backward and forward.
        row_path, column_path = [row], [column_node]
        while row_path[-1] != column_path[-1]:
            is_row_deeper = self.depths[row_path[-1]] > self.depths[column_path[-1]]
            path = row_path if is_row_deeper else column_path
            path.append(self.parents[path[-1]])
        flow_change, leaving_node = min(
            (self.flows[node][self.parents[node]], node)
            for node in row_path[:-1:2] + column_path[:-1:2]
        )
        for path in row_path, column_path:
            for index, node in enumerate(path[:-1]):
                self._add_flow(node, self.parents[node], flow_change if index % 2 else -flow_change)
        self._add_flow(row, column_node, flow_change)
        leaving_parent = self.parents[leaving_node]
        del self.flows[leaving_node][leaving_parent], self.flows[leaving_parent][leaving_node]
        if leaving_node in row_path:
            self._attach_subtree(row, column_node)
        else:
            self._attach_subtree(column_node, row)

    def optimize(self) -> None:
        """Pivot with block pricing until no reduced cost is negative."""
        block_rows = max(_PRICING_BLOCK_ARCS // self.costs.shape[1], 1)
        row_start = dual_feasible_rows = 0
        while dual_feasible_rows < self.row_count:
            row_stop = min(row_start + block_rows, self.row_count)
            if entering_arc := self.find_entering_arc(slice(row_start, row_stop)):
                self.apply_pivot(*entering_arc)
                dual_feasible_rows = 0
            else:
                dual_feasible_rows += row_stop - row_start
            row_start = row_stop % self.row_count


def solve_exactly(
    costs: np.ndarray, source_weights: np.ndarray, target_weights: np.ndarray
) -> tuple[np.ndarray, Fraction]:
    """Return the optimal flow, rounded to float64, and its exact cost."""
    rows, columns = np.flatnonzero(source_weights), np.flatnonzero(target_weights)
    costs = costs[np.ix_(rows, columns)]
    integer_costs, cost_scale = convert_to_integers(costs)
    supply = _convert_to_masses(source_weights[rows])
    demand = _convert_to_masses(target_weights[columns])
    total_supply, total_demand = sum(supply), sum(demand)
    total_mass = total_supply * total_demand
    # Orden's perturbation makes every basic flow positive, so that the simplex cannot cycle. It
    # changes a flow by at most len(rows), which is less than half of one unit of mass.
    unit_mass = 2 * len(rows) + 1
    masses = [mass * total_demand * unit_mass + 1 for mass in supply]
    masses += [mass * total_supply * unit_mass for mass in demand]
    masses[-1] += len(rows)
    basis = _Basis(integer_costs, masses, np.argsort(costs, axis=None, kind="stable"))
    basis.optimize()

    flow, total_cost = np.zeros((len(source_weights), len(target_weights))), 0
    for row in range(len(rows)):
        for column_node, perturbed_flow in basis.flows[row].items():
            column = column_node - len(rows)
            arc_flow = (perturbed_flow + len(rows)) // unit_mass
            flow[rows[row], columns[column]] = arc_flow / total_mass
            total_cost += arc_flow * integer_costs[row, column]
    return flow, total_cost * cost_scale / total_mass
