"""The keywords that shape a dataset, alone, on a cluster and in an update."""

from datetime import datetime

import numpy as np
import pytest
import xarray as xr
import zarr
import zgrid
from zgrid.errors import InvalidError

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
MAPS = xr.Dataset(
    {
        "u": (("time", "level", "lat"), np.arange(48 * 3 * 6.0).reshape(48, 3, 6)),
        "t2m": (("time", "lat"), np.arange(48 * 6.0).reshape(48, 6)),
    },
    {
        "time": xr.date_range("2020-01-01", periods=48, freq="h"),
        "level": [1000, 850, 500],
        "lat": range(5, -1, -1),
    },
)


def opened(store):
    return xr.open_zarr(store, chunks=None, consolidated=False)


@pytest.fixture
def maps(tmp_path):
    MAPS.to_zarr(tmp_path / "maps", encoding={"u": {"chunks": (6, 1, 6)}})
    return tmp_path / "maps"


@pytest.mark.parametrize(
    "sel",
    [
        {"time": "2020-01-02", "level": [500, 1000], "lat": slice(3, None)},
        {"time": slice(datetime(2020, 1, 1, 5), np.datetime64("2020-01-02"))},
        {"time": MAPS.time[[7, 3]], "lat": np.array([1, 4])},
        {"time": list(MAPS.indexes["time"][:2])},
    ],
)
def test_sel_is_xarray_s(maps, tmp_path, sel):
    zgrid.rechunk(maps, tmp_path / "copy", sel=sel)
    xr.testing.assert_identical(opened(tmp_path / "copy"), MAPS.sel(sel))


def test_every_keyword_reaches_a_cluster(maps, tmp_path, client):
    zgrid.rechunk(
        maps,
        tmp_path / "copy",
        {"lat": 2, "t2m": {"time": 5}, "level": None},
        codec={"u": "gzip:1"},
        sel={"level": [500, 1000]},
        transpose=(..., "time"),
        unpack=True,
        astype={"u": np.float32},
        keepbits=12,
        coords="whole",
        client=client,
    )
    expected = MAPS.sel(level=[500, 1000]).transpose(..., "time")
    xr.testing.assert_identical(opened(tmp_path / "copy"), expected)
    group = zarr.open_group(tmp_path / "copy")
    assert (group["t2m"].chunks, group["lat"].chunks, group["u"].dtype) == ((2, 5), (6,), "f4")
    assert isinstance(group["u"].compressors[0], zarr.codecs.GzipCodec)


def test_the_chunk_sizes_of_xarray_make_a_regular_grid(maps, tmp_path):
    zgrid.rechunk(maps, tmp_path / "copy", dict(MAPS.chunk(time=20).chunksizes))
    assert zarr.open_group(tmp_path / "copy")["u"].chunks == (20, 3, 6)


def test_a_plan_has_the_keywords_too(maps):
    plan = zgrid.plan(maps, chunk_size="1MiB", sel="time=2020-01-01", astype="f4")
    assert plan.access["series"]["after"] == {"chunks": 1, "bytes": 24 * 3 * 6 * 4}


@pytest.mark.parametrize("select", [{"time": slice("2020-01-01", None)}, "time=2020-01-01:2020-01-02"])
def test_a_date_in_select_points_to_sel(maps, select):
    with pytest.raises(InvalidError, match="use `sel`"):
        zgrid.plan(maps, select=select)


def test_an_update_follows_the_steps_or_says_why_not(maps, repo, tmp_path):
    def edit(value):
        with repo.transaction(message="An edit") as store:
            zarr.open_array(store, path="u")[13, 1, 2] = expected["u"][13, 1, 2] = value

    def update(**more):
        job = {"transpose": "lat", "astype": "f4", "sel": {"lat": slice(4, 1)}} | more
        report = zgrid.rechunk(repo, tmp_path / "copy", {"time": 6, "level": 1, "lat": 1}, update=True, **job)
        xr.testing.assert_identical(opened(tmp_path / "copy"), expected.sel(job["sel"]).transpose("lat", ...))
        return report

    expected = MAPS.copy(deep=True)
    zgrid.rechunk(maps, repo)
    update()
    edit(-1)
    assert update().target_writes == 4
    with pytest.warns(UserWarning, match="made with another"):
        update(keepbits=20)
    with pytest.warns(UserWarning, match="made with another"):
        update(sel={"lat": [3, 5]})
    assert update(sel={"lat": [3, 5]}).target_writes == 0
    edit(-2)
    with pytest.warns(UserWarning, match="a list of labels"):
        update(sel={"lat": [3, 5]})
