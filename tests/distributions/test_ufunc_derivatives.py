"""The partial derivatives of ufuncs, against mpmath."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special as sp

import steelyard as sy
from distributions.families import (
    compute_t_cdf,
    create_unknown,
    differentiate_exactly,
    evaluate_exactly,
    evaluate_rows,
    mp,
)
from steelyard import _core
from steelyard.graph.ufunc_derivatives import get_ufunc_partial

REAL, POSITIVE, UNIT = [-7.3, -0.4, 1e-9, 2.2], [1e-7, 0.3, 2.5, 41.0], [1e-9, 0.3, 0.999]
PAIRS = [(0.3, 2.5), (41.0, 0.7)]


def invert_increasing(function, inverse):
    """The inverse of an mpmath function in its last argument, refined from SciPy's by the secant method."""

    def solve(*args):
        start = mp.mpf(inverse(*map(float, args)))
        previous, current = start * (1 + mp.mpf(1e-14)), start
        residuals = [function(*args[:-1], previous) - args[-1]]
        for _ in range(3):
            residuals.append(function(*args[:-1], current) - args[-1])
            if residuals[-1] == residuals[-2]:
                break
            previous, current = current, current - residuals[-1] * (current - previous) / np.diff(residuals)[-1]
        return current

    return solve


def compute_lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def compute_upper_gamma(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


def compute_lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def compute_upper_beta(a, b, x):
    return mp.betainc(b, a, 0, 1 - x, regularized=True)


def compute_log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


INVERTIBLE = [
    (sp.gammainc, sp.gammaincinv, compute_lower_gamma, [(2.5, 1.0), (0.02, 1e-30), (30.0, 1e-5)]),
    (sp.gammaincc, sp.gammainccinv, compute_upper_gamma, [(2.5, 9.0), (1e-6, 0.5), (3.3, 500.0)]),
    (sp.betainc, sp.betaincinv, compute_lower_beta, [(2.0, 5.0, 0.1), (0.5, 1.0, 1e-40), (40.0, 0.3, 0.9)]),
    (sp.betaincc, sp.betainccinv, compute_upper_beta, [(2.0, 5.0, 0.7), (1e-7, 3.0, 0.01)]),
    (sp.stdtr, sp.stdtrit, lambda df, t: compute_t_cdf(t, df), [(4.5, 1.3), (0.3, -1e20), (30.0, -0.01)]),
    (sp.erf, sp.erfinv, mp.erf, [-0.4, 1e-9, 2.2]),
    (sp.erfc, sp.erfcinv, mp.erfc, [-0.4, 25.0]),
    (sp.ndtr, sp.ndtri, mp.ncdf, [-37.0, 0.4]),
    (sp.log_ndtr, sp.ndtri_exp, compute_log_ndtr, [-1e6, -41.0, -39.0, 0.4, 30.0]),
]
CLOSED_FORMS = [
    (
        _core.special.gammainc_logit,
        lambda a, x: mp.log(compute_lower_gamma(a, x) / compute_upper_gamma(a, x)),
        [(2.5, 1.0), (1e-9, 0.5), (0.05, 3.0), (3.3, 1e12), (300.0, 1e-200), (300.0, 290.0)],
    ),
    (
        _core.special.betainc_logit,
        lambda a, b, t: mp.log(compute_lower_beta(a, b, mp.sigmoid(t)) / compute_lower_beta(b, a, mp.sigmoid(-t))),
        [(2.0, 5.0, 0.1), (1e-9, 3.0, -4.0), (3.0, 0.05, 4.0), (40.0, 0.3, -60.0), (300.0, 400.0, -0.2)],
    ),
    (
        _core.special.stdtr_logit,
        lambda df, t: mp.log(compute_t_cdf(t, df) / compute_t_cdf(-t, df)),
        [(4.5, 1.3), (4.5, -1e-9), (0.01, 3.0), (30.0, 1e200), (1e3, -90.0)],
    ),
    *((ufunc, reference, points) for ufunc, _, reference, points in INVERTIBLE),
    *(
        (inverse, invert_increasing(reference, inverse), [(*p[:-1], ufunc(*p)) for p in map(np.atleast_1d, points)])
        for ufunc, inverse, reference, points in INVERTIBLE
    ),
    *((getattr(np, name), getattr(mp, name), REAL) for name in ("sin", "cos", "tan", "sinh", "cosh", "exp", "expm1")),
    *((getattr(np, name), getattr(mp, name), POSITIVE) for name in ("cbrt", "sqrt", "log", "log1p", "log10")),
    (np.tanh, mp.tanh, [*REAL, 25.0]),
    (np.arcsin, mp.asin, UNIT),
    (np.arccos, mp.acos, UNIT),
    (np.arctan, mp.atan, REAL),
    (np.arcsinh, mp.asinh, [*REAL, 1e200]),
    (np.arccosh, mp.acosh, [1.001, 1e200]),
    (np.arctanh, mp.atanh, UNIT),
    (np.exp2, lambda x: 2**x, REAL),
    (np.log2, lambda x: mp.log(x, 2), POSITIVE),
    (np.degrees, mp.degrees, REAL),
    (np.radians, mp.radians, REAL),
    (np.ceil, mp.ceil, REAL),
    (np.power, mp.power, PAIRS),
    (np.hypot, mp.hypot, [*PAIRS, (-1e200, 3e200)]),
    (np.arctan2, mp.atan2, [*PAIRS, (1e-200, -3e-200)]),
    (np.logaddexp2, lambda x, y: mp.log(2**x + 2**y, 2), PAIRS),
    (np.fmax, max, PAIRS),
    (np.fmin, min, PAIRS),
    (np.remainder, lambda x, y: x - y * mp.floor(x / y), [*PAIRS, (-7.3, 2.0)]),
    (np.fmod, lambda x, y: x - y * int(x / y), [*PAIRS, (-7.3, 2.0)]),
    (np.copysign, lambda x, y: abs(x) * mp.sign(y), [(2.0, -1.0), (-2.0, -1.0)]),
    (sp.gammaln, lambda x: mp.log(abs(mp.gamma(x))), [*POSITIVE, -2.3, 9.99, 10.0, 1e15]),
    (sp.gamma, mp.gamma, [*POSITIVE, -2.3]),
    (sp.digamma, mp.digamma, [*POSITIVE, -2.3, 1e15]),
    (sp.betaln, lambda a, b: mp.log(mp.beta(a, b)), [*PAIRS, (1e12, 0.5), (1e-9, 3.0)]),
    (sp.beta, mp.beta, PAIRS),
    (sp.poch, mp.rf, [*PAIRS, (3.0, -0.5)]),
    (sp.logit, lambda p: mp.log(p / (1 - p)), UNIT),
    (sp.expit, mp.sigmoid, [*REAL, 45.0]),
    (sp.log_expit, lambda x: -mp.log1p(mp.exp(-x)), [*REAL, 45.0]),
    (sp.xlogy, lambda x, y: x * mp.log(y), PAIRS),
    (sp.xlog1py, lambda x, y: x * mp.log1p(y), PAIRS),
    (sp.entr, lambda x: -x * mp.log(x), POSITIVE),
    (sp.rel_entr, lambda x, y: x * mp.log(x / y), PAIRS),
    (sp.kl_div, lambda x, y: x * mp.log(x / y) - x + y, PAIRS),
    (sp.huber, lambda d, x: x * x / 2 if abs(x) < d else d * (abs(x) - d / 2), PAIRS),
    (sp.pdtr, lambda k, rate: compute_upper_gamma(mp.floor(k) + 1, rate), [(3.5, 2.0)]),
    (sp.pdtrc, lambda k, rate: compute_lower_gamma(mp.floor(k) + 1, rate), [(3.5, 2.0)]),
    (sp.exp10, lambda x: 10**x, REAL),
    (sp.exprel, lambda x: mp.expm1(x) / x, [*REAL, 0.009]),
    (sp.exp1, mp.e1, POSITIVE),
    (sp.expi, mp.ei, POSITIVE),
    (sp.erfi, mp.erfi, REAL),
    (sp.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [*REAL, 29.0, 31.0, 1e6]),
    (sp.dawsn, lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [*REAL, -31.0]),
    (sp.i0, lambda x: mp.besseli(0, x), REAL),
    (sp.i1, lambda x: mp.besseli(1, x), REAL),
    (sp.i0e, lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [*REAL, 1900.0, -2100.0, 1e12]),
    (sp.i1e, lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [*REAL, 1900.0, -2100.0, 1e12]),
    (sp.j0, lambda x: mp.besselj(0, x), REAL),
    (sp.j1, lambda x: mp.besselj(1, x), REAL),
    (sp.k0, lambda x: mp.besselk(0, x), [0.3]),
    (sp.k1, lambda x: mp.besselk(1, x), [0.3]),
]
FINITE_DIFFERENCES = [
    (sp.kv, mp.besselk, [(0.7, 1e-7), (2.5, 300.0)]),
    (sp.jv, mp.besselj, [(1.5, 1e3)]),
    (sp.boxcox, lambda x, power: mp.expm1(power * mp.log(x)) / power, [(3.0, 1e-12), (1e6, 0.5)]),
    (sp.ellipe, mp.ellipe, [1e-13, 0.9999]),
    (sp.hyp1f1, mp.hyp1f1, [(0.5, 2.0, -3.0)]),
    (sp.bdtr, lambda k, n, p: compute_upper_beta(int(k) + 1, int(n) - int(k), p), [(3.5, 9.5, 0.2)]),
]


def evaluate_partial(ufunc, index, *args):
    return get_ufunc_partial(ufunc, index)(ufunc(*args), *args)


@pytest.mark.filterwarnings("ignore:.*non-integer arg|.*floating point number truncated")
@pytest.mark.parametrize(
    ("ufunc", "reference", "points", "tolerance"),
    [pytest.param(*row, 2e-11, id=row[0].__name__) for row in CLOSED_FORMS]
    + [pytest.param(*row, 1e-6, id=row[0].__name__) for row in FINITE_DIFFERENCES],
)
def test_partials_match_mpmath(ufunc, reference, points, tolerance):
    rows = np.array(points, float).reshape(-1, ufunc.nin)
    assert_allclose(ufunc(*rows.T), [float(evaluate_exactly(reference, *row)) for row in rows], rtol=1e-12, atol=1e-15)
    for index in range(ufunc.nin):
        expected = [float(differentiate_exactly(reference, index, *row)) for row in rows]
        assert_allclose(evaluate_partial(ufunc, index, *rows.T), expected, rtol=tolerance)
        assert_allclose([evaluate_partial(ufunc, index, *row) for row in rows.tolist()], expected, rtol=tolerance)
        nodes = [create_unknown() for _ in rows.T]
        traced = evaluate_rows(evaluate_partial(ufunc, index, *nodes), dict(zip(nodes, rows.T, strict=True)))
        assert_allclose(traced, expected, rtol=tolerance)
        mixed = evaluate_partial(ufunc, index, *rows[0, :index].tolist(), nodes[index], *rows[0, index + 1 :].tolist())
        assert_allclose(evaluate_rows(mixed, {nodes[index]: rows[:1, index]}), expected[0], rtol=tolerance)


def integrate_score(log_density, score, start, step):
    """The derivative of a cdf, as the integral of the score over the tail from `start` in the direction of `step`."""
    origin = log_density(start)
    area = mp.quad(
        lambda t: score(start + step * t) * mp.exp(log_density(start + step * t) - origin),
        [0, 2, 5, 10, 22, 50],
        method="gauss-legendre",
        maxdegree=3,
    )
    return float(-step * area * mp.exp(origin))


@pytest.mark.parametrize("z", [-12, -4.1, -3.9, -0.2, 0.3, 3.9, 4.1, 30])
@pytest.mark.parametrize("size", [190.0, 210.0, 1e12])
def test_shape_partials_for_large_shapes(size, z):
    a, tolerance = mp.mpf(size), 1e-11 + 1e-14 * np.sqrt(size)
    x, log_gamma, digamma = size + z * np.sqrt(size), mp.loggamma(a), mp.digamma(a)
    step = mp.sign(z) * min(1 / mp.sqrt(a), 1 / abs(a - x))
    expected = integrate_score(lambda u: a * u - mp.exp(u) - log_gamma, lambda u: u - digamma, mp.log(x), step)
    assert_allclose(evaluate_partial(sp.gammainc, 0, size, x), expected, rtol=tolerance)

    x, log_beta = sp.expit(-np.log(3) + z / np.sqrt(0.75 * size)), mp.log(mp.beta(a, 3 * a))
    step = mp.sign(z) * min(1 / mp.sqrt(0.75 * a), 1 / abs(a - 4 * a * x))
    for index, mean in enumerate([mp.digamma(a) - mp.digamma(4 * a), mp.digamma(3 * a) - mp.digamma(4 * a)]):
        expected = integrate_score(
            lambda u: a * u - 4 * a * mp.log(1 + mp.exp(u)) - log_beta,
            lambda u, index=index, mean=mean: (1 - index) * u - mp.log(1 + mp.exp(u)) - mean,
            mp.log(x / (1 - mp.mpf(x))),
            step,
        )
        assert_allclose(evaluate_partial(sp.betainc, index, size, 3 * size, x), expected, rtol=tolerance)


@pytest.mark.parametrize("df", [1e3, 3e4, 1e7, 1e15])
@pytest.mark.parametrize("t", [-6.0, -1.0, 0.1])
def test_student_partial_for_large_df(df, t):
    with mp.workdps(80):
        expected = differentiate_exactly(lambda df: compute_t_cdf(mp.mpf(t), df), 0, df)
    assert_allclose(evaluate_partial(sp.stdtr, 0, df, t), float(expected), rtol=1e-9)


@settings(max_examples=40)
@given(st.floats(-9, 2.7), st.floats(-9, 2.7), st.floats(-12, 12))
def test_beta_partials_for_any_shapes(log_a, log_b, log_odds):
    a, b, x = 10**log_a, 10**log_b, float(sp.expit(log_odds))
    sign, reference = (1, compute_lower_beta) if sp.betainc(a, b, x) < 0.5 else (-1, compute_upper_beta)
    for index in range(3):
        expected = sign * float(differentiate_exactly(reference, index, a, b, x))
        assert_allclose(evaluate_partial(sp.betainc, index, a, b, x), expected, rtol=1e-10, atol=1e-290)


def test_log_odds_are_nan_only_for_invalid_arguments():
    core = _core.special
    shapes = np.array([1e-300, 1e-20, 0.5, 1, 2, 1e3, 1e20, 1e300])
    points = np.array([0, 5e-324, *shapes, 800, 1.7e308, np.inf])
    signed = np.append(points, -points)
    for ufunc, args in [
        (core.gammainc_logit, (shapes[:, None], points)),
        (core.stdtr_logit, (shapes[:, None], signed)),
        (core.betainc_logit, (shapes[:, None, None], shapes[:, None], signed)),
    ]:
        for index, value in enumerate([*(evaluate_partial(ufunc, i, *args) for i in range(ufunc.nin)), ufunc(*args)]):
            assert not np.isnan(value).any(), (ufunc, index, np.argwhere(np.isnan(value)))
        invalid = [np.where(np.arange(ufunc.nin + 1) == i, np.nan, 1.0) for i in range(ufunc.nin)]
        invalid[0][-1] = -1.0
        assert np.isnan([ufunc(*invalid), *(evaluate_partial(ufunc, i, *invalid) for i in range(ufunc.nin))]).all()


def test_pickled_tails_do_not_name_an_instruction_set():
    shape = create_unknown()
    payload = pickle.dumps((shape, sy.Gamma(shape, rate=1).logsf(3.0)))
    assert _core.INSTRUCTION_SET.encode() not in payload
    shape, value = pickle.loads(payload)
    assert_allclose(evaluate_rows(value, {shape: [2]}), np.log(4) - 3)


def test_power_at_zero_and_negative_bases():
    x, y = np.array([0.0, 0.0, 0.0, -2.0]), np.array([0.0, 1.0, 2.0, 3.0])
    assert_allclose(evaluate_partial(np.power, 0, x, y), [0, 1, 0, 12])
    assert evaluate_partial(np.power, 1, 0.0, 2.0) == 0.0


def test_owens_t_partials():
    h, a = mp.mpf(0.75), mp.mpf(2)
    expected = -h * mp.quad(lambda x: mp.exp(-h * h * (1 + x * x) / 2), [0, a]) / (2 * mp.pi)
    assert_allclose(evaluate_partial(sp.owens_t, 0, 0.75, 2.0), float(expected), rtol=1e-13)
    slope = (sp.owens_t(0.75, 2.00001) - sp.owens_t(0.75, 1.99999)) / 2e-5
    assert_allclose(evaluate_partial(sp.owens_t, 1, 0.75, 2.0), slope, rtol=1e-8)


def test_third_party_ufuncs_have_no_derivative():
    def power(x, y):
        return x + y

    assert get_ufunc_partial(np.frompyfunc(power, 2, 1), 0) is None
