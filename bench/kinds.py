"""Kinds of data that compress in different ways: seeded maps, and real fields from other projects' files."""

import os
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Values = npt.NDArray[Any]

MAPS = (240, 361, 720)


def weather(steepness: float, seed: int) -> Values:
    """Maps of variance 1 that change slowly, and whose detail falls off as a power of its wavenumber."""
    rng, (steps, *shape) = np.random.default_rng(seed), MAPS
    wavenumber = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])) + 0.01
    spectrum = np.fft.rfft2(rng.standard_normal(shape)) * wavenumber**-steepness
    turn = np.exp(1j * rng.standard_normal(wavenumber.shape) * (0.03 + 2 * wavenumber))
    spectrum = (spectrum / np.fft.irfft2(spectrum, shape).std()).astype("c8")
    maps = np.empty(MAPS, "f4")
    for step in range(steps):
        spectrum *= turn
        maps[step] = np.fft.irfft2(spectrum, shape)
    return maps


def model() -> Values:
    """Temperatures as a model computes them, with every bit of a float32 in use."""
    return np.asarray(280 + 12 * weather(2, 1))


def rain() -> Values:
    """Zero in nine places of ten."""
    return np.square(np.maximum(weather(1.6, 2) - 1.28, 0) / 30)


def labels() -> Values:
    """Patches that each have one of a few dozen arbitrary numbers."""
    names = np.random.default_rng(3).integers(1, 2**24, 64, dtype="u4")
    return np.asarray(names[(8 * (weather(2.2, 3) > 0) + weather(2.6, 4) * 1.5 + 24).astype("u1") % 64])


def packed() -> Values:
    """A field that is scaled to the range of an int16, as reanalyses are distributed."""
    return (6000 * weather(2.2, 5)).clip(-32767, 32767).astype("i2")


SEEDED: dict[str, Callable[[], Values]] = {kind.__name__: kind for kind in (model, rain, labels, packed)}
# A file of the corpus, and a variable in it.
REAL = {
    "real-wind": ("nc4uvt.nc", "U"),
    "real-temperature": ("tmmx_20190121.nc", "air_temperature"),
    "real-clouds": ("20171025_2056.Cloud_Top_Height.nc", "HT"),
}


def corpus() -> Path | None:
    """The archive of real files, if ZGRID_FIELD_STORES names its folder."""
    folder = os.environ.get("ZGRID_FIELD_STORES")
    return Path(folder, "files.tar.xz") if folder else None


def real(kind: str, archive: Path) -> Values:
    """A real field as it is stored, without unpacking."""
    import netCDF4

    name, variable = REAL[kind]
    with tarfile.open(archive) as files:
        member = files.extractfile(f"files/netcdf4/{name}")
        assert member
        with netCDF4.Dataset(name, memory=member.read()) as dataset:
            dataset.set_auto_maskandscale(False)
            return np.asarray(dataset[variable][...]).squeeze()
