"""Snapshots of transformers, which the evaluator applies to one sample at a time."""

import contextlib
import copy
import os
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skcolor._cache import hash_computation
from skcolor._config import resolve_directory
from skcolor._evaluation.templates import replace_image
from skcolor._utils import has_memory_param, to_object_array
from skcolor.image import SourceHandle, SourcePath, restrict_result
from skcolor.records import Descriptors, Regions


def iter_transformers(transformer: Any) -> Iterator[Any]:
    """Yield the transformers in `transformer`, flattening nested pipelines."""
    if isinstance(transformer, Pipeline):
        for _, step in transformer.steps:
            yield from iter_transformers(step)
    elif transformer not in (None, "passthrough"):
        yield transformer


def is_stage(transformer: Any) -> bool:
    # A FrozenEstimator forwards instance attributes, but not those of the class.
    return hasattr(type(transformer), "transform_sample")


class Step:
    """A shallow copy of a fitted transformer, with its cache key and execution options.

    `key` is None if the results cannot be cached.
    """

    def __init__(self, transformer: Any) -> None:
        self.name = type(transformer).__name__
        self.is_builtin = type(transformer).__module__.startswith("skcolor.")
        self.may_open_files = not self.is_builtin or hasattr(transformer, "branches")
        self.reads_images = getattr(transformer, "_reads_images", True)
        self.transformer = copy.copy(transformer)
        self.n_jobs: int | None = None
        self.verbose: int = False
        self.directory: str | None = None
        self.holds_inputs = False  # Whether the records that a result refers to are never deferred.
        self.reduces = self.writes_bulk_results = self._is_detached = False
        self.stores_results = True
        self.sharing_key: Hashable = None
        if is_stage(transformer):
            self.transformer._prepare_snapshot()
            self.n_jobs = getattr(transformer, "n_jobs", None)
            self.verbose = getattr(transformer, "verbose", False)
            self.reduces = transformer._reduces
            self.stores_results = transformer._stores_results
            self.sharing_key = transformer._get_sharing_key() if self.is_builtin else None
            self.writes_bulk_results = transformer._writes_bulk_results
        if has_memory_param(transformer):
            self.directory = resolve_directory(transformer.memory)
        self.key = hash_computation(self.transformer)

    def detach(self) -> None:
        """Make the copy deep, so that deferred work does not see later changes to the original."""
        if not self._is_detached:
            self._is_detached = True
            with contextlib.suppress(TypeError):  # A lock or a native handle cannot be copied.
                self.transformer = copy.deepcopy(self.transformer)

    def apply(self, sample: Any) -> Any:
        """Return the result for one sample, with new regions restricted to the image's mask."""
        try:
            given_sample = sample
            if isinstance(sample, SourceHandle) and not self.is_builtin:
                given_sample = sample.source.load_verified_sample()  # As the caller passed it.
            if is_stage(self.transformer):
                result = self.transformer.transform_sample(given_sample)
            else:
                result = _transform_as_batch(self.transformer, given_sample)
            if given_sample is not sample:
                result = replace_image(result, given_sample, sample)
            # Regions that the stage received keep their rows, wherever they lie.
            return result if isinstance(sample, Regions | Descriptors) else restrict_result(result)
        except Exception as error:
            error.add_note(f"Raised by the stage {self.name}.")
            raise


def _transform_as_batch(transformer: Any, sample: Any) -> Any:
    """Apply an ordinary scikit-learn transformer to a batch of one sample."""
    if isinstance(sample, SourcePath) and isinstance(sample.source.image, os.PathLike):
        sample = sample.source.image if os.path.isabs(sample.source.image) else sample
    is_row = isinstance(sample, np.ndarray) and sample.ndim == 1
    output = transformer.transform(sample[None].copy() if is_row else to_object_array([sample]))
    if hasattr(output, "toarray"):
        output = output.toarray()
    return (np.asarray(output) if hasattr(output, "__array__") else output)[0]


def make_steps(transformer: Any) -> list[Step]:
    """Validate the fitted `transformer`, which may be a pipeline, and return its steps."""
    steps = []
    for item in iter_transformers(transformer):
        if isinstance(item, FrozenEstimator):
            steps += make_steps(item.estimator)
        else:
            steps += item._make_steps() if is_stage(item) else [Step(item)]
    return steps
