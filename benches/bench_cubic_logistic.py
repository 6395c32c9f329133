"""svrc and arc against SciPy on logistic regression with the Geman-McClure penalty.

Every method starts at zero and runs to a gradient norm of 1e-8.
Usage: OMP_NUM_THREADS=1 python bench_cubic_logistic.py [DATA ...]
"""

import sys
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dsyrk
from scipy.optimize import minimize
from scipy.special import expit

import corpora
import statopt
from statopt.problems import ERM, FiniteSum
from statopt.regularizers import GemanMcClure
from timing import best_times, print_header, print_row

TOL = 1e-8
STRENGTH = 1e-4


def synthetic(n, d=100, seed=0):
    """Gaussian rows whose covariance has the condition number 1e4, and noisy labels."""
    rng = np.random.default_rng(seed)
    mixing = np.logspace(0, -2, d)[:, None] * np.linalg.qr(rng.standard_normal((d, d)))[0]
    X = rng.standard_normal((n, d)) @ mixing
    return X, np.sign(X @ rng.standard_normal(d) + rng.logistic(size=n))


DATA = {
    "50k": partial(synthetic, 50_000),
    "500k": partial(synthetic, 500_000),
    "a9a": partial(corpora.libsvm, "a9a.libsvm.gz"),
    "w8a": partial(corpora.libsvm, "w8a.libsvm.gz"),
    "2k": partial(synthetic, 2000, 20),
    "text": partial(corpora.rcv1_shaped, 3000, 8000),
}


class Logistic:
    """The objective for SciPy. Margins are shared between calls, and Hessians use syrk."""

    def __init__(self, X, y, strength=STRENGTH):
        self.X, self.y, self.strength, self.at = X, y, strength, None
        self.XT = X.T

    @cached_property
    def dense(self):
        return self.X.toarray() if sp.issparse(self.X) else self.X

    def fun(self, x):
        z = self.y * (self.X @ x)
        p, q = expit(-z), 1 / (1 + x * x)
        self.at, self.weights = x.copy(), p * (1 - p) / len(z)
        self.diagonal = self.strength * q * q * (8 * q - 6)
        losses = np.log1p(np.exp(-np.abs(z))) - np.minimum(z, 0)
        gradient = self.XT @ (-self.y * p) / len(z) + 2 * self.strength * x * q * q
        self.gradient_norm = np.linalg.norm(gradient)
        return losses.mean() + self.strength * (x * x * q).sum(), gradient

    def move(self, x):
        if not np.array_equal(x, self.at):
            self.fun(x)

    def hess(self, x):
        self.move(x)
        upper, roots = np.diag(self.diagonal).T, np.sqrt(self.weights)[:, None]
        for start in range(0, len(roots), 512):  # blocks that stay in the cache
            block = self.dense[start : start + 512] * roots[start : start + 512]
            upper = dsyrk(1.0, block.T, 1.0, upper, overwrite_c=True)
        return upper + np.triu(upper, 1).T

    def hessp(self, x, v):
        self.move(x)
        return self.XT @ (self.weights * (self.X @ v)) + self.diagonal * v

    def stop(self, x):
        """L-BFGS-B's own test is on the largest entry of the gradient."""
        if self.gradient_norm <= TOL:
            raise StopIteration


def as_callbacks(X, y, strength):
    """The same problem as a user would write it in NumPy."""

    def fun(x, batch):
        rows, signs = X[batch], y[batch]
        z = signs * (rows @ x)
        losses = np.log1p(np.exp(-np.abs(z))) - np.minimum(z, 0)
        return losses.mean(), -(signs * expit(-z)) @ rows / len(z)

    def hess(x, batch):
        rows = X[batch]
        p = expit(rows @ x)
        rows *= np.sqrt(p * (1 - p) / len(p))[:, None]
        return rows.T @ rows

    penalty = GemanMcClure(strength)
    return FiniteSum(fun, n=len(y), dimension=X.shape[1], hess=hess, regularizer=penalty)


def calls(X, y, strength=STRENGTH):
    def ours(method, **options):
        problem = ERM(X, y, loss="logistic", regularizer=GemanMcClure(strength))
        return statopt.minimize(problem, method=method, tol=TOL, n_threads=1, options=options)

    peer = Logistic(X, y, strength)
    scipy = partial(minimize, peer.fun, np.zeros(X.shape[1]), jac=True)
    limited = {"gtol": 0, "ftol": 0, "maxcor": 50 if X.shape[1] < 1000 else 10}
    solvers = {
        "svrc": partial(ours, "svrc"),
        "svrc, adaptive": partial(ours, "svrc", variant="adaptive"),
        "arc": partial(ours, "arc"),
        "trust-krylov": partial(scipy, method="trust-krylov", hessp=peer.hessp, tol=TOL),
        "L-BFGS-B": partial(scipy, method="L-BFGS-B", callback=peer.stop, options=limited),
    }
    if X.shape[1] < 1000:
        callbacks = partial(statopt.minimize, as_callbacks(peer.dense, y, strength), tol=TOL)
        solvers["trust-exact"] = partial(scipy, method="trust-exact", hess=peer.hess, tol=TOL)
        solvers["svrc, FiniteSum"] = partial(callbacks, method="svrc")
    return peer, solvers


def main(names):
    measures = ["ms", "time / svrc's", "objective", "gradient norm"]
    print_header(["data", "method", *measures, "gradient samples / n", "Hessian samples / n"])
    for name in names:
        X, y = DATA[name]()
        peer, solvers = calls(X, y)
        results = {}

        def run(method, solvers=solvers, results=results):
            results[method] = solvers[method]()

        times = best_times({method: partial(run, method) for method in solvers}, patience=2.5)
        for method, result in results.items():
            value, gradient = peer.fun(result.x)
            samples = ["", ""]
            if isinstance(result, statopt.Result):
                samples = [result.details[f"{k}_samples"] / len(y) for k in ("gradient", "hessian")]
            speed = 1e3 * times[method], times[method] / times["svrc"]
            print_row(
                name, method, *speed, f"{value:.7f}", f"{np.linalg.norm(gradient):.0e}", *samples
            )


if __name__ == "__main__":
    main(sys.argv[1:] or DATA)
