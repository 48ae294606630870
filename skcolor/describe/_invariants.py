"""Affine and photometric moment invariants."""

import numpy as np

from skcolor._numba import compiled
from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    compute_signed_root,
    inherit_parameter_docs,
    make_string_options,
)
from skcolor.describe._describer import PixelDescriber
from skcolor.describe._runs import Runs
from skcolor.describe._statistics import ShapeMoments, compute_moments, compute_shape_moments
from skcolor.image import COLOR_SPACES, convert_color_space


@compiled
def _sum_complex_moments(
    plane: np.ndarray, means: np.ndarray, runs: Runs, shape_moments: ShapeMoments, out: np.ndarray
) -> None:
    """Write each region's sums of (value - mean) times z, |z|², z², z|z|², z³ and |z|⁴ to `out`.

    z is a pixel's position after the affine map that gives the region the unit disk's covariance.
    """
    for region in range(len(out)):
        covariance_xy = shape_moments.covariance_xy[region]
        shear = covariance_xy / shape_moments.variance_y[region]
        # The unit disk has a variance of 1/4 along each axis.
        x_scale = 0.5 / np.sqrt(shape_moments.variance_x[region] - shear * covariance_xy)
        y_scale = 0.5 / np.sqrt(shape_moments.variance_y[region])
        c10 = c11 = c20 = c21 = c30 = c22 = 0j
        for run_index in range(runs.offsets[region], runs.offsets[region + 1]):
            y = runs.spans[run_index, 0]
            dy = y - shape_moments.centroid_y[region]
            for x in range(runs.spans[run_index, 1], runs.spans[run_index, 2]):
                dx = x - shape_moments.centroid_x[region]
                z = complex((dx - shear * dy) * x_scale, dy * y_scale)
                value = plane[y, x] - means[region]
                squared_radius = z.real**2 + z.imag**2
                first_order_term = z * value
                second_order_term = first_order_term * z
                c10 = c10 + first_order_term
                c11 = c11 + squared_radius * value
                c20 = c20 + second_order_term
                c21 = c21 + first_order_term * squared_radius
                c30 = c30 + second_order_term * z
                c22 = c22 + squared_radius * squared_radius * value
        for index, moment_sum in enumerate((c10, c11, c20, c21, c30, c22)):
            out[region, index] = moment_sum


@inherit_parameter_docs
class MomentInvariants(PixelDescriber):
    """Describe regions by nine affine and photometric moment invariants per channel.

    The features are invariant to an affine warp, and to a gain and offset of each channel. The
    region is mapped so that its second moments are those of the unit disk, which determines it up
    to a rotation, and its values are standardized. With c_pq the mean of value × z^p conj(z)^q, the
    invariants are c11, c22, the moduli of c10, c20, c21 and c30, and the signed second, third and
    fourth roots of the real parts of c21 c01, c20 c01² and c30 c01³. They are zero for a constant
    region.

    Parameters
    ----------
    color_space : {"grey", "rgb", "opponent", "w", "rg", "hsv", "luv"}, default="grey"
        The channels to describe. "grey" is the mean of R, G and B; the others have three channels,
        and triple the feature count. "opponent", "w" and "rg" are the channels of
        :class:`OpponentSIFT`, :class:`WSIFT` and :class:`RGSIFT`. "luv" is CIE LUV / 100.
        With another number of bands, "rgb" is each band, and "grey" is their mean.

    See Also
    --------
    TextureMoments : Moments of the values, regardless of their positions.
    HarrisAffine : A detector of affine-covariant regions.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import Keypoints, MomentInvariants
    >>> image = np.random.default_rng(0).random((32, 32))
    >>> regions = [Keypoints(pixels, [[16, 16]], 3.0) for pixels in (image, 0.5 * image + 0.2)]
    >>> original, rescaled = MomentInvariants().transform(regions)
    >>> original
    Descriptors(n=1, d=9)
    >>> np.allclose(original.values, rescaled.values, atol=1e-4)
    True
    """

    _parameter_constraints = {
        "color_space": [make_string_options(*COLOR_SPACES)],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self, color_space: str = "grey", *, n_jobs: int | None = None, verbose: int = False
    ) -> None:
        self.color_space = color_space
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _compute_planes(self, rgb: np.ndarray) -> np.ndarray:
        return convert_color_space(rgb, self.color_space)

    def _compute_features(self, planes: np.ndarray, runs: Runs) -> list[np.ndarray]:
        shape_moments = compute_shape_moments(runs)
        features = []
        for plane in planes:
            mean, std, *_ = compute_moments(plane, runs)
            sums = np.empty((len(mean), 6), complex)
            _sum_complex_moments(plane, mean, runs, shape_moments, sums)
            normalizer = shape_moments.area * np.where(std > 0, std, np.inf)
            c10, c11, c20, c21, c30, c22 = sums.T / normalizer
            features += [c11.real, c22.real, *np.abs([c10, c20, c21, c30])]
            # A rotation by t multiplies c_pq by exp(i (p - q) t), which c01 ** (p - q) cancels.
            for angular_order, moment in enumerate((c21, c20, c30), 1):
                invariant = (moment * c10.conj() ** angular_order).real
                features.append(compute_signed_root(invariant, angular_order + 1))
        return features
