"""Validation of labels and sample weights."""

from typing import Any

import numpy as np

from skcolor._utils.callers import is_called_from

IGNORE_LABEL = -1


def as_label_array(y: Any, name: str) -> np.ndarray:
    """Return `y` as a dense array, and raise `ValueError` if a label is None or NaN."""
    y = y.toarray() if hasattr(y, "toarray") else y
    # Among strings, np.asarray would convert NaN to the label "nan".
    labels = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if labels.dtype.kind in "fO":
        is_missing = [_is_missing(label) for label in labels.flat]
        if any(is_missing):
            position = np.unravel_index(is_missing.index(True), labels.shape)
            raise ValueError(
                f"{name} has a missing label ({labels[position]}) for sample {position[0]}: None "
                "and NaN are not classes. Remove the sample or, in a multilabel target, use -1."
            )
    return np.asarray(y)


def _is_missing(label: Any) -> bool:
    # NaN is unequal to itself, and comparing pandas.NA returns NA.
    equals_itself = label == label
    return label is None or not (isinstance(equals_itself, bool | np.bool_) and equals_itself)


def check_indicators(y: Any, name: str) -> np.ndarray:
    """Return labels of 1 (present), 0 (absent) or -1 (ignored) as int8."""
    y = as_label_array(y, name)
    if y.ndim == 2 and is_called_from("sklearn.model_selection._validation", "_fit_and_predict"):
        # For scores, cross_val_predict encodes each column, so that -1, 0, 1 become 0, 1, 2.
        y = y - (y == 2).any(axis=0).astype(np.int8)
    if not (is_valid := np.isin(y, (IGNORE_LABEL, 0, 1))).all():
        raise ValueError(
            f"{name} must hold 1 (present), 0 (absent) or -1 (ignored) only, got {y[~is_valid][0]}."
        )
    if (y == IGNORE_LABEL).any() and not (y == 0).any():
        raise ValueError(f"{name} holds -1, which means 'ignored', but no 0. Use 0 for 'absent'.")
    return y.astype(np.int8)


def check_sample_weight(sample_weight: Any, sample_count: int) -> np.ndarray:
    """Return one non-negative weight per sample, of which at least one is positive."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    weights = np.full(sample_count, weights) if weights.ndim == 0 else weights
    if weights.shape != (sample_count,):
        raise ValueError(f"sample_weight must have shape ({sample_count},), got {weights.shape}.")
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        index = is_valid.argmin()
        raise ValueError(
            "sample_weight must be finite and non-negative, "
            f"got {weights[index]} for sample {index}."
        )
    if not weights.any():
        raise ValueError("sample_weight must have a positive value, got all zero weights.")
    return weights
