"""Icechunk repositories by their paths, read back by Icechunk itself."""

import pickle
from contextlib import nullcontext

import icechunk
import numpy as np
import pytest
import zarr
import zgrid

VALUES = np.arange(1200).reshape(4, 300)


def repository(path, **options):
    return icechunk.Repository.open_or_create(icechunk.local_filesystem_storage(str(path)), **options)


def test_a_rechunk_commits_and_an_array_keeps_its_snapshot(tmp_path):
    ice = tmp_path / "ice"
    maps = zgrid.create_array(tmp_path / "maps", data=VALUES, chunks=(1, 300))
    first = zgrid.rechunk(maps, ice, to="icechunk", target_path="a", message="Maps")
    pickled = pickle.dumps(zgrid.open_array(ice / "a"))
    zgrid.plan(ice / "a", ice / "b")
    second = zgrid.rechunk(ice / "a", ice / "a", (-1, 100), select=np.s_[1:], overwrite=True)

    theirs = repository(ice)
    history = [(info.id, info.message) for info in theirs.ancestry(branch="main")]
    assert history[:-1] == [(second.snapshot_id, "Rechunk into /a"), (first.snapshot_id, "Maps")]
    np.testing.assert_array_equal(
        zarr.open_array(theirs.readonly_session("main").store, path="a"), VALUES[1:]
    )
    np.testing.assert_array_equal(pickle.loads(pickled)[:], VALUES)
    np.testing.assert_array_equal(zgrid.open_array(ice, "a", ref=first.snapshot_id)[:], VALUES)


def test_nothing_is_written_as_loose_files(tmp_path):
    with repository(tmp_path).transaction("main", message="A") as store:
        zarr.create_array(store, name="a", data=VALUES)
    files = set(tmp_path.rglob("*"))
    with pytest.raises(zgrid.errors.ReadOnlyError):
        zgrid.create_array(tmp_path / "b", data=VALUES)
    with pytest.raises(zgrid.errors.ReadOnlyError):
        zgrid.open_array(tmp_path / "a")[0] = 1
    assert set(tmp_path.rglob("*")) == files


def test_virtual_chunks_need_a_prefix(tmp_path):
    (tmp_path / "f").write_bytes(b"\1\2")
    with repository(tmp_path / "ice").transaction("main", message="A") as store:
        zarr.create_array(store, name="a", shape=(2,), dtype="u1", compressors=None)
        store.set_virtual_ref(
            "a/c/0", (tmp_path / "f").as_uri(), offset=0, length=2, validate_container=False
        )
    with pytest.raises(zgrid.errors.ZgridError, match="allow_prefix"):
        zgrid.open_array(tmp_path / "ice/a")[:]
    assert zgrid.open_array(tmp_path / "ice/a", allow_prefix=tmp_path)[:].tolist() == [1, 2]
    zgrid.rechunk(tmp_path / "ice/a", tmp_path / "ice/b", allow_prefix=tmp_path)
    assert zgrid.open_array(tmp_path / "ice/b")[:].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("target", "change", "clashes"),
    [
        ("g/new", lambda root: root.__delitem__("g"), True),
        ("g", lambda root: root.create_array("g/other", data=VALUES), True),
        ("g", lambda root: root["g/old"].__setitem__(0, 7), True),
        ("g/new", lambda root: root.create_array("g/other", data=VALUES), False),
    ],
)
def test_a_second_writer_leaves_no_node_without_its_group(tmp_path, target, change, clashes):
    theirs = repository(tmp_path)
    with theirs.transaction("main", message="first") as store:
        zarr.group(store).create_array("g/old", data=VALUES)

    class Racing:
        shape, dtype = VALUES.shape, VALUES.dtype

        def __getitem__(self, box):
            if next(theirs.ancestry(branch="main")).message == "first":
                with theirs.transaction("main", message="second") as store:
                    change(zarr.open_group(store))
            return VALUES[box]

    with pytest.raises(zgrid.ConflictError) if clashes else nullcontext():
        zgrid.rechunk(Racing(), tmp_path / target, overwrite=True)
    assert (next(theirs.ancestry(branch="main")).message == "second") == clashes


def test_a_finished_job_can_be_resumed_and_a_copy_is_not_updated_into_itself(tmp_path):
    ice = tmp_path / "ice"
    maps = zgrid.create_array(tmp_path / "maps", data=VALUES, chunks=(1, 300))
    runs = [zgrid.rechunk(maps, ice, to="icechunk", target_path="a", resume=True) for _ in range(2)]
    assert runs[0].snapshot_id is not None and runs[1].snapshot_id is None
    maps[0, 0] = -1
    with pytest.raises(zgrid.AlreadyExistsError, match="not by this job"):
        zgrid.rechunk(maps, ice / "a", resume=True)

    zgrid.rechunk(ice, ice / "series", (4, 10), update=True)
    with pytest.raises(zgrid.InvalidError, match="into itself"):
        zgrid.rechunk(ice, ice / "series", (4, 10), update=True)
    zgrid.rechunk(ice, ice / "series", (4, 10), update=True, drop_vars="series/*")


def test_an_update_names_the_arrays_that_it_no_longer_makes(tmp_path):
    with repository(tmp_path / "ice").transaction("main", message="two") as store:
        for name in "uv":
            zarr.group(store).create_array(name, data=VALUES)
    zgrid.rechunk(tmp_path / "ice", tmp_path / "copy", (4, 10), update=True)
    with pytest.warns(UserWarning, match="no longer updates .*copy/v"):
        zgrid.rechunk(tmp_path / "ice", tmp_path / "copy", (4, 10), update=True, vars="u")
