"""The memory limit, on imitations of Linux's control group files."""

import psutil
import pytest

from skcolor._utils import memory_limits

V1_UNLIMITED = 9223372036854771712
V1_MOUNT = "cgroup cgroup rw,cpu,memory"
V2_MOUNT = "cgroup2 cgroup2 rw,nsdelegate"


@pytest.mark.parametrize(
    ("membership", "mount_root", "mount_type", "files", "expected"),
    [
        ("0::/", "/", V2_MOUNT, {"memory.max": 500}, 500),
        ("0::/", "/", V2_MOUNT, {"memory.max": "max"}, None),
        ("0::/a/b", "/", V2_MOUNT, {"a/memory.max": 300, "a/b/memory.max": "max"}, 300),
        ("0::/a/b", "/", V2_MOUNT, {"a/b/memory.max": 200, "a/c/memory.max": 100}, 200),
        ("0::/pod/a:b", "/pod", V2_MOUNT, {"memory.max": 900, "a:b/memory.max": 400}, 400),
        ("0::/a", "/other", V2_MOUNT, {"memory.max": 100}, None),
        ("4:cpu,memory:/a\n0::/", "/", V1_MOUNT, {"a/memory.limit_in_bytes": 600}, 600),
        ("4:memory:/docker/a", "/docker/a", V1_MOUNT, {"memory.limit_in_bytes": 700}, 700),
        ("4:memory:/", "/", V1_MOUNT, {"memory.limit_in_bytes": V1_UNLIMITED}, None),
        ("4:memory:/", "/", V1_MOUNT, {"memory.stat": "rss 1\nhierarchical_memory_limit 80"}, 80),
    ],
)
def test_cgroup_limit(tmp_path, monkeypatch, membership, mount_root, mount_type, files, expected):
    (tmp_path / "cgroup").write_text(f"{membership}\n")
    (tmp_path / "mountinfo").write_text(
        "22 1 8:1 / / rw - ext4 /dev/root rw\n"
        f"40 36 0:36 {mount_root} {tmp_path}/mount\\040point rw shared:9 - {mount_type}\n"
    )
    for name, value in files.items():
        (path := tmp_path / "mount point" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")
    monkeypatch.setattr(memory_limits, "_PROCESS_DIRECTORY", tmp_path)
    assert memory_limits.get_memory_limit() == (expected or psutil.virtual_memory().total)


def test_memory_limit_without_procfs(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_limits, "_PROCESS_DIRECTORY", tmp_path / "missing")
    assert memory_limits.get_memory_limit() == psutil.virtual_memory().total
