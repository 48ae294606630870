"""Squared Euclidean distances and dot products between all pairs of two point sets.

One set is packed into panels: transposed blocks of `PANEL` points, with one point per SIMD lane.
Every entry is summed in a fixed order, so it does not depend on the other points of the call or on
a thread count, as it may with BLAS. Distances subtract before they square, which avoids
catastrophic cancellation between nearly identical points.
"""

from typing import Any

import numpy as np

from skcolor._numba import (
    LANES,
    TWO_REGISTERS,
    Lanes,
    allocate_aligned_zeros,
    as_contiguous_array,
    compiled,
    full,
    inlined,
    lane_sum,
    load,
    load_masked,
    minimum,
    store,
    store_masked,
    where,
    zip_high,
    zip_low,
)

PANEL = TWO_REGISTERS  # The number of points per panel.
ROWS_PER_BLOCK = 5  # Ten accumulator registers: enough to hide latency, few enough for AVX2.
ROWS_PER_PASS = 16 * ROWS_PER_BLOCK
_FEATURES_PER_BLOCK = 128  # Blocked summation bounds both the rounding error and the working set.
_TILE_SIZE = 8


@inlined
def _interleave_rows(rows: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    """Apply one perfect shuffle to eight vectors. Three shuffles transpose an 8 x 8 tile."""
    return (
        zip_low(rows[0], rows[4]),
        zip_high(rows[0], rows[4]),
        zip_low(rows[1], rows[5]),
        zip_high(rows[1], rows[5]),
        zip_low(rows[2], rows[6]),
        zip_high(rows[2], rows[6]),
        zip_low(rows[3], rows[7]),
        zip_high(rows[3], rows[7]),
    )


@inlined
def transpose_tile(source: np.ndarray, row: int, column: int, target: np.ndarray) -> None:
    """Store the transpose of the 8 x 8 tile at `source[row, column]` at `target[column, row]`."""

    def load_row(offset: int) -> Lanes:
        return load(source, (row + offset, column), _TILE_SIZE)

    rows = (
        load_row(0),
        load_row(1),
        load_row(2),
        load_row(3),
        load_row(4),
        load_row(5),
        load_row(6),
        load_row(7),
    )
    transposed_rows = _interleave_rows(_interleave_rows(_interleave_rows(rows)))
    for offset, transposed_row in enumerate(transposed_rows):
        store(target, (column + offset, row), transposed_row)


@compiled
def fill_panels(points: np.ndarray, panels: np.ndarray) -> None:
    """Transpose `points` (n_points, n_features) into `panels` (n_panels, n_features, PANEL)."""
    n_features = points.shape[1]
    for start in range(0, len(points), PANEL):
        panel = panels[start // PANEL]
        panel_points = points[start : start + PANEL]
        tiled_lane_count = len(panel_points) & -_TILE_SIZE
        tiled_feature_count = n_features & -_TILE_SIZE
        for feature in range(0, tiled_feature_count, _TILE_SIZE):
            for lane in range(0, tiled_lane_count, _TILE_SIZE):
                transpose_tile(panel_points, lane, feature, panel)
        for lane in range(len(panel_points)):
            remainder_start = tiled_feature_count if lane < tiled_lane_count else 0
            for feature in range(remainder_start, n_features):
                panel[feature, lane] = panel_points[lane, feature]


def make_panels(points: np.ndarray) -> np.ndarray:
    """Return `points` (n_points, n_features) as zero-padded panels."""
    panel_count = -(-len(points) // PANEL)
    panels = allocate_aligned_zeros(panel_count, points.shape[1], PANEL)
    fill_panels(as_contiguous_array(points), panels)
    return panels


@inlined
def compute_squared_distance(first_point: np.ndarray, second_point: np.ndarray) -> float:
    """Return the squared Euclidean distance between two points."""
    total = full(0.0, LANES)  # A fixed lane count gives every processor the same summation order.
    for feature in range(0, len(first_point), LANES):
        first_values = load_masked(first_point, feature, LANES)
        difference = first_values - load_masked(second_point, feature, LANES)
        total += difference * difference
    return lane_sum(total)


@inlined
def _compute_term(lanes: Lanes, value: float, is_distance: bool) -> Lanes:
    return (lanes - value) * (lanes - value) if is_distance else lanes * value


@inlined
def _store_partial_sums(
    out: np.ndarray, row: int, last_row: int, column: int, sums: Lanes, feature_start: int
) -> None:
    """Store the `sums` of the first feature block in `out`, and add those of later blocks."""
    if row <= last_row:
        store(out, (row, column), sums + load(out, (row, column), PANEL) if feature_start else sums)


@inlined
def _compute_panel_columns(
    rows: np.ndarray, panel: np.ndarray, out: np.ndarray, column: int, is_distance: bool
) -> None:
    """Fill `out[:len(rows), column:column + PANEL]` with squared distances or dot products."""
    last_row, n_features = len(rows) - 1, rows.shape[1]
    for feature_start in range(0, n_features, _FEATURES_PER_BLOCK):
        panel_block = panel[feature_start : feature_start + _FEATURES_PER_BLOCK]
        for row in range(0, len(rows), ROWS_PER_BLOCK):
            # Indices past the end are clamped to `last_row`, and their sums are discarded.
            row_0 = rows[row, feature_start:]
            row_1 = rows[min(row + 1, last_row), feature_start:]
            row_2 = rows[min(row + 2, last_row), feature_start:]
            row_3 = rows[min(row + 3, last_row), feature_start:]
            row_4 = rows[min(row + 4, last_row), feature_start:]
            sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = full(0.0, PANEL)
            for feature in range(len(panel_block)):
                lanes = load(panel_block, (feature, 0), PANEL)
                sum_0 += _compute_term(lanes, row_0[feature], is_distance)
                sum_1 += _compute_term(lanes, row_1[feature], is_distance)
                sum_2 += _compute_term(lanes, row_2[feature], is_distance)
                sum_3 += _compute_term(lanes, row_3[feature], is_distance)
                sum_4 += _compute_term(lanes, row_4[feature], is_distance)
            _store_partial_sums(out, row, last_row, column, sum_0, feature_start)
            _store_partial_sums(out, row + 1, last_row, column, sum_1, feature_start)
            _store_partial_sums(out, row + 2, last_row, column, sum_2, feature_start)
            _store_partial_sums(out, row + 3, last_row, column, sum_3, feature_start)
            _store_partial_sums(out, row + 4, last_row, column, sum_4, feature_start)


@compiled
def compute_squared_distances(
    rows: np.ndarray, panels: np.ndarray, panel_start: int, panel_stop: int, out: np.ndarray
) -> None:
    """Fill the columns of `out` for `panels[panel_start:panel_stop]` with squared distances."""
    for panel_index in range(panel_start, panel_stop):
        _compute_panel_columns(rows, panels[panel_index], out, panel_index * PANEL, True)


@compiled
def compute_dot_products(
    rows: np.ndarray, panels: np.ndarray, panel_start: int, panel_stop: int, out: np.ndarray
) -> None:
    """Fill the columns of `out` for `panels[panel_start:panel_stop]` with dot products."""
    for row_start in range(0, len(rows), ROWS_PER_PASS):
        row_batch = rows[row_start : row_start + ROWS_PER_PASS]
        for panel_index in range(panel_start, panel_stop):
            column = panel_index * PANEL
            _compute_panel_columns(row_batch, panels[panel_index], out[row_start:], column, False)


@compiled
def _fill_projections(
    points: np.ndarray,
    origin: np.ndarray,
    panels: np.ndarray,
    centered_rows: np.ndarray,
    products: np.ndarray,
    out: np.ndarray,
) -> None:
    """Project `points` in batches, whose `centered_rows` and `products` stay in the CPU cache."""
    for start in range(0, len(points), len(products)):
        row_count = min(len(products), len(points) - start)
        for row in range(row_count):
            for feature in range(0, len(origin), LANES):
                values = load_masked(points, (start + row, feature), LANES)
                centered = values - load_masked(origin, feature, LANES)
                store_masked(centered_rows, (row, feature), centered)
        compute_dot_products(centered_rows[:row_count], panels, np.int64(0), len(panels), products)
        for row in range(row_count):
            for column in range(0, min(out.shape[1], products.shape[1]), LANES):
                store_masked(out, (start + row, column), load(products, (row, column), LANES))


def project_points(points: np.ndarray, origin: Any, panels: np.ndarray, out: np.ndarray) -> None:
    """Fill the first columns of `out` with the dot products of `points - origin` and `panels`."""
    centered_rows = allocate_aligned_zeros(ROWS_PER_PASS // 2, points.shape[1])
    products = allocate_aligned_zeros(len(centered_rows), len(panels) * PANEL)
    points, origin = as_contiguous_array(points), as_contiguous_array(origin)
    _fill_projections(points, origin, panels, centered_rows, products, out)


@compiled
def _fill_nearest_rows(
    rows: np.ndarray,
    panels: np.ndarray,
    scratch: np.ndarray,
    row_indices: np.ndarray,
    squared_distances: np.ndarray,
) -> None:
    """Fill `row_indices` and `squared_distances` for each point. A tie selects the lower index."""
    for panel_index in range(len(panels)):
        min_distances, nearest_indices = full(np.inf, PANEL), full(0, PANEL)
        for row_start in range(0, len(rows), len(scratch)):
            row_batch = rows[row_start : row_start + len(scratch)]
            compute_squared_distances(
                row_batch, panels[panel_index:], np.int64(0), np.int64(1), scratch
            )
            for row in range(len(row_batch)):
                distances = load(scratch, (row, 0), PANEL)
                nearest_indices = where(distances < min_distances, row_start + row, nearest_indices)
                min_distances = minimum(distances, min_distances)
        store_masked(row_indices, panel_index * PANEL, nearest_indices)
        store_masked(squared_distances, panel_index * PANEL, min_distances)


def find_nearest_rows(
    rows: np.ndarray, panels: np.ndarray, point_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the nearest row, and its squared distance, for each point in `panels`."""
    row_indices = np.empty(point_count, np.int32)
    squared_distances = np.empty(point_count, np.float32)
    scratch = allocate_aligned_zeros(ROWS_PER_PASS, PANEL)
    _fill_nearest_rows(as_contiguous_array(rows), panels, scratch, row_indices, squared_distances)
    return row_indices, squared_distances
