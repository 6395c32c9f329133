"""Conversion of the user's arrays. Nothing here writes to them, or copies what Rust can read."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def as_array(name: str, value: Any) -> NDArray[Any]:
    """Any dense array-like, DataFrame or CPU tensor, as a NumPy array of the same kind."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        if value.device.type != "cpu":
            raise ValueError(f"{name} must be on the CPU; got {value.device}: pass {name}.cpu()")
        if value.layout != torch.strided:
            raise TypeError(f"{name} must be a dense tensor; got layout {value.layout}")
        value = value.detach().resolve_conj().resolve_neg()
        narrow = value.is_floating_point() and value.element_size() < 4  # NumPy has no bfloat16
        return np.from_dlpack(value.float() if narrow else value)
    if hasattr(type(value), "recordmask") and np.ma.is_masked(value):  # np.ma loads on first use
        raise ValueError(f"{name} must have no missing values; got a masked array with some")
    if hasattr(type(value), "tocsr"):
        raise TypeError(f"{name} must be dense; got a sparse matrix: pass {name}.toarray()")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array; {error}") from None


def as_real(name: str, value: Any) -> NDArray[Any]:
    """As :func:`as_array`, but float32 or float64, aligned and in native byte order."""
    array = as_array(name, value)
    if array.dtype.kind == "O":
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{name} must hold real numbers, none missing; {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers; got dtype {array.dtype}")
    if array.dtype in (np.float32, np.float64) and array.flags.aligned:
        return array
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64, "C")


def as_floats(name: str, value: Any, shape: tuple[int | None, ...] | None = None) -> Floats:
    """A finite, C-ordered float64 array. ``None`` in ``shape`` allows any length."""
    array = np.asarray(as_real(name, value), dtype=np.float64, order="C")
    if shape is not None and array.shape != shape:
        check_shape(name, array.shape, shape)
    finite = np.isfinite(array)
    if not finite.all():
        at = tuple(np.argwhere(~finite)[0].tolist())
        where = f" at index {at[0] if len(at) == 1 else at}" if at else ""
        raise ValueError(
            f"{name} must be finite; got {str(array[at]).replace('nan', 'NaN')}{where}"
        )
    return array


def check_shape(name: str, actual: tuple[int, ...], expected: tuple[int | None, ...]) -> None:
    if len(actual) != len(expected):
        raise ValueError(f"{name} must be {len(expected)}-dimensional; got shape {actual}")
    wanted = tuple(a if e is None else e for a, e in zip(actual, expected, strict=True))
    if actual != wanted:
        raise ValueError(f"{name} must have shape {wanted}; got {actual}")
