"""Loaders of labeled images."""

from skcolor.datasets._directory import list_images, load_image_folder
from skcolor.datasets._duplicates import find_duplicates
from skcolor.datasets._manifest import load_image_manifest
from skcolor.datasets._sample import load_sample_categories
from skcolor.datasets._validation import find_unreadable_images
from skcolor.datasets._voc import fetch_voc2007, load_voc2007

__all__ = [
    "fetch_voc2007",
    "find_duplicates",
    "find_unreadable_images",
    "list_images",
    "load_image_folder",
    "load_image_manifest",
    "load_sample_categories",
    "load_voc2007",
]
