"""Stages from images to images."""

from skcolor.preprocess._bands import SelectBands
from skcolor.preprocess._rescale import RescaleIntensity
from skcolor.preprocess._shrink import Shrink

__all__ = ["RescaleIntensity", "SelectBands", "Shrink"]
