"""Concatenating the rows of several feature channels, with learned weights."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from skcolor._evaluation import LazySamples, Step, is_stage, iter_transformers, make_steps
from skcolor._utils import (
    MEMORY_CONSTRAINTS,
    PARALLEL_CONSTRAINTS,
    POSITIVE_INTEGER,
    BranchParamsMixin,
    Memory,
    Samples,
    as_label_array,
    as_reiterable,
    format_sample_name,
    inherit_parameter_docs,
)
from skcolor.base import Stage
from skcolor.image import get_unmasked_image
from skcolor.kernels._weighting import (
    WeightingProblem,
    compute_kernel_variance,
    learn_kernel_weights,
    make_weighting_problem,
)


def _restore_sample_index(error: Exception, samples: LazySamples, indices: Sequence[int]) -> None:
    """Make the notes of `error` name a sample by its index in `samples`, and not in `indices`."""
    notes = {}
    for position, index in enumerate(indices):
        image = get_unmasked_image(samples.nodes[index].source.image)
        old_note, new_note = (
            f"Raised while processing {format_sample_name(number, image)}."
            for number in (position, index)
        )
        notes[old_note] = new_note
    error.__notes__ = [notes.get(note, note) for note in getattr(error, "__notes__", [])]


@inherit_parameter_docs
class WeightedFeatureUnion(BranchParamsMixin, Stage):
    """Concatenate the rows of several branches, with weights that are learned from the target.

    Each branch is scaled so that its total variance equals its weight. The rows' dot product is
    then a weighted sum of linear kernels, and the weights are learned as by
    :class:`MultiFeatureKernelSum` with ``weights="cv"``. No training row is stored.

    All branches run in one pass over the images, and leading stages that are equal in several
    branches run once. A branch of weight zero is not computed after `fit`.

    Parameters
    ----------
    branches : list of (str, transformer or "drop")
        Named stages or pipelines of stages, each of which returns one row per sample.
    max_fit_samples : int or None, default=None
        The maximum number of samples, drawn at random, on which the branches are fitted. Lower it
        to fit codebooks faster. None uses all samples.

    Attributes
    ----------
    branch_weights_ : dict of str to float
        The weight of every branch, by name. The weights sum to 1.
    branches_ : list of (str, transformer)
        Fitted clones of the branches that have a positive weight.
    scales_ : ndarray of shape (n_active_branches,)
        The factors of their rows.
    column_counts_ : ndarray of shape (n_active_branches,)
        The lengths of their rows.

    See Also
    --------
    MultiFeatureKernelSum : Combine branches that return kernels.
    skcolor.presets.make_auto_classifier : A complete classifier on this union.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from skcolor import SIFT, VLAD, ColorGrid, DenseSampler, WeightedFeatureUnion
    >>> y = np.arange(20) % 2
    >>> images = np.random.default_rng(0).random((20, 24, 24, 3)) / 2
    >>> images[y == 1, :, :, 0] += 0.5
    >>> union = WeightedFeatureUnion([
    ...     ("shape", make_pipeline(DenseSampler(), SIFT(), VLAD(1))),
    ...     ("color", make_pipeline(DenseSampler(), ColorGrid(), VLAD(1))),
    ... ])
    >>> weights = union.fit(images, y).branch_weights_
    >>> max(weights, key=weights.get)
    'color'
    """

    __metadata_request__fit = {"groups": True}
    _parameter_constraints = {
        "branches": [list, tuple],
        "max_fit_samples": [POSITIVE_INTEGER, None],
        **MEMORY_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }
    _reduces = True

    def __init__(
        self,
        branches: list[tuple[str, Any]],
        *,
        max_fit_samples: int | None = None,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.branches = branches
        self.max_fit_samples = max_fit_samples
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _reads_images(self) -> bool:  # type: ignore[override]
        first_stages = (next(iter_transformers(item), None) for _, item in self.branches)
        return any(getattr(stage, "_reads_images", False) for stage in first_stages)

    def _requires_fit(self) -> bool:
        return True

    def _check_params(self) -> None:
        super()._check_params()
        for name, branch in self._get_active_branches():
            for step in iter_transformers(branch):
                if not is_stage(step):
                    raise TypeError(
                        f"Branch {name!r} must consist of stages, got {type(step).__name__}. "
                        "Wrap it in PerImage."
                    )
                step._check_params()

    @functools.cached_property
    def _branch_steps(self) -> dict[str, list[Step]]:
        return {name: make_steps(branch) for name, branch in self.branches_}

    def _compute_branch_rows(self, sample: Any) -> list[np.ndarray]:
        """Return each branch's unscaled row. A result is held only while a branch needs it."""
        paths = [
            [step.key or step for step in steps]  # An uncacheable step equals only itself.
            for steps in self._branch_steps.values()
        ]
        results: dict[tuple[Any, ...], Any] = {(): sample}
        rows = []
        for position, (name, steps) in enumerate(self._branch_steps.items()):
            path = tuple(paths[position])
            for depth, step in enumerate(steps, 1):
                if path[:depth] not in results:
                    results[path[:depth]] = step.apply(results[path[: depth - 1]])
            if not isinstance(row := results[path], np.ndarray) or row.ndim != 1:
                raise ValueError(
                    f"Branch {name!r} must return one row per sample, got {type(row).__name__}. "
                    "Append an encoder such as FisherVector."
                )
            rows.append(row.astype(np.float32, copy=False))
            results = {
                prefix: result
                for prefix, result in results.items()
                if any(tuple(later[: len(prefix)]) == prefix for later in paths[position + 1 :])
            }
        return rows

    def transform_sample(self, sample: Any) -> np.ndarray:
        rows = self._compute_branch_rows(sample)
        return np.concatenate([row * scale for row, scale in zip(rows, self.scales_)])

    def _fit_branches(self, samples: LazySamples, y: Any) -> None:
        """Fit every branch, and make this union their unscaled concatenation."""
        indices = list(range(len(samples)))
        if self.max_fit_samples is not None and len(samples) > self.max_fit_samples:
            # The images' hashes are random, and do not depend on the order of the samples.
            digests = samples.hash_images()
            indices.sort(key=lambda index: digests[index] or b"")
            indices = sorted(indices[: self.max_fit_samples])
            y = as_label_array(y, "y")[indices]
        subset = LazySamples([samples.nodes[index] for index in indices], samples.execution)
        branches = [(name, clone(branch)) for name, branch in self._get_active_branches()]
        try:
            for _, branch in branches:
                inputs = subset
                for stage in iter_transformers(branch):
                    inputs = inputs.append_steps(stage.fit(inputs, y)._make_steps())
        except Exception as error:
            _restore_sample_index(error, samples, indices)
            raise
        self.branches_ = branches
        self.scales_ = np.ones(len(branches), np.float32)
        ((_, first_rows),) = samples.map(self._compute_branch_rows, [0])
        self.column_counts_ = np.array([len(row) for row in first_rows])

    def _fill_rows(self, samples: LazySamples, positions: dict[int, int], out: np.ndarray) -> None:
        """Write the row of each sample index in `positions` to that position of `out`."""
        for index, row in samples.append_steps(self._make_steps()).map(np.asarray, positions):
            out[positions[index]] = row

    def _fit_weights(self, samples: LazySamples, problem: WeightingProblem) -> list[np.ndarray]:
        """Drop and scale the branches, and return their scaled rows for `problem.indices`."""
        rows = np.empty((len(problem.indices), self.column_counts_.sum()), np.float32)
        self._fill_rows(samples, dict(zip(problem.indices.tolist(), range(len(rows)))), rows)
        blocks = np.hsplit(rows, np.cumsum(self.column_counts_)[:-1])
        centered_blocks = (block - block.mean(axis=0) for block in blocks)
        kernels = np.array([block @ block.T for block in centered_blocks], np.float64)
        if not (is_finite := np.isfinite(kernels).all(axis=(1, 2))).all():
            name, _ = self.branches_[is_finite.argmin()]
            raise ValueError(f"Branch {name!r} must return finite rows, got NaN or an overflow.")
        variances = np.array([compute_kernel_variance(kernel) or 1.0 for kernel in kernels])
        kernels /= variances[:, None, None]
        weights = learn_kernel_weights(kernels, problem)
        active = np.flatnonzero(weights)
        self.branch_weights_ = dict(zip(dict(self.branches_), weights.tolist()))
        self.branches_ = [self.branches_[index] for index in active]
        self.scales_ = np.sqrt(weights / variances)[active].astype(np.float32)
        self.column_counts_ = self.column_counts_[active]
        self._clear_cached_properties()
        for index, scale in zip(active, self.scales_):
            blocks[index] *= scale
        return [blocks[index] for index in active]

    def _fit(self, X: Samples, y: Any, groups: Any) -> tuple[LazySamples, np.ndarray, Any]:
        """Return the samples, the indices of those that set the weights, and their row blocks."""
        self._check_params()
        self._clear_cached_properties()
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # An earlier fit must not change the cache keys.
        samples = self._make_samples(as_reiterable(X))
        if not samples:
            raise ValueError("WeightedFeatureUnion.fit needs at least one sample, got 0.")
        problem = make_weighting_problem(samples, y, groups)
        self._fit_branches(samples, y)
        return samples, problem.indices, self._fit_weights(samples, problem)

    def fit(self, X: Samples, y: Any = None, groups: Any = None) -> Self:
        """Fit a clone of each branch, and learn the weights.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            The input of every branch.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The class labels or, for each label, 1 (present), 0 (absent) or -1 (ignored).
        groups : array-like of shape (n_samples,), default=None
            Samples of one group, such as one patient, are held out together.

        Returns
        -------
        object
            This union.
        """
        self._fit(X, y, groups)
        return self

    def fit_transform(self, X: Samples, y: Any = None, groups: Any = None) -> np.ndarray:
        """Fit, and return the rows of the training samples, each of which is computed once.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            The input of every branch.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The class labels or, for each label, 1 (present), 0 (absent) or -1 (ignored).
        groups : array-like of shape (n_samples,), default=None
            Samples of one group, such as one patient, are held out together.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The result of :meth:`transform`.
        """
        samples, known_indices, blocks = self._fit(X, y, groups)
        rows = np.empty((len(samples), self.column_counts_.sum()), np.float32)
        for position, index in enumerate(known_indices):
            rows[index] = np.concatenate([block[position] for block in blocks])
        del blocks
        if pending := np.setdiff1d(np.arange(len(samples)), known_indices).tolist():
            self._fill_rows(samples, dict(zip(pending, pending)), rows)
        return rows

    def _make_empty_output(self) -> np.ndarray:
        return np.empty((0, self.column_counts_.sum()), np.float32)

    def _get_column_names(self) -> list[str]:
        return [
            f"{name}__{index}"
            for (name, _), column_count in zip(self.branches_, self.column_counts_)
            for index in range(column_count)
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
