"""Derivatives of the steps that transform rows."""

import numpy as np
from sklearn.preprocessing import Normalizer, StandardScaler

from skcolor.inspection._trace import Contributions, Trace
from skcolor.kernels import ExponentialKernel

_ROWS_PER_BATCH = 64


def backpropagate_l2_normalization(values: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Return the gradient with respect to `values`, from that to ``normalize_l2(values)``."""
    norms = np.linalg.norm(values, axis=-1, keepdims=True)
    norms[norms == 0] = np.inf
    directions = values / norms
    return (gradient - directions * (directions * gradient).sum(axis=-1, keepdims=True)) / norms


def trace_standard_scaler(scaler: StandardScaler, row: np.ndarray) -> Trace:
    """Trace the standardization of `row`."""
    scales = scaler.scale_ if scaler.with_std else 1.0
    output = (row - (scaler.mean_ if scaler.with_mean else 0.0)) / scales
    return Trace(output, lambda gradient, contributions: gradient / scales)


def trace_normalizer(normalizer: Normalizer, row: np.ndarray) -> Trace:
    """Trace the scaling of `row` to unit norm."""
    norm = np.linalg.norm(row, {"l1": 1, "l2": 2, "max": np.inf}[normalizer.norm]) or 1.0
    output = row / norm
    norm_gradient = output if normalizer.norm == "l2" else np.sign(row)
    if normalizer.norm == "max":
        norm_gradient = norm_gradient * (np.arange(len(row)) == np.abs(row).argmax())
    return Trace(
        output,
        lambda gradient, contributions: (gradient - (gradient @ output) * norm_gradient) / norm,
    )


def trace_exponential_kernel(kernel: ExponentialKernel, row: np.ndarray) -> Trace:
    """Trace the kernel between `row` and the training rows."""
    row = row.astype(np.float32)
    (kernel_row,) = np.asarray(kernel.transform(row[None]))

    def backpropagate(gradient: np.ndarray, contributions: list[Contributions]) -> np.ndarray:
        distance_gradient = -kernel.gamma / kernel.mean_distance_ * kernel_row * gradient
        support_indices, row_gradient = np.flatnonzero(distance_gradient), np.zeros(len(row))
        for start in range(0, len(support_indices), _ROWS_PER_BATCH):
            indices = support_indices[start : start + _ROWS_PER_BATCH]
            training_rows = kernel.rows_[indices]
            differences = row - training_rows
            if kernel.metric == "chi2":  # The derivative of (x - y)² / (x + y) is r (2 - r).
                ratios = differences / np.maximum(row + training_rows, 1e-30)
                row_gradient += distance_gradient[indices] @ (ratios * (2 - ratios))
            else:
                row_gradient += 2 * (distance_gradient[indices].astype(np.float32) @ differences)
        return row_gradient

    return Trace(kernel_row, backpropagate)
