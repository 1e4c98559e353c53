"""What a rechunk reads: a place or some files, and the variables to take."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from zgrid._place import Location, Place, find
from zgrid._storage import InMemory, Storage, StorageOptions
from zgrid.errors import InvalidError

type Path = str | os.PathLike[str]
type Source = Location | Sequence[Path]
type Names = str | Iterable[str] | None
type Prefixes = Path | Iterable[Path] | None
type Overlap = Literal["first", "last"] | None


@dataclass(frozen=True)
class Choices:
    """All that is said of a source beyond its place."""

    #: The paths or URLs of the files after the first.
    more_files: tuple[str, ...]
    vars: tuple[str, ...]
    drop_vars: tuple[str, ...]
    concat: str | None
    overlap: Overlap
    allow_prefix: tuple[str, ...]

    def native(self, source: Place, target: Place) -> dict[str, Any]:
        text, options = _text(source) or ("", {})
        return {
            "locations": [text, *self.more_files],
            "storage_options": options,
            "target": None if target.path else _text(target),
            "vars": self.vars,
            "drop_vars": self.drop_vars,
            "concat": self.concat,
            "overlap": self.overlap,
            "allow_prefix": self.allow_prefix,
        }


def _text(place: Place) -> tuple[str, dict[str, str]] | None:
    """The path or URL and the options of a place that could be a file."""
    if isinstance(place.home, Storage) and not isinstance(place.home, InMemory):
        return place.home._location, place.home._options
    return None


def find_source(
    source: Source,
    options: StorageOptions | None,
    ref: str | None,
    *,
    vars: Names,
    drop_vars: Names,
    concat: str | None,
    overlap: Overlap,
    allow_prefix: Prefixes,
) -> tuple[Place, Choices]:
    more: list[Path] = []
    if isinstance(source, Sequence) and not isinstance(source, str):
        if not source:
            raise InvalidError("the list of files is empty; check the glob that made it")
        source, *more = source
    kept = _names(vars)
    if vars is not None and not kept:
        raise InvalidError("`vars` is empty; name some variables, or give None for all")
    prefixes = [allow_prefix] if isinstance(allow_prefix, str | os.PathLike) else allow_prefix or ()
    choices = Choices(_absolute(more), kept, _names(drop_vars), concat, overlap, _absolute(prefixes))
    return find(source, options, ref), choices


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _absolute(paths: Iterable[Path]) -> tuple[str, ...]:
    """A worker of a cluster may have another working folder."""
    return tuple(Storage(path)._location for path in paths)
