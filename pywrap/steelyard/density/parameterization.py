"""A model's unknowns and log prior, as graph nodes over one vector of unconstrained coordinates."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node, build_weighted_sum, take
from .dequantization import Dequantizer, has_few_values
from .likelihood import Likelihood
from .noncentered import find_noncentered_terms
from .normal_observations import find_normal_observations
from .partial_centering import PartialCentering
from .transforms import (
    ObservedTransform,
    PseudoObservation,
    Transform,
    TransformResult,
    constrain_to_integer,
    unconstrain,
)


class Parameterization:
    """The base coordinates of `transforms`.

    Attributes
    ----------
    points : node
        The input for the coordinates.
    bindings : dict
        Each unknown as a function of `points`.
    log_prior : node
        A proper log density of `points`. It has a transform's reference density in place of its prior, if there is one.
    log_correction : node
        The log ratio of the priors to their reference densities, which belongs with the likelihood.
    rows : list of slice
        The coordinates of each unknown.
    initial_parameters : dict
        The fitted inputs, and their values before any fit.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.transforms = self._create_transforms()
        sizes = [math.prod(transform.shape) for transform in self.transforms]
        self.dimension = sum(sizes)
        self.rows = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]
        self.points = Node.input("coordinates", (self.dimension,))
        self.bindings: dict[Node, Any] = {}
        self.initial_parameters: dict[Node, np.ndarray] = {}
        self.log_prior: Any = 0.0
        self.log_correction: Any = 0.0
        self.coordinates = [
            select_rows(self.points, rows, transform.shape)
            for transform, rows in zip(self.transforms, self.rows, strict=True)
        ]
        for index, transform in enumerate(self.transforms):
            unknown = transform.unknown
            try:
                self.bindings[unknown.node], log_prior, log_reference = self._constrain(index)
            except ModelError as error:
                raise ModelError(f"{unknown.label}: {error}") from None
            if log_reference is not None:
                self.log_correction, log_prior = self.log_correction + (log_prior - log_reference), log_reference
            self.log_prior = self.log_prior + log_prior

    def _create_transforms(self) -> list[Transform]:
        model = self.likelihood.model
        transforms = [Transform(unknown) for unknown in model.unknowns]
        observations = find_normal_observations(model, transforms)
        return [
            ObservedTransform(each.unknown, observations[each.unknown.node])
            if each.unknown.node in observations
            else each
            for each in transforms
        ]

    def _constrain(self, index: int) -> TransformResult:
        return self.transforms[index].constrain(self.coordinates[index])


class AdaptiveParameterization(Parameterization):
    """Coordinates with fitted parameters: partially centred, and optionally dequantised.

    Attributes
    ----------
    mapped_coordinates : list of nodes
        Each unknown's coordinates as a function of `base.points`, under `base.bindings`.
    centerings, dequantizers : dict
        By the index of the unknown.
    pseudo_observations : node
        The input for the precisions, then the centres, then the `is_relative` flags of the coordinates in `centerings`.
    """

    def __init__(self, base: Parameterization, dequantize: bool, inspect_likelihood: bool) -> None:
        self.base, self.dequantize = base, dequantize
        self._terms: Mapping[Node, Any] = {}
        if inspect_likelihood:
            self._terms = find_noncentered_terms(base.transforms, base.likelihood.log_weight)
        self._parameter_rows: dict[int, slice] = {}
        count = 0
        for index, transform in enumerate(base.transforms):
            node = transform.unknown.node
            if transform.standardization or node in self._terms:
                self._parameter_rows[index] = slice(count, count := count + math.prod(transform.shape))
        self.pseudo_observations = Node.input("pseudo-observations", (3 * count,))
        self.centerings: dict[int, PartialCentering] = {}
        self.dequantizers: dict[int, Dequantizer] = {}
        self.mapped_coordinates = list(base.coordinates)
        super().__init__(base.likelihood)
        if count:
            self.initial_parameters[self.pseudo_observations] = np.zeros(3 * count)

    @property
    def centered_rows(self) -> np.ndarray:
        """The indices of the coordinates in `centerings`."""
        return np.concatenate([np.arange(self.rows[index].start, self.rows[index].stop) for index in self.centerings])

    @property
    def equals_base(self) -> bool:
        return all(mapped is own for mapped, own in zip(self.mapped_coordinates, self.base.coordinates, strict=True))

    def _create_transforms(self) -> list[Transform]:
        return self.base.transforms

    def _constrain(self, index: int) -> TransformResult:
        transform, coordinates = self.transforms[index], self.coordinates[index]
        unknown, base_coordinates = transform.unknown, self.base.coordinates[index]
        if (rows := self._parameter_rows.get(index)) is not None:
            inputs = self.pseudo_observations
            *fitted, is_relative = (
                select_rows(inputs, slice(rows.start + offset, rows.stop + offset), transform.shape)
                for offset in range(0, inputs.size, inputs.size // 3)
            )
            centering = PartialCentering(
                transform, coordinates, PseudoObservation(*fitted), is_relative, self._terms.get(unknown.node)
            )
            self.centerings[index] = centering
            self.mapped_coordinates[index] = (base_coordinates - centering.offset) / centering.stretch
            value, log_prior, log_reference = transform.constrain(centering.base_coordinates)
            log_jacobian = build_weighted_sum(np.log(centering.stretch))
            return TransformResult(
                value, log_prior + log_jacobian, None if log_reference is None else log_reference + log_jacobian
            )
        if not (self.dequantize and unknown.prior.discrete):
            return transform.constrain(coordinates)
        if has_few_values(unknown):
            dequantizer = self.dequantizers[index] = Dequantizer(unknown)
            self.initial_parameters[dequantizer.factors] = np.ones(dequantizer.factors.size)
            self.mapped_coordinates[index] = dequantizer.map_from_base(base_coordinates)
            return dequantizer.constrain(coordinates)
        self.mapped_coordinates[index] = unconstrain(unknown.prior, base_coordinates + 0.5)
        return constrain_to_integer(unknown.prior, coordinates)


def select_rows(vector: Node, rows: slice, shape: tuple[int, ...]) -> Any:
    return take(vector, np.arange(rows.start, rows.stop).reshape(shape) if shape else rows.start)
