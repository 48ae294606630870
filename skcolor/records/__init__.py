"""The immutable records that stages exchange. Their constructors validate them."""

from skcolor.records._descriptors import (
    Descriptors,
    DescriptorSets,
    Signature,
    as_descriptors,
    get_source_image,
)
from skcolor.records._images import Box, MaskedImage, WorkingImage, check_bands, check_in_range
from skcolor.records._record import RECORD_TYPES, Record, make_input_type_error
from skcolor.records._regions import (
    NO_SEGMENT,
    REGION_RADIUS,
    Keypoints,
    Regions,
    Segmentation,
    as_keypoints,
    as_regions,
)

__all__ = [
    "NO_SEGMENT",
    "RECORD_TYPES",
    "REGION_RADIUS",
    "Box",
    "DescriptorSets",
    "Descriptors",
    "Keypoints",
    "MaskedImage",
    "Record",
    "Regions",
    "Segmentation",
    "Signature",
    "WorkingImage",
    "as_descriptors",
    "as_keypoints",
    "as_regions",
    "check_bands",
    "check_in_range",
    "get_source_image",
    "make_input_type_error",
]
