"""Array helpers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def normalize_l2(values: np.ndarray) -> np.ndarray:
    """Scale `values` to unit length along the last axis. Zero vectors stay zero."""
    norms = np.sqrt(np.einsum("...i,...i", values, values))[..., None]
    return values / np.where(norms > 0, norms, 1)


def compute_signed_root(values: np.ndarray, degree: int = 2) -> np.ndarray:
    """Return sign(values) * abs(values) ** (1 / degree)."""
    return np.copysign(np.abs(values) ** (1 / degree), values)


def split_into_chunks(items: Any, chunk_size: int) -> list[Any]:
    """Return consecutive slices of `items`, each of at most `chunk_size` elements."""
    return [items[start : start + chunk_size] for start in range(0, len(items), chunk_size)]


def to_object_array(items: Sequence[Any]) -> np.ndarray:
    """Return `items` as a 1-D object array, regardless of their shapes."""
    return np.fromiter(items, object, len(items))


def check_feature_count(values: np.ndarray, n_features: int) -> np.ndarray:
    """Return `values` with `n_features` columns. An array without columns is padded with zeros."""
    if values.shape[1] == 0:  # An empty BINDESC1 file does not state its feature count.
        return np.zeros((len(values), n_features), values.dtype)
    if values.shape[1] != n_features:
        raise ValueError(
            f"Expected n_features={n_features}, as in the other samples, got {values.shape[1]}. "
            "Use the same descriptor for every image."
        )
    return values


def freeze_array(array: np.ndarray) -> np.ndarray:
    """Make `array` and its bases read-only in place. The caller must own them."""
    view: Any = array
    while isinstance(view, np.ndarray):
        view.flags.writeable = False
        view = view.base
    return array


def _is_frozen(array: np.ndarray) -> bool:
    """Return whether `array` covers its whole buffer, and every base is read-only."""
    view: Any = array
    while isinstance(view, np.ndarray):
        if view.flags.writeable or view.nbytes != array.nbytes:
            return False
        view = view.base
    return view is None or isinstance(view, bytes)


def as_frozen_array(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return a contiguous array that no other reference can modify, copying only if needed."""
    if _is_frozen(array) and array.flags.c_contiguous and array.dtype == (dtype or array.dtype):
        return array
    return freeze_array(np.array(array, dtype, order="C"))
