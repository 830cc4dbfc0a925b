"""The greeks of a European call, from a pricing function written with math and scipy.stats."""

import math

from scipy.stats import norm

import duals


def call_price(spot, volatility, years, strike=100.0, rate=0.03):
    spread = volatility * math.sqrt(years)
    d1 = (math.log(spot / strike) + rate * years) / spread + spread / 2
    return spot * norm.cdf(d1) - strike * math.exp(-rate * years) * norm.cdf(d1 - spread)


market = (105.0, 0.25, 0.5)
delta, vega, decay = duals.grad(call_price, argnums=(0, 1, 2))(*market)
gamma = duals.derivative(call_price, order=2)(*market)

print(f"price {call_price(*market):.4f}")
print(f"delta {delta:.4f}, gamma {gamma:.4f}, vega {vega:.4f}, theta {-decay:.4f}")
