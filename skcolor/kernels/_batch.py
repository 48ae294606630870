"""A list of signatures, concatenated into the flat arrays that the solver reads."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skcolor._cache import hash_value
from skcolor._utils import Samples, annotate_sample_error, as_sample_list, check_feature_count
from skcolor.kernels._ground_distances import compute_center_statistics
from skcolor.kernels._simplex import TOTAL_MASS
from skcolor.records import Signature, make_input_type_error


@dataclass(frozen=True, eq=False)
class SignatureBatch:
    """Concatenated signatures, without their clusters of weight zero.

    Attributes
    ----------
    centers : ndarray of shape (n_centers, n_features)
        The centers of all signatures.
    weights : ndarray of shape (n_centers,)
        Their weights, which sum to 1 in each signature.
    starts : ndarray of shape (n_signatures + 1,)
        Signature `i` has the rows `starts[i]:starts[i + 1]` of `centers` and `weights`.
    integer_masses : ndarray of shape (n_centers,)
        The weights, rounded to integers that sum to `TOTAL_MASS` in each signature.
    center_statistics : ndarray of shape (3, n_centers)
        The result of `compute_center_statistics`.
    cast_error_bounds : ndarray of shape (n_signatures,)
        The largest change in a signature's distances from casting its centers to float32.
    keys : ndarray of shape (n_signatures,)
        The content hash of each signature.
    """

    centers: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    integer_masses: np.ndarray
    center_statistics: np.ndarray
    cast_error_bounds: np.ndarray
    keys: np.ndarray

    @classmethod
    def from_arrays(
        cls, centers: np.ndarray, weights: np.ndarray, starts: np.ndarray
    ) -> "SignatureBatch":
        """Rebuild a batch from the three arrays that a model file stores."""
        split_centers = np.split(centers, starts[1:-1])
        split_weights = np.split(weights, starts[1:-1])
        signatures = list(map(Signature, split_centers, split_weights))
        return make_signature_batch(signatures, "load_model")

    def __len__(self) -> int:
        return len(self.keys)

    def get_signature(self, index: int) -> Signature:
        """Return the signature at `index`."""
        rows = slice(*self.starts[index : index + 2])
        return Signature(self.centers[rows], self.weights[rows])

    def take(self, indices: np.ndarray) -> "SignatureBatch":
        """Return the signatures at increasing `indices`, without a copy if they are consecutive."""
        cluster_counts = self.starts[indices + 1] - self.starts[indices]
        starts = np.concatenate([[0], np.cumsum(cluster_counts)])
        rows: Any = slice(self.starts[indices[0]], self.starts[indices[-1] + 1])
        if indices[-1] - indices[0] >= len(indices):
            offsets = np.repeat(self.starts[indices] - starts[:-1], cluster_counts)
            rows = np.arange(starts[-1]) + offsets
        return SignatureBatch(
            centers=self.centers[rows],
            weights=self.weights[rows],
            starts=starts,
            integer_masses=self.integer_masses[rows],
            center_statistics=self.center_statistics[:, rows],
            cast_error_bounds=self.cast_error_bounds[indices],
            keys=self.keys[indices],
        )


class _BatchEntry(NamedTuple):
    """One signature's part of the fields of `SignatureBatch`."""

    centers: np.ndarray
    weights: np.ndarray
    integer_masses: np.ndarray
    center_statistics: np.ndarray
    cast_error_bound: float
    key: bytes | None


def _make_batch_entry(centers: np.ndarray, weights: np.ndarray) -> _BatchEntry:
    if not weights.all():
        centers, weights = centers[weights > 0], weights[weights > 0]
    cast_error_bound = 0.0
    if centers.dtype != np.float32:
        with np.errstate(over="ignore"):
            float32_centers = centers.astype(np.float32)
            if np.array_equal(float32_centers, centers):
                centers = float32_centers
            else:  # The bound follows from the triangle inequality.
                cast_error_bound = weights @ np.linalg.norm(centers - float32_centers, axis=1)
    # Rounding the cumulative sum makes the masses sum to exactly TOTAL_MASS.
    integer_masses = np.rint(np.cumsum(weights) * TOTAL_MASS).astype(np.int32)
    integer_masses[1:] -= integer_masses[:-1].copy()
    statistics = compute_center_statistics(centers)
    key = hash_value((centers, weights))
    return _BatchEntry(centers, weights, integer_masses, statistics, cast_error_bound, key)


def infer_feature_count(samples: list[Any]) -> int:
    """Return the first nonzero feature count of the signatures in `samples`, or 1 if none."""
    counts = (sample.centers.shape[1] for sample in samples if isinstance(sample, Signature))
    return next(filter(None, counts), 1)


def make_signature_batch(
    X: Samples, caller_name: str, n_features: int | None = None
) -> SignatureBatch:
    """Validate and concatenate signatures. `n_features` defaults to that of the first one."""
    samples = as_sample_list(X)
    if not samples:
        raise ValueError(f"{caller_name} needs at least one signature, got n_samples=0.")
    n_features = n_features or infer_feature_count(samples)
    entries = []
    for index, sample in enumerate(samples):
        with annotate_sample_error(index):
            if not isinstance(sample, Signature):
                raise make_input_type_error(caller_name, "signatures", "SignatureClusterer", sample)
            centers = check_feature_count(sample.centers, n_features)
            entries.append(_make_batch_entry(centers, sample.weights))
    return SignatureBatch(
        centers=np.concatenate([entry.centers for entry in entries]),
        weights=np.concatenate([entry.weights for entry in entries]),
        starts=np.cumsum([0, *(len(entry.weights) for entry in entries)]),
        integer_masses=np.concatenate([entry.integer_masses for entry in entries]),
        center_statistics=np.hstack([entry.center_statistics for entry in entries]),
        cast_error_bounds=np.array([entry.cast_error_bound for entry in entries]),
        keys=np.array([entry.key for entry in entries], "S16"),
    )
