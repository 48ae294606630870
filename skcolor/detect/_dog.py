"""The Difference-of-Gaussians detector."""

import functools
from typing import Any

import numpy as np

from skcolor._numba import (
    LANES,
    absolute,
    compiled,
    inlined,
    load_masked,
    lowest_bit,
    mask_to_bits,
    maximum,
    store_masked,
    zip_high,
    zip_low,
)
from skcolor._utils import (
    NON_NEGATIVE,
    PARALLEL_CONSTRAINTS,
    POSITIVE,
    POSITIVE_INTEGER,
    inherit_parameter_docs,
    make_lower_bound,
)
from skcolor.base import Stage
from skcolor.detect._octave_search import find_local_maxima, make_sorted_keypoints, search_octaves
from skcolor.image import CAMERA_BLUR, ScaleSpace, convert_color_space, read_planes
from skcolor.records import Keypoints

_LEVELS_PER_OCTAVE = 3
_SIGMAS = [1.6 * 2 ** (level / _LEVELS_PER_OCTAVE) for level in range(_LEVELS_PER_OCTAVE + 3)]
_BORDER_WIDTH = 2
_MAX_ITERATIONS = 5
_FIRST_ROW = -_MAX_ITERATIONS  # Differencing runs this far ahead of the search.
_ROWS_PER_CALL = 64  # It bounds the buffer of points, which has room for one at every position.
# In pixels. It exceeds 0.5, so that refinement does not oscillate between two adjacent pixels.
_CONVERGENCE_OFFSET = 0.6


@compiled
def _upsample_plane(plane: np.ndarray, upsampled: np.ndarray) -> None:
    """Write the bilinear interpolation of `plane` at half-pixel spacing to `upsampled`."""
    for y in range(len(upsampled)):
        upper_row, lower_row = plane[y // 2], plane[(y + 1) // 2]
        for x in range(0, len(upper_row), LANES):
            even_columns = (
                load_masked(upper_row, x, LANES) + load_masked(lower_row, x, LANES)
            ) * 0.5
            next_x = min(x + 1, len(upper_row) - 1)
            odd_columns = (
                even_columns * 0.5
                + (load_masked(upper_row, next_x, LANES) + load_masked(lower_row, next_x, LANES))
                * 0.25
            )
            store_masked(upsampled, (y, 2 * x), zip_low(even_columns, odd_columns))
            if 2 * x + LANES < upsampled.shape[1]:
                store_masked(upsampled, (y, 2 * x + LANES), zip_high(even_columns, odd_columns))


def _upsample_image(gray: np.ndarray) -> np.ndarray:
    """Upsample `gray`, of shape (1, height, width), so that pixel (x, y) maps to (2x, 2y)."""
    upsampled = np.empty((1, 2 * gray.shape[1] - 1, 2 * gray.shape[2] - 1), np.float32)
    _upsample_plane(gray[0], upsampled[0])
    return upsampled


@inlined
def _subtract_adjacent_levels(levels: np.ndarray, y: int) -> None:
    """Overwrite row `y` of each level but the last with the next level minus that level."""
    for x in range(0, levels.shape[2], LANES):
        fine = load_masked(levels, (0, y, x), LANES)
        for level in range(_LEVELS_PER_OCTAVE + 2):
            coarse = load_masked(levels, (level + 1, y, x), LANES)
            store_masked(levels, (level, y, x), coarse - fine)
            fine = coarse


@inlined
def _find_scale_maxima(dog: np.ndarray, level: int, y: int, x: int, sign: float) -> int:
    """Return a bitmask of the maxima of `sign * dog` over the 18 neighbors at adjacent levels.

    Bit i is the pixel (x + i, y).
    """
    center = load_masked(dog, (level, y, x), LANES) * sign
    neighbor_max = load_masked(dog, (level - 1, y, x), LANES) * sign
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            fine = load_masked(dog, (level - 1, row, column), LANES) * sign
            neighbor_max = maximum(fine, neighbor_max)
            coarse = load_masked(dog, (level + 1, row, column), LANES) * sign
            neighbor_max = maximum(coarse, neighbor_max)
    return mask_to_bits(center >= neighbor_max)


@inlined
def _fit_quadratic(
    dog: np.ndarray, level: int, y: int, x: int
) -> tuple[float, float, float, float, float]:
    """Locate the extremum of the second-order Taylor expansion of `dog` at (x, y, level).

    Return its offsets in x, y and level, its value, and det / trace² of the spatial Hessian.
    """
    plane, fine, coarse = dog[level], dog[level - 1], dog[level + 1]
    value = np.float64(dog[level, y, x])
    # The gradient and the Hessian's entries, by central differences. s is the level axis.
    gradient_x = (plane[y, x + 1] - plane[y, x - 1]) / 2
    gradient_y = (plane[y + 1, x] - plane[y - 1, x]) / 2
    gradient_s = (coarse[y, x] - fine[y, x]) / 2
    ss = coarse[y, x] + fine[y, x] - 2 * value
    xx = plane[y, x + 1] + plane[y, x - 1] - 2 * value
    yy = plane[y + 1, x] + plane[y - 1, x] - 2 * value
    xy = (plane[y + 1, x + 1] - plane[y + 1, x - 1] - plane[y - 1, x + 1] + plane[y - 1, x - 1]) / 4
    xs = (coarse[y, x + 1] - coarse[y, x - 1] - fine[y, x + 1] + fine[y, x - 1]) / 4
    ys = (coarse[y + 1, x] - coarse[y - 1, x] - fine[y + 1, x] + fine[y - 1, x]) / 4
    cofactor_xx = yy * ss - ys * ys
    cofactor_xy = xs * ys - xy * ss
    cofactor_xs = xy * ys - xs * yy
    cofactor_yy = xx * ss - xs * xs
    cofactor_ys = xy * xs - xx * ys
    cofactor_ss = xx * yy - xy * xy
    determinant = xx * cofactor_xx + xy * cofactor_xy + xs * cofactor_xs
    # The offset is -inverse(Hessian) @ gradient.
    factor = -1 / determinant
    dx = (cofactor_xx * gradient_x + cofactor_xy * gradient_y + cofactor_xs * gradient_s) * factor
    dy = (cofactor_xy * gradient_x + cofactor_yy * gradient_y + cofactor_ys * gradient_s) * factor
    ds = (cofactor_xs * gradient_x + cofactor_ys * gradient_y + cofactor_ss * gradient_s) * factor
    extremum_value = value + (gradient_x * dx + gradient_y * dy + gradient_s * ds) / 2
    isotropy = cofactor_ss / (xx + yy) ** 2
    return dx, dy, ds, extremum_value, isotropy


@inlined
def _refine_extremum(
    dog: np.ndarray,
    level: int,
    y: int,
    x: int,
    threshold: float,
    min_isotropy: float,
    point: np.ndarray,
) -> bool:
    """Write the interpolated x, y, level and response to `point`; return whether it is accepted."""
    height, width = dog.shape[1:]
    for _ in range(_MAX_ITERATIONS):
        if not (
            _BORDER_WIDTH <= y < height - _BORDER_WIDTH
            and _BORDER_WIDTH <= x < width - _BORDER_WIDTH
        ):
            break
        dx, dy, ds, value, isotropy = _fit_quadratic(dog, level, y, x)
        if abs(dx) < _CONVERGENCE_OFFSET and abs(dy) < _CONVERGENCE_OFFSET:
            point[0], point[1], point[2], point[3] = x + dx, y + dy, level + ds, abs(value)
            return abs(ds) < 1 and abs(value) > threshold and isotropy > min_isotropy
        x += (dx >= _CONVERGENCE_OFFSET) - (dx <= -_CONVERGENCE_OFFSET)
        y += (dy >= _CONVERGENCE_OFFSET) - (dy <= -_CONVERGENCE_OFFSET)
    return False


@compiled
def _find_extrema(
    levels: np.ndarray,
    y_start: int,
    y_stop: int,
    threshold: float,
    min_isotropy: float,
    points: np.ndarray,
) -> int:
    """Write the extrema of rows `y_start` to `y_stop` to `points`, and return their count.

    `levels` is differenced in place, so calls must cover the rows in order, from `_FIRST_ROW`.
    """
    _, height, width = levels.shape
    candidate_threshold = 0.8 * threshold  # Interpolation can increase the absolute value.
    point_count = 0
    for y in range(y_start, y_stop):
        # Subtract only the rows that refinement can read, so that they are still in the CPU cache.
        if y + _MAX_ITERATIONS < height:
            _subtract_adjacent_levels(levels, y + _MAX_ITERATIONS)
        if y < _BORDER_WIDTH:
            continue
        for level in range(1, _LEVELS_PER_OCTAVE + 1):
            for x_start in range(_BORDER_WIDTH, width - _BORDER_WIDTH, LANES):
                magnitudes = absolute(load_masked(levels, (level, y, x_start), LANES))
                if not mask_to_bits(magnitudes > candidate_threshold):
                    continue
                for sign in 1.0, -1.0:
                    extremum_bits = find_local_maxima(
                        levels[level], y, x_start, sign, candidate_threshold
                    )
                    if extremum_bits:
                        extremum_bits &= _find_scale_maxima(levels, level, y, x_start, sign)
                    while extremum_bits:
                        x = x_start + lowest_bit(extremum_bits)
                        extremum_bits &= extremum_bits - 1
                        point_count += _refine_extremum(
                            levels, level, y, x, threshold, min_isotropy, points[point_count]
                        )
    return point_count


def _detect_in_octave(
    threshold: float, edge_ratio: float, levels: np.ndarray, _scratch: np.ndarray
) -> np.ndarray:
    """Return the extrema in `levels` as rows of x, y, fractional level index and response."""
    height, width = levels.shape[2:]
    planes, y_stop = levels[:, 0], height - _BORDER_WIDTH
    points = np.empty((min(_ROWS_PER_CALL, height) * _LEVELS_PER_OCTAVE * width, 4), np.float32)
    min_isotropy = edge_ratio / (edge_ratio + 1) ** 2  # The Hessian's det / trace² at that ratio.
    point_arrays = []
    for y_start in range(_FIRST_ROW, y_stop, _ROWS_PER_CALL):
        rows = y_start, min(y_start + _ROWS_PER_CALL, y_stop)
        point_count = _find_extrema(planes, *rows, threshold, min_isotropy, points)
        point_arrays.append(points[:point_count].copy())
    return np.concatenate(point_arrays)


@inherit_parameter_docs
class DifferenceOfGaussians(Stage):
    """Detect blobs as extrema of the difference of Gaussians over position and scale.

    There are three levels per octave, starting at a sigma of 1.6. Positions and scales are
    interpolated. Each image yields one :class:`Keypoints`, sorted by decreasing response.

    Parameters
    ----------
    max_points : int, default=None
        The maximum number of keypoints per image; those with the highest response are kept. Lower
        it to speed up later stages. None keeps all.
    threshold : float, default=0.0133
        The minimum absolute difference of Gaussians, for pixel values from 0 to 1. Raise it to
        discard low-contrast blobs.
    edge_ratio : float, default=10.0
        The maximum ratio of the two principal curvatures, at least 1. Lower it to reject more
        responses on edges and ridges.
    upsample : bool, default=True
        Whether to double the image's resolution first, which detects smaller and more numerous
        blobs. False processes a quarter as many pixels.
    magnification : float, default=1.0
        The ratio of a keypoint's `scale` to the sigma at which it was detected. Raise it to
        describe a larger region around each blob.

    See Also
    --------
    HarrisLaplace : A scale-invariant corner detector.
    SIFT : The descriptor that was introduced with this detector.

    References
    ----------
    D. Lowe, "Distinctive image features from scale-invariant keypoints", 2004.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import DifferenceOfGaussians
    >>> y, x = np.indices((64, 64))
    >>> blob = np.exp(-((x - 20) ** 2 + (y - 30) ** 2) / 32)
    >>> DifferenceOfGaussians(max_points=1).transform([blob])[0].xy.round().tolist()
    [[20.0, 30.0]]
    """

    _parameter_constraints = {
        "max_points": [POSITIVE_INTEGER, None],
        "threshold": [NON_NEGATIVE],
        "edge_ratio": [make_lower_bound(1)],
        "upsample": ["boolean"],
        "magnification": [POSITIVE],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        max_points: int | None = None,
        *,
        threshold: float = 0.0133,
        edge_ratio: float = 10.0,
        upsample: bool = True,
        magnification: float = 1.0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.max_points = max_points
        self.threshold = threshold
        self.edge_ratio = edge_ratio
        self.upsample = upsample
        self.magnification = magnification
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform_sample(self, sample: Any) -> Keypoints:
        """Detect the blobs in one image.

        Parameters
        ----------
        sample : path, ndarray, Pillow image or WorkingImage
            The image.

        Returns
        -------
        Keypoints
            The blobs, sorted by decreasing response. `xy` has shape (n_regions, 2), and `scale`
            and `response` have shape (n_regions,).
        """
        gray = convert_color_space(read_planes(sample), "grey")
        upsampling_factor = 2 if self.upsample else 1
        base_planes = _upsample_image(gray) if self.upsample else gray
        scale_space = ScaleSpace(base_planes, upsampling_factor * CAMERA_BLUR)
        detect_in_octave = functools.partial(
            _detect_in_octave, float(self.threshold), float(self.edge_ratio)
        )
        points = search_octaves(scale_space, _SIGMAS, _LEVELS_PER_OCTAVE, 0, detect_in_octave)
        points[:, :3] /= upsampling_factor
        keypoints = make_sorted_keypoints(sample, points, self.magnification)
        return keypoints.select(slice(self.max_points))
