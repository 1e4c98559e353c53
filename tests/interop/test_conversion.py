"""A copy opens where its source did, whoever wrote the source and whichever format the copy has."""

import json

import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
import zfpy

formats = pytest.mark.parametrize("to", [2, 3], ids="to_v{}".format)
# With the source's own chunks, bytes move undecoded wherever they can.
cuts = pytest.mark.parametrize("chunks", ["4,5", "3,7"])
FIELD = np.random.default_rng(1).uniform(270, 290, (7, 10))


def codec(name, **configuration):
    return {"name": name, "configuration": configuration}


def edit(document, **members):
    document.write_text(json.dumps(json.loads(document.read_text()) | members))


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
