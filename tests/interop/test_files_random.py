"""Files with seeded random layouts, written by netCDF4-python and h5py, against what those read back."""

import io

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
from files import assert_like_h5py, assert_like_netcdf4, assert_like_xarray, opened, succeed

CLASSIC_TYPES = ["i1", "i2", "i4", "f4", "f8", "S1"]
NEWER_TYPES = ["u1", "u2", "u4", "i8", "u8"]
FORMATS = [
    "NETCDF3_CLASSIC",
    "NETCDF3_64BIT_OFFSET",
    "NETCDF3_64BIT_DATA",
    "NETCDF4_CLASSIC",
    "NETCDF4",
    "NETCDF4",
]
RECORD = np.dtype(
    {"names": ["b", "a", "c"], "formats": [">f8", "<i2", "S3"], "offsets": [8, 2, 17], "itemsize": 24}
)
H5_TYPES = [
    "u1",
    "<i2",
    ">i2",
    ">u4",
    "<i8",
    "<f2",
    "<f4",
    ">f4",
    ">f8",
    "<c8",
    ">c16",
    "?",
    "S5",
    RECORD,
    str,
]
H5_FILTERS = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True, "fletcher32": True},
    {"compression": "lzf", "shuffle": True},
    {"compression": "szip", "compression_opts": ("nn", 4)},
    {"fletcher32": True},
    {"scaleoffset": 0},
    hdf5plugin.Zstd(),
    hdf5plugin.LZ4(nbytes=64),
    hdf5plugin.BZip2(),
    hdf5plugin.Blosc("zstd", shuffle=2),
    hdf5plugin.Bitshuffle(nelems=16, cname="lz4"),
    hdf5plugin.Bitshuffle(cname="zstd"),
    hdf5plugin.Bitshuffle(cname="none"),
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def values(rng, shape, dtype):
    """Few distinct values or many, so that some chunks compress and some skip their filter."""
    numbers = rng.integers(0, pick(rng, [2, 120]), shape)
    if dtype is str:
        return np.vectorize(lambda n: "é" * (n % 4) + "x" * (n // 9), otypes=[object])(numbers)
    if np.dtype(dtype).names:
        records = np.zeros(shape, dtype)
        for name in dtype.names:
            records[name] = values(rng, shape, dtype[name])
        return records
    return np.asarray(numbers * (1 - 2j) if np.dtype(dtype).kind == "c" else numbers).astype(dtype)


def box(rng, shape):
    """All of a shape, or a part of it, which leaves chunks unwritten."""
    starts = [rng.integers(length) if rng.random() < 0.3 else 0 for length in shape]
    ends = [
        rng.integers(a + 1, b + 1) if rng.random() < 0.3 else b for a, b in zip(starts, shape, strict=True)
    ]
    return tuple(map(slice, starts, ends)), tuple(b - a for a, b in zip(starts, ends, strict=True))


def add_netcdf_variable(rng, group, name, lengths, file_format):
    is_hdf5 = file_format.startswith("NETCDF4")
    names = list(rng.permutation(list(lengths))[: rng.integers(4)])
    # netCDF-C misplaces values if a variable is shorter than an unlimited dimension that isn't its first.
    names.sort(key=lambda dimension: dimension != "time")
    types = CLASSIC_TYPES + NEWER_TYPES * (file_format in ("NETCDF4", "NETCDF3_64BIT_DATA"))
    dtype, options = pick(rng, types + [str] * (file_format == "NETCDF4")), {}
    is_number = dtype not in (str, "S1")
    if is_number and rng.random() < 0.5:
        options["fill_value"] = 7
    stored = dtype
    if is_hdf5 and is_number and rng.random() < 0.3:
        stored, options["endian"] = ">" + dtype, "big"
    if is_hdf5 and names and rng.random() < 0.7:
        options["chunksizes"] = [rng.integers(1, lengths[name] + 1) for name in names]
        if dtype is not str:
            options["compression"] = pick(rng, [None, "zlib", "zlib", "zstd"])
            options |= {"shuffle": rng.random() < 0.5, "fletcher32": rng.random() < 0.3}
    variable = group.createVariable(name, stored, names, **options)
    variable.set_auto_maskandscale(False)
    for nth in range(pick(rng, [0, 2, 12])):
        value = pick(rng, ["text é", "", np.float32(0.1), np.nan, np.int16([1, -2]), np.float64([2.5])])
        variable.setncattr(f"a{nth}", value)
    if rng.random() < 0.9 or dtype is str:
        part, shape = box(rng, [lengths[name] for name in names])
        written = values(rng, shape, dtype)
        variable[part or ...] = written if names or dtype is not str else written.item()


@pytest.mark.parametrize("seed", range(18))
def test_netcdf(seed, tmp_path):
    rng, path, copy = np.random.default_rng(seed), tmp_path / "random.nc", tmp_path / "copy.zarr"
    file_format = FORMATS[seed % len(FORMATS)]
    lengths = {name: rng.integers(1, 12) for name in ["time", "y", "x", "n"]}
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        file.title = "random"
        for name, length in lengths.items():
            file.createDimension(name, None if name == "time" else length)
        file.createVariable("x", "f4", ["x"])[:] = np.arange(lengths["x"])
        groups = [file, file.createGroup("a/b")] if file_format == "NETCDF4" else [file]
        for nth in range(pick(rng, [1, 2, 14])):
            add_netcdf_variable(rng, pick(rng, groups), f"v{nth}", lengths, file_format)
    succeed("rechunk", path, copy, *pick(rng, [[], ["--chunks", "x=2"]]))
    assert_like_netcdf4(copy, path)
    assert_like_xarray(copy, opened([path]))
    succeed("verify", path, copy)


def is_taken(filters, shape, dtype, chunks):
    """HDF5 refuses some filters for some types and chunks. Scale-offset would round floats."""
    with h5py.File(io.BytesIO(), "w") as trial:
        try:
            trial.create_dataset("trial", shape, dtype, chunks=chunks, **filters)
        except (ValueError, TypeError):
            return False
    return "scaleoffset" not in filters or np.dtype(dtype).kind in "iu"


def add_h5_dataset(rng, group, name):
    shape, dtype = tuple(rng.integers(1, 14, rng.integers(4))), pick(rng, H5_TYPES)
    if len(shape) == 1 and rng.random() < 0.3:
        # Enough chunks for an index of several levels or pages.
        shape = (1500,)
    kind, options = "O" if dtype is str else np.dtype(dtype).kind, {}
    if shape and rng.random() < 0.8:
        options["chunks"] = tuple(rng.integers(1, min(length, 13) + 1) for length in shape)
        options["maxshape"] = tuple(pick(rng, [length, length, length + 9, None]) for length in shape)
        filters = dict(pick(rng, H5_FILTERS))
        if kind != "O" and is_taken(filters, shape, dtype, options["chunks"]):
            options |= filters
    elif rng.random() < 0.3 and np.prod(shape) < 1000 and shape:
        options["dcpl"] = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        options["dcpl"].set_layout(h5py.h5d.COMPACT)
    if kind in "iuf" and rng.random() < 0.5:
        options["fillvalue"] = 9
    dataset = group.create_dataset(name, shape, h5py.string_dtype() if dtype is str else dtype, **options)
    if rng.random() < 0.9:
        part, extent = box(rng, shape)
        dataset[part] = values(rng, extent, dtype)
    if "maxshape" in options and rng.random() < 0.2:
        dataset.resize([max(length - 2, 1) for length in shape])


@pytest.mark.parametrize("seed", range(6))
def test_hdf5(seed, tmp_path):
    rng, path, copy = np.random.default_rng(seed), tmp_path / "random.h5", tmp_path / "copy.zarr"
    options = {"libver": ["earliest", "v110", "latest"][seed % 3], "userblock_size": pick(rng, [0, 0, 1024])}
    with h5py.File(path, "w", track_order=rng.random() < 0.5, **options) as file:
        groups = [file, file.create_group("a"), file.create_group("a/b")]
        for nth in range(30):
            add_h5_dataset(rng, pick(rng, groups), f"d{nth}")
    succeed("rechunk", path, copy, "--chunks", "auto")
    assert_like_h5py(copy, path)


@pytest.mark.parametrize("seed", range(10))
def test_joins(seed, tmp_path):
    """Files of uneven lengths, each with its own format, chunks, time units and perhaps packing."""
    rng, copy, paths, hour = np.random.default_rng(seed), tmp_path / "copy.zarr", [], 0
    calendar, is_repacked = pick(rng, ["standard", "noleap", "360_day", "julian"]), seed % 2 == 1
    for number in rng.permutation(rng.integers(2, 6)):
        length = rng.integers(1, 9)
        dates = netCDF4.num2date(hour + 6 * np.arange(length + 1), "hours since 2000-02-27", calendar)
        hour += 6 * length
        paths.append(tmp_path / f"{number}.nc")
        with netCDF4.Dataset(paths[-1], "w", format=pick(rng, FORMATS)) as file:
            for name, size in {"time": None, "x": 7, "ends": 2}.items():
                file.createDimension(name, size)
            file.createVariable("x", "f8", ["x"])[:] = np.arange(7) / 3
            unit, dtype = pick(rng, [("hours", "i4"), ("days", "f8"), ("minutes", "i4"), ("hours", "f4")])
            units = f"{unit} since 2000-0{rng.integers(1, 4)}-01"
            counts = netCDF4.date2num(dates, units, calendar)
            time = file.createVariable("time", dtype, ["time"])
            time.setncatts({"units": units, "calendar": calendar, "bounds": "bounds"})
            time[:] = counts[:-1]
            file.createVariable("bounds", dtype, ["time", "ends"])[:] = np.stack([counts[:-1], counts[1:]], 1)
            chunks = {"chunksizes": rng.integers(1, 8, 2), "zlib": True} if file.disk_format == "HDF5" else {}
            field = file.createVariable(
                "v", "i2", ["time", "x"], fill_value=-9 - number * is_repacked, **chunks
            )
            if is_repacked:
                precision = pick(rng, [np.float32, np.float64])
                field.setncatts({"scale_factor": precision(rng.random()), "add_offset": precision(number)})
            field.set_auto_maskandscale(False)
            part, shape = box(rng, (length, 7))
            field[part] = rng.integers(-12, 3000, shape)
    done = succeed("rechunk", tmp_path / "*.nc", copy, *pick(rng, [[], ["--chunks", "time=5,x=3"]]))
    assert ("unpacked" in done.stderr) == is_repacked and "gap" not in done.stderr
    assert_like_xarray(copy, opened(paths, "time"))
    succeed("verify", tmp_path / "*.nc", copy)
