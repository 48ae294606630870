"""Data sets that are listed in a CSV file."""

import os
import re
import unicodedata
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skcolor._utils import FilePath, to_object_array
from skcolor.datasets._csv import Row, make_line_error, read_rows
from skcolor.datasets._directory import SPLIT_NAMES
from skcolor.datasets._scanner import normalize_name
from skcolor.records import MaskedImage

_LABEL_SEPARATOR = re.compile(r"[;|]")
_BOX_COLUMNS = "left", "top", "right", "bottom"
# Three digits after a separator could be thousands.
_PIXEL_COORDINATE = re.compile(r"\+?(\d+)([.,]00?)?", re.ASCII)
_WINDOWS_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_MISSING_VALUE = re.compile(r"#?n/a|na|nan|null|#(ref!|value!|name\?|div/0!)", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f]")


def _fold_case(name: str) -> str:
    return normalize_name(name).casefold()


def _fold_spelling(name: str) -> str:
    """Return `name` without its letter case, character width, and final period or ".0"."""
    return re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", name).casefold())


class _PathResolver:
    """Resolves paths that were written on any operating system, against one directory."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def _match_name(self, parent: Path, name: str) -> Path:
        """Return the child `name`, or else the only one that differs from it in letter case."""
        if os.path.lexists(parent / name) or not os.path.isdir(parent):
            return parent / name
        if parent not in self._listings:
            self._listings[parent] = defaultdict(list)
            for child_name in os.listdir(parent):
                self._listings[parent][_fold_case(child_name)].append(child_name)
        matches = self._listings[parent][_fold_case(name)]
        return parent / (matches[0] if len(matches) == 1 else name)

    def resolve_path(self, text: str) -> str:
        if os.path.lexists(path := self._directory / text):
            return str(path)
        if _WINDOWS_DRIVE.match(text) and os.name != "nt":
            raise ValueError(f"{text!r} is on a Windows drive. Make it relative to the manifest.")
        if "\n" in text:
            raise ValueError(f"the path {text[:80]!r} has a line break. Check its quotation marks.")
        path = self._directory
        for name in Path(os.path.expanduser(text.replace("\\", "/"))).parts:
            path = self._match_name(path, name)
        return str(path)


def _get_required_cell(cells: dict[str, str], column: str) -> str:
    if not cells[column]:
        raise ValueError(f"the {column} is empty. Fill it in, or delete the row.")
    return cells[column]


def _parse_box(cells: dict[str, str]) -> tuple[int, int, int, int] | None:
    values = [cells.get(name, "") for name in _BOX_COLUMNS]
    if cells.get("box"):
        values = re.split(r"[\s,;]+", cells["box"].strip("()[] "))
    if not any(values):
        return None
    matches = [_PIXEL_COORDINATE.fullmatch(value) for value in values]
    box = tuple(int(match[1]) for match in matches if match)
    if len(values) != 4 or len(box) != 4 or box[0] >= box[2] or box[1] >= box[3]:
        raise ValueError(
            "a box must be left, top, right and bottom in whole pixels, with left < right and "
            f"top < bottom, got {values}."
        )
    left, top, right, bottom = box
    return left, top, right, bottom


def _parse_image(cells: dict[str, str], resolver: _PathResolver) -> Any:
    path = resolver.resolve_path(_get_required_cell(cells, "path"))
    mask = resolver.resolve_path(cells["mask"]) if cells.get("mask") else None
    box = _parse_box(cells)
    return path if mask is None and box is None else MaskedImage(path, mask=mask, box=box)


def _parse_split(cells: dict[str, str]) -> str:
    if (name := cells["split"].casefold()) not in SPLIT_NAMES:
        raise ValueError(f"the split must be 'train', 'val' or 'test', got {cells['split']!r}.")
    return SPLIT_NAMES[name]


def _parse_labels(cells: dict[str, str], is_multilabel: bool) -> list[str]:
    text = cells["label"] if is_multilabel else _get_required_cell(cells, "label")
    if _CONTROL_CHARACTER.search(text):
        raise ValueError(f"the label {text[:80]!r} has a line break or a control character.")
    names = (" ".join(name.split()) for name in _LABEL_SEPARATOR.split(normalize_name(text)))
    return list(filter(None, names))


def _warn_about_labels(path: Path, rows: list[Row], label_lists: list[list[str]]) -> None:
    """Warn about the first line of each class name that is probably not meant as one."""
    list_rows = [row for row in rows if _LABEL_SEPARATOR.search(row.cells["label"])]
    if len(list_rows) == 1:
        warnings.warn(
            f"{path}, line {list_rows[0].line_number}: only {list_rows[0].cells['label']!r} has "
            "';' or '|', which makes the target multilabel. Replace it if it is part of a name.",
            stacklevel=3,
        )
    first_lines: dict[str, int] = {}
    for row, labels in zip(rows, label_lists):
        for label in labels:
            first_lines.setdefault(label, row.line_number)
    spellings: dict[str, str] = {}
    for label, line_number in first_lines.items():
        first_spelling = spellings.setdefault(_fold_spelling(label), label)
        if first_spelling != label:
            reason = f"is another spelling of {first_spelling!r} on line "
            reason += str(first_lines[first_spelling])
        elif _MISSING_VALUE.fullmatch(label):
            reason = "looks like a missing value"
        elif "," in label and any(part.strip() in first_lines for part in label.split(",")):
            reason = "looks like several labels, which must be separated by ';'"
        else:
            continue
        message = f"the label {label!r} is used as a class of its own, but {reason}."
        warnings.warn(f"{path}, line {line_number}: {message}", stacklevel=3)


def load_image_manifest(
    path: FilePath, *, encoding: str = "utf-8", require_labels: bool = True
) -> Bunch:
    """List and label the images of a CSV file.

    The header names the columns "path" and "label" and, optionally, "group", "split", "mask" and
    either "box" or "left", "top", "right" and "bottom". Paths are relative to the file. Several
    labels in a cell are separated by ";" or "|". The delimiter is a comma, a semicolon, a tab or
    "|". Lines above the header, empty rows and the letter case of headings have no effect.

    Parameters
    ----------
    path : str or path-like
        The CSV file.
    encoding : str, default="utf-8"
        The file's encoding, such as "cp1252" or "utf-16". It may have a byte-order mark.
    require_labels : bool, default=True
        Whether to read the labels. False reads only the images and regions, as for prediction.

    Returns
    -------
    Bunch
        The data set, with these attributes.

        images : ndarray of shape (n_images,)
            The absolute path of each row, or a :class:`~skcolor.MaskedImage` if it has a region.
        target : ndarray of shape (n_images,) or (n_images, n_classes), or None
            Each image's index in `target_names`. If any cell has several labels, 0 or 1 for each
            class. None without `require_labels`.
        target_names : list of str
            The sorted names of the classes.
        split : ndarray of shape (n_images,) or None
            "train", "val" or "test" for each image, or None without that column.
        groups : ndarray of shape (n_images,) or None
            Each image's group name in lowercase, or None without that column.
        ignored_columns : list of str
            The headings of the other columns.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous. The message names the line and the cause.

    Warns
    -----
    UserWarning
        If two labels differ only in case or a final period, one looks like a missing value or a
        list, or only one cell has several labels.

    See Also
    --------
    load_image_folder : Label images by their directories.
    find_unreadable_images : Check that the images exist and can be decoded.
    """
    path = Path(path).expanduser().absolute()
    rows, ignored_columns = read_rows(path, encoding, require_labels)
    is_multilabel = any(_LABEL_SEPARATOR.search(row.cells.get("label", "")) for row in rows)
    resolver = _PathResolver(path.parent)
    images, label_lists, splits, groups = [], [], [], []
    for line_number, cells in rows:
        try:
            images.append(_parse_image(cells, resolver))
            if require_labels:
                label_lists.append(_parse_labels(cells, is_multilabel))
                if "split" in cells:
                    splits.append(_parse_split(cells))
                if "group" in cells:
                    groups.append(_fold_case(_get_required_cell(cells, "group")))
        except ValueError as error:
            raise make_line_error(path, line_number, str(error)) from None
    if require_labels:
        _warn_about_labels(path, rows, label_lists)
    target_names = sorted({label for labels in label_lists for label in labels})
    if is_multilabel:
        target = np.array(
            [[name in labels for name in target_names] for labels in label_lists], int
        )
    else:
        target = np.unique(np.ravel(label_lists), return_inverse=True)[1]
    return Bunch(
        images=to_object_array(images),
        target=target if require_labels else None,
        target_names=target_names,
        split=np.array(splits) if splits else None,
        groups=np.array(groups) if groups else None,
        ignored_columns=ignored_columns,
    )
