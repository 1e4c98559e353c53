"""`append=`, into folders, buckets, repositories and sessions."""

import numpy as np
import pytest
import xarray as xr
import zgrid

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

WHOLE = xr.Dataset(
    {"rain": (("time", "x"), np.arange(120.0).reshape(20, 6))},
    {"time": xr.date_range("2021-01-01", periods=20, freq="D")},
)


@pytest.fixture
def piece(tmp_path):
    def save(start, stop, data=WHOLE):
        path = tmp_path / f"piece{len(list(tmp_path.iterdir()))}.zarr"
        data.isel(time=slice(start, stop)).to_zarr(path)
        return path

    return save


def test_a_folder_grows_as_planned(piece, tmp_path):
    target = tmp_path / "target.zarr"
    zgrid.rechunk(piece(0, 3), target, {"time": 8}, append="time")
    plan = zgrid.plan(piece(2, 20), target, append="time")
    assert plan.appended == {"dimension": "time", "stored": 3, "added": 17, "repeated": 1}
    assert zgrid.rechunk(piece(2, 20), target, append="time").plan.appended == plan.appended
    xr.testing.assert_identical(xr.open_zarr(target, chunks=None), WHOLE)
    assert zgrid.plan(target).appended is None


@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {"shards": {"time": 8}}])
def test_a_bucket_grows(piece, tmp_path, s3, layout):
    bucket, options = s3
    for steps in [(0, 3), (3, 5), (3, 5), (4, 20)]:
        zgrid.rechunk(piece(*steps), bucket, {"time": 2}, append="time", storage_options=options, **layout)
    zgrid.rechunk(bucket, tmp_path / "back.zarr", storage_options=options)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "back.zarr", chunks=None), WHOLE)


def test_of_two_sessions_the_second_is_a_conflict(piece, tmp_path):
    repo = zgrid.Repository.create(tmp_path / "archive.repo")
    assert zgrid.rechunk(piece(0, 4), repo, {"time": 4}, append="time").snapshot_id
    first, second = repo.writable_session("main"), repo.writable_session("main")
    zgrid.rechunk(piece(4, 20), first, append="time")
    zgrid.rechunk(piece(4, 8, WHOLE + 1), second, append="time")
    first.commit("Sixteen days")
    with pytest.raises(zgrid.ZgridError):
        second.commit("Four days", rebase_with=zgrid.ConflictDetector())
    assert zgrid.rechunk(piece(4, 20), repo, append="time").snapshot_id is None
    xr.testing.assert_identical(xr.open_zarr(repo.readonly_session("main").store, chunks=None), WHOLE)


def test_a_failed_append_leaves_a_session_as_it_was(piece, tmp_path):
    repo = zgrid.Repository.create(tmp_path / "archive.repo")
    zgrid.rechunk(piece(0, 4), repo, append="time")
    session = repo.writable_session("main")
    with pytest.raises(zgrid.InvalidError, match="other values"):
        zgrid.rechunk(piece(2, 8, WHOLE + 1), session, append="time")
    assert not session.has_uncommitted_changes


@pytest.mark.parametrize("other", [{"overwrite": True}, {"update": True}, {"client": object()}])
def test_options_that_an_append_can_t_take(piece, tmp_path, other):
    with pytest.raises(zgrid.InvalidError, match="append="):
        zgrid.rechunk(piece(0, 3), tmp_path / "target.zarr", {"time": 8}, append="time", **other)
