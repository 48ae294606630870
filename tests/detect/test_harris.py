import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.transform import AffineTransform, warp

from skcolor import ColorHarrisLaplace, HarrisAffine, HarrisLaplace
from skcolor.detect import _affine, _octave_search
from skcolor.detect._boosting import compute_derivative_moments, compute_whitening_matrix
from skcolor.metrics import repeatability
from tests.helpers import assert_identical, transform_sample


def compute_reference_responses(planes, sigma, k=0.05):
    """Return the Harris response at `sigma`, and the Laplacians at it and the adjacent scales.

    These are equations 1, 2, 5 and 6 of van de Sande et al., for an initial blur of sigma 0.5.
    """

    def blur_to_scale(scale):
        return ndimage.gaussian_filter(
            planes, np.sqrt(scale**2 - 0.25), mode="nearest", axes=(1, 2)
        )

    def compute_laplacian(scale):
        return scale**2 * sum(np.abs(ndimage.laplace(plane)) for plane in blur_to_scale(scale))

    gradient_y, gradient_x = np.gradient(blur_to_scale(sigma / 2**0.5), axis=(1, 2))
    xx, xy, yy = (
        sigma**2 / 2 * ndimage.gaussian_filter(product.mean(axis=0), sigma)
        for product in (gradient_x * gradient_x, gradient_x * gradient_y, gradient_y * gradient_y)
    )
    response = xx * yy - xy**2 - k * (xx + yy) ** 2
    laplacians = [compute_laplacian(sigma * 2**exponent) for exponent in (-0.25, 0, 0.25)]
    return response, laplacians


def adapt_reference_frame(plane, center, frame, window):
    """Return the 2 x 2 frame after affine shape adaptation, or NaNs if it does not converge."""
    patch_offsets = np.indices(window.shape)[::-1] - (len(window) - 1) / 2
    for _ in range(12):
        x, y = np.tensordot(frame, patch_offsets, 1) + center[:, None, None]
        patch = ndimage.map_coordinates(plane, [y, x], order=1, cval=np.nan)
        gradients = np.array(np.gradient(patch)[::-1])[:, 1:-1, 1:-1]
        gradients[:, np.isnan(gradients).any(axis=0)] = 0
        moments = np.einsum("iyx,jyx,yx->ij", gradients, gradients, window[1:-1, 1:-1])
        eigenvalues, eigenvectors = np.linalg.eigh(moments)
        if eigenvalues[0] / eigenvalues[1] > 0.9:
            return frame
        inverse_sqrt = eigenvectors @ np.diag(eigenvalues**-0.5) @ eigenvectors.T
        frame = frame @ inverse_sqrt / np.sqrt(np.linalg.det(inverse_sqrt))
        if np.linalg.cond(frame) > 6:
            break
    return np.full((2, 2), np.nan)


def make_blob_image(x, y, radius, image_size=160):
    """Return an image of a smooth, nearly square blob that is centered at (x, y)."""
    rows, columns = np.indices((image_size, image_size))
    return np.exp(-(((columns - x) / radius) ** 4 + ((rows - y) / radius) ** 4))


@pytest.mark.parametrize("use_color", [False, True])
def test_harris_laplace_matches_reference(photo, use_color):
    params = {"min_scale": 2.0, "scale_tolerance": 0, "magnification": 1}
    detector = (
        ColorHarrisLaplace(boosting=False, **params) if use_color else HarrisLaplace(**params)
    )
    keypoints = transform_sample(detector, photo)
    is_first_level = keypoints.scale < 2 * 2**0.125
    is_interior = ((keypoints.xy > 12) & (keypoints.xy < 115)).all(axis=1)
    keypoints = keypoints.select(is_first_level & is_interior)
    rgb = np.moveaxis(photo / 255, -1, 0)
    planes = rgb if use_color else rgb.mean(axis=0, keepdims=True)
    response, laplacians = compute_reference_responses(planes, 2.0)
    x, y = np.rint(keypoints.xy).astype(int).T
    assert len(keypoints) >= 8
    np.testing.assert_allclose(keypoints.response, response[y, x], rtol=0.03)
    assert (response[y, x] > 0.99 * ndimage.maximum_filter(response, 3)[y, x]).all()
    fine, center, coarse = (
        ndimage.map_coordinates(level, keypoints.xy.T[::-1], order=1) for level in laplacians
    )
    assert np.mean(center > 0.99 * np.maximum(fine, coarse)) > 0.9


def test_top_keypoint_is_covariant_with_translation_reflection_and_scaling():
    def detect_top_keypoint(image):
        keypoints = transform_sample(HarrisLaplace(1, scale_tolerance=0), image)
        return keypoints.xy[0], keypoints.scale[0]

    xy, scale = detect_top_keypoint(make_blob_image(60, 70, 4))
    np.testing.assert_allclose(xy, (60, 70), atol=0.2)
    translated_xy, _ = detect_top_keypoint(make_blob_image(67.4, 72.3, 4))
    np.testing.assert_allclose(translated_xy - xy, (7.4, 2.3), atol=0.25)
    reflected_xy, _ = detect_top_keypoint(make_blob_image(60, 70, 4)[:, ::-1])
    np.testing.assert_allclose(reflected_xy, (159 - xy[0], xy[1]), atol=0.2)
    for scale_factor in 1.5, 2, 3:
        _, enlarged_scale = detect_top_keypoint(make_blob_image(60, 70, 4 * scale_factor))
        assert enlarged_scale == pytest.approx(scale_factor * scale, rel=0.1)


def test_default_keypoints_are_repeatable_under_translation_reflection_and_scaling():
    def detect_triangle_corners(scale_factor, translation=0, is_reflected=False):
        y, x = (np.indices((200, 200)) - translation) / scale_factor
        edge_distances = [x - 20, y - 24, 46 - 0.7 * x - 0.5 * y]
        image = np.prod(0.5 + 0.5 * np.tanh(edge_distances), axis=0)
        return transform_sample(HarrisLaplace(), image[:, ::-1] if is_reflected else image)

    original = detect_triangle_corners(1.5)
    translated = detect_triangle_corners(1.5, translation=7.3)
    reflected = detect_triangle_corners(1.5, is_reflected=True)
    enlarged = detect_triangle_corners(3)
    translation_matrix = [[1, 0, 7.3], [0, 1, 7.3], [0, 0, 1]]
    reflection_matrix = [[-1, 0, 199], [0, 1, 0], [0, 0, 1]]
    assert repeatability(original, translated, translation_matrix, max_error=0.2) >= 0.8
    assert repeatability(original, reflected, reflection_matrix, max_error=0.2) >= 0.8
    assert repeatability(original, enlarged, np.diag([2, 2, 1]), max_error=0.2) >= 0.8


def test_isoluminant_corners_require_color_detector():
    image = 0.5 + make_blob_image(60, 70, 5)[..., None] * [0.3, -0.3, 0]
    assert len(transform_sample(HarrisLaplace(), image)) == 0
    keypoints = transform_sample(ColorHarrisLaplace(), image)
    np.testing.assert_allclose(keypoints.xy[0], (60, 70), atol=0.5)


@pytest.mark.parametrize("boosting", [True, "learn", (1, 1, 0.2)])
def test_boosting_preserves_keypoint_count_of_gray_image(photo, boosting):
    gray = photo[..., 1]
    (keypoints,) = ColorHarrisLaplace(boosting=boosting).fit_transform([gray])
    expected_count = len(transform_sample(HarrisLaplace(scale_tolerance=0.075), gray))
    assert len(keypoints) == pytest.approx(expected_count, rel=0.05)


@pytest.mark.parametrize("color_space", ["rgb", "opponent", "w", "rg", "hsv", "luv"])
def test_color_spaces_yield_keypoints(photo, color_space):
    assert len(transform_sample(ColorHarrisLaplace(color_space=color_space), photo)) > 50


def test_derivative_moments_match_reference(photo):
    rgb = np.ascontiguousarray(np.moveaxis(photo / 255, -1, 0), np.float32)
    gradients = np.array(np.gradient(rgb.astype(float), axis=(1, 2)))[..., 1:-1, 1:-1]
    expected = np.einsum("aiyx,ajyx->ij", gradients, gradients) / rgb[0].size
    np.testing.assert_allclose(compute_derivative_moments(rgb), expected, rtol=1e-5)


def test_fitted_boosting_matrix_whitens_derivatives(photo):
    boosting_matrix = ColorHarrisLaplace(boosting="learn").fit([photo]).boosting_matrix_
    blurred = ndimage.gaussian_filter(photo / 255, 1, axes=(0, 1))
    derivatives = np.reshape(np.gradient(blurred, axis=(0, 1)), (-1, 3)) @ boosting_matrix.T
    moments = derivatives.T @ derivatives
    np.testing.assert_allclose(moments / moments[0, 0], np.eye(3), atol=0.06)
    assert np.isfinite(compute_whitening_matrix(np.zeros((3, 3)))).all()


def test_max_points_and_thresholds_select_highest_responses(photo):
    all_keypoints = transform_sample(HarrisLaplace(), photo)
    assert (np.diff(all_keypoints.response) <= 0).all()
    assert_identical(transform_sample(HarrisLaplace(20), photo), all_keypoints.select(slice(20)))
    threshold = float(all_keypoints.response[30:32].mean())
    assert len(transform_sample(HarrisLaplace(threshold=threshold), photo)) == 31
    filtered_keypoints = transform_sample(HarrisLaplace(laplacian_threshold=0.1), photo)
    assert 0 < len(filtered_keypoints) < len(all_keypoints)


def test_keypoints_are_independent_of_band_size(photo, monkeypatch):
    image = np.vstack([photo] * 3)
    expected = HarrisLaplace().transform_sample(image)
    monkeypatch.setattr(_octave_search, "_BAND_PIXEL_COUNT", 1)
    actual = HarrisLaplace().transform_sample(image)  # `transform` would return the cached result.
    assert len(actual) == len(expected)
    distances, _ = KDTree(expected.xy).query(actual.xy)
    assert distances.max() < 1e-3


def test_affine_adaptation_matches_reference(photo):
    plane = ndimage.gaussian_filter(photo.mean(axis=2) / 255, 1).astype(np.float32)
    centers = transform_sample(HarrisLaplace(100), photo).xy.astype(float)
    window = _affine._GAUSSIAN_WINDOW
    expected = np.array([adapt_reference_frame(plane, xy, np.eye(2), window) for xy in centers])
    frames = np.tile(np.eye(2).ravel(), (len(centers), 1))
    _affine._adapt_frames(plane, centers, frames, window, np.zeros_like(window))
    has_converged = ~np.isnan(frames[:, 0])
    assert 20 < has_converged.sum() < len(centers)
    np.testing.assert_array_equal(has_converged, ~np.isnan(expected[:, 0, 0]))
    np.testing.assert_allclose(
        frames[has_converged].reshape(-1, 2, 2), expected[has_converged], atol=1e-3
    )


def test_affine_adaptation_improves_repeatability_under_viewpoint_change(photo):
    transform = AffineTransform([[1.5, 0.3, 0], [0, 0.7, 0], [0, 0, 1]])
    warped = warp(photo, transform.inverse, output_shape=(90, 280), order=3, mode="reflect")
    circular_repeatability, affine_repeatability = (
        repeatability(*detector.transform([photo, warped]), transform.params)
        for detector in (HarrisLaplace(), HarrisAffine())
    )
    assert affine_repeatability > circular_repeatability + 0.2
    shapes = transform_sample(HarrisAffine(), photo).shape
    np.testing.assert_allclose(np.linalg.det(shapes), 1, atol=1e-5)


@pytest.mark.parametrize(
    "invalid_params", [{"k": -1}, {"max_points": 0}, {"boosting": [1, 2]}, {"color_space": "cmyk"}]
)
def test_invalid_parameter_error_names_parameter(photo, invalid_params):
    (parameter_name,) = invalid_params
    with pytest.raises(ValueError, match=parameter_name):
        ColorHarrisLaplace(**invalid_params).transform([photo])
