"""Non-linear regressions and generalised linear models with few unknowns."""

import numpy as np
from scipy import special, stats

import steelyard as sy
from quadrature import compute_log_scale_density, integrate_collapsed, integrate_on_grid, sum_last_axis

from .truth import problem


@problem
def ordinal_doses():
    rng = np.random.default_rng(41)
    dose = np.repeat([-1, 0, 1], 40)
    grade = np.digitize(rng.logistic(0.8 * dose), [-1, 0, 1.5])

    slope, cuts = sy.sample("slope", sy.Normal(0, 2.5)), sy.sample("cuts", sy.Normal(0, 5), size=3)
    sy.require(cuts[:-1] < cuts[1:])
    for level in (-1, 0, 1):
        below = special.expit(cuts - slope * level)
        probs = np.stack([below[0], below[1] - below[0], below[2] - below[1], 1 - below[2]])
        sy.observe(sy.Categorical(probs), grade[dose == level])

    def compute_conditional(slope, first, log_gap, log_next_gap):
        cuts = np.concatenate(np.broadcast_arrays(first, np.exp(log_gap), np.exp(log_next_gap)), axis=-1).cumsum(-1)
        log_densities = (
            stats.norm.logpdf(slope, 0, 2.5) + sum_last_axis(stats.norm.logpdf(cuts, 0, 5)) + log_gap + log_next_gap
        )
        for level in (-1, 0, 1):
            probs = np.diff(special.expit(cuts - slope * level), prepend=0, append=1)
            log_densities += sum_last_axis(np.bincount(grade[dose == level], minlength=4) * np.log(probs))
        return log_densities, {"cuts": (cuts, 0.0)}

    axes = {"first": (-2.6, 0.4, 22), "log_gap": (-1.5, 1.2, 20), "log_next_gap": (-0.9, 1.4, 20)}
    moments, log_evidence = integrate_collapsed(compute_conditional, slope=(-0.6, 2.3, 18), **axes)
    return {name: moments[name] for name in ("slope", "cuts")}, log_evidence


def simulate_infections(contact, recovery):
    """New cases on each of 40 days, among 1,000 people of whom 5 start ill."""
    susceptible, ill, cases = 995.0, 5.0, []
    for _ in range(40):
        cases.append(-susceptible * np.expm1(-contact * ill / 1000))
        susceptible, ill = susceptible - cases[-1], ill * np.exp(-recovery) + cases[-1]
    return cases


@problem
def epidemic():
    reported = np.random.default_rng(42).poisson(simulate_infections(0.5, 0.2))

    contact, recovery = sy.sample("contact", sy.LogNormal(-1, 1)), sy.sample("recovery", sy.LogNormal(-1, 1))
    sy.observe(sy.Poisson(np.stack(simulate_infections(contact, recovery))), reported)

    def compute_log_density(contact, recovery):
        prior = stats.lognorm(1, scale=np.exp(-1))
        data = sum(map(stats.poisson.logpmf, reported, simulate_infections(contact, recovery)))
        return data + prior.logpdf(contact) + prior.logpdf(recovery)

    return integrate_on_grid(compute_log_density, contact=(0.38, 0.66, 140), recovery=(0.06, 0.4, 140))


@problem
def unknown_frequency():
    rng = np.random.default_rng(43)
    # Nearly regular visits leave aliases of the true frequency, one cycle a day apart.
    days = np.sort(rng.choice(60, 25, replace=False)) + rng.normal(0, 0.03, 25)
    y = rng.normal(1.5 * np.sin(2 * np.pi * 0.31 * days + 1), 1)

    frequency = sy.sample("frequency", sy.Uniform(0, 2))
    amplitude, phase = sy.sample("amplitude", sy.Weibull(2, 2)), sy.sample("phase", sy.Uniform(0, 2 * np.pi))
    sy.observe(sy.Normal(amplitude * np.sin(2 * np.pi * frequency * days + phase), 1), y)

    # A Rayleigh amplitude and a uniform phase make the sine and cosine coefficients independent N(0, 2).
    def compute_log_density(frequency):
        angle = 2 * np.pi * np.outer(frequency, days)
        design = np.stack([np.sin(angle), np.cos(angle)], axis=1)
        precision, projected = design @ design.mT + np.eye(2) / 2, design @ y
        explained = np.sum(projected * np.linalg.solve(precision, projected[..., None])[..., 0], axis=1)
        return stats.norm.logpdf(y).sum() + (explained - np.linalg.slogdet(2 * precision)[1]) / 2 - np.log(2)

    return integrate_on_grid(compute_log_density, frequency=(0, 2, 10_000))


@problem
def separable_logistic():
    x = np.random.default_rng(44).normal(0, 0.5, 30)

    intercept, slope = sy.sample("intercept", sy.Cauchy(0, 10)), sy.sample("slope", sy.Cauchy(0, 2.5))
    sy.observe(sy.Bernoulli(logit=intercept + slope * x), x > 0.1)
    sy.record("log_slope", np.log(abs(slope)))
    sy.record("threshold", -intercept / slope)

    # The slope has no mean. Slopes below 1 fit little better than coin tosses, and are left out.
    def compute_log_density(log_slope, threshold):
        slope = np.exp(log_slope)
        prior = stats.cauchy.logpdf(slope * threshold, 0, 10) + stats.cauchy.logpdf(slope, 0, 2.5) + 2 * log_slope
        return prior + sum(special.log_expit(np.sign(point - 0.1) * slope * (point - threshold)) for point in x)

    return integrate_on_grid(compute_log_density, log_slope=(0, 16, 100), threshold=(-0.5, 0.7, 1200))


@problem
def censored_survival():
    rng = np.random.default_rng(45)
    treated = np.arange(60) % 2
    lifetime, follow_up = rng.weibull(1.5, 60) * np.exp(3 + 0.5 * treated), rng.uniform(10, 40, 60)
    time, died = np.minimum(lifetime, follow_up), lifetime < follow_up

    shape = sy.sample("shape", sy.Gamma(1, rate=0.1))
    base, effect = sy.sample("base", sy.Normal(0, 10)), sy.sample("effect", sy.Normal(0, 10))
    sy.observe(sy.Weibull(shape, np.exp(base + effect * treated[died])), time[died])
    sy.observe(sy.Weibull(shape, np.exp(base + effect * treated[~died])), sy.Censored(time[~died], np.inf))

    def compute_log_density(shape, base, effect):
        log_densities = (
            stats.expon.logpdf(shape, 0, 10) + stats.norm.logpdf(base, 0, 10) + stats.norm.logpdf(effect, 0, 10)
        )
        for t, event, arm in zip(time, died, treated, strict=True):
            log_hazard = shape * (np.log(t) - base - effect * arm)
            log_densities = log_densities + event * (np.log(shape / t) + log_hazard) - np.exp(log_hazard)
        return log_densities

    return integrate_on_grid(compute_log_density, shape=(0.4, 3.4, 50), base=(1.8, 4.8, 60), effect=(-1.5, 3.5, 70))


@problem
def two_exponentials():
    times = np.linspace(0.1, 8, 25)
    y = np.random.default_rng(46).normal(3 * np.exp(-1.5 * times) + 2 * np.exp(-0.3 * times), 0.05)

    fast, slow = sy.sample("fast", sy.LogNormal(0, 1)), sy.sample("slow", sy.LogNormal(0, 1))
    sy.require(slow < fast)
    size = sy.sample("size", sy.Normal(0, 5), size=2)
    sy.observe(sy.Normal(size[0] * np.exp(-fast * times) + size[1] * np.exp(-slow * times), 0.05), y)
    sy.record("log_fast", np.log(fast))
    sy.record("log_slow", np.log(slow))

    def compute_conditional(log_fast, log_slow):
        rates = np.exp(np.stack(np.broadcast_arrays(log_fast, log_slow), axis=-2))
        design = np.exp(-rates * times) / 0.05
        cov, projected = np.linalg.inv(design @ design.mT + np.eye(2) / 25), design @ y / 0.05
        mean = (cov @ projected[..., None])[..., 0]
        gain = (sum_last_axis(mean * projected) + np.linalg.slogdet(cov / 25)[1][..., None]) / 2
        prior = compute_log_scale_density(stats.lognorm(1), log_fast) + compute_log_scale_density(
            stats.lognorm(1), log_slow
        )
        return prior + gain + stats.norm.logpdf(y, 0, 0.05).sum(), {"size": (mean, cov.diagonal(0, -2, -1))}

    return integrate_collapsed(compute_conditional, log_fast=(-0.4, 1.3, 120), log_slow=(-2.4, -0.6, 120))
