"""A made-up weather dataset, of any size."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr


def weather(time, lat, lon):
    """Air temperature everywhere, and sea temperature that is NaN over land."""
    rng = np.random.default_rng(0)
    lats = (np.arange(lat) + 0.5) * 180 / lat - 90
    lons = (np.arange(lon) + 0.5) * 360 / lon
    hours = np.arange(time, dtype="f4")[:, None, None] * 6
    y, x = np.radians(lats, dtype="f4")[:, None], np.radians(lons, dtype="f4")
    land = np.sin(2 * x + 1) * np.cos(3 * y) + 0.5 * np.sin(5 * x) * np.sin(2 * y) > 0.45

    def field(mean, daily, noise):
        values = mean + daily * np.sin(x + hours * np.float32(np.pi / 12))
        values += noise * rng.standard_normal(values.shape, dtype="f4")
        return np.round(values * 16) / 16

    air = field(248 + 52 * np.cos(y), np.where(land, 6, 1).astype("f4"), 0.8)
    sea = field(271.5 + 30 * np.cos(y) ** 2, np.full(land.shape, 0.3, "f4"), 0.1)
    sea[:, land] = np.nan
    dims = ("time", "lat", "lon")
    return xr.Dataset(
        {
            "t2m": (dims, air, {"long_name": "2 metre temperature", "units": "K"}),
            "sst": (dims, sea, {"long_name": "sea surface temperature", "units": "K"}),
            "land": (dims[1:], land, {"long_name": "land mask"}),
        },
        coords={
            "time": pd.date_range("2024-01-01", periods=time, freq="6h"),
            "lat": ("lat", lats, {"units": "degrees_north"}),
            "lon": ("lon", lons, {"units": "degrees_east"}),
        },
        attrs={"title": "Synthetic weather", "Conventions": "CF-1.8"},
    )


def write_maps(dataset, path, zarr_format):
    """Stores one time step a chunk, as models write their output."""
    maps = {name: {"chunks": (1, *v.shape[1:])} for name, v in dataset.items() if "time" in v.dims}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        dataset.to_zarr(path, mode="w", zarr_format=zarr_format, encoding=maps)


def write_days(dataset, folder):
    """Stores a netCDF-4 file for each day, with time units of its own, as archives hand them out."""
    folder.mkdir(exist_ok=True)
    for day, part in dataset.resample(time="1D"):
        name = pd.Timestamp(day).strftime("%Y-%m-%d")
        maps = {
            name: {"zlib": True, "chunksizes": (1, *v.shape[1:])}
            for name, v in part.items()
            if "time" in v.dims
        }
        part.to_netcdf(folder / f"{name}.nc", encoding=maps | {"time": {"units": f"hours since {name}"}})
