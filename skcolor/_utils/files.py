"""Atomic file writes."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


@contextmanager
def open_atomic(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` when the block exits without an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # For example /dev/stdout.
        with open(path, "wb") as stream:
            yield stream
        return
    target_path = Path(path).expanduser().resolve()
    if not target_path.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write path={os.fspath(path)!r}: its directory does not exist. Create it first."
        )
    with tempfile.TemporaryDirectory(prefix=".skcolor-", dir=target_path.parent) as directory:
        temporary_path = Path(directory, "partial")
        with open(temporary_path, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)
