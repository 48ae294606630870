"""Exponential kernels between feature vectors."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from skcolor._algorithms import compute_mean_distance, exponentiate_distances
from skcolor._numba import (
    LANES,
    Lanes,
    as_contiguous_array,
    compiled,
    full,
    inlined,
    lane_sum,
    load,
    load_masked,
    maximum,
    multiply_add,
)
from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    POSITIVE,
    check_kernel_memory,
    inherit_parameter_docs,
    make_string_options,
    run_tasks,
    track_progress,
)

_CHUNK_FEATURES = 1024  # Four chunks of columns fit in the L1 cache, while rows are read from L2.
_BLOCK_ROWS = 64
_MAX_BLOCK_COLUMNS = 1024
_MAX_BLOCK_TERMS = 1 << 32


@inlined
def _add_terms(sums: Lanes, row_values: Lanes, column_values: Lanes, is_chi2: bool) -> Lanes:
    """Return `sums` plus each feature's contribution to the distance."""
    differences = row_values - column_values
    factors = differences / maximum(row_values + column_values, 1e-30) if is_chi2 else differences
    return multiply_add(differences, factors, sums)


@inlined
def _compute_four_distances(
    row: np.ndarray, columns: tuple[np.ndarray, ...], is_chi2: bool
) -> tuple[float, float, float, float]:
    """Return the distances from `row` to four `columns`, which share each load of `row`."""
    tail_start = len(row) & -LANES
    column_0, column_1, column_2, column_3 = columns
    sum_0 = sum_1 = sum_2 = sum_3 = full(0.0, LANES)
    for feature in range(0, tail_start, LANES):
        values = load(row, feature, LANES)
        sum_0 = _add_terms(sum_0, values, load(column_0, feature, LANES), is_chi2)
        sum_1 = _add_terms(sum_1, values, load(column_1, feature, LANES), is_chi2)
        sum_2 = _add_terms(sum_2, values, load(column_2, feature, LANES), is_chi2)
        sum_3 = _add_terms(sum_3, values, load(column_3, feature, LANES), is_chi2)
    if tail_start < len(row):
        values = load_masked(row, tail_start, LANES)
        sum_0 = _add_terms(sum_0, values, load_masked(column_0, tail_start, LANES), is_chi2)
        sum_1 = _add_terms(sum_1, values, load_masked(column_1, tail_start, LANES), is_chi2)
        sum_2 = _add_terms(sum_2, values, load_masked(column_2, tail_start, LANES), is_chi2)
        sum_3 = _add_terms(sum_3, values, load_masked(column_3, tail_start, LANES), is_chi2)
    return lane_sum(sum_0), lane_sum(sum_1), lane_sum(sum_2), lane_sum(sum_3)


@compiled
def _add_distances(rows: np.ndarray, columns: np.ndarray, is_chi2: bool, out: np.ndarray) -> None:
    """Add the distance between `rows[i]` and `columns[j]` to `out[i, j]`."""
    last_column = len(columns) - 1
    for start in range(0, rows.shape[1], _CHUNK_FEATURES):
        chunk = slice(start, start + _CHUNK_FEATURES)
        for column in range(0, len(columns), 4):
            # An incomplete group is padded with the last column.
            column_group = (
                columns[column, chunk],
                columns[min(column + 1, last_column), chunk],
                columns[min(column + 2, last_column), chunk],
                columns[min(column + 3, last_column), chunk],
            )
            for row in range(len(rows)):
                distances = _compute_four_distances(rows[row, chunk], column_group, is_chi2)
                for offset, distance in enumerate(distances):
                    if column + offset <= last_column:
                        out[row, column + offset] += distance


def _run_block_task(
    block_slices: Any, rows: np.ndarray, columns: np.ndarray, is_chi2: bool
) -> tuple[Any, np.ndarray]:
    distances = np.zeros((len(rows), len(columns)))
    _add_distances(as_contiguous_array(rows), as_contiguous_array(columns), is_chi2, distances)
    return block_slices, distances


@inherit_parameter_docs
class ExponentialKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The kernel exp(-gamma * D / A) between rows, such as histograms or Fisher vectors.

    A is the mean distance over pairs of distinct training rows, as in :class:`EMDKernel`, so the
    two combine in :class:`MultiFeatureKernelSum`. Rows are cast to float32.

    Parameters
    ----------
    metric : {"sqeuclidean", "chi2"}, default="sqeuclidean"
        The distance D. "sqeuclidean" is Σ (x - y)², which gives a Gaussian kernel. "chi2" is
        Σ (x - y)² / (x + y), which suits histograms and requires non-negative rows.
    gamma : float, default=1.0
        The kernel's decay rate, in units of 1 / A. Raise it for a more local kernel, which fits
        the training set more closely, and lower it for a smoother one.

    Attributes
    ----------
    mean_distance_ : float
        The scale A, or 1 if all training distances are zero.
    rows_ : ndarray of shape (n_training_samples, n_features)
        A float32 copy of the training rows.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Defined only if `X` has string column names.

    See Also
    --------
    EMDKernel : The kernel between signatures.
    MultiFeatureKernelSum : Combines the kernels of several descriptors.

    Examples
    --------
    >>> from skcolor import ExponentialKernel
    >>> kernel = ExponentialKernel("chi2").fit([[1, 0], [0, 1]])
    >>> kernel.transform([[1, 0]]).round(2).tolist()
    [[1.0, 0.37]]
    """

    _parameter_constraints = {
        "metric": [make_string_options("sqeuclidean", "chi2")],
        "gamma": [POSITIVE],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        metric: str = "sqeuclidean",
        gamma: float = 1.0,
        *,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.metric = metric
        self.gamma = gamma
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _n_features_out(self) -> int:
        return len(self.rows_)

    def _check_rows(self, X: Any, is_fit: bool) -> np.ndarray:
        X = validate_data(self, X, reset=is_fit, dtype=np.float32, order="C", copy=is_fit)
        if self.metric == "chi2":
            check_non_negative(X, "ExponentialKernel(metric='chi2')")
        return X

    def _compute_distances(self, rows: np.ndarray) -> np.ndarray:
        check_kernel_memory(len(rows), len(self.rows_), copies=1)
        distances = np.empty((len(rows), len(self.rows_)))
        is_symmetric, is_chi2 = rows is self.rows_, self.metric == "chi2"
        block_columns = _MAX_BLOCK_TERMS // (_BLOCK_ROWS * rows.shape[1])
        block_columns = min(max(block_columns, _BLOCK_ROWS), _MAX_BLOCK_COLUMNS)
        blocks = [
            (slice(row, row + _BLOCK_ROWS), slice(column, column + block_columns))
            for row in range(0, len(rows), _BLOCK_ROWS)
            for column in range(row if is_symmetric else 0, len(self.rows_), block_columns)
        ]
        tasks = (
            ((row_slice, column_slice), rows[row_slice], self.rows_[column_slice], is_chi2)
            for row_slice, column_slice in blocks
        )
        n_jobs = self.n_jobs if len(blocks) > 1 else 1
        with track_progress(self.verbose, "Distances", len(blocks), "block") as advance_progress:
            for (row_slice, column_slice), block in run_tasks(_run_block_task, tasks, n_jobs):
                if not np.isfinite(block).all():
                    max_value = max(np.abs(rows).max(), np.abs(self.rows_).max())
                    raise ValueError(
                        f"Distances with metric={self.metric!r} overflow float32: "
                        f"max(abs(X))={max_value:g}. Rescale X."
                    )
                distances[row_slice, column_slice] = block
                if is_symmetric:
                    distances[column_slice, row_slice] = block.T
                advance_progress(1)
        return distances

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the training rows, and compute their mean distance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.

        Returns
        -------
        object
            This estimator.
        """
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the training kernel.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_samples)
            The kernel, with values from 0 to 1.
        """
        self._validate_params()
        self.rows_ = self._check_rows(X, is_fit=True)
        distances = self._compute_distances(self.rows_)
        self.mean_distance_ = compute_mean_distance(distances)
        return exponentiate_distances(distances, self.gamma / self.mean_distance_)

    def transform(self, X: Any) -> np.ndarray:
        """Return the kernel between `X` and the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_training_samples)
            The kernel, with values from 0 to 1.
        """
        check_is_fitted(self)
        distances = self._compute_distances(self._check_rows(X, is_fit=False))
        return exponentiate_distances(distances, self.gamma / self.mean_distance_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.metric == "chi2"
        return tags
