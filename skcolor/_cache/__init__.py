"""Cache keys, the in-process store and the disk store."""

from skcolor._cache.cache import Cache, Reference, count_bytes
from skcolor._cache.keys import combine_keys, hash_computation, hash_file, hash_value
from skcolor._cache.memory import MEMORY_STORE

__all__ = [
    "MEMORY_STORE",
    "Cache",
    "Reference",
    "combine_keys",
    "count_bytes",
    "hash_computation",
    "hash_file",
    "hash_value",
]
