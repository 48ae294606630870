"""Encoders that use a k-means codebook."""

import functools
from typing import Any

import numpy as np

from skcolor._algorithms import find_nearest_rows, fit_kmeans, make_panels
from skcolor._numba import (
    LANES,
    allocate_aligned_zeros,
    as_contiguous_array,
    compiled,
    load_masked,
    store_masked,
)
from skcolor._utils import Memory, inherit_parameter_docs, make_string_options
from skcolor.encode._encoder import CodebookEncoder, ResidualEncoder
from skcolor.encode._mixture import Mixture, Posteriors

# The variance of the soft-assignment kernel, as a fraction of the mean squared quantization error.
_RELATIVE_KERNEL_VARIANCE = 0.1
# A lower bound on that error, as a fraction of the descriptors' total variance. The error is 0 if
# the codebook contains every training descriptor.
_MIN_RELATIVE_ERROR = 1e-2


@compiled
def _accumulate_residuals(
    points: np.ndarray, word_indices: np.ndarray, codebook: np.ndarray, sums: np.ndarray
) -> None:
    """Add each point's residual from its visual word to that word's row of `sums`."""
    for point_index in range(len(points)):
        word_index = word_indices[point_index]
        for feature in range(0, points.shape[1], LANES):
            point_values = load_masked(points, (point_index, feature), LANES)
            residual = point_values - load_masked(codebook, (word_index, feature), LANES)
            previous_sums = load_masked(sums, (word_index, feature), LANES)
            store_masked(sums, (word_index, feature), previous_sums + residual)


def _find_nearest_words(codebook: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each point's nearest visual word, and the squared distance to it."""
    return find_nearest_rows(codebook, make_panels(points), len(points))


@inherit_parameter_docs
class BagOfWords(CodebookEncoder):
    """Encode descriptors as an L1-normalized histogram over a k-means codebook.

    Each pyramid cell has `n_words` columns. A cell without descriptors is all zeros.

    Parameters
    ----------
    n_words : int, default=1000
        The number of visual words in the codebook. More words quantize more finely, and need more
        time and training descriptors. It is reduced, with a warning, if it exceeds the number of
        distinct descriptors.
    assignment : {"hard", "soft"}, default="hard"
        "hard" counts each descriptor for its nearest word. "soft" distributes it over the words
        with a Gaussian kernel, whose variance is 0.1 times the mean squared distance from a
        training descriptor to its nearest word.

    Attributes
    ----------
    words_ : ndarray of shape (n_words, n_features)
        The codebook. `n_features` is the descriptor's length after `pca` and `position`.
    soft_variance_ : float or None
        The variance of the Gaussian kernel, or None if ``assignment="hard"``.
    pca_components_ : ndarray of shape (n_components, n_features) or None
        The principal axes, or None without PCA.
    pca_mean_ : ndarray of shape (n_features,) or None
        The mean that is subtracted before the projection, or None without PCA.
    descriptor_width_ : int
        The number of features of an input descriptor.
    position_scale_ : float
        The factor that scales appended positions: the square root of the training descriptors'
        total variance.

    See Also
    --------
    VLAD : Sums of residuals over a k-means codebook.
    FisherVector : Log-likelihood gradients of a Gaussian mixture.
    ExponentialKernel : The chi-squared kernel between histograms.

    Examples
    --------
    >>> from skcolor import BagOfWords, Descriptors
    >>> descriptors = Descriptors([[0, 0], [0, 0], [0, 0], [5, 5]])
    >>> histogram = BagOfWords(n_words=2).fit_transform([descriptors])[0]
    >>> sorted(histogram.tolist())
    [0.25, 0.75]
    """

    _parameter_constraints = {
        **CodebookEncoder._parameter_constraints,
        "assignment": [make_string_options("hard", "soft")],
    }

    def __init__(
        self,
        n_words: int = 1000,
        *,
        assignment: str = "hard",
        pca: int | None = None,
        pyramid: Any = None,
        position: bool = False,
        max_samples: int = 100_000,
        random_state: Any = 0,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_words = n_words
        self.assignment = assignment
        self.pca = pca
        self.pyramid = pyramid
        self.position = position
        self.max_samples = max_samples
        self.random_state = random_state
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_codebook(self, points: np.ndarray, n_jobs: int | None) -> None:
        self.words_, _ = fit_kmeans(points, self.n_words, self._seed)
        self.soft_variance_ = None
        if self.assignment == "soft":
            _, squared_distances = _find_nearest_words(self.words_, points)
            min_error = _MIN_RELATIVE_ERROR * self.position_scale_**2
            quantization_error = max(squared_distances.mean(), min_error)
            self.soft_variance_ = float(_RELATIVE_KERNEL_VARIANCE * quantization_error)

    @functools.cached_property
    def _posteriors(self) -> Posteriors:
        weights = np.full(len(self.words_), 1 / len(self.words_))
        variances = np.full(self.words_.shape, self.soft_variance_)
        return Posteriors(Mixture(weights, self.words_, variances))

    def _compute_statistics(self, points: np.ndarray) -> np.ndarray:
        if self.soft_variance_ is not None:
            statistics, _ = self._posteriors.compute_statistics(points)
            return statistics[:, -1]  # The sum of each word's responsibilities.
        word_indices, _ = _find_nearest_words(self.words_, points)
        return np.bincount(word_indices, minlength=len(self.words_))

    def _normalize_statistics(self, statistics: np.ndarray, descriptor_count: int) -> np.ndarray:
        return statistics / (statistics.sum() or 1)

    def _get_cell_weight(self, cell_count: int) -> float:
        return 1 / cell_count  # Histograms are normalized in the L1 norm.

    def _get_cell_column_names(self) -> list[str]:
        return [f"word{word_index}" for word_index in range(len(self.words_))]


@inherit_parameter_docs
class VLAD(ResidualEncoder):
    """Encode descriptors as a vector of locally aggregated descriptors (VLAD).

    For each visual word of a k-means codebook, the encoder sums the residuals (descriptor minus
    word) of the descriptors that are nearest to it. Each pyramid cell has
    ``n_words * n_features`` columns, ordered by word and then by feature.

    Parameters
    ----------
    n_words : int, default=64
        The number of visual words in the codebook. More words retain more detail; the time and the
        output's length grow in proportion. It is reduced, with a warning, if it exceeds the number
        of distinct descriptors.

    Attributes
    ----------
    words_ : ndarray of shape (n_words, n_features)
        The codebook. `n_features` is the descriptor's length after `pca` and `position`.
    pca_components_ : ndarray of shape (n_components, n_features) or None
        The principal axes, or None without PCA.
    pca_mean_ : ndarray of shape (n_features,) or None
        The mean that is subtracted before the projection, or None without PCA.
    descriptor_width_ : int
        The number of features of an input descriptor.
    position_scale_ : float
        The factor that scales appended positions: the square root of the training descriptors'
        total variance.

    See Also
    --------
    BagOfWords : A histogram over a k-means codebook.
    FisherVector : Adds soft assignment and second-order statistics.

    Examples
    --------
    >>> from skcolor import VLAD, Descriptors
    >>> vlad = VLAD(n_words=1, normalization=None).fit([Descriptors([[0, 0], [2, 2]])])
    >>> vlad.words_.tolist()
    [[1.0, 1.0]]
    >>> vlad.transform([Descriptors([[4, 0]])]).tolist()
    [[3.0, -1.0]]
    """

    def _fit_codebook(self, points: np.ndarray, n_jobs: int | None) -> None:
        self.words_, _ = fit_kmeans(points, self.n_words, self._seed)

    def _compute_statistics(self, points: np.ndarray) -> np.ndarray:
        word_indices, _ = _find_nearest_words(self.words_, points)
        residual_sums = allocate_aligned_zeros(*self.words_.shape)
        codebook = as_contiguous_array(self.words_)
        _accumulate_residuals(as_contiguous_array(points), word_indices, codebook, residual_sums)
        return residual_sums

    def _normalize_statistics(self, statistics: np.ndarray, descriptor_count: int) -> np.ndarray:
        return self._normalize_blocks(statistics / descriptor_count)

    def _get_cell_column_names(self) -> list[str]:
        return [f"word{index}_{feature}" for index, feature in np.ndindex(self.words_.shape)]
