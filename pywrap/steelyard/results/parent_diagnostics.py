"""The diagnostics that a resampled sample inherits from its parent."""

import math
from typing import NamedTuple


class ParentDiagnostics(NamedTuple):
    """The parent's diagnostics, which equal weights would hide. The defaults mean that there is no parent."""

    ess: float = math.inf
    pareto_k: float = -math.inf
    collapsed: bool = False
    heavy_tailed: bool = False


NO_PARENT = ParentDiagnostics()
