"""One party holds rain records, another commute times, and nobody holds the pairs. (Simulated data.)

A cyclist takes a taxi (30 minutes) when rain is forecast, and otherwise rides: 15 minutes if dry, 60 if caught out.
How good is the forecast? After the commute example of Tolpin, Zhou, Rainforth and Yang (ICML 2021).
"""

import matplotlib.pyplot as plt
import numpy as np

import steelyard as sy

DAYS, TRUTH = 2000, {"rain": 0.3, "hit": 0.75, "false_alarm": 0.1}
DRY, TAXI, WET = sy.Normal(15, 2), sy.Normal(30, 4), sy.Normal(60, 8)

rng = np.random.default_rng(0)
rained = rng.random(DAYS) < TRUTH["rain"]
warned = rng.random(DAYS) < np.where(rained, TRUTH["hit"], TRUTH["false_alarm"])
minutes = np.select([warned, rained], [TAXI.sample(DAYS, rng), WET.sample(DAYS, rng)], DRY.sample(DAYS, rng))
# The only data that each party shares:
weather, times = sy.Bernoulli(rained.mean()), sy.Empirical(np.sort(minutes))


def build_time_distribution(rain, hit, false_alarm):
    weights = [(1 - rain) * (1 - false_alarm), rain * hit + (1 - rain) * false_alarm, rain * (1 - hit)]
    return sy.Mixture([DRY, TAXI, WET], weights)


@sy.model
def two_margins(weather, times):
    """Each party's distribution is observed under the model's margin for it."""
    rain, hit, false_alarm = (sy.sample(name, sy.Uniform(0, 1)) for name in TRUTH)
    sy.observe(sy.Bernoulli(rain), weather, n=DAYS)
    sy.observe(build_time_distribution(rain, hit, false_alarm), times, n=DAYS)


@sy.model
def all_pairs(weather, times):
    """Two givens in one term are independent, so this model assumes, wrongly, that time is independent of rain."""
    rain, hit, false_alarm = (sy.sample(name, sy.Uniform(0, 1)) for name in TRUTH)
    today = sy.given(weather)
    sy.observe(sy.Bernoulli(rain), today, n=DAYS)
    sy.observe(build_time_distribution(today, hit, false_alarm), times, n=DAYS)


figure, axes = plt.subplots(1, 3, figsize=(9, 2.6), sharey=True, layout="constrained")
for row, model in enumerate((two_margins, all_pairs)):
    post = sy.infer(model(weather, times), rng=0)
    print(model.__name__)
    for ax, (name, truth) in zip(axes, TRUTH.items(), strict=True):
        low, median, high = post.quantile(name, [0.025, 0.5, 0.975])
        print(f"  {name:<12} {median:.2f}, 95% from {low:.2f} to {high:.2f}; truly {truth}")
        ax.errorbar(median, row, xerr=[[median - low], [high - median]], fmt="o", capsize=4)
        ax.axvline(truth, color="black", linestyle="--")
        ax.set(xlabel=name, yticks=[0, 1], yticklabels=["two margins", "all pairs"], ylim=(1.5, -0.5))
figure.suptitle("Medians and 95% intervals; the truth is dashed")
figure.savefig("several_parties.png")
