"""Decorators that convert arguments and handle the support, so that a family's method contains only its formula."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import as_value
from .expressions import INF, NAN, is_outside, is_symbolic, propagate_nan, restrict_support, select

# The value of each distribution function below the support and above it.
TAIL_LIMITS = {"cdf": (0.0, 1.0), "sf": (1.0, 0.0), "logcdf": (-INF, 0.0), "logsf": (0.0, -INF)}


def wrap_formula(method: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
    """Convert a method's arguments to float64, and suppress floating-point warnings at the bounds of the support."""
    name = name or method.__name__
    is_quantile = name in ("ppf", "isf")

    def convert_argument(x: Any) -> Any:
        x = as_value(x, "the argument of a distribution's method")
        if is_quantile:
            x = select(is_outside(x, 0.0, 1.0), NAN, x)
        return np.float64(x) if type(x) is float else x  # A Python float raises on 1 / 0.

    @functools.wraps(method)
    @np.errstate(all="ignore")
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = method(
                self, *map(convert_argument, args), **{key: convert_argument(x) for key, x in kwargs.items()}
            )
        except ValueError as error:
            if type(error) is ValueError and "broadcast" in str(error):
                raise ModelError(f"{self!r}.{name}: {error}") from None
            raise
        return result[()] if type(result) is np.ndarray and not result.ndim else result

    return wrapper


def extend_beyond_support(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Extend a user's logpdf or distribution function from the declared support to the real line."""

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self.event_shape or len(args) + len(kwargs) != 1:
            return method(self, *args, **kwargs)
        (x,) = (*args, *kwargs.values())
        lower, upper = self._get_declared_support()
        is_integer = self.discrete and self._is_integer_valued
        if name == "logpdf":
            value = restrict_support(x, -INF, INF, method(self, x), is_integer)
            if is_symbolic(lower, upper):  # This form folds.
                return np.where((x >= lower) & (x <= upper), value, -INF) + propagate_nan(x)
            return restrict_support(x, lower, upper, value)
        x = np.floor(x) if is_integer else x
        value_below, value_above = TAIL_LIMITS[name]
        return select(x < lower, value_below, select(x >= upper, value_above, method(self, x)))

    return wrapper


class derived:
    """A property that a subclass or an instance may replace by plain assignment."""

    def __init__(self, method: Callable[[Any], Any]) -> None:
        self.method, self.__doc__ = method, method.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self.method(instance)
