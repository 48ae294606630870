"""Data sets that are stored as one directory per class."""

import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from skcolor._utils import FilePath
from skcolor.datasets._scanner import DirectoryScanner, is_directory, normalize_name

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def list_images(folder: FilePath) -> list[str]:
    """Return the image files in and below a directory, in a deterministic order.

    A file is an image if its suffix or its content is that of an image format. Hidden files,
    system files and sidecar files are ignored. Symbolic links are followed. A corrupt file or a
    dangling link with an image suffix is listed, so that reading it raises an error.

    Parameters
    ----------
    folder : str or path-like
        The directory to search.

    Returns
    -------
    list of str
        The absolute paths.

    Warns
    -----
    UserWarning
        If a dangling link, or a binary file of unknown format, is skipped.

    See Also
    --------
    load_image_folder : Also label the images by their directories.
    """
    scanner = DirectoryScanner()
    paths = list(scanner.iter_images(Path(folder).expanduser().absolute(), set()))
    scanner.emit_warnings()
    return paths


def _list_populated_directories(parent: Path) -> list[Path]:
    """Return the subdirectories of `parent` that hold an image at any depth."""
    scanner = DirectoryScanner()
    directories = [
        Path(entry.path) for entry in scanner.iter_entries(parent) if is_directory(entry)
    ]
    return [path for path in directories if any(scanner.iter_images(path, {parent.resolve()}))]


def _parse_split(directory_name: str) -> str | None:
    """Return the split that a name such as "Training" or "seg_test" contains, or None."""
    words = re.findall(r"[a-z]+", directory_name.lower())
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def _find_split_directories(root: Path) -> dict[Path, str]:
    """Return the split of each split directory, or an empty dict if `root` holds classes."""
    if not any(_parse_split(path.name) for path in root.iterdir()):
        return {}
    directories = _list_populated_directories(root)
    splits = {path: split for path in directories if (split := _parse_split(path.name))}
    class_names = {
        path: {normalize_name(child.name) for child in _list_populated_directories(path)}
        for path in splits
    }
    has_only_splits = all(path.name.lower() in SPLIT_NAMES for path in directories)
    # "train" and "test_tube" can be classes, so any other layout needs more evidence.
    has_shared_classes = any(
        splits[first] != splits[second] and len(class_names[first] & class_names[second]) > 1
        for first, second in itertools.combinations(splits, 2)
    )
    if has_shared_classes or (has_only_splits and any(class_names.values())):
        return splits
    ambiguous_names = [
        path.name
        for path in splits
        if path.name.lower() in SPLIT_NAMES and (has_only_splits or len(class_names[path]) > 1)
    ]
    if ambiguous_names:
        warnings.warn(
            f"The directories {ambiguous_names} of root={str(root)!r} are used as classes. If they "
            "are splits, use the layout root/split/class/image, with no other images in root.",
            stacklevel=3,
        )
    return {}


def _iter_subdirectories(scanner: DirectoryScanner, parent: Path) -> Iterator[Path]:
    """Yield the subdirectories of `parent`, and record its own images as skipped."""
    for entry in scanner.iter_entries(parent):
        if is_directory(entry):
            yield Path(entry.path)
        elif scanner.is_image(entry):
            scanner.record_skipped("images that are not in a class directory", entry.path)


def _iter_labeled_images(
    scanner: DirectoryScanner, parent: Path, root: Path
) -> Iterator[tuple[str, str]]:
    """Yield the path and class name of each image in the class directories of `parent`."""
    for directory in _iter_subdirectories(scanner, parent):
        paths = list(scanner.iter_images(directory, {root.resolve(), parent.resolve()}))
        if not paths:
            scanner.record_skipped("class directories without images", directory)
        yield from zip(paths, itertools.repeat(normalize_name(directory.name)))


def load_image_folder(root: FilePath) -> Bunch:
    """List and label images that are stored as one directory per class.

    The layout is ``root/class/image`` or ``root/split/class/image``, and images may be at any
    depth in their class directory. A split directory is named train, training, val, valid,
    validation, test or testing, in any letter case. A longer name such as "train_set" counts if
    two splits have two classes in common. Directories whose names differ only in their Unicode
    normalization are one class.

    Parameters
    ----------
    root : str or path-like
        The directory that holds the class directories or the split directories.

    Returns
    -------
    Bunch
        The data set, with these attributes.

        images : ndarray of shape (n_images,)
            The absolute paths, in a deterministic order.
        target : ndarray of shape (n_images,)
            Each image's index in `target_names`.
        target_names : list of str
            The sorted names of the classes that have an image.
        split : ndarray of shape (n_images,) or None
            "train", "val" or "test" for each image, or None without split directories.

    Warns
    -----
    UserWarning
        If an empty class directory, an image outside the class directories, a dangling link, or
        a binary file of unknown format is skipped.

    See Also
    --------
    list_images : The rules for which files are images.
    find_unreadable_images : Check that the images can be decoded.
    """
    root_directory = Path(root).expanduser().absolute()
    scanner = DirectoryScanner()
    split_directories = _find_split_directories(root_directory)
    if split_directories:
        for directory in _iter_subdirectories(scanner, root_directory):
            if directory not in split_directories:
                scanner.record_skipped("directories that are not a split with images", directory)
    rows = [
        (path, class_name, split_directories.get(parent))
        for parent in split_directories or [root_directory]
        for path, class_name in _iter_labeled_images(scanner, parent, root_directory)
    ]
    if not rows:
        message = (
            f"root={str(root_directory)!r} has no subdirectory with images. "
            "Put each class in a directory of its own."
        )
        raise ValueError(" ".join([message, *scanner.format_warnings()]))
    scanner.emit_warnings()
    paths, class_names, splits = zip(*rows)
    target_names, target = np.unique(class_names, return_inverse=True)
    return Bunch(
        images=np.array(paths, object),
        target=target,
        target_names=target_names.tolist(),
        split=np.array(splits) if split_directories else None,
    )
