"""The data sets of the benchmarks and the larger tests.

Files are looked for in the folder ``STATOPT_DATA``; docs/benchmarks/README.md says where each is
published. A missing file raises ``MissingData``.
"""

import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer

Data = tuple[Any, Any]

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


class MissingData(FileNotFoundError):
    """A data set is not on this machine."""


def locate(name: str) -> Path:
    """The path of a data file."""
    folders = [os.environ.get("STATOPT_DATA"), FASHION]
    for path in (Path(folder, name) for folder in folders if folder):
        if path.exists():
            return path
    raise MissingData(f"{name} is not in the folder that STATOPT_DATA names")


def libsvm(name: str) -> Data:
    """A LIBSVM file such as ``a9a.libsvm.gz``, as CSR with 32-bit indices."""
    X, y = load_svmlight_file(locate(name))
    indices, indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return sp.csr_matrix((X.data, indices, indptr), X.shape), y


def news20(*, tfidf: bool = True, binary: bool = True) -> Data:
    """Twenty newsgroups: unit tf-idf rows or raw counts; classes 1-10 against 11-20, or all."""
    X, y = libsvm("news20.libsvm.bz2")
    if tfidf:
        X = TfidfTransformer().fit_transform(X)
    return X, np.where(y <= 10, 1.0, -1.0) if binary else y


def adult_frame() -> Any:
    """Adult as a DataFrame, in the row order of a9a. The last column is the label."""
    import pandas as pd

    return pd.read_csv(locate("adult.data.gz"), skipinitialspace=True)


def adult() -> Data:
    """Adult with its numbers unscaled and its categories one-hot, dense."""
    import pandas as pd

    frame = adult_frame()
    X = pd.get_dummies(frame.iloc[:, :-1]).to_numpy(np.float64)
    return np.ascontiguousarray(X), np.where(frame.iloc[:, -1].str.startswith(">"), 1.0, -1.0)


def fashion_mnist(split: str = "train") -> Data:
    """Fashion-MNIST (``train`` or ``t10k``): pixels in [0, 1] and ten classes."""

    def read(name: str, header: int) -> Any:
        raw = gzip.decompress(locate(f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 784) / 255, read("labels-idx1", 8).astype(int)


def rcv1_shaped(rows: int = 200_000, columns: int = 47_236, seed: int = 0) -> Data:
    """Synthetic text with the shape of RCV1: unit tf-idf rows of about 80 words, noisy labels.

    A document draws 55% of its words from one Zipf law and the rest from two of 50 topics.
    """
    rng = np.random.default_rng(seed)

    def ranks(count: int, shift: float, exponent: float, size: Any) -> Any:
        law = (np.arange(count) + shift) ** -exponent
        return rng.choice(count, size, p=law / law.sum()).astype(np.int32)

    keys = rng.exponential(size=(50, columns - 50)) * np.arange(50, columns) ** 0.7
    lexicons = 50 + np.argsort(keys, axis=1)[:, :2000]  # weighted draws without replacement
    topics = ranks(50, 2, 1.0, (2, rows))
    sizes = rng.lognormal(np.log(76), 0.65, rows).clip(5, 1500).astype(int)
    shares = rng.multinomial(sizes, [0.3375, 0.1125, 0.55]).T
    spelling = rng.permutation(columns).astype(np.int32)

    def bag(counts: Any, words: Any) -> Any:
        parts = np.ones(words.size), spelling[words], np.append(0, counts.cumsum())
        matrix = sp.csr_matrix(parts, (rows, columns))
        matrix.sum_duplicates()
        return matrix

    X = bag(shares[2], ranks(columns, 10, 1.15, shares[2].sum()))
    for topic, counts in zip(topics, shares, strict=False):
        X += bag(counts, lexicons[topic.repeat(counts), ranks(2000, 3, 1.1, counts.sum())])
    X = _weigh(X)

    weights = rng.normal(0, 0.15, columns) * (rng.random(columns) < 0.1)
    for topic, side in enumerate(rng.choice([-1, 1], 50)):
        centroid = X.T @ (topics[0] == topic)
        weights += side * centroid / (np.linalg.norm(centroid) or 1)
    margin, level = X @ weights, X @ (X.T @ np.ones(rows))
    margin -= level * np.median(margin / level)  # even classes, with no need of an intercept
    return X, np.where(6 * margin > margin.std() * rng.logistic(size=rows), 1.0, -1.0)


def _weigh(counts: Any) -> Any:
    """Unit rows of (1 + log tf) log(n / (1 + df))."""
    weigher = TfidfTransformer(sublinear_tf=True)
    weigher.idf_ = np.log(counts.shape[0] / (1 + counts.getnnz(axis=0)))
    return weigher.transform(counts, copy=False)
