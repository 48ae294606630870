"""Fitted models in files."""

import os
import re
import warnings
from collections.abc import Iterable
from typing import Any

import skcolor
from skcolor._utils import FilePath
from skcolor.io._allowlist import Allowlist, get_public_name
from skcolor.io._archive import Archive, create_archive, open_archive
from skcolor.io._model_pickle import ModelUnpickler
from skcolor.io._model_tree import ModelDecoder, ModelEncoder

_FORMAT = "model", 2


def save_model(path: FilePath, model: Any) -> None:
    """Save a fitted estimator as JSON and arrays, without any code or cache directory.

    The file records the versions of the libraries and of the algorithms.

    Parameters
    ----------
    path : str or path-like
        The file to write. It is replaced only once the new file is complete.
    model : estimator
        An estimator, a pipeline or a search.

    See Also
    --------
    load_model : Read the file.
    """
    with create_archive(path, *_FORMAT) as archive:
        encoder = ModelEncoder(archive)
        archive.manifest["model"] = encoder.encode(model)
        archive.manifest["algorithm_versions"] = encoder.algorithm_versions


def _parse_release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _read_model(archive: Archive, allowlist: Allowlist) -> tuple[Any, dict[Any, Any]]:
    """Return the model, and the `algorithm_version` with which each of its classes was saved."""
    if archive.manifest["version"] == 1:
        with archive.zip_file.open("model.pickle") as member:
            unpickler = ModelUnpickler(member, allowlist)
            model = unpickler.load()
            member.read()  # Reaching the end makes zipfile verify the checksum.
        classes = (cls for cls in unpickler.classes if cls.__module__.startswith("skcolor."))
        return model, {cls: 1 for cls in classes if hasattr(cls, "algorithm_version")}
    model = ModelDecoder(archive, allowlist).decode(archive.manifest["model"])
    versions = archive.manifest["algorithm_versions"]
    return model, {allowlist.resolve_name(name): version for name, version in versions.items()}


def load_model(path: FilePath, *, trusted: Iterable[Any] = ()) -> Any:
    """Load a model that :func:`save_model` or ``skcolor train`` saved, in any release.

    Loading runs no code from the file. It constructs only skcolor's estimators, scikit-learn's,
    and the data types that they hold.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    trusted : list of class, function or str, default=()
        Other classes and functions that the file may use, such as your own stage. A string is a
        dotted name, or a package whose names are all trusted.

    Returns
    -------
    estimator
        The model.

    Warns
    -----
    UserWarning
        If an algorithm has changed since the model was saved, or a newer release saved it.

    Examples
    --------
    >>> import tempfile
    >>> from skcolor import SIFT, io
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     io.save_model(f"{directory}/sift.model", SIFT(root=True))
    ...     io.load_model(f"{directory}/sift.model")
    SIFT(root=True)
    """
    is_single = isinstance(trusted, str) or callable(trusted)
    allowlist = Allowlist([trusted] if is_single else list(trusted))
    with open_archive(path, *_FORMAT) as archive:
        model, algorithm_versions = _read_model(archive, allowlist)
        release = archive.manifest["libraries"]["skcolor"]
    if _parse_release(release) > _parse_release(skcolor.__version__):
        warnings.warn(
            f"{os.fspath(path)} was saved by skcolor {release}, and this is "
            f"{skcolor.__version__}. Its predictions may differ: upgrade skcolor.",
            stacklevel=2,
        )
    for definition, saved_version in algorithm_versions.items():
        if (version := getattr(definition, "algorithm_version", None)) != saved_version:
            warnings.warn(
                f"{os.fspath(path)} was saved with algorithm_version={saved_version!r} of "
                f"{get_public_name(definition)}, which now has {version!r}. Its predictions may "
                "differ: fit it again.",
                stacklevel=2,
            )
    return model
