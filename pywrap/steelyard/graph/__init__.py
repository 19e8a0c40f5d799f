"""Expression nodes, which act like NumPy values, and the functions that build them."""

from . import dispatch  # noqa: F401
from .bounds import compute_bounds
from .bounds_rules import Bounds
from .conversion import as_array, as_value
from .elementwise import build_operation, multiply_zero_absorbing
from .gradient import build_gradient
from .indexing import index_by
from .node import MAX_ELEMENTS, Node, Shape, Value, format_node, get_shape, get_size, is_operation, suspend_trace
from .operations import OPERATIONS, is_elementwise
from .random_nodes import RandomNodeFactory
from .reductions import build_weighted_sum
from .selection import push_down_index
from .shapes import broadcast_to, concat, take
from .traversal import find_ancestors, rebuild_node, vectorize_graph

__all__ = [
    "MAX_ELEMENTS",
    "OPERATIONS",
    "Bounds",
    "Node",
    "RandomNodeFactory",
    "Shape",
    "Value",
    "as_array",
    "as_value",
    "broadcast_to",
    "build_gradient",
    "build_operation",
    "build_weighted_sum",
    "compute_bounds",
    "concat",
    "find_ancestors",
    "format_node",
    "get_shape",
    "get_size",
    "index_by",
    "is_elementwise",
    "is_operation",
    "multiply_zero_absorbing",
    "push_down_index",
    "rebuild_node",
    "suspend_trace",
    "take",
    "vectorize_graph",
]
