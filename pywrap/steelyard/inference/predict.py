"""Draws from a model's prior, and replicates of its observations."""

from typing import Any

import numpy as np

from .._core.threads import get_thread_count
from ..compiler import Plan
from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, find_ancestors, get_shape
from ..modelling import Constraint, Model, Term, Unknown
from ..modelling.coords import get_lengths
from ..observations import Censored
from ..observations.observed_distribution import ObservedDistribution, StackedDistribution
from ..random_streams import create_generator, create_key
from ..results import WeightedSample
from .draws import as_integers
from .label_matching import find_label_indices, select_elements
from .prior_sampling import weight_prior_draws
from .routing import fit_model


def check_model(model: Any) -> None:
    if type(model) is not Model:
        hint = "; call the model function with its data first" if callable(model) else ""
        raise ModelError(f"model must be a Model, not {model!r:.60}{hint}")


def draw_prior_sample(model: Model, particles: int, rng: Any = None, ess: int | None = None) -> WeightedSample:
    """The model's quantities under its prior, without the statements that are observations."""
    statements = [s for s in model.statements if not isinstance(s, Term | Constraint) or s.prior is not False]
    prior = Model(model.name, [s for s in statements if type(s) is not Term or s.prior])
    if prior.terms or prior.constraints:
        return fit_model(prior, ess or particles // 5, create_generator(rng, "prior sample"), None, False).to_sample()
    return weight_prior_draws(prior, particles, particles, create_key(rng)).to_sample()


def find_observations(model: Model, name: str) -> list[Term]:
    observations = [term for term in model.terms if term.dist is not None]
    if not (found := [term for term in observations if isinstance(name, str) and term.name == name]):
        names = list(dict.fromkeys(term.name for term in observations if term.name is not None))
        hint = f"the names are {names[:20]}" if names else "give one with sy.observe(..., name=...)"
        raise ModelError(f"no observation is named {name!r:.60}; {hint}")
    return found


def predict(posterior: WeightedSample, model: Model, name: str, rng: Any, fit_id: str) -> np.ndarray:
    """See `Posterior.predict`. Observations that share a name, as in a loop, are stacked on the second axis."""
    check_model(model)
    random_nodes = RandomNodeFactory()
    quantity = next((each for each in model.quantities if isinstance(name, str) and each.name == name), None)
    if quantity is None or any(term.name == name and term.dist is not None for term in model.terms):
        terms = find_observations(model, name)
        draws = [_draw_replicate(term, random_nodes) for term in terms]
        is_discrete = all(term.dist and term.dist.discrete for term in terms)
    else:
        draws, is_discrete = [quantity.node], type(quantity) is Unknown and quantity.prior.discrete
    inputs = _build_inputs(posterior, model, rng)
    plan = Plan([np.stack(draws) if len(draws) > 1 else draws[0]], build_given_draws(draws, random_nodes))
    # Different fits get different noise from one seed, so that their predictions can be added.
    first_particle = [array[0, :4].tolist() for array in inputs.values()][:4]
    purpose = f"predict {name} {fit_id} {first_particle}"
    (result,) = plan.run(len(posterior), inputs, create_key(rng, purpose), get_thread_count())
    return as_integers(result) if is_discrete else result


def _build_inputs(posterior: WeightedSample, model: Model, rng: Any) -> dict[Node, np.ndarray]:
    """The values of the model's unknowns: the posterior's, matched by label, and prior draws for new labels."""
    schema, names = posterior._get_schema(), [unknown.name for unknown in model.unknowns]
    # `update` renames the local unknowns of earlier batches to `name@1` and so on.
    fitted_names = [n for n in schema.unknown_names or () if n in names or n.rpartition("@")[0] not in names]
    if missing := [name for name in names if name not in posterior or name not in (fitted_names or names)]:
        raise ModelError(f"predict: the model has the unknowns {missing[:20]}, which the posterior does not have")
    if extra := sorted(set(fitted_names).difference(names)):
        raise ModelError(f"predict: the posterior has the unknowns {extra[:20]}, which the model does not have")
    inputs: dict[Node, np.ndarray] = {}
    for unknown in model.unknowns:
        values = np.asarray(posterior[unknown.name], dtype=float)
        indices = find_label_indices(unknown, schema.coords.get(unknown.name, ()), values.shape[1:])
        is_new = np.zeros(unknown.node.shape, bool) if indices else np.False_
        for axis, axis_indices in enumerate(indices):
            is_new |= (axis_indices < 0).reshape(-1, *[1] * (unknown.node.ndim - axis - 1))
        # The purpose omits the predicted name, so that one seed gives a new group the same effect in each prediction.
        purpose = f"predict new labels {unknown.name} {values[0].ravel()[:4].tolist()}" if indices else ""
        values = select_elements(values, indices, first_axis=1)
        if is_new.any():
            _check_new_labels(model, unknown)
            labels = [axis.labels for axis in unknown.coords]
            key = create_key(rng, f"{purpose} {labels}")
            (draws,) = Plan([unknown.draw]).run(len(posterior), inputs, key, get_thread_count())
            values = np.where(is_new, draws, values)
        inputs[unknown.node] = values.reshape(-1, unknown.node.size)
    return inputs


def _check_new_labels(model: Model, unknown: Unknown) -> None:
    """Raise unless `unknown.draw` is the whole prior of a new element."""
    if not unknown.prior.proper:
        raise ModelError(f"predict: {unknown.label} has new labels, which cannot be drawn from an improper prior")
    statements: list[Term | Constraint] = [*model.constraints, *model.terms]
    for statement in statements:
        roots = Model(model.name, [statement]).get_roots() if statement.prior is not False else []
        if any(node is unknown.node for node in find_ancestors(roots)):
            raise ModelError(
                f"predict: {unknown.label} has new labels, but {statement.label} changes its prior; "
                "write that prior as a distribution, such as sy.Truncated"
            )


def build_given_draws(values: list[Any], random_nodes: RandomNodeFactory) -> dict[Node, Any]:
    """Bindings that put a random draw in place of each `given`."""
    return {node: _draw_given(node.attributes, random_nodes) for node in find_ancestors(values) if node.op == "given"}


def _draw_given(observed: ObservedDistribution, random_nodes: RandomNodeFactory) -> Any:
    if isinstance(observed, StackedDistribution):
        return np.stack([_draw_given(member, random_nodes) for member in observed.members])
    return observed.dist.draw(random_nodes, observed.batch)


def _draw_replicate(term: Term, random_nodes: RandomNodeFactory) -> Node:
    """One value for each point. A histogram, a summary or an observed distribution counts as one point."""
    assert term.dist is not None
    shape = get_shape(term.observed.lower if isinstance(term.observed, Censored) else term.observed)
    if term.observed is None and not term.dist.batch_shape:
        shape = get_lengths(term.coords) + term.dist.event_shape
    points = shape[: len(shape) - len(term.dist.event_shape)]
    return term.dist.draw(random_nodes, np.broadcast_shapes(points, term.dist.batch_shape))
