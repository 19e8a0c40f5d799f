"""The table of operations. Each row says all that the compiler knows of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import bounds_rules, reductions, shapes
from . import derivative_rules as derivatives
from . import simplification_rules as simplifications
from . import vectorization_rules as vectorizations
from .bounds_rules import UNBOUNDED, BoundsRule, bound_product, bound_sum, bound_union
from .bounds_rules import create_constant_rule as constant
from .bounds_rules import create_interval_rule as interval
from .node import Node
from .ufunc_calls import build_ufunc_call


@dataclass(frozen=True, slots=True)
class Operation:
    """A field is None where it does not apply.

    Attributes
    ----------
    numpy
        The meaning of an elementwise operation. The core has an instruction of the same name as the row.
    rebuild
        For any other operation, its result on new arguments of the same shapes; a constant if they all are.
    simplify
        A rule of `simplification_rules`.
    bounds
        A rule of `bounds_rules`.
    vectorize
        A rule of `vectorization_rules`. An elementwise operation needs none.
    partial, transpose
        The derivative in one argument, as `derivative_rules` describes. With neither, there is no derivative.
    elementwise
        Whether each element of the result depends on the same element of each argument alone.
    linear
        Whether the result is linear in all the arguments that are nodes together.
    boolean
        Whether the result is 0 or 1. As an argument, any nonzero value counts as true.
    """

    numpy: Callable[..., Any] | None = None
    rebuild: Callable[[Node, Sequence[Any]], Any] | None = None
    simplify: Callable[..., Any] | None = None
    bounds: BoundsRule | None = None
    vectorize: Callable[[Node, list[Any], list[bool], int], Any] | None = None
    partial: Callable[[Node, int], derivatives.Factors | None] | None = None
    transpose: Callable[[Node, Any, int], derivatives.AdjointRange | None] | None = None
    elementwise: bool = False
    linear: bool = False
    boolean: bool = False


def _define_elementwise(numpy: Callable[..., Any], partial: Any, bounds: Any = None, **fields: Any) -> Operation:
    return Operation(numpy=numpy, partial=partial, bounds=bounds, elementwise=True, **fields)


def _define_condition(numpy: Callable[..., Any], **fields: Any) -> Operation:
    return _define_elementwise(numpy, lambda node, index: (0.0,), boolean=True, **fields)


_NONNEGATIVE = constant(0.0)
_SAME_AS_SOURCE = interval(bound_union, slice(1))

OPERATIONS: dict[str, Operation] = {
    # Leaves. `attributes` is (name, Bounds) for an input, and the observed distribution for a given.
    "input": Operation(bounds=lambda node, _: node.attributes[1] or UNBOUNDED),
    "given": Operation(bounds=lambda node, _: node.attributes.bounds),
    # `attributes` is the Python function.
    "apply": Operation(vectorize=vectorizations.vectorize_apply),
    # `args` are the parameters, and `attributes` is (instruction, stream).
    "random": Operation(),
    # The derivative of args[0], a scalar, in args[1], an input. The differentiation pass replaces it.
    "gradient": Operation(),
    "add": _define_elementwise(
        np.add,
        lambda node, index: (),
        interval(lambda a, b: (a.lower + b.lower, a.upper + b.upper)),
        simplify=simplifications.create_identity_rule(0.0, commutes=True),
        linear=True,
    ),
    "sub": _define_elementwise(
        np.subtract,
        lambda node, index: (-1.0,) * index,
        interval(lambda a, b: (a.lower - b.upper, a.upper - b.lower)),
        simplify=simplifications.create_identity_rule(0.0, commutes=False),
        linear=True,
    ),
    "neg": _define_elementwise(
        np.negative,
        lambda node, _: (-1.0,),
        interval(lambda a: (-a.upper, -a.lower)),
        simplify=lambda x: x.args[0] if x.op == "neg" else None,
        linear=True,
    ),
    "mul": _define_elementwise(
        np.multiply,
        derivatives.differentiate_product,
        interval(bound_product),
        simplify=simplifications.create_identity_rule(1.0, commutes=True),
    ),
    "div": _define_elementwise(
        np.divide,
        derivatives.differentiate_quotient,
        interval(bounds_rules.bound_quotient, keeps_integers=False),
        simplify=simplifications.simplify_division,
    ),
    # 0 times an infinity is 0, as x * log(y) needs. NaN in the second argument stays NaN.
    "times": _define_elementwise(
        lambda a, b: np.where((a == 0) & (b == b), 0.0, a * b),
        derivatives.differentiate_product,
        simplify=simplifications.simplify_times,
    ),
    # 0 times anything is 0. It is the product of the chain rule, which NaN on the unused side of `where` cannot pass.
    "masked_mul": _define_elementwise(
        lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b),
        derivatives.differentiate_product,
        simplify=simplifications.simplify_masked_product,
    ),
    "abs": _define_elementwise(
        np.absolute,
        lambda node, _: (np.where(node.args[0] < 0.0, -1.0, 1.0),),
        interval(lambda a: (0.0, max(-a.lower, a.upper))),
    ),
    "floor": _define_elementwise(np.floor, lambda node, _: (0.0,), constant(-np.inf, np.inf, True)),
    "square": _define_elementwise(
        np.square, lambda node, _: (2.0, node.args[0]), interval(lambda a: (0.0, bound_product(a, a)[1]))
    ),
    "sqrt": _define_elementwise(np.sqrt, lambda node, _: (0.5, 1.0 / node), _NONNEGATIVE),
    "exp": _define_elementwise(np.exp, lambda node, _: (node,), _NONNEGATIVE),
    "expm1": _define_elementwise(np.expm1, lambda node, _: (np.exp(node.args[0]),)),
    "log": _define_elementwise(np.log, lambda node, _: (1.0 / node.args[0],), simplify=simplifications.simplify_log),
    "log1p": _define_elementwise(
        np.log1p, lambda node, _: (1.0 / (1.0 + node.args[0]),), simplify=simplifications.simplify_log1p
    ),
    "logaddexp": _define_elementwise(np.logaddexp, derivatives.differentiate_logaddexp),
    "expit": _define_elementwise(
        lambda x: np.exp(-np.logaddexp(0.0, -x)), derivatives.differentiate_expit, constant(0.0, 1.0)
    ),
    "min": _define_elementwise(
        np.minimum,
        derivatives.differentiate_extremum,
        interval(lambda a, b: (min(a.lower, b.lower), min(a.upper, b.upper))),
    ),
    "max": _define_elementwise(
        np.maximum,
        derivatives.differentiate_extremum,
        interval(lambda a, b: (max(a.lower, b.lower), max(a.upper, b.upper))),
    ),
    "where": _define_elementwise(
        np.where,
        derivatives.differentiate_where,
        interval(bound_union, slice(1, 3)),
        simplify=simplifications.simplify_where,
    ),
    "lt": _define_condition(np.less),
    "le": _define_condition(np.less_equal),
    "eq": _define_condition(np.equal),
    "ne": _define_condition(np.not_equal),
    "and": _define_condition(np.logical_and, simplify=simplifications.create_logical_rule(True)),
    "or": _define_condition(np.logical_or, simplify=simplifications.create_logical_rule(False)),
    # `attributes` is the ufunc.
    "ufunc": Operation(
        rebuild=lambda node, args: build_ufunc_call(node.attributes, *args),
        bounds=bounds_rules.bound_ufunc,
        partial=derivatives.differentiate_ufunc,
        elementwise=True,
    ),
    "reshape": Operation(
        rebuild=lambda node, args: shapes.reshape(args[0], node.shape),
        bounds=_SAME_AS_SOURCE,
        vectorize=lambda node, args, varies, rows: args[0],
        partial=lambda node, _: (),
        linear=True,
    ),
    # `attributes` has a flat index into args[0] for each element of the result.
    "take": Operation(
        rebuild=lambda node, args: shapes.take(args[0], np.reshape(node.attributes, node.shape)),
        bounds=_SAME_AS_SOURCE,
        vectorize=vectorizations.vectorize_take,
        transpose=derivatives.transpose_take,
        linear=True,
    ),
    # `attributes` has the flat offset of each argument, and then the total size.
    "concat": Operation(
        rebuild=lambda node, args: shapes.concat(args),
        bounds=interval(bound_union),
        vectorize=vectorizations.vectorize_concat,
        transpose=derivatives.transpose_concat,
        linear=True,
    ),
    # `args` are a table and a flat index into it that varies with the particle.
    "gather": Operation(
        rebuild=lambda node, args: shapes.gather(*args),
        bounds=_SAME_AS_SOURCE,
        vectorize=vectorizations.vectorize_gather,
        transpose=derivatives.transpose_gather,
    ),
    # `args` are a flat index and the values to add at it.
    "gather_transposed": Operation(transpose=derivatives.transpose_gather_transposed),
    # For these two, `args` are a constant matrix and a vector.
    "dot": Operation(
        rebuild=lambda node, args: reductions.dot(args[0], args[1], node.shape),
        vectorize=vectorizations.vectorize_dot,
        transpose=derivatives.transpose_dot,
        linear=True,
    ),
    "dot_transposed": Operation(
        rebuild=lambda node, args: reductions.dot_transposed(*args),
        transpose=derivatives.transpose_dot_transposed,
        linear=True,
    ),
    # For these two, `attributes` is (rows, columns, axis). The simplification pass finds broadcasts among takes.
    "broadcast": Operation(
        rebuild=lambda node, args: reductions.broadcast_axis(args[0], node.attributes, node.shape),
        bounds=_SAME_AS_SOURCE,
        transpose=derivatives.transpose_broadcast,
        linear=True,
    ),
    "sum_axis": Operation(
        rebuild=lambda node, args: reductions.sum_axis(args[0], node.attributes, node.shape),
        bounds=interval(bound_sum),
        vectorize=vectorizations.vectorize_sum_axis,
        transpose=derivatives.transpose_sum_axis,
        linear=True,
    ),
    # `attributes` has a flat index into the result for each element of args[0].
    "segment_sum": Operation(
        rebuild=lambda node, args: reductions.segment_sum(args[0], node.attributes, node.shape),
        bounds=interval(bound_sum),
        vectorize=vectorizations.vectorize_segment_sum,
        transpose=derivatives.transpose_segment_sum,
        linear=True,
    ),
    # `attributes` is the length of the last axis, which it runs along.
    "cumulative_sum": Operation(
        rebuild=lambda node, args: reductions.cumulative_sum(args[0], node.attributes),
        bounds=interval(bound_sum),
        vectorize=vectorizations.vectorize_cumulative_sum,
        transpose=derivatives.transpose_cumulative_sum,
        linear=True,
    ),
    # The sum of all elements. `args` are the values and their constant, positive weights. Folding replaces it.
    "sum": Operation(
        rebuild=lambda node, args: reductions.build_weighted_sum(*args),
        vectorize=vectorizations.vectorize_sum,
        linear=True,
    ),
    # What folding leaves: `args` are pairs (scale, term), whose products are summed over `attributes` elements.
    "reduce": Operation(partial=derivatives.differentiate_product),
    # The same for one pair, with the product of masked_mul.
    "masked_reduce": Operation(partial=derivatives.differentiate_product),
}


def is_elementwise(node: Node) -> bool:
    return OPERATIONS[node.op].elementwise
