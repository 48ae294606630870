"""The sentences and tables that the terminal and the report share."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from skcolor._utils import FilePath, Samples, as_sample_list
from skcolor.workflows._comparison import compare_evaluations
from skcolor.workflows._dataset import Grouping, format_image_name
from skcolor.workflows._evaluation import Evaluation
from skcolor.workflows._folds import Fold, get_held_out_split
from skcolor.workflows._statistics import Estimate
from skcolor.workflows._table import format_label

METRIC_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "mean_average_precision": "mAP",
    "roc_auc": "ROC AUC",
    "recall": "recall",
    "precision": "precision",
    "average_precision": "AP",
}
_PERCENTAGE_METRICS = {"accuracy", "balanced_accuracy", "recall", "precision"}


def format_estimate(metric: str, estimate: Estimate) -> tuple[str, str, str]:
    """Return the value, the interval and the chance level."""
    if math.isnan(estimate.value):
        return "undefined", "", ""
    specification = ".1%" if metric in _PERCENTAGE_METRICS else ".3f"
    value, low, high, chance = (format(number, specification) for number in estimate)
    return value, f"{low} to {high}", chance


def format_metrics(evaluation: Evaluation) -> list[str]:
    """Return the cells of an evaluation's row in a summary table.

    Parameters
    ----------
    evaluation : Evaluation
        The result of :func:`evaluate_classifier`.

    Returns
    -------
    list of str
        The accuracy, the balanced accuracy, the mean average precision and the seconds.
    """
    estimates = evaluation.estimate_metrics()
    names = "accuracy", "balanced_accuracy", "mean_average_precision"
    values = [format_estimate(name, estimates[name])[0] for name in names]
    return [*values, f"{evaluation.seconds:.0f}"]


def format_comparison(evaluations: Mapping[str, Evaluation]) -> str:
    """Return a sentence on whether the two best of at least two evaluations differ."""
    best, runner_up, metric, difference, is_significant = compare_evaluations(evaluations)
    value, interval, _ = format_estimate(metric, difference)
    if metric in _PERCENTAGE_METRICS:
        value, interval = value.replace("%", " points"), interval.replace("%", "")
    verdict = "is better than" if is_significant else "is not distinguishable from"
    return (
        f"{best} {verdict} {runner_up}: the difference in {METRIC_TITLES[metric]} is {value} "
        f"(95% interval {interval})."
    )


def _format_table(title: str, evaluation: Evaluation) -> str:
    rows = [("value", "95% interval", "chance", title)]
    for metric, estimate in evaluation.estimate_metrics().items():
        rows.append((*format_estimate(metric, estimate), METRIC_TITLES[metric]))
    for label, estimates in evaluation.estimate_class_metrics().items():
        for metric in "recall", "precision":
            rows.append((*format_estimate(metric, estimates[metric]), f"{metric} of {label}"))
    # The names are last, where their lengths and wide characters cannot misalign a column.
    return "\n".join("{:>9}{:>18}{:>8}  {}".format(*row) for row in rows)


def format_evaluations(evaluations: Mapping[str, Evaluation]) -> str:
    """Return each classifier's metrics, intervals and chance levels, and their comparison.

    Parameters
    ----------
    evaluations : dict of str to Evaluation
        The results of :func:`evaluate_classifier` with the same folds, by the name to display.

    Returns
    -------
    str
        One plain-text table for each classifier and, for several, the result of
        :func:`compare_evaluations`.
    """
    sections = [_format_table(name, evaluation) for name, evaluation in evaluations.items()]
    if len(evaluations) > 1:
        sections.append(format_comparison(evaluations))
    return "\n\n".join(sections)


def format_protocol(
    labels: ArrayLike,
    folds: Sequence[Fold],
    split: ArrayLike | None = None,
    grouping: Grouping | None = None,
) -> str:
    """Return the numbers of images, classes, folds, groups and duplicates of an evaluation.

    Parameters
    ----------
    labels : array-like of shape (n_images,) or (n_images, n_classes)
        Each image's class, or its row of 0 and 1.
    folds : list of tuple of ndarray
        The result of :func:`make_folds`.
    split : array-like of shape (n_images,), default=None
        The split that :func:`make_folds` received.
    grouping : Grouping, default=None
        The result of :func:`group_images`.

    Returns
    -------
    str
        One line and, if any group has several images, a second.
    """
    labels, (train_indices, test_indices) = np.asarray(labels), folds[0]
    class_count = len(np.unique(labels)) if labels.ndim == 1 else labels.shape[1]
    split_name = get_held_out_split(split)
    text = f"{len(train_indices) + len(test_indices)} images, {class_count} classes, "
    if len(folds) == 1:
        text += f"{len(train_indices)} for training and {len(test_indices)} in the "
        text += f"{split_name or 'test'} split"
    else:
        text += f"{len(folds)} folds" + (f", without the {split_name} split" if split_name else "")
    if grouping is not None and len(np.unique(grouping.groups)) < len(labels):
        group_count = len(np.unique(grouping.groups[np.concatenate(folds[0])]))
        text += f"\n{group_count} groups, none of which is in both training and test images"
        if duplicate_count := sum(len(indices) - 1 for indices in grouping.duplicates):
            text += f"; duplicates of another image: {duplicate_count}"
    return text


def format_conflicts(
    grouping: Grouping,
    images: Samples,
    labels: ArrayLike,
    *,
    class_names: Sequence[str] | None = None,
    root: FilePath | None = None,
) -> list[str]:
    """Return one sentence for each set of copies whose labels differ.

    Parameters
    ----------
    grouping : Grouping
        The result of :func:`group_images`.
    images : array-like of shape (n_images,)
        The images that it received.
    labels : array-like of shape (n_images,) or (n_images, n_classes)
        The labels that it received.
    class_names : list of str, default=None
        The name of each column of multilabel `labels`.
    root : str or path-like, default=None
        The directory relative to which paths are shown. None shows them as they are.

    Returns
    -------
    list of str
        The sentences, which give each copy's name and label.
    """
    images, labels = as_sample_list(images), np.asarray(labels)
    classes = np.arange(labels.shape[-1]) if class_names is None else np.asarray(class_names)
    sentences = []
    for indices in grouping.conflicts:
        copies = ", ".join(
            f"{format_image_name(images[i], i, root)} ({format_label(labels[i], classes)})"
            for i in indices
        )
        sentences.append(f"Duplicates have conflicting labels: {copies}.")
    return sentences
