"""A small labeled data set, cropped from the photographs of scikit-image and scikit-learn."""

import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.utils import Bunch

_CROP_SIZE = 64
_STRIP_WIDTH = 72
_MAX_OFFSET = 100  # In gray levels, for a gain of zero.


def _load_photographs() -> dict[str, np.ndarray]:
    from skimage import data

    return {
        "biopsy": data.immunohistochemistry(),
        "cat": data.chelsea(),
        "coffee": data.coffee(),
        "flower": load_sample_image("flower.jpg")[64:364, 128:512],
        "galaxies": data.hubble_deep_field(),
        "temple": load_sample_image("china.jpg")[100:330, :384],
    }


def _sample_crop(photograph: np.ndarray, is_test: bool, rng: np.random.Generator) -> np.ndarray:
    """Return a crop with random gains and offset, from an odd strip if `is_test`."""
    height, width = photograph.shape[:2]
    strip_index = rng.choice(np.arange(is_test, width // _STRIP_WIDTH, 2))
    left = strip_index * _STRIP_WIDTH + rng.integers(_STRIP_WIDTH - _CROP_SIZE + 1)
    top = rng.integers(height - _CROP_SIZE + 1)
    channel_gains = rng.uniform(0.5, 1) * rng.uniform(0.9, 1, 3)
    offset = rng.uniform(0, 1 - channel_gains.max()) * _MAX_OFFSET
    crop = photograph[top : top + _CROP_SIZE, left : left + _CROP_SIZE]
    return np.rint(crop * channel_gains + offset).astype(np.uint8)


def load_sample_categories(n_per_class: int = 40, random_state: int = 0) -> Bunch:
    """Return crops of six photographs, labeled by photograph. Nothing is downloaded.

    Training and test crops come from alternate vertical strips, so they never overlap. Each crop
    has a random gain per channel and a random intensity offset.

    Parameters
    ----------
    n_per_class : int, default=40
        The number of training crops of each photograph, and also of test crops. Fewer are faster
        to process, and give noisier scores.
    random_state : int, default=0
        Seeds the positions, gains and offsets.

    Returns
    -------
    Bunch
        The data set, with these attributes.

        images : ndarray of shape (12 * n_per_class, 64, 64, 3)
            The uint8 RGB crops.
        target : ndarray of shape (12 * n_per_class,)
            Each crop's index in `target_names`.
        target_names : list of str
            The names of the photographs.
        train, test : ndarray of shape (6 * n_per_class,)
            The indices of the two splits. Use these, because crops within a split overlap.

    Examples
    --------
    >>> from skcolor.datasets import load_sample_categories
    >>> dataset = load_sample_categories(n_per_class=2)
    >>> dataset.images[dataset.train].shape
    (12, 64, 64, 3)
    """
    if n_per_class < 1:
        raise ValueError(f"n_per_class must be at least 1, got {n_per_class}.")
    photographs = _load_photographs()
    rng = np.random.default_rng(random_state)
    labels = np.repeat(np.arange(len(photographs)), n_per_class)
    sources = list(photographs.values())
    images = [
        _sample_crop(sources[label], is_test, rng) for is_test in (False, True) for label in labels
    ]
    train_indices, test_indices = np.arange(len(images)).reshape(2, -1)
    return Bunch(
        images=np.array(images),
        target=np.tile(labels, 2),
        target_names=list(photographs),
        train=train_indices,
        test=test_indices,
    )
