"""Labels and scores from one pass over the images, in which an image may fail."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from skcolor._utils import Samples, as_sample_list, inherit_parameter_docs
from skcolor.datasets import find_unreadable_images

_BATCH_SIZE = 1024  # Bounds the features in memory, and the work that a failure repeats.
_IMAGE_ERRORS = OSError, ValueError, ImportError, MemoryError


@dataclass(frozen=True, eq=False)
class Predictions:
    """A classifier's output for some images.

    Parameters
    ----------
    images : list of length n_images
        The images, as they were passed.
    classes : ndarray of shape (n_classes,)
        The class of each column of `scores`. A multilabel model has the column indices, or the
        `class_names` of :func:`fit_classifier`.
    labels : list of length n_images
        What `predict` returns for each image: a class, or a multilabel model's row of 0 and 1.
        None for an image that failed.
    scores : ndarray of shape (n_images, n_classes)
        The values of `decision_function`, or else of `predict_proba`. NaN for an image that failed.
    errors : dict of int to str
        The error message of each image that failed, by index.
    """

    images: list[Any]
    classes: np.ndarray
    labels: list[Any]
    scores: np.ndarray
    errors: dict[int, str]


def split_model(model: Any) -> tuple[list[Any], Any]:
    """Return the transformers and the final classifier, through pipelines and searches."""
    transformers = []
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        if isinstance(model, Pipeline):
            *leading_steps, model = (step for _, step in model.steps)
            transformers += [step for step in leading_steps if step not in (None, "passthrough")]
        else:
            model = model.best_estimator_
    return transformers, model


def _get_classes(model: Any) -> np.ndarray:
    _, classifier = split_model(model)
    has_scores = hasattr(classifier, "decision_function") or hasattr(classifier, "predict_proba")
    if not has_scores or not hasattr(classifier, "classes_"):
        raise ValueError(
            "model must be a fitted classifier with decision_function or predict_proba, "
            f"got {type(classifier).__name__}."
        )
    classes = getattr(classifier, "label_names_", classifier.classes_)
    if not np.ndim(classes[0]):
        return np.asarray(classes)
    # scikit-learn's multi-output classifiers hold one array of classes per output.
    if not all(np.isin(output_classes, (0, 1)).all() for output_classes in classes):
        raise ValueError(f"Each output of model must have the classes 0 and 1, got {classes}.")
    return np.arange(len(classes))


def _compute_scores(classifier: Any, features: Any) -> np.ndarray:
    """Return scores of shape (n_images, n_classes)."""
    if getattr(classifier, "decision_function_shape", None) == "ovo":  # One score per class pair.
        classifier = copy.copy(classifier).set_params(decision_function_shape="ovr")
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(features)
    else:
        scores = classifier.predict_proba(features)
    if isinstance(scores, list):  # One array of probabilities per output.
        pairs = zip(scores, classifier.classes_)
        return np.column_stack([values @ (classes == 1) for values, classes in pairs])
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def predict_batch(model: Any, images: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Return `model.predict(images)` and the scores per class, and compute the features once."""
    transformers, classifier = split_model(model)
    features = images
    for transformer in transformers:
        features = transformer.transform(features)
    scores = _compute_scores(classifier, features)
    if not getattr(classifier.predict, "__module__", "").startswith("skcolor."):
        labels = classifier.predict(features)
        return labels.toarray() if hasattr(labels, "toarray") else labels, scores
    # skcolor's classifiers predict from their scores, and may receive deferred descriptors, which
    # a second call would compute again.
    if classifier.multilabel_:
        return (scores > 0).astype(int), scores
    return classifier.classes_[scores.argmax(axis=1)], scores


def _try_batch(model: Any, predictions: Predictions, indices: list[int]) -> str | None:
    """Store the labels and scores of the images at `indices`, or return the error message."""
    try:
        labels, scores = predict_batch(model, [predictions.images[index] for index in indices])
    except _IMAGE_ERRORS as error:
        return str(error) or type(error).__name__
    predictions.scores[indices] = scores
    for index, label in zip(indices, labels):
        predictions.labels[index] = label
    return None


def _isolate_failures(model: Any, predictions: Predictions, indices: list[int]) -> None:
    """Predict the images at `indices`, and bisect them to find those that the model rejects."""
    if not indices or (message := _try_batch(model, predictions, indices)) is None:
        return
    if len(indices) == 1:
        predictions.errors[indices[0]] = message
        return
    middle = len(indices) // 2
    _isolate_failures(model, predictions, indices[:middle])
    _isolate_failures(model, predictions, indices[middle:])


@inherit_parameter_docs
def predict_images(
    model: Any, images: Samples, *, n_jobs: int | None = None, verbose: int = False
) -> Predictions:
    """Return the labels and scores of images, and the error of each image that fails.

    The features are computed once for both. Files are checked only after a failure, and `n_jobs`
    and `verbose` apply to that check: see :func:`set_execution_params` for the model's own.

    Parameters
    ----------
    model : estimator
        A fitted classifier, pipeline or search with `decision_function` or `predict_proba`.
    images : array-like of shape (n_images,)
        The images to classify.

    Returns
    -------
    Predictions
        One entry for each image, in order.

    See Also
    --------
    write_predictions : Write the result as CSV.
    """
    classes = _get_classes(model)
    images = as_sample_list(images)
    scores = np.full((len(images), len(classes)), np.nan)
    predictions = Predictions(images, classes, [None] * len(images), scores, {})
    for start in range(0, len(images), _BATCH_SIZE):
        batch = images[start : start + _BATCH_SIZE]
        indices = list(range(start, start + len(batch)))
        if _try_batch(model, predictions, indices) is None:
            continue
        errors = find_unreadable_images(batch, n_jobs=n_jobs, verbose=verbose)
        predictions.errors.update({start + offset: message for offset, message in errors.items()})
        readable_indices = [index for index in indices if index not in predictions.errors]
        _isolate_failures(model, predictions, readable_indices)
    return predictions
