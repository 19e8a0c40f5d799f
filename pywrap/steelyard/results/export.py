"""Weighted samples as pandas and xarray objects."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..extras import import_optional
from ..random_streams import create_generator
from .arrays import as_count, find_unused_name
from .diagnostics import Diagnostics
from .weights import MAX_DRAWS

CHAIN_COUNT = 4


def _collect_attributes(sample: Diagnostics) -> dict[str, Any]:
    # NetCDF attributes cannot be bool.
    attributes = {"ess": sample.ess, "pareto_k": sample.pareto_k, "collapsed": int(sample.collapsed)}
    if sample._evidence is not None:
        attributes |= {name: getattr(sample._evidence, name) for name in ("route", "log_evidence", "log_evidence_se")}
    return attributes | {"particles": len(sample), "inference_library": "steelyard"}


def build_data_frame(sample: Diagnostics) -> Any:
    pandas = import_optional("pandas", "pandas")
    columns: dict[str, np.ndarray] = {}
    for quantity in map(sample._get_quantity, sample.names):
        for element in range(quantity.width):
            columns[find_unused_name(quantity.format_label(element), columns)] = quantity.columns[:, element]
    columns[find_unused_name("weight", columns)] = sample.weights
    frame = pandas.DataFrame(columns, copy=True)
    frame.attrs = _collect_attributes(sample)
    return frame


def _convert_conditions(values: np.ndarray) -> np.ndarray:
    """ArviZ interpolates between draws, which NumPy refuses to do for bool."""
    return values.astype(np.int64) if values.dtype == bool else values


def build_data_tree(
    sample: Diagnostics,
    resample: Callable[[int, Any], Diagnostics],
    size: int | None,
    rng: Any,
    build_groups: Callable[[Any, np.random.Generator], dict[str, dict[str, np.ndarray]]] | None = None,
    group_coords: dict[str, dict[str, list[Any]]] | None = None,
) -> Any:
    """`build_groups` gives further groups from the draws. All but "observed_data" have draws on their first axis.

    `group_coords` holds the labels of their variables' leading axes.
    """
    xarray = import_optional("xarray", "xarray")
    dimensions = {name: [f"{name}_dim_{axis}" for axis in range(sample[name].ndim - 1)] for name in sample.names}
    labels = {}
    for name in sample.names:
        for index, (axis_name, axis_labels) in enumerate(sample.get_coords(name).items()):
            axis_name = find_unused_name(axis_name, {"chain", "draw", *sample.names})
            dimensions[name][index] = axis_name
            labels[axis_name] = axis_labels if len(set(map(type, axis_labels))) == 1 else list(map(str, axis_labels))
    reserved_names = {"chain", "draw"}.union(*dimensions.values())
    for name in sample.names:
        if name in reserved_names or "/" in name:
            raise ValueError(
                f"xarray cannot hold a quantity called {name!r}, which names a dimension or has a slash; "
                "rename it with assign() and marginal()"
            )
    size = (
        CHAIN_COUNT * int(min(max(sample.ess, 400), 100_000) / CHAIN_COUNT)
        if size is None
        else as_count(size, "size", MAX_DRAWS)
    )
    chain_count = CHAIN_COUNT if size % CHAIN_COUNT == 0 else 1
    generator = create_generator(rng, "to_xarray")
    draws = resample(size, generator)
    # Families come in random order but stay together, so ArviZ sees their dependence as autocorrelation.
    families = np.unique(np.asarray(draws.families), return_inverse=True)[1]
    order = generator.permutation(families.max() + 1)[families].argsort(kind="stable").reshape(chain_count, -1)
    posterior = xarray.Dataset(
        {
            name: (["chain", "draw", *dimensions[name]], _convert_conditions(draws[name][order]))
            for name in sample.names
        },
        attrs=_collect_attributes(sample),
    )
    posterior = posterior.assign_coords({axis: np.arange(length) for axis, length in posterior.sizes.items()} | labels)
    datasets = {"/": xarray.Dataset(attrs=posterior.attrs), "posterior": posterior}
    lengths = dict(posterior.sizes)
    for group, arrays in (build_groups(draws, generator) if build_groups else {}).items():
        variables: dict[str, Any] = {}
        axis_values: dict[str, Any] = {}
        for name, array in arrays.items():
            leading = [] if group == "observed_data" else ["chain", "draw"]
            array = array[order] if leading else array
            coords = (group_coords or {}).get(name, {})
            # An observation's name may hold any text, and an export that did not ask for it must not fail.
            name = find_unused_name(name.replace("/", "_"), {"chain": None, "draw": None, **variables})
            axes = [_name_dimension(f"{name}_dim_{i}", n, lengths) for i, n in enumerate(array.shape[len(leading) :])]
            # ArviZ selects by an axis's values, so labels that repeat become a coordinate beside it.
            for axis, (axis_name, values) in zip(axes, coords.items(), strict=False):
                if len(values) == lengths[axis]:
                    key = axis if len(set(values)) == len(values) else f"{name}_{axis_name}".replace("/", "_")
                    axis_values[key] = axis, values if len(set(map(type, values))) == 1 else list(map(str, values))
            variables[name] = (leading + axes, array)
        dataset = xarray.Dataset(variables)
        indices = {axis: np.arange(length) for axis, length in dataset.sizes.items()}
        datasets[group] = dataset.assign_coords(indices | axis_values)
    return xarray.DataTree.from_dict(datasets)


def _name_dimension(name: str, length: int, lengths: dict[str, int]) -> str:
    """`name`, with underscores appended if `lengths` has it with another length. The result is added to `lengths`."""
    while lengths.setdefault(name, length) != length:
        name += "_"
    return name
