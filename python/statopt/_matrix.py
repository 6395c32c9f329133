"""Conversion of a data matrix to the buffers that the core reads in place."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import as_real, check_shape

MAX_ROWS = 2**32 - 1


@dataclass(frozen=True, eq=False)
class Matrix:
    """Row-major values, with ``(indptr, indices)`` as unsigned integers if they are CSR.

    ``constant`` is the value of one more column, which is not stored or counted in ``shape``.
    """

    name: str
    shape: tuple[int, int]
    values: NDArray[Any]
    pattern: tuple[NDArray[Any], NDArray[Any]] | None
    constant: float | None = None


def as_matrix(name: str, value: Any) -> Matrix:
    """Check a dense or sparse matrix. C-ordered arrays and CSR of floats are not copied."""
    value = unwrap_sparse(value)
    sparse = sys.modules.get("scipy.sparse")  # Whoever holds a sparse matrix has imported it.
    if sparse is not None and sparse.issparse(value):
        return _from_sparse(name, value)
    array = as_real(name, value)
    matrix = Matrix(name, _shape(name, array.shape), np.ascontiguousarray(array).ravel(), None)
    _core.inspect_matrix(matrix)
    return matrix


def _shape(name: str, shape: tuple[int, ...]) -> tuple[int, int]:
    check_shape(name, shape, (None, None))
    if 0 in shape:
        raise ValueError(f"{name} must not be empty; got shape {shape}")
    if shape[0] > MAX_ROWS:
        raise ValueError(f"{name} must have at most {MAX_ROWS} rows; got {shape[0]}")
    return shape[0], shape[1]


def unwrap_sparse(value: Any) -> Any:
    """A sparse tensor or DataFrame as SciPy's matrix; anything else as it is."""
    torch, pandas = sys.modules.get("torch"), sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.DataFrame):
        kinds = value.dtypes
        if len(kinds) and all(
            isinstance(k, pandas.SparseDtype) and k.fill_value == 0 for k in kinds
        ):
            return value.sparse.to_coo()
    tensor = torch is not None and isinstance(value, torch.Tensor)
    if torch and tensor and value.layout != torch.strided and value.is_cpu and value.ndim == 2:
        from scipy.sparse import csr_array

        csr = value.detach().to_sparse_csr()
        parts = as_real("X", csr.values()), csr.col_indices().numpy(), csr.crow_indices().numpy()
        return csr_array(parts, shape=tuple(csr.shape))
    return value


def _from_sparse(name: str, value: Any) -> Matrix:
    shape = _shape(name, value.shape)
    # SciPy's conversions trust the structure, and write out of bounds if it is corrupt.
    if value.format == "csc":
        _core.check_structure(_compressed(name, value, shape[::-1]))
    elif value.format in ("coo", "bsr"):
        _check_with_scipy(name, value)
    if value.format != "csr":
        value = value.tocsr()
    matrix = _compressed(name, value, shape)
    if _core.inspect_matrix(matrix):
        # A new object, because the flags that SciPy caches on the user's may be stale.
        parts = value.data, value.indices, value.indptr
        summed = type(value)(parts, shape=shape, copy=True)
        summed.sum_duplicates()
        matrix = _compressed(name, summed, shape)
        _core.inspect_matrix(matrix)
    return matrix


def _check_with_scipy(name: str, value: Any) -> None:
    try:
        if value.format == "coo":
            type(value)((value.data, (value.row, value.col)), shape=value.shape)
        else:
            value.copy().check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} must have a valid sparse structure; {error}") from None


def _compressed(name: str, value: Any, shape: tuple[int, int]) -> Matrix:
    arrays = value.indptr, value.indices
    if any(array.dtype.kind not in "iu" or array.ndim != 1 for array in arrays):
        raise ValueError(f"{name} must have a valid CSR structure; got indices of another type")
    narrow = all(array.dtype == np.int32 for array in arrays)
    signed, unsigned = (np.int32, np.uint32) if narrow else (np.int64, np.uint64)
    starts, columns = (np.require(array, signed, ["C", "A"]).view(unsigned) for array in arrays)
    values = np.ascontiguousarray(as_real(name, value.data)).ravel()
    return Matrix(name, shape, values, (starts, columns))
