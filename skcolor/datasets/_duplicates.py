"""Grouping the exact and near copies of images."""

from collections import defaultdict
from typing import Any

import numpy as np

from skcolor._utils import (
    Samples,
    annotate_sample_error,
    as_sample_list,
    inherit_parameter_docs,
    run_indexed_tasks,
)
from skcolor.datasets._alignment import select_matches
from skcolor.datasets._fingerprint import CROPS, FINGERPRINT_DTYPE, compute_fingerprint
from skcolor.image import get_unmasked_image

_NEIGHBOR_COUNT = 4
_MIN_SIMILARITY = 0.6  # The cosine of two search vectors.
_MAX_BLOCK_ELEMENTS = 1 << 22


def _fingerprint_sample(index: int, image: Any) -> tuple[bytes, np.ndarray]:
    image = get_unmasked_image(image)
    with annotate_sample_error(index, image):
        return compute_fingerprint(image)


def _find_candidate_pairs(
    vectors: np.ndarray, query_indices: np.ndarray, target_indices: np.ndarray
) -> np.ndarray:
    """Return the distinct pairs of a query and each target that is nearest to one of its crops."""
    targets = np.ascontiguousarray(vectors[target_indices, 0].T)
    block_size = max(_MAX_BLOCK_ELEMENTS // (len(CROPS) * len(target_indices)), 1)
    pairs = []
    for start in range(0, len(query_indices), block_size):
        indices = query_indices[start : start + block_size]
        rows = np.arange(len(indices))
        products = vectors[indices].reshape(-1, len(targets)) @ targets
        similarities = products.reshape(len(indices), len(CROPS), -1).max(axis=1)
        similarities[rows, np.searchsorted(target_indices, indices)] = -1
        for _ in range(_NEIGHBOR_COUNT):
            columns = similarities.argmax(axis=1)
            is_similar = similarities[rows, columns] >= _MIN_SIMILARITY
            pairs.append(np.column_stack([indices, target_indices[columns]])[is_similar])
            similarities[rows, columns] = -1
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)


def _assign_representatives(fingerprints: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Return each image's representative, which it matches directly and not through a chain."""
    neighbors = defaultdict(set)
    for first, second in matches.tolist():
        neighbors[first].add(second)
        neighbors[second].add(first)
    representatives = np.arange(len(fingerprints))
    unassigned = set(neighbors)
    for center in sorted(neighbors, key=lambda index: (-len(neighbors[index]), index)):
        if center not in unassigned:
            continue
        unassigned.remove(center)
        members = neighbors[center] & unassigned
        while members:
            representatives[list(members)] = center
            unassigned -= members
            candidates = set().union(*(neighbors[index] for index in members)) & unassigned
            if not candidates:
                break
            pairs = np.array([(center, index) for index in candidates])
            members = set(select_matches(fingerprints, pairs)[:, 1].tolist())
    return representatives


def _group_fingerprints(fingerprints: np.ndarray) -> np.ndarray:
    """Return the index of each fingerprint's representative."""
    representatives = query_indices = np.arange(len(fingerprints))
    while len(query_indices):
        target_indices = np.unique(representatives)
        pairs = _find_candidate_pairs(fingerprints["vectors"], query_indices, target_indices)
        merged = _assign_representatives(fingerprints, select_matches(fingerprints, pairs))
        representatives = merged[representatives]
        # A large group fills its members' neighbor lists, and can hide further copies.
        query_indices = np.flatnonzero(np.bincount(merged) >= _NEIGHBOR_COUNT)
    return representatives


@inherit_parameter_docs
def find_duplicates(
    images: Samples, *, n_jobs: int | None = None, verbose: int = False
) -> np.ndarray:
    """Return one group index per image, which its exact and near copies share.

    A near copy is recompressed, resized, brightened, or cropped by up to a tenth at each edge.
    Rotated, mirrored and recolored images are not copies. A blank image matches only identical
    pixels. A mask or a box is disregarded, so all regions of one image are in one group.

    Candidates are the nearest neighbors by low DCT coefficients. Each is aligned, and accepted if
    its fine detail correlates with that of the group's representative. Groups therefore do not
    grow along a sequence of gradually changing frames. Memory is about 25 kB per image.

    Parameters
    ----------
    images : array-like of shape (n_images,)
        The paths, or any other images that a stage accepts.

    Returns
    -------
    ndarray of shape (n_images,)
        The group indices, from 0 in order of first occurrence, for use as `groups`.

    See Also
    --------
    skcolor.workflows.make_folds : Keep each group within one fold.

    Examples
    --------
    >>> from skimage import data
    >>> from skcolor.datasets import find_duplicates
    >>> cat = data.chelsea()
    >>> find_duplicates([cat, data.coffee(), cat[10:, :-20] // 2])
    array([0, 1, 0])
    """
    tasks = list(enumerate(as_sample_list(images)))
    fingerprints = np.zeros(len(tasks), FINGERPRINT_DTYPE)
    digests = np.empty(len(tasks), object)
    results = run_indexed_tasks(_fingerprint_sample, tasks, "Comparing", "image", n_jobs, verbose)
    for index, (digest, fingerprint) in results:
        digests[index], fingerprints[index] = digest, fingerprint
    # Sorting by digest makes the groups independent of the order of `images`.
    _, distinct_indices, inverse = np.unique(digests, return_index=True, return_inverse=True)
    fingerprints = fingerprints[distinct_indices]
    representatives = _group_fingerprints(fingerprints)[inverse]
    _, first_indices, groups = np.unique(representatives, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[groups]
