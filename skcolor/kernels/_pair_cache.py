"""Cached pair distances, stored a block at a time at 8 bytes per pair."""

import numpy as np

from skcolor._cache import Cache, combine_keys, hash_computation, hash_value
from skcolor._utils import freeze_array

ALGORITHM_VERSION = 1


class _KeyIndex:
    """Finds keys in an array of keys, which may contain duplicates."""

    def __init__(self, keys: np.ndarray) -> None:
        self._order = np.argsort(keys)
        self._sorted_keys = keys[self._order]

    def find_matches(self, query_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices into the indexed keys, and into `query_keys`, of all equal pairs."""
        starts = np.searchsorted(self._sorted_keys, query_keys)
        counts = np.searchsorted(self._sorted_keys, query_keys, "right") - starts
        offsets = np.repeat(starts - np.cumsum(counts) + counts, counts)
        sorted_indices = np.arange(len(offsets)) + offsets
        return self._order[sorted_indices], np.repeat(np.arange(len(query_keys)), counts)


class PairCache:
    """Reads and writes the cached distances between two lists of signature hashes.

    A block is tagged with the keys of its shorter side, so it is found in any order or split.
    """

    def __init__(
        self, cache: Cache, metric: str, row_keys: np.ndarray, column_keys: np.ndarray
    ) -> None:
        self._cache = cache
        metric_key = hash_computation(("emd", metric, ALGORITHM_VERSION))
        self._row_keys, self._column_keys = (
            np.array([combine_keys(metric_key, key) for key in keys.tolist()], "S16")
            for keys in (row_keys, column_keys)
        )
        self._row_index, self._column_index = map(_KeyIndex, (self._row_keys, self._column_keys))
        self._tags = list({*self._row_keys.tolist(), *self._column_keys.tolist()})
        self._seen_keys: set[bytes | None] = set()
        self._last_id: int | None = None

    def load_distances(self, distances: np.ndarray) -> None:
        """Copy into `distances` the blocks that have been cached since the previous call."""
        keys, self._last_id = self._cache.find_keys(self._tags, self._last_id)
        for key in keys - self._seen_keys:
            if (entry := self._cache.get(key)) is not None:
                self._copy_block(entry["rows"], entry["columns"], entry["distances"], distances)
                self._copy_block(entry["columns"], entry["rows"], entry["distances"].T, distances)
        self._seen_keys |= keys

    def _copy_block(
        self, row_keys: np.ndarray, column_keys: np.ndarray, block: np.ndarray, out: np.ndarray
    ) -> None:
        row_indices, block_rows = self._row_index.find_matches(row_keys)
        if len(row_indices):
            column_indices, block_columns = self._column_index.find_matches(column_keys)
            indices = np.ix_(row_indices, column_indices)
            out[indices] = np.fmin(out[indices], block[np.ix_(block_rows, block_columns)])

    def save_block(
        self, row_indices: np.ndarray, column_indices: np.ndarray, block: np.ndarray
    ) -> None:
        """Cache the distances between the signatures at these indices. NaN marks an unknown one."""
        row_keys, column_keys = self._row_keys[row_indices], self._column_keys[column_indices]
        key = hash_value((row_keys, column_keys, np.isnan(block)))
        entry = {"rows": row_keys, "columns": column_keys, "distances": freeze_array(block)}
        self._seen_keys.add(key)
        self._cache.put(key, entry | {"tags": min(row_keys, column_keys, key=len)})
