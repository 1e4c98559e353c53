"""Keeping a job from deleting the arrays that a lazy Python object still has to read."""

import gc
import os
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import zarr

from zgrid._foreign import Foreign
from zgrid._place import Place
from zgrid._sliced import is_xarray
from zgrid._storage import Storage
from zgrid.errors import InvalidError


def check_not_read_from(target: Place, source: object) -> None:
    """Refuses a target that holds an array of zarr-python's from which `source` gets values."""
    if isinstance(target.home, Foreign):
        place = target.home.canonical
    elif type(target.home) is Storage:
        location = target.home._location
        place = location if "://" in location else os.path.realpath(location)
    else:
        # A repository's old version stays until the commit.
        return
    folder = _folder(place, target.path)
    for array in _zarr_arrays(source):
        if _folder(Foreign(array.store).canonical, array.path).startswith(folder):
            raise InvalidError(
                f"the source reads lazily from the target {target}, which overwrite=True would delete; "
                "give the target a place of its own, or load the source first"
            )


def _folder(place: str, path: str) -> str:
    return f"{place.rstrip('/')}/{path}".rstrip("/") + "/"


def _variables(source: Any) -> list[Any]:
    xarray = sys.modules["xarray"]
    if isinstance(source, xarray.DataArray):
        return [source.variable, *source.coords.variables.values()]
    nodes = source.subtree if isinstance(source, xarray.DataTree) else [source]
    return [variable for node in nodes for variable in node.variables.values()]


def _zarr_arrays(source: Any) -> Iterator[Any]:
    """Neither xarray nor Dask tells what it reads, so this follows the references of their objects."""
    left, seen = [source], set()
    if is_xarray(source):
        # A dataset also holds on to the store that it was opened from, though it may have been loaded.
        left = [variable._data for variable in _variables(source)]
    while left:
        item = left.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | np.ndarray | str | int | slice):
            continue
        seen.add(id(item))
        if isinstance(item, zarr.AsyncArray):
            yield item
        elif isinstance(item, FunctionType):
            left.extend(item.__closure__ or ())
        else:
            left.extend(gc.get_referents(item))
