"""Protecting existing files from being replaced."""

import os
from collections.abc import Iterable
from pathlib import Path

from skcolor._utils import FilePath
from skcolor.io import is_descriptor_file, is_model_file
from skcolor.workflows._report import is_report_file
from skcolor.workflows._table import is_predictions_file

_RECOGNIZERS = {
    "descriptors": is_descriptor_file,
    "model": is_model_file,
    "predictions": is_predictions_file,
    "report": is_report_file,
}


def check_output_path(
    path: FilePath, output_type: str, input_paths: Iterable[FilePath] = (), *, force: bool = False
) -> None:
    """Raise an error if writing `path` would fail, or would destroy an unrelated file.

    A new file, an empty file, a device, a pipe and an earlier output of the same type pass.

    Parameters
    ----------
    path : str or path-like
        The file that will be written.
    output_type : {"descriptors", "model", "predictions", "report"}
        The type of file that will be written. An existing file's type is found from its content.
    input_paths : iterable of str or path-like, default=()
        The files that the task reads. `path` must not be one of them, or a link to one.
    force : bool, default=False
        Whether an existing file of another type may be replaced. An input never may.

    Raises
    ------
    FileExistsError
        If `path` is an input, or has other content and `force` is False.
    OSError
        If `path` is not writable.
    """
    if output_type not in _RECOGNIZERS:
        raise ValueError(f"output_type must be one of {list(_RECOGNIZERS)}, got {output_type!r}.")
    name = os.fspath(path)
    target = Path(os.path.expanduser(name))
    is_stream = target.is_char_device() or target.is_fifo()
    # An atomic write creates its temporary file beside the target.
    directory = Path(os.path.realpath(target)).parent
    can_create = directory.is_dir() and os.access(directory, os.W_OK)
    can_replace = target.is_file() and os.access(target, os.W_OK)
    if not is_stream and not (can_create and (can_replace or not os.path.exists(target))):
        raise OSError(f"Cannot write {name}. Give a writable file in a writable directory.")
    if not target.is_file():
        return
    for input_path in map(os.path.expanduser, input_paths):
        if os.path.exists(input_path) and target.samefile(input_path):
            raise FileExistsError(
                f"Refusing to overwrite {name}, which is an input. Give another output path."
            )
    if not force and target.stat().st_size and not _RECOGNIZERS[output_type](target):
        raise FileExistsError(
            f"Refusing to overwrite {name}, which is not a {output_type} file. Give another "
            "output path, or pass --force (force=True in Python)."
        )
