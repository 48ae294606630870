"""Invariance of grid descriptors to quarter turns and flips."""

import functools
from typing import Any

import numpy as np

from skcolor._algorithms import PANEL, compute_dot_products, make_panels
from skcolor._numba import as_contiguous_array, compiled
from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    freeze_array,
    inherit_parameter_docs,
    make_integer_interval,
)
from skcolor.base import Stage
from skcolor.describe._sift_core import GRID_SIZE, ORIENTATION_COUNT, SIFT_LENGTH
from skcolor.records import Descriptors, as_descriptors

_CELL_COUNT = GRID_SIZE * GRID_SIZE


def _make_permutation(
    sift_channels: int, n_features: int, is_flipped: bool, turn_count: int
) -> np.ndarray:
    """Return the column order of a left-right flip, followed by counterclockwise quarter turns."""
    columns = np.arange(n_features)
    if sift_channels:
        cells = columns.reshape(sift_channels, GRID_SIZE, GRID_SIZE, ORIENTATION_COUNT)
        bins = np.arange(ORIENTATION_COUNT) - turn_count * ORIENTATION_COUNT // 4
        if is_flipped:  # An angle becomes pi - angle.
            bins = ORIENTATION_COUNT // 2 - bins
        cells = cells[..., bins % ORIENTATION_COUNT]
    else:
        cells = columns.reshape(1, GRID_SIZE, GRID_SIZE, -1)
    return np.rot90(cells[:, :, ::-1] if is_flipped else cells, turn_count, (1, 2)).ravel()


def _make_gradient_filter(sift_channels: int, n_features: int, angle: float) -> np.ndarray:
    """Return the weights that measure a descriptor's mean gradient in the direction `angle`."""
    weights = np.zeros(n_features)
    if sift_channels:
        orientations = np.arange(SIFT_LENGTH) * 2 * np.pi / ORIENTATION_COUNT
        weights[:SIFT_LENGTH] = np.cos(orientations - angle)
    else:  # The first half of a cell's values are means.
        y, x = np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1, 1) - (GRID_SIZE - 1) / 2
        means = weights.reshape(_CELL_COUNT, -1)[:, : n_features // _CELL_COUNT // 2]
        means[:] = x * np.cos(angle) - y * np.sin(angle)
    return weights


@functools.cache
def _make_poses(sift_channels: int, n_features: int, rotate: bool) -> tuple[np.ndarray, ...]:
    """Return each pose's permutation, and panels of the filters that score the poses."""
    permutations = np.array(
        [
            _make_permutation(sift_channels, n_features, is_flipped, turn_count)
            for is_flipped in (False, True)
            for turn_count in range(4 if rotate else 1)
        ],
        np.uint32,
    )
    # The highest score puts the gradient in the sector around this angle.
    weights = _make_gradient_filter(sift_channels, n_features, np.pi / 8 if rotate else 0.0)
    filters = weights[np.argsort(permutations, axis=1)]
    return permutations, make_panels(as_contiguous_array(filters))


@compiled
def _apply_best_poses(
    values: np.ndarray, scores: np.ndarray, permutations: np.ndarray, out: np.ndarray
) -> None:
    """Write each row of `values` to `out`, permuted by the pose that has its highest score."""
    for row in range(len(values)):
        best_pose = 0
        for pose in range(1, len(permutations)):
            if scores[row, pose] > scores[row, best_pose]:
                best_pose = pose
        permutation, source, target = permutations[best_pose], values[row], out[row]
        for column in range(len(permutation)):
            target[column] = source[permutation[column]]


@inherit_parameter_docs
class CanonicalizePose(Stage):
    """Make upright SIFT and ColorGrid descriptors invariant to quarter turns and flips.

    These transformations only permute the features, so no region is described again. Each
    descriptor is replaced by the version whose mean gradient points between 0° and 45°.

    Parameters
    ----------
    sift_channels : int, default=1
        The number of blocks of 128 SIFT features: 1 for :class:`SIFT`, 3 for :class:`OpponentSIFT`,
        and 0 for :class:`ColorGrid`. The first block sets the pose of the whole descriptor.
    rotate : bool, default=True
        Whether to include quarter turns. False gives invariance to a left-right flip only, which
        suits photographs that have an up direction.

    See Also
    --------
    SIFT : With ``upright=False`` it is invariant to any angle, and slower.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import SIFT, CanonicalizePose, Keypoints
    >>> image = np.random.default_rng(0).random((33, 33))
    >>> regions = [Keypoints(pixels, [[16, 16]], scale=1.0) for pixels in (image, np.rot90(image))]
    >>> original, turned = CanonicalizePose().transform(SIFT().transform(regions))
    >>> np.allclose(original.values, turned.values, atol=0.02)
    True
    """

    _parameter_constraints = {
        "sift_channels": [make_integer_interval(0, 1024)],
        "rotate": ["boolean"],
        **PARALLEL_CONSTRAINTS,
    }
    _reads_images = False

    def __init__(
        self,
        sift_channels: int = 1,
        *,
        rotate: bool = True,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.sift_channels = sift_channels
        self.rotate = rotate
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform_sample(self, sample: Any) -> Descriptors:
        descriptors = as_descriptors(sample, type(self).__name__)
        values = as_contiguous_array(descriptors.values)
        n_features, sift_length = values.shape[1], self.sift_channels * SIFT_LENGTH
        is_color_grid = n_features > 0 and n_features % (2 * _CELL_COUNT) == 0
        if not (n_features == sift_length if sift_length else is_color_grid):
            raise ValueError(
                f"sift_channels={self.sift_channels} needs "
                f"{sift_length or f'a multiple of {2 * _CELL_COUNT}'} features, got {n_features}. "
                "Pass SIFT or ColorGrid descriptors, and set sift_channels to match."
            )
        permutations, panels = _make_poses(self.sift_channels, n_features, self.rotate)
        scores = np.empty((len(values), len(panels) * PANEL), np.float32)
        compute_dot_products(values, panels, 0, len(panels), scores)
        canonical_values = np.empty_like(values)
        _apply_best_poses(values, scores, permutations, canonical_values)
        return Descriptors(freeze_array(canonical_values), descriptors.regions)
