"""A day that xarray saved by itself rolls into an archive, on the right dates."""

import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from command import command

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def steps(first, count, step="6h"):
    time = pd.date_range("2024-02-27", periods=first + count + 1, freq=step, unit="ns")[first:]
    values = np.arange(2 * first, 2 * (first + count), dtype="f4").reshape(-1, 2)
    bounds = ("time", "side"), np.stack([time[:-1], time[1:]], 1)
    coordinate = "time", time[:-1], {"bounds": "bounds"}
    return xr.Dataset({"t": (("time", "x"), values), "bounds": bounds}, {"time": coordinate})


def roll(folder):
    subprocess.run(command("repo", "import", "old", "repo"), cwd=folder, check=True)
    line = command("repo", "roll", "repo", "--dim", "time", "--from", "new")
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)


DAY = {"units": "hours since 2024-03-01"}


@pytest.mark.parametrize(
    ("old", "new", "formats"),
    [
        ({"units": "hours since 2024-02-27"}, DAY, (3, 3)),
        ({"units": "hours since 1900-01-01", "calendar": "gregorian", "dtype": "i4"}, DAY, (2, 3)),
        ({"units": "days since 1850-1-1 12:00", "calendar": "standard", "dtype": "f8"}, DAY, (3, 2)),
        (
            {"units": "nanoseconds since 1970-01-01"},
            {"units": "days since 2100-03-01", "dtype": "f4"},
            (3, 3),
        ),
        (
            {"units": "milliseconds since 2000-02-29T01:02:03.5"},
            {"units": "minutes since 1800-03-01"},
            (2, 2),
        ),
    ],
)
def test_times_are_converted(tmp_path, old, new, formats):
    for name, data, encoding, version in zip(
        ("old", "new"), (steps(0, 12), steps(12, 4)), (old, new), formats, strict=True
    ):
        data.time.encoding, data.bounds.encoding = dict(encoding), {"dtype": encoding.get("dtype", "i8")}
        data.to_zarr(tmp_path / name, zarr_format=version, encoding={"t": {"chunks": (1, 2)}})
    done = roll(tmp_path)
    assert done.returncode == 0, done.stderr
    subprocess.run(command("repo", "export", "repo", "rolled"), cwd=tmp_path, check=True)
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "rolled"), steps(4, 12))


@pytest.mark.parametrize(
    ("old", "step"),
    [
        # Six hours are no whole day.
        ({"units": "days since 2024-02-27", "dtype": "i8"}, "6h"),
        # A number there is taken for a gap.
        ({"units": "days since 2024-02-27", "dtype": "i8", "_FillValue": 13}, "1D"),
    ],
)
def test_times_that_the_archive_cannot_hold_are_refused(tmp_path, old, step):
    steps(0, 12, "1D").drop_vars("bounds").to_zarr(tmp_path / "old", encoding={"time": old})
    steps(12, 4, step).drop_vars("bounds").to_zarr(tmp_path / "new")
    done = roll(tmp_path)
    assert done.returncode == 1 and "write it with the repository's encoding" in done.stderr


def save(folder, old, new, old_encoding=None, new_encoding=None):
    old.to_zarr(folder / "old", encoding=old_encoding)
    new.to_zarr(folder / "new", encoding=new_encoding)


def rolled(folder):
    subprocess.run(command("repo", "export", "repo", "rolled"), cwd=folder, check=True)
    return xr.open_zarr(folder / "rolled")


def series(count, freq="6h", calendar="standard"):
    time = xr.date_range("2020-02-26", periods=count, freq=freq, calendar=calendar, use_cftime=True)
    lat = ("y", "x"), np.arange(4.0).reshape(2, 2)
    values = np.arange(4 * count, dtype="i1").reshape(-1, 2, 2)
    return xr.Dataset({"t": (("time", "y", "x"), values)}, {"time": time, "lat": lat, "height": 2.0})


@pytest.mark.parametrize("calendar", ["julian", "noleap", "all_leap", "360_day"])
def test_every_calendar_rolls_in_once(tmp_path, calendar):
    data = series(20, calendar=calendar)
    save(tmp_path, data.isel(time=slice(16)), data.isel(time=slice(16, None)), {"time": {"dtype": "u2"}})
    done = roll(tmp_path)
    first, last = (time.strftime("%Y-%m-%dT%H:%M") for time in data.time.values[[16, -1]])
    assert (done.returncode, done.stderr) == (0, "") and f"({first} to {last})" in done.stdout
    xr.testing.assert_identical(rolled(tmp_path), data.isel(time=slice(4, None)))
    again = subprocess.run(done.args, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert again.returncode == 1 and "doesn't go on" in again.stderr


@pytest.mark.parametrize(("freq", "skipped"), [("6h", 1), ("MS", 1), ("MS", 0)])
def test_a_gap_is_a_warning(tmp_path, freq, skipped):
    data = series(13 + skipped, freq)
    save(tmp_path, data.isel(time=slice(12)), data.isel(time=[-1]))
    done = roll(tmp_path)
    assert done.returncode == 0 and ("leaves a gap" in done.stderr) == bool(skipped)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda new: new.assign_coords(height=10.0), "it has 10.0, not 2.0"),
        (lambda new: new.assign_coords(lat=new.lat.where(new.lat < 3, 9)), "9.0 at [1, 1]"),
        (lambda new: new.assign(t=(new.t * 0 - 56).assign_attrs(_Unsigned="true")), "200 can't be stored"),
        (lambda new: new.assign(t=new.t + 0.5), "16.5 can't be stored as int8"),
        (lambda new: new.convert_calendar("noleap"), "noleap calendar"),
    ],
)
def test_data_that_means_something_else_is_refused(tmp_path, change, problem):
    data = series(5)
    save(tmp_path, data.isel(time=slice(4)), change(data.isel(time=[4])))
    done = roll(tmp_path)
    assert done.returncode == 1 and problem in done.stderr


def test_values_in_another_encoding_are_converted(tmp_path):
    data = series(5, calendar="noleap")
    data["t"] = data.t.where(data.t % 3 > 0).astype("f8")
    old = {"t": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    new = {"t": {"dtype": "u1", "add_offset": 10.0, "_FillValue": 255}}
    save(tmp_path, data.isel(time=slice(4)), data.isel(time=[4]), old, new)
    assert roll(tmp_path).returncode == 0
    xr.testing.assert_identical(rolled(tmp_path), data.isel(time=slice(1, None)))


def test_lead_times_of_older_xarray_are_the_same_grid(tmp_path):
    data = series(5).assign_coords(lead=("x", [0, 24], {"units": "hours"}))
    new = data.isel(time=[4]).assign_coords(lead=("x", pd.to_timedelta([0, 1], "D")))
    save(tmp_path, data.isel(time=slice(4)), new)
    done = roll(tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def on_axis(data, values, units):
    return data.assign_coords(x=("x", values, {"units": units}))


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        (steps(8, 4), steps(2, 4), 0, "check that the data is new"),
        (steps(8, 4), steps(8, 4), 0, "check that the data is new"),
        (on_axis(steps(0, 8), [1, 2], "m"), on_axis(steps(8, 1), [1, 2], "km"), 0, 'in "km" and not "m"'),
        (
            on_axis(steps(0, 8), [5e6, 5e6 + 1], "m"),
            on_axis(steps(8, 1), [5e6 + 3, 5e6 + 4], "m"),
            1,
            "put the new data on that grid",
        ),
        (steps(0, 8), steps(8, 1).rename(x="y"), 1, "rename them"),
        (
            steps(0, 8),
            steps(8, 2).assign_coords(time=np.array(["2024-02-29", "NaT"], "M8[ns]")),
            0,
            "a step without a time",
        ),
    ],
)
def test_a_doubtful_roll_is_not_silent(tmp_path, old, new, code, words):
    old.drop_vars("bounds").to_zarr(tmp_path / "old")
    new.drop_vars("bounds").to_zarr(tmp_path / "new")
    done = roll(tmp_path)
    assert done.returncode == code and words in done.stderr, done.stderr


def test_a_forecast_that_moves_on_is_silent_and_an_empty_room_is_not(tmp_path):
    steps(0, 4).drop_vars("bounds").to_zarr(tmp_path / "old")
    steps(1, 4).drop_vars("bounds").to_zarr(tmp_path / "new")
    done = roll(tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    line = command("repo", "roll", "repo", "--dim", "time", "--by", "-1")
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert 'the room in "time" reads as 2024-02-27' in done.stderr and '"t"' not in done.stderr
