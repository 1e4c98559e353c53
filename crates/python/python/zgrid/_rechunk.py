"""`rechunk` and `plan`."""

import json
import os
import warnings
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from zgrid import _native
from zgrid._arguments import Size
from zgrid._icechunk import Icechunk
from zgrid._job import Job, Select, settings
from zgrid._layout import Layout
from zgrid._overlap import check_not_read_from
from zgrid._place import Location, Place, find
from zgrid._plan import Plan, Report
from zgrid._progress import Meter, Progress
from zgrid._session import ConflictDetector
from zgrid._shaping import (
    Bits,
    Codecs,
    Coords,
    Downsample,
    Factors,
    Levels,
    Sel,
    Types,
    VariableChunks,
    shaping,
)
from zgrid._sliced import Sliced
from zgrid._source import Names, Overlap, Source, find_source
from zgrid._storage import Prefixes, Storage, StorageOptions, prefixes
from zgrid.errors import InvalidError, ReadOnlyError

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy.cluster import Cluster

type Scratch = str | os.PathLike[str] | Storage | None


def _scratch(scratch: Scratch, options: StorageOptions | None) -> Storage | None:
    return scratch if scratch is None or isinstance(scratch, Storage) else Storage(scratch, options)


def rechunk(
    source: Source,
    target: Location,
    chunks: VariableChunks | None = None,
    *,
    shards: VariableChunks | None = None,
    codec: Codecs | None = None,
    zarr_format: Literal[2, 3] = 3,
    select: Select | None = None,
    sel: Sel | None = None,
    transpose: str | Iterable[Any] | None = None,
    unpack: bool = False,
    astype: Types | None = None,
    keepbits: Bits | None = None,
    chunk_size: Size | None = None,
    coords: Coords | None = None,
    levels: Levels | None = None,
    downsample: Downsample | None = None,
    factors: Factors | None = None,
    vars: Names = None,
    drop_vars: Names = None,
    concat: str | None = None,
    overlap: Overlap = None,
    allow_prefix: Prefixes = None,
    max_mem: Size = "1GiB",
    threads: int | None = None,
    scratch: Scratch = None,
    max_scratch: Size | None = None,
    overwrite: bool = False,
    resume: bool = False,
    source_version: str | None = None,
    update: bool = False,
    append: str | None = None,
    other_files: Literal["warn", "skip", "copy"] = "warn",
    source_path: str = "",
    target_path: str = "",
    ref: str | None = None,
    to_ref: str | None = None,
    to: Literal["icechunk"] | None = None,
    message: str | None = None,
    storage_options: StorageOptions | None = None,
    progress: Progress = None,
    client: "Client | Cluster | None" = None,
    parts: int | None = None,
) -> Report:
    """Copies an array or a group into new chunks, within a hard memory limit.

    A plain target doesn't open until it is complete. A repository gets one commit. A session gets all the
    changes or none, and its owner commits.

    Args:
        source: A location, as for `open_array`, or an open array; or netCDF, HDF5 or kerchunk files, as a
            path, a glob or a list; or a Dataset, DataArray or DataTree, or any array that can be sliced.
        target: A location or an open array. To name a store's own credentials, give a `Storage`.
        chunks: An edge for each axis, in order or in a dict by dimension name, or `"auto"`. -1 is the whole
            axis, `None` or an axis left out keeps its size, and a list of edges makes the grid rectilinear.
            A dict within the dict is for one variable, as in `{"lat": 16, "t2m": {"time": -1}}`.
        shards: The same for shards. By default the target has none.
        codec: Such as `"zstd:3"` or `"none"`, or codec objects of zarr-python or numcodecs, or a dict of them
            by variable; by default the source's.
        zarr_format: The target's version of Zarr.
        select: The box to copy: slices in order, a dict of them by dimension name, or text as `"time=0:24"`.
        sel: The labels to copy, as in xarray: a dict of labels, slices and lists by dimension, or text
            as `"time=2020-01,lat=35..70"`. No axis is dropped.
        transpose: The dimensions that come first. The others follow, or take the place of a `...`.
        unpack: Whether to apply `scale_factor`, `add_offset` and the masks.
        astype: The type of data variables, or a dict of them by variable. Each value must fit.
        keepbits: The bits of mantissa that float data variables keep, or a dict of them by variable.
        chunk_size: What `"auto"` chunks aim at. Without `chunks`, it makes all of them `"auto"`.
        coords: `"whole"` stores each 1-D coordinate and its bounds as one chunk, as is the default with
            `chunk_size`. `"cut"` cuts them like the data.
        levels: Builds a pyramid of so many levels, with level 0; `"auto"` goes on until one fits a chunk.
        downsample: How levels are computed; by default with the mean, and for labels the mode.
        factors: By how much each level shrinks, as in `{"y": 2, "x": 2}`; by default space is halved.
        vars: Only these variables, by path or glob, with their coordinates, bounds and grid mappings.
        drop_vars: Variables to leave out, by path or glob.
        concat: The dimension to join files along; by default the one along which they differ.
        overlap: Which file gives a step that several hold; by default that is an error.
        allow_prefix: The folders or URLs under which references, virtual chunks and links are followed.
        max_mem: The limit on all memory that grows with the job; on a cluster, for each running task.
        threads: The most threads that compute: by default one for each processor, or 1 in a cluster's task.
        scratch: Where two passes keep scratch; by default in a local target, else the temporary folder.
        max_scratch: The most scratch to use; 0 forbids it.
        overwrite: Whether to replace the node, or the unfinished job, at the target.
        resume: Whether to go on with this same job where it stopped.
        source_version: For a Python object or a zarr-python store, any text that changes whenever its values
            do. Without it, no other call can resume the job.
        update: Whether to rewrite only what has changed in the source's repository since the target was
            copied from it. It needs `chunks` or `shards`, and runs on this machine.
        append: The dimension along which to add the source to the end of the target, which keeps its layout,
            and is made if it is missing. Steps that it has already are compared. It runs on this machine.
        other_files: What to do with files in the source that are no part of a Zarr node.
        source_path: The node's path below `source`.
        target_path: The node's path below `target`.
        ref: If the source is in a repository, a branch, a tag or a snapshot's id; by default `main`.
        to_ref: If the target is in a repository, the branch to commit to; by default `main`.
        to: `"icechunk"` makes the target an Icechunk repository. One that exists is recognised without it.
        message: The message of the commit.
        storage_options: The settings of the stores of all URLs.
        progress: Whether to draw a bar, by default in terminals and notebooks; or a function that is called
            with the bytes done and in all. If that raises, the job stops.
        client: A `dask.distributed` client or cluster, whose workers then do the work.
        parts: The tasks in each stage on a cluster; by default two for each of its threads.

    >>> maps = create_array(in_memory_storage(), data=np.arange(24).reshape(4, 6), chunks=(1, 6))
    >>> series = in_memory_storage()
    >>> report = rechunk(maps, series, chunks=(-1, 2), max_mem="16MiB")
    >>> report.source_reads, report.target_writes, open_array(series)[:, 1]
    (4, 3, array([ 1,  7, 13, 19]))
    """
    if parts is not None and (client is None or parts < 1):
        raise InvalidError("`parts` is the number of tasks on a cluster, 1 or more; give it with a `client`")
    if update and (
        (chunks is None and shards is None and chunk_size is None)
        or overwrite
        or resume
        or client is not None
    ):
        raise InvalidError("update=True needs chunks or shards, and takes no overwrite, resume or client")
    if append is not None and (overwrite or update or client is not None):
        raise InvalidError(
            "append= keeps the target and runs on this machine; it takes no overwrite, update or client"
        )
    chosen = settings(
        chunks=chunks,
        shards=shards,
        codec=codec,
        zarr_format=zarr_format,
        select=select,
        shaped=shaping(
            sel=sel,
            transpose=transpose,
            unpack=unpack,
            astype=astype,
            keepbits=keepbits,
            chunk_size=chunk_size,
            coords=coords,
            levels=levels,
            downsample=downsample,
            factors=factors,
        ),
        max_mem=max_mem,
        max_scratch=max_scratch,
        threads=1 if threads is None and client is not None else threads,
        overwrite=overwrite,
        resume=resume or update,
        append=append,
        other_files=other_files,
    )
    # The target comes first: a commit in between is then a conflict, rather than silently overwritten.
    into = find(target, storage_options, to_ref, to_commit=True).as_kind(to).below(target_path)
    allow_prefix = prefixes(allow_prefix)
    into = into.allowing(allow_prefix)
    if isinstance(into.home, Icechunk) and client is not None:
        raise InvalidError("only one process can write a commit to Icechunk; leave out `client`")
    if into.read_only:
        raise ReadOnlyError(f"{into} was opened for reading only")
    origin, choices = find_source(
        source,
        storage_options,
        ref,
        vars=vars,
        drop_vars=drop_vars,
        concat=concat,
        overlap=overlap,
        allow_prefix=allow_prefix,
        zarr_format=zarr_format,
        version=source_version,
    )
    if overwrite and isinstance(origin.home, Sliced):
        check_not_read_from(into, source)
    origin, session = origin.below(source_path), into.session
    # Reading a pinned view and writing to a fork makes a rechunk in place safe, and a failed one traceless.
    origin = replace(origin, home=origin.session._pinned()) if origin.session else origin
    fork = session and session.fork()
    job = Job(
        origin,
        replace(into, home=fork) if fork else into,
        _scratch(scratch, storage_options),
        chosen,
        choices,
    )
    with into.as_target():
        report = _run(job, Meter(progress), client, parts, update)
    if session and fork:
        session._writable().merge([fork._inner])
    if session and into.owns_session and session.has_uncommitted_changes:
        message = message or f"{'Rechunk' if append is None else 'Append'} into /{into.path}"
        report = replace(report, snapshot_id=session.commit(message, rebase_with=ConflictDetector()))
    if isinstance(into.home, Icechunk):
        report = replace(report, snapshot_id=into.home.commit(message or f"Rechunk into /{into.path}"))
    for warning in report.plan.warnings:
        warnings.warn(warning, stacklevel=2)
    return report


def _run(
    job: Job, meter: Meter, client: "Client | Cluster | None", parts: int | None, update: bool
) -> Report:
    planned = job.planned()
    with closing(meter):
        if client is not None:
            from zgrid._cluster import run_on_cluster

            report = run_on_cluster(job, planned, client, parts, meter)
        else:
            try:
                followed, counted = planned.run(None, update, meter)
            except BaseException as error:
                if not update and job.settings["append"] is None:
                    job.choices.explain(error, is_unfinished=planned.can_resume())
                raise
            report = Report._of(followed, json.loads(counted))
        meter(report.plan.total_bytes, report.plan.total_bytes)
    return report


def plan(
    source: Source | Layout,
    target: Location | None = None,
    chunks: VariableChunks | None = None,
    *,
    dtype: DTypeLike | None = None,
    shards: VariableChunks | None = None,
    codec: Codecs | None = None,
    zarr_format: Literal[2, 3] = 3,
    select: Select | None = None,
    sel: Sel | None = None,
    transpose: str | Iterable[Any] | None = None,
    unpack: bool = False,
    astype: Types | None = None,
    keepbits: Bits | None = None,
    chunk_size: Size | None = None,
    coords: Coords | None = None,
    levels: Levels | None = None,
    downsample: Downsample | None = None,
    factors: Factors | None = None,
    vars: Names = None,
    drop_vars: Names = None,
    concat: str | None = None,
    overlap: Overlap = None,
    allow_prefix: Prefixes = None,
    max_mem: Size = "1GiB",
    threads: int | None = None,
    scratch: Scratch = None,
    max_scratch: Size | None = None,
    append: str | None = None,
    source_path: str = "",
    target_path: str = "",
    ref: str | None = None,
    to_ref: str | None = None,
    storage_options: StorageOptions | None = None,
) -> Plan:
    """What `rechunk` would do with these arguments. Nothing is written.

    Without a `target`, the plan is for a local folder. The source may also be a `Layout` with a `dtype`,
    which stands for an uncompressed array on one thread.

    >>> maps = Layout((720, 721, 1440), chunks=(1, 721, 1440))
    >>> series = plan(maps, dtype="f4", chunks=(720, 16, 32), max_mem="256MiB")
    >>> series.strategy, series.source_reads
    ('two-pass', 720)
    """
    chosen = settings(
        chunks=chunks,
        shards=shards,
        codec=codec,
        zarr_format=zarr_format,
        select=select,
        shaped=shaping(
            sel=sel,
            transpose=transpose,
            unpack=unpack,
            astype=astype,
            keepbits=keepbits,
            chunk_size=chunk_size,
            coords=coords,
            levels=levels,
            downsample=downsample,
            factors=factors,
        ),
        max_mem=max_mem,
        max_scratch=max_scratch,
        threads=threads,
        append=append,
    )
    if isinstance(source, Layout) != (dtype is not None):
        raise TypeError("plan() takes a `dtype` with a Layout, and only then")
    if isinstance(source, Layout):
        if chosen["shaping"] != shaping():
            raise InvalidError(
                "a Layout is shaped only by select, chunks and shards; plan from a stored array"
            )
        return Plan._of(_native.Plan(source._grid, np.dtype(dtype).itemsize, chosen))
    into = Place(Storage(".")) if target is None else find(target, storage_options, to_ref, to_commit=True)
    origin, choices = find_source(
        source,
        storage_options,
        ref,
        vars=vars,
        drop_vars=drop_vars,
        concat=concat,
        overlap=overlap,
        allow_prefix=allow_prefix,
        zarr_format=zarr_format,
    )
    origin = origin.below(source_path)
    return Plan._of(
        Job(origin, into.below(target_path), _scratch(scratch, storage_options), chosen, choices)
        .planned()
        .plan()
    )
