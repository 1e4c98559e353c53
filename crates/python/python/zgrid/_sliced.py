"""A Python object as the source of a rechunk.

The engine gets an *outline*, a store in memory with the Zarr metadata of each node, and the `Blocks` of
each array.
"""

import operator
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from zgrid import _native
from zgrid._arguments import to_json
from zgrid._array import create_array
from zgrid._blocks import Blocks, DaskGetter, Edges, cubes, is_dask, item_bytes, largest, one_at_a_time, slabs
from zgrid._storage import InMemory, Storage
from zgrid.errors import InvalidError


class Sliceable(Protocol):
    """A Dataset, DataArray or DataTree, or an array with a `shape` and a `dtype` that takes slices."""

    def __getitem__(self, key: Any, /) -> Any: ...


def is_xarray(source: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(source, xarray.Dataset | xarray.DataArray | xarray.DataTree)


def can_be_sliced(source: object) -> bool:
    return all(hasattr(source, name) for name in ("shape", "dtype", "__getitem__"))


class Sliced(Storage):
    """Stands for the object where a storage would. A pickle holds the object."""

    def __init__(self, source: Any, zarr_format: int) -> None:
        self._source, self._zarr_format = source, zarr_format
        self._location, self._options = "", {}
        self.name = f"<{type(source).__module__.partition('.')[0]}.{type(source).__name__}>"

    @cached_property
    def _outlined(self) -> tuple[InMemory, dict[str, Blocks]]:
        outline = InMemory()
        if is_xarray(self._source):
            from zgrid._encoded import outline_xarray

            return outline, outline_xarray(self._source, self.name, outline, self._zarr_format)
        return outline, {"": _outline_array(self._source, self.name, outline)}

    @cached_property
    def _store(self) -> _native.Store:
        return self._outlined[0]._store

    @property
    def blocks(self) -> dict[str, Blocks]:
        return self._outlined[1]

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return type(self), (self._source, self._zarr_format)


def _outline_array(array: Any, place: str, outline: InMemory) -> Blocks:
    try:
        shape = tuple(map(operator.index, array.shape))
    except TypeError:
        cure = "call compute_chunk_sizes() first" if is_dask(array) else "each length must be known"
        raise InvalidError(f"{place} has the shape {array.shape}; {cure}") from None
    # TensorStore has types of its own.
    dtype = np.dtype(getattr(array.dtype, "numpy_dtype", array.dtype))
    get: Callable[[Any], Any]
    edges: Edges | None
    if isinstance(array, np.ndarray):
        # With the ellipsis, a 0-d array stays an array.
        get, edges = lambda box: array[(*box, ...)], None
        if isinstance(array, np.memmap):
            edges = slabs(shape, dtype)
    elif is_dask(array):
        get, edges = DaskGetter(array), array.chunks
    else:
        get, edges = one_at_a_time(array), _own_chunks(array, len(shape)) or slabs(shape, dtype)
    edges = edges or cubes(shape, dtype)
    made = create_array(
        outline,
        shape=shape,
        dtype=_text_or_bytes(get, shape, dtype) if dtype.kind == "O" else dtype,
        chunks=largest(edges),
        attributes=_attributes(array, place),
    )
    return Blocks(place, get, edges, made.dtype, (3 if is_dask(array) else 1) * item_bytes(dtype))


def _own_chunks(array: Any, rank: int) -> Edges | None:
    """h5py and most others have `chunks`, and netCDF4 has `chunking()`."""
    chunks = array.chunking() if hasattr(array, "chunking") else getattr(array, "chunks", None)
    if not isinstance(chunks, tuple | list) or len(chunks) != rank:
        return None
    return [list(map(int, axis)) if isinstance(axis, tuple | list) else max(1, int(axis)) for axis in chunks]


def _text_or_bytes(get: Callable[[Any], Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> type:
    if (dtype.metadata is not None and dtype.metadata.get("vlen") is str) or 0 in shape:
        return str
    first = np.asarray(get(tuple(slice(0, 1) for _ in shape)), object).item()
    return bytes if isinstance(first, bytes) else str


def _attributes(array: Any, place: str) -> dict[str, Any]:
    kept, attributes = {}, getattr(array, "attrs", None)
    for name, value in attributes.items() if isinstance(attributes, Mapping) else ():
        try:
            is_bytes = isinstance(value, bytes | np.ndarray) and np.asarray(value).dtype.kind == "S"
            plain = np.char.decode(value, "utf-8") if is_bytes else value
            plain = plain.tolist() if isinstance(plain, np.ndarray) and plain.dtype.kind == "O" else plain
            to_json({name: plain})
            kept[name] = plain
        except (TypeError, ValueError):
            warnings.warn(
                f"{place}: the attribute {name!r} has no form in JSON, and is left out", stacklevel=2
            )
    return kept
