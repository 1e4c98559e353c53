"""NumPy's indexing, in terms of the engine's, which picks along each axis on its own."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zgrid import _native
from zgrid._arguments import Pick
from zgrid.errors import SelectionError

type Indices = NDArray[np.int64]

#: Points are read as one box of their distinct indices while that has at most so many elements.
SMALL_BOX = 1 << 16


@dataclass
class Key:
    """An index that has been checked against a shape.

    The engine's values have the shape `kept`. If there are arrays of points, their axes are left out of that,
    and values have one more axis in front, which runs over the points.
    """

    picks: list[Pick] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    #: The shape that NumPy would give.
    shape: tuple[int, ...] = ()
    #: By axis of the array, the index of each point.
    points: dict[int, Indices] = field(default_factory=dict)
    #: The axes of `shape` that run over the points.
    point_axes: range = range(0)
    #: Whether NumPy would give a scalar.
    is_scalar: bool = False

    @property
    def point_count(self) -> int:
        return math.prod(self.shape[axis] for axis in self.point_axes)

    def arrange(self, values: NDArray[Any]) -> NDArray[Any]:
        """From the engine's order to NumPy's."""
        front = range(len(self.point_axes))
        order = [*self.point_axes, *(axis for axis in range(len(self.shape)) if axis not in self.point_axes)]
        return np.moveaxis(values.reshape([self.shape[axis] for axis in order]), front, self.point_axes)

    def flatten(self, values: NDArray[Any]) -> NDArray[Any]:
        """From NumPy's order to the engine's, for points."""
        moved = np.moveaxis(values, self.point_axes, range(len(self.point_axes)))
        return moved.reshape(self.point_count, *self.kept)

    def boxes(self, grid: _native.Layout, *, write: bool) -> Iterator["Box"]:
        """The points in groups, such that no box is much larger than the chunks that its points lie in."""
        if self.point_count == 0:
            return
        if len(self.points) == 1:
            yield Box(self, slice(None), is_exact=True)
        elif not write and (whole := Box(self, slice(None))).size <= max(SMALL_BOX, 2 * self.point_count):
            yield whole
        else:
            chunks = np.array([grid.chunks_of(write, axis, at.tolist()) for axis, at in self.points.items()])
            # The sort is stable, so the last value for a repeated point still wins.
            order = np.lexsort(chunks[::-1])
            starts = np.flatnonzero(np.diff(chunks[:, order]).any(axis=0)) + 1
            yield from (Box(self, members) for members in np.split(order, starts))


class Box:
    """A selection for the engine that holds some of a key's points. If `is_exact`, it holds nothing else."""

    def __init__(self, key: Key, members: slice | NDArray[np.intp], *, is_exact: bool = False) -> None:
        self.members, self.is_exact = members, is_exact
        self.picks = list(key.picks)
        self.shape: list[int] = []
        self._axes: list[int] = []
        self.within: tuple[slice | NDArray[np.intp], ...] = ()
        kept = iter(key.kept)
        for axis, pick in enumerate(key.picks):
            if axis in key.points:
                at = key.points[axis][members]
                listed, within = (at, slice(None)) if is_exact else np.unique(at, return_inverse=True)
                self.picks[axis] = listed.tolist()
                self.within += (within,)
                self._axes.append(len(self.shape))
                self.shape.append(len(listed))
            elif not isinstance(pick, int):
                self.shape.append(next(kept))
        self.size = math.prod(self.shape)

    def points_first(self, values: NDArray[Any]) -> NDArray[Any]:
        """A view of the box's values in which `within` finds the points."""
        return np.moveaxis(values, self._axes, range(len(self._axes)))

    def points_in_place(self, values: NDArray[Any]) -> NDArray[Any]:
        """The reverse of `points_first`."""
        return np.moveaxis(values, range(len(self._axes)), self._axes)


def parse(index: object, shape: tuple[int, ...], *, orthogonal: bool = False) -> Key:
    """Reads an index as NumPy does, or with `orthogonal` takes each list on its own."""
    entries = [_entry(entry) for entry in (index if isinstance(index, tuple) else (index,))]
    used = sum(map(_axes_used, entries))
    ellipses = sum(entry is Ellipsis for entry in entries)
    if used > len(shape):
        raise SelectionError(f"{used} indices are too many for the shape {shape}")
    if ellipses > 1:
        raise SelectionError("an index can have only one `...`")
    key = Key(is_scalar=used == len(shape) and all(isinstance(entry, int) for entry in entries))
    result: list[int] = []
    # Once there is an array, NumPy counts integers with it. Each is noted with its place in the result.
    advanced: dict[int, int] = {}
    for position, entry in enumerate(entries if ellipses else [*entries, Ellipsis]):
        axis = len(key.picks)
        if entry is None:
            result.append(1)
        elif entry is Ellipsis or isinstance(entry, slice):
            for side in [entry] if isinstance(entry, slice) else [slice(None)] * (len(shape) - used):
                taken = range(*side.indices(shape[len(key.picks)]))
                key.picks.append(_pick(taken))
                key.kept.append(len(taken))
                result.append(len(taken))
        elif isinstance(entry, int):
            if not -shape[axis] <= entry < shape[axis]:
                raise _out_of_bounds(entry, axis, shape)
            key.picks.append(entry)
            advanced[position] = len(result)
        elif orthogonal:
            if entry.ndim != 1:
                raise SelectionError(
                    f"oindex takes lists of one dimension, and that for axis {axis} has {entry.ndim}"
                )
            (listed,) = _indices(entry, axis, shape)
            key.picks.append(listed.tolist())
            key.kept.append(len(listed))
            result.append(len(listed))
        else:
            for listed in _indices(entry, axis, shape):
                key.points[len(key.picks)] = listed
                key.picks.append([])
            advanced[position] = len(result)
    if key.points:
        try:
            arrays = np.broadcast_arrays(*key.points.values())
        except ValueError:
            shapes = [at.shape for at in key.points.values()]
            raise SelectionError(
                f"index arrays of the shapes {shapes} don't match; for every pair, use oindex"
            ) from None
        key.points = {axis: at.ravel() for axis, at in zip(key.points, arrays, strict=True)}
        are_adjacent = max(advanced) - min(advanced) == len(advanced) - 1
        first = advanced[min(advanced)] if are_adjacent else 0
        key.point_axes = range(first, first + arrays[0].ndim)
        result[first:first] = arrays[0].shape
    key.shape = tuple(result)
    return key


def _entry(entry: Any) -> Any:
    if entry is None or entry is Ellipsis or isinstance(entry, slice) or type(entry) is int:
        return entry
    array = np.asarray(entry)
    if array.ndim == 0 and array.dtype.kind in "iuO" and hasattr(entry, "__index__"):
        return operator.index(entry)
    if array.ndim > 0 and array.dtype.kind in "iub":
        return array
    if array.size == 0 and not isinstance(entry, np.ndarray):
        return array.astype(np.int64)
    raise SelectionError(
        f"{entry!r:.60} is not an integer, a slice, `...`, None, or an array of integers or booleans"
    )


def _axes_used(entry: Any) -> int:
    if isinstance(entry, np.ndarray) and entry.dtype == bool:
        return entry.ndim
    return int(entry is not None and entry is not Ellipsis)


def _pick(taken: range) -> Pick:
    if len(taken) <= 1:
        return (taken.start, taken.start + 1, 1) if taken else (0, 0, 1)
    stop = taken[-1] + (1 if taken.step > 0 else -1)
    return taken.start, None if stop < 0 else stop, taken.step


def _indices(entry: NDArray[Any], axis: int, shape: tuple[int, ...]) -> tuple[Indices, ...]:
    if entry.dtype == bool:
        if entry.shape != (expected := shape[axis : axis + entry.ndim]):
            raise SelectionError(
                f"the mask at axis {axis} has the shape {entry.shape}, and the array {expected}"
            )
        return entry.nonzero()
    for extreme in (int(entry.min()), int(entry.max())) if entry.size else ():
        if not -shape[axis] <= extreme < shape[axis]:
            raise _out_of_bounds(extreme, axis, shape)
    indices = entry.astype(np.int64)
    return (np.where(indices < 0, indices + shape[axis], indices),)


def _out_of_bounds(index: int, axis: int, shape: tuple[int, ...]) -> SelectionError:
    return SelectionError(f"index {index} is out of bounds for axis {axis} of the shape {shape}")
