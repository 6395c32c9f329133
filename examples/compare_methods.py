"""How fast four methods close the gap on one sparse problem. Needs the plot extra."""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp

import statopt
from statopt import plot

rng = np.random.default_rng(0)
X = sp.random_array((20_000, 2000), density=0.01, format="csr", random_state=rng)
y = X @ rng.normal(size=2000) > rng.logistic(size=20_000)
problem = statopt.problems.ERM(X, y, loss="logistic", l2=1e-4, fit_intercept=True)

results = [statopt.minimize(problem, method=m) for m in ("auto", "saga", "svrg", "sarah")]
for result in results:
    print(f"{result.method}: {result.fun:.7f}, {result.status} after {result.passes:.0f} passes")
plot.convergence(*results)
plt.show()
