"""Reproduce tables 1 and 2 of the segmentation paper.

python benchmarks/regions.py DATA_DIRECTORY

DATA_DIRECTORY contains caltech/{airplanes,faces,cars_rear,cars_side,background} and
graz02/{bike,person}.
"""

import functools
import sys
from pathlib import Path

import numpy as np
from common import print_table, score_random_splits
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.datasets import list_images
from skcolor.presets import make_region_boost_classifier

CALTECH_TASKS = ["airplanes", "faces", "cars_rear", "cars_side"]
TRAIN_COUNT_PER_CLASS = 60


def segment_whole_image(image):
    return np.zeros(image.shape[:2], int)


def segment_into_grid(image):
    cell_rows, cell_columns = np.indices(image.shape[:2]) // 16
    return cell_rows * image.shape[1] + cell_columns


def make_system(region_stage, describer):
    """Return a feature extractor, and a RegionBoostClassifier with default parameters."""
    return make_pipeline(region_stage, describer), sc.RegionBoostClassifier()


PRESET = make_region_boost_classifier()
MOMENT_SEGMENTERS = {
    "control: the whole image, 7 moments": sc.FunctionSegmenter(segment_whole_image),
    "control: a 16-pixel grid, 7 moments": sc.FunctionSegmenter(segment_into_grid),
    "Similarity-Measure 50, 7 moments": sc.SimilarityMeasureSegmenter(),
    "Similarity-Measure 250, 7 moments": sc.SimilarityMeasureSegmenter(min_size=250),
    "mean shift 50, 7 moments": sc.MeanShiftSegmenter(),
    "mean shift 250, 7 moments": sc.MeanShiftSegmenter(min_size=250),
}
SYSTEMS = {
    **{
        name: make_system(segmenter, sc.TextureMoments())
        for name, segmenter in MOMENT_SEGMENTERS.items()
    },
    "affine points, moment invariants": make_system(
        sc.HarrisAffine(1000, scale_tolerance=0.02, min_scale=1, magnification=2),
        sc.MomentInvariants(),
    ),
    "Similarity-Measure 50, `RegionStructure`": make_system(
        sc.SimilarityMeasureSegmenter(), sc.RegionStructure()
    ),
    "the preset": (PRESET["regions"], PRESET["boost"]),
}


@functools.cache
def extract_descriptors(image_directory, system_name, max_pixels):
    extractor, _ = SYSTEMS[system_name]
    pipeline = make_pipeline(sc.Shrink(max_pixels, grey=True), extractor)
    return sc.PerImage(pipeline, n_jobs=-1).transform(list_images(image_directory))


@functools.cache
def score_system(data_directory, system_name, task):
    """Return each split's error, equal-error point and AUC, in percent."""
    if task == "bikes":
        class_directories, max_pixels = ("graz02/bike", "graz02/person"), None
    else:
        class_directories, max_pixels = (f"caltech/{task}", "caltech/background"), 60_000
    positives, negatives = (
        extract_descriptors(Path(data_directory, class_directory), system_name, max_pixels)
        for class_directory in class_directories
    )
    _, classifier = SYSTEMS[system_name]
    classifier.set_params(n_jobs=-1)
    return score_random_splits(classifier, positives, negatives, TRAIN_COUNT_PER_CLASS)


def format_mean_and_std(values):
    return f"{values.mean():.1f} ± {values.std(ddof=1):.1f}"


def format_equal_error_cell(split_metrics):
    _, equal_error_points, aucs = split_metrics.T
    return f"{format_mean_and_std(equal_error_points)} ({aucs.mean():.1f})"


def format_error_cell(split_metrics):
    errors, equal_error_points, aucs = split_metrics.T
    return f"{format_mean_and_std(errors)} ({equal_error_points.mean():.1f}, {aucs.mean():.1f})"


def print_equal_error_table(data_directory, system_names):
    print("Table 2: true-positive rate at the equal-error point (AUC)\n")
    rows = []
    for name in system_names:
        caltech_metrics = [score_system(data_directory, name, task) for task in CALTECH_TASKS]
        bike_metrics = score_system(data_directory, name, "bikes")
        column_metrics = [*caltech_metrics, np.mean(caltech_metrics, axis=0), bike_metrics]
        rows.append([name, *map(format_equal_error_cell, column_metrics)])
    print_table(["", *CALTECH_TASKS, "Caltech mean", "bikes"], rows)


def print_error_table(data_directory, system_names):
    print("Table 1: error (equal-error point, AUC)\n")
    tasks, rows = ["cars_rear", "bikes"], []
    for name in system_names:
        column_metrics = [score_system(data_directory, name, task) for task in tasks]
        rows.append([name, *map(format_error_cell, column_metrics)])
    print_table(["", *tasks], rows)


def main(data_directory):
    system_names = list(SYSTEMS)
    print_equal_error_table(data_directory, [*system_names[:3], *system_names[-2:]])
    print_error_table(data_directory, system_names[:7])


if __name__ == "__main__":
    main(*sys.argv[1:])
