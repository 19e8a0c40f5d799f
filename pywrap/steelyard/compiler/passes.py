"""The passes from a graph to a program, in order.

A graph pass is a rule for each operation that it rewrites. `Tape` applies any selection of them and merges the result.
The later passes see the structure alone, without data, so their result is cached.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from ..graph import Node, suspend_trace
from .allocation import Assembly
from .differentiation import differentiate_graph
from .emission import emit_instructions
from .folding import fold_sums
from .fusion import fuse_entries
from .scheduling import schedule_entries
from .simplification import SIMPLIFICATION_RULES
from .tape import Entry, Rule, Tape, format_entries

_MAX_CACHED_ENTRIES = 10_000


def _cache_rule(rewrite: Callable[[Node], Any]) -> Rule:
    def apply_rule(node: Node, tape: Tape) -> Any:
        if (result := tape.rewrites.get(node)) is None:
            result = tape.rewrites[node] = rewrite(node)
        return result

    return apply_rule


def _substitute_leaf(node: Node, tape: Tape) -> Any:
    return tape.bindings.get(node, node)


def _expand_gradient(node: Node, tape: Tape) -> Any:
    value, variable = node.args
    return differentiate_graph(tape.build_merged_graph(value), variable)


# Differentiation follows folding, so that gradients use the sufficient statistics. It precedes fusion, because
# a likelihood product has no value for each term.
GRAPH_PASSES: dict[str, dict[str, Rule]] = {
    "substitute": {"input": _substitute_leaf, "given": _substitute_leaf},
    "fold": {"sum": _cache_rule(lambda node: fold_sums([node.args]))},
    "simplify": {op: _cache_rule(rule) for op, rule in SIMPLIFICATION_RULES.items()},
    "differentiate": {"gradient": _expand_gradient},
}


@lru_cache
def _collect_rules(passes: tuple[str, ...]) -> dict[str, Rule]:
    return {op: rule for name in passes for op, rule in GRAPH_PASSES[name].items()}


def run_graph_passes(
    values: Sequence[Any],
    bindings: dict[Node, Any] | None = None,
    rewrites: dict[Node, Any] | None = None,
    passes: tuple[str, ...] = tuple(GRAPH_PASSES),
) -> Tape:
    with suspend_trace():
        return Tape(values, _collect_rules(passes), bindings or {}, {} if rewrites is None else rewrites)


def _iterate_program_passes(entries: Sequence[Entry], roots: tuple[int, ...], index_count: int) -> Iterator[Any]:
    """The results of the passes "fuse", "schedule" and "allocate"."""
    yield (fused := fuse_entries(entries, roots))
    yield (schedule := schedule_entries(fused, roots))
    yield emit_instructions(schedule, index_count).allocate_registers()


@lru_cache(maxsize=256)
def _assemble_entries(entries: tuple[Entry, ...], roots: tuple[int, ...], index_count: int) -> Assembly:
    *_, assembly = _iterate_program_passes(entries, roots, index_count)
    return assembly


def run_program_passes(tape: Tape) -> Assembly:
    assemble = _assemble_entries if len(tape.entries) <= _MAX_CACHED_ENTRIES else _assemble_entries.__wrapped__
    return assemble(tuple(tape.entries), tape.roots, len(tape.indices))


def format_passes(values: Sequence[Any], bindings: dict[Node, Any] | None = None) -> dict[str, str]:
    """A listing of the values after each pass, by the name of the pass."""
    names = tuple(GRAPH_PASSES)
    tapes = {name: run_graph_passes(values, bindings, passes=names[: i + 1]) for i, name in enumerate(names)}
    tape = tapes[names[-1]]
    fused, schedule, assembly = _iterate_program_passes(tape.entries, tape.roots, len(tape.indices))
    listings = {**tapes, "fuse": format_entries(fused, tape.roots), "schedule": schedule, "allocate": assembly}
    return {name: str(listing) for name, listing in listings.items()}
