"""How many loaves to order, against a forecast of demand and a simulator of the delivery.

The order is the unknown, weighted by exp(SHARPNESS * expected profit). Demand and delivery are givens: were they
unknowns, the weights would favour the days on which they happen to suit the order.
"""

import matplotlib.pyplot as plt
import numpy as np

import steelyard as sy

PRICE, COST, SHARPNESS = 4.0, 1.0, 1.0
demand = sy.Forecast([0.1, 0.5, 0.9], [60, 100, 170], lower=0)


def sample_delivered_fraction(rng, size):
    """Some loaves are crushed, and one day in ten a van fails to come."""
    return rng.beta(18, 2, size) * np.where(rng.random(size) < 0.1, 0.5, 1.0)


delivery = sy.Sampler(sample_delivered_fraction, lower=0, upper=1)


def compute_profit(order, demand_count, fraction):
    return PRICE * np.minimum(order * fraction, demand_count) - COST * order


@sy.model
def bakery():
    order = sy.sample("order", sy.Uniform(0, 300))
    sy.factor(compute_profit(order, sy.given(demand), sy.given(delivery)), n=SHARPNESS)


post = sy.infer(bakery(), rng=0)
low, best, high = post.quantile("order", [0.025, 0.5, 0.975])
print(f"Order {best:.0f} loaves; anything from {low:.0f} to {high:.0f} does nearly as well.")

# A Monte Carlo check on independently simulated days.
days = demand.sample(100_000, rng=1), delivery.sample(100_000, rng=2)
orders = np.arange(50, 251)
profits = np.array([compute_profit(order, *days).mean() for order in orders])
print(
    f"Over 100,000 simulated days the best order is {orders[profits.argmax()]}, which earns {profits.max():.0f} a day."
)
print(f"Ordering the median demand, 100, earns {compute_profit(100, *days).mean():.0f}.")

figure, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
top.plot(orders, profits)
top.set_ylabel("mean profit in simulation")
post.plot("order", ax=bottom)
bottom.set_xlim(orders[0], orders[-1])
figure.savefig("forecast_policy.png")
