"""Converting any image to the planes that stages process."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from skcolor._cache import hash_value
from skcolor._utils import freeze_array, is_path
from skcolor.image._arrays import (
    MAX_PIXELS,
    DecodedImage,
    Size,
    compute_reduced_size,
    get_standard_maximum,
    interpret_array,
    is_in_standard_range,
)
from skcolor.image._color import check_rgb_planes, convert_color_space
from skcolor.image._containers import (
    MASKED_TYPES,
    get_unmasked_image,
    is_container,
    is_image,
    unwrap_image,
)
from skcolor.image._decoding import decode, has_8_bit_header
from skcolor.image._intensity import (
    check_standard_range,
    fill_stored_pixels,
    fill_unit_plane,
    measure_range,
    rescale_band,
)
from skcolor.image._masking import check_cropped_size, load_region_of_interest, resize_mask
from skcolor.image._pillow import convert_pillow_image, has_deep_mode
from skcolor.image._source import ImageSource, SourceHandle, SourcePath
from skcolor.records import Box, MaskedImage, Regions, Segmentation, WorkingImage


def as_working_image(image: Any, /, **changes: Any) -> WorkingImage:
    """Return `image` as a `WorkingImage` with `changes` to its fields. They are not nested."""
    if isinstance(image, WorkingImage):
        working_image = WorkingImage(**image._get_fields() | changes)
        working_image._set_fields(_source=image._source)
        return working_image
    if not (is_image(image) or isinstance(image, SourceHandle)):
        unwrap_image(image)  # Raises TypeError.
    return WorkingImage(image, changes.pop("max_pixels", None), **changes)


def _bind_source(image: Any, source: ImageSource | None) -> Any:
    """Return `image` such that reading it gives the pixels that `source` identifies, or raises."""
    if isinstance(image, WorkingImage):
        source = image._source or source
        working_image = as_working_image(image, image=_bind_source(image.image, source))
        working_image._set_fields(_source=source)
        return working_image
    if source is None or image is not source.image:
        return image
    # A new source does not retain the decoded pixels in a record that outlives this read.
    stage_input = ImageSource(image, source.path, source.digest).get_stage_input()
    if stage_input is image and not source.is_in_scope:  # The evaluator verifies after each step.
        source.verify()
    return stage_input


def _get_content(image: Any) -> tuple[Any, ImageSource | None]:
    """Return the result of `unwrap_image`, and the source that decodes it."""
    if isinstance(image, SourcePath):
        return image, image.source
    if isinstance(image, SourceHandle):
        return image.source.load_content(), image.source
    return unwrap_image(image), None


def _load_image(working_image: WorkingImage) -> DecodedImage:
    """Return the selected bands, before they are rescaled and resized. Do not modify them."""
    image, max_pixels = working_image.image, working_image.max_pixels
    image, bands = _bind_source(image, working_image._source), working_image.bands
    if isinstance(image, WorkingImage):
        decoded = DecodedImage.from_samples(_interleave(read_band_planes(image)))
        return replace(decoded, mask=read_mask(image)).select_bands(bands)
    content, source = _get_content(image)
    if isinstance(content, MASKED_TYPES):
        load = functools.partial(load_region_of_interest, content, bands)
        key = "region", None if bands is None else bands.tobytes()
        decoded = load() if source is None else source.get_or_compute(key, load)
        return check_cropped_size(decoded, max_pixels)
    if isinstance(content, np.ndarray):
        decoded = interpret_array(content, max_pixels, has_bands=bands is not None)
    elif isinstance(content, Image.Image):
        decoded = convert_pillow_image(content, max_pixels)
    else:
        decoded = decode(content, max_pixels) if source is None else source.decode(max_pixels)
    return decoded.select_bands(bands)


def _iter_unit_planes(image: DecodedImage, in_range: np.ndarray | None) -> Iterator[np.ndarray]:
    if in_range is not None:
        return (rescale_band(image, index, in_range) for index in range(image.pixels.shape[2]))
    pixels = check_standard_range(image)
    white = np.float32(get_standard_maximum(pixels.dtype))
    bands = np.moveaxis(pixels, -1, 0)
    return (np.divide(band, white, dtype=np.float32, order="C") for band in bands)


def _convert_to_planes(image: DecodedImage, size: Size, in_range: np.ndarray | None) -> np.ndarray:
    """Return planes of the given size. A gray image gives three equal planes."""
    band_count = image.pixels.shape[2]
    planes = np.empty((3 if band_count == 1 else band_count, size[1], size[0]), np.float32)
    has_final_size = image.pixels.shape[:2] == planes.shape[1:]
    if in_range is None and image.mask is None and has_final_size:  # Without temporary arrays.
        pixels = check_standard_range(image)
        white = np.float32(get_standard_maximum(pixels.dtype))
        for plane, band in zip(planes, np.moveaxis(pixels, -1, 0)):
            np.divide(band, white, out=plane, dtype=np.float32)
    else:
        for plane, band in zip(planes, _iter_unit_planes(image, in_range)):
            filled_band = fill_unit_plane(band, image.mask)
            resized = Image.fromarray(filled_band).resize(size, Image.Resampling.BICUBIC)
            np.asarray(resized).clip(0, 1, out=plane)
    if band_count == 1:
        planes[1:] = planes[0]
    return planes


def _get_scope_source(working_image: WorkingImage) -> ImageSource | None:
    """Return the source through which the stages that are being evaluated share pixels."""
    image, source = working_image.image, working_image._source
    if isinstance(image, SourcePath | SourceHandle):
        return image.source
    return source if source is not None and source.is_in_scope and image is source.image else None


def read_band_planes(image: Any) -> np.ndarray:
    """Return a new float32 array of shape (n_bands, height, width), with values from 0 to 1.

    A gray image gives three equal planes.
    """
    working_image = as_working_image(image)
    decoded, in_range = _load_image(working_image), working_image.in_range
    size = compute_reduced_size(*decoded.original_size, working_image.max_pixels)
    source = _get_scope_source(working_image)
    is_unchanged = size == decoded.original_size and in_range is None and decoded.mask is None
    if source is None or is_unchanged:
        planes = _convert_to_planes(decoded, size, in_range)
    else:
        options = working_image.bands, in_range
        key = size, *(None if option is None else option.tobytes() for option in options)
        planes = source.get_or_compute(
            key, lambda: _convert_verified(decoded, size, in_range, source)
        ).copy()
    if working_image.grey:
        gray = convert_color_space(planes, "grey")
        planes = planes if len(planes) == 3 else np.empty((3, *gray.shape[1:]), np.float32)
        planes[:] = gray
    return planes


def _convert_verified(
    image: DecodedImage, size: Size, in_range: np.ndarray | None, source: ImageSource
) -> np.ndarray:
    planes = freeze_array(_convert_to_planes(image, size, in_range))
    if source.get_stage_input() is source.image:  # The caller's array was read without a copy.
        source.verify()
    return planes


def _find_masked_content(image: Any) -> Any:
    """Return the one of `MASKED_TYPES` that `image` holds, or None. Nothing is decoded."""
    while isinstance(image, WorkingImage):
        image = image.image
    if isinstance(image, SourceHandle):
        content = image.source.load_content()
    else:
        content = unwrap_image(image) if is_container(image) else None
    return content if isinstance(content, MASKED_TYPES) else None


def read_mask(image: Any) -> np.ndarray | None:
    """Return which pixels of `read_planes` are in the region of interest, or None for all.

    The array is read-only, and has shape (height, width).
    """
    if _find_masked_content(image) is None:
        return None
    working_image = as_working_image(image)
    decoded = _load_image(working_image)
    if decoded.mask is None:
        return None
    size = compute_reduced_size(*decoded.original_size, working_image.max_pixels)
    resize = functools.partial(resize_mask, decoded.mask, size)
    if (source := _get_scope_source(working_image)) is None:
        return resize()
    bands = working_image.bands
    return source.get_or_compute(("mask", size, None if bands is None else bands.tobytes()), resize)


def read_box(image: Any) -> Box | None:
    """Return the box to which `image` is cropped, in pixels of the original image, or None."""
    content = _find_masked_content(image)
    return content.box if isinstance(content, MaskedImage) else None


def hash_region_of_interest(source: ImageSource) -> bytes | None:
    """Return a hash of the pixels in the region of interest, or `source.digest` without one."""
    stage_input = ImageSource(source.image, source.path, source.digest).get_stage_input()
    try:
        if _find_masked_content(stage_input) is None:
            return source.digest
        decoded = _load_image(as_working_image(stage_input, max_pixels=MAX_PIXELS))
    except OSError:  # Saved descriptors remain usable without their files.
        return source.digest
    return hash_value((decoded.pixels, decoded.alpha, decoded.mask))


def read_planes(image: Any) -> np.ndarray:
    """Return a new float32 RGB array of shape (3, height, width), with values from 0 to 1."""
    return check_rgb_planes(read_band_planes(image))


def _interleave(planes: np.ndarray) -> np.ndarray:
    return np.stack(list(planes), axis=-1)


def read_float_pixels(image: Any) -> np.ndarray:
    """Return the values of `read_planes` in shape (height, width, 3)."""
    return _interleave(read_planes(image))


def read_image(path: Any, *, as_float: bool = False) -> np.ndarray:
    """Return the pixels of an image as a viewer shows them.

    EXIF orientation and color profiles are applied, and transparency is composited on white. Of
    several pages or frames, the first is read, with all its channels. A :class:`MaskedImage` is
    cropped to its box, and the outside of its mask, or a NumPy masked array's masked pixels, are
    filled smoothly from the inside.

    Parameters
    ----------
    path : path, ndarray, Pillow image, bytes, file object, MaskedImage or WorkingImage
        Any image that a stage accepts, such as the `image` of a record.
    as_float : bool, default=False
        Whether to return float32 values from 0 to 1, as the built-in stages use them.

    Returns
    -------
    ndarray of shape (height, width, 3) or (height, width, n_bands)
        A new array, which is RGB for a gray or color image. Without `as_float` it has the stored
        dtype and values, including NaN, and a :class:`WorkingImage` gives float32. A TIFF page with
        four samples that are not RGBA, such as RGB and near infrared, gives the first three
        without `as_float`, and all four with it.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import read_image
    >>> read_image(np.array([[0, 255]], np.uint8), as_float=True).tolist()
    [[[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]]]
    """
    if as_float or isinstance(path, WorkingImage):
        return _interleave(read_band_planes(path))
    image = _load_image(as_working_image(path))
    pixels = fill_stored_pixels(image)
    if pixels.shape[2] == 1:
        return pixels.repeat(3, axis=2)
    return (pixels[..., :3] if image.has_extra_sample else pixels).copy()


def make_thumbnail(image: Any, side_length: int) -> Image.Image:
    """Return an RGB preview of any image, which fits in a square of `side_length` pixels."""
    working_image = as_working_image(image)
    max_pixels = min(side_length**2, working_image.max_pixels or side_length**2)
    decoded = _load_image(as_working_image(working_image, max_pixels=max_pixels))
    if decoded.pixels.shape[2] not in (1, 3):
        decoded = decoded.select_bands(np.minimum(range(3), decoded.pixels.shape[2] - 1))
    in_range = working_image.in_range
    if in_range is None and decoded.pixels.dtype != np.uint8:
        low, _, _, high = np.nan_to_num(measure_range(decoded))
        white = get_standard_maximum(decoded.pixels.dtype) or 1
        is_standard = is_in_standard_range(decoded.pixels) and high > white / 4
        # A preview has no training images, so it uses the image's own range.
        in_range = np.array([0, white] if is_standard else [low, high if high > low else low + 1])
    size = compute_reduced_size(*decoded.original_size, max_pixels)
    pixels = _interleave(_convert_to_planes(decoded, size, in_range))
    thumbnail = Image.fromarray(np.rint(255 * pixels).astype(np.uint8))
    thumbnail.thumbnail((side_length, side_length))
    return thumbnail.convert("L").convert("RGB") if working_image.grey else thumbnail


def read_image_size(image: Any) -> Size:
    """Return the width and height of the planes that `read_planes` returns."""
    working_image = as_working_image(image)
    original_size = _load_image(working_image).original_size
    return compute_reduced_size(*original_size, working_image.max_pixels)


def read_original_size(image: Any) -> Size:
    """Return the upright width and height of an image before any box or `Shrink`."""
    working_image = as_working_image(image)
    while isinstance(working_image.image, WorkingImage):
        working_image = _bind_source(working_image.image, working_image._source)
    decoded = _load_image(working_image)
    return decoded.uncropped_size or decoded.original_size


def read_band_count(image: Any) -> int:
    """Return the number of planes that `read_band_planes` returns."""
    working_image = as_working_image(image)
    band_count = 1 if working_image.grey else _load_image(working_image).pixels.shape[2]
    return 3 if band_count == 1 else band_count


def read_dtype(image: Any) -> np.dtype:
    """Return the dtype of the stored pixels. An 8-bit file is not decoded."""
    working_image = as_working_image(image)
    stored_image = working_image.image
    if isinstance(stored_image, np.ndarray):
        return np.dtype(np.uint8) if stored_image.dtype == bool else stored_image.dtype
    if not isinstance(stored_image, WorkingImage):
        content, _ = _get_content(_bind_source(stored_image, working_image._source))
        content = get_unmasked_image(content)
        if isinstance(content, Image.Image) and not has_deep_mode(content):
            return np.dtype(np.uint8)
        if (is_path(content) or isinstance(content, bytes)) and has_8_bit_header(content):
            return np.dtype(np.uint8)
    return _load_image(working_image).pixels.dtype


def read_value_range(image: Any) -> np.ndarray:
    """Return `measure_range` of the stored values of the selected bands."""
    return measure_range(_load_image(as_working_image(image)))


def get_region_image(regions: Regions) -> Any:
    """Return the image of `regions`. Reading it raises an error if its content has changed."""
    if regions.image is None:
        raise ValueError("These regions have no image. Pass image= when you build or read them.")
    return _bind_source(regions.image, regions._source)


def read_region_planes(regions: Regions) -> np.ndarray:
    """Return `read_band_planes` of the image in which `regions` lie."""
    planes = read_band_planes(get_region_image(regions))
    if isinstance(regions, Segmentation) and regions.labels.shape != planes.shape[1:]:
        raise ValueError(
            f"The labels have shape {regions.labels.shape}, but the image has shape "
            f"{planes.shape[1:]}. Segment the same image that is described."
        )
    return planes
