"""Probabilities, rare classes, weights, groups and masked labels, for every classifier."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skcolor as sc
from skcolor.ensemble._calibration import iter_splits


def make_svm():
    return make_pipeline(sc.ExponentialKernel(), sc.OneVsRestSVC())


def make_boosting():
    to_bags = FunctionTransformer(lambda rows: list(rows[:, None]))
    return make_pipeline(to_bags, sc.RegionBoostClassifier(20, learning_rate=0.3))


class ChannelDistances(sc.ExponentialKernel):
    def transform(self, X):
        return np.dstack([cdist(X, self.rows_, metric) for metric in ("euclidean", "cityblock")])

    def fit_transform(self, X, y=None):
        self.rows_ = X
        return self.transform(X)


def make_channel_selection():
    return make_pipeline(ChannelDistances(), sc.ChannelSelectionSVC())


every_classifier = pytest.mark.parametrize(
    "make_model", [make_svm, make_boosting, make_channel_selection]
)


def make_blobs(class_sizes, separation=2.0, n_features=4, seed=0):
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    noise = np.random.default_rng(seed).normal(size=(len(y), n_features))
    return noise + separation * np.eye(n_features)[y], y


def make_masked_target():
    X, y = make_blobs([15, 15, 15], separation=4)
    masked_target = np.eye(3, dtype=int)[y]
    masked_target[::4, :2] = -1
    return X, masked_target


@every_classifier
@pytest.mark.filterwarnings("ignore:ChannelSelectionSVC reduced")
@given(st.lists(st.integers(1, 12), min_size=2, max_size=4), st.booleans(), st.integers(0, 9))
def test_probabilities_agree_with_scores_and_predictions(make_model, sizes, is_multilabel, seed):
    X, y = make_blobs(sizes, seed=seed)
    model = make_model().fit(X, np.eye(len(sizes), dtype=int)[y] if is_multilabel else y)
    X, _ = make_blobs([5] * len(sizes), seed=100)
    probabilities, scores = model.predict_proba(X), model.decision_function(X)
    assert probabilities.shape == (len(X), len(sizes))
    if is_multilabel:
        np.testing.assert_array_equal(probabilities > 0.5, model.predict(X))
    else:
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    if scores.ndim == 1:
        assert (np.diff(probabilities[np.argsort(scores), 1]) >= 0).all()


@pytest.mark.parametrize(("class_prior", "prior_odds"), [("empirical", 1 / 3), ("auto", 1)])
def test_probabilities_approach_the_true_posterior(class_prior, prior_odds):
    X, y = make_blobs([600, 200], separation=1.2)
    model = sc.OneVsRestSVC(1, "linear", class_prior=class_prior).fit(X, y)
    expected = expit(1.2 * (X[:, 1] - X[:, 0]) + np.log(prior_odds))
    assert np.abs(model.predict_proba(X)[:, 1] - expected).mean() < 0.04


@every_classifier
@pytest.mark.parametrize("class_sizes", [[60, 10], [60, 60, 10]])
def test_rare_class_is_predicted_in_high_dimensions(make_model, class_sizes):
    X, y = make_blobs(class_sizes, separation=7, n_features=300)
    test_X, test_y = make_blobs([40] * len(class_sizes), separation=7, n_features=300, seed=1)
    model = make_model()
    if make_model is make_boosting:
        model[-1].set_params(scaling=None)
    assert recall_score(test_y, model.fit(X, y).predict(test_X), average=None).min() >= 0.7


def test_balanced_data_keeps_the_learners_scores():
    X, y = make_blobs([20, 20, 20])
    models = sc.OneVsRestSVC(kernel="linear"), sc.OneVsRestSVC(kernel="linear", cv=None)
    np.testing.assert_allclose(
        *(model.fit(X, y).decision_function(X) for model in models), atol=1e-9
    )


@every_classifier
def test_class_weight_shifts_predictions(make_model):
    X, y = make_blobs([190, 20], separation=1.2)
    test_X, test_y = make_blobs([100, 100], separation=1.2, seed=1)
    predictions = []
    for class_weight in {0: 30, 1: 1}, "balanced":
        model = make_model()
        model[-1].set_params(class_weight=class_weight)
        predictions.append(model.fit(X, y).predict(test_X))
    assert predictions[0].mean() < 0.15 < 0.3 < predictions[1].mean()
    assert balanced_accuracy_score(test_y, predictions[1]) > 0.55


def test_svm_zero_weight_equals_omission():
    X, y = make_blobs([25, 10])
    is_kept = np.arange(len(y)) % 5 > 0
    model = sc.OneVsRestSVC(kernel="linear")
    weighted = clone(model).fit(X, np.where(is_kept, y, 1 - y), is_kept)
    np.testing.assert_allclose(
        weighted.predict_proba(X), model.fit(X[is_kept], y[is_kept]).predict_proba(X), atol=1e-6
    )


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1), st.integers(2, 5))
def test_inner_folds_partition_whole_groups(samples, fold_count):
    classes, groups = np.array(samples).T
    splits = list(iter_splits(fold_count, classes, np.ones(len(samples)), groups))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(samples)))
    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in splits)


@every_classifier
def test_routed_groups_prevent_overconfidence(make_model):
    # The labels are noise, and each sample has three copies.
    X = np.tile(np.random.default_rng(0).normal(size=(40, 30)), (4, 1))
    y, groups = np.arange(160) % 2, np.arange(160) % 40
    model = make_model()
    with config_context(enable_metadata_routing=True):
        model[-1].set_fit_request(sample_weight=True)
        model.fit(X, y, groups=groups, sample_weight=np.ones(160))
    assert model[-1].probability_scale_ < 0.3 * make_model().fit(X, y)[-1].probability_scale_


def test_group_splitter_receives_groups():
    X, y = make_blobs([20, 10])
    model = sc.OneVsRestSVC(kernel="linear", cv=GroupKFold(3))
    assert model.fit(X, y, groups=np.arange(30) % 6).score(X, y) > 0.8


@every_classifier
def test_probability_scorers_and_soft_voting(make_model):
    X, y = make_blobs([15, 15, 15], separation=4)
    voting = VotingClassifier([("a", make_model()), ("b", make_svm())], voting="soft")
    results = cross_validate(voting, X, y, cv=3, scoring=["roc_auc_ovr", "neg_log_loss"])
    assert results["test_roc_auc_ovr"].min() > 0.9
    assert results["test_neg_log_loss"].mean() > -0.4


@every_classifier
@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba"])
def test_cross_val_predict_keeps_the_mask(make_model, method):
    X, y = make_masked_target()
    folds = KFold(3, shuffle=True, random_state=0)
    actual = cross_val_predict(make_model(), X, y, cv=folds, method=method)
    for train, test in folds.split(X):
        expected = getattr(make_model().fit(X[train], y[train]), method)(X[test])
        np.testing.assert_array_equal(actual[test], expected)


def test_score_ignores_masked_entries():
    X, y = make_masked_target()
    model = make_svm().fit(X, y)
    assert model.score(X, y) == 1
    y[1] = 1 - y[1]
    assert model.score(X, y) == pytest.approx(44 / 45)
    search = GridSearchCV(make_svm(), {"onevsrestsvc__C": [1, 10]}, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.5


def test_masked_column_is_binary_or_rejected():
    X, y = make_masked_target()
    is_kept = y[:, 0] >= 0
    model = sc.OneVsRestSVC(kernel="linear").fit(X, y[:, :1])
    assert model.classes_.tolist() == [0, 1]
    np.testing.assert_allclose(model.coef_, clone(model).fit(X[is_kept], y[is_kept, 0]).coef_)
    assert cross_val_score(model, X, y[:, :1], cv=3).mean() > 0.9
    with pytest.raises(ValueError, match=r"y\[:, None\].*y \+ 1"):
        model.fit(X, y[:, 0])
    with pytest.raises(ValueError, match="got 2"):
        model.fit(X, y + 1)


@pytest.mark.parametrize(
    "y",
    [
        ["a", "b", np.nan, "a"],
        ["a", "b", None, "a"],
        np.array([0, 1, np.nan, 0]),
        pd.Series(["a", "b", pd.NA, "a"], dtype="string"),
        [[0, 1], [1, 0], [0, None], [1, 1]],
    ],
)
def test_missing_label_names_the_sample(y):
    with pytest.raises(ValueError, match=r"missing label .* sample 2"):
        sc.OneVsRestSVC().fit(np.eye(4), y)
