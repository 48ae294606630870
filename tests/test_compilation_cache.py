"""numba's disk cache gives the current code or recompiles, whatever state its files are in."""

import errno
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from skcolor._numba import jit, simd

SOURCES = {
    "cached_constants": "OFFSET = 0\n",
    "cached_callee": (
        "from skcolor._numba import inlined\n@inlined\ndef get_base():\n    return 10\n"
    ),
    "cached_caller": (
        "from skcolor._numba import compiled\n"
        "from cached_callee import get_base\n"
        "from cached_constants import OFFSET\n"
        "@compiled\ndef add_base(value):\n    return get_base() + OFFSET + value * 1\n"
    ),
}


@pytest.fixture(autouse=True)
def write_modules(tmp_path, monkeypatch):
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "numba"))


def import_function():
    """Return a new dispatcher, which shares only the disk cache with earlier ones."""
    for name in SOURCES:
        sys.modules.pop(name, None)
    return importlib.import_module("cached_caller").add_base


def call_function(value=1):
    """Return the result, and whether its code came from the disk cache."""
    function = import_function()
    return function(value), bool(function.stats.cache_hits)


def edit_module(name, old_text, new_text):
    Path(f"{name}.py").write_text(SOURCES[name].replace(old_text, new_text))


def flip_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corrupt", [lambda content: b"", lambda content: content[:-20], flip_bit])
def test_corrupt_file_is_recompiled_and_repaired(suffix, corrupt):
    call_function()
    (path,) = Path("numba").rglob(f"*.{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    assert [call_function(), call_function()] == [(11, False), (11, True)]


def test_exchanged_data_files_are_recompiled():
    call_function(1)
    call_function(0.5)
    first_path, second_path = Path("numba").rglob("*.nbc")
    first_content = first_path.read_bytes()
    second_path.replace(first_path)
    second_path.write_bytes(first_content)
    assert [call_function(1), call_function(0.5)] == [(11, False), (10.5, False)]


def test_failed_write_does_not_select_old_code(monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    call_function()
    edit_module("cached_caller", "* 1", "* 22")
    with monkeypatch.context() as patch:  # The index fits on the disk, and the data does not.
        patch.setattr(jit._VerifiedCacheFile, "_save_data", raise_disk_full)
        assert call_function() == (32, False)
    assert [call_function(), call_function()] == [(32, False), (32, True)]


@pytest.mark.parametrize("edit", [("cached_callee", "10", "15"), ("cached_constants", "0", "5")])
def test_edit_between_import_and_compilation_is_detected(edit):
    function = import_function()
    edit_module(*edit)
    assert function(1) == 11
    assert call_function() == (16, False)


def test_other_vector_width_is_recompiled(monkeypatch):
    call_function()
    with monkeypatch.context() as patch:
        patch.setattr(simd, "REGISTER", 24 - simd.REGISTER)
        assert call_function() == (11, False)
    assert call_function() == (11, True)


def run_python(code, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | variables
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_cache_is_shared_between_processes(tmp_path):
    call_function()
    code = "from cached_caller import add_base as f; print(f(1), len(f.stats.cache_hits))"
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path / "numba")).stdout.split() == ["11", "1"]


def test_disabled_jit_error_names_the_variable():
    result = run_python("from skcolor import HarrisLaplace", NUMBA_DISABLE_JIT="1")
    assert "ImportError: skcolor cannot run with NUMBA_DISABLE_JIT=1" in result.stderr
