"""Plots of regions, signatures, kernels and results. They require matplotlib.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("skcolor.plot needs matplotlib: pip install matplotlib") from error

from skcolor.plot._evidence import plot_evidence_map
from skcolor.plot._regions import (
    plot_boosted_image,
    plot_fired_regions,
    plot_keypoints,
    plot_segments,
)
from skcolor.plot._results import plot_average_precision, plot_kernel, plot_ranking
from skcolor.plot._signatures import plot_emd_flow, plot_signature

__all__ = [
    "plot_average_precision",
    "plot_boosted_image",
    "plot_emd_flow",
    "plot_evidence_map",
    "plot_fired_regions",
    "plot_kernel",
    "plot_keypoints",
    "plot_ranking",
    "plot_segments",
    "plot_signature",
]
