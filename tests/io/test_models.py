"""Model files: round trips, migrations, and what loading may execute."""

import json
import os
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skcolor as sc
from skcolor import io
from skcolor.base import Stage

FIXTURES = Path(__file__).parent / "fixtures"
MODEL_PATHS = sorted(FIXTURES.glob("*.model"))


def write_archive(path, manifest, model=None):
    defaults = {"format": "skcolor model", "libraries": {"skcolor": "0.1.0"}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(defaults | manifest))
        archive.writestr("model.pickle", pickle.dumps(model, protocol=4))


def save_format_1(path, model):
    write_archive(path, {"version": 1}, model)


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: path.stem)
def test_stored_model_reproduces_its_scores(path, tmp_path):
    *samples, expected = io.load_features(path.with_suffix(".scores"))
    scores = (model := io.load_model(path)).decision_function(samples)
    np.testing.assert_allclose(scores, expected, atol=0.02)
    io.save_model(tmp_path / "model", model)
    sc.clear_cache()
    np.testing.assert_array_equal(
        io.load_model(tmp_path / "model").decision_function(samples), scores
    )
    manifest = zipfile.ZipFile(tmp_path / "model").read("manifest.json").decode()
    assert "skcolor._" not in manifest


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_fixtures_cover_every_estimator_of_the_first_release():
    classes = set()
    for path in MODEL_PATHS:
        model = io.load_model(path)
        classes |= {type(value) for value in [model, *model.get_params().values()]}
    own_classes = {cls for cls in classes if cls.__module__.startswith("skcolor.")}
    assert sum(issubclass(cls, BaseEstimator) for cls in own_classes) >= 36


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("save", [io.save_model, save_format_1])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(3),
        HistGradientBoostingClassifier(max_iter=2),
        KNeighborsClassifier(algorithm="kd_tree"),
        MLPClassifier(max_iter=2, random_state=np.random.RandomState(0)),
        CalibratedClassifierCV(SGDClassifier(), method="isotonic"),
        make_pipeline(FunctionTransformer(np.sqrt), SelectKBest(k=2), LogisticRegression()),
        RandomizedSearchCV(
            LogisticRegression(), {"C": loguniform(1, 9)}, n_iter=2, scoring="f1_macro"
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learn_model_round_trips(tmp_path, save, model):
    X, y = np.random.default_rng(0).random((30, 3)), np.array(["a", "b", "c"] * 10, object)
    save(tmp_path / "model", model.fit(X, y))
    loaded = io.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.fit(X, y).classes_, model.classes_)


class FunctionCall:
    def __init__(self, function, *arguments):
        self.reduction = function, arguments

    def __reduce__(self):
        return self.reduction


@pytest.mark.parametrize("save", [io.save_model, save_format_1])
@pytest.mark.parametrize(
    "model",
    [
        FunctionCall(os.mkdir, "marker"),
        FunctionCall(exec, "open('marker', 'w')"),
        FunctionCall(joblib.Memory, "marker", "local", None, False, 0),
        FunctionCall(np.savetxt, "marker", [1]),
        FunctionTransformer(os.mkdir),
    ],
)
def test_loading_executes_nothing(tmp_path, monkeypatch, save, model):
    monkeypatch.chdir(tmp_path)
    save("model", model)
    try:
        assert not isinstance(io.load_model("model"), joblib.Memory | FunctionTransformer)
    except ValueError as error:
        assert "trusted=" in str(error)
    assert os.listdir() == ["model"]


@pytest.mark.parametrize(
    "name", ["sklearn.pipeline.Parallel", "sklearn.base.inspect.os.mkdir", "skcolor.set_config"]
)
def test_allowed_package_does_not_admit_what_it_imports(tmp_path, name):
    write_archive(tmp_path / "model", {"version": 2, "model": {"name": name}})
    with pytest.raises(ValueError, match="Cannot read model"):
        io.load_model(tmp_path / "model")


class MeanBrightness(Stage):
    def __init__(self, factor=1):
        self.factor = factor

    def transform_sample(self, sample):
        return np.array([self.factor * sc.read_image(sample).mean()])


@pytest.mark.parametrize("save", [io.save_model, save_format_1])
@pytest.mark.parametrize("trusted", [MeanBrightness, f"{__name__}.MeanBrightness", __name__])
def test_user_class_loads_only_if_trusted(tmp_path, save, trusted):
    save(tmp_path / "model", MeanBrightness(3))
    with pytest.raises(ValueError, match=r"trusted=\['.*MeanBrightness'\]"):
        io.load_model(tmp_path / "model")
    model = io.load_model(tmp_path / "model", trusted=[trusted])
    assert model.transform([np.ones((2, 2))]).tolist() == [[3]]


@pytest.mark.parametrize("save", [io.save_model, save_format_1])
def test_model_carries_no_cache_directory(tmp_path, save):
    directory = tmp_path / "training-cache"
    memory = joblib.Memory(directory, verbose=0)
    model = make_pipeline(
        sc.PerImage(sc.SIFT(), directory), sc.EMDKernel(memory=memory), memory=memory
    )
    save(tmp_path / "model", model)
    params = io.load_model(tmp_path / "model").get_params()
    assert [value for name, value in params.items() if name.endswith("memory")] == [None] * 3
    assert (b"training-cache" in (tmp_path / "model").read_bytes()) == (save is save_format_1)
    assert model[0].memory == directory


@pytest.mark.parametrize("save", [io.save_model, save_format_1])
def test_changed_algorithm_version_warns(tmp_path, monkeypatch, save):
    save(tmp_path / "model", sc.HarrisLaplace())
    monkeypatch.setattr(sc.HarrisLaplace, "algorithm_version", 99)
    with pytest.warns(UserWarning, match=r"algorithm_version=1 of skcolor\.HarrisLaplace"):
        io.load_model(tmp_path / "model")


def test_newer_release_warns(tmp_path):
    write_archive(tmp_path / "model", {"version": 1, "libraries": {"skcolor": "99.0.0"}})
    with pytest.warns(UserWarning, match=r"99\.0\.0"):
        io.load_model(tmp_path / "model")


def test_lambda_is_rejected_when_saving(tmp_path):
    with pytest.raises(TypeError, match="lambda"):
        io.save_model(tmp_path / "model", sc.FunctionSegmenter(lambda image: image))
