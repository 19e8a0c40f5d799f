"""A few prior draws of a model that is still being traced, on which `apply` tests its function."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler import evaluate_nodes
from ..errors import InferenceError
from ..graph import Node, RandomNodeFactory, as_value, find_ancestors, rebuild_node
from ..observations import substitute_typical_givens
from .model import Constraint, Statement, Unknown

_ROW_COUNT = 7
_PARTICLE_COUNTS = (128, 2**14, 2**18, 2**22)
# Initial values for improper priors use streams beyond those of the model.
_FIRST_INITIAL_STREAM = 2**30
_MAX_CACHED_NODES, _MAX_CACHED_SIZE = 64, 4096


class PriorSampleCache:
    """Caches the latest draws; otherwise each `apply` in a loop would evaluate all earlier iterations."""

    def __init__(self) -> None:
        self.allowed: Any = 1.0
        self.apply_count = self._statement_count = 0
        self._random_nodes = RandomNodeFactory(_FIRST_INITIAL_STREAM)
        self._priors: dict[Node, Node] = {}
        self._cached_draws: dict[Node, np.ndarray] = {}

    def add_statements(self, statements: Sequence[Statement]) -> None:
        """Add the statements made since the last call. `allowed` is then whether all constraints hold."""
        for statement in statements[self._statement_count :]:
            if type(statement) is Unknown:
                prior, node = statement.prior, statement.node
                shape = node.shape[: node.ndim - len(prior.event_shape)]
                self._priors[node] = statement.draw if prior.proper else prior.draw_initial(self._random_nodes, shape)
            elif type(statement) is Constraint and not statement.condition.depends_on_given:
                self.allowed = as_value(np.logical_and(self.allowed, statement.condition.all()))
        self._statement_count = len(statements)

    def get_draws(self, operands: Sequence[Any], label: str) -> list[np.ndarray]:
        """_ROW_COUNT draws of each operand after the first, which says whether a draw is allowed."""
        for particles in _PARTICLE_COUNTS:
            if particles == _PARTICLE_COUNTS[0]:
                allowed, *arrays = self._draw_initial(operands)
            else:
                allowed, *arrays = evaluate_nodes(
                    substitute_typical_givens(operands), particles, bindings=self._priors, rng=0
                )
            if allowed.any():
                return [array[np.resize(np.flatnonzero(allowed), _ROW_COUNT)] for array in arrays]
        raise InferenceError(
            f"{label}: none of {_PARTICLE_COUNTS[-1]:,} prior draws meets the constraints before it; "
            "check them, or move those that the function does not need below it"
        )

    def _draw_initial(self, operands: Sequence[Any]) -> list[np.ndarray]:
        """One seed gives an unknown the same draws each time, so old draws can be inputs to new ones."""
        copies: dict[Node, Any] = {}
        inputs: dict[Node, np.ndarray] = {}

        def get_copy(value: Any) -> Any:
            return copies[value] if type(value) is Node else value

        def is_new(node: Node) -> bool:
            if node not in copies and node in self._cached_draws:
                copies[node] = Node("input", (), node.shape, ("drawn", None), node.boolean)
                inputs[copies[node]] = self._cached_draws[node]
            return node not in copies

        pending, unknowns = list(operands), []
        while pending:
            for node in find_ancestors([pending.pop()], is_new):
                copies[node] = rebuild_node(node, list(map(get_copy, node.args))) if node.args else node
                if node in self._priors:
                    unknowns.append(node)
                    pending.append(self._priors[node])
        bindings = {node: get_copy(self._priors[node]) for node in unknowns}
        values = substitute_typical_givens(list(map(get_copy, operands)))
        arrays = evaluate_nodes(values, _PARTICLE_COUNTS[0], inputs=inputs, bindings=bindings, rng=0)
        for operand, array in zip(operands, arrays, strict=True):
            if type(operand) is Node and operand.size <= _MAX_CACHED_SIZE:
                self._cached_draws.pop(operand, None)
                self._cached_draws[operand] = array
        for old in list(self._cached_draws)[:-_MAX_CACHED_NODES]:
            del self._cached_draws[old]
        return arrays
