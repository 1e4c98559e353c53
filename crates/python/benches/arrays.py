"""Whole-array reads and writes from Python, side by side with zarr-python. Run it on a release build."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import zarr
import zgrid

SHAPE = (64, 512, 512)
#: Chunks and shards.
GRIDS: list[tuple[tuple[int, ...], tuple[int, ...] | None]] = [
    ((4, 32, 32), None),
    ((4, 32, 32), (16, 256, 256)),
    ((16, 128, 128), None),
    ((16, 512, 512), None),
]
ROUNDS = 3

#: Both write zstd at its default level.
LIBRARIES: dict[str, Callable[..., Any]] = {"zarr-python": zarr.create_array, "zgrid": zgrid.create_array}


def measure(create: Callable[..., Any], folder: Path, data: Any, **grid: Any) -> tuple[float, float]:
    """The seconds of one write and one read."""
    array = create(folder, shape=data.shape, dtype=data.dtype, **grid)
    started = time.perf_counter()
    array[...] = data
    written = time.perf_counter()
    found = array[...]
    read = time.perf_counter()
    assert np.array_equal(found, data)
    shutil.rmtree(folder)
    return written - started, read - written


def main() -> None:
    """Prints the best of a few rounds, in which the libraries take turns."""
    data = np.random.default_rng(0).normal(size=SHAPE).cumsum(axis=-1).round(1).astype("f4")
    print("| Chunks | | zarr-python | zgrid | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for chunks, shards in GRIDS:
            rounds = [
                [
                    measure(create, Path(temporary, name), data, chunks=chunks, shards=shards)
                    for name, create in LIBRARIES.items()
                ]
                for _ in range(ROUNDS)
            ]
            label = f"{np.prod(chunks) * data.itemsize // 1024:,} KiB" + (" in shards" if shards else "")
            for work, (theirs, ours) in zip(["write", "read"], np.min(rounds, axis=0).T, strict=True):
                print(
                    f"| {label} | {work} | {theirs:.3f} s | {ours:.3f} s | {theirs / ours:.1f} |", flush=True
                )


if __name__ == "__main__":
    main()
