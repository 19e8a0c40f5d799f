"""Builds each Cython module in csrc/ once per instruction set.

Set STEELYARD_OPENMP=0 to build a serial core with a compiler that lacks OpenMP.
"""

import os
import platform
import sys
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

if sys.platform == "win32":
    COMMON, OPENMP, OPENMP_LINK = ["/O2"], ["/openmp"], []
    SHORT_LOOPS = []
    INSTRUCTION_SETS = {"baseline": [], "avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
else:
    # Loops vectorise only if their scalar formulas are inlined and may run on both sides of a select.
    COMMON = ["-O3", "-g0", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=fast", "-fno-wrapv"]
    COMMON += ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]
    # gcc would unroll a loop over 16 lanes before it tried to vectorise it.
    SHORT_LOOPS = ["--param=max-completely-peel-times=8"]
    OPENMP = ["-Xpreprocessor", "-fopenmp"] if sys.platform == "darwin" else ["-fopenmp"]
    OPENMP_LINK = ["-lomp"] if sys.platform == "darwin" else ["-fopenmp"]
    AVX2 = ["-mavx2", "-mfma"]
    AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"]
    INSTRUCTION_SETS = {"baseline": [], "avx2": AVX2, "avx512": AVX512}

if platform.machine().lower() not in ("x86_64", "amd64"):
    INSTRUCTION_SETS = {"baseline": []}
if os.environ.get("STEELYARD_OPENMP") == "0":
    OPENMP = OPENMP_LINK = []

SHARED_DIRECTORIES = ["csrc/common", "csrc/random"]
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}


# The name, the source and the further flags of each module. The evaluator is built for two block sizes.
MODULES = [
    (source.stem, source, SHORT_LOOPS * (source.stem == "hamiltonian"))
    for source in sorted(Path("csrc").glob("*/*.pyx"))
]
MODULES.append(("narrow_evaluator", Path("csrc/evaluator/evaluator.pyx"), ["-DSTEELYARD_NARROW", *SHORT_LOOPS]))


def create_extension(name: str, source: Path, flags: list[str]) -> Extension:
    extension = Extension(
        f"steelyard._core.{name}",
        [source.as_posix()],
        include_dirs=[np.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    )
    options = {"include_path": SHARED_DIRECTORIES, "compiler_directives": DIRECTIVES}
    (extension,) = cythonize([extension], build_dir=f"build/{name}", **options)
    # Set afterwards, since cythonize accumulates the flags of all extensions that share a source file.
    extension.extra_compile_args, extension.extra_link_args = COMMON + OPENMP + flags, OPENMP_LINK
    return extension


setup(
    ext_modules=[
        create_extension(f"{name}_{instruction_set}", source, flags + module_flags)
        for instruction_set, flags in INSTRUCTION_SETS.items()
        for name, source, module_flags in MODULES
    ],
    # Forced, since setuptools would reuse modules that were built with other flags.
    options={"build_ext": {"parallel": os.cpu_count(), "force": True}},
)
