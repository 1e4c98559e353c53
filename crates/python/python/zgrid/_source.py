"""What a rechunk reads: a place, some files or a Python object, and the variables to take."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast
from uuid import uuid4

import zarr

from zgrid._arguments import expect, variable
from zgrid._foreign import Foreign
from zgrid._place import Location, Place, Placed, find
from zgrid._sliced import Sliceable, Sliced, can_be_sliced, is_xarray
from zgrid._storage import InMemory, Prefixes, Storage, StorageOptions, prefixes
from zgrid.errors import AlreadyExistsError, InvalidError

type Path = str | os.PathLike[str]
type Source = Location | Sequence[Path] | Sliceable
type Names = str | Iterable[str] | None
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
    #: What tells this source's values from others, where the engine can't.
    version: str | None = None
    #: Whether that was made up for this call, so that no other call can go on with its job.
    is_anonymous: bool = False

    def explain(self, error: BaseException, *, is_unfinished: bool) -> None:
        """Adds to the error of a job what to do next."""
        if self.is_anonymous and (is_unfinished or isinstance(error, AlreadyExistsError)):
            error.add_note(
                "Nothing shows that this source has the same values in another call, so an unfinished "
                "target needs overwrite=True. Only a job that has a source_version= can be resumed."
            )
        elif is_unfinished:
            error.add_note("The target is unfinished. To go on, make the same call with resume=True.")

    def native(self, source: Place, target: Place) -> dict[str, Any]:
        _check_apart(source, target)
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
            "sliced": (source.home.name, source.home.blocks) if isinstance(source.home, Sliced) else None,
            "version": self.version,
        }


def _check_apart(source: Place, target: Place) -> None:
    """The engine takes a versioned source for a snapshot, but an Icechunk session may be the target too."""
    if (
        isinstance(source.home, Foreign)
        and isinstance(target.home, Foreign)
        and source.home.canonical == target.home.canonical
    ):
        first, second = sorted(f"{place.path}/".lstrip("/") for place in (source, target))
        if second.startswith(first):
            raise InvalidError(
                f"the source {source} and the target {target} overlap; give the target a place of its own, "
                "or read from a read-only session"
            )


def _text(place: Place) -> tuple[str, dict[str, str]] | None:
    """The path or URL and the options of a place that could be a file."""
    if isinstance(place.home, Storage) and not isinstance(place.home, InMemory | Foreign | Sliced):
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
    zarr_format: int = 3,
    version: str | None = None,
) -> tuple[Place, Choices]:
    more: list[Path] = []
    if isinstance(source, Sequence) and not isinstance(source, str):
        if not source:
            raise InvalidError("the list of files is empty; check the glob that made it")
        if len(source) > 1 and not all(isinstance(item, str | os.PathLike) for item in source):
            raise TypeError("a list as the source names files; join datasets or arrays before the call")
        source, *more = source
    expect(concat, "concat", str | None, "the name of a dimension")
    expect(overlap, "overlap", str | None, "'first' or 'last'")
    kept = _names(vars)
    if vars is not None and not kept:
        raise InvalidError("`vars` is empty; name some variables, or give None for all")
    choices = Choices(_absolute(more), kept, _names(drop_vars), concat, overlap, prefixes(allow_prefix))
    if not (is_xarray(source) or can_be_sliced(source)) or isinstance(source, zarr.Array | Placed):
        place = find(cast("Location", source), options, ref).allowing(choices.allow_prefix)
    elif (ref, concat, overlap) != (None, None, None):
        raise InvalidError(
            "the source is a Python object, so it takes no ref, concat or overlap; leave them out"
        )
    else:
        place = Place(Sliced(source, zarr_format))
    if not isinstance(place.home, Sliced | Foreign):
        if version is not None:
            raise InvalidError(
                "zgrid sees for itself whether this source has changed; leave source_version out"
            )
        return place, choices
    if version is None and isinstance(place.home, Foreign):
        version = place.home.version
    if version is None:
        return place, replace(choices, version=uuid4().hex, is_anonymous=True)
    return place, replace(choices, version=expect(version, "source_version", str, "text"))


def _names(names: Names) -> tuple[str, ...]:
    listed = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    return () if names is None else tuple(map(variable, listed))


def _absolute(paths: Iterable[Path]) -> tuple[str, ...]:
    """A worker of a cluster may have another working folder."""
    return tuple(Storage(path)._location for path in paths)
