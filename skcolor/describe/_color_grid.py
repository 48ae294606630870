"""Local color statistics on SIFT's grid."""

from collections.abc import Hashable

import numpy as np

from skcolor._algorithms import transpose_tile
from skcolor._numba import (
    Lanes,
    allocate_aligned_zeros,
    as_contiguous_array,
    compiled,
    inlined,
    load,
    load_masked,
    maximum,
    minimum,
    sqrt,
    store,
    store_masked,
    to_float,
    truncate,
)
from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    inherit_parameter_docs,
    make_real_interval,
    make_string_options,
)
from skcolor.describe._describer import PlanarDescriber
from skcolor.describe._sift_core import GRID_SIZE
from skcolor.image import (
    COLOR_SPACES,
    ScaleSpace,
    convert_color_space,
    iter_pyramid_levels,
    split_channel_groups,
)
from skcolor.records import Keypoints, Regions, as_keypoints

_CELL_SIGMA = 0.4  # The sigma of a cell's Gaussian window, in units of the cell's width.
_VECTOR_LENGTH = 8  # The lane count that holds a cell's values, of which there are at most 6.
_CELL_COUNT = GRID_SIZE * GRID_SIZE
# The offsets of the cells' centers, in units of their width.
_CELL_Y, _CELL_X = (
    np.indices((GRID_SIZE, GRID_SIZE), np.float32).reshape(2, -1) - (GRID_SIZE - 1) / 2
)


@inlined
def _fill_local_statistics(
    level: np.ndarray, planar_tile: np.ndarray, tile: np.ndarray, out: np.ndarray
) -> None:
    """Write each pixel's means, and then its standard deviations, to the rows of `out`.

    `level` holds the blurred channels, followed by their blurred squares.
    """
    channel_count = len(level) // 2
    for y in range(level.shape[1]):
        for x in range(0, level.shape[2], _VECTOR_LENGTH):
            for channel in range(channel_count):
                means = load_masked(level, (channel, y, x), _VECTOR_LENGTH)
                squares = load_masked(level, (channel_count + channel, y, x), _VECTOR_LENGTH)
                deviations = sqrt(maximum(squares - means * means, 0.0))
                store(planar_tile, (channel, 0), means)
                store(planar_tile, (channel_count + channel, 0), deviations)
            transpose_tile(planar_tile, np.int64(0), np.int64(0), tile)
            for pixel in range(_VECTOR_LENGTH):  # A store overwrites the last one's unused lanes.
                store(out, (y, (x + pixel) * len(level)), load(tile, (pixel, 0), _VECTOR_LENGTH))


@inlined
def _interpolate_row(row: np.ndarray, x: int, pixel_stride: int, fraction: float) -> Lanes:
    left = load(row, x * pixel_stride, _VECTOR_LENGTH)
    return left + (load(row, (x + 1) * pixel_stride, _VECTOR_LENGTH) - left) * fraction


@compiled
def _sample_cells(
    level: np.ndarray,
    xy: np.ndarray,
    frames: np.ndarray,
    keypoint_indices: np.ndarray,
    buffers: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    """Interpolate the statistics bilinearly at each cell center, into `out[keypoint_indices]`."""
    planar_tile, tile, statistics, corners, fractions = buffers
    _fill_local_statistics(level, planar_tile, tile, statistics)
    cell_x, cell_y = load(_CELL_X, 0, _CELL_COUNT), load(_CELL_Y, 0, _CELL_COUNT)
    for index in range(len(keypoint_indices)):
        for axis in range(2):
            offsets = cell_x * frames[index, axis, 0] + cell_y * frames[index, axis, 1]
            centers = minimum(maximum(offsets + xy[index, axis], 0.0), level.shape[2 - axis] - 1)
            store(corners, (axis, 0), truncate(centers))
            store(fractions, (axis, 0), centers - to_float(truncate(centers)))
        row = out[keypoint_indices[index]]
        for cell in range(_CELL_COUNT):  # Each store overwrites the previous one's unused lanes.
            x, y = corners[0, cell], np.uint64(corners[1, cell])
            upper = _interpolate_row(statistics[y], x, len(level), fractions[0, cell])
            lower = _interpolate_row(
                statistics[y + np.uint64(1)], x, len(level), fractions[0, cell]
            )
            store_masked(row, cell * len(level), upper + (lower - upper) * fractions[1, cell])


def _compute_grids(planes: np.ndarray, keypoints: Keypoints, cell_sizes: np.ndarray) -> np.ndarray:
    """Return means and standard deviations, with shape (n_keypoints, n_cells, 2, n_channels)."""
    out = np.empty((len(keypoints), _CELL_COUNT * 2 * len(planes)), np.float32)
    moments = np.empty((2, *planes.shape), np.float32)
    moments[0] = planes
    np.square(planes, out=moments[1])
    scale_space = ScaleSpace(moments.reshape(-1, *planes.shape[1:]))
    tiles = allocate_aligned_zeros(2, _VECTOR_LENGTH, _VECTOR_LENGTH)
    corners = np.empty((2, _CELL_COUNT), np.int32)
    fractions = np.empty((2, _CELL_COUNT), np.float32)
    for level, pixel_size, _, indices in iter_pyramid_levels(scale_space, _CELL_SIGMA * cell_sizes):
        shapes = (
            np.eye(2, dtype=np.float32) if keypoints.shape is None else keypoints.shape[indices]
        )
        xy = as_contiguous_array(keypoints.xy[indices] / pixel_size)
        frames = as_contiguous_array(cell_sizes[indices, None, None] / pixel_size * shapes)
        # Interpolation reads one more row and column, with a weight of zero.
        row_length = (level.shape[2] + 2 * _VECTOR_LENGTH) * len(level)
        statistics = np.zeros((level.shape[1] + 1, row_length), np.float32)
        _sample_cells(level, xy, frames, indices, (*tiles, statistics, corners, fractions), out)
    return out.reshape(len(out), _CELL_COUNT, 2, len(planes))


@inherit_parameter_docs
class ColorGrid(PlanarDescriber):
    """Describe regions by each channel's mean and standard deviation in 4 × 4 cells.

    The 96 features (32 for "grey") complement SIFT, which encodes only gradients. They are ordered
    by row, column, statistic and channel. Each cell is a Gaussian window, and the image's border
    pixels are replicated. A segment is described by its circle of equal area.

    Parameters
    ----------
    color_space : {"rgb", "grey", "opponent", "w", "rg", "hsv", "luv"}, default="rgb"
        The channels to describe. "grey" is the mean of R, G and B; the others have three channels,
        and triple the feature count. "opponent", "w" and "rg" are the channels of
        :class:`OpponentSIFT`, :class:`WSIFT` and :class:`RGSIFT`. "luv" is CIE LUV / 100.
        With another number of bands, "rgb" is each band, and "grey" is their mean.
    bin_size : float, default=3.0
        The width of a cell, in units of the keypoint's `scale`, from 0.1 to 100. Raise it to cover
        more context at a lower spatial resolution.

    See Also
    --------
    SIFT : Gradient histograms on the same grid.
    ColorMoments : Color statistics of the whole region.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import ColorGrid, Keypoints
    >>> keypoints = Keypoints(np.full((32, 32, 3), [1.0, 0.5, 0.0]), [[16, 16]], scale=2.0)
    >>> values = ColorGrid().transform([keypoints])[0].values
    >>> values.shape
    (1, 96)
    >>> values[0, :6].round(2).tolist()
    [1.0, 0.5, 0.0, 0.0, 0.0, 0.0]
    """

    _parameter_constraints = {
        "color_space": [make_string_options(*COLOR_SPACES)],
        "bin_size": [make_real_interval(0.1, 100)],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        color_space: str = "rgb",
        *,
        bin_size: float = 3.0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.color_space = color_space
        self.bin_size = bin_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _get_sharing_key(self) -> Hashable:
        return "ColorGrid"

    def _compute_descriptors(self, rgb: np.ndarray, regions: Regions) -> np.ndarray:
        keypoints = as_keypoints(regions)
        planes = convert_color_space(rgb, self.color_space)
        del rgb
        cell_sizes = keypoints.scale * self.bin_size
        grids = [
            _compute_grids(planes[group], keypoints, cell_sizes)
            for group in split_channel_groups(planes)
        ]
        descriptors = grids[0] if len(grids) == 1 else np.concatenate(grids, axis=3)
        return descriptors.reshape(len(keypoints), 2 * len(planes) * GRID_SIZE * GRID_SIZE)
