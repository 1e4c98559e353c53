"""Repositories that Icechunk wrote read the same in place, and import with every snapshot."""

import json
import os
import subprocess
from datetime import UTC, datetime

import icechunk
import numpy as np
import pytest
import xarray as xr
import zarr
from command import command
from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import LocalStore
from test_files_field import field  # noqa: F401
from virtualizarr import open_virtual_dataset
from virtualizarr.parsers import HDFParser


def zgrid(*arguments, succeeds=True):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, check=False)
    assert (done.returncode == 0) == succeeds, done.stderr
    return done.stdout if succeeds else done.stderr


def create(folder, version, **options):
    storage = icechunk.local_filesystem_storage(str(folder))
    return icechunk.Repository.create(storage, spec_version=version, **options)


def write_history(repo, version):
    """Makes arrays with inline, native and sharded chunks, and changes them in every way there is."""

    def commit(message, change, branch="main"):
        session = repo.writable_session(branch)
        change(zarr.open_group(session.store), session)
        return session.commit(message, metadata={"step": message})

    def make(root, _):
        options = {"dtype": "i4", "fill_value": -1, "compressors": None}
        root.create_array("t", shape=(6, 200), chunks=(1, 200), **options)[:] = np.arange(1200).reshape(
            6, 200
        )
        root.create_array("g/small", shape=(7,), chunks=(3,), **options)[:] = np.arange(7)
        root.create_array("g/shards", shape=(40, 40), chunks=(5, 5), shards=(20, 20), dtype="f8")[:30] = 1.5
        root.create_array("scalar", shape=(), dtype="u1")[...] = 3

    def edit(root, _):
        root["t"][2] = -1
        root["g/shards"][0, 0] = 9
        root["g/small"].resize((5,))
        root.attrs["title"] = "é"

    def replace(root, _):
        del root["scalar"]
        root.create_array("t", shape=(2,), dtype="f4", overwrite=True)[:] = 0.5

    def move(root, session):
        session.shift_array("/t", (-1, 0))
        root["t"][5] = 77

    first = commit("make", make)
    repo.create_tag("v1", first)
    repo.create_tag("dropped", first)
    repo.delete_tag("dropped")
    repo.create_branch("dev", commit("edit", edit))
    commit("grow", lambda root, _: root["g/small"].resize((9,)))
    repo.create_tag("dev", commit("replace", replace, branch="dev"))
    commit("shift", move)
    if version == 2:
        session = repo.rearrange_session("main")
        session.move("/g", "/h")
        session.commit("move")


def contents(store):
    root = zarr.open_group(store, mode="r")
    members = dict(root.members(max_depth=None)) | {"": root}
    values = {path: node[...].tolist() for path, node in members.items() if isinstance(node, zarr.Array)}
    return values, {path: dict(node.attrs) for path, node in members.items()}


@pytest.mark.parametrize("version", [1, 2])
def test_every_snapshot_has_the_same_values(tmp_path, version):
    theirs, ours = create(tmp_path / "ice", version), tmp_path / "ours"
    write_history(theirs, version)
    files = {path: path.read_bytes() for path in (tmp_path / "ice").rglob("*") if path.is_file()}
    for line in [("gc",), ("tag",), ("init",)]:
        assert "is an Icechunk repository; copy it" in zgrid("repo", *line, tmp_path / "ice", succeeds=False)
    assert "Branches: dev, main\nTags: dev.tag, v1" in zgrid("repo", "import", tmp_path / "ice", ours)
    assert files == {path: path.read_bytes() for path in (tmp_path / "ice").rglob("*") if path.is_file()}

    for branch in ["main", "dev"]:
        history = json.loads(zgrid("repo", "log", ours, "--ref", branch, "--json"))[:-1]
        for info, entry in zip(theirs.ancestry(branch=branch), history, strict=True):
            assert entry["metadata"] == {**info.metadata, "icechunk_id": info.id}
            assert (entry["message"], entry["written_at"]) == (
                info.message,
                f"{info.written_at:%Y-%m-%dT%H:%M:%SZ}",
            )
            if info.parent_id is not None:
                copy = tmp_path / f"{branch}-{info.id}"
                zgrid("repo", "export", ours, copy, "--ref", entry["id"])
                assert contents(copy) == contents(theirs.readonly_session(snapshot_id=info.id).store), (
                    info.message
                )

    for tag, name in [("v1", "v1"), ("dev", "dev.tag")]:
        [entry] = json.loads(zgrid("repo", "log", ours, "--ref", name, "-n", 1, "--json"))
        assert entry["metadata"]["icechunk_id"] == theirs.lookup_tag(tag)

    def size(folder):
        return sum(path.stat().st_size for path in folder.iterdir())

    # Shared chunks are stored once. The margin is for checksums, and for what Icechunk keeps inline.
    assert size(ours / "data") < size(tmp_path / "ice" / "chunks") + 2000
    assert "a history of its own" in zgrid("repo", "import", tmp_path / "ice", ours, succeeds=False)


@pytest.mark.parametrize("version", [1, 2])
def test_virtual_chunks_are_followed_only_where_allowed(tmp_path, version):
    folder = tmp_path / "files"
    folder.mkdir()
    (folder / "a b.bin").write_bytes(bytes(range(20)))
    prefix, config = f"{folder.as_uri()}/", icechunk.RepositoryConfig.default()
    container = icechunk.VirtualChunkContainer(prefix, icechunk.local_filesystem_store(str(folder)))
    config.set_virtual_chunk_container(container)
    session = create(tmp_path / "ice", version, config=config).writable_session("main")
    zarr.create_array(session.store, name="a", shape=(4,), dtype="u1", compressors=None)
    session.store.set_virtual_ref("a/c/0", f"{prefix}a%20b.bin", offset=3, length=4, checksum="an-etag")
    session.commit("virtual")

    line = ("repo", "import", tmp_path / "ice", tmp_path / "ours")
    assert f'--allow-prefix "{folder}/"' in zgrid(*line, succeeds=False)
    assert "--allow-prefix" in zgrid(*line, "--allow-prefix", prefix[:-2], succeeds=False)
    zgrid(*line, "--allow-prefix", prefix)
    assert zgrid("read", tmp_path / "ours" / "a").split() == ["3", "4", "5", "6"]

    os.utime(folder / "a b.bin", (2**32, 2**32))
    assert "may have changed" in zgrid(*line[:3], tmp_path / "late", "--allow-prefix", prefix, succeeds=False)


def test_a_damaged_manifest_is_named(tmp_path):
    write_history(create(tmp_path / "ice", 2), 1)
    manifest = min((tmp_path / "ice" / "manifests").iterdir())
    manifest.write_bytes(manifest.read_bytes()[:60])
    assert manifest.name in zgrid("repo", "import", tmp_path / "ice", tmp_path / "ours", succeeds=False)
    assert len(json.loads(zgrid("repo", "log", tmp_path / "ours", "--json"))) == 1


@pytest.mark.parametrize("version", [1, 2])
def test_every_snapshot_reads_in_place(tmp_path, version):
    ice = tmp_path / "ice"
    theirs = create(ice, version)
    write_history(theirs, version)
    history = list(theirs.ancestry(branch="main"))
    log = json.loads(zgrid("repo", "log", ice, "--json"))
    assert [(entry["id"], entry["message"]) for entry in log] == [(info.id, info.message) for info in history]
    refs = {info.id: info.id for info in history[:-1]} | {
        "dev": theirs.lookup_branch("dev"),
        "dev.tag": theirs.lookup_tag("dev"),
        "v1": theirs.lookup_tag("v1"),
        "main~1": history[1].id,
    }
    for ref, snapshot in refs.items():
        zgrid("rechunk", ice, tmp_path / ref, "--ref", ref)
        assert contents(tmp_path / ref) == contents(theirs.readonly_session(snapshot_id=snapshot).store), ref

    first = contents(tmp_path / "v1")
    zgrid("verify", ice, tmp_path / "v1", "--ref", "v1")
    zgrid("repo", "export", ice, tmp_path / "exported", "--ref", "v1")
    zgrid("repo", "import", ice, tmp_path / "one", "--ref", "v1")
    zgrid("verify", tmp_path / "one", tmp_path / "v1")
    assert contents(tmp_path / "exported") == first
    assert zgrid("read", ice / "g" / "small", "--ref", "v1").split() == list("0123456")
    assert "shards" in zgrid("info", ice, "--ref", "v1")
    assert 'no branch, tag or snapshot "dropped"' in zgrid("info", ice, "--ref", "dropped", succeeds=False)


def split_series(folder, version=2):
    """Forty rows of 800 bytes, in a manifest for each ten, beside another array."""
    sizes = {icechunk.ManifestSplitCondition.AnyArray(): {icechunk.ManifestSplitDimCondition.Axis(0): 10}}
    manifest = icechunk.ManifestConfig(splitting=icechunk.ManifestSplittingConfig.from_dict(sizes))
    repo = create(folder, version, config=icechunk.RepositoryConfig(manifest=manifest))
    with repo.transaction("main", message="rows") as store:
        root = zarr.group(store)
        root.create_array(
            "a", data=np.arange(8000, dtype="i4").reshape(40, 200), chunks=(1, 200), compressors=None
        )
        root.create_array("b", data=np.arange(5))
    return repo


def test_only_the_manifests_of_the_job_are_loaded(tmp_path):
    ice = tmp_path / "ice"
    repo = split_series(ice)
    old = list((ice / "manifests").iterdir())
    with repo.transaction("main", message="the last ten") as store:
        zarr.open_array(store, path="a")[30:] = 7
    for manifest in old:
        manifest.unlink()
    zgrid("info", ice)
    assert zgrid("read", ice / "a", "--select", "35,0").split() == ["7"]
    zgrid("rechunk", ice / "a", tmp_path / "end", "--select", "30:")
    assert (zarr.open_array(tmp_path / "end")[:] == 7).all()
    assert "it is missing" in zgrid("rechunk", ice / "a", tmp_path / "all", succeeds=False)


def test_a_lost_or_short_chunk_is_an_error(tmp_path):
    split_series(tmp_path / "ice")
    chunk = min((tmp_path / "ice" / "chunks").iterdir())
    chunk.write_bytes(chunk.read_bytes()[:-1])
    assert f"{chunk.name}: it is cut short" in zgrid("read", tmp_path / "ice" / "a", succeeds=False)
    chunk.unlink()
    assert f"{chunk.name}: it is missing" in zgrid(
        "rechunk", tmp_path / "ice", tmp_path / "b", succeeds=False
    )


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("to", [(), ("--to", "icechunk")])
def test_an_update_follows_the_snapshots(tmp_path, version, to):
    repo, copy = split_series(tmp_path / "ice", version), tmp_path / "copy"

    def update(change):
        if change:
            with repo.transaction("main", message="change") as store:
                change(zarr.open_group(store))
        report = json.loads(
            zgrid("rechunk", tmp_path / "ice", copy, "--shards", "keep", "--update", "--json", *to)
        )
        copied = icechunk.Repository.open(icechunk.local_filesystem_storage(str(copy))) if to else None
        found = contents(copied.readonly_session("main").store if copied else copy)
        assert found == contents(repo.readonly_session("main").store)
        return report["target_writes"]

    assert update(None) == 41
    assert update(None) == 0
    assert update(lambda root: root["a"].__setitem__(slice(8, 12), 5)) == 4
    assert update(lambda root: root["a"].append(np.ones((2, 200), "i4"))) == 2
    update(lambda root: root["a"].__setitem__(3, 0))
    update(lambda root: root["a"].resize((15, 200)))
    update(lambda root: root["a"].resize((25, 200)))
    update(lambda root: root["a"].attrs.update(units="K"))
    update(lambda root: root.create_array("a", data=np.ones((3, 3)), overwrite=True))
    update(lambda root: root.__delitem__("b"))


def local_container(folder, name=None):
    config = icechunk.RepositoryConfig.default()
    store = icechunk.local_filesystem_store(str(folder))
    config.set_virtual_chunk_container(
        icechunk.VirtualChunkContainer(f"{folder.as_uri()}/", store, name=name)
    )
    return config


@pytest.mark.parametrize(("version", "start"), [(1, "file"), (2, "file"), (2, "vcc")])
@pytest.mark.parametrize("check", ["time", "etag"])
def test_virtual_chunks_are_read_in_place_and_checked(tmp_path, version, start, check):
    folder, ice = tmp_path / "files", tmp_path / "ice"
    folder.mkdir()
    file = folder / "f.bin"
    file.write_bytes(bytes(range(20)))
    os.utime(file, (1e9, 1e9))
    etag = f"{file.stat().st_ino:x}-{10**15:x}-{20:x}"
    checksum = etag if check == "etag" else datetime.fromtimestamp(1e9, UTC)
    url = "vcc://box/f.bin" if start == "vcc" else f"{file.as_uri()}?versionId=3"
    repo = create(ice, version, config=local_container(folder, "box" if start == "vcc" else None))
    with repo.transaction("main", message="virtual") as store:
        zarr.create_array(store, name="a", shape=(4,), dtype="u1", compressors=None)
        store.set_virtual_ref("a/c/0", url, offset=3, length=4, checksum=checksum)

    assert f'--allow-prefix "{folder}/"' in zgrid("read", ice / "a", succeeds=False)
    assert "--allow-prefix" in zgrid("read", ice / "a", "--allow-prefix", "vcc://box/", succeeds=False)
    assert zgrid("read", ice / "a", "--allow-prefix", folder).split() == ["3", "4", "5", "6"]
    zgrid("repo", "import", ice, tmp_path / "ours", "--allow-prefix", folder)
    # A commit keeps the containers.
    zgrid("rechunk", ice / "a", ice / "b", "--allow-prefix", folder)
    reopened = icechunk.Repository.open(
        icechunk.local_filesystem_storage(str(ice)),
        authorize_virtual_chunk_access={f"{folder.as_uri()}/": None},
    )
    # Icechunk itself matches no ETag on a disk.
    for path in "ab" if check == "time" else "b":
        assert zarr.open_array(reopened.readonly_session("main").store, path=path)[:].tolist() == [3, 4, 5, 6]

    os.utime(file, (1e9 + 5, 1e9 + 5))
    assert "may have changed" in zgrid("read", ice / "a", "--allow-prefix", folder, succeeds=False)


@pytest.mark.parametrize("name", ["air.nc", "PLANET_SCOPE_3D.nc", "20171025_2056.Cloud_Top_Height.nc"])
def test_virtualizarr_over_a_real_file_needs_no_import(field, tmp_path, name):  # noqa: F811
    registry = ObjectStoreRegistry({"file://": LocalStore()})
    allowed = {f"{field.as_uri()}/": None}
    repo = create(tmp_path / "ice", 2, config=local_container(field), authorize_virtual_chunk_access=allowed)
    with repo.transaction("main", message="references") as store:
        open_virtual_dataset((field / "netcdf4" / name).as_uri(), registry, HDFParser()).vz.to_icechunk(store)
    job = ["rechunk", tmp_path / "ice", tmp_path / "copy", "--chunks", "auto"]
    assert "--allow-prefix" in zgrid(*job, succeeds=False)
    zgrid(*job, "--overwrite", "--allow-prefix", field)
    expected = xr.open_zarr(repo.readonly_session("main").store, consolidated=False, chunks=None)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "copy", chunks=None), expected)
