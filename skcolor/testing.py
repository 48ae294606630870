"""Checks for stages that are written outside skcolor."""

import copy
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_no_attributes_set_in_init

from skcolor._config import config_context
from skcolor.base import Stage
from skcolor.describe import SIFT
from skcolor.detect import HarrisLaplace
from skcolor.preprocess import Shrink
from skcolor.records import Record
from skcolor.segment import SimilarityMeasureSegmenter

__all__ = ["check_stage"]

_IMAGE_SHAPES = (48, 64), (64, 48), (40, 40), (33, 57), (48, 64)


def _make_images() -> list[np.ndarray]:
    """Return textured images, followed by a flat one, in which no detector finds a region."""
    generator, images = np.random.default_rng(0), []
    for shape in _IMAGE_SHAPES:
        noise = ndimage.gaussian_filter(generator.normal(size=(*shape, 3)), (2, 2, 0))
        images.append((128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8))
    return [*images, np.full((32, 32, 3), 128, np.uint8)]


def _make_inputs(images: Sequence[Any]) -> dict[str, list[Any]]:
    keypoints = HarrisLaplace().transform(images)
    return {
        "images": list(images),
        "keypoints": list(keypoints),
        "segments": list(SimilarityMeasureSegmenter().transform(images)),
        "descriptors": list(SIFT().transform(keypoints)),
    }


def _assert_identical(actual: Any, expected: Any) -> None:
    if isinstance(expected, Record):
        assert type(actual) is type(expected), f"got {actual!r}, expected {expected!r}"
        actual, expected = actual._get_fields(), expected._get_fields()
    if isinstance(expected, dict):
        for name in expected.keys() - {"image"}:
            _assert_identical(actual[name], expected[name])
    elif isinstance(expected, np.ndarray) and expected.dtype == object:
        for pair in zip(actual, expected, strict=True):
            _assert_identical(*pair)
    else:
        np.testing.assert_array_equal(actual, expected)


@contextmanager
def _check_requirement(stage: Stage, requirement: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{type(stage).__name__} must {requirement}. {error}") from error


def _make_target(samples: Sequence[Any]) -> np.ndarray:
    return np.arange(len(samples)) % 2


def _find_input_type(stage: Stage, inputs: dict[str, list[Any]]) -> str:
    errors = []
    for input_type, samples in inputs.items():
        try:
            clone(stage).fit_transform(samples[:-1], _make_target(samples[:-1]))
        except Exception as error:
            errors.append(f"{input_type}: {error!r}")
        else:
            return input_type
    raise AssertionError(
        f"{type(stage).__name__} fails on every built-in input. Fix the error, or pass samples=.\n"
        + "\n".join(errors)
    )


def _check_samples(stage: Stage, samples: list[Any]) -> tuple[Stage, np.ndarray]:
    """Run the checks that any samples allow, and return the fitted stage and its results."""
    y = _make_target(samples)
    with _check_requirement(stage, "process every sample, including an image without regions"):
        fitted = clone(stage).fit(samples, y)
        expected = fitted.transform(samples)
        assert expected.dtype == object or np.isfinite(expected).all(), "A row is not finite."
    with _check_requirement(stage, "leave its parameters unchanged in fit"):
        assert repr(fitted) == repr(stage), f"{stage!r} became {fitted!r}."
    with _check_requirement(stage, "return the same results when it is called again"):
        _assert_identical(fitted.transform(samples), expected)
    with _check_requirement(stage, "return results that do not depend on the batch or its order"):
        _assert_identical(fitted.transform(samples[::-1]), expected[::-1])
        _assert_identical(fitted.transform(samples[1:2]), expected[1:2])
    with _check_requirement(stage, "return the same results after it is copied"):
        _assert_identical(copy.deepcopy(fitted).transform(samples), expected)
    with (
        _check_requirement(stage, "return the same results in several threads"),
        joblib.parallel_config("threading", n_jobs=2),
    ):
        _assert_identical(fitted.transform(samples), expected)
    with _check_requirement(stage, "accept a generator and an empty list"):
        _assert_identical(fitted.transform(sample for sample in samples), expected)
        assert len(fitted.transform([])) == 0
    with (
        _check_requirement(stage, "return the same results from a cache directory"),
        tempfile.TemporaryDirectory() as directory,
        config_context(cache_directory=directory),
    ):
        for _ in range(2):
            _assert_identical(fitted.transform(samples), expected)
    return fitted, expected


def _check_image_types(
    fitted: Stage, expected: np.ndarray, images: list[np.ndarray], input_type: str
) -> None:
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.png") for index in range(len(images))]
        for path, image in zip(paths, images):
            Image.fromarray(image).save(path)
        with _check_requirement(fitted, "treat a file like its pixels, which read_image returns"):
            _assert_identical(fitted.transform(_make_inputs(paths)[input_type]), expected)
    with _check_requirement(fitted, "accept the output of Shrink, which read_image reads"):
        fitted.transform(_make_inputs(list(Shrink(1500).transform(images)))[input_type])


def check_stage(stage: Stage, samples: Sequence[Any] | None = None) -> None:
    """Verify that a stage keeps the contract that skcolor's own stages keep.

    It must follow scikit-learn's parameter conventions and leave its input unchanged. A sample's
    result must not depend on the batch, the order, the threads, the cache or the image's
    container, and an image without regions must not raise an error. The in-memory cache is emptied.

    Parameters
    ----------
    stage : Stage
        An unfitted instance, which is not modified.
    samples : sequence, default=None
        At least two inputs. By default, generated images, regions or descriptors are used,
        whichever the stage accepts.

    Raises
    ------
    AssertionError
        If a requirement is not met. The message names it.

    Examples
    --------
    >>> from skcolor import DenseSampler
    >>> from skcolor.testing import check_stage
    >>> check_stage(DenseSampler())
    """
    with _check_requirement(stage, "subclass Stage, and only store its parameters in __init__"):
        assert isinstance(stage, Stage)
        check_no_attributes_set_in_init(type(stage).__name__, clone(stage))
    with config_context(cache_max_bytes=0, cache_directory=None):
        if samples is not None:
            _check_samples(stage, list(samples))
            return
        images = _make_images()
        inputs = _make_inputs(images)
        input_type = _find_input_type(stage, inputs)
        with _check_requirement(stage, "leave its input unchanged"):
            np.testing.assert_equal(images, _make_images())
        fitted, expected = _check_samples(stage, inputs[input_type])
        _check_image_types(fitted, expected, images, input_type)
