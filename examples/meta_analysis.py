"""A random-effects meta-analysis of hospital stays, from studies that report different statistics.

The studies are synthetic: this script draws each one's patients, and keeps only what a paper would print.
"""

import matplotlib.pyplot as plt
import numpy as np

import steelyard as sy

MEDIAN, TAU, SIGMA = 7.0, 0.25, 0.6


def round_quantiles(x, levels, digits):
    return {level: np.quantile(x, level).round(digits) for level in levels}


WEEKS = [0, 7, 14, 21, np.inf]
FORMATS = {
    "quartiles": lambda x: sy.Summary(len(x), round_quantiles(x, [0.25, 0.5, 0.75], 1)),
    "mean and sd": lambda x: sy.Summary(len(x), mean=x.mean().round(1), sd=x.std(ddof=1).round(1)),
    "median and range": lambda x: sy.Summary(len(x), round_quantiles(x, [0, 0.5, 1], 0)),
    "counts by week": lambda x: sy.Binned(WEEKS, np.histogram(x, WEEKS)[0]),
}


@sy.model
def build_stay_model(reports):
    median = sy.sample("median", sy.LogNormal(np.log(10), 1))
    tau = sy.sample("tau", sy.HalfNormal(0.5))
    sigma = sy.sample("sigma", sy.HalfNormal(1))
    for name, report in reports.items():
        study_median = sy.sample(name, sy.LogNormal(np.log(median), tau))
        sy.observe(sy.LogNormal(np.log(study_median), sigma), report)


rng = np.random.default_rng(0)
reports, truth = {}, {}
for n, kind in zip([120, 45, 30, 200, 25, 80, 60, 50], 2 * list(FORMATS), strict=True):
    name = f"{kind}, n = {n}"
    truth[name] = rng.lognormal(np.log(MEDIAN), TAU)
    reports[name] = FORMATS[kind](rng.lognormal(np.log(truth[name]), SIGMA, n))

post = sy.infer(build_stay_model(reports), rng=0)
print("Synthetic studies:", *reports.values(), sep="\n  ")
for name, value in {"median": MEDIAN, "tau": TAU, "sigma": SIGMA}.items():
    low, high = post.quantile(name, [0.025, 0.975])
    print(f"{name}: {post.mean(name):.2f} (95% interval {low:.2f} to {high:.2f}; truth {value})")

low, middle, high = np.transpose([post.quantile(name, [0.025, 0.5, 0.975]) for name in [*reports, "median"]])
labels = [*reports, "pooled"]
figure, ax = plt.subplots(layout="constrained")
ax.errorbar(middle, labels, xerr=[middle - low, high - middle], fmt="o", label="posterior, 95% interval")
ax.plot([*truth.values(), MEDIAN], labels, "kx", zorder=3, label="truth")
ax.set(xlabel="median stay (days)", title="Eight synthetic studies")
ax.invert_yaxis()
figure.legend(loc="outside lower center", ncols=2)
figure.savefig("meta_analysis.png")
