"""Locating a pretrained network's files, and hashing their content."""

import functools
import importlib.util
import json
import os
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from skcolor._cache import hash_file, hash_value

_DEPENDENCIES = "torch", "transformers"
_CONFIG_FILE = "config.json"
_PROCESSOR_FILE = "preprocessor_config.json"
_WEIGHTS_FILE = "model.safetensors"
_INDEX_FILE = "model.safetensors.index.json"
# With these, transformers would read other weight files, or download compiled kernels.
_ADAPTER_FILE = "adapter_config.json"
_UNSUPPORTED_SETTINGS = "transformers_weights", "quantization_config"


@dataclass(frozen=True)
class Checkpoint:
    """A directory with a network's files, and the hash of their content."""

    directory: Path
    digest: str


def check_dependencies() -> None:
    """Raise `ImportError` unless the `pretrained` extra is installed. Nothing is imported."""
    if missing_names := [name for name in _DEPENDENCIES if not importlib.util.find_spec(name)]:
        raise ImportError(
            f"PretrainedDescriptor needs {' and '.join(missing_names)}. "
            "Install the extra with: pip install 'skcolor[pretrained]'"
        )


@functools.cache
def get_dependency_versions() -> tuple[str, ...]:
    return tuple(map(version, _DEPENDENCIES))


def resolve_model_name(model_name: str | os.PathLike[str]) -> str:
    """Return the absolute path of a local directory, or a hub name unchanged."""
    path = os.path.expanduser(model_name)
    if os.path.isdir(path):
        return os.path.abspath(path)
    if not isinstance(model_name, str) or os.path.isabs(path) or path.startswith("."):
        raise FileNotFoundError(
            f"model_name={os.fspath(model_name)!r} is not a directory. Pass a directory that "
            "save_pretrained wrote, or a hub name such as 'facebook/dinov2-small'."
        )
    return model_name


def _read_shard_names(index_path: Path) -> list[str]:
    names = sorted(set(json.loads(index_path.read_bytes())["weight_map"].values()))
    for name in names:
        if Path(name).name != name or not name.endswith(".safetensors"):
            raise ValueError(
                f"{index_path} must list .safetensors files of its own directory, got {name!r}. "
                "Save the model again with save_pretrained."
            )
    return names


@functools.cache
def _download_checkpoint(hub_name: str, revision: str | None) -> Path:
    """Return the directory of the model in the hub's local cache, after downloading it if needed.

    Given a hub name, `from_pretrained` would ask a service to convert pickled weights.
    """
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    download_file = functools.partial(hf_hub_download, hub_name, revision=revision)
    try:
        directory = Path(download_file(_CONFIG_FILE)).parent
        download_file(_PROCESSOR_FILE)
        try:
            download_file(_WEIGHTS_FILE)
        except EntryNotFoundError:
            for shard_name in _read_shard_names(Path(download_file(_INDEX_FILE))):
                download_file(shard_name)
    except Exception as error:
        error.add_note(
            f"model_name={hub_name!r} must be a local directory, or a hub model that has "
            f"{_CONFIG_FILE}, {_PROCESSOR_FILE} and safetensors weights at revision={revision!r}."
        )
        raise
    return directory


def _list_checkpoint_files(directory: Path) -> list[Path]:
    weight_names = [_WEIGHTS_FILE]
    if not (directory / _WEIGHTS_FILE).is_file() and (directory / _INDEX_FILE).is_file():
        weight_names = _read_shard_names(directory / _INDEX_FILE)
    paths = [directory / name for name in (_CONFIG_FILE, _PROCESSOR_FILE, *weight_names)]
    if missing_names := [path.name for path in paths if not path.is_file()]:
        raise FileNotFoundError(
            f"model_name={str(directory)!r} lacks {missing_names}. Write the model and its image "
            "processor with save_pretrained. Only safetensors weights are loaded."
        )
    # If it exists, the image processor reads this file in preference to its own.
    return [*paths, *directory.glob("processor_config.json")]


def _check_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return one JSON object of a configuration, unless it refers to other weights or to code."""
    for name, value in settings.items():
        is_hub_kernel = name.endswith("_implementation") and "/" in str(value)
        if is_hub_kernel or (name in _UNSUPPORTED_SETTINGS and value is not None):
            raise ValueError(
                f"{_CONFIG_FILE} sets {name}={value!r}, which may load code or pickled weights. "
                "Pass a model_name without this setting."
            )
    return settings


def _get_file_status(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(maxsize=32)
def _hash_checkpoint(paths: tuple[Path, ...], file_statuses: tuple[Any, ...]) -> str:
    """Validate and hash the files. `file_statuses` invalidates the memoized result."""
    json.loads(paths[0].read_bytes(), object_hook=_check_settings)
    return (hash_value([hash_file(str(path)) for path in paths]) or b"").hex()


def find_checkpoint(model_name: str | os.PathLike[str], revision: str | None) -> Checkpoint:
    """Return the current files of a local directory or of a hub model."""
    check_dependencies()
    name = resolve_model_name(model_name)
    directory = Path(name) if os.path.isabs(name) else _download_checkpoint(name, revision)
    if (directory / _ADAPTER_FILE).exists():
        raise ValueError(
            f"model_name={name!r} has an {_ADAPTER_FILE}. Merge the adapter into the weights, and "
            "save the result in a new directory."
        )
    paths = tuple(_list_checkpoint_files(directory))
    return Checkpoint(directory, _hash_checkpoint(paths, tuple(map(_get_file_status, paths))))
