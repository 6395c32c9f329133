"""Variance and semideviation choose different portfolios when returns are skewed.

Needs the plot extra.
"""

import matplotlib.pyplot as plt
import numpy as np

import statopt
from statopt.problems import MeanSemideviation, MeanVariance

# Synthetic daily returns in percent. The first two assets have the same mean and variance, but
# one has rare crashes and the other rare windfalls.
rng = np.random.default_rng(0)
days, names = 50_000, ["crashes", "windfalls", "growth", "bonds"]
jumps = rng.gamma(0.25, 2, (days, 2)) - 0.5
shocks = np.c_[jumps * [-1, 1], rng.normal(size=(days, 2)) * [1.8, 0.4]]
returns = shocks - shocks.mean(axis=0) + [0.05, 0.05, 0.09, 0.01]

aversions = np.geomspace(0.005, 1, 40)
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for kind, axis in zip([MeanVariance, MeanSemideviation], axes, strict=True):
    results = [statopt.minimize(kind(returns, risk_aversion=a)) for a in aversions]
    axis.stackplot(aversions, np.array([result.x for result in results]).T, labels=names)
    axis.set(title=kind.__name__, xlabel="risk aversion", xscale="log")
    axis.margins(0)
    last = results[-1]
    weights = ", ".join(f"{name} {share:.0%}" for name, share in zip(names, last.x, strict=True))
    print(f"{kind.__name__} at aversion 1: {weights}; proven within {last.gap:.0e}")
axes[0].set_ylabel("weight")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
plt.show()
