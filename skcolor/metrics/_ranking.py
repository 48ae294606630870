"""Average precision and the ROC equal error rate, and their scorers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import precision_recall_curve, roc_curve

from skcolor._utils import IGNORE_LABEL
from skcolor.metrics._targets import binarize_target, check_target


def _iter_binary_problems(
    y_true: Any, y_score: ArrayLike, difficult: ArrayLike | None, labels: ArrayLike | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each class's indicators and scores, without the ignored samples."""
    scores = np.asarray(y_score, float)
    indicators = binarize_target(y_true, scores.shape, labels)
    is_included = indicators != IGNORE_LABEL
    if difficult is not None:
        is_difficult = np.asarray(difficult, bool)
        if is_difficult.shape not in (np.shape(y_true), scores.shape):
            raise ValueError(
                f"difficult must have the shape of y_true, {np.shape(y_true)}, or of y_score, "
                f"{scores.shape}, got {is_difficult.shape}."
            )
        is_included[is_difficult] = False
    columns = (np.atleast_2d(array.T) for array in (indicators, scores, is_included))
    for class_indicators, class_scores, mask in zip(*columns):
        yield class_indicators[mask], class_scores[mask]


def _average_over_classes(values: list[float], average: str | None, requirement: str) -> Any:
    """Apply `average` to `values`, which are NaN for classes that do not meet `requirement`."""
    if average not in ("macro", None):
        raise ValueError(f"average must be 'macro' or None, got {average!r}.")
    if np.isnan(values).all():
        raise ValueError(
            f"The metric is undefined: no class in y_true has {requirement}. "
            "Evaluate on more samples, or use a stratified split."
        )
    return np.array(values) if average is None else float(np.nanmean(values))


def _compute_interpolated_average_precision(indicators: np.ndarray, scores: np.ndarray) -> float:
    if not indicators.any():
        return np.nan
    precision, recall, _ = precision_recall_curve(indicators, scores)
    recall_levels = np.arange(11)[:, None] / 10
    # The curve's last point, with precision 1 and recall 0, corresponds to no threshold.
    reaches_level = recall[:-1] >= recall_levels
    interpolated_precision = (precision[:-1] * reaches_level).max(axis=1)
    return interpolated_precision.mean()


def voc_average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    difficult: ArrayLike | None = None,
    *,
    average: str | None = "macro",
    labels: ArrayLike | None = None,
) -> Any:
    """Compute the 11-point interpolated average precision of PASCAL VOC2007.

    It is the mean, over the recall levels 0, 0.1, ..., 1, of the maximum precision at that recall
    or above. Samples with tied scores share one threshold, so their order has no effect.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        Either indicators with the shape of `y_score` (1 for present, 0 for absent, and -1 for
        ignored), or 1-D class labels (integers or strings) with a 2-D `y_score`. Each class is
        then evaluated against the rest, even if there are only two.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes)
        The decision values or probabilities. A higher score ranks a sample earlier. For class
        labels, the columns are in sorted class order.
    difficult : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
        A Boolean mask of further entries to ignore, with the shape of `y_true` or of `y_score`.
    average : {"macro"} or None, default="macro"
        "macro" returns the mean over the classes that have a positive sample. None returns each
        class's value, which is NaN for a class without one.
    labels : array-like of shape (n_classes,), default=None
        The class of each column of `y_score`, in sorted order, such as a classifier's `classes_`.
        It applies to class labels only, and is required if a class is absent from `y_true` or if
        `y_true` contains -1. Samples labeled -1 are ignored unless `labels` contains -1. None uses
        the distinct values of `y_true`.

    Returns
    -------
    float or ndarray of shape (n_classes,)
        The average precision, from 0 to 1. Higher is better.

    See Also
    --------
    voc_average_precision_scorer : This metric as a scorer for model selection.
    sklearn.metrics.average_precision_score : Average precision without interpolation.

    Examples
    --------
    >>> from skcolor.metrics import voc_average_precision
    >>> round(voc_average_precision([1, 0, 0, 1, 1], [5, 4, 3, 2, 1]), 3)
    0.745

    With class labels, of which "cow" is absent:

    >>> scores = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
    >>> voc_average_precision(["cat", "dog"], scores, average=None, labels=["cat", "cow", "dog"])
    array([ 1., nan,  1.])
    """
    problems = _iter_binary_problems(y_true, y_score, difficult, labels)
    values = [_compute_interpolated_average_precision(*problem) for problem in problems]
    return _average_over_classes(values, average, "a positive sample")


def _compute_equal_error_rate(indicators: np.ndarray, scores: np.ndarray) -> float:
    if indicators.all() or not indicators.any():
        return np.nan
    false_positive_rates, true_positive_rates, _ = roc_curve(indicators, scores)
    # FPR = 1 - TPR where FPR + TPR = 1, and that sum increases along the curve.
    return np.interp(1, false_positive_rates + true_positive_rates, false_positive_rates)


def roc_equal_error_rate(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    labels: ArrayLike | None = None,
) -> Any:
    """Compute the **error** rate at which the false positive and false negative rates are equal.

    The ROC curve is interpolated linearly. Papers often report one minus this value, the true
    positive rate at the same point, which :func:`roc_equal_error_scorer` returns.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        Either indicators with the shape of `y_score` (1 for present, 0 for absent, and -1 for
        ignored), or 1-D class labels (integers or strings) with a 2-D `y_score`. Each class is
        then evaluated against the rest, even if there are only two.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes)
        The decision values or probabilities. A higher score ranks a sample earlier. For class
        labels, the columns are in sorted class order.
    average : {"macro"} or None, default="macro"
        "macro" returns the mean over the classes that have both positive and negative samples.
        None returns each class's value, which is NaN for any other class.
    labels : array-like of shape (n_classes,), default=None
        The class of each column of `y_score`, in sorted order, such as a classifier's `classes_`.
        It applies to class labels only, and is required if a class is absent from `y_true` or if
        `y_true` contains -1. Samples labeled -1 are ignored unless `labels` contains -1. None uses
        the distinct values of `y_true`.

    Returns
    -------
    float or ndarray of shape (n_classes,)
        The equal error rate. Lower is better: 0 is a perfect ranking, and 0.5 is chance level.

    See Also
    --------
    roc_equal_error_scorer : One minus this metric, as a scorer for model selection.
    sklearn.metrics.roc_curve : The ROC curve.

    Examples
    --------
    >>> from skcolor.metrics import roc_equal_error_rate
    >>> roc_equal_error_rate([0, 0, 0, 1, 0, 1, 1, 1], range(8))
    0.25
    >>> roc_equal_error_rate(["cat", "cow", "dog"], [[2, 1, 0], [0, 2, 1], [1, 0, 2]])
    0.0
    """
    problems = _iter_binary_problems(y_true, y_score, None, labels)
    values = [_compute_equal_error_rate(*problem) for problem in problems]
    return _average_over_classes(values, average, "both positive and negative samples")


def _score_estimator(metric: Callable[..., float], estimator: Any, X: Any, y: Any) -> float:
    """Return `metric` of the continuous predictions of `estimator` on `X`."""
    y = check_target(y, "y")
    if hasattr(estimator, "decision_function"):
        scores = np.asarray(estimator.decision_function(X))
    else:
        scores = np.asarray(estimator.predict_proba(X))
    if scores.ndim == 3:  # A multilabel forest returns one (n_samples, 2) array per class.
        scores = scores[..., -1].T
    if y.ndim == 2 and y.shape[1] > 1:
        return metric(y, scores)
    y = y.reshape(-1, 1)
    indicators = (y == estimator.classes_).astype(np.int8)
    if np.array_equal(estimator.classes_, [0, 1]):
        indicators[y[:, 0] == IGNORE_LABEL] = IGNORE_LABEL
    if len(estimator.classes_) == 2:
        return metric(indicators[:, 1], scores if scores.ndim == 1 else scores[:, -1])
    return metric(indicators, scores)


def voc_average_precision_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score a classifier by its mean :func:`voc_average_precision`.

    Pass this function as the `scoring` parameter of scikit-learn's model selection tools.

    Parameters
    ----------
    estimator : classifier
        A fitted classifier. Its `decision_function` gives the scores, or else its `predict_proba`.
    X : array-like of shape (n_samples,) or (n_samples, n_features)
        The test samples.
    y : array-like of shape (n_samples,) or (n_samples, n_classes)
        The binary, multiclass or multilabel target. A binary target is scored for
        ``estimator.classes_[1]`` only. -1 is ignored in a multilabel target, and in a single
        column, 1-D or of shape (n_samples, 1), if ``estimator.classes_`` is [0, 1].

    Returns
    -------
    float
        The mean average precision, from 0 to 1. Higher is better.

    See Also
    --------
    voc_average_precision : The metric, computed from scores.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skcolor.metrics import voc_average_precision_scorer
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> voc_average_precision_scorer(LogisticRegression().fit(X, y), X, y)
    1.0
    """
    return _score_estimator(voc_average_precision, estimator, X, y)


def roc_equal_error_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score a classifier by its **true positive rate** at the equal error point.

    Pass this function as the `scoring` parameter of scikit-learn's model selection tools.

    Parameters
    ----------
    estimator : classifier
        A fitted classifier. Its `decision_function` gives the scores, or else its `predict_proba`.
    X : array-like of shape (n_samples,) or (n_samples, n_features)
        The test samples.
    y : array-like of shape (n_samples,) or (n_samples, n_classes)
        The binary, multiclass or multilabel target. A binary target is scored for
        ``estimator.classes_[1]`` only. -1 is ignored in a multilabel target, and in a single
        column, 1-D or of shape (n_samples, 1), if ``estimator.classes_`` is [0, 1].

    Returns
    -------
    float
        One minus the mean :func:`roc_equal_error_rate`, from 0 to 1. Higher is better.

    See Also
    --------
    roc_equal_error_rate : The error rate, computed from scores.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skcolor.metrics import roc_equal_error_scorer
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> roc_equal_error_scorer(LogisticRegression().fit(X, y), X, y)
    1.0
    """
    return 1 - _score_estimator(roc_equal_error_rate, estimator, X, y)
