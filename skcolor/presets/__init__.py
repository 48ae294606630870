"""Complete pipelines, from images to labels.

Each is an ordinary `Pipeline` that accepts binary, multiclass and multilabel targets. Its first
step, "shrink", reduces large photographs to 640 × 480 pixels. Its second, "rescale", fits the range
of images that have more than 8 bits.
"""

from skcolor.presets._auto import make_auto_classifier
from skcolor.presets._classical import (
    make_color_emd_classifier,
    make_fisher_classifier,
    make_region_boost_classifier,
)
from skcolor.presets._pretrained import make_pretrained_classifier

__all__ = [
    "make_auto_classifier",
    "make_color_emd_classifier",
    "make_fisher_classifier",
    "make_pretrained_classifier",
    "make_region_boost_classifier",
]
