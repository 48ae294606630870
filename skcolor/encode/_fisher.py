"""The Fisher vector."""

import functools

import numpy as np

from skcolor._utils import inherit_parameter_docs
from skcolor.encode._encoder import ResidualEncoder
from skcolor.encode._mixture import Mixture, Posteriors, fit_mixture


@inherit_parameter_docs
class FisherVector(ResidualEncoder):
    """Encode descriptors as log-likelihood gradients of a Gaussian mixture.

    With z = (x - mean) / sigma and responsibilities q, a component of weight w has the gradient
    mean(q z) / √w with respect to its mean, and mean(q (z² - 1)) / √(2w) with respect to its
    standard deviation. Responsibilities below 1e-5 of the largest are treated as zero. The
    default `normalization` gives the improved Fisher vector.

    Each pyramid cell has ``2 * n_words * n_features`` columns, ordered by component, then by
    gradient (named "mean" and "spread" in the column names), and then by feature.

    Parameters
    ----------
    n_words : int, default=64
        The number of mixture components. More components retain more detail; the time and the
        output's length grow in proportion. It is reduced, with a warning, if the training
        descriptors support fewer clusters.

    Attributes
    ----------
    weights_ : ndarray of shape (n_words,)
        The mixture weights, which sum to 1.
    means_ : ndarray of shape (n_words, n_features)
        The components' means. `n_features` is the descriptor's length after `pca` and `position`.
    variances_ : ndarray of shape (n_words, n_features)
        The diagonals of the components' covariance matrices.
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
    VLAD : First-order residuals with hard assignment.
    BagOfWords : A histogram over a k-means codebook.
    skcolor.presets.make_fisher_classifier : A complete classifier on Fisher vectors.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import Descriptors, FisherVector
    >>> generator = np.random.default_rng(0)
    >>> samples = [Descriptors(generator.random((100, 8))) for _ in range(3)]
    >>> FisherVector(n_words=4, pca=5).fit_transform(samples).shape
    (3, 40)
    """

    def _fit_codebook(self, points: np.ndarray, n_jobs: int | None) -> None:
        mixture = fit_mixture(points, self.n_words, self._seed, n_jobs)
        self.weights_, self.means_, self.variances_ = mixture

    def _get_word_count(self) -> int:
        return len(self.weights_)

    @functools.cached_property
    def _posteriors(self) -> Posteriors:
        return Posteriors(Mixture(self.weights_, self.means_, self.variances_))

    def _compute_statistics(self, points: np.ndarray) -> np.ndarray:
        statistics, _ = self._posteriors.compute_statistics(points)
        return statistics

    def _normalize_statistics(self, statistics: np.ndarray, descriptor_count: int) -> np.ndarray:
        centered_statistics = self._posteriors.center_statistics(statistics)
        soft_counts, residual_sums, squared_residual_sums = centered_statistics
        mean_gradients = residual_sums / np.sqrt(self.variances_)
        sigma_gradients = (squared_residual_sums / self.variances_ - soft_counts) / np.sqrt(2)
        normalizers = descriptor_count * np.sqrt(self.weights_)[:, None]
        return self._normalize_blocks(np.hstack([mean_gradients, sigma_gradients]) / normalizers)

    def _get_cell_column_names(self) -> list[str]:
        component_count, n_features = self.means_.shape
        return [
            f"word{component}_{gradient_name}{feature}"
            for component in range(component_count)
            for gradient_name in ("mean", "spread")
            for feature in range(n_features)
        ]
