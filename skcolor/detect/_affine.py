"""Harris corners with affine-adapted shapes."""

from typing import Any

import numpy as np

from skcolor._numba import (
    LANES,
    allocate_aligned_zeros,
    compiled,
    full,
    inlined,
    lane_sum,
    load_masked,
    where,
)
from skcolor._utils import inherit_parameter_docs
from skcolor.detect._harris import HarrisLaplace
from skcolor.image import ScaleSpace, compute_gradient, iter_pyramid_levels, warp_patch
from skcolor.records import Keypoints

_PATCH_SIZE = LANES + 2  # The interior of a patch row is one SIMD vector.
_PATCH_RADIUS = 4.5  # The patch's half-width, in integration scales.
# In integration scales. It is small because this blur is isotropic, not affine-adapted.
_DIFFERENTIATION_SCALE = 0.5
_MAX_ITERATIONS = 12
_CONVERGENCE_RATIO = 0.9  # The eigenvalue ratio of the second-moment matrix at convergence.
_MAX_AXIS_RATIO = 6.0
_PATCH_COORDINATES = np.linspace(-1, 1, _PATCH_SIZE)
_GAUSSIAN_WINDOW = np.exp(
    -3 * (_PATCH_COORDINATES[:, None] ** 2 + _PATCH_COORDINATES**2), dtype=np.float32
)


@inlined
def _compute_second_moments(patch: np.ndarray, window: np.ndarray) -> tuple[float, float, float]:
    """Return the sums of Ix², Ix Iy and Iy² over `patch`, weighted by `window`."""
    xx = xy = yy = full(0.0, LANES)
    for y in range(1, _PATCH_SIZE - 1):
        gradient_x, gradient_y = compute_gradient(patch, y, 1)
        # Samples outside the image are NaN, for which the comparison is false.
        is_valid = gradient_x * gradient_x + gradient_y * gradient_y >= 0.0
        weight = load_masked(window, (y, 1), LANES)
        gradient_x = where(is_valid, gradient_x, 0.0)
        gradient_y = where(is_valid, gradient_y, 0.0)
        xx = xx + gradient_x * gradient_x * weight
        xy = xy + gradient_x * gradient_y * weight
        yy = yy + gradient_y * gradient_y * weight
    return np.float64(lane_sum(xx)), np.float64(lane_sum(xy)), np.float64(lane_sum(yy))


@inlined
def _adapt_frame(
    plane: np.ndarray, x: float, y: float, frame: np.ndarray, window: np.ndarray, patch: np.ndarray
) -> bool:
    """Update `frame`, at constant area, until its second-moment matrix M is isotropic.

    `frame` is a flattened 2 x 2 map from patch to plane coordinates, initially a multiple of the
    identity. Return whether the iteration converged.
    """
    # At axis ratio r, the squared Frobenius norm of a frame is its determinant times r + 1 / r.
    max_squared_norm = (frame[0] * frame[3]) * (_MAX_AXIS_RATIO + 1 / _MAX_AXIS_RATIO)
    for _ in range(_MAX_ITERATIONS):
        warp_patch(plane, x, y, frame, patch)
        xx, xy, yy = _compute_second_moments(patch, window)
        sqrt_determinant = np.sqrt(xx * yy - xy * xy)
        if not sqrt_determinant > 0:
            break
        # At eigenvalue ratio q, 4 det(M) / trace(M)² is 4 q / (1 + q)².
        isotropy = (2 * sqrt_determinant / (xx + yy)) ** 2
        if isotropy > 4 * _CONVERGENCE_RATIO / (1 + _CONVERGENCE_RATIO) ** 2:
            return True
        # [[a, b], [b, c]] is M^(-1/2) normalized to determinant 1, in closed form.
        normalization = 1 / np.sqrt(sqrt_determinant * (xx + yy + 2 * sqrt_determinant))
        a = (yy + sqrt_determinant) * normalization
        b = -xy * normalization
        c = (xx + sqrt_determinant) * normalization
        frame[0], frame[1] = frame[0] * a + frame[1] * b, frame[0] * b + frame[1] * c
        frame[2], frame[3] = frame[2] * a + frame[3] * b, frame[2] * b + frame[3] * c
        if frame[0] ** 2 + frame[1] ** 2 + frame[2] ** 2 + frame[3] ** 2 > max_squared_norm:
            break
    return False


@compiled
def _adapt_frames(
    plane: np.ndarray, xy: np.ndarray, frames: np.ndarray, window: np.ndarray, patch: np.ndarray
) -> None:
    """Adapt each row of `frames` in place. A row that does not converge starts with NaN."""
    for index in range(len(xy)):
        if not _adapt_frame(plane, xy[index, 0], xy[index, 1], frames[index], window, patch):
            frames[index, 0] = np.nan


def _compute_upright_shapes(frames: np.ndarray) -> np.ndarray:
    """Return lower-triangular matrices of determinant 1 with the same ellipse shapes as `frames`.

    A lower-triangular map preserves the vertical direction.
    """
    determinants = frames[:, 0] * frames[:, 3] - frames[:, 1] * frames[:, 2]
    a, b, c, d = frames.T / np.sqrt(determinants)
    x_scale = np.hypot(a, b)
    shear = (a * c + b * d) / x_scale
    return np.column_stack([x_scale, 0 * a, shear, 1 / x_scale]).reshape(-1, 2, 2)


@inherit_parameter_docs
class HarrisAffine(HarrisLaplace):
    """Detect Harris-Laplace corners, and adapt an elliptical region to each.

    Affine shape adaptation finds the ellipse in which the second-moment matrix is isotropic, so
    the regions are covariant with a change of viewpoint. It preserves a corner's position and area,
    and sets :class:`Keypoints`' `shape`. A corner is discarded if the adaptation does not converge
    in 12 iterations, or if the axis ratio exceeds 6.

    See Also
    --------
    HarrisLaplace : The same corners with circular regions.

    References
    ----------
    K. Mikolajczyk and C. Schmid, "Scale and affine invariant interest point detectors", 2004.

    Examples
    --------
    The region of a wide rectangle is stretched along x.

    >>> import numpy as np
    >>> from skcolor import HarrisAffine
    >>> image = np.zeros((64, 64))
    >>> image[27:34, 25:36] = 1
    >>> keypoints = HarrisAffine(max_points=1).transform([image])[0]
    >>> keypoints.shape.shape
    (1, 2, 2)
    >>> bool(keypoints.shape[0, 0, 0] > keypoints.shape[0, 1, 1])
    True
    """

    def _detect_keypoints(self, image: Any, scale_space: ScaleSpace) -> Keypoints:
        corners = super()._detect_keypoints(image, scale_space)
        sigmas = corners.scale.astype(np.float64) / self.magnification
        frames = np.outer(sigmas * (2 * _PATCH_RADIUS / (_PATCH_SIZE - 1)), [1, 0, 0, 1])
        levels = iter_pyramid_levels(scale_space, _DIFFERENTIATION_SCALE * sigmas)
        for planes, pixel_size, _, indices in levels:
            level_frames = frames[indices] / pixel_size
            level_xy = corners.xy[indices].astype(np.float64) / pixel_size
            patch = allocate_aligned_zeros(_PATCH_SIZE, _PATCH_SIZE)
            _adapt_frames(planes[0], level_xy, level_frames, _GAUSSIAN_WINDOW, patch)
            frames[indices] = level_frames
        has_converged = ~np.isnan(frames[:, 0])
        converged = corners.select(has_converged)
        shapes = _compute_upright_shapes(frames[has_converged])
        return Keypoints(image, converged.xy, converged.scale, converged.response, shape=shapes)
