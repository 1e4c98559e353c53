"""Writes `stored/` and `work.json` with the command that ZGRID names, which must be release d581840.

It needs strace, which slows each job so that it can be killed in a chosen state.
"""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import released
import zarr
from released import JOBS, rechunk_line, zgrid

DIMENSIONS = ["time", "lat", "lon"]


def write_sources(folder):
    zarr.create_group(folder / "maps.zarr", attributes={"title": "maps"})
    for path, shape in released.SHAPES.items():
        zarr.create_array(
            folder / path,
            data=released.values(path),
            chunks=(1, *shape[1:]),
            compressors="auto" if path == "large.zarr" else None,
            dimension_names=DIMENSIONS,
        )
    released.set_source_times(folder)


def count(target, pattern):
    return sum(path.is_file() for path in target.glob(pattern))


def has_markers(target):
    return count(target, "__zgrid-job/done/*") >= 2


def has_scratch(target):
    return count(target, "__zgrid-job/zgrid-scratch-*/*/run-*") >= 3


def has_half_a_shard(target):
    sizes = [path.stat().st_size for path in sorted(target.glob("c/*/0/0"))]
    return len(sizes) == 3 and 0 < sizes[2] < sizes[0] and count(target, "__zgrid-job/done/*") >= 1


MOMENTS = {
    "one-pass": lambda target: has_markers(target) and count(target, "c/*/*/*") >= 7,
    "sharded": has_half_a_shard,
    "two-pass": lambda target: has_markers(target) and has_scratch(target),
    "two-pass-spilling": lambda target: has_scratch(target) and not (target / "c").exists(),
    "two-pass-packed": lambda target: has_markers(target) and count(target, "**/*-index") > 0,
    "group": lambda target: count(target, "__zgrid-job/done/1-*") >= 1,
}


def kill_job(folder, job):
    target, is_due = folder / "jobs" / job, MOMENTS[job]
    slowly = ["strace", "-f", "-o", os.devnull, "-e", "inject=openat:delay_enter=60ms"]
    line = [*slowly, os.environ["ZGRID"], *rechunk_line(job).split()]
    with subprocess.Popen(line, cwd=folder, start_new_session=True) as process:
        while not is_due(target):
            assert process.poll() is None, f"{job} ended before its moment"
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    assert is_due(target) and not (target / "zarr.json").exists(), f"{job} was killed too late"


def write_kept_copy(folder):
    """A copy of the first snapshot of a repository whose `rain` has since lost its first four days."""
    zgrid("repo import maps.zarr maps.repo", folder)
    zgrid("repo tag maps.repo copied", folder)
    zgrid(f"rechunk maps.repo copy.zarr {released.UPDATE}", folder)
    zgrid("repo init copy.repo", folder)
    zgrid(f"rechunk maps.repo copy.repo {released.UPDATE}", folder)
    zgrid("repo shift maps.repo rain --by time=-4", folder)


def measure_work():
    """What the release itself does to finish each."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = released.unpack(temporary)
        work = {job: released.work_of(rechunk_line(job, "--resume"), folder, f"jobs/{job}") for job in JOBS}
        for copy in ["copy.zarr", "copy.repo"]:
            work[copy] = released.work_of(f"rechunk maps.repo {copy} {released.UPDATE}", folder, copy)
        return work


def main():
    warnings.simplefilter("ignore")
    assert not released.STORED.exists(), "what the release stored is never replaced"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        write_sources(folder)
        for job in MOMENTS:
            kill_job(folder, job)
        for part in ["0/4", "2/4"]:
            zgrid(rechunk_line("parts", f"--stage 0 --part {part}"), folder)
        write_kept_copy(folder)
        released.replace_in_records(folder, str(folder), released.PLACEHOLDER)
        shutil.copytree(folder, released.STORED)
    lines = (f"  {json.dumps(name)}: {json.dumps(work)}" for name, work in measure_work().items())
    (released.HERE / "work.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
