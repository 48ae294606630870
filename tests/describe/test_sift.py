"""Tests of SIFT and its color variants."""

import numpy as np
import pytest
from scipy import ndimage

import skcolor as sc
from skcolor.describe._orientation import compute_dominant_angles
from tests.helpers import transform_sample


def compute_triangular_weights(offsets):
    return np.maximum(1 - np.abs(offsets), 0)


def compute_reference_gradients(plane, sigma):
    """Return the gradient magnitudes, and orientations in turns, at a total blur of `sigma`."""
    blurred = ndimage.gaussian_filter(plane, np.sqrt(sigma**2 - 0.25), mode="nearest")
    gradient_y, gradient_x = np.gradient(blurred)
    magnitude = np.hypot(gradient_x, gradient_y)
    magnitude[[0, -1]] = magnitude[:, [0, -1]] = 0
    return magnitude, np.arctan2(-gradient_y, gradient_x) / (2 * np.pi)


def compute_reference_sift(plane, x, y, bin_size, sigma):
    """Return SIFT from its definition. `bin_size` and the total blur `sigma` are in pixels."""
    magnitude, orientation = compute_reference_gradients(plane, sigma)
    rows, columns = np.indices(plane.shape)
    dx, dy = (columns - x) / bin_size, (rows - y) / bin_size
    weights = magnitude * np.exp(-(dx**2 + dy**2) / (2 * 2**2))
    cell_centers = np.arange(4)[:, None, None] - 1.5
    y_weights = compute_triangular_weights(dy - cell_centers)
    x_weights = compute_triangular_weights(dx - cell_centers)
    bin_offsets = (orientation * 8 - np.arange(8)[:, None, None] + 4) % 8 - 4
    binned_gradients = compute_triangular_weights(bin_offsets) * weights
    values = np.einsum("iyx,jyx,oyx->ijo", y_weights, x_weights, binned_gradients).ravel()
    values = np.minimum(values / np.linalg.norm(values), 0.2)
    return values / np.linalg.norm(values)


def compute_reference_angle(plane, x, y, scale):
    """Return the interpolated peak of the smoothed 36-bin orientation histogram, in radians."""
    magnitude, orientation = compute_reference_gradients(plane, scale)
    rows, columns = np.indices(plane.shape)
    weights = magnitude * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * (1.5 * scale) ** 2))
    bin_offsets = (orientation * 36 - np.arange(36)[:, None, None] + 18) % 36 - 18
    histogram = (compute_triangular_weights(bin_offsets) * weights).sum(axis=(1, 2))
    for _ in range(4):
        histogram = ndimage.uniform_filter1d(histogram, 3, mode="wrap")
    peak_bins = histogram.argmax() + np.arange(-1, 2)
    quadratic, linear, _ = np.polyfit(peak_bins, histogram.take(peak_bins, mode="wrap"), 2)
    return -linear / (2 * quadratic) * 2 * np.pi / 36


def compute_reference_channels(image, sift_class):
    r, g, b = np.moveaxis(image / 255, -1, 0)
    o1, o2, o3 = (r - g) / 2**0.5, (r + g - 2 * b) / 6**0.5, (r + g + b) / 3**0.5
    return {
        sc.SIFT: [o3],
        sc.OpponentSIFT: [o3, o1, o2],
        sc.WSIFT: [o3, o1 / o3, o2 / o3],
        sc.RGSIFT: [o3, r / (r + g + b), g / (r + g + b)],
        sc.RGBSIFT: [r, g, b],
    }[sift_class]


KEYPOINT_XY = np.array([[70.3, 40.6], [30, 90], [2, 3], [150.5, 100]])


@pytest.mark.parametrize("sift_class", [sc.SIFT, sc.OpponentSIFT, sc.WSIFT, sc.RGSIFT, sc.RGBSIFT])
def test_sift_matches_reference(photo, sift_class):
    image = photo // 2 + 20
    values = transform_sample(
        sift_class(bin_size=3, blur=1), sc.Keypoints(image, KEYPOINT_XY, 2**0.5)
    ).values
    planes = compute_reference_channels(image, sift_class)
    expected = [
        np.hstack([compute_reference_sift(plane, *xy, 3 * 2**0.5, 2**0.5) for plane in planes])
        for xy in KEYPOINT_XY
    ]
    np.testing.assert_allclose(values, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("scale", "bin_size", "blur", "min_cosine"),
    [(5, 3, 1, 0.98), (2, 7, 0.5, 0.999), (2, 12, 0.84, 0.999)],
)
def test_sift_pyramid_and_tile_approximation_error(photo, scale, bin_size, blur, min_cosine):
    values = transform_sample(
        sc.SIFT(bin_size=bin_size, blur=blur), sc.Keypoints(photo, KEYPOINT_XY[:2], scale)
    ).values
    for row, xy in zip(values, KEYPOINT_XY):
        assert (
            row @ compute_reference_sift(photo.mean(axis=2), *xy, bin_size * scale, blur * scale)
            > min_cosine
        )


def test_classic_sift_approximates_reference(photo):
    keypoints = transform_sample(sc.DenseSampler(25, (2, 3, 4, 6), grow_step=False), photo)
    values = transform_sample(sc.SIFT(bin_size=3, blur=0.7), keypoints).values
    cosines = [
        row @ compute_reference_sift(photo.mean(axis=2), *xy, 3 * scale, scale)
        for row, xy, scale in zip(values, keypoints.xy, keypoints.scale)
    ]
    assert np.median(cosines) >= 0.98


def test_dominant_angles_match_reference(photo):
    plane = photo.mean(axis=2) / 255
    xy = np.array([[70.0, 40], [30, 90], [60, 60], [120, 100]])
    scales = np.full(len(xy), 2**0.5)
    frames = np.tile(np.eye(2), (len(xy), 1, 1))
    angles = compute_dominant_angles(plane[None].astype(np.float32), xy, scales, frames)
    expected = np.array([compute_reference_angle(plane, x, y, 2**0.5) for x, y in xy])
    np.testing.assert_allclose(np.exp(1j * angles), np.exp(1j * expected), atol=5e-3)


def test_dense_sift_matches_single_keypoints(photo):
    grid = transform_sample(sc.DenseSampler(3, (1.5, 4)), photo)
    values = transform_sample(sc.OpponentSIFT(), grid).values
    for index in range(0, len(grid), 97):
        np.testing.assert_allclose(
            transform_sample(sc.OpponentSIFT(), grid.select([index])).values[0],
            values[index],
            atol=1e-6,
        )


def test_sift_is_zero_for_constant_channels(photo):
    for sift_class in sc.OpponentSIFT, sc.WSIFT, sc.RGSIFT, sc.HSVSIFT, sc.HueSIFT:
        values = transform_sample(sift_class(), sc.Keypoints(photo[..., 0], KEYPOINT_XY, 3)).values
        np.testing.assert_allclose(np.linalg.norm(values[:, :128], axis=1), 1, atol=1e-5)
        assert not values[:, 128:].any()
        assert not transform_sample(
            sift_class(), sc.Keypoints(np.zeros((50, 50)), KEYPOINT_XY, 3)
        ).values.any()


def test_root_sift_is_square_root_of_l1_normalized_sift(photo):
    keypoints = sc.Keypoints(photo, KEYPOINT_XY, 3)
    values = transform_sample(sc.SIFT(root=False), keypoints).values
    root_values = transform_sample(sc.SIFT(root=True), keypoints).values
    expected = values / values.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(root_values**2, expected, atol=1e-6)


def test_sift_mirror_invariance(photo):
    keypoint_pair = [
        sc.Keypoints(photo, KEYPOINT_XY, 2),
        sc.Keypoints(photo[:, ::-1], KEYPOINT_XY * (-1, 1) + (159, 0), 2),
    ]
    original, mirrored = sc.OpponentSIFT(mirror=True).transform(keypoint_pair)
    np.testing.assert_allclose(original.values, mirrored.values, atol=1e-4)
    # Each canonical descriptor equals the mirror=False descriptor of one of the two images.
    differences = [
        np.abs(descriptors.values - original.values).max(axis=1)
        for descriptors in sc.OpponentSIFT().transform(keypoint_pair)
    ]
    assert (np.min(differences, axis=0) < 1e-4).all()


def test_sift_rotation_invariance(photo):
    rotated_image = ndimage.rotate(photo[:121, :121] / 255, 40, reshape=False).clip(0, 1)

    def compute_cosine(upright, angles=(None, None)):
        keypoint_pair = [
            sc.Keypoints(image, [[60, 60]], 3, angle=angle)
            for image, angle in zip((photo, rotated_image), angles)
        ]
        original, rotated = sc.SIFT(upright=upright).transform(keypoint_pair)
        return original.values[0] @ rotated.values[0]

    assert compute_cosine(upright=True) < 0.8
    assert compute_cosine(upright=False) > 0.97
    assert compute_cosine(upright=False, angles=([0], [np.radians(40)])) > 0.99


def test_affine_shape_reduces_descriptor_error(photo):
    gray = ndimage.gaussian_filter(photo.mean(axis=2) / 255, 1.5)
    shape = np.array([[1.3, 0.3], [0, 1 / 1.3]])
    warped = ndimage.affine_transform(
        gray, np.linalg.inv(shape)[::-1, ::-1], output_shape=(128, 240)
    ).clip(0, 1)
    for describer in sc.SIFT(), sc.ColorGrid(), sc.ColorHistogram():
        expected = transform_sample(describer, sc.Keypoints(gray, [[70, 60]], 4)).values[0]
        ellipse = sc.Keypoints(warped, [shape @ (70, 60)], 4, shape=[shape])
        circle = sc.Keypoints(warped, [shape @ (70, 60)], 4)
        ellipse_error = np.linalg.norm(transform_sample(describer, ellipse).values[0] - expected)
        circle_error = np.linalg.norm(transform_sample(describer, circle).values[0] - expected)
        assert ellipse_error < 0.6 * circle_error


def test_sift_of_segment_matches_equal_area_circle(photo):
    y, x = np.indices(photo.shape[:2])
    disk_mask = np.hypot(x - 70, y - 50) < 12
    circle = sc.Keypoints(photo, [[70, 50]], np.sqrt(disk_mask.sum() / np.pi) / 3)
    segment = transform_sample(sc.SIFT(), sc.Segmentation(photo, disk_mask))
    np.testing.assert_allclose(
        segment.values[1], transform_sample(sc.SIFT(), circle).values[0], atol=1e-5
    )
