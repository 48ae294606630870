"""One interface to the in-process store and the optional disk store."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from skcolor._algorithms import Prototypes
from skcolor._cache.disk import DiskStore
from skcolor._cache.memory import MEMORY_STORE, Entry, Tier
from skcolor._serialization import TreeDecoder, TreeEncoder
from skcolor.records import RECORD_TYPES, Record, Signature

_OBJECT_OVERHEAD_BYTES = 200
_TAG_OVERHEAD_BYTES = 100
_MIN_BULK_BYTES = 256 << 10
_ARRAY_ALIGNMENT = 16


@dataclasses.dataclass(frozen=True)
class Reference:
    """In a cached record, the stage's input, which has type `type_name`, or the source image."""

    type_name: str | None = None


def _build_record(record_type: type[Record], **fields: Any) -> Record:
    return record_type._from_fields(fields)


# The only classes that reading an entry can construct.
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "Prototypes": Prototypes,
    "Reference": Reference,
    **{name: functools.partial(_build_record, cls) for name, cls in RECORD_TYPES.items()},
}


def count_bytes(value: Any) -> int:
    """Return the approximate memory of an array, a dict or a dataclass of those."""
    if isinstance(value, np.ndarray):
        return _OBJECT_OVERHEAD_BYTES + value.nbytes
    if isinstance(value, dict):
        return _OBJECT_OVERHEAD_BYTES + sum(map(count_bytes, value.values()))
    return count_bytes(vars(value)) if dataclasses.is_dataclass(value) else 0


def _serialize(value: Any) -> bytes:
    """Return a line of JSON, followed by the aligned buffers of the arrays."""
    arrays: list[np.ndarray] = []
    tree = TreeEncoder(lambda index, array: arrays.append(array)).encode(value)
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    parts = [f"{json.dumps([tree, layouts])}\n".encode(), *(array.tobytes() for array in arrays)]
    return b"".join(part + bytes(-len(part) % _ARRAY_ALIGNMENT) for part in parts)


def _deserialize(content: bytes) -> Any:
    offset = content.index(b"\n") + 1
    tree, layouts = json.loads(content[:offset])
    arrays = []
    for dtype, shape in layouts:
        offset += -offset % _ARRAY_ALIGNMENT
        # frombuffer rejects object dtypes, and returns a read-only array.
        arrays.append(np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape))
        offset += arrays[-1].nbytes
    return TreeDecoder(arrays.__getitem__, _CONSTRUCTORS).decode(tree)


def _make_entry(value: Any) -> Entry:
    tags = tuple(set(value["tags"].tolist())) if isinstance(value, dict) and "tags" in value else ()
    byte_count = count_bytes(value) + 2 * _OBJECT_OVERHEAD_BYTES + len(tags) * _TAG_OVERHEAD_BYTES
    is_image = isinstance(value, np.ndarray) and value.ndim > 1
    is_intermediate = is_image or (isinstance(value, Record) and not isinstance(value, Signature))
    intermediate_tier = Tier.BULK if byte_count > _MIN_BULK_BYTES else Tier.INTERMEDIATE
    return Entry(value, byte_count, intermediate_tier if is_intermediate else Tier.FINAL, tags)


@dataclasses.dataclass(frozen=True)
class Cache:
    """The process's memory store, and the disk store in `directory` as a second level.

    Values must be immutable. A bulk value is written to disk only with `write_bulk`, because
    recomputing it is usually about as fast.
    """

    max_bytes: int
    directory: str | None
    directory_max_bytes: int

    def with_directory(self, directory: str | None) -> "Cache":
        """Return this cache with `directory`, or unchanged if that is None."""
        return self if directory is None else dataclasses.replace(self, directory=directory)

    def _get_disk_store(self) -> DiskStore:
        return DiskStore(str(self.directory), self.directory_max_bytes)

    def get(self, key: bytes | None, *, read_disk: bool = True, write_bulk: bool = False) -> Any:
        """Return the value of `key`, or None."""
        if key is None:
            return None
        if self.max_bytes and (entry := MEMORY_STORE.get(key)) is not None:
            self._write_to_disk(key, entry, write_bulk)  # The directory may have been set since.
            return entry.value
        if not read_disk or self.directory is None:
            return None
        if (content := self._get_disk_store().get(key)) is None:
            return None
        try:
            entry = _make_entry(_deserialize(content))
        except (ValueError, TypeError, LookupError):
            self._get_disk_store().discard_corrupt(key)
            return None
        entry.directory = self.directory
        MEMORY_STORE.put(key, entry, self.max_bytes)
        return entry.value

    def put(self, key: bytes | None, value: Any, *, write_bulk: bool = False) -> None:
        """Store `value`. A dict may have an array of "tags", by which `find_keys` finds it."""
        if key is not None and (self.max_bytes or self.directory):
            entry = _make_entry(value)
            self._write_to_disk(key, entry, write_bulk)
            MEMORY_STORE.put(key, entry, self.max_bytes)

    def find_keys(self, tags: list[bytes], after_id: int | None) -> tuple[set[bytes], int]:
        """Return the keys that have any of `tags`, and the `after_id` for the next call.

        With `after_id`, only the entries that were added to the disk store since are searched.
        """
        keys = MEMORY_STORE.find_keys(tags) if after_id is None else set()
        if self.directory is None:
            return keys, 0
        disk_keys, last_id = self._get_disk_store().find_keys(tags, after_id or 0)
        return keys | disk_keys, last_id

    def _write_to_disk(self, key: bytes, entry: Entry, write_bulk: bool) -> None:
        if self.directory not in (None, entry.directory) and (write_bulk or entry.tier < Tier.BULK):
            self._get_disk_store().put(key, _serialize(entry.value), entry.tags)
            entry.directory = self.directory
