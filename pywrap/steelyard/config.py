"""Reports the configuration of this installation."""

import platform

from . import _core
from ._core.threads import get_thread_count


def show_config() -> None:
    """Print the instruction set, threads and versions in use.

    The environment variable STEELYARD_ISA (baseline, avx2 or avx512) forces an instruction set.
    """
    from importlib.metadata import version  # Slow to import.

    threads = f"{get_thread_count()} (OpenMP)" if _core.evaluator.HAS_OPENMP else "1 (serial: built without OpenMP)"
    print(f"steelyard {version('steelyard')}")
    print(f"instruction set: {_core.INSTRUCTION_SET} (available: {', '.join(_core.AVAILABLE)})")
    print(f"threads: {threads}")
    print(f"Python {platform.python_version()}, NumPy {version('numpy')}, SciPy {version('scipy')}")
