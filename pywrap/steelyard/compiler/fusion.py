"""The fusion pass: merges entries into the core's fused instructions."""

from collections.abc import Sequence

from .products import LOGARITHMS
from .tape import ONE, ZERO, Entry, find_live_entries

Indices = tuple[int, ...]


def fuse_entries(entries: Sequence[Entry], roots: Indices) -> list[Entry]:
    """An entry that absorbs another stops using it.

    A `reduce` gets (length, pairs of instruction and arity) as its attribute. A `sum_axis` and a `segment_sum`
    get two arguments, whose masked product they sum.
    """
    live = find_live_entries(entries, roots)
    use_counts = [0] * len(entries)
    for used in (*roots, *(arg for index in live for arg in entries[index][1])):
        use_counts[used] += 1
    fused = list(entries)

    def match_single_use(index: int, op: str, size: int) -> Indices | None:
        """The arguments of an entry, if it has this op and size and nothing else uses it."""
        entry = fused[index]
        return entry[1] if entry[0] == op and entry[2] == size and use_counts[index] == 1 else None

    def is_scalar_register(index: int) -> bool:
        return fused[index][2] == 1 and fused[index][0] != "constant"

    def select_sum_instruction(scale: int, term: int, length: int) -> tuple[str, Indices]:
        """The instruction that adds up scale * term, and its operands."""
        op = fused[term][0]
        inner = match_single_use(term, op, length)
        if inner and op == "exp":
            return "sum_exp", (scale, *inner)
        if not inner or op not in LOGARITHMS:
            return "sum", (scale, term)
        if op == "logaddexp" and inner[0] == ZERO:
            return "sum_softplus", (scale, inner[1])
        square = op == "log1p" and length > 1 and match_single_use(inner[0], "scaled_square", length)
        has_data = square and fused[square[0]][0] == "constant" and fused[square[0]][2] > 1
        if square and has_data and all(map(is_scalar_register, square[1:])):
            return "sum_log1p_square", (scale, *square)
        return f"sum_{op}", (scale, *inner)

    for index in live:
        op, args, size, attribute = entries[index]
        if op == "sub" and (factors := match_single_use(args[1], "mul", size)):
            fused[index] = ("mul_sub", (*factors, args[0]), size, None)
        elif op == "add":
            for product, addend in (args, args[::-1]):
                for kind in ("mul", "masked_mul"):
                    if factors := match_single_use(product, kind, size):
                        fused[index] = (f"{kind}_add", (*factors, addend), size, None)
        elif op == "mul":
            for inner, scale in (args[::-1], args):
                if difference := match_single_use(inner, "sub", size):
                    fused[index] = ("scaled_difference", (*difference, scale), size, None)
        elif op == "square":
            operands = match_single_use(args[0], "scaled_difference", size)
            if operands is None:
                inner, scale = match_single_use(args[0], "mul", size) or (args[0], ONE)
                operands = (*(match_single_use(inner, "sub", size) or (inner, ZERO)), scale)
            fused[index] = ("scaled_square", operands, size, None)
        elif op == "reduce":
            sums = [select_sum_instruction(*pair, attribute) for pair in zip(args[::2], args[1::2], strict=True)]
            operands = tuple(arg for _, args in sums for arg in args)
            fused[index] = (op, operands, size, (attribute, tuple((name, len(args) - 1) for name, args in sums)))
        elif op == "masked_reduce":
            fused[index] = ("reduce", args, size, (attribute, (("sum_masked", 1),)))
        elif op in ("sum_axis", "segment_sum"):
            factors = match_single_use(args[0], "masked_mul", fused[args[0]][2])
            fused[index] = (op, factors or (ONE, args[0]), size, attribute)
    return fused
