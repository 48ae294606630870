"""Cache keys: 128-bit hashes of values, files and estimators."""

import dataclasses
import functools
import inspect
import os
import sys
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import xxhash

from skcolor._numba import get_processor_name
from skcolor._utils import has_memory_param

_LIBRARIES = [
    "skcolor",
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "scikit-image",
    "pillow",
    "imagecodecs",
    "tifffile",
]
# Attributes that do not affect a result.
_EXCLUDED_ATTRIBUTES = {
    "_is_fitted",
    "_metadata_request",
    "_n_features_out",
    "_parent_callback_ctx",
    "_skl_callbacks",
    "_sklearn_output_config",
    "n_jobs",
    "verbose",
}
_SCALAR_TYPES = bool, int, float, str, bytes, type(None)


class _UnhashableError(Exception):
    """The behavior of a value is not determined by its data, as for a user's function."""


@functools.cache
def _get_environment() -> str:
    """Return what, besides its inputs, can change the last bits of a result."""
    return " ".join([get_processor_name(), *map(version, _LIBRARIES)])


def _get_package_name(definition: Any) -> str:
    return (definition.__module__ or "").partition(".")[0]


def _get_class_components(estimator_type: type) -> Any:
    """Return the name of a class, and the scalar class attributes that its methods may read."""
    package_name = _get_package_name(estimator_type)
    if package_name not in ("skcolor", "sklearn") and (
        "algorithm_version" not in vars(estimator_type)
    ):
        raise _UnhashableError
    attributes = [
        (name, value)
        for base in estimator_type.__mro__
        if _get_package_name(base) not in ("sklearn", "builtins")
        for name, value in vars(base).items()
        if not name.startswith("__") and type(value) in _SCALAR_TYPES
    ]
    declared_version = getattr(estimator_type, "algorithm_version", None)
    return estimator_type.__module__, estimator_type.__qualname__, declared_version, attributes


def _get_estimator_components(estimator: Any) -> Any:
    excluded = _EXCLUDED_ATTRIBUTES | ({"memory"} if has_memory_param(estimator) else set())
    state = {name: value for name, value in vars(estimator).items() if name not in excluded}
    if not isinstance(state.get("random_state", 0), Integral):
        if "_seed" not in state:  # Only a stage that has drawn its seed is deterministic.
            raise _UnhashableError
        del state["random_state"]
    return _get_class_components(type(estimator)), sorted(state.items())


def _is_scikit_image_function(value: Any) -> bool:
    if not inspect.isfunction(value) or _get_package_name(value) != "skimage":
        return False
    # functools.wraps gives a user's wrapper the same module and name.
    return vars(sys.modules[value.__module__]).get(value.__name__) is value


def _get_hash_components(value: Any) -> Any:
    """Return the simpler values that determine `value`."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, type):
        raise _UnhashableError
    if hasattr(value, "get_params"):
        return _get_estimator_components(value)
    if dataclasses.is_dataclass(value) and _get_package_name(type(value)) == "skcolor":
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if _is_scikit_image_function(value):
        return value.__module__, value.__name__
    raise _UnhashableError


def _update_digest(digest: Any, value: Any) -> None:
    digest.update(type(value).__name__.encode())
    if type(value) in _SCALAR_TYPES:
        digest.update(f"{value!a};".encode())
    elif isinstance(value, np.ma.MaskedArray):
        _update_digest(digest, (np.ma.getdata(value), np.ma.getmaskarray(value)))
    elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
    elif isinstance(value, list | tuple):
        digest.update(b"%d:" % len(value))
        for item in value:
            _update_digest(digest, item)
    else:
        _update_digest(digest, _get_hash_components(value))


def hash_value(value: Any) -> bytes | None:
    """Return a hash of `value`, or None if it contains code that declares no version."""
    digest = xxhash.xxh3_128()
    try:
        _update_digest(digest, value)
    except _UnhashableError:
        return None
    return digest.digest()


def hash_computation(description: Any) -> bytes | None:
    """Return `hash_value(description)`, specific to the processor and the library versions."""
    return hash_value((_get_environment(), description))


def hash_file(path: str) -> bytes:
    """Return a hash of the content of the file at `path`."""
    digest = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:
        chunk_size = min(os.fstat(file.fileno()).st_size + 1, 1 << 20)
        while chunk := file.read(chunk_size):
            digest.update(chunk)
    return digest.digest()


def combine_keys(first: bytes | None, second: bytes | None) -> bytes | None:
    """Return a hash of two keys, or None if either is None."""
    return None if first is None or second is None else xxhash.xxh3_128_digest(first + second)
