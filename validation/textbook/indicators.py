"""Mixtures, and models with discrete unknowns."""

import numpy as np
from scipy import special, stats

import steelyard as sy
from problems import solve_linear_regression
from quadrature import compute_weighted_moments, integrate_collapsed, integrate_on_grid, sum_last_axis

from .truth import compute_beta_moments, compute_gamma_moments, problem


@problem
def spike_and_slab():
    rng = np.random.default_rng(31)
    design = rng.normal(size=(60, 8)) + 0.7 * rng.normal(size=(60, 1))
    y = rng.normal(design[:, :3] @ [1.5, -0.5, 0.35], 1)

    included, slab = sy.sample("included", sy.Bernoulli(0.5), size=8), sy.sample("slab", sy.Normal(0, 2), size=8)
    sy.observe(sy.Normal(design @ sy.record("beta", included * slab), 1), y)
    sy.record("size", included.sum())

    patterns = np.arange(256)[:, None] >> np.arange(8) & 1
    fits, log_densities = zip(
        *(solve_linear_regression(design * pattern, y, 1.0, 2.0) for pattern in patterns), strict=True
    )
    means, sds = np.stack([fit["beta"] for fit in fits], axis=1) * patterns
    weights = special.softmax(log_densities)
    beta, size = (
        compute_weighted_moments(weights[:, None], means, sds**2, axis=0),
        compute_weighted_moments(weights, patterns.sum(1)),
    )
    return {"beta": beta, "size": size}, special.logsumexp(log_densities) - np.log(256)


@problem
def unlabelled_mixture():
    rng = np.random.default_rng(32)
    sizes, centres = np.array([45, 30, 25]), [-10, 0, 11]
    clusters = [rng.normal(*shape) for shape in zip(centres, [1, 0.7, 1.2], sizes, strict=True)]

    weights = sy.sample("shares", sy.Dirichlet([1, 1, 1]))
    mu, sigma = sy.sample("mu", sy.Normal(0, 10), size=3), sy.sample("sigma", sy.HalfNormal(2), size=3)
    sy.observe(sy.Mixture([sy.Normal(mu[k], sigma[k]) for k in range(3)], weights), np.concatenate(clusters))
    sy.record("lowest", mu.min())
    sy.record("highest", mu.max())

    # The clusters lie so far apart that only the true partition counts, under each of its 3! labellings.
    def integrate_cluster(points, centre):
        def compute_log_density(mu, sigma):
            prior = stats.norm.logpdf(mu, 0, 10) + stats.halfnorm.logpdf(sigma, 0, 2)
            return prior + stats.norm.logpdf(points[:, None, None], mu, sigma).sum(axis=0)

        return integrate_on_grid(compute_log_density, mu=(centre - 2.5, centre + 2.5, 80), sigma=(0.2, 3.2, 80))

    fits, log_densities = zip(*map(integrate_cluster, clusters, centres), strict=True)
    log_partition_prior = special.gammaln(sizes + 1).sum() + special.gammaln(3) - special.gammaln(sizes.sum() + 3)
    return {"lowest": fits[0]["mu"], "highest": fits[2]["mu"]}, sum(log_densities) + log_partition_prior + np.log(6)


@problem
def latent_classes():
    rng = np.random.default_rng(33)
    y = rng.normal(3.0 * (rng.random(30) < 0.4), 1)

    share = sy.sample("share", sy.Beta(2, 2))
    healthy, ill = sy.sample("healthy", sy.Normal(0, 1)), sy.sample("ill", sy.Normal(3, 1))
    is_ill = sy.sample("is_ill", sy.Bernoulli(share), size=30)
    sy.observe(sy.Normal(np.where(is_ill == 1, ill, healthy), 1), y)
    sy.record("cases", is_ill.sum())

    def compute_conditional(share, healthy, ill):
        joint_density_ill = share * stats.norm.pdf(y, ill)
        marginal_density = joint_density_ill + (1 - share) * stats.norm.pdf(y, healthy)
        prior = stats.beta.logpdf(share, 2, 2) + stats.norm.logpdf(healthy) + stats.norm.logpdf(ill, 3)
        probability_ill = joint_density_ill / marginal_density
        return prior + sum_last_axis(np.log(marginal_density)), {
            "cases": (sum_last_axis(probability_ill), sum_last_axis(probability_ill * (1 - probability_ill)))
        }

    return integrate_collapsed(compute_conditional, share=(0, 1, 40), healthy=(-3, 4, 50), ill=(-1, 6, 50))


@problem
def capture_recapture():
    caught = np.random.default_rng(34).random((300, 5)) < [0.1, 0.15, 0.12, 0.2, 0.1]
    known = np.cumsum(caught, axis=1) > caught
    marked, recaught, newly_caught = known.sum(axis=0), (caught & known).sum(axis=0), (caught & ~known).sum(axis=0)
    seen = newly_caught.sum()

    animals, p = sy.sample("animals", sy.DiscreteUniform(seen, 2000)), sy.sample("p", sy.Beta(1, 1), size=5)
    sy.observe(sy.Binomial(animals - marked, p), newly_caught)
    sy.observe(sy.Binomial(marked, p), recaught)

    def compute_conditional(animals):
        n, catch = np.round(animals), newly_caught + recaught
        terms = stats.hypergeom.logpmf(recaught, n, marked, catch) - np.log(n + 1)
        return sum_last_axis(terms) - np.log(2001 - seen), {"p": compute_beta_moments(1 + catch, 1 + n - catch)}

    return integrate_collapsed(compute_conditional, animals=(seen - 0.5, 2000.5, 2001 - seen))


@problem
def two_change_points():
    years = np.arange(100)
    counts = np.random.default_rng(35).poisson(np.repeat([3, 1, 2.5], [35, 35, 30]))

    first, second = sy.sample("first", sy.DiscreteUniform(1, 99)), sy.sample("second", sy.DiscreteUniform(1, 99))
    sy.require(first < second)
    rate = sy.sample("rate", sy.Gamma(2, rate=1), size=3)
    sy.observe(sy.Poisson(np.where(years < first, rate[0], np.where(years < second, rate[1], rate[2]))), counts)

    def compute_conditional(first, second):
        edges = np.sort(np.concatenate(np.broadcast_arrays(0, first, second, 100), axis=-1)).round().astype(int)
        shape, rate = 2 + np.diff(np.append(0, np.cumsum(counts))[edges]), 1 + np.diff(edges)
        log_densities = sum_last_axis(special.gammaln(shape) - shape * np.log(rate)) - special.gammaln(counts + 1).sum()
        return np.where(first < second, log_densities - 2 * np.log(99), -np.inf), {
            "rate": compute_gamma_moments(shape, rate)
        }

    return integrate_collapsed(compute_conditional, first=(0.5, 99.5, 99), second=(0.5, 99.5, 99))


@problem
def zero_inflated():
    rng = np.random.default_rng(36)
    counts = rng.poisson(1.2, 80) * (rng.random(80) > 0.3)

    idle, rate = sy.sample("idle", sy.Beta(1, 1)), sy.sample("rate", sy.Gamma(1, rate=0.1))
    sy.observe(sy.Mixture([sy.Poisson(0), sy.Poisson(rate)], [idle, 1 - idle]), counts)

    def compute_log_density(idle, rate):
        data = sum(np.log(idle * (k == 0) + (1 - idle) * stats.poisson.pmf(k, rate)) for k in counts)
        return data + stats.expon.logpdf(rate, 0, 10)

    return integrate_on_grid(compute_log_density, idle=(0, 1, 200), rate=(0, 4, 200))


@problem
def occupancy():
    rng = np.random.default_rng(1)
    sightings = rng.binomial(4, 0.3 * (rng.random(45) < 0.6))

    share, p = sy.sample("share", sy.Uniform(0, 1)), sy.sample("p", sy.Uniform(0, 1))
    sy.observe(sy.Binomial(4, sy.sample("occupied", sy.Bernoulli(share), size=45) * p), sightings)

    def compute_log_density(share, p):
        return sum(np.log(share * stats.binom.pmf(k, 4, p) + (1 - share) * (k == 0)) for k in sightings)

    return integrate_on_grid(compute_log_density, share=(0, 1, 150), p=(0, 1, 150))


@problem
def repeated_counts():
    rng = np.random.default_rng(1)
    counts = rng.binomial(rng.poisson(8, (15, 1)), 0.45, (15, 3))

    mean, p = sy.sample("mean", sy.Gamma(2, rate=0.1)), sy.sample("p", sy.Uniform(0, 1))
    sy.observe(sy.Binomial(sy.sample("animals", sy.Poisson(mean), size=15)[:, None], p), counts)

    def compute_log_density(mean, p):
        animals = np.arange(300)
        present = stats.poisson.pmf(animals, mean)
        seen = (stats.binom.pmf(site[:, None, None], animals[:, None], p).prod(axis=0) for site in counts)
        return sum(np.log(present @ table + 1e-300) for table in seen) + stats.gamma.logpdf(mean, 2, scale=10)

    return integrate_on_grid(compute_log_density, mean=(0, 160, 800), p=(0, 1, 400))
