"""The population of New York State in 1960, from published summaries of two samples of 100 municipalities.

The data are from Rubin (1983), and the model is from Tolpin, Zhou, Rainforth and Yang, "Probabilistic Programs
with Stochastic Conditioning" (ICML 2021). Sizes are lognormal, with mean m and variance s2.
"""

import matplotlib.pyplot as plt
import numpy as np

import steelyard as sy

TOWNS, CENSUS, N = 804, 13_776_663, 100
LEVELS = [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]
SAMPLES = {  # mean, sd, quantiles
    "Sample 1": (19_667, 142_218, [164, 308, 891, 2081, 6049, 25_130, 1_424_815]),
    "Sample 2": (38_505, 228_625, [162, 315, 863, 1740, 5239, 41_718, 1_809_578]),
}


@sy.model
def build_distribution_model(mean, sd, quantiles, flat):
    """The quantiles, joined by straight lines, are taken for the distribution of the sizes."""
    m = sy.sample("m", sy.Normal(mean, sd / np.sqrt(N)))
    if flat:
        s2 = np.exp(sy.sample("log_s2", sy.Uniform(16, 34)))
    else:
        s2 = sy.sample("s2", sy.InverseGamma(N / 2, N / 2 * sd**2))
    sy.require(m > 0)
    sigma = sy.record("sigma", np.sqrt(np.log1p(s2 / m**2)))
    mu = sy.record("mu", np.log(m) - sigma**2 / 2)
    sy.observe(sy.LogNormal(mu, sigma), sy.PiecewiseUniform(LEVELS, quantiles), n=N)


@sy.model
def build_summary_model(mean, sd, quantiles):
    """The numbers are taken for statistics of a sample. The priors do not use them."""
    mu, sigma = sy.sample("mu", sy.Normal(8, 3)), sy.sample("sigma", sy.HalfNormal(3))
    sy.observe(sy.LogNormal(mu, sigma), sy.Summary(N, dict(zip(LEVELS, quantiles, strict=True)), mean, sd))


print(f"The {TOWNS} municipalities of New York State held {CENSUS / 1e6:.1f} million people in 1960.")
figure, axes = plt.subplots(2, sharex=True, figsize=(8, 5), layout="constrained")
for ax, (name, table) in zip(axes, SAMPLES.items(), strict=True):
    print(f"\n{name:<36}{'mu':>6}{'sigma':>7}{'total':>7}   95% interval, millions")
    models = {
        "Distribution, inverse gamma prior": build_distribution_model(*table, flat=False),
        "Distribution, flat prior on log s2": build_distribution_model(*table, flat=True),
        "Summary": build_summary_model(*table),
    }
    for row, (label, model) in enumerate(models.items()):
        post = sy.infer(model, rng=0).resample(20_000, rng=1)
        total = sy.LogNormal(post["mu"], post["sigma"]).sample((TOWNS, len(post)), rng=2).sum(axis=0) / 1e6
        low, median, high = post.quantile(total, [0.025, 0.5, 0.975])
        verdict = "holds" if low <= CENSUS / 1e6 <= high else "misses"
        print(
            f"  {label:<34}{post.mean('mu'):6.2f}{post.mean('sigma'):7.2f}{median:7.1f}"
            f"   {low:4.1f} to {high:4.1f}, {verdict} the census"
        )
        ax.errorbar(median, row, xerr=[[median - low], [high - median]], fmt="o", capsize=4)
    ax.axvline(CENSUS / 1e6, color="black", linestyle="--", label="census")
    ax.set(title=name, yticks=range(len(models)), yticklabels=[*models], ylim=(len(models) - 0.5, -0.5))
ax.set(xlabel="population in millions: median and 95% interval", xlim=0)
ax.legend(loc="lower right")
figure.savefig("new_york.png")
print("\nReal sizes have a heavier tail than a lognormal, so Summary, which fits the sample as it is, runs low.")
print("Straight lines up to the maximum put 5% of towns in that tail. The plot is in new_york.png.")
