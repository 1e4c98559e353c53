"""Time a shift and its commit, from a cold open, in zgrid and in Icechunk.

    cargo build --release -p zarr-manifest --example scale
    python bench/shift.py target/release/examples/scale FOLDER

Both hold one array of 250,000 chunks on the local disk. They are made in FOLDER once, and used again. Each
time is taken inside its process, from opening the repository to the end of the commit.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import icechunk
import zarr
from zarr.core.buffer.cpu import Buffer

GRID = (100, 50, 50)
# Both keep such a chunk inside their manifests, where it is smaller than a reference to a file.
CHUNK_BYTES = 4
RUNS = 7


async def fill_icechunk(folder: Path) -> None:
    """Write every chunk in one commit."""
    repository = icechunk.Repository.create(icechunk.local_filesystem_storage(str(folder)))
    session = repository.writable_session("main")
    shape = (GRID[0], GRID[1], GRID[2] * CHUNK_BYTES)
    await zarr.api.asynchronous.create_array(
        session.store, name="a", shape=shape, chunks=(1, 1, CHUNK_BYTES), dtype="u1", compressors=None
    )
    store = session.store
    for t in range(GRID[0]):
        keys = (f"a/c/{t}/{y}/{x}" for y in range(GRID[1]) for x in range(GRID[2]))
        await asyncio.gather(*(store.set(key, Buffer.from_bytes(os.urandom(CHUNK_BYTES))) for key in keys))
    await session.commit_async("fill")


def shift_icechunk(folder: Path) -> float:
    """Give the seconds of one shift."""
    started = time.perf_counter()
    repository = icechunk.Repository.open(icechunk.local_filesystem_storage(str(folder)))
    session = repository.writable_session("main")
    session.shift_array("/a", (-1, 0, 0))
    session.commit("shift")
    return time.perf_counter() - started


def main() -> None:
    """Print the median of each, and their ratio."""
    scale, ours, theirs = sys.argv[1], Path(sys.argv[2], "zgrid"), Path(sys.argv[2], "icechunk")
    if not ours.exists():
        subprocess.run([scale, "chunks", ours, *map(str, (*GRID, CHUNK_BYTES))], check=True)
        asyncio.run(fill_icechunk(theirs))
        os.sync()
    times = [
        (float(subprocess.check_output([scale, "shift", ours])), shift_icechunk(theirs)) for _ in range(RUNS)
    ]
    zgrid, peer = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"zgrid {zgrid * 1e3:.2f} ms, Icechunk {peer * 1e3:.0f} ms: {peer / zgrid:.0f}x")


if __name__ == "__main__":
    main()
