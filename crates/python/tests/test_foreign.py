"""zarr-python's stores as source and target."""

import warnings

import icechunk
import numpy as np
import pytest
import xarray as xr
import zarr
import zgrid
from zarr.core.sync import SyncError, sync
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore, ZipStore

VALUES = np.arange(24 * 10 * 12, dtype="i4").reshape(24, 10, 12)
VALUES[4:8] = 0


def ice(tmp_path, name):
    return icechunk.Repository.create(icechunk.local_filesystem_storage(str(tmp_path / name)))


STORES = {
    "memory": lambda tmp_path, name: MemoryStore(),
    "wrapped": lambda tmp_path, name: WrapperStore(LocalStore(tmp_path / name)),
    "fsspec-memory": lambda tmp_path, name: FsspecStore.from_url(f"memory://{tmp_path.name}/{name}"),
    "fsspec-file": lambda tmp_path, name: FsspecStore.from_url(
        f"file://{tmp_path / name}", {"auto_mkdir": True}
    ),
    "icechunk": lambda tmp_path, name: ice(tmp_path, name).writable_session("main").store,
}


def fill(store, **options):
    group = zarr.create_group(store, attributes={"title": "T"})
    names = ["time", "y", "x"]
    group.create_array("a", data=VALUES, chunks=(1, 10, 12), dimension_names=names, **options)
    group.create_array("ab/c", data=VALUES[0], chunks=(5, 6), dimension_names=names[1:])
    return store


class Failing(WrapperStore):
    failure = OSError("mine")

    async def get(self, key, prototype, byte_range=None):
        if key == "a/c/20/0/0":
            raise self.failure
        return await self._store.get(key, prototype, byte_range)


@pytest.mark.parametrize("shards", [None, (4, 10, 12)])
@pytest.mark.parametrize("kind", STORES)
def test_a_group_goes_from_store_to_store(tmp_path, kind, shards):
    source, target = fill(STORES[kind](tmp_path, "source"), shards=shards), STORES[kind](tmp_path, "target")
    zgrid.rechunk(source, target, {"time": 2, "y": 2})
    with pytest.raises(zgrid.AlreadyExistsError):
        zgrid.rechunk(source, target, {"time": -1})
    zgrid.rechunk(source, target, {"time": -1, "y": 5}, shards=shards and {"y": 10}, overwrite=True)
    copy = zarr.open_group(target, mode="r")
    assert (copy["a"].chunks, dict(copy.attrs), sorted(copy)) == ((24, 5, 12), {"title": "T"}, ["a", "ab"])
    np.testing.assert_array_equal(copy["a"][:], VALUES)
    np.testing.assert_array_equal(copy["ab/c"][:], VALUES[0])
    np.testing.assert_array_equal(zgrid.open_array(copy["a"])[3:9, 1], VALUES[3:9, 1])


@pytest.mark.parametrize("kind", STORES)
def test_a_store_is_never_its_own_target(tmp_path, kind):
    store = fill(STORES[kind](tmp_path, "source"))
    with pytest.raises(zgrid.InvalidError, match="place of its own"):
        zgrid.rechunk(zarr.open_array(store, path="a", mode="r"), store, target_path="a", overwrite=True)
    zgrid.rechunk(store, store, (24, 2, 2), source_path="a", target_path="new/b")
    np.testing.assert_array_equal(zarr.open_array(store, path="a")[:], VALUES)
    np.testing.assert_array_equal(zarr.open_array(store, path="new/b")[:], VALUES)


@pytest.mark.parametrize("kind", STORES)
def test_a_failure_comes_back_as_itself_and_leaves_nothing_that_opens(tmp_path, kind):
    target = STORES[kind](tmp_path, "target")
    with pytest.raises(OSError, match="mine") as caught:
        zgrid.rechunk(Failing(fill(MemoryStore())), target, {"time": 2})
    assert caught.value is Failing.failure
    with pytest.raises(FileNotFoundError):
        zarr.open(target, mode="r")


def test_an_icechunk_array_is_replaced_from_its_snapshot(tmp_path, repo):
    theirs = ice(tmp_path, "ice")
    session = theirs.writable_session("main")
    fill(session.store)
    session.commit("Maps")
    session = theirs.writable_session("main")
    paths = {"source_path": "a", "target_path": "a"}
    zgrid.rechunk(theirs.readonly_session("main"), session, (24, 2, 2), overwrite=True, **paths)
    session.commit("Series")
    zgrid.rechunk(theirs.readonly_session("main"), repo)
    session = theirs.writable_session("main")
    zgrid.rechunk(repo, session, (3, 10, 12), source_path="a", target_path="back")
    for array in (zarr.open_array(session.store, path=path) for path in ("a", "back")):
        np.testing.assert_array_equal(array[:], VALUES)
    assert zarr.open_array(session.store, path="a").chunks == (24, 2, 2)


def test_two_stores_are_not_mixed_by_resume(tmp_path):
    with pytest.raises(OSError, match="mine"):
        zgrid.rechunk(Failing(fill(MemoryStore())), tmp_path / "a", {"time": 2})
    with pytest.raises(zgrid.AlreadyExistsError, match="source_version"):
        zgrid.rechunk(fill(MemoryStore()), tmp_path / "a", {"time": 2}, resume=True)


def test_a_zip_is_only_a_source(tmp_path):
    with ZipStore(tmp_path / "a.zip", mode="w") as store:
        zarr.create_array(store, data=VALUES)
        with pytest.raises(zgrid.UnsupportedError, match="write to a folder"):
            zgrid.rechunk(VALUES, store, target_path="b")
    zgrid.rechunk(ZipStore(tmp_path / "a.zip", mode="r"), tmp_path / "a", (5, 5, 5))
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "a")[:], VALUES)


def test_a_call_on_the_event_loop_fails_rather_than_hangs():
    source = fill(MemoryStore())

    async def call():
        zgrid.rechunk(source, MemoryStore())

    with pytest.raises(SyncError):
        sync(call(), timeout=60)


@pytest.mark.parametrize("chunks", [None, {}])
@pytest.mark.parametrize("kind", STORES)
def test_a_lazy_dataset_never_replaces_what_it_reads(tmp_path, kind, chunks):
    store = STORES[kind](tmp_path, "source")
    xr.Dataset({"a": (("time", "y", "x"), VALUES)}).to_zarr(store, consolidated=False)
    lazy = xr.open_zarr(store, consolidated=False, chunks=chunks)
    for source in (lazy, lazy.a[1:], lazy.chunk(time=5) + 1):
        with pytest.raises(zgrid.InvalidError, match="reads lazily from the target"):
            zgrid.rechunk(source, store, {"x": 2}, overwrite=True)
    zgrid.rechunk(lazy, store, {"x": 2}, target_path="beside", overwrite=True)
    with warnings.catch_warnings(action="ignore"):
        zgrid.rechunk(lazy.load(), store, {"x": 2}, overwrite=True)
    np.testing.assert_array_equal(zarr.open_array(store, path="a")[:], VALUES)


def test_a_listed_chunk_that_the_store_does_not_give_is_an_error(tmp_path):
    class Withholding(WrapperStore):
        async def get(self, key, prototype, byte_range=None):
            return None if key == "a/c/20/0/0" else await self._store.get(key, prototype, byte_range)

    with pytest.raises(zgrid.StorageError, match="a/c/20/0/0"):
        zgrid.rechunk(Withholding(fill(MemoryStore())), tmp_path / "copy", {"time": -1})
