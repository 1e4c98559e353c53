"""A rechunk as a value that can be sent to another process, and its settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, SupportsIndex

from zgrid import _native
from zgrid._arguments import (
    UNLIMITED,
    Pick,
    Size,
    codec_text,
    dimension,
    expect,
    flag,
    format_number,
    integer,
    position,
    size,
)
from zgrid._place import Place
from zgrid._shaping import Codecs, VariableChunks, aimed, aimed_chunks, check_positions, shaping
from zgrid._source import Choices
from zgrid._storage import Storage
from zgrid.errors import InvalidError

type Side = slice | SupportsIndex
type Select = str | Side | tuple[Side, ...] | Mapping[str, Side]


def settings(
    *,
    chunks: VariableChunks | None,
    max_mem: Size,
    shards: VariableChunks | None = None,
    codec: Codecs | None = None,
    zarr_format: int = 3,
    select: Select | None = None,
    shaped: dict[str, Any] | None = None,
    max_scratch: Size | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    resume: bool = False,
    append: str | None = None,
    other_files: str = "warn",
) -> dict[str, Any]:
    """The arguments of `rechunk`, as the native module takes them."""
    if overwrite and resume:
        raise InvalidError("overwrite=True would delete what resume=True goes on with; give one of them")
    if threads is not None and not 1 <= integer(threads, "threads") <= UNLIMITED:
        raise InvalidError(f"threads is {threads}; give 1 or more, or None for one on each processor")
    return {
        "chunks": aimed_chunks(chunks),
        "shards": aimed_chunks(shards),
        "codec": aimed(codec, codec_text),
        "shaping": shaped or shaping(),
        "zarr_format": format_number(zarr_format),
        "select": _select(select),
        "max_mem": size(max_mem, "max_mem"),
        "max_scratch": UNLIMITED if max_scratch is None else size(max_scratch, "max_scratch"),
        "threads": threads,
        "overwrite": flag(overwrite, "overwrite"),
        "resume": flag(resume, "resume"),
        "other_files": expect(other_files, "other_files", str, "'warn', 'skip' or 'copy'"),
        "append": expect(append, "append", str | None, "the name of a dimension"),
    }


def _select(select: Select | None) -> str | list[Pick] | dict[str, Pick] | None:
    check_positions(select)
    if select is None or isinstance(select, str):
        return select
    if isinstance(select, Mapping):
        return {dimension(name): _side(side) for name, side in select.items()}
    return [_side(side) for side in (select if isinstance(select, tuple | list) else (select,))]


def _side(side: Side) -> Pick:
    if isinstance(side, slice):
        start, stop = (
            None if end is None else position(end, "an end of `select`") for end in (side.start, side.stop)
        )
        return start, stop, 1 if side.step is None else position(side.step, "a step of `select`")
    return position(side, "an index of `select`")


@dataclass(frozen=True)
class Job:
    """All that decides a rechunk."""

    source: Place
    target: Place
    scratch: Storage | None
    settings: dict[str, Any]
    choices: Choices

    def planned(self) -> _native.Job:
        options = _native.Options(self.settings, self.scratch._store if self.scratch else None)
        choices = self.choices.native(self.source, self.target)
        return _native.Job(self.source.native(), self.target.native(), options, choices)
