"""A plain NumPy evaluation of a graph and of its forward-mode derivatives, with none of the compiler's rewrites."""

import numpy as np
from scipy import special

from steelyard.graph import Node, find_ancestors

ELEMENTWISE = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": np.divide,
    "times": lambda a, b: np.where((a == 0) & ~np.isnan(b), 0, a * b),
    "masked_mul": lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    "neg": lambda a: -a,
    "abs": np.abs,
    "expit": special.expit,
    "min": np.minimum,
    "max": np.maximum,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    **{n: getattr(np, n) for n in ["floor", "square", "sqrt", "exp", "expm1", "log", "log1p", "logaddexp", "where"]},
}
# The derivative in each argument. It is NaN at a kink, where any one-sided value would do.
PARTIALS = {
    "add": lambda a, b: (1.0, 1.0),
    "sub": lambda a, b: (1.0, -1.0),
    "mul": lambda a, b: (b, a),
    "times": lambda a, b: (b, a),
    "div": lambda a, b: (1 / b, -a / b / b),
    "neg": lambda a: (-1.0,),
    "abs": lambda a: (a / np.abs(a),),
    "square": lambda a: (2 * a,),
    "sqrt": lambda a: (0.5 * a**-0.5,),
    "exp": lambda a: (np.exp(a),),
    "expm1": lambda a: (np.exp(a),),
    "log": lambda a: (1 / a,),
    "log1p": lambda a: (1 / (1 + a),),
    "expit": lambda a: (0.25 / np.cosh(a / 2) ** 2,),
    "logaddexp": lambda a, b: (1 / (1 + np.exp(b - a)), 1 / (1 + np.exp(a - b))),
    "min": lambda a, b: (0.5 + 0.5 * (b - a) / abs(b - a), 0.5 + 0.5 * (a - b) / abs(b - a)),
    "max": lambda a, b: (0.5 + 0.5 * (a - b) / abs(b - a), 0.5 + 0.5 * (b - a) / abs(b - a)),
    np.tanh: lambda a: (np.cosh(a) ** -2,),
    np.arctan2: lambda a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
    special.gammaln: lambda a: (special.digamma(a),),
}
_EXACT = ("take", "concat", "reshape", "gather", "floor")


def evaluate(value, inputs, particles, jitter=None):
    """The value for each particle. A `jitter` generator perturbs each step by a few roundings."""
    return _flatten(value, _evaluate_all(value, inputs, particles, jitter), particles).reshape(
        particles, *np.shape(value)
    )


@np.errstate(all="ignore")
def differentiate(value, variable, inputs, particles, jitter=None):
    """The gradient of a scalar for each particle, with a column for each element of `variable`."""
    values = _evaluate_all(value, inputs, particles, jitter)
    columns = []
    for direction in np.eye(variable.size):
        tangents = {id(variable): np.tile(direction, (particles, 1))}
        for node in find_ancestors([value]):
            if not node.boolean and node.op != "floor" and any(id(arg) in tangents for arg in node.args):
                args = [_flatten(arg, values, particles) for arg in node.args]
                tangent = _compute_tangent(node, args, [tangents.get(id(arg)) for arg in node.args])
                tangents[id(node)] = _perturb(np.broadcast_to(tangent, (particles, node.size)), jitter)
        columns.append(tangents.get(id(value), np.zeros((particles, 1))))
    return np.hstack(columns)


def _compute_tangent(node, args, tangents):
    key = node.attributes if node.op == "ufunc" else node.op
    if key in PARTIALS:
        return sum(partial * t for partial, t in zip(PARTIALS[key](*args), tangents, strict=True) if t is not None)
    # What is left is linear in the arguments that are not conditions, indices or weights.
    fixed = {"where": 0, "gather": 1, "sum": 1, "dot": 0}.get(node.op)
    pairs = enumerate(zip(args, tangents, strict=True))
    return _apply_operation(node, [a if i == fixed else np.zeros_like(a) if t is None else t for i, (a, t) in pairs])


def _flatten(value, values, particles):
    return (
        values[id(value)] if isinstance(value, Node) else np.broadcast_to(np.ravel(value), (particles, np.size(value)))
    )


def _perturb(array, jitter):
    return array * (1 + jitter.uniform(-1e-15, 1e-15, array.shape)) if jitter else array


@np.errstate(all="ignore")
def _evaluate_all(value, inputs, particles, jitter):
    values = {}
    for node in find_ancestors([value]):
        if node.op == "input":
            values[id(node)] = np.reshape(inputs[node], (particles, -1))
            continue
        result = np.asarray(_apply_operation(node, [_flatten(arg, values, particles) for arg in node.args]), float)
        result = result if node.boolean or node.op in _EXACT else _perturb(result, jitter)
        values[id(node)] = np.broadcast_to(result, (particles, node.size))
    return values


def _apply_operation(node, args):
    particles = len(args[0])
    match node.op:
        case "ufunc":
            return node.attributes(*args)
        case "reshape":
            return args[0]
        case "take":
            return args[0][:, np.ravel(node.attributes)]
        case "concat":
            return np.hstack(args)
        case "dot":
            return (node.args[0] * args[1][:, None, :]).sum(axis=2)
        case "sum":
            return (args[0] * args[1]).sum(axis=1, keepdims=True)
        case "reduce":
            products = sum(scale * term for scale, term in zip(args[::2], args[1::2], strict=True))
            return np.broadcast_to(products, (particles, node.attributes)).sum(axis=1, keepdims=True)
        case "sum_axis":
            rows, columns, axis = node.attributes
            return args[0].reshape(particles, rows, columns).sum(axis=axis + 1)
        case "broadcast":
            rows, columns, axis = node.attributes
            return np.broadcast_to(np.expand_dims(args[0], axis + 1), (particles, rows, columns)).reshape(particles, -1)
        case "segment_sum":
            return np.array([np.bincount(node.attributes, row, node.size) for row in args[0]])
        case "cumulative_sum":
            return args[0].reshape(particles, -1, node.attributes).cumsum(axis=2).reshape(particles, -1)
        case "gather":
            table, index = args
            valid = np.isin(index, np.arange(table.shape[1]))
            return np.where(valid, np.take_along_axis(table, np.where(valid, index, 0).astype(int), 1), np.nan)
    return ELEMENTWISE[node.op](*args)
