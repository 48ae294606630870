"""Explicit features that approximate the EMD kernel."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skcolor._config import WorkerContextMixin
from skcolor._utils import (
    MEMORY_CONSTRAINTS,
    PARALLEL_CONSTRAINTS,
    POSITIVE,
    POSITIVE_INTEGER,
    RANDOM_STATE_CONSTRAINTS,
    Memory,
    Samples,
    SequenceInputMixin,
    as_sample_list,
    draw_seed,
    inherit_parameter_docs,
)
from skcolor.kernels._emd_kernel import EMDKernel

_MIN_EIGENVALUE_RATIO = 1e-6  # Relative to the largest. It matches the distances' accuracy.


@inherit_parameter_docs
class EMDNystroem(
    SequenceInputMixin,
    WorkerContextMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseEstimator,
):
    """Nyström approximation of the EMD kernel, as features for a linear model.

    Time and memory are linear in the number of samples. The EMD kernel can be indefinite, so the
    eigenvalues of the landmarks' kernel are replaced by their absolute values, and clipped from
    below at the magnitude of the most negative one.

    Parameters
    ----------
    n_components : int, default=1000
        The number of landmarks drawn from the training samples, and of output features. Raise it
        for a closer approximation; the time per sample is proportional to it. A value above the
        number of training samples is reduced to that number, with a warning.
    gamma : float, default=1.0
        The kernel's decay rate, in units of 1 / the landmarks' mean distance. Raise it for a more
        local kernel, which fits the training set more closely, and lower it for a smoother one.

    Attributes
    ----------
    landmark_indices_ : ndarray of shape (n_components,)
        The indices of the landmarks in the training samples, in increasing order.
    kernel_ : EMDKernel
        The kernel, fitted on the landmarks.
    normalization_ : ndarray of shape (n_components, n_components)
        The matrix that maps a row of that kernel to features.

    See Also
    --------
    EMDKernel : The exact kernel, whose time and memory are quadratic in the number of samples.
    sklearn.kernel_approximation.Nystroem : The same method for feature vectors.

    Examples
    --------
    >>> from skcolor import EMDNystroem, Signature
    >>> signatures = [Signature([[position]], [1]) for position in range(5)]
    >>> EMDNystroem(n_components=3).fit_transform(signatures).shape
    (5, 3)
    """

    _parameter_constraints = {
        "n_components": [POSITIVE_INTEGER],
        "gamma": [POSITIVE],
        **RANDOM_STATE_CONSTRAINTS,
        **MEMORY_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        n_components: int = 1000,
        gamma: float = 1.0,
        *,
        random_state: Any = 0,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_components = n_components
        self.gamma = gamma
        self.random_state = random_state
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Samples, y: Any = None) -> Self:
        """Draw the landmarks, and compute the eigendecomposition of their kernel.

        Parameters
        ----------
        X : sequence of Signature
            The training signatures.
        y : None
            Ignored.

        Returns
        -------
        object
            This estimator.
        """
        self._validate_params()
        signatures = as_sample_list(X)
        if self.n_components > len(signatures) > 0:
            warnings.warn(
                f"EMDNystroem reduced n_components={self.n_components} to n_samples="
                f"{len(signatures)}. Lower n_components, or use EMDKernel, which costs the same.",
                stacklevel=2,
            )
        permutation = np.random.default_rng(draw_seed(self.random_state)).permutation(
            len(signatures)
        )
        self.landmark_indices_ = np.sort(permutation[: self.n_components])
        self.kernel_ = EMDKernel(
            gamma=self.gamma, memory=self.memory, n_jobs=self.n_jobs, verbose=self.verbose
        )
        landmarks = [signatures[index] for index in self.landmark_indices_]
        kernel = np.asarray(self.kernel_.fit_transform(landmarks))
        eigenvalues, eigenvectors = np.linalg.eigh(kernel)
        eigenvalue_floor = max(-eigenvalues[0], _MIN_EIGENVALUE_RATIO * eigenvalues[-1])
        clipped_eigenvalues = np.maximum(np.abs(eigenvalues), eigenvalue_floor)
        self.normalization_ = eigenvectors / np.sqrt(clipped_eigenvalues)
        self._n_features_out = len(eigenvalues)
        return self

    def transform(self, X: Samples) -> np.ndarray:
        """Return features whose dot products approximate the EMD kernel.

        Parameters
        ----------
        X : sequence of Signature
            The signatures.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The features.
        """
        check_is_fitted(self)
        return np.asarray(self.kernel_.transform(X)) @ self.normalization_
