"""The cases of ``reference`` as lists of shards."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

import statopt

METHODS = ("preconditioned_lbfgs", "lbfgs", "gd", "agd", "dane", "dane_hb", "spag")


def split(values, cuts):
    ends = [0, *cuts, values.shape[0]]
    return [values[start:stop] for start, stop in pairwise(ends)]


def problem_of(case, X=None, y=None, **changes):
    """By default in three shards, with ``y`` whole."""
    if X is None:
        count = len(case.X)
        X = split(sp.csr_array(case.X) if case.sparse else case.X, [count // 4, count // 2])
    return statopt.problems.ERM(X, case.y if y is None else y, **case.keywords() | changes)


def assert_same_answer(result, case, atol=1e-5):
    """``result``, at a tight tolerance, has the coefficients that one machine finds."""
    alone = statopt.minimize(case.problem(), tol=1e-12)
    np.testing.assert_allclose(result.x, alone.x, atol=atol)
    np.testing.assert_allclose(result.intercept, alone.intercept, atol=atol)
