"""scikit-learn's logistic regression and ours, on unscaled columns. Needs the sklearn extra."""

import time

import numpy as np
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV

from statopt.linear_model import LogisticRegression

X, y = load_breast_cancer(return_X_y=True)

for name, model in [
    ("scikit-learn", linear_model.LogisticRegression(max_iter=10_000)),
    ("statopt", LogisticRegression()),
]:
    start = time.perf_counter()
    model.fit(X, y)
    milliseconds = 1e3 * (time.perf_counter() - start)
    losses = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X))
    objective = losses.sum() + np.sum(model.coef_**2) / 2
    print(f"{name}: objective {objective:.5f} in {milliseconds:.1f} ms")
print(f"The last is proven within {model.gap_:.0e} of the optimum, relatively.")

search = GridSearchCV(LogisticRegression(), {"C": np.logspace(-2, 4, 7)}).fit(X, y)
print(f"Cross-validation picks C = {search.best_params_['C']:g}: {search.best_score_:.1%} correct")
