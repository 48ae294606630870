"""The Earth Mover's Distance to the training samples, its kernel, and its gradient."""

import itertools
import traceback
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skcolor._algorithms import (
    check_distances,
    compute_combined_kernel,
    compute_mean_distance,
    exponentiate_distances,
    normalize_weights,
)
from skcolor._config import WorkerContextMixin
from skcolor._evaluation import iter_transformers
from skcolor._utils import (
    MEMORY_CONSTRAINTS,
    PARALLEL_CONSTRAINTS,
    POSITIVE,
    Memory,
    Samples,
    as_sample_list,
    inherit_parameter_docs,
    make_string_options,
    split_into_chunks,
)
from skcolor.kernels._batch import make_signature_batch
from skcolor.kernels._block import FAST_METRIC
from skcolor.kernels._cost_matrix import compute_cost_matrix
from skcolor.kernels._pair_cache import ALGORITHM_VERSION
from skcolor.kernels._pairwise import GROUND_METRICS, compute_distance_matrix
from skcolor.kernels._sum import MultiFeatureKernelSum
from skcolor.kernels._transport_plans import compute_center_gradients, compute_transport_plans
from skcolor.records import Signature

_SIGNATURES_PER_BATCH = 32


def _check_following_steps() -> None:
    """Raise `ValueError` if a pipeline that is being fitted uses a kernel as distances."""
    # scikit-learn tells a step nothing about the next one, so the pipeline is found on the stack.
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") != Pipeline.__module__:
            continue
        if not isinstance(pipeline := frame.f_locals.get("self"), Pipeline):
            continue
        for step, next_step in itertools.pairwise(iter_transformers(pipeline)):
            metric = getattr(next_step, "metric", None)
            needs_distances = isinstance(metric, str) and metric == "precomputed"
            if needs_distances and isinstance(step, EMDKernel | MultiFeatureKernelSum):
                raise ValueError(
                    f"{type(next_step).__name__}(metric='precomputed') needs distances, but "
                    f"{type(step).__name__} returns similarities. Put EMDDistance before it."
                )


def _compute_test_distances(estimator: "EMDDistance | EMDKernel", X: Samples) -> np.ndarray:
    """Return the distances from `X` to the training signatures of `estimator`."""
    samples, training_batch = as_sample_list(X), estimator._batch
    if not samples:
        return np.empty((0, len(training_batch)))
    batch = make_signature_batch(samples, type(estimator).__name__, training_batch.centers.shape[1])
    options = estimator.metric, estimator.n_jobs, estimator.memory, estimator.verbose
    return compute_distance_matrix(batch, training_batch, *options)


@inherit_parameter_docs
class EMDDistance(
    WorkerContextMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """The Earth Mover's Distance between signatures, for estimators with ``metric="precomputed"``.

    `transform` returns one row per sample and one column per training sample, as nearest neighbors,
    clustering and embeddings expect. It shares its cached distances with :class:`EMDKernel`.

    Parameters
    ----------
    metric : str, default="euclidean"
        A ground distance of :func:`pairwise_emd`.

    Attributes
    ----------
    signatures_ : list of Signature
        The training signatures.

    See Also
    --------
    EMDKernel : Similarities, for estimators with ``kernel="precomputed"``.
    pairwise_emd : The same distances as a function, and their accuracy.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> from skcolor import EMDDistance, Signature
    >>> signatures = [Signature([[0, 0]], [1]), Signature([[3, 4]], [1])]
    >>> EMDDistance().fit_transform(signatures).round(2).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    >>> model = make_pipeline(EMDDistance(), KNeighborsClassifier(1, metric="precomputed"))
    >>> model.fit(signatures, ["a", "b"]).predict([Signature([[3, 3]], [1])]).tolist()
    ['b']
    """

    algorithm_version = ALGORITHM_VERSION
    _parameter_constraints = {
        "metric": [make_string_options(*GROUND_METRICS)],
        **MEMORY_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        metric: str = "euclidean",
        *,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.metric = metric
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def signatures_(self) -> list[Signature]:
        """The training signatures, without their clusters of weight zero."""
        return [self._batch.get_signature(index) for index in range(len(self._batch))]

    def fit(self, X: Samples, y: Any = None) -> Self:
        """Store the training signatures. No distance is computed.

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
        self._batch = make_signature_batch(X, "EMDDistance")
        self._n_features_out = len(self._batch)
        return self

    def fit_transform(self, X: Samples, y: Any = None) -> np.ndarray:
        """Fit, and return the training distances. Each pair is solved once.

        Parameters
        ----------
        X : sequence of Signature
            The training signatures.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_samples)
            The distances, which are symmetric and zero on the diagonal.
        """
        self.fit(X)
        options = self.metric, self.n_jobs, self.memory, self.verbose
        return compute_distance_matrix(self._batch, None, *options)

    def transform(self, X: Samples) -> np.ndarray:
        """Return the distances from `X` to the training samples.

        Parameters
        ----------
        X : sequence of Signature
            The signatures.

        Returns
        -------
        ndarray of shape (n_samples, n_training_samples)
            The distances, in the unit of the ground distance.
        """
        check_is_fitted(self)
        return _compute_test_distances(self, X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_batch")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags


@inherit_parameter_docs
class EMDKernel(
    WorkerContextMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """The kernel exp(-gamma * D / A) between signatures, for ``SVC(kernel="precomputed")``.

    D is the Earth Mover's Distance, and A is its mean over pairs of distinct training samples.
    `transform` returns one row per sample and one column per training sample.

    Parameters
    ----------
    metric : str, default="euclidean"
        A ground distance of :func:`pairwise_emd`, or "precomputed". With "precomputed", `X` holds
        distances to the training samples, of shape (n_samples, n_training_samples) or
        (n_samples, n_training_samples, n_channels), and cross-validation splits both sample axes.
    gamma : float, default=1.0
        The kernel's decay rate, in units of 1 / A. Raise it for a more local kernel, which fits
        the training set more closely, and lower it for a smoother one.
    weights : array-like of shape (n_channels,), default=None
        The non-negative weight of each precomputed channel: D / A is the weighted mean of the
        channels' D / A. None means equal weights. It requires ``metric="precomputed"``.

    Attributes
    ----------
    mean_distance_ : float or ndarray of shape (n_channels,)
        The scale A, or 1 if all training distances are zero.
    signatures_ : list of Signature
        The training signatures. Not defined if ``metric="precomputed"``.
    n_features_in_ : int
        The number of training samples. Defined only if ``metric="precomputed"``.

    See Also
    --------
    pairwise_emd : The distances, and their accuracy.
    EMDDistance : The distances, for estimators with ``metric="precomputed"``.
    EMDNystroem : An approximation for large training sets.
    MultiFeatureKernelSum : Combines the kernels of several descriptors.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> from skcolor import EMDKernel, Signature
    >>> kernel = EMDKernel().fit([Signature([[0, 0]], [1]), Signature([[3, 4]], [1])])
    >>> round(float(kernel.mean_distance_), 2)
    5.0
    >>> kernel.transform([Signature([[0, 0]], [1])]).round(2).tolist()
    [[1.0, 0.37]]
    """

    algorithm_version = ALGORITHM_VERSION
    _parameter_constraints = {
        "metric": [make_string_options(*GROUND_METRICS, "precomputed")],
        "gamma": [POSITIVE],
        "weights": ["array-like", None],
        **MEMORY_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        metric: str = "euclidean",
        gamma: float = 1.0,
        *,
        weights: Any = None,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.metric = metric
        self.gamma = gamma
        self.weights = weights
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def signatures_(self) -> list[Signature]:
        """The training signatures, without their clusters of weight zero."""
        return [self._batch.get_signature(index) for index in range(len(self._batch))]

    def _compute_distances(self, X: Samples, is_fit: bool) -> np.ndarray:
        if self.metric == "precomputed":
            return check_distances(self, X, is_fit)
        if not is_fit:
            return _compute_test_distances(self, X)
        self._batch = make_signature_batch(X, "EMDKernel")
        options = self.metric, self.n_jobs, self.memory, self.verbose
        return compute_distance_matrix(self._batch, None, *options)

    def _compute_distance_gradient(self, signature: Signature, factors: np.ndarray) -> np.ndarray:
        """Return the gradient of Σ factors * D over the training samples, for `skcolor.inspection`.

        It has one row per cluster of `signature`: the gradient with respect to the center, from the
        optimal flow, and then that to the weight, which is a dual variable and so has an arbitrary
        offset.
        """
        source = make_signature_batch([signature], "EMDKernel", self._batch.centers.shape[1])
        centers = source.centers.astype(np.float64)
        gradient = np.zeros((len(signature), centers.shape[1] + 1))
        has_weight = signature.weights > 0
        for indices in split_into_chunks(np.flatnonzero(factors), _SIGNATURES_PER_BATCH):
            targets = self._batch.take(indices)
            target_centers = targets.centers.astype(np.float64)
            if self.metric == FAST_METRIC:
                costs = euclidean_distances(centers, target_centers)
            else:
                costs = compute_cost_matrix(centers, target_centers, self.metric)
            flows, row_duals = compute_transport_plans(source, targets, costs, self.metric)
            flows *= np.repeat(factors[indices], np.diff(targets.starts))
            gradient[has_weight, :-1] += compute_center_gradients(
                centers, target_centers, costs, flows, self.metric
            )
            gradient[has_weight, -1] += factors[indices] @ row_duals
        return gradient

    def _compute_kernel(self, distances: np.ndarray) -> np.ndarray:
        if self.metric != "precomputed":
            return exponentiate_distances(distances, self.gamma / self.mean_distance_)
        channel_weights = normalize_weights(self.weights, np.size(self.mean_distance_))
        return compute_combined_kernel(distances, channel_weights / self.mean_distance_, self.gamma)

    def fit(self, X: Samples, y: Any = None) -> Self:
        """Store the training signatures, and compute their mean distance.

        Parameters
        ----------
        X : sequence of Signature, or array-like of distances
            The training signatures. If ``metric="precomputed"``, their distances, of shape
            (n_samples, n_samples) or (n_samples, n_samples, n_channels).
        y : None
            Ignored.

        Returns
        -------
        object
            This estimator.
        """
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Samples, y: Any = None) -> np.ndarray:
        """Fit, and return the training kernel. Each pair is solved once.

        Parameters
        ----------
        X : sequence of Signature, or array-like of distances
            The training signatures. If ``metric="precomputed"``, their distances, of shape
            (n_samples, n_samples) or (n_samples, n_samples, n_channels).
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_samples)
            The kernel, with values from 0 to 1.
        """
        self._validate_params()
        if self.weights is not None and self.metric != "precomputed":
            raise ValueError(
                f"weights={self.weights!r} requires metric='precomputed', got "
                f"metric={self.metric!r}. Use MultiFeatureKernelSum to weight several kernels."
            )
        _check_following_steps()
        distances = self._compute_distances(X, is_fit=True)
        self._n_features_out = len(distances)
        self.mean_distance_ = compute_mean_distance(distances)
        return self._compute_kernel(distances)

    def transform(self, X: Samples) -> np.ndarray:
        """Return the kernel between `X` and the training samples.

        Parameters
        ----------
        X : sequence of Signature, or array-like of distances
            The signatures. If ``metric="precomputed"``, their distances to the training samples,
            of shape (n_samples, n_training_samples) or (n_samples, n_training_samples, n_channels).

        Returns
        -------
        ndarray of shape (n_samples, n_training_samples)
            The kernel, with values from 0 to 1.
        """
        check_is_fitted(self, "mean_distance_")
        return self._compute_kernel(self._compute_distances(X, is_fit=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        input_tags, is_precomputed = tags.input_tags, self.metric == "precomputed"
        input_tags.pairwise = input_tags.positive_only = input_tags.two_d_array = is_precomputed
        input_tags.one_d_array = not is_precomputed
        return tags
