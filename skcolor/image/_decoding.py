"""Decoding a file or its bytes, with the library that reads its format at full depth."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from PIL import Image

from skcolor._utils import get_image_name
from skcolor.image._arrays import DecodedImage, check_size
from skcolor.image._jpeg import decode_jpeg
from skcolor.image._metadata import convert_to_srgb
from skcolor.image._pillow import convert_pillow_image, has_deep_mode
from skcolor.image._png import decode_png
from skcolor.image._tiff import decode_tiff, is_8_bit_tiff

_HEADER_LENGTH = 4096
_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n\x1a\n.{16}(?P<depth>.)",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "heif": rb".{4}ftyp(he[iv][cxms]|m[is]f1.{4}(.{4}){0,6}?he[iv][cx])",
    # Pillow reduces color to 8 bits in the next two.
    "deep_jpeg2000": rb"(\0\0\0\x0cjP  .*?)?\xff\x4f\xff\x51.{38}(?P<depth>[\x08-\x0f])",
    "deep_ppm": rb"P6(?:(?:\s|#[^\n]*\n)++\d++){2}(?:\s|#[^\n]*\n)++(?!255\s)(?P<maximum>\d{3,})\s",
}


def _match_signature(file: IO[bytes]) -> tuple[str, Any]:
    """Return the name of the format and the match of its signature. The suffix is irrelevant."""
    header = file.read(_HEADER_LENGTH)
    file.seek(0)
    for format_name, signature in _SIGNATURES.items():
        match = re.match(signature, header, re.DOTALL)
        if match and int(match.groupdict().get("maximum", 256)) > 255:
            return format_name, match
    return "other", None


def _open_heif(file: IO[bytes]) -> Any:
    try:
        import pillow_heif
    except ImportError as error:
        raise ValueError("HEIC needs pillow-heif: pip install 'skcolor[heic]'") from error
    return pillow_heif.open_heif(file, convert_hdr_to_8bit=False)


def _decode_heif(file: IO[bytes], max_pixels: int | None) -> DecodedImage:
    heif = _open_heif(file)  # libheif applies the orientation.
    check_size(heif.size[0], heif.size[1], max_pixels)
    samples = np.array(heif)[:, : heif.size[0]]
    image = DecodedImage.from_samples(samples, heif.has_alpha)
    return convert_to_srgb(image, heif.info.get("icc_profile"))


def _expand_to_16_bits(samples: np.ndarray, maximum: int) -> np.ndarray:
    return np.rint(samples.clip(0, maximum) * np.float32(65535 / maximum)).astype(np.uint16)


def _decode_deep_jpeg2000(file: IO[bytes], max_pixels: int | None) -> DecodedImage:
    import imagecodecs

    bit_count = ord(_match_signature(file)[1]["depth"]) + 1
    header = Image.open(file)
    check_size(*header.size, max_pixels)
    file.seek(0)
    samples = imagecodecs.jpeg2k_decode(file.read()) << (16 - bit_count)
    return DecodedImage.from_samples(samples, header.has_transparency_data)


def _decode_deep_ppm(file: IO[bytes], max_pixels: int | None) -> DecodedImage:
    match = _match_signature(file)[1]
    width, height = Image.open(file).size
    check_size(width, height, max_pixels)
    file.seek(match.end())
    samples = np.frombuffer(file.read(), ">u2", height * width * 3).reshape(height, width, 3)
    return DecodedImage.from_samples(_expand_to_16_bits(samples, int(match["maximum"])))


def _decode_with_pillow(file: IO[bytes], max_pixels: int | None) -> DecodedImage:
    return convert_pillow_image(Image.open(file), max_pixels)


_DECODERS: dict[str, Callable[[IO[bytes], int | None], DecodedImage]] = {
    "jpeg": decode_jpeg,
    "png": decode_png,
    "tiff": decode_tiff,
    "heif": _decode_heif,
    "deep_jpeg2000": _decode_deep_jpeg2000,
    "deep_ppm": _decode_deep_ppm,
    "other": _decode_with_pillow,
}


@contextmanager
def _open_encoded(encoded: Any) -> Iterator[IO[bytes]]:
    """Open a path or bytes, and name it in any decoding error."""
    try:
        with io.BytesIO(encoded) if isinstance(encoded, bytes) else open(encoded, "rb") as file:
            yield file
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # Decoders raise many types on corrupt files.
        error_type = OSError if isinstance(error, OSError | SyntaxError) else ValueError
        name = get_image_name(encoded) or f"of {len(encoded)} bytes"
        is_unidentified = isinstance(error, Image.UnidentifiedImageError)
        reason = "cannot identify its format" if is_unidentified else error
        raise error_type(f"Cannot read the image {name}: {reason}") from error


def decode(encoded: str | os.PathLike[str] | bytes, max_pixels: int | None) -> DecodedImage:
    """Return the first image in a file or in its bytes. `max_pixels` lets a JPEG be reduced."""
    with _open_encoded(encoded) as file:
        return _DECODERS[_match_signature(file)[0]](file, max_pixels)


def has_8_bit_header(encoded: str | os.PathLike[str] | bytes) -> bool:
    """Return whether `decode` returns uint8, without decoding any pixel."""
    with _open_encoded(encoded) as file:
        match _match_signature(file):
            case "jpeg", _:
                return True
            case "png", signature:
                return ord(signature["depth"]) <= 8
            case "tiff", _:
                return is_8_bit_tiff(file)
            case "heif", _:
                return _open_heif(file).info["bit_depth"] == 8
            case "other", _:
                return not has_deep_mode(Image.open(file))
        return False
