"""Refuses an allocation that cannot fit in memory, before the operating system kills the process for it."""

from ._core.resource_limits import get_cgroup_memory_limit, get_free_address_space
from .errors import MemoryLimitError

# Smaller allocations are not checked, because querying the limits would add noticeably to their cost.
_MIN_CHECKED_BYTES = 2**26


def check_memory(particles: int, width: int, hint: str = "ask for fewer") -> None:
    """Raise `MemoryLimitError`, ending in `hint`, unless `particles` rows of `width` float64 values can be added."""
    required_bytes = 8 * particles * width
    if required_bytes > _MIN_CHECKED_BYTES:
        available_bytes, limit_name = _get_available_memory()
        if required_bytes > available_bytes:
            raise MemoryLimitError(
                f"{particles:,} particles need {_format_gigabytes(required_bytes)} of memory, and {limit_name} "
                f"leaves {_format_gigabytes(available_bytes)}; {hint}"
            )


def _get_available_memory() -> tuple[float, str]:
    """The bytes that this process can add under its tightest limit, and the name of that limit."""
    import psutil

    resident_bytes = psutil.Process().memory_info().rss
    return min(
        (psutil.virtual_memory().total - resident_bytes, "this machine's RAM"),
        (get_cgroup_memory_limit() - resident_bytes, "the memory limit of this container or job (cgroup)"),
        (get_free_address_space(), "the process limit (ulimit -v or -d)"),
    )


def _format_gigabytes(byte_count: float) -> str:
    return f"{max(byte_count, 0) / 1e9:,.{2 if byte_count < 1e10 else 0}f} GB"
