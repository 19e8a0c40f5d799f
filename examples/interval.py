"""Points are uniform on an unknown interval. Infer its lower bound and its length."""

import numpy as np

import steelyard as sy


@sy.model
def interval(points):
    a = sy.sample("a", sy.Exponential(rate=0.5))
    b = sy.sample("b", sy.Exponential(rate=1))
    sy.observe(sy.Uniform(a, a + b), points)


post = sy.importance(interval([2, 3, 2.1, 2.4, 3.14, 1.8]), 1_000_000, rng=0)
print(post.summary())
print(f"{np.mean(post.weights > 0):.1%} of the prior draws cover all six points.\n")

# Almost every prior draw has negligible weight for a million points, so use infer.
print("A million points between 2 and 3:")
print(sy.infer(interval(np.random.default_rng(0).uniform(2, 3, 1_000_000)), rng=0).summary())

post.plot_pairs()[0, 0].figure.savefig("interval.png")
