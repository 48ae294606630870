"""Similarity-Measure segmentation."""

import math
from numbers import Real
from typing import Any

import numpy as np

from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    POSITIVE_INTEGER,
    inherit_parameter_docs,
    make_real_interval,
    make_string_options,
)
from skcolor.base import Stage
from skcolor.image import read_mask, read_planes, restrict_labels
from skcolor.records import Segmentation
from skcolor.segment._connected_components import label_connected_components
from skcolor.segment._merging import merge_regions_by_distance, merge_regions_by_mean
from skcolor.segment._pixel_features import FEATURE_EXTRACTORS, extract_intensity

# The defaults are those of Fussenegger et al.
_DEFAULT_WEIGHTS = {"intensity": 1.0, "position": 1.0, "high_pass": 1.0}
_DEFAULT_SIGMAS = {"position": 1.2, "high_pass": 0.5, "texture": 0.5, "lbp": 0.5, "wavelets": 0.5}
_CRITERION_NAMES = (*FEATURE_EXTRACTORS, "position")
_MAX_RADIUS = 50


def _check_criterion_values(
    parameter_name: str, values: dict[str, float] | None, allow_zero: bool
) -> None:
    """Raise `ValueError` if `values` has an unknown criterion name or a value out of range."""
    for name, value in (values or {}).items():
        if name not in _CRITERION_NAMES:
            raise ValueError(
                f"{parameter_name} has the unknown criterion {name!r}. Use {_CRITERION_NAMES}."
            )
        is_finite = isinstance(value, Real) and math.isfinite(value)
        if not is_finite or value < 0 or (value == 0 and not allow_zero):
            expected_sign = "non-negative" if allow_zero else "positive"
            raise ValueError(
                f"{parameter_name}[{name!r}] must be a finite, {expected_sign} number, "
                f"got {value!r}. Change or remove that entry."
            )


@inherit_parameter_docs
class SimilarityMeasureSegmenter(Stage):
    """Segment images into the connected components of a pixel similarity graph.

    Two pixels within `radius` share an edge if Σ a_i exp(-d_i / (2π sigma_i)) / Σ a_i exceeds
    `threshold`, where d_i is their Euclidean distance under criterion i, for pixel values from 0 to
    255. The pixels need not be adjacent, so a region may be spatially disconnected. Each image
    yields one :class:`Segmentation`.

    ============ ==================================================== ==============
    Criterion    Feature                                              Default sigma
    ============ ==================================================== ==============
    "intensity"  the mean of R, G and B                               equation 3
    "color"      R, G and B                                           equation 3
    "brightness" the maximum of R, G and B                            equation 3
    "position"   x and y                                              1.2
    "high_pass"  the 3 × 3 Laplacian with center 8                    0.5
    "texture"    the standard deviation in 3 × 3 pixels               0.5
    "lbp"        the 8 bits of the Local Binary Pattern               0.5
    "wavelets"   three undecimated detail bands of the CDF 5/3 filter 0.5
    ============ ==================================================== ==============

    The paper's equation 3 is 3 / 128 times the variance of the image's intensity.

    Parameters
    ----------
    weights : dict of str to float, default=None
        The non-negative relative weight a_i of each criterion to use. Raise a weight to make the
        segmentation more sensitive to that criterion. At least one other than "position" must be
        positive. None uses "intensity", "position" and "high_pass", each with weight 1.
    sigmas : dict of str to float, default=None
        Positive values of sigma_i that override the defaults in the table, each in the unit of its
        feature. Raise a sigma to connect pixels that differ more in that feature.
    threshold : float, default=0.83
        The similarity, from 0 to 1, that a pair of pixels must exceed. Raise it for smaller, more
        homogeneous components.
    radius : float, default=None
        The maximum distance between the pixels of a pair, in pixels, from 1 to 50. Lower it to
        compare fewer pairs; 1 yields spatially connected components. None uses r_max, the distance
        beyond which no pair can exceed `threshold`, which is 5.38 with the other defaults, or 1 if
        "position" has no weight.
    min_size : int, default=50
        The minimum region area, in pixels. Smaller regions are merged according to `merge`. Raise
        it for fewer, larger regions.
    merge : {"similar", "nearest"}, default="similar"
        The rule for regions below `min_size`. "similar" iteratively merges each with the adjacent
        region of closest mean, whatever its size. "nearest" merges each with the spatially nearest
        region of at least `min_size` pixels.

    See Also
    --------
    MeanShiftSegmenter : Segmentation by mean shift in position and color.
    FunctionSegmenter : Segmentation by any function.
    TextureMoments : A descriptor for the resulting regions.

    References
    ----------
    M. Fussenegger, A. Opelt, A. Pinz and P. Auer, "Object Recognition Using Segmentation for
    Feature Detection".

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import SimilarityMeasureSegmenter
    >>> image = np.kron([[0.4, 0.6]], np.ones((20, 20)))
    >>> SimilarityMeasureSegmenter().transform([image])[0]
    Segmentation(n=2, shape=(20, 40))
    """

    _parameter_constraints = {
        "weights": [dict, None],
        "sigmas": [dict, None],
        "threshold": [make_real_interval(0, 1)],
        "radius": [make_real_interval(1, _MAX_RADIUS), None],
        "min_size": [POSITIVE_INTEGER],
        "merge": [make_string_options("similar", "nearest")],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        weights: dict[str, float] | None = None,
        sigmas: dict[str, float] | None = None,
        *,
        threshold: float = 0.83,
        radius: float | None = None,
        min_size: int = 50,
        merge: str = "similar",
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.weights = weights
        self.sigmas = sigmas
        self.threshold = threshold
        self.radius = radius
        self.min_size = min_size
        self.merge = merge
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        _check_criterion_values("weights", self.weights, allow_zero=True)
        _check_criterion_values("sigmas", self.sigmas, allow_zero=False)
        if not self._normalize_weights().keys() - {"position"}:
            raise ValueError(
                f"weights must include a criterion other than 'position', got {self.weights!r}. "
                f"Add a positive weight for one of {tuple(FEATURE_EXTRACTORS)}."
            )
        self._compute_offset_thresholds()  # Raises ValueError if the radius exceeds _MAX_RADIUS.

    def _normalize_weights(self) -> dict[str, float]:
        """Return the nonzero weights by criterion name, normalized to sum to 1."""
        weights = _DEFAULT_WEIGHTS if self.weights is None else self.weights
        weight_sum = sum(weights.values())
        return {name: weight / weight_sum for name, weight in weights.items() if weight}

    def _compute_decay_rate(self, criterion_name: str, intensity_variance: float = 0.0) -> float:
        """Return 1 / (2π sigma) for a criterion. A sigma without a value follows equation 3."""
        sigmas = _DEFAULT_SIGMAS | (self.sigmas or {})
        sigma = sigmas.get(criterion_name, 3 * intensity_variance / 128)
        return 1 / (2 * math.pi * max(sigma, 1e-12))

    def _compute_offset_thresholds(self) -> dict[tuple[int, int], float]:
        """Return `threshold` minus the position term for each (dy, dx), by increasing distance."""
        position_weight = self._normalize_weights().get("position", 0.0)
        decay_rate = self._compute_decay_rate("position")
        # The other criteria contribute at most 1 - position_weight.
        min_position_term = self.threshold - (1 - position_weight)
        r_max = math.inf
        if position_weight and min_position_term > 0:
            r_max = math.log(position_weight / min_position_term) / decay_rate
        default_radius = math.inf if position_weight else 1
        radius = min(self.radius or default_radius, r_max)
        if radius > _MAX_RADIUS:
            raise ValueError(
                f"radius=None requires r_max <= {_MAX_RADIUS}, but threshold={self.threshold}, "
                f"weights={self.weights!r} and sigmas={self.sigmas!r} give r_max={r_max:.1f}. "
                f"Set radius to a value from 1 to {_MAX_RADIUS}, or raise threshold."
            )
        axis_offsets = range(-int(radius), int(radius) + 1)
        # The similarity is symmetric, so one of each two opposite offsets suffices.
        offsets = sorted(
            (math.hypot(dy, dx), dy, dx)
            for dy in axis_offsets
            for dx in axis_offsets
            if (dy, dx) > (0, 0)
        )
        return {
            (dy, dx): self.threshold - position_weight * math.exp(-decay_rate * distance)
            for distance, dy, dx in offsets
            if distance <= radius
        }

    def _label_components(self, sample: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels of the paper's steps 1 to 4, and the planes for region merging."""
        rgb = read_planes(sample)
        rgb *= 255
        channel_sum, intensity_divisor = extract_intensity(rgb)
        mask = read_mask(sample)
        inside_values = channel_sum if mask is None or not mask.any() else channel_sum[:, mask]
        intensity_variance = float(inside_values.var(dtype=np.float64)) / intensity_divisor**2
        weights = self._normalize_weights()
        weights.pop("position", None)  # The position term is part of the offset thresholds.
        features, divisors = zip(*(FEATURE_EXTRACTORS[name](rgb) for name in weights))
        decay_rates = [
            self._compute_decay_rate(name, intensity_variance) / divisor
            for name, divisor in zip(weights, divisors)
        ]
        labels = label_connected_components(
            list(features),
            list(weights.values()),
            decay_rates,
            self._compute_offset_thresholds(),
            mask,
        )
        return labels, rgb if "color" in weights else channel_sum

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
        labels, planes = self._label_components(sample)
        mask = read_mask(sample)
        if self.merge == "nearest":
            labels = merge_regions_by_distance(labels, self.min_size)
        else:
            labels = merge_regions_by_mean(labels, planes, self.min_size, mask)
        return Segmentation(sample, restrict_labels(labels, mask))
