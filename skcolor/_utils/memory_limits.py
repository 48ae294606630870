"""Rejecting work that cannot fit in memory, before it starts."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

_PROCESS_DIRECTORY = Path("/proc/self")
_MIN_CHECKED_BYTES = 1 << 24
# By file system type: the files that hold a control group's limit, and the limit's pattern.
# hierarchical_memory_limit includes the ancestors that a container's mount does not show.
_LIMIT_FILES = {
    "cgroup2": [("memory.max", r"^(\d+)$")],
    "cgroup": [
        ("memory.limit_in_bytes", r"^(\d+)$"),
        ("memory.stat", r"^hierarchical_memory_limit (\d+)$"),
    ],
}


def _read_text(path: Path) -> str:
    """Return the content of a kernel file, or an empty string if this system lacks it."""
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def _unescape_mount_path(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field))


def _iter_cgroup_directories() -> Iterator[tuple[str, Path]]:
    """Yield the file system type and directory of this process's memory cgroups and ancestors."""
    group_paths = {}
    memberships = _read_text(_PROCESS_DIRECTORY / "cgroup")
    for controllers, path in re.findall(r"^\d+:([^:\n]*):(.*)$", memberships, re.MULTILINE):
        if not controllers or "memory" in controllers.split(","):
            group_paths["cgroup" if controllers else "cgroup2"] = Path(path)
    mounts = _read_text(_PROCESS_DIRECTORY / "mountinfo")
    mount_pattern = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    for root, mount_point, file_system, options in re.findall(mount_pattern, mounts, re.MULTILINE):
        has_memory_controller = file_system == "cgroup2" or "memory" in options.split(",")
        if file_system not in group_paths or not has_memory_controller:
            continue
        # A container may mount only a subtree of the hierarchy, which starts at `root`.
        group_path, root_path = group_paths[file_system], _unescape_mount_path(root)
        if group_path.is_relative_to(root_path):
            relative_path = group_path.relative_to(root_path)
            for ancestor in relative_path, *relative_path.parents:
                yield file_system, _unescape_mount_path(mount_point) / ancestor


def get_memory_limit() -> int:
    """Return the least of the physical memory and the limits of Linux control groups, in bytes."""
    limits = [psutil.virtual_memory().total]
    for file_system, directory in _iter_cgroup_directories():
        for file_name, pattern in _LIMIT_FILES[file_system]:
            limits += map(int, re.findall(pattern, _read_text(directory / file_name), re.MULTILINE))
    return min(limits)


def check_memory(byte_count: int, description: str, remedy: str) -> None:
    """Raise `MemoryError` if `byte_count` exceeds the memory limit."""
    if byte_count > _MIN_CHECKED_BYTES and byte_count > (limit := get_memory_limit()):
        raise MemoryError(
            f"{description} needs {byte_count / 1e9:.1f} GB, and the memory limit is "
            f"{limit / 1e9:.1f} GB. {remedy}"
        )


def check_kernel_memory(row_count: int, column_count: int, copies: int) -> None:
    """Raise `MemoryError` if `copies` float64 matrices of this shape exceed the memory limit."""
    check_memory(
        8 * row_count * column_count * copies,
        f"A kernel of {row_count} x {column_count} images",
        "Use EMDNystroem and a linear model, whose cost is linear in the number of images.",
    )
