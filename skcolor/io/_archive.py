"""Zip archives with a versioned manifest: the container of feature files and model files."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from skcolor._utils import FilePath, open_atomic

_MANIFEST_NAME = "manifest.json"
_LIBRARIES = "skcolor", "scikit-learn", "numpy"


@dataclass
class Archive:
    """An open zip file, whose arrays are members named by their index, and its manifest."""

    zip_file: zipfile.ZipFile
    manifest: dict[str, Any]

    def write_array(self, index: int, array: np.ndarray) -> None:
        with self.zip_file.open(f"{index}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)

    def read_array(self, index: int) -> np.ndarray:
        with self.zip_file.open(f"{index}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # Reaching the end also makes zipfile verify the checksum.
                raise ValueError(f"array {index} is longer than its header states")
        return array


@contextmanager
def create_archive(path: FilePath, content_type: str, format_version: int) -> Iterator[Archive]:
    """Yield a new archive. Its manifest is written, and `path` replaced, when the block exits."""
    manifest = {
        "format": f"skcolor {content_type}",
        "version": format_version,
        "libraries": {name: version(name) for name in _LIBRARIES},
    }
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as zip_file:
        yield Archive(zip_file, manifest)
        zip_file.writestr(_MANIFEST_NAME, json.dumps(manifest))


@contextmanager
def open_archive(path: FilePath, content_type: str, max_version: int) -> Iterator[Archive]:
    """Yield an archive. Any error in the block becomes a `ValueError` that names `path`."""
    origin = ""
    with open(os.path.expanduser(path), "rb") as file:
        try:
            zip_file = zipfile.ZipFile(file)
            manifest = json.loads(zip_file.read(_MANIFEST_NAME))
            origin = f" It was saved with {manifest['libraries']}."
            if manifest["format"] != f"skcolor {content_type}":
                raise ValueError(f"it holds {manifest['format']}")
            if manifest["version"] > max_version:
                raise ValueError(f"it has format version {manifest['version']}, so upgrade skcolor")
            yield Archive(zip_file, manifest)
        except Warning:
            raise
        except Exception as error:  # zipfile, json, NumPy and pickle raise many types.
            raise ValueError(
                f"Cannot read {content_type} from {os.fspath(path)}: {error}.{origin}"
            ) from error
