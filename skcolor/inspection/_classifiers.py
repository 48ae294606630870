"""Attributing a classifier's score for one class to the regions of an image."""

import itertools
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, NuSVC
from sklearn.utils.validation import check_is_fitted

from skcolor.ensemble import BaseStackedClassifier, RegionBoostClassifier
from skcolor.inspection._trace import Contributions, get_builtin_name, make_unsupported_step_error
from skcolor.inspection._transformers import iter_named_steps, trace_steps
from skcolor.records import DescriptorSets, as_descriptors

_LINEAR_MODULES = "sklearn.linear_model", "sklearn.svm", "sklearn.discriminant_analysis"
_ONE_VS_REST_NAMES = "OneVsRestSVC", "OneVsRestRidge", "RegionBoostClassifier"
_PROTOTYPES_PER_BATCH = 256


def _as_dense(array: Any) -> np.ndarray:
    return np.asarray(array.toarray() if issparse(array) else array)


def _check_classifier(name: str, classifier: Any) -> None:
    """Raise an error unless `classifier` is fitted and supported."""
    check_is_fitted(classifier)
    if type(classifier) is OneVsRestClassifier:
        for estimator in classifier.estimators_:
            if hasattr(estimator, "classes_"):  # A constant label has no classifier.
                _check_classifier(f"{name}__estimator", estimator)
        return
    if type(classifier) in (SVC, NuSVC):
        is_supported = isinstance(classifier.kernel, str)
    elif type(classifier).__module__.startswith(_LINEAR_MODULES):
        is_supported = hasattr(classifier, "coef_") and hasattr(classifier, "classes_")
    else:
        is_supported = get_builtin_name(classifier) in _ONE_VS_REST_NAMES
    if not is_supported:
        remedy = (
            "End the model with OneVsRestSVC, RegionBoostClassifier, a linear classifier, or SVC "
            "with a kernel that is not a callable."
        )
        raise make_unsupported_step_error(name, classifier, remedy)


def _get_class_index(classifier: Any, class_label: Any) -> int:
    classes = np.asarray(classifier.classes_).tolist()
    if np.ndim(class_label) or class_label not in classes:
        raise ValueError(f"class_label must be one of {classes}, got {class_label!r}.")
    return classes.index(class_label)


def _select_problem(problem_count: int, class_index: int) -> tuple[int, int]:
    """Return the index of the binary problem that scores a class, and the sign of that score."""
    return (0, 2 * class_index - 1) if problem_count == 1 else (class_index, 1)


def _combine_dual_coefficients(svc: SVC, class_index: int) -> np.ndarray:
    """Return each support vector's weight in the mean of a class's one-versus-one scores."""
    dual_coefficients, class_count = _as_dense(svc.dual_coef_), len(svc.classes_)
    if class_count == 2:
        return (2 * class_index - 1) * dual_coefficients[0]
    boundaries = np.cumsum([0, *svc.n_support_])
    class_slices = list(itertools.starmap(slice, itertools.pairwise(boundaries)))
    weights = np.zeros(boundaries[-1])
    for first, second in itertools.combinations(range(class_count), 2):
        sign = (class_index == first) - (class_index == second)  # A positive score favors `first`.
        weights[class_slices[first]] += sign * dual_coefficients[second - 1, class_slices[first]]
        weights[class_slices[second]] += sign * dual_coefficients[first, class_slices[second]]
    return weights / (class_count - 1)


def _compute_svc_gradient(svc: SVC, row: np.ndarray, class_index: int) -> np.ndarray:
    weights = _combine_dual_coefficients(svc, class_index)
    if svc.kernel == "precomputed":
        return np.bincount(svc.support_, weights, len(row))
    vectors, gamma = _as_dense(svc.support_vectors_), svc._gamma
    if svc.kernel == "rbf":
        weights = weights * np.exp(-gamma * euclidean_distances([row], vectors, squared=True)[0])
        return 2 * gamma * (weights @ vectors - weights.sum() * row)
    arguments = gamma * (vectors @ row) + svc.coef0
    if svc.kernel == "poly":
        weights = weights * gamma * svc.degree * arguments ** max(svc.degree - 1, 0)
    elif svc.kernel == "sigmoid":
        weights = weights * gamma * (1 - np.tanh(arguments) ** 2)
    return weights @ vectors


def compute_score_gradient(classifier: Any, row: np.ndarray, class_index: int) -> np.ndarray:
    """Return the gradient of a class's score with respect to `row`."""
    if isinstance(classifier, SVC | NuSVC):
        return _compute_svc_gradient(classifier, row, class_index)
    if isinstance(classifier, OneVsRestClassifier):
        problem_index, sign = _select_problem(len(classifier.estimators_), class_index)
        estimator = classifier.estimators_[problem_index]
        if not hasattr(estimator, "classes_"):
            return np.zeros(len(row))
        return sign * compute_score_gradient(estimator, row, 1)
    coefficients = np.atleast_2d(_as_dense(classifier.coef_))
    problem_index, sign = _select_problem(len(coefficients), class_index)
    if isinstance(classifier, BaseStackedClassifier):
        return sign * classifier._compute_gradients(row)[problem_index] @ coefficients
    return sign * coefficients[problem_index].astype(np.float64)


def _attribute_votes(
    classifier: RegionBoostClassifier, sample: Any, class_index: int
) -> list[Contributions]:
    """Divide each fired rule's gain equally among the regions that are within its threshold.

    These are the regions' Shapley values, since any one of them suffices to fire the rule.
    """
    problem_index, sign = _select_problem(len(classifier.votes_), class_index)
    if not isinstance(sample, DescriptorSets):
        sample = DescriptorSets({"": as_descriptors(sample, "RegionBoostClassifier")})
    rule_prototypes = classifier.rule_prototypes_[problem_index]
    thresholds = classifier.thresholds_[problem_index]
    gains = 2 * sign * classifier.votes_[problem_index]  # A rule that does not fire subtracts.
    contributions, start = [], 0
    for name, prototypes in classifier.prototypes_.items():
        descriptors, prototype_indices = sample.sets[name], rule_prototypes - start
        start += len(prototypes)
        is_in_set = (prototype_indices >= 0) & (prototype_indices < len(prototypes))
        # A rule without a finite threshold is a constant, and refers to no region.
        rule_indices = np.flatnonzero(is_in_set & np.isfinite(thresholds))
        if not len(descriptors) or not len(rule_indices):
            continue
        points = prototypes._scale_values(descriptors.values).astype(np.float64)
        values = np.zeros(len(descriptors))
        for batch_start in range(0, len(rule_indices), _PROTOTYPES_PER_BATCH):
            rules = rule_indices[batch_start : batch_start + _PROTOTYPES_PER_BATCH]
            centers = prototypes._scale_values(prototypes.values[prototype_indices[rules]])
            squared_distances = euclidean_distances(centers.astype(float), points, squared=True)
            is_match = squared_distances < thresholds[rules, None] ** 2
            values += (gains[rules] / np.maximum(is_match.sum(axis=1), 1)) @ is_match
        contributions.append(Contributions(descriptors.regions, values))
    return contributions


def attribute_score(model: Any, sample: Any, class_label: Any) -> list[Contributions]:
    """Return the contributions of each descriptor set to `model`'s score for `class_label`."""
    *transformers, (name, classifier) = iter_named_steps("", model)
    if hasattr(classifier, "refit") and not classifier.refit and hasattr(classifier, "cv_results_"):
        raise ValueError("model is a search with refit=False. Fit it with refit=True.")
    _check_classifier(name or "model", classifier)
    class_index = _get_class_index(classifier, class_label)
    if not transformers:
        raise TypeError(
            f"model must be a pipeline that starts from images, got {type(classifier).__name__} "
            "alone. Pass the whole pipeline."
        )
    trace = trace_steps(transformers, sample, {})
    if isinstance(classifier, RegionBoostClassifier):
        return _attribute_votes(classifier, trace.output, class_index)
    contributions: list[Contributions] = []
    gradient = compute_score_gradient(classifier, trace.output, class_index)
    trace.backpropagate(gradient, contributions)
    return contributions
