import sys
from types import SimpleNamespace

import numpy as np
import pytest
from skimage import data

import skcolor as sc
from skcolor import io
from tests.helpers import assert_identical


def make_keypoint(x, y, size, angle, response, octave):
    return SimpleNamespace(pt=(x, y), size=size, angle=angle, response=response, octave=octave)


@pytest.fixture
def fake_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", SimpleNamespace(KeyPoint=make_keypoint))


@pytest.fixture
def cv2():
    return pytest.importorskip("cv2")


def test_opencv_round_trip(fake_opencv):
    keypoints = sc.Keypoints("a.jpg", [[3, 4]], 2, [0.5], [np.pi / 2])
    converted = io.to_opencv(keypoints)
    assert converted == [make_keypoint(3, 4, 4, 270, 0.5, 1 << 8)]
    assert_identical(io.from_opencv(converted, "a.jpg"), keypoints)
    assert io.from_opencv(io.to_opencv(sc.Keypoints(None, [[3, 4]], 2)), None).angle is None
    assert len(io.from_opencv([], None)) == 0
    assert io.to_opencv(keypoints.select([])) == []


def test_round_trip_is_not_mistaken_for_harris_laplace(fake_opencv):
    for scale in 3 * 2 ** (np.arange(-12, 20) / 4):
        keypoints = sc.Keypoints(None, [[3, 4]], scale, [0.5], [0])
        assert_identical(io.from_opencv(io.to_opencv(keypoints), None), keypoints)


def test_opencv_coordinates_refer_to_the_original_image(fake_opencv):
    image = sc.WorkingImage(np.zeros((80, 120)), max_pixels=40 * 60)
    keypoints = sc.Keypoints(image, [[0, 39]], 2, [0.5])
    (converted,) = io.to_opencv(keypoints)
    assert (converted.pt, converted.size) == ((0.5, 78.5), 8)
    assert_identical(io.from_opencv([converted], image), keypoints)


def test_from_opencv_size_factor():
    keypoints = [make_keypoint(3, 4, 12, 0, 0.5, 1)]  # As Harris-Laplace writes a sigma of 2.
    assert io.from_opencv(keypoints, None).scale == 2
    assert io.from_opencv(keypoints, None, size_factor=3).scale == 4
    with pytest.raises(ValueError, match=r"size_factor.*0"):
        io.from_opencv(keypoints, None, size_factor=0)


@pytest.mark.parametrize("layer_count", [2, 4])
def test_harris_laplace_size_is_six_sigma(cv2, layer_count):
    image = data.camera()[::2, ::2].copy()
    detector = cv2.xfeatures2d.HarrisLaplaceFeatureDetector_create(num_layers=layer_count)
    opencv_keypoints = detector.detect(image)
    keypoints = io.from_opencv(opencv_keypoints, image)
    assert len(keypoints) > 20 and keypoints.angle is None
    np.testing.assert_allclose(
        keypoints.scale * 6, [point.size for point in opencv_keypoints], 1e-6
    )


def test_to_opencv_octaves_reproduce_sift_descriptors(cv2):
    image, sift = data.camera(), cv2.SIFT_create()
    opencv_keypoints, expected = sift.detectAndCompute(image, None)
    converted = io.to_opencv(io.from_opencv(opencv_keypoints, image))
    assert [point.octave for point in converted] == [
        point.octave & 0xFFFF for point in opencv_keypoints
    ]
    np.testing.assert_allclose(sift.compute(image, converted)[1], expected, atol=1)


def test_opencv_describes_converted_keypoints_of_any_scale(cv2):
    image = data.camera()
    keypoints = sc.Keypoints(image, [[250, 200]] * 4, [0.5, 1, 8, 90])
    assert cv2.SIFT_create().compute(image, io.to_opencv(keypoints))[1].shape == (4, 128)
    converted = io.to_opencv(keypoints, sift_octaves=False)
    assert cv2.ORB_create().compute(image, converted)[1].shape == (4, 32)
