"""What zgrid commits, Icechunk reads and can commit on top of: on a disk and on a real S3 server."""

import contextlib
import functools
import hashlib
import http.server
import json
import subprocess
import threading
import uuid

import icechunk
import numpy as np
import pytest
import xarray as xr
import zarr
from command import command
from test_icechunk import contents, write_history, zgrid
from test_s3 import KEY, SECRET, endpoint  # noqa: F401
from zarr.core.sync import sync


@pytest.fixture(params=["disk", "s3"])
def home(request, tmp_path):
    """An empty place, as zgrid names it and as Icechunk does."""
    if request.param == "disk":
        return str(tmp_path / "ice"), icechunk.local_filesystem_storage(str(tmp_path / "ice"))
    name = uuid.uuid4().hex
    return f"s3://zgrid/{name}", icechunk.s3_storage(
        bucket="zgrid",
        prefix=name,
        endpoint_url=request.getfixturevalue("endpoint"),
        region="us-east-1",
        access_key_id=KEY,
        secret_access_key=SECRET,
        allow_http=True,
        force_path_style=True,
    )


def maps(first=0, count=6):
    time = np.arange(first, first + count)
    values = time[:, None, None] + np.random.default_rng(first).random((count, 20, 30))
    return xr.Dataset({"t": (("time", "y", "x"), values)}, {"time": time}, {"title": "maps"})


def ids(repo, branch="main"):
    return [info.id for info in repo.ancestry(branch=branch)]


def read(repo, group=None, branch="main"):
    return xr.open_zarr(
        repo.readonly_session(branch).store, group=group, consolidated=False, chunks=None
    ).load()


@pytest.mark.parametrize(("version", "source_format"), [(1, 3), (2, 2)])
def test_a_job_is_one_commit_on_an_intact_history(home, source, version, source_format):
    place, storage = home
    repo = icechunk.Repository.create(storage, spec_version=version)
    write_history(repo, version)
    before, old = ids(repo), contents(repo.readonly_session("main").store)
    maps().to_zarr(source, zarr_format=source_format)

    job = ["rechunk", source, f"{place}/new/series", "--chunks", "time=-1,y=5,x=5", "--shards", "y=10,x=30"]
    report = json.loads(zgrid(*job, "--json"))
    assert ids(repo) == [report["snapshot_id"], *before]
    xr.testing.assert_identical(read(repo, "new/series"), maps())
    assert old[0].items() <= contents(repo.readonly_session("main").store)[0].items()
    assert contents(repo.readonly_session(snapshot_id=before[0]).store) == old
    assert "the target exists" in zgrid(*job, succeeds=False)

    with repo.transaction("main", message="on top") as store:
        zarr.open_array(store, path="new/series/t")[0] = -1
    expected = read(repo, "new/series")
    zgrid("rechunk", f"{place}/new/series", f"{place}/new/series", "--chunks", "time=1", "--overwrite")
    xr.testing.assert_identical(read(repo, "new/series"), expected)
    assert read(repo, "new/series").t.encoding["chunks"] == (1, 5, 5)
    assert len(ids(repo)) == len(before) + 3

    zgrid("rechunk", source, f"{place}/side", "--to-ref", "dev")
    xr.testing.assert_identical(read(repo, "side", "dev"), maps())
    assert 'no branch "v1"' in zgrid("rechunk", source, f"{place}/side", "--to-ref", "v1", succeeds=False)


def test_a_new_repository_is_made_by_a_run_and_not_by_a_plan(home, source, tmp_path):
    place, storage = home
    maps().to_zarr(source)
    zgrid("plan", source, place, "--to", "icechunk")
    assert not icechunk.Repository.exists(storage)
    zgrid("rechunk", source, place, "--to", "icechunk", "--chunks", "time=2")
    repo = icechunk.Repository.open(storage)
    assert len(ids(repo)) == 2
    xr.testing.assert_identical(read(repo), maps())
    assert "neither empty nor" in zgrid("rechunk", place, source, "--to", "icechunk", succeeds=False)
    assert "only Zarr v3" in zgrid(
        "rechunk", source, place, "--zarr-format", 2, "--overwrite", succeeds=False
    )
    assert "an Icechunk repository" in zgrid("repo", "import", source, f"{place}/more", succeeds=False)
    assert len(ids(repo)) == 2


@pytest.mark.parametrize(
    "layout", [("--chunks", "time=4,y=10"), ("--chunks", "time=2", "--shards", "time=8")]
)
def test_each_append_is_one_commit(home, tmp_path, layout):
    place, storage = home
    days = [maps(0, 3), maps(3, 6), maps(9, 2)]
    for nth, day in enumerate(days):
        day.to_zarr(tmp_path / f"{nth}.zarr")
        zgrid("rechunk", tmp_path / f"{nth}.zarr", place, "--append", "time", "--to", "icechunk", *layout)
        repo = icechunk.Repository.open(storage)
        assert len(ids(repo)) == nth + 2
        xr.testing.assert_identical(read(repo), xr.concat(days[: nth + 1], "time"))
    session = repo.writable_session("main")
    maps(11, 1).to_zarr(session.store, append_dim="time", consolidated=False)
    session.commit("on top")
    xr.testing.assert_identical(read(repo), xr.concat([*days, maps(11, 1)], "time"))


def test_an_append_shows_nothing_that_a_shrink_left(source, tmp_path):
    repo = icechunk.Repository.create(icechunk.local_filesystem_storage(str(tmp_path / "ice")))
    with repo.transaction("main", message="long") as store:
        zarr.create_array(store, name="a", data=np.arange(1, 9), chunks=(2,), dimension_names=["time"])
    with repo.transaction("main", message="short") as store:
        sync(zarr.open_array(store, path="a").async_array.resize((3,), delete_outside_chunks=False))
    zarr.create_array(source, name="a", shape=(5,), dtype="i8", dimension_names=["time"])
    zgrid("rechunk", source, tmp_path / "ice", "--append", "time")
    assert contents(repo.readonly_session("main").store)[0] == {"a": [1, 2, 3, 0, 0, 0, 0, 0]}


def test_an_export_gets_the_keys_that_icechunk_knows(home, source, tmp_path):
    place, storage = home
    root = zarr.open_group(source)
    root.create_array(
        "g/dotted", data=np.arange(600).reshape(2, 300), chunks=(1, 300), chunk_key_encoding={"name": "v2"}
    )
    root.create_array("scalar", shape=(), dtype="f4")[...] = 2
    root.create_array("empty", shape=(0, 3), dtype="i1")
    zgrid("repo", "import", source, tmp_path / "ours")
    zgrid("repo", "export", tmp_path / "ours", place, "--to", "icechunk")
    assert contents(icechunk.Repository.open(storage).readonly_session("main").store) == contents(source)
    assert "holds data" in zgrid("repo", "export", tmp_path / "ours", place, succeeds=False)


def test_a_failed_job_commits_nothing(home, source):
    place, storage = home
    repo = icechunk.Repository.create(storage)
    maps().to_zarr(source, encoding={"t": {"chunks": (1, 20, 30)}})
    (source / "t/c/5/0/0").write_bytes(b"damaged")
    zgrid("rechunk", source, place, "--chunks", "y=10", succeeds=False)
    assert len(ids(repo)) == 1


@contextlib.contextmanager
def held_job(source, target, *options):
    """A job that has opened its target, and waits inside the block for a chunk of its source."""
    with serve_after_release(source) as (url, asked, release):
        line = command("rechunk", url, target, *options)
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
            try:
                assert asked.wait(60)
                yield job
            finally:
                release.set()
                job.errors = job.communicate()[1]


@contextlib.contextmanager
def serve_after_release(folder):
    asked, release = threading.Event(), threading.Event()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if "/c/" in self.path:
                asked.set()
                release.wait()
            super().do_GET()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", asked, release
        finally:
            server.shutdown()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("rival", ["b", "a"])
def test_a_commit_that_comes_between_is_kept(home, source, version, rival):
    place, storage = home
    repo = icechunk.Repository.create(storage, spec_version=version)
    with repo.transaction("main", message="start") as store:
        for name in "ab":
            zarr.create_array(store, name=name, data=np.zeros(300, "i8"))
    zarr.create_array(source, data=np.arange(300), compressors=None)
    with (
        held_job(source, f"{place}/a", "--overwrite") as job,
        repo.transaction("main", message="rival") as store,
    ):
        zarr.open_array(store, path=rival)[:] = 9

    values = contents(repo.readonly_session("main").store)[0]
    assert values[rival] == [9] * 300
    if rival == "a":
        assert job.returncode == 1
        assert 'conflicts at "/a"' in job.errors
        assert len(ids(repo)) == 3
    else:
        assert job.returncode == 0, job.errors
        assert (values["a"], len(ids(repo))) == (list(range(300)), 4)


@pytest.mark.parametrize("version", [1, 2])
def test_writers_that_race_lose_nothing(home, source, version):
    place, storage = home
    repo = icechunk.Repository.create(storage, spec_version=version)
    with repo.transaction("main", message="start") as store:
        zarr.group(store)
    zarr.create_array(source, data=np.arange(300))
    jobs = [subprocess.Popen(command("rechunk", source, f"{place}/ours{nth}")) for nth in range(4)]
    theirs = 0
    # On a disk Icechunk itself moves a branch with no condition, so only zgrid's jobs can race there.
    while place.startswith("s3:") and any(job.poll() is None for job in jobs) and theirs < 5:
        session = repo.writable_session("main")
        zarr.create_array(session.store, name=f"theirs{theirs}", data=np.arange(300))
        session.commit("rival", rebase_with=icechunk.ConflictDetector())
        theirs += 1
    assert [job.wait() for job in jobs] == [0] * 4
    assert list(contents(repo.readonly_session("main").store)[0].values()) == [list(range(300))] * (
        4 + theirs
    )
    assert len(ids(repo)) == 6 + theirs


def test_a_virtual_chunk_in_a_bucket_is_checked_by_its_etag(endpoint, source, tmp_path):  # noqa: F811
    name = uuid.uuid4().hex
    zarr.create_array(source, data=np.arange(4, dtype="u1"), compressors=None)
    zgrid("rechunk", source, f"s3://zgrid/{name}")
    etag = hashlib.md5(bytes(range(4))).hexdigest()
    repo = icechunk.Repository.create(icechunk.local_filesystem_storage(str(tmp_path / "ice")))
    with repo.transaction("main", message="virtual") as store:
        for path, checksum in [("same", f'"{etag}"'), ("changed", "0" * 32)]:
            zarr.create_array(store, name=path, shape=(4,), dtype="u1", compressors=None)
            url = f"s3://zgrid/{name}/c/0"
            store.set_virtual_ref(
                f"{path}/c/0", url, offset=0, length=4, checksum=checksum, validate_container=False
            )
    allowed = ["--allow-prefix", "s3://zgrid/"]
    assert zgrid("read", tmp_path / "ice/same", *allowed).split() == list("0123")
    assert "may have changed" in zgrid("read", tmp_path / "ice/changed", *allowed, succeeds=False)
