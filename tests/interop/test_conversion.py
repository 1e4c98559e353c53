"""A copy opens where its source did, whoever wrote the source and whichever format the copy has."""

import json
import subprocess

import netCDF4
import numcodecs
import numpy as np
import pytest
import tensorstore
import xarray as xr
import zarr
import zfpy
from command import command

formats = pytest.mark.parametrize("to", [2, 3], ids="to_v{}".format)
# With the source's own chunks, bytes move undecoded wherever they can.
cuts = pytest.mark.parametrize("chunks", ["4,5", "3,7"])
FIELD = np.random.default_rng(1).uniform(270, 290, (7, 10))


def codec(name, **configuration):
    return {"name": name, "configuration": configuration}


def edit(document, **members):
    document.write_text(json.dumps(json.loads(document.read_text()) | members))


def run(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True, check=False)


PACKED = [codec("scale_offset", offset=-100, scale=4), codec("cast_value", data_type="uint16")]
SOURCES = {
    "pcodec_v2": {"zarr_format": 2, "compressors": numcodecs.PCodec(), "order": "F"},
    "pcodec_v3": {"serializer": codec("numcodecs.pcodec", level=4)},
    "zfpy_v2": {"zarr_format": 2, "compressors": numcodecs.ZFPY(tolerance=0.1)},
    "zfpy_v3": {"serializer": codec("numcodecs.zfpy", mode=2, rate=12)},
    "packed": {"filters": PACKED},
    "quantize": {"zarr_format": 2, "filters": [numcodecs.Quantize(2, "<f8", "<f4")]},
    "packbits": {"zarr_format": 2, "filters": [numcodecs.PackBits()], "data": FIELD > 280},
}


@formats
@cuts
@pytest.mark.parametrize("name", SOURCES)
def test_values_are_kept(source, rechunk, name, chunks, to):
    original = zarr.create_array(source, chunks=(4, 5), **{"data": FIELD} | SOURCES[name])
    target = rechunk("--chunks", chunks, "--zarr-format", to)
    np.testing.assert_array_equal(zarr.open_array(target)[:], original[:])


@formats
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "u8", "M8[s]"])
def test_pcodec_can_be_chosen(source, rechunk, dtype, to):
    values = (FIELD - 200).astype("i8").astype(dtype)
    zarr.create_array(source, data=values)
    target = rechunk("--chunks", "3,7", "--codec", "pcodec:5", "--zarr-format", to)
    np.testing.assert_array_equal(zarr.open_array(target)[:], values)


def test_the_zfp_extension_is_zfp_without_its_header(source, rechunk):
    zarr.create_array(source, data=FIELD)
    target = rechunk("--codec", json.dumps(codec("zfp", mode="fixed_accuracy", tolerance=0.1)))
    assert (target / "c/0/0").read_bytes() == zfpy.compress_numpy(FIELD, tolerance=0.1, write_header=False)
    expected = zfpy.decompress_numpy(zfpy.compress_numpy(FIELD, tolerance=0.1))
    np.testing.assert_array_equal(zarr.open_array(rechunk("--codec", "zstd", source=target))[:], expected)


@formats
@cuts
def test_what_netcdf_compresses(source, rechunk, chunks, to):
    variables = {
        "shuffled": {"compression": "zlib", "fletcher32": True},
        "fast": {"compression": "zstd", "complevel": -3},
    }
    with netCDF4.Dataset(f"file://{source}#mode=nczarr,file", "w") as dataset:
        dataset.createDimension("y", 7)
        dataset.createDimension("x", 10)
        for name, options in variables.items():
            dataset.createVariable(name, "f8", ("y", "x"), chunksizes=(4, 5), **options)[:] = FIELD
    target = rechunk("--chunks", chunks, "--zarr-format", to)
    for name in variables:
        np.testing.assert_array_equal(zarr.open_array(target / name)[:], FIELD)
    if to == 2:
        with netCDF4.Dataset(f"file://{target}#mode=nczarr,file") as copy:
            np.testing.assert_array_equal(copy["shuffled"][:], FIELD)


@formats
def test_empty_strings_stay_empty(source, rechunk, to):
    words = ["a", "b", "", ""]
    xr.Dataset({"v": ("x", np.array(words, object))}).to_zarr(source, zarr_format=2, consolidated=False)
    edit(source / "v/.zarray", fill_value=0)
    target = rechunk("--chunks", "2", "--zarr-format", to)
    assert zarr.open_array(target / "v")[:].tolist() == words
    assert xr.open_zarr(target, consolidated=False).v.values.tolist() == words


def test_a_v3_fill_does_not_become_a_mask(source, rechunk):
    dataset = xr.Dataset({"v": ("x", np.array([0, 1, 255, 255], "u1"))})
    dataset.to_zarr(source, encoding={"v": {"fill_value": 255, "chunks": (2,)}})
    assert not (source / "v/c/1").exists()
    xr.testing.assert_identical(xr.open_zarr(rechunk("--zarr-format", 2)), dataset)


def opens_in_tensorstore(path, zarr_format):
    try:
        tensorstore.open(
            {"driver": {2: "zarr", 3: "zarr3"}[zarr_format], "kvstore": f"file://{path}"}
        ).result()
    except ValueError:
        return False
    return True


@pytest.mark.parametrize(
    ("start", "compressor"),
    [
        *((2, numcodecs.get_codec({"id": name})) for name in ["blosc", "bz2", "gzip", "lz4", "zlib", "zstd"]),
        *((3, codec("zstd", level=1, checksum=checksum)) for checksum in [False, True]),
        (3, codec("crc32c")),
    ],
    ids=str,
)
def test_the_warning_names_tensorstore_exactly_when_it_is_lost(source, tmp_path, start, compressor):
    zarr.create_array(source, data=FIELD, zarr_format=start, compressors=compressor)
    target, to = tmp_path / "target.zarr", 5 - start
    done = run("rechunk", source, target, "--zarr-format", to)
    assert done.returncode == 0
    is_lost = opens_in_tensorstore(source, start) and not opens_in_tensorstore(target, to)
    assert ("TensorStore" in done.stderr) == is_lost


@pytest.fixture
def with_unknown_codec(source):
    """A group with an ordinary array, and one whose serializer zgrid has never heard of."""
    group = zarr.create_group(source)
    group.create_array("known", data=FIELD, chunks=(4, 5), dimension_names=["y", "x"])
    group.create_array("odd", data=FIELD, chunks=(4, 5), dimension_names=["row", "column"])
    edit(source / "odd/zarr.json", codecs=[codec("example.jpeg", quality=9)])
    (source / "odd/c/1/1").unlink()


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("c/*/*")}


@pytest.mark.usefixtures("with_unknown_codec")
def test_an_unknown_codec_is_copied_undecoded(source, rechunk):
    sharded = rechunk("--chunks", "y=7", "--shards", "row=8")
    assert run("verify", source, sharded).returncode == 0
    target = rechunk("--chunks", "y=7")
    assert files(target / "odd") == files(source / "odd")
    assert json.loads((target / "odd/zarr.json").read_text())["codecs"] == [codec("example.jpeg", quality=9)]
    np.testing.assert_array_equal(zarr.open_array(target / "known")[:], FIELD)
    for options in [("--chunks", "row=2"), ("--codec", "zstd"), ("--select", "row=1:5")]:
        with pytest.raises(RuntimeError, match=r"odd.*example\.jpeg"):
            rechunk(*options)


@pytest.mark.usefixtures("with_unknown_codec")
@pytest.mark.parametrize("key", ["c/0/1", "c/1/1"], ids=["changed", "added"])
def test_verify_names_what_it_cannot_decode(source, rechunk, key):
    target = rechunk()
    assert run("verify", source, target).returncode == 0
    (target / "odd" / key).write_bytes(b"other bytes")
    for done in [run("verify", source, target), run("verify", target, source), run("verify", source)]:
        assert done.returncode == 1
        assert "example.jpeg" in done.stdout
        assert "known" not in done.stdout.replace("unknown", "")
