"""A coin shows one head in four tosses. The posterior of its bias is Beta(2, 4)."""

import numpy as np

import steelyard as sy


@sy.model
def coin(tosses, heads):
    theta = sy.sample("theta", sy.Uniform(0, 1))
    sy.observe(sy.Binomial(tosses, theta), heads)


post = sy.importance(coin(4, 1), 1_000_000, rng=0)
print(post.summary())
print(f"P(theta > 1/2) = {post.probability(post['theta'] > 0.5):.4f}; exactly 0.1875")

ax = post.plot("theta", prior=True)
grid = np.linspace(0, 1, 200)
ax.plot(grid, np.exp(sy.Beta(2, 4).logpdf(grid)), color="black", label="Beta(2, 4)")
ax.legend()
ax.figure.savefig("coin.png")
