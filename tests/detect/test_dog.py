import numpy as np
import pytest
from scipy import ndimage

from skcolor import DifferenceOfGaussians
from skcolor.detect._dog import _detect_in_octave, _upsample_image
from tests.helpers import transform_sample


def refine_reference_extremum(dog, level, y, x, threshold, edge_ratio):
    """Return x, y, level and response after Newton refinement, or None if the point is rejected."""
    for _ in range(5):
        if not (2 <= y < dog.shape[1] - 2 and 2 <= x < dog.shape[2] - 2):
            return None
        cube = dog[level - 1 : level + 2, y - 1 : y + 2, x - 1 : x + 2].astype(float)
        derivatives = np.gradient(cube, edge_order=2)  # Exact for a quadratic.
        gradient = np.array(derivatives)[:, 1, 1, 1]
        hessian = np.array([np.gradient(derivative) for derivative in derivatives])[..., 1, 1, 1]
        offset = -np.linalg.solve(hessian, gradient)
        ds, dy, dx = offset
        if max(abs(dx), abs(dy)) < 0.6:
            response = abs(cube[1, 1, 1] + gradient @ offset / 2)
            curvatures = np.linalg.eigvalsh(hessian[1:, 1:])
            is_blob = 1 / edge_ratio < curvatures[0] / curvatures[1] < edge_ratio
            is_accepted = is_blob and abs(ds) < 1 and response > threshold
            return (x + dx, y + dy, level + ds, response) if is_accepted else None
        x += int(np.sign(dx)) * int(abs(dx) >= 0.6)
        y += int(np.sign(dy)) * int(abs(dy) >= 0.6)
    return None


def find_reference_extrema(levels, threshold, edge_ratio):
    """Return the refined 26-neighbor extrema of the differences of `levels`."""
    dog = np.diff(levels, axis=0)
    is_extremum = (dog == ndimage.maximum_filter(dog, 3)) | (dog == ndimage.minimum_filter(dog, 3))
    is_candidate = is_extremum & (np.abs(dog) > 0.8 * threshold)
    is_candidate[[0, -1]] = False
    points = [
        refine_reference_extremum(dog, *index, threshold, edge_ratio)
        for index in np.argwhere(is_candidate)
    ]
    return np.array([point for point in points if point is not None])


@pytest.mark.parametrize(("threshold", "edge_ratio"), [(0.0133, 10.0), (0.002, 4.0)])
def test_dog_extrema_match_reference(photo, threshold, edge_ratio):
    gray = (photo.mean(axis=2) / 255).astype(np.float32)
    levels = np.array([ndimage.gaussian_filter(gray, 1.6 * 2 ** (level / 3)) for level in range(6)])
    expected = find_reference_extrema(levels, threshold, edge_ratio)
    actual = _detect_in_octave(threshold, edge_ratio, levels[:, None].copy(), None)
    assert len(expected) >= 20
    np.testing.assert_allclose(
        actual[np.argsort(actual[:, 3])], expected[np.argsort(expected[:, 3])], rtol=1e-4
    )


@pytest.mark.parametrize("width", [1, 2, 16, 17, 41])
def test_upsampling_matches_bilinear_interpolation(width):
    plane = np.random.default_rng(0).random((5, width), np.float32)
    coordinates = np.indices((9, 2 * width - 1)) / 2
    expected = ndimage.map_coordinates(plane, coordinates, order=1)
    np.testing.assert_allclose(_upsample_image(plane[None])[0], expected, atol=1e-6)


@pytest.mark.parametrize("upsample", [True, False])
@pytest.mark.parametrize("sigma", [3, 4.5, 9])
@pytest.mark.parametrize("sign", [1, -1])
def test_dog_blob_position_scale_and_response(sigma, sign, upsample):
    y, x = np.indices((120, 140))
    image = 0.5 + sign * 0.4 * np.exp(-((x - 61.3) ** 2 + (y - 50.6) ** 2) / (2 * sigma**2))
    keypoints = transform_sample(DifferenceOfGaussians(upsample=upsample), image)
    np.testing.assert_allclose(keypoints.xy[0], (61.3, 50.6), atol=0.15)
    # The difference of levels sigma and 2^(1/3) sigma approximates the Laplacian at their
    # geometric mean.
    assert keypoints.scale[0] * 2 ** (1 / 6) == pytest.approx(sigma, rel=0.06)
    level_sigmas = keypoints.scale[0] * np.array([1, 2 ** (1 / 3)])
    incremental_sigmas = np.sqrt(level_sigmas**2 - 0.25)
    fine, coarse = (ndimage.gaussian_filter(image, increment) for increment in incremental_sigmas)
    assert keypoints.response[0] == pytest.approx(np.abs(coarse - fine).max(), rel=0.05)


def test_dog_edge_ratio_rejects_ridges():
    y, x = np.indices((100, 100))
    ridge = np.exp(-((x - 50) ** 2) / 18 - (y - 50) ** 2 / 3000)
    assert len(transform_sample(DifferenceOfGaussians(), ridge)) == 0
    assert len(transform_sample(DifferenceOfGaussians(edge_ratio=1e4), ridge)) > 0
