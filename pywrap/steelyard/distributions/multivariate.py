"""Families whose values are vectors, along the last axis."""

from typing import Any, ClassVar

import numpy as np

from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, Shape, broadcast_to, get_shape, multiply_zero_absorbing
from .base import Distribution
from .expressions import (
    INF,
    LOG_ROOT_2PI,
    clamp_shape,
    get_range,
    is_outside,
    is_symbolic,
    log,
    logical_or,
    propagate_nan,
    select,
)
from .gamma import draw_log_gamma
from .kernels import SADDLE_POINT_THRESHOLD, STIRLING_THRESHOLD, compute_log_gamma_density, log_gamma
from .parameters import POSITIVE, REAL, SUM_TOLERANCE, raise_if_any, require_unit_sum, require_vector


def split_columns(value: Any) -> list[Any]:
    return [value[..., i] for i in range(get_shape(value)[-1])]


class MultivariateDistribution(Distribution):
    def _create_missing_method_error(self, method: str, purpose: str) -> ModelError:
        name = method.partition("(")[0]
        return ModelError(f"{type(self).__name__} is multivariate, so it has no {name}")

    def _check_length(self, x: Any) -> None:
        if get_shape(x)[-1:] != self.event_shape:
            raise ModelError(
                f"this {type(self).__name__} gives vectors of length {self.event_shape[0]}, but the value "
                f"has shape {get_shape(x)}; put one vector in each row"
            )

    def check_data(self, x: Any) -> None:
        self._check_length(x)
        super().check_data(x)


class Dirichlet(MultivariateDistribution):
    """The Dirichlet distribution on vectors of proportions that sum to 1, with mean alpha / sum(alpha).

    Examples
    --------
    >>> Dirichlet([1, 1, 2]).mean()
    array([0.25, 0.25, 0.5 ])
    """

    simplex = True
    support = (0.0, 1.0)
    parameter_ndim: ClassVar[dict[str, int]] = {"alpha": 1}
    alpha: Any

    def __init__(self, alpha: Any) -> None:
        self._store_parameters(alpha=(alpha, POSITIVE))
        require_vector(self.alpha, "Dirichlet: alpha")

    @property
    def event_shape(self) -> Shape:
        return self.alpha.shape[-1:]

    def logpdf(self, x: Any) -> Any:
        self._check_length(x)
        alpha, log_x = clamp_shape(self.alpha), log(x)
        alpha_sum = np.sum(alpha, axis=-1)
        limit = SADDLE_POINT_THRESHOLD if is_symbolic(alpha, x) else STIRLING_THRESHOLD
        # An unknown alpha can be huge and still fit only if the points are unknown too, or nearly equal.
        is_dispersed = type(alpha) is Node and type(x) is not Node and x.size > x.shape[-1]
        is_dispersed = is_dispersed and np.ptp(x.reshape(-1, x.shape[-1]), axis=0).max() > 1e-3
        if get_range(alpha)[1] < limit or is_dispersed or (type(x) is Node and x.depends_on_given):
            constant = log_gamma(alpha_sum) - np.sum(log_gamma(alpha), axis=-1)
            if is_symbolic(alpha) and alpha.size < np.size(x):  # Column by column, the sum over rows folds.
                value = sum(
                    map(multiply_zero_absorbing, split_columns(alpha - 1.0), map(np.copy, split_columns(log_x))),
                    constant,
                )
            else:
                value = np.sum(multiply_zero_absorbing(alpha - 1.0, log_x), axis=-1) + constant
        else:
            # Independent gamma variables, given their sum.
            scale, log_alpha_sum = np.expand_dims(alpha_sum, -1), log(alpha_sum)
            parts = compute_log_gamma_density(alpha, scale * x, np.expand_dims(log_alpha_sum, -1) + log_x)
            constant = (alpha.shape[-1] - 1.0) * log_alpha_sum - compute_log_gamma_density(
                alpha_sum, alpha_sum, log_alpha_sum
            )
            value = np.sum(parts, axis=-1) + constant
        negative = is_outside(x, 0.0, INF)
        negative = negative if negative is False else np.any(negative, axis=-1)
        return select(logical_or(negative, abs(np.sum(x, axis=-1) - 1.0) > SUM_TOLERANCE), -INF, value)

    def check_data(self, x: Any) -> None:
        super().check_data(x)
        require_unit_sum(x, "each row of data under a Dirichlet")

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        alpha, shape = clamp_shape(self.alpha), shape + self.event_shape
        if get_range(alpha)[0] >= 1.0:
            parts = noise.gamma(alpha, shape)
            return parts / np.sum(parts, axis=-1, keepdims=True)
        logs = draw_log_gamma(noise, alpha, shape)
        logs = logs - np.max(logs, axis=-1, keepdims=True)
        return np.exp(logs - np.log(np.sum(np.exp(logs), axis=-1, keepdims=True)))

    def mean(self) -> Any:
        alpha = clamp_shape(self.alpha)
        return alpha / np.sum(alpha, axis=-1, keepdims=True)

    def std(self) -> Any:
        mean = self.mean()
        return np.sqrt(mean * (1.0 - mean) / (np.sum(self.alpha, axis=-1, keepdims=True) + 1.0))


class MultivariateNormal(MultivariateDistribution):
    """The Normal distribution of vectors. `cov` is one constant, positive definite matrix.

    Examples
    --------
    >>> MultivariateNormal([0, 0], [[4, 1], [1, 9]]).std()
    array([2., 3.])
    """

    support = (-INF, INF)
    parameter_ndim: ClassVar[dict[str, int]] = {"mu": 1, "cov": 2}
    _parameter_names: ClassVar[dict[str, str]] = {"mu": "mean"}
    mu: Any
    cov: Any

    def __init__(self, mean: Any, cov: Any) -> None:
        self._store_parameters(mu=(mean, REAL), cov=(cov, REAL))
        cov, shape = self.cov, get_shape(self.cov)
        if type(cov) is Node:
            raise ModelError(
                "MultivariateNormal: cov must be constant. For an unknown one, write each coordinate as a "
                "Normal given those before it"
            )
        if len(shape) != 2 or shape[0] != shape[1] or not cov.size:
            raise ModelError(f"MultivariateNormal: cov must be one square matrix, but has shape {shape}")
        if not get_shape(self.mu):
            self.mu = broadcast_to(self.mu, shape[:1])
        if self.mu.shape[-1] != shape[0]:
            raise ModelError(f"MultivariateNormal: mean has shape {self.mu.shape}, but cov has shape {shape}")
        sd = np.sqrt(abs(np.diag(cov)))
        message = "MultivariateNormal: cov must be symmetric, but holds {}{at} and {} opposite"
        raise_if_any(abs(cov - cov.T) > 1e-6 * np.outer(sd, sd), message, cov, cov.T)
        try:
            np.linalg.cholesky(cov)
        except np.linalg.LinAlgError:
            raise ModelError(
                f"MultivariateNormal: cov must be positive definite, but its least eigenvalue is "
                f"{np.linalg.eigvalsh(cov)[0]:.3g}; drop a redundant coordinate or add to the diagonal"
            ) from None

    @property
    def event_shape(self) -> Shape:
        return self.cov.shape[-1:]

    def logpdf(self, x: Any) -> Any:
        self._check_length(x)
        root = np.linalg.cholesky(self.cov)
        whiten = np.tril(np.linalg.inv(root)).T
        constant = float(np.log(np.diag(root)).sum()) + len(root) * LOG_ROOT_2PI
        if type(x) is not Node and type(self.mu) is Node and self.mu.ndim == 1 and x.ndim > 1 and x.size:
            # Rows and mean are whitened apart, about one row, so that each column folds as a Normal does.
            origin = np.nan_to_num(x.reshape(-1, len(root))[0], posinf=0.0, neginf=0.0)
            pairs = zip(split_columns((x - origin) @ whiten), split_columns((self.mu - origin) @ whiten), strict=True)
            value = sum((-0.5 * np.square(data - mean) for data, mean in pairs), -constant)
        else:
            value = -0.5 * np.sum(np.square(_multiply_matrix(x - self.mu, whiten)), axis=-1) - constant
        return value if type(x) is Node else select(np.isinf(x).any(axis=-1), -INF, value)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return self.mu + _multiply_matrix(noise.normal(shape + self.event_shape), np.linalg.cholesky(self.cov).T)

    def mean(self) -> Any:
        return self.mu + 0.0

    def std(self) -> Any:
        return np.sqrt(np.diag(self.cov)) + propagate_nan(self.mu)


def _multiply_matrix(rows: Any, matrix: np.ndarray) -> Any:
    """rows @ matrix. On nodes, the program grows with the shorter of the two sides."""
    if type(rows) is Node and rows.size > len(matrix) ** 2:
        return sum(column[..., None] * row for column, row in zip(split_columns(rows), matrix, strict=True))
    return (rows.reshape(-1, len(matrix)) @ matrix).reshape(rows.shape) if rows.ndim > 2 else rows @ matrix
