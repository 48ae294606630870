"""The distance matrix between two lists of signatures, computed in blocks."""

import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from skcolor._config import get_cache
from skcolor._utils import (
    Memory,
    Samples,
    as_sample_list,
    check_kernel_memory,
    inherit_parameter_docs,
    run_tasks,
    split_into_chunks,
    track_progress,
)
from skcolor.kernels._batch import SignatureBatch, infer_feature_count, make_signature_batch
from skcolor.kernels._block import FAST_METRIC, solve_block
from skcolor.kernels._pair_cache import PairCache
from skcolor.kernels._simplex import MAX_CLUSTERS

GROUND_METRICS = (FAST_METRIC, "sqeuclidean", "cityblock", "chebyshev", "cosine")
_BLOCK_MICROSECONDS = 3e5  # Short enough to respond to Ctrl-C, long enough to amortize dispatch.
_BLOCKS_PER_WORKER = 8


def _choose_block_shape(
    rows: SignatureBatch, columns: SignatureBatch, metric: str, worker_count: int
) -> tuple[int, int]:
    """Return the numbers of rows and columns of a block, from the estimated time per pair."""
    row_clusters, column_clusters = (np.diff(batch.starts).mean() for batch in (rows, columns))
    arc_microseconds = 1e-5 * rows.centers.shape[1] + 4e-5 * (row_clusters + column_clusters)
    pair_microseconds = 0.3 + row_clusters * column_clusters * arc_microseconds
    if metric != FAST_METRIC or max(row_clusters, column_clusters) > MAX_CLUSTERS:
        pair_microseconds = 100 + 20 * pair_microseconds
    pair_count = _BLOCK_MICROSECONDS / pair_microseconds
    if worker_count > 1:
        pair_count = min(pair_count, len(rows) * len(columns) / (_BLOCKS_PER_WORKER * worker_count))
    side_length = max(int(math.sqrt(pair_count)), 1)
    row_count = max(side_length, int(pair_count / len(columns)))
    column_count = max(side_length, int(pair_count / len(rows)))
    return row_count, column_count


def _split_into_blocks(
    pending_mask: np.ndarray, block_shape: tuple[int, int], is_symmetric: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the row and column indices of blocks that cover the pending pairs."""
    row_chunks = split_into_chunks(np.flatnonzero(pending_mask.any(axis=1)), block_shape[0])
    column_chunks = split_into_chunks(np.flatnonzero(pending_mask.any(axis=0)), block_shape[1])
    return [
        (row_indices, column_indices)
        for row_indices in row_chunks
        for column_indices in column_chunks
        if not is_symmetric or row_indices[0] < column_indices[-1]
    ]


def _run_block_task(block_indices: Any, *arguments: Any) -> tuple[Any, np.ndarray]:
    return block_indices, solve_block(*arguments)


def compute_distance_matrix(
    rows: SignatureBatch,
    columns: SignatureBatch | None,
    metric: str,
    n_jobs: int | None,
    memory: Memory,
    verbose: int,
) -> np.ndarray:
    """Return the distances from `rows` to `columns`, or among `rows`, solving each pair once."""
    is_symmetric = columns is None
    column_batch = rows if columns is None else columns
    check_kernel_memory(len(rows), len(column_batch), copies=1)
    distances = np.full((len(rows), len(column_batch)), np.nan)
    if is_symmetric:
        np.fill_diagonal(distances, 0)
    cache = get_cache(memory)
    pair_cache = PairCache(cache, metric, rows.keys, column_batch.keys)
    pair_cache.load_distances(distances)
    uncached_mask = np.isnan(distances)
    block_shape = _choose_block_shape(rows, column_batch, metric, effective_n_jobs(n_jobs))
    blocks = _split_into_blocks(uncached_mask, block_shape, is_symmetric)
    if cache.directory:  # A random order lets processes that share a cache divide the blocks.
        blocks = [blocks[index] for index in np.random.default_rng().permutation(len(blocks))]
    pair_count = int(uncached_mask.sum()) // (1 + is_symmetric)
    del uncached_mask
    lock = threading.Lock()

    def iter_tasks() -> Iterator[tuple[Any, ...]]:
        for row_indices, column_indices in blocks:
            with lock:  # joblib advances this generator from its own threads.
                pair_cache.load_distances(distances)
                pending_mask = np.isnan(distances[np.ix_(row_indices, column_indices)])
            if is_symmetric:
                pending_mask &= row_indices[:, None] < column_indices
            if pending_mask.any():
                yield (
                    (row_indices, column_indices),
                    rows.take(row_indices),
                    column_batch.take(column_indices),
                    pending_mask,
                    metric,
                )

    with track_progress(verbose, "EMD", pair_count, "pair") as advance_progress:
        for (row_indices, column_indices), block in run_tasks(
            _run_block_task, iter_tasks(), n_jobs if len(blocks) > 1 else 1
        ):
            with lock:
                pair_cache.save_block(row_indices, column_indices, block)
                indices = np.ix_(row_indices, column_indices)
                distances[indices] = np.fmin(distances[indices], block)
                if is_symmetric:
                    indices = np.ix_(column_indices, row_indices)
                    distances[indices] = np.fmin(distances[indices], block.T)
            advance_progress(int(np.count_nonzero(~np.isnan(block))))
    return distances


@inherit_parameter_docs
def pairwise_emd(
    A: Samples,
    B: Samples | None = None,
    *,
    metric: str = FAST_METRIC,
    n_jobs: int | None = None,
    memory: Memory = None,
    verbose: int = False,
) -> np.ndarray:
    """Return the exact Earth Mover's Distances between signatures.

    Each distance is within a relative tolerance of 1e-5 of the optimum. It is symmetric, and does
    not depend on the other signatures in the call.

    Parameters
    ----------
    A : sequence of Signature
        The signatures of the rows.
    B : sequence of Signature, default=None
        The signatures of the columns, with the same number of features. None means `A`, and
        solves each pair once.
    metric : {"euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"}, default="euclidean"
        The ground distance between cluster centers, as in :func:`scipy.spatial.distance.cdist`.
        All but the default are solved by POT, which is much slower. With "cosine", a zero vector,
        such as the center of an image without regions, is at distance 0 from another zero vector
        and at distance 1 from any other vector, as if orthogonal to it.

    Returns
    -------
    ndarray of shape (len(A), len(B))
        The distances, in the unit of the ground distance.

    Raises
    ------
    ValueError
        If a ground distance overflows float64, or a positive result underflows it.

    See Also
    --------
    EMDKernel : The kernel of these distances.

    Notes
    -----
    The tolerance holds for any range of ground distances and weights. Each result is checked
    against an error bound. A pair that fails the check is solved in exact arithmetic, which is
    slower than POT. This happens if its distance is below about 1e-7 of its largest ground
    distance, as with a shared outlier center.

    The optimum is that of `Signature.weights`, which are rounded to float64 when they are
    normalized. A rounding error of 1e-16 in a weight changes the optimum by up to 1e-16 of the
    largest ground distance. Weights that equal ratios of integer counts up to that rounding, with
    a total count of at most 10**7, are treated as those exact ratios.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> from skcolor import Signature
    >>> pairwise_emd([Signature([[0, 0]], [1])], [Signature([[3, 4], [0, 1]], [1, 1])])
    array([[3.]])
    """
    if metric not in GROUND_METRICS:
        raise ValueError(f"metric must be one of {GROUND_METRICS}, got {metric!r}.")
    row_samples = as_sample_list(A)
    column_samples = [] if B is None else as_sample_list(B)
    n_features = infer_feature_count([*row_samples, *column_samples])
    rows = make_signature_batch(row_samples, "pairwise_emd", n_features)
    columns = (
        None if B is None else make_signature_batch(column_samples, "pairwise_emd", n_features)
    )
    return compute_distance_matrix(rows, columns, metric, n_jobs, memory, verbose)
