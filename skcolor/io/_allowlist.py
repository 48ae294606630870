"""The classes and functions that a model file may name, and how their instances are restored."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

import skcolor
from skcolor._utils import has_memory_param

_DATA_TYPES = {
    *(
        f"builtins.{name}"
        for name in ["bool", "bytes", "complex", "dict", "float", "frozenset", "int", "list"]
    ),
    *(f"builtins.{name}" for name in ["object", "range", "set", "slice", "str", "tuple"]),
    *(f"collections.{name}" for name in ("OrderedDict", "defaultdict", "deque")),
    *(f"pathlib.{name}" for name in ("PosixPath", "WindowsPath")),
    "functools.partial",
    "numpy.dtype",
    "numpy.ma.MaskedArray",
    "numpy.ma.core.MaskedArray",
    "numpy.ndarray",
}
_NUMPY_FUNCTIONS = [
    "array",
    "asarray",
    "clip",
    "concatenate",
    "dstack",
    "hstack",
    "max",
    "mean",
    "median",
    "min",
    "nan_to_num",
    "ones_like",
    "ravel",
    "reshape",
    "squeeze",
    "stack",
    "std",
    "sum",
    "var",
    "vstack",
    "zeros_like",
]
# The classes of these packages only hold data when they are constructed.
_CLASS_PACKAGES = "sklearn", "numpy.random", "scipy.sparse", "scipy.interpolate", "scipy.stats"
_FUNCTION_PACKAGES = "sklearn.metrics", "sklearn.feature_selection", "skimage.segmentation"
_UFUNC_PACKAGES = "numpy", "scipy.special"
_ALLOWED_UTILITY_MODULES = (
    "sklearn.utils.Bunch",
    "sklearn.utils._bunch",
    "sklearn.utils._metadata_requests",
)
_DENIED_COMPONENTS = {
    *("__main__", "_build_utils", "callback", "conftest", "datasets", "distutils", "experimental"),
    *("externals", "f2py", "testing", "tests", "utils"),
}
_PUBLIC_SKCOLOR_MODULES = "skcolor", "skcolor.metrics"
# Functions that libraries name in their __reduce__.
_RECONSTRUCTOR_NAMES = "newObj", "_mareconstruct", "__pyx_unpickle_"
_RECONSTRUCTOR_MODULE = "numpy.random._pickle"


def get_public_name(definition: Any) -> str:
    """Return the shortest dotted name under which a class or function can be imported."""
    qualified_name = getattr(definition, "__qualname__", definition.__name__)
    module_name = getattr(definition, "__module__", None)
    if module_name is None:  # Some ufuncs have no module.
        module_name = (
            "numpy" if getattr(np, qualified_name, None) is definition else "scipy.special"
        )
    components = module_name.split(".")
    for length in range(1, len(components)):
        package_name = ".".join(components[:length])
        if getattr(sys.modules.get(package_name), qualified_name, None) is definition:
            return f"{package_name}.{qualified_name}"
    return f"{module_name}.{qualified_name}"


def _is_in_packages(name: str, package_names: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{package_name}.") for package_name in package_names)


def _is_reconstructor(name: str) -> bool:
    module_name, _, attribute_name = name.rpartition(".")
    return module_name == _RECONSTRUCTOR_MODULE or attribute_name.startswith(_RECONSTRUCTOR_NAMES)


def _is_allowed_location(name: str) -> bool:
    is_denied = not _DENIED_COMPONENTS.isdisjoint(name.split("."))
    return not is_denied or _is_in_packages(name, _ALLOWED_UTILITY_MODULES)


def _find_library_definition(name: str) -> Any:
    """Return the allowed class or function of this dotted name, or None."""
    module_name, _, attribute_name = name.rpartition(".")
    if module_name in _PUBLIC_SKCOLOR_MODULES:
        module = importlib.import_module(module_name)
        definition = getattr(module, attribute_name) if attribute_name in module.__all__ else None
        is_allowed = isinstance(definition, type) or module_name != "skcolor"
        return definition if is_allowed else None
    if name in _DATA_TYPES or (module_name == "numpy" and attribute_name in _NUMPY_FUNCTIONS):
        return pkgutil.resolve_name(name)
    packages = *_CLASS_PACKAGES, *_FUNCTION_PACKAGES, *_UFUNC_PACKAGES
    if not _is_in_packages(module_name, packages) or not _is_allowed_location(name):
        return None
    definition = getattr(importlib.import_module(module_name), attribute_name, None)
    if isinstance(definition, np.ufunc):
        return definition
    # A module also exposes what it imports, so the place of definition decides.
    origin = f"{getattr(definition, '__module__', '')}.{attribute_name}"
    if isinstance(definition, type):
        is_allowed = issubclass(definition, np.generic) or _is_in_packages(origin, _CLASS_PACKAGES)
    elif _is_reconstructor(origin):
        is_allowed = _is_in_packages(origin, (*_CLASS_PACKAGES, "numpy.ma"))
    else:
        is_allowed = callable(definition) and _is_in_packages(origin, _FUNCTION_PACKAGES)
    return definition if is_allowed and _is_allowed_location(origin) else None


class Allowlist:
    """Resolves the names in a model file. `trusted` is that of `load_model`."""

    def __init__(self, trusted: Iterable[Any]) -> None:
        self._trusted_prefixes = [item for item in trusted if isinstance(item, str)]
        self._trusted_definitions = {
            name: item
            for item in trusted
            if not isinstance(item, str)
            for name in (get_public_name(item), f"{item.__module__}.{item.__qualname__}")
        }
        self._callables: list[Any] = []

    def resolve_name(self, name: str) -> Any:
        """Return the class or function of this dotted name, or raise if it is not allowed."""
        definition = self._trusted_definitions.get(name)
        if definition is None and _is_in_packages(name, self._trusted_prefixes):
            definition = pkgutil.resolve_name(name)
        is_trusted = definition is not None
        if not is_trusted and (definition := _find_library_definition(name)) is None:
            raise ValueError(
                f"it refers to {name}, which could run any code. If you trust the file, pass "
                f"trusted=[{name!r}] to load_model"
            )
        is_class = isinstance(definition, type) and definition is not np.ndarray
        if is_trusted or is_class or _is_reconstructor(name):
            self.allow_call(definition)
        return definition

    def allow_call(self, function: Any) -> None:
        self._callables.append(function)

    def check_callable(self, function: Any) -> None:
        """Raise unless loading may call `function`. Most functions may only be stored."""
        if not any(function is allowed for allowed in self._callables):
            raise ValueError(f"it calls {function!r}, which is not a constructor")


def remove_cache_directory(instance: Any, state: Any) -> Any:
    """Return `state` without a `memory` parameter, which belongs to one machine."""
    has_directory = isinstance(instance, Pipeline) or has_memory_param(instance)
    return state | {"memory": None} if has_directory else state


def restore_state(instance: Any, state: Any) -> None:
    """Set the state of `instance`, as pickle does."""
    if isinstance(instance, type) or inspect.isroutine(instance) or isinstance(instance, np.ufunc):
        raise ValueError(f"it modifies {instance!r}, which other code shares")
    package_names = type(instance).__module__.split(".")
    if package_names[:2] == ["scipy", "stats"] and hasattr(instance, "__setstate__"):
        # A distribution's state includes source code, which __setstate__ executes.
        state = getattr(sys.modules["scipy.stats"], state["name"]).__getstate__()
    if package_names[0] == skcolor.__name__ and hasattr(instance, "get_params"):
        # Parameters that were added after the file was saved get their defaults.
        parameters = inspect.signature(type(instance)).parameters
        state = {name: parameter.default for name, parameter in parameters.items()} | state
    state = remove_cache_directory(instance, state)
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        vars(instance).update(attributes)
    for name, value in (slots or {}).items():
        setattr(instance, name, value)
