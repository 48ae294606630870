import csv
import os
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import skcolor as sc
from skcolor import workflows
from skcolor.workflows import Evaluation, Predictions
from tests.helpers import make_noise_image

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "io" / "fixtures"
IMAGES = [make_noise_image(32, 32, seed) for seed in range(36)]
TARGETS = {
    "binary": np.tile([-1, 1], 18),
    "multiclass": np.tile(["a", "b", "c", "d"], 9),
    "multilabel": np.random.default_rng(0).integers(0, 2, (36, 3)),
}


def make_classifier(final_step):
    stages = sc.DenseSampler(), sc.ColorMoments(), sc.FisherVector(2, pca=4)
    return make_pipeline(*stages, "passthrough", make_pipeline(StandardScaler(), final_step))


def parse_table(predictions):
    return list(csv.DictReader(StringIO(workflows.format_predictions(predictions), newline="")))


@pytest.mark.parametrize(
    ("final_step", "target_type"),
    [
        *((sc.OneVsRestSVC(kernel="linear"), target_type) for target_type in TARGETS),
        *((KNeighborsClassifier(3), target_type) for target_type in TARGETS),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9), "binary"),
        (SVC(decision_function_shape="ovo"), "multiclass"),
        (OneVsRestClassifier(SVC()), "multilabel"),
    ],
)
def test_table_labels_equal_predict(final_step, target_type):
    model = make_classifier(final_step).fit(IMAGES[:20], TARGETS[target_type][:20])
    expected = [
        ";".join(map(str, np.flatnonzero(label))) if np.ndim(label) else str(label)
        for label in model.predict(IMAGES)
    ]
    rows = parse_table(workflows.predict_images(model, IMAGES))
    assert [row["label"] for row in rows] == expected
    assert len(rows[0]) == 2 + {"binary": 2, "multiclass": 4, "multilabel": 3}[target_type]


@pytest.mark.parametrize("model_type", ["search", "boosting", "calibration"])
def test_predict_images_computes_features_once(model_type, call_counts, defer_all):
    svc = make_classifier(SVC())
    model = {
        "search": GridSearchCV(svc, {"pipeline__svc__C": [1]}, cv=2),
        "boosting": make_pipeline(sc.DenseSampler(), sc.SIFT(), sc.RegionBoostClassifier(3)),
        "calibration": CalibratedClassifierCV(svc, cv=2, ensemble=False),
    }[model_type].fit(np.array(IMAGES[:20]), TARGETS["binary"][:20])
    if model_type != "calibration":  # Only the cache can share work inside another wrapper.
        sc.set_config(cache_max_bytes=0)
    call_counts.clear()
    predictions = workflows.predict_images(model, IMAGES[20:])
    assert call_counts["descriptions"] == 16
    assert predictions.labels == model.predict(IMAGES[20:]).tolist()


class SizeCheck(sc.base.Stage):
    def transform_sample(self, sample):
        if len(sc.read_image(sample)) != 32:
            raise ValueError("unexpected height")
        return sample


def test_predict_images_isolates_failures(monkeypatch):
    monkeypatch.setattr("skcolor.workflows._prediction._BATCH_SIZE", 5)
    model = make_pipeline(SizeCheck(), make_classifier(SVC())).fit(IMAGES, TARGETS["multiclass"])
    images = [*IMAGES[:6], "missing.png", make_noise_image(40, 40), *IMAGES[6:9]]
    predictions = workflows.predict_images(model, images)
    assert list(predictions.errors) == [6, 7]
    assert predictions.errors[7] == "unexpected height"
    assert predictions.labels[6:8] == [None, None] and np.isnan(predictions.scores[6:8]).all()
    expected = model.decision_function(IMAGES[:9])
    np.testing.assert_allclose(np.delete(predictions.scores, [6, 7], axis=0), expected)


def test_predict_images_rejects_a_regressor():
    with pytest.raises(ValueError, match=r"fitted classifier.*Ridge"):
        workflows.predict_images(make_classifier(Ridge()).fit(IMAGES, range(36)), IMAGES)


@pytest.mark.parametrize(
    ("text", "is_formula"),
    [
        *((text, False) for text in ["-1", "+1", "-0.5", "-1e3", "", 'a,"b"\r\nc', "é"]),
        *((text, True) for text in ["=1+1", "-1+2", "+A1", "@a", " =1", "\tx", "-", "＝1"]),
    ],
)
def test_table_escapes_only_formulas(text, is_formula):
    scores = np.zeros((2, 1))
    predictions = Predictions([text] * 2, np.array([text]), [text, None], scores, {1: text})
    row, failed_row = parse_table(predictions)
    assert row["image"] == row["label"] == failed_row["error"] == "'" * is_formula + text


@pytest.mark.parametrize(
    ("output_type", "content"),
    [
        ("model", (FIXTURE_DIRECTORY / "0.1-fisher.model").read_bytes()),
        ("predictions", b'\xef\xbb\xbf"image","label","score a","score ""b"""\n"1.png","a",1,0\n'),
        ("predictions", b'"image","label","score caf\xe9","score b"\r\n'),
        ("descriptors", b"1.0\n0\n"),
        (
            "report",
            b'<!doctype html><html lang="en"><meta charset="utf-8">\n<meta name="viewport" '
            b'content="width=device-width, initial-scale=1">\n<title>skcolor: photos</title>',
        ),
        ("model", b""),
    ],
    ids=["model", "csv_file", "csv_stdout", "regions", "report", "empty"],
)
def test_outputs_of_the_first_release_may_be_replaced(tmp_path, output_type, content):
    (tmp_path / "output").write_bytes(content)
    workflows.check_output_path(tmp_path / "output", output_type)


def test_table_with_an_added_column_is_protected(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a.csv").write_text('"image","label","score a","score b","reviewed"\n')
    with pytest.raises(FileExistsError, match=r"a\.csv"):
        workflows.check_output_path("~/a.csv", "predictions")
    workflows.check_output_path(os.devnull, "predictions")


def test_evaluate_classifier_equals_cross_val_predict():
    model, labels = make_classifier(SVC()), TARGETS["multiclass"]
    folds = workflows.make_folds(labels)
    evaluation = workflows.evaluate_classifier(model, IMAGES, labels, folds)
    splitter = StratifiedKFold(3, shuffle=True, random_state=0)
    expected = cross_val_predict(model, IMAGES, labels, cv=splitter)
    order = np.concatenate([test_indices for _, test_indices in folds])
    assert evaluation.predicted_labels.tolist() == expected[order].tolist()
    assert evaluation.compute_metrics()["accuracy"] == np.mean(expected == labels)


def test_folds_exclude_the_held_out_split():
    labels, split = np.tile(["a", "b"], 5), np.repeat(["val", "train"], [4, 6])
    ((train_indices, test_indices),) = workflows.make_folds(labels, split)
    assert (train_indices.tolist(), test_indices.tolist()) == ([4, 5, 6, 7, 8, 9], [0, 1, 2, 3])
    for fold in workflows.make_folds(labels, split, n_folds=3):
        assert sorted(np.concatenate(fold)) == [4, 5, 6, 7, 8, 9]
    assert len(workflows.make_folds(labels, ["train"] * 10)) == 3


def test_average_precision_pools_the_folds():
    labels, scores = np.array(["a", "b"] * 2), np.outer([0, 1, 10, 11], [-1, 1])
    evaluation = Evaluation(None, labels[:2], labels, labels, scores, np.array([0, 0, 1, 1]), 0)
    assert workflows.format_metrics(evaluation)[2] == f"{(1 + 2 / 3) / 2:.3f}"
