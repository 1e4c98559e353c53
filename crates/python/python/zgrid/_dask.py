"""Dask arrays over stored ones."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr

from zgrid._array import Array
from zgrid._layout import layout

if TYPE_CHECKING:
    import dask.array


class _Slices:
    """Hides `chunks`, which Dask asks for and zarr-python raises on if they are rectilinear."""

    def __init__(self, array: "Array | zarr.Array[Any]") -> None:
        self._array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, index: Any) -> Any:
        return self._array[index]


def to_dask(array: "Array | zarr.Array[Any]", *, write: bool = False) -> "dask.array.Array":
    """A Dask array over an array of zgrid's or zarr-python's, with any grid.

    It has one chunk for each of the array's, or with `write` one for each stored object, such as a shard.
    """
    chunks, meta = layout(array).dask_chunks(write=write), np.empty((0,) * array.ndim, array.dtype)
    # Stored values may change, so the name is random rather than a hash of the location.
    made: dask.array.Array = import_module("dask.array").from_array(
        _Slices(array), chunks, name=False, meta=meta, fancy=False
    )
    return made
