"""Low-rank factorisation started at zero, a saddle that first-order methods never leave."""

import numpy as np
from scipy.optimize import minimize

from statopt.cubic import arc

rng = np.random.default_rng(0)
size, rank = 200, 4
truth = rng.standard_normal((size, rank))
noise = rng.standard_normal((size, size))
M = truth @ truth.T + noise + noise.T


def misfit(x):
    U = x.reshape(size, rank)
    residual = U @ U.T - M
    return (residual**2).sum() / 4, (residual @ U).ravel()


def hessp(x, v):
    U, V = x.reshape(size, rank), v.reshape(size, rank)
    return (U @ (U.T @ V + V.T @ U) + V @ (U.T @ U) - M @ V).ravel()


zero = np.zeros(size * rank)
print(f"optimum    {(np.linalg.eigvalsh(M)[:-rank] ** 2).sum() / 4:.4f}")
print(f"L-BFGS-B   {minimize(misfit, zero, jac=True, method='L-BFGS-B').fun:.4f}")
print(f"trust-ncg  {minimize(misfit, zero, jac=True, hessp=hessp, method='trust-ncg').fun:.4f}")
print(f"arc        {minimize(misfit, zero, jac=True, hessp=hessp, method=arc).fun:.4f}")
