"""Stages from images to segmentations."""

from skcolor.segment._function import FunctionSegmenter
from skcolor.segment._mean_shift import MeanShiftSegmenter
from skcolor.segment._similarity import SimilarityMeasureSegmenter

__all__ = ["FunctionSegmenter", "MeanShiftSegmenter", "SimilarityMeasureSegmenter"]
