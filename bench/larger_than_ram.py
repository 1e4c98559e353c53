"""Times maps to time series from a cold disk, beside a plain copy, and prints a Markdown table."""

import argparse
import mmap
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from jobs import JOBS, open_array, source
from side_by_side import MAX_MEM, measure

MONTH = JOBS["series-blosc"]
STEPS = MONTH.shape[0]
SECONDS = 1800


def repeated(month: Path, months: int) -> Path:
    """The month again and again, which is written once."""
    path = month.with_name(f"{months}-months.zarr")
    if not path.exists():
        draft, job = path.with_suffix(".draft"), replace(MONTH, shape=(months * STEPS, *MONTH.shape[1:]))
        shutil.rmtree(draft, ignore_errors=True)
        open_array(draft, job.metadata(job.before))
        for step in range(job.shape[0]):
            shutil.copytree(month / f"c/{step % STEPS}", draft / f"c/{step}")
        draft.rename(path)
    return path


def from_cold(words: list[str], original: Path, target: Path) -> tuple[float, int]:
    os.sync()
    for path in original.glob("c/*/*/*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return measure(words, target, SECONDS) or sys.exit(f"{' '.join(words)} failed")


def check(month: Path, copy: Path, months: int) -> None:
    """Compares whole series along a diagonal of the map."""
    before, after = open_array(month).read().result(), open_array(copy)
    for row in range(0, MONTH.shape[1], 60):
        box = np.s_[:, row : row + 1, max(2 * row - 40, 0) : max(2 * row, 40)]
        if not np.array_equal(after[box].read().result(), np.tile(before[box], (months, 1, 1))):
            sys.exit(f"{copy} is wrong in row {row}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("target/bench"), help="a folder with 70 GB free")
    parser.add_argument("--months", type=int, default=10)
    parser.add_argument("--hold", type=int, nargs="+", default=[0], help="GiB of RAM to hold, for each row")
    options = parser.parse_args()
    month, target = source("series-blosc", options.data), options.data / "copy.zarr"
    maps = repeated(month, options.months)
    paths = [str(maps), str(target)]
    copy = ["sh", "-c", 'cp -r --reflink=never "$0" "$1" && sync', *paths]
    rechunk = ["zgrid", "rechunk", *paths, "--chunks=-1,16,32", f"--max-mem={MAX_MEM}"]
    print("| GiB held | copy, s | zgrid, s | ratio | peak MiB |\n" + "|---" * 5 + "|")
    for gib in options.hold:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
        with mmap.mmap(-1, max(gib << 30, 1), flags):
            (plain, _), (ours, mib) = from_cold(copy, maps, target), from_cold(rechunk, maps, target)
        check(month, target, options.months)
        print(f"| {gib} | {plain:.1f} | {ours:.1f} | {ours / plain:.2f} | {mib} |", flush=True)
    shutil.rmtree(target)


if __name__ == "__main__":
    main()
