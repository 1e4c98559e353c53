"""What release d581840 stored, and how a test gets a working copy of it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
STORED = HERE / "stored"
REPOSITORY = HERE.parents[1] / "crates/manifest/tests/v1.repo"

# A job record names its source by its absolute path, and holds the times of the source's metadata.
PLACEHOLDER = "@FOLDER@"
SOURCE_TIME = 1_700_000_000

SHAPES = {"maps.zarr/rain": (16, 32, 32), "maps.zarr/snow": (8, 32, 32), "large.zarr": (16, 256, 512)}

# The arguments of each unfinished job in `stored/jobs`, between its source and `--resume`.
JOBS = {
    "one-pass": ("maps.zarr/rain", "--chunks 2,16,32 --max-mem 12KiB"),
    "sharded": ("maps.zarr/rain", "--chunks 2,16,32 --shards 4,32,32 --max-mem 16KiB"),
    "two-pass": ("maps.zarr/rain", "--chunks 16,4,16 --max-mem 12KiB"),
    "two-pass-spilling": ("maps.zarr/rain", "--chunks 16,4,16 --max-mem 12KiB"),
    "two-pass-packed": ("large.zarr", "--chunks 16,16,512 --codec zstd:1 --max-mem 3MiB"),
    "group": ("maps.zarr", "--chunks time=4,lat=32 --max-mem 16KiB"),
    "parts": ("maps.zarr/rain", "--chunks 2,16,32 --max-mem 12KiB"),
}
UPDATE = "--chunks time=4,lat=16 --update"


def values(source):
    """Small arrays differ in every element. The large one is made of flat bands, so that it packs."""
    shape = SHAPES[source]
    if source == "large.zarr":
        time, lat, _ = np.indices(shape)
        return (1 + time * 100 + lat // 4).astype("int32")
    return np.arange(shape[0], shape[0] + np.prod(shape), dtype="int16").reshape(shape)


def rechunk_line(job, options=""):
    source, arguments = JOBS[job]
    return f"rechunk {source} jobs/{job} {arguments} --threads 1 {options}"


def zgrid(line, folder, exit_codes=(0,)):
    """Runs the command that ZGRID names, and returns what it printed."""
    done = subprocess.run([os.environ["ZGRID"], *line.split()], cwd=folder, capture_output=True, text=True)
    assert done.returncode in exit_codes, f"zgrid {line}: {done.stderr}"
    return done.stdout


def zgrid_json(line, folder):
    return json.loads(zgrid(f"{line} --json", folder))


def set_source_times(folder):
    for source in ["maps.zarr", "large.zarr"]:
        for path in (folder / source).rglob("*"):
            os.utime(path, (SOURCE_TIME, SOURCE_TIME))


def replace_in_records(folder, old, new):
    for record in folder.rglob("zgrid-job.json"):
        record.write_text(record.read_text().replace(old, new))


def unpack(folder):
    """Copies what was stored into `folder`, as if the release had written it there."""
    folder = Path(folder).resolve()
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    shutil.copytree(REPOSITORY, folder / "v1.repo")
    set_source_times(folder)
    replace_in_records(folder, PLACEHOLDER, json.dumps(str(folder))[1:-1])
    return folder


def chunk_files(target):
    """Each stored chunk or shard, with what changes when it is written again."""
    files = (path for path in target.rglob("*") if path.is_file() and "c" in path.relative_to(target).parts)
    return {str(path.relative_to(target)): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def work_of(line, folder, target):
    """Runs a rechunk, and tells what it read and wrote, and which chunks it left alone."""
    before = chunk_files(folder / target)
    report = zgrid_json(line, folder)
    after = chunk_files(folder / target)
    return {
        "source_reads": report["source_reads"],
        "target_writes": report["target_writes"],
        "kept": sorted(key for key in before if after.get(key) == before[key]),
    }
