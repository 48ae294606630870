"""Rare-class accuracy, calibration error and cost of the calibration, on Fisher vectors.

python benchmarks/calibration.py DATA_DIRECTORY WORK_DIRECTORY
"""

import sys
import time
from pathlib import Path

import numpy as np
from common import disable_cache, print_table
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import TunedThresholdClassifierCV

import skcolor as sc
from skcolor.datasets import load_image_folder
from skcolor.presets import make_fisher_classifier

# The images per class, and how many of them train the common class of a pair.
CLASS_SIZES = {"ucmerced": (100, 60), "caltech101": (40, 24), "breakhis400": (200, 60)}
PAIR_COUNT = 10
BIN_COUNT = 15


def load_gram_matrix(data_directory, work_directory, name):
    """Return the Gram matrix, the labels, and the CPU seconds of one image's features.

    The codebook is fitted once, on 100 of the images, without their labels.
    """
    if not (path := Path(work_directory, f"gram-{name}.npz")).exists():
        data, generator = load_image_folder(Path(data_directory, name)), np.random.default_rng(0)
        class_indices = (np.flatnonzero(data.target == label) for label in np.unique(data.target))
        size = CLASS_SIZES[name][0]
        indices = np.concatenate([generator.permutation(item)[:size] for item in class_indices])
        extractor = make_fisher_classifier()[:-1]
        extractor.fit(generator.permutation(data.images[indices])[:100])
        start = time.process_time()
        rows = extractor.transform(data.images[indices])
        seconds = (time.process_time() - start) / len(rows)
        np.savez(path, gram=rows @ rows.T, y=data.target[indices], seconds=seconds)
    saved = np.load(path)
    return saved["gram"].astype(float), saved["y"], float(saved["seconds"])


def score_pair(gram, y, common_size, generator):
    """Return balanced accuracies at 6:1, for a random class and the class most similar to it."""
    common_label = generator.choice(np.unique(y))
    mean_similarities = np.bincount(y, gram[y == common_label].mean(axis=0)) / np.bincount(y)
    mean_similarities[common_label] = -np.inf
    rare_label = mean_similarities.argmax()
    common, rare = (
        generator.permutation(np.flatnonzero(y == label)) for label in (common_label, rare_label)
    )
    train = np.concatenate([common[:common_size], rare[: common_size // 6]])
    test = np.concatenate([common[common_size:], rare[common_size // 6 :]])
    # TunedThresholdClassifierCV does not split a kernel, so factor it into equivalent rows.
    eigenvalues, eigenvectors = np.linalg.eigh(gram[np.ix_(train, train)])
    rows = gram[:, train] @ eigenvectors / np.sqrt(eigenvalues.clip(1e-9))
    uncalibrated = sc.OneVsRestSVC(kernel="linear", cv=None)
    tuned = TunedThresholdClassifierCV(uncalibrated, cv=min(5, common_size // 6))
    is_rare = y == rare_label
    models = uncalibrated, sc.OneVsRestSVC(kernel="linear"), tuned
    predictions = [model.fit(rows[train], is_rare[train]).predict(rows[test]) for model in models]
    return [balanced_accuracy_score(is_rare[test], predicted) for predicted in predictions]


def compute_calibration_error(probabilities, y):
    confidences, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    bins = np.minimum(confidences * BIN_COUNT, BIN_COUNT - 1).astype(int)
    return np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(y)


def score_balanced(gram, y, image_seconds, train_size):
    """Return both accuracies, the calibration error, and the ratio of the whole fits' times."""
    ranks = np.arange(len(y)) - np.searchsorted(y, y)
    train, test = np.flatnonzero(ranks < train_size), np.flatnonzero(ranks >= train_size)
    accuracies, seconds = [], []
    for model in sc.OneVsRestSVC(cv=None), sc.OneVsRestSVC():
        start = time.process_time()
        model.fit(gram[np.ix_(train, train)], y[train])
        seconds.append(time.process_time() - start + image_seconds * len(train))
        accuracies.append(model.score(gram[np.ix_(test, train)], y[test]))
    error = compute_calibration_error(model.predict_proba(gram[np.ix_(test, train)]), y[test])
    return [*accuracies, error, seconds[1] / seconds[0]]


def main(data_directory, work_directory):
    disable_cache()
    Path(work_directory).mkdir(exist_ok=True)
    pair_rows, balanced_rows = [], []
    for name, (_, common_size) in CLASS_SIZES.items():
        gram, y, image_seconds = load_gram_matrix(data_directory, work_directory, name)
        generator = np.random.default_rng(1)
        scores = [score_pair(gram, y, common_size, generator) for _ in range(PAIR_COUNT)]
        pair_rows.append([name, *np.mean(scores, axis=0)])
        for train_size in {"ucmerced": (10, 50), "caltech101": (10, 30)}.get(name, ()):
            balanced_rows.append(
                [name, train_size, *score_balanced(gram, y, image_seconds, train_size)]
            )
    print_table(["6:1 pairs", "`cv=None`", "default", "tuned threshold"], pair_rows)
    header = ["set", "images per class", "accuracy, `cv=None`", "accuracy", "ECE", "fit time"]
    print_table(header, balanced_rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
