"""Tests of the histogram, moment, structure and color grid descriptors."""

import numpy as np
import pytest
from scipy import ndimage, stats
from skimage.measure import regionprops
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.describe import _runs
from tests.helpers import assert_identical, transform_sample


@pytest.fixture(params=["segments", "ellipses"])
def regions_and_masks(request, photo):
    """Regions of the photo, and a Boolean mask of each region's pixels."""
    if request.param == "segments":
        regions = transform_sample(sc.SimilarityMeasureSegmenter(min_size=400), photo)
        return regions, [regions.labels == label for label in range(len(regions))]
    shapes = [np.eye(2), [[2, 0.7], [0.2, 0.6]], np.eye(2)]
    keypoints = sc.Keypoints(
        photo, [[40.3, 50.1], [100, 70.4], [2, 125]], [3.1, 5.2, 4.3], shape=shapes
    )
    pixel_xy = np.moveaxis(np.indices(photo.shape[:2])[::-1], 0, -1)
    offsets = [
        (pixel_xy - xy) @ np.linalg.inv(axes).T
        for xy, axes in zip(keypoints.xy, keypoints.ellipses())
    ]
    return keypoints, [np.linalg.norm(offset, axis=-1) <= 1 for offset in offsets]


def compute_reference_texture_moments(values):
    variance = values.var()
    probabilities = np.bincount(np.rint(values * 255).astype(int)) / len(values)
    return [
        values.mean(),
        variance,
        stats.variation(values),
        1 - 1 / (1 + variance),
        stats.skew(values),
        stats.kurtosis(values),
        (probabilities**2).sum(),
    ]


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("color_space", ["grey", "rgb"])
def test_texture_moments_match_scipy(photo, regions_and_masks, color_space):
    regions, masks = regions_and_masks
    planes = (
        [photo.mean(axis=2) / 255] if color_space == "grey" else np.moveaxis(photo / 255, -1, 0)
    )
    expected = [
        np.hstack([compute_reference_texture_moments(plane[mask]) for plane in planes])
        for mask in masks
    ]
    np.testing.assert_allclose(
        transform_sample(sc.TextureMoments(color_space), regions).values,
        np.nan_to_num(expected),
        rtol=1e-4,
        atol=1e-5,
    )


def test_color_moments_match_scipy(photo, regions_and_masks):
    regions, masks = regions_and_masks
    for row, mask in zip(transform_sample(sc.ColorMoments(), regions).values, masks):
        pixels = photo[mask] / 255
        expected = np.column_stack(
            [pixels.mean(axis=0), pixels.std(axis=0), np.cbrt(stats.moment(pixels, 3))]
        )
        np.testing.assert_allclose(row, expected.ravel(), atol=1e-4)


def test_color_histograms_match_reference(photo, regions_and_masks):
    regions, masks = regions_and_masks
    rgb_histograms = transform_sample(sc.ColorHistogram("rgb", 10), regions).values
    hue_histograms = transform_sample(sc.ColorHistogram("hue", 10), regions).values
    for index, mask in enumerate(masks):
        r, g, b = pixels = photo[mask].T / 255
        bin_offsets = np.clip(pixels * 10 - 0.5, 0, 9)[..., None] - np.arange(10)
        expected = np.maximum(1 - np.abs(bin_offsets), 0).mean(axis=1).ravel()
        np.testing.assert_allclose(rgb_histograms[index], expected, atol=1e-3)

        o1, o2 = (r - g) / 2**0.5, (r + g - 2 * b) / 6**0.5
        positions = np.arctan2(o1, o2)[:, None] / (2 * np.pi) * 10 - 0.5
        bin_offsets = (positions - np.arange(10) + 5) % 10 - 5
        histogram = np.hypot(o1, o2) @ np.maximum(1 - np.abs(bin_offsets), 0)
        expected = histogram / (histogram.sum() or 1)
        np.testing.assert_allclose(hue_histograms[index], expected, atol=1e-3)


def test_region_structure_matches_reference(photo, regions_and_masks):
    regions, masks = regions_and_masks
    gradient_y, gradient_x = np.gradient(photo.mean(axis=2) / 255)
    magnitude = np.pad(np.hypot(gradient_y, gradient_x)[1:-1, 1:-1], 1)
    for row, mask in zip(transform_sample(sc.RegionStructure(0, 4), regions).values, masks):
        major, minor = np.add(regionprops(mask.astype(int))[0].inertia_tensor_eigvals, 1 / 12)
        assert row[3] == pytest.approx(np.log(mask.sum()))
        assert np.hypot(*row[4:6]) == pytest.approx((major - minor) / (major + minor), abs=1e-5)
        assert row[6] == pytest.approx(mask.sum() / (4 * np.pi * np.sqrt(major * minor)), rel=1e-5)
        assert row[7] == pytest.approx(np.log(magnitude[mask].mean() + 0.002), abs=1e-4)
        positions = np.arctan2(-gradient_y, gradient_x)[mask][:, None] / np.pi * 4
        bin_offsets = (positions - np.arange(4) + 2) % 4 - 2
        histogram = magnitude[mask] @ np.maximum(1 - np.abs(bin_offsets), 0)
        np.testing.assert_allclose(row[8:] ** 2, histogram / histogram.sum(), atol=1e-3)


def test_color_grid_matches_scipy(photo):
    keypoints = sc.Keypoints(photo, [[60, 50]], 2**0.5 / 1.6)
    (row,) = transform_sample(sc.ColorGrid(bin_size=4), keypoints).values
    mean, mean_square = (
        ndimage.gaussian_filter((photo / 255) ** power, 1.75**0.5, axes=(0, 1)) for power in (1, 2)
    )
    statistics = np.dstack([mean, np.sqrt(mean_square - mean**2)])
    offsets = (np.arange(4) - 1.5) * 2**0.5 / 0.4
    coordinates = np.meshgrid(50 + offsets, 60 + offsets, range(6), indexing="ij")
    expected = ndimage.map_coordinates(statistics, coordinates, order=1)
    np.testing.assert_allclose(row, expected.ravel(), atol=2e-3)


def compute_reference_invariants(plane, mask):
    """Return the nine invariants, after whitening the coordinates by a Cholesky factor."""
    xy = np.argwhere(mask)[:, ::-1].T
    covariance = np.cov(xy, bias=True) + np.eye(2) / 12
    x, y = np.linalg.solve(2 * np.linalg.cholesky(covariance), xy - xy.mean(axis=1, keepdims=True))
    z = x + 1j * y
    if plane[mask].std() < 1e-5:
        return np.zeros(9)
    values = stats.zscore(plane[mask])
    c01, c10, c11, c20, c21, c22, c30 = (
        np.mean(values * z**p * z.conj() ** q)
        for p, q in [(0, 1), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2), (3, 0)]
    )
    products = np.real([c21 * c01, c20 * c01**2, c30 * c01**3])
    signed_roots = np.sign(products) * np.abs(products) ** (1 / np.array([2, 3, 4]))
    return np.hstack([c11.real, c22.real, np.abs([c10, c20, c21, c30]), signed_roots])


def test_moment_invariants_match_reference(photo, regions_and_masks):
    regions, masks = regions_and_masks
    expected = [compute_reference_invariants(photo.mean(axis=2) / 255, mask) for mask in masks]
    values = transform_sample(sc.MomentInvariants(), regions).values
    np.testing.assert_allclose(values, expected, atol=1e-4)


def test_moment_invariants_affine_invariance(photo):
    gray = photo.mean(axis=2) / 255
    shape = np.array([[1.2, 0.8], [-0.5, 0.9]])
    inverse = np.linalg.inv(shape)[::-1, ::-1]
    warped = ndimage.affine_transform(gray, inverse, (60, 70) - inverse @ (64, 80), order=1)
    keypoints = sc.Keypoints(gray, [[70, 60], [40, 80]], 8)
    warped_keypoints = sc.Keypoints(0.5 * warped + 0.2, [[80, 64]], 8, shape=[shape])
    expected, unrelated_values = transform_sample(sc.MomentInvariants(), keypoints).values
    (warped_values,) = transform_sample(sc.MomentInvariants(), warped_keypoints).values
    np.testing.assert_allclose(warped_values, expected, atol=0.02)
    assert np.abs(unrelated_values - expected).max() > 0.1


def test_constant_region_moments_are_exact():
    constant_region = sc.Segmentation(np.full((300, 300), 0.3), np.zeros((300, 300), int))
    np.testing.assert_allclose(
        transform_sample(sc.TextureMoments(), constant_region).values[0],
        [0.3, 0, 0, 0, 0, 0, 1],
        atol=1e-7,
    )
    assert not transform_sample(sc.MomentInvariants(), constant_region).values.any()


def test_descriptors_are_independent_of_region_batch_size(regions_and_masks, monkeypatch):
    regions, _ = regions_and_masks
    expected = transform_sample(sc.RegionStructure(), regions)
    sc.clear_cache()
    monkeypatch.setattr(_runs, "_REGION_BATCH_SIZE", 2)
    assert_identical(transform_sample(sc.RegionStructure(), regions), expected)


def test_descriptor_union_nesting_and_dropped_branches(photo):
    inner_union = sc.DescriptorUnion([("moments", sc.TextureMoments()), ("sift", sc.SIFT())])
    segment_pipeline = make_pipeline(sc.MeanShiftSegmenter(), inner_union)
    union = sc.DescriptorUnion([("segments", segment_pipeline), ("dropped", "drop")])
    sets = transform_sample(union, photo).sets
    assert list(sets) == ["segments.moments", "segments.sift"]
    segmentation = transform_sample(sc.MeanShiftSegmenter(), photo)
    assert_identical(sets["segments.sift"], transform_sample(sc.SIFT(), segmentation))
    union.set_params(segments__descriptorunion__moments="drop")
    assert list(transform_sample(union, photo).sets) == ["segments.sift"]
