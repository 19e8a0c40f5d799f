"""The compiled likelihoods of Binned and Censored: their gradients, and their independence of the counts."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import steelyard as sy
from steelyard.compiler import Plan
from steelyard.graph import Node, build_gradient, build_weighted_sum

INF, NAN = np.inf, np.nan
PARAMETERS = Node.input("parameters", (2,))


def define_family(compute_cdf, compute_logpdf):
    """A user's positive family with a shape and a scale, and no tail but `cdf`."""

    class CdfOnly(sy.Distribution):
        support = (0, INF)

        def __init__(self, shape, scale):
            self.shape, self.scale = shape, scale

        def logpdf(self, x):
            return compute_logpdf(x / self.scale, self.shape) - np.log(self.scale)

        def cdf(self, x):
            return compute_cdf(x / self.scale, self.shape)

    return CdfOnly


def compute_weibull_logpdf(z, k):
    return np.log(k) + (k - 1) * np.log(z) - z**k


def compute_loglogistic_logpdf(z, k):
    return np.log(k) + (k - 1) * np.log(z) - 2 * np.log1p(z**k)


def compute_dagum_logpdf(z, k):
    return np.log(0.7 * k / z) - k * np.log(z) - 1.7 * np.log1p(z**-k)


def compute_lognormal_logpdf(z, k):
    return np.log(k / z) - 0.5 * np.square(k * np.log(z)) - 0.5 * np.log(2 * np.pi)


def compute_weibull_cdf(z, k):
    return -mp.expm1(-(z**k))


def compute_dagum_cdf(z, k):
    return (1 + z**-k) ** -mp.mpf(0.7)


# Each has a constructor from a shape and a scale, and the cdf at x / scale in mpmath.
CDF_ONLY_FAMILIES = {
    "1 - exp": (define_family(lambda z, k: 1 - np.exp(-(z**k)), compute_weibull_logpdf), compute_weibull_cdf),
    "expm1": (define_family(lambda z, k: -np.expm1(-(z**k)), compute_weibull_logpdf), compute_weibull_cdf),
    "power": (define_family(lambda z, k: (1 + z**-k) ** -0.7, compute_dagum_logpdf), compute_dagum_cdf),
    "exp": (
        define_family(lambda z, k: np.exp(-0.7 * np.logaddexp(0, -k * np.log(z))), compute_dagum_logpdf),
        compute_dagum_cdf,
    ),
    "reciprocal": (
        define_family(lambda z, k: 1 / (1 + z**-k), compute_loglogistic_logpdf),
        lambda z, k: 1 / (1 + z**-k),
    ),
    "ndtr": (
        define_family(lambda z, k: special.ndtr(k * np.log(z)), compute_lognormal_logpdf),
        lambda z, k: mp.ncdf(k * mp.log(z)),
    ),
    "ratio": (define_family(lambda z, k: z**k / (1 + z**k), compute_loglogistic_logpdf), lambda z, k: 1 / (1 + z**-k)),
}
FAMILIES = {
    "Normal": (lambda k, s: sy.Normal(k * s, s), lambda z, k: mp.ncdf(z - k)),
    "LogNormal": (lambda k, s: sy.LogNormal(np.log(s), 1 / k), lambda z, k: mp.ncdf(k * mp.log(z))),
    "Weibull": (sy.Weibull, compute_weibull_cdf),
    "Gamma": (lambda k, s: sy.Gamma(k, scale=s), lambda z, k: mp.gammainc(k, 0, z, regularized=True)),
    "StudentT": (
        lambda k, s: sy.StudentT(k, 0, s),
        lambda z, k: 1 - mp.betainc(k / 2, 0.5, 0, k / (k + z * z), regularized=True) / 2,
    ),
    **CDF_ONLY_FAMILIES,
}


def build_log_likelihood(build, report):
    dist = build(np.exp(PARAMETERS[0]), np.exp(PARAMETERS[1]))
    return sum(build_weighted_sum(*term) for term in report.build_log_terms(dist))


def evaluate_with_gradient(build, report, log_parameters):
    value = build_log_likelihood(build, report)
    return Plan([value, build_gradient(value, PARAMETERS)]).run(len(log_parameters), {PARAMETERS: log_parameters})


@pytest.mark.parametrize("name", FAMILIES)
def test_values_and_gradients_match_mpmath(name):
    build, compute_cdf = FAMILIES[name]
    # The last occupied bin is far in the tail, the bin after it underflows, and two others are empty.
    edges, counts = [-INF, 1e-3, 0.5, 1, 2, 4, 30, 31, 1e4, INF], [1, 20, 0, 30, 9, 0, 1, 0, 0]
    rows = [(a, b, count) for a, b, count in zip(edges, edges[1:], counts, strict=False) if count]
    log_parameters = np.log([[1.3, 1.0], [1.1, 2.0]] if compute_cdf is compute_weibull_cdf else [[9, 1], [2, 3.0]])

    def compute_log_likelihood(log_shape, log_scale):
        def compute_tail(x):
            return compute_cdf(x / mp.exp(log_scale), mp.exp(log_shape)) if x > -INF else 0

        return sum(count * mp.log(compute_tail(b) - compute_tail(a)) for a, b, count in rows)

    with mp.workdps(250 if "ormal" in name or name == "ndtr" else 70):
        step = mp.mpf(10) ** -12
        points = [(mp.mpf(a), mp.mpf(b)) for a, b in log_parameters]
        values = [compute_log_likelihood(a, b) for a, b in points]
        expected = [
            [float((compute_log_likelihood(*shifted) - value) / step) for shifted in ((a + step, b), (a, b + step))]
            for (a, b), value in zip(points, values, strict=True)
        ]
    intervals = sy.Censored(*np.repeat(np.array(rows)[:, :2], [row[2] for row in rows], axis=0).T)
    # A tail is extrapolated from the density by Censored, and by Binned if the cdf's expression does not contain it.
    for report, is_extrapolated in (sy.Binned(edges, counts), name == "ratio"), (intervals, name in CDF_ONLY_FAMILIES):
        tolerance = 1e-3 if is_extrapolated else 1e-7
        value, gradient = evaluate_with_gradient(build, report, log_parameters)
        assert_allclose(value, np.array(values, float), tolerance)
        assert_allclose(gradient, expected, tolerance)


REPORTS = {
    "open bins": sy.Binned([-INF, -1, 0, 1, 2, 5, 9, INF], [0, 0, 4, 0, 8, 3, 2]),
    "events": sy.Censored.from_events([1, 3, 0, 12, 4], [1, 0, 0, 0, 1]),
    "suppressed": sy.Binned([0, 1, 2, 5, 9, INF], [NAN, 14, 0, NAN, NAN], suppressed=(0, 3)),
    "mean": sy.Binned([0, 1, 2, 5, 9, INF], [4, 0, 9, 3, 2], mean=4.4),
    "windows": sy.Censored.from_windows([0, 0, 0], [3, 9, 2], [6, 4, 1], [7, 5, INF], [INF, 8, INF]),
}
DIFFERENTIATED_FAMILIES = {
    **{name: FAMILIES[name][0] for name in ("LogNormal", "Gamma", "power", "ratio")},
    "Uniform": lambda k, s: sy.Uniform(0, 13 + k * s),
    "NegativeBinomial": lambda k, s: sy.NegativeBinomial(k, 1 / (1 + s)),
}


@pytest.mark.parametrize("name", DIFFERENTIATED_FAMILIES)
def test_gradients_match_central_differences(name):
    centers, step = np.log([[1.2, 2.5], [0.6, 0.4], [3.0, 9.0]]), 1e-5
    points = np.concatenate([centers + step * np.array(shift) for shift in ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1))])
    for kind, report in REPORTS.items():
        if (name, kind) != ("NegativeBinomial", "windows"):
            values, gradients = evaluate_with_gradient(DIFFERENTIATED_FAMILIES[name], report, points)
            values = values.reshape(5, -1)
            assert np.isfinite(gradients).all(), kind
            assert_allclose(gradients[:3], (values[1:3] - values[3:]).T / (2 * step), 1e-4, 1e-5, err_msg=kind)


@pytest.mark.parametrize("name", ["LogNormal", "Gamma", "exp", "ratio", "Poisson"])
def test_histograms_of_one_shape_share_a_program(name):
    build = (lambda k, s: sy.Poisson(k * s)) if name == "Poisson" else FAMILIES[name][0]
    edges, generator = [0, 1, 2, 3, 5, 8, 13, INF], np.random.default_rng(0)
    tables = [np.ones(7), np.arange(1, 8), *np.eye(7), *generator.poisson(1.5, (10, 7))]
    assert len({str(Plan([build_log_likelihood(build, sy.Binned(edges, counts))])) for counts in tables}) == 1


def test_an_empty_bin_hides_a_nan():
    build = define_family(lambda z, k: np.sqrt(z / k) + 0 * np.sqrt(k - z), lambda z, k: -0.5 * np.log(4 * k * z))
    report = sy.Binned([0, 1, 2, 50, INF], [3, 2, 0, 0])
    value, gradient = evaluate_with_gradient(build, report, np.log([[4.0, 1.0]]))
    assert_allclose(value, 3 * np.log(0.5) + 2 * np.log(np.sqrt(0.5) - 0.5))
    assert_allclose(gradient, [[-2.5, -2.5]])
