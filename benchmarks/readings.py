"""Compare interpretations of the segmentation paper's algorithm, on VOC2007 trainval images.

python benchmarks/readings.py VOC_DIRECTORY
"""

import sys

import numba
import numpy as np
from common import print_table, score_random_splits
from scipy import ndimage
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.datasets import load_voc2007
from skcolor.segment._merging import merge_regions_by_mean

CLASS_NAMES = ["aeroplane", "car", "motorbike", "cat"]
IMAGES_PER_CLASS = 100
TRAIN_COUNT_PER_CLASS = 60
SEARCH_RADIUS = 5
POSITION_SIGMA = 1.2
SIMILARITY_THRESHOLD = 0.83
MIN_REGION_SIZE = 50


@numba.njit(nogil=True)
def compute_similarity(pixel_features, reference, decay_rates, distance):
    """Return the mean of the position, intensity and high-pass similarities."""
    similarity_sum = np.exp(-distance / (2 * np.pi * POSITION_SIGMA))
    for index in range(2):
        difference = abs(pixel_features[index] - reference[index])
        similarity_sum += np.exp(-decay_rates[index] * difference)
    return similarity_sum / 3


@numba.njit(nogil=True)
def grow_regions(features, decay_rates, use_running_mean):
    """Return the labels of a flood fill that compares a pixel with its region's seed or mean."""
    _, height, width = features.shape
    labels = np.full((height, width), -1, np.int32)
    region_count = 0
    for seed_y, seed_x in np.ndindex(height, width):
        if labels[seed_y, seed_x] >= 0:
            continue
        labels[seed_y, seed_x] = region_count
        reference = features[:, seed_y, seed_x].copy()
        queue, queue_index = [(seed_y, seed_x)], 0
        while queue_index < len(queue):
            center_y, center_x = queue[queue_index]
            queue_index += 1
            top, left = max(center_y - SEARCH_RADIUS, 0), max(center_x - SEARCH_RADIUS, 0)
            for y in range(top, min(center_y + SEARCH_RADIUS + 1, height)):
                for x in range(left, min(center_x + SEARCH_RADIUS + 1, width)):
                    if labels[y, x] >= 0:
                        continue
                    pixel = features[:, y, x]
                    distance = np.hypot(y - center_y, x - center_x)
                    similarity = compute_similarity(pixel, reference, decay_rates, distance)
                    if similarity > SIMILARITY_THRESHOLD:
                        labels[y, x] = region_count
                        queue.append((y, x))
                        if use_running_mean:
                            reference += (pixel - reference) / len(queue)
        region_count += 1
    return labels


def segment_by_region_growing(image, use_running_mean):
    gray = 255 * image.mean(axis=2, dtype=float)
    high_pass = 9 * (gray - ndimage.uniform_filter(gray, mode="nearest"))
    decay_rates = 1 / (2 * np.pi * np.array([3 * gray.var() / 128, 0.5]))
    labels = grow_regions(np.array([gray, high_pass]), decay_rates, use_running_mean)
    return merge_regions_by_mean(labels, gray[None], MIN_REGION_SIZE)


SEGMENTERS = {
    "the defaults": sc.SimilarityMeasureSegmenter(),
    '`merge="nearest"`': sc.SimilarityMeasureSegmenter(merge="nearest"),
    "`radius=1`": sc.SimilarityMeasureSegmenter(radius=1),
    "`radius=3`": sc.SimilarityMeasureSegmenter(radius=3),
    "color in place of intensity": sc.SimilarityMeasureSegmenter(
        {"color": 1, "position": 1, "high_pass": 1}
    ),
    "compare with the region's seed": sc.FunctionSegmenter(
        segment_by_region_growing, {"use_running_mean": False}
    ),
    "compare with its running mean": sc.FunctionSegmenter(
        segment_by_region_growing, {"use_running_mean": True}
    ),
}


def score_segmenter(segmenter, negative_paths, positive_paths_by_class):
    """Return table cells: the mean region count, equal-error point and AUC over the classes."""
    pipeline = make_pipeline(sc.Shrink(60_000), segmenter, sc.TextureMoments())
    extractor = sc.PerImage(pipeline, n_jobs=-1)
    negatives = extractor.transform(negative_paths)
    classifier = sc.RegionBoostClassifier(max_prototypes=5000)
    class_metrics = [
        score_random_splits(classifier, positives, negatives, TRAIN_COUNT_PER_CLASS)
        for positives in map(extractor.transform, positive_paths_by_class)
    ]
    _, equal_error_point, auc = np.mean(class_metrics, axis=(0, 1))
    mean_region_count = np.mean([len(descriptors) for descriptors in negatives])
    return [round(mean_region_count), f"{equal_error_point:.1f}", f"{auc:.1f}"]


def main(voc_directory):
    dataset = load_voc2007(voc_directory)
    class_indices = [dataset.target_names.index(name) for name in CLASS_NAMES]
    labels = dataset.masked_target[:, class_indices]
    negative_paths = dataset.images[(labels == 0).all(axis=1)][:IMAGES_PER_CLASS]
    positive_paths_by_class = [dataset.images[mask][:IMAGES_PER_CLASS] for mask in (labels == 1).T]
    rows = (
        [name, *score_segmenter(segmenter, negative_paths, positive_paths_by_class)]
        for name, segmenter in SEGMENTERS.items()
    )
    print_table(["interpretation", "regions per image", "equal-error point", "AUC"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
