"""Data as users hold it, and bad input."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from reference import labelled
from statopt import minimize
from statopt.problems import ERM
from statopt.regularizers import Box

RNG = np.random.default_rng(0)
X = RNG.integers(0, 4, (40, 6)) * (RNG.random((40, 6)) < 0.6) * 1.0
Y = labelled(X, "logistic", RNG)


def solve(X, y=Y, method="auto", **keywords):
    problem = ERM(X, y, **{"loss": "logistic", "l2": 0.05, "fit_intercept": True} | keywords)
    return minimize(problem, method=method, tol=1e-13).x


def torch_tensor(X):
    return pytest.importorskip("torch").tensor(X)


def with_indices(X, dtype):
    matrix = sp.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(dtype), matrix.indptr.astype(dtype)
    return matrix


def untidy(X, halves):
    """CSR with each row reversed and explicit zeros, and each entry split in two if asked."""
    repeats = 1 + halves
    columns = np.tile(np.arange(6)[::-1], 40 * repeats)
    values = np.tile(X[:, ::-1] / repeats, repeats).ravel()
    return sp.csr_matrix((values, columns, np.arange(41) * 6 * repeats), X.shape)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "longdouble": lambda X: X.astype(np.longdouble),
    "int8": lambda X: X.astype(np.int8),
    "uint64": lambda X: X.astype(np.uint64),
    "object": lambda X: X.astype(object),
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    "list": lambda X: X.tolist(),
    "Fortran": np.asfortranarray,
    "sliced": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "masked": np.ma.array,
    "DataFrame": pd.DataFrame,
    "mixed DataFrame": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32", 2: "uint8"}),
    "sparse DataFrame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "tensor": lambda X: torch_tensor(X).requires_grad_(),
    "bfloat16 tensor": lambda X: torch_tensor(X).bfloat16(),
    "transposed tensor": lambda X: torch_tensor(X.T.copy()).T,
    "sparse tensor": lambda X: torch_tensor(X).to_sparse(),
    "int64 CSR": lambda X: with_indices(X, np.int64),
    "float32 CSR": lambda X: sp.csr_array(X.astype(np.float32)),
    "float32 int64 CSR": lambda X: with_indices(X.astype(np.float32), np.int64),
    "integer CSR": lambda X: sp.csr_matrix(X.astype(int)),
    "unsorted CSR": lambda X: untidy(X, False),
    "repeated CSR": lambda X: untidy(X, True),
    "repeated CSC": lambda X: untidy(X, True).tocsc(),
    "repeated COO": lambda X: untidy(X, True).tocoo(),
    **{name: getattr(sp, f"{name}_array") for name in ("csr", "csc", "lil", "dok", "bsr", "dia")},
}


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support", "ignore:Sparse invariant")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model_and_is_left_alone(form):
    data = FORMS[form](X)
    before = None if "tensor" in form or "DataFrame" in form else pickle.dumps(data)
    for method in ("auto", "saga", "sarah", "sdca"):
        assert_allclose(solve(data, method=method), solve(X), atol=1e-5)
    assert before is None or pickle.dumps(data) == before


def test_booleans_and_memory_maps(tmp_path):
    assert_allclose(solve(X > 0), solve(1.0 * (X > 0)))
    np.save(tmp_path / "X.npy", X)
    assert_array_equal(solve(np.load(tmp_path / "X.npy", mmap_mode="r")), solve(X))


@pytest.mark.parametrize(
    "labels",
    [
        Y > 0,
        (Y + 4).astype(np.uint8),
        Y[:, None],
        np.where(Y > 0, "yes", "no"),
        pd.Series(Y, dtype="Int64"),
    ],
)
def test_the_larger_of_any_two_labels_is_positive(labels):
    assert_array_equal(solve(X, labels), solve(X))


def test_multinomial_columns_follow_the_sorted_classes():
    problem = ERM(np.eye(3), ["pear", "apple", "fig"], loss="multinomial", l2=0.1)
    assert problem.classes[minimize(problem).x.argmax(axis=1)].tolist() == ["pear", "apple", "fig"]


@pytest.mark.parametrize("form", ["float32", "tensor", "csr", "int64 CSR", "float32 CSR"])
def test_readable_layouts_are_not_copied(form):
    data = FORMS[form](np.random.default_rng(0).random((2000, 200)))
    if sp.issparse(data):
        data.indices[:] = data.indices[::-1]  # Unsorted, as scikit-learn's tf-idf can be.
    tracemalloc.start()
    solve(data, np.arange(2000) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 200


def spoiled(array, value):
    array = np.array(array, float)
    array.flat[3] = value
    return array


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("X", form(spoiled(X, bad)))
            for bad in (np.nan, -np.inf)
            for form in (np.array, np.float32, sp.csr_array)
        ),
        *(
            ("X", bad)
            for bad in (X[0], X[None], X[:0], X[:, :0], X + 1j, X.astype(str), None, [[1], [1, 2]])
        ),
        ("X", pd.DataFrame(X).assign(city="Oslo")),
        ("X", pd.DataFrame(spoiled(X, np.nan)).astype("Float64")),
        ("X", np.ma.masked_equal(X, 0)),
        *(
            ("y", bad)
            for bad in (
                spoiled(Y, np.nan),
                spoiled(Y, np.inf),
                spoiled(Y, 7),
                Y[1:],
                0 * Y,
                X,
                None,
            )
        ),
        ("y", pd.Series(["a", None] * 20)),
        *(
            ("sample_weight", bad)
            for bad in (spoiled(Y**2, -1), spoiled(Y**2, np.nan), 0 * Y, Y[1:] ** 2, Y > 0)
        ),
        *(
            (name, bad)
            for name in ("l1", "l2", "delta")
            for bad in (-1, np.nan, np.inf, "1", None, 10**400)
        ),
        ("loss", "hinge"),
        ("fit_intercept", "no"),
        ("regularizer", "l2"),
    ],
)
def test_bad_problems_are_refused_by_name(name, value):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
        ERM(**{"X": X, "y": Y, "loss": "logistic"} | {name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("x0", bad) for bad in (np.zeros(5), np.full(6, np.nan), np.full(6, 1e200), "zeros")),
        *(("tol", bad) for bad in (-1, np.nan, None)),
        *(("max_passes", bad) for bad in (0, np.inf)),
        *(("seed", bad) for bad in (-1, 0.5, 2**64)),
        *(("n_threads", bad) for bad in (0, 10**6, True)),
        *(("method", bad) for bad in ("adam", "civr", None)),
        *(
            ("options", bad)
            for bad in (
                {"stepsize": 1},
                {"step_size": -1},
                {"batch_size": 0.5},
                {"safeguards": 1},
                [1],
            )
        ),
        ("callback", 3),
        ("problem", X),
    ],
)
def test_bad_runs_are_refused_by_name(name, value):
    with pytest.raises((ValueError, TypeError), match=rf"^{name}(\[.*\])? must"):
        minimize(**{"problem": ERM(X, Y, loss="logistic"), "method": "svrg"} | {name: value})


def test_a_method_that_does_not_fit_is_told_those_that_do():
    with pytest.raises(ValueError, match=r"auto, newton, .*saga.*got 'sdca'"):
        minimize(ERM(X, Y, loss="logistic", regularizer=Box(0)), method="sdca")
    with pytest.raises(ValueError, match="regularizer must have 1 or 6 bounds"):
        minimize(ERM(X, Y, loss="logistic", regularizer=Box([0, 0])))


@given(
    st.sampled_from([sp.csr_array, sp.csc_array]),
    st.sampled_from(["indices", "indptr"]),
    st.integers(0, 6),
    st.sampled_from([-1, -(2**31), 1000, 2**31 - 1, None]),
)
def test_a_corrupt_structure_is_refused(make, part, at, value):
    matrix = make(X)
    problem = ERM(matrix, Y, loss="logistic", l2=1)
    if value is None:
        setattr(matrix, part, getattr(matrix, part)[:-1])
    else:
        getattr(matrix, part)[at] = value
    with pytest.raises(ValueError, match=r"^X must have a valid"):
        ERM(matrix, Y, loss="logistic")
    if make is sp.csr_array and value is not None:
        with pytest.raises(ValueError, match=r"^X must have a valid"):
            minimize(problem)


def test_a_request_beyond_memory_raises():
    wide = sp.csr_array(([1.0, 1.0], [0, 1], [0, 1, 2]), shape=(2, 2**50))
    with pytest.raises(MemoryError):
        minimize(ERM(wide, [0, 1], loss="logistic", l2=1))


def test_a_tensor_on_another_device_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"X\.cpu\(\)"):
        ERM(torch_tensor(X).to("meta"), Y, loss="logistic")
