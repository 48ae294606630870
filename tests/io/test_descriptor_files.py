import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import skcolor as sc
from skcolor import io
from tests.helpers import assert_identical

KEYPOINTS = sc.Keypoints(
    None, [[1.5, 2], [30, 0]], [2, 3.25], [0.5, 1e-9], [0, 1], [[[2, 1], [0, 0.5]], np.eye(2)]
)
DESCRIPTORS = sc.Descriptors(np.random.default_rng(0).random((2, 3)), KEYPOINTS)


def compute_covariances(keypoints):
    return keypoints.ellipses() @ keypoints.ellipses().transpose(0, 2, 1)


@pytest.mark.parametrize("format", io.FORMATS)
@pytest.mark.parametrize(("count", "feature_count"), [(2, 3), (2, 1), (2, 0), (1, 3), (0, 3)])
def test_descriptor_file_round_trip(tmp_path, format, count, feature_count):
    expected = sc.Descriptors(
        DESCRIPTORS.values[:count, :feature_count], KEYPOINTS.select(slice(count))
    )
    io.write_descriptors(tmp_path / "a", expected, format)
    actual = io.read_descriptors(tmp_path / "a", "photo.jpg")
    assert_identical(
        [actual.values, actual.regions.xy, actual.regions.image],
        [expected.values, expected.regions.xy, "photo.jpg"],
    )
    if format == "oxford":
        np.testing.assert_allclose(
            compute_covariances(actual.regions),
            compute_covariances(expected.regions),
            rtol=1e-5,
            atol=1e-5,
        )
    elif count == 2:
        assert_identical(
            [actual.regions.scale, actual.regions.angle, actual.regions.response],
            [KEYPOINTS.scale, KEYPOINTS.angle, KEYPOINTS.response],
        )


@pytest.mark.parametrize(
    "data",
    [
        b"KOEN1\n2\n1\n<CIRCLE 11 21 2 0 0>; 7 8;\n",
        b"\xef\xbb\xbfKOEN1\r\n\r\n2\r\n1\r\n<CIRCLE 11 21 2 0 0>;  7\t8; \r\n\r\n",
        b"2\n1\n10 20 0.02777777778 0 0.02777777778 7 8",
        b"BINDESC1CIRCLE  " + struct.pack("<4I7d", 5, 2, 1, 8, 11, 21, 2, 0, 0, 7, 8),
        b"BINDESC1        " + struct.pack("<4I7d", 5, 2, 1, 8, 11, 21, 2, 0, 0, 7, 8),
        b"BINDESC1" + struct.pack("<8x4I7f", 5, 2, 1, 4, 11, 21, 2, 0, 0, 7, 8),
        b"KOEN1\r2\r1\r<CIRCLE 11 21 2 0 0>; 7 8;",
    ],
)
def test_read_descriptors_known_content(tmp_path, data):
    (tmp_path / "a").write_bytes(data)
    assert_identical(
        io.read_descriptors(tmp_path / "a"),
        sc.Descriptors([[7, 8]], sc.Keypoints(None, [[10, 20]], 2)),
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "line 1: expected the dimension"),
        (b"KOEN1\n128\n999999999\n", "line 3 declares 999999999"),
        (b"BINDESC1CIRCLE  " + struct.pack("<4I", 5, 384, 2**32 - 1, 8), "declares"),
        (b"1.0\n1\n1 2 1 5 1\n", "line 3.*not an ellipse"),
        (b"2\n1\n1 2 1 0 1 7\n", r"line 3: expected 5 \+ 2 numbers, got 6"),
        (b"1.0\n1\n1 nan 1 0 1\n", "line 3.*finite"),
        (b"1.0\n1\n1,5 2 1 0 1\n", "line 3.*1,5"),
        (b"KOEN1\n1\n2\n\n<CIRCLE 1 1 2 0 0>; 7;\n<CIRCLE 1 1 0 0 0>; 7;\n", "line 6: scale"),
        (b"KOEN1\n1\n1\n<CIRCLE 1 1 2 0 0>; 12", "line 4 is truncated"),
        (b"BINDESC1ELLIPSE " + struct.pack("<4I", 5, 2, 0, 8), "ELLIPSE"),
        ("KOEN1".encode("utf-16"), "UTF-8"),
    ],
)
def test_read_descriptors_error_names_file_and_cause(tmp_path, data, message):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(ValueError, match=f"bad.*{message}"):
        io.read_descriptors(tmp_path / "bad")


@pytest.mark.parametrize("format", [*io.FORMATS, "features"])
@settings(max_examples=150)
@given(
    st.floats(0, 1),
    st.integers(0, 9),
    st.binary(max_size=4) | st.sampled_from([b"\n", b" ", b"9e99", b"-", b";"]),
)
def test_fuzzed_file_is_read_or_raises(
    tmp_path, format, relative_offset, removed_count, inserted_bytes
):
    path = tmp_path / "fuzzed"
    if format == "features":
        io.save_features(path, [DESCRIPTORS])
    else:
        io.write_descriptors(path, DESCRIPTORS, format)
    data = path.read_bytes()
    start = int(relative_offset * len(data))
    path.write_bytes(data[:start] + inserted_bytes + data[start + removed_count :])
    try:
        actual = io.load_features(path) if format == "features" else io.read_descriptors(path)
    except ValueError as error:
        assert "fuzzed" in str(error)
    else:
        if format == "features":
            assert_identical(actual, [DESCRIPTORS])
        else:
            assert np.isfinite(actual.values).all()


@pytest.mark.parametrize("format", io.FORMATS)
def test_truncated_file_raises(tmp_path, format):
    path = tmp_path / "truncated"
    io.write_descriptors(path, DESCRIPTORS, format)
    content = path.read_bytes()
    # An Oxford line has no terminator, so a cut inside the last number leaves a valid file.
    end = {"koen1": len(content) - 1, "bindesc1": len(content), "oxford": content.rindex(b" ") + 1}
    for length in range(8 if format == "bindesc1" else 0, end[format]):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"truncated: .*(line \d|byte)"):
            io.read_descriptors(path)


@pytest.mark.parametrize("format", io.FORMATS)
@pytest.mark.parametrize("size_limits", [[9000], [30000, 9000], [9000, None], [10**6]])
def test_exported_coordinates_refer_to_the_original_image(tmp_path, format, size_limits):
    rows, columns = np.mgrid[:301, :403]
    blob = np.exp(-((columns - 310) ** 2 + (rows - 95) ** 2) / (2 * 12**2))
    Image.fromarray(np.rint(255 * blob).astype(np.uint8)).save(image := tmp_path / "blob.png")
    for max_pixels in size_limits:
        (image,) = sc.Shrink(max_pixels).transform([image])
    weights = sc.read_image(image)[..., 0]
    grid = np.indices(weights.shape)[::-1]
    centroid = (grid * weights).sum(axis=(1, 2)) / weights.sum()
    sigma = np.sqrt(weights.sum() / (2 * np.pi))
    io.write_descriptors(tmp_path / "a", sc.Keypoints(image, [centroid], sigma), format)

    exported = io.read_descriptors(tmp_path / "a").regions
    np.testing.assert_allclose(exported.xy, [[310, 95]], atol=0.05)
    np.testing.assert_allclose(exported.scale, 12, rtol=0.01)
    imported = io.read_descriptors(tmp_path / "a", image).regions
    assert imported.image is image
    np.testing.assert_allclose([*imported.xy[0], *imported.scale], [*centroid, sigma], rtol=1e-5)


def test_exported_ellipses_are_scaled_per_axis(tmp_path):
    image = sc.WorkingImage(np.zeros((7, 100)), max_pixels=175)
    assert sc.read_image(image).shape[:2] == (3, 50)
    keypoints = sc.Keypoints(image, KEYPOINTS.xy, KEYPOINTS.scale, shape=KEYPOINTS.shape)
    io.write_descriptors(tmp_path / "a", keypoints, "oxford")
    stretch = np.diag([2, 7 / 3])
    np.testing.assert_allclose(
        compute_covariances(io.read_descriptors(tmp_path / "a").regions),
        stretch @ compute_covariances(keypoints) @ stretch,
        rtol=1e-5,
        atol=1e-5,
    )


def test_exported_segments_of_a_pipeline_refer_to_the_original_image(tmp_path):
    images = sc.Shrink(50 * 40).transform([np.zeros((80, 100))])
    segmenter = sc.FunctionSegmenter(lambda pixels: np.zeros(pixels.shape[:2], int))
    (descriptors,) = sc.ColorMoments().transform(segmenter.transform(images))
    io.write_descriptors(tmp_path / "a", descriptors)
    keypoints = io.read_descriptors(tmp_path / "a").regions
    assert keypoints.xy.tolist() == [[49.5, 39.5]]
    assert np.pi * (3 * keypoints.scale[0]) ** 2 == pytest.approx(80 * 100)
