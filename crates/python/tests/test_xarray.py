import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zgrid
from zgrid.xarray import to_session


def days(first, count):
    """Four steps a day, with values that tell their time."""
    steps = np.arange(first * 4, (first + count) * 4)
    return xr.Dataset(
        {
            "temp": (("time", "x"), steps[:, None] + np.arange(3) / 4, {"units": "K"}),
            "wind": (("x", "time"), np.tile(-steps, (3, 1))),
            "land": ("x", [1, 0, 1]),
        },
        {"time": pd.Timestamp("2026-01-01") + pd.to_timedelta(steps * 6, "h"), "x": ["a", "b", "c"]},
    )


def read(session, **arguments):
    return xr.open_zarr(session.store, consolidated=False, chunks=None, **arguments).load()


ENCODING = {"temp": {"chunks": (4, 3)}, "wind": {"chunks": (3, 2), "shards": (3, 4)}}
pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")


def test_written_appended_and_rolled_for_30_days(repo):
    session = repo.writable_session("main")
    days(0, 5).to_zarr(session.store, encoding=ENCODING, consolidated=False)
    expected = {session.commit("Five days"): days(0, 5)}
    days(5, 2).to_zarr(session.store, append_dim="time", consolidated=False)
    expected[session.commit("A week")] = days(0, 7)
    for day in range(7, 37):
        session = repo.writable_session("main")
        if day % 2:
            to_session(days(day, 1), session, roll_dim="time")
        else:
            room = session.roll("time", -4)
            today = days(day, 1).drop_vars(["x", "land"]).drop_indexes("time")
            today.to_zarr(session.store, region={"time": room}, consolidated=False)
        expected[session.commit(f"Day {day}")] = days(day - 6, 7)
    for snapshot, dataset in expected.items():
        xr.testing.assert_identical(read(repo.readonly_session(snapshot_id=snapshot)), dataset)


@pytest.mark.parametrize("scheduler", ["threads", "client"])
def test_dask_backed_datasets_are_one_call(scheduler, repo, request):
    scheduler = request.getfixturevalue("client") if scheduler == "client" else scheduler
    session, options = repo.writable_session("main"), {"chunkmanager_store_kwargs": {"scheduler": scheduler}}
    to_session(days(0, 5).chunk(time=4), session, group="g", encoding=ENCODING, split_every=3, **options)
    to_session(days(5, 2).chunk(time=4), session, group="g", append_dim="time", **options)
    to_session(days(7, 2).chunk(time=4), session, group="g", roll_dim="time", **options)
    to_session(-days(3, 1)["temp"].chunk(), session, group="g", region="auto", **options)
    session.commit("From Dask")
    expected = days(2, 7)
    expected["temp"][4:8] *= -1
    lazy = xr.open_zarr(repo.readonly_session().store, group="g", consolidated=False)
    xr.testing.assert_identical(lazy.compute(scheduler=scheduler), expected)


def test_a_failed_write_changes_nothing(session):
    to_session(days(0, 2), session, encoding=ENCODING)
    session.commit("Two days")
    broken = days(2, 1).chunk()
    broken["temp"].data = broken["temp"].data.map_blocks(lambda block: 1 // 0, meta=np.empty((0, 0)))
    with pytest.raises(ZeroDivisionError):
        to_session(broken, session, roll_dim="time")
    with pytest.raises(zgrid.InvalidError, match="two Dask chunks"):
        to_session(days(2, 1).chunk(time=1), session, append_dim="time", safe_chunks=False)
    assert not session.has_uncommitted_changes


def test_a_roll_refuses_what_would_give_wrong_values(session):
    to_session(days(0, 3), session, encoding=ENCODING)
    session.commit("Three days")
    today = days(3, 1)
    late = today.assign_coords(time=today.time + np.timedelta64(30, "m"))
    for wrong, problem in [
        (today.drop_vars("wind"), "'wind' rolls too"),
        (today.drop_vars("time"), "'time' rolls too"),
        (today.isel(x=slice(None, None, -1)), "'x' differs"),
        (today.assign(temp=today.temp.assign_attrs(units="degC")), "is stored in 'K'"),
        (days(2, 1), "doesn't go on"),
        (days(0, 1), "doesn't go on"),
        (late, "finer units"),
    ]:
        with pytest.raises(zgrid.InvalidError, match=problem):
            to_session(wrong, session, roll_dim="time")
    with pytest.raises(zgrid.InvalidError, match="finer units"):
        to_session(late, session, append_dim="time")
    assert not session.has_uncommitted_changes


def test_to_zarr_on_a_cluster_raises(repo, client):
    with pytest.raises(zgrid.ReadOnlyError, match="pickled copy"):
        days(0, 2).chunk(time=4).to_zarr(repo.writable_session("main").store, consolidated=False)


@pytest.mark.parametrize("how", ["roll_dim", "append_dim"])
def test_rolls_and_appends_share_one_check(session, how):
    def on_grid(dataset, height=2.0, north=0.0):
        return dataset.assign_coords(height=height, lat=(("y", "x"), north + np.arange(6.0).reshape(2, 3)))

    packing = {"chunks": (4, 3), "dtype": "i2", "scale_factor": 0.25, "_FillValue": -1}
    # An int32 of these runs out on 2026-01-19.
    seconds = {"units": "seconds since 1958-01-01", "dtype": "i4"}
    to_session(on_grid(days(13, 3)), session, encoding={"temp": packing, "time": seconds})
    session.commit("Three days")
    today = on_grid(days(16, 1))
    for wrong, problem in [
        (today.drop_vars("wind"), "'wind' .* too"),
        (today.assign(more=today.temp), "'more' is not stored"),
        (on_grid(days(16, 1), height=10.0), "'height' differs.*10.0, not 2.0"),
        (on_grid(days(16, 1), north=1.0), r"'lat' differs.*at \[0, 0\]"),
        (on_grid(days(15, 1)), "2026-01-16 would follow 2026-01-16T18:00"),
        (on_grid(days(16, 3)), "2026-01-19T06:00 can't be stored as int32"),
        (today.assign(temp=today.temp + 9000), "'temp' has values that its stored type"),
        (today.assign(temp=today.temp.chunk() + 9000), "'temp' has values that its stored type"),
        (today.assign(temp=today.temp * 0 - 0.25), "'temp' has values that its stored type"),
        (today.assign(wind=today.wind * np.nan), "'wind' has missing values"),
    ]:
        with pytest.raises(zgrid.InvalidError, match=problem):
            to_session(wrong, session, **{how: "time"})
    assert not session.has_uncommitted_changes
    late = on_grid(days(17, 1)).transpose("x", "y", "time")
    with pytest.warns(UserWarning, match="gap .* between 2026-01-16T18:00 and 2026-01-18"):
        to_session(late, session, **{how: "time"})
    xr.testing.assert_equal(read(session).isel(time=slice(-4, None)), on_grid(days(17, 1)))


def test_a_region_refuses_times_that_would_wrap(session):
    seen = xr.Dataset({"seen": ("x", pd.date_range("2026-01-01", periods=2))})
    to_session(seen, session, encoding={"seen": {"units": "seconds since 1958-01-01", "dtype": "i4"}})
    with pytest.raises(zgrid.InvalidError, match="can't hold"):
        to_session(seen + np.timedelta64(30, "D"), session, region={"x": slice(0, 2)})


def test_a_region_needs_no_times_that_xarray_can_decode(session):
    months = "time", [0, 1], {"units": "months since 2026-01-01"}
    to_session(xr.Dataset({"rain": ("time", [1, 2])}, {"time": months}), session)
    to_session(xr.Dataset({"rain": ("time", [7])}), session, region={"time": slice(1, 2)})
    assert read(session, decode_times=False).rain.values.tolist() == [1, 7]
