"""Mean-shift segmentation."""

import math
from typing import Any

import numpy as np

from skcolor._numba import (
    LANES,
    compiled,
    full,
    inlined,
    lane_sum,
    load_masked,
    ramp,
    to_float,
    where,
)
from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    POSITIVE,
    POSITIVE_INTEGER,
    inherit_parameter_docs,
    make_real_interval,
    split_into_chunks,
)
from skcolor.base import Stage
from skcolor.image import convert_color_space, read_mask, read_planes, restrict_labels
from skcolor.records import Segmentation
from skcolor.segment._connected_components import label_connected_components
from skcolor.segment._merging import merge_regions_by_mean

_ROWS_PER_CHUNK = 64  # Python can raise KeyboardInterrupt only between compiled calls.
_MAX_ITERATIONS = 100
# The squared norm of the mean shift vector at convergence, in pixels and L*u*v* units.
_CONVERGENCE_TOLERANCE = 0.01
# Adjacent pixels are connected if their modes are within this fraction of `range_radius`.
_MODE_FUSION_FRACTION = 0.5
_OUTSIDE_COLOR = 1e9  # Beyond `range_radius` of every color, so that no kernel window includes it.

JointVector = tuple[float, float, float, float, float]  # (x, y, L, u, v): the spatial-range domain.


@inlined
def _compute_mean_shift(
    luv: np.ndarray, center: JointVector, spatial_radius: float, range_radius: float
) -> JointVector:
    """Return the mean offset from `center` of the pixels that are within both radii of it."""
    _, height, width = luv.shape
    x, y = center[0], center[1]
    counts = sum_x = sum_y = sum_l = sum_u = sum_v = full(0.0, LANES)
    row_start = max(math.ceil(y - spatial_radius), 0)
    row_stop = min(int(y + spatial_radius) + 1, height)
    column_start = max(math.ceil(x - spatial_radius), 0)
    column_stop = min(int(x + spatial_radius) + 1, width)
    for column in range(column_start, column_stop, LANES):
        dx = to_float(ramp(LANES)) + (column - x)
        is_in_image = ramp(LANES) < width - column
        max_squared_dy = where(is_in_image, spatial_radius * spatial_radius - dx * dx, -1.0)
        for row in range(row_start, row_stop):
            dy = np.float32(row - y)
            dl = load_masked(luv, (0, row, column), LANES) - center[2]
            du = load_masked(luv, (1, row, column), LANES) - center[3]
            dv = load_masked(luv, (2, row, column), LANES) - center[4]
            is_in_spatial_window = max_squared_dy >= dy * dy
            is_in_range_window = dl * dl + du * du + dv * dv <= range_radius * range_radius
            is_in_window = is_in_spatial_window & is_in_range_window
            counts = where(is_in_window, counts + 1.0, counts)
            sum_y = where(is_in_window, sum_y + dy, sum_y)
            sum_x = where(is_in_window, sum_x + dx, sum_x)
            sum_l = where(is_in_window, sum_l + dl, sum_l)
            sum_u = where(is_in_window, sum_u + du, sum_u)
            sum_v = where(is_in_window, sum_v + dv, sum_v)
    inverse_count = 1 / max(lane_sum(counts), 1.0)
    return (
        lane_sum(sum_x) * inverse_count,
        lane_sum(sum_y) * inverse_count,
        lane_sum(sum_l) * inverse_count,
        lane_sum(sum_u) * inverse_count,
        lane_sum(sum_v) * inverse_count,
    )


@compiled
def _find_modes_in_rows(
    luv: np.ndarray,
    row_indices: np.ndarray,
    spatial_radius: float,
    range_radius: float,
    modes: np.ndarray,
) -> None:
    """Iterate mean shift from each pixel in `row_indices`, and write its final color to `modes`."""
    for row in row_indices:
        for column in range(luv.shape[2]):
            x, y, pixel = float(column), float(row), luv[:, row, column]
            lightness, u, v = np.float64(pixel[0]), np.float64(pixel[1]), np.float64(pixel[2])
            for _ in range(_MAX_ITERATIONS):
                center = x, y, lightness, u, v
                dx, dy, dl, du, dv = _compute_mean_shift(luv, center, spatial_radius, range_radius)
                x, y, lightness, u, v = x + dx, y + dy, lightness + dl, u + du, v + dv
                if dx * dx + dy * dy + dl * dl + du * du + dv * dv < _CONVERGENCE_TOLERANCE:
                    break
            modes[0, row, column], modes[1, row, column], modes[2, row, column] = lightness, u, v


def find_modes(luv: np.ndarray, spatial_radius: float, range_radius: float) -> np.ndarray:
    """Return the color to which each pixel's mean shift converges, of shape (3, height, width)."""
    modes = np.empty_like(luv)
    for row_indices in split_into_chunks(np.arange(luv.shape[1]), _ROWS_PER_CHUNK):
        _find_modes_in_rows(luv, row_indices, float(spatial_radius), float(range_radius), modes)
    return modes


@inherit_parameter_docs
class MeanShiftSegmenter(Stage):
    """Segment images by mean shift in the joint domain of position and color.

    Each pixel converges to a mode of the density, with a flat kernel and CIE L*u*v* color. Adjacent
    pixels are connected if their modes' colors are within half of `range_radius`. Each image yields
    one :class:`Segmentation`.

    Parameters
    ----------
    spatial_radius : float, default=7.0
        The kernel's spatial bandwidth, in pixels, from 1 to 100. Raise it to smooth over larger
        structures. The time per iteration grows with the kernel's area.
    range_radius : float, default=6.5
        The kernel's color bandwidth, in L*u*v* units, in which black and white are 100 apart. Raise
        it to merge regions of higher contrast.
    min_size : int, default=50
        The minimum region area, in pixels. A smaller region is merged with the adjacent region of
        closest mean color. Raise it for fewer, larger regions.

    See Also
    --------
    SimilarityMeasureSegmenter : Segmentation by thresholding a pairwise pixel similarity.
    FunctionSegmenter : Segmentation by any function.

    References
    ----------
    D. Comaniciu and P. Meer, "Mean shift: A robust approach towards feature space analysis".

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import MeanShiftSegmenter
    >>> image = np.kron([[0.2, 0.5, 0.8]], np.ones((20, 20)))
    >>> MeanShiftSegmenter().transform([image])[0]
    Segmentation(n=3, shape=(20, 60))
    """

    _parameter_constraints = {
        "spatial_radius": [make_real_interval(1, 100)],
        "range_radius": [POSITIVE],
        "min_size": [POSITIVE_INTEGER],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        spatial_radius: float = 7.0,
        range_radius: float = 6.5,
        *,
        min_size: int = 50,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.spatial_radius = spatial_radius
        self.range_radius = range_radius
        self.min_size = min_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform_sample(self, sample: Any) -> Segmentation:
        """Segment one image.

        Parameters
        ----------
        sample : path, ndarray, Pillow image or WorkingImage
            The image.

        Returns
        -------
        Segmentation
            The regions. `labels` has shape (height, width).
        """
        luv = convert_color_space(read_planes(sample), "luv")
        luv *= 100
        if (mask := read_mask(sample)) is not None:
            luv[:, ~mask] = _OUTSIDE_COLOR
        modes = find_modes(luv, self.spatial_radius, self.range_radius)
        del luv
        # exp(-distance / range_radius) > exp(-fraction) means distance < fraction * range_radius.
        thresholds_by_offset = dict.fromkeys([(0, 1), (1, 0)], math.exp(-_MODE_FUSION_FRACTION))
        decay_rate = 1 / self.range_radius
        labels = label_connected_components(
            [modes], [1.0], [decay_rate], thresholds_by_offset, mask
        )
        labels = merge_regions_by_mean(labels, modes, self.min_size, mask)
        return Segmentation(sample, restrict_labels(labels, mask))
