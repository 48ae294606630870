"""Validation of records, and the errors for an input of the wrong type."""

import numpy as np
import pytest

import skcolor as sc
from tests.helpers import make_noise_image


@pytest.mark.parametrize(
    ("record_type", "arguments", "message"),
    [
        (sc.Signature, ([[0], [1]], [1, -1]), "negative"),
        (sc.Signature, ([[0], [1]], [1, np.nan]), "weights must be finite"),
        (sc.Signature, ([[0], [1]], [0, 0]), "all be zero"),
        (sc.Signature, ([[0], [np.nan]], [1, 1]), "centers must be finite"),
        (sc.Signature, ([[0], [1]], [1]), "shape"),
        (sc.Signature, (np.empty((0, 3)), []), "empty"),
        (sc.Keypoints, (None, [[1, 2, 3]], 1), "xy must have shape"),
        (sc.Keypoints, (None, [[1, 2]], 0), "scale must be positive"),
        (sc.Keypoints, (None, [[1, 2]], 1, None, None, np.zeros((1, 2, 2))), "determinant"),
        (sc.Segmentation, (None, [[0, 2]]), "every integer"),
        (sc.Segmentation, (None, [[0.5]]), "integers"),
        (sc.Descriptors, ([[np.inf]],), "finite"),
        (sc.Descriptors, (np.ones((2, 3)), sc.Keypoints(None, [[1, 2]], 1)), "2 rows"),
    ],
)
def test_record_rejects_invalid_values(record_type, arguments, message):
    with pytest.raises(ValueError, match=message):
        record_type(*arguments)


def test_signature_weights_are_normalized():
    distances = sc.pairwise_emd([sc.Signature([[0], [4]], [30, 10]), sc.Signature([[0]], [7])])
    assert distances[0, 1] == pytest.approx(1)


def test_empty_descriptors_without_features_match_any_feature_count():
    signatures = sc.SignatureClusterer().transform([np.empty((0, 0)), [[3, 4]], np.empty((0, 2))])
    np.testing.assert_allclose(sc.pairwise_emd(signatures)[0], [0, 5, 0], rtol=1e-6)


@pytest.mark.parametrize(
    ("stage", "X", "message"),
    [
        (sc.HarrisLaplace(), "photo.jpg", r"pass \[sample\]"),
        (sc.HarrisLaplace(), make_noise_image(8, 8), r"pass \[sample\]"),
        (sc.HarrisLaplace(), np.zeros((8, 8)), r"pass \[sample\]"),
        (sc.HarrisLaplace(), [None], "(?s)Expected an image.*sample 0"),
        (sc.OpponentSIFT(), [make_noise_image(8, 8)], "OpponentSIFT needs regions: put a detector"),
        (sc.SignatureClusterer(), [sc.Keypoints(None, [[1, 2]], 1)], "needs descriptors"),
        (sc.SignatureClusterer(), [np.empty((3, 0))], "without values"),
        (sc.SIFT(), [sc.Keypoints(None, [[1, 2]], 1)], "no image"),
        (sc.SIFT(), [sc.Segmentation(make_noise_image(8, 8), [[0]])], "labels have shape"),
    ],
)
def test_stage_invalid_input_error_message(stage, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        stage.transform(X)
