"""Online updates and predictions."""

import numpy as np
import pytest

import steelyard as sy
from problems import PROBLEMS
from steelyard.density.likelihood import get_likelihood
from steelyard.graph import find_ancestors
from steelyard.inference.update import combine_models


def sample_unknowns():
    return sy.sample("a", sy.Normal(0, 3)), sy.sample("b", sy.HalfNormal(3))


MODELS = {
    "normal": lambda a, b, x, y: sy.observe(sy.Normal(a, b), y),
    "known mean": lambda a, b, x, y: sy.observe(sy.Normal(1, b), y),
    "line": lambda a, b, x, y: sy.observe(sy.Normal(a + b * x, b), y),
    "gamma": lambda a, b, x, y: sy.observe(sy.Gamma(np.exp(a), rate=b), y),
    "poisson": lambda a, b, x, y: sy.observe(sy.Poisson(b), np.round(y)),
    "bernoulli": lambda a, b, x, y: sy.observe(sy.Bernoulli(logit=a), y > 1),
    "uniform": lambda a, b, x, y: (sy.observe(sy.Uniform(a, a + 4 * b), y), sy.require(a < y - 0.1)),
    "student": lambda a, b, x, y: sy.observe(sy.StudentT(3, a, b), y),
}
DISTRIBUTIONS = {"gamma": lambda a, b: sy.Gamma(np.exp(a), rate=b), "student": lambda a, b: sy.StudentT(3, a, b)}


def compute_log_weights(model):
    likelihood, grid = get_likelihood(model), np.linspace(0.5, 3, 7)
    inputs = dict(zip([unknown.node for unknown in model.unknowns], (1 - grid, grid), strict=True))
    plan = likelihood.build_plan([likelihood.log_weight])
    return plan.run(7, inputs)[0], plan.cost


@pytest.mark.parametrize("batch", [(), (1,), (5,)])
@pytest.mark.parametrize("name", MODELS)
def test_merged_batches_equal_all_the_data(name, batch):
    model = sy.model(lambda x, y: MODELS[name](*sample_unknowns(), x, y))
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, *batch)), rng.gamma(3, 0.5, (60, *batch))
    merged, costs = model(x[0], y[0]), []
    for i in range(1, 60):
        merged = combine_models(merged, model(x[i], y[i]))
        costs.append(compute_log_weights(merged)[1])
    np.testing.assert_allclose(
        compute_log_weights(merged)[0], compute_log_weights(model(x.ravel(), y.ravel()))[0], rtol=1e-10
    )
    # The newest batch may need a more careful form of its density, so single updates vary.
    assert name == "student" or np.median(costs[-10:]) <= max(costs[:20])
    assert len(find_ancestors(merged.get_roots())) < 250


@pytest.mark.parametrize("name", ["gamma", "student"])
def test_large_batches_of_close_points_merge_too(name):
    model = sy.model(lambda y, n: sy.observe(DISTRIBUTIONS[name](*sample_unknowns()), y, n=n))
    rng = np.random.default_rng(0)
    y, n = rng.uniform(2, 3, (30, 1500)), rng.integers(1, 3, (30, 1500))
    merged, costs = model(y[0], n[0]), []
    for i in range(1, 30):
        merged = combine_models(merged, model(y[i], n[i]))
        costs.append(compute_log_weights(merged)[1])
    np.testing.assert_allclose(
        compute_log_weights(merged)[0], compute_log_weights(model(y.ravel(), n.ravel()))[0], rtol=1e-10
    )
    assert name == "student" or max(costs[-10:]) <= max(costs[:10])


def test_a_stream_agrees_with_the_closed_form():
    @sy.model
    def model(dist):
        sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 1)), 1), dist, n=10)

    means = np.random.default_rng(0).normal(2, 0.3, 30)
    posterior = sy.infer(model(sy.Normal(means[0], 0.5)), ess=1000, rng=0)
    for seed, mean in enumerate(means[1:]):
        posterior = posterior.update(model(sy.Normal(mean, 0.5)), rng=seed)
    centre = 10 * means.sum() / 301
    log_evidence = -5 * np.sum(means**2 + 0.25 + np.log(2 * np.pi)) + 0.5 * (301 * centre**2 - np.log(301))
    assert posterior.ess >= 1000
    assert posterior.mean("mu") == pytest.approx(centre, abs=4 * posterior.mcse("mu"))
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=4 * posterior.log_evidence_se)
    assert len(posterior.model.statements) == 3


def test_a_batch_may_bring_unknowns_of_its_own():
    @sy.model
    def model(batch, y):
        mu = sy.sample("mu", sy.Normal(0, 1))
        sy.observe(sy.Normal(sy.sample(f"z{batch}", sy.Normal(mu, 1)), 1), y)

    posterior = sy.importance(model(0, 1.0), 1000, rng=0).update(model(1, 3.0), rng=0)
    assert posterior.mean("mu") == pytest.approx(1.0, abs=4 * posterior.mcse("mu"))


def test_a_changed_prior_is_refused():
    model = sy.model(lambda y: sy.observe(sy.Normal(sy.sample("mu", sy.Normal(y, 1)), 1), y))
    with pytest.raises(sy.ModelError, match="prior cannot depend on the batch"):
        sy.infer(model(1.0)).update(model(2.0))


def test_predict():
    posterior = sy.infer(PROBLEMS["coin"]().model, rng=0)
    heads = posterior.predict("heads", rng=1)
    assert (heads.shape, heads.dtype) == ((len(posterior),), np.int64)
    assert posterior.probability(heads == 0) == pytest.approx(5 / 18, abs=4 * posterior.mcse(heads == 0))
    with pytest.raises(sy.ModelError, match="the names are"):
        posterior.predict("tails")


def test_predict_for_arrays_loops_and_givens():
    @sy.model
    def model():
        mu = sy.sample("mu", sy.Normal(0, 1))
        sy.observe(sy.Normal(mu, 2), [0.0, 1.0, 2.0], name="array")
        sy.observe(sy.Normal(mu + sy.given(sy.Normal(5, 3)), 4), 5.0, name="given")
        for _ in range(2):
            sy.observe(sy.Normal(mu, 1), 0.0, name="loop")

    posterior = sy.infer(model(), ess=20_000, rng=0)
    for name, shape, mean, sd in (("array", (3,), 0, 2), ("given", (), 5, 5), ("loop", (2,), 0, 1)):
        noise = (posterior.predict(name, rng=0).T - posterior["mu"]).T
        assert noise.shape[1:] == shape
        np.testing.assert_allclose(noise.mean(axis=0), mean, atol=4 * sd / np.sqrt(len(noise)))
        np.testing.assert_allclose(noise.std(axis=0), sd, rtol=4 / np.sqrt(len(noise)))
