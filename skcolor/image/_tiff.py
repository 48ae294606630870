"""Decoding TIFF with tifffile, which returns the stored samples and leaves the tags to apply."""

import contextlib
import math
import os
import struct
from dataclasses import replace
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from skcolor._utils import check_memory
from skcolor.image._arrays import DecodedImage, as_band_array, check_size, get_standard_maximum
from skcolor.image._metadata import apply_orientation, convert_to_srgb
from skcolor.image._pillow import convert_pillow_image

_BYTE_ORDERS: dict[str, Any] = {"<": "little", ">": "big"}
_COLOR_SAMPLE_COUNTS = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.SEPARATED: 4}
_PILLOW_PHOTOMETRICS = PHOTOMETRIC.PALETTE, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB


def _open_tiff(file: IO[bytes]) -> Any:
    # The other files of an OME data set are not part of the content hash.
    return tifffile.TiffFile(file, name="image.tif", _multifile=False)


def is_8_bit_tiff(file: IO[bytes]) -> bool:
    with _open_tiff(file) as tiff:
        return tiff.pages.first.dtype in (np.uint8, np.bool_)


def _is_stack_truncated(tiff: Any) -> bool:
    """Return whether the next page and a tag, such as the OME description, are past the end."""
    file, layout, page = tiff.filehandle, tiff.tiff, tiff.pages.first
    file.seek(page.offset)
    (tag_count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    file.seek(tag_count * layout.tagsize, os.SEEK_CUR)
    next_offset = int.from_bytes(file.read(layout.offsetsize), _BYTE_ORDERS[tiff.byteorder])
    return len(page.tags) < tag_count and next_offset >= file.size


def _get_page(series: Any, index: int) -> Any:
    if not series.is_truncated:
        return series[index]
    # ImageJ stores the planes of a large stack one after another, and only the first page's tags.
    page = series.keyframe
    offsets, byte_counts = (series.dataoffset + index * page.nbytes,), (page.nbytes,)
    return tifffile.TiffFrame(
        page.parent, index, keyframe=page, dataoffsets=offsets, databytecounts=byte_counts
    )


def _find_channel_pages(tiff: Any) -> tuple[list[Any], bool]:
    """Return the pages of the first image, and whether they are its rows and not its channels."""
    first_page = tiff.pages.first
    try:
        series = tiff.series[0]
    except Exception:  # The description of the stack is malformed.
        return [first_page], False
    stack_shape = series.shape[: series.ndim - first_page.ndim]
    stack_axes = series.axes[: len(stack_shape)]
    if "C" in stack_axes:
        indices = np.arange(math.prod(stack_shape)).reshape(stack_shape)
        selection = tuple(slice(None) if axis == "C" else 0 for axis in stack_axes)
        return [_get_page(series, index) for index in indices[selection].tolist()], False
    channel_count = (tiff.imagej_metadata or {}).get("channels")
    lacks_channels = isinstance(channel_count, int) and channel_count > first_page.samplesperpixel
    if lacks_channels or _is_stack_truncated(tiff):
        raise ValueError("the file is truncated: it has fewer pages than it declares")
    # By default, tifffile.imwrite stores an array of shape (height, width, 5) as one page per row.
    if (
        stack_shape
        and series.axes in ("QYX", "YXC", "YXS")
        and series.shape[2] < min(series.shape[:2])
    ):
        return list(series), True
    return [first_page], False


def _read_page(page: Any, file_size: int) -> np.ndarray:
    """Return the samples of `page`, in shape (height, width, n_samples)."""
    if page is None or (
        page.keyframe.compression != COMPRESSION.NONE
        and max(map(sum, zip(page.dataoffsets, page.databytecounts))) > file_size
    ):
        raise ValueError("the file is truncated")
    samples = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # The first slice of a volume.
    return samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, -1)


def _apply_sample_tags(samples: np.ndarray, page: Any) -> DecodedImage:
    """Apply BitsPerSample, ExtraSamples and MinIsWhite."""
    bit_count, white = page.bitspersample, get_standard_maximum(samples.dtype)
    if white in (255, 65535) and isinstance(bit_count, int) and 1 < bit_count < white.bit_length():
        samples = np.rint(samples * np.float32(white / (2**bit_count - 1))).astype(samples.dtype)
    first_extra_index = max(samples.shape[2] - len(page.extrasamples), 1)
    alpha_types = {
        index: sample_type
        for index, sample_type in enumerate(page.extrasamples, first_extra_index)
        if sample_type in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
        and index < samples.shape[2]
    }
    alpha_index = min(alpha_types, default=None)
    if alpha_index is not None:
        samples = np.dstack([np.delete(samples, alpha_index, axis=2), samples[..., alpha_index]])
    image = DecodedImage.from_samples(samples, alpha_index is not None)
    pixels, opacity = image.pixels, image.compute_opacity()
    if opacity is not None and EXTRASAMPLE.ASSOCALPHA in alpha_types.values():
        pixels = pixels / np.where(opacity > 0, opacity, 1)
        if samples.dtype.kind != "f":
            pixels = np.rint(pixels).clip(None, np.iinfo(samples.dtype).max).astype(samples.dtype)
    if page.photometric == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in page.tags:
        pixels = 1 - pixels if pixels.dtype.kind == "f" else ~pixels
    return replace(image, pixels=pixels)


def decode_tiff(file: IO[bytes], max_pixels: int | None) -> DecodedImage:
    with _open_tiff(file) as tiff:
        page = tiff.pages.first
        check_size(page.imagewidth, page.imagelength, max_pixels)
        pages, are_rows = _find_channel_pages(tiff)
        # tifffile does not convert these color models.
        needs_pillow = page.photometric in _PILLOW_PHOTOMETRICS or page.dtype == np.bool_
        if needs_pillow and len(pages) == 1 and page.dtype.itemsize == 1:
            return convert_pillow_image(Image.open(file, formats=["TIFF"]), max_pixels)
        if page.photometric in _PILLOW_PHOTOMETRICS[1:]:
            raise ValueError(f"{page.photometric.name} is supported at 8 bits only. Save it as RGB")
        check_memory(2 * page.nbytes * len(pages), "The image", "Split it into tiles.")
        arrays = [_read_page(item, tiff.filehandle.size) for item in pages]
        if are_rows:
            return DecodedImage.from_samples(np.stack(arrays)[..., 0])
        if len(arrays) == 1 and page.photometric == PHOTOMETRIC.PALETTE:
            arrays = [page.colormap.T[arrays[0][..., 0]]]
        image = _apply_sample_tags(
            as_band_array(arrays[0] if len(arrays) == 1 else np.dstack(arrays)), page
        )
        if image.pixels.shape[2] == _COLOR_SAMPLE_COUNTS.get(page.photometric, 1):
            is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED
            image = convert_to_srgb(image, page.tags.valueof("InterColorProfile"), is_cmyk)
        with contextlib.suppress(TypeError, ValueError):
            image = replace(image, no_data_value=float(page.tags.valueof("GDAL_NODATA")))
        image = replace(image, has_extra_sample=len(pages) == 1 and image.pixels.shape[2] == 4)
        return apply_orientation(image, page.tags.valueof("Orientation"))
