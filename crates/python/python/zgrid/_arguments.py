"""From arguments as people give them to the plain values that the native module takes."""

import json
import operator
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any, SupportsIndex

import numpy as np

from zgrid import _native
from zgrid.errors import InvalidError

type Size = SupportsIndex | float | str
type AxisChunks = SupportsIndex | str | Iterable[SupportsIndex] | None
type Chunks = SupportsIndex | str | Iterable[AxisChunks] | Mapping[str, AxisChunks]
type Spec = str | list[str] | dict[str, str]
type Pick = int | tuple[int | None, int | None, int] | list[int]

UNLIMITED = 2**64 - 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def size(value: Size, name: str) -> int:
    """Bytes, from a number or from text such as `256MiB`."""
    if isinstance(value, str):
        return _native.parse_bytes(value)
    number = value if isinstance(value, float) else operator.index(value)
    if not number >= 0:
        raise InvalidError(f"{name} is {value}; give a number of bytes, or text such as '256MiB'")
    return int(min(number, UNLIMITED))


def lengths(values: SupportsIndex | Iterable[SupportsIndex], name: str) -> list[int]:
    """A shape. One number stands for one axis."""
    numbers = [operator.index(value) for value in (values if isinstance(values, Iterable) else [values])]
    if not all(0 <= number <= UNLIMITED for number in numbers):
        raise InvalidError(f"{name} is {tuple(numbers)}; each must be from 0 to 2**64 - 1")
    return numbers


def spec(chunks: Chunks) -> Spec:
    """Chunks or shards in the notation of the command, whole or for each axis."""
    if isinstance(chunks, str):
        return chunks
    if isinstance(chunks, Mapping):
        return {name: _axis(axis) for name, axis in chunks.items()}
    return [_axis(axis) for axis in (chunks if isinstance(chunks, Iterable) else [chunks])]


def _axis(axis: AxisChunks) -> str:
    if axis is None or isinstance(axis, str):
        return "keep" if axis is None else axis
    if isinstance(axis, Iterable):
        return "+".join(f"{edge}x{len(list(run))}" for edge, run in groupby(lengths(axis, "a list of edges")))
    return str(operator.index(axis))


def to_json(value: Mapping[str, Any]) -> str:
    """Attributes or commit metadata. NumPy's numbers and arrays count as Python's."""
    return json.dumps(dict(value), default=_plain)


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUT":
        return value.astype(float).tolist() if value.dtype.kind == "f" else value.tolist()
    raise TypeError(f"{value!r} can't be stored as JSON; convert it to numbers, text, lists and dicts")


def microseconds(time: datetime) -> int:
    """Since 1970, and 0 for any earlier time."""
    if time.tzinfo is None:
        raise InvalidError(f"{time} has no time zone; give one, as in datetime.now(UTC)")
    return max(0, (time - EPOCH) // timedelta(microseconds=1))
