"""Kernel weights that minimize the leave-one-group-out error of kernel ridge regression.

With A = (K + ridge * I)⁻¹ and dual coefficients a = A Y, a model that is fitted without group g
has the residuals r_g = (A_gg)⁻¹ a_g on that group. One inverse therefore gives every fold's error,
and its gradient. The objective is

    n_groups * log(mean squared residual) + _PRIOR_STRENGTH * KL(weights, equal weights),

so the weights stay nearly equal for few groups, and follow the data for many.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skcolor._utils import IGNORE_LABEL, as_label_array, check_indicators

_MAX_SAMPLES = 1500  # An iteration takes cubic time.
_MIN_SAMPLES_PER_CLASS = 8
_MAX_EVALUATIONS = 15
_TOLERANCE = 0.3  # On the objective's gradient, in nats.
_RESTART_ODDS = 30  # The ratio of one kernel's weight to that of all the others.
_PRIOR_STRENGTH = 5.0
_RIDGE = 0.1  # In units of the kernel's variance.
_MIN_RELATIVE_WEIGHT = 0.1  # A kernel below this fraction of the largest weight is dropped.
_MIN_VARIANCE = 1e-6  # Below this fraction of its diagonal, a kernel is constant up to rounding.
_MIN_KERNEL_VALUE = 1e-30


class WeightingProblem(NamedTuple):
    """The samples on which weights are learned, and their regression targets."""

    indices: np.ndarray  # Sorted positions in the training set.
    targets: np.ndarray  # Shape (n_indices, n_outputs), centered, and zero where ignored.
    loss_weights: np.ndarray  # The same shape.
    groups: np.ndarray  # Consecutive integers.


def _encode_targets(y: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return indicators of 1, 0 or -1, and the class indices unless `y` is multilabel."""
    if y is None:
        raise ValueError("Learning weights requires y to be passed, but the target y is None.")
    y = as_label_array(y, "y")
    is_masked_column = y.ndim == 2 and y.dtype.kind in "if" and set(y.flat) == {IGNORE_LABEL, 0, 1}
    if is_masked_column or (y.ndim == 2 and y.shape[1] > 1):
        return check_indicators(y, "A multilabel y"), None
    check_classification_targets(y := column_or_1d(y))
    classes, class_indices = np.unique(y, return_inverse=True)
    return (class_indices[:, None] == np.arange(len(classes))).astype(np.int8), class_indices


def _select_samples(indicators: np.ndarray) -> np.ndarray:
    """Return at most `_MAX_SAMPLES` indices, drawn evenly from the classes or labels."""
    if len(indicators) <= _MAX_SAMPLES:
        return np.arange(len(indicators))
    generator = np.random.default_rng(0)
    is_positive = indicators == 1
    strata = [*is_positive.T, ~is_positive.any(axis=1)]
    # A class with one sample cannot be predicted, so a surplus of classes is left out entirely.
    stratum_ranks = generator.permutation(len(strata))
    priorities = np.full(len(indicators), np.inf)
    for stratum_rank, is_member in zip(stratum_ranks, strata):
        members = generator.permutation(np.flatnonzero(is_member))
        rounds = np.arange(len(members)) // _MIN_SAMPLES_PER_CLASS
        priorities[members] = np.minimum(priorities[members], rounds * len(strata) + stratum_rank)
    return np.sort(np.argsort(priorities, kind="stable")[:_MAX_SAMPLES])


def make_weighting_problem(X: Any, y: Any, groups: Any) -> WeightingProblem:
    """Validate `y` and `groups`, and select the samples on which weights are learned."""
    indicators, class_indices = _encode_targets(y)
    check_consistent_length(range(len(X)), indicators, groups)
    indices = _select_samples(indicators)
    indicators = indicators[indices]
    is_known = indicators != IGNORE_LABEL
    frequencies = (indicators == 1).sum(axis=0) / is_known.sum(axis=0).clip(1)
    targets = (indicators - frequencies) * is_known
    if class_indices is None:  # Each label counts equally, whatever its variance.
        loss_weights = is_known / (frequencies * (1 - frequencies)).clip(1 / len(indices))
    else:  # Each class counts equally, whatever its size.
        loss_weights = is_known / frequencies[class_indices[indices], None]
    group_ids = indices if groups is None else as_label_array(groups, "groups")[indices]
    _, group_indices = np.unique(column_or_1d(group_ids), return_inverse=True)
    return WeightingProblem(indices, targets, loss_weights, group_indices)


def compute_kernel_variance(kernel: np.ndarray) -> float:
    """Return the samples' total variance in the kernel's feature space, or 0 if it is constant."""
    mean_diagonal = np.diagonal(kernel).mean(dtype=np.float64)
    variance = float(mean_diagonal - kernel.mean(dtype=np.float64))
    return variance if variance > _MIN_VARIANCE * abs(mean_diagonal) else 0.0


def _invert_regularized(kernel: np.ndarray, ridge: float) -> np.ndarray:
    """Return the inverse of `kernel` + ridge * I, constrained to an unpenalized intercept."""
    # The intercept makes the result independent of centering, which improves the conditioning.
    means = kernel.mean(axis=0)
    centered = kernel - means - (means - means.mean())[:, None]
    diagonal = np.diagonal(centered).copy()
    while True:
        np.fill_diagonal(centered, diagonal + ridge)
        factor, info = lapack.dpotrf(centered.T)
        if info == 0:
            break
        ridge *= 4  # The kernel is indefinite, as that of the EMD can be.
    upper, _ = lapack.dpotri(factor, overwrite_c=True)
    inverse = upper + np.triu(upper, 1).T
    row_sums = inverse.sum(axis=1)
    return inverse - np.outer(row_sums, row_sums / row_sums.sum())


def compute_held_out_loss(
    kernel: np.ndarray, ridge: float, problem: WeightingProblem
) -> tuple[float, np.ndarray]:
    """Return the weighted sum of squared held-out residuals, and its gradient in `kernel`."""
    inverse = _invert_regularized(kernel, ridge)
    dual = inverse @ problem.targets
    # These are the results for groups of one sample, and the loop replaces the others.
    diagonal = np.diagonal(inverse)[:, None]
    residuals = dual / diagonal
    adjoints = 2 * problem.loss_weights * residuals / diagonal
    block_terms = (adjoints * residuals).sum(axis=1, keepdims=True) * inverse
    for group in np.flatnonzero(np.bincount(problem.groups) > 1):
        rows = np.flatnonzero(problem.groups == group)
        block_inverse = np.linalg.inv(inverse[np.ix_(rows, rows)])
        residuals[rows] = block_inverse @ dual[rows]
        adjoints[rows] = block_inverse @ (2 * problem.loss_weights[rows] * residuals[rows])
        block_terms[rows] = adjoints[rows] @ (residuals[rows].T @ inverse[rows])
    loss = float((problem.loss_weights * residuals**2).sum())
    return loss, inverse @ (block_terms - adjoints @ dual.T)


def _optimize_weights(
    kernels: np.ndarray, problem: WeightingProblem, is_product: bool
) -> np.ndarray:
    terms = np.log(kernels.clip(_MIN_KERNEL_VALUE)) if is_product else kernels
    kernel_count, group_count = len(kernels), problem.groups.max() + 1

    def compute_objective(logits: np.ndarray) -> tuple[float, np.ndarray]:
        log_weights = log_softmax(logits)
        weights = np.exp(log_weights)
        kernel = np.tensordot(weights, terms, 1)
        kernel = np.exp(kernel) if is_product else kernel
        ridge = _RIDGE * (compute_kernel_variance(kernel) or 1.0)
        loss, kernel_gradient = compute_held_out_loss(kernel, ridge, problem)
        # The ridge depends on the kernel, through trace(K) / n - sum(K) / n².
        ridge_gradient = _RIDGE * np.trace(kernel_gradient) / len(kernel)
        kernel_gradient += ridge_gradient * (np.eye(len(kernel)) - 1 / len(kernel))
        if is_product:
            kernel_gradient *= kernel
        log_ratios = log_weights + np.log(kernel_count)
        objective = group_count * np.log(loss) + _PRIOR_STRENGTH * weights @ log_ratios
        gradient = group_count / loss * np.tensordot(terms, kernel_gradient, 2)
        gradient += _PRIOR_STRENGTH * log_ratios
        return objective, weights * (gradient - weights @ gradient)

    def descend(logits: np.ndarray) -> Any:
        options = {"maxfun": _MAX_EVALUATIONS, "maxls": 5, "gtol": _TOLERANCE}
        return minimize(compute_objective, logits, jac=True, method="L-BFGS-B", options=options)

    result = descend(np.zeros(kernel_count))
    # The objective is not convex: a noise kernel acts as a ridge, which can make a local minimum.
    restarts = np.log(_RESTART_ODDS * (kernel_count - 1)) * np.eye(kernel_count)
    restart_objectives = [compute_objective(logits)[0] for logits in restarts]
    if min(restart_objectives) < result.fun:
        result = descend(restarts[np.argmin(restart_objectives)])
    return np.exp(log_softmax(result.x))


def learn_kernel_weights(
    kernels: np.ndarray, problem: WeightingProblem, is_product: bool = False
) -> np.ndarray:
    """Return weights that sum to 1, for the arithmetic or geometric mean of `kernels`.

    `kernels` has shape (n_kernels, n_indices, n_indices). A constant kernel gets weight 0 unless
    all are constant. The others get equal weights if there is nothing to hold out or to predict.
    """
    weights = np.array([compute_kernel_variance(kernel) > 0 for kernel in kernels], float)
    if not weights.any():
        return np.full(len(kernels), 1 / len(kernels))
    if weights.sum() > 1 and problem.groups.max() > 0 and problem.targets.any():
        weights[weights > 0] = _optimize_weights(kernels[weights > 0], problem, is_product)
    weights[weights < _MIN_RELATIVE_WEIGHT * weights.max()] = 0
    return weights / weights.sum()
