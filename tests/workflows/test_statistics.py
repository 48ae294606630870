import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from skcolor import workflows
from skcolor.workflows import Evaluation

CLASSES = np.arange(3)


def make_evaluation(labels, scores, groups=None, fold_indices=None):
    fold_indices = np.zeros(len(labels), int) if fold_indices is None else fold_indices
    predictions = scores.argmax(axis=1) if labels.ndim == 1 else (scores > 0).astype(int)
    classes = np.arange(scores.shape[1])
    return Evaluation(None, classes, labels, predictions, scores, fold_indices, 0, groups)


def sample_labels(group_count, rng):
    """Return labels and groups. Groups have 1 to 5 images, and the classes are imbalanced."""
    groups = np.repeat(np.arange(group_count), rng.integers(1, 6, group_count))
    return rng.choice(CLASSES, group_count, p=[0.5, 0.3, 0.2])[groups], groups


def sample_scores(labels, groups, separation, rng):
    shared_noise = rng.normal(size=(groups.max() + 1, 3))[groups]
    return separation * np.eye(3)[labels] + shared_noise + 0.5 * rng.normal(size=(len(labels), 3))


def compute_reference_metrics(labels, scores):
    indicators, predictions = np.eye(3)[labels], scores.argmax(axis=1)
    return [
        metrics.accuracy_score(labels, predictions),
        metrics.balanced_accuracy_score(labels, predictions),
        metrics.average_precision_score(indicators, scores),
        metrics.roc_auc_score(indicators, scores),
        metrics.recall_score(labels, predictions, average=None)[1],
        metrics.precision_score(labels, predictions, average=None)[1],
        metrics.average_precision_score(labels == 1, scores[:, 1]),
    ]


def list_estimates(evaluation):
    class_estimates = evaluation.estimate_class_metrics()[1]
    return [*evaluation.estimate_metrics().values(), *class_estimates.values()]


def test_values_and_replicates_equal_scikit_learn():
    rng = np.random.default_rng(0)
    labels, groups = sample_labels(20, rng)
    scores = sample_scores(labels, groups, 1, rng).round()  # With ties.
    evaluation = make_evaluation(labels, scores, groups)
    values = [estimate.value for estimate in list_estimates(evaluation)]
    np.testing.assert_allclose(values, compute_reference_metrics(labels, scores))
    replicates = [statistic.replicates[7] for statistic in evaluation._statistics.overall.values()]
    expected = compute_reference_metrics(labels[groups != 7], scores[groups != 7])
    np.testing.assert_allclose(replicates, expected[:4])


def test_multilabel_values_equal_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, (50, 3))
    scores = labels + rng.normal(size=labels.shape) - 0.5
    expected = [
        metrics.accuracy_score(labels, scores > 0),
        np.mean([metrics.balanced_accuracy_score(*pair) for pair in zip(labels.T, scores.T > 0)]),
        metrics.average_precision_score(labels, scores),
        metrics.roc_auc_score(labels, scores),
    ]
    values = make_evaluation(labels, scores).compute_metrics().values()
    np.testing.assert_allclose(list(values), expected)


@pytest.mark.parametrize(("group_count", "separation"), [(30, 0), (40, 1.5), (100, 2.5)])
def test_interval_coverage(group_count, separation):
    rng = np.random.default_rng(0)
    labels, groups = sample_labels(20_000, rng)
    true_values = compute_reference_metrics(labels, sample_scores(labels, groups, separation, rng))
    is_covered = []
    for _ in range(300):
        labels, groups = sample_labels(group_count, rng)
        scores = sample_scores(labels, groups, separation, rng)
        estimates = list_estimates(make_evaluation(labels, scores, groups))
        is_covered.append([e.low <= value <= e.high for e, value in zip(estimates, true_values)])
    coverages = np.mean(is_covered, axis=0)
    assert coverages.min() >= 0.91 and 0.93 <= coverages.mean() <= 0.98


def test_cross_validated_interval_covers_chance_for_meaningless_labels():
    rng = np.random.default_rng(0)
    labels, folds = np.arange(60) % 2, np.arange(60) % 3
    is_covered = []
    for _ in range(400):
        features = rng.normal(size=(60, 10))
        signed_features = features * (2 * labels - 1)[:, None]
        weights = np.array([signed_features[folds != fold].sum(axis=0) for fold in range(3)])
        scores = np.outer((features * weights[folds]).sum(axis=1), [-1, 1])
        estimates = make_evaluation(labels, scores, None, folds).estimate_metrics()
        is_covered.append(estimates["accuracy"].low <= 0.5 <= estimates["accuracy"].high)
    assert 0.91 <= np.mean(is_covered) <= 0.98


def test_copies_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    labels, scores = np.tile(CLASSES, 10), rng.normal(size=(30, 3))
    groups = np.repeat(range(30), 4)
    copied = make_evaluation(labels[groups], scores[groups], groups)
    np.testing.assert_allclose(
        list_estimates(copied), list_estimates(make_evaluation(labels, scores))
    )


def test_perfect_accuracy_has_the_wilson_interval():
    labels = np.tile(CLASSES, 20)
    estimate = make_evaluation(labels, np.eye(3)[labels]).estimate_metrics()["accuracy"]
    expected = stats.binomtest(60, 60).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected), abs=0.005)


def test_chance_levels_are_the_means_over_all_rankings():
    labels = np.array([0, 0, 0, 1, 1])
    rankings = itertools.permutations([-2, -1, 0.5, 1, 2])
    estimates = [list_estimates(make_evaluation(labels, np.outer(r, [-1, 1]))) for r in rankings]
    values, _, _, chances = np.mean(estimates, axis=0).T
    np.testing.assert_allclose(values[1:], chances[1:])
    assert chances[0] == pytest.approx(0.6)  # Always predicting the largest class.


def test_absent_class_is_undefined_and_not_averaged():
    labels = np.array([0, 0, 2, 2])
    evaluation = make_evaluation(labels, np.eye(3)[labels])
    assert set(evaluation.compute_metrics().values()) == {1}
    assert np.isnan(list(evaluation.estimate_class_metrics()[1].values())).all()
    assert "undefined" in workflows.format_evaluations({"a": evaluation})


def test_single_group_gives_an_uninformative_interval():
    labels = np.tile(CLASSES, 20)
    evaluation = make_evaluation(labels, np.eye(3)[labels], np.zeros(60))
    assert all(estimate.low < 0.1 for estimate in list_estimates(evaluation))


@pytest.mark.parametrize(
    ("separations", "min_rate", "max_rate"),
    [((1, 1), 0.01, 0.08), ((1, 1, 1), 0, 0.05), ((1, 2.5), 0.9, 1)],
)
def test_comparison_rejection_rate(separations, min_rate, max_rate):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(200):
        labels, groups = sample_labels(80, rng)
        evaluations = {
            str(index): make_evaluation(labels, sample_scores(labels, groups, value, rng), groups)
            for index, value in enumerate(separations)
        }
        verdicts.append(workflows.compare_evaluations(evaluations).is_significant)
    assert min_rate <= np.mean(verdicts) <= max_rate


def test_comparison_requires_paired_evaluations():
    labels = np.tile(CLASSES, 4)
    first, second = (make_evaluation(y, np.eye(3)[y]) for y in (labels, labels[::-1]))
    assert "a is not distinguishable from b" in workflows.format_evaluations(
        {"a": first, "b": first}
    )
    with pytest.raises(ValueError, match="differ in their labels"):
        workflows.compare_evaluations({"a": first, "b": second})
