"""Times a pyramid of five levels in zgrid and its peers, beside the plain job, and checks each result.

The source is the volume of the `reshard` job. `zarrs_ome`, of zarrs_tools, takes part if it is on PATH.
"""

import argparse
import json
import math
import shutil
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorstore
from jobs import JOBS, boxes, open_array, source

JOB = "reshard"
LEVELS = 5
FACTORS = [2, 2, 2]
SECONDS = 600


def build_in_tensorstore(original: Path, image: Path) -> None:
    """Each level from the one above it in memory, which is its fastest way."""
    job, values = JOBS[JOB], open_array(original).read().result()
    for level in range(LEVELS):
        if level > 0:
            values = (
                tensorstore.downsample(tensorstore.array(values, copy=False), FACTORS, "mean").read().result()
            )
        after = tuple(map(min, job.after, values.shape))
        shards = tuple(
            math.ceil(min(shard, length) / chunk) * chunk
            for shard, length, chunk in zip(job.shards or after, values.shape, after, strict=True)
        )
        metadata = replace(job, shape=values.shape).metadata(after, shards)
        open_array(image / str(level), metadata).write(
            values, can_reference_source_data_indefinitely=True
        ).result()


def commands(original: Path, image: Path) -> dict[str, list[str]]:
    from side_by_side import command

    paths, job = [str(original), str(image)], JOBS[JOB]
    plain = command("zgrid", JOB, paths)
    found = {
        "zgrid, level 0 alone": plain,
        "zgrid": [*plain, f"--levels={LEVELS}", "--factors=z=2,y=2,x=2"],
        "TensorStore": [sys.executable, __file__, f"--data={original}", "--tensorstore-into", str(image)],
    }
    if shutil.which("zarrs_ome"):
        chunks, shards = (",".join(map(str, edges)) for edges in (job.after, job.shards or job.after))
        options = ["--max-levels", str(LEVELS - 1), "-c", chunks, "-s", shards]
        found["zarrs_ome"] = ["eatmydata", "zarrs_ome", *paths, ",".join(map(str, FACTORS)), *options]
    return found


def check(original: Path, image: Path) -> None:
    """Level 0 is the source, and each level is the mean of the one above it, however a tool rounds."""
    expected = open_array(original)
    for level in range(LEVELS):
        found = open_array(image / str(level))
        if found.shape != expected.shape:
            sys.exit(f"{image}: level {level} has the shape {found.shape}, not {expected.shape}")
        for box in boxes(found.shape, (64, *found.shape[1:])):
            error = np.abs(found[box].read().result().astype("i4") - expected[box].read().result()).max()
            if error > min(level, 1):
                sys.exit(f"{image}: level {level} is off by {error}")
        expected = tensorstore.downsample(found, FACTORS, "mean")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("target/bench"), help="a folder with 3 GB free")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--tensorstore-into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.tensorstore_into:
        build_in_tensorstore(options.data, options.tensorstore_into)
        return
    # The peer's process is not charged for importing it.
    from side_by_side import measure

    original, image = source(JOB, options.data), options.data / "pyramid.zarr"
    # Levels go by the names of axes.
    document = original / "zarr.json"
    document.write_text(json.dumps(json.loads(document.read_text()) | {"dimension_names": ["z", "y", "x"]}))

    rows = {}
    for tool, words in commands(original, image).items():
        runs = [run for _ in range(options.runs) if (run := measure(words, image, SECONDS))]
        if len(runs) < options.runs:
            sys.exit(f"this failed, or took over {SECONDS} s: {' '.join(words)}")
        if tool != "zgrid, level 0 alone":
            check(original, image)
        rows[tool] = statistics.median(seconds for seconds, _ in runs), max(mib for _, mib in runs)
    shutil.rmtree(image)
    print("| Tool | Seconds | Peak MiB | Against zgrid |\n|---|---|---|---|")
    for tool, (seconds, mib) in rows.items():
        print(f"| {tool} | {seconds:.2f} | {mib:,} | {seconds / rows['zgrid'][0]:.2f} |")


if __name__ == "__main__":
    main()
