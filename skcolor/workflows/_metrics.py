"""The metrics of a classifier's pooled predictions."""

from typing import Any, NamedTuple

import numpy as np

from skcolor.workflows._statistics import Jackknife, Statistic, average_statistics


class Statistics(NamedTuple):
    overall: dict[str, Statistic]  # By metric name.
    per_class: dict[Any, dict[str, Statistic]]  # By class, and then by metric name.


def binarize_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return a Boolean array of shape (n_images, n_classes), for classes or multilabel rows."""
    return labels == 1 if labels.ndim == 2 else labels[:, None] == classes


def compute_statistics(
    classes: np.ndarray,
    labels: np.ndarray,
    predicted_labels: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
) -> Statistics:
    """Return every metric. A class without a positive image counts in no mean."""
    jackknife = Jackknife(groups)
    is_true, is_predicted = (binarize_labels(y, classes) for y in (labels, predicted_labels))
    per_class, balanced_rates, areas = {}, [], []
    columns = zip(classes.tolist(), is_true.T, is_predicted.T, scores.T)
    for class_label, positives, predictions, class_scores in columns:
        recall = jackknife.compute_rate(predictions, positives, predictions.mean())
        average_precision, area = jackknife.compute_ranking(positives, class_scores)
        per_class[class_label] = {
            "recall": recall,
            "precision": jackknife.compute_rate(positives, predictions, positives.mean()),
            "average_precision": average_precision,
        }
        areas.append(area)
        if labels.ndim == 1:
            balanced_rates.append(recall)
        elif positives.any() and not positives.all():
            specificity = jackknife.compute_rate(~predictions, ~positives, 1 - predictions.mean())
            balanced_rates += [recall, specificity]
    is_correct = (is_true == is_predicted).all(axis=1)
    majority_fraction = np.unique(is_true, axis=0, return_counts=True)[1].max() / len(labels)
    precisions = [statistics["average_precision"] for statistics in per_class.values()]
    overall = {
        "accuracy": jackknife.compute_rate(is_correct, np.ones_like(is_correct), majority_fraction),
        "balanced_accuracy": average_statistics(balanced_rates or areas),
        "mean_average_precision": average_statistics(precisions),
        "roc_auc": average_statistics(areas),
    }
    return Statistics(overall, per_class)
