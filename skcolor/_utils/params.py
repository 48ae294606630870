"""Parameter constraints: the only private API of scikit-learn that is imported."""

from numbers import Integral, Real
from os import PathLike
from typing import Any

import joblib
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import HasMethods, Interval, Options, StrOptions

Constraints = dict[str, list[Any]]
Memory = str | PathLike[str] | joblib.Memory | None

POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="right")
TRANSFORMER = HasMethods(["fit", "transform"])
PARALLEL_CONSTRAINTS: Constraints = {"n_jobs": [Integral, None], "verbose": ["verbose"]}
MEMORY_CONSTRAINTS: Constraints = {"memory": [str, PathLike, joblib.Memory, None]}
RANDOM_STATE_CONSTRAINTS: Constraints = {"random_state": ["random_state"]}


def make_string_options(*choices: str) -> Options:
    return StrOptions(set(choices))


def make_real_interval(low: float, high: float) -> Interval:
    return Interval(Real, low, high, closed="both")


def make_lower_bound(low: float) -> Interval:
    return Interval(Real, low, None, closed="left")


def make_integer_interval(low: int, high: int) -> Interval:
    return Interval(Integral, low, high, closed="both")


def draw_seed(random_state: Any) -> int:
    """Return `random_state` if it is an integer, and otherwise an integer drawn from it."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def has_memory_param(estimator: Any) -> bool:
    """Return whether `estimator.memory` is a cache directory, and not an unrelated parameter."""
    constraints = getattr(type(estimator), "_parameter_constraints", {})
    return constraints.get("memory") is MEMORY_CONSTRAINTS["memory"]
