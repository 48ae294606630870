"""Whether the best classifier differs from the next."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from skcolor.workflows._evaluation import Evaluation
from skcolor.workflows._statistics import Estimate, estimate_difference


class Comparison(NamedTuple):
    """The difference between the two best classifiers.

    Parameters
    ----------
    best, runner_up : str
        The names of the two classifiers.
    metric : str
        The metric by which they are ranked.
    difference : Estimate
        The metric of `best` minus that of `runner_up`.
    is_significant : bool
        Whether the 95% interval of `difference` excludes zero.
    """

    best: str
    runner_up: str
    metric: str
    difference: Estimate
    is_significant: bool


def compare_evaluations(
    evaluations: Mapping[str, Evaluation], metric: str | None = None
) -> Comparison:
    """Test whether the best classifier differs from the next, paired by group.

    Parameters
    ----------
    evaluations : dict of str to Evaluation
        At least two results of :func:`evaluate_classifier` with the same folds and groups.
    metric : str, default=None
        A key of :meth:`Evaluation.compute_metrics`. None means "balanced_accuracy" or, for a
        multilabel target, "mean_average_precision".

    Returns
    -------
    Comparison
        The two names, and their difference with its interval.
    """
    if len(evaluations) < 2:
        raise ValueError(f"evaluations must have at least two entries, got {list(evaluations)}.")
    first, *others = evaluations.values()
    for field_name in "labels", "fold_indices", "groups", "image_indices":
        expected = getattr(first, field_name)
        if not all(np.array_equal(expected, getattr(other, field_name)) for other in others):
            raise ValueError(
                f"The evaluations {list(evaluations)} differ in their {field_name}. Evaluate each "
                "classifier with the same labels, folds and groups."
            )
    metric = metric or ("balanced_accuracy" if first.labels.ndim == 1 else "mean_average_precision")
    if metric not in first._statistics.overall:
        raise ValueError(
            f"metric must be one of {list(first._statistics.overall)}, got {metric!r}."
        )
    statistics = {name: result._statistics.overall[metric] for name, result in evaluations.items()}
    best, runner_up, *_ = sorted(statistics, key=lambda name: -statistics[name].value)
    difference = estimate_difference(
        statistics[best], statistics[runner_up], first._variance_factor
    )
    return Comparison(best, runner_up, metric, difference, difference.low > 0)
