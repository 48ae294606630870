"""Describers that share work give the results that each gives alone."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor._evaluation import sharing
from skcolor.base import Stage
from skcolor.describe import _sift
from skcolor.presets import make_color_emd_classifier

DESCRIBERS = [
    sc.SIFT(mirror=True, min_contrast=0.02),
    sc.OpponentSIFT(min_contrast=0.02),
    sc.WSIFT(mirror=True),
    sc.RGSIFT(),
    sc.RGSIFT(root=True),
    sc.RGBSIFT(),
    sc.HueSIFT(),
    sc.SIFT(upright=False),
    sc.ColorGrid(),
    sc.ColorGrid("opponent"),
]


class FlippedCorners(Stage):
    """Keypoints whose image is not the input."""

    algorithm_version = 1

    def transform_sample(self, sample):
        return sc.HarrisLaplace(30).transform_sample(sc.read_image(sample)[::-1].copy())


def make_channel(describer):
    return make_pipeline(describer, sc.SignatureClusterer(3), sc.EMDKernel())


def assert_sum_equals_separate_channels(branches, images):
    """`branches` holds pairs of a detector and its describers."""
    sc.set_config(cache_max_bytes=0)
    inner_sums = [
        sc.MultiFeatureKernelSum(
            [(f"channel{index}", make_channel(item)) for index, item in enumerate(describers)]
        )
        for _, describers in branches
    ]
    model = sc.MultiFeatureKernelSum(
        [
            (f"branch{index}", make_pipeline(branches[index][0], inner_sum))
            for index, inner_sum in enumerate(inner_sums)
        ]
    ).fit(images)
    for (detector, describers), (_, branch) in zip(branches, model.branches_):
        for describer, (_, channel) in zip(describers, branch[-1].branches_):
            expected = make_pipeline(detector, make_channel(describer)).fit(images)[-1][-1]
            np.testing.assert_array_equal(channel[-1]._batch.centers, expected._batch.centers)


@pytest.mark.parametrize(
    "second_detector",
    [
        sc.ColorHarrisLaplace(),
        sc.DenseSampler(12),
        sc.HarrisLaplace(threshold=1e9),
        sc.HarrisAffine(20),
        sc.SimilarityMeasureSegmenter(),
        make_pipeline(sc.Shrink(2500), sc.HarrisLaplace()),
        FlippedCorners(),
    ],
    ids=lambda detector: type(detector).__name__,
)
def test_shared_work_gives_identical_signatures(photo, second_detector):
    branches = [(sc.HarrisLaplace(), DESCRIBERS), (second_detector, DESCRIBERS)]
    assert_sum_equals_separate_channels(branches, [photo, photo[:60, :70]])


def test_shared_work_accepts_other_describers_per_detector(photo):
    branches = [(sc.HarrisLaplace(), DESCRIBERS[:3]), (sc.DenseSampler(12), DESCRIBERS[1:4])]
    assert_sum_equals_separate_channels(branches, [photo, photo[:60, :70]])


def test_shared_work_respects_masks(photo):
    mask = np.tri(*photo.shape[:2], dtype=bool)
    branches = [(sc.HarrisLaplace(), DESCRIBERS[:2]), (sc.DenseSampler(12), DESCRIBERS[:2])]
    assert_sum_equals_separate_channels(branches, [sc.MaskedImage(photo, mask), photo])


@pytest.mark.parametrize("max_rows, planes_per_image", [(1 << 17, 7), (0, 20)])
def test_emd_preset_describes_each_plane_once(crops, monkeypatch, max_rows, planes_per_image):
    plane_counts, fill_blocks = [], _sift.SIFT._fill_blocks

    def count_planes(self, planes, *arguments):
        plane_counts.append(len(planes))
        fill_blocks(self, planes, *arguments)

    monkeypatch.setattr(_sift.SIFT, "_fill_blocks", count_planes)
    monkeypatch.setattr(sharing, "_MAX_SHARED_ROWS", max_rows)
    make_color_emd_classifier().fit(crops[0][3:7], crops[1][3:7])
    assert sum(plane_counts) == 4 * planes_per_image


def test_stored_signatures_skip_shared_work(crops, tmp_path, call_counts):
    sc.set_config(cache_max_bytes=0)
    model = make_color_emd_classifier(memory=tmp_path)
    for _ in range(2):
        model.fit(crops[0][3:7], crops[1][3:7])
        assert call_counts["descriptions"] == 4 * 10


def test_shared_work_error_names_sample_and_stage(photo):
    channels = [("gray", make_channel(sc.SIFT())), ("color", make_channel(sc.WSIFT()))]
    model = make_pipeline(sc.DenseSampler(), sc.MultiFeatureKernelSum(channels))
    with pytest.raises(ValueError, match="5 bands") as error_info:
        model.fit([photo, np.zeros((30, 30, 5), np.uint8)])
    notes = " ".join(error_info.value.__notes__)
    assert "WSIFT" in notes and "sample 1" in notes
