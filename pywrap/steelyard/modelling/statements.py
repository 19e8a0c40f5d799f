"""`sample`, `given`, `require`, `factor` and `record`."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from ..distributions import as_distribution
from ..errors import ModelError
from ..graph import Bounds, Node, as_value, compute_bounds, get_shape
from ..graph.conversion import format_index
from ..graph.node import check_size
from ..graph.ufuncs import is_condition
from ..labels import Coords
from ..observations import build_given
from .coords import get_lengths, parse_coords
from .counts import build_weighted_parts
from .model import Constraint, Record, Term, Unknown
from .tracing import begin_statement


def sample(name: str, dist: Any, size: int | tuple[int, ...] | None = None, *, coords: Any = None) -> Any:
    """An unknown with the prior `dist`, whose parameters may be earlier unknowns.

    Parameters
    ----------
    name : str
        Its name in the result.
    dist : distribution
        A Steelyard distribution, or a SciPy one with constant parameters.
    size : int or tuple of int, optional
        The shape of an array of independent draws. The default is the shape of the parameters.
    coords : mapping of str to labels, optional
        The name and labels of each leading axis, for `.loc` and for the results. The distinct labels, in order of
        first appearance, set the axis's length.
    """
    trace, label = begin_statement("sample", name)
    trace.register_name(name, label)
    try:
        prior = as_distribution(dist)._restrict_to_support()
        shape = prior.batch_shape if size is None else _parse_size(size, prior.batch_shape)
        axes: Coords = ()
        if coords is not None:
            if size is None:
                shape = _infer_size(get_lengths(parse_coords(coords)), shape, prior.event_shape)
            axes = parse_coords(coords, shape + prior.event_shape)
        if 0 in shape:
            raise ModelError(f"the shape {shape} has no elements")
        draw = prior.draw(trace.random_nodes, shape)
        if draw.depends_on_given:
            raise ModelError("a prior cannot depend on a `given`; use the `given` in observe or factor")
        lower, upper = prior.support
    except ModelError as error:
        raise ModelError(f"{label}: {error}") from None
    bounds = Bounds(compute_bounds(as_value(lower)).lower, compute_bounds(as_value(upper)).upper, prior.discrete)
    node = Node.input(name, draw.shape, bounds)
    if axes:
        # The components of a multivariate prior are not independent groups.
        axes = tuple(axis._replace(is_fixed=index >= len(shape)) for index, axis in enumerate(axes))
        trace.get_labels().register_coords(node, axes)
    trace.add(Unknown(label, name, node, prior, draw))
    return node


def _infer_size(lengths: tuple[int, ...], parameters: tuple[int, ...], event: tuple[int, ...]) -> tuple[int, ...]:
    """The size of an unknown whose leading axes have `lengths`. The last of them may be the prior's `event` axes."""
    if event and lengths[-len(event) :] == event and len(lengths) - len(event) >= len(parameters):
        lengths = lengths[: -len(event)]
    return _parse_size(lengths + parameters[len(lengths) :], parameters)


def _parse_size(size: Any, parameters: tuple[int, ...]) -> tuple[int, ...]:
    sizes = size.tolist() if isinstance(size, np.ndarray) else size
    sizes = sizes if isinstance(sizes, tuple | list) else (sizes,)
    if not all(isinstance(n, Integral) and not isinstance(n, bool) and int(n) >= 0 for n in sizes):
        raise ModelError(f"size must be a positive integer or a tuple of them, not {size!r:.60}")
    shape = tuple(map(int, sizes))
    check_size(shape)
    if len(parameters) > len(shape) or any(
        p not in (1, n) for p, n in zip(parameters[::-1], shape[::-1], strict=False)
    ):
        raise ModelError(f"parameters of shape {parameters} do not broadcast to size {shape}")
    return shape


def given(dist: Any) -> Any:
    """A quantity known to follow `dist`. It is not inferred.

    Each term that uses it is averaged over `dist` on the log scale. Separate `given`s are independent.
    """
    _, label = begin_statement("given")
    try:
        return build_given(dist)
    except ModelError as error:
        raise ModelError(f"{label}: {error}") from None


def require(condition: Any, prior: bool | None = None) -> None:
    """Give weight 0 to the particles where `condition`, or any element of it, fails.

    Parameters
    ----------
    condition : condition on unknowns
    prior : bool, optional
        True truncates the joint prior, which is then normalised again. False makes the constraint an observed
        event, whose probability is part of the evidence. None acts as False, but `compare` raises if the
        choice would change its result.

    Examples
    --------
    >>> import steelyard as sy
    >>> @sy.model
    ... def positive(prior):
    ...     sy.require(sy.sample("x", sy.Normal(0, 1)) > 0, prior=prior)
    >>> [round(math.exp(sy.infer(positive(prior), rng=0).log_evidence), 1) for prior in (True, False)]
    [1.0, 0.5]
    """
    trace, label = begin_statement("require")
    prior = _check_prior_flag(prior, label)
    value = as_value(condition, f"{label}: the condition")
    if not is_condition(condition) and (type(value) is Node or not is_condition(np.asarray(condition))):
        raise ModelError(f"{label}: the argument must be a condition, such as x > 0")
    if type(value) is not Node and not np.all(value):
        location = format_index(np.argmin(value), get_shape(value))
        raise ModelError(f"{label}: the condition depends on the data alone, and is false{location}")
    if type(value) is Node:
        trace.add(Constraint(label, value if value.boolean else value != 0.0, prior))


def _check_prior_flag(prior: Any, label: str) -> bool | None:
    if prior is not None and not isinstance(prior, bool | np.bool_):
        hint = "; combine conditions with &" if type(prior) is Node else ""
        raise ModelError(f"{label}: prior must be True, False or None, not {prior!r:.60}{hint}")
    return None if prior is None else bool(prior)


def factor(log_weight: Any, *, n: Any = 1, name: str | None = None, prior: bool | None = None) -> None:
    """Add `n` times `log_weight`, summed over its elements, to each particle's log weight.

    Parameters
    ----------
    log_weight : expression
    n : number or array, optional
    name : str, optional
        A name for messages.
    prior : bool, optional
        True makes the term part of the prior: it is normalised out of the evidence, and `Posterior.update`
        counts it once. False makes it an observation. None acts as False, but `compare` and `update` raise
        if the choice would change their result.
    """
    trace, label = begin_statement("factor", name)
    prior = _check_prior_flag(prior, label)
    try:
        value = as_value(log_weight, "the log weight")
        if is_condition(log_weight):
            raise ModelError("the log weight is a condition; write sy.require(condition)")
        if type(value) is not Node and not np.all(value < math.inf):
            raise ModelError(
                f"the log weight is NaN or +inf{format_index(np.argmin(value < math.inf), get_shape(value))}"
            )
        trace.add(Term(label, name, build_weighted_parts(value, n), prior=prior))
        trace.alignment.end_term()
    except ModelError as error:
        raise ModelError(f"{label}: {error}") from None


def record(name: str, value: Any, *, coords: Any = None) -> Any:
    """Keep a derived quantity in the result under `name`, and return it.

    `coords` labels its leading axes, as in `sample`. By default an elementwise function of labelled unknowns has
    their labels.
    """
    trace, label = begin_statement("record", name)
    trace.register_name(name, label)
    if value is None:
        raise ModelError(f"{label}: the value is None; check that the function that makes it has a `return`")
    node = as_value(value, f"{label}: the value")
    if type(node) is Node and node.depends_on_given:
        raise ModelError(f"{label}: a `given` has no single value for a particle, so it cannot be recorded")
    if 0 in get_shape(node):
        raise ModelError(f"{label}: the value has no elements")
    axes: Coords = ()
    if coords is not None:
        try:
            axes = parse_coords(coords, get_shape(node))
            # A node of its own, so that the labels do not replace those of the value.
            node = node.astype(float) if type(node) is Node and node.op == "input" else node
            trace.get_labels().register_coords(node, axes)
        except ModelError as error:
            raise ModelError(f"{label}: {error}") from None
    trace.add(Record(label, name, node, axes))
    return node if type(node) is Node else value
