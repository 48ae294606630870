"""The distances of one block of pairs: by the compiled simplex if accurate enough, else by POT."""

from typing import NamedTuple

import numpy as np

from skcolor._algorithms import PANEL
from skcolor._numba import allocate_aligned_zeros, as_contiguous_array, compiled, inlined
from skcolor.kernels._batch import SignatureBatch
from skcolor.kernels._ground_distances import (
    Centers,
    fill_centered_rows,
    fill_column_panels,
    fill_squared_distances,
)
from skcolor.kernels._pot import solve_with_pot
from skcolor.kernels._simplex import MAX_CLUSTERS, SimplexState, allocate_state, solve_transport

FAST_METRIC = "euclidean"
_RELATIVE_TOLERANCE = 6e-6  # The remainder of 1e-5 covers the float32 ground distances.
_MAX_PANEL_BYTES = 1 << 18  # The panels that are in use at once should fit in the L2 cache.
_MAX_PANEL_COLUMNS = 1024
_PADDING_COLUMNS = 48  # Vector loads extend past the last column.


class BatchArrays(NamedTuple):
    """The fields of a `SignatureBatch` that compiled code reads."""

    centers: Centers
    integer_masses: np.ndarray
    starts: np.ndarray
    cast_error_bounds: np.ndarray


def _get_batch_arrays(batch: SignatureBatch) -> BatchArrays:
    with np.errstate(over="ignore"):
        center_values = as_contiguous_array(batch.centers)
    return BatchArrays(
        Centers(center_values, as_contiguous_array(batch.center_statistics)),
        as_contiguous_array(batch.integer_masses, np.int32),
        as_contiguous_array(batch.starts, np.int64),
        as_contiguous_array(batch.cast_error_bounds, np.float64),
    )


@inlined
def _solve_row(
    rows: BatchArrays,
    centered_rows: np.ndarray,
    row: int,
    columns: BatchArrays,
    column_start: int,
    column_stop: int,
    squared_distances: np.ndarray,
    panels: np.ndarray,
    pending_mask: np.ndarray,
    state: SimplexState,
    out: np.ndarray,
) -> None:
    """Solve signature `row` against the signatures `column_start:column_stop`, held in `panels`."""
    supply_start, supply_stop = rows.starts[row], rows.starts[row + 1]
    first_center = columns.starts[column_start]
    if supply_stop - supply_start > MAX_CLUSTERS:
        return
    panel_start = 0  # Earlier panels are already computed, or not needed.
    for column in range(column_start, column_stop):
        if not pending_mask[column]:
            continue
        if panel_start == 0:
            fill_centered_rows(rows.centers, supply_start, supply_stop, centered_rows)
        demand_start, demand_stop = columns.starts[column], columns.starts[column + 1]
        column_offset = demand_start - first_center
        panel_stop = (demand_stop - first_center + PANEL - 1) // PANEL
        panel_start = max(panel_start, column_offset // PANEL)
        fill_squared_distances(
            rows.centers,
            centered_rows,
            supply_start,
            supply_stop,
            columns.centers,
            first_center,
            panels,
            panel_start,
            panel_stop,
            squared_distances,
        )
        panel_start = panel_stop
        supply = rows.integer_masses[supply_start:supply_stop]
        demand = columns.integer_masses[demand_start:demand_stop]
        cost, error_bound = solve_transport(squared_distances, column_offset, supply, demand, state)
        cast_error_bound = rows.cast_error_bounds[row] + columns.cast_error_bounds[column]
        if error_bound + cast_error_bound <= _RELATIVE_TOLERANCE * cost:
            out[column] = cost


@compiled
def _solve_pending_pairs(
    rows: BatchArrays,
    centered_rows: np.ndarray,
    columns: BatchArrays,
    pending_mask: np.ndarray,
    panels: np.ndarray,
    squared_distances: np.ndarray,
    state: SimplexState,
    out: np.ndarray,
) -> None:
    """Write to `out` each pending distance that the compiled simplex finds within tolerance."""
    starts, column_start = columns.starts, np.int64(0)
    while column_start < out.shape[1]:
        column_stop = column_start
        while (
            column_stop < out.shape[1]
            and starts[column_stop + 1] - starts[column_stop] <= MAX_CLUSTERS
            and starts[column_stop + 1] - starts[column_start] <= len(panels) * PANEL
        ):
            column_stop += 1
        fill_column_panels(columns.centers, starts[column_start], starts[column_stop], panels)
        for row in range(len(out)):
            _solve_row(
                rows,
                centered_rows,
                row,
                columns,
                column_start,
                column_stop,
                squared_distances,
                panels,
                pending_mask[row],
                state,
                out[row],
            )
        column_start = max(column_stop, column_start + 1)


def _solve_with_simplex(
    rows: SignatureBatch, columns: SignatureBatch, pending_mask: np.ndarray, out: np.ndarray
) -> None:
    """Allocate the buffers of `_solve_pending_pairs`, and call it."""
    n_features = rows.centers.shape[1]
    largest_signature = int(max(np.diff(rows.starts).max(), np.diff(columns.starts).max()))
    max_clusters = min(largest_signature, MAX_CLUSTERS)
    capacity = min(_MAX_PANEL_BYTES // (4 * n_features), _MAX_PANEL_COLUMNS, len(columns.centers))
    panel_count = -(-max(capacity, max_clusters) // PANEL)
    panels = allocate_aligned_zeros(panel_count, n_features, PANEL)
    squared_distances = allocate_aligned_zeros(max_clusters, panel_count * PANEL + _PADDING_COLUMNS)
    _solve_pending_pairs(
        _get_batch_arrays(rows),
        allocate_aligned_zeros(max_clusters, n_features),
        _get_batch_arrays(columns),
        as_contiguous_array(pending_mask, bool),
        panels,
        squared_distances,
        allocate_state(max_clusters),
        out,
    )


def solve_block(
    rows: SignatureBatch, columns: SignatureBatch, pending_mask: np.ndarray, metric: str
) -> np.ndarray:
    """Return the distances of the pairs in `pending_mask`, and NaN for the other pairs."""
    distances = np.full(pending_mask.shape, np.nan)
    if metric == FAST_METRIC:
        _solve_with_simplex(rows, columns, pending_mask, distances)
    for row, column in np.argwhere(pending_mask & np.isnan(distances)):
        if rows.keys[row] == columns.keys[column]:
            distances[row, column] = 0.0
            continue
        source, target = rows.get_signature(row), columns.get_signature(column)
        if rows.keys[row] > columns.keys[column]:  # POT's rounding depends on the argument order.
            source, target = target, source
        _, distances[row, column] = solve_with_pot(source, target, metric)
    return distances
