"""Global settings, and their transfer to joblib's worker processes."""

import contextlib
import multiprocessing
import os
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import joblib
from joblib.externals.loky.backend.reduction import register as register_loky_reducer

from skcolor._cache import MEMORY_STORE, Cache
from skcolor._utils import Memory, is_path

__all__ = [
    "WorkerContextMixin",
    "clear_cache",
    "config_context",
    "get_cache",
    "get_config",
    "resolve_directory",
    "set_config",
]

_DIRECTORY_VARIABLE = "SKCOLOR_CACHE_DIRECTORY"
_DEFAULT_MAX_BYTES = 512 << 20
_DEFAULT_DIRECTORY_MAX_BYTES = 10 << 30
_UNCHANGED: Any = type("Unchanged", (), {"__repr__": lambda self: "<unchanged>"})()
_overrides: dict[str, Any] = {}


def resolve_directory(memory: Memory) -> str | None:
    """Return the absolute directory that `memory` names, or None."""
    location = memory.location if isinstance(memory, joblib.Memory) else memory
    return None if location is None else os.path.abspath(os.path.expanduser(location))


def get_config() -> dict[str, Any]:
    """Return the current settings.

    Returns
    -------
    dict
        The value of each parameter of :func:`set_config`, by name.

    Examples
    --------
    >>> import skcolor
    >>> skcolor.get_config()["cache_max_bytes"] // 2**20
    512
    """
    return {
        "cache_directory": resolve_directory(os.environ.get(_DIRECTORY_VARIABLE) or None),
        "cache_max_bytes": _DEFAULT_MAX_BYTES,
        "cache_directory_max_bytes": _DEFAULT_DIRECTORY_MAX_BYTES,
        **_overrides,
    }


def set_config(
    *,
    cache_directory: str | os.PathLike[str] | None = _UNCHANGED,
    cache_max_bytes: int = _UNCHANGED,
    cache_directory_max_bytes: int = _UNCHANGED,
) -> None:
    """Change the settings of this process, of its threads and of joblib's default workers.

    No setting changes a result. A setting that is omitted keeps its value.

    Parameters
    ----------
    cache_directory : str, path-like or None
        A directory in which results are also cached, so that other processes and later runs reuse
        them. None writes nothing to disk. It starts as the environment variable
        ``SKCOLOR_CACHE_DIRECTORY``, or None.
    cache_max_bytes : int
        The capacity of each process's in-memory cache, initially 512 MiB. Raise it if a search
        over many images repeats work. 0 disables the in-memory cache.
    cache_directory_max_bytes : int
        The capacity of a cache directory, initially 10 GiB. Beyond it, random entries are deleted.

    See Also
    --------
    config_context : Change settings temporarily.
    """
    changes: dict[str, Any] = {}
    if cache_directory is not _UNCHANGED:
        if not (cache_directory is None or is_path(cache_directory)):
            raise TypeError(f"cache_directory must be a path or None, got {cache_directory!r}.")
        changes["cache_directory"] = resolve_directory(cache_directory)
    limits = {
        "cache_max_bytes": cache_max_bytes,
        "cache_directory_max_bytes": cache_directory_max_bytes,
    }
    for name, limit in limits.items():
        if limit is not _UNCHANGED:
            if not isinstance(limit, Integral) or limit < 0:
                raise ValueError(f"{name} must be a non-negative integer, got {limit!r}.")
            changes[name] = int(limit)
    _replace_overrides(_overrides | changes)


def _replace_overrides(overrides: dict[str, Any]) -> None:
    global _overrides
    _overrides = overrides
    MEMORY_STORE.trim(get_config()["cache_max_bytes"])


@contextlib.contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Change settings for the duration of a ``with`` block, in all threads.

    Parameters
    ----------
    **settings : dict
        Parameters of :func:`set_config`.

    Yields
    ------
    None
        The previous settings are restored when the block exits.

    Examples
    --------
    >>> import skcolor
    >>> with skcolor.config_context(cache_max_bytes=0):
    ...     print(skcolor.get_config()["cache_max_bytes"])
    0
    """
    previous_overrides = _overrides
    set_config(**settings)
    try:
        yield
    finally:
        _replace_overrides(previous_overrides)


def clear_cache() -> None:
    """Empty the in-memory cache of this process.

    A cache directory is not affected. Delete the directory to empty it.
    """
    MEMORY_STORE.clear()


def get_cache(memory: Memory = None) -> Cache:
    """Return the cache of the current settings. `memory` replaces its directory."""
    config = get_config()
    directory = resolve_directory(memory) or config["cache_directory"]
    return Cache(config["cache_max_bytes"], directory, config["cache_directory_max_bytes"])


def _create_in_worker(estimator_type: type, config: dict[str, Any], directory: str | None) -> Any:
    _replace_overrides(config)
    if directory is not None:
        os.chdir(directory)
    return object.__new__(estimator_type)


def _reduce_for_worker(estimator: Any) -> Any:
    reduction = estimator.__reduce_ex__(2)
    if multiprocessing.current_process().name.startswith("LokyProcess"):  # A result is returning.
        return reduction
    working_directory = None
    with contextlib.suppress(FileNotFoundError):
        working_directory = os.getcwd()
    return _create_in_worker, (type(estimator), get_config(), working_directory), *reduction[2:]


class WorkerContextMixin:
    """Send the settings and the working directory to loky's workers along with the estimator.

    Those workers outlive a search, so they would otherwise keep old settings and resolve relative
    paths against an old directory. Ordinary pickles are not affected.
    """

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        register_loky_reducer(cls, _reduce_for_worker)
