"""The models of the reference cases. Each is named after its file, and takes that file's data as keywords.

`real_prior` and `positive_prior` stand where the published model has a flat prior. Indices in the data start at 1.
"""

import numpy as np

import steelyard as sy


@sy.model
def coin_flips(same, flips, **_):
    sy.observe(sy.Binomial(sum(flips), sy.sample("theta", sy.Uniform(0, 1))), sum(same))


@sy.model
def radiata_pine(y, covariate):
    tau = sy.sample("tau", sy.Gamma(3, rate=180_000))
    alpha = sy.sample("alpha", sy.Normal(3000, (0.06 * tau) ** -0.5))
    beta = sy.sample("beta", sy.Normal(185, (6 * tau) ** -0.5))
    sy.observe(sy.Normal(alpha + beta * (covariate - np.mean(covariate)), tau**-0.5), y)


@sy.model
def coal_mining(y, **_):
    s = sy.sample("s", sy.DiscreteUniform(0, len(y) - 1))
    early, late = (sy.sample(name, sy.Exponential(rate=1)) for name in ("early", "late"))
    sy.observe(sy.Poisson(np.where(np.arange(len(y)) < s, early, late)), y)


@sy.model
def eight_schools(y, sigma, **_):
    mu, tau = sy.sample("mu", sy.Normal(0, 5)), sy.sample("tau", sy.HalfCauchy(5))
    theta = sy.record("theta", mu + tau * sy.sample("eta", sy.Normal(0, 1), size=len(y)))
    sy.observe(sy.Normal(theta, sigma), y)


@sy.model
def kidiq(kid_score, mom_iq, real_prior, **_):
    beta, sigma = sy.sample("beta", real_prior, size=2), sy.sample("sigma", sy.HalfCauchy(2.5))
    sy.observe(sy.Normal(beta[0] + beta[1] * mom_iq, sigma), kid_score)


@sy.model
def garch11(y, sigma1, real_prior, positive_prior, **_):
    mu, alpha0 = sy.sample("mu", real_prior), sy.sample("alpha0", positive_prior)
    alpha1, beta1 = sy.sample("alpha1", sy.Uniform(0, 1)), sy.sample("beta1", sy.Uniform(0, 1))
    sy.require(alpha1 + beta1 < 1)
    variance = sigma1**2
    for point in y:
        sy.observe(sy.Normal(mu, np.sqrt(variance)), point)
        variance = alpha0 + alpha1 * (point - mu) ** 2 + beta1 * variance


@sy.model
def gauss_mix(y, **_):
    mu, sigma = sy.sample("mu", sy.Normal(0, 2), size=2), sy.sample("sigma", sy.HalfNormal(2), size=2)
    theta = sy.sample("theta", sy.Beta(5, 5))
    sy.require(mu[0] < mu[1])
    sy.observe(sy.Mixture([sy.Normal(mu[0], sigma[0]), sy.Normal(mu[1], sigma[1])], [theta, 1 - theta]), y)


@sy.model
def diamonds(X, Y, **_):
    predictors = X[:, 1:] - X[:, 1:].mean(axis=0)
    b = sy.sample("b", sy.Normal(0, 1), size=predictors.shape[1])
    intercept = sy.sample("Intercept", sy.StudentT(3, 8, 10))
    sigma = sy.sample("sigma", sy.Truncated(sy.StudentT(3, 0, 10), lower=0))
    sy.observe(sy.Normal(intercept + predictors @ b, sigma), Y)


def observe_regression(y, columns, real_prior, positive_prior):
    design = np.column_stack([np.ones(len(y)), *columns])
    beta, sigma = sy.sample("beta", real_prior, size=design.shape[1]), sy.sample("sigma", positive_prior)
    sy.observe(sy.Normal(design @ beta, sigma), y)


@sy.model
def nes1972(partyid7, real_ideo, race_adj, age_discrete, educ1, gender, income, real_prior, positive_prior, **_):
    columns = [real_ideo, race_adj, *(age_discrete == band for band in (2, 3, 4)), educ1, gender, income]
    observe_regression(partyid7, columns, real_prior, positive_prior)


@sy.model
def logmesquite(weight, diam1, diam2, canopy_height, total_height, density, group, real_prior, positive_prior, **_):
    columns = [*np.log([diam1, diam2, canopy_height, total_height, density]), group]
    observe_regression(np.log(weight), columns, real_prior, positive_prior)


@sy.model
def pilots(y, group_id, scenario_id, n_groups, n_scenarios, **_):
    mu_a, mu_b = (sy.sample(name, sy.Normal(0, 1)) for name in ("mu_a", "mu_b"))
    sigma_a, sigma_b, sigma_y = (sy.sample(name, sy.Uniform(0, 100)) for name in ("sigma_a", "sigma_b", "sigma_y"))
    a = sy.sample("a", sy.Normal(10 * mu_a, sigma_a), size=n_groups)
    b = sy.sample("b", sy.Normal(10 * mu_b, sigma_b), size=n_scenarios)
    sy.observe(sy.Normal(a[group_id - 1] + b[scenario_id - 1], sigma_y), y)


def observe_varying_lines(y, x, group, group_count, mean_prior, scale_prior):
    mu_alpha, mu_beta = (sy.sample(name, mean_prior) for name in ("mu_alpha", "mu_beta"))
    sigma_alpha, sigma_beta, sigma_y = (sy.sample(f"sigma_{name}", scale_prior) for name in ("alpha", "beta", "y"))
    alpha = sy.sample("alpha", sy.Normal(mu_alpha, sigma_alpha), size=group_count)
    beta = sy.sample("beta", sy.Normal(mu_beta, sigma_beta), size=group_count)
    sy.observe(sy.Normal(alpha[group] + beta[group] * x, sigma_y), y)


@sy.model
def rats(y, x, xbar, rat, N, positive_prior, **_):
    observe_varying_lines(y, x - xbar, rat - 1, N, sy.Normal(0, 100), positive_prior)


@sy.model
def radon(log_radon, floor_measure, county_idx, J, **_):
    observe_varying_lines(log_radon, floor_measure, county_idx - 1, J, sy.Normal(0, 10), sy.HalfNormal(1))


@sy.model
def irt_2pl(y, **_):
    item_count, person_count = y.shape
    sigma_theta, sigma_a, sigma_b = (sy.sample(f"sigma_{name}", sy.HalfCauchy(2)) for name in ("theta", "a", "b"))
    theta = sy.sample("theta", sy.Normal(0, sigma_theta), size=person_count)
    a = sy.sample("a", sy.LogNormal(0, sigma_a), size=item_count)
    b = sy.sample("b", sy.Normal(sy.sample("mu_b", sy.Normal(0, 5)), sigma_b), size=item_count)
    sy.observe(sy.Bernoulli(logit=a[:, None] * (theta - b[:, None])), y)


def expand_lsat_answers(response, culm):
    """A row of answers for each student, from the distinct rows and their cumulative counts."""
    return np.repeat(response, np.diff(culm, prepend=0), axis=0)


@sy.model
def lsat(response, culm, **_):
    answers = expand_lsat_answers(response, culm)
    alpha, beta = sy.sample("alpha", sy.Normal(0, 100), size=answers.shape[1]), sy.sample("beta", sy.HalfNormal(100))
    theta = sy.sample("theta", sy.Normal(0, 1), size=len(answers))
    sy.observe(sy.Bernoulli(logit=beta * theta[:, None] - alpha), answers)


def build_election_design(black, female, v_prev_full, **data):
    """The design matrix of the fixed effects, and for each varying effect its 0-based indices and its size."""
    design = np.column_stack([np.ones(len(black)), black, female, v_prev_full, female * black])
    columns = {"a": "age", "b": "edu", "c": "age_edu", "d": "state", "e": "region_full"}
    return design, {name: (data[column] - 1, data[f"n_{column}"]) for name, column in columns.items()}


@sy.model
def election88(y, **data):
    design, groupings = build_election_design(**data)
    logit = design @ sy.sample("beta", sy.Normal(0, 100), size=design.shape[1])
    for name, (indices, size) in groupings.items():
        sigma = sy.sample(f"sigma_{name}", sy.Uniform(0, 100))
        logit = logit + sy.sample(name, sy.Normal(0, sigma), size=size)[indices]
    sy.observe(sy.Bernoulli(logit=logit), y)


@sy.model
def gp_poisson(x, k, **_):
    rho, alpha = sy.sample("rho", sy.Gamma(25, rate=4)), sy.sample("alpha", sy.HalfNormal(2))
    covariance = alpha**2 * np.exp(-0.5 * (np.subtract.outer(x, x) / rho) ** 2) + 1e-10 * np.eye(len(x))
    # f = L z, with the Cholesky factor L computed a column at a time from Schur complements.
    z, f = sy.sample("z", sy.Normal(0, 1), size=len(x)), 0.0
    for index in range(len(x)):
        pivot = np.maximum(covariance[index, index], 1e-10)  # Only rounding takes it below the diagonal term.
        column = covariance[:, index] / np.sqrt(pivot) * (np.arange(len(x)) >= index)
        f, covariance = f + column * z[index], covariance - np.outer(column, column)
    sy.observe(sy.Poisson(np.exp(sy.record("f", f))), k)


@sy.model
def hmm(y, **_):
    log_rows = [np.log(sy.sample(name, sy.Dirichlet([1, 1]))) for name in ("theta1", "theta2")]
    mu = sy.sample("mu", sy.Normal(np.array([3, 10]), 1))
    sy.require((mu[0] > 0) & (mu[0] < mu[1]))
    log_forward = sy.Normal(mu, 1).logpdf(y[0]) + np.log(0.5)
    for point in y[1:]:
        log_predicted = np.logaddexp(log_forward[0] + log_rows[0], log_forward[1] + log_rows[1])
        log_forward = log_predicted + sy.Normal(mu, 1).logpdf(point)
    sy.factor(sy.logsumexp(log_forward))


@sy.model
def lynx_hare(y_init, y, ts, **_):
    theta = sy.sample("theta", sy.Truncated(sy.Normal(np.tile([1, 0.05], 2), np.tile([0.5, 0.05], 2)), lower=0))
    z_init = sy.sample("z_init", sy.LogNormal(np.log(10), 1), size=2)
    sigma = sy.sample("sigma", sy.LogNormal(-1, 1), size=2)

    def compute_log_growth(log_state):
        # The clip keeps a step finite at extreme prior draws. Posterior populations are under 200.
        prey, predators = np.exp(np.minimum(log_state, 20))
        return np.stack([theta[0] - theta[1] * predators, theta[3] * prey - theta[2]])

    # The classical Runge-Kutta method, with three steps between observations.
    log_states = [np.log(z_init)]
    for step in np.repeat(np.diff(ts, prepend=0) / 3, 3):
        slopes = [compute_log_growth(log_states[-1])]
        for fraction in (0.5, 0.5, 1):
            slopes.append(compute_log_growth(log_states[-1] + fraction * step * slopes[-1]))
        log_states.append(log_states[-1] + step / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3]))
    sy.observe(sy.LogNormal(np.stack(log_states[::3]), sigma), np.vstack([y_init, y]))
