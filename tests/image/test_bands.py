"""Stages on images that are neither gray nor RGB."""

import numpy as np
import pytest
import tifffile
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.presets import make_fisher_classifier


def make_bands(band_count):
    return np.random.default_rng(0).random((40, 48, band_count), np.float32)


def describe_grid(describer, image):
    model = make_pipeline(sc.SelectBands(range(image.shape[2])), sc.DenseSampler(), describer)
    return model.transform([image])[0].values


@pytest.mark.parametrize("band_count", [2, 4, 5, 13])
@pytest.mark.parametrize(
    "describer_type", [sc.ColorGrid, sc.ColorMoments, sc.TextureMoments, sc.MomentInvariants]
)
def test_each_band_is_described_like_a_gray_image(describer_type, band_count):
    image = make_bands(band_count)
    blocks = [describe_grid(describer_type("grey"), band) for band in np.dsplit(image, band_count)]
    expected = np.stack(blocks, axis=2 if describer_type is sc.ColorGrid else 1)
    actual = describe_grid(describer_type("rgb"), image)
    np.testing.assert_allclose(actual, expected.reshape(actual.shape), atol=1e-5)


@pytest.mark.parametrize("band_count", [2, 13])
@pytest.mark.parametrize(
    "describer",
    [sc.SIFT(), sc.SIFT(upright=False), sc.TextureMoments(), sc.RegionStructure()],
    ids=repr,
)
def test_intensity_is_the_mean_of_the_bands(describer, band_count):
    image = make_bands(band_count)
    expected = describe_grid(describer, image.mean(axis=2, keepdims=True))
    np.testing.assert_allclose(describe_grid(describer, image), expected, atol=1e-3)


@pytest.mark.parametrize(
    "steps",
    [
        *([detector] for detector in (sc.ColorHarrisLaplace(), sc.MeanShiftSegmenter())),
        *(
            [sc.DenseSampler(), describer]
            for describer in (
                *(sc.OpponentSIFT(), sc.RGBSIFT(), sc.HSVSIFT(), sc.HueSIFT()),
                *(sc.ColorHistogram(), sc.ColorGrid("luv"), sc.ColorMoments("w")),
            )
        ),
    ],
    ids=lambda steps: repr(steps[-1]),
)
def test_rgb_stage_names_select_bands(steps):
    with pytest.raises(ValueError, match=r"got 6 bands\. Put SelectBands"):
        make_pipeline(*steps).transform([make_bands(6)])
    assert len(make_pipeline(sc.SelectBands([5, 1, 0]), *steps).transform([make_bands(6)])) == 1


@pytest.mark.parametrize(("band_count", "thorough"), [(2, False), (4, False), (7, True)])
def test_fisher_preset_uses_the_last_band(crops, tmp_path, band_count, thorough):
    images, labels = crops
    paths = [tmp_path / f"{index}.tif" for index in range(len(images))]
    for path, image in zip(paths, images):
        bands = np.full((64, 64, band_count), 2000, np.uint16)
        bands[..., -1] = image[..., 0].astype(np.uint16) * 16
        tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig")
    model = make_fisher_classifier(thorough=thorough).fit(paths[:15], labels[:15])
    assert model.score(paths[15:], labels[15:]) > 0.9
