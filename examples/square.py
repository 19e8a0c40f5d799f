"""A noisy reading of x squared cannot tell x from -x, so the posterior has two equal modes."""

import steelyard as sy


@sy.model
def square(reading):
    x = sy.sample("x", sy.Uniform(-1, 1))
    sy.record("size", abs(x))
    sy.observe(sy.Normal(x**2, 0.1), reading)


post = sy.importance(square(0.2), 1_000_000, rng=0)
print(post.summary())
print(f"P(x > 0) = {post.probability(post['x'] > 0):.3f}")

post.plot("x", prior=True).figure.savefig("square.png")
