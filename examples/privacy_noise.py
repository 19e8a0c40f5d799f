"""Case counts of eight districts are released with Laplace noise, for privacy. What is the rate? (Simulated data.)

Conditioning on the distribution that each release leaves for its count needs no model of the mechanism, and takes
negative releases. But it takes that distribution as exact: the noise does not widen the interval, and truncating
it at 0 biases small counts up. Where the mechanism is published, make the counts unknowns, which avoids both.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import steelyard as sy

RATE, EPSILON = 4.0, 0.125
THOUSANDS = np.array([1.5, 3, 4, 6, 8, 9, 12, 15])
rng = np.random.default_rng(0)
true_counts = rng.poisson(RATE * THOUSANDS)
released = true_counts + stats.dlaplace(EPSILON).rvs(len(true_counts), random_state=rng)


@sy.model
def cases(counts):
    rate = sy.sample("rate", sy.Gamma(2, rate=0.5))
    sy.observe(sy.Poisson(rate * THOUSANDS), counts)


@sy.model
def with_mechanism(released):
    rate = sy.sample("rate", sy.Gamma(2, rate=0.5))
    counts = sy.sample("counts", sy.Poisson(rate * THOUSANDS))
    sy.observe(sy.Laplace(counts, 1 / EPSILON), released)


count_distributions = [sy.Truncated(stats.dlaplace(EPSILON, loc=count), lower=0) for count in released]
models = {
    "the secret counts": cases(true_counts),
    "a distribution for each count": cases(count_distributions),
    "the counts as unknowns": with_mechanism(released),
}
print(f"Released: {released}. The true rate is {RATE} per thousand.")
figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
for name, model in models.items():
    post = sy.infer(model, ess=20_000, rng=0)
    low, high = post.interval("rate")
    print(f"  {name:<30} {post.mean('rate'):.2f}, 95% from {low:.2f} to {high:.2f}")
    ax.stairs(*post.histogram("rate", np.linspace(2, 6, 51), density=True), linewidth=2, label=name)
ax.axvline(RATE, color="black", linestyle="--", label="true rate")
ax.set(xlabel="cases per thousand", ylabel="posterior density")
ax.legend(fontsize="small")
figure.savefig("privacy_noise.png")
