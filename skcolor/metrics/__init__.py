"""Metrics for rankings and for keypoint detectors."""

from skcolor.metrics._ranking import (
    roc_equal_error_rate,
    roc_equal_error_scorer,
    voc_average_precision,
    voc_average_precision_scorer,
)
from skcolor.metrics._repeatability import repeatability

__all__ = [
    "repeatability",
    "roc_equal_error_rate",
    "roc_equal_error_scorer",
    "voc_average_precision",
    "voc_average_precision_scorer",
]
