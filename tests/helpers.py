"""Assertions and data factories that several test modules share."""

import dataclasses

import numpy as np

from skcolor import Signature, presets

# The pretrained preset downloads its default model. describe/test_pretrained.py tests it.
OFFLINE_PRESET_NAMES = [name for name in presets.__all__ if name != "make_pretrained_classifier"]


def transform_sample(stage, sample):
    return stage.transform([sample])[0]


def assert_identical(actual, expected):
    """Assert that two records, or nested containers of records, are exactly equal."""
    if dataclasses.is_dataclass(actual):
        assert type(actual) is type(expected)
        for field in dataclasses.fields(actual):
            assert_identical(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(actual, dict):
        assert list(actual) == list(expected)
        assert_identical(list(actual.values()), list(expected.values()))
    elif isinstance(actual, list) or (isinstance(actual, np.ndarray) and actual.dtype == object):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_identical(actual_item, expected_item)
    else:
        np.testing.assert_array_equal(actual, expected)


def make_signatures(count, k=8, d=6, seed=0):
    """Return `count` random signatures, each with `k` centers of `d` features."""
    rng = np.random.default_rng(seed)
    return [Signature(rng.random((k, d), np.float32), rng.random(k) + 0.1) for _ in range(count)]


def make_noise_image(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
