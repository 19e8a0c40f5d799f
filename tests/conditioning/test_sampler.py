"""Sampler: common draws, their independence, and their noise in the reported errors."""

import pickle

import numpy as np
import pytest
from scipy import stats

import steelyard as sy
from steelyard.density import cubature
from steelyard.density.likelihood import get_likelihood


@sy.model
def build_location_model(observed, n, likelihood=sy.Normal):
    sy.observe(likelihood(sy.sample("mu", sy.Normal(0, 1)), 1), observed, n=n)


def create_normal_sampler(seed=0):
    """Return a Sampler of Normal(2, 0.5) whose common draws depend on `seed`."""
    return sy.Sampler(lambda rng, size: np.random.default_rng([seed, rng.integers(2**62)]).normal(2, 0.5, size))


def test_reported_standard_errors_are_calibrated():
    z_scores = []
    for seed in range(40):
        posterior = sy.importance(build_location_model(create_normal_sampler(seed), 10), 200_000, rng=seed)
        z_scores.append(
            [
                (posterior.mean("mu") - 20 / 11) / posterior.mcse("mu"),
                (posterior.log_evidence + 13.456515) / posterior.log_evidence_se,
            ]
        )
    # Each score is about Student's t on 7 degrees of freedom, whose sd is 1.18; 40 of them estimate it to a sixth.
    assert np.all((np.std(z_scores, axis=0) > 0.6) & (np.std(z_scores, axis=0) < 1.8))
    exact = sy.importance(build_location_model(sy.Normal(2, 0.5), 10), 200_000, rng=seed)
    assert posterior.mcse("mu") > 1.2 * exact.mcse("mu")
    assert exact.weight_error is None


@pytest.mark.parametrize("likelihood", [sy.Laplace, lambda mu, scale: sy.StudentT(3, mu, scale)])
def test_a_sampler_agrees_with_its_distribution(likelihood):
    posterior, reference = (
        sy.infer(build_location_model(observed, 200, likelihood), rng=0)
        for observed in (create_normal_sampler(), sy.Normal(2, 0.5))
    )
    assert posterior.mean("mu") == pytest.approx(
        reference.mean("mu"), abs=4 * np.hypot(posterior.mcse("mu"), reference.mcse("mu"))
    )
    assert posterior.log_evidence == pytest.approx(reference.log_evidence, abs=4 * posterior.log_evidence_se)
    assert posterior.mcse("mu") < 0.05 * posterior.std("mu")


def test_an_event_too_rare_for_the_first_draws_is_found():
    @sy.model
    def build_failure_model():
        rare = sy.Sampler(lambda rng, size: rng.random(size) < 2e-5)
        sy.observe(sy.Bernoulli(sy.sample("p", sy.Beta(200, 1.5e6))), rare, n=5e4)

    posterior = sy.infer(build_failure_model(), ess=50_000, rng=0)
    assert posterior.mean("p") == pytest.approx(201 / (1.55e6 + 200), abs=4 * posterior.mcse("p"))
    assert posterior.mean("p") > 200.3 / (1.55e6 + 200)


def test_common_draws_are_cached_per_model_and_reproducible():
    sizes = []
    sampler = sy.Sampler(lambda rng, size: sizes.append(size) or rng.normal(size=size))
    model = build_location_model(sampler, 3, sy.Logistic)
    first, draw_count = sy.importance(model, 5000, rng=1), sum(sizes)
    sy.importance(model, 5000, rng=1)
    assert sum(sizes) == draw_count
    again = sy.importance(build_location_model(sampler, 3, sy.Logistic), 5000, rng=1)
    copied = sy.importance(pickle.loads(pickle.dumps(model)), 5000, rng=1)
    assert first.log_weights.tobytes() == again.log_weights.tobytes() == copied.log_weights.tobytes()


def test_columns_keep_their_dependence_and_separate_givens_are_independent():
    pairs = sy.Sampler(lambda rng, size: np.sort(rng.normal(size=size))[:, None] * [1, 2])

    @sy.model
    def build_slope_model(is_joint):
        a, b = sy.given(pairs)
        sy.observe(sy.Normal(sy.sample("s", sy.Normal(0, 1)) * (a if is_joint else sy.given(pairs)[0]), 1), b, n=3)

    for is_joint, mean in ((True, 1.5), (False, 0.0)):
        posterior = sy.infer(build_slope_model(is_joint), rng=0)
        assert posterior.mean("s") == pytest.approx(mean, abs=4 * posterior.mcse("s"))
        assert posterior.std("s") == pytest.approx(0.5, rel=0.05)


def test_mixture_of_all_distribution_types():
    parts = [
        create_normal_sampler(),
        sy.Empirical([0.5, 1]),
        sy.PiecewiseUniform([0, 1], [0, 6]),
        sy.Forecast([0.1, 0.9], [-1, 1]),
    ]
    mixture = sy.Mixture([*parts, stats.poisson(4)])
    posterior = sy.infer(build_location_model(mixture, 9), rng=0)
    assert posterior.mean("mu") == pytest.approx(0.9 * 1.95, abs=4 * posterior.mcse("mu"))
    assert mixture.sample(20_000, rng=0).mean() == pytest.approx(1.95, abs=4 * mixture.std() / 141)
    assert get_likelihood(build_location_model(sy.Mixture(parts[1:]), 9)).approximate is False


@pytest.mark.parametrize(
    ("draw", "likelihood"),
    [("standard_cauchy", sy.Normal), ("standard_exponential", lambda mu, _: sy.Uniform(0, 20 * np.exp(mu)))],
)
def test_non_convergent_average_raises(monkeypatch, draw, likelihood):
    monkeypatch.setattr(cubature, "MAX_DRAWS", 2**16)
    with pytest.raises(sy.InferenceError, match=r"observe at line.*has not settled"):
        sy.importance(
            build_location_model(sy.Sampler(lambda rng, size: getattr(rng, draw)(size)), 3, likelihood), 5000, rng=0
        )


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        ([1, 2], {}, "must be a function"),
        (lambda rng, size: rng.normal(), {}, "shape"),
        (lambda rng, size: rng.normal(size=(2, size)), {}, "one row for each draw"),
        (lambda rng, size: np.full(size, np.nan), {}, "finite"),
        (lambda rng, size: rng.normal(size=size), {"lower": 0}, "not between lower"),
        (lambda rng, size: rng.normal(size=size), {"lower": 1, "upper": 0}, "below upper"),
    ],
)
def test_invalid_sampler_raises(fn, options, message):
    with pytest.raises(sy.ModelError, match=message):
        build_location_model(sy.Sampler(fn, **options), 1)


@pytest.mark.parametrize("wrap", [lambda sampler: sampler, lambda sampler: sy.Mixture([sampler]), lambda s: [s]])
def test_rebuilt_model_uses_the_changed_function(wrap):
    settings = {}
    sampler = sy.Sampler(lambda rng, size: rng.normal(settings["mean"], 0.5, size))
    for settings["mean"] in (2, -1):
        posterior = sy.infer(build_location_model(wrap(sampler), 10), rng=0)
        assert posterior.mean("mu") == pytest.approx(settings["mean"] * 10 / 11, abs=4 * posterior.mcse("mu"))
        assert sampler.mean() == pytest.approx(settings["mean"], abs=4 * 0.5 / 256)


def test_rebuilt_model_uses_a_change_that_the_first_draws_do_not_show():
    settings = {}
    sampler = sy.Sampler(lambda rng, size: 1e3 * (rng.random(size) < settings["probability"]))
    for settings["probability"] in (0, 2e-4):
        posterior = sy.infer(build_location_model(sampler, 10), rng=0)
        assert posterior.mean("mu") == pytest.approx(settings["probability"] * 1e4 / 11, abs=4 * posterior.mcse("mu"))


def test_statements_of_one_model_share_common_draws():
    sizes = []
    sampler = sy.Sampler(lambda rng, size: sizes.append(size) or rng.normal(size=size))

    @sy.model
    def build_model():
        mu = sy.sample("mu", sy.Normal(0, 1))
        for _ in range(10):
            sy.observe(sy.Normal(mu, 1), sampler, n=0.1)

    sy.importance(build_model(), 1000, rng=0)
    assert sizes.count(4096) == 1


def test_function_that_changes_after_the_model_is_built_raises():
    @sy.model
    def build_model():
        mu = sy.sample("mu", sy.Normal(0, 1))
        for mean in (1, 5):
            sy.observe(sy.Normal(mu, 1), sy.Sampler(lambda rng, size: rng.normal(mean, 1, size)))  # noqa: B023

    with pytest.raises(sy.ModelError, match="a variable that it reads has changed"):
        sy.infer(build_model(), rng=0)


def test_function_that_ignores_its_generator_raises():
    shared = np.random.default_rng(0)
    for fn, message in (
        (lambda _, size: shared.normal(size=size), "randomness that does not come from its argument rng"),
        (lambda _, size: np.random.default_rng(0).normal(size=size), "same draws for different generators"),
    ):
        with pytest.raises(sy.ModelError, match=message):
            sy.infer(build_location_model(sy.Sampler(fn), 1), rng=0)


@pytest.mark.parametrize("seed", [0, 1])
def test_streams_with_one_seed_are_independent(seed):
    sampler, size = sy.Sampler(lambda rng, size: rng.random(size)), 4096
    streams = [
        sampler.sample(size, seed),
        sy.Empirical(np.arange(1000)).sample(size, seed),
        sy.Uniform(0, 1).sample(size, seed),
        np.random.default_rng(seed).random(size),
        sy.importance(sy.model(lambda: sy.sample("u", sy.Uniform(0, 1)))(), size, rng=seed)["u"],
        *(sampler.create_snapshot().get_common_draws(size, *key) for key in ((0, 0), (0, 1), (1, 0))),
    ]
    assert np.abs(np.corrcoef(streams) - np.eye(len(streams))).max() < 4 / np.sqrt(size)


def test_sampler_in_a_mixture_is_independent_of_the_same_sampler_in_another_given():
    sampler = sy.Sampler(lambda rng, size: rng.normal(size=size))

    @sy.model
    def build_model():
        first, second = sy.given(sy.Mixture([sy.Empirical([0]), sampler])), sy.given(sampler)
        sy.factor(sy.sample("x", sy.Normal(0, 1)) * np.tanh(first * second))

    posterior = sy.infer(build_model(), rng=0)
    assert posterior.mean("x") == pytest.approx(0, abs=4 * posterior.mcse("x"))
    assert posterior.mcse("x") < 0.03
