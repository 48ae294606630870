import numpy as np
import pytest
import sklearn
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor import workflows
from tests.helpers import make_noise_image

LABELS, GROUPS = np.repeat(["a", "b"], 18), np.repeat(range(12), 3)


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_folds_keep_groups_together(is_multilabel):
    labels = np.column_stack([GROUPS % 2, GROUPS % 3 > 0, GROUPS < 3]) if is_multilabel else LABELS
    folds = workflows.make_folds(labels, groups=GROUPS)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(36))
    assert not any(set(GROUPS[train]) & set(GROUPS[test]) for train, test in folds)


def test_fold_count_is_limited_by_groups():
    with pytest.raises(ValueError, match="18 images, but only 6 groups"):
        workflows.make_folds(LABELS, n_folds=7, groups=GROUPS)


def test_fixed_split_excludes_training_images_of_test_groups():
    split = ["train", "train", "train", "test"]
    with pytest.warns(UserWarning, match="1 training images are excluded"):
        ((train, test),) = workflows.make_folds(list("abbb"), split, groups=[0, 1, 2, 1])
    assert (train.tolist(), test.tolist()) == ([0, 2], [3])
    with pytest.raises(ValueError, match="Every training image"):
        workflows.make_folds(list("abbb"), split, groups=[0] * 4)


def test_evaluation_rejects_folds_that_split_a_group():
    with pytest.raises(ValueError, match="same groups to make_folds"):
        workflows.evaluate_classifier(
            None, [""] * 36, LABELS, workflows.make_folds(LABELS), groups=GROUPS
        )


class GroupRecorder(DummyClassifier):
    __metadata_request__fit = {"groups": True}

    def fit(self, X, y, groups=None):
        self.groups_ = groups
        return super().fit(X, y)


@pytest.mark.parametrize("has_routing", [False, True])
@pytest.mark.parametrize("cv", [None, 2, GroupKFold(2)])
def test_fit_classifier_passes_groups(has_routing, cv):
    model = make_pipeline("passthrough", make_pipeline(GroupRecorder()))
    with sklearn.config_context(enable_metadata_routing=has_routing):
        model = model if cv is None else GridSearchCV(model, {}, cv=cv, scoring="accuracy")
        fitted = workflows.fit_classifier(model, np.zeros((36, 1)), LABELS, groups=GROUPS)
    assert np.array_equal(getattr(fitted, "best_estimator_", fitted)[-1][-1].groups_, GROUPS)


def test_regions_of_one_image_are_grouped_without_conflict():
    boxes = (0, 0, 9, 9), (9, 9, 30, 30), (9, 9, 30, 30)
    images = [sc.MaskedImage(make_noise_image(32, 32), box=box) for box in boxes]
    grouping = workflows.group_images(images, ["a", "b", "c"])
    assert (grouping.groups.tolist(), grouping.conflicts) == ([0, 0, 0], [[1, 2]])
