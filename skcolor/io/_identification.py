"""Recognizing model files and descriptor files by their content."""

import re
import sys

from skcolor._utils import FilePath
from skcolor.io._archive import open_archive
from skcolor.io._descriptor_files import read_descriptors

_DESCRIPTOR_SIGNATURE = re.compile(rb"BINDESC1|KOEN1\r?\n|\d+(\.0)?\r?\n\d+\r?\n")
_SIGNATURE_BYTES = 32


def is_model_file(path: FilePath) -> bool:
    """Return whether any release's `save_model` wrote `path`. The model is not loaded."""
    try:
        with open_archive(path, "model", sys.maxsize):
            return True
    except ValueError:
        return False


def is_descriptor_file(path: FilePath) -> bool:
    """Return whether `path` is a valid KOEN1, BINDESC1 or Oxford file."""
    with open(path, "rb") as file:  # An unrelated file may be too large to read.
        if not _DESCRIPTOR_SIGNATURE.match(file.read(_SIGNATURE_BYTES)):
            return False
    try:
        read_descriptors(path)
    except ValueError:
        return False
    return True
