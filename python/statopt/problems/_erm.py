"""Linear models."""

from .._problem import Problem


class ERM(Problem):
    """Empirical risk minimisation."""
