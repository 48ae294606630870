"""Traversing a directory tree, and deciding which of its files are images."""

import codecs
import os
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from skcolor.datasets._validation import get_decoding_error

# A file with one of these suffixes or signatures is listed without being decoded. If it is corrupt,
# is a dangling link or needs a plugin, reading it raises an error.
_IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jpe|jfif|png|tiff?|webp|bmp|gif|p[bgpn]m|avif|jp2|hei[cf])$", re.IGNORECASE
)
_IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|....ftyp(heic|heix|mif1|avif)", re.DOTALL
)
# Text with these suffixes is not passed to the decoder, which might render it.
_TEXT_SUFFIX = re.compile(r"\.(txt|[ct]sv|jsonl?|xm[lp]|ya?ml|md|html?|svg|e?ps)$", re.IGNORECASE)
# Overviews, masks and thumbnails of another image, documents, and skcolor's own files.
_SIDECAR_SUFFIX = re.compile(r"\.(ovr|msk|thm|pdf|model|features)$", re.IGNORECASE)
# These are TIFF containers whose first page is a preview or undeveloped sensor data.
_CAMERA_RAW_SUFFIX = re.compile(r"\.(arw|cr2|dng|nef|nrw|pef|srw)$", re.IGNORECASE)
_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
_HEADER_BYTES = 1024
_MAX_PATHS_SHOWN = 10


def normalize_name(name: str) -> str:
    """Return `name` in Unicode form NFC. macOS may store file names in form NFD."""
    return unicodedata.normalize("NFC", name)


def is_directory(entry: os.DirEntry[str]) -> bool:
    """Return whether `entry` is a directory, or a link to one. A cyclic link is neither."""
    return not _is_dangling_link(entry) and entry.is_dir()


def _is_dangling_link(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and not os.path.exists(entry.path)


def _is_text(header: bytes) -> bool:
    return b"\0" not in header or header.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


class DirectoryScanner:
    """Lists images in a deterministic order, and records each skipped path that may hold one."""

    def __init__(self) -> None:
        self._skipped_paths: dict[str, list[str]] = defaultdict(list)

    def record_skipped(self, reason: str, path: str | Path) -> None:
        """Add `path` to the warning for `reason`, which is a plural noun phrase."""
        self._skipped_paths[reason].append(os.fspath(path))

    def format_warnings(self) -> list[str]:
        """Return one message for each reason for which paths were skipped."""
        messages = []
        for reason, paths in self._skipped_paths.items():
            omitted_count = len(paths) - _MAX_PATHS_SHOWN
            suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
            messages.append(f"Skipped {reason}: {', '.join(paths[:_MAX_PATHS_SHOWN])}{suffix}.")
        return messages

    def emit_warnings(self) -> None:
        """Warn at the caller of the function that calls this."""
        for message in self.format_warnings():
            warnings.warn(message, stacklevel=3)

    def iter_entries(self, directory: Path) -> Iterator[os.DirEntry[str]]:
        """Yield the entries of `directory` by name, except hidden and system files."""
        with os.scandir(directory) as iterator:
            entries = sorted(iterator, key=lambda entry: (normalize_name(entry.name), entry.name))
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
                continue
            if _is_dangling_link(entry) and not _IMAGE_SUFFIX.search(entry.name):
                self.record_skipped("symbolic links whose target does not exist", entry.path)
                continue
            yield entry

    def is_image(self, entry: os.DirEntry[str]) -> bool:
        """Return whether `entry` is an image file, by its suffix or else by its content."""
        if _IMAGE_SUFFIX.search(entry.name):
            return _is_dangling_link(entry) or entry.is_file()
        if not entry.is_file() or _SIDECAR_SUFFIX.search(entry.name):
            return False
        if _CAMERA_RAW_SUFFIX.search(entry.name):
            self.record_skipped("camera raw files, which must be converted first", entry.path)
            return False
        try:
            with open(entry.path, "rb") as file:
                header = file.read(_HEADER_BYTES)
        except OSError:
            self.record_skipped("files that cannot be opened", entry.path)
            return False
        if _IMAGE_SIGNATURE.match(header):
            return True
        if _is_text(header) and _TEXT_SUFFIX.search(entry.name):
            return False
        is_decodable = get_decoding_error(entry.path) is None
        if not is_decodable and not _is_text(header):
            self.record_skipped("binary files that cannot be decoded as images", entry.path)
        return is_decodable

    def iter_images(self, directory: Path, visited_directories: set[Path]) -> Iterator[str]:
        """Yield the image paths below `directory`, and extend `visited_directories`."""
        resolved_directory = directory.resolve()
        if resolved_directory in visited_directories:
            return
        visited_directories.add(resolved_directory)
        for entry in self.iter_entries(directory):
            if is_directory(entry):
                yield from self.iter_images(Path(entry.path), visited_directories)
            elif self.is_image(entry):
                yield entry.path
