"""Each hour a gateway reports the distribution of its noisy sensors' readings, and drops them. (Simulated data.)"""

import matplotlib.pyplot as plt
import numpy as np

import steelyard as sy

LEVEL, SPREAD, NOISE, HOURS = 20.0, 1.5, 1.0, 24


@sy.model
def temperatures(readings, count):
    level, spread = sy.sample("level", sy.Normal(15, 10)), sy.sample("spread", sy.HalfNormal(5))
    sy.observe(sy.Normal(level, np.hypot(spread, NOISE)), readings, n=count)


def generate_reports(rng):
    for count in rng.integers(5, 30, HOURS):
        readings = rng.normal(LEVEL, SPREAD, count) + rng.normal(0, NOISE, count)
        yield sy.Normal(readings.mean(), readings.std()), count


post, history = None, {"level": [], "spread": []}
for hour, report in enumerate(generate_reports(np.random.default_rng(0))):
    model = temperatures(*report)
    post = sy.infer(model, rng=hour) if post is None else post.update(model, rng=hour)
    for name, rows in history.items():
        rows.append(post.quantile(name, [0.025, 0.5, 0.975]))
print(f"After {HOURS} hours; the true level is {LEVEL} and the true spread {SPREAD}.")
print(post.summary())

figure, axes = plt.subplots(2, sharex=True, layout="constrained")
hours = np.arange(1, HOURS + 1)
for ax, (name, rows), true_value in zip(axes, history.items(), (LEVEL, SPREAD), strict=True):
    low, median, high = np.transpose(rows)
    ax.fill_between(hours, low, high, alpha=0.3, label="95% interval")
    ax.plot(hours, median, label="median")
    ax.axhline(true_value, color="black", linestyle="--", label="truth")
    ax.set_ylabel(name)
ax.set_xlabel("hour")
ax.legend(ncols=3)
figure.savefig("online_updates.png")
