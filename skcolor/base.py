"""Base classes for stages that process one image at a time."""

import copy
import functools
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skcolor._cache import hash_computation
from skcolor._config import WorkerContextMixin, resolve_directory
from skcolor._evaluation import LazySamples, Step
from skcolor._utils import (
    RANDOM_STATE_CONSTRAINTS,
    Constraints,
    Samples,
    SequenceInputMixin,
    as_reiterable,
    draw_seed,
    has_memory_param,
)
from skcolor.records import Descriptors, Regions, as_descriptors, as_regions

__all__ = ["Describer", "Encoder", "Stage"]


class Stage(SequenceInputMixin, WorkerContextMixin, TransformerMixin, BaseEstimator):
    """Base class of a transformer that is a function of one sample.

    A subclass implements :meth:`transform_sample` and, if it needs training data,
    :meth:`fit_samples`. It then streams, and its errors name the sample. If its constructor has
    the parameters `n_jobs` and `verbose`, they set the workers and the progress bar.

    Results are cached only if the subclass itself declares the class attribute
    ``algorithm_version``. Change that whenever anything but the instance's attributes, such as
    its code or a global variable, changes a result.

    See Also
    --------
    Describer : Base class of a stage from regions to descriptors.
    Encoder : Base class of a stage from descriptors to one row.
    skcolor.testing.check_stage : Verify that a stage keeps the contract.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import Keypoints, read_image
    >>> from skcolor.base import Stage
    >>> class CenterPoint(Stage):
    ...     def transform_sample(self, sample):
    ...         height, width, _ = read_image(sample).shape
    ...         return Keypoints(sample, [[(width - 1) / 2, (height - 1) / 2]], scale=4.0)
    >>> CenterPoint().transform([np.zeros((9, 21))])[0].xy.tolist()
    [[10.0, 4.0]]
    """

    algorithm_version = 1
    _parameter_constraints: Constraints = {}
    _seed: int
    _reads_images = True  # Whether `X` may be a 4-D stack, and missing files are an error.
    _reduces = False  # Whether the results are summaries, which are never deferred.
    _stores_results = True  # False for a stage whose result is part of its cached input.
    _writes_bulk_results = False  # Whether large results are worth writing to a cache directory.

    def transform_sample(self, sample: Any) -> Any:
        """Return the result for one sample. It must not depend on any other sample.

        Parameters
        ----------
        sample : image or record
            An element of `X`. Pass an image to :func:`~skcolor.read_image` to get its pixels.

        Returns
        -------
        record or ndarray
            A record, an image, or a 1-D array that becomes one row of a table.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement transform_sample.")

    def fit_samples(self, samples: Sequence[Any], y: Any) -> None:
        """Set the fitted attributes. A stage that needs no training data omits this method.

        Parameters
        ----------
        samples : sequence
            The training samples. Each is computed when it is read, so iterating holds only one in
            memory.
        y : array-like of shape (n_samples,) or (n_samples, n_labels), or None
            The target that was passed to `fit`.
        """

    def _requires_fit(self) -> bool:
        return type(self).fit_samples is not Stage.fit_samples

    def _check_params(self) -> None:
        """Raise an error for an invalid parameter. Extend this where constraints do not suffice."""
        self._validate_params()

    def _get_sharing_key(self) -> Hashable:
        """Return a key that is equal for describers that share work on one image, or None."""
        return None

    def _has_seed(self) -> bool:
        constraint = self._parameter_constraints.get("random_state")
        return constraint is RANDOM_STATE_CONSTRAINTS["random_state"]

    def _prepare_snapshot(self) -> None:
        """Fix the seed of this copy, so that every image of a batch gets the same one."""
        if self._has_seed():
            self._seed = self._get_seed()

    def _get_seed(self) -> int:
        """Return an integer `random_state`, or else the seed that `fit` drew, or else a new one."""
        random_state = vars(self)["random_state"]
        if "_seed" in vars(self) and not isinstance(random_state, int | np.integer):
            return self._seed
        return draw_seed(random_state)

    def _make_steps(self) -> list[Step]:
        self._check_params()
        check_is_fitted(self)
        return [Step(self)]

    def _make_samples(self, X: Samples) -> LazySamples:
        n_jobs, verbose = getattr(self, "n_jobs", None), getattr(self, "verbose", False)
        directory = resolve_directory(vars(self)["memory"]) if has_memory_param(self) else None
        label = type(self).__name__
        return LazySamples.from_input(X, label, n_jobs, verbose, directory, self._reads_images)

    def _get_fit_key(self, samples: LazySamples) -> Any:
        """Return what determines the fitted state besides the parameters, or None to always fit."""
        return None

    def _fit_with_cache(self, samples: LazySamples, y: Any) -> None:
        key, cache = None, samples.execution.cache
        is_builtin = type(self).__module__.startswith("skcolor.")
        if is_builtin and all(node.key for node in samples.nodes):
            unfitted: Stage = clone(self)
            if self._has_seed():
                unfitted._seed = self._seed
            fit_key = self._get_fit_key(samples)
            key = fit_key and hash_computation(("fit", unfitted, fit_key))
        if (state := cache.get(key)) is not None:
            self.__dict__.update(copy.deepcopy(state))
            return
        self.fit_samples(samples, y)
        if key is not None:
            state = {name: value for name, value in vars(self).items() if name.endswith("_")}
            cache.put(key, copy.deepcopy(state))

    def _finish_fit(self, X: Samples) -> None:
        """Run at the end of `fit`, also when the fitted state comes from the cache."""

    def fit(self, X: Samples, y: Any = None) -> Self:
        """Validate the parameters, and fit the stage if it needs training data.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            The images, or the records that the previous stage returned.
        y : array-like of shape (n_samples,) or (n_samples, n_labels), default=None
            The target. The built-in stages ignore it.

        Returns
        -------
        object
            This stage.
        """
        self._check_params()
        self._clear_cached_properties()
        X = as_reiterable(X)
        if self._has_seed():
            self._seed = draw_seed(vars(self)["random_state"])
        if self._requires_fit():
            samples = self._make_samples(X)
            if not samples:
                raise ValueError(f"{type(self).__name__}.fit needs at least one sample, got 0.")
            self._fit_with_cache(samples, y)
            self._is_fitted = True
        self._finish_fit(X)
        return self

    def transform(self, X: Samples) -> np.ndarray:
        """Return one result for each sample.

        In a large batch, regions and descriptors are computed when they are first read.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            The images, or the records that the previous stage returned.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_features_out)
            An object array of records or, from an encoder, a table of rows.
        """
        steps = self._make_steps()
        samples = self._make_samples(X).append_steps(steps)
        if not samples:
            return self._make_empty_output()
        output = samples.collect(allow_deferral=self._allows_deferral())
        if output.ndim == 2 and not self._has_column_names():
            self._n_features_out = output.shape[1]
        return output

    def fit_transform(self, X: Samples, y: Any = None) -> np.ndarray:
        """Fit the stage, and return one result for each training sample.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            The images, or the records that the previous stage returned.
        y : array-like of shape (n_samples,) or (n_samples, n_labels), default=None
            The target. The built-in stages ignore it.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_features_out)
            The result of :meth:`transform`.
        """
        X = as_reiterable(X)
        return self.fit(X, y).transform(X)

    def _allows_deferral(self) -> bool:
        return not self._reduces

    def _make_empty_output(self) -> np.ndarray:
        return np.empty(0, object)

    def _has_column_names(self) -> bool:
        return type(self)._get_column_names is not Stage._get_column_names

    def _get_column_names(self) -> list[str]:
        prefix = type(self).__name__.lower()
        if "_n_features_out" not in vars(self):
            return [prefix]
        return [f"{prefix}{index}" for index in range(self._n_features_out)]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names. A stage that returns records has one column, named after the stage.
        """
        check_is_fitted(self)
        return np.array(self._get_column_names(), object)

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this stage.

        Parameters
        ----------
        **params : dict
            The new value of each parameter, by name.

        Returns
        -------
        object
            This stage.
        """
        self._clear_cached_properties()
        return super().set_params(**params)

    def _get_cached_property_names(self) -> list[str]:
        return [
            name
            for name in vars(self)
            if isinstance(getattr(type(self), name, None), functools.cached_property)
        ]

    def _clear_cached_properties(self) -> None:
        for name in self._get_cached_property_names():
            delattr(self, name)

    def __getstate__(self) -> dict[str, Any]:
        # Cached properties are derived from the fitted attributes, and depend on the processor.
        derived_names = self._get_cached_property_names()
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in derived_names}

    def __sklearn_is_fitted__(self) -> bool:
        return any(name == "_is_fitted" or name.endswith("_") for name in vars(self))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self._requires_fit()
        return tags


class Describer(Stage):
    """Base class of a stage from regions to descriptors.

    A subclass implements :meth:`describe_regions`. :class:`Stage` describes caching and fitting.

    See Also
    --------
    Stage : The general base class.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import DenseSampler, read_image
    >>> from skcolor.base import Describer
    >>> class CenterColor(Describer):
    ...     def describe_regions(self, regions):
    ...         x, y = regions.xy.astype(int).T
    ...         return read_image(regions.image, as_float=True)[y, x]
    >>> CenterColor().transform(DenseSampler(6, 2).transform([np.ones((12, 12))]))[0]
    Descriptors(n=4, d=3)
    """

    def _is_color_sift(self) -> bool:
        return False

    def describe_regions(self, regions: Regions) -> ArrayLike:
        """Return one row of values for each region of one image.

        Parameters
        ----------
        regions : Keypoints or Segmentation
            The regions. ``read_image(regions.image)`` returns the pixels.

        Returns
        -------
        array-like of shape (n_regions, n_features)
            The descriptors.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement describe_regions.")

    def transform_sample(self, sample: Any) -> Descriptors:
        regions = as_regions(sample, type(self).__name__)
        return Descriptors(
            np.asarray(self.describe_regions(regions)), regions, self._is_color_sift()
        )


class Encoder(Stage):
    """Base class of a stage from descriptors to one row of fixed length.

    A subclass implements :meth:`encode_descriptors`. :class:`Stage` describes caching and fitting.

    See Also
    --------
    Stage : The general base class.

    Examples
    --------
    >>> from skcolor import Descriptors
    >>> from skcolor.base import Encoder
    >>> class MaxPooling(Encoder):
    ...     def encode_descriptors(self, descriptors):
    ...         return descriptors.values.max(axis=0, initial=0)
    >>> MaxPooling().fit_transform([Descriptors([[1, 5], [2, 3]])]).tolist()
    [[2.0, 5.0]]
    """

    _reads_images = False
    _reduces = True

    def encode_descriptors(self, descriptors: Descriptors) -> ArrayLike:
        """Return the row of one image.

        Parameters
        ----------
        descriptors : Descriptors
            The image's descriptors. There may be none.

        Returns
        -------
        array-like of shape (n_features_out,)
            The row, which has the same length for every image.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement encode_descriptors.")

    def transform_sample(self, sample: Any) -> np.ndarray:
        descriptors = as_descriptors(sample, type(self).__name__)
        return np.asarray(self.encode_descriptors(descriptors), np.float32)

    def _make_empty_output(self) -> np.ndarray:
        return np.empty((0, len(self.get_feature_names_out())), np.float32)

    def _finish_fit(self, X: Samples) -> None:
        if not self._has_column_names():
            self.transform(self._make_samples(X)[:1])  # Sets the number of columns.
