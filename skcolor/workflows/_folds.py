"""Dividing a data set into folds, each of which keeps a group's images together."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import check_consistent_length

from skcolor._utils import as_label_array
from skcolor.workflows._metrics import binarize_labels

Fold = tuple[np.ndarray, np.ndarray]  # The training indices and the test indices.
_DEFAULT_FOLD_COUNT = 3


def get_held_out_split(split: ArrayLike | None) -> str | None:
    """Return the split that training must not use.

    Parameters
    ----------
    split : array-like of shape (n_images,) or None
        "train", "val" or "test" for each image, as :func:`~skcolor.datasets.load_image_folder`
        returns it.

    Returns
    -------
    {"test", "val"} or None
        "test" if it occurs, and otherwise "val". None if there are fewer than two splits.
    """
    names = set() if split is None else set(np.asarray(split))
    if len(names) < 2:
        return None
    return "test" if "test" in names else "val"


def _make_fixed_fold(is_held_out: np.ndarray, groups: np.ndarray, split_name: str) -> Fold:
    is_training = ~np.isin(groups, groups[is_held_out])
    if not is_training.any():
        raise ValueError(
            f"Every training image shares a group with the {split_name} split. Assign each group "
            "to one split, or remove the split to cross-validate."
        )
    if excluded_count := np.count_nonzero(~is_training & ~is_held_out):
        warnings.warn(
            f"{excluded_count} training images are excluded, because a duplicate or another image "
            f"of their group is in the {split_name} split.",
            stacklevel=3,
        )
    return np.flatnonzero(is_training), np.flatnonzero(is_held_out)


def _get_strata(labels: np.ndarray) -> np.ndarray:
    """Return each image's class or, for a multilabel row, its rarest class or else -1."""
    if labels.ndim == 1:
        return labels
    class_sizes = np.where(labels == 1, (labels == 1).sum(axis=0), np.inf)
    return np.where((labels == 1).any(axis=1), class_sizes.argmin(axis=1), -1)


def _check_fold_count(n_folds: int, labels: np.ndarray, groups: np.ndarray) -> None:
    classes = np.unique(labels) if labels.ndim == 1 else np.arange(labels.shape[1])
    masks = binarize_labels(labels, classes).T
    group_counts = [len(np.unique(groups[mask])) for mask in masks]
    index = np.argmin(group_counts)
    if not 2 <= n_folds <= group_counts[index]:
        name = repr(str(classes[index])) if labels.ndim == 1 else f"Class {index}, in sorted order,"
        size = f"{masks[index].sum()} images"
        if group_counts[index] < masks[index].sum():
            size += f", but only {group_counts[index]} groups, with duplicates counted as one"
        raise ValueError(
            "n_folds (--folds) must be from 2 to the size of the smallest class, got "
            f"{n_folds}. {name} has {size}."
        )


def make_folds(
    labels: ArrayLike,
    split: ArrayLike | None = None,
    n_folds: int | None = None,
    *,
    groups: ArrayLike | None = None,
) -> list[Fold]:
    """Return the data set's own split as one fold, or else stratified folds.

    Parameters
    ----------
    labels : array-like of shape (n_images,) or (n_images, n_classes)
        Each image's class, or its row of 0 and 1, which is stratified by its rarest class.
    split : array-like of shape (n_images,), default=None
        "train", "val" or "test" for each image. See :func:`get_held_out_split`.
    n_folds : int, default=None
        The number of shuffled folds, which exclude a held-out split. More are slower, and train
        on more images. None means the held-out split if there is one, and otherwise 3.
    groups : array-like of shape (n_images,), default=None
        Each image's group, as from :func:`group_images`. No group is on both sides of a fold.

    Returns
    -------
    list of tuple of ndarray
        The training indices and test indices of each fold, as scikit-learn's `cv` accepts them.

    Warns
    -----
    UserWarning
        If training images are excluded, because their group is also in the held-out split.

    Examples
    --------
    >>> from skcolor.workflows import make_folds
    >>> make_folds(["cat", "dog", "cat"], ["train", "val", "test"])
    [(array([0, 1]), array([2]))]
    """
    labels = as_label_array(labels, "labels")
    check_consistent_length(labels, split, groups)
    groups = np.arange(len(labels)) if groups is None else as_label_array(groups, "groups")
    is_held_out = np.zeros(len(labels), bool)
    if held_out_split := get_held_out_split(split):
        is_held_out = np.asarray(split) == held_out_split
        if n_folds is None:
            return [_make_fixed_fold(is_held_out, groups, held_out_split)]
    indices = np.flatnonzero(~is_held_out)
    labels, groups = labels[indices], groups[indices]
    n_folds = _DEFAULT_FOLD_COUNT if n_folds is None else n_folds
    _check_fold_count(n_folds, labels, groups)
    if len(np.unique(groups)) < len(groups):
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=0)
    else:
        splitter, groups = StratifiedKFold(n_folds, shuffle=True, random_state=0), None
    with warnings.catch_warnings():
        # Each class is large enough, but may be the rarest class of only a few multilabel rows.
        warnings.filterwarnings("ignore", "The least populated class")
        folds = list(splitter.split(indices, _get_strata(labels), groups))
    return [(indices[train], indices[test]) for train, test in folds if len(test)]
