"""Prototype descriptors, and the distance from each to an image's nearest descriptor."""

import functools
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skcolor._algorithms.distance_kernels import find_nearest_rows, make_panels
from skcolor._numba import as_contiguous_array
from skcolor._utils import (
    POSITIVE_INTEGER,
    RANDOM_STATE_CONSTRAINTS,
    check_feature_count,
    make_string_options,
)
from skcolor.records import DescriptorSets, as_descriptors

PROTOTYPE_CONSTRAINTS = {
    "scaling": [make_string_options("auto", "standard", "mahalanobis"), None],
    "max_prototypes": [POSITIVE_INTEGER, None],
    **RANDOM_STATE_CONSTRAINTS,
}
_DEFAULT_SET_NAME = ""  # The name of the only set, without a DescriptorUnion.
_MIN_STANDARD_DEVIATION = 1e-3  # Whitening scales no axis by more than the reciprocal of this.
_MIN_UNSCALED_FEATURE_COUNT = 64


def get_descriptor_sets(stage_name: str, sample: Any) -> dict[str, np.ndarray]:
    """Return the values of each descriptor set of `sample`, by name."""
    if isinstance(sample, DescriptorSets):
        return {name: descriptors.values for name, descriptors in sample.sets.items()}
    return {_DEFAULT_SET_NAME: as_descriptors(sample, stage_name).values}


def _check_set_names(sets: dict[str, Any], expected_sets: dict[str, Any]) -> None:
    if sets.keys() != expected_sets.keys():
        raise ValueError(
            f"Expected the descriptor sets {list(expected_sets)}, got {list(sets)}. "
            "Use the same DescriptorUnion for every image."
        )


def _apply_scaling(centered_values: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    if scaling.ndim == 1:
        return centered_values * scaling
    # BLAS would round a row differently, depending on the other rows of the call.
    return np.einsum("ni,ij->nj", centered_values, scaling)


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Descriptors of one set, and the scaling in which distances to them are measured."""

    values: np.ndarray
    sources: np.ndarray  # The index of each prototype's training image, and of its region.
    center: np.ndarray
    scaling: np.ndarray  # A factor for each axis, or a matrix.
    empty_image_distance: float  # Greater than the distance between any two prototypes.

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Prototypes(n={len(self)}, d={len(self.center)})"

    def __reduce__(self) -> tuple[Any, ...]:
        # The panels are omitted, because their width depends on the processor.
        fields = self.values, self.sources, self.center, self.scaling, self.empty_image_distance
        return Prototypes, fields

    def _scale_values(self, values: np.ndarray) -> np.ndarray:
        return as_contiguous_array(_apply_scaling(values - self.center, self.scaling))

    @functools.cached_property
    def _panels(self) -> np.ndarray:
        return make_panels(self._scale_values(self.values))

    def select_rows(self, indices: np.ndarray) -> "Prototypes":
        values, sources = self.values[indices], self.sources[indices]
        return Prototypes(values, sources, self.center, self.scaling, self.empty_image_distance)

    def find_nearest(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each prototype's nearest row of `values`, or -1, and the distance to it."""
        if not len(values):
            distances = np.full(len(self), self.empty_image_distance, np.float32)
            return np.full(len(self), -1), distances
        scaled_values = self._scale_values(check_feature_count(values, len(self.center)))
        row_indices, squared_distances = find_nearest_rows(scaled_values, self._panels, len(self))
        return row_indices, np.sqrt(squared_distances)


def _fit_scaling(centered_values: np.ndarray, method: str | None) -> np.ndarray:
    n_features = centered_values.shape[1]
    if method is None or (method == "auto" and n_features >= _MIN_UNSCALED_FEATURE_COUNT):
        return np.ones(n_features)
    standard_deviations = centered_values.std(axis=0)
    factors = 1 / np.where(standard_deviations > 1e-12, standard_deviations, 1)
    if method != "mahalanobis":
        return factors
    standardized = centered_values * factors
    variances, axes = np.linalg.eigh(standardized.T @ standardized / len(standardized))
    return factors[:, None] * axes / np.sqrt(np.maximum(variances, _MIN_STANDARD_DEVIATION**2))


class _Candidates(NamedTuple):
    """Descriptors with random priorities. Those of lowest priority are a uniform sample."""

    priorities: np.ndarray
    image_indices: np.ndarray
    region_indices: np.ndarray
    values: np.ndarray

    def select_rows(self, indices: np.ndarray) -> "_Candidates":
        return _Candidates(*(array[indices] for array in self))


def make_content_generator(seed: int, rows: np.ndarray) -> np.random.Generator:
    """Return a generator that depends on `seed` and on an image's rows, not on its position."""
    return np.random.default_rng([seed, zlib.crc32(rows[:: len(rows) // 8 + 1].tobytes())])


class PrototypeSampler:
    """Draws at most `max_prototypes` descriptors in one pass, equally from each set."""

    def __init__(self, max_prototypes: int | None, seed: int) -> None:
        self._max_prototypes, self._seed = max_prototypes, seed
        self._candidates: dict[str, list[_Candidates]] = {}
        self._feature_counts: dict[str, int] = {}
        self._row_counts: dict[str, int] = {}

    def add_image(self, image_index: int, sets: dict[str, np.ndarray]) -> None:
        """Add the descriptors of one image. The order of the calls does not matter."""
        self._candidates = self._candidates or {name: [] for name in sets}
        _check_set_names(sets, self._candidates)
        for name, values in sets.items():
            self._feature_counts[name] = self._feature_counts.get(name) or values.shape[1]
            values = check_feature_count(values, self._feature_counts[name])
            if count := len(values):
                priorities = make_content_generator(self._seed, values).random(count)
                indices = np.full(count, image_index), np.arange(count)
                self._candidates[name].append(_Candidates(priorities, *indices, values))
                self._row_counts[name] = self._row_counts.get(name, 0) + count
                if self._row_counts[name] > 2 * (self._get_set_limit() or np.inf):
                    self._prune_candidates(name)

    def _get_set_limit(self) -> int | None:
        return self._max_prototypes and max(self._max_prototypes // len(self._candidates), 1)

    def _prune_candidates(self, name: str) -> _Candidates:
        merged = _Candidates(*map(np.concatenate, zip(*self._candidates[name])))
        order = np.lexsort((merged.image_indices, merged.priorities))
        kept = merged.select_rows(order[: self._get_set_limit()])
        self._candidates[name], self._row_counts[name] = [kept], len(kept.values)
        return kept

    def make_prototypes(self, scaling_method: str | None) -> dict[str, Prototypes]:
        """Return the prototypes of each set, in order of image and region."""
        prototypes = {}
        for name in self._candidates:
            values = np.zeros((1, self._feature_counts[name]), np.float32)
            sources = np.array([[-1, -1]])
            if self._candidates[name]:
                kept = self._prune_candidates(name)
                kept = kept.select_rows(np.lexsort((kept.region_indices, kept.image_indices)))
                values, sources = kept.values, np.c_[kept.image_indices, kept.region_indices]
            center = values.mean(axis=0, dtype=np.float64)
            scaling = _fit_scaling(values - center, scaling_method)
            max_norm = np.linalg.norm(_apply_scaling(values - center, scaling), axis=1).max()
            prototypes[name] = Prototypes(values, sources, center, scaling, float(1 + 2 * max_norm))
        return prototypes


def match_prototypes(
    prototypes: dict[str, Prototypes], sets: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return every prototype's nearest region and the distance to it, set after set."""
    _check_set_names(sets, prototypes)
    matches = [prototypes[name].find_nearest(sets[name]) for name in prototypes]
    region_indices, distances = zip(*matches)
    return np.concatenate(region_indices), np.concatenate(distances)
