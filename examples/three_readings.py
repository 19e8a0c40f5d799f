"""Three readings of "z is Normal(0, 1), and y is about x + z", with y = 3.

As an unknown, z shifts to explain part of y. As a given, it keeps its distribution, and x explains it all.
The example is from Tolpin, Zhou, Rainforth and Yang (ICML 2021).
"""

import matplotlib.pyplot as plt

import steelyard as sy


@sy.model
def naive(y):
    x = sy.sample("x", sy.Gamma(2, rate=2))
    z = sy.sample("z", sy.Normal(0, 1))
    sy.observe(sy.Normal(x + z, 1), y)


@sy.model
def stochastic(y):
    x = sy.sample("x", sy.Gamma(2, rate=2))
    z = sy.given(sy.Normal(0, 1))
    sy.observe(sy.Normal(x + z, 1), y)


@sy.model
def transformed(y):
    """The stochastic reading, averaged analytically: E (y - x - z)**2 = (y - x)**2 + 1."""
    x = sy.sample("x", sy.Gamma(2, rate=2))
    sy.observe(sy.Normal(x, 1), y)


figure, ax = plt.subplots(layout="constrained")
for model, style in ((naive, "-"), (stochastic, "-"), (transformed, "--")):
    post = sy.importance(model(3), 1_000_000, rng=0)
    print(
        f"{model.__name__:<12} x = {post.mean('x'):.3f}, sd {post.std('x'):.3f}, log evidence {post.log_evidence:.3f}"
    )
    heights, edges = post.histogram("x", [k / 10 for k in range(56)], density=True)
    ax.stairs(heights, edges, linestyle=style, linewidth=2, label=model.__name__)
ax.set(xlabel="x", ylabel="posterior density")
ax.legend()
figure.savefig("three_readings.png")
