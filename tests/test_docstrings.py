"""numpydoc's validation of every public class, method and function."""

import inspect
import pkgutil
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

validate = pytest.importorskip("numpydoc.validate").validate

# The summary starts on the first line, as PEP 257 allows, and an extended summary is optional.
IGNORED_CHECKS = {"GL01", "ES01"}
ESTIMATOR_CHECKS = {"EX01", "SA01"}  # Examples and See Also.
REFERENCE = (Path(__file__).parents[1] / "docs" / "api.rst").read_text("utf-8")
PUBLIC_NAMES = [
    f"skcolor.{line.strip()}"
    for line in REFERENCE.splitlines()
    if line.startswith("   ") and ":" not in line
]


def get_method_names(definition):
    """Return skcolor's public methods, except overrides that inherit their docstring."""
    members = (
        inspect.getmembers(definition, inspect.isfunction) if inspect.isclass(definition) else []
    )
    return [
        name
        for name, method in members
        if not name.startswith("_")
        and method.__module__.startswith("skcolor.")
        and (method.__doc__ or not inspect.getdoc(method))
    ]


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_docstring_is_complete(name):
    definition = pkgutil.resolve_name(name)
    is_estimator = inspect.isclass(definition) and issubclass(definition, BaseEstimator)
    errors = [
        (member_name, *error)
        for member_name in [name, *(f"{name}.{method}" for method in get_method_names(definition))]
        for error in validate(member_name)["errors"]
        if error[0] not in IGNORED_CHECKS
        and (error[0] not in ESTIMATOR_CHECKS or (is_estimator and member_name == name))
    ]
    assert errors == []
