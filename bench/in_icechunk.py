"""Times series-blosc from Icechunk to Icechunk, beside the plain job and xarray, and checks each result."""

import argparse
import shutil
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import icechunk
import numpy as np
import xarray as xr
import zarr
from icechunk.xarray import to_icechunk
from jobs import COMPRESSORS, JOBS, Job, boxes, source
from side_by_side import MAX_MEM, measure
from zarr.codecs import BloscCodec

NAME = "series-blosc"
DIMENSIONS = ("time", "lat", "lon")


def storage(path: Path) -> icechunk.Storage:
    return icechunk.local_filesystem_storage(str(path))


def array_in(repository: Path) -> zarr.Array:  # type: ignore[type-arg]
    store = icechunk.Repository.open(storage(repository)).readonly_session("main").store
    return zarr.open_array(store, path="field", mode="r")


def icechunk_source(job: Job, plain: Path) -> Path:
    """The same values in a repository that Icechunk itself writes, once."""
    path = plain.with_suffix(".icechunk")
    if not path.exists():
        draft, values = plain.with_suffix(".icechunk-draft"), zarr.open_array(plain, mode="r")
        shutil.rmtree(draft, ignore_errors=True)
        with icechunk.Repository.create(storage(draft)).transaction("main", message="Maps") as store:
            array = zarr.create_array(
                store,
                name="field",
                shape=job.shape,
                dtype=job.dtype,
                chunks=job.before,
                compressors=BloscCodec(**COMPRESSORS["blosc"]),
                dimension_names=DIMENSIONS,
            )
            for box in boxes(job.shape, (24, *job.shape[1:])):
                array[box] = values[box]
        draft.rename(path)
    return path


def with_xarray(job: Job, original: Path, copy: Path) -> None:
    store = icechunk.Repository.open(storage(original)).readonly_session("main").store
    maps = xr.open_zarr(store, consolidated=False).drop_encoding()
    series = maps.chunk(dict(zip(DIMENSIONS, job.after, strict=True)))
    session = icechunk.Repository.create(storage(copy)).writable_session("main")
    encoding = {"chunks": job.after, "compressors": [BloscCodec(**COMPRESSORS["blosc"])]}
    to_icechunk(series, session, encoding={"field": encoding})
    session.commit("Series")


def check(job: Job, plain: Path, copy: Path) -> None:
    before = zarr.open_array(plain, mode="r")
    after = zarr.open_array(copy, mode="r") if (copy / "zarr.json").exists() else array_in(copy)
    bands = boxes(job.shape, (job.shape[0], 12 * job.after[1], job.shape[2]))
    if after.chunks != job.after or not all(np.array_equal(before[box], after[box]) for box in bands):
        sys.exit(f"{copy} is not a copy of {plain} in chunks of {job.after}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("target/bench"), help="a folder with 10 GB free")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=JOBS[NAME].shape[0], help="the number of maps")
    parser.add_argument("--limit", type=int, default=600, help="seconds after which a tool is given up")
    parser.add_argument("--xarray", nargs=2, type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    icechunk.set_logs_filter("error")
    whole = JOBS[NAME]
    job = replace(whole, shape=(options.steps, *whole.shape[1:]), after=(options.steps, *whole.after[1:]))
    if options.xarray:
        with_xarray(job, *options.xarray)
        return

    name = NAME if job == whole else f"{NAME}-{options.steps}"
    JOBS[name] = job
    plain, copy = source(name, options.data), options.data / "copy"
    original = icechunk_source(job, plain)
    # xarray doesn't sync, so nobody does.
    zgrid = [
        "eatmydata",
        "zgrid",
        "rechunk",
        f"--max-mem={MAX_MEM}",
        f"--chunks={','.join(map(str, job.after))}",
    ]
    commands = {
        "plain": [*zgrid, str(plain), str(copy)],
        "icechunk": [*zgrid, str(original), str(copy), "--to=icechunk"],
        "xarray": [
            sys.executable,
            __file__,
            f"--steps={options.steps}",
            "--xarray",
            str(original),
            str(copy),
        ],
    }
    seconds, peaks = {}, {}
    print("| job | s | MiB |\n|---|---|---|")
    for tool, words in commands.items():
        runs = [measure(words, copy, options.limit) for _ in range(options.runs)]
        ended = [run for run in runs if run]
        if len(ended) < len(runs):
            sys.exit(f"this failed, or took over {options.limit} s: {' '.join(words)}")
        check(job, plain, copy)
        seconds[tool], peaks[tool] = statistics.median(s for s, _ in ended), max(m for _, m in ended)
        print(f"| {tool} | {seconds[tool]:.2f} | {peaks[tool]:,} |", flush=True)
    shutil.rmtree(copy)

    cost, lead = seconds["icechunk"] / seconds["plain"], seconds["xarray"] / seconds["icechunk"]
    print(f"\nIt takes {cost:.2f} times the plain job, and is {lead:.1f} times as fast as xarray.")
    if cost > 1.4 or lead < 3 or peaks["icechunk"] > MAX_MEM // 2**20 + 64:
        sys.exit("The goals are at most 1.4, at least 3, and the memory limit plus 64 MiB.")


if __name__ == "__main__":
    main()
