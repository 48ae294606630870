"""The base class of classifiers that fit one binary problem per class."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from skcolor._utils import (
    IGNORE_LABEL,
    Constraints,
    as_label_array,
    check_indicators,
    check_sample_weight,
    make_string_options,
)
from skcolor.ensemble._calibration import DEFAULT_SCALE, Split, fit_calibration, iter_splits

CLASSIFIER_CONSTRAINTS: Constraints = {
    "class_weight": [make_string_options("balanced"), dict, None],
    "class_prior": [make_string_options("auto", "uniform", "empirical")],
    "cv": ["cv_object"],
}


@dataclass(frozen=True)
class Targets:
    """Binary problems. Both arrays have shape (n_samples, n_problems)."""

    is_positive: np.ndarray
    weights: np.ndarray  # Zero where a sample is ignored.
    groups: np.ndarray | None
    cv: Any  # The classifier's inner folds, which can be iterated repeatedly.

    def iter_splits(self, cv: Any, problem_index: int) -> Iterator[Split]:
        """Yield the inner folds of one problem."""
        class_indices = self.is_positive[:, problem_index].astype(int)
        return iter_splits(cv, class_indices, self.weights[:, problem_index], self.groups)


# Given problem, training and test indices, returns scores of shape (n_test, n_given_problems).
ScoreProblems = Callable[[list[int], np.ndarray, np.ndarray], np.ndarray]


def _has_ignored_and_absent_labels(y: np.ndarray) -> bool:
    return y.dtype.kind in "if" and {IGNORE_LABEL, 0} <= set(y.flat) <= {IGNORE_LABEL, 0, 1}


class BaseOneVsRestClassifier(ClassifierMixin, BaseEstimator):
    """Base class that fits one binary classifier per class, or a single one for two classes.

    Parameters
    ----------
    class_prior : {"auto", "uniform", "empirical"}, default="auto"
        How probable each class is taken to be, before weights. "uniform" treats all classes alike,
        so that `predict` has a high balanced accuracy. "empirical" uses the training frequencies,
        for a high plain accuracy and for probabilities that match those frequencies. "auto" is
        "empirical" for a multilabel `y`, and otherwise "uniform".
    cv : int, cross-validation splitter, iterable or None, default=5
        The inner folds whose scores set the decision offsets and the probabilities. An integer is
        the maximum number of stratified folds, which keep `groups` together. None skips this: the
        scores are then the learner's own, which rarely favor a small class.
    """

    __metadata_request__fit = {"groups": True}
    class_weight: Any
    class_prior: str
    cv: Any

    def _encode_labels(self, y: Any) -> np.ndarray:
        """Set `classes_`, and return each sample's class index, or -1, for each output."""
        if y is None:
            raise ValueError("This classifier requires y to be passed, but the target y is None.")
        y = as_label_array(y, "y")
        self.multilabel_ = y.ndim == 2 and y.shape[1] > 1
        if self.multilabel_:
            self.classes_ = np.arange(y.shape[1])
            return check_indicators(y, "A multilabel y")
        if _has_ignored_and_absent_labels(y):
            if y.ndim == 2:
                self.classes_ = np.arange(2)
                return check_indicators(y, "y")
            if 1 in y:
                raise ValueError(
                    "y holds -1, 0 and 1, which may be a masked label or three classes. To ignore "
                    "-1, pass one column, y[:, None]. For three classes, pass y + 1."
                )
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y needs at least two classes, got one class: {self.classes_}.")
        return class_indices[:, None]

    def _apply_class_weight(self, class_indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weights = weights * (class_indices != IGNORE_LABEL)
        if self.class_weight is None or not weights.any():
            return weights
        if self.class_weight == "balanced":
            totals = np.bincount(class_indices.clip(0), weights)
            factors = totals[totals > 0].mean() / np.where(totals > 0, totals, 1)
        else:
            classes = np.arange(2) if self.multilabel_ else self.classes_
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
            if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
                raise ValueError(
                    f"class_weight must be non-negative and not all zero, got {self.class_weight}."
                )
        return weights * factors[class_indices]

    def _make_targets(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Targets:
        labels = self._encode_labels(y)
        check_consistent_length(X, labels, groups)
        sample_weights = check_sample_weight(sample_weight, len(labels))
        weights = np.column_stack(
            [self._apply_class_weight(column, sample_weights) for column in labels.T]
        )
        is_positive = labels == (np.arange(len(self.classes_)) if self._is_multiclass() else 1)
        if groups is not None:
            _, groups = np.unique(as_label_array(groups, "groups"), return_inverse=True)
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
        return Targets(is_positive, np.broadcast_to(weights, is_positive.shape), groups, cv)

    def _is_multiclass(self) -> bool:
        return not self.multilabel_ and len(self.classes_) > 2

    def _compute_priors(
        self, class_indices: np.ndarray, weights: np.ndarray, class_count: int
    ) -> np.ndarray:
        """Return values in proportion to each class's prior probability."""
        totals = np.bincount(class_indices, weights, class_count)
        is_empirical = (
            self.multilabel_ if self.class_prior == "auto" else self.class_prior == "empirical"
        )
        if is_empirical or self.class_weight == "balanced":  # Its totals are already equal.
            return totals
        return totals / np.maximum(np.bincount(class_indices, weights > 0, class_count), 1)

    def _calibrate(self, targets: Targets, score_problems: ScoreProblems) -> np.ndarray:
        """Set `probability_scale_`, and return the offset of each problem's score."""
        problem_count, cv = targets.is_positive.shape[1], targets.cv
        offsets = np.zeros(problem_count)
        self.probability_scale_ = np.full(problem_count, DEFAULT_SCALE)
        if cv is None:
            return offsets
        if self._is_multiclass():
            tasks = [
                (list(range(problem_count)), targets.is_positive.argmax(axis=1), problem_count)
            ]
        else:
            tasks = [
                ([index], column.astype(int), 2)
                for index, column in enumerate(targets.is_positive.T)
            ]
        for problems, class_indices, class_count in tasks:
            weights = targets.weights[:, problems[0]]
            splits = iter_splits(cv, class_indices, weights, targets.groups)
            score_fold = functools.partial(score_problems, problems)
            priors = self._compute_priors(class_indices, weights, class_count)
            calibration = fit_calibration(score_fold, splits, class_indices, weights, priors)
            offsets[problems], self.probability_scale_[problems] = calibration
        return offsets

    @staticmethod
    def _squeeze_binary_scores(scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each sample.

        Parameters
        ----------
        X : array-like
            The samples, as for :meth:`decision_function`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            One of `classes_` or, for a multilabel target, 0 or 1 for each label.
        """
        scores = self.decision_function(X)
        if self.multilabel_:
            return (scores > 0).astype(int)
        class_indices = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[class_indices]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the sigmoid or softmax of `probability_scale_` times the scores.

        Parameters
        ----------
        X : array-like
            The samples, as for :meth:`decision_function`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probability of each of `classes_`. Rows sum to 1, except for a multilabel target.
        """
        logits = self.decision_function(X) * self.probability_scale_
        if logits.ndim == 1:
            return expit(np.column_stack([-logits, logits]))
        return expit(logits) if self.multilabel_ else softmax(logits, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. For a multilabel target, every label that is not -1 must be right.

        Parameters
        ----------
        X : array-like
            The samples, as for :meth:`decision_function`.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The true labels. A sample whose labels are all -1 is ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample in the mean.

        Returns
        -------
        float
            The fraction of samples that are predicted correctly.
        """
        predictions, y = self.predict(X), as_label_array(y, "y")
        is_masked_column = (
            np.array_equal(self.classes_, [0, 1]) and y.dtype.kind in "if" and -1 in y
        )
        if not (self.multilabel_ or is_masked_column):
            return accuracy_score(y, predictions, sample_weight=sample_weight)
        predictions = predictions.reshape(len(predictions), -1)
        labels = y if is_masked_column and not self.multilabel_ else check_indicators(y, "y")
        if labels.size != predictions.size:
            raise ValueError(f"y must have shape {predictions.shape}, got {labels.shape}.")
        labels = labels.reshape(predictions.shape)
        is_ignored = labels == IGNORE_LABEL
        weights = check_sample_weight(sample_weight, len(labels)) * ~is_ignored.all(axis=1)
        return float(
            np.average(((predictions == labels) | is_ignored).all(axis=1), weights=weights)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
