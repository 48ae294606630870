"""Fitting a classifier whose inner folds keep groups together."""

from collections.abc import Sequence
from typing import Any

import sklearn
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skcolor._utils import Samples, as_label_array
from skcolor.workflows._prediction import split_model


def _find_group_parameters(model: Any) -> list[str]:
    """Return the keywords by which `model.fit` passes groups to a splitter or to its steps."""
    if sklearn.get_config()["enable_metadata_routing"]:
        return list(get_routing_for_object(model).consumes("fit", ["groups"]))
    if isinstance(model, Pipeline):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        return [f"{name}__{key}" for name, step in steps for key in _find_group_parameters(step)]
    if hasattr(model, "param_grid") or hasattr(model, "param_distributions"):
        # A search consumes "groups", and passes other keywords on.
        inner_names = [name for name in _find_group_parameters(model.estimator) if "__" in name]
        splits_by_group = get_routing_for_object(model.cv).consumes("split", ["groups"])
        return [*splits_by_group, *inner_names]
    return ["groups"] if has_fit_parameter(model, "groups") else []


def fit_classifier(
    model: Any,
    images: Samples,
    labels: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
) -> Any:
    """Return a fitted clone of a classifier, whose inner folds keep each group together.

    Parameters
    ----------
    model : estimator
        A classifier of images, or a pipeline or search that ends in one. It is not modified.
    images : array-like of shape (n_images,)
        The images.
    labels : array-like of shape (n_images,) or (n_images, n_classes)
        Each image's class, or its row of 0 and 1.
    groups : array-like of shape (n_images,), default=None
        Each image's group. The final classifier receives them if its `fit` accepts `groups`, and
        a search does if its `cv` splits by group.
    class_names : list of str, default=None
        The name of each column of multilabel `labels`, for :func:`predict_images`. They are stored
        as `label_names_` of the final classifier. One-dimensional `labels` do not use them.

    Returns
    -------
    estimator
        The fitted clone.
    """
    labels = as_label_array(labels, "labels")
    if labels.ndim == 2 and class_names is not None and len(class_names) != labels.shape[1]:
        raise ValueError(
            f"class_names must name the {labels.shape[1]} columns of labels, got {class_names}."
        )
    fit_params = {} if groups is None else dict.fromkeys(_find_group_parameters(model), groups)
    fitted_model = clone(model).fit(images, labels, **fit_params)
    if labels.ndim == 2 and class_names is not None:
        split_model(fitted_model)[1].label_names_ = list(class_names)
    return fitted_model
