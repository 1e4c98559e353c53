"""Writing xarray's datasets to a session, also from Dask's workers."""

import re
import warnings
from collections.abc import Hashable, Mapping
from importlib import import_module
from itertools import batched
from typing import Any, Literal

import numpy as np
import xarray as xr
import zarr
from xarray.backends import ZarrStore
from zarr.storage import StorePath

from zgrid._fit import check_fit, guard_overflow, stored_variables
from zgrid._layout import layout
from zgrid._session import ForkSession, Session
from zgrid.errors import InvalidError

__all__ = ["to_icechunk", "to_session"]

type Region = Mapping[str, slice | Literal["auto"]] | Literal["auto"]

_UNFAITHFUL = "Time(delta)?s can't be serialized faithfully"


def to_session(
    obj: xr.Dataset | xr.DataArray,
    session: Session,
    *,
    group: str | None = None,
    mode: Literal["w", "w-", "a", "a-", "r+"] | None = None,
    append_dim: Hashable | None = None,
    region: Region | None = None,
    roll_dim: str | None = None,
    encoding: Mapping[Any, Any] | None = None,
    safe_chunks: bool = True,
    align_chunks: bool = False,
    chunkmanager_store_kwargs: Mapping[str, Any] | None = None,
    split_every: int | None = None,
) -> None:
    """Writes a dataset to a session, on whichever scheduler Dask is set to use. The caller commits.

    The session gets all of the dataset, or after a failure none of it. The arguments are those of
    `Dataset.to_zarr`, and:

    Args:
        roll_dim: Drops as many of the oldest elements along this dimension as `obj` has, and writes `obj`,
            with its coordinate, in the room at the end. With this or `append_dim`, `obj` needs every
            variable that has the dimension, in the same units and on the same grid, with values that the
            stored types hold, and times that go on from the stored ones. A gap is a `UserWarning`.
        chunkmanager_store_kwargs: Arguments for `dask.compute`, such as `scheduler`.
        split_every: How many tasks' changes each merging task takes.
    """
    dataset = obj if isinstance(obj, xr.Dataset) else _as_dataset(obj)
    work = session.fork()
    if roll_dim is not None:
        if (mode, append_dim, region) != (None, None, None) or roll_dim not in dataset.dims:
            raise InvalidError(
                "roll_dim names one of the dataset's dimensions, without mode, append_dim or region"
            )
        room = work.roll(roll_dim, -dataset.sizes[roll_dim], group=group or "")
        region = {roll_dim: room}
    if append_dim is not None or region is not None:
        stored, along = stored_variables(dataset, session, group), roll_dim or append_dim
        if isinstance(along, str):
            check_fit(dataset, stored, session, group, along, is_roll=roll_dim is not None)
        dataset = guard_overflow(dataset, stored)
    if roll_dim is not None:
        unmoved = [name for name, variable in dataset.variables.items() if roll_dim not in variable.dims]
        # xarray leaves indexed coordinates out of a write to a region.
        dataset = dataset.drop_vars(unmoved)
        dataset = dataset.drop_indexes(list(dataset.xindexes))
    for name in dataset.variables:
        if not isinstance(name, str) or not name:
            raise InvalidError(f"a variable is named {name!r}, and Zarr needs text; rename it")
    mode = mode or ("a" if append_dim is not None else "r+" if region is not None else "w-")
    if (append_dim is not None and mode not in ("a", "a-")) or (
        region is not None and mode not in ("a", "r+")
    ):
        raise InvalidError(f"mode={mode!r} doesn't go with append_dim or region; leave it out")
    backend: Any = ZarrStore.open_group(
        work.store,
        mode=mode,
        group=group,
        consolidated=False,
        append_dim=append_dim,
        write_region=region,
        safe_chunks=safe_chunks,
        align_chunks=align_chunks,
    )
    # These are the steps of `to_zarr`, which has no way to hand back what its tasks wrote.
    dataset = backend._validate_and_autodetect_region(dataset)
    backend._validate_encoding(encoding or {})
    writer = _Writer()
    with warnings.catch_warnings():
        if append_dim is not None or region is not None:
            # xarray would count such times in a finer unit, and leave the stored `units` as they are.
            warnings.filterwarnings("error", _UNFAITHFUL)
        try:
            dataset.dump_to_store(backend, writer=writer, encoding=encoding)
        except UserWarning as warning:
            if not re.match(_UNFAITHFUL, str(warning)):
                raise
            problem = str(warning).partition(". ")[0]
            raise InvalidError(f"{problem}; store the times in finer units, or as floats") from None
    if writer.lazy:
        work.merge(_write_lazy(writer.lazy, work, max(2, split_every or 16), chunkmanager_store_kwargs or {}))
    session._writable().merge([work._inner])


to_icechunk = to_session


def _as_dataset(array: xr.DataArray) -> xr.Dataset:
    """With the names by which `xarray.open_dataarray` restores it."""
    if array.name is not None and array.name not in (*array.coords, *array.dims):
        return array.to_dataset()
    dataset = array.to_dataset(name="__xarray_dataarray_variable__")
    return dataset if array.name is None else dataset.assign_attrs(__xarray_dataarray_name__=array.name)


type _Write = tuple[Any, zarr.Array[Any], tuple[slice, ...]]


class _Writer:
    """Takes the place of xarray's: it writes what is in memory, and keeps the Dask arrays."""

    def __init__(self) -> None:
        self.lazy: list[_Write] = []

    def add(self, source: Any, target: "zarr.Array[Any]", region: tuple[slice, ...] | None = None) -> None:
        if hasattr(source, "dask") and source.size:
            self.lazy.append((source, target, region or (slice(None),) * source.ndim))
        else:
            target[region or ...] = np.asarray(source)


class _Target:
    """An array in a fork. Unlike a `zarr.Array`, Dask neither looks into it nor copies it for each task."""

    def __init__(self, array: "zarr.Array[Any]", fork: ForkSession) -> None:
        self._metadata, self._path, self._config, self._fork = array.metadata, array.path, array.config, fork

    def write(self, block: Any, region: tuple[slice, ...]) -> ForkSession:
        fork = self._fork.fork()
        array: Any = zarr.AsyncArray(self._metadata, StorePath(fork.store, self._path), self._config)
        zarr.Array(array)[region] = block
        return fork


def _merged(first: ForkSession, *others: ForkSession) -> ForkSession:
    # A task must leave its inputs alone, as it may be run again.
    fork = first.fork()
    fork._writable().merge([other._inner for other in others])
    return fork


def _write_lazy(writes: list[_Write], work: Session, fan_in: int, options: Mapping[str, Any]) -> ForkSession:
    dask, fork, tasks = import_module("dask"), work.fork(), []
    slices_from_chunks = import_module("dask.array.core").slices_from_chunks
    write, merge = dask.delayed(_Target.write, pure=False), dask.delayed(_merged, pure=False)
    # Optimised together, so that variables which share a computation still share it.
    sources = dask.optimize(*(source for source, _, _ in writes))
    for source, (_, array, region) in zip(sources, writes, strict=True):
        starts = [side.indices(length)[0] for side, length in zip(region, array.shape, strict=True)]
        places = [
            tuple(slice(at + side.start, at + side.stop) for at, side in zip(starts, block, strict=True))
            for block in slices_from_chunks(source.chunks)
        ]
        if layout(array).write_collisions(places, limit=1):
            raise InvalidError(
                f"/{array.path}: two Dask chunks would write to one stored chunk or shard; "
                "rechunk the dataset to match, or pass align_chunks=True"
            )
        target = dask.delayed(_Target(array, fork), pure=False, traverse=False)
        blocks = source.to_delayed(optimize_graph=False).ravel()
        tasks += [write(target, block, place) for block, place in zip(blocks, places, strict=True)]
    while len(tasks) > 1:
        tasks = [merge(*some) for some in batched(tasks, fan_in)]
    merged: ForkSession = tasks[0].compute(**options)
    return merged
