"""Converting records and arrays to and from a JSON tree, for feature files and the disk cache.

A node of the tree is null, a Boolean, a number, a string, {"array": index},
{"sets": {name: node}} for a dict, or {"record": class name, "fields": {name: node}}. Decoding
constructs only the classes that the caller lists.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

__all__ = ["TreeDecoder", "TreeEncoder"]


class TreeEncoder:
    """Encode values, and pass each distinct array to `write_array` with its index."""

    def __init__(self, write_array: Callable[[int, np.ndarray], Any]) -> None:
        self._write_array = write_array
        # Holding a reference to each array keeps its id unique.
        self._arrays: dict[int, tuple[int, np.ndarray]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"array": self._get_array_index(value)}
        if isinstance(value, np.number | np.bool_):
            return value.item()
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, dict):
            return {"sets": {name: self.encode(item) for name, item in value.items()}}
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            fields = {name: self.encode(getattr(value, name)) for name in names}
            return {"record": type(value).__name__, "fields": fields}
        raise TypeError(f"Cannot save a {type(value).__name__}. Pass records or arrays.")

    def _get_array_index(self, array: np.ndarray) -> int:
        if id(array) not in self._arrays:
            self._write_array(len(self._arrays), array)
            self._arrays[id(array)] = len(self._arrays), array
        return self._arrays[id(array)][0]


class TreeDecoder:
    """Decode a tree. `constructors` maps a class name to a function of the fields as keywords."""

    def __init__(
        self,
        read_array: Callable[[int], np.ndarray],
        constructors: Mapping[str, Callable[..., Any]],
    ) -> None:
        self._read_array = read_array
        self._constructors = constructors
        self._arrays: dict[int, np.ndarray] = {}

    def decode(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "array" in node:
            if (index := node["array"]) not in self._arrays:
                self._arrays[index] = self._read_array(index)
            return self._arrays[index]
        if "sets" in node:
            return {name: self.decode(item) for name, item in node["sets"].items()}
        fields = {name: self.decode(item) for name, item in node["fields"].items()}
        return self._constructors[node["record"]](**fields)
