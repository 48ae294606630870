"""Deciding which records of a batch are evaluated immediately, and which when they are read."""

from collections.abc import Iterator
from typing import Any

from skcolor._cache import Cache, count_bytes
from skcolor._evaluation.graph import MISSING, Node, get_type_key, is_deferrable

_MAX_EAGER_BYTES = 16 << 20
_MIN_SAMPLE_BYTES = 64 << 10
_MAX_ROUND_GROWTH = 3


def _can_defer(node: Node, type_name: str) -> bool:
    if node.source.digest is None:  # A change to the source could not be detected.
        return False
    # An uncacheable step may not repeat its result, so regions must not be computed twice.
    return node.key is not None or type_name in ("Descriptors", "DescriptorSets")


class DeferralPolicy:
    """Evaluates intermediate records until they hold a fixed number of bytes, and defers the rest.

    A small batch therefore raises its errors at once, and does not depend on its inputs afterwards.
    A result that has been computed before is deferred even then, because a later stage may hit.
    """

    def __init__(self, is_enabled: bool, cache: Cache) -> None:
        self._is_enabled, self._cache = is_enabled, cache
        self._held_bytes = 0
        self._type_name: str | None = None

    def iter_rounds(self, sample_count: int, worker_count: int) -> Iterator[range]:
        """Yield ranges of samples, sized by the results of the previous ranges."""
        start = 0
        while start < sample_count:
            stop, remaining_bytes = sample_count, _MAX_EAGER_BYTES - self._held_bytes
            if self._is_enabled and remaining_bytes > 0:
                affordable_count = remaining_bytes * start // max(self._held_bytes, 1)
                round_size = max(min(affordable_count, _MAX_ROUND_GROWTH * start), worker_count)
                stop = min(start + round_size, sample_count)
            yield range(start, stop)
            start = stop

    def choose_deferred_type(self, node: Node) -> str | None:
        """Return the name of the record type as which to defer `node`, or None to evaluate it."""
        if not self._is_enabled or node.template is not MISSING:
            return None
        type_name = self._type_name
        if self._held_bytes < _MAX_EAGER_BYTES:
            cache = self._cache.with_directory(node.step.directory)
            is_in_memory = cache.get(node.key, read_disk=False) is not None
            type_name = None if is_in_memory else cache.get(get_type_key(node.key))
        if type_name is None or not _can_defer(node, type_name):
            return None
        self._record_type(type_name, _MIN_SAMPLE_BYTES)
        return type_name

    def record_result(self, node: Node, output: Any) -> None:
        byte_count = count_bytes(node.template) + node.source.count_shared_bytes()
        self._record_type(type(output).__name__ if is_deferrable(output) else None, byte_count)

    def _record_type(self, type_name: str | None, byte_count: int) -> None:
        self._is_enabled &= type_name is not None and self._type_name in (None, type_name)
        self._type_name = type_name
        self._held_bytes += max(byte_count, _MIN_SAMPLE_BYTES)
