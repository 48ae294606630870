"""The kernel exp(-gamma * D / A), where A is the mean training distance."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_non_negative, validate_data


def compute_mean_distance(distances: np.ndarray) -> Any:
    """Return the mean off-diagonal distance of each channel, or 1 if all distances are zero."""
    sample_count = len(distances)
    total = distances.sum(axis=(0, 1), dtype=np.float64) - np.trace(distances, dtype=np.float64)
    pair_count = max(sample_count * (sample_count - 1), 1)
    return np.where(total > 0, total / pair_count, 1.0)[()]


def exponentiate_distances(distances: np.ndarray, rate: float) -> np.ndarray:
    """Replace `distances` by exp(-rate * distances), in place."""
    distances *= -rate
    return np.exp(distances, out=distances)


def normalize_weights(weights: Any, count: int) -> np.ndarray:
    """Return `count` weights that sum to 1. None means equal weights."""
    values = np.ones(count) if weights is None else np.asarray(weights, float)
    is_valid = values.shape == (count,) and np.isfinite(values).all() and values.min() >= 0
    if not is_valid or not values.any():
        raise ValueError(
            f"weights must be {count} non-negative numbers, not all zero, got {weights!r}."
        )
    return values / values.sum()


def check_distances(estimator: Any, X: Any, training: bool) -> np.ndarray:
    """Return precomputed distances to the training samples, with or without a channel axis."""
    X = validate_data(estimator, X, reset=training, allow_nd=True, dtype=[np.float64, np.float32])
    check_non_negative(X, type(estimator).__name__)
    if X.ndim > 3 or (training and X.shape[0] != X.shape[1]):
        raise ValueError(
            "X must have shape (n_samples, n_samples) or (n_samples, n_samples, n_channels), "
            f"got {X.shape}. Pass the distances between the training samples."
        )
    if not training and X.shape[2:] != np.shape(estimator.mean_distance_):
        channel_count = np.size(estimator.mean_distance_)
        raise ValueError(f"X must have {channel_count} channels, as in fit, got shape {X.shape}.")
    return X


def compute_combined_kernel(distances: np.ndarray, factors: np.ndarray, gamma: float) -> np.ndarray:
    """Return exp(-gamma * Σ factor * D) over the channels of `distances`, as a new array."""
    return exponentiate_distances(np.einsum("ijc,c->ij", np.atleast_3d(distances), factors), gamma)
