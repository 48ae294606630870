import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from skcolor import Keypoints, OneVsRestSVC, metrics


@given(st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 9)), max_size=40))
def test_average_precision_matches_reference(pairs):
    labels, scores = np.transpose([*pairs, (1, 4), (0, 5)])
    included_labels, included_scores = labels[labels >= 0], scores[labels >= 0]
    retrieved_sets = [
        included_labels[included_scores >= threshold] for threshold in set(included_scores)
    ]

    def interpolate_precision(recall_decile):
        return max(
            retrieved.mean()
            for retrieved in retrieved_sets
            if 10 * retrieved.sum() >= recall_decile * included_labels.sum()
        )

    expected = np.mean([interpolate_precision(recall_decile) for recall_decile in range(11)])
    assert metrics.voc_average_precision(labels, scores) == pytest.approx(expected)
    assert metrics.voc_average_precision(labels > 0, scores, labels < 0) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "expected"), [([1, 2, 3, 4], 0), ([4, 3, 2, 1], 1), ([1, 1, 1, 1], 0.5)]
)
def test_equal_error_rate_known_values(scores, expected):
    assert metrics.roc_equal_error_rate([0, 0, 1, 1], scores) == expected


def test_ranking_metrics_reject_invalid_indicators():
    with pytest.raises(ValueError, match="undefined"):
        metrics.roc_equal_error_rate([1, 1], [0, 1])
    with pytest.raises(ValueError, match="Use 0 for 'absent'"):
        metrics.voc_average_precision([1, -1], [1, 0])


@pytest.mark.parametrize(
    "scorer", [metrics.voc_average_precision_scorer, metrics.roc_equal_error_scorer]
)
def test_scorers_accept_binary_multiclass_and_multilabel_targets(scorer):
    class_indices = np.arange(36) % 3
    X = np.eye(3)[class_indices]
    masked_target = X.astype(int)
    masked_target[::5, 0] = -1
    cases = [
        (LogisticRegression(), np.array(["a", "b", "c"])[class_indices]),
        (LogisticRegression(), np.where(class_indices, "no", "yes")),
        (RandomForestClassifier(5, random_state=0), X.astype(int)),
        (OneVsRestSVC(kernel="linear"), masked_target),
    ]
    for classifier, y in cases:
        assert cross_val_score(classifier, X, y, scoring=scorer, cv=2).tolist() == [1, 1]


def make_keypoints(xy, scale, **fields):
    return Keypoints(np.zeros((200, 200)), xy, scale, **fields)


def test_repeatability_overlap_threshold():
    def score_circle(x, scale):
        first, second = make_keypoints([[50, 50]], 2), make_keypoints([[x, 50]], scale)
        return metrics.repeatability(first, second, np.eye(3))

    # Circles of radius 30 have an error of 0.4 at a distance of 11.9, or a radius ratio of 1.29.
    assert [score_circle(50 + offset, 2) for offset in (11.6, 12.2)] == [1, 0]
    assert [score_circle(50, 2 * ratio) for ratio in (1.28, 1.3)] == [1, 0]


def test_repeatability_projects_region_shapes():
    homography = np.diag([2, 0.5, 1])
    first = make_keypoints([[50, 50]], 2)
    ellipse = make_keypoints([[100, 25]], 2, shape=[homography[:2, :2]])
    assert metrics.repeatability(first, ellipse, homography) == 1
    assert metrics.repeatability(first, make_keypoints([[100, 25]], 2), homography) == 0


def test_repeatability_matches_covisible_regions_one_to_one():
    # Two regions of `first` overlap one of `second`. Each last region is outside the other image.
    first = make_keypoints([[50, 50], [51, 50], [190, 20]], 2)
    second = make_keypoints([[70, 50], [150, 150], [5, 5]], 2)
    assert metrics.repeatability(first, second, [[1, 0, 20], [0, 1, 0], [0, 0, 1]]) == 0.5


def test_repeatability_overlap_error_matches_rasterization():
    first = make_keypoints([[100, 100]], 10, shape=[[[1.25, 0.3], [0, 0.8]]])  # Radius 30.
    second = make_keypoints([[106, 96]], 11, shape=[[[1, -0.2], [0.1, 1]]])
    grid = np.mgrid[40:160:0.25, 40:160:0.25].reshape(2, -1)
    first_mask, second_mask = (
        np.hypot(*np.linalg.solve(keypoints.ellipses()[0], grid - keypoints.xy.T)) <= 1
        for keypoints in (first, second)
    )
    error = 1 - (first_mask & second_mask).sum() / (first_mask | second_mask).sum()
    assert metrics.repeatability(first, second, np.eye(3), max_error=error + 0.005) == 1
    assert metrics.repeatability(first, second, np.eye(3), max_error=error - 0.005) == 0
