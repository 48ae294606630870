"""Stages from images to keypoints."""

from skcolor.detect._affine import HarrisAffine
from skcolor.detect._dense import DenseSampler
from skcolor.detect._dog import DifferenceOfGaussians
from skcolor.detect._harris import ColorHarrisLaplace, HarrisLaplace

__all__ = [
    "ColorHarrisLaplace",
    "DenseSampler",
    "DifferenceOfGaussians",
    "HarrisAffine",
    "HarrisLaplace",
]
