"""cgroup limits, on a mock of /proc and /sys, and `ulimit` and forks, in child processes."""

import ctypes.util
import math
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from batch.helpers import read_output, start_script
from steelyard import _core
from steelyard._core import resource_limits
from steelyard._core.threads import get_thread_count
from steelyard.memory import check_memory

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")
GIGABYTE = 10**9


@pytest.fixture
def create_cgroups(tmp_path, monkeypatch):
    def create_cgroups(membership, mounts, files):
        mount_lines = [
            f"30 20 0:26 {root} {tmp_path}/sys\\040fs/{name} rw shared:4 - {filesystem} cgroup rw,{name}"
            for root, name, filesystem in mounts
        ]
        contents = {"proc/cgroup": membership, "proc/mountinfo": "\n".join(mount_lines)}
        for name, text in (contents | {f"sys fs/{name}": text for name, text in files.items()}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    def clear_caches():
        resource_limits.get_cgroup_cpu_limit.cache_clear()
        resource_limits.get_cgroup_memory_limit.cache_clear()

    monkeypatch.setattr(resource_limits, "PROCESS_DIRECTORY", tmp_path / "proc")
    monkeypatch.setattr(_core, "evaluator", SimpleNamespace(default_threads=lambda: 64))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=500 * GIGABYTE))
    clear_caches()
    yield create_cgroups
    clear_caches()


CGROUP_LAYOUTS = {
    "v2 container": ("0::/", [("/", "v2", "cgroup2")], {"v2/cpu.max": "250000 100000", "v2/memory.max": 8 * GIGABYTE}),
    "v2 limit on an ancestor": (
        "0::/slurm/job/step",
        [("/", "v2", "cgroup2")],
        {
            "v2/slurm/cpu.max": "800000 100000",
            "v2/slurm/job/cpu.max": "150000 50000",
            "v2/slurm/job/step/cpu.max": "max 100000",
            "v2/slurm/memory.max": 8 * GIGABYTE,
            "v2/slurm/job/step/memory.max": "max",
            "v2/slurm/other/memory.max": 1000,
        },
    ),
    "v1 mounted below its root": (
        "4:memory:/docker/abc/job\n2:cpu,cpuacct:/docker/abc\n0::/",
        [("/docker/abc", "cpu,cpuacct", "cgroup"), ("/docker/abc", "memory", "cgroup")],
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 300000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/job/memory.limit_in_bytes": 8 * GIGABYTE,
        },
    ),
}


@requires_linux
@pytest.mark.parametrize("layout", CGROUP_LAYOUTS)
def test_threads_and_memory_obey_cgroups(create_cgroups, layout):
    create_cgroups(*CGROUP_LAYOUTS[layout])
    assert get_thread_count() == 3 and get_thread_count(5) == 5
    check_memory(GIGABYTE // 8, 2)
    with pytest.raises(MemoryError, match=r"need 9\.00 GB .*cgroup.*; use less"):
        check_memory(GIGABYTE // 8, 9, "use less")


def test_without_cgroups_the_limits_are_the_machines(create_cgroups):
    assert get_thread_count() == 64 and resource_limits.get_cgroup_memory_limit() == math.inf
    with pytest.raises(MemoryError, match=r"need 800 GB .* RAM"):
        check_memory(100 * GIGABYTE, 1)


@requires_linux
@pytest.mark.parametrize(("limit_name", "usage_field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_threads_and_memory_obey_ulimit(tmp_path, limit_name, usage_field):
    source = f"""
import psutil, resource
from steelyard.memory import check_memory
model = sy.model(lambda: sy.factor(sy.sample("x", sy.Uniform(0, 1))))()
expected = sy.importance(model, 10**6, rng=0, threads=1).mean("x")
limit = psutil.Process().memory_info().{usage_field} + 400 * 10**6
resource.setrlimit(resource.{limit_name}, (limit, limit))
assert sy.importance(model, 10**6, rng=0, threads=1000).mean("x") == expected
try:
    check_memory(10**8, 1)
except MemoryError as error:
    print(error)
"""
    assert "ulimit" in read_output(start_script(tmp_path, source))


FORK_BEFORE_IMPORT = """
import ctypes, os, signal, sys
if sys.argv[1] == "used":
    empty_region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(empty_region, None, 2, 0)
if os.fork() == 0:
    signal.alarm(100)
    import steelyard as sy
    from steelyard._core.threads import get_thread_count
    sy.importance(sy.model(lambda: sy.factor(sy.sample("x", sy.Uniform(0, 1))))(), 10**6, threads=2)
    print(get_thread_count(2), flush=True)
    os._exit(0)
os.wait()
"""


@requires_linux
@pytest.mark.skipif(ctypes.util.find_library("gomp") is None, reason="needs libgomp")
@pytest.mark.parametrize(("parent_state", "thread_count"), [("used", 1), ("unused", 2)])
def test_an_import_after_a_fork_avoids_the_parents_libgomp(parent_state, thread_count):
    result = subprocess.run([sys.executable, "-c", FORK_BEFORE_IMPORT, parent_state], capture_output=True, text=True)
    assert result.stdout == f"{thread_count}\n", result.stderr
