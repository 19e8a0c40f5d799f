"""`update` with unknowns that are local to a batch, and with factors that are part of the prior."""

import numpy as np
import pytest
from scipy import special, stats

import steelyard as sy
from steelyard.inference.update import combine_models

FIRST, SECOND = np.array([0.0, 1, -1, 2, 0.5]), np.array([3.0, 2, 4, 1, 5])


@sy.model
def measure_latents(y):
    mu, tau = sy.sample("mu", sy.Normal(0, 10)), sy.sample("tau", sy.HalfNormal(5))
    sy.observe(sy.Normal(sy.sample("theta", sy.Normal(mu, tau), size=len(y)), 0.5), y, name="y")


def integrate_tau(y, design):
    """The posterior mean of tau and the log evidence, with mu and theta integrated analytically."""
    grid = (np.arange(600) + 0.5) * 0.05
    covariances = [100 + tau**2 * design @ design.T + 0.25 * np.eye(len(y)) for tau in grid]
    logs = stats.halfnorm.logpdf(grid, scale=5) + [stats.multivariate_normal.logpdf(y, cov=c) for c in covariances]
    return special.softmax(logs) @ grid, special.logsumexp(logs) + np.log(0.05)


@pytest.mark.parametrize(("scope", "design"), [("local", np.eye(10)), ("shared", np.tile(np.eye(5), (2, 1)))])
def test_a_value_for_each_point_is_local_or_shared_as_declared(scope, design):
    first = sy.infer(measure_latents(FIRST), ess=1000, rng=0)
    with pytest.raises(sy.ModelError, match=r"local=\['theta'\].*shared=\['theta'\]"):
        first.update(measure_latents(SECOND))
    posterior = first.update(measure_latents(SECOND), rng=0, **{scope: ["theta"]})
    tau, log_evidence = integrate_tau(np.r_[FIRST, SECOND], design)
    assert posterior.mean("tau") == pytest.approx(tau, abs=4 * posterior.mcse("tau"))
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=4 * posterior.log_evidence_se)


def test_local_unknowns_are_remembered_for_any_length_and_for_one_model_passed_twice():
    model = measure_latents(FIRST[:2])
    posterior = (
        sy.infer(model, ess=1000, rng=0).update(model, rng=0, local="theta").update(measure_latents([4.0]), rng=0)
    )
    assert posterior.names == ("mu", "tau", "theta@1", "theta@2", "theta")
    tau, _ = integrate_tau(np.r_[FIRST[:2], FIRST[:2], 4], np.eye(5))
    assert posterior.mean("tau") == pytest.approx(tau, abs=4 * posterior.mcse("tau"))
    assert posterior.predict("y", rng=0).shape == (len(posterior), 1)
    with pytest.raises(sy.ModelError, match="was local in earlier updates"):
        posterior.update(model, shared="theta")


def sample_vector(size):
    return sy.sample("z", sy.Normal(0, 1), size=size)


def observe_normal(mean, y):
    sy.observe(sy.Normal(mean, 1), y)


def observe_in_loop(mu, x, y):
    for i, point in enumerate(y):
        observe_normal(sy.sample(f"z{i}", sy.Normal(mu, 1)), point)


def observe_elements(mu, x, y):
    for latent, point in zip(sample_vector(len(y)), y, strict=True):
        observe_normal(mu + latent, point)


PER_POINT = {
    "non-centred": lambda mu, x, y: observe_normal(mu + 2 * sample_vector(len(y)), y),
    "labels": lambda mu, x, y: observe_normal(np.where(sy.sample("z", sy.Bernoulli(0.5), size=len(y)), mu, 0), y),
    "increments": lambda mu, x, y: observe_normal(np.cumsum(np.append(mu, sample_vector(len(y) - 1))), y),
    "matrix": lambda mu, x, y: observe_normal(mu + sample_vector((2, len(y))).sum(axis=0), y),
    "factor": lambda mu, x, y: sy.factor(-((y - mu - sample_vector(len(y))) ** 2).sum(), prior=False),
    "censored": lambda mu, x, y: observe_normal(mu + sample_vector(len(y)), sy.Censored(y)),
    "one point": lambda mu, x, y: observe_normal(sy.sample("z", sy.Normal(mu, 1)), y[0]),
    "loop": observe_in_loop,
    "elements": observe_elements,
}
NOT_PER_POINT = {
    "coefficients": lambda mu, x, y: observe_normal(mu + x @ sample_vector(5), y),
    "groups": lambda mu, x, y: observe_normal(mu + sample_vector(5)[[0, 1, 1, 3, 4]], y),
    "few groups": lambda mu, x, y: observe_normal(mu + sample_vector(4)[[0, 1, 1, 2, 3]], y),
    "columns": lambda mu, x, y: observe_normal(mu + sample_vector(5), x),
    "vector": lambda mu, x, y: sy.observe(sy.MultivariateNormal(mu + sample_vector(5), np.eye(5)), y),
    "categories": lambda mu, x, y: sy.observe(
        sy.Categorical(
            sy.sample("z", sy.Dirichlet(np.ones(5))),
        ),
        [0, 0, 1, 2, 4],
    ),
    "conjugate": lambda mu, x, y: sy.observe(sy.Normal(sy.sample("z", sy.Normal(0, abs(mu))), abs(mu)), y[0]),
}


@pytest.mark.parametrize("name", PER_POINT | NOT_PER_POINT)
def test_only_values_for_each_point_need_a_declaration(name):
    add_statements, rng = (PER_POINT | NOT_PER_POINT)[name], np.random.default_rng(0)
    model = sy.model(lambda x, y: add_statements(sy.sample("mu", sy.Normal(0, 1)), x, y))
    old, new = (model(rng.normal(size=(5, 5)), y) for y in (FIRST, SECOND))
    if name in PER_POINT:
        with pytest.raises(sy.ModelError, match=r"local=\['z"):
            combine_models(old, new)
    else:
        assert [unknown.name for unknown in combine_models(old, new).unknowns] == ["mu", "z"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"local": ["thetas"]}, "the model's unknowns are"),
        ({"local": ["theta"], "shared": ["theta"]}, "both"),
        ({"local": 3}, "names of unknowns"),
        ({"local": ["mu"], "shared": ["theta"]}, "cannot depend on the batch"),
    ],
)
def test_invalid_declarations(options, message):
    with pytest.raises(sy.ModelError, match=message):
        combine_models(measure_latents(FIRST), measure_latents(SECOND), **options)


@sy.model
def penalize_level(y, prior, centre=0):
    mu = sy.sample("mu", sy.Uniform(-50, 50))
    sy.factor(-0.5 * (mu - centre) ** 2, prior=prior)
    sy.observe(sy.Normal(mu, 3), y)


@pytest.mark.parametrize(
    ("first_flag", "flag", "expected"), [(True, True, 50 / 19), (None, True, 50 / 19), (False, False, 0.5)]
)
def test_a_factor_counts_once_only_if_it_is_prior(first_flag, flag, expected):
    posterior = sy.infer(penalize_level([5.0], first_flag), ess=500, rng=0)
    for seed in range(9):
        posterior = posterior.update(penalize_level([5.0], flag), rng=seed)
    assert posterior.mean("mu") == pytest.approx(expected, abs=4 * posterior.mcse("mu"))
    if flag:
        log_evidence = stats.multivariate_normal.logpdf(np.full(10, 5.0), cov=1 + 9 * np.eye(10))
        assert posterior.log_evidence == pytest.approx(log_evidence, abs=4 * posterior.log_evidence_se)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ((None,), (None,), "prior=True.*prior=False"),
        ((True,), (True, 1), "cannot depend on the batch"),
        ((True,), (False,), "had prior=True"),
        ((False,), (True,), "prior=True"),
    ],
)
def test_ambiguous_and_inconsistent_factors_are_refused(old, new, message):
    with pytest.raises(sy.ModelError, match=message):
        combine_models(penalize_level(5.0, *old), penalize_level(4.0, *new))


def test_a_factor_that_varies_with_the_batch_is_an_observation():
    model = sy.model(lambda y: sy.factor(-0.5 * (sy.sample("mu", sy.Normal(0, 1)) - y) ** 2))
    posterior = sy.infer(model(1.0), ess=500, rng=0)
    for y in (2.0, 2.0, 2.0, 1.0):
        posterior = posterior.update(model(y), rng=0)
    assert posterior.mean("mu") == pytest.approx(8 / 6, abs=4 * posterior.mcse("mu"))
    assert len(posterior.model.statements) == 3


def test_prior_constraints_on_local_unknowns_are_normalised_for_each_batch():
    @sy.model
    def model(y):
        mu, z = sy.sample("mu", sy.Normal(0, 1)), sy.sample("z", sy.Normal(0, 1))
        sy.require(mu > 0, prior=True)
        sy.require(z > 0, prior=True)
        sy.observe(sy.Normal(z, 1), y)

    posterior = sy.infer(model(1.0), rng=0).update(model(-0.5), rng=0, local="z")
    expected = stats.skewnorm.logpdf([1.0, -0.5], 1, scale=np.sqrt(2)).sum()
    assert posterior.log_evidence == pytest.approx(expected, abs=4 * posterior.log_evidence_se)
