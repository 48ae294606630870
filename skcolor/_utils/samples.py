"""The containers that `X` may be, and the name of a sample in an error."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils import Tags

from skcolor._utils.streams import LazyImage, NamedBytes, copy_reused_buffers, is_stream

# An iterable, a map-style dataset, an object array, a Series, a one-column DataFrame or a stack.
Samples = Any


def is_path(value: object) -> bool:
    """Return whether `value` is a string or a path-like object."""
    return isinstance(value, str | os.PathLike)


def _is_single_sample(X: Samples) -> bool:
    return is_path(X) or is_stream(X) or isinstance(X, Mapping | bytes | bytearray | memoryview)


def is_dataset(X: Samples) -> bool:
    """Return whether `X` is a map-style dataset, which may load an item only when it is indexed."""
    if isinstance(X, list | tuple | np.ndarray) or _is_single_sample(X):
        return False
    is_table = hasattr(X, "__array__") and len(getattr(X, "shape", ())) != 4
    return isinstance(X, Sized) and hasattr(X, "__getitem__") and not is_table


def as_reiterable(X: Samples) -> Samples:
    """Return `X`, or a list of its items if it has no length, as a generator has not."""
    if isinstance(X, Sized) or not isinstance(X, Iterable) or is_stream(X):
        return X
    return [copy_reused_buffers(item) for item in X]


def as_sample_list(X: Samples, stacked_ndim: int = 4) -> list[Any]:
    """Return the samples of `X`. A numeric array is accepted only with `stacked_ndim` axes."""
    if is_dataset(X) and not hasattr(X, "__array__"):
        return [X[index] for index in range(len(X))]
    is_collection = isinstance(X, Iterable) or hasattr(X, "__array__")
    if _is_single_sample(X) or isinstance(X, set) or not is_collection:
        raise TypeError(
            f"X must be a list of samples, got one {type(X).__name__}. "
            "For one sample, pass [sample]."
        )
    if not hasattr(X, "__array__"):
        return list(as_reiterable(X))
    array = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    if array.dtype.kind in "biufc":
        if array.ndim != stacked_ndim and array.size:
            raise ValueError(
                f"X must be a list of samples or a {stacked_ndim}-D stack, got one array of "
                f"shape {array.shape}. For one sample, pass [sample]; for a stack, list(stack)."
            )
    elif array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim != 1:
        raise ValueError(f"X must have one column of samples, got shape {array.shape}.")
    return list(array)


def get_image_name(image: Any) -> str | None:
    """Return the path of a file, or the name of a file object or of a member of an archive."""
    if isinstance(image, dict) and is_path(image.get("path")):
        image = image["path"]
    if is_path(image):
        return os.fspath(image)
    return image.name if isinstance(image, NamedBytes | LazyImage) else None


def format_sample_name(index: int, image: Any = None) -> str:
    """Return "sample 3", followed by the name of `image` if it has one."""
    name = get_image_name(image)
    return f"sample {index}" if name is None else f"sample {index} ({name})"


@contextmanager
def annotate_sample_error(index: int, image: Any = None) -> Iterator[None]:
    """Add the sample's index and path as a note to any exception, and re-raise it."""
    try:
        yield
    except Exception as error:
        error.add_note(f"Raised while processing {format_sample_name(index, image)}.")
        raise


class SequenceInputMixin:
    """Tag an estimator whose `X` is a sequence of images or records, and not a table."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = True
        return tags
