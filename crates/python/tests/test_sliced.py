"""Python objects as the source of a rechunk."""

import json
import signal
import threading

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import tensorstore
import xarray as xr
import zarr
import zgrid

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")

VALUES = np.random.default_rng(0).normal(280, 5, (12, 10, 14))


class Watched:
    """An array that notes each request, and can fail at one."""

    def __init__(self, values, chunks, fail_at=None, failure=None):
        self.values, self.shape, self.dtype, self.chunks = values, values.shape, values.dtype, chunks
        self.asked, self.fail_at, self.failure = [], fail_at, failure

    def __getitem__(self, box):
        self.asked.append(box)
        if len(self.asked) == self.fail_at:
            self.failure()
        return self.values[box]


def large():
    return np.arange(32 * 256 * 256, dtype="i4").reshape(32, 256, 256)


def weather():
    rain = np.where(VALUES > 285, np.nan, VALUES.round(2))
    time = pd.date_range("2020-01-01", periods=12, freq="6h")
    dataset = xr.Dataset(
        {
            "t2m": (("time", "lat", "lon"), VALUES.astype("f4"), {"units": "K"}),
            "rain": (("time", "lat", "lon"), rain),
            "land": (("lat", "lon"), VALUES[0] > 280),
            "seen": (("time", "lat"), time.values[:, None] + np.arange(10) * np.timedelta64(1, "h")),
            "station": ("lat", np.array([f"Å{'x' * n}" for n in range(10)], object)),
            "crs": ((), 4326),
        },
        {"time": time, "lat": np.linspace(-9, 9, 10), "height": (("lat", "lon"), VALUES[1])},
        {"title": "Weather"},
    )
    dataset.rain.encoding = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768}
    return dataset


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("kind", ["loaded", "dask", "netcdf", "zarr"])
def test_a_dataset_is_stored_as_to_zarr_stores_it(tmp_path, kind, zarr_format):
    dataset = weather()
    if kind == "dask":
        dataset = dataset.chunk(time=5, lon=6).assign(station=dataset.station)
    elif kind == "netcdf":
        dataset.to_netcdf(tmp_path / "a.nc", encoding={"t2m": {"chunksizes": (1, 10, 14)}})
        dataset = xr.open_dataset(tmp_path / "a.nc")
    elif kind == "zarr":
        # xarray can't write to v2 the text that it has read from there.
        dataset = dataset.drop_vars("station") if zarr_format == 2 else dataset
        dataset.to_zarr(tmp_path / "a.zarr", zarr_format=zarr_format)
        dataset = xr.open_zarr(tmp_path / "a.zarr", chunks=None)
    zgrid.rechunk(dataset, tmp_path / "ours", {"time": -1, "lat": 3}, zarr_format=zarr_format)
    dataset.to_zarr(tmp_path / "theirs", zarr_format=zarr_format)
    ours, theirs = (
        xr.open_zarr(tmp_path / name, decode_cf=False, consolidated=True) for name in ("ours", "theirs")
    )
    xr.testing.assert_identical(ours, theirs)
    assert {name: ours[name].dtype for name in ours.variables} == {
        name: theirs[name].dtype for name in ours.variables
    }
    assert ours.t2m.encoding["chunks"][:2] == (12, 3)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "ours").drop_vars("rain"), dataset.drop_vars("rain"))


def test_a_dataset_from_v2_becomes_v3_with_its_compressor(tmp_path):
    weather().to_zarr(tmp_path / "v2", zarr_format=2)
    dataset = xr.open_zarr(tmp_path / "v2")
    zgrid.rechunk(dataset, tmp_path / "v3", {"time": 4})
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "v3"), dataset)
    assert isinstance(zarr.open_array(tmp_path / "v3/t2m").compressors[0], zarr.codecs.BloscCodec)


def test_data_arrays_trees_and_choices(tmp_path):
    dataset = weather()
    zgrid.rechunk(dataset.t2m.rename(None), tmp_path / "array", {"time": 2})
    xr.testing.assert_identical(
        xr.open_dataarray(tmp_path / "array", engine="zarr"), dataset.t2m.rename(None)
    )
    zgrid.rechunk(dataset, tmp_path / "part", vars="t2m", select={"time": slice(3, 7)})
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "part").t2m, dataset.t2m[3:7])
    tree = xr.DataTree.from_dict({"/": dataset[["land"]], "/a/b": dataset[["t2m"]]})
    zgrid.rechunk(tree, tmp_path / "tree", {"lon": 5})
    xr.testing.assert_identical(xr.open_datatree(tmp_path / "tree", engine="zarr"), tree)


def test_times_that_their_units_cannot_hold_are_refused(tmp_path):
    seen = weather().seen.chunk(time=4)
    seen.encoding = {"units": "days since 2020-01-01", "dtype": "i4"}
    with (
        pytest.warns(UserWarning, match="faithfully"),
        pytest.raises(zgrid.InvalidError, match="finer units"),
    ):
        zgrid.rechunk(seen, tmp_path / "a")


@pytest.mark.parametrize(
    "values",
    [
        VALUES.astype(">f4"),
        np.asfortranarray(VALUES)[::-1, ::2],
        np.array(3.5),
        np.zeros((0, 4), "u1"),
        np.array([["a", "bcd"], ["é", ""]]),
        np.array([["a", "bcd"], ["é", ""]], object),
        np.array([b"\xff", b""], object),
        np.arange(6).astype("M8[s]"),
        np.array([(1, 2.5)], np.dtype([("a", "u1"), ("b", ">f8")], align=True)),
    ],
    ids=lambda values: f"{values.dtype}{values.shape}",
)
@pytest.mark.parametrize("wrap", [lambda values: values, lambda values: da.from_array(values, chunks=3)])
def test_arrays_of_every_kind(values, wrap):
    target = zgrid.in_memory_storage()
    zgrid.rechunk(wrap(values), target, (2,) * values.ndim)
    assert np.asarray(zgrid.open_array(target)[...]).tolist() == values.tolist()


def test_dask_chunks_of_any_size_are_each_computed_once(tmp_path):
    computed = []

    def double(block):
        computed.append(block.shape)
        return 2 * block

    source = da.from_array(VALUES, chunks=((5, 0, 1, 6), (10,), (3, 11))).map_blocks(double, meta=VALUES[:0])
    assert zgrid.plan(source, chunks=(12, 5, 7)).source_reads == 6
    assert not computed
    zgrid.rechunk(source, tmp_path / "a", (12, 5, 7))
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "a")[:], 2 * VALUES)
    assert sum(0 not in shape for shape in computed) == 6


def test_h5py_with_attributes_and_text(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=VALUES, chunks=(1, 10, 14), compression="gzip")
        file["a"].attrs.update(units=np.bytes_("K"), range=[1, 2], link=file.ref)
        file.create_dataset("names", data=["é", "b"], dtype=h5py.string_dtype())
        with pytest.warns(UserWarning, match="'link' has no form in JSON"):
            assert zgrid.rechunk(file["a"], tmp_path / "a", (12, 2, 2)).source_reads == 12
        zgrid.rechunk(file["names"], tmp_path / "names")
    copy = zarr.open_array(tmp_path / "a")
    np.testing.assert_array_equal(copy[:], VALUES)
    assert dict(copy.attrs) == {"units": "K", "range": [1, 2]}
    assert zarr.open_array(tmp_path / "names")[:].tolist() == ["é", "b"]


def test_blocks_are_whole_chunks_in_order_and_fit_the_limit(tmp_path):
    source = Watched(large(), (1, 256, 256))
    report = zgrid.rechunk(source, tmp_path / "a", (32, 32, 32), max_mem="4MiB", threads=1)
    assert report.plan.strategy == "two-pass"
    assert source.asked == [(slice(t, t + 1), slice(0, 256), slice(0, 256)) for t in range(32)]
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "a")[:], source.values)
    with pytest.raises(zgrid.MemoryLimitError):
        zgrid.plan(Watched(large(), (32, 256, 256)), chunks=(1, 256, 256), max_mem="4MiB")


def fail():
    raise ZeroDivisionError("mine")


def test_an_exception_comes_back_as_itself(tmp_path):
    with pytest.raises(ZeroDivisionError, match="mine") as caught:
        zgrid.rechunk(Watched(large(), (1, 256, 256), 20, fail), tmp_path / "a", (2, 64, 64))
    assert caught.traceback[-1].name == "fail"
    with pytest.raises(FileNotFoundError):
        zarr.open(tmp_path / "a", mode="r")


def test_ctrl_c_stops_the_job(handled_sigint, tmp_path):
    interrupted = threading.Event()

    def progress(*_):
        try:
            if len(source.asked) == 2:
                signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            interrupted.set()
            raise

    source = Watched(large(), (1, 256, 256), 2, lambda: interrupted.wait(60))

    with pytest.raises(KeyboardInterrupt):
        zgrid.rechunk(source, tmp_path / "a", threads=1, progress=progress)
    assert len(source.asked) < 32
    with pytest.raises(FileNotFoundError):
        zarr.open(tmp_path / "a", mode="r")


def test_only_a_named_version_is_resumed(tmp_path):
    def run(name, source, **options):
        return zgrid.rechunk(
            source, tmp_path / name, (1, 64, 64), max_mem="4MiB", threads=1, resume=True, **options
        )

    for name, options in [("unnamed", {}), ("named", {"source_version": "1"})]:
        with pytest.raises(ZeroDivisionError):
            run(name, Watched(large(), (1, 256, 256), 25, fail), **options)
    with pytest.raises(zgrid.AlreadyExistsError, match="source_version"):
        run("unnamed", Watched(-large(), (1, 256, 256)))
    with pytest.raises(zgrid.AlreadyExistsError, match="another unfinished job"):
        run("named", Watched(-large(), (1, 256, 256)), source_version="2")
    again = Watched(large(), (1, 256, 256))
    assert run("named", again, source_version="1").resumed
    assert len(again.asked) < 16
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "named")[:], large())
    # A finished target is compared.
    assert run("named", again).target_writes == 0
    with pytest.raises(zgrid.AlreadyExistsError, match="not by this job"):
        run("named", Watched(-large(), (1, 256, 256)), source_version="1")


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (VALUES[:, :5], "has the shape"),
        (VALUES.astype(complex), "holds complex128"),
        (np.ma.masked_greater(VALUES, 280), "masked"),
    ],
)
def test_a_block_that_is_not_what_was_promised_is_refused(tmp_path, values, words):
    source = Watched(VALUES, (1, 10, 14))
    source.values = values
    with pytest.raises(zgrid.InvalidError, match=words):
        zgrid.rechunk(source, tmp_path / "a")


def test_a_cluster_reads_a_dataset(tmp_path, cluster):
    dataset = weather()[["t2m"]].chunk(time=1)
    zgrid.rechunk(dataset, tmp_path / "a", {"time": -1, "lat": 2}, client=cluster)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "a"), dataset)
    assert "consolidated_metadata" in json.loads((tmp_path / "a/zarr.json").read_text())


def test_an_array_that_lives_on_a_cluster(tmp_path, client):
    zgrid.rechunk(client.persist(da.from_array(VALUES, chunks=(6, 10, 7)) + 1), tmp_path / "a")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "a")[:], VALUES + 1)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ({"dtype": "i4"}, "no units"),
        ({"dtype": "f4"}, "no units"),
        ({"dtype": "i4", "units": "seconds since 1900-01-01"}, "can't hold"),
        ({"dtype": "i2", "units": "minutes since 2020-01-01"}, None),
    ],
)
def test_times_in_a_narrow_type_are_exact_or_refused(tmp_path, encoding, message):
    times = np.datetime64("2020-01-01", "ns") + np.arange(4) * np.timedelta64(20, "m")
    dataset = xr.Dataset({"seen": ("x", times)}).chunk(2)
    dataset.seen.encoding = encoding
    if message:
        with pytest.raises(zgrid.InvalidError, match=message):
            zgrid.rechunk(dataset, tmp_path / "copy")
    else:
        zgrid.rechunk(dataset, tmp_path / "copy")
        np.testing.assert_array_equal(xr.open_zarr(tmp_path / "copy", consolidated=False).seen, times)


def test_what_zarr_would_round_or_lose_is_refused(tmp_path):
    mistyped = Watched(np.array([2**60 + 1]), (1,))
    mistyped.dtype = np.dtype("f8")
    with pytest.raises(zgrid.InvalidError, match="holds int64"):
        zgrid.rechunk(mistyped, tmp_path / "rounded")
    stacked = xr.Dataset({"v": (("x", "y"), np.ones((2, 2)))}).stack(cell=["x", "y"])
    with pytest.raises(zgrid.InvalidError, match="reset_index"):
        zgrid.rechunk(stacked, tmp_path / "stacked")


def test_tensorstore_is_a_source(tmp_path):
    zgrid.rechunk(tensorstore.array(VALUES), tmp_path / "copy", (12, 3, 3))
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "copy")[:], VALUES)
