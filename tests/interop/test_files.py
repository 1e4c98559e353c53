"""netCDF, HDF5 and kerchunk files as sources: every command, the rules of a join, and bad input."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from files import assert_like_xarray, opened, refuse, run, succeed
from kerchunk.combine import MultiZarrToZarr
from kerchunk.hdf import SingleHdf5ToZarr

DAILY = sorted((Path(__file__).parents[2] / "data/daily").glob("*.nc"))


@pytest.fixture(autouse=True)
def in_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(
    path, hours, value=None, x=(0, 1, 2), file_format="NETCDF4", units="hours since 2020-01-01", **more
):
    """A file whose `v` holds `value`, or else the hour."""
    hours = np.array(hours, "i4")
    field = np.broadcast_to(hours[:, None] if value is None else value, (len(hours), len(x))).astype("f4")
    dataset = xr.Dataset({"v": (("time", "x"), field), **more}, {"time": hours, "x": list(map(float, x))})
    dataset.time.attrs["units"] = units
    Path(path).parent.mkdir(exist_ok=True)
    dataset.to_netcdf(path, format=file_format)


def column(copy="copy.zarr"):
    return zarr.open_array(f"{copy}/v")[:, 0].tolist()


def arrays(copy="copy.zarr"):
    return sorted(path for path, node in zarr.open_group(copy).members(None) if isinstance(node, zarr.Array))


def test_every_command_takes_files():
    glob, expected = DAILY[0].parent / "*.nc", opened(DAILY, "time")
    succeed("rechunk", *DAILY[::-1], "copy.zarr", "--chunks", "time=-1,lat=6")
    assert_like_xarray("copy.zarr", expected)
    succeed("verify", glob, "copy.zarr")
    succeed("verify", DAILY[0])
    assert "FAILED" in run("verify", DAILY[0], "copy.zarr").stdout
    assert json.loads(succeed("plan", *DAILY, "--json").stdout) == json.loads(
        succeed("plan", glob, "--json").stdout
    )
    assert json.loads(succeed("info", glob / "t2m", "--json").stdout)["shape"] == list(expected.t2m.shape)
    assert "gzip" in succeed("info", DAILY[0] / "t2m").stdout
    read = succeed("read", glob / "t2m", "--select", ":,3,4", "--format", "json").stdout
    assert np.array_equal(np.float32(json.loads(read)), expected.t2m[:, 3, 4])

    succeed("repo", "import", *DAILY[:-1], "a.repo")
    succeed("repo", "roll", "a.repo", "--dim", "time", "--from", DAILY[-1])
    succeed("rechunk", "a.repo", "rolled.zarr")
    assert_like_xarray("rolled.zarr", opened(DAILY[1:], "time"))


def test_a_plan_counts_the_bytes_of_files_without_chunks_once():
    for day in range(5):
        write(f"in/{day}.nc", range(4 * day, 4 * day + 4))
    access = json.loads(succeed("plan", "in/*.nc", "--chunks", "time=-1", "--json").stdout)["access"]
    assert access["map"]["before"] == {"chunks": 1, "bytes": 4 * 3 * 4}
    assert access["series"]["before"] == {"chunks": 5, "bytes": 20 * 3 * 4}


def test_version_2_masks_what_the_file_did():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", 6)
        file.createVariable("plain", "u1", ["x"], chunksizes=[2])[:2] = [0, 255]
        file.createVariable("masked", "i2", ["x"], chunksizes=[2], fill_value=-1)[:2] = [0, 5]
    succeed("rechunk", "a.nc", "copy.zarr", "--zarr-format", "2")
    assert_like_xarray("copy.zarr", opened(["a.nc"]))


def test_a_file_is_known_by_its_signature():
    write("in/first", [0], file_format="NETCDF3_CLASSIC")
    write("in/second.zarr", [1])
    write("in/[odd].nc", [2])
    Path("in/._first").write_bytes(b"litter")
    succeed("rechunk", "in/*", "copy.zarr")
    assert column() == [0, 1, 2]
    assert succeed("read", "in/first/time").stdout == "0\n"
    assert succeed("read", "in/[odd].nc/time").stdout == "2\n"
    assert succeed("read", "**/*.nc/time").stdout == "2\n"


def test_overlaps_are_refused_or_picked():
    write("b.nc", [0, 1, 2, 5], 1)
    write("a.nc", [2, 3], 2)
    message = refuse("rechunk", "*.nc", "copy.zarr")
    assert all(word in message for word in ["a.nc", "b.nc", "--overlap"]) and not Path("copy.zarr").exists()
    for overlap, expected in {"first": [1, 1, 1, 2, 1], "last": [1, 1, 2, 2, 1]}.items():
        succeed("rechunk", "*.nc", "copy.zarr", "--overlap", overlap, "--overwrite")
        assert column() == expected
        assert zarr.open_array("copy.zarr/time")[:].tolist() == [0, 1, 2, 3, 5]


def test_a_descending_coordinate_stays_so():
    write("a.nc", [1, 0])
    write("b.nc", [3, 2])
    succeed("rechunk", "*.nc", "copy.zarr")
    assert column() == [3, 2, 1, 0]
    write("c.nc", [4, 5])
    assert "opposite directions" in refuse("plan", "*.nc")


@pytest.mark.parametrize("present", [[0, 2, 3, 4], [0, 1, 2, 4]])
def test_a_missing_file_is_a_gap(present):
    for hour in present:
        write(f"{hour}.nc", [hour])
    assert "there is a gap" in succeed("plan", "*.nc").stderr
    assert "9.nc: there is no such file" in refuse("rechunk", "0.nc", "9.nc", "copy.zarr")


def test_times_widen_to_stay_exact():
    write("a.nc", [0, 1], units="days since 1900-01-01")
    write("b.nc", [1, 2], units="seconds since 2020-01-01")
    succeed("rechunk", "*.nc", "copy.zarr")
    assert_like_xarray("copy.zarr", opened(["a.nc", "b.nc"], "time"))


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"x": (0, 1, 3), "height": 2}, '"x"'),
        ({"x": (0, 1), "height": 2}, '"v"'),
        ({"height": 10}, '"height"'),
        ({}, '"height"'),
        ({"height": 2, "extra": 1}, '"extra"'),
        ({"height": 2, "units": "metres"}, '"metres"'),
    ],
)
def test_what_differs_is_named(other, named):
    write("a.nc", [0], height=2)
    write("b.nc", [1], height=2)
    write("c.nc", [2], **other)
    message = refuse("rechunk", "*.nc", "copy.zarr")
    assert named in message and "c.nc" in message and not Path("copy.zarr").exists()
    if named in ('"height"', '"extra"'):
        succeed("rechunk", "*.nc", "copy.zarr", "--drop-vars", named.strip('"'))
        assert column() == [0, 1, 2]


@pytest.mark.parametrize("source", ["a.nc", "a.zarr"])
def test_variables_bring_their_coordinates(source):
    variables = {"u10": ("x", [1], {"grid_mapping": "crs"}), "v10": ("x", [2]), "rain": ("y", [3]), "crs": 0}
    dataset = xr.Dataset(
        variables | {"edges": (("x", "n"), [[0, 1]])}, {"x": ("x", [0], {"bounds": "edges"}), "y": [0]}
    )
    dataset.to_netcdf(source) if source == "a.nc" else dataset.to_zarr(source)
    for options, expected in [
        (["--vars", "u10"], ["crs", "edges", "u10", "x"]),
        (["--vars", "?10, rain", "--drop-vars", "u10,edges"], ["rain", "v10", "x", "y"]),
        (["--drop-vars", "*10"], ["crs", "edges", "rain", "x", "y"]),
    ]:
        succeed("rechunk", source, "copy.zarr", "--overwrite", *options)
        assert arrays() == expected
        succeed("verify", source, "copy.zarr", *options)
    assert 'did you mean "rain"' in refuse("plan", source, "--vars", "rian")
    assert "to drop" in succeed("plan", source, "--drop-vars", "snow").stderr
    succeed("repo", "import", source, "a.repo", "--vars", "rain")
    succeed("verify", source, "a.repo", "--vars", "rain")


def test_a_forgotten_target_costs_nothing():
    write("a.nc", [0])
    write("b.nc", [1])
    write("last", [2])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line in [["a.nc", "b.nc"], ["a.nc", "b.nc", "last"], ["a.nc", "b*.nc"]]:
        assert "can't be the target" in refuse("rechunk", *line, "--overwrite")
        assert "can't be the target" in refuse("repo", "import", *line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    succeed("rechunk", "a.nc", "a.zarr")
    assert "must all be files" in refuse("rechunk", "a.zarr", "b.nc", "copy.zarr")
    refuse("rechunk", "a.nc", ".", "--overwrite")
    assert Path("a.nc").exists()


@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_bad_download_is_named(file_format):
    write("a.nc", [0], file_format=file_format)
    write("whole", range(1, 50), file_format=file_format)
    whole = Path("whole").read_bytes()
    for content, cause in [
        (whole[:-1], "cut off"),
        (whole[:60], "cut off"),
        (b"", "empty"),
        (b"\n<!DOCTYPE html>", "HTML"),
    ]:
        Path("b.nc").write_bytes(content)
        for source in ["b.nc", "*.nc"]:
            message = refuse("rechunk", source, "copy.zarr")
            assert "b.nc" in message and cause in message and "again" in message


def test_a_damaged_chunk_is_named():
    with h5py.File("a.h5", "w") as file:
        offset = (
            file.create_dataset("v", data=np.arange(99), chunks=(33,), fletcher32=True)
            .id.get_chunk_info(1)
            .byte_offset
        )
    with open("a.h5", "r+b") as file:
        file.seek(offset)
        file.write(b"\xff")
    message = refuse("rechunk", "a.h5", "copy.zarr")
    assert 'a.h5: variable "v": chunk [1]' in message and "checksum" in message
    refuse("info", "copy.zarr")


def test_a_file_that_changes_between_parts_is_refused():
    write("a.nc", [0])
    write("b.nc", [1])
    job = ["rechunk", "*.nc", "copy.zarr"]
    succeed(*job, "--stage", "0", "--part", "0/2")
    shutil.copy2("b.nc", "kept")
    write("b.nc", [1], 7)
    refuse(*job, "--stage", "0", "--part", "1/2")
    refuse(*job, "--resume")
    shutil.copy2("kept", "b.nc")
    succeed(*job, "--resume")
    assert column() == [0, 1]


def test_one_odd_variable_blocks_no_other():
    with h5py.File("a.h5", "w") as file:
        file["good"] = [1, 2]
        file["loop"] = h5py.SoftLink("/loop")
        file["group/up"] = file["/"]
        file["nowhere"] = h5py.SoftLink("/gone")
        file.create_dataset("ragged", (1,), h5py.vlen_dtype("i4"))
        file.create_dataset("filtered", (4,), "i4", compression=40000, allow_unknown_filter=True)
        bfloat16 = h5py.h5t.IEEE_F32LE.copy()
        bfloat16.set_fields(15, 7, 8, 0, 7)
        bfloat16.set_size(2)
        h5py.h5d.create(file.id, b"bfloat", bfloat16, h5py.h5s.create_simple((2,)))
    causes = {
        "loop": "loops",
        "group/up": "loops",
        "ragged": "sequences",
        "filtered": "filter 40000",
        "bfloat": "IEEE",
    }
    for name, cause in causes.items():
        message = refuse("rechunk", "a.h5", "copy.zarr", "--vars", name)
        assert "a.h5" in message and cause in message and f'--drop-vars "{name}"' in message
    assert "good" in succeed("info", "a.h5").stdout
    succeed("rechunk", "a.h5", "copy.zarr", "--drop-vars", ",".join(causes))
    assert arrays() == ["good"]


def test_an_unnamed_array_of_xarray():
    xr.DataArray([1.0, 2.0], dims="x").to_netcdf("a.nc")
    succeed("rechunk", "a.nc", "copy.zarr")
    assert_like_xarray("copy.zarr", opened(["a.nc"]))


def test_links_to_other_files_need_a_prefix():
    Path("in/raw").mkdir(parents=True)
    with h5py.File("in/raw/other.h5", "w") as file:
        file["group/v"] = [1, 2]
    np.int16([3, 4]).tofile("in/raw/values")
    with h5py.File("in/a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("raw/other.h5", "/group")
        file.create_dataset("outside", (2,), "i2", external=[("raw/values", 0, 4)])
    for allowed in [[], ["--allow-prefix", "in/ra"], ["--allow-prefix", "in/raw/deeper"]]:
        for name in ["linked", "outside"]:
            assert "--allow-prefix" in refuse("rechunk", "in/a.h5", "copy.zarr", "--vars", name, *allowed)
    succeed("rechunk", "in/a.h5", "copy.zarr", "--allow-prefix", "in/raw")
    copy = zarr.open_group("copy.zarr")
    assert (copy["linked/v"][:].tolist(), copy["outside"][:].tolist()) == ([1, 2], [3, 4])

    with h5py.File("in/a.h5", "w") as file:
        file["up"] = h5py.ExternalLink("raw/../../secret.h5", "/")
        file["self"] = h5py.ExternalLink("a.h5", "/self")
    assert "--allow-prefix" in refuse("plan", "in/a.h5", "--vars", "up", "--allow-prefix", "in")
    assert "loops" in refuse("plan", "in/a.h5", "--vars", "self", "--allow-prefix", "in")


def test_kerchunk_references():
    paths = [Path(shutil.copy(path, ".")).absolute() for path in DAILY[:3]]
    singles = [SingleHdf5ToZarr(str(path), inline_threshold=300).translate() for path in paths]
    for nth, references in enumerate(singles):
        Path(f"{nth}.json").write_text(json.dumps(references))
    assert "--allow-prefix" in refuse("rechunk", "0.json", "copy.zarr")
    succeed("rechunk", "?.json", "copy.zarr", "--allow-prefix", ".")
    assert_like_xarray("copy.zarr", opened(paths, "time"))

    joined = MultiZarrToZarr(
        singles, concat_dims=["time"], coo_map={"time": "cf:time"}, identical_dims=["lat", "lon", "land"]
    )
    Path("all.json").write_text(json.dumps(joined.translate()))
    succeed("verify", "all.json/t2m", "copy.zarr/t2m", "--allow-prefix", Path.cwd().as_uri())
    paths[1].unlink()
    assert paths[1].name in refuse("rechunk", "all.json", "other.zarr", "--allow-prefix", ".")
    Path("cut.json").write_text(Path("all.json").read_text()[:-9])
    assert "cut off" in refuse("info", "cut.json")


@pytest.fixture
def server(tmp_path):
    """Serves the working folder. Gives its URL, the paths asked for, and hooks to call for each request."""
    requests, hooks = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            for hook in hooks:
                hook()
            path = tmp_path / self.path.lstrip("/")
            if not path.is_file():
                return self.send_error(404)
            content = path.read_bytes()
            first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
            part = content[int(first) : int(last or len(content)) + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{int(first) + len(part) - 1}/{len(content)}")
            self.send_header("Content-Length", str(len(part)))
            self.send_header("ETag", f'"{hash(content)}"')
            self.end_headers()
            return self.wfile.write(part)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", requests, hooks
        http.shutdown()


def test_a_header_costs_few_requests(server):
    url, requests, _ = server
    names = [Path(shutil.copy(path, ".")).name for path in DAILY]
    succeed("plan", *(f"{url}/{name}" for name in names))
    assert requests.count(f"/{names[3]}") == 2
    succeed("rechunk", *(f"{url}/{name}" for name in names), "copy.zarr")
    assert_like_xarray("copy.zarr", opened(DAILY, "time"))


@pytest.mark.parametrize("hours", [[0, 1], [0, 1, 2]], ids=["same size", "longer"])
def test_a_file_that_changes_during_a_run_is_refused(server, hours):
    url, requests, hooks = server
    write("a.nc", [0, 1], file_format="NETCDF3_CLASSIC")
    write("new", hours, 7, file_format="NETCDF3_CLASSIC")
    # Once the target is claimed, the header has been read and the values have not.
    hooks.append(lambda: Path("copy.zarr").exists() and shutil.copy("new", "a.nc"))
    message = refuse("rechunk", f"{url}/a.nc", "copy.zarr", "--threads", "1")
    assert "a.nc" in message and "changed" in message and requests
    refuse("info", "copy.zarr")


def test_a_file_that_arrives_during_a_run_is_not_left_out(server):
    url, _, hooks = server
    write("in/a.nc", [0])
    write("b.nc", [1], file_format="NETCDF3_CLASSIC")
    write("late", [2])
    hooks.append(lambda: Path("copy.zarr").exists() and shutil.copy("late", "in/c.nc"))
    message = refuse("rechunk", "in/*.nc", f"{url}/b.nc", "copy.zarr", "--threads", "1")
    assert "c.nc: the file has arrived" in message and "--resume" not in message
    refuse("info", "copy.zarr")
    # What the job writes itself is no new source.
    succeed("rechunk", "in/**/*", "in/copy.zarr")
    assert column("in/copy.zarr") == [0, 2]


def steps(path, first, values, dtype="i1", fill=None, **attributes):
    """A file whose `v` has these stored values along `time`, and these attributes."""
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", len(values))
        file.createVariable("time", "i4", ["time"])[:] = first + np.arange(len(values))
        if isinstance(dtype, dict):
            dtype = file.createEnumType("i1", "kind", dtype)
        variable = file.createVariable("v", dtype, ["time"], fill_value=fill)
        variable[:] = np.array(values, object if dtype is str else None)
        variable.setncatts(attributes)


@pytest.mark.parametrize(
    ("values", "ours", "theirs", "named"),
    [
        (["NA"], {"dtype": str, "fill": "NA"}, {"dtype": str, "fill": "--"}, '"--"'),
        ([b"a"], {"dtype": "S1", "fill": b"a"}, {"dtype": "S1", "fill": b"b"}, "_FillValue"),
        ([b"a"], {"dtype": "S1", "_Encoding": "latin1"}, {"dtype": "S1", "_Encoding": "utf-8"}, '"latin1"'),
        ([0], {"dtype": {"land": 0, "sea": 1}}, {"dtype": {"land": 1, "sea": 0}}, '"sea"=0'),
        ([0], {"units": "m"}, {"units": "m "}, '"m" and "m "'),
    ],
)
def test_elements_that_mean_something_else_are_not_joined(values, ours, theirs, named):
    steps("a.nc", 0, values, **ours)
    steps("b.nc", 1, values, **ours)
    succeed("plan", "*.nc")
    steps("c.nc", 2, values, **theirs)
    message = refuse("rechunk", "*.nc", "copy.zarr")
    assert named in message and "c.nc" in message


def test_bools_are_not_joined_with_numbers():
    write("a.nc", [0], wet=("time", [True]))
    write("b.nc", [1], wet=("time", np.int8([3])))
    assert '"bool"' in refuse("plan", "*.nc")


def test_flags_that_differ_are_a_warning():
    steps("a.nc", 0, [0], flag_meanings="land sea")
    steps("b.nc", 1, [0], flag_meanings="sea land")
    assert "flag_meanings" in succeed("plan", "*.nc").stderr


def test_a_valid_range_is_unpacked_with_the_values():
    packing = {"add_offset": 280.0, "valid_range": np.int16([-100, 50])}
    steps("a.nc", 0, [1], "i2", scale_factor=0.25, **packing)
    steps("b.nc", 1, [1], "i2", scale_factor=-0.5, **packing)
    succeed("rechunk", "*.nc", "copy.zarr")
    assert zarr.open_array("copy.zarr/v").attrs["valid_range"] == [255, 330]


@pytest.mark.parametrize(
    ("dtype", "stored", "unsigned", "expected"),
    [("i2", [-100, 50], {}, [230, 305]), ("i1", [2, -6], {"_Unsigned": "true"}, [281, 405])],
)
def test_unpack_gives_the_valid_range_that_a_join_does(dtype, stored, unsigned, expected):
    packing = {"scale_factor": 0.5, "add_offset": 280.0, "valid_range": np.array(stored, dtype)}
    steps("a.nc", 0, [3], dtype, **packing, **unsigned)
    succeed("rechunk", "a.nc", "copy.zarr", "--unpack")
    assert zarr.open_array("copy.zarr/v").attrs["valid_range"] == expected


def test_each_group_keeps_its_own_steps():
    def grouped(path, **times):
        groups = {name: xr.Dataset({"v": ("time", own)}, {"time": own}) for name, own in times.items()}
        xr.DataTree.from_dict(groups).to_netcdf(path)

    grouped("0.nc", a=[0, 1], b=[10, 11])
    grouped("1.nc", a=[1, 2], b=[11, 12])
    succeed("rechunk", "*.nc", "copy.zarr", "--overlap", "first")
    assert zarr.open_array("copy.zarr/b/v")[:].tolist() == [10, 11, 12]
    grouped("1.nc", a=[1, 2], b=[12, 13])
    assert '"b/time"' in refuse("plan", "*.nc", "--overlap", "first")
    grouped("1.nc", a=[2, 3], b=[8, 9])
    assert '"b/time"' in refuse("plan", "*.nc")
    assert succeed("read", "*.nc/b/v").stdout.split() == ["8", "9", "10", "11"]


def test_bounds_keep_the_units_of_a_dropped_coordinate():
    for day in [1, 2]:
        time = ("time", [0], {"units": f"days since 2000-01-0{day}", "bounds": "edges"})
        xr.Dataset({"edges": (("time", "n"), [[0, 1]])}, {"time": time}).to_netcdf(f"{day}.nc")
    succeed("rechunk", "*.nc", "copy.zarr", "--concat", "time", "--drop-vars", "time")
    assert np.array_equal(xr.open_zarr("copy.zarr").edges, opened(["1.nc", "2.nc"], "time").edges)


def test_strings_of_several_widths_are_padded():
    names = ["Oslo", "Trondheim", "Bø", "Bergen"]
    for hour, name in enumerate(names):
        write(f"{hour}.nc", [hour], file_format="NETCDF3_CLASSIC", name=("time", [name]))
    for chunks in ["time=-1", "time=1,string9=2"]:
        succeed("rechunk", "*.nc", "copy.zarr", "--overwrite", "--chunks", chunks)
        assert xr.open_zarr("copy.zarr").name.values.tolist() == names
        succeed("verify", "*.nc", "copy.zarr")


def test_a_glob_leads_through_no_dangling_link():
    write("2000/a.nc", [0])
    Path("2001").symlink_to("unmounted/2001")
    for glob in ["*/*.nc", "**/*.nc", "*/a.nc"]:
        assert "2001: the glob leads through this link" in refuse("plan", glob)
    succeed("plan", "2*0/*.nc")


def test_a_streamed_file_ends_with_a_whole_record():
    with netCDF4.Dataset("whole", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("time", None)
        file.createVariable("time", "i4", ["time"])[:] = [0, 1, 2]
        file.createVariable("v", "i2", ["time"])[:] = [5, 6, 7]
    streamed = b"CDF\x01\xff\xff\xff\xff" + Path("whole").read_bytes()[8:]
    # The last two bytes are padding.
    for content in [streamed, streamed[:-2]]:
        Path("a.nc").write_bytes(content)
        assert succeed("read", "a.nc/v").stdout.split() == ["5", "6", "7"]
    for lost in [3, 7]:
        Path("a.nc").write_bytes(streamed[:-lost])
        assert "cut off" in refuse("plan", "a.nc")


def test_no_option_is_idle_in_silence():
    write("a.nc", [1, 0, 1], [[1], [2], [3]])
    for overlap, expected in {"first": [2, 1], "last": [2, 3]}.items():
        succeed("rechunk", "a.nc", "copy.zarr", "--overlap", overlap, "--overwrite")
        assert column() == expected
    assert "leaves no variable" in refuse("plan", "a.nc", "--vars", "v", "--drop-vars", "v")
    assert "can't be the target" in refuse("rechunk", "a.nc", "c*.nc")
    unlabelled = ["--concat", "time", "--drop-vars", "time"]
    assert "twice" in refuse("plan", "a.nc", "./a*.nc", *unlabelled)
    assert "no coordinate" in refuse("plan", "a.nc", "--overlap", "first", *unlabelled)


def test_dates_are_shown_beside_a_variable_of_files():
    write("a.nc", [0], units="days since 2020-01-01")
    write("b.nc", [1], units="days since 2020-01-01")
    assert "2020-01-02" in succeed("read", "b.nc/v", "--dates").stdout
    assert "time 1  2020-01-02" in succeed("read", "*.nc/v", "--dates").stdout


def test_a_mistake_is_told_its_cause():
    for nth in [0, 1]:
        write(f"in/{nth}.nc", [nth])
        write(f"months{nth}.nc", [0], units=f"months since 200{nth}-01-01")
        xr.Dataset({"v": ("x", [1])}, {"time": nth}).to_netcdf(f"scalar{nth}.nc")
    Path("page.nc").write_text("<html>")
    for line, cause in [
        (["in"], "'in/*.nc'"),
        (["in/**.nc"], "** must stand alone"),
        (["in/{0,1}.nc"], "no {a,b}"),
        (["in/*.nc", "--vars", "x"], "what is chosen"),
        (["months?.nc"], '"months since 2001-01-01"'),
        (["scalar?.nc"], "can't make a new dimension"),
        (["scalar?.nc", "--concat", "time"], "can't make a new dimension"),
    ]:
        assert cause in refuse("rechunk", *line, "copy.zarr")
    assert "can't be the target" in refuse("rechunk", "in/0.nc", "in/1.nc", "page.nc")
