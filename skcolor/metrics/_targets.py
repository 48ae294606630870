"""Converting the targets of the ranking metrics to one indicator column per class."""

import reprlib
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skcolor._utils import IGNORE_LABEL, annotate_sample_error, check_indicators


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value.
        return True


def _as_label_array(values: Any) -> np.ndarray:
    """Return `values` as a dense array of a numeric or object dtype."""
    array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    # In a list that contains a string, NumPy would convert NaN to "nan" and 1 to "1".
    return array if array.dtype.kind in "biufO" else np.asarray(values, object)


def check_target(y: Any, name: str) -> np.ndarray:
    """Return `y` as a 1-D or 2-D array, or raise `ValueError` if a label is missing."""
    y = _as_label_array(y)
    if y.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have shape (n_samples,) or (n_samples, n_classes), got {y.shape}."
        )
    is_missing = np.vectorize(_is_missing, [bool])(y) if y.dtype == object else np.isnan(y)
    if is_missing.any():
        position = np.argwhere(is_missing)[0].tolist()
        with annotate_sample_error(position[0]):
            raise ValueError(
                f"{name} has a missing label ({y[tuple(position)]}) for the sample at index "
                f"{position[0]}. Label that sample, or remove it."
            )
    return y


def _sort_classes(values: list[Any], name: str) -> list[Any]:
    """Return the distinct `values` in sorted order, if they are all strings or all integers."""
    classes = list(dict.fromkeys(values))
    are_strings = all(isinstance(label, str | bytes) for label in classes)
    are_integers = all(
        isinstance(label, Real | np.bool_) and float(label).is_integer() for label in classes
    )
    if not (are_strings or are_integers):
        raise ValueError(
            f"{name} must contain only integers or only strings, got {reprlib.repr(classes)}. "
            "Use discrete class labels of one type."
        )
    return sorted(classes)


def _check_labels(labels: ArrayLike, column_count: int) -> list[Any]:
    """Validate the `labels` parameter, and return it as a list."""
    label_array = _as_label_array(labels)
    if label_array.shape != (column_count,):
        raise ValueError(
            f"labels must have one class per column of y_score, shape ({column_count},), "
            f"got shape {label_array.shape}. Pass the classifier's classes_."
        )
    classes = label_array.tolist()
    sorted_classes = _sort_classes(classes, "labels")
    if len(sorted_classes) < len(classes):
        raise ValueError(f"labels has duplicates: {classes}. List each class once.")
    if classes != sorted_classes:
        raise ValueError(
            f"labels={classes} is not sorted, so the column order of y_score is ambiguous. "
            f"Order both as {sorted_classes}."
        )
    return classes


def _check_inferred_classes(classes: list[Any], column_count: int) -> None:
    """Raise `ValueError` unless the `classes` of `y_true` identify the columns of `y_score`."""
    if IGNORE_LABEL in classes:
        raise ValueError(
            "y_true contains -1, which is ambiguous: it may be a class or mark ignored samples. "
            "Pass labels= with the class of each column of y_score; -1 is ignored unless listed."
        )
    mismatch = (
        f"y_true has {len(classes)} classes, {reprlib.repr(classes)}, but y_score has "
        f"{column_count} columns"
    )
    if len(classes) < column_count:
        raise ValueError(
            f"{mismatch}, so the class of each column is ambiguous. If a class is absent from "
            "y_true, pass labels= with all classes in sorted order."
        )
    if len(classes) > column_count:
        raise ValueError(f"{mismatch}. Pass one column of scores per class.")


def _binarize_multiclass(y: np.ndarray, column_count: int, labels: ArrayLike | None) -> np.ndarray:
    """Return the indicators of the 1-D labels `y`, in shape (n_samples, column_count)."""
    if column_count < 2:
        raise ValueError(
            f"y_true is 1-D and y_score has {column_count} column, so the scored class is "
            "ambiguous. Pass one column per class, or indicators and scores that are both 1-D."
        )
    sample_labels = y.tolist()
    classes = _sort_classes(sample_labels, "y_true")
    if labels is None:
        _check_inferred_classes(classes, column_count)
    else:
        classes = _check_labels(labels, column_count)
    column_by_class = {label: column for column, label in enumerate(classes)}
    indicators = np.zeros((len(y), column_count), np.int8)
    for index, label in enumerate(sample_labels):
        if label in column_by_class:
            indicators[index, column_by_class[label]] = 1
        elif label == IGNORE_LABEL:
            indicators[index] = IGNORE_LABEL
        else:
            with annotate_sample_error(index):
                raise ValueError(
                    f"y_true contains {label!r}, which is not in labels={classes}. "
                    "List every class in labels, with one column of y_score for each."
                )
    return indicators


def binarize_target(
    y_true: Any, score_shape: tuple[int, ...], labels: ArrayLike | None
) -> np.ndarray:
    """Return `y_true` as indicators of 1, 0 or -1 (ignored), in the shape of the scores."""
    y = check_target(y_true, "y_true")
    if y.ndim == 1 and len(score_shape) == 2 and len(y) == score_shape[0]:
        return _binarize_multiclass(y, score_shape[1], labels)
    if y.shape != score_shape:
        raise ValueError(
            f"y_true has shape {y.shape}, and y_score has shape {score_shape}. Pass indicators and "
            "scores of the same shape, or class labels of shape (n_samples,) and scores of shape "
            "(n_samples, n_classes)."
        )
    if labels is not None:
        raise ValueError(
            "labels applies only to a 1-D y_true with a 2-D y_score, but both have shape "
            f"{y.shape}. Omit labels, or pass class labels and one column of scores per class."
        )
    if y.ndim == 1 and not np.isin(y, (IGNORE_LABEL, 0, 1)).all():
        raise ValueError(
            f"y_true has the labels {reprlib.repr(list(dict.fromkeys(y.tolist())))} and y_score is "
            "1-D, so the scored class is ambiguous. Pass y_true == positive_class, or scores of "
            "shape (n_samples, n_classes)."
        )
    return check_indicators(y, "y_true")
