"""The questions about a chunk grid, with an answer for regular and rectilinear grids, sharded or not."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, repeat, starmap
from typing import Any, SupportsIndex

import zarr

from zgrid import _native
from zgrid._arguments import Chunks, Spec, lengths, spec
from zgrid.errors import InvalidError, MemoryLimitError, SelectionError

type Sizes = tuple[tuple[int, ...], ...]

#: A listing this long takes 400 MB, and Dask could not use it.
MAX_LISTED = 50_000_000


class GridQuestions:
    """What both `Layout` and `Array` answer. None of it reads a store.

    "Read" is the grid of the smallest pieces that can be read: inner chunks, if there are shards. "Write" is
    that of the stored objects: shards, if there are any.
    """

    @property
    def _grid(self) -> _native.Layout:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self._grid.shape())

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def is_regular(self) -> bool:
        """Whether the stored objects lie on a regular grid, rather than a rectilinear one."""
        return self._grid.is_regular()

    @property
    def is_sharded(self) -> bool:
        """Whether the stored objects are shards, even of one chunk each."""
        return self._grid.is_sharded()

    @property
    def chunks(self) -> tuple[int, ...] | None:
        """The declared chunk shape, the inner one under shards. `None` if chunks are rectilinear."""
        return None if (shape := self._grid.chunks()) is None else tuple(shape)

    @property
    def shards(self) -> tuple[int, ...] | None:
        """The declared shard shape. `None` without shards, or if they are rectilinear."""
        return None if (shape := self._grid.shards()) is None else tuple(shape)

    @property
    def read_chunk_counts(self) -> tuple[int, ...]:
        """The number of chunks along each axis."""
        return tuple(self._grid.counts(False))

    @property
    def write_chunk_counts(self) -> tuple[int, ...]:
        """The number of stored objects along each axis."""
        return tuple(self._grid.counts(True))

    @property
    def read_chunk_sizes(self) -> Sizes:
        """For each axis, the size of each chunk, clipped to the array."""
        return self._sizes(write=False, declared=False)

    @property
    def write_chunk_sizes(self) -> Sizes:
        """For each axis, the size of each stored object, clipped to the array."""
        return self._sizes(write=True, declared=False)

    @property
    def declared_read_chunk_sizes(self) -> Sizes:
        """As `read_chunk_sizes`, but unclipped."""
        return self._sizes(write=False, declared=True)

    @property
    def declared_write_chunk_sizes(self) -> Sizes:
        """As `write_chunk_sizes`, but unclipped, and with any listed edges that lie past the end."""
        return self._sizes(write=True, declared=True)

    @property
    def read_chunk_boundaries(self) -> Sizes:
        """For each axis, where chunks begin and end: 0, each cut, and the length."""
        return tuple(tuple(accumulate(axis, initial=0)) for axis in self.read_chunk_sizes)

    @property
    def write_chunk_boundaries(self) -> Sizes:
        """For each axis, where stored objects begin and end."""
        return tuple(tuple(accumulate(axis, initial=0)) for axis in self.write_chunk_sizes)

    def chunk_runs(self, *, write: bool = False, declared: bool = False) -> list[list[tuple[int, int]]]:
        """Any of the four listings as pairs of a size and a count, which suits a grid of any size."""
        return self._grid.runs(write, declared)

    def _sizes(self, *, write: bool, declared: bool) -> Sizes:
        runs = self._grid.runs(write, declared)
        if (total := sum(count for axis in runs for _, count in axis)) > MAX_LISTED:
            raise MemoryLimitError(f"{total:,} sizes are too many to list; use chunk_runs()")
        return tuple(tuple(chain.from_iterable(starmap(repeat, axis))) for axis in runs)

    def dask_chunks(self, *, write: bool = False) -> Sizes:
        """Chunks for Dask: one for each chunk, or with `write` one for each stored object."""
        return tuple(axis or (0,) for axis in self._sizes(write=write, declared=False))

    def chunk_of(self, element: Iterable[SupportsIndex], *, write: bool = False) -> tuple[int, ...]:
        """The index of the chunk, or with `write` of the stored object, that holds an element."""
        at = lengths(element, "the element")
        found = [self._grid.chunks_of(write, axis, [index]) or [] for axis, index in enumerate(at)]
        if len(at) != self.ndim or not all(found):
            raise SelectionError(f"the shape {self.shape} has no element {tuple(at)}")
        return tuple(chain.from_iterable(found))

    def chunk_slices(self, chunk: Iterable[SupportsIndex], *, write: bool = False) -> tuple[slice, ...]:
        """The elements of a chunk, or with `write` of a stored object."""
        at = lengths(chunk, "the chunk")
        if (region := self._grid.chunk_region(write, at)) is None:
            raise SelectionError(f"a grid of {tuple(self._grid.counts(write))} has no chunk {tuple(at)}")
        return tuple(starmap(slice, region))

    def write_collisions(self, regions: Iterable[Sequence[slice]], limit: int = 100) -> list[tuple[int, int]]:
        """The first pairs of regions, by position, that touch one stored object.

        If there is none, separate processes may write the regions at once.
        """
        return self._grid.collisions([self._sides(region) for region in regions], limit)

    def _sides(self, region: Sequence[slice]) -> list[tuple[int, int]]:
        if len(region) > self.ndim or any(side.step not in (None, 1) for side in region):
            raise SelectionError(f"{region} is not a box in the shape {self.shape}")
        sides = (
            side.indices(n) for side, n in zip(chain(region, repeat(slice(None))), self.shape, strict=False)
        )
        return [(start, max(start, stop)) for start, stop, _ in sides]

    def is_aligned(self, chunks: Chunks) -> bool:
        """Whether writers of such chunks, as of a Dask array, would share no stored object."""
        return self._grid.suits(Layout(self.shape, chunks)._grid)

    def _describe_grid(self) -> str:
        def describe(write: bool, shape: tuple[int, ...] | None) -> str:
            return (
                str(shape)
                if shape is not None
                else f"({', '.join(map(edges, self._grid.runs(write, True)))})"
            )

        def edges(runs: list[tuple[int, int]]) -> str:
            shown = [f"{edge}x{count}" if count > 1 else str(edge) for edge, count in runs[:5]]
            return "+".join(shown) + ("+…" if len(runs) > 5 else "")

        shards = f" shards={describe(True, self.shards)}" if self.is_sharded else ""
        return f"shape={self.shape} chunks={describe(False, self.chunks)}{shards}"


def new_spec(chunks: Chunks, rank: int, names: Iterable[str | None] = ()) -> Spec:
    """For an array that has no chunks yet: one number suits every axis, and an axis left out is whole."""
    if isinstance(chunks, Mapping):
        whole: dict[str, Any] = {name: -1 for name in names if name}
        return spec(whole | dict(chunks.items()))
    if not isinstance(chunks, Iterable):
        return spec([chunks] * rank)
    return chunks if isinstance(chunks, str) else spec([-1 if axis is None else axis for axis in chunks])


class Layout(GridQuestions):
    """A shape, and how it is cut into chunks and shards. An axis may list its edges.

    >>> months = Layout((90, 4), chunks=([31, 28, 31], 3))
    >>> months.is_regular, months.read_chunk_sizes
    (False, ((31, 28, 31), (3, 1)))
    """

    def __init__(
        self, shape: SupportsIndex | Iterable[SupportsIndex], chunks: Chunks, shards: Chunks | None = None
    ) -> None:
        shape = lengths(shape, "the shape")
        outer = None if shards is None else new_spec(shards, len(shape))
        self._inner = _native.Layout(shape, new_spec(chunks, len(shape)), outer)

    @classmethod
    def _of(cls, inner: _native.Layout) -> "Layout":
        made = cls.__new__(cls)
        made._inner = inner
        return made

    @property
    def _grid(self) -> _native.Layout:
        return self._inner

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._inner == other._inner

    def __hash__(self) -> int:
        return hash((self.shape, self.chunks, self.shards))

    def __repr__(self) -> str:
        return f"<zgrid.Layout {self._describe_grid()}>"


def layout(array: "GridQuestions | zarr.Array[Any] | zarr.AsyncArray[Any]") -> Layout:
    """The layout of an array of zarr-python's or zgrid's, in any store and with any codecs."""
    if isinstance(array, GridQuestions):
        return Layout._of(array._grid)
    if not isinstance(array, zarr.Array | zarr.AsyncArray):
        raise InvalidError(f"a {type(array).__name__} is not a Zarr array; open one with zgrid.open_array()")
    if array.metadata.zarr_format == 2:
        return Layout(array.shape, [max(1, edge) for edge in array.chunks])
    document = array.metadata.to_dict()
    # The grid depends on nothing else, and so neither does whether zgrid can answer.
    kept = {key: document[key] for key in ("zarr_format", "node_type", "shape", "chunk_grid", "codecs")}
    rest = {"data_type": "uint8", "fill_value": 0, "chunk_key_encoding": {"name": "default"}}
    return Layout._of(_native.Layout.from_metadata(json.dumps(kept | rest)))
