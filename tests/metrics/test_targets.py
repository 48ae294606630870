"""Multiclass, masked and invalid targets of the ranking metrics and their scorers."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import label_binarize

from skcolor import OneVsRestSVC, metrics

CLASS_INDICES = np.tile([2, 0, 1], 10)
SCORES = np.eye(3)[CLASS_INDICES] + np.random.default_rng(0).normal(size=(30, 3))


@pytest.fixture(params=[metrics.voc_average_precision, metrics.roc_equal_error_rate])
def metric(request):
    return request.param


@pytest.fixture(params=[metrics.voc_average_precision_scorer, metrics.roc_equal_error_scorer])
def scorer(request):
    return request.param


@pytest.mark.parametrize("classes", [[0, 1, 2], [-5, 2, 10], [1.0, 2.0, 3.0], ["a", "b", "nan"]])
@pytest.mark.parametrize("convert", [list, np.array, lambda y: np.array(y, object)])
def test_multiclass_labels_match_indicators(metric, classes, convert):
    y = [classes[index] for index in CLASS_INDICES]
    expected = metric(label_binarize(y, classes=classes), SCORES, average=None)
    np.testing.assert_array_equal(metric(convert(y), SCORES, average=None), expected)
    assert metric(convert(y), SCORES, labels=convert(classes)) == pytest.approx(expected.mean())


def test_two_classes_are_both_evaluated(metric):
    y = CLASS_INDICES == 1
    expected = [metric(~y, SCORES[:, 0]), metric(y, SCORES[:, 1])]
    assert metric(y, SCORES[:, :2], average=None).tolist() == expected


def test_sparse_indicators_match_dense(metric):
    indicators = np.eye(3)[CLASS_INDICES]
    assert metric(sparse.csr_array(indicators), SCORES) == metric(indicators, SCORES)


def test_labels_identifies_absent_class(metric):
    y = np.where(CLASS_INDICES == 0, "a", "c")
    expected = [metric(y == "a", SCORES[:, 0]), np.nan, metric(y == "c", SCORES[:, 2])]
    labels = ["a", "b", "c"]
    np.testing.assert_array_equal(metric(y, SCORES, average=None, labels=labels), expected)
    assert metric(y, SCORES, labels=labels) == pytest.approx(np.nanmean(expected))


def test_labels_determines_whether_minus_one_is_ignored(metric):
    assert metric(CLASS_INDICES - 1, SCORES, labels=[-1, 0, 1]) == metric(CLASS_INDICES, SCORES)
    masked_target = np.r_[[-1] * 7, CLASS_INDICES[7:]]
    assert metric(masked_target, SCORES, labels=[0, 1, 2]) == metric(CLASS_INDICES[7:], SCORES[7:])


def test_difficult_mask_with_multiclass_labels():
    is_difficult = np.arange(30) < 7
    expected = metrics.voc_average_precision(CLASS_INDICES[7:], SCORES[7:])
    for mask in is_difficult, np.column_stack([is_difficult] * 3):
        assert metrics.voc_average_precision(CLASS_INDICES, SCORES, mask) == expected
    with pytest.raises(ValueError, match=r"difficult must have the shape.*got \(3,\)"):
        metrics.voc_average_precision(CLASS_INDICES, SCORES, [True, False, False])


@pytest.mark.parametrize(
    ("y_true", "score_shape", "labels", "message"),
    [
        ([0, 2, 2], (3, 3), None, "2 classes.*3 columns.*absent from y_true, pass labels="),
        ([0, 1, 2], (3, 2), None, "3 classes.*2 columns"),
        ([-1, 0, 1], (3, 3), None, "contains -1, which is ambiguous"),
        ([0, 1, 2], (3,), None, "y_score is 1-D, so the scored class is ambiguous"),
        (["a", "b", "a"], (3,), None, "y_score is 1-D, so the scored class is ambiguous"),
        ([0, 1, 1], (3, 1), None, "1 column, so the scored class is ambiguous"),
        ([0, 1, "a"], (3, 3), None, "y_true must contain only integers or only strings"),
        ([0.1, 0.5, np.inf], (3, 3), None, "y_true must contain only integers or only strings"),
        ([0, 1, 2], (4, 3), None, r"shape \(3,\), and y_score has shape \(4, 3\)"),
        ([[0], [1], [2]], (3, 3), None, r"class labels of shape \(n_samples,\)"),
        ([0, 1, 2], (3, 3), [2, 1, 0], "not sorted"),
        ([0, 1, 1], (3, 3), [0, 1, 1], "duplicates"),
        ([0, 1, 1], (3, 3), [0, 1], "one class per column"),
        ([0, 1, 1], (3, 3), [0, 1, None], "labels must contain only integers or only strings"),
        ([0, 1, 5], (3, 3), [0, 1, 2], "(?s)contains 5, which is not in labels.*sample 2"),
        ([0, 1, 2], (3, 3), ["0", "1", "2"], "contains 0, which is not in labels"),
        (np.eye(3), (3, 3), [0, 1, 2], "labels applies only to a 1-D y_true"),
    ],
)
def test_ambiguous_input_error_names_cause(metric, y_true, score_shape, labels, message):
    with pytest.raises(ValueError, match=message):
        metric(y_true, np.zeros(score_shape), labels=labels)


@pytest.mark.parametrize(
    ("y_true", "score_shape"),
    [
        (["a", "b", None, None], (4, 2)),
        (["a", "b", np.nan, "a"], (4, 3)),
        ([0, 1, np.nan, 2], (4, 3)),
        ([0, 1, None, 1], (4,)),
        ([[0, 1], [1, 0], [1, np.nan], [0, 1]], (4, 2)),
    ],
)
def test_missing_label_error_names_sample_index(metric, y_true, score_shape):
    with pytest.raises(ValueError, match=r"missing label.*index 2\.") as error:
        metric(y_true, np.zeros(score_shape))
    assert "sample 2" in error.value.__notes__[0]


@pytest.mark.parametrize("dtype", ["string", "category", "Int64"])
def test_pandas_labels(metric, dtype):
    pandas = pytest.importorskip("pandas")
    y = pandas.Series(CLASS_INDICES, index=range(100, 130)).astype(dtype)
    assert metric(y, SCORES) == metric(CLASS_INDICES, SCORES)
    y.iloc[4] = None
    with pytest.raises(ValueError, match=r"missing label.*index 4\."):
        metric(y, SCORES)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), GaussianNB(), OneVsRestSVC(kernel="linear")]
)
def test_scorer_ignores_masked_samples_in_single_column(scorer, classifier, shape):
    y = (CLASS_INDICES == 1).astype(int)
    classifier.fit(SCORES, y)
    # Mask highly ranked samples, which would lower the score if they counted as negatives.
    is_masked = SCORES[:, 1] > np.percentile(SCORES[:, 1], 80)
    masked_target = np.where(is_masked, -1, y).reshape(shape)
    expected = scorer(classifier, SCORES[~is_masked], y[~is_masked])
    assert scorer(classifier, SCORES, masked_target) == expected
    assert scorer(classifier, SCORES, np.maximum(masked_target, 0)) != expected


@pytest.mark.parametrize("classes", [[-1, 1], [-1, 0, 1]])
def test_scorer_treats_fitted_minus_one_as_class(scorer, classes):
    class_indices = CLASS_INDICES % len(classes)
    y = np.array(classes)[class_indices]
    expected = scorer(GaussianNB().fit(SCORES, class_indices), SCORES, class_indices)
    assert scorer(GaussianNB().fit(SCORES, y), SCORES, y) == expected


def test_scorer_rejects_missing_label_and_column_without_negatives(scorer):
    classifier = GaussianNB().fit(SCORES, (CLASS_INDICES == 1).astype(int))
    with pytest.raises(ValueError, match=r"y has a missing label.*index 1\."):
        scorer(classifier, SCORES[:3], [0, np.nan, 1])
    with pytest.raises(ValueError, match="Use 0 for 'absent'"):
        scorer(classifier, SCORES[:3], [1, -1, 1])
