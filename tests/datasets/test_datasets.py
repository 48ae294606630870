import functools
import hashlib
import http.server
import tarfile
import threading

import numpy as np
import pytest

from skcolor.datasets import (
    _sample,
    _voc,
    fetch_voc2007,
    load_sample_categories,
    load_voc2007,
)


@pytest.fixture
def devkit(tmp_path):
    (list_directory := tmp_path / "VOCdevkit" / "VOC2007" / "ImageSets" / "Main").mkdir(
        parents=True
    )
    (list_directory / "val.txt").write_bytes(b"\xef\xbb\xbf01\r\n02\r\n\r\n03\r\n")
    for name in _voc.CLASSES:
        (list_directory / f"{name}_val.txt").write_text("03  0\n01  1\n02 -1\n\n")
    return tmp_path / "VOCdevkit"


def test_load_voc2007_labels(devkit):
    dataset = load_voc2007(devkit, "val")
    assert dataset.images[0].endswith("01.jpg")
    assert [
        dataset[field][:, 3].tolist() for field in ("target", "difficult", "masked_target")
    ] == [
        [1, 0, 0],
        [0, 0, 1],
        [1, 0, -1],
    ]
    with pytest.raises(FileNotFoundError, match=r"test\.txt"):
        load_voc2007(devkit, "test")
    (devkit / "VOC2007/ImageSets/Main/cow_val.txt").write_text("01 1\n")
    with pytest.raises(ValueError, match=r"cow_val\.txt has no label"):
        load_voc2007(devkit, "val")


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("val.txt", b"\n", "line 1.*empty"),
        ("val.txt", b"01\n02\n\n02\n", "line 4.*'02'.*line 2"),
        ("val.txt", b"01\n02 03\n", "line 2.*'02 03'"),
        ("val.txt", "01\n".encode("utf-16"), "UTF-8"),
        ("val.txt", "01\n".encode("utf-16-le"), "line 1"),
        ("cat_val.txt", b"01 1\n02 -1\n03 0\n01 -1\n", "line 4.*'01'"),
        ("cat_val.txt", b"01 1\r\n02 -1\r\n03 -", "line 3.*'03 -'"),
        ("cat_val.txt", b"01 1\n02 -1\n", "'03' on line 4"),
    ],
)
def test_malformed_voc_list_error_names_file_and_line(devkit, file_name, content, message):
    (devkit / "VOC2007/ImageSets/Main" / file_name).write_bytes(content)
    with pytest.raises(ValueError, match=f"Main.{file_name}.*{message}"):
        load_voc2007(devkit, "val")


def test_class_list_is_valid_as_an_image_list(devkit):
    (devkit / "VOC2007/ImageSets/Main/val.txt").write_text("02 -1\n01  1\n")
    assert load_voc2007(devkit, "val").target[:, 0].tolist() == [0, 1]


def test_fetch_voc2007_without_extraction_filters(devkit, tmp_path, monkeypatch):
    """Before Python 3.11.4, tarfile has neither `data_filter` nor the parameter `filter`."""
    (tmp_path / "voc2007").mkdir()
    with tarfile.open(archive_path := tmp_path / "voc.tar", "w") as archive:
        archive.add(devkit, "VOCdevkit")
    monkeypatch.setattr("pooch.retrieve", lambda *arguments: str(archive_path))
    if hasattr(tarfile, "data_filter"):
        extract_all = functools.partialmethod(tarfile.TarFile.extractall, filter="fully_trusted")
        monkeypatch.setattr(tarfile.TarFile, "extract_all", extract_all, raising=False)
        monkeypatch.setattr(tarfile.TarFile, "extractall", lambda tar, path: tar.extract_all(path))
        monkeypatch.delattr(tarfile, "data_filter")
    assert len(fetch_voc2007("val", data_home=tmp_path).images) == 3


requires_filters = pytest.mark.skipif(not hasattr(tarfile, "data_filter"), reason="Python < 3.11.4")


@pytest.mark.parametrize(
    "fault", [None, "checksum", pytest.param("escape", marks=requires_filters)]
)
def test_fetch_voc2007_download(devkit, tmp_path, monkeypatch, fault):
    with tarfile.open(archive := tmp_path / "voc.tar", "w") as tar:
        tar.add(devkit, "VOCdevkit")
        if fault == "escape":
            tar.addfile(tarfile.TarInfo("../../escaped"))
    digest = hashlib.md5(b"" if fault == "checksum" else archive.read_bytes()).hexdigest()
    monkeypatch.setitem(_voc._ARCHIVES, "val", ("voc.tar", f"md5:{digest}"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        fetch = functools.partial(
            fetch_voc2007,
            "val",
            data_home=tmp_path / "home",
            url=f"http://127.0.0.1:{server.server_port}",
        )
        if fault:
            with pytest.raises(ValueError if fault == "checksum" else tarfile.FilterError):
                fetch()
            assert not [*tmp_path.rglob("escaped"), *(tmp_path / "home").rglob("*.txt")]
            return
        assert len(fetch().images) == 3
    assert len(fetch().images) == 3  # The server is closed, so this reads the extracted files.


def test_sample_crops_do_not_overlap(monkeypatch):
    dataset = load_sample_categories(3)
    assert dataset.images.shape == (36, 64, 64, 3)
    assert np.bincount(dataset.target[dataset.test]).tolist() == [3] * 6
    stripes = np.broadcast_to((np.arange(500) // 72 % 2 * 255)[:, None], (200, 500, 3))
    monkeypatch.setattr(_sample, "_load_photographs", lambda: {"stripes": stripes})
    dataset = load_sample_categories(50)
    assert dataset.images[dataset.train].max() < 70 < dataset.images[dataset.test].min()
    assert len(np.unique(dataset.images[dataset.test])) > 20
