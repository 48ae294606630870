"""Distributing tasks with joblib, with a progress bar."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import threadpool_limits

AdvanceProgress = Callable[[int], Any]

_BLAS_LIMIT_LOCK = threading.Lock()


@contextlib.contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Restrict BLAS to one thread, because its idle threads busy-wait on the workers' cores."""
    with contextlib.ExitStack() as stack:
        # The limit is process-wide, so overlapping callers would restore it out of order.
        if _BLAS_LIMIT_LOCK.acquire(blocking=False):
            stack.callback(_BLAS_LIMIT_LOCK.release)
            stack.enter_context(threadpool_limits(1, "blas"))
        yield


def _call_task(task: tuple[Any, ...]) -> Any:
    # Wrap the arguments in a tuple: joblib scatters large bare arguments to one Dask worker and
    # blocks if that worker exits.
    function, *arguments = task
    return function(*arguments)


def run_tasks(
    function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[Any]:
    """Yield `function(*task)` for each task, in order of completion.

    The default backend is threads, because compiled loops release the GIL.
    """
    # With prefer="threads", joblib itself would ignore the n_jobs of `parallel_config`.
    worker_count = effective_n_jobs(n_jobs)
    if worker_count > 1:  # Starting workers can take longer than a single task.
        tasks = iter(tasks)
        first_tasks = list(itertools.islice(tasks, 2))
        worker_count = worker_count if len(first_tasks) > 1 else 1
        tasks = itertools.chain(first_tasks, tasks)
    if worker_count == 1:
        yield from (function(*task) for task in tasks)
        return
    try:
        parallel = Parallel(worker_count, prefer="threads", return_as="generator_unordered")
    except ValueError:  # joblib's "multiprocessing" backend returns only lists.
        parallel = Parallel(worker_count)
    with _limit_blas_threads():
        yield from parallel(delayed(_call_task)((function, *task)) for task in tasks)


@contextlib.contextmanager
def track_progress(verbose: int, label: str, total: int, unit: str) -> Iterator[AdvanceProgress]:
    """Yield a function that advances a progress bar, which is shown only if `verbose`."""
    if not verbose:
        yield lambda count: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total, unit=unit, unit_scale=total > 9999, leave=False) as bar:
        yield bar.update


def _call_with_index(function: Callable[..., Any], index: int, *arguments: Any) -> tuple[int, Any]:
    return index, function(*arguments)


def run_indexed_tasks(
    function: Callable[..., Any],
    tasks: Sequence[tuple[Any, ...]],
    label: str,
    unit: str,
    n_jobs: int | None,
    verbose: int,
) -> Iterator[tuple[int, Any]]:
    """Yield each task's index and result, in order of completion, with a progress bar."""
    indexed_tasks = ((function, index, *task) for index, task in enumerate(tasks))
    with track_progress(verbose, label, len(tasks), unit) as advance_progress:
        for indexed_result in run_tasks(_call_with_index, indexed_tasks, n_jobs):
            advance_progress(1)
            yield indexed_result


def map_classes(
    function: Callable[..., Any],
    tasks: Sequence[tuple[Any, ...]],
    label: str,
    n_jobs: int | None,
    verbose: int,
) -> list[np.ndarray]:
    """Run one task per class, and stack each element of the result tuples in task order."""
    results = dict(run_indexed_tasks(function, tasks, label, "class", n_jobs, verbose))
    return [np.array(element) for element in zip(*(results[index] for index in sorted(results)))]
