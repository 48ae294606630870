import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import chisquare
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import skcolor as sc
from skcolor.ensemble import _adaboost


def make_descriptor_bags(labels, seed=0):
    """Return noise descriptors, of which only region 2 depends on the class."""
    generator = np.random.default_rng(seed)
    images = generator.normal(size=(len(labels), 6, 3))
    images[:, 2] = 5 * np.eye(3)[labels] + 0.1 * images[:, 2]
    return list(images)


@given(st.integers(0, 1000), st.booleans())
def test_boosting_round_matches_brute_force(seed, with_ties):
    generator = np.random.default_rng(seed)
    images = [
        generator.normal(size=(generator.integers(1, 4), 2)).round(0 if with_ties else 3)
        for _ in range(25)
    ]
    signs, weights = np.resize([1, -1], 25), generator.random(25)
    model = sc.RegionBoostClassifier(4, scaling=None, cv=None).fit(images, signs, weights)
    distances = np.array([cdist(image, np.vstack(images)).min(axis=0) for image in images])
    thresholds = np.append(distances, np.inf)[:, None, None] - 1e-9
    previous = 0
    for scores in model.staged_decision_function(images):
        weights = weights / weights.sum()
        error = (weights @ ((distances < thresholds) != (signs > 0)[:, None])).min()
        votes, previous = scores - previous, scores
        assert weights[votes * signs < 0].sum() == pytest.approx(error)
        np.testing.assert_allclose(np.abs(votes), 0.5 * np.log((1 - error) / error))
        weights = weights * np.exp(-votes * signs)
    np.testing.assert_array_equal(scores, model.decision_function(images))


def test_boosting_subsample_draws_prototypes_uniformly():
    images = list(np.random.default_rng(0).random((10, 1, 2)))
    model = sc.RegionBoostClassifier(2000, subsample=0.1, cv=None).fit(images, np.arange(10) % 2)
    draw_counts = np.bincount(model.rule_prototypes_[0])  # Each round has one candidate.
    assert len(draw_counts) == 10
    assert chisquare(draw_counts).pvalue > 0.001


@pytest.mark.parametrize("subsample", [0.3, 0.99, 1.0])
def test_boosting_is_independent_of_rounds_per_call(subsample, monkeypatch):
    labels = np.arange(12) % 2
    images = make_descriptor_bags(labels)
    model = sc.RegionBoostClassifier(30, subsample=subsample, cv=None)
    expected = model.fit(images, labels).decision_function(images)
    monkeypatch.setattr(_adaboost, "_DISTANCES_PER_CALL", 1)
    np.testing.assert_array_equal(model.fit(images, labels).decision_function(images), expected)


@pytest.mark.parametrize("subsample", [0.9, 1.0])
def test_boosting_uses_each_perfect_rule_once(subsample):
    images = [[[0.0]], [[0.1]], [[0.2]], [[0.3]], [[5.0]]]
    model = sc.RegionBoostClassifier(20, subsample=subsample, scaling=None, cv=None)
    model.fit(images, [1, 1, 1, 1, 0])
    sources = model.prototypes_[""].sources[model.rule_prototypes_[0], 0]
    assert sorted(sources[:4]) == [0, 1, 2, 3]
    assert set(sources[4:]) == {4}


def test_boosting_threshold_is_midpoint():
    model = sc.RegionBoostClassifier(1, scaling=None).fit([[[0.0]], [[1.0]], [[5.0]]], [1, 1, 0])
    assert model.thresholds_.tolist() == [[3.0]]


@pytest.mark.parametrize("target_type", ["binary", "strings", "multilabel"])
def test_boosting_supports_target_type(target_type):
    labels = np.arange(30) % (2 if target_type == "binary" else 3)
    y = {
        "binary": labels,
        "strings": np.array(["a", "b", "c"])[labels],
        "multilabel": np.eye(3, dtype=int)[labels],
    }[target_type]
    model, test_bags = (
        sc.RegionBoostClassifier(10).fit(make_descriptor_bags(labels), y),
        make_descriptor_bags(labels, seed=1),
    )
    np.testing.assert_array_equal(model.predict(test_bags), y)
    probabilities = model.predict_proba(test_bags)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), labels)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-3)
    assert len(model.prototypes_[""]) <= 30
    fired = model.fired_regions(test_bags)[1]
    assert set(fired["region"]) == {2}
    assert set(fired["problem"]) == {0 if target_type == "binary" else 1}


def test_boosting_zero_weight_equals_omission():
    labels = np.arange(20) % 2
    images = make_descriptor_bags(labels)
    weighted = sc.RegionBoostClassifier(5).fit(
        images, np.r_[1 - labels[:4], labels[4:]], np.arange(20) >= 4
    )
    absent = sc.RegionBoostClassifier(5).fit(images[4:], labels[4:])
    np.testing.assert_array_equal(
        weighted.decision_function(images), absent.decision_function(images)
    )
    np.testing.assert_array_equal(
        weighted.prototypes_[""].sources, absent.prototypes_[""].sources + np.array([4, 0])
    )


def test_boosting_selects_informative_descriptor_set():
    labels = np.arange(20) % 2
    noise = np.random.default_rng(0).random((20, 4, 9))
    images = [
        sc.DescriptorSets({"noise": a, "signal": b})
        for a, b in zip(noise, make_descriptor_bags(labels))
    ]
    model = sc.RegionBoostClassifier(5).fit(images, labels)
    assert [len(prototypes) for prototypes in model.prototypes_.values()] == [0, 5]
    assert set(model.fired_regions(images)[1]["set"]) == {"signal"}
    with pytest.raises(ValueError, match=r"(?s)descriptor sets.*sample 0"):
        model.predict(make_descriptor_bags(labels))


def test_svm_ignores_masked_entries_per_label():
    generator = np.random.default_rng(0)
    rows, y = generator.normal(size=(40, 5)), generator.integers(-1, 2, (40, 3))
    linear = sc.OneVsRestSVC(kernel="linear", cv=None).fit(rows, y).decision_function(rows)
    np.testing.assert_allclose(
        sc.OneVsRestSVC(cv=None).fit(rows @ rows.T, y).decision_function(rows @ rows.T),
        linear,
        atol=1e-8,
    )
    for scores, labels in zip(linear.T, y.T):
        expected = (
            SVC(kernel="linear", C=10)
            .fit(rows[labels >= 0], labels[labels >= 0])
            .decision_function(rows)
        )
        np.testing.assert_allclose(scores, expected, atol=0.02)


def test_channel_selection_is_per_class():
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=(240, 2))
    features = np.column_stack(
        [y + 0.7 * generator.normal(size=y.shape), generator.normal(size=240)]
    )
    stack = np.abs(features[:, None] - features)
    model = sc.ChannelSelectionSVC(C=1).fit(stack, y)
    assert (np.diag(model.weights_) >= 0.5).all()
    assert cross_val_score(sc.ChannelSelectionSVC(C=1), stack, y[:, 0], cv=3).mean() > 0.65
