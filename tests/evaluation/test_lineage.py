"""A result belongs to the pixels, parameters and code from which it was requested."""

import os
import pickle
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from skimage.segmentation import felzenszwalb
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor import io
from skcolor.base import Stage
from tests.helpers import assert_identical, make_noise_image, transform_sample

SETTINGS = {"level_count": 2}
RAMP = np.tile(np.linspace(0, 0.999, 32), (32, 1))


def save_noise(path, seed):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(make_noise_image(40, 40, seed)).save(path)
    return path


def describe_images(images):
    return sc.SIFT().transform(sc.DenseSampler().transform(images))


def compute_expected_values(seed):
    with sc.config_context(cache_max_bytes=0):
        return describe_images([make_noise_image(40, 40, seed)])[0].values


def test_overwritten_file_with_equal_size_and_time_is_recomputed(tmp_path):
    path = save_noise(tmp_path / "a.bmp", 0)
    expected, status = compute_expected_values(1), path.stat()
    describe_images([path])
    os.utime(save_noise(path, 1), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_identical(describe_images([path])[0].values, expected)


def test_key_holds_parameters_and_version_but_not_execution(photo, monkeypatch, call_counts):
    transform_sample(sc.HarrisLaplace(), photo)
    transform_sample(sc.HarrisLaplace(n_jobs=2), photo.copy())
    assert call_counts["detections"] == 1
    transform_sample(sc.HarrisLaplace(k=0.1), photo)
    monkeypatch.setattr(sc.HarrisLaplace, "algorithm_version", 99)
    transform_sample(sc.HarrisLaplace(), photo)
    assert call_counts["detections"] == 3


def test_key_holds_the_processor(photo, monkeypatch, call_counts):
    for name in "avx2", "avx512":
        monkeypatch.setattr("skcolor._cache.keys._get_environment", lambda name=name: name)
        transform_sample(sc.HarrisLaplace(), photo)
    assert call_counts["detections"] == 2


@pytest.mark.parametrize("select", [lambda points: points, lambda points: points.select(slice(3))])
def test_regions_reject_an_overwritten_file(tmp_path, select):
    sc.set_config(cache_max_bytes=0)
    (regions,) = sc.DenseSampler().transform([save_noise(tmp_path / "a.png", 0)])
    io.save_features(tmp_path / "features", [select(regions)])
    save_noise(tmp_path / "a.png", 1)
    copies = pickle.loads(pickle.dumps(regions)), io.load_features(tmp_path / "features")[0]
    for stale_regions in copies:
        with pytest.raises(OSError, match=r"a\.png was changed"):
            sc.SIFT().transform([select(stale_regions)])


def test_deferred_descriptors_reject_changed_pixels(tmp_path, defer_all):
    frame, path = make_noise_image(40, 40, 1), save_noise(tmp_path / "a.png", 2)
    _, from_frame, from_file = describe_images([RAMP, frame, path])
    frame[:] = 0
    save_noise(path, 3)
    with pytest.raises(ValueError, match=r"(?s)was modified.*sample 1"):
        len(from_frame)
    with pytest.raises(OSError, match=r"(?s)was changed.*sample 2 \(.*a\.png"):
        sc.SignatureClusterer().transform([np.eye(2), np.eye(2), from_file])


def test_small_batch_outlives_its_inputs(tmp_path):
    frame, path = make_noise_image(40, 40, 1), save_noise(tmp_path / "a.png", 2)
    descriptors = describe_images([frame, path])
    frame[:] = 0
    path.unlink()
    assert len(sc.SignatureClusterer().transform(descriptors)) == 2
    for seed, actual in enumerate(descriptors, 1):
        assert_identical(actual.values, compute_expected_values(seed))


def test_generator_may_reuse_its_buffer():
    def iter_frames(frame):
        for seed in range(3):
            frame[:] = make_noise_image(40, 40, seed)
            yield frame

    for seed, actual in enumerate(describe_images(iter_frames(make_noise_image(40, 40)))):
        assert_identical(actual.values, compute_expected_values(seed))


@pytest.mark.parametrize("use_feature_file", [False, True])
def test_relative_path_survives_chdir(tmp_path, monkeypatch, defer_all, use_feature_file):
    expected = compute_expected_values(0)
    for seed, name in enumerate(["train", "test"]):
        save_noise(tmp_path / name / "1.png", seed)
    monkeypatch.chdir(tmp_path / "train")
    regions = sc.DenseSampler().transform([RAMP, "1.png"])
    if use_feature_file:
        io.save_features("../features", regions)
    monkeypatch.chdir(tmp_path / "test")
    regions = io.load_features("../features") if use_feature_file else regions
    assert regions[1].image == "1.png"
    assert_identical(sc.SIFT().transform(regions)[1].values, expected)


def test_deferred_record_keeps_the_parameters_of_its_call(photo, defer_all):
    sampler = sc.DenseSampler(scales=[2.0])
    _, deferred = sampler.transform([RAMP, photo])
    sampler.set_params(step=50).scales[0] = 9.0
    assert (len(deferred), deferred.scale[0]) == (21 * 26, 2.0)


def test_deferred_record_is_computed_once_for_repeated_reads(crops, defer_all, call_counts):
    sc.set_config(cache_max_bytes=0)
    regions = sc.HarrisLaplace().transform(crops[0])
    descriptors = sc.SIFT().transform(regions)
    assert call_counts["descriptions"] == 1
    for item, points in zip(descriptors, regions):
        assert len(item.values) == len(item.values[:]) == len(item)
        assert item.regions is points
    assert call_counts["descriptions"] == 30


def test_deferred_error_names_the_sample_and_the_stage(tmp_path, defer_all):
    (tmp_path / "empty.png").touch()
    descriptors = describe_images([RAMP, RAMP.T, tmp_path / "empty.png"])
    with pytest.raises((OSError, ValueError), match=r"(?s)stage DenseSampler.*sample 2 \(.*empty"):
        sc.SignatureClusterer().transform(descriptors)


def test_records_do_not_share_writable_memory(photo):
    values = np.ones((2, 3), np.float32)
    descriptors = sc.Descriptors(values)
    values[:] = 0
    assert descriptors.values.all()
    (sets,) = sc.DescriptorUnion([("a", sc.SIFT())]).transform(sc.DenseSampler().transform([photo]))
    with pytest.raises(ValueError, match="read-only"):
        sets.sets["a"].values[0] = 0
    with pytest.raises(TypeError, match="read-only"):
        sets.sets["a"] = descriptors
    encoder = sc.BagOfWords(1).fit([descriptors])
    encoder.transform([descriptors])[:] = 0
    assert encoder.transform([descriptors]).tolist() == [[1.0]]


@pytest.mark.parametrize("encoder", [sc.VLAD(2, max_samples=500), sc.PrototypeDistances(50)])
def test_peak_memory_is_independent_of_the_image_count(encoder):
    sc.set_config(cache_max_bytes=0)
    images = [make_noise_image(96, 96, seed) for seed in range(60)]
    model = make_pipeline(sc.DenseSampler(2, 1), sc.SIFT(), encoder)
    model.fit_transform(images[:2])
    peaks = []
    for count in 20, 60:
        tracemalloc.start()
        model.fit_transform(images[:count])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    descriptor_bytes = 48 * 48 * 128 * 4
    assert peaks[1] - peaks[0] < 4 * descriptor_bytes


def quantize_red(image):
    return (image[..., 0] * SETTINGS["level_count"]).astype(int)


def test_user_function_runs_every_time_and_later_stages_are_reused(
    tmp_path, monkeypatch, call_counts
):
    sc.set_config(cache_directory=tmp_path)
    model = make_pipeline(sc.FunctionSegmenter(quantize_red), sc.TextureMoments())
    for wrapper in lambda step: step, sc.PerImage:
        for level_count in 2, 8, 2:
            monkeypatch.setitem(SETTINGS, "level_count", level_count)
            assert len(transform_sample(wrapper(model), RAMP)) == level_count
    assert call_counts["descriptions"] == 2


def test_scikit_image_function_is_cached(photo, monkeypatch):
    expected = transform_sample(sc.FunctionSegmenter(felzenszwalb), photo)
    monkeypatch.setattr(sc.FunctionSegmenter, "transform_sample", lambda *arguments: 1 / 0)
    assert_identical(transform_sample(sc.FunctionSegmenter(felzenszwalb), photo), expected)


class ScaledMean(Stage):
    factor = 1.0

    def fit_samples(self, samples, y):
        self._mean = np.mean([sample.mean() for sample in samples])

    def transform_sample(self, sample):
        return np.array([self.factor * (sample.mean() - self._mean)])


class VersionedScaledMean(ScaledMean):
    algorithm_version = 1


@pytest.mark.parametrize("stage_type", [ScaledMean, VersionedScaledMean])
def test_private_state_and_class_attributes_are_never_stale(stage_type, tmp_path, monkeypatch):
    dark, bright = [np.zeros((4, 4))], [np.ones((4, 4))]
    stage = sc.PerImage(stage_type(), memory=tmp_path)
    assert stage.fit(dark).transform(dark).tolist() == [[0]]
    assert stage.fit(bright).transform(dark).tolist() == [[-1]]
    monkeypatch.setattr(ScaledMean, "factor", 2.0)
    assert stage.transform(dark).tolist() == [[-2]]


def test_subclass_is_cached_only_with_its_own_version(photo, call_counts):
    class Detector(sc.HarrisLaplace):
        pass

    class VersionedDetector(sc.HarrisLaplace):
        algorithm_version = 1

    for detector_type, expected_count in (Detector, 2), (VersionedDetector, 1):
        call_counts.clear()
        for _ in range(2):
            transform_sample(detector_type(), photo)
        assert call_counts["detections"] == expected_count


class DecayedMean(TransformerMixin, BaseEstimator):
    """Its `memory` is a coefficient, and not a directory."""

    algorithm_version = 1

    def __init__(self, memory=0.5):
        self.memory = memory

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return [np.array([self.memory * image.mean()]) for image in X]


def test_unrelated_memory_parameter_is_part_of_the_key(tmp_path):
    for memory in 0.5, 0.9:
        stage = sc.PerImage(DecayedMean(memory), tmp_path)
        assert stage.fit_transform([np.ones((4, 4))]).tolist() == [[memory]]
