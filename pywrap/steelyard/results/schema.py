"""What a sample knows of its quantities besides their values."""

from typing import Any, NamedTuple

from ..labels import Axis, Coords


class Schema(NamedTuple):
    """The labels of each labelled quantity, and the names of the model's unknowns if they are known."""

    coords: dict[str, Coords]
    unknown_names: tuple[str, ...] | None = None

    def to_json(self) -> dict[str, Any]:
        coords = {
            name: [{"name": axis.name, "labels": axis.labels} for axis in axes] for name, axes in self.coords.items()
        }
        return {"coords": coords, "unknowns": self.unknown_names}


NO_SCHEMA = Schema({})


def parse_schema(header: dict[str, Any], shapes: dict[str, tuple[int, ...]]) -> Schema:
    """The schema in a file's header, checked against the shape of each quantity."""
    coords = {
        name: tuple(Axis(str(axis["name"]), tuple(axis["labels"])) for axis in axes)
        for name, axes in dict(header.get("coords", {})).items()
    }
    for name, axes in coords.items():
        if tuple(len(set(axis.labels)) for axis in axes) != shapes[name][: len(axes)]:
            raise ValueError(f"the labels of {name!r} do not match its shape")
    unknown_names = header.get("unknowns")
    return Schema(coords, None if unknown_names is None else tuple(map(str, unknown_names)))
