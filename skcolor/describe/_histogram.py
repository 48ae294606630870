"""Color histograms of regions."""

import numpy as np

from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    inherit_parameter_docs,
    make_integer_interval,
    make_string_options,
)
from skcolor.describe._describer import PixelDescriber
from skcolor.describe._runs import Runs
from skcolor.describe._statistics import compute_histograms, compute_moments
from skcolor.image import check_rgb_planes, compute_hue_and_chroma, convert_to_unit_range

_DEFAULT_BIN_COUNT = 15
_DEFAULT_HUE_BIN_COUNT = 36
_MAX_Z_SCORE = 3  # The "transformed" histogram spans the mean ± this many standard deviations.


@inherit_parameter_docs
class ColorHistogram(PixelDescriber):
    """Describe regions by one histogram per color channel.

    Each histogram sums to 1, and each pixel is interpolated linearly between two bins. The features
    are ordered by channel, then bin.

    Parameters
    ----------
    color_space : {"rgb", "opponent", "hue", "rg", "transformed"}, default="rgb"
        The channels. "rgb" and "opponent" have three, each binned over its full range. "hue" is
        one circular histogram, weighted by chroma, and all zeros for a gray region. "rg" has the
        two chromaticities. "transformed" is R, G and B, each standardized within the region and
        binned over ±3 standard deviations.
    n_bins : int, default=None
        The number of bins per channel, from 1 to 1024. None means 36 for "hue" and otherwise 15.
        Raise it to distinguish similar colors; lower it for small regions.

    See Also
    --------
    ColorMoments : Three moments per channel.
    HueSIFT : SIFT concatenated with the hue histogram.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import ColorHistogram, Segmentation
    >>> red = Segmentation(np.full((4, 4, 3), [1.0, 0.0, 0.0]), np.zeros((4, 4), int))
    >>> ColorHistogram(n_bins=2).transform([red])[0].values.tolist()
    [[0.0, 1.0, 1.0, 0.0, 1.0, 0.0]]
    """

    _parameter_constraints = {
        "color_space": [make_string_options("rgb", "opponent", "hue", "rg", "transformed")],
        "n_bins": [make_integer_interval(1, 1024), None],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        color_space: str = "rgb",
        n_bins: int | None = None,
        *,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.color_space = color_space
        self.n_bins = n_bins
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _compute_planes(self, rgb: np.ndarray) -> np.ndarray:
        check_rgb_planes(rgb)
        if self.color_space == "hue":
            return compute_hue_and_chroma(rgb)
        if self.color_space == "transformed":
            return rgb
        planes = convert_to_unit_range(rgb, self.color_space)
        return planes[1:] if self.color_space == "rg" else planes

    def _compute_features(self, planes: np.ndarray, runs: Runs) -> list[np.ndarray]:
        if self.color_space == "hue":
            hue, chroma = planes
            bin_count = self.n_bins or _DEFAULT_HUE_BIN_COUNT
            return [compute_histograms(hue, runs, bin_count, 0, 1, weights=chroma)]
        bin_count = self.n_bins or _DEFAULT_BIN_COUNT
        return [
            compute_histograms(plane, runs, bin_count, *self._compute_bounds(plane, runs))
            for plane in planes
        ]

    def _compute_bounds(
        self, plane: np.ndarray, runs: Runs
    ) -> tuple[float | np.ndarray, float | np.ndarray]:
        """Return the lower and upper bounds of the histograms, as scalars or one per region."""
        if self.color_space != "transformed":
            return 0, 1
        mean, std, *_ = compute_moments(plane, runs)
        half_range = _MAX_Z_SCORE * np.where(std > 0, std, 1)
        return mean - half_range, mean + half_range
