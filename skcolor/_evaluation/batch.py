"""Evaluating the nodes of many images, in parallel."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from joblib import effective_n_jobs

from skcolor._cache import Cache
from skcolor._config import get_cache
from skcolor._evaluation.deferral import DeferralPolicy
from skcolor._evaluation.graph import (
    MISSING,
    Node,
    Scope,
    is_deferrable,
    store_template,
)
from skcolor._evaluation.sharing import evaluate_shared_describers
from skcolor._evaluation.steps import Step
from skcolor._evaluation.templates import refers_to_input
from skcolor._utils import (
    AdvanceProgress,
    Samples,
    annotate_sample_error,
    as_sample_list,
    format_sample_name,
    is_dataset,
    run_tasks,
    to_object_array,
    track_progress,
)
from skcolor.image import get_unmasked_image, hash_region_of_interest, is_container

_MAX_PATHS_SHOWN = 5

# For a node and each ancestor that its result refers to: the key and the template.
NodeResults = list[tuple[bytes | None, Any]]


@dataclass(frozen=True)
class Execution:
    """How a batch is evaluated."""

    label: str
    n_jobs: int | None
    verbose: int
    cache: Cache

    @classmethod
    def from_nodes(
        cls,
        nodes: Sequence[Node],
        label: str,
        n_jobs: int | None = None,
        verbose: int = False,
        directory: str | None = None,
    ) -> "Execution":
        """Complete the options with those of the pending steps, whose work the batch includes."""
        for node in nodes:
            for pending in node.iter_pending():
                n_jobs = pending.step.n_jobs if n_jobs is None else n_jobs
                verbose = verbose or pending.step.verbose
                directory = directory or pending.step.directory
        return cls(label, n_jobs, verbose, get_cache(directory))

    def run_per_sample(
        self, function: Callable[..., Any], tasks: dict[int, Sequence[Node]]
    ) -> Iterator[tuple[int, Any]]:
        """Yield each index of `tasks` with `function(nodes, cache)`, in order of completion."""
        indices = list(tasks)
        if self.cache.directory:
            # In different orders, processes that share a directory divide the work.
            indices = np.random.default_rng().permutation(indices).tolist()
        arguments = ((function, index, tasks[index], self.cache) for index in indices)
        return run_tasks(_run_sample_task, arguments, self.n_jobs)


def _run_sample_task(
    function: Callable[..., Any], index: int, nodes: Sequence[Node], cache: Cache
) -> tuple[int, Any]:
    with annotate_sample_error(index, get_unmasked_image(nodes[0].source.image)):
        return index, function(nodes, cache)


def _apply_to_value(function: Callable[[Any], Any], nodes: Sequence[Node], cache: Cache) -> Any:
    with Scope(nodes[0]) as scope:
        return function(scope.get_value(nodes[0], cache))


def _hash_image(nodes: Sequence[Node], cache: Cache) -> bytes | None:
    return hash_region_of_interest(nodes[0].source)


def _get_referenced_results(scope: Scope, node: Node, cache: Cache) -> NodeResults:
    results = []
    for pending in node.iter_pending():
        if pending not in scope.templates and not node.step.holds_inputs:
            break
        template = scope.get_template(pending, cache)
        is_key_needed = is_deferrable(template) or pending.step.key is not None
        results.append((scope.get_key(pending, cache) if is_key_needed else None, template))
        if not refers_to_input(template):
            break
    return results


def _evaluate_sample(nodes: Sequence[Node], cache: Cache) -> list[NodeResults]:
    """Evaluate nodes of one image, and hold each intermediate only while a later node needs it."""
    results = []
    with Scope(nodes[0], retain_pixels=not nodes[0].step.reduces) as scope:
        if len(nodes) > 1:
            evaluate_shared_describers(scope, nodes, cache)
        for position, node in enumerate(nodes):
            scope.get_template(node, cache)
            results.append(_get_referenced_results(scope, node, cache))
            needed = {
                pending for later in nodes[position + 1 :] for pending in later.iter_pending()
            }
            scope.templates = {
                key: value for key, value in scope.templates.items() if key in needed
            }
    return results


def _evaluate_and_hold(
    tasks: dict[int, Sequence[Node]], execution: Execution, advance_progress: AdvanceProgress
) -> Iterator[int]:
    """Set the template of each node in `tasks`, and yield each index as it completes."""
    remaining_tasks: dict[int, Sequence[Node]] = {}
    for index, nodes in tasks.items():
        for node in nodes:
            if node.template is MISSING:
                cache = execution.cache.with_directory(node.step.directory)
                template = cache.get(
                    node.key, read_disk=False, write_bulk=node.step.writes_bulk_results
                )
                if template is not None and not (
                    node.step.holds_inputs and refers_to_input(template)
                ):
                    node.template = template
        if pending_nodes := [node for node in nodes if node.template is MISSING]:
            remaining_tasks[index] = pending_nodes
        else:
            advance_progress(1)
            yield index
    # Only this process's memory store lacks the results of another process.
    memory_cache = Cache(execution.cache.max_bytes, None, 0)
    for index, results in execution.run_per_sample(_evaluate_sample, remaining_tasks):
        for node, node_results in zip(remaining_tasks[index], results):
            for pending, (key, template) in zip(list(node.iter_pending()), node_results):
                pending.key, pending.template = key, template
                if pending.step.key is not None and memory_cache.get(key) is None:
                    store_template(memory_cache, key, template, pending.step)
        advance_progress(1)
        yield index


class _OutputCollector:
    """Gathers results in an object array, or in a table while they are rows of one shape."""

    def __init__(self, count: int) -> None:
        self.outputs = to_object_array([None] * count)
        self._is_empty = True

    def add(self, index: int, output: Any) -> None:
        is_array = isinstance(output, np.ndarray)
        is_row = is_array and output.ndim == 1 and not output.dtype.hasobject
        if is_row and self._is_empty:
            self.outputs = np.empty((len(self.outputs), len(output)), output.dtype)
        elif self.outputs.ndim == 2:
            if not (is_row and len(output) == self.outputs.shape[1]):
                self.outputs = to_object_array(list(self.outputs))
            elif output.dtype != self.outputs.dtype:
                self.outputs = self.outputs.astype(np.result_type(output, self.outputs))
        # A template's array is read-only, and shared with the cache.
        self.outputs[index] = output.copy() if is_array and self.outputs.ndim == 1 else output
        self._is_empty = False


class LazySamples(Sequence[Any]):
    """A sequence whose items are computed when they are read, and are not kept."""

    def __init__(self, nodes: list[Node], execution: Execution) -> None:
        self.nodes, self.execution = nodes, execution

    @classmethod
    def from_input(
        cls,
        X: Samples,
        label: str,
        n_jobs: int | None = None,
        verbose: int = False,
        directory: str | None = None,
        reads_images: bool = False,
    ) -> "LazySamples":
        """Hash the samples of `X` that have no lineage yet."""
        if isinstance(X, LazySamples):
            nodes = X.nodes
            n_jobs = X.execution.n_jobs if n_jobs is None else n_jobs
            verbose = verbose or X.execution.verbose
            directory = directory or X.execution.cache.directory
        elif reads_images and is_dataset(X):
            nodes = [Node.from_dataset(X, index) for index in range(len(X))]
        else:
            samples = as_sample_list(X, 4 if reads_images else 3)
            nodes = [Node.from_sample(sample, index) for index, sample in enumerate(samples)]
        if reads_images:
            _check_files_exist(nodes)
        return cls(nodes, Execution.from_nodes(nodes[-1:], label, n_jobs, verbose, directory))

    def __len__(self) -> int:
        return len(self.nodes)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "LazySamples": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return LazySamples(self.nodes[index], self.execution)
        get_value = functools.partial(_apply_to_value, lambda value: value)
        return _run_sample_task(get_value, index, [self.nodes[index]], self.execution.cache)[1]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def get_sorted_keys(self) -> list[bytes]:
        """Return the samples' keys in an order that does not depend on theirs."""
        return sorted(node.key or b"" for node in self.nodes)

    def hash_images(self) -> list[bytes | None]:
        """Return a hash of each sample's image that ignores pixels outside its region of interest.

        A masked image is decoded for this. Use it where a hash affects a result.
        """
        digests = [node.source.digest for node in self.nodes]
        tasks: dict[int, Sequence[Node]] = {
            index: [node]
            for index, node in enumerate(self.nodes)
            if is_container(node.source.image)
        }
        for index, digest in self.execution.run_per_sample(_hash_image, tasks):
            digests[index] = digest
        return digests

    def annotate_error(self, index: int) -> Any:
        """Return a context manager that names sample `index` in any exception."""
        return annotate_sample_error(index, get_unmasked_image(self.nodes[index].source.image))

    def map(
        self, function: Callable[[Any], Any], indices: Iterable[int] | None = None
    ) -> Iterator[tuple[int, Any]]:
        """Yield the index and `function(sample)` for `indices` or all, in order of completion."""
        indices = range(len(self)) if indices is None else indices
        tasks: dict[int, Sequence[Node]] = {index: [self.nodes[index]] for index in indices}
        apply_function = functools.partial(_apply_to_value, function)
        with self._track_progress(len(tasks)) as advance_progress:
            for result in self.execution.run_per_sample(apply_function, tasks):
                advance_progress(1)
                yield result

    def append_steps(self, steps: Sequence[Step]) -> "LazySamples":
        """Return the results of `steps` on these samples, without computing them."""
        nodes = [node.append_steps(steps, index) for index, node in enumerate(self.nodes)]
        execution = self.execution
        options = execution.label, execution.n_jobs, execution.verbose, execution.cache.directory
        return LazySamples(nodes, Execution.from_nodes(nodes[-1:], *options))

    def _track_progress(self, total: int) -> Any:
        return track_progress(self.execution.verbose, self.execution.label, total, "image")

    def collect(self, allow_deferral: bool = True) -> np.ndarray:
        """Return the results as a 1-D object array, or as a table if they are rows."""
        collector = _OutputCollector(len(self))
        policy = DeferralPolicy(allow_deferral, self.execution.cache)
        worker_count = effective_n_jobs(self.execution.n_jobs)
        with self._track_progress(len(self)) as advance_progress:
            for indices in policy.iter_rounds(len(self), worker_count):
                tasks: dict[int, Sequence[Node]] = {}
                for index in indices:
                    node = self.nodes[index]
                    if (type_name := policy.choose_deferred_type(node)) is not None:
                        collector.add(index, node.get_output(type_name))
                    else:
                        tasks[index] = [node]
                for index in _evaluate_and_hold(tasks, self.execution, advance_progress):
                    node = self.nodes[index]
                    collector.add(index, output := node.get_output())
                    policy.record_result(node, output)
                    if isinstance(output, np.ndarray) and node.step is not None:
                        node.template = MISSING  # The table holds a copy.
        return collector.outputs


def evaluate_together(channels: Sequence[LazySamples], label: str) -> None:
    """Evaluate the channels that end in a reducing step, with one pass over the images."""
    reducing = [
        channel.nodes
        for channel in channels
        if channel.nodes and channel.nodes[0].template is MISSING and channel.nodes[0].step.reduces
    ]
    if reducing:
        execution = Execution.from_nodes([nodes[-1] for nodes in reducing], label)
        tasks: dict[int, Sequence[Node]] = dict(enumerate(zip(*reducing)))
        with track_progress(execution.verbose, label, len(tasks), "image") as advance_progress:
            for _ in _evaluate_and_hold(tasks, execution, advance_progress):
                pass


def _check_files_exist(nodes: Sequence[Node]) -> None:
    """Report every missing file before the work starts."""
    names = [
        format_sample_name(index, path)
        for index, node in enumerate(nodes)
        for path in node.source.find_missing_paths()
    ]
    if names:
        omitted_count = len(names) - _MAX_PATHS_SHOWN
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        raise FileNotFoundError(f"No such file: {', '.join(names[:_MAX_PATHS_SHOWN])}{suffix}.")
