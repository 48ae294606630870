"""Numerical routines that several stages share."""

from skcolor._algorithms.distance_kernels import (
    PANEL,
    ROWS_PER_PASS,
    compute_dot_products,
    compute_squared_distance,
    compute_squared_distances,
    fill_panels,
    find_nearest_rows,
    make_panels,
    project_points,
    transpose_tile,
)
from skcolor._algorithms.exponential import (
    check_distances,
    compute_combined_kernel,
    compute_mean_distance,
    exponentiate_distances,
    normalize_weights,
)
from skcolor._algorithms.kmeans import KMEANS_BATCH_SIZE, fit_kmeans
from skcolor._algorithms.prototypes import (
    PROTOTYPE_CONSTRAINTS,
    Prototypes,
    PrototypeSampler,
    get_descriptor_sets,
    make_content_generator,
    match_prototypes,
)

__all__ = [
    "KMEANS_BATCH_SIZE",
    "PANEL",
    "PROTOTYPE_CONSTRAINTS",
    "ROWS_PER_PASS",
    "PrototypeSampler",
    "Prototypes",
    "check_distances",
    "compute_combined_kernel",
    "compute_dot_products",
    "compute_mean_distance",
    "compute_squared_distance",
    "compute_squared_distances",
    "exponentiate_distances",
    "fill_panels",
    "find_nearest_rows",
    "fit_kmeans",
    "get_descriptor_sets",
    "make_content_generator",
    "make_panels",
    "match_prototypes",
    "normalize_weights",
    "project_points",
    "transpose_tile",
]
