import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from skcolor.datasets import find_unreadable_images, list_images, load_image_folder
from tests.helpers import make_noise_image

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def write_images(root, relative_paths, format="JPEG"):
    for relative_path in relative_paths:
        (path := root / relative_path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(make_noise_image(32, 32)).save(path, format)


def test_load_image_folder_directory_layouts(tmp_path):
    expected = ["cafe\u0301 noir/a b.JPG", "cafe\u0301 noir/deep/c.jpeg", "dog/x.png"]
    ignored = ["dog/.DS_Store", "dog/Thumbs.db", "dog/._x.jpg", "dog/notes.txt", "README.txt"]
    for name in [*expected, *ignored, ".git/a.png", "__MACOSX/dog/a.jpg", "empty/a.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "dog" / "loop").symlink_to(tmp_path)
    (tmp_path / "linked").symlink_to(tmp_path / "dog")
    with pytest.warns(UserWarning, match="class directories without images: .*empty"):
        dataset = load_image_folder(tmp_path)
    assert dataset.target_names == ["café noir", "dog", "linked"]
    assert list(dataset.images) == [str(tmp_path / name) for name in [*expected, "linked/x.png"]]
    assert dataset.target.tolist() == [0, 0, 1, 2]
    assert dataset.split is None
    with pytest.raises(ValueError, match="directory of its own"):
        load_image_folder(tmp_path / "empty")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "TGA"])
def test_images_are_listed_by_content(tmp_path, format):
    names = ["a/download", "a/download.jpg_large", "a/image.html", "b/1.2.840", "c/only.tga"]
    write_images(tmp_path, names, format)
    dataset = load_image_folder(tmp_path)
    assert list(dataset.images) == [str(tmp_path / name) for name in names]
    assert dataset.target_names == ["a", "b", "c"]


def test_plain_netpbm_is_listed_by_content(tmp_path):
    (tmp_path / "scan").write_text("P2\n2 2\n255\n0 9\n9 0\n")
    assert list_images(tmp_path) == [str(tmp_path / "scan")]


def test_sidecar_files_are_ignored(tmp_path):
    write_images(tmp_path, ["a.tif", "a.tif.ovr", "a.THM"], "TIFF")
    for name in "a.txt", "a.tfw", "a.xml", "LICENSE":
        (tmp_path / name).write_text("BMW P3 0.5 0.5\n")
    (tmp_path / "a.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    (tmp_path / "notes").write_text("notes", "utf-16")
    (tmp_path / "Thumbs.db").write_bytes(bytes(99))
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
    assert list_images(tmp_path) == [str(tmp_path / "a.tif")]


@pytest.mark.parametrize(
    ("name", "create"),
    [
        ("stray.jpg", Path.touch),
        ("empty", Path.mkdir),
        ("unmounted", lambda path: path.symlink_to("nowhere")),
        ("a/cycle", lambda path: path.symlink_to("cycle")),
        ("a/scan.xyz", lambda path: path.write_bytes(bytes(200))),
        ("a/photo.NEF", lambda path: path.write_bytes(b"II*\0")),
    ],
)
def test_skipped_path_is_named_in_a_warning(tmp_path, name, create):
    write_images(tmp_path, ["a/1.jpg", "b/1.jpg"])
    create(tmp_path / name)
    with pytest.warns(UserWarning, match=f"Skipped.*{name}") as records:
        dataset = load_image_folder(tmp_path)
    assert [record.filename for record in records] == [__file__]
    assert dataset.target.tolist() == [0, 1]


def test_unreadable_images_are_listed_and_found(tmp_path):
    write_images(tmp_path, ["0.jpg", "1", "2.jpg"])
    (tmp_path / "1").write_bytes((tmp_path / "1").read_bytes()[:-300])
    (tmp_path / "3.jpg").symlink_to("nowhere")
    (tmp_path / "4.jpg").symlink_to("4.jpg")
    errors = find_unreadable_images(list_images(tmp_path), n_jobs=2)
    assert list(errors) == [1, 3, 4]
    assert "3.jpg" in errors[3]


def test_unicode_variants_are_one_class(tmp_path):
    names = ["caf\u00e9/0.jpg", "cafe\u0301/1.jpg", "tea/2.jpg"]
    write_images(tmp_path, names)
    dataset = load_image_folder(tmp_path)
    assert dataset.target_names == ["caf\u00e9", "tea"]
    assert dataset.target.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "splits",
    [
        {"train": "train", "test": "test"},
        {"Train": "train", "VAL": "val", "Test": "test"},
        {"training": "train", "Validation": "val"},
        {"seg_train": "train", "seg_test": "test"},
        {"train": "train"},
    ],
)
def test_split_directories(tmp_path, splits):
    write_images(tmp_path, [f"{name}/{label}/1.jpg" for name in splits for label in ("cat", "dog")])
    dataset = load_image_folder(tmp_path)
    assert dataset.target_names == ["cat", "dog"]
    paths = list(map(Path, dataset.images))
    assert len(paths) == 2 * len(splits)
    assert np.take(["cat", "dog"], dataset.target).tolist() == [path.parent.name for path in paths]
    assert dataset.split.tolist() == [splits[path.parents[1].name] for path in paths]


def test_class_indices_are_shared_between_splits(tmp_path):
    write_images(tmp_path, ["test/dog/1.jpg", "train/cat/1.jpg", "train/dog/deep/1.jpg"])
    assert load_image_folder(tmp_path).target.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "names", [["test/1.jpg"], ["test/cat/1.jpg", "test/dog/1.jpg", "unlabeled/1.jpg"]]
)
def test_unlabeled_images_beside_splits_are_reported(tmp_path, names):
    write_images(tmp_path, ["train/cat/1.jpg", "train/dog/1.jpg", *names])
    with pytest.warns(UserWarning, match=f"Skipped.*: .*/{Path(names[-1]).parent}"):
        assert load_image_folder(tmp_path).target_names == ["cat", "dog"]


@pytest.mark.parametrize(
    "names",
    [
        ["car/1.jpg", "train/1.jpg"],
        ["car/images/1.jpg", "train/images/1.jpg"],
        ["test_tube/images/1.jpg", "train_station/images/1.jpg"],
    ],
)
def test_class_names_that_resemble_splits(tmp_path, names):
    write_images(tmp_path, names)
    dataset = load_image_folder(tmp_path)
    assert dataset.target_names == [name.split("/")[0] for name in names]
    assert dataset.split is None


def test_splits_without_class_directories_are_reported(tmp_path):
    write_images(tmp_path, ["train/1.jpg", "test/1.jpg"])
    with pytest.warns(UserWarning, match="used as classes"):
        assert load_image_folder(tmp_path).target_names == ["test", "train"]
