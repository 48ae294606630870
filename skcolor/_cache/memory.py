"""The in-process store, which is capped in bytes and resists cyclic scans."""

import enum
import itertools
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_RESERVED_BYTES = 342 << 20  # Capacity that bulk entries cannot use, unless the cap is small.
_MAX_HISTORY_LENGTH = 200_000


class Tier(enum.IntEnum):
    """An entry evicts those of a higher tier first."""

    FINAL = 0  # Signatures, rows, distances and fitted state, whose hits skip every earlier stage.
    INTERMEDIATE = 1
    BULK = 2  # Large intermediate results.


@dataclass(slots=True)
class Entry:
    value: Any
    byte_count: int
    tier: Tier
    tags: tuple[bytes, ...] = ()
    directory: str | None = None  # The disk store that is known to hold this entry.
    access_time: int = 0
    first_access_time: int = 0


class MemoryStore:
    """A least-recently-used store with an admission test.

    Cross-validation scans its data cyclically, so plain LRU would miss every entry once the data
    exceed the cap. Here a key that was evicted or rejected returns only by evicting entries that
    have not been used since its own previous use. A cyclic scan therefore keeps a stable subset,
    and a new data set still replaces an old one.
    """

    def __init__(self) -> None:
        self._reset_lock()
        self.clear()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=lambda: self._lock.acquire(),
                after_in_parent=lambda: self._lock.release(),
                after_in_child=self._reset_lock,
            )

    def _reset_lock(self) -> None:
        self._lock = threading.RLock()

    def clear(self) -> None:
        with self._lock:
            self._queues: list[OrderedDict[bytes, Entry]] = [OrderedDict() for _ in Tier]
            self._byte_counts = [0] * len(Tier)
            self._keys_by_tag: dict[bytes, set[bytes]] = {}
            # The first and the last use of keys that were evicted or rejected.
            self._history: OrderedDict[bytes, tuple[int, int]] = OrderedDict()
            self._clock = itertools.count(1)

    @property
    def byte_count(self) -> int:
        return sum(self._byte_counts)

    def get(self, key: bytes) -> Entry | None:
        with self._lock:
            for queue in self._queues:
                if (entry := queue.get(key)) is not None:
                    entry.access_time = next(self._clock)
                    queue.move_to_end(key)
                    return entry
        return None

    def find_keys(self, tags: Iterable[bytes]) -> set[bytes]:
        """Return the keys of the entries that have any of `tags`."""
        with self._lock:
            return {key for tag in tags for key in self._keys_by_tag.get(tag, ())}

    def put(self, key: bytes, entry: Entry, max_bytes: int) -> None:
        """Store `entry` if it passes the admission test."""
        with self._lock:
            if not max_bytes or key in self._queues[entry.tier]:
                return
            entry.access_time = next(self._clock)
            entry.first_access_time, previous_use = self._history.pop(
                key, (entry.access_time, None)
            )
            if not self._free_capacity(entry, previous_use, max_bytes):
                self._record_use(key, entry)
                return
            self._queues[entry.tier][key] = entry
            self._byte_counts[entry.tier] += entry.byte_count
            for tag in entry.tags:
                self._keys_by_tag.setdefault(tag, set()).add(key)

    def trim(self, max_bytes: int) -> None:
        """Evict entries until the store holds at most `max_bytes`."""
        with self._lock:
            while self.byte_count > max_bytes:
                self._evict_oldest(max(tier for tier in Tier if self._queues[tier]))

    def _free_capacity(self, entry: Entry, previous_use: int | None, max_bytes: int) -> bool:
        """Evict entries until `entry` fits, and return whether it does."""
        max_bulk_bytes = max(max_bytes // 3, max_bytes - _RESERVED_BYTES)
        is_bulk = entry.tier is Tier.BULK
        if entry.byte_count > (max_bulk_bytes if is_bulk else max_bytes):
            return False
        while True:
            if is_bulk and self._byte_counts[Tier.BULK] + entry.byte_count > max_bulk_bytes:
                victim = self._get_oldest(Tier.BULK)
            elif self.byte_count + entry.byte_count > max_bytes:
                victim = self._choose_victim(entry.tier, previous_use)
            else:
                return True
            if previous_use is None:
                is_evictable = victim.tier >= entry.tier
            elif victim.tier < entry.tier:  # Only one that an earlier job has left behind.
                is_evictable = victim.access_time < entry.first_access_time
            else:
                is_evictable = victim.tier > entry.tier or victim.access_time < previous_use
            if not is_evictable:
                return False
            self._evict_oldest(victim.tier)

    def _get_oldest(self, tier: Tier) -> Entry:
        return next(iter(self._queues[tier].values()))

    def _choose_victim(self, tier: Tier, previous_use: int | None) -> Entry:
        """Return the oldest entry of the highest tier or, for a returning key, of all tiers."""
        candidates = [self._get_oldest(item) for item in Tier if self._queues[item]]
        if candidates[-1].tier > tier or previous_use is None:
            return candidates[-1]
        return min(candidates, key=lambda candidate: candidate.access_time)

    def _evict_oldest(self, tier: Tier) -> None:
        key, entry = self._queues[tier].popitem(last=False)
        self._byte_counts[tier] -= entry.byte_count
        for tag in entry.tags:
            self._keys_by_tag[tag].discard(key)
            if not self._keys_by_tag[tag]:
                del self._keys_by_tag[tag]
        self._record_use(key, entry)

    def _record_use(self, key: bytes, entry: Entry) -> None:
        self._history[key] = entry.first_access_time, entry.access_time
        if len(self._history) > _MAX_HISTORY_LENGTH:
            self._history.popitem(last=False)


MEMORY_STORE = MemoryStore()  # Module-level, because searches clone their estimators.
