"""From graphs to programs for the core, and running them. `passes` lists the steps."""

from .differentiation import NotDifferentiableError
from .folding import fold_sums
from .passes import format_passes
from .plan import BLOCK_SIZE, NARROW_BLOCK_SIZE, Plan, evaluate_nodes

__all__ = [
    "BLOCK_SIZE",
    "NARROW_BLOCK_SIZE",
    "NotDifferentiableError",
    "Plan",
    "evaluate_nodes",
    "fold_sums",
    "format_passes",
]
