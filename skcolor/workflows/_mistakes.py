"""Ranking a classifier's mistakes."""

from typing import NamedTuple

import numpy as np

from skcolor.workflows._metrics import binarize_labels


class Mistake(NamedTuple):
    image_index: int
    class_index: int  # The predicted class or, in a multilabel row, the most wrong one.


def rank_mistakes(
    classes: np.ndarray, labels: np.ndarray, predicted_labels: np.ndarray, scores: np.ndarray
) -> list[Mistake]:
    """Return the mistakes by decreasing margin of the wrong score."""
    is_true, is_predicted = (binarize_labels(y, classes) for y in (labels, predicted_labels))
    if labels.ndim == 1:
        margins = scores - scores[is_true][:, None]
        is_wrong = is_predicted & ~is_true
    else:
        is_probability = scores.min() >= 0 and scores.max() <= 1
        margins = np.abs(scores - 0.5 * is_probability)
        is_wrong = is_predicted != is_true
    margins = np.where(is_wrong, margins, -np.inf)
    order = np.argsort(-margins.max(axis=1), kind="stable")
    return [Mistake(int(i), int(margins[i].argmax())) for i in order if is_wrong[i].any()]
