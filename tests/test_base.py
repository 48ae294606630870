"""Writing a stage from public imports, and composing stages with scikit-learn."""

import errno
import threading
import weakref

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer
from sklearn.utils import get_tags

import skcolor as sc
from skcolor import presets
from skcolor.base import Describer, Encoder, Stage
from skcolor.testing import check_stage
from tests.helpers import OFFLINE_PRESET_NAMES, assert_identical, make_signatures


class BrightestPixel(Stage):
    def transform_sample(self, sample):
        gray = sc.read_image(sample).mean(axis=2)
        y, x = np.unravel_index(gray.argmax(), gray.shape)
        return sc.Keypoints(sample, [[x, y]], 2.0)


class CenterColor(Describer):
    def describe_regions(self, regions):
        x, y = regions.xy.astype(int).T
        return sc.read_image(regions.image, as_float=True)[y, x]


class CenteredSum(Encoder):
    algorithm_version = 1

    def fit_samples(self, samples, y):
        self.mean_ = np.mean([sample.values.sum(axis=0) for sample in samples], axis=0)

    def encode_descriptors(self, descriptors):
        return descriptors.values.sum(axis=0) - self.mean_


class RunningCount(Stage):
    def transform_sample(self, sample):
        self.count = getattr(self, "count", 0) + 1
        return np.array([self.count])


class MaxPooling(Encoder):
    def encode_descriptors(self, descriptors):
        return descriptors.values.max(axis=0)


class ArrayMean(Stage):
    def transform_sample(self, sample):
        return np.array([sample.mean()])


class RandomValue(Stage):
    def transform_sample(self, sample):
        return np.random.default_rng().random(1)


@pytest.fixture
def descriptors():
    generator = np.random.default_rng(0)
    return [sc.Descriptors(generator.random((20, 4))) for _ in range(6)]


@pytest.mark.parametrize("stage", [BrightestPixel(), CenterColor(), CenteredSum()], ids=repr)
def test_check_stage_accepts_user_stage(stage):
    check_stage(stage)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (RunningCount(), "batch or its order"),
        (MaxPooling(), "without regions"),
        (ArrayMean(), "treat a file like its pixels"),
        (RandomValue(), "called again"),
        (PCA(), "subclass Stage"),
    ],
    ids=str,
)
def test_check_stage_names_the_violated_requirement(stage, message):
    with pytest.raises(AssertionError, match=message):
        check_stage(stage)


def test_user_stages_compose_after_shrink(crops, defer_all):
    model = make_pipeline(sc.Shrink(900), BrightestPixel(), CenterColor(), CenteredSum())
    rows = model.fit_transform(crops[0])
    pixels = [sc.read_image(sc.WorkingImage(image, 900)).reshape(-1, 3) for image in crops[0]]
    expected = np.array([colors[colors.mean(axis=1).argmax()] for colors in pixels])
    np.testing.assert_allclose(rows, expected - expected.mean(axis=0), atol=1e-6)
    assert model.get_feature_names_out().tolist() == [f"centeredsum{axis}" for axis in range(3)]


def test_fit_streams_from_user_stage(crops):
    live_descriptors, live_counts = weakref.WeakSet(), []

    class RandomDescriber(Stage):
        def transform_sample(self, sample):
            result = sc.Descriptors(np.random.default_rng(0).random((50, 4)))
            live_descriptors.add(result)
            live_counts.append(len(live_descriptors))
            return result

    sc.PerImage(make_pipeline(RandomDescriber(), sc.PrototypeDistances(10))).fit(crops[0])
    assert max(live_counts) <= 2 < len(live_counts)


def test_parallel_config_sets_the_worker_count(crops):
    barrier = threading.Barrier(2, timeout=60)

    class SynchronizedStage(Stage):
        def transform_sample(self, sample):
            return np.array([barrier.wait()])

    with joblib.parallel_config(n_jobs=2):
        assert sorted(SynchronizedStage().transform(crops[0][:2])[:, 0]) == [0, 1]


@pytest.mark.parametrize("error", [KeyError("key"), OSError(errno.ENOSPC, "No space")], ids=repr)
def test_error_is_annotated_and_not_replaced(error, photo):
    def raise_error(image):
        raise error

    with pytest.raises(type(error), match=r"(?s)FunctionSegmenter.*sample 0") as exception_info:
        sc.FunctionSegmenter(raise_error).transform([photo])
    assert exception_info.value is error


def test_generator_and_empty_input(descriptors):
    encoder = sc.BagOfWords(2)
    assert encoder.fit_transform(item for item in descriptors).shape == (6, 2)
    for stage in encoder, sc.PerImage(encoder).fit(descriptors):
        rows = stage.transform([])
        assert (rows.shape, rows.dtype) == ((0, 2), np.float32)
    kernel = sc.MultiFeatureKernelSum([("a", sc.EMDKernel())]).fit(iter(make_signatures(3)))
    assert kernel.transform([]).shape == (0, 3)


@pytest.mark.parametrize("last_step", [Normalizer(), PCA(1), FunctionTransformer(lambda X: 2 * X)])
def test_per_image_matches_its_pipeline(descriptors, tmp_path, last_step):
    model = make_pipeline(FunctionTransformer(lambda X: X), sc.VLAD(2), last_step)
    actual = sc.PerImage(model, tmp_path).fit_transform(descriptors)
    np.testing.assert_allclose(actual, model.fit_transform(descriptors), atol=1e-6)


def test_frozen_encoder_is_not_refitted(descriptors):
    encoder = sc.BagOfWords(2).fit(descriptors[:2])
    for model in sc.PerImage(FrozenEstimator(encoder)), make_pipeline(FrozenEstimator(encoder)):
        assert_identical(model.fit_transform(descriptors), encoder.transform(descriptors))


def test_random_state_follows_scikit_learn(descriptors):
    def fit_words(random_state):
        return sc.BagOfWords(9, random_state=random_state).fit(descriptors).words_

    assert_identical(*(fit_words(np.random.RandomState(0)) for _ in range(2)))
    assert not np.array_equal(fit_words(None), fit_words(None))
    clusterer = sc.SignatureClusterer(5, random_state=None).fit(descriptors)
    assert_identical(clusterer.transform(descriptors)[3:], clusterer.transform(descriptors[3:]))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [(sc.BagOfWords(2, pca=64), "pca=64 to 4"), (sc.VLAD(500), "n_words=500 to 120")],
)
def test_reduced_encoder_parameter_warns_on_every_fit(descriptors, estimator, message):
    for _ in range(2):
        with pytest.warns(UserWarning, match=message):
            estimator.fit(descriptors)


def test_other_reduced_parameters_warn(photo):
    with pytest.warns(UserWarning, match="n_components=100 to n_samples=6"):
        sc.EMDNystroem(100).fit(make_signatures(6))
    with pytest.warns(UserWarning, match="blur=0 to"):
        sc.SIFT(blur=0).fit([photo])
    with pytest.warns(UserWarning, match="cv=3"):
        sc.ChannelSelectionSVC().fit(np.ones((4, 4, 2)), [0, 0, 1, 1])


def test_pandas_output_keeps_the_index(crops):
    model = make_pipeline(sc.DenseSampler(), sc.ColorMoments(), sc.BagOfWords(2))
    images = pd.Series(crops[0], index=range(100, 130))
    expected = model.fit_transform(images)
    frame = model.set_output(transform="pandas").fit_transform(images)
    assert frame.columns.tolist() == model.get_feature_names_out().tolist()
    assert frame.index.equals(images.index)
    np.testing.assert_array_equal(frame, expected)


@pytest.mark.parametrize("name", OFFLINE_PRESET_NAMES)
def test_presets_accept_pandas_output(crops, name):
    images, labels = crops[0][:15], crops[1][:15]
    expected = getattr(presets, name)().fit(images, labels).decision_function(images)
    model = getattr(presets, name)().set_output(transform="pandas")
    with config_context(transform_output="pandas"):
        actual = model.fit(images, labels).decision_function(images)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_kernel_sum_propagates_the_pairwise_tag():
    positions = np.arange(12.0)
    distances, y = np.abs(positions[:, None] - positions), np.arange(12) % 2
    kernel = sc.MultiFeatureKernelSum([("a", sc.EMDKernel("precomputed"))])
    assert get_tags(kernel).input_tags.pairwise
    scores = cross_val_score(make_pipeline(kernel, sc.OneVsRestSVC()), distances, y, cv=2)
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("step_count", [1, 2])
def test_tabular_estimator_error_names_an_encoder(crops, step_count):
    steps = [sc.SimilarityMeasureSegmenter(), sc.TextureMoments()][:step_count]
    with pytest.raises(TypeError, match="encoder such as PrototypeDistances"):
        make_pipeline(*steps, AdaBoostClassifier()).fit(*crops)
