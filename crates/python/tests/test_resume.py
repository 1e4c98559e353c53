"""A rechunk into a repository, stopped and taken up again."""

import os
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import zarr
import zgrid

VALUES = np.arange(1, 1 + 32 * 256 * 256, dtype="i4").reshape(32, 256, 256)
JOB = {"chunks": (1, 64, 64), "max_mem": "10MiB", "threads": 1, "target_path": "a"}


@pytest.fixture
def source(tmp_path):
    zarr.create_array(
        tmp_path / "source", data=VALUES, chunks=(1, 256, 256), compressors=zarr.codecs.GzipCodec(level=1)
    )
    return tmp_path / "source"


def stop(source, call):
    """Makes a job fail late, by a fault that leaves the source's version as it was."""
    chunk = source / "c/28/0/0"
    good, stat = chunk.read_bytes(), chunk.stat()

    def write(content):
        chunk.write_bytes(content)
        os.utime(chunk, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    write(good[::-1])
    try:
        return call()
    finally:
        write(good)


def stop_job(source, repo, **changes):
    with pytest.raises(zgrid.CorruptError, match="resume=True"):
        stop(source, lambda: zgrid.rechunk(source, repo, **JOB | changes))


def commit(repo, path):
    session = repo.writable_session()
    zgrid.create_array(session, path, data=[1, 2], overwrite=True)
    session.commit(f"Add {path}")


def commits(repo):
    return len(list(repo.ancestry(branch="main")))


def collect(repo):
    repo.garbage_collect(datetime.now(UTC) + timedelta(days=1))


def check(repo, tmp_path, values=VALUES):
    np.testing.assert_array_equal(zarr.open_array(repo.readonly_session("main").store, path="a")[:], values)
    assert not list(tmp_path.glob("repo/jobs/*"))


def test_it_goes_on_past_other_commits_and_collections(source, repo, tmp_path):
    commit(repo, "first")
    stop_job(source, repo)
    assert commits(repo) == 2
    commit(repo, "other")
    collect(repo)
    collect(repo)
    report = zgrid.rechunk(source, repo, resume=True, **JOB)
    assert report.resumed
    assert report.source_reads < 16
    assert commits(repo) == 4
    collect(repo)
    check(repo, tmp_path)
    assert zgrid.open_array(repo, "other")[:].tolist() == [1, 2]
    assert zgrid.rechunk(source, repo, resume=True, **JOB).snapshot_id is None
    assert commits(repo) == 4


def test_chunks_that_changed_meanwhile_are_read_again(source, repo, tmp_path):
    stop_job(source, repo)
    zarr.open_array(source)[2] = 0
    zgrid.rechunk(source, repo, resume=True, **JOB)
    check(repo, tmp_path, zarr.open_array(source)[:])


def test_two_passes_keep_their_scratch(source, repo, tmp_path):
    series = {"chunks": (32, 16, 16), "max_mem": "7.5MiB", "scratch": tmp_path / "scratch"}
    stop_job(source, repo, **series)
    report = zgrid.rechunk(source, repo, resume=True, **JOB | series)
    assert (report.plan.strategy, report.resumed) == ("two-pass", True)
    assert report.source_reads < 32
    check(repo, tmp_path)
    assert not [path for path in (tmp_path / "scratch").rglob("*") if path.is_file()]


def test_a_job_that_replaces_an_array_needs_only_resume(source, repo, tmp_path):
    commit(repo, "a")
    stop_job(source, repo, overwrite=True)
    assert zgrid.open_array(repo, "a").shape == (2,)
    session = repo.writable_session()
    assert zgrid.rechunk(source, session, resume=True, **JOB).resumed
    session.commit("Mine")
    check(repo, tmp_path)


@pytest.mark.parametrize("trouble", ["other job", "conflict", "abandoned", "damaged"])
def test_a_job_that_cannot_go_on_says_so(source, repo, tmp_path, trouble):
    stop_job(source, repo, **({"chunks": (2, 64, 64)} if trouble == "other job" else {}))
    (record,) = tmp_path.glob("repo/jobs/*")
    words = "another unfinished job"
    if trouble == "conflict":
        commit(repo, "a")
        words = "not by this job"
    elif trouble == "abandoned":
        os.utime(record, (time.time() - 8 * 86400,) * 2)
        commit(repo, "other")
        collect(repo)
        words = "a collection has overtaken it"
    elif trouble == "damaged":
        record.write_bytes(record.read_bytes()[:-9])
        collect(repo)
        words = "damaged"
    with pytest.raises(zgrid.AlreadyExistsError, match=f"{words}.*overwrite=True"):
        zgrid.rechunk(source, repo, resume=True, **JOB)
    assert not zgrid.rechunk(source, repo, overwrite=True, **JOB).resumed
    check(repo, tmp_path)


def test_a_record_that_outlives_its_commit_makes_no_second_one(source, repo, tmp_path):
    stop_job(source, repo)
    (record,) = tmp_path.glob("repo/jobs/*")
    content = record.read_bytes()
    zgrid.rechunk(source, repo, resume=True, **JOB)
    record.parent.mkdir(exist_ok=True)
    record.write_bytes(content)
    zgrid.rechunk(source, repo, resume=True, **JOB)
    assert commits(repo) == 2
    check(repo, tmp_path)


def test_the_command(source, repo, tmp_path):
    words = [
        "rechunk",
        source,
        tmp_path / "repo/a",
        "--chunks",
        "1,64,64",
        "--max-mem",
        "10MiB",
        "--threads",
        "1",
    ]

    def run():
        return subprocess.run(
            [sys.executable, "-m", "zgrid", *words, "--resume"], capture_output=True, text=True
        )

    assert "--resume" in stop(source, run).stderr
    assert run().stdout.startswith("Resumed and finished")
    assert commits(repo) == 2
    check(repo, tmp_path)


KILLED = """
import os, signal, sys, pathlib, threading, numpy as np, zgrid
class Source:
    shape, dtype, chunks = (32, 256, 256), np.dtype("i4"), (1, 256, 256)
    def __getitem__(self, box):
        if box[0].start == 28 and sys.argv[2] == "kill":
            while not list(pathlib.Path(sys.argv[1]).glob("jobs/[0-9a-f]" + "[0-9a-f]" * 15)):
                threading.Event().wait(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        return np.arange(1, 1 + 32 * 256 * 256, dtype="i4").reshape(self.shape)[box]
job = dict(max_mem="10MiB", threads=1, target_path="a", resume=True, source_version="1")
print(zgrid.rechunk(Source(), sys.argv[1], (1, 64, 64), **job).source_reads)
"""


def test_a_kill(repo, tmp_path):
    command = [sys.executable, "-c", KILLED, tmp_path / "repo"]
    assert subprocess.run([*command, "kill"], timeout=300).returncode == -signal.SIGKILL
    assert int(subprocess.check_output([*command, "live"])) < 32
    assert commits(repo) == 2
    check(repo, tmp_path)
