"""Second-order pooling."""

from typing import Any

import numpy as np

from skcolor._algorithms import PANEL, compute_dot_products, make_panels
from skcolor._utils import Memory, inherit_parameter_docs, make_real_interval, normalize_l2
from skcolor.encode._encoder import CodebookEncoder

# The constant feature, in units of the descriptors' standard deviation. Its products are the means.
_CONSTANT_FEATURE = 0.3
# Eigenvalues below this fraction of the largest are rounding errors, which a root amplifies.
_MIN_RELATIVE_EIGENVALUE = 1e-6


@inherit_parameter_docs
class SecondOrderPooling(CodebookEncoder):
    """Encode descriptors as a matrix power of their second moments.

    Each descriptor x gets a constant feature, so that M = mean(x xᵀ) holds the means too. The row
    is the upper triangle of M to the matrix power `power`, with unit Frobenius norm. It has no
    codebook, and holds the correlations between features, which :class:`FisherVector` omits.

    Each pyramid cell has ``(n_features + 1) * (n_features + 2) / 2`` columns.

    Parameters
    ----------
    power : float, default=0.25
        The exponent of the eigenvalues, from 0.01 to 1. Lower it to give directions of small
        variance more influence.

    Attributes
    ----------
    pca_components_ : ndarray of shape (n_components, n_features) or None
        The principal axes, or None without PCA.
    pca_mean_ : ndarray of shape (n_features,) or None
        The mean that is subtracted before the projection, or None without PCA.
    descriptor_width_ : int
        The number of features of an input descriptor.
    position_scale_ : float
        The square root of the training descriptors' total variance. It scales the constant
        feature and any appended positions.
    matrix_size_ : int
        The number of rows of M.

    See Also
    --------
    FisherVector : First- and second-order statistics for each component of a mixture.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import Descriptors, SecondOrderPooling
    >>> generator = np.random.default_rng(0)
    >>> samples = [Descriptors(generator.random((100, 8))) for _ in range(3)]
    >>> SecondOrderPooling(pca=4).fit_transform(samples).shape
    (3, 15)
    """

    _parameter_constraints = {
        **{
            name: constraint
            for name, constraint in CodebookEncoder._parameter_constraints.items()
            if name != "n_words"
        },
        "power": [make_real_interval(0.01, 1)],
    }
    n_words = 1

    def __init__(
        self,
        power: float = 0.25,
        *,
        pca: int | None = None,
        pyramid: Any = None,
        position: bool = False,
        max_samples: int = 100_000,
        random_state: Any = 0,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.power = power
        self.pca = pca
        self.pyramid = pyramid
        self.position = position
        self.max_samples = max_samples
        self.random_state = random_state
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_codebook(self, points: np.ndarray, n_jobs: int | None) -> None:
        self.matrix_size_ = points.shape[1] + 1

    def _get_word_count(self) -> int:
        return 1

    def _compute_statistics(self, points: np.ndarray) -> np.ndarray:
        size = self.matrix_size_
        if not len(points):
            return np.zeros((size, size))
        features = np.empty((size, len(points)), np.float32)
        features[:-1], features[-1] = points.T, _CONSTANT_FEATURE * self.position_scale_
        panels = make_panels(features)
        products = np.empty((size, len(panels) * PANEL), np.float32)
        compute_dot_products(features, panels, 0, len(panels), products)
        return products[:, :size]

    def _normalize_statistics(self, statistics: np.ndarray, descriptor_count: int) -> np.ndarray:
        eigenvalues, eigenvectors = np.linalg.eigh(statistics / descriptor_count)
        eigenvalues = (eigenvalues - _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]).clip(0)
        matrix = (eigenvectors * eigenvalues**self.power) @ eigenvectors.T
        # An entry above the diagonal stands for two entries of the symmetric matrix.
        matrix *= np.where(np.eye(len(matrix), dtype=bool), 1, np.sqrt(2))
        return normalize_l2(matrix[~np.tri(len(matrix), k=-1, dtype=bool)])

    def _get_cell_column_names(self) -> list[str]:
        return [f"moment{row}_{column}" for row, column in zip(*np.triu_indices(self.matrix_size_))]
