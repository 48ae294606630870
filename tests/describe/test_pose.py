"""CanonicalizePose, against descriptors of turned and flipped images."""

import numpy as np
import pytest

import skcolor as sc
from tests.helpers import make_noise_image, transform_sample

SIFT_PARAMS = {"bin_size": 4, "blur": 0.7}


def describe_center(describer, image):
    return transform_sample(describer, sc.Keypoints(image, [[32, 32]], scale=1.0))


@pytest.mark.parametrize("rotate", [False, True])
@pytest.mark.parametrize(
    ("describer", "sift_channels"),
    [(sc.SIFT(**SIFT_PARAMS), 1), (sc.OpponentSIFT(**SIFT_PARAMS), 3), (sc.ColorGrid(), 0)],
)
def test_canonical_descriptor_is_invariant(describer, sift_channels, rotate, photo):
    stage = sc.CanonicalizePose(sift_channels, rotate=rotate)
    for image in (photo[:65, 40:105], photo[50:115, 20:85]):
        versions = [
            describe_center(describer, np.rot90(pixels, turn_count))
            for pixels in (image, image[:, ::-1])
            for turn_count in range(4 if rotate else 1)
        ]
        values = np.vstack([version.values for version in versions])
        canonical = np.vstack([result.values for result in stage.transform(versions)])
        differences = np.abs(values - canonical[0]).max(axis=1)
        assert differences.min() < 0.02
        assert np.sort(differences)[1] > 0.04
        assert np.ptp(canonical, axis=0).max() < 0.02
        np.testing.assert_array_equal(np.sort(canonical), np.sort(values))


def test_flip_only_matches_mirrored_sift():
    regions = sc.DenseSampler().transform([make_noise_image(40, 50)])
    (expected,) = sc.SIFT(mirror=True).transform(regions)
    (actual,) = sc.CanonicalizePose(rotate=False).transform(sc.SIFT().transform(regions))
    np.testing.assert_array_equal(actual.values, expected.values)


@pytest.mark.parametrize(("sift_channels", "n_features"), [(1, 96), (1, 384), (0, 7)])
def test_mismatched_feature_count_is_rejected(sift_channels, n_features):
    with pytest.raises(ValueError, match=f"sift_channels={sift_channels}"):
        sc.CanonicalizePose(sift_channels).transform([sc.Descriptors(np.ones((1, n_features)))])
