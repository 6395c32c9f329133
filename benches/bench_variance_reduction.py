"""SAGA, SVRG and SARAH beside scikit-learn's SAGA, on L2 logistic regression with one thread."""

import bisect
import warnings
from functools import partial

from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import corpora
from linear_cells import ACCURACY, Cell
from timing import best_times, print_header, print_row

METHODS = ("saga", "svrg", "sarah", "spider")


def their_saga(cell: Cell, epochs: int) -> object:
    """No tolerance can beat stopping at the first epoch that is accurate enough."""
    model = LogisticRegression(
        solver="saga", fit_intercept=False, tol=0, max_iter=epochs, random_state=0
    )
    return model.fit(cell.X, cell.y).coef_[0]


def measure(name: str, data: corpora.Data) -> None:
    cell = Cell(name, "", *data, "logistic", intercept=False, l2=1 / len(data[1]))
    enough = cell.solve(tol=1e-12).fun * (1 + ACCURACY)
    epochs = bisect.bisect(
        range(32), False, key=lambda k: cell.objective(their_saga(cell, k), 0) <= enough
    )
    assert epochs < 32
    for method in METHODS:
        assert cell.objective(cell.solve(method=method).x, 0) <= enough
    calls = {method: partial(cell.solve, method=method) for method in METHODS}
    times = best_times(calls | {"peer": partial(their_saga, cell, epochs)})
    print_row(name, 1e3 * times["peer"], *(times["peer"] / times[method] for method in METHODS))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    threadpool_limits(1)
    print_header(["times faster than scikit-learn's SAGA", "its ms", *METHODS])
    try:
        measure("news20 tf-idf", corpora.news20())
    except corpora.MissingData as missing:
        print_row("news20 tf-idf", missing)
    measure("RCV1-shaped (synthetic)", corpora.rcv1_shaped())
