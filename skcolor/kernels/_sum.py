"""Combining the kernels of several feature channels."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skcolor._algorithms import normalize_weights
from skcolor._config import WorkerContextMixin
from skcolor._evaluation import LazySamples, evaluate_together, is_stage, iter_transformers
from skcolor._utils import (
    BranchParamsMixin,
    Samples,
    SequenceInputMixin,
    as_reiterable,
    check_kernel_memory,
    is_path,
    make_string_options,
)
from skcolor.kernels._weighting import (
    learn_kernel_weights,
    make_weighting_problem,
)


@dataclass
class _Channel:
    """A branch whose leading stages have been applied lazily, and its remaining steps."""

    inputs: Any
    remaining_steps: list[Any]
    children: "list[_Channel]"  # The channels of a nested sum, if that is the remaining step.

    def iter_leaves(self) -> "Iterator[_Channel]":
        if not self.children:
            yield self
        for child in self.children:
            yield from child.iter_leaves()


class MultiFeatureKernelSum(
    BranchParamsMixin,
    SequenceInputMixin,
    WorkerContextMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseEstimator,
):
    """Combine branches that each return a kernel.

    All branches share one pass over the images, so each file is decoded once. Sums nest, so one
    detector before an inner sum serves all its descriptors.

    Parameters
    ----------
    branches : list of (str, transformer or "drop")
        Named transformers or pipelines, each of which returns a kernel to the training samples.
    weights : array-like of shape (n_branches,), dict or "cv", default=None
        The non-negative weight of each branch, in order or by name. They are normalized to sum to
        1. A name that is missing from a dict has weight 1, and None means equal weights.
        "cv" learns them from `y`, by minimizing the error of kernel ridge regression on each
        held-out sample or group, among at most 1,500 samples. With few groups they stay nearly
        equal. A branch below a tenth of the largest weight is dropped, and `transform` skips it.
    combine : {"distances", "kernels"}, default="distances"
        "distances" is exp(-mean(D / A)), the geometric mean of the kernels, which is high only if
        every branch's is. "kernels" is their arithmetic mean.

    Attributes
    ----------
    branches_ : list of (str, transformer)
        Fitted clones of the branches that have a positive weight.
    weights_ : ndarray of shape (n_active_branches,)
        Their normalized weights.
    branch_weights_ : dict of str to float
        The learned weight of every branch, by name. Defined only if ``weights="cv"``.
    n_training_ : int
        The number of training samples.

    See Also
    --------
    EMDKernel : The kernel between signatures.
    ExponentialKernel : The kernel between rows.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> from skcolor import EMDKernel, MultiFeatureKernelSum, Signature
    >>> signatures = [Signature([[0, 0]], [1]), Signature([[3, 4]], [1])]
    >>> branches = [("l2", EMDKernel()), ("l1", EMDKernel("cityblock"))]
    >>> MultiFeatureKernelSum(branches).fit_transform(signatures).round(2).tolist()
    [[1.0, 0.37], [0.37, 1.0]]
    """

    __metadata_request__fit = {"groups": True}
    _parameter_constraints = {
        "branches": [list, tuple],
        "weights": [dict, "array-like", make_string_options("cv"), None],
        "combine": [make_string_options("distances", "kernels")],
    }

    def __init__(
        self, branches: list[tuple[str, Any]], weights: Any = None, combine: str = "distances"
    ) -> None:
        self.branches = branches
        self.weights = weights
        self.combine = combine

    @property
    def _n_features_out(self) -> int:
        return self.n_training_

    def _get_branch_weights(self) -> dict[str, float]:
        active_branches = dict(self._get_active_branches())
        names = [name for name, _ in self.branches]
        weights = None if isinstance(self.weights, str) else self.weights
        if isinstance(weights, dict):
            if unknown_names := set(weights) - set(names):
                raise ValueError(
                    f"weights has the unknown branches {sorted(unknown_names)}. Use {names}."
                )
            weights = [weights.get(name, 1) for name in names]
        is_active = np.array([name in active_branches for name in names])
        active_weights = normalize_weights(weights, len(names)) * is_active
        normalized_weights = normalize_weights(active_weights, len(names))
        return {name: weight for name, weight in zip(names, normalized_weights) if weight > 0}

    def _clone_branches(self, sample_count: int) -> None:
        self._validate_params()
        weights = self._get_branch_weights()
        self.branches_ = [(name, clone(item)) for name, item in self.branches if name in weights]
        self.weights_ = np.array(list(weights.values()))
        self.n_training_ = sample_count
        if hasattr(self, "branch_weights_"):
            delattr(self, "branch_weights_")

    def _make_channels(self, X: Samples, y: Any, is_fit: bool) -> list[_Channel]:
        if is_fit:
            self._clone_branches(len(X))
        held_count = len(self.branches_) if is_fit and isinstance(self.weights, str) else 0
        check_kernel_memory(len(X), self.n_training_, copies=4 + held_count)
        channels, samples = [], None
        for _, branch in self.branches_:
            steps = list(iter_transformers(branch))
            stages = list(itertools.takewhile(is_stage, steps))
            inputs, remaining_steps = X, steps[len(stages) :]
            if stages:
                if samples is None:  # The branches share the images' hashes and decoded pixels.
                    reads_images = stages[0]._reads_images
                    samples = LazySamples.from_input(X, "Features", reads_images=reads_images)
                inputs = samples
            for stage in stages:
                inputs = inputs.append_steps(
                    (stage.fit(inputs, y) if is_fit else stage)._make_steps()
                )
            children = []
            if [type(step) for step in remaining_steps] == [MultiFeatureKernelSum]:
                children = remaining_steps[0]._make_channels(inputs, y, is_fit)
            channels.append(_Channel(inputs, remaining_steps, children))
        return channels

    def _iter_kernels(
        self, channels: list[_Channel], y: Any, groups: Any, is_fit: bool
    ) -> Iterator[np.ndarray]:
        for (name, _), channel in zip(self.branches_, channels):
            expected_shape = len(channel.inputs), self.n_training_
            kernel = _compute_channel_kernel(channel, y, groups, is_fit)
            if kernel.shape != expected_shape:
                raise ValueError(
                    f"Branch {name!r} must end in a kernel of shape {expected_shape}, "
                    f"got shape {kernel.shape}. Append EMDKernel or ExponentialKernel."
                )
            if self.combine == "distances" and (min_value := kernel.min(initial=0)) < 0:
                raise ValueError(
                    f"Branch {name!r} has the negative value {min_value:g}. Use combine='kernels'."
                )
            yield np.asarray(kernel, np.float64)

    def _fit_weights(self, kernels: list[np.ndarray], y: Any, groups: Any) -> list[np.ndarray]:
        """Learn the weights, drop the branches of weight zero, and return the others' kernels."""
        problem = make_weighting_problem(kernels[0], y, groups)
        blocks = np.array([kernel[np.ix_(problem.indices, problem.indices)] for kernel in kernels])
        if not (is_finite := np.isfinite(blocks).all(axis=(1, 2))).all():
            name, _ = self.branches_[is_finite.argmin()]
            raise ValueError(f"Branch {name!r} must return a finite kernel, got NaN or infinity.")
        weights = learn_kernel_weights(blocks, problem, is_product=self.combine == "distances")
        active = np.flatnonzero(weights)
        self.branch_weights_ = dict(zip(dict(self.branches_), weights.tolist()))
        self.branches_ = [self.branches_[index] for index in active]
        self.weights_ = weights[active]
        return [kernels[index] for index in active]

    def _combine_channels(
        self, channels: list[_Channel], y: Any, groups: Any, is_fit: bool
    ) -> np.ndarray:
        kernels: Iterable[np.ndarray] = self._iter_kernels(channels, y, groups, is_fit)
        if is_fit and isinstance(self.weights, str):
            kernels = self._fit_weights(list(kernels), y, groups)
        total = None
        for weight, kernel in zip(self.weights_, kernels):
            if self.combine == "kernels":
                kernel = kernel * weight
                total = kernel if total is None else np.add(total, kernel, out=total)
            else:
                kernel = kernel**weight
                total = kernel if total is None else np.multiply(total, kernel, out=total)
        return np.asarray(total)

    def _compute_kernel(self, X: Samples, y: Any, groups: Any, is_fit: bool) -> np.ndarray:
        X = as_reiterable(X)
        if is_path(X) or not hasattr(X, "__len__"):
            raise TypeError(f"X must be a list of samples, got one {type(X).__name__}. Pass [X].")
        if is_fit and isinstance(self.weights, str):
            self._validate_params()
            make_weighting_problem(X, y, groups)  # Rejects an invalid target before the work.
        channels = self._make_channels(X, y, is_fit)
        leaves = (leaf.inputs for channel in channels for leaf in channel.iter_leaves())
        evaluate_together([leaf for leaf in leaves if isinstance(leaf, LazySamples)], "Features")
        return self._combine_channels(channels, y, groups, is_fit)

    def fit(self, X: Samples, y: Any = None, groups: Any = None) -> Self:
        """Fit a clone of each branch.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            The input of every branch.
        y : array-like of shape (n_samples,) or (n_samples, n_labels), default=None
            Passed to the branches. ``weights="cv"`` requires it, and ignores labels of -1 in a
            multilabel target.
        groups : array-like of shape (n_samples,), default=None
            With ``weights="cv"``, samples of one group, such as one patient, are held out
            together. Nested sums receive it too.

        Returns
        -------
        object
            This estimator.
        """
        self._compute_kernel(X, y, groups, is_fit=True)
        return self

    def fit_transform(self, X: Samples, y: Any = None, groups: Any = None) -> np.ndarray:
        """Fit a clone of each branch, and return the training kernel.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            The input of every branch.
        y : array-like of shape (n_samples,) or (n_samples, n_labels), default=None
            Passed to the branches. ``weights="cv"`` requires it, and ignores labels of -1 in a
            multilabel target.
        groups : array-like of shape (n_samples,), default=None
            With ``weights="cv"``, samples of one group, such as one patient, are held out
            together. Nested sums receive it too.

        Returns
        -------
        ndarray of shape (n_samples, n_samples)
            The combined kernel.
        """
        return self._compute_kernel(X, y, groups, is_fit=True)

    def transform(self, X: Samples) -> np.ndarray:
        """Return the kernel between `X` and the training samples.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            The input of every branch.

        Returns
        -------
        ndarray of shape (n_samples, n_training_samples)
            The combined kernel.
        """
        check_is_fitted(self)
        return self._compute_kernel(X, None, None, is_fit=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        branches = [branch for _, branch in self._get_named_branches() if branch != "drop"]
        tags.input_tags.pairwise = any(get_tags(branch).input_tags.pairwise for branch in branches)
        return tags


def _compute_channel_kernel(channel: _Channel, y: Any, groups: Any, is_fit: bool) -> np.ndarray:
    X, channel.inputs = channel.inputs, None  # Release the summaries before the next channel.
    if channel.children:
        return channel.remaining_steps[0]._combine_channels(channel.children, y, groups, is_fit)
    X = X.collect() if isinstance(X, LazySamples) else X
    for step in channel.remaining_steps:
        fit_params = {"groups": groups} if isinstance(step, MultiFeatureKernelSum) else {}
        X = step.fit_transform(X, y, **fit_params) if is_fit else step.transform(X)
    return np.asarray(X)
