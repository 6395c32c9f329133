"""Estimators pickled in format 1 must open in every release. Never rewrite the sample."""

import pickle
from pathlib import Path

from numpy.testing import assert_allclose
from sklearn.base import clone

X = [[0.0, 1.0], [1.0, 0.0], [2.0, 2.0], [3.0, 1.0], [4.0, 3.0], [5.0, 1.0]]
Y = [0, 0, 1, 1, 2, 2]


def test_format_1_predicts_and_refits():
    models = pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())
    assert len(models) == 5 and models[0].C == 2.0
    for model in models:
        fresh = clone(model).fit(X, Y)
        assert vars(model).keys() == vars(fresh).keys()
        assert_allclose(model.coef_, fresh.coef_, atol=1e-2)
        assert_allclose(model.predict(X), fresh.predict(X), atol=1e-2)
