"""Scoring a classifier on held-out images."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length

from skcolor._utils import Samples, as_label_array, as_sample_list, to_object_array
from skcolor.inspection import compute_evidence_map
from skcolor.workflows._folds import Fold
from skcolor.workflows._metrics import Statistics, binarize_labels, compute_statistics
from skcolor.workflows._mistakes import rank_mistakes
from skcolor.workflows._prediction import predict_batch
from skcolor.workflows._previews import reduce_evidence_map
from skcolor.workflows._statistics import Estimate, make_estimate
from skcolor.workflows._training import fit_classifier

# Each fold's test images train the other folds' models, so errors correlate across folds. For a
# linear classifier that multiplies the variance by between 1 (separable classes) and 1 + 2 / pi
# (meaningless labels). benchmarks/intervals.py measures the coverage at both ends.
_CROSS_VALIDATION_VARIANCE_FACTOR = 1.4


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A classifier's predictions for held-out images, fold after fold.

    Parameters
    ----------
    images : ndarray of shape (n_images,)
        The held-out images.
    classes : ndarray of shape (n_classes,)
        The class of each column of `scores`.
    labels : ndarray of shape (n_images,) or (n_images, n_classes)
        The true classes, or multilabel rows of 0 and 1.
    predicted_labels : ndarray of shape (n_images,) or (n_images, n_classes)
        The predictions, in the same form.
    scores : ndarray of shape (n_images, n_classes)
        The scores, which are higher for more likely classes.
    fold_indices : ndarray of shape (n_images,)
        The fold in which each image was held out.
    seconds : float
        The wall time of all fits and predictions.
    groups : ndarray of shape (n_images,), default=None
        Each image's group. None gives each image its own.
    image_indices : ndarray of shape (n_images,), default=None
        Each image's index in the data set. None means consecutive indices.
    evidence_maps : dict of int to ndarray, default={}
        The evidence maps of the worst mistakes, by index in `images`, with at most 240 pixels
        per side.
    """

    images: np.ndarray
    classes: np.ndarray
    labels: np.ndarray
    predicted_labels: np.ndarray
    scores: np.ndarray
    fold_indices: np.ndarray
    seconds: float
    groups: Any = None
    image_indices: Any = None
    evidence_maps: dict[int, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in "groups", "image_indices":
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.arange(len(self.labels)))

    @functools.cached_property
    def _statistics(self) -> Statistics:
        return compute_statistics(
            self.classes, self.labels, self.predicted_labels, self.scores, self.groups
        )

    @property
    def _variance_factor(self) -> float:
        return _CROSS_VALIDATION_VARIANCE_FACTOR if np.ptp(self.fold_indices) else 1.0

    def compute_metrics(self) -> dict[str, float]:
        """Return the metrics of the pooled predictions of all folds.

        Returns
        -------
        dict of str to float
            The values of "accuracy", "balanced_accuracy", "mean_average_precision" (without
            interpolation) and "roc_auc". The last three are means over the classes.
        """
        return {name: estimate.value for name, estimate in self.estimate_metrics().items()}

    def estimate_metrics(self) -> dict[str, Estimate]:
        """Return the metrics with their 95% intervals over groups, and their chance levels.

        Returns
        -------
        dict of str to Estimate
            The keys are those of :meth:`compute_metrics`.
        """
        return self._make_estimates(self._statistics.overall)

    def estimate_class_metrics(self) -> dict[Any, dict[str, Estimate]]:
        """Return each class's metrics with their 95% intervals and their chance levels.

        Returns
        -------
        dict of class to dict of str to Estimate
            The "recall", "precision" and "average_precision" of each of `classes`.
        """
        per_class = self._statistics.per_class
        return {label: self._make_estimates(statistics) for label, statistics in per_class.items()}

    def _make_estimates(self, statistics: dict[str, Any]) -> dict[str, Estimate]:
        factor = self._variance_factor
        return {name: make_estimate(statistic, factor) for name, statistic in statistics.items()}


def _find_classes(
    labels: np.ndarray, folds: Sequence[Fold], class_names: Sequence[str] | None
) -> np.ndarray:
    if labels.ndim == 1:
        return np.unique(labels[np.concatenate([np.concatenate(fold) for fold in folds])])
    if not (is_valid := np.isin(labels, (0, 1))).all():
        raise ValueError(f"Multilabel labels must be 0 or 1, got {labels[~is_valid][0]}.")
    if class_names is not None and len(class_names) != labels.shape[1]:
        raise ValueError(
            f"class_names must name the {labels.shape[1]} columns of labels, got {class_names}."
        )
    return np.arange(labels.shape[1]) if class_names is None else np.asarray(class_names)


def _check_folds(
    folds: Sequence[Fold], labels: np.ndarray, classes: np.ndarray, groups: np.ndarray
) -> None:
    for train_indices, test_indices in folds:
        is_present = binarize_labels(labels[train_indices], classes).any(axis=0)
        if not is_present.all():
            raise ValueError(
                f"The classes {classes[~is_present].tolist()} have no training image in a fold. "
                "Add training images for them, or check the spelling of their names."
            )
        if shared_groups := np.intersect1d(groups[train_indices], groups[test_indices]).tolist():
            raise ValueError(
                f"The group {shared_groups[0]!r} has training and test images in one of folds. "
                "Pass the same groups to make_folds."
            )


def evaluate_classifier(
    model: BaseEstimator,
    images: Samples,
    labels: ArrayLike,
    folds: Sequence[Fold],
    *,
    groups: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
    n_evidence_maps: int = 0,
) -> Evaluation:
    """Fit a clone of a classifier in each fold, and predict that fold's test images.

    Parameters
    ----------
    model : estimator
        A classifier of images with `decision_function` or `predict_proba`. It is not modified.
    images : array-like of shape (n_images,)
        The images.
    labels : array-like of shape (n_images,) or (n_images, n_classes)
        Each image's class, or its row of 0 and 1.
    folds : list of tuple of ndarray
        The training indices and test indices of each fold, such as :func:`make_folds` returns.
    groups : array-like of shape (n_images,), default=None
        Each image's group, as from :func:`group_images`. They are the independent units of the
        confidence intervals, and are passed to :func:`fit_classifier`.
    class_names : list of str, default=None
        The name of each column of multilabel `labels`. One-dimensional `labels` do not use them.
    n_evidence_maps : int, default=0
        The number of worst mistakes that get the result of
        :func:`~skcolor.inspection.compute_evidence_map` for the wrong class, from the model that
        made the mistake. Each fold computes at most this many.

    Returns
    -------
    Evaluation
        The predictions for the test images.

    See Also
    --------
    compare_evaluations : Test whether the best classifier differs from the next.
    write_report : Show the result as a web page.
    """
    if n_evidence_maps < 0:
        raise ValueError(f"n_evidence_maps must be at least 0, got {n_evidence_maps}.")
    images, labels = to_object_array(as_sample_list(images)), as_label_array(labels, "labels")
    check_consistent_length(images, labels, groups)
    # An image that several folds hold out is still one independent unit.
    units = np.arange(len(labels)) if groups is None else as_label_array(groups, "groups")
    folds = list(folds)
    classes = _find_classes(labels, folds, class_names)
    _check_folds(folds, labels, classes, units)
    indices = np.concatenate([test_indices for _, test_indices in folds])
    results, seconds, evidence_maps = [], 0.0, dict[int, np.ndarray]()
    for train_indices, test_indices in folds:
        start_time = time.perf_counter()
        train_groups = None if groups is None else units[train_indices]
        fitted_model = fit_classifier(
            model, images[train_indices], labels[train_indices], groups=train_groups
        )
        results.append(predict_batch(fitted_model, images[test_indices]))
        seconds += time.perf_counter() - start_time
        predicted_labels, scores = map(np.concatenate, zip(*results))
        mistakes = rank_mistakes(classes, labels[indices[: len(scores)]], predicted_labels, scores)
        fold_start, worst_mistakes = len(scores) - len(test_indices), mistakes[:n_evidence_maps]
        for row, class_index in worst_mistakes:
            if row >= fold_start:
                class_label = classes[class_index] if labels.ndim == 1 else class_index
                evidence_map = compute_evidence_map(fitted_model, images[indices[row]], class_label)
                evidence_maps[row] = reduce_evidence_map(evidence_map)
        del fitted_model  # The next fit must not hold two models.
    fold_sizes = [len(test_indices) for _, test_indices in folds]
    return Evaluation(
        images=images[indices],
        classes=classes,
        labels=labels[indices],
        predicted_labels=predicted_labels,
        scores=scores,
        fold_indices=np.repeat(np.arange(len(folds)), fold_sizes),
        seconds=seconds,
        groups=units[indices],
        image_indices=indices,
        evidence_maps={
            row: evidence_maps[row] for row, _ in worst_mistakes if row in evidence_maps
        },
    )
