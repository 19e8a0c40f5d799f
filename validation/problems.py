"""Models with known answers, from closed forms or quadrature."""

from functools import partial

import numpy as np
from scipy import special, stats

import steelyard as sy
from quadrature import compute_weighted_moments, integrate_on_grid
from scoring import register_problem

PROBLEMS = {}
problem = partial(register_problem, PROBLEMS)


def solve_linear_regression(design, y, sigma, prior_sd):
    """Coefficients and evidence of a regression with known noise and independent Normal priors at 0."""
    stacked = np.vstack([design / sigma, np.diag(np.ones(design.shape[1]) / prior_sd)])
    target = np.concatenate([y / sigma, np.zeros(design.shape[1])])
    q, r = np.linalg.qr(stacked)
    mean, sd = np.linalg.solve(r, q.T @ target), np.linalg.norm(np.linalg.inv(r), axis=1)
    log_scales = np.log(np.abs(np.diag(r) * prior_sd)).sum() + len(y) * np.log(sigma * np.sqrt(2 * np.pi))
    return {"beta": (mean, sd)}, -0.5 * np.sum((target - stacked @ mean) ** 2) - log_scales


def get_moments(dist):
    return dist.mean(), dist.std()


@problem
def coin():
    theta = sy.sample("theta", sy.Uniform(0, 1))
    sy.observe(sy.Binomial(4, theta), 1, name="heads")
    return {"theta": get_moments(stats.beta(2, 4))}, np.log(0.2)


@problem
def square():
    x = sy.sample("x", sy.Uniform(-1, 1))
    sy.record("size", abs(x))
    sy.observe(sy.Normal(x**2, 0.1), 0.2)
    return {"size": (0.388222, 0.140396), "x": (0.0, np.hypot(0.388222, 0.140396))}, 0.230019


@problem
def interval():
    a, b = sy.sample("a", sy.Exponential(rate=0.5)), sy.sample("b", sy.Exponential(rate=1))
    sy.observe(sy.Uniform(a, a + b), [2, 3, 2.1, 2.4, 3.14, 1.8])
    return {"b": (1.892491, 0.442509)}, -7.621265


def observe_shifted_reading(z):
    x = sy.sample("x", sy.Gamma(2, rate=2))
    sy.observe(sy.Normal(x + z, 1), 3)


@problem
def naive_reading():
    observe_shifted_reading(sy.sample("z", sy.Normal(0, 1)))
    return {"x": (1.401809, 0.795690)}, -2.224939


@problem
def stochastic_reading():
    observe_shifted_reading(sy.given(sy.Normal(0, 1)))
    return {"x": (1.776639, 0.787524)}, -3.033679


@problem
def transformed_reading():
    observe_shifted_reading(0.0)
    return {"x": (1.776639, 0.787524)}, -2.533679


def define_town_model(sample, flat):
    mean, sd, values = [
        (19667, 142218, [164, 308, 891, 2081, 6049, 25130, 1424815]),
        (38505, 228625, [162, 315, 863, 1740, 5239, 41718, 1809578]),
    ][sample - 1]
    m = sy.sample("m", sy.Normal(mean, sd / 10))
    s2 = np.exp(sy.sample("log_s2", sy.Uniform(16, 34))) if flat else sy.sample("s2", sy.InverseGamma(50, 50 * sd**2))
    sy.require(m > 0)
    sigma = sy.record("sigma", np.sqrt(np.log1p(s2 / m**2)))
    mu = sy.record("mu", np.log(m) - sigma**2 / 2)
    sy.observe(sy.LogNormal(mu, sigma), sy.PiecewiseUniform([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], values), n=100)


@problem
def new_york_1():
    define_town_model(1, flat=False)
    return {"m": (21871, 2149), "mu": (8.1045, 0.1804), "sigma": (1.9403, 0.0488)}, -1001.098


@problem
def new_york_2():
    define_town_model(2, flat=False)
    return {"m": (28030, 2912), "mu": (8.1248, 0.1927), "sigma": (2.0541, 0.0490)}, -1009.182


@problem
def new_york_1_flat():
    define_town_model(1, flat=True)
    return ({"m": (16726, 5065), "mu": (8.0425, 0.1768), "sigma": (1.8065, 0.1290)},)


@problem
def new_york_2_flat():
    define_town_model(2, flat=True)
    return ({"m": (23714, 8735), "mu": (8.0766, 0.1937), "sigma": (1.9626, 0.1449)},)


@problem
def cauchy_prior():
    sy.observe(sy.Normal(sy.sample("x", sy.Cauchy(0, 1)), 0.5), 2)
    return {"x": (1.789290, 0.511913)}, -2.640688


@problem
def vast_prior():
    sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 1e8)), 1), 3)
    return {"mu": (3.0, 1.0)}, -19.339619


@problem
def vast_interval():
    sy.observe(sy.Normal(sy.sample("mu", sy.Uniform(-1e15, 1e15)), 0.01), 3)
    return {"mu": (3.0, 0.01)}, -np.log(2e15)


@problem
def vague_precision():
    y = np.array([1.2, -0.7, 0.3, 2.1, -1.5])
    sy.observe(sy.Normal(0, sy.sample("tau", sy.Gamma(0.001, rate=0.001)) ** -0.5), y)
    return {"tau": get_moments(stats.gamma(2.501, scale=1 / (0.001 + y @ y / 2)))}, -14.895123


@problem
def dice():
    first, second = (sy.sample(name, sy.DiscreteUniform(1, 6)) for name in ("first", "second"))
    sy.require(first + second == 4)
    return {"first": (2.0, np.sqrt(2 / 3))}, np.log(3 / 36)


def observe_hundred_tosses(a, b):
    sy.observe(sy.Bernoulli(sy.sample("p", sy.Beta(a, b))), [1, 0] * 50)
    return {"p": get_moments(stats.beta(a + 50, b + 50))}


@problem
def skewed_beta():
    return observe_hundred_tosses(2, 5), -71.445086


@problem
def even_beta():
    return observe_hundred_tosses(10, 10), -70.221009


@problem
def root():
    t = sy.sample("t", sy.Normal(0, 1))
    sy.require(t > 0)
    sy.observe(sy.Normal(np.sqrt(t), 0.5), 1)
    return integrate_on_grid(lambda t: stats.norm.logpdf(t) + stats.norm.logpdf(1, np.sqrt(t), 0.5), t=(0, 8, 100_000))


@problem
def one_in_a_million():
    x = sy.sample("x", sy.Normal(0, 1), size=3)
    threshold = stats.norm.isf(1e-6)
    sy.require(sy.record("sum", x.sum() / np.sqrt(3)) > threshold)
    return {"sum": get_moments(stats.truncnorm(threshold, np.inf))}, np.log(1e-6)


@problem
def either_rare_event():
    x, y = sy.sample("x", sy.Normal(0, 1)), sy.sample("y", sy.Normal(0, 1000))
    sy.require(sy.record("first", x > 5) | (y < -5000))
    return {"first": (0.5, 0.5)}, np.log(2 * stats.norm.sf(5))


@problem
def ten_in_order():
    x = sy.sample("x", sy.Uniform(0, 1), size=10)
    sy.require(x[:-1] < x[1:])
    return {"x": get_moments(stats.beta(np.arange(1, 11), np.arange(10, 0, -1)))}, -special.gammaln(11)


@problem
def plateau():
    x = sy.sample("x", sy.Uniform(-100, 100))
    sy.factor(np.maximum(-8.0, -0.5 * ((x - 3) / 0.05) ** 2))
    return integrate_on_grid(
        lambda x: np.maximum(-8.0, -0.5 * ((x - 3) / 0.05) ** 2) - np.log(200), x=(-100, 100, 200_000)
    )


def define_modes(weights, centres, sds, dimension):
    x = sy.sample("x", sy.Uniform(-20, 20), size=dimension)
    parts = [np.log(p) + sy.Normal(c, s).logpdf(x).sum() for p, c, s in zip(weights, centres, sds, strict=True)]
    sy.factor(np.logaddexp.reduce(np.stack(parts)))
    return {"x": compute_weighted_moments(np.array(weights), np.array(centres), np.square(sds))}, -dimension * np.log(
        40
    )


@problem
def unequal_modes():
    return define_modes([0.9, 0.08, 0.02], [-6, 5, 12], [0.1, 0.3, 0.1], 2)


@problem
def two_modes_in_six():
    return define_modes([0.75, 0.25], [-4, 4], [0.2, 0.25], 6)


@problem
def ring():
    x = sy.sample("x", sy.Normal(0, 1), size=2)
    sy.observe(sy.Normal(np.sqrt((x**2).sum()), 0.0003), 1.5)
    return {"x": (0.0, 1.5 / np.sqrt(2))}, stats.rayleigh.logpdf(1.5)


@problem
def shell():
    x = sy.sample("x", sy.Normal(0, 1), size=5)
    sy.observe(sy.Normal(np.sqrt((x**2).sum()), 0.003), 2.0)
    return {"x": (0.0, 2 / np.sqrt(5))}, stats.chi(5).logpdf(2.0)


@problem
def banana():
    x, y = sy.sample("x", sy.Normal(1, 1)), sy.sample("y", sy.Normal(0, 20))
    sy.observe(sy.Normal(y - x**2, 0.1), 0)
    return integrate_on_grid(
        lambda x: stats.norm.logpdf(x, 1) + stats.norm.logpdf(x**2, 0, np.hypot(20, 0.1)), x=(-8, 9, 9999)
    )


@problem
def unknown_trials():
    counts = np.array([16, 18, 22, 25, 27])
    n, p = sy.sample("n", sy.Poisson(60)), sy.sample("p", sy.Beta(2, 2))
    sy.observe(sy.Binomial(n, p), counts)

    def compute_log_density(n, p):
        return (
            stats.poisson.logpmf(n, 60) + stats.beta.logpdf(p, 2, 2) + sum(stats.binom.logpmf(k, n, p) for k in counts)
        )

    return integrate_on_grid(compute_log_density, n=(0.5, 200.5, 200), p=(0, 1, 1000))


@problem
def switches():
    rng = np.random.default_rng(1)
    design = rng.normal(size=(30, 10))
    y = design[:, :4].sum(axis=1) * 0.4 + rng.normal(size=30)
    sy.observe(sy.Normal(0.4 * (design @ sy.sample("on", sy.Bernoulli(0.5), size=10)), 1.5), y)
    patterns = np.arange(1024)[:, None] >> np.arange(10) & 1
    log_densities = stats.norm.logpdf(y, 0.4 * patterns @ design.T, 1.5).sum(axis=1) - np.log(1024)
    return {
        "on": compute_weighted_moments(special.softmax(log_densities)[:, None], patterns, axis=0)
    }, special.logsumexp(log_densities)


@problem
def nested_bounds():
    a = sy.sample("a", sy.Uniform(0, 2))
    sy.observe(sy.Normal(sy.sample("b", sy.Uniform(0, a)), 0.02), 0.5)
    compute_log_density = lambda a: np.log(stats.norm.cdf(a, 0.5, 0.02) / (2 * a) + 1e-300)  # noqa: E731
    return integrate_on_grid(compute_log_density, a=(0, 2, 100_000))


@problem
def simplex():
    alpha, counts = np.array([0.5, 1, 2, 0.3, 1]), np.array([40, 3, 0, 1, 200])
    sy.observe(sy.Categorical(sy.sample("p", sy.Dirichlet(alpha))), np.arange(5), n=counts)
    posterior_alpha = alpha + counts
    log_beta = [special.gammaln(a).sum() - special.gammaln(a.sum()) for a in (posterior_alpha, alpha)]
    return {"p": get_moments(stats.beta(posterior_alpha, posterior_alpha.sum() - posterior_alpha))}, log_beta[
        0
    ] - log_beta[1]


def define_hierarchy(y, noise):
    """Written centred, which is a funnel where the data are weak."""
    mu, tau = sy.sample("mu", sy.Normal(0, 5)), sy.sample("tau", sy.HalfNormal(5))
    sy.observe(sy.Normal(sy.sample("theta", sy.Normal(mu, tau), size=len(y)), noise), y)

    def compute_log_density(mu, tau):
        data = sum(stats.norm.logpdf(point, mu, np.hypot(tau, sd)) for point, sd in zip(y, noise, strict=True))
        return data + stats.norm.logpdf(mu, 0, 5) + stats.halfnorm.logpdf(tau, 0, 5)

    return integrate_on_grid(compute_log_density, mu=(-20, 25, 450), tau=(0, 25, 500))


@problem
def weak_hierarchy():
    return define_hierarchy(np.random.default_rng(2).normal(4, 11, 8), np.linspace(9, 16, 8))


@problem
def mixed_hierarchy():
    noise = np.geomspace(0.2, 8, 30)
    return define_hierarchy(np.random.default_rng(3).normal(2, np.hypot(1.5, noise)), noise)


@problem
def neal_funnel():
    v = sy.sample("v", sy.Normal(0, 3))
    x = sy.sample("x", sy.Normal(0, np.exp(v / 2)), size=9)
    sy.observe(sy.Normal(x, 0.5), np.linspace(-0.8, 0.8, 9))
    compute_marginal_sd = lambda v: np.sqrt(np.exp(v) + 0.25)  # noqa: E731
    data = lambda v: sum(stats.norm.logpdf(y, 0, compute_marginal_sd(v)) for y in np.linspace(-0.8, 0.8, 9))  # noqa: E731
    return integrate_on_grid(lambda v: stats.norm.logpdf(v, 0, 3) + data(v), v=(-25, 10, 9999))


def define_regression(design, prior_sd, seed):
    rng = np.random.default_rng(seed)
    y = design @ rng.normal(size=design.shape[1]) + rng.normal(size=len(design))
    sy.observe(sy.Normal(design @ sy.sample("beta", sy.Normal(0, prior_sd), size=design.shape[1]), 1), y, name="y")
    return solve_linear_regression(design, y, 1.0, prior_sd)


@problem
def collinear():
    x = np.linspace(1, 2, 200)
    return define_regression(np.column_stack([x**0, x, x + 1e-6 * np.sin(40 * x), 1e4 + x**2]), 1e5, 4)


@problem
def fifty_coefficients():
    rng = np.random.default_rng(5)
    return define_regression(rng.normal(size=(300, 50)) + rng.normal(size=(300, 1)), 2.0, 5)


@problem
def forty_rates():
    counts = np.random.default_rng(6).poisson(2.0, 40)
    sy.observe(sy.Poisson(sy.sample("rate", sy.Gamma(1, rate=0.3), size=40)), counts)
    return {"rate": get_moments(stats.gamma(counts + 1, scale=1 / 1.3))}, stats.geom.logpmf(counts + 1, 0.3 / 1.3).sum()


@problem
def through_apply():
    decay = sy.sample("decay", sy.LogNormal(0, 1))
    times, y = np.arange(1, 6), np.array([0.62, 0.35, 0.24, 0.12, 0.09])
    sy.observe(sy.Normal(sy.apply(lambda k: np.exp(-np.outer(k, times)), decay), 0.02), y)
    data = lambda k: stats.norm.logpdf(y, np.exp(-np.outer(k, times)), 0.02).sum(axis=1)  # noqa: E731
    return integrate_on_grid(lambda k: stats.lognorm.logpdf(k, 1) + data(k), decay=(0.3, 0.8, 5000))
