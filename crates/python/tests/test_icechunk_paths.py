"""Icechunk repositories by their paths, read back by Icechunk itself."""

import pickle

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
