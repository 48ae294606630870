"""Stages that wrap other transformers."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skcolor._config import resolve_directory
from skcolor._evaluation import Step, is_stage, iter_transformers, make_steps
from skcolor._utils import (
    MEMORY_CONSTRAINTS,
    PARALLEL_CONSTRAINTS,
    TRANSFORMER,
    BranchParamsMixin,
    Memory,
    inherit_parameter_docs,
)
from skcolor.base import Stage
from skcolor.records import DescriptorSets

__all__ = ["DescriptorUnion", "PerImage"]


def _requires_fit(transformer: Any) -> bool:
    return not isinstance(transformer, FrozenEstimator) and get_tags(transformer).requires_fit


def _any_step_requires_fit(transformer: Any) -> bool:
    return any(map(_requires_fit, iter_transformers(transformer)))


def _check_step_params(transformer: Any) -> None:
    for step in filter(is_stage, iter_transformers(transformer)):
        step._check_params()


def _fit_clone(transformer: Any, samples: Any, y: Any) -> Any:
    """Return a fitted clone. Each stage reads its `samples` as a stream."""
    transformer = clone(transformer)
    for step in iter_transformers(transformer):
        if is_stage(step):
            step.fit(samples, y)
        elif _requires_fit(step):
            step.fit(samples.collect(), y)
        samples = samples.append_steps(make_steps(step))
    return transformer


@inherit_parameter_docs
class PerImage(Stage):
    """Apply a pipeline to one image at a time, and return its final results immediately.

    A plain pipeline of stages already streams and caches. Use this to compute regions or
    descriptors now, in parallel, and keep them in memory; or to apply an ordinary scikit-learn
    transformer to one image at a time.

    Parameters
    ----------
    transformer : transformer or Pipeline
        The steps. Each must transform a sample independently of the others.

    Attributes
    ----------
    transformer_ : transformer or Pipeline
        The fitted clone. It exists only if a step requires fitting.

    See Also
    --------
    DescriptorUnion : Apply several pipelines to each image.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from skcolor import SIFT, DenseSampler, PerImage
    >>> PerImage(make_pipeline(DenseSampler(8, 2), SIFT())).transform([np.eye(16)])[0]
    Descriptors(n=4, d=128)
    """

    _parameter_constraints = {
        "transformer": [TRANSFORMER],
        **MEMORY_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        transformer: Any,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.transformer = transformer
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _reads_images(self) -> bool:  # type: ignore[override]
        return getattr(next(iter_transformers(self.transformer), None), "_reads_images", True)

    def _get_fitted_transformer(self) -> Any:
        check_is_fitted(self)
        return self.transformer_ if self._requires_fit() else self.transformer

    def _check_params(self) -> None:
        super()._check_params()
        _check_step_params(self.transformer)

    def _requires_fit(self) -> bool:
        return _any_step_requires_fit(self.transformer)

    def _allows_deferral(self) -> bool:
        return False

    def fit_samples(self, samples: Sequence[Any], y: Any) -> None:
        self.transformer_ = _fit_clone(self.transformer, samples, y)

    def _make_steps(self) -> list[Step]:
        self._check_params()
        steps = make_steps(self._get_fitted_transformer())
        for step in steps:
            step.directory = resolve_directory(self.memory) or step.directory
        for step in steps[-1:]:
            step.n_jobs = step.n_jobs if self.n_jobs is None else self.n_jobs
            step.verbose = step.verbose or self.verbose
            step.writes_bulk_results = step.holds_inputs = True
        return steps

    def transform_sample(self, sample: Any) -> Any:
        return _apply_steps(self._make_steps(), sample)

    def _make_empty_output(self) -> np.ndarray:
        *_, last_step = None, *iter_transformers(self._get_fitted_transformer())
        return getattr(last_step, "_make_empty_output", super()._make_empty_output)()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the last step's output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names.
        """
        steps = list(iter_transformers(self._get_fitted_transformer()))
        names: Any = None
        for step in steps:
            has_names = hasattr(step, "get_feature_names_out")
            names = step.get_feature_names_out(names) if has_names else None
        # A stage without column names of its own knows only one.
        has_all_names = names is not None and len(names) > 1
        return names if has_all_names else super().get_feature_names_out()


def _apply_steps(steps: Sequence[Step], sample: Any) -> Any:
    for step in steps:
        sample = step.apply(sample)
    return sample


@inherit_parameter_docs
class DescriptorUnion(BranchParamsMixin, Stage):
    """Apply several branches to each image, and keep their descriptors as separate sets.

    :class:`RegionBoostClassifier` chooses among all the sets in each round, and
    :class:`PrototypeDistances` concatenates their columns. Unions nest, so one segmenter before an
    inner union serves all its descriptors. The inner sets are named "outer.inner".

    Parameters
    ----------
    branches : list of (str, transformer or "drop")
        Named stages or pipelines, each of which returns descriptors.

    Attributes
    ----------
    branches_ : list of (str, transformer)
        The fitted clones. They exist only if a branch requires fitting.

    See Also
    --------
    MultiFeatureKernelSum : Combine branches that return kernels.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import SIFT, ColorMoments, DenseSampler, DescriptorUnion
    >>> union = DescriptorUnion([("shape", SIFT()), ("color", ColorMoments())])
    >>> union.transform(DenseSampler().transform([np.eye(16)]))[0]
    DescriptorSets(shape, color)
    """

    _parameter_constraints = {
        "branches": [list, tuple],
        **MEMORY_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }
    _writes_bulk_results = True

    def __init__(
        self,
        branches: list[tuple[str, Any]],
        *,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.branches = branches
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        for _, branch in self._get_active_branches():
            _check_step_params(branch)

    def _requires_fit(self) -> bool:
        branches = (branch for _, branch in self._get_named_branches() if branch != "drop")
        return any(map(_any_step_requires_fit, branches))

    def fit_samples(self, samples: Sequence[Any], y: Any) -> None:
        self.branches_ = [
            (name, _fit_clone(branch, samples, y)) for name, branch in self._get_active_branches()
        ]

    @functools.cached_property
    def _branch_steps(self) -> dict[str, list[Step]]:
        branches = self.branches_ if self._requires_fit() else self._get_active_branches()
        return {name: make_steps(branch) for name, branch in branches}

    def transform_sample(self, sample: Any) -> DescriptorSets:
        sets: dict[str, Any] = {}
        for name, steps in self._branch_steps.items():
            result = _apply_steps(steps, sample)
            if isinstance(result, DescriptorSets):
                sets |= {f"{name}.{inner_name}": value for inner_name, value in result.sets.items()}
            else:
                sets[name] = result
        return DescriptorSets(sets)
