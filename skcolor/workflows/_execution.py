"""Setting the workers and the progress bars of a fitted model."""

from typing import Any

from sklearn.base import BaseEstimator

from skcolor._utils import inherit_parameter_docs


@inherit_parameter_docs
def set_execution_params(model: Any, *, n_jobs: int | None = None, verbose: int = False) -> None:
    """Set `n_jobs` and `verbose` throughout a model, in place.

    Unlike `set_params`, this also reaches the fitted clones that meta-estimators hold.

    Parameters
    ----------
    model : estimator or list of estimators
        The model to modify.
    """
    if isinstance(model, BaseEstimator):
        attributes = vars(model)
        for name, value in {"n_jobs": n_jobs, "verbose": verbose}.items():
            if name in attributes:
                setattr(model, name, value)
        model = list(attributes.values())
    for child in model if isinstance(model, list | tuple) else ():
        set_execution_params(child, n_jobs=n_jobs, verbose=verbose)
