"""Coverage of the 95% intervals, when a linear classifier is really fitted in each fold.

The images are Gaussian feature vectors in groups, and the classifier is the nearest centroid. The
true value is that of the folds' models on 2,000 new groups each.
"""

import argparse

import numpy as np
from common import print_table
from sklearn.metrics import average_precision_score, roc_auc_score

from skcolor.workflows import Evaluation

CLASSES = np.arange(2)
FEATURE_COUNT, FOLD_COUNT, TRUTH_GROUP_COUNT = 10, 3, 2000
GROUP_CORRELATION = 0.7


def sample_groups(group_count, group_size, separation, rng):
    """Return features, labels and groups. A group is of class 1 with probability 1/3."""
    groups = np.repeat(np.arange(group_count), group_size)
    labels = (groups < max(rng.binomial(group_count, 1 / 3), FOLD_COUNT)).astype(int)
    shared_noise = rng.normal(size=(group_count, FEATURE_COUNT))[groups]
    own_noise = rng.normal(size=shared_noise.shape)
    features = GROUP_CORRELATION**0.5 * shared_noise + (1 - GROUP_CORRELATION) ** 0.5 * own_noise
    features[:, 0] += separation * labels
    return features, labels, groups


def compute_scores(train_features, train_labels, features):
    first, second = (train_features[train_labels == label].mean(axis=0) for label in CLASSES)
    return (features - (first + second) / 2) @ (second - first) / np.linalg.norm(second - first)


def run_trial(group_count, group_size, separation, is_cross_validated, rng):
    """Return whether each interval contains its true value."""
    features, labels, groups = sample_groups(group_count, group_size, separation, rng)
    new_features, new_labels, _ = sample_groups(TRUTH_GROUP_COUNT, 1, separation, rng)
    folds = groups % FOLD_COUNT * is_cross_validated
    scores, new_scores = np.empty(len(labels)), []
    for fold in np.unique(folds):
        training_set = features[folds != fold], labels[folds != fold]
        if not is_cross_validated:
            training_set = sample_groups(group_count, group_size, separation, rng)[:2]
        scores[folds == fold] = compute_scores(*training_set, features[folds == fold])
        new_scores.append(compute_scores(*training_set, new_features))
    new_labels, new_scores = np.tile(new_labels, len(new_scores)), np.concatenate(new_scores)
    is_correct = (new_scores > 0) == new_labels
    recalls = [is_correct[new_labels == label].mean() for label in CLASSES]
    precisions = [
        average_precision_score(new_labels == label, sign * new_scores)
        for label, sign in zip(CLASSES, (-1, 1))
    ]
    true_values = [
        is_correct.mean(),
        np.mean(recalls),
        np.mean(precisions),
        roc_auc_score(new_labels, new_scores),
        recalls[1],
        is_correct[new_scores > 0].mean(),
    ]
    predictions, columns = (scores > 0).astype(int), np.outer(scores, [-1, 1])
    evaluation = Evaluation(None, CLASSES, labels, predictions, columns, folds, 0, groups)
    estimates = [
        *evaluation.estimate_metrics().values(),
        *evaluation.estimate_class_metrics()[1].values(),
    ]
    return [
        estimate.low <= value <= estimate.high for estimate, value in zip(estimates, true_values)
    ]


def iter_rows(trial_count):
    rng = np.random.default_rng(0)
    for protocol in "test split", "3 folds":
        for group_count, group_size in (18, 5), (90, 2):
            for separation in 0, 1.5, 3.5:
                arguments = group_count, group_size, separation, protocol == "3 folds", rng
                coverages = np.mean([run_trial(*arguments) for _ in range(trial_count)], axis=0)
                sizes = f"{group_count} of {group_size}"
                yield [protocol, sizes, str(separation), *(f"{value:.1%}" for value in coverages)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    metric_names = ["accuracy", "balanced", "mAP", "ROC AUC", "recall", "precision"]
    header = ["protocol", "groups", "separation", *metric_names]
    print_table(header, iter_rows(parser.parse_args().trials))
