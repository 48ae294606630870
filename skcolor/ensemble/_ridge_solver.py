"""Ridge regressions on shared rows, solved in the dual by conjugate gradients.

With S the diagonal matrix of the square roots of the sample weights, and P the projection that
removes the direction S 1, the dual coefficients are S u, where (P S K S P + ridge * I) u = P S y.
The projection leaves the intercept unpenalized. All problems share each product with the kernel K.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skcolor.ensemble._base import Targets

_MAX_GRAM_SAMPLES = 6000  # Their Gram matrix takes 288 MB.
_BLOCK_VALUES = 1 << 24  # The size of the centered copy of a block of columns.
_MAX_ITERATIONS = 500
_TOLERANCES = {4: 1e-4, 8: 1e-9}  # On the relative residual, by the rows' bytes per value.


def _dot_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


class RidgeSolver:
    """Fits any problem on any subset of `rows`. Vectors have shape (n_problems, n_samples)."""

    def __init__(self, rows: np.ndarray, targets: Targets, C: float) -> None:
        self._rows, self._targets = rows, targets
        sample_weights = targets.weights.max(axis=1)
        fractions = sample_weights / (sample_weights.sum() or 1.0)
        self.mean = fractions.astype(rows.dtype) @ rows
        # A product with the Gram matrix replaces two products with the rows.
        has_gram = len(rows) <= min(_MAX_GRAM_SAMPLES, 2 * rows.shape[1])
        self._gram = np.zeros((len(rows), len(rows))) if has_gram else None
        variance, block_width = 0.0, max(_BLOCK_VALUES // len(rows), 1)
        for start in range(0, rows.shape[1], block_width):
            columns = slice(start, start + block_width)
            block = rows[:, columns] - self.mean[columns]
            variance += fractions @ _dot_rows(block, block)
            if self._gram is not None:
                self._gram += block @ block.T
        if not np.isfinite(variance):
            raise ValueError(f"The variance of X overflows {rows.dtype}. Rescale X.")
        self._ridge = (variance or 1.0) / C

    def compute_coefficients(self, duals: np.ndarray) -> np.ndarray:
        """Return the weight vectors, which are `duals` times the centered rows."""
        duals = duals.astype(self._rows.dtype)
        return duals @ self._rows - np.outer(duals.sum(axis=1), self.mean)

    def _multiply_by_kernel(self, duals: np.ndarray) -> np.ndarray:
        if self._gram is not None:
            return duals @ self._gram
        coefficients = self.compute_coefficients(duals)
        return coefficients @ self._rows.T - (coefficients @ self.mean)[:, None]

    def _solve(self, signs: np.ndarray, fractions: np.ndarray, roots: np.ndarray) -> np.ndarray:
        def project(values: np.ndarray) -> np.ndarray:
            return roots * (values - _dot_rows(fractions, values)[:, None])

        residuals = project(signs)
        solutions, directions = np.zeros_like(residuals), residuals.copy()
        squared_norms = _dot_rows(residuals, residuals)
        max_squared_norms = _TOLERANCES[self._rows.itemsize] ** 2 * (roots**2).sum(axis=1)
        for _ in range(_MAX_ITERATIONS):
            if not (is_pending := squared_norms > max_squared_norms).any():
                break
            products = project(self._multiply_by_kernel(roots * directions))
            products += self._ridge * directions
            curvatures = np.where(is_pending, _dot_rows(directions, products), np.inf)
            steps = (squared_norms / curvatures)[:, None]
            solutions += steps * directions
            residuals -= steps * products
            previous_norms = np.where(is_pending, squared_norms, np.inf)
            squared_norms = _dot_rows(residuals, residuals)
            directions = residuals + (squared_norms / previous_norms)[:, None] * directions
        else:
            warnings.warn(
                f"OneVsRestRidge did not converge in {_MAX_ITERATIONS} iterations. Lower C.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return roots * solutions

    def fit(self, problems: list[int], train: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the dual coefficients, the scores of the mean row, and those of all rows."""
        signs = np.where(self._targets.is_positive.T[problems], 1.0, -1.0)
        weights = np.zeros(signs.shape)
        weights[:, train] = self._targets.weights.T[problems][:, train]
        totals = weights.sum(axis=1, keepdims=True)
        fractions = weights / np.where(totals > 0, totals, 1)
        duals = self._solve(signs, fractions, np.sqrt(weights))
        scores = self._multiply_by_kernel(duals)
        # A label that is ignored in every sample is absent.
        biases = np.where(totals[:, 0] > 0, _dot_rows(fractions, signs - scores), -1.0)
        return duals, biases, scores + biases[:, None]

    def score_fold(self, problems: list[int], train: np.ndarray, test: np.ndarray) -> np.ndarray:
        _, _, scores = self.fit(problems, train)
        return scores.T[test]
