"""The objects that hold one image, and the hash of their content."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from skcolor._cache import hash_file, hash_value
from skcolor._utils import LazyImage, as_rereadable, is_path, is_stream
from skcolor.image._arrays import check_size
from skcolor.image._pillow import convert_pillow_image
from skcolor.records import MaskedImage

_BYTES_TYPES = bytes, bytearray, memoryview
MASKED_TYPES = MaskedImage, np.ma.MaskedArray


def _is_plain_image(value: Any) -> bool:
    if is_path(value) or isinstance(value, (*_BYTES_TYPES, Image.Image, LazyImage, MaskedImage)):
        return True
    is_array = hasattr(value, "__array__") and not isinstance(value, np.generic)
    return is_array or is_stream(value) or hasattr(value, "read_bytes")


def _get_inner_image(value: Any) -> Any:
    """Return the image in a Hugging Face dict, a row of a dataset or an (image, label) pair."""
    if isinstance(value, Mapping):
        keys = ("bytes", "path") if "bytes" in value else ("image", "img")
        return next((value[key] for key in keys if value.get(key) is not None), None)
    if isinstance(value, tuple) and len(value) == 2:
        is_mask = isinstance(value[1], Image.Image) or getattr(value[1], "ndim", 0) > 1
        return None if is_mask else value[0]
    return None


def is_image(value: Any) -> bool:
    """Return whether `value` has one of the types that hold an image."""
    return value is not None and (_is_plain_image(value) or is_image(_get_inner_image(value)))


def is_container(value: Any) -> bool:
    """Return whether `value` holds an image that must be loaded or decoded, and is not a path."""
    is_direct = is_path(value) or isinstance(value, Image.Image) or hasattr(value, "__array__")
    return isinstance(value, MASKED_TYPES) or (not is_direct and is_image(value))


def unwrap_image(image: Any) -> Any:
    """Return the path, bytes, array, Pillow image or one of `MASKED_TYPES` that `image` holds."""
    image = as_rereadable(image)
    if isinstance(image, LazyImage):
        return unwrap_image(image.load())
    if is_path(image) or isinstance(image, (bytes, Image.Image, *MASKED_TYPES)):
        return image
    if isinstance(image, _BYTES_TYPES):
        return bytes(image)
    if hasattr(image, "__array__"):
        return np.asarray(image)
    if not is_image(image):
        raise TypeError(
            "Expected an image (a path, an array, a Pillow image, bytes or a file object), "
            f"got {type(image).__name__}."
        )
    return unwrap_image(_get_inner_image(image))


def get_unmasked_image(image: Any) -> Any:
    """Return the whole image of a `MaskedImage`, and any other `image` as given."""
    return image.image if isinstance(image, MaskedImage) else image


def get_masked_image_paths(image: Any) -> list[str]:
    """Return the paths of the image and mask files of a `MaskedImage`, and none for other types."""
    parts = (image.image, image.mask) if isinstance(image, MaskedImage) else ()
    return [os.fspath(part) for part in parts if is_path(part)]


def convert_to_array(image: Image.Image) -> np.ndarray:
    """Return an array that stages read as they read `image`."""
    return convert_pillow_image(image, max_pixels=1).composite_on_white()


def _as_hashable(value: Any) -> Any:
    value = as_rereadable(value)
    if isinstance(value, Image.Image):
        return "Pillow", convert_to_array(value)
    if isinstance(value, _BYTES_TYPES):
        return "bytes", np.frombuffer(bytes(value), np.uint8)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, LazyImage):
        return _as_hashable(value.load())
    if isinstance(value, MaskedImage):
        parts = value.image, value.mask
        digests = [hash_file(part) if is_path(part) else hash_sample(part) for part in parts]
        # `hash_value` returns None for a type, so an unhashable part makes the whole unhashable.
        return MaskedImage if None in digests else ("MaskedImage", digests, value.box)
    if isinstance(value, Mapping):
        return {key: _as_hashable(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_as_hashable, value))
    if not hasattr(value, "__array__") or isinstance(value, np.ma.MaskedArray):
        return value
    array = np.asarray(value)  # joblib passes a large array to a worker as a memmap.
    if array.ndim > 1 and 0 in array.strides and array.size:  # Hashing would expand a broadcast.
        check_size(array.shape[1], array.shape[0], max_pixels=1)
    return array


def hash_sample(sample: Any) -> bytes | None:
    """Return a hash of `sample`, and of the file to which it refers. None means unhashable."""
    inner_image = sample
    while inner_image is not None and not _is_plain_image(inner_image):
        inner_image = _get_inner_image(inner_image)
    if not is_path(inner_image):
        return hash_value(_as_hashable(sample))
    file_digest = hash_file(inner_image) if os.path.isfile(inner_image) else None
    return hash_value((_as_hashable(sample), file_digest))
