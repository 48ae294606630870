"""Squared Euclidean ground distances between the centers of signatures, in float32.

Expanding the distance into dot products halves the operation count, but suffers cancellation for
nearby centers. Each center is therefore split into the mean of its values and the centered
values, whose norm is much smaller for non-negative descriptors. Entries that still cancel are
recomputed by subtraction. An entry depends only on its two centers, and is symmetric in them.
"""

from typing import NamedTuple

import numpy as np

from skcolor._algorithms import (
    PANEL,
    compute_dot_products,
    compute_squared_distance,
    compute_squared_distances,
    fill_panels,
)
from skcolor._numba import (
    LANES,
    inlined,
    load,
    load_masked,
    lowest_bit,
    mask_to_bits,
    ramp,
    store,
    store_masked,
)

_MIN_DOT_PRODUCT_FEATURES = 64  # Centers with fewer features are always subtracted.
# A dot product's rounding error is about 1e-7 of the two squared norms, and 30 times that at worst.
# A squared distance below these fractions of the two parts' squared norms is recomputed.
_CENTERED_CANCELLATION_RATIO = 1 / 6
_MEAN_CANCELLATION_RATIO = 1 / 500
MEAN, SQUARED_NORM, CANCELLATION_BOUND = range(3)  # The rows of `Centers.statistics`.


class Centers(NamedTuple):
    """Cluster centers in float32, with the result of `compute_center_statistics`."""

    values: np.ndarray  # (n_centers, n_features)
    statistics: np.ndarray  # (3, n_centers)


def compute_center_statistics(values: np.ndarray) -> np.ndarray:
    """Return each center's mean, squared norm after centering, and cancellation bound."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ascontiguousarray(values, np.float32)
        means = values.mean(axis=1, dtype=np.float64).astype(np.float32)
        squared_norms = np.square(values - means[:, None]).sum(axis=1, dtype=np.float64)
        mean_bounds = _MEAN_CANCELLATION_RATIO * values.shape[1] * means**2
        cancellation_bounds = _CENTERED_CANCELLATION_RATIO * squared_norms + mean_bounds
        return np.array([means, squared_norms, cancellation_bounds], np.float32)


@inlined
def fill_centered_rows(rows: Centers, start: int, stop: int, out: np.ndarray) -> None:
    """Copy the centers `start:stop` into `out` and center them, if dot products are used."""
    for row in range(start, stop if out.shape[1] >= _MIN_DOT_PRODUCT_FEATURES else start):
        mean = rows.statistics[MEAN, row]
        for feature in range(0, out.shape[1], LANES):
            values = load_masked(rows.values, (row, feature), LANES)
            store_masked(out, (row - start, feature), values - mean)


@inlined
def fill_column_panels(columns: Centers, start: int, stop: int, panels: np.ndarray) -> None:
    """Copy the centers `start:stop` into `panels`, and center them if dot products are used."""
    fill_panels(columns.values[start:stop], panels)
    uses_dot_products = panels.shape[1] >= _MIN_DOT_PRODUCT_FEATURES
    for column in range(start, stop if uses_dot_products else start, PANEL):
        panel = panels[(column - start) // PANEL]
        means = load_masked(columns.statistics, (MEAN, column), PANEL)
        for feature in range(len(panel)):
            store(panel, (feature, 0), load(panel, (feature, 0), PANEL) - means)


@inlined
def fill_squared_distances(
    rows: Centers,
    centered_rows: np.ndarray,
    row_start: int,
    row_stop: int,
    columns: Centers,
    column_start: int,
    panels: np.ndarray,
    panel_start: int,
    panel_stop: int,
    out: np.ndarray,
) -> None:
    """Fill the columns of `out` that belong to `panels[panel_start:panel_stop]`.

    `out[0, 0]` is the entry for the centers `row_start` of `rows` and `column_start` of `columns`.
    `centered_rows` is the result of `fill_centered_rows`.
    """
    n_features = rows.values.shape[1]
    if n_features < _MIN_DOT_PRODUCT_FEATURES:
        row_values = rows.values[row_start:row_stop]
        compute_squared_distances(row_values, panels, panel_start, panel_stop, out)
        return
    row_count = row_stop - row_start
    compute_dot_products(centered_rows[:row_count], panels, panel_start, panel_stop, out)
    offset_stop = min(panel_stop * PANEL, len(columns.values) - column_start)
    for offset in range(panel_start * PANEL, offset_stop, LANES):
        column = column_start + offset
        means = load_masked(columns.statistics, (MEAN, column), LANES)
        squared_norms = load_masked(columns.statistics, (SQUARED_NORM, column), LANES)
        column_bounds = load_masked(columns.statistics, (CANCELLATION_BOUND, column), LANES)
        valid_bits = mask_to_bits(ramp(LANES) < len(columns.values) - column)
        for row_offset in range(row_count):
            row = np.uint64(row_start + row_offset)
            mean_differences = means - rows.statistics[MEAN, row]
            norm_sums = squared_norms + rows.statistics[SQUARED_NORM, row]
            squared_distances = norm_sums - load(out, (row_offset, offset), LANES) * 2.0
            squared_distances += mean_differences * mean_differences * n_features
            store(out, (row_offset, offset), squared_distances)
            bounds = column_bounds + rows.statistics[CANCELLATION_BOUND, row]
            is_accurate = (squared_distances >= bounds) & (squared_distances < np.inf)
            inaccurate_bits = valid_bits & ~mask_to_bits(is_accurate)
            while inaccurate_bits:
                lane = lowest_bit(inaccurate_bits)
                inaccurate_bits &= inaccurate_bits - 1
                out[row_offset, offset + lane] = compute_squared_distance(
                    rows.values[row], columns.values[column + lane]
                )
