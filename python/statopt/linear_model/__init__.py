"""scikit-learn's linear models, solved to a proven optimum. Needs the ``sklearn`` extra.

Parameters that define the model have scikit-learn's meanings and defaults. The solver's are:

``tol`` : float, 1e-6
    The relative distance from the optimum to prove. ``gap_`` holds what was proven.
``max_iter`` : int or None
    A limit on outer iterations; by default only the budget of ``method="auto"`` applies.
``n_jobs`` : int or None
    Threads. ``None`` and -1 take the CPUs that this process may use, which inside a joblib worker
    is that worker's share.
``random_state`` : int, RandomState or None
    Seeds the order of the rows. ``None`` is seed 0, so fits are reproducible.
``warm_start`` : bool
    Start from the last fit, if it has the same shape.
``solver``, ``dual``, ``precompute``, ``selection``, ``copy_X``
    Accepted with scikit-learn's values, and without effect: they choose among its algorithms, and
    here the choice is automatic. ``X`` is never written to.

Coefficients are float64 whatever the data's type.

``X`` may be in shards: a Dask array or DataFrame, or a list of matrices. Predictions for Dask input
are lazy arrays, and ``n_rounds_`` counts the rounds of communication of such a fit.
"""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "statopt.linear_model needs scikit-learn: pip install scikit-learn"
    ) from error

from ._classification import LinearSVC, LogisticRegression
from ._path import RegularizationPath, regularization_path
from ._regression import ElasticNet, Lasso, Ridge

__all__ = [
    "ElasticNet",
    "Lasso",
    "LinearSVC",
    "LogisticRegression",
    "RegularizationPath",
    "Ridge",
    "regularization_path",
]

# Pickles name a class by its module, and must outlive the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__
