"""Every container of an image keeps the evaluator's guarantees."""

import io
import pickle
import tracemalloc
import zipfile

import joblib
import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skcolor as sc
from skcolor.base import Stage
from skcolor.presets import make_color_emd_classifier
from tests.helpers import assert_identical, make_noise_image

IMAGES = [make_noise_image(40, 48, seed) for seed in range(3)]


class ArrayLike:
    def __init__(self, array):
        self._array, self.shape = array, array.shape

    def __array__(self, dtype=None, copy=None):
        return self._array


class Dataset:
    """A map-style dataset without `__iter__` or bounds checks, which cannot be pickled."""

    def __init__(self, load_item, length):
        self.load_item, self.length = lambda index: load_item(index), length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.load_item(index)


class CenterPoint(Stage):
    def transform_sample(self, sample):
        height, width, _ = sc.read_image(sample).shape
        return sc.Keypoints(sample, [[width / 2, height / 2]], scale=4.0)


def encode_png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def make_archive(contents, file):
    with zipfile.ZipFile(file, "w") as archive:
        for index, content in enumerate(contents):
            archive.writestr(f"{index}.png", content)
    return zipfile.ZipFile(file)


def iter_open_members(archive):
    for name in archive.namelist():
        with archive.open(name) as member:
            yield member


@pytest.fixture(
    params=[
        *("bytes", "bytearray", "stream", "zip_member", "zip_path", "dict", "path_dict"),
        *("array_like", "array_like_stack", "dataset", "pair_dataset", "row_dataset"),
    ]
)
def make_samples(request, tmp_path):
    contents = list(map(encode_png, IMAGES))
    paths = [tmp_path / f"{index}.png" for index in range(3)]
    for path, content in zip(paths, contents):
        path.write_bytes(content)
    with make_archive(contents, tmp_path / "images.zip") as archive:
        yield {
            "bytes": lambda: contents,
            "bytearray": lambda: list(map(bytearray, contents)),
            "stream": lambda: list(map(io.BytesIO, contents)),
            "zip_member": lambda: iter_open_members(archive),
            "zip_path": lambda: list(zipfile.Path(archive).iterdir()),
            "dict": lambda: [{"bytes": content, "path": "absent.png"} for content in contents],
            "path_dict": lambda: [{"bytes": None, "path": str(path)} for path in paths],
            "array_like": lambda: list(map(ArrayLike, IMAGES)),
            "array_like_stack": lambda: ArrayLike(np.array(IMAGES)),
            "dataset": lambda: Dataset(IMAGES.__getitem__, 3),
            "pair_dataset": lambda: Dataset(lambda index: (Image.open(paths[index]), index), 3),
            "row_dataset": lambda: Dataset(lambda index: {"image": contents[index], "y": 1}, 3),
        }[request.param]


def compute_values(detector, samples):
    return [item.values for item in sc.ColorGrid().transform(detector.transform(samples))]


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky"])
def test_container_matches_its_pixels(make_samples, backend, defer_all):
    sc.set_config(cache_max_bytes=0)
    steps = sc.Shrink(900), sc.RescaleIntensity(), sc.DenseSampler(), sc.ColorGrid()
    model = make_pipeline(*steps, sc.SignatureClusterer(3))
    expected = model.fit_transform(IMAGES)
    with joblib.parallel_config(backend, n_jobs=2):
        assert_identical(model.fit_transform(make_samples()), expected)


@pytest.mark.parametrize("detector", [sc.DenseSampler(), CenterPoint()], ids=["builtin", "custom"])
def test_container_survives_feature_file_and_pickle(make_samples, detector, tmp_path):
    sc.set_config(cache_max_bytes=0)
    expected, regions = compute_values(detector, IMAGES), detector.transform(make_samples())
    sc.io.save_features(tmp_path / "features", regions)
    for copies in (
        regions,
        sc.io.load_features(tmp_path / "features"),
        pickle.loads(pickle.dumps(regions)),
    ):
        assert_identical([item.values for item in sc.ColorGrid().transform(copies)], expected)
        assert_identical(sc.read_image(copies[1].image), IMAGES[1])


def test_container_is_cached_by_content(make_samples, call_counts):
    for _ in range(2):
        sc.HarrisLaplace().transform(make_samples())
    assert call_counts["detections"] == 3


def test_preset_decodes_bytes_once_and_accepts_a_dataset(crops, call_counts):
    images, labels = crops
    model = make_color_emd_classifier([sc.DenseSampler(16)], [sc.SIFT(), sc.ColorGrid()])
    model.fit(list(map(encode_png, images)), labels)
    assert call_counts["decodes"] == 30
    dataset = Dataset(lambda index: (images[index], labels[index]), 30)
    assert_identical(model.decision_function(dataset), model.decision_function(images))
    assert cross_val_score(model, dataset, labels, cv=2, error_score="raise").min() > 0.6


def test_dataset_is_streamed():
    sc.set_config(cache_max_bytes=0)
    steps = sc.Shrink(900), sc.RescaleIntensity(), sc.DenseSampler(), sc.ColorGrid()
    model, peaks = make_pipeline(*steps, sc.SignatureClusterer(2)), []
    for length in 2, 60, 120:
        tracemalloc.start()
        model.fit_transform(Dataset(lambda index: make_noise_image(600, 600, index), length))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 10 * 600 * 600 * 3


@pytest.mark.parametrize("container", ["bytearray", "array_like", "dataset", "path_dict"])
def test_deferred_record_rejects_changed_content(container, defer_all, tmp_path):
    pixels, content = IMAGES[1].copy(), bytearray(encode_png(IMAGES[1]))
    (path := tmp_path / "a.png").write_bytes(content)
    samples = {
        "bytearray": [IMAGES[0], content],
        "array_like": [IMAGES[0], ArrayLike(pixels)],
        "dataset": Dataset([IMAGES[0], pixels].__getitem__, 2),
        "path_dict": [IMAGES[0], {"bytes": None, "path": path}],
    }[container]
    _, deferred = sc.HarrisLaplace().transform(samples)
    pixels[:], content[:] = IMAGES[2], encode_png(IMAGES[2])
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"(?s)was modified.*sample 1"):
        len(deferred)


def test_error_names_the_member(tmp_path):
    with make_archive([encode_png(IMAGES[0]), b"text"], tmp_path / "a.zip") as archive:
        for samples in iter_open_members(archive), list(zipfile.Path(archive).iterdir()):
            with pytest.raises(OSError, match=r"sample 1 \(.*1\.png\)"):
                sc.HarrisLaplace().transform(samples)
    with pytest.raises(ZeroDivisionError, match=r"sample 1 \(Dataset\[1\]\)"):
        sc.HarrisLaplace().transform(Dataset(lambda index: IMAGES[1 // (1 - index)], 2))


@pytest.mark.parametrize("sample", [b"ab", io.BytesIO(b"ab"), {"bytes": b"ab", "path": None}])
def test_single_container_is_not_a_batch(sample):
    with pytest.raises(TypeError, match=r"pass \[sample\]"):
        sc.DenseSampler().fit_transform(sample)


def test_custom_transformer_receives_the_original_container():
    get_label = FunctionTransformer(lambda rows: [np.array([row["y"]]) for row in rows])
    rows = [{"image": IMAGES[0], "y": label} for label in (3, 4)]
    assert sc.PerImage(get_label).fit_transform(rows).tolist() == [[3], [4]]
