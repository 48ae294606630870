"""Model format 2: a fitted estimator as a JSON tree and arrays.

It adds these nodes to those of `_serialization`:

- a JSON list, and {"tuple": nodes}, {"set": nodes}, {"dict": pairs of nodes}, {"bytes": hex};
- {"scalar": array}, {"dtype": array} and {"objects": nodes, "shape": shape} for NumPy's types;
- {"signatures": [centers, weights, starts]} for the training set of an EMD kernel;
- {"name": dotted public name} for a class or a function;
- {"id": number, "class" or "call": name, "arguments", "state", "items", "entries"} for any other
  object, as its `__reduce_ex__` describes it, and {"reference": number} where it occurs again.
"""

import copyreg
import inspect
from typing import Any

import joblib
import numpy as np

from skcolor._algorithms import Prototypes
from skcolor._serialization import TreeDecoder, TreeEncoder
from skcolor._utils import to_object_array
from skcolor.io._allowlist import Allowlist, get_public_name, remove_cache_directory, restore_state
from skcolor.io._archive import Archive
from skcolor.kernels import SignatureBatch
from skcolor.records import RECORD_TYPES, Record

_PICKLE_PROTOCOL = 2
_NEW_OBJECT = copyreg.__newobj__  # type: ignore[attr-defined]


class ModelEncoder(TreeEncoder):
    """Encodes a model, and collects the `algorithm_version` of its classes."""

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive.write_array)
        self.algorithm_versions: dict[str, Any] = {}
        self._objects: dict[int, tuple[int, Any]] = {}

    def _encode_items(self, items: Any) -> list[Any]:
        return [self.encode(item) for item in items]

    def _encode_pairs(self, pairs: Any) -> list[Any]:
        return [self._encode_items(pair) for pair in pairs]

    def encode(self, value: Any) -> Any:
        value_type = type(value)
        if value is None or isinstance(value, joblib.Memory):
            return None
        if value_type in (bool, int, float, str) or isinstance(value, Record | Prototypes):
            return super().encode(value)
        if value_type is list:
            return self._encode_items(value)
        if value_type in (tuple, set):
            return {value_type.__name__: self._encode_items(value)}
        if value_type is dict:
            return {"dict": self._encode_pairs(value.items())}
        if value_type is bytes:
            return {"bytes": value.hex()}
        if value_type in (np.ndarray, np.memmap):
            if value.dtype == object:
                return {"objects": self._encode_items(value.flat), "shape": value.shape}
            return super().encode(value)
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.asarray(value))}
        if isinstance(value, np.dtype):
            return {"dtype": self.encode(np.empty(0, value))}
        if isinstance(value, SignatureBatch):
            return {"signatures": self._encode_items((value.centers, value.weights, value.starts))}
        is_function = inspect.isroutine(value) and not inspect.ismethod(value)
        if is_function or isinstance(value, type | np.ufunc | type(np.mean)):
            return {"name": self._get_name(value)}
        return self._encode_object(value)

    def _get_name(self, definition: Any) -> str:
        name = get_public_name(definition)
        if "<lambda>" in name:
            raise TypeError(f"Cannot save the lambda {name}. Define it with def, in a module.")
        if isinstance(definition, type) and hasattr(definition, "algorithm_version"):
            self.algorithm_versions[name] = definition.algorithm_version
        return name

    def _encode_object(self, value: Any) -> dict[str, Any]:
        if id(value) in self._objects:
            return {"reference": self._objects[id(value)][0]}
        node: dict[str, Any] = {"id": len(self._objects)}
        self._objects[id(value)] = node["id"], value
        reduction = value.__reduce_ex__(_PICKLE_PROTOCOL)
        if isinstance(reduction, str):
            raise TypeError(f"Cannot save {value!r}, which is a global of another module.")
        padded_reduction: list[Any] = [*reduction, None, None, None]
        function, arguments, state, items, entries = padded_reduction[:5]
        if function is _NEW_OBJECT:
            node["class"], arguments = self._get_name(arguments[0]), arguments[1:]
        else:
            node["call"] = self._get_name(function)
        return node | {
            "arguments": self._encode_items(arguments),
            "state": self.encode(remove_cache_directory(value, state)),
            "items": self._encode_items(items or ()),
            "entries": self._encode_pairs(entries or ()),
        }


class ModelDecoder(TreeDecoder):
    """Decodes a model, and constructs only what `allowlist` admits."""

    def __init__(self, archive: Archive, allowlist: Allowlist) -> None:
        super().__init__(archive.read_array, {"Prototypes": Prototypes, **RECORD_TYPES})
        self._allowlist = allowlist
        self._objects: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self.decode(item) for item in node]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"set": items}:
                return set(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"bytes": text}:
                return bytes.fromhex(text)
            case {"objects": items, "shape": shape}:
                return to_object_array(self.decode(items)).reshape(shape)
            case {"scalar": array}:
                return self.decode(array)[()]
            case {"dtype": array}:
                return self.decode(array).dtype
            case {"signatures": arrays}:
                return SignatureBatch.from_arrays(*self.decode(arrays))
            case {"name": name}:
                return self._allowlist.resolve_name(name)
            case {"reference": object_id}:
                return self._objects[object_id]
            case {"id": _}:
                return self._decode_object(node)
        return super().decode(node)

    def _decode_object(self, node: dict[str, Any]) -> Any:
        function = self._allowlist.resolve_name(node.get("class") or node["call"])
        self._allowlist.check_callable(function)
        arguments = self.decode(node["arguments"])
        instance = (
            function.__new__(function, *arguments) if "class" in node else function(*arguments)
        )
        self._objects[node["id"]] = instance
        if (state := self.decode(node["state"])) is not None:
            restore_state(instance, state)
        for item in self.decode(node["items"]):
            instance.append(item)
        for key, value in self.decode(node["entries"]):
            instance[key] = value
        return instance
