"""The names that the command line accepts."""

PRESETS = {
    "auto": "make_auto_classifier",
    "color-emd": "make_color_emd_classifier",
    "fisher": "make_fisher_classifier",
    "region-boost": "make_region_boost_classifier",
}
DETECTORS = [
    "HarrisLaplace",
    "ColorHarrisLaplace",
    "HarrisAffine",
    "DifferenceOfGaussians",
    "DenseSampler",
    "SimilarityMeasureSegmenter",
    "MeanShiftSegmenter",
]
DESCRIPTORS = [
    "SIFT",
    "OpponentSIFT",
    "WSIFT",
    "RGSIFT",
    "RGBSIFT",
    "HSVSIFT",
    "HueSIFT",
    "ColorGrid",
    "ColorHistogram",
    "ColorMoments",
    "MomentInvariants",
    "TextureMoments",
    "RegionStructure",
]
