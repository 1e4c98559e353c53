"""Selecting by label, changing values and axes, and aiming options at variables, through the command."""

import json
import subprocess

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from command import command

pytestmark = pytest.mark.filterwarnings("ignore")


def zgrid(line, code=0):
    done = subprocess.run(command(*line.split()), capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def opened(path):
    return xr.open_zarr(path, chunks=None, consolidated=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def maps(folder):
    rng, time = np.random.default_rng(0), xr.date_range("2020-01-01", periods=72, freq="h")
    dataset = xr.Dataset(
        {
            "u": (("time", "level", "lat"), rng.normal(0, 9, (72, 4, 6))),
            "t2m": (("time", "lat"), rng.normal(280, 5, (72, 6)).astype("f4")),
            "time_bnds": (("time", "nv"), np.stack([time, time + np.timedelta64(1, "h")], 1)),
        },
        {"time": time, "level": [1000, 850, 500, 200], "lat": np.linspace(50, 0, 6)},
    )
    dataset.time.attrs["bounds"] = "time_bnds"
    dataset.to_zarr("a", encoding={"u": {"chunks": (24, 1, 3)}, "time": {"units": "hours since 2020-01-01"}})
    return opened("a").load()


def test_a_selection_reads_only_the_chunks_that_it_touches(maps, folder):
    for chunk in (folder / "a/u/c").glob("*/*/*"):
        if "/".join(chunk.parts[-3:]) not in ("1/0/1", "1/3/1"):
            chunk.write_bytes(b"damaged")
    done = zgrid("rechunk a b --vars u --sel time=2020-01-02,level=200+1000,lat=0..20 --json")
    expected = maps.u.sel(time="2020-01-02", level=[200, 1000], lat=slice(20, 0))
    xr.testing.assert_identical(opened("b").u, expected)
    assert [array["source_reads"] for array in json.loads(done.stdout)["arrays"] if array["path"] == "u"] == [
        2
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--sel time=2021", "labels go from 2020-01-01 to 2020-01-03T23:00"),
        ("--sel level=800", "the nearest are 500 and 850"),
        ("--sel time=2020-01-03..2020-01-01", "write 2020-01-01..2020-01-03"),
        ("--sel time=2020-02-30", "2020-02-30"),
        ("--sel lat=0:20", "a range is FROM..TO"),
        ("--sel level=850+500..1000", "picked twice"),
        ("--sel lats=10", 'did you mean "lat"?'),
        ("--sel nv=0", "no coordinate has labels"),
        ("--sel lat=10 --select lat=0:2", "both --sel and --select"),
        ("--select time=2020-01-02:2020-01-03", "use --sel"),
        ("--chunks t2n@time=5", 'did you mean "t2m"?'),
        ("--chunks t2m@level=1", '"level"'),
        ("--chunks time=5 --chunks lat=2", "twice for all variables"),
        ("--transpose lat,tiem", 'did you mean "time"?'),
        ("--astype lat@float32", "only data variables"),
        ("--astype t2m@int32", "not a whole number"),
        ("--keepbits -1", "from 0 up"),
    ],
)
def test_a_mistake_is_refused_before_any_write(maps, folder, options, said):
    done = subprocess.run(
        command("rechunk", "a", "b", *options.split()), capture_output=True, text=True, check=False
    )
    assert done.returncode != 0 and said in done.stderr, done.stderr
    assert not (folder / "b").exists()


def test_an_empty_select_warns(maps):
    assert "picks nothing" in zgrid("rechunk a b --select lat=5:2").stderr


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (np.array([1.0, 1e300]), "float32"),
        (np.array([1.0, 65520.0]), "float16"),
        (np.array([1.0, np.nan]), "int32"),
        (np.array([1.0, 2.0**63]), "int64"),
        (np.array([1, 128]), "int8"),
        (np.array([1, -1]), "uint64"),
        (np.array([1, 2**63], "u8"), "int64"),
        (np.array([1, 2]), "bool"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error_wherever_it_lies(values, dtype):
    zarr.create_array("a", data=values, chunks=(1,))
    assert "at [1]" in zgrid(f"rechunk a b --astype {dtype}", 1).stderr
    zgrid(f"rechunk a c --astype {dtype} --select 0:1")


def test_casts_are_numpy_s():
    values = {"i8": [2**62 + 2**38 + 1, 2**53 + 1, 5], "f8": [1 + 2**-11 + 2**-40, -0.0, np.inf]}
    for source, dtype in (("i8", "uint64"), ("i8", "float32"), ("f8", "float16")):
        data = np.array(values[source], source)
        zarr.create_array("a", data=data, overwrite=True)
        zgrid(f"rechunk a b --astype {dtype} --overwrite")
        assert zarr.open_array("b")[:].tobytes() == data.astype(dtype).tobytes()


def test_an_absent_chunk_whose_fill_does_not_fit_is_an_error():
    zarr.create_array("a", shape=(40,), chunks=(1,), dtype="f4", fill_value=np.nan)[0] = 1
    assert "missing value" in zgrid("rechunk a b --astype int16", 1).stderr


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_keepbits_is_bitround_on_finite_values(dtype):
    data = np.frombuffer(np.random.default_rng(1).bytes(1 << 16), dtype)
    zarr.create_array("a", data=data)
    for bits in (0, 3, 9):
        zgrid(f"rechunk a b --keepbits {bits} --overwrite")
        codec, found = numcodecs.BitRound(bits), zarr.open_array("b")[:]
        finite = np.isfinite(data)
        assert found[finite].tobytes() == codec.decode(codec.encode(data))[finite].tobytes()
        assert found[~finite].tobytes() == data[~finite].tobytes()


def test_rounding_neither_makes_nor_loses_a_missing_value():
    dataset = xr.Dataset({"a": ("x", [np.nan, -1.01, 3.3]), "b": ("x", [np.nan, 1.0, 2.0])})
    dataset.to_zarr("a", encoding={"a": {"_FillValue": -1.0}, "b": {"_FillValue": -9999.0}})
    zgrid("rechunk a b --keepbits 2")
    np.testing.assert_array_equal(opened("b")[["a", "b"]].to_array(), [[np.nan, -1.01, 3.5], [np.nan, 1, 2]])


def test_labels_of_text_and_of_durations():
    coordinates = {"site": np.array(["b+c", "a", "d"], object), "step": np.arange(4) * np.timedelta64(6, "h")}
    dataset = xr.Dataset({"a": (("site", "step"), np.arange(12).reshape(3, 4))}, coordinates)
    dataset.to_zarr("a")
    dataset.to_netcdf("a.nc", format="NETCDF3_64BIT")
    for source in ("a", "a.nc"):
        zgrid(f'rechunk {source} b --sel site=d+"b+c",step=6h..0.5d --overwrite')
        np.testing.assert_array_equal(opened("b").a, [[9, 10], [1, 2]])


@pytest.mark.parametrize("options", ["--max-scratch 0 --codec none", "--codec zstd:1"])
@pytest.mark.parametrize("compressor", [None, zarr.codecs.ZstdCodec()])
def test_steps_in_slabs_and_through_scratch(options, compressor):
    data = np.random.default_rng(2).integers(0, 255, (10, 700, 801), "i4")
    zarr.create_array("a", data=data, chunks=(1, 700, 801), compressors=compressor)
    job = f"a b --transpose 2,1,0 --astype float32 --keepbits 20 --chunks 64,48,-1 --max-mem 9MiB {options}"
    plan = json.loads(zgrid(f"rechunk {job} --threads 1 --json").stdout)
    if compressor and "scratch" not in options:
        assert plan["strategy"] == "two-pass"
    else:
        assert plan["source_reads"] > 10
    np.testing.assert_array_equal(zarr.open_array("b")[:], data.T)


def test_a_sparse_array_is_transposed():
    array = zarr.create_array("a", shape=(40, 90, 7), chunks=(4, 9, 7), dtype="i2", fill_value=3)
    array[5, 80], array[33, 2] = 1, 2
    assert (
        json.loads(zgrid("rechunk a b --transpose 1,2,0 --chunks 7,3,5 --json").stdout)["source_reads"] == 2
    )
    np.testing.assert_array_equal(zarr.open_array("b")[:], array[:].transpose(1, 2, 0))


def test_options_are_aimed_at_variables(maps):
    zgrid("rechunk a b --chunks time=-1,lat=2 --chunks u@time=12,level=2 --shards lat=6 --shards t2*@none")
    group = zarr.open_group("b")
    assert (group["u"].chunks, group["u"].shards) == ((12, 2, 2), (12, 2, 6))
    assert (group["t2m"].chunks, group["t2m"].shards) == ((72, 2), None)


def test_a_dimension_with_an_at_sign_wins_over_a_variable():
    xr.Dataset({"u": ("u@x", np.arange(8))}).to_zarr("a")
    zgrid("rechunk a b --chunks u@x=2")
    assert zarr.open_group("b")["u"].chunks == (2,)


def test_auto_gives_a_dimension_one_edge_within_the_size():
    group = zarr.create_group("a")
    for name, dtype, shape in (("heat", "f8", (365, 721, 1440)), ("flag", "u1", (40, 365, 721, 1440))):
        names = ["level", "time", "lat", "lon"][-len(shape) :]
        group.create_array(name, shape=shape, chunks=(1,) * len(shape), dtype=dtype, dimension_names=names)
    plan = json.loads(zgrid("plan a --chunks time=-1,lat=auto,lon=auto --chunk-size 4MiB --json").stdout)
    flag, heat = (array["chunks"] for array in plan["arrays"])
    assert flag[1:] == heat and 1 << 20 < np.prod(heat) * 8 <= 4 << 20


def test_coordinates_are_cut_like_the_data_unless_they_are_whole(maps):
    assert "--coords whole" in zgrid("rechunk a b --chunks time=1").stderr
    assert zarr.open_group("b")["time"].chunks == (1,)
    for option in ("--coords whole", "--chunk-size 1MiB"):
        assert not zgrid(f"rechunk a b --chunks time=1 --overwrite {option}").stderr
        chunks = {name: array.chunks for name, array in zarr.open_group("b").arrays()}
        assert (chunks["time"], chunks["time_bnds"], chunks["t2m"]) == ((72,), (72, 2), (1, 6))


def test_verify_needs_the_options_or_a_tolerance(maps):
    zgrid("rechunk a b --astype float32 --keepbits 10")
    zgrid("verify a b --astype float32 --keepbits 10")
    zgrid("verify a b --rtol 5e-4")
    for options in ("", "--astype float32 --keepbits 11", "--rtol 1e-4"):
        assert "differ" in zgrid(f"verify a b {options}", 1).stdout


@pytest.mark.parametrize(
    "codec",
    [
        '{"name":"numcodecs.bitround","configuration":{"keepbits":5}}',
        '{"name":"zfp","configuration":{"mode":"fixed_accuracy","tolerance":0.1}}',
    ],
)
def test_a_finished_lossy_job_is_resumed_and_verified(maps, folder, codec):
    job = f"--chunks 9,2,6 --codec [{codec}]"
    zgrid(f"rechunk a/u b {job}")
    zgrid("verify a/u b", 1)
    zgrid(f"verify a/u b {job}")
    zgrid(f"rechunk a/u b {job} --resume")
    zarr.open_array("a/u")[0, 0, 0] = 99
    assert "not by this job" in zgrid(f"rechunk a/u b {job} --resume", 1).stderr


def test_a_stopped_job_is_not_resumed_with_other_bits(maps):
    zgrid("rechunk a b --keepbits 5 --stage 0 --part 0/2")
    assert "changes to the values" in zgrid("rechunk a b --keepbits 6 --resume", 1).stderr


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ("--chunks -1,16,32 --max-scratch 0", "--scratch"),
        ("--chunks 24,16,16", "--shards auto"),
        ("--select 0:24,0:10,0:10", "--chunks"),
    ],
)
def test_the_plan_warns_of_waste(options, cure):
    assert cure in zgrid(f"plan --shape 8760,721,1440 --from 1,-1,-1 {options}").stderr


def test_the_plan_tells_what_a_map_and_a_series_cost(maps):
    access = json.loads(zgrid("plan a --transpose lat --chunks time=-1,lat=1 --json").stdout)["access"]
    assert access == {
        "path": "u",
        "map": {"before": {"chunks": 8, "bytes": 4608}, "after": {"chunks": 24, "bytes": 13824}},
        "series": {"before": {"chunks": 3, "bytes": 1728}, "after": {"chunks": 1, "bytes": 576}},
    }


@pytest.mark.parametrize("scale", [np.float32(0.1), 0.1])
def test_a_range_of_packed_labels_has_both_ends(tmp_path, scale):
    data = xr.Dataset({"v": ("lat", np.arange(10))}, {"lat": np.arange(10) * 0.1})
    data.to_netcdf(
        tmp_path / "in.nc", encoding={"lat": {"dtype": "i2", "scale_factor": scale, "_FillValue": -1}}
    )
    subprocess.run(command("rechunk", "in.nc", "out", "--sel", "lat=0.1..0.3+0.7"), cwd=tmp_path, check=True)
    assert list(xr.open_zarr(tmp_path / "out").v.values) == [1, 2, 3, 7]
