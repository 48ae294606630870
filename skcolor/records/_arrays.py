"""Validating the arrays and the selections of records."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from skcolor._utils import as_frozen_array

_MAX_FLOAT32_VALUE = 1e17  # Sums of squares must stay finite in float32.


def check_numeric_array(
    name: str, values: ArrayLike, shape: tuple[int | str, ...], dtype: DTypeLike = np.float32
) -> np.ndarray:
    """Return `values` as a finite, read-only array. A string in `shape` matches any length."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    if array.ndim != len(shape) or any(
        isinstance(expected_length, int) and expected_length != length
        for expected_length, length in zip(shape, array.shape)
    ):
        expected_shape = str(shape).replace("'", "")
        raise ValueError(f"{name} must have shape {expected_shape}, got {array.shape}.")
    limit = _MAX_FLOAT32_VALUE if dtype == np.float32 else float(np.finfo(np.float64).max)
    low, high = (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)
    if not -limit <= low <= high <= limit:
        raise ValueError(
            f"{name} must be finite and within ±{limit:.0e}, got values from {low:g} to {high:g}."
        )
    return as_frozen_array(array, dtype)


def resolve_selection(which: Any, count: int) -> np.ndarray:
    """Return the indices, from 0 to `count` - 1, that the argument of `select` denotes."""
    try:
        indices = np.arange(count)[which]
    except IndexError as error:
        error.add_note(f"which must be a slice, a Boolean mask or indices for {count} items.")
        raise
    if indices.ndim != 1:
        raise ValueError(
            f"which must be a slice, or a 1-D Boolean mask or array of indices, got {which!r}. "
            "For one item, pass [index]."
        )
    return indices
