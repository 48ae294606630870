"""Feature files: round trips, atomic writes and format checks."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import skcolor as sc
from skcolor import io
from tests.helpers import assert_identical

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"


def make_records_of_all_types():
    """Return the contents of the feature files in fixtures."""
    image = np.arange(36, dtype=np.uint8).reshape(3, 4, 3)
    working_image = sc.WorkingImage("é.jpg", 100, True)
    keypoints = sc.Keypoints(working_image, [[1, 2]], 3, [4], [5], [np.eye(2)])
    descriptors = sc.Descriptors([[1, 2], [3, 4]], sc.Segmentation(image, image[..., 0] > 9))
    empty_descriptors = sc.Descriptors(np.empty((0, 5)))
    descriptor_sets = sc.DescriptorSets({"array": descriptors, "record": empty_descriptors})
    signature = sc.Signature([[0.1], [0.2]], [1, 2])
    return [keypoints, descriptors, descriptor_sets, signature, np.ones((2, 3))]


@pytest.mark.parametrize("features", [make_records_of_all_types(), [], np.eye(3, dtype=np.float32)])
def test_features_round_trip(tmp_path, features):
    path = tmp_path / "features"
    io.save_features(path, features)
    assert_identical(io.load_features(path), features)


def test_failed_save_features_preserves_existing_file(tmp_path):
    path = tmp_path / "features"
    io.save_features(path, make_records_of_all_types())
    with pytest.raises(TypeError, match="sample 1"):
        io.save_features(path, [np.ones(3), object()])
    with pytest.raises(ValueError, match="pickle"):
        io.save_features(path, [np.array([object()])])
    assert list(tmp_path.iterdir()) == [path]
    assert_identical(io.load_features(path), make_records_of_all_types())


def test_load_features_rejects_other_formats_and_versions(tmp_path):
    path = tmp_path / "archive"
    io.save_model(path, sc.SIFT())
    with pytest.raises(ValueError, match="holds skcolor model"):
        io.load_features(path)
    manifest = {"format": "skcolor features", "version": 99, "libraries": {}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
    with pytest.raises(ValueError, match="upgrade"):
        io.load_features(path)


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_load_features_reads_stored_file(release):
    path = FIXTURE_DIRECTORY / f"{release}.features"
    assert_identical(io.load_features(path), make_records_of_all_types())
