"""Reproduce figures 3 and 4 of the color paper and test its claims, from the color-emd cache."""

import functools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import load_voc_split, print_table
from sklearn.pipeline import make_pipeline
from voc_runs import SUBSET_STRIDES, get_cache_directory

import skcolor as sc
from skcolor.datasets import load_voc2007
from skcolor.metrics import voc_average_precision
from skcolor.plot import plot_average_precision
from skcolor.presets import make_color_emd_classifier

# A selection of channels is a tuple of detector indices and a tuple of descriptor indices, in the
# order of the preset's branches.
GRAY_DETECTOR, COLOR_DETECTOR, BOTH_DETECTORS = (0,), (1,), (0, 1)
SIFT_ONLY, ALL_DESCRIPTORS = (0,), (0, 1, 2, 3)
DETECTOR_SELECTIONS = {
    "Harris-Laplace": GRAY_DETECTOR,
    "ColorHarris-Laplace": COLOR_DETECTOR,
    "both": BOTH_DETECTORS,
}
DESCRIPTOR_SELECTIONS = {
    "SIFT": SIFT_ONLY,
    "OpponentSIFT": (1,),
    "WSIFT": (2,),
    "RGSIFT": (3,),
    "all four": ALL_DESCRIPTORS,
}
BOOTSTRAP_RESAMPLE_COUNT = 300


def compute_channel_distances(train_paths, test_paths, cache_directory):
    """Return each channel's distances to the training images, divided by their training mean.

    The shape is (n_train + n_test, n_train, n_detectors, n_descriptors).
    """
    model = make_color_emd_classifier(memory=cache_directory, n_jobs=-1)
    images = model[:2].fit_transform(np.concatenate([train_paths, test_paths]))
    train_count = len(train_paths)
    shape = len(images), train_count, len(BOTH_DETECTORS), len(ALL_DESCRIPTORS)
    distances = np.empty(shape, np.float32)
    for detector_index, (_, branch) in enumerate(model["kernel"].branches):
        for descriptor_index, (_, channel) in enumerate(
            branch["kernel"].branches[: len(ALL_DESCRIPTORS)]
        ):
            # PerImage looks a signature up in the cache before it runs the earlier stages.
            stages = branch["regions"], channel["descriptor"], channel["clusterer"]
            signatures = sc.PerImage(make_pipeline(*stages)).transform(images)
            kernel, output = channel["kernel"], distances[..., detector_index, descriptor_index]
            output[:train_count] = -np.log(kernel.fit_transform(signatures[:train_count]))
            output[train_count:] = -np.log(kernel.transform(signatures[train_count:]))
    return distances


def predict_test_scores(model, distances, train_labels):
    """Fit `model` on the training rows of `distances`, and return its scores on the other rows."""
    train_count = len(train_labels)
    model.fit(distances[:train_count], train_labels)
    return model.decision_function(distances[train_count:])


def print_channel_table(predict_selection, test_labels):
    rows = []
    for name, descriptor_indices in DESCRIPTOR_SELECTIONS.items():
        mean_precisions = [
            voc_average_precision(test_labels, predict_selection(indices, descriptor_indices))
            for indices in DETECTOR_SELECTIONS.values()
        ]
        rows.append([name, *mean_precisions])
    print_table(["descriptor", *DETECTOR_SELECTIONS], rows)


def make_comparisons(predict_selection, per_class_selection_scores):
    """Return the test scores of a candidate and of its baseline, for each claim."""
    sift_scores = predict_selection(BOTH_DETECTORS, SIFT_ONLY)
    gray_scores = predict_selection(GRAY_DETECTOR, ALL_DESCRIPTORS)
    color_scores = predict_selection(COLOR_DETECTOR, ALL_DESCRIPTORS)
    gray_sift_scores = predict_selection(GRAY_DETECTOR, SIFT_ONLY)
    combined_scores = predict_selection(BOTH_DETECTORS, ALL_DESCRIPTORS)
    comparisons = {}
    for name in "OpponentSIFT", "WSIFT", "RGSIFT":
        descriptor_scores = predict_selection(BOTH_DETECTORS, DESCRIPTOR_SELECTIONS[name])
        comparisons[f"{name} over SIFT, on both detectors"] = descriptor_scores, sift_scores
    return comparisons | {
        "the color detector over the gray one": (color_scores, gray_scores),
        "both detectors over the gray one": (combined_scores, gray_scores),
        "both detectors over the color one": (combined_scores, color_scores),
        "everything over Harris-Laplace + SIFT": (combined_scores, gray_sift_scores),
        "descriptors chosen by class over all four": (per_class_selection_scores, combined_scores),
    }


def print_comparison_table(comparisons, test_labels):
    """Print each relative gain in mAP, with a paired bootstrap interval over the test images."""
    test_count = len(test_labels)
    rng = np.random.default_rng(0)
    resamples = rng.integers(test_count, size=(BOOTSTRAP_RESAMPLE_COUNT, test_count))
    row_selections = [slice(None), *resamples]  # The first is the test set itself.
    # Several comparisons share a score array, which is evaluated only once.
    scores_by_id = {id(scores): scores for pair in comparisons.values() for scores in pair}
    precisions_by_id = {
        scores_id: np.array(
            [voc_average_precision(test_labels[rows], scores[rows]) for rows in row_selections]
        )
        for scores_id, scores in scores_by_id.items()
    }
    table_rows = []
    for name, (candidate_scores, baseline_scores) in comparisons.items():
        ratios = precisions_by_id[id(candidate_scores)] / precisions_by_id[id(baseline_scores)]
        gain, *resampled_gains = ratios - 1
        lower_bound, upper_bound = np.percentile(resampled_gains, [2.5, 97.5])
        table_rows.append([name, f"{gain:+.1%}", f"{lower_bound:+.1%} to {upper_bound:+.1%}"])
    print_table(["comparison", "gain in mAP", "95% interval"], table_rows)


def save_class_figure(predict_selection, test_labels, class_names, figure_path):
    scores_by_descriptor = {
        name: predict_selection(BOTH_DETECTORS, descriptor_indices)
        for name, descriptor_indices in DESCRIPTOR_SELECTIONS.items()
    }
    figure, ax = plt.subplots(figsize=(11, 4.2), layout="constrained")
    plot_average_precision(test_labels, scores_by_descriptor, class_names, ax=ax)
    figure.savefig(figure_path)


def main(voc_directory, work_directory, subset):
    train_paths, train_labels = load_voc_split(voc_directory, "trainval", SUBSET_STRIDES[subset])
    test_paths, test_labels = load_voc_split(voc_directory, "test", SUBSET_STRIDES[subset])
    cache_directory = get_cache_directory(work_directory, "color-emd", subset)
    distances = compute_channel_distances(train_paths, test_paths, cache_directory)

    @functools.cache
    def predict_selection(detector_indices, descriptor_indices):
        summed_distances = sum(
            distances[..., detector_index, descriptor_index]
            for detector_index in detector_indices
            for descriptor_index in descriptor_indices
        )
        model = make_pipeline(sc.EMDKernel("precomputed"), sc.OneVsRestSVC())
        return predict_test_scores(model, summed_distances, train_labels)

    print_channel_table(predict_selection, test_labels)

    descriptor_distances = distances.mean(axis=2)
    selector = sc.ChannelSelectionSVC(n_jobs=-1)
    per_class_selection_scores = predict_test_scores(selector, descriptor_distances, train_labels)
    comparisons = make_comparisons(predict_selection, per_class_selection_scores)
    print_comparison_table(comparisons, test_labels)

    class_names = load_voc2007(voc_directory).target_names
    figure_path = Path(work_directory, f"classes-{subset}.png")
    save_class_figure(predict_selection, test_labels, class_names, figure_path)
