"""Running the command on netCDF and HDF5 files, and comparing copies with what other libraries read."""

import subprocess
import warnings

import h5py
import netCDF4
import numpy as np
import xarray as xr
import zarr
from command import command
from numpy.lib.recfunctions import repack_fields


def run(*arguments):
    """Returns the finished process, which may have failed but not crashed."""
    done = subprocess.run(command(*arguments), capture_output=True, text=True, check=False, timeout=120)
    assert done.returncode in (0, 1, 2) and "panicked" not in done.stderr, done.stderr
    return done


def succeed(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr + done.stdout
    return done


def refuse(*arguments):
    """Returns the message."""
    done = run(*arguments)
    assert done.returncode != 0, done.stdout
    return done.stderr


def assert_same_elements(found, expected, name):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape, name
    if found.dtype.kind in "TU":
        texts = [text.decode() if isinstance(text, bytes) else text for text in expected.ravel().tolist()]
        assert found.ravel().tolist() == texts, name
        return
    # zarr-python and h5py give a lone string of bytes without its padding.
    if found.dtype.kind == "S" and not found.shape:
        assert found == expected, name
        return
    packed = repack_fields(expected.dtype, recurse=True).newbyteorder("<")
    assert (found.dtype.kind, found.dtype.itemsize) == (packed.kind, packed.itemsize), name
    assert found.tobytes() == expected.astype(packed).tobytes(), name


def assert_like_h5py(copy, path, left_out=()):
    """Every dataset has its very bits in the copy."""
    group = zarr.open_group(copy, mode="r")

    def compare(name, node):
        if isinstance(node, h5py.Dataset) and node.shape is not None and name not in left_out:
            assert_same_elements(group[name][...], node[...], name)

    with h5py.File(path) as file:
        file.visititems(compare)


def assert_like_netcdf4(copy, path):
    """Every variable has its dimensions and its stored bits in the copy, and the copy has no others."""

    def compare(theirs, ours):
        assert set(ours.array_keys()) == set(theirs.variables)
        for name, variable in theirs.variables.items():
            assert tuple(ours[name].metadata.dimension_names or ()) == variable.dimensions, name
            assert_same_elements(ours[name][...], variable[...], name)
        for name, group in theirs.groups.items():
            compare(group, ours[name])

    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        compare(file, zarr.open_group(copy, mode="r"))


def opened(paths, dimension=None, **options):
    """What xarray reads from one file, or from several joined in this order."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        datasets = [xr.load_dataset(path, **options) for path in paths]
    if dimension is None:
        return datasets[0]
    return xr.concat(
        datasets, dimension, data_vars="minimal", coords="minimal", compat="equals", join="exact"
    )


def assert_like_xarray(copy, expected, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = xr.open_zarr(copy, chunks=None, **options).load()
    for name, variable in expected.variables.items():
        # JSON can't say that a scale factor has 32 bits, so xarray unpacks the copy in 64.
        if variable.dtype == "f4" and found[name].dtype == "f8" and "scale_factor" in found[name].encoding:
            rounding = 2e-7 * np.abs(np.nan_to_num(variable.values)).max(initial=0)
            rounding += 2e-7 * abs(found[name].encoding.get("add_offset", 0))
            np.testing.assert_allclose(found[name], variable, atol=rounding)
            found[name] = found[name].variable.copy(data=variable.values)
        elif found[name].dtype.kind == "T":
            found[name] = found[name].variable.copy(data=found[name].values.astype(object))
    # xarray hides these attributes of a Zarr group, though the copy has them.
    shown = {name: value for name, value in expected.attrs.items() if not name.lower().startswith("_nc")}
    xr.testing.assert_identical(found, expected.drop_attrs(deep=False).assign_attrs(shown))
