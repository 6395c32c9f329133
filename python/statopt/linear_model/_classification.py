"""Logistic regression and the linear support vector machine."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .. import _checks
from .._arrays import Floats, check_shape
from .._matrix import Matrix
from .._risk import Risk, as_bounded, as_weights, encode_labels, require_two_weighted_classes
from .._shards import Table, gathered
from ._base import (
    LinearModel,
    blockwise,
    dense,
    fraction,
    normalized,
    row_weights,
)
from ._solving import Fit, Task

_SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


@dataclass(frozen=True)
class _Labelled:
    """Data with the rows' class indices and weights, and the classes' weights."""

    data: Matrix | Table
    classes: NDArray[Any]
    indices: Floats
    weights: Floats | None
    of_class: Floats | None

    def task(self, loss: str, own: int, intercept: bool, constant: float | None = None) -> Task:
        """Class ``own`` against the rest or, for the multinomial loss, all at once."""
        data, indices, weights, of_class = self.data, self.indices, self.weights, self.of_class
        targets = indices
        if loss != "multinomial":
            targets = np.where(indices == own, 1.0, -1.0)
            if len(self.classes) > 2 and of_class is not None:
                of_class = np.where(np.arange(len(of_class)) == own, of_class, 1.0)
        if isinstance(data, Table):
            risk = data.risk(loss, intercept, constant=constant, targets=targets, of_class=of_class)
            return Task(risk, risk.total)
        if of_class is not None:
            weights = of_class[indices.astype(int)] * (1 if weights is None else weights)
        shares, total = normalized(weights, len(indices))
        matrix = data if constant is None else replace(data, constant=constant)
        return Task(Risk(matrix, loss, 1.0, targets, shares, self.classes, intercept), total)


class _Classifier(ClassifierMixin, LinearModel):  # type: ignore[misc]
    _strength = "C"

    def _encode(self, data: Matrix | Table, y: Any, sample_weight: Any) -> "_Labelled":
        """Sets ``classes_``."""
        if isinstance(data, Table):
            # The classes stand for the rows, each with the weight of all its own.
            y, sample_weight = data.classes, data.mass
        count = len(y) if isinstance(data, Table) else data.shape[0]
        labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
        check_shape("y", labels.shape, (count,))
        self.classes_, indices = encode_labels(labels)
        kind, classes = labels.dtype.kind, self.classes_
        if (kind == "f" and (classes % 1).any()) or (
            kind == "O" and type_of_target(classes) == "unknown"
        ):
            check_classification_targets(labels)  # Raises scikit-learn's own error.
        if len(classes) < 2:
            raise ValueError(f"y must hold at least 2 classes; got one class: {classes[0]!r}")
        weights = row_weights(sample_weight, count)
        if weights is not None:
            require_two_weighted_classes(indices, as_weights(weights, count))
        if self.class_weight is None:
            return _Labelled(data, classes, indices, weights, None)
        with np.errstate(divide="ignore"):
            of_class = compute_class_weight(
                self.class_weight, classes=classes, y=labels, sample_weight=weights
            )
        if isinstance(self.class_weight, str):
            of_class[np.isinf(of_class)] = 0  # A class that has no weight to balance.
        kept = np.count_nonzero(of_class * np.bincount(indices.astype(int), weights))
        if not (np.isfinite(of_class).all() and of_class.min() >= 0 and kept > 1):
            raise ValueError(
                f"class_weight must be non-negative and keep two classes; got {self.class_weight!r}"
            )
        return _Labelled(data, classes, indices, weights, of_class)

    def _split_penalty(self, tasks: list[Task], l1_ratio: float) -> Iterable[tuple[float, float]]:
        C = (
            np.inf
            if isinstance(self.C, float) and np.isposinf(self.C)
            else _checks.positive("C", self.C)
        )
        return [((1 - l1_ratio) / C / task.total, l1_ratio / C / task.total) for task in tasks]

    @blockwise
    def decision_function(self, X: Any) -> Any:
        """The margins: of ``classes_[1]`` if there are two classes, and otherwise of each."""
        margins = self._margins(X)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    @blockwise
    def predict(self, X: Any) -> Any:
        """The class of largest margin."""
        margins = self.decision_function(X)
        return self.classes_[(margins > 0).astype(int) if margins.ndim == 1 else margins.argmax(1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        y, sample_weight, predicted = gathered(
            X, y=y, sample_weight=sample_weight, predicted=self.predict(X)
        )
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_: Any = sp.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store ``coef_`` as an array."""
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self


class LogisticRegression(_Classifier):
    """Binary or multinomial logistic regression.

    Minimises ``C sum_i s_i loss_i + l1_ratio |w|_1 + (1 - l1_ratio) / 2 |w|^2``. The intercept is
    not penalised, whatever ``solver`` says. :mod:`statopt.linear_model` describes the solver's
    parameters.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The older way to set ``l1_ratio`` to 0 or 1, or ``C`` to infinity.
    C : float
        Positive; ``numpy.inf`` for no penalty.
    l1_ratio : float
        From 0 to 1.
    fit_intercept : bool
    intercept_scaling : float
        Must be 1 with ``solver="liblinear"``, where it would weigh a penalty on the intercept.
    class_weight : dict or "balanced", optional
    positive : bool
        Keep the coefficients non-negative.
    verbose : int
        Show a progress bar.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    gap_ : float
        A proven bound on the objective's excess over the optimum, relative to the objective.

    Examples
    --------
    >>> model = LogisticRegression().fit([[0.0], [1.0], [2.0], [3.0]], ["no", "no", "yes", "yes"])
    >>> model.predict([[2.5]]).tolist(), model.gap_ <= 1e-6
    (['yes'], True)
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.positive = positive

    def _tasks(self, data: Matrix | Table, y: Any, sample_weight: Any) -> list[Task]:
        _checks.flag("dual", self.dual)
        scaling = _checks.positive("intercept_scaling", self.intercept_scaling)
        if _checks.choice("solver", self.solver, _SOLVERS) == "liblinear" and scaling != 1:
            raise ValueError(
                f"intercept_scaling must be 1, as the intercept is not penalised; got {scaling}"
            )
        labelled = self._encode(data, y, sample_weight)
        loss = "logistic" if len(self.classes_) == 2 else "multinomial"
        return [labelled.task(loss, 1, bool(self.fit_intercept))]

    def _penalties(self, tasks: list[Task]) -> Iterable[tuple[float, float]]:
        if self.penalty is None:
            return [(0.0, 0.0)]
        penalty = _checks.choice("penalty", self.penalty, ("l2", "l1", "elasticnet", "deprecated"))
        ratio = (
            0.0
            if self.l1_ratio is None and penalty != "elasticnet"
            else fraction("l1_ratio", self.l1_ratio)
        )
        return self._split_penalty(tasks, {"l2": 0.0, "l1": 1.0}.get(penalty, ratio))

    def _store(self, tasks: list[Task], fits: list[Fit]) -> None:
        (fit,) = fits
        self.coef_ = np.ascontiguousarray(np.atleast_2d(fit.x.T))
        self.intercept_ = np.atleast_1d(fit.intercept)
        self.n_iter_ = np.array([fit.iterations], np.int32)

    @blockwise
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of each class's probability, in the order of ``classes_``."""
        margins = self._margins(X)
        if margins.shape[1] == 1:
            return special.log_expit(np.hstack([-margins, margins]))
        return special.log_softmax(margins, axis=1)

    @blockwise
    def predict_proba(self, X: Any) -> Any:
        """Each class's probability, in the order of ``classes_``."""
        return np.exp(self.predict_log_proba(X))


class LinearSVC(_Classifier):
    """A linear support vector classifier with the squared hinge, each class against the rest.

    Minimises ``C sum_i s_i max(0, 1 - y_i z_i)^2`` plus ``|w|^2 / 2`` or ``|w|_1``. As in
    scikit-learn, the intercept is the penalised coefficient of a column of ``intercept_scaling``.
    :mod:`statopt.linear_model` describes the solver's parameters.

    Parameters
    ----------
    penalty : {"l2", "l1"}
    loss : {"squared_hinge"}
        The plain hinge is not supported.
    C : float
    multi_class : {"ovr"}
        Crammer and Singer's model is not supported.
    fit_intercept : bool
    intercept_scaling : float
    class_weight : dict or "balanced", optional
        With more than two classes, a class's weight applies only where it stands against the rest.
    positive : bool
        Keep the coefficients non-negative.
    verbose : int
        Show a progress bar.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    gap_ : float
        The largest proven relative excess over the optimum among the classes.

    Examples
    --------
    >>> LinearSVC().fit([[-1.0], [1.0]], [0, 1]).coef_.round(6)
    array([[0.8]])
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-6,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.positive = positive

    def _tasks(self, data: Matrix | Table, y: Any, sample_weight: Any) -> list[Task]:
        _checks.choice("loss", self.loss, ("squared_hinge",))
        _checks.choice("multi_class", self.multi_class, ("ovr",))
        if not (isinstance(self.dual, str) and self.dual == "auto"):
            _checks.flag("dual", self.dual)
        constant = None
        if self.fit_intercept:
            scaling = _checks.positive("intercept_scaling", self.intercept_scaling)
            constant = float(as_bounded("intercept_scaling", scaling))
        labelled, count = self._encode(data, y, sample_weight), len(self.classes_)
        owns = range(count) if count > 2 else [1]
        return [labelled.task("squared_hinge", own, False, constant) for own in owns]

    def _penalties(self, tasks: list[Task]) -> Iterable[tuple[float, float]]:
        return self._split_penalty(
            tasks, _checks.choice("penalty", self.penalty, ("l2", "l1")) == "l1"
        )

    def _store(self, tasks: list[Task], fits: list[Fit]) -> None:
        coef, matrix = np.stack([fit.x for fit in fits]), tasks[0].risk.outline.matrix
        self.coef_ = np.ascontiguousarray(coef[:, : matrix.shape[1]])
        self.intercept_ = 0.0 if matrix.constant is None else matrix.constant * coef[:, -1]
        self.n_iter_ = max(fit.iterations for fit in fits)
