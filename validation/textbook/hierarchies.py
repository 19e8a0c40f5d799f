"""Hierarchies and state-space models, written centred unless the name says otherwise."""

import numpy as np
from scipy import linalg, special, stats

import steelyard as sy
from quadrature import compute_log_scale_density, integrate_collapsed, integrate_on_grid, sum_last_axis
from references import read_reference, simulate_daily_returns, simulate_exam_answers

from .truth import compute_beta_moments, compute_gamma_moments, integrate_exchangeable_means, problem


@problem
def tumour_rates():
    rng = np.random.default_rng(11)
    rats = rng.integers(10, 50, 40)
    tumours = rng.binomial(rats, rng.beta(2.4, 14, 40))

    mean, kappa = sy.sample("mean", sy.Uniform(0, 1)), sy.sample("kappa", sy.Pareto(1.5, 1))
    rate = sy.sample("rate", sy.Beta(mean * kappa, (1 - mean) * kappa), size=40)
    sy.observe(sy.Binomial(rats, rate), tumours)
    sy.record("log_kappa", np.log(kappa))

    def compute_conditional(mean, log_kappa):
        a, b = mean * np.exp(log_kappa), (1 - mean) * np.exp(log_kappa)
        log_densities = sum_last_axis(stats.betabinom.logpmf(tumours, rats, a, b)) + compute_log_scale_density(
            stats.pareto(1.5), log_kappa
        )
        return log_densities, {"rate": compute_beta_moments(a + tumours, b + rats - tumours)}

    return integrate_collapsed(compute_conditional, mean=(0.04, 0.34, 60), log_kappa=(0, 12, 100))


@problem
def pump_failures():
    rng = np.random.default_rng(12)
    hours = np.geomspace(1, 125, 10)
    failures = rng.poisson(hours * rng.gamma(0.7, 1.1, 10))

    alpha, beta = sy.sample("alpha", sy.Exponential(rate=1)), sy.sample("beta", sy.Gamma(0.1, rate=1))
    rate = sy.sample("rate", sy.Gamma(alpha, rate=beta), size=10)
    sy.observe(sy.Poisson(rate * hours), failures)
    sy.record("log_alpha", np.log(alpha))
    sy.record("log_beta", np.log(beta))

    def compute_conditional(log_alpha, log_beta):
        alpha, beta = np.exp(log_alpha), np.exp(log_beta)
        prior = compute_log_scale_density(stats.expon(), log_alpha) + compute_log_scale_density(
            stats.gamma(0.1), log_beta
        )
        log_densities = prior + sum_last_axis(stats.nbinom.logpmf(failures, alpha, beta / (beta + hours)))
        return log_densities, {"rate": compute_gamma_moments(alpha + failures, beta + hours)}

    return integrate_collapsed(compute_conditional, log_alpha=(-6, 3, 90), log_beta=(-14, 4, 140))


@problem
def varying_slopes():
    rng = np.random.default_rng(13)
    days = np.arange(10) - 4.5
    group, x = np.repeat(np.arange(18), 10), np.tile(days, 18)
    y = rng.normal(rng.normal(300, 35, 18)[group] + rng.normal(10, 6, 18)[group] * x, 25)

    mu_a, tau_a = sy.sample("mu_a", sy.Normal(0, 500)), sy.sample("tau_a", sy.HalfCauchy(25))
    mu_b, tau_b = sy.sample("mu_b", sy.Normal(0, 50)), sy.sample("tau_b", sy.HalfCauchy(25))
    a, b = sy.sample("a", sy.Normal(mu_a, tau_a), size=18), sy.sample("b", sy.Normal(mu_b, tau_b), size=18)
    sy.observe(sy.Normal(a[group] + b[group] * x, sy.sample("sigma", sy.HalfCauchy(25))), y)

    # The days are centred, so each group's fitted level and slope are independent of each other and of the residuals.
    levels, slopes = y.reshape(18, 10).mean(axis=1), y.reshape(18, 10) @ days / (days @ days)
    squares = np.sum((y - levels[group] - slopes[group] * x) ** 2)

    def compute_conditional(tau_a, tau_b, sigma):
        log_level_density, mu_a, a = integrate_exchangeable_means(levels, sigma**2 / 10, tau_a, 500)
        log_slope_density, mu_b, b = integrate_exchangeable_means(slopes, sigma**2 / (days @ days), tau_b, 50)
        log_residual_density = (
            -72 * np.log(2 * np.pi * sigma**2) - squares / (2 * sigma**2) - 9 * np.log(10 * days @ days)
        )
        prior = sum(stats.halfcauchy.logpdf(scale, 0, 25) for scale in (tau_a, tau_b, sigma))
        return prior + log_level_density + log_slope_density + log_residual_density, {
            "mu_a": mu_a,
            "mu_b": mu_b,
            "a": a,
            "b": b,
        }

    return integrate_collapsed(compute_conditional, tau_a=(5, 125, 50), tau_b=(0, 24, 50), sigma=(16, 38, 30))


@problem
def rasch():
    pupil, item, correct = simulate_exam_answers()
    ability = sy.sample("ability", sy.Normal(0, sy.sample("spread", sy.HalfNormal(2))), size=35)
    difficulty = sy.sample("difficulty", sy.Normal(0, 2), size=12)
    sy.observe(sy.Bernoulli(logit=ability[pupil] - difficulty[item]), correct)
    return (read_reference("rasch"),)


@problem
def horseshoe():
    design = linalg.hadamard(32)[:, 1:13]
    y = np.random.default_rng(15).normal(design[:, :3] @ [2, -1, 0.5], 1)

    tau, local = sy.sample("tau", sy.HalfCauchy(1)), sy.sample("local", sy.HalfCauchy(1), size=12)
    beta = sy.sample("beta", sy.Normal(0, tau * local), size=12)
    sy.observe(sy.Normal(design @ beta, 1), y)
    sy.record("log_tau", np.log(tau))

    # The design is orthogonal, so given tau each coefficient is an integral over its own local scale.
    fitted = design.T @ y / 32
    log_residual_density = -10 * np.log(2 * np.pi) - np.sum((y - design @ fitted) ** 2) / 2 - 6 * np.log(32)
    log_local, step = np.linspace(-16, 16, 161, retstep=True)

    def compute_conditional(log_tau):
        variance = np.exp(2 * (log_tau + log_local))[..., None]
        log_densities = stats.norm.logpdf(fitted, 0, np.sqrt(variance + 1 / 32))
        log_densities += compute_log_scale_density(stats.halfcauchy(), log_local)[:, None] + np.log(step)
        weights, retained_fraction = special.softmax(log_densities, axis=1), variance / (variance + 1 / 32)
        mean, square = (
            np.sum(weights * x, axis=1)
            for x in (retained_fraction * fitted, (retained_fraction * fitted) ** 2 + retained_fraction / 32)
        )
        log_densities = (
            sum_last_axis(special.logsumexp(log_densities, axis=1))
            + compute_log_scale_density(stats.halfcauchy(), log_tau)
            + log_residual_density
        )
        return log_densities, {"beta": (mean, square - mean**2)}

    return integrate_collapsed(compute_conditional, log_tau=(-10, 4, 100))


@problem
def stochastic_volatility():
    mu, sigma = sy.sample("mu", sy.Normal(0, 5)), sy.sample("sigma", sy.HalfNormal(1))
    phi = sy.record("phi", 2 * sy.sample("persistence", sy.Beta(20, 1.5)) - 1)
    h = [sy.sample("h0", sy.Normal(mu, sigma / np.sqrt(1 - phi**2)))]
    for t in range(1, 40):
        h.append(sy.sample(f"h{t}", sy.Normal(mu + phi * (h[-1] - mu), sigma)))
    sy.observe(sy.Normal(0, np.exp(sy.record("h", np.stack(h)) / 2)), simulate_daily_returns())
    return (read_reference("stochastic_volatility"),)


@problem
def local_level():
    rng = np.random.default_rng(20)
    y = rng.normal(np.cumsum(rng.normal(0, 0.5, 40)), 1)

    drift, noise = sy.sample("drift", sy.HalfNormal(1)), sy.sample("noise", sy.HalfNormal(2))
    level = [sy.sample("level0", sy.Normal(0, drift))]
    for t in range(1, 40):
        level.append(sy.sample(f"level{t}", sy.Normal(level[-1], drift)))
    sy.observe(sy.Normal(sy.record("level", np.stack(level)), noise), y)

    # A random walk has covariance min(s, t), and its eigenvectors make the readings independent.
    spectrum, basis = np.linalg.eigh(np.minimum.outer(np.arange(1, 41), np.arange(1, 41)))

    def compute_conditional(drift, noise):
        variance = drift**2 * spectrum + noise**2
        prior = stats.halfnorm.logpdf(drift) + stats.halfnorm.logpdf(noise, 0, 2)
        retained_fraction = 1 - noise**2 / variance
        level = (retained_fraction * (y @ basis)) @ basis.T, (retained_fraction * noise**2) @ basis.T**2
        return prior + sum_last_axis(stats.norm.logpdf(y @ basis, 0, np.sqrt(variance))), {"level": level}

    return integrate_collapsed(compute_conditional, drift=(0, 2.5, 100), noise=(0, 2.5, 100))


@problem
def errors_in_variables():
    rng = np.random.default_rng(21)
    exact = rng.normal(0, 2, 30)
    x, y = rng.normal(exact, 0.7), rng.normal(1 + 0.8 * exact, 0.6)

    a, b = sy.sample("a", sy.Normal(0, 10)), sy.sample("b", sy.Normal(0, 10))
    sigma, true_x = sy.sample("sigma", sy.HalfNormal(2)), sy.sample("true_x", sy.Normal(0, 2), size=30)
    sy.observe(sy.Normal(true_x, 0.7), x)
    sy.observe(sy.Normal(a + b * true_x, sigma), y)

    variance = 1 / (2**-2 + 0.7**-2)
    x_estimate = variance * x / 0.7**2

    def compute_conditional(a, b, sigma):
        marginal_variance, residuals = sigma**2 + b**2 * variance, y - a - b * x_estimate
        prior = stats.norm.logpdf(a, 0, 10) + stats.norm.logpdf(b, 0, 10) + stats.halfnorm.logpdf(sigma, 0, 2)
        data = sum_last_axis(
            stats.norm.logpdf(residuals, 0, np.sqrt(marginal_variance)) + stats.norm.logpdf(x, 0, np.hypot(2, 0.7))
        )
        return prior + data, {
            "true_x": (
                x_estimate + b * variance * residuals / marginal_variance,
                variance * sigma**2 / marginal_variance,
            )
        }

    return integrate_collapsed(compute_conditional, a=(-0.2, 2.2, 30), b=(0.1, 1.5, 35), sigma=(0, 2, 40))


@problem
def crossed_effects():
    rng = np.random.default_rng(1)
    y = 23 + rng.normal(0, 0.8, (24, 1)) + rng.normal(0, 2, 6) + rng.normal(0, 0.55, (24, 6))

    tau_a, tau_b = sy.sample("tau_a", sy.HalfNormal(2)), sy.sample("tau_b", sy.HalfNormal(5))
    a, b = sy.sample("a", sy.Normal(0, tau_a), size=24), sy.sample("b", sy.Normal(0, tau_b), size=6)
    sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 50)) + a[:, None] + b, sy.sample("sigma", sy.HalfNormal(2))), y)

    # The design is balanced, so the grand mean and the three sums of squares of the ANOVA are independent.
    rows, columns = y.mean(axis=1, keepdims=True) - y.mean(), y.mean(axis=0) - y.mean()
    squares = [y.size * y.mean() ** 2, 6 * np.sum(rows**2), 24 * np.sum(columns**2)]
    squares.append(np.sum((y - y.mean() - rows - columns) ** 2))

    def compute_log_density(tau_a, tau_b, sigma):
        row_variance, column_variance = 6 * tau_a**2, 24 * tau_b**2
        variances = (
            sigma**2 + row_variance + column_variance + y.size * 50**2,
            sigma**2 + row_variance,
            sigma**2 + column_variance,
            sigma**2,
        )
        parts = zip((1, 23, 5, 115), squares, variances, strict=True)
        prior = sum(stats.halfnorm.logpdf(scale, 0, sd) for scale, sd in ((tau_a, 2), (tau_b, 5), (sigma, 2)))
        return prior - 0.5 * sum(df * np.log(2 * np.pi * v) + square / v for df, square, v in parts)

    return integrate_on_grid(compute_log_density, tau_a=(0.1, 2, 50), tau_b=(0, 20, 200), sigma=(0.3, 0.8, 40))


@problem
def non_centred():
    rng = np.random.default_rng(22)
    group = np.repeat(np.arange(4), 15)
    y = rng.normal(rng.normal(2, 0.7, 4)[group], 0.2)

    mu, tau = sy.sample("mu", sy.Normal(0, 5)), sy.sample("tau", sy.Exponential(rate=1))
    sy.observe(sy.Normal(mu + tau * sy.sample("z", sy.Normal(0, 1), size=4)[group], 0.2), y)

    means = y.reshape(4, 15).mean(axis=1)
    log_residual_density = stats.norm.logpdf(y, means[group], 0.2).sum() - 4 * stats.norm.logpdf(
        0, 0, 0.2 / np.sqrt(15)
    )

    def compute_conditional(tau):
        log_mean_density, mu, _ = integrate_exchangeable_means(means, 0.2**2 / 15, tau, 5)
        return log_mean_density + log_residual_density - tau, {"mu": mu}

    return integrate_collapsed(compute_conditional, tau=(0, 15, 3000))
