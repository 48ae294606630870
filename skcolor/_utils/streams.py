"""Inputs that are read on demand, or that can be read only once."""

import copy
import dataclasses
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np

# A dataset or an archive often shares one file handle between its items.
_load_lock = threading.RLock()


def _reset_load_lock() -> None:
    global _load_lock
    _load_lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_load_lock)


class NamedBytes(bytes):
    """The content of a file object, with its name for error messages."""

    name: str | None

    def __new__(cls, content: bytes, name: str | None = None) -> Self:
        instance = super().__new__(cls, content)
        instance.name = name
        return instance


class LazyImage:
    """An item of a dataset or a member of an archive, which is loaded whenever it is needed."""

    def __init__(self, load: Callable[[], Any], name: str) -> None:
        self._load, self.name = load, name

    def load(self) -> Any:
        with _load_lock:
            return copy_reused_buffers(self._load())

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process receives this item, and not the whole dataset or archive.
        return LazyImage, (functools.partial(copy.copy, self.load()), self.name)

    def __repr__(self) -> str:
        return f"LazyImage({self.name!r})"


def is_stream(value: object) -> bool:
    """Return whether `value` is a file object."""
    return callable(getattr(value, "read", None)) and not hasattr(value, "__array__")


def _read_stream(stream: Any) -> NamedBytes:
    """Return all the content of `stream`, and restore its position if it is seekable."""
    if getattr(stream, "seekable", bool)():
        position = stream.tell()
        stream.seek(0)
        content = stream.read() if not hasattr(stream, "encoding") else ""
        stream.seek(position)
    else:
        content = stream.read()
    if isinstance(content, str):
        raise TypeError(f"A file object must be binary, got {stream!r}. Open it with mode 'rb'.")
    name = getattr(stream, "name", None)
    return NamedBytes(content, name if isinstance(name, str) else None)


def as_rereadable(image: Any) -> Any:
    """Return a file object as its bytes, a `zipfile.Path` as a `LazyImage`, and others as given."""
    if is_stream(image):
        with _load_lock:
            return _read_stream(image)
    if hasattr(image, "read_bytes") and not isinstance(image, os.PathLike):
        has_file_name = getattr(getattr(image, "root", None), "filename", None) is not None
        name = str(image) if has_file_name else image.name
        return LazyImage(lambda: NamedBytes(image.read_bytes(), name), name)
    return image


def copy_reused_buffers(item: Any) -> Any:
    """Return `item` without the arrays and file objects that its producer may reuse or close."""
    if type(item) is tuple:
        return tuple(map(copy_reused_buffers, item))
    if type(item) is dict:
        return {key: copy_reused_buffers(value) for key, value in item.items()}
    if isinstance(item, np.ndarray):
        return item.copy()
    if dataclasses.is_dataclass(item) and hasattr(item, "box"):  # A MaskedImage.
        masked_image: Any = item
        return dataclasses.replace(masked_image, image=copy_reused_buffers(masked_image.image))
    return as_rereadable(item)
