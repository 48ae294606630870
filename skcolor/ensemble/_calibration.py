"""Decision offsets and probability scales, from out-of-fold scores.

With scores s, the probability of class c is the softmax of scale * s_c + bias * log(n_c) +
log(prior_c). Two classes have the scores -s / 2 and s / 2. `bias` corrects the learner's preference
for large classes, and has no effect on balanced data. The two parameters are fitted with equal
weight on each class, so that a few rare samples determine them as much as the many others.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.model_selection import check_cv

DEFAULT_SCALE = 2.0  # AdaBoost's score estimates half the log-odds, and an SVM's margin is 1.
_MIN_SCALE = 1e-3  # In units of the scores' standard deviation. A ranking is never reversed.
_SCALE_PENALTY = 0.03
_BIAS_PENALTY = 0.03
# Further folds are skipped once this many samples have a score, in total and in each class.
_SUFFICIENT_SAMPLE_COUNT = 500
_SUFFICIENT_BINARY_CLASS_COUNT = 30
_SUFFICIENT_CLASS_COUNT = 5

Split = tuple[np.ndarray, np.ndarray]
# Given training and test indices, returns the test scores of shape (n_test, n_problems).
ScoreFold = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Calibration(NamedTuple):
    offsets: np.ndarray  # Added to each problem's score.
    scale: float  # Multiplies the sum, to give a logit.


def _assign_folds(class_indices: np.ndarray, groups: np.ndarray, fold_count: int) -> np.ndarray:
    """Return stratified folds of consecutive groups. A group counts for its rarest class."""
    _, group_indices = np.unique(groups, return_inverse=True)
    class_sizes = np.bincount(class_indices)
    order = np.lexsort((class_sizes[class_indices], group_indices))
    _, first_positions = np.unique(group_indices[order], return_index=True)
    group_classes = class_indices[order[first_positions]]
    group_folds = np.empty(len(group_classes), int)
    for class_index in np.unique(group_classes):
        members = np.flatnonzero(group_classes == class_index)
        folds = np.arange(len(members)) * min(fold_count, len(members)) // len(members)
        group_folds[members] = folds
    return group_folds[group_indices]


def iter_splits(
    cv: Any, class_indices: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> Iterator[Split]:
    """Yield training and test indices among the samples of positive weight."""
    is_used = weights > 0
    if not isinstance(cv, int | np.integer):
        for split in check_cv(cv).split(class_indices[:, None], class_indices, groups):
            train, test = (np.asarray(indices) for indices in split)
            yield train[is_used[train]], test[is_used[test]]
        return
    used = np.flatnonzero(is_used)
    folds = _assign_folds(class_indices[used], used if groups is None else groups[used], int(cv))
    for fold in np.unique(folds):
        yield used[folds != fold], used[folds == fold]


def _collect_scores(
    score_fold: ScoreFold, splits: Iterator[Split], class_indices: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of held-out samples, and their scores for each class."""
    indices, scores = np.empty(0, int), np.empty((0, class_count))
    min_count = _SUFFICIENT_BINARY_CLASS_COUNT if class_count == 2 else _SUFFICIENT_CLASS_COUNT
    for train, test in splits:
        training_classes = np.unique(class_indices[train])
        test = test[np.isin(class_indices[test], training_classes)]
        if len(training_classes) < 2 or not len(test):
            continue
        fold_scores = score_fold(train, test)
        if class_count == 2:
            fold_scores = fold_scores * [-0.5, 0.5]
        indices, scores = np.append(indices, test), np.vstack([scores, fold_scores])
        counts = np.bincount(class_indices[indices], minlength=class_count)
        if len(indices) >= _SUFFICIENT_SAMPLE_COUNT and counts.min() >= min_count:
            break
    return indices, scores


def _fit_scale_and_bias(
    scores: np.ndarray, class_indices: np.ndarray, weights: np.ndarray, log_sizes: np.ndarray
) -> tuple[float, float]:
    """Minimize the class-balanced log loss, with a penalty that keeps separable data finite."""
    class_totals = np.bincount(class_indices, weights)
    class_sizes = np.bincount(class_indices)
    # Each class weighs as much as the harmonic mean of the class sizes.
    effective_size = 1 / np.mean(1 / class_sizes[class_sizes > 0])
    weights = effective_size * weights / class_totals[class_indices]
    # Centering each sample's scores does not change its softmax.
    centered_scores = scores - scores.mean(axis=1, keepdims=True)
    unit = float(np.sqrt(np.average(centered_scores.var(axis=1), weights=weights))) or 1.0
    features = np.stack(np.broadcast_arrays(centered_scores / unit, log_sizes), axis=-1)
    penalties, rows = np.array([_SCALE_PENALTY, _BIAS_PENALTY]), np.arange(len(scores))

    def compute_loss(params: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(features @ params, axis=1)
        residuals = np.exp(log_probabilities)
        residuals[rows, class_indices] -= 1
        loss = -weights @ log_probabilities[rows, class_indices] + penalties @ params**2 / 2
        gradient = np.einsum("n,nc,ncp->p", weights, residuals, features) + penalties * params
        # The term -log(scale) keeps a few unlucky folds from making every prediction equal.
        return loss - np.log(params[0]), gradient - [1 / params[0], 0]

    bounds = [(_MIN_SCALE, None), (None, None)]
    scale, bias = minimize(compute_loss, [1.0, 0.0], jac=True, bounds=bounds).x
    return scale / unit, bias


def fit_calibration(
    score_fold: ScoreFold,
    splits: Iterator[Split],
    class_indices: np.ndarray,
    weights: np.ndarray,
    priors: np.ndarray,
) -> Calibration:
    """Calibrate a learner. Without two classes that can be held out, its scores are unchanged."""
    class_count = len(priors)
    problem_count = 1 if class_count == 2 else class_count
    indices, scores = _collect_scores(score_fold, splits, class_indices, class_count)
    if len(np.unique(class_indices[indices])) < 2:
        return Calibration(np.zeros(problem_count), DEFAULT_SCALE)
    sizes = np.bincount(class_indices, weights > 0, class_count)
    log_sizes = np.log(np.maximum(sizes, 1))
    log_sizes -= log_sizes.mean()
    scale, bias = _fit_scale_and_bias(scores, class_indices[indices], weights[indices], log_sizes)
    log_priors = np.log(np.maximum(priors / priors.mean(), 1e-12))
    offsets = (bias * log_sizes + log_priors) / scale
    return Calibration(np.diff(offsets) if class_count == 2 else offsets, scale)
