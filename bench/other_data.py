"""Times zgrid beside TensorStore on each kind of data with each codec, and prints a Markdown table."""

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import kinds
import numpy as np
from jobs import Shape, open_array

CODECS: dict[str, dict[str, Any]] = {
    "zstd-0": {"name": "zstd", "configuration": {"level": 0}},
    "zstd-1": {"name": "zstd", "configuration": {"level": 1}},
    "gzip": {"name": "gzip", "configuration": {"level": 5}},
    "blosc-zstd": {"name": "blosc", "configuration": {"cname": "zstd", "clevel": 5, "shuffle": "bitshuffle"}},
}
# The slow codecs get this part of an array, so that every job takes about as long.
SHARE = {"gzip": 3, "blosc-zstd": 2}
REAL_BYTES = 120 * 2**20


def metadata(shape: Shape, dtype: str, chunks: Shape, codec: str) -> dict[str, Any]:
    grid = {"name": "regular", "configuration": {"chunk_shape": chunks}}
    codecs = [{"name": "bytes", "configuration": {"endian": "little"}}, CODECS[codec]]
    return {"shape": shape, "data_type": dtype, "chunk_grid": grid, "codecs": codecs}


def layouts(kind: str, shape: Shape) -> tuple[Shape, Shape]:
    """The chunks before and after."""
    if kind in kinds.SEEDED:
        return (1, *shape[1:]), (shape[0], 16, 32)
    # A real field is small, so it is repeated along the first axis. No chunk holds two copies.
    *others, columns = shape[1:]
    return (1, *shape[1:]), (1, *others, -(-columns // 2))


def write_sources(kind: str, paths: dict[str, Path]) -> None:
    if kind in kinds.SEEDED:
        values = kinds.SEEDED[kind]()
    else:
        archive = kinds.corpus() or sys.exit(f"{kind} needs the corpus; set ZGRID_FIELD_STORES")
        field = kinds.real(kind, archive)
        values = np.broadcast_to(field, (REAL_BYTES // field.nbytes, *field.shape))
    for codec, path in paths.items():
        axis, share = int(kind in kinds.SEEDED), SHARE.get(codec, 1)
        part, draft = np.array_split(values, share, axis)[0], path.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        before, _ = layouts(kind, part.shape)
        open_array(draft, metadata(part.shape, part.dtype.name, before, codec)).write(part).result()
        draft.rename(path)


def peer(source: str, target: str, wanted: str) -> None:
    """Copies through memory, which is TensorStore's fastest way, and prints the seconds."""
    started = time.perf_counter()
    values = open_array(Path(source)).read().result()
    open_array(Path(target), json.loads(wanted)).write(values).result()
    print(time.perf_counter() - started)


def stored_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in (path / "c").rglob("*") if file.is_file())


def compare(kind: str, codec: str, source: Path, runs: int) -> tuple[float, float, float]:
    """The best seconds of zgrid and of TensorStore, and the size of zgrid's result against the other's."""
    values = open_array(source).read().result()
    _, after = layouts(kind, values.shape)
    ours, theirs = source.with_name("ours.zarr"), source.with_name("theirs.zarr")
    # As in a large job, the array doesn't fit the limit.
    limit = max(values.nbytes // 3, 32 * 2**20)
    zgrid = ["eatmydata", "zgrid", "rechunk", str(source), str(ours), f"--max-mem={limit}"]
    zgrid.append(f"--chunks={','.join(map(str, after))}")
    wanted = json.dumps(metadata(values.shape, values.dtype.name, after, codec))
    tensorstore = [sys.executable, __file__, "--peer", str(source), str(theirs), wanted]
    seconds = []
    for _ in range(runs):
        for path in ours, theirs:
            shutil.rmtree(path, ignore_errors=True)
        started = time.perf_counter()
        subprocess.run(zgrid, capture_output=True, check=True)
        seconds.append((time.perf_counter() - started, float(subprocess.check_output(tensorstore))))
    copy = open_array(ours)
    if copy.chunk_layout.read_chunk.shape != after or not np.array_equal(copy.read().result(), values):
        sys.exit(f"{ours} is not a copy of {source} in chunks of {after}")
    size = stored_bytes(ours) / stored_bytes(theirs)
    for path in ours, theirs:
        shutil.rmtree(path)
    return min(pair[0] for pair in seconds), min(pair[1] for pair in seconds), size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [*kinds.SEEDED, *(kinds.REAL if kinds.corpus() else [])]
    parser.add_argument("--data", type=Path, default=Path("target/bench"), help="a folder with 2 GB free")
    parser.add_argument("--kinds", nargs="+", choices=[*kinds.SEEDED, *kinds.REAL], default=usual)
    parser.add_argument("--codecs", nargs="+", choices=CODECS, default=list(CODECS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        return peer(*options.peer)
    print("| Data | " + " | ".join(options.codecs) + " |\n" + "|---" * (1 + len(options.codecs)) + "|")
    rows = []
    for kind in options.kinds:
        paths = {codec: options.data / f"{kind}-{codec}.zarr" for codec in options.codecs}
        if missing := {codec: path for codec, path in paths.items() if not path.exists()}:
            write_sources(kind, missing)
        rows.append([compare(kind, codec, path, options.runs) for codec, path in paths.items()])
        cells = (f"{ours:.2f} s, {theirs / ours:.2f}x, {size:.1%}" for ours, theirs, size in rows[-1])
        print(f"| {kind} | " + " | ".join(cells) + " |", flush=True)
    leads, sizes = zip(*((theirs / ours, size) for ours, theirs, size in itertools.chain(*rows)), strict=True)
    print("\nEach cell has zgrid's time, its lead over TensorStore, and its size against TensorStore's.")
    print(f"Median lead {statistics.median(leads):.2f}x, least {min(leads):.2f}x.")
    print(f"Largest size {max(sizes):.1%}.")
    return None


if __name__ == "__main__":
    main()
