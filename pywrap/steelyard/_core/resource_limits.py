"""The limits that Linux sets on this process: those of its cgroups, and `ulimit -v` and `ulimit -d`.

psutil reports the host's memory, and loky reads the root cgroup only, whereas systemd and Slurm limit a nested one.
"""

import math
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

if sys.platform == "linux":
    import resource

PROCESS_DIRECTORY = Path("/proc/self")


def _read_text(path: Path) -> str:
    """The contents of a kernel file, or "" if this system does not provide it."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def read_process_file(filename: str) -> str:
    """The contents of a file in /proc/self, or "" on a system without it."""
    return _read_text(PROCESS_DIRECTORY / filename)


def _read_positive_integers(directory: Path, *filenames: str) -> list[int]:
    """The positive integers in the files. An absent limit is written as "max" or -1, and so is omitted."""
    fields = " ".join(_read_text(directory / filename) for filename in filenames).split()
    return [int(field) for field in fields if field.isdecimal() and int(field) > 0]


def _unescape_path(field: str) -> str:
    """mountinfo writes whitespace and backslashes as octal escapes."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _find_cgroup_directories(controller: str) -> Iterator[Path]:
    """The directories of this process's cgroup and of its ancestors, in cgroups v1 and v2; see cgroups(7)."""
    cgroup_paths = {}
    for line in read_process_file("cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            cgroup_paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in read_process_file("mountinfo").split("\n"):
        mount_fields, _, filesystem_fields = (part.split(" ") for part in line.partition(" - "))
        filesystem, options = filesystem_fields[0], filesystem_fields[-1].split(",")
        if filesystem in cgroup_paths and (filesystem == "cgroup2" or controller in options):
            root, mount_point = map(_unescape_path, mount_fields[3:5])
            cgroup = cgroup_paths[filesystem]
            relative = cgroup.relative_to(root) if cgroup.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount_point, ancestor) for ancestor in (relative, *relative.parents))


@cache
def get_cgroup_cpu_limit() -> float:
    """The smallest CPU quota among this process's cgroups, rounded up to whole cores; inf if there is none."""
    limit = math.inf
    for directory in _find_cgroup_directories("cpu"):
        match _read_positive_integers(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limit = min(limit, math.ceil(quota / period))
    return limit


@cache
def get_cgroup_memory_limit() -> float:
    """The smallest memory limit among this process's cgroups, in bytes; inf if there is none."""
    limits: list[float] = [math.inf]
    for directory in _find_cgroup_directories("memory"):
        limits += _read_positive_integers(directory, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def get_free_address_space() -> float:
    """The bytes that this process can still map under RLIMIT_AS and RLIMIT_DATA; inf if neither is set."""
    free_bytes = math.inf
    if sys.platform == "linux":
        for resource_id, usage_field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            limit = resource.getrlimit(resource_id)[0]
            if limit != resource.RLIM_INFINITY:
                import psutil

                free_bytes = min(free_bytes, max(limit - getattr(psutil.Process().memory_info(), usage_field), 0))
    return free_bytes
