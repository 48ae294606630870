import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage import color

import skcolor as sc
from skcolor.image._blur import blur_planes
from skcolor.image._color import COLOR_SPACES, convert_color_space, convert_to_unit_range
from skcolor.image._pixels import read_planes
from tests.helpers import make_noise_image


@pytest.mark.filterwarnings("ignore:Pixel values outside")
def test_planes_are_independent_of_dtype_and_layout(tmp_path, photo):
    gray = photo[..., 0]
    np.save(tmp_path / "a.npy", photo)
    opaque = np.dstack([photo, np.full_like(gray, 255)])
    equivalent_images = [
        [
            photo,
            photo * np.uint16(257),
            photo / 255,
            (photo / 255).astype(">f4"),
            opaque,
            opaque / 255,
            np.asfortranarray(photo),
            photo.repeat(2, axis=1)[:, ::2],
            np.load(tmp_path / "a.npy", mmap_mode="r"),
            Image.fromarray(photo),
        ],
        [gray, gray[..., None], np.dstack([gray] * 3), Image.fromarray(gray)],
        [gray > 99, (gray > 99) * 1.0, (gray > 99) * 1.04 - 0.02],
    ]
    for reference, *variants in equivalent_images:
        for variant in variants:
            original = np.array(variant)
            np.testing.assert_array_equal(read_planes(variant), read_planes(reference))
            sc.SimilarityMeasureSegmenter().transform([variant])
            np.testing.assert_array_equal(variant, original)


@pytest.mark.parametrize(
    ("image", "remedy"),
    [
        (make_noise_image(9, 9) * 1.0, "divide by 255"),
        (make_noise_image(9, 9).astype(np.int64), "astype"),
        (np.full((9, 9), np.nan), "NaN"),
        (make_noise_image(9, 9).T, "channels-first"),
        (np.zeros((0, 9)), "no pixels"),
        (np.zeros((9, 9), complex), "dtype"),
        (np.broadcast_to(0.0, (10**5, 10**5)), "limit"),
    ],
)
def test_invalid_array_error_names_remedy_and_sample(image, remedy):
    with pytest.raises(ValueError, match=f"(?s){remedy}.*sample 1"):
        sc.HarrisLaplace().transform([make_noise_image(9, 9), image])


@pytest.mark.parametrize(
    ("space", "reference", "unit"), [("hsv", color.rgb2hsv, 1), ("luv", color.rgb2luv, 100)]
)
def test_color_spaces_agree_with_scikit_image(photo, space, reference, unit):
    np.testing.assert_allclose(
        np.moveaxis(convert_color_space(read_planes(photo), space), 0, -1),
        reference(photo) / unit,
        atol=1e-3,
    )


@pytest.mark.parametrize("space", COLOR_SPACES)
def test_unit_planes_span_zero_to_one(space):
    cube = np.indices((9, 9, 9), np.float32).reshape(3, 9, -1) / 8
    planes = convert_to_unit_range(cube, space)
    np.testing.assert_allclose(planes.min(axis=(1, 2)), 0, atol=0.01)
    assert ((planes.max(axis=(1, 2)) > 0.97) & (planes.max(axis=(1, 2)) < 1.001)).all()


@given(st.integers(1, 90), st.integers(1, 140), st.floats(0.6, 12))
def test_blur_agrees_with_scipy(height, width, sigma):
    planes = read_planes(make_noise_image(height, width))
    np.testing.assert_allclose(
        blur_planes(planes, sigma),
        ndimage.gaussian_filter(planes, sigma, mode="nearest", axes=(1, 2)),
        atol=1e-3,
    )


@given(st.integers(1, 40), st.integers(1, 140), st.floats(0, 12))
def test_blur_can_overwrite_its_input(height, width, sigma):
    planes = read_planes(make_noise_image(height, width))
    expected = blur_planes(planes, sigma)
    np.testing.assert_array_equal(blur_planes(planes, sigma, planes), expected)
