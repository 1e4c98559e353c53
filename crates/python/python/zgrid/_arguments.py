"""From arguments as people give them to the plain values that the native module takes."""

import json
import operator
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any, Protocol, SupportsIndex, cast, runtime_checkable

import numpy as np

from zgrid import _native
from zgrid.errors import InvalidError

type Size = SupportsIndex | float | str
type AxisChunks = SupportsIndex | str | Iterable[SupportsIndex] | None
type Chunks = SupportsIndex | str | Iterable[AxisChunks] | Mapping[str, AxisChunks]
type Spec = str | list[str] | dict[str, str]
type Pick = int | tuple[int | None, int | None, int] | list[int]


@runtime_checkable
class ZarrCodec(Protocol):
    def to_dict(self) -> Any: ...


@runtime_checkable
class Numcodec(Protocol):
    def get_config(self) -> Any: ...


type Codec = str | Mapping[str, Any] | ZarrCodec | Numcodec
type CodecChain = Codec | Iterable[Codec]

UNLIMITED = 2**64 - 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def wrong_type(value: object, name: str, wanted: str) -> TypeError:
    return TypeError(f"{name} is {value!r:.80}; give {wanted}")


def expect[T](value: T, name: str, kind: Any, wanted: str) -> Any:
    """The value, if it is of this kind. The native module would name neither the argument nor the cure."""
    if not isinstance(value, kind):
        raise wrong_type(value, name, wanted)
    return value


def integer(value: Any, name: str, wanted: str = "an integer") -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise wrong_type(value, name, wanted) from None


def position(value: Any, name: str) -> int:
    """An index, or one end of a slice. No axis is so long that a larger number would mean something else."""
    return max(-(2**63), min(integer(value, name, "a position as an integer, and not a label"), 2**63 - 1))


def flag(value: object, name: str) -> bool:
    return bool(expect(value, name, int | np.bool_, "True or False"))


def format_number(value: Any) -> int:
    if (number := integer(value, "zarr_format", "2 or 3")) not in (2, 3):
        raise InvalidError("zarr_format must be 2 or 3")
    return number


def codec_text(codecs: CodecChain) -> str:
    """A chain in the notation of the command, from text or from the codecs of zarr-python or numcodecs."""
    if isinstance(codecs, str):
        return codecs
    is_one = isinstance(codecs, Mapping) or not isinstance(codecs, Iterable)
    chain = [cast("Codec", codecs)] if is_one else list(cast("Iterable[Codec]", codecs))
    if chain and all(isinstance(codec, str) for codec in chain):
        return "+".join(map(str, chain))
    return json.dumps([_codec_json(codec) for codec in chain], default=_plain)


def _codec_json(codec: Codec) -> Mapping[str, Any]:
    if isinstance(codec, ZarrCodec):
        document = dict(codec.to_dict())
        # Until it meets an array, a BloscCodec shows a stand-in for each setting that follows from the type.
        for name in getattr(codec, "_tunable_attrs", ()):
            document["configuration"].pop(name, None)
        return document
    if isinstance(codec, Numcodec):
        return dict(codec.get_config())
    return dict(
        expect(codec, "codec", Mapping, "text such as 'zstd:3', or codecs of zarr-python or numcodecs")
    )


def size(value: Size, name: str) -> int:
    """Bytes, from a number or from text such as `256MiB`."""
    if isinstance(value, str):
        return _native.parse_bytes(value)
    number = value if isinstance(value, float) else integer(value, name, "bytes, or text such as '256MiB'")
    if not number >= 0:
        raise InvalidError(f"{name} is {value}; give a number of bytes, or text such as '256MiB'")
    return int(min(number, UNLIMITED))


def lengths(values: SupportsIndex | Iterable[SupportsIndex], name: str) -> list[int]:
    """A shape. One number stands for one axis."""
    numbers = [
        integer(value, f"a length in {name}")
        for value in (values if isinstance(values, Iterable) else [values])
    ]
    if not all(0 <= number <= UNLIMITED for number in numbers):
        raise InvalidError(f"{name} is {tuple(numbers)}; each must be from 0 to 2**64 - 1")
    return numbers


def spec(chunks: Chunks) -> Spec:
    """Chunks or shards in the notation of the command, whole or for each axis."""
    if isinstance(chunks, str):
        return chunks
    if isinstance(chunks, Mapping):
        return {dimension(name): _axis(axis) for name, axis in chunks.items()}
    return [_axis(axis) for axis in (chunks if isinstance(chunks, Iterable) else [chunks])]


def dimension(name: object) -> str:
    return str(expect(name, "a dimension's name", str, "text, or give the axes in order as a tuple"))


def variable(name: object) -> str:
    return str(expect(name, "a variable's name", str, "text"))


def _axis(axis: AxisChunks) -> str:
    if isinstance(axis, Mapping):
        raise wrong_type(axis, "an axis of the chunks", "an edge, -1, 'auto', None or a list of edges")
    if axis is None or isinstance(axis, str):
        return "keep" if axis is None else axis
    if isinstance(axis, Iterable):
        return "+".join(f"{edge}x{len(list(run))}" for edge, run in groupby(lengths(axis, "a list of edges")))
    return str(integer(axis, "an axis of the chunks", "an edge, -1, 'auto', None or a list of edges"))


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
