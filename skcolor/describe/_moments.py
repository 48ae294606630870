"""Descriptors from the moments of a region's values."""

import numpy as np

from skcolor._utils import PARALLEL_CONSTRAINTS, inherit_parameter_docs, make_string_options
from skcolor.describe._describer import PixelDescriber
from skcolor.describe._runs import Runs
from skcolor.describe._statistics import MIN_STD, compute_energies, compute_moments
from skcolor.image import COLOR_SPACES, convert_color_space, convert_to_unit_range

_COLOR_SPACE_CONSTRAINTS = {
    "color_space": [make_string_options(*COLOR_SPACES)],
    **PARALLEL_CONSTRAINTS,
}


@inherit_parameter_docs
class TextureMoments(PixelDescriber):
    """Describe regions by seven statistical texture moments per channel.

    Each channel's full range is first rescaled to [0, 1]. The features are the mean, the variance,
    the coefficient of variation (sigma / mean), the smoothness 1 - 1 / (1 + variance), the
    skewness, the excess kurtosis, and the energy: the sum of the squared probabilities of 256
    levels. For a constant region, all but the mean and the energy are zero.

    Parameters
    ----------
    color_space : {"grey", "rgb", "opponent", "w", "rg", "hsv", "luv"}, default="grey"
        The channels to describe. "grey" is the mean of R, G and B; the others have three channels,
        and triple the feature count. "opponent", "w" and "rg" are the channels of
        :class:`OpponentSIFT`, :class:`WSIFT` and :class:`RGSIFT`. "luv" is CIE LUV / 100.
        With another number of bands, "rgb" is each band, and "grey" is their mean.

    See Also
    --------
    ColorMoments : Three moments per channel.
    RegionStructure : Shape and gradient statistics.

    References
    ----------
    M. Fussenegger, A. Opelt, A. Pinz and P. Auer, "Object Recognition Using Segmentation for
    Feature Detection".

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import Segmentation, TextureMoments
    >>> segmentation = Segmentation(np.eye(2), np.zeros((2, 2), int))
    >>> TextureMoments().transform([segmentation])[0].values[0].astype(float).round(2).tolist()
    [0.5, 0.25, 1.0, 0.2, 0.0, -2.0, 0.5]
    """

    _parameter_constraints = _COLOR_SPACE_CONSTRAINTS

    def __init__(
        self, color_space: str = "grey", *, n_jobs: int | None = None, verbose: int = False
    ) -> None:
        self.color_space = color_space
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _compute_planes(self, rgb: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each channel as float32 values from 0 to 1, and as uint8 levels."""
        planes = convert_to_unit_range(rgb, self.color_space)
        return [(plane, np.rint(255 * plane).clip(0, 255).astype(np.uint8)) for plane in planes]

    def _compute_features(
        self, planes: list[tuple[np.ndarray, np.ndarray]], runs: Runs
    ) -> list[np.ndarray]:
        features = []
        for plane, levels in planes:
            mean, std, skewness, excess_kurtosis = compute_moments(plane, runs)
            variance = std**2
            coefficient_of_variation = std / np.maximum(mean, MIN_STD)
            smoothness = variance / (1 + variance)
            features += [
                mean,
                variance,
                coefficient_of_variation,
                smoothness,
                skewness,
                excess_kurtosis,
                compute_energies(levels, runs),
            ]
        return features


@inherit_parameter_docs
class ColorMoments(PixelDescriber):
    """Describe regions by three color moments per channel.

    They are the mean, the standard deviation, and the cube root of the third central moment, all in
    the channel's unit. The features are ordered by channel, then moment.

    Parameters
    ----------
    color_space : {"rgb", "grey", "opponent", "w", "rg", "hsv", "luv"}, default="rgb"
        The channels to describe. "grey" is the mean of R, G and B; the others have three channels,
        and triple the feature count. "opponent", "w" and "rg" are the channels of
        :class:`OpponentSIFT`, :class:`WSIFT` and :class:`RGSIFT`. "luv" is CIE LUV / 100.
        With another number of bands, "rgb" is each band, and "grey" is their mean.

    See Also
    --------
    ColorHistogram : The full distribution of each channel.
    ColorGrid : Means and standard deviations in 4 × 4 cells.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import ColorMoments, Segmentation
    >>> segmentation = Segmentation(np.eye(2), np.zeros((2, 2), int))
    >>> ColorMoments("grey").transform([segmentation])[0].values.round(2).tolist()
    [[0.5, 0.5, 0.0]]
    """

    _parameter_constraints = _COLOR_SPACE_CONSTRAINTS

    def __init__(
        self, color_space: str = "rgb", *, n_jobs: int | None = None, verbose: int = False
    ) -> None:
        self.color_space = color_space
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _compute_planes(self, rgb: np.ndarray) -> np.ndarray:
        return convert_color_space(rgb, self.color_space)

    def _compute_features(self, planes: np.ndarray, runs: Runs) -> list[np.ndarray]:
        features = []
        for plane in planes:
            mean, std, skewness, _ = compute_moments(plane, runs)
            features += [mean, std, std * np.cbrt(skewness)]
        return features
