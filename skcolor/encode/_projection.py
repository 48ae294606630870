"""The fixed, partly whitening projection of color SIFT centers.

`benchmarks/fit_projection.py` computes the matrix. A change to it must raise the
`algorithm_version` of SignatureClusterer, and keep the old matrix for stored models.
"""

import functools
from importlib import resources

import numpy as np

from skcolor._algorithms import compute_dot_products, make_panels
from skcolor._numba import as_contiguous_array

PROJECTED_FEATURE_COUNT = 128


@functools.cache
def _load_panels() -> np.ndarray:
    with resources.files(__package__).joinpath("color_sift_projection.npy").open("rb") as file:
        return make_panels(np.load(file).astype(np.float32))


def project_color_sift(values: np.ndarray) -> np.ndarray:
    """Return the projection of shape (n, 128) of `values` of shape (n, 384)."""
    panels = _load_panels()
    projected = np.empty((len(values), PROJECTED_FEATURE_COUNT), np.float32)
    compute_dot_products(as_contiguous_array(values), panels, 0, len(panels), projected)
    return projected
