"""numba's compilation options and disk cache, and the buffers that compiled code receives.

Compiled functions never allocate: their callers pass buffers. Reference counting can therefore be
disabled, which otherwise costs more than the small steps of an inner loop.
"""

import contextlib
import ctypes
import hashlib
import math
import pickle
import sys
from collections.abc import Callable
from numbers import Number
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import is_jitted
from numpy.typing import ArrayLike, DTypeLike

from skcolor._numba import inlining, simd

if numba.config.DISABLE_JIT:
    raise ImportError(
        f"skcolor cannot run with NUMBA_DISABLE_JIT={numba.config.DISABLE_JIT}, because its vector "
        "operations exist only in compiled code. Unset the variable."
    )

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # Fused multiply-add only: no reassociation, and NaN is preserved.
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_CACHE_LINE_BYTES = 64
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _hash_source_file(path: str) -> bytes:
    try:
        return hashlib.sha256(Path(path).read_bytes()).digest()
    except OSError:  # In a zip file or a frozen program, whose own timestamp numba checks.
        return b""


# Files are hashed on import. By the first call, an edit or an upgrade may have replaced them.
_COMPILER_DIGEST = b"".join(map(_hash_source_file, (__file__, inlining.__file__, simd.__file__)))
_SOURCE_DIGESTS: dict[str, bytes] = {}


def _hash_module(module_name: str) -> bytes:
    """Hash a module's source, the constants in its compiled code, and its callees' modules."""
    namespace = vars(sys.modules[module_name])
    functions = [value.py_func for value in list(namespace.values()) if is_jitted(value)]
    digest = hashlib.sha256(_COMPILER_DIGEST + _SOURCE_DIGESTS.get(module_name, b""))
    # numba freezes global values into the code, and they may be defined in another file.
    for name in sorted({name for function in functions for name in function.__code__.co_names}):
        value = namespace.get(name)
        if isinstance(value, Number | tuple | np.ndarray):
            digest.update(repr(value.tolist() if isinstance(value, np.ndarray) else value).encode())
    for callee_module in sorted({function.__module__ for function in functions} - {module_name}):
        digest.update(_hash_module(callee_module))
    return digest.digest()


class _VerifiedCacheFile(IndexDataCacheFile):
    """numba's index and data files, with checksums. An invalid file is a cache miss."""

    def _compute_checksum(self, payload: bytes) -> bytes:
        # A file from another numba version or source file therefore fails verification too.
        return hashlib.sha256(repr((self._version, self._source_stamp)).encode() + payload).digest()

    def _read_verified(self, path: str) -> Any:
        try:
            content = Path(path).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if checksum == self._compute_checksum(payload) else None

    def _write_verified(self, path: str, value: Any) -> None:
        payload = self._dump(value)
        with self._open_for_write(path) as file:
            file.write(self._compute_checksum(payload) + payload)

    def _load_index(self) -> dict[Any, str]:
        return self._read_verified(self._index_path) or {}

    def _save_index(self, overloads: dict[Any, str]) -> None:
        self._write_verified(self._index_path, overloads)

    def _load_data(self, name: str) -> Any:
        return self._read_verified(self._data_path(name))

    def _save_data(self, name: str, data: Any) -> None:
        self._write_verified(self._data_path(name), data)

    def save(self, key: Any, data: Any) -> None:
        # numba writes the index first and reuses data file names. After a failed or concurrent
        # write, the index can name the code of another key, so each data file embeds its key.
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        stored_key, data = super().load(key) or (None, None)
        return data if stored_key == key else None


class _VerifiedFunctionCache(FunctionCache):
    """numba's disk cache, with a key that covers callees, bounds checking and the vector width."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # The suffix keeps numba's own reader away from these files.
        filename_base = f"{self._impl.filename_base}.sha256"
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _VerifiedCacheFile(self._cache_path, filename_base, source_stamp)

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        module_digest = _hash_module(self._py_func.__module__)
        numba_key = super()._index_key(sig, codegen)
        return (*numba_key, module_digest, numba.config.BOUNDSCHECK, simd.REGISTER)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # If the disk is full, the next process recompiles.
            super().save_overload(sig, data)


def _make_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    _SOURCE_DIGESTS[function.__module__] = _hash_source_file(function.__code__.co_filename)
    return numba.njit(**_OPTIONS, **options)(function)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk if a directory is writable."""
    dispatcher = _make_dispatcher(function)
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _VerifiedFunctionCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return _make_dispatcher(
        function,
        forceinline=True,
        no_cpython_wrapper=True,
        pipeline_class=inlining.LinkOnlyCompiler,
    )


class _WritableBuffer:
    """Exposes the memory of a read-only array as writable, and keeps that array alive."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def as_contiguous_array(array: ArrayLike, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return a C-contiguous array that is flagged writable, for compiled code that only reads it.

    numba would compile each function again for another layout, or for a read-only array.
    """
    contiguous = np.require(array, dtype, ["C", "A", "E"])
    return contiguous if contiguous.flags.writeable else np.asarray(_WritableBuffer(contiguous))


def allocate_aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.data))  # `buffer.ctypes` is slower.
    return np.ndarray(shape, dtype, buffer, -address % _CACHE_LINE_BYTES)


def round_up(count: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is at least `count`."""
    return -(-count // multiple) * multiple
