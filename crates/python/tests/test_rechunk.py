import json
import os
import signal
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
import zarr
import zgrid

DATA = np.arange(12 * 10 * 8, dtype="f4").reshape(12, 10, 8)


def maps(location, path=""):
    return zgrid.create_array(
        location, path, data=DATA, chunks=(1, 10, 8), dimension_names=["time", "y", "x"]
    )


@pytest.mark.parametrize(
    ("arguments", "sizes"),
    [
        ({"chunks": (12, 5, 4)}, ((12,), (5, 5), (4, 4))),
        ({"chunks": np.array([-1, 5, 4]), "zarr_format": 2, "codec": "gzip"}, ((12,), (5, 5), (4, 4))),
        ({"chunks": "time=-1,x=4"}, ((12,), (10,), (4, 4))),
        ({"chunks": {"time": [5, 5, 2]}}, ((5, 5, 2), (10,), (8,))),
        ({"chunks": (2, None, 2), "shards": {"time": 6, "x": -1}}, ((6, 6), (10,), (8,))),
    ],
)
def test_chunks_as_people_give_them(arguments, sizes, tmp_path):
    source = maps(tmp_path / "maps")
    plan = zgrid.plan(tmp_path / "maps", **arguments)
    report = zgrid.rechunk(zarr.open_array(tmp_path / "maps"), tmp_path / "out", **arguments)
    target = zarr.open_array(tmp_path / "out")
    np.testing.assert_array_equal(target[:], source[:])
    assert target.write_chunk_sizes == sizes
    assert (report.source_reads, report.target_writes) == (plan.source_reads, plan.target_writes)


@pytest.mark.parametrize(
    "select", [np.s_[2:5, :, -2:], {"x": slice(6, None), "time": slice(2, 5)}, "2:5,:,6:8"]
)
def test_a_selection(select):
    target = zgrid.in_memory_storage()
    zgrid.rechunk(maps(zgrid.in_memory_storage()), target, (2, 2, 2), select=select)
    np.testing.assert_array_equal(zgrid.open_array(target)[:], DATA[2:5, :, 6:])


def test_errors_name_python_s_arguments(tmp_path):
    source = maps(tmp_path / "maps")
    with pytest.raises(zgrid.MemoryLimitError, match="set max_mem to") as small:
        zgrid.rechunk(source, tmp_path / "out", (12, 5, 4), max_mem=100)
    zgrid.rechunk(source, tmp_path / "out", (12, 5, 4), max_mem=small.value.needed)
    with pytest.raises(zgrid.AlreadyExistsError, match="overwrite=True"):
        zgrid.rechunk(source, tmp_path / "out", (6, 5, 4))
    zgrid.rechunk(source, tmp_path / "out", (6, 5, 4), overwrite=True)
    for bad in [
        {"chunks": (1, 2)},
        {"chunks": {"tmie": 2}},
        {"chunks": (0, 1, 1)},
        {"max_mem": "lots"},
        {"max_mem": -1},
    ]:
        with pytest.raises(zgrid.InvalidError):
            zgrid.rechunk(source, tmp_path / "new", **bad)
    with pytest.raises(zgrid.InvalidError, match="place of its own"):
        zgrid.rechunk(source, source, (6, 5, 4), overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["maps", "out"]


def test_a_plan_from_a_layout_is_the_command_s():
    plan = zgrid.plan(
        zgrid.Layout((31, 31, 31), (5, 2, 4)), dtype="i4", chunks=(4, 5, 3), max_mem=2000, max_scratch=0
    )
    words = "plan --shape 31,31,31 --dtype int32 --from 5,2,4 --chunks 4,5,3"
    words += " --max-mem 2000 --max-scratch 0 --json"
    printed = json.loads(subprocess.check_output([sys.executable, "-m", "zgrid", *words.split()]))
    assert plan.to_dict().items() <= printed.items()
    assert plan.with_max_mem(plan.read_once_bytes).source_reads == 896
    assert "  writes    616\n" in repr(plan) and ">616</td>" in plan._repr_html_()


def test_in_place_in_a_session(session):
    maps(session, "a")
    report = zgrid.rechunk(session, session, (12, 5, 4), source_path="a", target_path="a", overwrite=True)
    array = zarr.open_array(session.store, path="a")
    assert (array.chunks, report.snapshot_id) == ((12, 5, 4), None)
    np.testing.assert_array_equal(array[:], DATA)


def test_in_place_in_a_repository_is_one_commit(repo, tmp_path):
    with repo.transaction(message="Maps") as store:
        maps(store, "a")
    report = zgrid.rechunk(
        tmp_path / "repo/a", tmp_path / "repo/a", {"time": -1}, overwrite=True, message="Series"
    )
    new, old, _ = repo.ancestry()
    assert (new.id, new.message) == (report.snapshot_id, "Series")
    assert [zgrid.open_array(repo, "a", ref=info.id).chunks[0] for info in (new, old)] == [12, 1]
    np.testing.assert_array_equal(zgrid.open_array(repo, "a")[:], DATA)
    with pytest.raises(zgrid.InvalidError):
        zgrid.rechunk(repo, tmp_path, overwrite=True)


@pytest.mark.parametrize("versioned", [False, True])
def test_an_update_rewrites_only_what_changed(versioned, repo, tmp_path):
    target = zgrid.Repository.create(tmp_path / "copy") if versioned else tmp_path / "copy"
    with repo.transaction(message="Maps") as store:
        maps(store)
    assert zgrid.rechunk(repo, target, (4, 5, 8)).target_writes == 6
    with repo.transaction(message="A correction") as store:
        zgrid.open_array(store)[5] = -1
    assert zgrid.rechunk(repo, target, (4, 5, 8), update=True).target_writes == 2
    np.testing.assert_array_equal(zgrid.open_array(target)[:], zgrid.open_array(repo)[:])
    assert zgrid.rechunk(repo, target, (4, 5, 8), update=True).target_writes == 0


def test_a_failure_leaves_a_session_as_it_was(session, tmp_path):
    source, kept = maps(tmp_path), maps(session, "a")
    session.commit("Add a")
    (tmp_path / "c/11/0/0").write_bytes(b"damaged")
    with pytest.raises(zgrid.CorruptError):
        zgrid.rechunk(source, kept, (2, 5, 4), overwrite=True)
    assert not session.has_uncommitted_changes


def test_a_failed_job_resumes_with_progress(tmp_path):
    source, seen = maps(tmp_path / "maps"), []
    chunk = tmp_path / "maps/c/11/0/0"
    stored = chunk.read_bytes()
    chunk.write_bytes(b"damaged")
    with pytest.raises(zgrid.CorruptError) as failure:
        zgrid.rechunk(source, tmp_path / "out", (2, 5, 4))
    assert "resume=True" in failure.value.__notes__[0]
    with pytest.raises(zgrid.UnfinishedError):
        zgrid.open_array(tmp_path / "out")
    chunk.write_bytes(stored)
    report = zgrid.rechunk(
        source, tmp_path / "out", (2, 5, 4), resume=True, progress=lambda *now: seen.append(now)
    )
    assert report.resumed and seen == sorted(seen) and seen[-1] == (DATA.nbytes, DATA.nbytes)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out")[:], DATA)


def test_the_bar_is_drawn_and_cleared(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("zgrid._progress.INTERVAL", 0)
    zgrid.rechunk(maps(tmp_path / "maps"), tmp_path / "out", (2, 5, 4), progress=True)
    *_, full, cleared, rest = capsys.readouterr().err.split("\r")
    assert "█ 100%  3.75 KiB" in full and not cleared.strip() and not rest


def interrupt_when(condition):
    """Presses Ctrl-C from a Python thread, which can run only if the work has released the GIL."""

    def press():
        condition()
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()


@pytest.fixture
def ctrl_c(handled_sigint):
    return interrupt_when


def appears(path):
    while not path.exists():
        threading.Event().wait(0.01)


def test_ctrl_c_stops_a_write_that_would_take_days(ctrl_c, tmp_path):
    array = zgrid.create_array(tmp_path / "a", shape=10**11, dtype="u1", chunks=1)
    ctrl_c(lambda: appears(tmp_path / "a/c"))
    with pytest.raises(KeyboardInterrupt):
        array[:] = 1
    written = sorted(os.listdir(tmp_path / "a/c"))
    # A write that had gone on would store chunks while this one does, however busy the machine.
    zgrid.create_array(tmp_path / "b", data=np.ones(300, "u1"), chunks=1)
    assert sorted(os.listdir(tmp_path / "a/c")) == written


def test_ctrl_c_stops_a_rechunk(ctrl_c, tmp_path):
    source = zgrid.create_array(tmp_path / "in", data=np.ones((200, 10**5), "u1"), chunks=(1, -1))
    ctrl_c(lambda: appears(tmp_path / "out/c"))
    with pytest.raises(KeyboardInterrupt):
        zgrid.rechunk(source, tmp_path / "out", (1, 1))
    with pytest.raises(zgrid.UnfinishedError):
        zgrid.open_array(tmp_path / "out")


def test_ctrl_c_leaves_a_stalled_read(ctrl_c):
    with socket.create_server(("127.0.0.1", 0)) as server:
        held = []
        ctrl_c(lambda: held.append(server.accept()[0]))
        with pytest.raises(KeyboardInterrupt):
            url = f"http://127.0.0.1:{server.getsockname()[1]}"
            zgrid.open_array(url, storage_options={"retries": 0, "stall_timeout": "1h"})
        held[0].close()
