"""Connected-component labeling of the graph whose edges are pairs of similar pixels."""

from typing import NamedTuple

import numpy as np

from skcolor._numba import (
    LANES,
    Lanes,
    absolute,
    as_contiguous_array,
    compiled,
    exp,
    full,
    inlined,
    load_masked,
    lowest_bit,
    mask_to_bits,
    ramp,
    sqrt,
)
from skcolor.segment._union_find import compress_paths, label_sets, union_sets

# A float32 similarity within this distance of the threshold is recomputed in float64.
_FLOAT32_ERROR_BOUND = 1e-5


class SimilarityCriteria(NamedTuple):
    """The terms of the similarity: the sum of weight × exp(-decay rate × Euclidean distance)."""

    planes: np.ndarray  # Of shape (n_planes, height, width).
    plane_offsets: np.ndarray  # Criterion i uses planes[plane_offsets[i] : plane_offsets[i + 1]].
    weights: np.ndarray
    decay_rates: np.ndarray


@inlined
def _compute_similarities(criteria: SimilarityCriteria, y: int, x: int, dy: int, dx: int) -> Lanes:
    """Return the float32 similarity of (x + i, y) and (x + i + dx, y + dy) in each lane i."""
    planes, plane_offsets = criteria.planes, criteria.plane_offsets
    similarities = full(0.0, LANES)
    for criterion in range(len(criteria.weights)):
        squared_distances = full(0.0, LANES)
        for plane_index in range(plane_offsets[criterion], plane_offsets[criterion + 1]):
            values = load_masked(planes, (plane_index, y, x), LANES)
            neighbor_values = load_masked(planes, (plane_index, y + dy, x + dx), LANES)
            differences = values - neighbor_values
            squared_distances += differences * differences
        exponents = sqrt(squared_distances) * -criteria.decay_rates[criterion]
        similarities += exp(exponents) * criteria.weights[criterion]
    return similarities


@inlined
def _compute_similarity_float64(
    criteria: SimilarityCriteria, y: int, x: int, dy: int, dx: int
) -> float:
    """Return the float64 similarity of the pixels (x, y) and (x + dx, y + dy)."""
    planes, plane_offsets = criteria.planes, criteria.plane_offsets
    similarity = 0.0
    for criterion in range(len(criteria.weights)):
        squared_distance = 0.0
        for plane_index in range(plane_offsets[criterion], plane_offsets[criterion + 1]):
            difference = np.float64(planes[plane_index, y, x]) - planes[plane_index, y + dy, x + dx]
            squared_distance += difference**2
        exponent = -criteria.decay_rates[criterion] * np.sqrt(squared_distance)
        similarity += np.exp(exponent) * criteria.weights[criterion]
    return similarity


@compiled
def _union_similar_pixels(
    criteria: SimilarityCriteria,
    dy: int,
    dx: int,
    threshold: float,
    inside_flags: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Merge the sets of all pixel pairs at offset (dx, dy) whose similarity exceeds `threshold`.

    `inside_flags` is empty, or is 0 for each pixel that must stay in a set of its own.
    """
    _, height, width = criteria.planes.shape
    index_offset = dy * width + dx
    x_stop = width - max(dx, 0)
    for y in range(height - dy):
        for x in range(max(-dx, 0), x_stop, LANES):
            pixel_index = y * width + x
            # A pair with equal parents is already in one set.
            pixel_parents = load_masked(parents, pixel_index, LANES)
            neighbor_parents = load_masked(parents, pixel_index + index_offset, LANES)
            is_pending = pixel_parents != neighbor_parents
            is_pending &= ramp(LANES) < x_stop - x
            if len(inside_flags):
                is_pending &= load_masked(inside_flags, pixel_index, LANES) != 0
                is_pending &= load_masked(inside_flags, pixel_index + index_offset, LANES) != 0
            if not mask_to_bits(is_pending):
                continue
            margins = _compute_similarities(criteria, y, x, dy, dx) - threshold
            candidate_bits = mask_to_bits(is_pending & (margins > -_FLOAT32_ERROR_BOUND))
            ambiguous_bits = mask_to_bits(absolute(margins) <= _FLOAT32_ERROR_BOUND)
            while candidate_bits:
                lane = lowest_bit(candidate_bits)
                candidate_bits &= candidate_bits - 1
                if (
                    not ambiguous_bits >> lane & 1
                    or _compute_similarity_float64(criteria, y, x + lane, dy, dx) > threshold
                ):
                    union_sets(parents, pixel_index + lane, pixel_index + lane + index_offset)


def label_connected_components(
    features: list[np.ndarray],
    weights: list[float],
    decay_rates: list[float],
    thresholds_by_offset: dict[tuple[int, int], float],
    mask: np.ndarray | None = None,
) -> np.ndarray:
    """Return the component labels, of shape (height, width).

    `features`, `weights` and `decay_rates` have one element per criterion, and each feature has
    shape (n_planes, height, width). Two pixels at offset (dy, dx) are connected if their similarity
    exceeds `thresholds_by_offset[dy, dx]`. Each pixel outside `mask` is a component of its own.
    """
    criteria = SimilarityCriteria(
        planes=as_contiguous_array(np.concatenate(features)),
        plane_offsets=np.cumsum([0, *map(len, features)], dtype=np.int64),
        weights=as_contiguous_array(weights, float),
        decay_rates=as_contiguous_array(decay_rates, float),
    )
    parents = np.arange(features[0][0].size, dtype=np.int32)
    inside_flags = np.empty(0, np.int32) if mask is None else mask.ravel().astype(np.int32)
    for pass_count, ((dy, dx), threshold) in enumerate(thresholds_by_offset.items(), 1):
        _union_similar_pixels(criteria, dy, dx, float(threshold), inside_flags, parents)
        # Path compression after passes 1, 2, 4, ... lets later passes skip more pairs.
        if pass_count.bit_count() == 1:
            compress_paths(parents)
    label_sets(parents)
    return parents.reshape(features[0].shape[1:])
