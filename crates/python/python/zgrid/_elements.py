"""Between NumPy's types and values, and the engine's bytes."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zgrid.errors import CorruptError, InvalidError

_VARIABLE: dict[str, np.dtype[Any]] = {"string": np.dtypes.StringDType(), "bytes": np.dtype(object)}


def to_dtype(described: str | list[Any]) -> np.dtype[Any]:
    """From Zarr v2's `dtype` member, or the name of a variable-length type."""
    if isinstance(described, str):
        return _VARIABLE[described] if described in _VARIABLE else np.dtype(described)
    return np.dtype([(name, to_dtype(kind), *map(tuple, shape)) for name, kind, *shape in described])


def describe(dtype: DTypeLike) -> str:
    """The reverse, as JSON. `str` and `bytes` mean values of any length."""
    dtype = np.dtype(str if isinstance(dtype, str) and dtype == "string" else dtype)
    if dtype.kind == "O":
        raise InvalidError("Zarr can't store Python objects; give dtype=str or dtype=bytes")
    if dtype.kind == "T" or (dtype.kind in "US" and dtype.itemsize == 0):
        return json.dumps("bytes" if dtype.kind == "S" else "string")
    return json.dumps(_members(dtype))


def _members(dtype: np.dtype[Any]) -> object:
    if dtype.names is None:
        return dtype.newbyteorder("<").str
    fields = ((name, dtype[name]) for name in dtype.names)
    return [[name, _members(kind.base), *([kind.shape] if kind.shape else [])] for name, kind in fields]


def fill(value: Any, dtype: np.dtype[Any]) -> bytes:
    """The bytes of a fill value. One that would silently become another, as 1.5 in an integer, fails."""
    try:
        with np.errstate(all="raise"):
            element = np.asarray(value, dtype)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise InvalidError(f"{dtype} can't hold the fill value {value!r}") from error
    if element.ndim or (dtype.kind in "biuSU" and element != value):
        raise InvalidError(f"{dtype} can't hold the fill value {value!r}")
    encoded = encode(element)
    return encoded[0] if isinstance(encoded, list) else bytes(encoded)


def memory(values: NDArray[Any]) -> memoryview:
    """The bytes in C order; the very same ones if they lie so."""
    return values.ravel().view(np.uint8).data


def encode(values: NDArray[Any]) -> memoryview | list[bytes]:
    """The elements in C order, as the engine takes them."""
    if values.dtype.kind == "T":
        return [text.encode() for text in values.ravel().tolist()]
    if values.dtype.kind != "O":
        return memory(values)
    items: list[bytes] = values.ravel().tolist()
    for item in items:
        if not isinstance(item, bytes):
            raise TypeError(f"the array holds bytes, so it can't take {item!r:.60}")
    return items


def decode(items: list[bytes], dtype: np.dtype[Any], shape: Sequence[int], place: str) -> NDArray[Any]:
    """Values of a variable-length type."""
    try:
        values = [item.decode() for item in items] if dtype.kind == "T" else items
    except UnicodeDecodeError as error:
        raise CorruptError(f"{place}: a stored string is not UTF-8") from error
    return np.array(values, dtype).reshape(shape)
