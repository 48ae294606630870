"""Shrink, SelectBands and RescaleIntensity."""

import itertools
import json
import zipfile

import numpy as np
import pytest
import tifffile
from PIL import Image
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor import presets
from skcolor.image import _pixels, read_original_size
from tests.helpers import OFFLINE_PRESET_NAMES, assert_identical, make_noise_image, transform_sample

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CONVERSIONS = {
    "10_bit": lambda image: image.astype(np.uint16) * 4,
    "12_bit": lambda image: image.astype(np.uint16) * 16,
    "14_bit": lambda image: image.astype(np.uint16) * 64,
    "offset": lambda image: image.astype(np.uint16) * 4 + 30720,
    "int16": lambda image: image.astype(np.int16) * 8 - 1024,
    "int64": lambda image: image.astype(np.int64),
    "kelvin": lambda image: image / np.float32(8) + 272,
    "tiny": lambda image: image * 2.0**-30,
}


def read_rescaled(train_images, image):
    return sc.read_image(transform_sample(sc.RescaleIntensity().fit(train_images), image))


@pytest.mark.parametrize("name", CONVERSIONS)
def test_fitted_range_is_shared_by_all_images(photo, name):
    convert = CONVERSIONS[name]
    train_images = [convert(photo), convert(photo // 2), photo]
    for image in photo, photo // 4:
        np.testing.assert_allclose(read_rescaled(train_images, convert(image)), image / 256)
        assert_identical(read_rescaled(train_images, image), sc.read_image(image, as_float=True))


def test_standard_ranges_are_unchanged_among_mixed_depths(photo):
    for standard in (
        photo,
        photo > 99,
        photo.astype(np.uint16) * 200,
        photo / 255,
        photo / 999 + 0.3,
    ):
        for train_images in [standard], [standard, CONVERSIONS["int16"](photo)]:
            expected = sc.read_image(standard, as_float=True)
            assert_identical(read_rescaled(train_images, standard), expected)


def test_fit_decodes_no_8_bit_file_and_caches_measurements(photo, tmp_path, call_counts):
    paths = [tmp_path / f"a.{suffix}" for suffix in ("png", "jpg", "tif", "bmp", "webp")]
    for path in paths:
        Image.fromarray(photo).save(path)
    stage = sc.RescaleIntensity()
    stage.fit_transform(paths)
    assert (stage.in_range_, call_counts["decodes"]) == (None, 0)
    tifffile.imwrite(paths[2], photo.astype(np.uint16) * 16)
    assert stage.fit(paths).in_range_ == stage.fit(paths[1:]).in_range_ == (0, 4096)
    assert call_counts["decodes"] == 1


def test_hot_pixels_are_excluded_and_small_objects_are_not(photo):
    image = photo.astype(np.uint16) * 16
    image[::20, ::20] = 65535
    with pytest.warns(UserWarning, match=r"outside in_range=\(0, 4096\) were clipped"):
        np.testing.assert_allclose(read_rescaled([image], image), (image / 4096).clip(0, 1))
    spots = make_noise_image(99, 99).astype(np.uint16)
    spots[5:8, 5:8] = 4000
    assert sc.RescaleIntensity().fit([spots]).in_range_ == (0, 4096)


def test_clipping_warns(photo):
    with pytest.warns(UserWarning, match="clipped"):
        assert read_rescaled([photo.astype(np.uint16) * 4], photo.astype(np.uint16) * 16).max() == 1
    with pytest.warns(UserWarning, match="clipped"):
        sc.read_image(photo / 220, as_float=True)


def test_fit_warns_about_incompatible_units(photo):
    with pytest.warns(UserWarning, match="median image spans only 255"):
        sc.RescaleIntensity().fit([photo * 1.0, photo + 1.0, photo * 900.0])


@pytest.mark.parametrize(
    ("dtype", "no_data_value"),
    [
        ("f4", np.nan),
        ("f4", -np.inf),
        ("f4", -3.4e38),
        ("f4", -9999),
        ("i2", -32768),
        ("u2", 65535),
    ],
)
def test_no_data_border_creates_no_edge(tmp_path, dtype, no_data_value):
    image = np.full((41, 63), 700, dtype)
    image[np.add(*np.indices(image.shape)) < 30] = no_data_value
    tags = [(42113, "s", 0, str(no_data_value))] if np.isfinite(no_data_value) else []
    tifffile.imwrite(path := tmp_path / "a.tif", image, extratags=tags)
    train_images = [path, np.linspace(0, 1024, 99).reshape(9, 11).astype(dtype)]
    np.testing.assert_allclose(read_rescaled(train_images, path), 700 / 1024, atol=1e-6)
    assert_identical(sc.read_image(path)[..., 0], image)
    assert not read_rescaled(train_images, np.full((5, 5), np.nan)).any()


def test_alpha_is_composited_after_rescaling(photo):
    alpha = np.full(photo.shape[:2], 65535, np.uint16)
    alpha[:20] = 0
    image, expected = np.dstack([photo.astype(np.uint16) * 16, alpha]), photo / 256
    expected[:20] = 1
    np.testing.assert_allclose(read_rescaled([image], image), expected, atol=1e-6)


def test_bare_stage_names_the_remedy(photo):
    for name in "12_bit", "14_bit", "tiny":
        with pytest.warns(UserWarning, match="RescaleIntensity"):
            sc.DifferenceOfGaussians().transform([CONVERSIONS[name](photo)])
    for image in CONVERSIONS["int16"](photo), CONVERSIONS["kelvin"](photo), photo * np.nan:
        with pytest.raises(ValueError, match="RescaleIntensity"):
            sc.DifferenceOfGaussians().transform([image])


@pytest.mark.parametrize("name", OFFLINE_PRESET_NAMES)
def test_preset_accuracy_is_independent_of_the_range(crops, name):
    images, labels = crops
    model = getattr(presets, name)()
    expected = model.fit(images[:15], labels[:15]).score(images[15:], labels[15:])
    converted = [CONVERSIONS["12_bit"](image) for image in images]
    actual = model.fit(converted[:15], labels[:15]).score(converted[15:], labels[15:])
    assert model.steps[0][0] == "shrink"
    assert actual >= expected - 0.07


def test_steps_commute_and_resample_once():
    bands = np.random.default_rng(0).integers(0, 4096, (60, 80, 5), np.int16)
    expected = sc.read_image(sc.WorkingImage(bands[..., [4, 0, 2]] / 4096, 300))
    steps = sc.Shrink(1200), sc.Shrink(300), sc.SelectBands([4, 0, 2]), sc.RescaleIntensity()
    for ordered_steps in itertools.permutations(steps):
        (image,) = make_pipeline(*ordered_steps).fit_transform([bands])
        assert image.image is bands
        assert read_original_size(image) == (80, 60)
        assert_identical(sc.read_image(image), expected)


def test_repeated_steps_compose():
    bands = np.array([[[30.0, 40, 50, 60, 70]]])
    selections = sc.SelectBands(range(1, 5)), sc.SelectBands([3, 0])
    ranges = sc.RescaleIntensity((0, 100)), sc.RescaleIntensity((0.2, 0.7)), sc.RescaleIntensity()
    (image,) = make_pipeline(*selections, *ranges).fit_transform([bands])
    np.testing.assert_allclose(sc.read_image(image), [[[1, 0.4]]])
    gray_image = transform_sample(sc.Shrink(grey=True), image)
    np.testing.assert_allclose(sc.read_image(gray_image), [[[0.7] * 3]], rtol=1e-6)


def test_gray_option_keeps_a_gray_array(photo):
    gray = photo[..., 0]
    actual = sc.read_image(sc.WorkingImage(gray, None, grey=True))
    assert_identical(actual, sc.read_image(gray, as_float=True))


def test_four_band_array_is_rgba_unless_bands_are_selected(photo):
    bands = np.dstack([photo, photo[..., 0] // 2])
    with pytest.warns(UserWarning, match=r"SelectBands\(\[0, 1, 2, 3\]\)"):
        assert sc.read_image(bands).shape == photo.shape
    selected = transform_sample(sc.SelectBands([0, 1, 2, 3]), bands)
    np.testing.assert_allclose(sc.read_image(selected), bands / 255, atol=1e-7)
    assert sc.read_image(bands.astype(np.int16)).shape == bands.shape


@pytest.mark.parametrize(
    "stage",
    [
        *map(sc.SelectBands, [[], [-1], [0.5], [[0]], "rgb", [0, 3]]),
        *map(sc.RescaleIntensity, [(1, 1), (0, np.nan), (0, 1, 2), "image"]),
    ],
    ids=repr,
)
def test_invalid_parameter_is_named(stage, photo):
    with pytest.raises(ValueError, match=r"bands|in_range"):
        sc.read_image(stage.fit_transform([photo])[0])


def test_large_array_is_resampled_once_for_all_channels(monkeypatch):
    images, calls = [make_noise_image(300, 400, seed) for seed in range(2)], []
    convert = _pixels._convert_to_planes
    monkeypatch.setattr(
        _pixels, "_convert_to_planes", lambda *arguments: calls.append(1) or convert(*arguments)
    )
    model = presets.make_color_emd_classifier().set_params(shrink__max_pixels=3000)
    model.fit(images, [0, 1])
    assert len(calls) == 2


def test_options_are_stored_and_older_feature_files_open(photo, tmp_path):
    stages = make_pipeline(sc.SelectBands([2]), sc.RescaleIntensity())
    images = stages.fit_transform([photo.astype(np.int16) * 3])
    sc.io.save_features(tmp_path / "features", images)
    assert_identical(sc.io.load_features(tmp_path / "features"), images)
    sc.io.save_model(tmp_path / "model", stages)
    assert_identical(sc.io.load_model(tmp_path / "model").transform([images[0].image]), images)
    with zipfile.ZipFile(tmp_path / "features") as archive:
        manifest = json.loads(archive.read("manifest.json"))
    manifest["items"][0]["fields"] = {"image": "a.jpg", "max_pixels": 9, "grey": False}
    with zipfile.ZipFile(tmp_path / "older", "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
    assert_identical(sc.io.load_features(tmp_path / "older")[0], sc.WorkingImage("a.jpg", 9))
