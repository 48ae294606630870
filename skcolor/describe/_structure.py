"""Intensity, shape and gradient statistics of regions."""

from typing import Any

import numpy as np

from skcolor._numba import LANES, allocate_aligned_zeros, compiled, load, store_masked
from skcolor._utils import (
    NON_NEGATIVE,
    PARALLEL_CONSTRAINTS,
    inherit_parameter_docs,
    make_integer_interval,
)
from skcolor.describe._describer import PixelDescriber
from skcolor.describe._orientation import compute_polar_gradients
from skcolor.describe._runs import Runs
from skcolor.describe._statistics import (
    compute_histograms,
    compute_means,
    compute_moments,
    compute_shape_moments,
)
from skcolor.image import blur_planes, convert_color_space

_MAGNITUDE_OFFSET = 0.002  # Half an 8-bit level. It keeps logarithms finite, and suppresses noise.


@compiled
def _fill_polar_planes(plane: np.ndarray, polar_row: np.ndarray, out: np.ndarray) -> None:
    """Write the gradient magnitudes and orientations of the interior of `plane` to `out`."""
    for y in range(1, len(plane) - 1):
        compute_polar_gradients(plane, y, polar_row)
        for x in range(1, plane.shape[1] - 1, LANES):
            store_masked(out, (0, y, x), load(polar_row, (0, x), LANES))
            store_masked(out, (1, y, x), load(polar_row, (1, x), LANES))


def _compute_unsigned_gradients(
    gray: np.ndarray, sigma: float, orientation_offset: float
) -> np.ndarray:
    """Return the gradient's magnitude, and its orientation in units of pi, modulo 1."""
    gradients = np.zeros((2, *gray.shape[1:]), np.float32)
    polar_row = allocate_aligned_zeros(2, gray.shape[2] + LANES)
    _fill_polar_planes(blur_planes(gray, sigma)[0], polar_row, gradients)
    gradients[1] = 2 * gradients[1] + orientation_offset
    gradients[1] -= np.floor(gradients[1])
    return gradients


@inherit_parameter_docs
class RegionStructure(PixelDescriber):
    """Describe regions by their intensity, shape and gradient statistics.

    The ``7 + n_blurs * (1 + n_orientations)`` features are:

    - the intensity's mean, standard deviation and skewness;
    - the logarithm of the area, the elongation as a vector at twice the major axis's angle, and
      the compactness, which is 1 for an ellipse and low for a fragmented region;
    - for each blur, the logarithm of the mean gradient magnitude, and the square roots of a
      histogram of orientations over 180 degrees, weighted by magnitude.

    Parameters
    ----------
    blurs : float or array-like of shape (n_blurs,), default=(0.0, 2.0)
        The Gaussian sigmas at which gradients are computed, in pixels, from 0 to 100. Add higher
        values to describe coarser texture.
    n_orientations : int, default=6
        The number of bins in each orientation histogram, from 1 to 360. Raise it for a finer
        angular resolution; lower it for more tolerance to rotation.

    See Also
    --------
    TextureMoments : Moments of the intensity distribution.
    SIFT : Gradient histograms with a spatial layout.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import RegionStructure, Segmentation
    >>> segmentation = Segmentation(np.eye(8), np.tri(8, dtype=int))
    >>> RegionStructure().transform([segmentation])[0]
    Descriptors(n=2, d=21)
    """

    _parameter_constraints = {
        "blurs": [NON_NEGATIVE, "array-like"],
        "n_orientations": [make_integer_interval(1, 360)],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        blurs: Any = (0.0, 2.0),
        n_orientations: int = 6,
        *,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.blurs = blurs
        self.n_orientations = n_orientations
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        if not all(0 <= sigma <= 100 for sigma in np.ravel(self.blurs)):
            raise ValueError(
                f"blurs must be from 0 to 100, got {self.blurs!r}. Pass sigmas in that range."
            )

    def _compute_planes(self, rgb: np.ndarray) -> list[np.ndarray]:
        """Return the intensity, then the gradient magnitudes and orientations at each blur."""
        gray = convert_color_space(rgb, "grey")
        orientation_offset = 0.5 / self.n_orientations  # Centers the first bin on vertical edges.
        gradients = [
            _compute_unsigned_gradients(gray, float(sigma), orientation_offset)
            for sigma in np.ravel(self.blurs)
        ]
        return [gray[0], *gradients]

    def _compute_features(self, planes: list[np.ndarray], runs: Runs) -> list[np.ndarray]:
        intensity, *gradients = planes
        mean, std, skewness, _ = compute_moments(intensity, runs)
        area, _, _, variance_x, covariance_xy, variance_y = compute_shape_moments(runs)
        trace = variance_x + variance_y
        determinant = variance_x * variance_y - covariance_xy * covariance_xy
        elongation = (variance_x - variance_y) / trace, -2 * covariance_xy / trace
        compactness = area / (4 * np.pi * np.sqrt(determinant))
        features = [mean, std, skewness, np.log(area), *elongation, compactness]
        for magnitude, orientation in gradients:
            mean_magnitude = compute_means(magnitude, runs)
            histograms = compute_histograms(
                orientation, runs, self.n_orientations, 0, 1, weights=magnitude
            )
            features += [np.log(mean_magnitude + _MAGNITUDE_OFFSET), np.sqrt(histograms)]
        return features
