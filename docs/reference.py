"""Writes reference.md from the docstrings of the public names."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import steelyard as sy
from steelyard.batch.result import Batch
from steelyard.distributions.methods import derived
from steelyard.inference.compare import Comparison

SECTIONS = {
    "Writing a model": ("modelling", "graph"),
    "Observations": ("observations",),
    "Inference": ("inference",),
    "Results": ("results",),
    "Distributions": ("distributions",),
    "Errors and settings": ("errors", "config"),
}
# Users get these from `infer_many` and `compare`, and do not make them.
RETURNED_CLASSES = {"Batch": Batch, "Comparison": Comparison}
# Members through which the layers of the package call each other.
INTERNAL_MEMBERS = {
    "roots",
    "get_thresholds",
    "get_counts",
    "get_bounds",
    "scale_counts",
    "get_counts_shape",
    "map_parameters",
    "check_data",
    "location_scale",
    "standard",
}


def format_signature(member_object) -> str:
    if inspect.isclass(member_object) and (
        issubclass(member_object, (Exception, sy.Posterior, sy.Model, *RETURNED_CLASSES.values()))
    ):
        return ""
    parameters = inspect.signature(member_object).parameters.values()
    unannotated = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    return str(inspect.Signature(unannotated)).replace("*unnamed", "*")


def format_section(title: str, body: str) -> str:
    if title == "Examples":
        return f"```text\n{body}\n```"
    if title not in ("Parameters", "Attributes", "Returns", "Raises", "Warns"):
        return f"**{title}**\n\n{body}"
    items = []
    for item in re.split(r"\n(?=\S)", body):
        head, *lines = (line.strip() for line in item.splitlines())
        name, _, type_name = head.partition(" : ")
        items.append(f"- `{name}`" + f" ({type_name})" * bool(type_name) + f": {' '.join(lines)}" * bool(lines))
    return f"**{title}**\n\n" + "\n".join(items)


def format_docstring(docstring: str) -> str:
    summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.MULTILINE)
    pairs = zip(rest[::2], rest[1::2], strict=True)
    return "\n\n".join([summary.strip(), *(format_section(title, body.strip()) for title, body in pairs)])


def iterate_member_entries(name: str, owner: type):
    """Documented members, except those that a public base class shows."""
    if issubclass(owner, sy.Distribution) and owner is not sy.Distribution:
        return
    public_bases = [base for base in owner.__mro__[1:] if base.__name__ in sy.__all__]
    for key in dir(owner):
        member = inspect.getattr_static(owner, key)
        if (
            key.startswith("_")
            or key in INTERNAL_MEMBERS
            or any(inspect.getattr_static(base, key, None) is member for base in public_bases)
        ):
            continue
        if isinstance(member, (property, cached_property, derived)) and member.__doc__:
            yield f"#### `{name}.{key}`\n\n{format_docstring(member.__doc__)}"
        elif getattr(method := getattr(owner, key), "__module__", "").startswith("steelyard") and method.__doc__:
            yield f"#### `{name}.{key}{format_signature(method)}`\n\n{format_docstring(method.__doc__)}"


def build_page() -> str:
    public = {name: getattr(sy, name) for name in sorted(sy.__all__, key=str.lower)} | RETURNED_CLASSES
    parts = ["# API reference", "Made from the docstrings by `python docs/reference.py`. Names belong to `steelyard`."]
    for title, packages in SECTIONS.items():
        parts.append(f"## {title}")
        for name, member_object in public.items():
            if member_object.__module__.split(".")[1] in packages:
                parts.append(
                    f"### `{name}{format_signature(member_object)}`\n\n{format_docstring(member_object.__doc__)}"
                )
                parts += iterate_member_entries(name, member_object) if inspect.isclass(member_object) else []
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(build_page(), encoding="utf-8")
