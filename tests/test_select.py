"""The `select` method of the records."""

import numpy as np
import pytest
from skimage import data

import skcolor as sc
from tests.helpers import assert_identical, transform_sample


def test_descriptors_support_select():
    (descriptors,) = sc.SIFT().transform(sc.DenseSampler().transform([data.camera()[:64, :64]]))
    selection = descriptors.regions.xy[:, 0] < 32
    assert len(descriptors.select(selection).regions) == selection.sum()


@pytest.mark.parametrize("stage", [sc.DenseSampler(), sc.MeanShiftSegmenter()], ids=repr)
@pytest.mark.parametrize("which", [slice(1, 6, 2), [4, 0, -1], []], ids=repr)
@pytest.mark.parametrize("describer", [sc.OpponentSIFT(), sc.ColorMoments()], ids=repr)
def test_select_commutes_with_description(photo, stage, which, describer):
    regions = transform_sample(stage, photo)
    descriptors = transform_sample(describer, regions)
    selected = descriptors.select(which)
    assert_identical(selected.values, descriptors.values[which])
    assert_identical(selected.regions, regions.select(which))
    expected = transform_sample(describer, regions.select(which))
    np.testing.assert_allclose(selected.values, expected.values, atol=1e-5)
    assert selected.is_color_sift == descriptors.is_color_sift
    assert selected._source is selected.regions._source is regions._source is not None


def test_segmentation_select_renumbers_labels():
    segmentation = sc.Segmentation(None, [[0, 1], [2, -1]])
    assert segmentation.select([2, 0]).labels.tolist() == [[1, -1], [0, -1]]
    with pytest.raises(ValueError, match="index 2 2 times"):
        segmentation.select([2, -1])


def test_signature_select_normalizes_weights():
    signature = sc.Signature([[0.0], [1.0], [2.0]], [1, 4, 3])
    assert_identical(signature.select([True, False, True]), sc.Signature([[0.0], [2.0]], [1, 3]))
    with pytest.raises(ValueError, match="must not be empty"):
        signature.select([])


@pytest.mark.parametrize(
    "record",
    [
        sc.Keypoints(None, np.eye(2), 1.0),
        sc.Segmentation(None, [[0, 1]]),
        sc.Descriptors(np.eye(2)),
        sc.Signature(np.eye(2), [1, 1]),
    ],
    ids=repr,
)
def test_select_invalid_argument(record):
    with pytest.raises(ValueError, match=r"pass \[index\]"):
        record.select(0)
    with pytest.raises(IndexError, match="for 2 items"):
        record.select([True])
