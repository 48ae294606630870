"""Mapping pixel values in any unit to the range from 0 to 1."""

import math
import warnings
from typing import Any

import numpy as np

from skcolor._utils import PARALLEL_CONSTRAINTS, inherit_parameter_docs, make_string_options
from skcolor.base import Stage
from skcolor.image import MIN_STANDARD_SPANS, as_working_image, read_dtype, read_value_range
from skcolor.records import WorkingImage, check_in_range

_STANDARD_RANGES = {"uint16": (0.0, 65535.0), "float": (0.0, 1.0)}
_DEEP_TYPES = "uint16", "float", "integer"
_RANGE_TOLERANCE = 1e-3
_ROUNDING_STEPS = 32
_MIN_FILLED_FRACTION = 7 / 8
_MIN_TYPICAL_SPAN = 1 / 32

Range = tuple[float, float]


def _get_deep_type(image: WorkingImage) -> str | None:
    """Return one of `_DEEP_TYPES`, or None for an image that has 8 bits or has been rescaled."""
    if image.in_range is not None or (dtype := read_dtype(image)) == np.uint8:
        return None
    if dtype.kind == "f":
        return "float"
    return "uint16" if dtype.name == "uint16" else "integer"


class _RangeMeasurement(Stage):
    """Return an image's index in `_DEEP_TYPES`, and its range. As a stage, it is cached."""

    _reduces = True

    def transform_sample(self, sample: Any) -> np.ndarray:
        image = as_working_image(sample)
        if (deep_type := _get_deep_type(image)) is None:
            return np.full(5, np.nan)
        return np.append(_DEEP_TYPES.index(deep_type), read_value_range(image))


def _combine_ranges(extremes: np.ndarray) -> Range:
    """Return the range of all rows of `extremes`, without the outliers that are far outside it."""
    minima, robust_minima, robust_maxima, maxima = extremes.T
    low, high = robust_minima.min(), robust_maxima.max()
    margin = (high - low) or np.inf
    return (
        float(minima.min(initial=low, where=minima >= low - margin)),
        float(maxima.max(initial=high, where=maxima <= high + margin)),
    )


def _fills_standard_range(deep_type: str, low: float, high: float) -> bool:
    if deep_type not in _STANDARD_RANGES:
        return False
    span_fraction = (high - low) / (white := _STANDARD_RANGES[deep_type][1])
    is_inside = low >= -_RANGE_TOLERANCE and high <= white + _RANGE_TOLERANCE
    return is_inside and not 0 < span_fraction < MIN_STANDARD_SPANS[deep_type[0]]


def _round_range(low: float, high: float) -> Range:
    """Round outward, so that the folds of a search get one range and share cached results."""
    if 0 <= low <= high / 2:  # Zero is probably black, on which ratios of bands depend.
        low = 0.0
    if low == high:
        return low, low + max(abs(low), 1.0)
    if low == 0 and high >= _MIN_FILLED_FRACTION * (power := 2.0 ** math.ceil(math.log2(high))):
        return low, power  # Probably a sensor's bit depth.
    step = 2.0 ** math.floor(math.log2(high - low)) / _ROUNDING_STEPS
    return math.floor(low / step) * step, math.ceil(high / step) * step


@inherit_parameter_docs
class RescaleIntensity(Stage):
    """Map one range of pixel values to 0 to 1, in every image and band.

    It prepares 10- to 14-bit data in 16-bit files, signed integers, and floats in physical units.
    NaN, infinity and a TIFF's no-data value are filled smoothly from the valid pixels. Values
    outside the range are clipped with a warning. The mapping is applied when a later stage reads
    the image.

    Parameters
    ----------
    in_range : "auto" or (float, float), default="auto"
        The stored values that become 0 and 1. A pair applies to every image, and needs no `fit`.
        "auto" fits the range of the training images, without isolated outliers such as hot pixels.
        It never changes 8-bit images, nor uint16 and float images if those in the training set
        use their standard range: 0 to 65535, and 0 to 1.

    Attributes
    ----------
    in_range_ : (float, float) or None
        The fitted range, or None if all training images use their standard range.
    standard_types_ : list of str
        Those of "uint16" and "float" to which `in_range_` does not apply.

    See Also
    --------
    SelectBands : Select the bands on which the range is fitted.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import RescaleIntensity, read_image
    >>> image = np.array([[0, 1024, 4095]], np.uint16)
    >>> stage = RescaleIntensity().fit([image])
    >>> stage.in_range_
    (0.0, 4096.0)
    >>> float(read_image(stage.transform([image])[0])[0, 1, 0])
    0.25
    """

    _parameter_constraints = {
        "in_range": ["array-like", make_string_options("auto")],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self, in_range: Range | str = "auto", *, n_jobs: int | None = None, verbose: int = False
    ) -> None:
        self.in_range = in_range
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _requires_fit(self) -> bool:
        return isinstance(self.in_range, str)

    def _check_params(self) -> None:
        super()._check_params()
        if not self._requires_fit():
            check_in_range(self.in_range)

    def fit_samples(self, samples: Any, y: Any) -> None:
        measurements = samples.append_steps(_RangeMeasurement()._make_steps()).collect(False)
        measurements = measurements[~np.isnan(measurements).any(axis=1)]
        type_indices, extremes = measurements[:, 0], measurements[:, 1:]
        self.standard_types_, needs_rescaling = [], np.ones(len(extremes), bool)
        for type_index, deep_type in enumerate(_DEEP_TYPES):
            has_type = type_indices == type_index
            if has_type.any() and _fills_standard_range(
                deep_type, *_combine_ranges(extremes[has_type])
            ):
                self.standard_types_.append(deep_type)
                needs_rescaling &= ~has_type
        self.in_range_: Range | None = None
        if needs_rescaling.any():
            low, high = self.in_range_ = _round_range(*_combine_ranges(extremes[needs_rescaling]))
            typical_span = np.median(np.ptp(extremes[needs_rescaling], axis=1))
            if 0 < typical_span < _MIN_TYPICAL_SPAN * (high - low):
                warnings.warn(
                    f"RescaleIntensity fitted in_range_=({low:g}, {high:g}), but the median image "
                    f"spans only {typical_span:g}. Pass in_range, or convert the images to one "
                    "unit and their no-data value to NaN.",
                    stacklevel=2,
                )

    def transform_sample(self, sample: Any) -> WorkingImage:
        image = as_working_image(sample)
        if not self._requires_fit():
            in_range = check_in_range(self.in_range)
            if image.in_range is not None:  # The values are those of the earlier stage.
                in_range = image.in_range[0] + in_range * np.ptp(image.in_range)
            return as_working_image(image, in_range=in_range)
        if (deep_type := _get_deep_type(image)) is None:
            return image
        if deep_type in self.standard_types_:
            return as_working_image(image, in_range=_STANDARD_RANGES[deep_type])
        return as_working_image(image, in_range=self.in_range_)
