"""Decoding JPEG with Pillow, which can reduce an image as it decodes it."""

import io
import re
import threading
from typing import IO

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from skcolor.image._arrays import MAX_PIXELS, DecodedImage, check_size
from skcolor.image._pillow import convert_pillow_image

_END_MARKER, _PROGRESSIVE_MARKER, _SCAN_MARKER = b"\xff\xd9", b"\xff\xc2", b"\xff\xda"
# The segments that Pillow parses without checking their length: JFIF, ICC, Photoshop and Adobe.
_MIN_SEGMENT_LENGTHS = {0xE0: 16, 0xE2: 17, 0xED: 1 << 16, 0xEE: 14}
# Two bit patterns, because one may decode as "no change". A stuffed 0xFF is not a marker.
_FILLERS = bytes(index * 151 % 255 for index in range(4096)), b"\xff\0\x55" * 1024
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_pillow_limit_lock = threading.Lock()


def _scan_header(content: bytes) -> tuple[bytes, int, int]:
    """Return `content` without the metadata that Pillow cannot parse, its width and its height."""
    segments, offset, width, height = [content[:2]], 2, 1, 1
    while re.match(rb"\xff[\xc0-\xcf\xdb-\xfe]", content[offset : offset + 2]):
        marker, length = content[offset + 1], int.from_bytes(content[offset + 2 : offset + 4])
        segment = content[offset : offset + 2 + length]
        if marker in _FRAME_MARKERS and len(segment) > 9:
            height, width = int.from_bytes(segment[5:7]), int.from_bytes(segment[7:9])
        if length >= _MIN_SEGMENT_LENGTHS.get(marker, 0):
            segments.append(segment)
        offset += 2 + length
    return b"".join([*segments, content[offset:]]), width, height


def _open_jpeg(content: bytes, is_large: bool) -> JpegImageFile:
    """Parse the header. Unlike `Image.open`, this ignores the index of embedded previews."""
    if not is_large:
        return JpegImageFile(io.BytesIO(content))
    with _pillow_limit_lock:  # Pillow's size limit is a global, and is lower than `check_size`'s.
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return JpegImageFile(io.BytesIO(content))
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _has_all_scans(content: bytes, band_count: int) -> bool:
    """Return whether the scans of a progressive JPEG reach the last bit of every coefficient."""
    coefficient_count = 0
    for scan in content[content.rfind(_PROGRESSIVE_MARKER) :].split(_SCAN_MARKER)[1:]:
        header = scan[: int.from_bytes(scan[:2])].ljust(6, b"\0")
        first_index, last_index, bit_positions = header[-3:]
        if bit_positions & 0xF == 0:
            coefficient_count += header[2] * (last_index - first_index + 1)
    return coefficient_count >= 64 * band_count


def _is_complete(content: bytes, is_large: bool) -> bool:
    """Return whether `content` lacks only its end marker: appended data then changes no pixel."""
    terminated = _open_jpeg(content + _END_MARKER, is_large)
    if terminated.info.get("progressive") and not _has_all_scans(content, terminated.layers):
        return False
    return all(
        terminated.tobytes() == _open_jpeg(content + filler + _END_MARKER, is_large).tobytes()
        for filler in _FILLERS
    )


def decode_jpeg(file: IO[bytes], max_pixels: int | None) -> DecodedImage:
    content, width, height = _scan_header(file.read())
    check_size(width, height, max_pixels)
    is_large = width * height > MAX_PIXELS
    image = _open_jpeg(content, is_large)
    try:
        return convert_pillow_image(image, max_pixels, allow_draft=True)
    except OSError:  # Pillow reports a missing end marker as truncation.
        content = content.removesuffix(b"\xff")
        if not _is_complete(content, is_large):
            raise
    image = _open_jpeg(content + _END_MARKER, is_large)
    return convert_pillow_image(image, max_pixels, allow_draft=True)
