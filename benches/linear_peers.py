"""Other libraries' solvers for a cell, and the search for each one's best tolerance.

A peer is ``prepare() -> fit``, where ``fit(tol)`` returns coefficients and an intercept. Preparing
puts the data in the peer's preferred layout and is not timed.
"""

import multiprocessing
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model

from linear_cells import ACCURACY, Cell

Fit = Callable[[float], tuple[Any, Any]]
MANY = 100_000
_converted: dict[Any, Any] = {}


def _estimator(cell: Cell, make: Callable[..., Any], columns: bool = False, **keywords: Any) -> Fit:
    X = cell.X
    if columns:
        X = X.tocsc() if sp.issparse(X) else np.asfortranarray(X)

    def fit(tol: float) -> tuple[Any, Any]:
        model = make(tol=tol, fit_intercept=cell.intercept, **keywords).fit(X, cell.y)
        w = np.squeeze(model.coef_)
        b = np.squeeze(model.intercept_) if cell.intercept else 0.0
        return (w if len(w) == X.shape[1] else w.T), b

    return fit


def _glum(cell: Cell) -> Fit:
    import glum

    squared = cell.loss == "squared"
    X = cell.X.tocsc() if sp.issparse(cell.X) else np.asfortranarray(cell.X)
    y = cell.y if squared else (cell.y > 0).astype(float)

    def fit(tol: float) -> tuple[Any, Any]:
        model = glum.GeneralizedLinearRegressor(
            family="normal" if squared else "binomial",
            alpha=cell.l1 or cell.l2,
            l1_ratio=float(cell.l1 > 0),
            fit_intercept=cell.intercept,
            gradient_tol=tol,
            max_iter=1000,
        ).fit(X, y)
        return model.coef_, model.intercept_

    return fit


def _liblinear(cell: Cell, solver: int) -> Fit:
    from liblinear import liblinearutil as liblinear

    # The dual solvers must penalise the intercept; a large constant column makes that slight.
    dual = solver in (7, 12)
    bias = -1 if not cell.intercept else 3 if dual else 1
    if _converted.get("X") is not cell.X:  # Converting takes longer than most fits.
        _converted.clear()
        _converted["X"] = cell.X
    if bias not in _converted:
        _converted[bias] = liblinear.problem(cell.y, sp.csr_matrix(cell.X), bias)
    problem = _converted[bias]
    C = 1 / float(len(cell.y) * (cell.l1 or cell.l2)) / (2 if cell.loss == "squared" else 1)
    flags = f"-q -s {solver} -c {C!r} -p 0 -B {bias}{' -R' * (cell.intercept and not dual)}"

    def fit(tol: float) -> tuple[Any, Any]:
        model = liblinear.train(problem, liblinear.parameter(f"{flags} -e {tol!r}"))
        w = np.ctypeslib.as_array(model.w, (model.nr_feature + cell.intercept,)).copy()
        return (w[:-1], bias * w[-1]) if cell.intercept else (w, 0.0)

    return fit


def peers(cell: Cell) -> dict[str, Callable[[], Fit]]:
    """Every solver that can fit the cell, the likely fastest first."""
    import celer
    import skglm
    from cyanure import estimators as cyanure

    n, d = cell.X.shape
    narrow, dense, strength = d <= 2000, not sp.issparse(cell.X), float(cell.l1 or cell.l2)
    estimator = partial(partial, _estimator, cell)
    found: dict[str, Callable[[], Fit]] = {}

    def add_sklearn(make: Any, solvers: list[str], **keywords: Any) -> None:
        for solver in solvers:
            found[f"sklearn {solver}"] = estimator(make, solver=solver, max_iter=MANY, **keywords)

    def add_liblinear(*solvers: int) -> None:
        found.update({f"liblinear -s {s}": partial(_liblinear, cell, s) for s in solvers})

    C = 1 / (n * strength)
    if cell.loss == "squared" and cell.l1:
        lasso = {"alpha": strength, "columns": True}
        if dense and narrow:
            found["sklearn Gram"] = estimator(
                linear_model.Lasso, max_iter=MANY, precompute=True, **lasso
            )
        found["skglm"] = estimator(skglm.Lasso, max_iter=500, **lasso)
        found["celer"] = estimator(celer.Lasso, **lasso)
        found["sklearn"] = estimator(linear_model.Lasso, max_iter=MANY, **lasso)
    elif cell.loss == "squared":
        direct = ["cholesky"] * (dense or (min(n, d) <= 2000 and not cell.intercept))
        solvers = [*direct, "sparse_cg", "lsqr", *["svd"] * (dense and n * d < 1e6), "sag"]
        solvers += ["saga"] * (dense or not cell.intercept)
        add_sklearn(linear_model.Ridge, solvers, alpha=n * strength)
        add_liblinear(12, 11)
    elif cell.l1:
        add_liblinear(6)
        found["skglm"] = estimator(
            skglm.SparseLogisticRegression, True, alpha=strength, max_iter=500
        )
        if not cell.intercept:
            found["celer"] = estimator(celer.LogisticRegression, True, C=C)
        add_sklearn(linear_model.LogisticRegression, ["liblinear", "saga"], C=C, l1_ratio=1)
    else:
        small = d * len(np.unique(cell.y)) <= 2000
        add_sklearn(linear_model.LogisticRegression, ["newton-cholesky"] * small, C=C)
        if cell.loss == "logistic":
            add_liblinear(0, 7)
        add_sklearn(linear_model.LogisticRegression, ["newton-cg", "lbfgs", "sag", "saga"], C=C)
    if narrow and cell.loss != "multinomial":
        found = (
            {"glum": partial(_glum, cell)} | found
            if d < 500
            else found | {"glum": partial(_glum, cell)}
        )

    loss = {"logistic": "logistic", "multinomial": "multiclass-logistic"}.get(cell.loss)
    make = partial(cyanure.Classifier, loss=loss) if loss else cyanure.Regression
    for solver in ("auto", "catalyst-miso"):
        found[f"cyanure {solver}"] = estimator(
            make,
            solver=solver,
            penalty="l1" if cell.l1 else "l2",
            lambda_1=strength,
            max_iter=5000,
            duality_gap_interval=3,
            verbose=False,
            n_threads=1,
        )
    return found


def trial(cell: Cell, fit: Fit, tol: float, limit: float) -> tuple[float, float] | None:
    """The CPU seconds and the objective of one fit, in a child that ends itself after ``limit``."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        seconds = np.inf
        for _ in range(
            3
        ):  # A short fit is repeated: the first touch of memory after a fork is slow.
            signal.setitimer(signal.ITIMER_PROF, limit)
            start = time.thread_time()
            w, b = fit(tol)
            seconds = min(seconds, time.thread_time() - start)
            signal.setitimer(signal.ITIMER_PROF, 0)
            if seconds > 0.06:
                break
        sender.send((seconds, cell.objective(w, b)))

    child = context.Process(target=run)
    child.start()
    sender.close()
    try:
        return receiver.recv()  # type: ignore[no-any-return]
    except EOFError:
        return None
    finally:
        child.join()


def best_tolerance(
    cell: Cell, fit: Fit, optimum: float, limit: float, overruns: int
) -> tuple[float, float] | None:
    """The least seconds that reach ACCURACY within ``limit``, and their tolerance.

    The search starts at 0.01, and narrows the exponent to a quarter of a decade, or half for slow
    fits. It gives up after ``overruns`` fits that ran out of time.
    """
    tight, loose, exponent, found, late = -13.0, 1.0, -2.0, None, 0
    while loose - tight > (0.26 if limit < 1 else 0.51) and late < overruns:
        outcome = trial(cell, fit, 10**exponent, limit + 0.1)
        if outcome is None or outcome[0] > limit:
            tight, late, error = exponent, late + (found is None), 0.0
        elif (error := outcome[1] / optimum - 1) <= ACCURACY:
            assert error > -2e-8, f"{cell.name}: a peer went below the certified optimum"
            tight, found = exponent, min(found or (np.inf, 0.0), (outcome[0], 10**exponent))
        elif found is None and outcome[0] > (0.9 if error < 100 * ACCURACY else 0.6) * limit:
            return None
        else:
            loose = exponent
        # The error goes about as the square of most tolerances.
        guess = exponent + np.log10(ACCURACY / error) / 2 if error > 0 else np.inf
        inside = loose - 0.25 > guess > tight + 0.25
        exponent = (
            float(guess) if inside else max((tight + loose) / 2, loose - 0.5 - (error > 1e-5))
        )
    return found
