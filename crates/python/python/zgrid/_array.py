"""Arrays with NumPy's indexing, on the Rust engine."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import replace
from functools import cached_property
from threading import Lock
from typing import Any, Literal, Self, SupportsIndex

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike, NDArray

from zgrid import _elements, _native
from zgrid._arguments import (
    Chunks,
    CodecChain,
    Pick,
    codec_text,
    dimension,
    flag,
    format_number,
    lengths,
    to_json,
)
from zgrid._indexing import Key, parse
from zgrid._layout import GridQuestions, Layout, new_spec
from zgrid._place import Location, Place, find
from zgrid._storage import Prefixes, StorageOptions, prefixes
from zgrid.errors import InvalidError, ReadOnlyError


class Array(GridQuestions):
    """A Zarr array of any grid, from `open_array` or `create_array`.

    It takes every index that NumPy does, for reading and for assignment. Any number of threads may use it,
    and it can be pickled.

    >>> array = create_array(in_memory_storage(), shape=(2, 5), dtype="i4", chunks=(1, 2), fill_value=-1)
    >>> array[0, ::2] = [1, 2, 3]
    >>> array[0], array.oindex[[1, 0], [4]].tolist()
    (array([ 1, -1,  2, -1,  3], dtype=int32), [[-1], [3]])
    """

    def __init__(self, place: Place, opened: _native.Array | None = None) -> None:
        self._place = place
        self._patching = Lock()
        if opened is not None:
            self._inner = opened

    @cached_property
    def _inner(self) -> _native.Array:
        return _native.Array.open(self._place.native())

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return type(self), (self._place,)

    def _writable(self) -> _native.Array:
        _check_writable(self._place)
        return self._inner

    @property
    def _grid(self) -> _native.Layout:
        return self._inner.layout()

    @cached_property
    def _facts(self) -> dict[str, Any]:
        return dict(json.loads(self._inner.facts()))

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self._inner.shape())

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements: `StringDType` for text of any length, and `object` for such bytes."""
        return _elements.to_dtype(self._facts["dtype"])

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size that it would have in NumPy."""
        return self.size * self.dtype.itemsize

    @property
    def fill_value(self) -> Any:
        """What unwritten elements read as."""
        element = self._inner.fill_value()
        if self.dtype.hasobject:
            return _elements.decode([element], self.dtype, (), self._facts["place"])[()]
        return np.frombuffer(element, self.dtype)[0]

    @property
    def dimension_names(self) -> tuple[str | None, ...]:
        """A name or `None` for each axis."""
        return tuple(self._facts["dimension_names"])

    @property
    def codecs(self) -> tuple[str, ...]:
        """The codecs that each chunk passes through, in short."""
        return tuple(self._facts["codecs"])

    @property
    def zarr_format(self) -> int:
        """The version of Zarr: 2 or 3."""
        return int(self._facts["zarr_format"])

    @property
    def layout(self) -> Layout:
        """Its shape, chunks and shards as they are now."""
        return Layout._of(self._grid)

    @property
    def attrs(self) -> "Attributes":
        """The attributes. Each change is stored at once."""
        return Attributes(self)

    @property
    def oindex(self) -> "OrthogonalIndexer":
        """Indexing in which each list picks along its own axis: two lists give every pair."""
        return OrthogonalIndexer(self)

    def refresh(self) -> None:
        """Reads the metadata again, to see what another handle or process has changed."""
        self._inner.refresh()
        for cached in ("_facts", "dtype"):
            self.__dict__.pop(cached, None)

    def resize(self, shape: SupportsIndex | Iterable[SupportsIndex]) -> None:
        """Sets the length of each axis. New elements read as the fill value, even after a shrink."""
        self._writable().resize(lengths(shape, "the shape"))

    def append(self, values: ArrayLike, axis: int = 0) -> tuple[int, ...]:
        """Lengthens an axis by these values, and returns the new shape."""
        values = np.asarray(values, self.dtype)
        self._writable().append(normalize_axis_index(axis, self.ndim), values.shape, _elements.encode(values))
        return self.shape

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        # A layer of chunks at a time, or each would be decoded once for each of its rows.
        start = 0
        for edge, count in self.chunk_runs()[0] if len(self) else ():
            for _ in range(count):
                yield from self[start : start + edge]
                start += edge

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidError("a stored array can't be viewed without a copy")
        return np.asarray(self[...], dtype)

    def __getitem__(self, index: object) -> Any:
        return self._get(parse(index, self.shape))

    def __setitem__(self, index: object, values: ArrayLike) -> None:
        self._set(parse(index, self.shape), values)

    def _read(self, picks: list[Pick], shape: Sequence[int]) -> NDArray[Any]:
        if self.dtype.hasobject:
            return _elements.decode(self._inner.read_items(picks), self.dtype, shape, self._facts["place"])
        values = np.empty(shape, self.dtype)
        self._inner.read_into(picks, _elements.memory(values))
        return values

    def _get(self, key: Key) -> Any:
        if not key.points:
            values = self._read(key.picks, key.shape)
            return values[()] if key.is_scalar else values
        values = np.empty((key.point_count, *key.kept), self.dtype)
        for box in key.boxes(self._grid, write=False):
            found = box.points_first(self._read(box.picks, box.shape))[box.within]
            if isinstance(box.members, slice):
                return key.arrange(found)
            values[box.members] = found
        return key.arrange(values)

    def _set(self, key: Key, given: ArrayLike) -> None:
        inner, values = self._writable(), np.asarray(given, self.dtype)
        spare = max(0, values.ndim - len(key.shape))
        try:
            whole = np.broadcast_to(values.reshape(values.shape[spare:]), key.shape)
        except ValueError:
            raise InvalidError(
                f"{self._place}: values of the shape {values.shape} don't fit a selection of {key.shape}"
            ) from None
        if not key.points:
            repeat = values.size == 1
            inner.write(key.picks, _elements.encode(values if repeat else whole), repeat)
            return
        if self.dtype.kind == "O":
            # A value of the wrong type must be found before the first box is written.
            _elements.encode(values)
        whole = key.flatten(whole)
        with self._patching:
            for box in key.boxes(self._grid, write=True):
                if box.is_exact:
                    patched = box.points_in_place(whole)
                else:
                    patched = self._read(box.picks, box.shape)
                    box.points_first(patched)[box.within] = whole[box.members]
                inner.write(box.picks, _elements.encode(patched), False)

    def __repr__(self) -> str:
        return f"<zgrid.Array {self._facts['place']} {self.dtype} {self._describe_grid()}>"


class OrthogonalIndexer:
    """What `Array.oindex` gives."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, index: object) -> Any:
        return self._array._get(parse(index, self._array.shape, orthogonal=True))

    def __setitem__(self, index: object, values: ArrayLike) -> None:
        self._array._set(parse(index, self._array.shape, orthogonal=True), values)


class Attributes(MutableMapping[str, Any]):
    """What `Array.attrs` gives. Values are what JSON can hold, and NumPy's numbers and arrays of those."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._values: dict[str, Any] = json.loads(array._inner.attributes())

    def _change(self, values: Mapping[str, Any], removed: list[str]) -> None:
        self._array._writable().update_attributes(to_json(values), removed)
        self._values = json.loads(self._array._inner.attributes())

    def update(self, values: Any = (), /, **more: Any) -> None:
        """Sets several attributes in one write."""
        self._change(dict(values, **more), [])

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._change({key: value}, [])

    def __delitem__(self, key: str) -> None:
        if key not in self._values:
            raise KeyError(key)
        self._change({}, [key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


def _check_writable(place: Place) -> None:
    if place.owns_session:
        raise ReadOnlyError(
            f"{place} is in a repository; write through repository.writable_session(), and commit"
        )
    if place.read_only:
        raise ReadOnlyError(f"{place} was opened for reading only")
    if place.session is not None:
        place.session._writable()


def open_array(
    location: Location,
    path: str = "",
    *,
    mode: Literal["r", "r+"] = "r+",
    ref: str | None = None,
    storage_options: StorageOptions | None = None,
    allow_prefix: Prefixes = None,
) -> Array:
    """Opens an array of Zarr v3 or v2.

    Args:
        location: A path, a URL, a `.zip`, a session or its store, or a local `zarr.Array` or `zarr.Group`.
        path: The array's path below that.
        mode: With `"r"`, the array refuses writes. One in a repository takes them only through a session.
        ref: In a repository, a branch, a tag or a snapshot's id; by default `main`.
        storage_options: The settings of a URL's store, such as `endpoint` or `anon`.
        allow_prefix: In an Icechunk repository, the folders or URLs under which virtual chunks are followed.
    """
    if mode not in ("r", "r+"):
        raise InvalidError(f"the mode is 'r' or 'r+', not {mode!r}; to make an array, use create_array()")
    place = find(location, storage_options, ref).allowing(prefixes(allow_prefix)).below(path)
    return Array(replace(place, read_only=place.read_only or mode == "r"), _native.Array.open(place.native()))


def create_array(
    location: Location,
    path: str = "",
    *,
    shape: SupportsIndex | Iterable[SupportsIndex] | None = None,
    dtype: DTypeLike | None = None,
    data: ArrayLike | None = None,
    chunks: Chunks = "auto",
    shards: Chunks | None = None,
    codec: CodecChain | None = "zstd",
    fill_value: Any = None,
    attributes: Mapping[str, Any] | None = None,
    dimension_names: Iterable[str | None] | None = None,
    zarr_format: Literal[2, 3] | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
) -> Array:
    """Makes an array, and any missing groups above it.

    Args:
        location: As for `open_array`, and so are `path` and `storage_options`.
        shape: The length of each axis.
        dtype: The type of the elements. `str` and `bytes` hold values of any length.
        data: Values to write, which also give the shape and the type where those are left out.
        chunks: An edge for each axis, in order or in a dict by dimension name, or `"auto"`. -1 is the whole
            axis, and a list of edges makes the grid rectilinear.
        shards: The same for shards, each of which holds a whole number of chunks.
        codec: Such as `"zstd:3"`, `"blosc:lz4:5"` or `"gzip:6,crc32c"`; `None` for no compression.
        fill_value: What unwritten elements read as; by default zero, empty, or "not a time".
        attributes: Anything that JSON can hold.
        dimension_names: A name or `None` for each axis.
        zarr_format: By default that of the group above, or else 3.
        overwrite: Whether to replace a node that is there, with all below it.
    """
    values = None if data is None else np.asarray(data, object if dtype is bytes else dtype)
    if values is not None:
        shape, dtype = values.shape if shape is None else shape, values.dtype if dtype is None else dtype
    if shape is None or dtype is None:
        raise TypeError("create_array() needs `shape` and `dtype`, or `data`")
    shape, described = lengths(shape, "the shape"), _elements.describe(dtype)
    if values is not None and list(values.shape) != shape:
        raise InvalidError(f"the data has the shape {values.shape}, not {tuple(shape)}")
    names = (
        None
        if dimension_names is None
        else [name if name is None else dimension(name) for name in dimension_names]
    )
    description = {
        "shape": shape,
        "dtype": described,
        "chunks": new_spec(chunks, len(shape), names or ()),
        "shards": None if shards is None else new_spec(shards, len(shape), names or ()),
        "codec": codec_text(codec or "none"),
        "fill_value": None
        if fill_value is None
        else _elements.fill(fill_value, _elements.to_dtype(json.loads(described))),
        "attributes": to_json(attributes or {}),
        "dimension_names": names,
        "zarr_format": None if zarr_format is None else format_number(zarr_format),
        "overwrite": flag(overwrite, "overwrite"),
    }
    place = find(location, storage_options).below(path)
    _check_writable(place)
    array = Array(place, _native.Array.create(place.native(), description))
    if values is not None:
        array[...] = values
    return array
