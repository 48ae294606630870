import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from skimage.color import rgb2luv
from skimage.segmentation import felzenszwalb

from skcolor import FunctionSegmenter, MeanShiftSegmenter, SimilarityMeasureSegmenter
from skcolor.segment._mean_shift import find_modes
from skcolor.segment._merging import merge_regions_by_distance, merge_regions_by_mean
from tests.helpers import make_noise_image, transform_sample

DEFAULT_WEIGHTS = {"intensity": 1, "position": 1, "high_pass": 1}


def compute_reference_labels(image, weights, threshold=0.83, radius=np.inf):
    """Return the labels of steps 1 to 4 of Fussenegger et al., by breadth-first flood fill."""
    rgb = image.astype(float)
    gray = rgb.mean(axis=2)
    high_pass_kernel = [[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]]
    features = {
        "intensity": gray,
        "color": rgb,
        "brightness": rgb.max(axis=2),
        "position": np.dstack(np.indices(gray.shape)),
        "high_pass": ndimage.convolve(gray, high_pass_kernel, mode="nearest"),
        "texture": ndimage.generic_filter(gray, np.std, 3, mode="nearest"),
    }
    features = {name: values.reshape(gray.size, -1) for name, values in features.items()}
    sigmas = dict.fromkeys(features, gray.var() / 128 * 3)
    sigmas |= {"position": 1.2, "high_pass": 0.5, "texture": 0.5}
    labels = np.full(gray.size, -1)
    while (labels < 0).any():
        queue, label = [np.argmax(labels < 0)], labels.max() + 1
        labels[queue] = label
        for pixel_index in queue:
            distances = {
                name: np.linalg.norm(values - values[pixel_index], axis=1)
                for name, values in features.items()
            }
            terms = [
                weight * np.exp(-distances[name] / (2 * np.pi * sigmas[name]))
                for name, weight in weights.items()
            ]
            similarities = sum(terms) / sum(weights.values())
            is_connected = (similarities > threshold) & (distances["position"] <= radius)
            new_indices = np.flatnonzero(is_connected & (labels < 0))
            queue += new_indices.tolist()
            labels[new_indices] = label
    return labels.reshape(gray.shape)


def merge_reference_regions(labels, planes, min_size):
    """Merge all small regions with their adjacent region of closest mean, until none is small."""
    while True:
        masks = [labels == label for label in range(labels.max() + 1)]
        small_labels = [label for label, mask in enumerate(masks) if mask.sum() < min_size]
        if not small_labels or len(masks) == 1:
            return labels
        means = np.array([planes[:, mask].mean(axis=1) for mask in masks])
        merge_graph = np.zeros((len(masks), len(masks)), bool)
        for label in small_labels:
            neighbors = np.unique(labels[ndimage.binary_dilation(masks[label]) & ~masks[label]])
            merge_graph[label, neighbors[cdist(means[[label]], means[neighbors]).argmin()]] = True
        _, label_map = connected_components(merge_graph, directed=False)
        labels = label_map[labels]


def test_default_similarity_segmentation_matches_reference(photo):
    image = photo[:36, 100:145]
    labels = transform_sample(SimilarityMeasureSegmenter(min_size=1), image).labels
    np.testing.assert_array_equal(labels, compute_reference_labels(image, DEFAULT_WEIGHTS))
    component_counts = [ndimage.label(labels == label)[1] for label in range(labels.max())]
    assert max(component_counts) > 1


@given(
    top=st.integers(0, 100),
    left=st.integers(0, 120),
    height=st.integers(2, 20),
    width=st.integers(2, 36),
    threshold=st.floats(0.5, 0.95),
    radius=st.sampled_from([1, 1.5, 3, 7]),
    weights=st.sampled_from(
        [DEFAULT_WEIGHTS, {"color": 2, "position": 1}, {"brightness": 1, "texture": 0.5}]
    ),
)
def test_similarity_segmentation_matches_reference(
    photo, top, left, height, width, threshold, radius, weights
):
    crop = photo[top : top + height, left : left + width]
    image = crop | np.eye(height, width, dtype=np.uint8)[..., None]  # Black crops have no variance.
    segmenter = SimilarityMeasureSegmenter(weights, threshold=threshold, radius=radius, min_size=1)
    expected = compute_reference_labels(image, weights, threshold, radius)
    np.testing.assert_array_equal(transform_sample(segmenter, image).labels, expected)


@pytest.mark.parametrize("criterion", ["lbp", "wavelets", "texture"])
def test_texture_criteria_distinguish_constant_region_from_noise(criterion):
    image = np.hstack([np.full((31, 20, 3), 128, np.uint8), make_noise_image(31, 21)])
    labels = transform_sample(SimilarityMeasureSegmenter({criterion: 1}, min_size=1), image).labels
    assert len(np.unique(labels[:, :15])) == 1
    assert len(np.unique(labels[:, 22:])) > 200


def test_region_merging_by_mean_and_by_distance():
    labels = np.array([[0, 0, 0, 1, 2, 2, 3, 3, 3]], np.int32)
    planes = np.array([[[0, 0, 0, 7, 9, 9, 10, 10, 10]]], np.float32)
    assert merge_regions_by_mean(labels, planes, 2).tolist() == [[0, 0, 0, 1, 1, 1, 2, 2, 2]]
    assert merge_regions_by_mean(labels, planes, 3).tolist() == [[0, 0, 0, 1, 1, 1, 1, 1, 1]]
    assert merge_regions_by_distance(labels, 3).tolist() == [[0, 0, 0, 0, 1, 1, 1, 1, 1]]


@pytest.mark.parametrize("min_size", [1, 2, 5, 20, 1000])
@pytest.mark.parametrize("plane_count", [1, 3])
def test_region_merging_by_mean_matches_reference(plane_count, min_size):
    planes = np.random.default_rng(0).random((plane_count, 15, 21), np.float32)
    labels = np.arange(15 * 21, dtype=np.int32).reshape(15, 21)
    expected = merge_reference_regions(labels, planes, min_size)
    np.testing.assert_array_equal(merge_regions_by_mean(labels, planes, min_size), expected)


@pytest.mark.parametrize(
    "segmenter",
    [
        SimilarityMeasureSegmenter(),
        SimilarityMeasureSegmenter(merge="nearest"),
        MeanShiftSegmenter(),
    ],
)
def test_regions_satisfy_min_size(photo, segmenter):
    region_sizes = np.bincount(transform_sample(segmenter, photo).labels.ravel())
    assert region_sizes.min() >= 50
    constant_image, small_image = np.full((40, 40), 0.3), make_noise_image(5, 6)
    segmentations = segmenter.transform([constant_image, small_image])
    assert [len(segmentation) for segmentation in segmentations] == [1, 1]


def test_mean_shift_modes_match_reference(photo):
    luv = rgb2luv(photo[40:60, 60:85]).astype(np.float32)
    planes = np.moveaxis(luv, -1, 0).copy()
    modes = find_modes(planes, 8.5, 6.5)
    points = np.dstack([*np.indices(luv.shape[:2]), luv]).reshape(-1, 5)
    errors = []
    for center, mode in zip(points, modes.reshape(3, -1).T):
        for _ in range(100):
            offsets = points - center
            is_in_spatial_window = np.linalg.norm(offsets[:, :2], axis=1) <= 8.5
            is_in_range_window = np.linalg.norm(offsets[:, 2:], axis=1) <= 6.5
            mean_shift = offsets[is_in_spatial_window & is_in_range_window].mean(axis=0)
            center = center + mean_shift
            if mean_shift @ mean_shift < 0.01:
                break
        errors.append(np.abs(center[2:] - mode).max())
    # Rounding can change whether a pixel on the kernel's boundary is included.
    assert np.mean(np.array(errors) < 1e-3) > 0.98


def test_mean_shift_recovers_noisy_patches():
    expected = np.kron([[0, 1], [2, 3]], np.ones((20, 25), int))
    colors = np.array([[200, 30, 30], [30, 200, 30], [30, 30, 200], [150, 150, 150]], np.uint8)
    image = colors[expected] + make_noise_image(40, 50) // 32
    np.testing.assert_array_equal(transform_sample(MeanShiftSegmenter(), image).labels, expected)


def test_function_segmenter_matches_direct_call(photo):
    expected = felzenszwalb(photo / np.float32(255), scale=200)
    segmenter = FunctionSegmenter(felzenszwalb, {"scale": 200})
    np.testing.assert_array_equal(transform_sample(segmenter, photo).labels, expected)


def test_function_segmenter_relabels_consecutively():
    segmenter = FunctionSegmenter(lambda image: np.array([[7, -1]]))
    assert transform_sample(segmenter, np.zeros((1, 2))).labels.tolist() == [[1, 0]]


def test_function_segmenter_rejects_invalid_labels(photo):
    with pytest.raises(ValueError, match=r"(?s)integer labels.*sample 0"):
        transform_sample(FunctionSegmenter(np.sqrt), photo)


@pytest.mark.parametrize(
    ("invalid_params", "expected_message"),
    [
        ({"weights": {"hue": 1}}, "hue"),
        ({"sigmas": {"color": 0}}, "positive"),
        ({"weights": {"color": -1}}, "non-negative number, got -1"),
        ({"threshold": 0.5}, "radius"),
        ({"weights": {"position": 1}}, "other than"),
    ],
)
def test_similarity_segmenter_rejects_invalid_parameters(photo, invalid_params, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        transform_sample(SimilarityMeasureSegmenter(**invalid_params), photo)
