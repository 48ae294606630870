"""The descriptor files of ColorDescriptor (KOEN1, BINDESC1) and of the Oxford detectors."""

import os
import re
import struct
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from skcolor._utils import FilePath, open_atomic
from skcolor.image import map_to_original_image, map_to_working_image
from skcolor.records import REGION_RADIUS, Descriptors, Keypoints, Regions, as_keypoints

FORMATS = ("koen1", "bindesc1", "oxford")
# Magic number, region tag, values per region, n_features, region count, bytes per value.
_BINARY_HEADER = struct.Struct("<8s8s4I")
_BINARY_DTYPES = {1: "u1", 4: "<f4", 8: "<f8"}
_BINARY_TAGS = b"CIRCLE", b""  # ColorDescriptor's Python writer leaves the tag blank by default.
_KOEN_REGION = re.compile(r"<CIRCLE([^>]*)>\s*;")
_HEADER_INTEGER = re.compile(r"\d{1,10}(\.0*)?")
_GEOMETRY_SIZE = 5  # x, y, scale, angle and response, or x, y and a conic's a, b and c.
_MAX_FEATURE_COUNT = 1 << 24
_MAX_CHARACTERS_SHOWN = 60

NumberedLine = tuple[int, str]


def _decode_circles(rows: np.ndarray, image: Any) -> Keypoints:
    """Convert ColorDescriptor's rows, whose coordinates start at 1."""
    angles, responses = (column if column.any() else None for column in rows.T[3:5])
    return Keypoints(image, rows[:, :2] - 1.0, rows[:, 2], responses, angles)


def _encode_circles(keypoints: Keypoints) -> np.ndarray:
    zeros = np.zeros(len(keypoints))
    angles = zeros if keypoints.angle is None else keypoints.angle
    responses = zeros if keypoints.response is None else keypoints.response
    return np.column_stack([keypoints.xy.astype(float) + 1, keypoints.scale, angles, responses])


def _decode_conics(rows: np.ndarray, image: Any) -> Keypoints:
    """Convert Oxford's rows, whose outline is a dx² + 2 b dx dy + c dy² = 1."""
    a, b, c = rows.T[2:5]
    if not ((a > 0) & (a * c > b * b)).all():
        raise ValueError("the region is not an ellipse, which needs a > 0 and a * c > b * b")
    root_determinant = np.sqrt(a * c - b * b)
    # The lower triangular map of determinant 1 from the circle of equal area to the ellipse.
    y_stretch = np.sqrt(root_determinant / c)
    shear = -b / (c * y_stretch)
    shape = np.column_stack([1 / y_stretch, 0 * a, shear, y_stretch]).reshape(-1, 2, 2)
    scale = root_determinant**-0.5 / REGION_RADIUS
    are_circles = (a == c).all() and not b.any()
    return Keypoints(image, rows[:, :2], scale, shape=None if are_circles else shape)


def _encode_conics(keypoints: Keypoints) -> np.ndarray:
    inverse_maps = np.linalg.inv(keypoints.ellipses())
    (a, b), (_, c) = np.einsum("nki,nkj->ijn", inverse_maps, inverse_maps)
    return np.column_stack([keypoints.xy, a, b, c])


def _parse_binary(content: bytes, image: Any) -> Descriptors:
    if len(content) < _BINARY_HEADER.size:
        raise ValueError(f"the header is truncated at byte {len(content)} of {_BINARY_HEADER.size}")
    _, tag, geometry_size, feature_count, count, item_size = _BINARY_HEADER.unpack_from(content)
    if (
        tag.strip(b" \0") not in _BINARY_TAGS
        or geometry_size != _GEOMETRY_SIZE
        or item_size not in _BINARY_DTYPES
        or feature_count > _MAX_FEATURE_COUNT
    ):
        raise ValueError(
            f"expected CIRCLE regions of {_GEOMETRY_SIZE} values of 1, 4 or 8 bytes, got {tag!r} "
            f"regions of {geometry_size} + {feature_count} values of {item_size} bytes"
        )
    expected_size = _BINARY_HEADER.size + count * (geometry_size + feature_count) * item_size
    if len(content) != expected_size:
        raise ValueError(f"the header declares {expected_size} bytes, got {len(content)}")
    numbers = np.frombuffer(content, _BINARY_DTYPES[item_size], offset=_BINARY_HEADER.size)
    geometry, values = np.split(numbers, [count * geometry_size])
    keypoints = _decode_circles(geometry.reshape(count, geometry_size).astype(float), image)
    return Descriptors(values.reshape(count, feature_count), keypoints)


def _format_mismatch(line: str, expected: str) -> str:
    excerpt = repr(line[:_MAX_CHARACTERS_SHOWN]) if line else "the end of the file"
    return f"expected {expected}, got {excerpt}"


def _make_line_error(numbered_line: NumberedLine, expected: str) -> ValueError:
    line_number, line = numbered_line
    return ValueError(f"line {line_number}: {_format_mismatch(line, expected)}")


def _parse_header_integer(numbered_line: NumberedLine, name: str) -> int:
    if not _HEADER_INTEGER.fullmatch(numbered_line[1]):
        raise _make_line_error(numbered_line, f"the {name} of a KOEN1 or Oxford header")
    return int(float(numbered_line[1]))


def _strip_koen_markup(line: str) -> str:
    match = _KOEN_REGION.match(line)
    if not match or len(match[1].split()) != _GEOMETRY_SIZE or line.find(";", match.end(), -1) >= 0:
        raise ValueError(_format_mismatch(line, "'<CIRCLE x y scale angle cornerness>; values;'"))
    return f"{match[1]} {line[match.end() :].removesuffix(';')}"


def _parse_rows(
    lines: list[NumberedLine], feature_count: int, is_koen: bool, image: Any
) -> Descriptors:
    column_count = _GEOMETRY_SIZE + feature_count
    rows = np.empty((0, column_count))
    if lines:
        plain_lines = (_strip_koen_markup(line) if is_koen else line for _, line in lines)
        # With max_rows, the result is allocated once.
        rows = np.loadtxt(plain_lines, comments=None, ndmin=2, max_rows=len(lines))
    if rows.shape[1] != column_count:
        raise ValueError(
            f"expected {_GEOMETRY_SIZE} + {feature_count} numbers, got {rows.shape[1]}"
        )
    keypoints = (_decode_circles if is_koen else _decode_conics)(rows, image)
    return Descriptors(rows[:, _GEOMETRY_SIZE:], keypoints)


def _parse_text(text: str, image: Any) -> Descriptors:
    all_lines = text.split("\n")
    lines = [(number, line.strip()) for number, line in enumerate(all_lines, 1) if line.strip()]
    is_koen = bool(lines) and lines[0][1] == "KOEN1"
    header_start = 1 if is_koen else 0
    end_of_file = (len(all_lines), "")
    dimension_line, count_line = [*lines, end_of_file, end_of_file][header_start : header_start + 2]
    feature_count = _parse_header_integer(dimension_line, "dimension")
    region_count = _parse_header_integer(count_line, "region count")
    if feature_count > _MAX_FEATURE_COUNT:
        raise _make_line_error(dimension_line, f"a dimension of at most {_MAX_FEATURE_COUNT}")
    region_lines = lines[header_start + 2 :]
    if len(region_lines) != region_count:
        raise ValueError(
            f"line {count_line[0]} declares {region_count} regions, but the file ends on line "
            f"{lines[-1][0]} after {len(region_lines)}"
        )
    if is_koen:
        if region_lines and all_lines[-1].strip() and not all_lines[-1].rstrip().endswith(";"):
            raise ValueError(f"line {len(all_lines)} is truncated: it has no final ';'")
    elif feature_count == 1:
        # Oxford files also declare a dimension of 1 for regions without descriptors.
        has_values = region_lines and len(region_lines[0][1].split()) > _GEOMETRY_SIZE
        feature_count = 1 if has_values else 0
    try:
        return _parse_rows(region_lines, feature_count, is_koen, image)
    except ValueError:
        for line in region_lines:  # Find the first invalid line.
            try:
                _parse_rows([line], feature_count, is_koen, image)
            except ValueError as error:
                reason = str(error).replace("at row 0, column", "in column")
                raise ValueError(f"line {line[0]}: {reason}") from None
        raise


def read_descriptors(path: FilePath, image: Any = None) -> Descriptors:
    """Read a KOEN1, BINDESC1 or Oxford file. The format is detected from the content.

    Coordinates are converted to start at 0. Descriptor values are unchanged: ColorDescriptor
    gives each SIFT channel a length of 512, and not 1.

    Parameters
    ----------
    path : str or path-like
        The file to read. Text must be ASCII or UTF-8.
    image : path, ndarray, Pillow image or WorkingImage, default=None
        The image of the regions, which is needed to describe them again or to plot them. For a
        :class:`~skcolor.WorkingImage`, the regions are mapped to its reduced size, and with a
        :class:`~skcolor.MaskedImage`, to its box.

    Returns
    -------
    Descriptors
        The values, of shape (n_regions, n_features), and their keypoints. A file of regions
        without descriptors gives ``n_features == 0``.

    Raises
    ------
    ValueError
        If the file is malformed or truncated. The message names the file and, in text, the line.

    See Also
    --------
    write_descriptors : Write these formats.
    """
    content = Path(path).expanduser().read_bytes()
    try:
        with np.errstate(all="ignore"):  # The records reject values that are not finite.
            if content.startswith(b"BINDESC1"):
                descriptors = _parse_binary(content, image)
            else:
                descriptors = _parse_text(
                    TextIOWrapper(BytesIO(content), "utf-8-sig").read(), image
                )
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{os.fspath(path)} is neither BINDESC1 nor UTF-8 text: {error}."
        ) from error
    except ValueError as error:
        raise ValueError(f"Cannot read descriptors from {os.fspath(path)}: {error}") from error
    assert isinstance(descriptors.regions, Keypoints)
    return Descriptors(descriptors.values, map_to_working_image(descriptors.regions))


def _write_binary(file: BinaryIO, keypoints: Keypoints, values: np.ndarray) -> None:
    count, feature_count = values.shape
    file.write(
        _BINARY_HEADER.pack(b"BINDESC1", b"CIRCLE  ", _GEOMETRY_SIZE, feature_count, count, 8)
    )
    for array in _encode_circles(keypoints), values:
        file.write(np.ascontiguousarray(array, "<f8").ravel().data)


def _write_text(file: BinaryIO, keypoints: Keypoints, values: np.ndarray, format: str) -> None:
    count, feature_count = values.shape
    geometry_template = " ".join(["%.12g"] * _GEOMETRY_SIZE)
    values_template = " %.9g" * feature_count
    if format == "koen1":
        header = f"KOEN1\n{feature_count}\n{count}\n"
        line_template = f"<CIRCLE {geometry_template}>;{values_template};\n"
        geometry = _encode_circles(keypoints)
    else:
        header = f"{feature_count or 1.0}\n{count}\n"
        line_template = f"{geometry_template}{values_template}\n"
        geometry = _encode_conics(keypoints)
    file.write(header.encode())
    byte_template = line_template.encode()
    for geometry_row, value_row in zip(geometry, values):
        file.write(byte_template % (*geometry_row.tolist(), *value_row.tolist()))


def write_descriptors(
    path: FilePath, descriptors: Descriptors | Regions, format: str = "koen1"
) -> None:
    """Write one image's descriptors, or only its regions, for other programs.

    Coordinates and scales refer to the original image, also after :class:`~skcolor.Shrink`.

    Parameters
    ----------
    path : str or path-like
        The file to write. It is replaced only once the new file is complete.
    descriptors : Descriptors, Keypoints or Segmentation
        The record to write. A segment is written as its circle of equal area.
    format : {"koen1", "bindesc1", "oxford"}, default="koen1"
        The first two store circles, angles and responses. The last stores only ellipses.

    See Also
    --------
    read_descriptors : Read these formats.
    save_features : Save any records without loss.

    Examples
    --------
    >>> import tempfile
    >>> from skcolor import Keypoints, io
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     io.write_descriptors(f"{directory}/a.txt", Keypoints(None, [[10, 20]], scale=2))
    ...     io.read_descriptors(f"{directory}/a.txt").regions.xy.tolist()
    [[10.0, 20.0]]
    """
    if format not in FORMATS:
        raise ValueError(f"format must be one of {FORMATS}, got {format!r}.")
    if isinstance(descriptors, Regions):
        descriptors = Descriptors(np.empty((len(descriptors), 0)), descriptors)
    if not isinstance(descriptors, Descriptors) or descriptors.regions is None:
        raise TypeError(
            "descriptors must be one image's regions, or its Descriptors with regions, "
            f"got {descriptors!r}."
        )
    keypoints = map_to_original_image(as_keypoints(descriptors.regions))
    with open_atomic(path) as file:
        if format == "bindesc1":
            _write_binary(file, keypoints, descriptors.values)
        else:
            _write_text(file, keypoints, descriptors.values, format)
