"""Partial derivatives of NumPy's and SciPy's ufuncs, as NumPy expressions.

A rule takes the ufunc's result `r` and then its arguments, each a node, a float or an array.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from .. import _core

Rule = Callable[..., Any]
RuleTable = dict[np.ufunc, tuple[Rule | None, ...]]

_LOG_2, _LOG_10 = math.log(2.0), math.log(10.0)
_ROOT_PI, _LOG_ROOT_2PI = math.sqrt(math.pi), 0.5 * math.log(2.0 * math.pi)
_RADIANS_PER_DEGREE = math.pi / 180.0

# For SciPy's ufuncs that truncate arguments to integers, the number of such leading arguments.
_INTEGER_ARGUMENT_COUNTS = {
    **dict.fromkeys(("bdtr", "bdtrc", "bdtri", "nbdtr", "nbdtrc", "nbdtri", "obl_cv", "pro_cv"), 2),
    **dict.fromkeys(("pdtr", "pdtrc", "pdtri", "expn", "kn", "yn", "lpmv", "smirnov", "smirnovi"), 1),
    **dict.fromkeys(("mathieu_a", "mathieu_b", "round", "gammasgn"), 1),
}
# The truncation and rounding errors of a fourth-order difference balance near this relative step.
_RELATIVE_STEP = 2.0**-11


def get_ufunc_partial(ufunc: np.ufunc, index: int) -> Rule | None:
    """The partial derivative of `ufunc` in argument `index`, or None if it has none.

    The returned function takes ``(result, *args)``. It gives the float 0.0 if the derivative is identically zero.
    """
    rules = _NUMPY_RULES.get(ufunc) or _build_special_rules().get(ufunc)
    rule = rules[index] if rules else None
    return None if rule is None else partial(_apply_rule, rule)


@np.errstate(all="ignore")
def _apply_rule(rule: Rule, *values: Any) -> Any:
    # A Python float raises on division by zero.
    derivative = rule(*(np.float64(value) if type(value) is float else value for value in values))
    return float(derivative) if isinstance(derivative, np.generic | np.ndarray) and not derivative.ndim else derivative


def _create_constant_rule(value: float) -> Rule:
    return lambda *_: value


def _negate_rule(rule: Rule) -> Rule:
    return lambda *values: -rule(*values)


_ZERO, _ONE = _create_constant_rule(0.0), _create_constant_rule(1.0)


def _compute_sign(x: Any) -> Any:
    return np.where(x < 0.0, -1.0, np.where(x > 0.0, 1.0, 0.0))


def _differentiate_power_in_base(r: Any, x: Any, y: Any) -> Any:
    return y * np.power(x, y - (y != 0.0) * 1.0)


def _differentiate_power_in_exponent(r: Any, x: Any, y: Any) -> Any:
    return r * np.log(np.where(x == 0.0, 1.0, x))


def _divide_by_square_norm(numerator: Any, x: Any, y: Any) -> Any:
    """numerator / (x**2 + y**2), without overflow, and 0 if x or y is infinite."""
    norm = np.hypot(x, y)
    return np.where(norm == np.inf, 0.0, numerator / norm / norm)


def _create_selection_rules(selects_first: Rule) -> tuple[Rule, Rule]:
    return lambda *values: np.where(selects_first(*values), 1.0, 0.0), lambda *values: np.where(
        selects_first(*values), 0.0, 1.0
    )


_NUMPY_RULES: RuleTable = {
    np.add: (_ONE, _ONE),
    np.subtract: (_ONE, _create_constant_rule(-1.0)),
    np.multiply: (lambda r, x, y: y, lambda r, x, y: x),
    np.divide: (lambda r, x, y: 1.0 / y, lambda r, x, y: -r / y),
    np.negative: (_create_constant_rule(-1.0),),
    **dict.fromkeys((np.positive, np.conjugate), (_ONE,)),
    **dict.fromkeys((np.absolute, np.fabs), (lambda r, x: _compute_sign(x),)),
    **dict.fromkeys((np.floor, np.ceil, np.rint, np.trunc, np.sign, np.spacing), (_ZERO,)),
    **dict.fromkeys((np.minimum, np.maximum, np.fmin, np.fmax), _create_selection_rules(lambda r, x, y: r == x)),
    **dict.fromkeys((np.remainder, np.fmod), (_ONE, lambda r, x, y: np.rint((r - x) / y))),
    np.floor_divide: (_ZERO, _ZERO),
    np.heaviside: (_ZERO, lambda r, x, y: np.where(x == 0.0, 1.0, 0.0)),
    np.copysign: (lambda r, x, y: np.where(r == x, 1.0, -1.0), _ZERO),
    np.nextafter: (_ONE, _ZERO),
    np.reciprocal: (lambda r, x: -np.square(r),),
    np.square: (lambda r, x: 2.0 * x,),
    np.sqrt: (lambda r, x: 0.5 / r,),
    np.cbrt: (lambda r, x: (1 / 3) / np.square(r),),
    **dict.fromkeys((np.power, np.float_power), (_differentiate_power_in_base, _differentiate_power_in_exponent)),
    np.hypot: (lambda r, x, y: np.where(r == 0.0, 0.0, x / r), lambda r, x, y: np.where(r == 0.0, 0.0, y / r)),
    np.exp: (lambda r, x: r,),
    np.exp2: (lambda r, x: _LOG_2 * r,),
    np.expm1: (lambda r, x: np.exp(x),),
    np.log: (lambda r, x: 1.0 / x,),
    np.log2: (lambda r, x: (1.0 / _LOG_2) / x,),
    np.log10: (lambda r, x: (1.0 / _LOG_10) / x,),
    np.log1p: (lambda r, x: 1.0 / (1.0 + x),),
    np.logaddexp: (lambda r, x, y: 1.0 / (1.0 + np.exp(y - x)), lambda r, x, y: 1.0 / (1.0 + np.exp(x - y))),
    np.logaddexp2: (lambda r, x, y: 1.0 / (1.0 + np.exp2(y - x)), lambda r, x, y: 1.0 / (1.0 + np.exp2(x - y))),
    **dict.fromkeys((np.deg2rad, np.radians), (_create_constant_rule(_RADIANS_PER_DEGREE),)),
    **dict.fromkeys((np.rad2deg, np.degrees), (_create_constant_rule(1.0 / _RADIANS_PER_DEGREE),)),
    np.sin: (lambda r, x: np.cos(x),),
    np.cos: (lambda r, x: -np.sin(x),),
    np.tan: (lambda r, x: 1.0 + np.square(r),),
    np.arcsin: (lambda r, x: 1.0 / np.sqrt((1.0 - x) * (1.0 + x)),),
    np.arccos: (lambda r, x: -1.0 / np.sqrt((1.0 - x) * (1.0 + x)),),
    np.arctan: (lambda r, x: 1.0 / (1.0 + np.square(x)),),
    np.arctan2: (lambda r, y, x: _divide_by_square_norm(x, x, y), lambda r, y, x: _divide_by_square_norm(-y, x, y)),
    np.sinh: (lambda r, x: np.cosh(x),),
    np.cosh: (lambda r, x: np.sinh(x),),
    np.tanh: (lambda r, x: np.exp(-2.0 * abs(x)) * np.square(1.0 + abs(r)),),
    np.arcsinh: (lambda r, x: 1.0 / np.hypot(1.0, x),),
    np.arccosh: (lambda r, x: 1.0 / (np.sqrt(x - 1.0) * np.sqrt(x + 1.0)),),
    np.arctanh: (lambda r, x: 1.0 / ((1.0 - x) * (1.0 + x)),),
}


def _evaluate_polynomial(x: Any, *coefficients: float) -> Any:
    """The polynomial with these coefficients, from the constant term upwards."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _differentiate_log_ndtr(r: Any, x: Any) -> Any:
    """φ(x) / Φ(x). Far below 0 the two exponents cancel, and the asymptotic series is used."""
    series = -x * _evaluate_polynomial(1.0 / np.square(x), 1.0, 1.0, -2.0, 10.0, -74.0)
    return np.where(x < -40.0, series, np.exp(-0.5 * np.square(x) - _LOG_ROOT_2PI - r))


def _differentiate_erfcx(r: Any, x: Any) -> Any:
    series = _evaluate_polynomial(0.5 / np.square(x), 0.0, 1.0, -3.0, 15.0, -105.0, 945.0, -10395.0)
    return np.where(x > 30.0, (-2.0 / _ROOT_PI) * series, 2.0 * x * r - 2.0 / _ROOT_PI)


def _differentiate_dawsn(r: Any, x: Any) -> Any:
    series = _evaluate_polynomial(0.5 / np.square(x), 0.0, 1.0, 3.0, 15.0, 105.0, 945.0, 10395.0)
    return np.where(abs(x) > 30.0, -series, 1.0 - 2.0 * x * r)


def _differentiate_exprel(r: Any, x: Any) -> Any:
    series = _evaluate_polynomial(x, 1 / 2, 1 / 3, 1 / 8, 1 / 30, 1 / 144, 1 / 840)
    return np.where(abs(x) < 0.01, series, (np.exp(x) - r) / x)


def _differentiate_scaled_bessel(order: int, r: Any, x: Any, direct: Any) -> Any:
    """The derivative of i0e or i1e: `direct`, or the asymptotic series where the terms of `direct` cancel."""
    coefficients = (-1 / 2, 3 / 8, 3 / 8, 63 / 128) if order else (-1 / 2, -1 / 8, -1 / 8, -25 / 128)
    return np.where(abs(x) > 2000.0, r / x * _evaluate_polynomial(1.0 / abs(x), *coefficients), direct)


def _divide_bessel(value: Any, x: Any) -> Any:
    """A Bessel function of order 1 divided by x."""
    return np.where(abs(x) < 1e-100, 0.5, value / x)


def _create_inverse_rules(cdf_rules: tuple[Any, ...]) -> tuple[Rule, ...]:
    """The rules of the inverse of a function in its last argument, by implicit differentiation."""
    *parameter_rules, density = cdf_rules

    def differentiate(rule: Rule | None, r: Any, *args: Any) -> Any:
        values = args[-1], *args[:-1], r
        if rule is None:
            return 1.0 / density(*values)
        numerator = rule(*values)
        return np.where(numerator == 0.0, 0.0, -numerator / density(*values))

    return tuple(partial(differentiate, rule) for rule in (*parameter_rules, None))


def _differentiate_numerically(ufunc: np.ufunc, index: int, r: Any, *args: Any) -> Any:
    """A fourth-order central difference, with a step that suits functions on the scale of either 1 or |x|."""
    x = args[index]

    def compute_difference(step: Any) -> Any:
        values = [ufunc(*args[:index], x + k * step, *args[index + 1 :]) for k in (-2.0, -1.0, 1.0, 2.0)]
        return (8.0 * (values[2] - values[1]) - (values[3] - values[0])) / (12.0 * step)

    fine_step = _RELATIVE_STEP * np.maximum(np.minimum(abs(x), 1.0), 2.0**-24 * abs(x))
    fine, coarse = compute_difference(fine_step), compute_difference(_RELATIVE_STEP * np.maximum(abs(x), 1.0))
    # The coarse step has less rounding error. It is used unless it differs by more than the fine step's.
    derivative = np.where((x == 0.0) | (abs(coarse - fine) * fine_step <= 1e-14 * abs(r)), coarse, fine)
    # NaN means that both steps crossed a bound of the domain.
    return np.where(derivative == derivative, derivative, compute_difference(2.0**-16 * fine_step))


@cache
def _build_special_rules() -> RuleTable:
    """The rules for `scipy.special`, which is slow to import, and so is not imported with this module."""
    from scipy import special as sp

    core = _core.special
    digamma, digamma_difference = core.digamma, core.digamma_difference
    rules: RuleTable = {}
    for ufunc in vars(sp).values():
        if isinstance(ufunc, np.ufunc) and ufunc.nout == 1:
            rules[ufunc] = tuple(partial(_differentiate_numerically, ufunc, index) for index in range(ufunc.nin))
    for name, count in _INTEGER_ARGUMENT_COUNTS.items():
        rules[getattr(sp, name)] = (_ZERO,) * count + rules[getattr(sp, name)][count:]
    for name in ("cbrt", "exp2", "expm1", "log1p"):
        rules[getattr(sp, name)] = _NUMPY_RULES[getattr(np, name)]

    for logit, partials in (
        (core.gammainc_logit, (core.gammainc_logit_da, core.gammainc_logit_dx)),
        (core.betainc_logit, (core.betainc_logit_da, core.betainc_logit_db, core.betainc_logit_dt)),
        (core.stdtr_logit, (core.stdtr_logit_ddf, core.stdtr_logit_dt)),
    ):
        rules[logit] = tuple(partial(lambda ufunc, r, *args: ufunc(*args, r), each) for each in partials)
    rules[core.betainc_logit_inverse] = _create_inverse_rules(rules[core.betainc_logit])

    def differentiate_cdf(logit: np.ufunc, logit_partial: np.ufunc, *args: Any) -> Any:
        log_odds = logit(*args)
        return sp.expit(log_odds) * sp.expit(-log_odds) * logit_partial(*args, log_odds)

    gamma_rules = (
        lambda r, a, x: differentiate_cdf(core.gammainc_logit, core.gammainc_logit_da, a, x),
        lambda r, a, x: core.gamma_density(a, x),
    )
    beta_rules = (
        lambda r, a, b, x: differentiate_cdf(core.betainc_logit, core.betainc_logit_da, a, b, sp.logit(x)),
        lambda r, a, b, x: differentiate_cdf(core.betainc_logit, core.betainc_logit_db, a, b, sp.logit(x)),
        lambda r, a, b, x: core.beta_density(a, b, x),
    )
    student_rules = (
        lambda r, df, t: differentiate_cdf(core.stdtr_logit, core.stdtr_logit_ddf, df, t),
        lambda r, df, t: core.student_density(df, t),
    )
    erf_rules = (lambda r, x: (2.0 / _ROOT_PI) * np.exp(-np.square(x)),)
    invertible_functions: list[tuple[np.ufunc, np.ufunc, tuple[Rule, ...]]] = [
        (sp.gammainc, sp.gammaincinv, gamma_rules),
        (sp.gammaincc, sp.gammainccinv, tuple(map(_negate_rule, gamma_rules))),
        (sp.betainc, sp.betaincinv, beta_rules),
        (sp.betaincc, sp.betainccinv, tuple(map(_negate_rule, beta_rules))),
        (sp.stdtr, sp.stdtrit, student_rules),
        (sp.erf, sp.erfinv, erf_rules),
        (sp.erfc, sp.erfcinv, tuple(map(_negate_rule, erf_rules))),
        (sp.ndtr, sp.ndtri, (lambda r, x: np.exp(-0.5 * np.square(x) - _LOG_ROOT_2PI),)),
        (sp.log_ndtr, sp.ndtri_exp, (_differentiate_log_ndtr,)),
    ]
    for function, inverse, function_rules in invertible_functions:
        rules[function], rules[inverse] = function_rules, _create_inverse_rules(function_rules)

    return rules | {
        **dict.fromkeys((sp.gammaln, sp.loggamma), (lambda r, x: digamma(x),)),
        **dict.fromkeys((sp.digamma, digamma), (lambda r, x: core.trigamma(x),)),
        sp.gamma: (lambda r, x: r * digamma(x),),
        sp.betaln: (lambda r, a, b: -digamma_difference(a, b), lambda r, a, b: -digamma_difference(b, a)),
        sp.beta: (lambda r, a, b: -r * digamma_difference(a, b), lambda r, a, b: -r * digamma_difference(b, a)),
        sp.poch: (lambda r, a, m: r * digamma_difference(a, m), lambda r, a, m: r * digamma(a + m)),
        sp.pdtr: (_ZERO, lambda r, k, rate: -core.gamma_density(np.floor(k) + 1.0, rate)),
        sp.pdtrc: (_ZERO, lambda r, k, rate: core.gamma_density(np.floor(k) + 1.0, rate)),
        sp.expit: (lambda r, x: r * sp.expit(-x),),
        sp.log_expit: (lambda r, x: sp.expit(-x),),
        sp.logit: (lambda r, p: 1.0 / (p * (1.0 - p)),),
        sp.xlogy: (lambda r, x, y: np.log(y), lambda r, x, y: np.where(x == 0.0, 0.0, x / y)),
        sp.xlog1py: (lambda r, x, y: np.log1p(y), lambda r, x, y: np.where(x == 0.0, 0.0, x / (1.0 + y))),
        sp.entr: (lambda r, x: -1.0 - np.log(x),),
        sp.rel_entr: (lambda r, x, y: np.log(x / y) + 1.0, lambda r, x, y: -x / y),
        sp.kl_div: (lambda r, x, y: np.log(x / y), lambda r, x, y: 1.0 - x / y),
        sp.huber: (lambda r, delta, x: np.maximum(abs(x) - delta, 0.0), lambda r, delta, x: np.clip(x, -delta, delta)),
        sp.exp10: (lambda r, x: _LOG_10 * r,),
        sp.exprel: (_differentiate_exprel,),
        sp.exp1: (lambda r, x: -np.exp(-x) / x,),
        sp.expi: (lambda r, x: np.exp(x) / x,),
        sp.erfcx: (_differentiate_erfcx,),
        sp.erfi: (lambda r, x: (2.0 / _ROOT_PI) * np.exp(np.square(x)),),
        sp.dawsn: (_differentiate_dawsn,),
        sp.owens_t: (
            lambda r, h, a: (-0.5 * np.exp(-0.5 * np.square(h) - _LOG_ROOT_2PI)) * sp.erf(math.sqrt(0.5) * a * h),
            lambda r, h, a: np.exp(-0.5 * (np.square(h) + np.square(a * h))) / (2.0 * math.pi * (1.0 + np.square(a))),
        ),
        sp.i0: (lambda r, x: sp.i1(x),),
        sp.i1: (lambda r, x: sp.i0(x) - _divide_bessel(r, x),),
        sp.i0e: (lambda r, x: _differentiate_scaled_bessel(0, r, x, sp.i1e(x) - _compute_sign(x) * r),),
        sp.i1e: (lambda r, x: _differentiate_scaled_bessel(1, r, x, sp.i0e(x) - _divide_bessel(r, x) - abs(r)),),
        sp.j0: (lambda r, x: -sp.j1(x),),
        sp.j1: (lambda r, x: sp.j0(x) - _divide_bessel(r, x),),
        sp.k0: (lambda r, x: -sp.k1(x),),
        sp.k1: (lambda r, x: -sp.k0(x) - r / x,),
    }
