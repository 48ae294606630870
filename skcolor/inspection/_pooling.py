"""Derivatives of the encoders that pool moments without a codebook."""

import copy
from typing import Any

import numpy as np

from skcolor.inspection._encoders import PointScorer, attribute_cell_means
from skcolor.inspection._rows import backpropagate_l2_normalization
from skcolor.inspection._trace import Contributions, Trace
from skcolor.records import as_descriptors

_MIN_RELATIVE_GAP = 1e-4  # Eigenvalues that differ by less than this fraction count as equal.


def trace_mean_pooling(encoder: Any, sample: Any) -> Trace:
    """Trace the L2-normalized sum of the descriptors."""
    descriptors = as_descriptors(sample, type(encoder).__name__)

    def backpropagate(gradient: np.ndarray, contributions: list[Contributions]) -> float:
        if len(descriptors) > 1:  # The weight of a single descriptor has no effect.
            total = descriptors.values.sum(axis=0, dtype=np.float64)
            values = descriptors.values @ backpropagate_l2_normalization(total, gradient)
            contributions.append(Contributions(descriptors.regions, values))
        return 0.0

    return Trace(encoder.transform_sample(descriptors), backpropagate)


def _unpack_symmetric(row: np.ndarray, size: int) -> np.ndarray:
    """Invert the packing of an upper triangle whose off-diagonal entries are scaled by √2."""
    upper = np.zeros((size, size))
    upper[np.triu_indices(size)] = row
    return (upper + upper.T) / np.where(np.eye(size, dtype=bool), 2, np.sqrt(2))


def _make_quadratic_scorer(
    moments: np.ndarray, row: np.ndarray, gradient: np.ndarray, power: float
) -> PointScorer:
    """Return the derivative of ``gradient @ row`` along a point's outer product.

    `row` is the normalized `power` of `moments`. In the eigenbasis, a matrix function's derivative
    multiplies each entry by a divided difference of the function's values at two eigenvalues.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(moments)
    eigenvalues = eigenvalues.clip(np.finfo(np.float32).eps * eigenvalues[-1] or 1.0)
    output, output_gradient = (
        eigenvectors.T @ _unpack_symmetric(item, len(moments)) @ eigenvectors
        for item in (row, gradient - row * (row @ gradient))
    )
    powers, gaps = np.diagonal(output), eigenvalues[:, None] - eigenvalues
    is_distinct = np.abs(gaps) > _MIN_RELATIVE_GAP * np.maximum.outer(eigenvalues, eigenvalues)
    slopes = np.tile(power * powers / eigenvalues, (len(moments), 1))
    np.divide(powers[:, None] - powers, gaps, out=slopes, where=is_distinct)
    matrix = eigenvectors @ (slopes * output_gradient) @ eigenvectors.T
    # The last feature is a constant, so its terms are linear in the point.
    quadratic = matrix[:-1, :-1].astype(np.float32)
    linear = (2 * np.sqrt(moments[-1, -1]) * matrix[-1, :-1]).astype(np.float32)
    return lambda points: np.einsum("ij,ij->i", points @ quadratic + linear, points)


def trace_second_order_pooling(encoder: Any, sample: Any) -> Trace:
    """Trace the normalized matrix power of each cell's second moments."""
    descriptors, cell_moments = as_descriptors(sample, type(encoder).__name__), []

    def record_moments(statistics: np.ndarray, descriptor_count: int) -> np.ndarray:
        cell_moments.append(statistics / descriptor_count)
        return encoder._normalize_statistics(statistics, descriptor_count)

    recording_encoder = copy.copy(encoder)
    recording_encoder._normalize_statistics = record_moments
    row = recording_encoder.encode_descriptors(descriptors)

    def backpropagate(gradient: np.ndarray, contributions: list[Contributions]) -> float:
        if len(descriptors):
            cell_count = len(cell_moments)
            cell_weight = encoder._get_cell_weight(cell_count)
            cell_rows = np.split(row / cell_weight, cell_count)
            cell_gradients = np.split(gradient * cell_weight, cell_count)
            scorers = [
                _make_quadratic_scorer(moments, cell_row, cell_gradient, encoder.power)
                for moments, cell_row, cell_gradient in zip(cell_moments, cell_rows, cell_gradients)
            ]
            values = attribute_cell_means(encoder, descriptors, scorers)
            contributions.append(Contributions(descriptors.regions, values))
        return 0.0

    return Trace(row, backpropagate)
