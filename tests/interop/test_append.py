"""A store that zgrid has appended to is what xarray gets by concatenating."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from command import MIB, command, measure

pytestmark = pytest.mark.filterwarnings("ignore")


def run(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True, check=False)


def append(source, target, *options):
    done = run("rechunk", source, target, "--append", "time", *options)
    assert done.returncode == 0, done.stderr
    return done


def refusal(source, target, *options):
    before = files(target)
    done = run("rechunk", source, target, "--append", "time", *options)
    assert done.returncode != 0 and "panicked" not in done.stderr
    assert files(target) == before
    return done.stderr


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def weather(steps=40, calendar="standard"):
    rng = np.random.default_rng(steps)
    edges = xr.date_range("2020-02-27", periods=steps + 1, freq="6h", calendar=calendar).values
    t2m = rng.normal(280, 5, (steps, 5, 7)).astype("f4")
    t2m[8:14] = np.nan
    return xr.Dataset(
        {
            "t2m": (("time", "lat", "lon"), t2m, {"units": "K"}),
            "count": (("lon", "time"), rng.integers(0, 9, (7, steps), dtype="i2")),
            "note": ("time", np.array(["é" * (step % 4) for step in range(steps)], object)),
            "time_bnds": (("time", "nv"), np.stack([edges[:-1], edges[1:]], 1)),
            "land": (("lat", "lon"), rng.integers(0, 2, (5, 7), dtype="i1")),
        },
        {"time": ("time", edges[:-1], {"bounds": "time_bnds"}), "lat": np.arange(5.0), "lon": np.arange(7.0)},
    )


def save(data, path, **options):
    """Each piece counts its times from its own first step."""
    data = data.copy()
    data.time.encoding.update(units=f"hours since {data.time.dt.strftime('%Y-%m-%d %H:00').values[0]}")
    (data.to_netcdf if path.suffix == ".nc" else data.to_zarr)(path, **options)
    return path


def assert_holds(target, expected):
    for consolidated in (None, False):
        xr.testing.assert_identical(xr.open_zarr(target, consolidated=consolidated, chunks=None), expected)


@pytest.mark.parametrize(
    ("suffix", "calendar", "options"),
    [
        (".nc", "standard", ["--chunks", "time=16,lat=2"]),
        (".nc", "360_day", ["--chunks", "time=7", "--zarr-format", "2"]),
        (".zarr", "noleap", ["--chunks", "time=3,lon=4", "--shards", "time=12,lon=8"]),
        (".zarr", "standard", ["--codec", "none"]),
    ],
)
def test_pieces_that_overlap_make_the_whole(tmp_path, suffix, calendar, options):
    whole, target = weather(calendar=calendar), tmp_path / "target.zarr"
    for start, stop in [(0, 4), (4, 5), (5, 16), (10, 23), (2, 9), (23, 40)]:
        piece = save(whole.isel(time=slice(start, stop)), tmp_path / f"{start}{suffix}")
        assert append(piece, target, *options).stderr.count("time") == 0
    assert_holds(target, whole)
    before = files(target)
    assert "Appended 0 steps along time, to make 40 (17 already there)" in append(piece, target).stdout
    assert files(target) == before


@pytest.mark.parametrize("version", [2, 3])
def test_xarray_and_zgrid_take_turns_on_a_store_of_xarray_s(tmp_path, version):
    whole, target = weather(), tmp_path / "target.zarr"
    encoding = {
        "t2m": {"chunks": (6, 2, 7), "_FillValue": -999.0},
        "count": {"chunks": (7, 9), "dtype": "i4"},
    }
    save(whole.isel(time=slice(5)), target, zarr_format=version, encoding=encoding)
    append(save(whole.isel(time=slice(5, 20)), tmp_path / "a.zarr", zarr_format=5 - version), target)
    whole.isel(time=slice(20, 22)).to_zarr(target, append_dim="time")
    append(save(whole.isel(time=slice(21, 40)), tmp_path / "b.nc"), target, "--chunks", "time=1")
    assert_holds(target, whole)
    assert zarr.open_array(target / "t2m").chunks == (6, 2, 7)


def test_a_glob_that_gains_files_is_appended_from_with_a_selection(tmp_path):
    whole, target = weather(), tmp_path / "target.zarr"
    for day in range(4):
        save(whole.isel(time=slice(4 * day, 4 * day + 4)), tmp_path / f"{day}.nc")
        append(tmp_path / "*.nc", target, "--vars", "t2m", "--select", "lat=1:4", "--chunks", "time=6")
    assert_holds(target, whole[["t2m", "time_bnds"]].isel(time=slice(16), lat=slice(1, 4)))


@pytest.mark.parametrize("version", [2, 3])
def test_shaped_days_make_what_one_shaped_job_does(tmp_path, version):
    whole, target = weather(16)[["t2m", "time_bnds"]], tmp_path / "target.zarr"
    shaping = ["--unpack", "--astype", "float32", "--keepbits", "9", "--transpose", "lat,lon,time"]
    shaping += ["--sel", "lat=1..3,lon=0+4+5", "--chunks", "time=6", "--chunks", "t2m@time=10,lat=2"]
    shaping += ["--zarr-format", version]
    for day in range(4):
        packing = {"dtype": "i2", "scale_factor": 0.01 * (day + 1), "add_offset": 280.0, "_FillValue": -32767}
        steps = whole.isel(time=slice(4 * day, 4 * day + 4))
        for _ in range(2):
            append(save(steps, tmp_path / f"{day}.nc", encoding={"t2m": packing}), target, *shaping)
    assert run("rechunk", tmp_path / "*.nc", tmp_path / "once.zarr", *shaping).returncode == 0
    assert_holds(target, xr.open_zarr(tmp_path / "once.zarr", chunks=None))
    expected = whole.t2m.sel(lat=slice(1, 3), lon=[0, 4, 5]).transpose("lat", "lon", "time")
    xr.testing.assert_allclose(xr.open_zarr(target, chunks=None).t2m, expected, rtol=2**-9)
    assert zarr.open_array(target / "t2m").chunks[::2] == (2, 10)


def test_a_group_within_a_consolidated_tree_grows_there_too(tmp_path):
    whole, target = weather(), tmp_path / "tree.zarr"
    first = whole.isel(time=slice(5))
    xr.DataTree.from_dict({"a": first, "b": first}).to_zarr(target)
    append(save(whole.isel(time=slice(5, 40)), tmp_path / "rest.nc"), target / "a")
    tree = xr.open_datatree(target, engine="zarr", consolidated=True)
    xr.testing.assert_identical(tree["a"].to_dataset(), whole)
    xr.testing.assert_identical(tree["b"].to_dataset(), first)


def test_what_does_not_fit_is_refused(tmp_path):
    whole, target = weather(), tmp_path / "target.zarr"
    packing = {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}
    whole["t2m"] = whole.t2m.round()
    append(save(whole.isel(time=slice(4, 8)), tmp_path / "first.nc", encoding={"t2m": packing}), target)
    new = whole.isel(time=slice(14, 16))
    late = new.assign_coords(time=new.time + pd.Timedelta("1min"))
    for nth, (misfit, expected) in enumerate(
        [
            (new.assign_coords(lat=new.lat + 1), "lat"),
            (new.assign(land=1 - new.land), "land"),
            (new.assign(t2m=new.t2m.assign_attrs(units="degC")), "units"),
            (new.transpose("lon", ...), "transpose"),
            (new.isel(lat=slice(4)), "shape"),
            (whole.isel(time=slice(2)), "doesn't go on from"),
            (late, "can't be stored"),
        ]
    ):
        misfit.to_netcdf(tmp_path / f"{nth}.nc")
        assert expected in refusal(tmp_path / f"{nth}.nc", target)

    finer = save(new.assign(t2m=new.t2m + 0.25), tmp_path / "finer.nc")
    assert "scale_factor 0.5" in run("rechunk", finer, target, "--append", "time").stderr
    assert_holds(target, whole.isel(time=slice(4, 8)))
    # Other packing is fine where every value has an element in the target's.
    other = save(new, tmp_path / "other.nc", encoding={"t2m": packing | {"scale_factor": 0.25}})
    assert "leaves a gap" in append(other, target).stderr
    assert_holds(target, whole.isel(time=[4, 5, 6, 7, 14, 15]))


def test_a_lossy_target_keeps_its_values_and_knows_its_steps(tmp_path):
    whole, target = weather()[["t2m"]], tmp_path / "target.zarr"
    del whole.time.attrs["bounds"]
    filters = [zarr.codecs.numcodecs.BitRound(keepbits=8)]
    for name, part in [("target", slice(5)), ("expected", slice(40))]:
        encoding = {"t2m": {"filters": filters, "chunks": (16, 5, 7)}}
        save(whole.isel(time=part).copy(deep=True), tmp_path / f"{name}.zarr", encoding=encoding)
    append(save(whole.isel(time=slice(2, 40)), tmp_path / "new.nc"), target)
    assert_holds(target, xr.open_zarr(tmp_path / "expected.zarr", chunks=None))
    whole.t2m[20] += 5
    assert "other values" in refusal(save(whole, tmp_path / "warmer.nc"), target)


def test_a_repository_gets_one_commit_and_none_for_a_repeat(tmp_path):
    whole, repo = weather(), tmp_path / "archive.repo"
    assert run("repo", "init", repo).returncode == 0
    commits = []
    for start, stop in [(0, 5), (5, 19), (5, 19), (17, 40)]:
        piece = save(whole.isel(time=slice(start, stop)), tmp_path / f"{start}.nc")
        done = append(piece, repo, "--chunks", "time=4", "--shards", "time=12", "--json")
        commits.append(json.loads(done.stdout)["snapshot_id"])
    assert [commit is None for commit in commits] == [False, False, True, False]
    assert run("repo", "log", repo).stdout.count("Append") == 3
    for name, ref, steps in [("now", "main", 40), ("then", commits[1], 19)]:
        assert run("rechunk", repo, tmp_path / name, "--ref", ref).returncode == 0
        assert_holds(tmp_path / name, whole.isel(time=slice(steps)))
    # A repository as the source.
    append(repo, tmp_path / "then")
    assert_holds(tmp_path / "then", whole)


def test_the_plan_says_what_is_added_and_writes_nothing(tmp_path):
    whole, target = weather(), tmp_path / "target.zarr"
    append(save(whole.isel(time=slice(30)), tmp_path / "old.nc"), target, "--chunks", "time=8")
    before, new = files(target), save(whole.isel(time=slice(28, 40)), tmp_path / "new.nc")
    assert (
        "10 steps along time, to make 40 (2 already there)"
        in run("plan", new, target, "--append", "time").stdout
    )
    plan = json.loads(run("plan", new, target, "--append", "time", "--json").stdout)
    assert files(target) == before
    assert json.loads(append(new, target, "--json").stdout)["target_writes"] == plan["target_writes"] == 10
    assert "can't run in parts" in refusal(new, target, "--stage", "0", "--part", "0/2")


@pytest.mark.parametrize("shards", [None, (64, 512, 512)])
def test_a_border_far_larger_than_the_limit_is_rewritten_within_it(tmp_path, shards):
    data = np.arange(64 * 512 * 512, dtype="i8").reshape(64, 512, 512)
    layout = {"compressors": None, "dimension_names": ["time", "y", "x"]}
    chunks = (8, 128, 128) if shards else (64, 64, 32)
    target = zarr.create_array(tmp_path / "target", data=data[:61], chunks=chunks, shards=shards, **layout)
    zarr.create_array(tmp_path / "new", data=data[61:], chunks=(1, 512, 512), **layout)
    _, peak = measure(
        "rechunk", tmp_path / "new", tmp_path / "target", "--append", "time", "--max-mem", "16MiB"
    )
    assert peak < (16 + 32) * MIB
    np.testing.assert_array_equal(zarr.open_array(target.store.root)[:], data)


def test_of_two_commands_at_once_only_one_can_give_a_step(tmp_path):
    whole, first = weather(), tmp_path / "first.zarr"
    append(save(whole.isel(time=slice(5)), tmp_path / "old.nc"), first, "--chunks", "time=8")
    rivals = [whole, whole.copy(deep=True)]
    rivals[1]["count"][:, 5:] += 1
    paths = [save(rival.isel(time=slice(5, 40)), tmp_path / f"{nth}.nc") for nth, rival in enumerate(rivals)]
    for nth in range(3):
        target = shutil.copytree(first, tmp_path / f"target{nth}")
        runs = [subprocess.Popen(command("rechunk", path, target, "--append", "time")) for path in paths]
        succeeded = [each.wait() == 0 for each in runs]
        assert sum(succeeded) == 1
        assert_holds(target, rivals[succeeded.index(True)])


def day(number, **attributes):
    time = pd.to_datetime([f"2024-01-{number:02}"])
    return xr.Dataset({"v": ("time", [1.0], attributes)}, {"time": time})


def test_a_target_of_one_step_refuses_an_earlier_one_and_warns_of_other_flags(tmp_path):
    for number, flags in (3, "ice water"), (5, "ice water"), (6, "water ice"):
        day(number, flag_meanings=flags).to_netcdf(tmp_path / f"{number}.nc")
    target = tmp_path / "out"
    assert [append(tmp_path / "5.nc", target).stderr for _ in range(2)] == ["", ""]
    assert "2024-01-03 would follow 2024-01-05" in refusal(tmp_path / "3.nc", target)
    assert 'the flag_meanings "water ice"' in append(tmp_path / "6.nc", target).stderr
    assert 'differ in "units"' in run("verify", tmp_path / "3.nc", tmp_path / "5.nc").stderr
