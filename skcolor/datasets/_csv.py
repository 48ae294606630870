"""Reading the rows of a manifest, as spreadsheets save it."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE = 100
# The headings of each column, in lowercase and without punctuation. The first has precedence.
_HEADINGS = {
    "path": ["path", "image", "file", "filename", "filepath", "imagepath", "imagefile"],
    "label": ["label", "labels", "class", "classes", "classname", "category"],
    "group": ["group", "groups", "groupid", "patient", "patientid", "subject", "subjectid"],
    "split": ["split", "subset"],
    "mask": ["mask", "maskpath", "maskfile"],
    "box": ["box"],
    "left": ["left", "xmin"],
    "top": ["top", "ymin"],
    "right": ["right", "xmax"],
    "bottom": ["bottom", "ymax"],
}


class Row(NamedTuple):
    line_number: int
    cells: dict[str, str]  # By the keys of `_HEADINGS`, for the columns that the file has.


def make_line_error(path: Path, line_number: int, message: str) -> ValueError:
    return ValueError(f"{path}, line {line_number}: {message}")


def _read_text(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise ValueError(f"encoding must be the name of a codec, got {encoding!r}.") from error
    except UnicodeDecodeError as error:
        message = (
            f"the byte {error.object[error.start]:#04x} is not {encoding} text. Save the file as "
            '"CSV UTF-8", or pass its encoding (--encoding), such as cp1252 or utf-16.'
        )
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise make_line_error(path, line_number, message) from error


def _normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _find_header(lines: list[str], required_columns: list[str]) -> tuple[int, str] | None:
    """Return the index and the delimiter of the first line that has `required_columns`."""
    for index, line in enumerate(lines[:_MAX_HEADER_LINE]):
        for delimiter in _DELIMITERS:
            with contextlib.suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter))
                headings = set(map(_normalize_heading, cells))
                if all(headings.intersection(_HEADINGS[name]) for name in required_columns):
                    return index, delimiter
    return None


def _iter_cells(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the stripped cells of each row that is not empty."""
    # In strict mode, an unclosed quotation mark raises an error, and does not absorb later rows.
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = start + 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line_number, cells
            line_number = start + reader.line_num + 1
    except csv.Error as error:
        message = f"the row is not valid CSV ({error}). Check its quotation marks."
        raise make_line_error(path, line_number, message) from error


def _locate_columns(path: Path, line_number: int, header: list[str]) -> dict[str, int]:
    headings = list(map(_normalize_heading, header))
    column_indices = {}
    for name, accepted in _HEADINGS.items():
        accepted = [name] if name in headings else accepted
        indices = [index for index, heading in enumerate(headings) if heading in accepted]
        if len(indices) > 1:
            names = [header[index] for index in indices]
            message = f"each of the columns {names} could be the {name}. Name only one {name!r}."
            raise make_line_error(path, line_number, message)
        if indices:
            column_indices[name] = indices[0]
    return column_indices


def read_rows(path: Path, encoding: str, require_labels: bool) -> tuple[list[Row], list[str]]:
    """Return the rows below the header, and the headings of the columns that are ignored."""
    lines = io.StringIO(_read_text(path, encoding)).readlines()
    header_position = _find_header(lines, ["path", "label"])
    if not require_labels:
        header_position = header_position or _find_header(lines, ["path"])
    if header_position is None:
        columns = "columns 'path' and 'label'" if require_labels else "column 'path'"
        first_line = "".join(lines[:1]).strip()[:80]
        message = f"expected a header with the {columns} on this or a later line, got"
        raise make_line_error(path, 1, f"{message} {first_line!r}. Add or rename the headings.")
    (header_line_number, header), *body = _iter_cells(path, lines, *header_position)
    column_indices = _locate_columns(path, header_line_number, header)
    column_count = max(index for index, heading in enumerate(header) if heading) + 1
    rows = []
    for line_number, cells in body:
        if any(cells[column_count:]):
            message = (
                f"the cells {cells[column_count:]} have no heading. Add one, or quote the cell "
                f"that contains {header_position[1]!r}."
            )
            raise make_line_error(path, line_number, message)
        if cells != header:  # Concatenated files repeat it.
            cells += [""] * (column_count - len(cells))
            rows.append(Row(line_number, {key: cells[i] for key, i in column_indices.items()}))
    if not rows:
        raise make_line_error(path, header_line_number, "the header has no rows below it.")
    other_headings = [name for i, name in enumerate(header) if i not in column_indices.values()]
    return rows, list(filter(None, other_headings))
