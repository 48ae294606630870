"""Decoding, pixel checks, color spaces and scale space."""

from skcolor.image._arrays import check_band_indices
from skcolor.image._blur import blur_planes
from skcolor.image._color import (
    COLOR_SPACES,
    OPPONENT,
    check_rgb_planes,
    compute_hue_and_chroma,
    convert_color_space,
    convert_to_unit_range,
    mix_channels,
)
from skcolor.image._containers import (
    convert_to_array,
    get_masked_image_paths,
    get_unmasked_image,
    is_container,
    is_image,
)
from skcolor.image._coordinates import map_to_original_image, map_to_working_image
from skcolor.image._intensity import MIN_STANDARD_SPANS
from skcolor.image._patches import iter_pyramid_levels, split_channel_groups, warp_patch
from skcolor.image._pixels import (
    as_working_image,
    get_region_image,
    hash_region_of_interest,
    make_thumbnail,
    read_band_count,
    read_box,
    read_dtype,
    read_float_pixels,
    read_image,
    read_image_size,
    read_mask,
    read_original_size,
    read_planes,
    read_region_planes,
    read_value_range,
)
from skcolor.image._regions import find_inside_points, restrict_labels, restrict_result
from skcolor.image._scale_space import (
    CAMERA_BLUR,
    DOWNSAMPLING_SIGMA,
    ScaleSpace,
    compute_gradient,
    compute_incremental_sigma,
)
from skcolor.image._source import ImageSource, SourceHandle, SourcePath

__all__ = [
    "CAMERA_BLUR",
    "COLOR_SPACES",
    "DOWNSAMPLING_SIGMA",
    "MIN_STANDARD_SPANS",
    "OPPONENT",
    "ImageSource",
    "ScaleSpace",
    "SourceHandle",
    "SourcePath",
    "as_working_image",
    "blur_planes",
    "check_band_indices",
    "check_rgb_planes",
    "compute_gradient",
    "compute_hue_and_chroma",
    "compute_incremental_sigma",
    "convert_color_space",
    "convert_to_array",
    "convert_to_unit_range",
    "find_inside_points",
    "get_masked_image_paths",
    "get_region_image",
    "get_unmasked_image",
    "hash_region_of_interest",
    "is_container",
    "is_image",
    "iter_pyramid_levels",
    "make_thumbnail",
    "map_to_original_image",
    "map_to_working_image",
    "mix_channels",
    "read_band_count",
    "read_box",
    "read_dtype",
    "read_float_pixels",
    "read_image",
    "read_image_size",
    "read_mask",
    "read_original_size",
    "read_planes",
    "read_region_planes",
    "read_value_range",
    "restrict_labels",
    "restrict_result",
    "split_channel_groups",
    "warp_patch",
]
