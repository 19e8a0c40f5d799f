"""Did a release make the 99th percentile worse? The evidence is a Prometheus histogram for each release.

The buckets are synthetic: 3% of requests are slow in v1 and 4% in v2, so the true p99 goes from 0.81 s to 0.96 s.
"""

import re

import matplotlib.pyplot as plt
import numpy as np

import steelyard as sy

SCRAPE = """
request_seconds_bucket{release="v1",le="0.025"} 4249
request_seconds_bucket{release="v1",le="0.05"} 12552
request_seconds_bucket{release="v1",le="0.1"} 18223
request_seconds_bucket{release="v1",le="0.25"} 19448
request_seconds_bucket{release="v1",le="0.5"} 19654
request_seconds_bucket{release="v1",le="1"} 19865
request_seconds_bucket{release="v1",le="2.5"} 19990
request_seconds_bucket{release="v1",le="+Inf"} 20000
request_seconds_bucket{release="v2",le="0.025"} 4113
request_seconds_bucket{release="v2",le="0.05"} 12337
request_seconds_bucket{release="v2",le="0.1"} 18023
request_seconds_bucket{release="v2",le="0.25"} 19277
request_seconds_bucket{release="v2",le="0.5"} 19517
request_seconds_bucket{release="v2",le="1"} 19818
request_seconds_bucket{release="v2",le="2.5"} 19982
request_seconds_bucket{release="v2",le="+Inf"} 20000
"""


@sy.model
def fit_lognormal(buckets):
    seconds = sy.LogNormal(sy.sample("mu", sy.Normal(-3, 2)), sy.sample("sigma", sy.HalfNormal(1)))
    sy.observe(seconds, buckets, name="seconds")
    sy.record("p99", seconds.ppf(0.99))


@sy.model
def fit_mixture(buckets):
    mu, sigma = sy.sample("mu", sy.Normal(-3, 2), size=2), sy.sample("sigma", sy.HalfNormal(1), size=2)
    slow = sy.sample("slow", sy.Uniform(0, 1))
    sy.require(mu[0] < mu[1], prior=True)
    seconds = sy.Mixture([sy.LogNormal(mu[0], sigma[0]), sy.LogNormal(mu[1], sigma[1])], [1 - slow, slow])
    sy.observe(seconds, buckets, name="seconds")
    sy.record("p99", seconds.ppf(0.99))


rng = np.random.default_rng(0)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
draws = {}
for release in ("v1", "v2"):
    buckets = sy.Binned.from_cumulative(dict(re.findall(rf'release="{release}",le="(.+)"}} (\S+)', SCRAPE)))
    fits = {
        "lognormal": sy.infer(fit_lognormal(buckets), rng=rng),
        "mixture": sy.infer(fit_mixture(buckets), rng=rng),
    }
    # The evidence compares models of the same buckets, and never one release with the other.
    for name, probability in sy.compare(fits).probability.items():
        low, high = fits[name].interval("p99")
        print(f"{release}, {name}: probability {probability:.3f}, p99 from {low:.2f} to {high:.2f} s")
    fits["mixture"].plot("p99", right, label=release)
    # Each fit has its own weights, so make them equal before pairing the draws at random.
    draws[release] = rng.permutation(fits["mixture"].resample(4000, rng)["p99"])
print(f"p99 is worse in v2 with probability {np.mean(draws['v2'] > draws['v1']):.3f}")

for name, post in fits.items():
    post.plot_fit("seconds", left, label=name)
left.set_title("v2")
figure.savefig("latency_buckets.png")
