"""The values that reverse-mode differentiation passes between a model's steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skcolor.records import Regions


class Contributions(NamedTuple):
    """The score that is attributed to each region of one descriptor set."""

    regions: Regions | None
    values: np.ndarray  # Shape (n_regions,).


class Trace(NamedTuple):
    """A step's output for one sample, and the function that differentiates the step.

    `backpropagate` maps the score's gradient with respect to `output` to its gradient with respect
    to the step's input. An encoder instead appends to the list of contributions, and returns 0.
    The gradient of a signature has one row per cluster: that of the center, and then of the weight.
    """

    output: Any
    backpropagate: Callable[[Any, list[Contributions]], Any]


def get_builtin_name(step: Any) -> str | None:
    """Return the class name of an estimator of skcolor or scikit-learn, and otherwise None.

    A user's subclass has no such name, because it may compute another function.
    """
    is_builtin = type(step).__module__.startswith(("skcolor.", "sklearn."))
    return type(step).__name__ if is_builtin else None


def make_unsupported_step_error(name: str, step: Any, remedy: str) -> TypeError:
    """Return the error for a step through which a score cannot be attributed."""
    return TypeError(
        f"compute_evidence_map does not support the step {name!r} ({type(step).__name__}). {remedy}"
    )
