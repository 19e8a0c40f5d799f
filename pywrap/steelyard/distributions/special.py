"""The ufuncs of scipy.special and of the core, loaded on first use because SciPy is slow to import."""

from functools import cache
from importlib import import_module
from typing import Any

from .. import _core

_CORE_FUNCTIONS = ("gammainc_logit", "betainc_logit", "betainc_logit_inverse", "stdtr_logit")


@cache
def _load_function(name: str) -> Any:
    if name not in _CORE_FUNCTIONS:
        return getattr(import_module("scipy.special"), name)
    function = getattr(_core.special, name)
    # A pickle then refers to this module, and not to the build for one instruction set.
    function.__module__ = __name__
    return function


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _load_function(name)
