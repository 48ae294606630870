"""Shared fixtures, and the settings of Hypothesis and matplotlib."""

from collections import Counter

import matplotlib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image
from scipy import ndimage
from skimage import data

import skcolor as sc
from skcolor.base import Describer
from skcolor.describe._describer import PlanarDescriber
from skcolor.image import _source
from skcolor.kernels import _pairwise

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def photo():
    """A read-only uint8 color photograph of 128 x 160 pixels."""
    image = np.array(Image.fromarray(data.astronaut()[:384, :480]).reduce(3))
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def crops():
    """Thirty 64 x 64 textures and their labels. The 3 classes differ in orientation and color."""
    labels = np.tile(np.repeat(range(3), 5), 2)
    sigmas_by_label = [(1, 4), (4, 1), 2]
    rng, images = np.random.default_rng(0), []
    for label in labels:
        texture = ndimage.gaussian_filter(rng.normal(size=(64, 64)), sigmas_by_label[label])
        channel_amplitudes = np.roll([40, 15, 5], label)
        pixels = 90 + 30 * label + texture[..., None] / texture.std() * channel_amplitudes
        noisy_pixels = pixels + rng.normal(size=pixels.shape)
        images.append(noisy_pixels.clip(0, 255).astype(np.uint8))
    return images, labels


@pytest.fixture
def image_directory(tmp_path, crops):
    """The crops as files, in one directory per class."""
    for index, (image, label) in enumerate(zip(*crops)):
        path = tmp_path / "photos" / ("cat", "flower", "galaxies")[label] / f"{index:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return tmp_path / "photos"


@pytest.fixture(autouse=True)
def use_empty_cache():
    """Start each test with default settings and an empty cache."""
    with sc.config_context(cache_directory=None):
        sc.clear_cache()
        yield


@pytest.fixture
def defer_all(monkeypatch):
    """Defer every record after the first, as happens in a large batch."""
    monkeypatch.setattr("skcolor._evaluation.deferral._MAX_EAGER_BYTES", 1)


@pytest.fixture
def call_counts(monkeypatch):
    """Count decodes, calls of the stages, and solved pairs."""
    counts = Counter()

    def count_calls(owner, attribute_name, counter_name, get_amount=lambda *arguments: 1):
        original = getattr(owner, attribute_name)

        def call_original(*arguments):
            counts[counter_name] += int(get_amount(*arguments))
            return original(*arguments)

        monkeypatch.setattr(owner, attribute_name, call_original)

    count_calls(_source, "decode", "decodes")
    count_calls(sc.HarrisLaplace, "transform_sample", "detections")
    count_calls(sc.SimilarityMeasureSegmenter, "transform_sample", "segmentations")
    count_calls(Describer, "transform_sample", "descriptions")
    count_calls(
        PlanarDescriber,
        "_iter_shared_results",
        "descriptions",
        lambda _, describers, samples: len(describers) * len(samples),
    )
    count_calls(sc.SignatureClusterer, "transform_sample", "signatures")
    count_calls(sc.FisherVector, "fit_samples", "fits")
    count_calls(sc.FisherVector, "encode_descriptors", "encodings")
    count_calls(_pairwise, "solve_block", "pairs", lambda rows, columns, mask, metric: mask.sum())
    return counts
