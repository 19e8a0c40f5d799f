"""Adapters from SciPy's distributions to `Distribution`."""

import pickle
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, Shape, as_value
from ..graph.conversion import contains_node
from ..parallel.serialization import serialize
from ..random_streams import create_generator
from . import sampling, scipy_sampling
from .base import Distribution, format_value
from .callbacks import call_numerically, get_symbolic_parameters
from .expressions import INF
from .methods import derived
from .multivariate import Dirichlet, MultivariateNormal
from .poisson_binomial import PoissonBinomial


def as_distribution(obj: Any) -> Distribution:
    """A `Distribution` unchanged, or a SciPy distribution wrapped as one.

    Examples
    --------
    >>> from scipy import stats
    >>> print(as_distribution(stats.norm(3, 2)).ppf(0.5))
    3.0
    """
    if isinstance(obj, Distribution):
        return obj
    if isinstance(obj, type):
        raise ModelError(f"{obj.__name__} is a family; call it with its parameters: {obj.__name__}(...)")
    base_names = _get_scipy_base_names(obj)
    if "rv_frozen" in base_names:
        if contains_node([*obj.args, *obj.kwds.values()]):
            raise ModelError(f"SciPy's {obj.dist.name} cannot take unknowns; use a Steelyard family, or write one")
        family_names = _get_scipy_base_names(obj.dist)
        if "poisson_binom_gen" in family_names:
            return PoissonBinomial(*obj.args, **obj.kwds)
        if "vonmises_gen" in family_names and obj.dist.b == INF:
            return VonMises(obj.args, obj.kwds)
        return Frozen(obj.dist, obj.args, obj.kwds)
    if base_names & {"rv_histogram", "rv_sample"}:
        return Frozen(obj, (), {})
    if "rv_generic" in base_names:
        raise ModelError(f"SciPy's {obj.name} is a family; call it with its parameters: {obj.name}(...)")
    if "_ProbabilityDistribution" in base_names:
        return ScipyRandomVariable(obj)
    if "multivariate_normal_frozen" in base_names:
        return MultivariateNormal(obj.mean, obj.cov)
    if "dirichlet_frozen" in base_names:
        return Dirichlet(obj.alpha)
    raise ModelError(
        f"a distribution is needed, such as sy.Normal(0, 1), a subclass of sy.Distribution or a univariate "
        f"SciPy distribution, but this is of type {type(obj).__name__}"
    )


def is_distribution_type(kind: type) -> bool:
    """Whether instances of the class are meant as distributions, so that `as_distribution` should be given them."""
    return issubclass(kind, Distribution) or any(
        str(base.__module__).startswith("scipy.stats") for base in kind.__mro__
    )


def _get_scipy_base_names(obj: Any) -> set[str]:
    """The names of SciPy's classes that an object belongs to, found without importing them."""
    return {kind.__name__ for kind in type(obj).__mro__ if str(kind.__module__).startswith("scipy.")}


def _create_forwarding_method(name: str) -> Any:
    def method(self: "ScipyDistribution", *args: Any) -> Any:
        return call_numerically(partial(type(self)._call_scipy, name=name), self, *args)

    method.__name__ = name
    return method


class ScipyDistribution(Distribution):
    """A distribution whose methods take only arrays. On nodes they are called back."""

    logpdf, cdf, sf, logcdf, logsf = map(_create_forwarding_method, ("logpdf", "cdf", "sf", "logcdf", "logsf"))
    mean, std = map(_create_forwarding_method, ("mean", "std"))

    def _call_scipy(self, *args: Any, name: str) -> Any:
        raise NotImplementedError

    def _compute_quantile(self, q: Any, name: str) -> Any:
        # At 0 and 1 SciPy's quantiles may be a step outside the support, or wherever a search stopped.
        first, last = (_get_support_bound(self, index) for index in ((0, 1) if name == "ppf" else (1, 0)))
        return np.where(q == 0.0, first, np.where(q == 1.0, last, self._call_scipy(q, name=name)))

    def ppf(self, q: Any) -> Any:
        return call_numerically(partial(ScipyDistribution._compute_quantile, name="ppf"), self, q)

    def isf(self, q: Any) -> Any:
        return call_numerically(partial(ScipyDistribution._compute_quantile, name="isf"), self, q)

    def _check_parameters(self) -> None:
        if np.isnan(_get_support_bound(self, 0)).any():
            raise ModelError(f"the parameters of {self!r} are invalid; see SciPy's page on the family")

    @derived
    def support(self) -> tuple[Any, Any]:
        if get_symbolic_parameters(self):
            lower, upper = (call_numerically(partial(_get_support_bound, index=index), self) for index in (0, 1))
            return lower, upper
        return as_value(_get_support_bound(self, 0)), as_value(_get_support_bound(self, 1))


def _get_support_bound(dist: ScipyDistribution, index: int) -> Any:
    return dist._call_scipy(name="support")[index]


class Frozen(ScipyDistribution):
    """A family of `scipy.stats`, with its parameters."""

    def __init__(self, family: Any, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.family = family
        self.args = tuple(as_value(value, f"a parameter of {family.name}") for value in args)
        self.named = {name: as_value(value, f"{family.name}: {name}") for name, value in named.items()}
        self._check_parameters()
        # A table of values, or a shift by `loc`, can put the mass on non-integer values.
        self.discrete = hasattr(family, "logpmf")
        if self.discrete:
            values = np.append(getattr(family, "xk", 0.0), self._call_scipy(0.5, name="ppf"))
            self._is_integer_valued = bool(np.all(np.floor(values) == values))

    def _call_scipy(self, *args: Any, name: str) -> Any:
        if name == "logpdf" and self.discrete:
            name = "logpmf"
        elif name in ("cdf", "sf", "logcdf", "logsf") and self.discrete and self._is_integer_valued:
            args = (np.floor(args[0]),)  # Some of SciPy's families interpolate between integers.
        elif name in ("ppf", "isf") and not self.discrete and not scipy_sampling.overrides_hook(self.family, "_ppf"):
            return scipy_sampling.solve_quantiles(self.family, self._bind_parameters(), args[0], name == "isf")
        return getattr(self.family, name)(*args, *self.args, **self.named)

    @property
    def _atoms(self) -> Any:
        if not hasattr(self.family, "pk") or self.batch_shape:
            return None
        return np.unique(self.ppf(np.cumsum(self.family.pk) - 0.5 * self.family.pk))

    def _get_impossible_mask(self, x: Any) -> Any:
        if self._is_integer_valued or get_symbolic_parameters(self):
            return super()._get_impossible_mask(x)
        return ~(self.logpdf(x) > -INF)

    def _bind_parameters(self) -> list[Any]:
        # SciPy's discrete samplers reject a count that is stored as a float.
        dist = self.map_parameters(lambda p, _: _as_integer(p)) if self.discrete else self
        return scipy_sampling.bind_parameters(self.family, dist.args, dist.named)

    def _has_only_sampler(self) -> bool:
        """Whether SciPy has a sampler for the family but no quantile formula."""
        overrides = partial(scipy_sampling.overrides_hook, self.family)
        return overrides("_rvs") and not overrides("_ppf")

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        if not self._has_only_sampler() or get_symbolic_parameters(self):
            return super().draw(noise, shape)
        callback = partial(scipy_sampling.draw_particles, self.family, self._bind_parameters(), shape)
        return Node("apply", (noise.uniform((2,)),), shape, callback)

    def sample(self, size: Any = None, rng: Any = None) -> Any:
        if not self._is_integer_valued:  # SciPy's own draws would be truncated to integers.
            return super().sample(size, rng)
        shape, rng = sampling.get_sample_shape(self, size), create_generator(rng, sampling.SAMPLE_PURPOSE)
        parameters = self._bind_parameters()
        if self._has_only_sampler():  # The `rvs` of vonmises would wrap them out of the support.
            draws = scipy_sampling.draw_variates(self.family, parameters, shape, rng)
        else:
            draws = self.family.rvs(*parameters[: -1 if self.discrete else None], size=shape, random_state=rng)
        draws = np.asarray(draws, np.int64 if self.discrete else float)
        return draws if draws.ndim else draws.item()

    def __repr__(self) -> str:
        parts = [
            *map(format_value, self.args),
            *(f"{name}={format_value(value)}" for name, value in self.named.items()),
        ]
        return f"{self.family.name}({', '.join(parts)})"


class VonMises(Frozen):
    """`scipy.stats.vonmises`, whose support is the period centred on `loc`. Data may be angles of any period."""

    def __init__(self, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        from scipy import stats

        super().__init__(stats.vonmises_line, args, named)

    def _call_scipy(self, *args: Any, name: str) -> Any:
        if name != "logpdf":
            return super()._call_scipy(*args, name=name)
        from scipy import stats

        return stats.vonmises.logpdf(*args, *self.args, **self.named)

    def _get_impossible_mask(self, x: Any) -> Any:
        return ~np.isfinite(x)

    def _restrict_to_support(self) -> Distribution:
        return Frozen(self.family, self.args, self.named)

    def __repr__(self) -> str:
        return super().__repr__().replace("vonmises_line", "vonmises")


def _as_integer(value: Any) -> Any:
    return np.asarray(value, np.int64) if np.all((np.floor(value) == value) & (abs(value) < 2**62)) else value


class ScipyRandomVariable(ScipyDistribution):
    """A random variable of SciPy's newer kind, such as `scipy.stats.Normal(mu=1, sigma=2)`."""

    _NAMES: ClassVar[dict[str, str]] = {
        "sf": "ccdf",
        "logsf": "logccdf",
        "ppf": "icdf",
        "isf": "iccdf",
        "std": "standard_deviation",
    }

    def __init__(self, variable: Any) -> None:
        self._variable = variable
        self.discrete = "DiscreteDistribution" in _get_scipy_base_names(variable)
        self._check_parameters()

    def _call_scipy(self, *args: Any, name: str) -> Any:
        name = "logpmf" if name == "logpdf" and self.discrete else self._NAMES.get(name, name)
        if self.discrete and "cdf" in name and not name.startswith("i"):
            args = (np.floor(args[0]),)
        return getattr(self._variable, name)(*args)

    @derived
    def batch_shape(self) -> Shape:
        return np.shape(self.support[0])

    def __repr__(self) -> str:
        return str(self._variable)

    def __reduce__(self) -> tuple[Any, ...]:
        # With the default reducer, a copy of scipy.stats.Normal(mu=1, sigma=2) becomes a StandardNormal.
        return _restore_variable, (serialize(self._variable),)


def _restore_variable(data: bytes) -> ScipyRandomVariable:
    return ScipyRandomVariable(pickle.loads(data))
