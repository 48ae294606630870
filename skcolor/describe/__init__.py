"""Stages from regions to descriptors."""

from skcolor.describe._color_grid import ColorGrid
from skcolor.describe._histogram import ColorHistogram
from skcolor.describe._invariants import MomentInvariants
from skcolor.describe._moments import ColorMoments, TextureMoments
from skcolor.describe._pose import CanonicalizePose
from skcolor.describe._pretrained import PretrainedDescriptor
from skcolor.describe._selection import SelectDescriptors
from skcolor.describe._sift import HSVSIFT, RGBSIFT, RGSIFT, SIFT, WSIFT, HueSIFT, OpponentSIFT
from skcolor.describe._structure import RegionStructure

__all__ = [
    "HSVSIFT",
    "RGBSIFT",
    "RGSIFT",
    "SIFT",
    "WSIFT",
    "CanonicalizePose",
    "ColorGrid",
    "ColorHistogram",
    "ColorMoments",
    "HueSIFT",
    "MomentInvariants",
    "OpponentSIFT",
    "PretrainedDescriptor",
    "RegionStructure",
    "SelectDescriptors",
    "TextureMoments",
]
