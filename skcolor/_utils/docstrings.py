"""One source text for the parameters that several docstrings describe."""

import inspect
import re
from typing import Any, TypeVar

T = TypeVar("T")

_COMMON_DOCSTRING = """
Parameters
----------
class_weight : dict, "balanced" or None, default=None
    A factor for the samples of each class, by label. A higher one makes the class more
    probable, and so more often predicted. "balanced" gives every class the same total. For a
    multilabel `y` the keys are 0 and 1, and they apply to every label.
random_state : int, RandomState instance or None, default=0
    Seeds the random choices. An integer gives reproducible results, which the cache can reuse.
    None uses NumPy's global generator.
memory : str, path-like or joblib.Memory, default=None
    A directory in which results are cached, so that other processes and later runs reuse them.
    None uses the `cache_directory` of :func:`~skcolor.set_config`.
n_jobs : int, default=None
    The number of workers, which are threads unless :func:`joblib.parallel_config` selects another
    backend. None means 1, or the value of that context; -1 means all cores. It does not change
    the result.
verbose : bool, default=False
    Whether to show a progress bar with the remaining time.
"""
_PARAMETERS_SECTION = re.compile(r"^Parameters\n-+\n(.*?)(?=\n\n[\w ]+\n-+\n|\Z)", re.M | re.S)
_LATER_SECTION = re.compile(r"\n\n[\w ]+\n-+\n|\Z")


def _parse_parameters(docstring: str | None) -> dict[str, str]:
    """Return the text of each entry in the Parameters section, by parameter name."""
    section = _PARAMETERS_SECTION.search(inspect.cleandoc(docstring or ""))
    entries = re.split(r"\n(?=\S)", section[1]) if section else []
    return {entry.split()[0].lstrip("*"): entry.rstrip() for entry in entries}


def inherit_parameter_docs(documented: T) -> T:
    """Complete the Parameters section of a class or function, in the order of its signature.

    A parameter without an entry gets that of the nearest base class, or else the common entry for
    `class_weight`, `random_state`, `memory`, `n_jobs` or `verbose`.
    """
    target: Any = documented
    if target.__doc__ is None:  # Python runs with -OO.
        return documented
    entries = _parse_parameters(_COMMON_DOCSTRING)
    for owner in reversed(getattr(target, "__mro__", [target])):
        entries |= _parse_parameters(owner.__doc__)
    parameter_names = inspect.signature(target).parameters
    section = "\n".join(["Parameters", "-" * 10, *(entries[name] for name in parameter_names)])
    docstring = inspect.cleandoc(target.__doc__)
    if own_section := _PARAMETERS_SECTION.search(docstring):
        start, end = own_section.span()
    else:
        start = end = next(_LATER_SECTION.finditer(docstring)).start()
    target.__doc__ = f"{docstring[:start].rstrip()}\n\n{section}{docstring[end:]}\n"
    return documented
