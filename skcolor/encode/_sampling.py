"""Drawing a bounded sample of descriptors from a stream of images."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from skcolor._algorithms import make_content_generator
from skcolor._cache import hash_value
from skcolor._evaluation import LazySamples
from skcolor._utils import check_feature_count, split_into_chunks

_IMAGES_PER_ROUND = 400  # More images are read only if these have too few descriptors.
_MIN_FILL_FRACTION = 0.9


def _draw_image_rows(
    get_rows: Callable[[Any], np.ndarray], rows_per_image: int, seed: int, sample: Any
) -> np.ndarray:
    """Return at most `rows_per_image` random rows of `sample`, in their original order."""
    rows = get_rows(sample)
    generator = make_content_generator(seed, rows)
    indices = generator.choice(len(rows), min(rows_per_image, len(rows)), replace=False)
    return rows[np.sort(indices)]


def sample_rows(
    samples: LazySamples, get_rows: Callable[[Any], np.ndarray], max_rows: int, seed: int
) -> np.ndarray:
    """Return at most `max_rows` rows, drawn evenly from random images, or one row of zeros.

    The result depends on the images' content, and not on their order.
    """
    rows_per_image = -(-max_rows // min(len(samples), _IMAGES_PER_ROUND))
    draw_rows = functools.partial(_draw_image_rows, get_rows, rows_per_image, seed)
    priorities = [
        (hash_value((seed, digest)), hash_value((seed, node.key)))
        for digest, node in zip(samples.hash_images(), samples.nodes)
    ]
    image_order = sorted(range(len(samples)), key=priorities.__getitem__)
    row_blocks, n_features = list[np.ndarray](), 0
    for indices in split_into_chunks(image_order, _IMAGES_PER_ROUND):
        rows_by_index = dict(samples.map(draw_rows, sorted(indices)))
        for index, rows in sorted(rows_by_index.items()):
            n_features = n_features or rows.shape[1]
            if len(rows):
                with samples.annotate_error(index):
                    row_blocks.append(check_feature_count(rows, n_features))
        if sum(map(len, row_blocks)) >= _MIN_FILL_FRACTION * max_rows:
            break
    row_blocks.sort(key=np.ndarray.tobytes)
    rows = np.concatenate(row_blocks or [np.zeros((1, n_features), np.float32)])
    row_order = np.random.default_rng(seed).permutation(len(rows))
    return rows[row_order[:max_rows]]
