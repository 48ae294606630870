"""Classifiers that combine several learners."""

from skcolor.ensemble._base import BaseOneVsRestClassifier
from skcolor.ensemble._calibration import DEFAULT_SCALE
from skcolor.ensemble._channel_selection import ChannelSelectionSVC
from skcolor.ensemble._region_boost import RegionBoostClassifier
from skcolor.ensemble._ridge import OneVsRestRidge
from skcolor.ensemble._stacking import BaseStackedClassifier
from skcolor.ensemble._svm import OneVsRestSVC

__all__ = [
    "DEFAULT_SCALE",
    "BaseOneVsRestClassifier",
    "BaseStackedClassifier",
    "ChannelSelectionSVC",
    "OneVsRestRidge",
    "OneVsRestSVC",
    "RegionBoostClassifier",
]
