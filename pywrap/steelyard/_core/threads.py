"""The number of threads that a call may use."""

import os
from numbers import Integral

from .resource_limits import get_cgroup_cpu_limit, get_free_address_space, read_process_file

MAX_THREADS = 1024
# A thread maps its stack and, with glibc, a 64 MB malloc arena. libgomp ends the process if it cannot create one.
_ADDRESS_SPACE_PER_THREAD = 2**27
# The bit of the flags in /proc/self/stat that marks a process that has forked and not called exec.
_PF_FORKNOEXEC = 0x40


def _has_inherited_libgomp() -> bool:
    """Whether this process is a fork in which libgomp is loaded already, and so may have been used by the parent."""
    stat_fields = read_process_file("stat").rpartition(")")[2].split()
    return bool(stat_fields) and bool(int(stat_fields[6]) & _PF_FORKNOEXEC) and "libgomp" in read_process_file("maps")


def _record_fork() -> None:
    global _is_openmp_unsafe
    _is_openmp_unsafe = True


# libgomp's threads do not survive a fork, and a child that waits for them hangs. The first check covers a fork before
# this import, and the hook a fork after it.
_is_openmp_unsafe = _has_inherited_libgomp()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)


def get_thread_count(threads: int | None = None) -> int:
    """Validate `threads`. The default obeys OMP_NUM_THREADS, CPU affinity and cgroup quotas; any obeys `ulimit -v`."""
    if threads is None:
        from . import evaluator

        threads = int(min(evaluator.default_threads(), get_cgroup_cpu_limit(), MAX_THREADS))
    elif isinstance(threads, bool) or not isinstance(threads, Integral) or not 1 <= threads <= MAX_THREADS:
        raise ValueError(f"threads must be None or an integer from 1 to {MAX_THREADS}, not {threads!r}")
    if _is_openmp_unsafe or threads == 1:
        return 1
    return int(min(threads, 1 + get_free_address_space() / _ADDRESS_SPACE_PER_THREAD))
