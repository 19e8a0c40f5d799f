"""Errors that identify the statement that causes NaN, infinite or all-zero weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InferenceError, ModelError
from ..graph import Node, build_weighted_sum, find_ancestors
from ..graph.conversion import format_index
from .likelihood import Likelihood
from .supports import build_all

_MAX_INSPECTED_PARTICLES = 4096


def build_invalid_weight_error(likelihood: Likelihood, particle: Mapping[Node, np.ndarray]) -> ModelError:
    """Return the error for one particle, given as a row for each unknown, whose log weight is NaN or +inf."""
    unknowns = likelihood.model.unknowns
    formatted = [
        (u.name, np.array2string(np.squeeze(particle[u.node]), precision=4, threshold=6)) for u in unknowns[:6]
    ]
    location = ", ".join(f"{name} = {value}" for name, value in formatted) + ", ..." * (len(unknowns) > 6)
    values = [float(v[0]) for v in likelihood.build_plan([value for _, value in likelihood.terms]).run(1, particle)]
    for (label, term), value in zip(likelihood.terms, values, strict=True):
        if value != value:
            if error := _build_invalid_data_error(label, term):
                return error
            return ModelError(
                f"{label} gives NaN at {location}: a parameter is invalid there, or a function is outside its domain. "
                "Rule such values out with sy.require(...), or choose a prior that cannot reach them"
            )
    for (label, _), value in zip(likelihood.terms, values, strict=True):
        if value == np.inf:
            return ModelError(
                f"{label} has infinite density at {location}. If a value was rounded to the edge of the support, "
                "observe it as sy.Censored; otherwise rule such values out with sy.require(...)"
            )
    return ModelError(
        f"the log weight is NaN or +inf at {location}; check what sy.apply returns, or add sy.require(...)"
    )


def _build_invalid_data_error(label: str, term: Any) -> ModelError | None:
    """Return the error for a covariate that is missing or infinite, if the term has one."""
    for node in find_ancestors([term]):
        for data in node.args if node.op in ("add", "sub", "mul", "div", "dot") else ():
            if type(data) is np.ndarray:
                # Edges of bins may be infinite, but are not multiplied by unknowns.
                invalid_mask = ~np.isfinite(data) if node.op in ("mul", "dot") else np.isnan(data)
                if invalid_mask.any():
                    index = invalid_mask.argmax()
                    return ModelError(
                        f"{label} uses data that are {data.flat[index]}{format_index(index, data.shape)}, which is "
                        "missing or infinite; drop that row, or mask the point that it belongs to"
                    )
    return None


def build_zero_weights_error(
    likelihood: Likelihood, draws: Mapping[Node, np.ndarray], particle_count: int, hint: str
) -> Exception:
    """Return the error for a run in which every weight is zero. `draws` holds some of its particles."""
    size = min([_MAX_INSPECTED_PARTICLES, *map(len, draws.values())])
    checks = [(label, build_all(condition)) for label, condition in likelihood.conditions]
    checks += [(label, value != -np.inf) for label, value in likelihood.terms]
    plan = likelihood.build_plan([check if type(check) is Node else float(check) for _, check in checks])
    passed = plan.run(size, {node: array[:size] for node, array in draws.items()})
    pass_fractions = sorted(((float(row.mean()), label) for (label, _), row in zip(checks, passed, strict=True)))
    for label, term in likelihood.terms:
        if (0.0, label) in pass_fractions and (error := _build_invalid_data_error(label, term)):
            return error
    causes = "; ".join(
        f"{label} allows {fraction:.1%} of prior draws" for fraction, label in pass_fractions[:3] if fraction < 1
    )
    return InferenceError(
        f"all {particle_count:,} particles have weight zero ({causes}). Check that the constraints can be met together "
        f"and that the data lie in the likelihood's support{hint}"
    )


def build_overflow_indicator(values: Sequence[Any]) -> Any:
    """Return a node that is nonzero where an intermediate result of `values` overflows or saturates in float64."""
    result: Any = 0.0
    for node in find_ancestors(values):
        if node.op in ("exp", "expit"):
            # An argument of exactly -inf is the logarithm of a zero, as in a datum at the edge of the support.
            x = node.args[0]
            result = result + build_weighted_sum((abs(x) > (700.0 if node.op == "exp" else 36.0)) & (x > -np.inf))
        elif node.op in ("expm1", "square", "ufunc"):
            has_finite_argument = sum(abs(arg) < np.inf for arg in node.args if type(arg) is Node) > 0
            result = result + build_weighted_sum(has_finite_argument & (abs(node) > 1e300))
    return result
