"""`infer` is right by default, on each of its routes."""

import numpy as np
import pytest
from scipy import stats

import steelyard as sy
from error_bars import fit_by_smc
from hard_posteriors import HARD_POSTERIORS
from problems import PROBLEMS
from quadrature import integrate_on_grid
from scoring import Problem, compute_errors, compute_z_scores
from textbook import TEXTBOOK


@pytest.mark.parametrize("name", PROBLEMS)
def test_known_answers(name):
    problem = PROBLEMS[name]()
    posterior = sy.infer(problem.model, rng=0)
    assert posterior.ess >= 4000
    assert max(compute_errors(posterior, problem)) < 0.1
    if problem.log_evidence is not None:
        assert posterior.log_evidence == pytest.approx(problem.log_evidence, abs=5 * posterior.log_evidence_se + 1e-3)


@pytest.mark.parametrize(("name", "route"), [("coin", "prior"), ("vast_prior", "proposal")])
def test_routes(name, route):
    posterior = sy.infer(PROBLEMS[name]().model, ess=50_000, rng=0)
    assert (posterior.route, posterior.ess >= 50_000) == (route, True)


@pytest.mark.parametrize("name", ["unequal_modes", "one_in_a_million", "interval", "through_apply", "switches"])
def test_the_smc_route(name):
    problem = PROBLEMS[name]()
    posterior = fit_by_smc(problem.model, 0)
    assert (posterior.route, 4000 <= posterior.ess <= len(posterior)) == ("smc", True)
    assert posterior.log_evidence == pytest.approx(problem.log_evidence, abs=4 * posterior.log_evidence_se)
    for quantity, (mean, _) in problem.moments.items():
        assert np.all(np.abs(posterior.mean(quantity) - mean) < 4.5 * posterior.mcse(quantity))


@pytest.mark.parametrize(("noise", "seed"), [(0.02, 2), (0.02, 3), (0.02, 4), (0.02, 7), (0.004, 3)])
def test_the_ends_of_a_thin_curved_ridge_are_followed(noise, seed):
    @sy.model
    def product():
        sy.observe(sy.Normal(sy.sample("a", sy.Normal(0, 10)) * sy.sample("b", sy.Normal(0, 10)), noise), 5)

    # Given a, the other factor integrates out. The two have the same marginal.
    a = np.linspace(-70, 70, 100_001)
    density = stats.norm.pdf(a, 0, 10) * stats.norm.pdf(5, 0, np.hypot(10 * a, noise))
    sd = np.sqrt(np.average(a**2, weights=density))
    posterior = sy.infer(product(), rng=seed)
    assert (posterior.std("a"), posterior.std("b")) == pytest.approx((sd, sd), rel=0.08)


@pytest.mark.parametrize(
    ("name", "seed"),
    [("occupancy", 1), ("repeated_counts", 3), ("crossed_effects", 0), ("non_centred", 0), ("non_centred", 1)],
)
def test_latent_unknowns_that_move_with_their_parents(name, seed):
    problem = TEXTBOOK[name]()
    posterior = sy.infer(problem.model, rng=seed)
    assert max(compute_errors(posterior, problem)) < 0.07
    assert posterior.log_evidence == pytest.approx(problem.log_evidence, abs=4 * posterior.log_evidence_se)


def test_an_effect_may_be_undefined_where_it_is_not_used():
    @sy.model
    def model():
        a, z = sy.sample("a", sy.Normal(0, 1)), sy.sample("z", sy.Normal(0, 1), size=3)
        sy.observe(sy.Normal(np.where(a > 0, np.sqrt(a) * z, z), 0.05), [0.5, -1, 1])

    def log_density(a):
        sd = np.sqrt(np.where(a > 0, a, 1) + 0.05**2)
        return stats.norm.logpdf(a) + sum(stats.norm.logpdf(y, 0, sd) for y in (0.5, -1, 1))

    assert (
        max(compute_errors(sy.infer(model(), rng=0), Problem(None, *integrate_on_grid(log_density, a=(-8, 8, 16_000)))))
        < 0.1
    )


def test_a_random_simulator_stays_with_its_weight():
    noise = np.random.default_rng(0)

    @sy.model
    def model():
        mu = sy.sample("mu", sy.Normal(0, 100))
        sy.observe(sy.Normal(sy.record("z", sy.apply(noise.normal, mu)), 0.5), 3)

    posterior = sy.infer(model(), rng=0)
    assert (posterior.std("mu"), posterior.std("z")) == pytest.approx((np.sqrt(1.25), 0.5), rel=0.06)


def test_overflow_in_a_far_tail_is_not_the_models_fault():
    @sy.model
    def model():
        odds = np.exp(sy.sample("logit", sy.Normal(0, 1000)))
        sy.observe(sy.Binomial(100, sy.record("p", odds / (1 + odds))), 30)

    posterior = sy.infer(model(), rng=0)
    assert posterior.mean("p") == pytest.approx(0.3, abs=4 * posterior.mcse("p"))


def test_an_improper_posterior_raises():
    @sy.model
    def model():
        sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 1)), sy.sample("sigma", sy.HalfNormal(1))), [1.5] * 10)

    with pytest.raises(sy.InferenceError, match="scale"):
        sy.infer(model(), rng=0)


@pytest.mark.parametrize("ess", [0, -5, 1.5, "many", 10**12])
def test_wrong_ess(ess):
    with pytest.raises(ValueError, match="ess"):
        sy.infer(PROBLEMS["coin"]().model, ess=ess)


@pytest.mark.parametrize("run", [sy.infer, lambda model, rng: sy.importance(model, 20_000, rng=rng)])
@pytest.mark.parametrize("noise", [2.0, 0.05])
def test_records_under_a_constraint_can_be_parameters(run, noise):
    @sy.model
    def rooted():
        t = sy.sample("t", sy.Normal(0, 1))
        sy.require(t > 0)
        sy.record("pair", np.stack([np.log(t), t]))
        sy.observe(sy.Normal(sy.record("root", np.sqrt(t)), noise), 0.1)

    post = run(rooted(), rng=0)
    draws = sy.Normal(post["root"], 1).sample(rng=1)
    assert np.isfinite(draws).all()
    assert np.isfinite(post["pair"]).all()
    np.testing.assert_array_equal(post["pair"][:, 1], post["t"])
    np.testing.assert_allclose(post["root"][post["t"] > 0] ** 2, post["t"][post["t"] > 0])
    assert run is not sy.infer or (post["t"] > 0).all()


def test_a_point_of_infinite_density_is_named():
    model = sy.model(lambda: sy.observe(sy.Weibull(sy.sample("k", sy.LogNormal(0, 1)), 2), [0.0, 2.0]))
    with pytest.raises(sy.ModelError, match="infinite density"):
        sy.infer(model(), rng=0)


@pytest.mark.parametrize(
    "name", ["prior_conflict", "model_indicator", "binned_mixture", "many_cosine_modes", "regression_tail_46"]
)
def test_hard_posteriors_have_no_bias(name):
    problem = HARD_POSTERIORS[name]()
    scores = [compute_z_scores(sy.infer(problem.model, ess=1000, rng=seed), problem) for seed in range(10)]
    for label in scores[0]:
        z_scores = np.array([each[label][0] for each in scores])
        assert np.abs(z_scores).max() < 4.5, label
        assert np.abs(z_scores.mean(axis=0)).max() < 4 / np.sqrt(10), label


@pytest.mark.parametrize("variant", ["callback", "constraint", "integer"])
def test_a_mode_far_from_the_prior_is_found_without_a_smooth_density(variant):
    heights = 170 + 7 * stats.norm.ppf((np.arange(180) + 0.5) / 180)

    @sy.model
    def model():
        mu = sy.sample("mu", sy.Poisson(20) if variant == "integer" else sy.Normal(0, 10))
        sy.require(mu < (169 if variant == "constraint" else 200))
        mean = sy.apply(np.copy, mu) if variant == "callback" else mu
        sy.observe(sy.Normal(mean, sy.sample("sigma", sy.HalfCauchy(5))), heights)

    def compute_log_density(mu, sigma):
        log_prior = stats.poisson.logpmf(mu, 20) if variant == "integer" else stats.norm.logpdf(mu, 0, 10)
        log_likelihood = 180 * (stats.norm.logpdf(mu, 170, sigma) - heights.var() / (2 * sigma**2))
        return log_prior + stats.halfcauchy.logpdf(sigma, 0, 5) + log_likelihood

    axis = {"callback": (160, 180, 400), "constraint": (160, 169, 400), "integer": (159.5, 180.5, 21)}[variant]
    problem = Problem(model(), *integrate_on_grid(compute_log_density, mu=axis, sigma=(4, 12, 200)))
    assert max(compute_errors(sy.infer(problem.model, rng=0), problem)) < 0.1


def test_the_prior_route_does_not_miss_a_narrow_mode():
    @sy.model
    def model():
        distance = np.square(sy.sample("x", sy.Normal(0, 1), size=2) - 1).sum()
        sy.factor(np.log1p(3e5 / np.square(1 + distance / 1e-5)))

    posterior = sy.infer(model(), rng=0)
    expected = np.log1p(3 * np.pi * stats.norm.pdf(1) ** 2)
    assert posterior.log_evidence == pytest.approx(expected, abs=4 * posterior.log_evidence_se)


@pytest.mark.parametrize("name", ["coin", "simplex"])
def test_resampled_particles_are_equally_weighted_with_true_errors(name, tmp_path):
    problem = PROBLEMS[name]()
    ((quantity, (mean, _)),) = problem.moments.items()
    posteriors = [sy.infer(problem.model, ess=500, rng=seed) for seed in range(40)]
    scores = np.array([(each[quantity].mean(axis=0) - mean) / each.mcse(quantity) for each in posteriors])
    assert np.abs(scores.mean(axis=0)).max() < 4 / np.sqrt(40)
    assert 0.6 < scores.std() < 1.4
    assert min(each.ess for each in posteriors) >= 500
    posterior = posteriors[0]
    assert np.ptp(posterior.weights) == 0
    assert np.mean(np.diff(posterior.families) == 0) < 0.01
    posterior.save(tmp_path / "posterior.npz")
    loaded = sy.load(tmp_path / "posterior.npz")
    np.testing.assert_allclose(
        [loaded.ess, *np.ravel(loaded.mcse(quantity))], [posterior.ess, *np.ravel(posterior.mcse(quantity))]
    )


def test_without_resampling_or_evidence():
    posterior = sy.infer(PROBLEMS["coin"]().model, rng=0, resample=False, evidence=False)
    assert posterior.mean("theta") == pytest.approx(1 / 3, abs=4 * posterior.mcse("theta"))
    assert posterior["theta"].mean() == pytest.approx(0.5, abs=0.02)
    assert np.isnan([posterior.log_evidence, posterior.log_evidence_se]).all()


@pytest.mark.parametrize(("location", "scale"), [(0.0, 1.0), (1e9, 1e7), (0.0, 1e-6)])
def test_flat_priors_give_the_classical_posterior(location, scale):
    observed = np.random.default_rng(0).normal(location, scale, 20)
    model = sy.model(
        lambda: sy.observe(sy.Normal(sy.sample("mu", sy.Flat()), sy.sample("sd", sy.HalfFlat())), observed)
    )
    posterior = sy.infer(model(), rng=0)
    variance, expected = posterior["sd"] ** 2, stats.invgamma(9, scale=10 * observed.var()).mean()
    assert posterior.mean("mu") == pytest.approx(observed.mean(), abs=4 * posterior.mcse("mu"))
    assert posterior.mean(variance) == pytest.approx(expected, abs=4 * posterior.mcse(variance))
    assert np.isnan(posterior.log_evidence)


@pytest.mark.parametrize(
    "body",
    [
        lambda: sy.sample("a", sy.Flat()),
        lambda: sy.sample("a", sy.HalfFlat()),
        lambda: sy.observe(sy.Normal(0, sy.sample("a", sy.HalfFlat())), 1.0),
        lambda: sy.observe(sy.Bernoulli(logit=sy.sample("a", sy.Flat())), [1, 1, 1]),
    ],
)
def test_an_improper_posterior_names_its_unknown(body):
    with pytest.raises(sy.InferenceError, match=r"posterior is improper.*'a'"):
        sy.infer(sy.model(body)(), rng=0)


def test_too_many_unknowns_raise():
    with pytest.raises(sy.InferenceError, match=r"100,000 unknowns.*100,001"):
        sy.infer(sy.model(lambda: sy.sample("x", sy.Normal(0, 1), size=100_001))(), rng=0)


def test_a_large_model_without_a_gradient_raises():
    @sy.model
    def model():
        sy.observe(sy.Normal(sy.apply(np.sin, sy.sample("x", sy.Normal(0, 1), size=300)), 0.1), np.zeros(300))

    with pytest.raises(sy.InferenceError, match="300 unknowns"):
        sy.infer(model(), rng=0)


def test_a_large_model_reaches_constraints_that_no_prior_draw_satisfies():
    observed = np.linspace(2, 4, 210)

    @sy.model
    def model():
        x = sy.sample("x", sy.Normal(0, 3), size=210)
        sy.require(x > 0)
        sy.observe(sy.Normal(x, 0.2), observed)

    posterior = sy.infer(model(), ess=500, rng=0, evidence=False)
    assert np.abs(posterior.mean("x") - observed * 225 / 226).max() < 5 * 0.2 / np.sqrt(500)


def test_the_rows_of_two_fits_with_one_seed_are_uncorrelated():
    model = sy.model(lambda heads: sy.observe(sy.Binomial(10_000, sy.sample("p", sy.Beta(1, 1))), heads))
    first, second = (sy.infer(model(heads), rng=0)["p"][:8000] for heads in (521, 522))
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / np.sqrt(8000)


@pytest.mark.parametrize(
    ("observed", "noise", "mu_sd"),
    [
        (10.5 + np.linspace(-0.2, 0.2, 15), np.full(15, 0.1), 1.0),
        (np.append(np.linspace(-0.06, 0.06, 8), [25.0, -25.0]), np.append(np.full(8, 0.05), [4.0, 4.0]), 10.0),
    ],
    ids=["prior_conflict", "outliers"],
)
@pytest.mark.parametrize("seed", range(2))
def test_both_modes_of_a_hierarchical_scale_are_found(observed, noise, mu_sd, seed):
    @sy.model
    def model():
        mu, tau = sy.sample("mu", sy.Normal(0, mu_sd)), sy.sample("tau", sy.HalfCauchy(2))
        sy.record("log_tau", np.log(tau))
        sy.observe(sy.Normal(sy.sample("theta", sy.Normal(mu, tau), size=len(observed)), noise), observed)

    def compute_log_density(log_tau):
        variances = np.exp(2 * log_tau)[:, None] + noise**2
        precision, shift = (1 / variances).sum(axis=1) + mu_sd**-2, (observed / variances).sum(axis=1)
        log_density = stats.norm.logpdf(observed, 0, np.sqrt(variances)).sum(axis=1) + shift**2 / (2 * precision)
        return log_density - np.log(precision * mu_sd**2) / 2 + stats.halfcauchy.logpdf(np.exp(log_tau), 0, 2) + log_tau

    problem = Problem(model(), *integrate_on_grid(compute_log_density, log_tau=(-16, 12, 4000)))
    posterior = sy.infer(problem.model, ess=1000, rng=seed)
    assert posterior.log_evidence == pytest.approx(problem.log_evidence, abs=4 * posterior.log_evidence_se)
    assert posterior.mean("log_tau") == pytest.approx(problem.moments["log_tau"][0], abs=4 * posterior.mcse("log_tau"))
