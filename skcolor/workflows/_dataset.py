"""Loading a labeled data set, and grouping its images that are not independent."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, csgraph
from sklearn.utils import Bunch, check_consistent_length

from skcolor._utils import (
    FilePath,
    Samples,
    as_label_array,
    as_sample_list,
    get_image_name,
    inherit_parameter_docs,
    is_path,
)
from skcolor.datasets import find_duplicates, load_image_folder, load_image_manifest
from skcolor.image import get_masked_image_paths, get_unmasked_image
from skcolor.records import MaskedImage


class Grouping(NamedTuple):
    """The images that must stay in one fold.

    Parameters
    ----------
    groups : ndarray of shape (n_images,)
        Each image's group index, from 0 in order of first occurrence.
    duplicates : list of list of int
        The indices of each set of copies. Different regions of one image are not copies.
    conflicts : list of list of int
        Those of `duplicates` whose labels differ.
    """

    groups: np.ndarray
    duplicates: list[list[int]]
    conflicts: list[list[int]]


def format_image_name(image: Any, index: int, root: FilePath | None = None) -> str:
    """Return the path of an image, relative to `root` if that is given, or else "sample 3"."""
    image = get_unmasked_image(image)
    if root is not None and is_path(image):
        return os.path.relpath(image, root)
    name = get_image_name(image)
    return f"sample {index}" if name is None else name


def format_region(image: Any) -> str:
    """Return the box and the mask of an image, or an empty string."""
    if not isinstance(image, MaskedImage):
        return ""
    box = [] if image.box is None else ["box", *map(str, image.box)]
    mask = [] if image.mask is None else ["mask", get_image_name(image.mask) or "array"]
    return " ".join(box + mask)


def list_input_paths(images: Iterable[Any]) -> list[str]:
    """Return the paths of images and of their masks, for :func:`check_output_path`.

    Parameters
    ----------
    images : array-like of shape (n_images,)
        Any images. Those that are not files are skipped.

    Returns
    -------
    list of str
        The paths.
    """
    paths: list[str] = []
    for image in images:
        paths += [os.fspath(image)] if is_path(image) else get_masked_image_paths(image)
    return paths


def load_dataset(path: FilePath, *, encoding: str = "utf-8") -> Bunch:
    """Load a directory of classes or a CSV manifest, with class names as labels.

    Parameters
    ----------
    path : str or path-like
        A directory for :func:`~skcolor.datasets.load_image_folder`, or a file for
        :func:`~skcolor.datasets.load_image_manifest`.
    encoding : str, default="utf-8"
        The encoding of a manifest.

    Returns
    -------
    Bunch
        The attributes of :func:`~skcolor.datasets.load_image_manifest`, and these.

        labels : ndarray of shape (n_images,) or (n_images, n_classes)
            Each image's class name, or `target` if it is multilabel.
        root : str
            The directory, or that of the manifest.
    """
    path = os.path.abspath(os.path.expanduser(path))
    if os.path.isdir(path):
        dataset = Bunch(**load_image_folder(path), groups=None, ignored_columns=[], root=path)
    else:
        dataset = Bunch(**load_image_manifest(path, encoding=encoding), root=os.path.dirname(path))
    is_multilabel = dataset.target.ndim == 2
    dataset.labels = (
        dataset.target if is_multilabel else np.take(dataset.target_names, dataset.target)
    )
    return dataset


def _merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the finest partition in which no group of `first` or of `second` is split."""
    image_count = len(first)
    edges = np.ones(image_count), (first, second + image_count)
    graph = coo_array(edges, shape=(2 * image_count,) * 2)
    return csgraph.connected_components(graph, directed=False)[1][first].astype(int)


@inherit_parameter_docs
def group_images(
    images: Samples,
    labels: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    n_jobs: int | None = None,
    verbose: int = False,
) -> Grouping:
    """Join known groups with the copies that :func:`~skcolor.datasets.find_duplicates` finds.

    Parameters
    ----------
    images : array-like of shape (n_images,)
        The images.
    labels : array-like of shape (n_images,) or (n_images, n_classes)
        Each image's class, or its row of 0 and 1.
    groups : array-like of shape (n_images,), default=None
        Each image's patient, site or other source. Two groups that share a copy become one.

    Returns
    -------
    Grouping
        The groups, the copies, and the copies whose labels conflict.

    Examples
    --------
    >>> from skimage import data
    >>> from skcolor.workflows import group_images
    >>> images = [data.camera(), data.coins(), data.camera()[5:], data.text()]
    >>> group_images(images, ["a", "a", "b", "b"], groups=[7, 8, 9, 9])
    Grouping(groups=array([0, 1, 0, 0]), duplicates=[[0, 2]], conflicts=[[0, 2]])
    """
    images, labels = as_sample_list(images), as_label_array(labels, "labels")
    check_consistent_length(images, labels, groups)
    merged_groups = copy_groups = find_duplicates(images, n_jobs=n_jobs, verbose=verbose)
    if groups is not None:
        _, known_groups = np.unique(as_label_array(groups, "groups"), return_inverse=True)
        merged_groups = _merge_groups(copy_groups, known_groups)
    members = defaultdict(list)
    for index, image in enumerate(images):
        mask = image.mask if isinstance(image, MaskedImage) else None
        mask_digest = hash(mask.tobytes()) if isinstance(mask, np.ndarray) else None
        members[copy_groups[index], format_region(image), mask_digest].append(index)
    duplicates = [indices for indices in members.values() if len(indices) > 1]
    conflicts = [indices for indices in duplicates if (labels[indices] != labels[indices[0]]).any()]
    return Grouping(merged_groups, duplicates, conflicts)
