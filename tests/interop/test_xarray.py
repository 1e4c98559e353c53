"""xarray finds a dataset identical after zgrid has rechunked it."""

import numpy as np
import pytest
import xarray as xr
from command import MIB, measure
from weather import weather, write_maps


def load(path, **options):
    return xr.open_zarr(path, chunks=None, **options).load()


def awkward():
    """Variables whose meaning hangs on fill values, which the two formats keep in different places."""
    dataset = weather(time=6, lat=4, lon=5)
    steps = np.arange(6)
    dataset["packed"] = dataset.sst.round()
    dataset.packed.encoding = {"dtype": "int16", "scale_factor": 0.5, "add_offset": 280.0, "_FillValue": -999}
    dataset["sentinel"] = dataset.sst.copy()
    dataset.sentinel.encoding = {"_FillValue": -1e30}
    dataset["unmasked"] = dataset.sst.fillna(0)
    dataset.unmasked.encoding = {"_FillValue": None}
    dataset["count"] = ("time", steps // 3)
    dataset["dry"] = (("time", "lat"), np.zeros((6, 4), "uint8"))
    dataset["wave"] = ("time", np.where(steps == 2, np.nan, steps * (1 + 2j)))
    dataset["seen"] = dataset.time.where(steps != 1)
    dataset["lead"] = ("time", steps.astype("m8[h]").astype("m8[ns]"))
    dataset["station"] = ("lat", np.array(["", "Åre", "b", "🧊"], dtype=object))
    dataset["code"] = ("lat", np.array(["", "ab", "c", "é"]))
    dataset["raw"] = ("lat", np.array([b"", b"ab", b"c", b"d"]))
    dataset["crs"] = ((), 0, {"grid_mapping_name": "latitude_longitude"})
    dataset = dataset.assign_coords(height=2.0, area=dataset.land * 1.5)
    return dataset.assign_attrs(limit=np.inf, range=[0, 1.5], nested={"a": [None]})


@pytest.mark.parametrize("to", [2, 3], ids="to_v{}".format)
@pytest.mark.parametrize("start", [2, 3], ids="from_v{}".format)
@pytest.mark.parametrize("chunks", ["time=-1,lat=3", "time=1"])
def test_a_dataset_keeps_its_meaning(source, rechunk, chunks, start, to):
    dataset = awkward()
    for variable in dataset.values():
        variable.encoding["chunks"] = tuple(
            1 if dim == "time" else size for dim, size in variable.sizes.items()
        )
    dataset.to_zarr(source, zarr_format=start)
    expected = load(source)
    there = rechunk("--chunks", chunks, "--zarr-format", to)
    back = rechunk("--chunks", "time=2", "--zarr-format", start, source=there)
    for target, consolidated in [(there, True), (there, False), (back, True)]:
        copy = load(target, consolidated=consolidated)
        xr.testing.assert_identical(copy, expected)
        assert copy.dtypes == expected.dtypes
    assert load(back).t2m.encoding["chunks"][0] == 2


@pytest.mark.parametrize("to", [2, 3], ids="to_v{}".format)
@pytest.mark.parametrize("start", [2, 3], ids="from_v{}".format)
def test_a_tree_keeps_its_groups(source, rechunk, start, to):
    middle = xr.Dataset(attrs={"level": "middle"})
    xr.DataTree.from_dict({"/runs": middle, "/runs/ünï 1": weather(4, 3, 2)}).to_zarr(
        source, zarr_format=start
    )
    target = rechunk("--chunks", "time=3", "--zarr-format", to)
    trees = [
        xr.open_datatree(path, engine="zarr", chunks=None, consolidated=True) for path in (target, source)
    ]
    xr.testing.assert_identical(*trees)


def test_shards_and_listed_edges(source, rechunk):
    write_maps(weather(12, 6, 8), source, 3)
    for options in [["time=3,lat=2", "--shards", "time=-1,lat=4"], ["time=5+4+3"]]:
        xr.testing.assert_identical(load(rechunk("--chunks", *options)), load(source))


@pytest.fixture(scope="module")
def large():
    dataset = weather(time=506, lat=180, lon=360)
    assert dataset.nbytes >= 250 * MIB
    return dataset


@pytest.mark.parametrize("start", [2, 3], ids="from_v{}".format)
def test_maps_become_time_series_within_the_limit(source, tmp_path, large, start):
    write_maps(large, source, start)
    target = tmp_path / "series.zarr"
    report, peak = measure(
        "rechunk", source, target, "--chunks", "time=-1,lat=7,lon=11", "--max-mem", "32MiB"
    )
    assert report["peak_bytes"] <= 32 * MIB
    assert peak <= 64 * MIB
    copy = load(target)
    xr.testing.assert_identical(copy, large)
    assert copy.sst.encoding["chunks"] == (506, 7, 11)
