"""The base class of every family, with the methods that are derived from a family's formulas."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, Shape, as_value, broadcast_to, format_node, get_shape
from . import intervals, inversion, moments, sampling
from .expressions import HUGE, INF, is_outside, log1mexp
from .methods import TAIL_LIMITS, derived, extend_beyond_support, wrap_formula
from .parameters import Domain, check_parameter, format_number, get_attributes, map_attribute, raise_if_any

_FORMULA_NAMES = ("logpdf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf", "log_probability", "mean", "std")


class Distribution:
    """A family of distributions. Its parameters are numbers, arrays or, inside a model, unknowns.

    To add a family, store its parameters as attributes and write `logpdf` as a NumPy expression. Add `cdf`
    to truncate, bin or censor it, and `ppf` to draw from it. The other methods are derived from these.

    Attributes
    ----------
    discrete : bool
        Whether the values are integers.
    proper : bool
        False for an improper prior, whose density has an infinite integral. It needs only `logpdf` and `support`.
    support : tuple
        The lower and the upper bound. If it is declared, the formulas need only hold within it. By
        default it is ``ppf(0)`` and ``ppf(1)``, or else the real line.
    parameter_ndim : dict
        For each parameter that is a vector or a matrix in a single distribution, its number of axes.

    Examples
    --------
    >>> import numpy as np, steelyard as sy
    >>> class Gumbel(sy.Distribution):
    ...     def __init__(self, loc, scale):
    ...         self.loc, self.scale = loc, scale
    ...     def logpdf(self, x):
    ...         z = (x - self.loc) / self.scale
    ...         return -z - np.exp(-z) - np.log(self.scale)
    ...     def ppf(self, q):
    ...         return self.loc - self.scale * np.log(-np.log(q))
    >>> print(f"{Gumbel(0, 1).mean():.6f}")
    0.577216
    """

    discrete: Any = False
    proper: Any = True
    simplex: Any = False
    event_shape: Any = ()
    parameter_ndim: ClassVar[dict[str, int]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in _FORMULA_NAMES:
            method = vars(cls).get(name)
            # A dataclass with slots is created a second time, from methods that are already wrapped.
            if isinstance(method, FunctionType) and method.__code__ is not Distribution.cdf.__code__:
                if not cls._is_builtin() and (name == "logpdf" or name in TAIL_LIMITS):
                    method = extend_beyond_support(method, name)
                setattr(cls, name, wrap_formula(method, name))

    def logpdf(self, x: Any) -> Any:
        """The log density at x, or the log probability for a discrete family; -inf outside the support."""
        raise self._create_missing_method_error("logpdf(self, x)", "used in a model")

    @wrap_formula
    def cdf(self, x: Any) -> Any:
        """P(X <= x)."""
        if self._overrides_method("logcdf"):
            return np.exp(self.logcdf(x))
        if self._overrides_method("logsf"):
            return -np.expm1(self.logsf(x))
        if self._overrides_method("sf"):
            return 1.0 - self.sf(x)
        raise self._create_missing_method_error("cdf(self, x)", "truncated, binned, censored or summarised")

    @wrap_formula
    def sf(self, x: Any) -> Any:
        """P(X > x)."""
        if self._overrides_method("logsf"):
            return np.exp(self.logsf(x))
        return -np.expm1(self.logcdf(x)) if self._overrides_method("logcdf") else 1.0 - self.cdf(x)

    @wrap_formula
    def logcdf(self, x: Any) -> Any:
        """log P(X <= x)."""
        return np.log(self.cdf(x))

    @wrap_formula
    def logsf(self, x: Any) -> Any:
        """log P(X > x)."""
        if self._overrides_method("logcdf") and not self._overrides_method("sf"):
            return log1mexp(self.logcdf(x))
        return np.log(self.sf(x))

    @wrap_formula
    def ppf(self, q: Any) -> Any:
        """The smallest value of the support with ``cdf(x) >= q``; NaN unless 0 <= q <= 1."""
        if self._overrides_method("isf"):
            return self.isf(1.0 - q)
        raise self._create_missing_method_error(
            "ppf(self, q)",
            "drawn from, averaged over or used as a prior" if self.proper else "drawn from or averaged over",
        )

    @wrap_formula
    def isf(self, q: Any) -> Any:
        """The smallest value of the support with ``sf(x) <= q``."""
        return self.ppf(1.0 - q)

    @wrap_formula
    def log_probability(self, lower: Any, upper: Any) -> Any:
        """log P(lower < X <= upper), accurate in both tails and for narrow intervals."""
        return intervals.compute_log_probability(self, lower, upper)

    @wrap_formula
    def mean(self) -> Any:
        """The mean: infinite or NaN where the integral diverges."""
        return moments.compute_moment(self, 1)

    @wrap_formula
    def std(self) -> Any:
        """The standard deviation: infinite or NaN where the integral diverges."""
        return moments.compute_moment(self, 2)

    def sample(self, size: Any = None, rng: Any = None) -> Any:
        """Independent draws.

        Parameters
        ----------
        size : int or tuple of ints, optional
            The shape of the result, to which the parameters broadcast. By default, their own shape.
            A multivariate family adds its last axis.
        rng : optional
            Any argument of `numpy.random.default_rng`.

        Returns
        -------
        number or ndarray
            float64, or int64 for a discrete family.
        """
        return sampling.draw_samples(self, size, rng)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        """A random node of shape ``shape + event_shape``; NaN where the parameters are invalid.

        The node of an improper distribution raises ModelError when it is evaluated.
        """
        if not self.proper:
            return sampling.build_improper_draw(self, noise, shape)
        return broadcast_to(self.ppf(noise.uniform(shape)), shape)

    def draw_initial(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        """A random node within the support, to start a search from: `draw`, unless the distribution is improper."""
        return self.draw(noise, shape) if self.proper else sampling.draw_within_support(self, noise, shape)

    @derived
    def support(self) -> tuple[Any, Any]:
        if self._overrides_method("ppf") or self._overrides_method("isf"):
            return inversion.derive_support(self)
        return -INF, INF

    @derived
    def batch_shape(self) -> Shape:
        """The shape of the array of distributions that the parameters describe."""
        shapes = set()
        for name, value in get_attributes(self).items():
            if type(value) is float or value is None:
                continue
            if type(value) is Node and not value.shape:
                continue
            for part in value if type(value) is tuple and name not in self.parameter_ndim else (value,):
                if isinstance(part, Distribution):
                    shapes.add(part.batch_shape)
                else:
                    record_shape = lambda p, ndim: shapes.add(get_shape(p)[: max(np.ndim(p) - ndim, 0)])  # noqa: E731
                    map_attribute(part, record_shape, self.parameter_ndim.get(name, 0))
        try:
            return np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
        except ValueError:
            raise ModelError(f"the parameters of {self!r} do not broadcast together") from None

    def location_scale(self) -> tuple[Any, Any] | None:
        """The location and scale of X, or of log X for a positive family, if it has them."""
        return None

    def standard(self) -> Distribution:
        """For a family with a `location_scale`, its member with location 0 and scale 1."""
        return type(self)()

    def map_parameters(self, function: Callable[[Any, int], Any]) -> Self:
        """A copy, not validated again, with ``function(p, event_ndim)`` in place of each parameter p."""
        copy = object.__new__(type(self))
        for name, value in get_attributes(self).items():
            if name not in ("event_shape", "batch_shape"):
                value = map_attribute(value, function, self.parameter_ndim.get(name, 0))
            object.__setattr__(copy, name, value)
        return copy

    def check_data(self, x: Any) -> None:
        """Raise ModelError for the first value that no choice of the unknown parameters could produce."""
        invalid_mask = self._get_impossible_mask(x)
        if invalid_mask is not False:
            kind = "whole numbers" if self.discrete and self._is_integer_valued else "values"
            message = (
                f"{type(self).__name__} cannot produce the value {{}}{{at}}: it gives {kind} "
                "from {} to {}. Correct the data or choose another family"
            )
            raise_if_any(invalid_mask, message, x, *self._get_constant_support())

    def __repr__(self) -> str:
        parts = (
            f"{self._parameter_names.get(name, name)}={format_value(value)}"
            for name, value in get_attributes(self).items()
            if value is not None and not name.startswith("_")
        )
        return f"{type(self).__name__}({', '.join(parts)})"

    def _raise_arithmetic_error(self, *_: Any) -> NoReturn:
        raise ModelError(f"{self!r} is a distribution, not a value; in a model, sy.sample(name, dist) gives a value")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _raise_arithmetic_error
    __pow__ = __neg__ = _raise_arithmetic_error

    # The constant bounds that replace symbolic bounds of the support.
    _widest_support: Any = (-INF, INF)
    # False for a discrete distribution whose values are not all integers.
    _is_integer_valued: Any = True
    # The values of a discrete distribution that are not evenly spaced.
    _atoms: Any = None
    # True if a distribution that is not discrete has point masses.
    _has_atoms: Any = False
    # True if the cdf is a cumulative sum, so that one value costs as much as the full table.
    _summed_tails = False
    # The constructor's parameter name for each attribute that is named differently.
    _parameter_names: ClassVar[dict[str, str]] = {}

    def _store_parameters(self, **parameters: tuple[Any, Domain]) -> None:
        """Validate the parameters and store them as attributes."""
        stored, array_count = self.__dict__, 0
        for name, (value, domain) in parameters.items():
            kind = type(value)
            if (
                (kind is int or (kind is float and not domain[2]))
                and domain[0] <= value <= domain[1]
                and abs(value) <= HUGE
            ):
                stored[name] = float(value)
                continue
            if kind is not Node:
                value = check_parameter(
                    value, domain, f"{type(self).__name__}: {self._parameter_names.get(name, name)}"
                )
            stored[name] = value
            array_count += bool(get_shape(value))
        if array_count > 1:
            _ = self.batch_shape

    @classmethod
    def _is_builtin(cls) -> bool:
        return cls.__module__.startswith("steelyard.")

    def _overrides_method(self, name: str) -> bool:
        return getattr(type(self), name) is not getattr(Distribution, name)

    def _create_missing_method_error(self, method: str, purpose: str) -> ModelError:
        if not self.proper and not method.startswith("logpdf"):
            return ModelError(f"{self!r} is improper, so it cannot be {purpose}; use a proper one, such as sy.Uniform")
        return ModelError(f"{type(self).__name__} needs a method {method} to be {purpose}; write one")

    def _get_declared_support(self) -> tuple[Any, ...]:
        """The support, unless it would have to be derived."""
        if self._overrides_method("support") or "support" in getattr(self, "__dict__", ()):
            return tuple(map(as_value, self.support))
        return -INF, INF

    def _get_constant_support(self) -> tuple[Any, ...]:
        """Constant bounds that contain the support at any value of the unknowns."""
        pairs = zip(map(as_value, self.support), self._widest_support, strict=True)
        return tuple(widest_bound if type(bound) is Node else bound for bound, widest_bound in pairs)

    def _get_impossible_mask(self, x: Any) -> Any:
        lower, upper = self._get_constant_support()
        try:
            return is_outside(x, lower, upper, self.discrete and self._is_integer_valued) | (x != x) | (abs(x) > HUGE)
        except ValueError:
            raise ModelError(f"data of shape {get_shape(x)} do not match the parameters of {self!r}") from None

    def _restrict_to_support(self) -> Distribution:
        """The distribution with a log density of -inf outside its support, which a periodic density lacks."""
        return self

    def _get_predecessor(self, x: Any) -> Any:
        """A point b with P(X > b) = P(X >= x)."""
        if not self.discrete:
            return np.nextafter(x, -INF) if self._has_atoms else x
        return np.ceil(x) - 1.0 if self._is_integer_valued else np.nextafter(x, -INF)

    def _invert_log_tail(self, log_level: Any, upper: bool) -> Any:
        """The inverse of logsf if `upper`, else of logcdf."""
        return inversion.invert_log_tail(self, log_level, upper)


class TailDistribution(Distribution):
    """A family whose four distribution functions come from one formula."""

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        raise NotImplementedError

    def cdf(self, x: Any) -> Any:
        return self._compute_tail(x, False, False)

    def sf(self, x: Any) -> Any:
        return self._compute_tail(x, True, False)

    def logcdf(self, x: Any) -> Any:
        return self._compute_tail(x, False, True)

    def logsf(self, x: Any) -> Any:
        return self._compute_tail(x, True, True)

    def ppf(self, q: Any) -> Any:
        return self._compute_quantile(q, False)

    def isf(self, q: Any) -> Any:
        return self._compute_quantile(q, True)

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        return inversion.search_quantile(self, q, upper, False)


class StrictlyPositiveDistribution(TailDistribution):
    """A family whose density is 0 at 0 whatever its parameters, so that 0 is impossible as data."""

    support = (0.0, INF)

    def _get_impossible_mask(self, x: Any) -> Any:
        return super()._get_impossible_mask(x) | (x == 0.0)

    def check_data(self, x: Any) -> None:
        message = (
            f"{type(self).__name__} cannot produce the value {{}}{{at}}: it gives finite values above 0. "
            "Correct the data, or observe values below a detection limit as sy.Censored"
        )
        raise_if_any(self._get_impossible_mask(x), message, x)


def format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}" if float(f"{value:g}") == value else format_number(value)
    if type(value) is Node:
        return format_node(value)
    if type(value) is np.ndarray and value.dtype == float:
        return format_value(value.tolist()) if value.size <= 6 else f"<array {value.shape}>"
    if type(value) in (list, tuple):
        return f"[{', '.join([*map(format_value, value[:6]), *['...'] * (len(value) > 6)])}]"
    return repr(value)
