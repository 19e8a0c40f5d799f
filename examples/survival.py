"""A Weibull survival regression on durations and event flags, with a survival curve for each arm.

The trial is synthetic: this script draws its patients, and the drug multiplies their times by 1.6.
"""

import matplotlib.pyplot as plt
import numpy as np

import steelyard as sy

MONTHS = np.linspace(0, 36, 73)


@sy.model
def fit_survival(treated, times):
    shape = sy.sample("shape", sy.LogNormal(0, 1))
    scale = sy.sample("scale", sy.LogNormal(2.5, 1))
    ratio = sy.sample("ratio", sy.LogNormal(0, 1))
    sy.observe(sy.Weibull(shape, scale * ratio**treated), times)
    sy.record("placebo", sy.Weibull(shape, scale).sf(MONTHS))
    sy.record("drug", sy.Weibull(shape, scale * ratio).sf(MONTHS))


rng = np.random.default_rng(0)
treated = np.arange(300) % 2
lifetime, follow_up = 12 * 1.6**treated * rng.weibull(1.4, 300), rng.uniform(6, 36, 300)
duration, event = np.minimum(lifetime, follow_up), lifetime <= follow_up

post = sy.infer(fit_survival(treated, sy.Censored.from_events(duration, event)), rng=0)
print(post.marginal("shape", "scale", "ratio"))

ax = plt.subplots(layout="constrained")[1]
for arm in ("placebo", "drug"):
    post.plot_band(MONTHS, arm, ax, label=arm)
ax.set(xlabel="months", ylabel="fraction surviving, with 95% band", title="A synthetic trial")
ax.figure.savefig("survival.png")
