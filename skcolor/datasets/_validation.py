"""Finding the images that cannot be decoded."""

from typing import Any

from skcolor._utils import Samples, as_sample_list, inherit_parameter_docs, run_indexed_tasks
from skcolor.image import make_thumbnail

# Every pixel is parsed at any output size, and a small size lets JPEG skip most of its arithmetic.
_THUMBNAIL_SIDE_LENGTH = 32


def get_decoding_error(image: Any) -> str | None:
    """Return the message of the exception that decoding `image` raises, or None."""
    try:
        make_thumbnail(image, _THUMBNAIL_SIDE_LENGTH)
    except (OSError, ValueError, ImportError, MemoryError) as error:
        return str(error) or type(error).__name__
    return None


@inherit_parameter_docs
def find_unreadable_images(
    images: Samples, *, n_jobs: int | None = None, verbose: int = False
) -> dict[int, str]:
    """Decode every image at a reduced size, and return the errors.

    Parameters
    ----------
    images : array-like of shape (n_images,)
        The paths, or any other images that a stage accepts.

    Returns
    -------
    dict of int to str
        The error message of each missing, corrupt or unsupported image, by increasing index.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor.datasets import find_unreadable_images
    >>> list(find_unreadable_images([np.zeros((8, 8)), "missing.png"]))
    [1]
    """
    tasks = [(image,) for image in as_sample_list(images)]
    results = run_indexed_tasks(get_decoding_error, tasks, "Checking", "image", n_jobs, verbose)
    return {index: message for index, message in sorted(results) if message is not None}
