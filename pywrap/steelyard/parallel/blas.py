"""Limits BLAS to one thread, so that workers do not oversubscribe their cores and its summation order is fixed."""

import sys
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _find_blas_libraries(module_count: int) -> ThreadpoolController:
    """Cached by `module_count`, because the search takes a millisecond and only an import can change its result."""
    return ThreadpoolController().select(user_api="blas")


def limit_blas_threads() -> Any:
    """A context manager for each task, and for the caller of a thread pool.

    Both need it, because the limit is per thread in some libraries and per process in others.
    """
    libraries = _find_blas_libraries(len(sys.modules))
    # Skip libraries that another thread has limited: the last thread to exit would restore their limit to 1.
    unlimited_paths = [library.filepath for library in libraries.lib_controllers if (library.num_threads or 1) > 1]
    return libraries.select(filepath=unlimited_paths).limit(limits=1)
