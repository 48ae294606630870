"""PASCAL VOC2007."""

import os
import re
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import get_data_home
from sklearn.utils import Bunch

from skcolor._utils import IGNORE_LABEL, FilePath

_CLASS_NAMES = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
)
CLASSES = _CLASS_NAMES.split()
_URL = "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/"
_TRAINVAL = ("VOCtrainval_06-Nov-2007.tar", "md5:c52e279531787c972589f7e41ab4ae64")
_TEST = ("VOCtest_06-Nov-2007.tar", "md5:b6e924de25625d8de591ea690078ad9f")
_ARCHIVES = {"train": _TRAINVAL, "val": _TRAINVAL, "trainval": _TRAINVAL, "test": _TEST}
_LABEL_CODES = {"1": 1, "+1": 1, "-1": 0, "0": IGNORE_LABEL}
_IMAGE_ID = re.compile(r"[^\x00-\x1f\ufeff]+")  # UTF-16 without a byte-order mark has NULs.


def _check_split(split: str) -> None:
    if split not in _ARCHIVES:
        raise ValueError(f"split must be one of {list(_ARCHIVES)}, got {split!r}.")


def _iter_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the fields of each line that is not blank."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: {error}. Save it as UTF-8.") from error
    for line_number, line in enumerate(text.split("\n"), 1):
        if fields := line.split():
            yield line_number, fields


def _read_image_ids(path: Path) -> dict[str, int]:
    """Return the line number of each image id, in file order."""
    line_numbers: dict[str, int] = {}
    for line_number, fields in _iter_rows(path):
        image_id = fields[0]
        is_labeled = len(fields) == 2 and fields[1] in _LABEL_CODES  # A copy of a class's list.
        if not (len(fields) == 1 or is_labeled) or not _IMAGE_ID.fullmatch(image_id):
            raise ValueError(
                f"{path}, line {line_number}: expected one image id, got {' '.join(fields)[:60]!r}."
            )
        if image_id in line_numbers:
            raise ValueError(
                f"{path}, line {line_number}: the image id {image_id!r} is already on line "
                f"{line_numbers[image_id]}. Delete one of them."
            )
        line_numbers[image_id] = line_number
    if not line_numbers:
        raise ValueError(f"{path}, line 1: expected an image id, got an empty file.")
    return line_numbers


def _read_labels(path: Path, id_line_numbers: dict[str, int]) -> list[int]:
    """Return the label of each image id. The file may also label other images."""
    labels: dict[str, int] = {}
    for line_number, fields in _iter_rows(path):
        if len(fields) != 2 or fields[1] not in _LABEL_CODES:
            raise ValueError(
                f"{path}, line {line_number}: expected an image id and 1, 0 or -1, "
                f"got {' '.join(fields)[:60]!r}."
            )
        image_id, label = fields[0], _LABEL_CODES[fields[1]]
        if labels.setdefault(image_id, label) != label:
            raise ValueError(
                f"{path}, line {line_number}: the image id {image_id!r} has a different label on "
                "an earlier line. Delete one of them."
            )
    if missing_ids := [image_id for image_id in id_line_numbers if image_id not in labels]:
        raise ValueError(
            f"{path} has no label for {len(missing_ids)} images, such as {missing_ids[0]!r} on "
            f"line {id_line_numbers[missing_ids[0]]} of the split's image list."
        )
    return [labels[image_id] for image_id in id_line_numbers]


def load_voc2007(root: FilePath, split: str = "trainval") -> Bunch:
    """List the images and labels of a split of PASCAL VOC2007.

    Parameters
    ----------
    root : str or path-like
        The directory that holds JPEGImages and ImageSets, or VOCdevkit, or its parent.
    split : {"train", "val", "trainval", "test"}, default="trainval"
        The image list to read from ImageSets/Main.

    Returns
    -------
    Bunch
        The data set, with these attributes.

        images : ndarray of shape (n_images,)
            The absolute paths.
        target : ndarray of shape (n_images, 20)
            1 where a class is present, and otherwise 0.
        difficult : ndarray of shape (n_images, 20)
            True where a class has only objects that are marked as difficult.
        masked_target : ndarray of shape (n_images, 20)
            `target` with -1 where `difficult`. skcolor's classifiers and scorers ignore those.
        target_names : list of str
            The names of the 20 classes.

    Raises
    ------
    ValueError
        If a list is malformed. The message names the file and the line.

    See Also
    --------
    fetch_voc2007 : Download the data set first.
    """
    _check_split(split)
    root_directory = Path(root).expanduser().absolute()
    for relative_directory in ".", "VOC2007", "VOCdevkit/VOC2007":
        directory = root_directory / relative_directory
        list_path = directory / "ImageSets" / "Main" / f"{split}.txt"
        if list_path.is_file():
            break
    else:
        raise FileNotFoundError(
            f"Found no ImageSets/Main/{split}.txt under root={str(root_directory)!r}. "
            "Pass the VOCdevkit directory, or use fetch_voc2007."
        )
    id_line_numbers = _read_image_ids(list_path)
    label_paths = [list_path.with_name(f"{class_name}_{split}.txt") for class_name in CLASSES]
    label_columns = [_read_labels(path, id_line_numbers) for path in label_paths]
    masked_target = np.array(label_columns, int).T.copy()
    paths = [str(directory / "JPEGImages" / f"{image_id}.jpg") for image_id in id_line_numbers]
    return Bunch(
        images=np.array(paths, object),
        target=(masked_target == 1).astype(int),
        difficult=masked_target == IGNORE_LABEL,
        masked_target=masked_target,
        target_names=list(CLASSES),
    )


def _extract_archive(archive_path: str, output_directory: Path) -> None:
    """Extract a tar file such that `output_directory` exists only once it is complete."""
    with (
        tempfile.TemporaryDirectory(dir=output_directory.parent) as temporary_directory,
        tarfile.open(archive_path) as archive,
    ):
        # Python has extraction filters from 3.11.4. Before that, the checksum is the only guard.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        partial_directory = Path(temporary_directory, "partial")
        archive.extractall(partial_directory)
        partial_directory.rename(output_directory)


def fetch_voc2007(
    split: str = "trainval", *, data_home: FilePath | None = None, url: str = _URL
) -> Bunch:
    """Download a split of PASCAL VOC2007 (about 450 MB) unless it is on disk, and load it.

    Parameters
    ----------
    split : {"train", "val", "trainval", "test"}, default="trainval"
        The split to load. The first three share one archive.
    data_home : str or path-like, default=None
        The download directory. None means that of :func:`sklearn.datasets.get_data_home`.
    url : str, default="https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/"
        The base URL of the official archives, or of a mirror. Their checksums are verified.

    Returns
    -------
    Bunch
        The data set, as :func:`load_voc2007` returns it.
    """
    import pooch

    _check_split(split)
    archive_name, checksum = _ARCHIVES[split]
    download_directory = Path(get_data_home(data_home)) / "voc2007"
    dataset_directory = download_directory / Path(archive_name).stem
    if not dataset_directory.is_dir():
        archive_url = f"{url.rstrip('/')}/{archive_name}"
        archive_path = pooch.retrieve(archive_url, checksum, archive_name, download_directory)
        _extract_archive(archive_path, dataset_directory)
        os.remove(archive_path)
    return load_voc2007(dataset_directory, split)
