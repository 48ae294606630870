"""Decoding PNG with libpng, and its metadata with Pillow."""

import contextlib
import io
import logging
import struct
from typing import IO

from PIL import Image
from PIL.PngImagePlugin import PngStream

from skcolor.image._arrays import DecodedImage, check_size
from skcolor.image._metadata import apply_orientation, convert_to_srgb, read_orientation

_SIGNATURE_LENGTH = 8
_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}
_METADATA_CHUNKS = {b"iCCP", b"eXIf", b"tEXt", b"zTXt", b"iTXt"}

# libpng logs this for every interlaced file, and decodes it correctly.
logging.getLogger("imagecodecs").addFilter(lambda record: "Interlace" not in record.getMessage())


def _split_metadata(content: bytes) -> tuple[bytes, Image.Image]:
    """Return the file without its metadata, and an empty image whose `info` is that metadata."""
    file = io.BytesIO(content)
    parser, offset = PngStream(file), _SIGNATURE_LENGTH
    chunks = [memoryview(content)[:offset]]
    while offset + 8 <= len(content):
        length, chunk_type = struct.unpack_from(">I4s", content, offset)
        if chunk_type in _PIXEL_CHUNKS:
            chunks.append(memoryview(content)[offset : offset + 12 + length])
        elif chunk_type in _METADATA_CHUNKS:
            with contextlib.suppress(Exception):  # A malformed or oversized chunk is skipped.
                parser.call(chunk_type, file.seek(offset + 8), length)
        offset += 12 + length
    metadata = Image.new("1", (0, 0))
    metadata.info = parser.im_info
    return b"".join(chunks), metadata


def decode_png(file: IO[bytes], max_pixels: int | None) -> DecodedImage:
    import imagecodecs

    content, metadata = _split_metadata(file.read())
    width, height = struct.unpack_from(">II", content, _SIGNATURE_LENGTH + 8)
    check_size(width, height, max_pixels)
    samples = imagecodecs.png_decode(content)
    image = DecodedImage.from_samples(samples, has_alpha=samples.shape[2:] in ((2,), (4,)))
    image = convert_to_srgb(image, metadata.info.get("icc_profile"))
    return apply_orientation(image, read_orientation(metadata))
