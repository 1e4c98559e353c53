"""Reading any array that can be sliced, block by block, as the engine asks for it."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import accumulate, groupby, product
from threading import Lock
from typing import Any

import numpy as np

from zgrid import _elements
from zgrid.errors import InvalidError

type Box = tuple[slice, ...]
type Getter = Callable[[Box], Any]
#: For each axis, one edge that repeats, or every edge.
type Edges = Sequence[int | Sequence[int]]

#: The size of a block where the source has no chunks: Python's cost for one is then lost in the copying.
BLOCK_BYTES = 1 << 20
#: What is counted for a Python object in an array, and for its bytes on their way to the engine.
OBJECT_BYTES = 64


@dataclass(frozen=True)
class Blocks:
    """The values of one array. The native module reads these fields."""

    place: str
    get: Getter
    edges: Edges
    #: The type in which the engine takes them.
    dtype: np.dtype[Any]
    #: What `get` holds for each element while it works.
    working_bytes: int

    @property
    def runs(self) -> list[list[tuple[int, int]]]:
        return [_runs(edges) for edges in self.edges]

    @property
    def element_bytes(self) -> int:
        return self.working_bytes + item_bytes(self.dtype)

    def read(self, sides: list[tuple[int, int]]) -> memoryview | list[bytes]:
        block = self.get(tuple(slice(*side) for side in sides))
        if np.ma.is_masked(block):
            raise InvalidError(f"{self.place} has masked values, and Zarr has no mask; fill them first")
        values, shape = np.asarray(block), tuple(stop - start for start, stop in sides)
        where = ",".join(f"{start}:{stop}" for start, stop in sides)
        if values.shape != shape:
            raise InvalidError(f"{self.place}[{where}] has the shape {values.shape}, and not {shape}")
        if self.dtype.kind in "TO":
            return [self._item(item) for item in values.ravel().tolist()]
        # NumPy calls it safe to round an int64 to a float64.
        rounds = values.dtype.kind in "iu" and values.dtype.itemsize == 8 and self.dtype.kind in "fc"
        if rounds or not np.can_cast(values.dtype, self.dtype, "safe"):
            raise InvalidError(
                f"{self.place}[{where}] holds {values.dtype}, but the array's dtype is {self.dtype}; "
                "correct that, or convert it with astype()"
            )
        return _elements.memory(values.astype(self.dtype, copy=False))

    def _item(self, item: object) -> bytes:
        is_text = self.dtype.kind == "T"
        if isinstance(item, bytes):
            # h5py gives text as bytes, and doesn't check that they are UTF-8.
            return item.decode().encode() if is_text else item
        if isinstance(item, str) and is_text:
            return item.encode()
        raise InvalidError(
            f"{self.place} holds {item!r:.60}; an array of objects must be all str or all bytes"
        )


def _runs(edges: int | Sequence[int]) -> list[tuple[int, int]]:
    if isinstance(edges, int):
        return [(edges, 1)]
    return [(edge, len(list(run))) for edge, run in groupby(filter(None, edges))] or [(1, 1)]


def item_bytes(dtype: np.dtype[Any]) -> int:
    return OBJECT_BYTES if dtype.kind in "TO" else max(1, dtype.itemsize)


def largest(edges: Edges) -> tuple[int, ...]:
    """The shape of the largest block."""
    return tuple(max(edge for edge, _ in _runs(axis)) for axis in edges)


def slabs(shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[int, ...]:
    """Blocks that are each one run of a file in C order."""
    room, edges = BLOCK_BYTES // item_bytes(dtype), []
    for length in reversed(shape):
        edges.append(max(1, min(length, room)))
        room //= edges[-1]
    return tuple(reversed(edges))


def cubes(shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[int, ...]:
    """Blocks that favour no axis, for memory, where any box is as cheap as any other."""
    edges = [max(1, length) for length in shape]
    while math.prod(edges) > max(1, BLOCK_BYTES // item_bytes(dtype)):
        longest = edges.index(max(edges))
        edges[longest] = (edges[longest] + 1) // 2
    return tuple(edges)


def is_dask(array: object) -> bool:
    return "dask.array" in sys.modules and isinstance(array, sys.modules["dask.array"].Array)


def one_at_a_time(array: Any) -> Getter:
    """Many readers, such as netCDF4's, crash when two threads use them at once."""

    def get(box: Box) -> Any:
        with _TURN:
            return array[box]

    return get


_TURN = Lock()


class DaskGetter:
    """Computes the chunks that a box touches. Slicing would optimise the whole graph for each box."""

    def __init__(self, array: Any) -> None:
        self._array, self._lock = array, Lock()
        self._graph: dict[Any, Any] | None = None
        self._cuts = [np.array([0, *accumulate(edges)]) for edges in array.chunks]
        distributed = sys.modules.get("distributed")
        # What was persisted on a cluster can only be computed there.
        futures = distributed.futures_of(array) if distributed else []
        self._client = futures[0].client if futures else None

    def __call__(self, box: Box) -> Any:
        spans = [
            range(np.searchsorted(cuts, side.start, "right") - 1, np.searchsorted(cuts, side.stop, "left"))
            for cuts, side in zip(self._cuts, box, strict=True)
        ]
        chunks = list(product(*spans))
        blocks = self._compute(chunks)
        nested = np.empty([len(span) for span in spans], object)
        for nth, (chunk, block) in enumerate(zip(chunks, blocks, strict=True)):
            shape = tuple(edges[index] for edges, index in zip(self._array.chunks, chunk, strict=True))
            if np.shape(block) != shape:
                raise InvalidError(
                    f"chunk {chunk} of a Dask array has the shape {np.shape(block)}, and not {shape}"
                )
            if np.ma.is_masked(block):
                raise InvalidError("a Dask array has masked values, and Zarr has no mask; fill them first")
            nested[np.unravel_index(nth, nested.shape)] = np.asarray(block)
        whole: Any = np.asarray(blocks[0]) if len(blocks) == 1 else np.block(nested.tolist())
        corner = [cuts[span.start] for cuts, span in zip(self._cuts, spans, strict=True)]
        inside = (slice(side.start - at, side.stop - at) for side, at in zip(box, corner, strict=True))
        return whole[(*inside, ...)]

    def _compute(self, chunks: list[tuple[int, ...]]) -> Sequence[Any]:
        if self._client is not None:
            return list(self._client.compute([self._array.blocks[chunk] for chunk in chunks], sync=True))
        keys = [(self._array.name, *chunk) for chunk in chunks]
        with self._lock:
            if self._graph is None:
                array = self._array
                self._graph = dict(array.__dask_optimize__(array.__dask_graph__(), array.__dask_keys__()))
        needed, _ = import_module("dask.optimization").cull(self._graph, keys)
        # The engine's threads are the pool, so that its memory limit holds.
        return list(import_module("dask.local").get_sync(needed, keys, callbacks=()))
