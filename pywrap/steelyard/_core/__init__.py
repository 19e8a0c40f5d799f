"""The compiled core, in the widest instruction set that this processor runs."""

import os
import platform
from importlib import import_module
from typing import TYPE_CHECKING

from numpy._core._multiarray_umath import __cpu_features__

_NEEDS = {"avx512": ("AVX512F", "AVX512DQ", "AVX512VL", "AVX512BW"), "avx2": ("AVX2", "FMA3"), "baseline": ()}

AVAILABLE = tuple(name for name, needs in _NEEDS.items() if all(map(__cpu_features__.get, needs)))
INSTRUCTION_SET = os.environ.get("STEELYARD_ISA", "").lower() or AVAILABLE[0]
if INSTRUCTION_SET not in AVAILABLE:
    raise ImportError(
        f"STEELYARD_ISA={INSTRUCTION_SET} does not run on this {platform.machine()} processor; "
        f"unset it or choose from {', '.join(AVAILABLE)}"
    )


def _load(module: str) -> object:
    """Import with a short spin for libgomp, which reads its settings once, as it loads.

    By default an idle thread spins for milliseconds, and so uses up its turn on a core that another process shares.
    """
    if {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys():
        return import_module(module)
    os.environ["GOMP_SPINCOUNT"] = "3000"
    try:
        return import_module(module)
    finally:
        os.environ.pop("GOMP_SPINCOUNT", None)


if TYPE_CHECKING:
    from . import evaluator as evaluator
    from . import hamiltonian as hamiltonian
    from . import population as population
    from . import special as special
    from . import weights as weights

    narrow_evaluator = evaluator
else:

    def __getattr__(name: str) -> object:
        if name not in ("evaluator", "hamiltonian", "narrow_evaluator", "population", "special", "weights"):
            raise AttributeError(name)
        globals()[name] = _load(f"{__name__}.{name}_{INSTRUCTION_SET}")
        return globals()[name]
