"""xarray's objects as a source, encoded as `to_zarr` encodes them.

xarray itself writes the metadata and encodes the values. It would load each variable whole to do so, so it
gets an empty stand-in for the metadata, and then one block at a time. The exception is a variable whose
encoding depends on all of its values, such as times without units.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import ZarrStore
from xarray.conventions import encode_dataset_coordinates
from zarr.abc.codec import BaseCodec
from zarr.storage import MemoryStore

from zgrid._array import open_array
from zgrid._blocks import Blocks, Box, DaskGetter, Edges, Getter, cubes, is_dask, item_bytes, largest, slabs
from zgrid._storage import InMemory
from zgrid.errors import InvalidError
from zgrid.xarray import _as_dataset

type Variable = xr.Variable[Any, Any, Any]

#: Times of up to this size are loaded, so that they get the units which `to_zarr` would find for them.
LOADED_TIMES = 16 << 20
#: Copies of a block that decoding, masking, scaling and casting hold at once.
COPIES = 4
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass
class _Variable:
    """One variable on its way."""

    #: What xarray is given to write: all of it, or an empty stand-in.
    shown: Variable
    shape: tuple[int, ...]
    edges: Edges
    #: The decoded values of a box, if `shown` is a stand-in.
    get: Getter | None


class _Writer:
    """Takes the place of xarray's, and keeps what it is given by the array's path."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}

    def add(self, source: Any, target: Any, region: object = None) -> None:
        self.values[target.path] = source


def outline_xarray(source: Any, name: str, outline: InMemory, zarr_format: int) -> dict[str, Blocks]:
    """Writes the metadata to `outline`, and gives the values of each array by its path."""
    if isinstance(source, xr.DataTree):
        groups = {path.strip("."): node.to_dataset(inherit=False) for path, node in source.subtree_with_keys}
    else:
        groups = {"": _as_dataset(source) if isinstance(source, xr.DataArray) else source}
    zarr_format = _format_of_codecs(list(groups.values())) or zarr_format
    documents: dict[str, Any] = {}
    found: dict[str, tuple[_Variable, Getter]] = {}
    for group, dataset in groups.items():
        backend: Any = ZarrStore.open_group(
            MemoryStore(documents), mode="a", group=group or None, zarr_format=zarr_format, consolidated=False
        )
        found |= _write_group(dataset, backend, name, group)
    for key, document in documents.items():
        text, (path, _, last) = document.to_bytes(), key.rpartition("/")
        if path in found and last in ("zarr.json", ".zarray"):
            text = json.dumps(json.loads(text) | {"shape": found[path][0].shape}).encode()
        outline._store.put(key, memoryview(text), True)
    blocks = {}
    for path, (variable, get) in found.items():
        working = COPIES * item_bytes(variable.shown.dtype) if variable.get else 0
        blocks[path] = Blocks(f"{name}/{path}", get, variable.edges, open_array(outline, path).dtype, working)
    return blocks


def _format_of_codecs(datasets: list[xr.Dataset]) -> int | None:
    """Each version of Zarr has its own codec objects. The engine converts them; `to_zarr` would fail."""
    for variable in (variable for dataset in datasets for variable in dataset.variables.values()):
        for codecs in (variable.encoding.get("compressors"), variable.encoding.get("filters")):
            if isinstance(codecs, tuple | list) and codecs and not isinstance(codecs[0], dict | str):
                return 3 if isinstance(codecs[0], BaseCodec) else 2
    return None


def _write_group(
    dataset: xr.Dataset, backend: Any, name: str, group: str
) -> dict[str, tuple[_Variable, Getter]]:
    for key in dataset.variables:
        if not isinstance(key, str) or not key or "/" in key:
            raise InvalidError(f"a variable is named {key!r}, and Zarr needs text without a slash; rename it")
    for dimension in dataset.dims:
        if getattr(dataset.variables.get(dimension), "level_names", None):
            raise InvalidError(
                f"{dimension!r} is a MultiIndex, which Zarr can't hold; call reset_index() first"
            )
    decoded, attributes = encode_dataset_coordinates(dataset)
    zarr_format, writer = backend.zarr_group.metadata.zarr_format, _Writer()
    variables = {key: _prepare(variable, zarr_format, f"{name}/{key}") for key, variable in decoded.items()}
    backend.store({key: variable.shown for key, variable in variables.items()}, attributes, writer=writer)
    found: dict[str, tuple[_Variable, Getter]] = {}
    for key, variable in variables.items():
        path = f"{group}/{key}".lstrip("/")
        if variable.get is None:
            found[path] = variable, _from_memory(writer.values[path])
        else:
            found[path] = (
                variable,
                _encoding(variable.shown, variable.get, backend.encode_variable, f"{name}/{path}"),
            )
    return found


def _prepare(variable: Variable, zarr_format: int, place: str) -> _Variable:
    if zarr_format == 2 and isinstance(variable.dtype, np.dtypes.StringDType):
        # xarray would give it a fixed length, and keep the filter for any length: no reader takes that.
        kept = {key: value for key, value in variable.encoding.items() if key != "dtype"}
        variable = xr.Variable(variable.dims, variable.values.astype(object), variable.attrs, kept)
    dtype: np.dtype[Any] = variable.dtype if isinstance(variable.dtype, np.dtype) else np.dtype(object)
    edges, encoding = _own_chunks(variable, dtype), dict(variable.encoding)
    chunks = encoding.get("chunks")
    if not isinstance(chunks, tuple | list) or [type(edge) for edge in chunks] != [int] * variable.ndim:
        encoding["chunks"] = largest(edges)
    # A copy has shards only if the call asks for them.
    encoding.pop("shards", None)
    if not _encodes_in_blocks(variable, dtype):
        whole = variable.to_base_variable().compute()
        whole.encoding = encoding
        return _Variable(whole, variable.shape, cubes(variable.shape, dtype), None)
    if dtype.kind in "mM":
        if "units" not in encoding and np.dtype(encoding.get("dtype", "int64")) != "int64":
            raise InvalidError(
                f"{place} has a dtype for its times but no units; give its `encoding` units too"
            )
        # These are `to_zarr`'s for the times in a Dask array.
        unit = _UNITS[np.datetime_data(dtype)[0]]
        encoding.setdefault("units", f"{unit} since 1970-01-01" if dtype.kind == "M" else unit)
        encoding.setdefault("dtype", np.dtype("int64"))
    empty = xr.Variable(variable.dims, np.empty((0,) * variable.ndim, dtype), variable.attrs, encoding)
    if variable.chunks is not None and is_dask(variable.data):
        return _Variable(empty, variable.shape, edges, DaskGetter(variable.data))
    return _Variable(empty, variable.shape, edges, lambda box: variable[box].values)


def _own_chunks(variable: Variable, dtype: np.dtype[Any]) -> Edges:
    if variable.chunks is not None:
        if np.isnan(variable.shape).any():
            raise InvalidError(f"a variable has the shape {variable.shape}; call compute_chunk_sizes() first")
        return variable.chunks
    if variable._in_memory:
        return cubes(variable.shape, dtype)
    preferred, edges = variable.encoding.get("preferred_chunks") or {}, []
    if not any(dimension in preferred for dimension in variable.dims):
        return slabs(variable.shape, dtype)
    for dimension, length in variable.sizes.items():
        edge = preferred.get(dimension, length)
        if isinstance(edge, tuple | list):
            edges.append(edge if sum(edge) == length else max(edge))
        else:
            edges.append(max(1, min(int(edge), length)))
    return edges


def _encodes_in_blocks(variable: Variable, dtype: np.dtype[Any]) -> bool:
    if isinstance(variable, xr.IndexVariable) or variable.ndim == 0 or variable.size == 0:
        return False
    if dtype.kind in "mM":
        return variable.chunks is not None or variable.nbytes > LOADED_TIMES
    if dtype.kind in "SUT":
        # As characters, all text gets the length of the longest.
        return variable.encoding.get("dtype") != "S1" and "_Encoding" not in variable.encoding
    return dtype.kind in "biufc"


def _from_memory(encoded: Any) -> Getter:
    values: Any = np.asarray(encoded)
    return lambda box: values[(*box, ...)]


def _encoding(empty: Variable, get: Getter, encode: Callable[..., Variable], place: str) -> Getter:
    stored = encode(empty.copy(), name=place)

    def encoded(values: Any, **changes: Any) -> Variable:
        return encode(
            xr.Variable(empty.dims, values, dict(empty.attrs), empty.encoding | changes), name=place
        )

    def holds_times(values: Any, block: Variable) -> bool:
        # xarray counts in a finer unit when the given one can't hold a time.
        if block.attrs.get("units") != stored.attrs.get("units"):
            return False
        # It lets a count wrap around in a narrow integer.
        if block.dtype.kind not in "iu" or block.dtype == "int64":
            return True
        return bool(np.all((encoded(values, dtype="int64").values == block.values) | np.isnat(values)))

    def get_encoded(box: Box) -> Any:
        values = get(box)
        block = encoded(values)
        if empty.dtype.kind in "mM" and not holds_times(values, block):
            raise InvalidError(
                f"{place} has times that {stored.dtype} in {stored.attrs.get('units')!r} can't hold; "
                "give its `encoding` finer units, a wider integer, or a float dtype"
            )
        return block.values

    return get_encoded
