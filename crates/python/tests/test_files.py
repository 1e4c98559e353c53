"""netCDF files as the source of `rechunk` and `plan`."""

import shutil
from pathlib import Path

import pytest
import xarray as xr
import zarr
import zgrid
from zgrid.errors import InvalidError

DAILY = sorted((Path(__file__).parents[3] / "data/daily").glob("*.nc"))
GLOB = DAILY[0].parent / "*.nc"


@pytest.fixture(scope="module")
def week():
    return xr.concat(
        map(xr.load_dataset, DAILY), "time", data_vars="minimal", coords="minimal", compat="equals"
    )


@pytest.mark.parametrize("source", [DAILY[::-1], GLOB, str(GLOB)], ids=["list", "path", "text"])
def test_files_are_joined(source, week, tmp_path):
    report = zgrid.rechunk(source, tmp_path / "week.zarr", {"time": -1, "lat": 6})
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "week.zarr"), week)
    assert zgrid.plan(source, chunks={"time": -1, "lat": 6}).total_bytes == report.plan.total_bytes


def test_variables_are_chosen_from_any_source(week, repo, tmp_path):
    zgrid.rechunk(DAILY, repo, drop_vars="land")
    zgrid.rechunk(repo, tmp_path / "t2m.zarr", vars=["t2*", "sst"], drop_vars=["sst"])
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "t2m.zarr"), week[["t2m"]])
    zgrid.rechunk(DAILY[0], tmp_path / "day.zarr", source_path="t2m")
    assert (zarr.open_array(tmp_path / "day.zarr")[:] == week.t2m[:4]).all()


def test_refusals_name_the_keywords(tmp_path):
    with pytest.raises(InvalidError, match='overlap="first"'):
        zgrid.plan([*DAILY, DAILY[2]])
    assert (
        zgrid.plan([*DAILY, DAILY[2]], overlap="last", concat="time").total_bytes
        == zgrid.plan(DAILY).total_bytes
    )
    with pytest.raises(InvalidError, match="empty"):
        zgrid.plan([])
    with pytest.raises(InvalidError, match="can't be the target"):
        zgrid.rechunk(DAILY[:2], shutil.copy(DAILY[2], tmp_path), overwrite=True)


def test_on_a_cluster(client, week, tmp_path):
    zgrid.rechunk(DAILY, tmp_path / "week.zarr", {"time": -1, "lat": 6}, vars="sst", client=client, parts=3)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "week.zarr"), week[["sst"]])
