"""Keypoints on a regular grid."""

from typing import Any

import numpy as np

from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    POSITIVE,
    check_memory,
    inherit_parameter_docs,
    make_lower_bound,
)
from skcolor.base import Stage
from skcolor.image import read_image_size, restrict_result
from skcolor.records import Keypoints

_BYTES_PER_POINT = 40


def _compute_grid_coordinates(length: int, step: float) -> np.ndarray:
    """Return coordinates `step` apart, centered on an axis with a margin of half a step."""
    point_count = max(int(length / step), 1)
    start = (length - 1 - (point_count - 1) * step) // 2
    return (max(start, 0) + step * np.arange(point_count)).astype(np.float32)


@inherit_parameter_docs
class DenseSampler(Stage):
    """Sample keypoints on a regular grid, at one or more scales.

    Each image yields one :class:`Keypoints`, ordered by scale, then row, then column.

    Parameters
    ----------
    step : float, default=6
        The grid spacing at the smallest scale, in pixels, at least 1. Halving it yields four times
        as many keypoints, which later stages take longer to process.
    scales : float or array-like of shape (n_scales,), default=(2.0, 4.0)
        The Gaussian sigma of each grid's keypoints, in pixels. A SIFT bin is `bin_size` times this.
        Raise them to describe larger regions.
    grow_step : bool, default=True
        Whether to increase the spacing in proportion to the scale, rounded to the nearest pixel.
        False uses `step` at every scale, which yields more keypoints.

    See Also
    --------
    HarrisLaplace : A scale-invariant corner detector.
    DifferenceOfGaussians : A scale-invariant blob detector.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import DenseSampler
    >>> DenseSampler(step=4, scales=1).transform([np.zeros((4, 8))])[0].xy.tolist()
    [[1.0, 1.0], [5.0, 1.0]]
    """

    _parameter_constraints = {
        "step": [make_lower_bound(1)],
        "scales": [POSITIVE, "array-like"],
        "grow_step": ["boolean"],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        step: float = 6,
        scales: Any = (2.0, 4.0),
        *,
        grow_step: bool = True,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.step = step
        self.scales = scales
        self.grow_step = grow_step
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        scales = np.asarray(self.scales, float)
        is_valid = (scales > 0) & np.isfinite(scales)
        if scales.ndim > 1 or not scales.size or not is_valid.all():
            raise ValueError(
                f"scales must be positive numbers, got {self.scales!r}. "
                "Pass one finite sigma in pixels, or a non-empty 1-D sequence of them."
            )

    def transform_sample(self, sample: Any) -> Keypoints:
        """Return the grid for one image.

        Parameters
        ----------
        sample : path, ndarray, Pillow image or WorkingImage
            The image. Only its size and its mask are used.

        Returns
        -------
        Keypoints
            The grid points. `xy` has shape (n_regions, 2), and `scale` has shape (n_regions,).
        """
        image_size = read_image_size(sample)
        scales = np.atleast_1d(np.asarray(self.scales, float))
        step_ratios = scales / scales.min() if self.grow_step else np.ones(len(scales))
        steps = np.where(step_ratios > 1, np.rint(self.step * step_ratios), self.step)
        grid_axes = [
            [_compute_grid_coordinates(length, step) for length in image_size] for step in steps
        ]
        point_counts = [len(x) * len(y) for x, y in grid_axes]
        byte_count = _BYTES_PER_POINT * sum(point_counts)
        check_memory(byte_count, "The grid", "Use a larger step, or Shrink.")
        xy = np.concatenate([np.stack(np.meshgrid(x, y), -1).reshape(-1, 2) for x, y in grid_axes])
        point_scales = np.repeat(scales.astype(np.float32), point_counts)
        return restrict_result(Keypoints(sample, xy, point_scales))
