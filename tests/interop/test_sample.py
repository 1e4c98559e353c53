"""The dataset that the README rechunks."""

from pathlib import Path

import xarray as xr
from weather import weather

SAMPLE = Path(__file__).parents[2] / "data/weather.zarr"


def test_the_sample_is_what_the_generator_writes():
    sample = xr.open_zarr(SAMPLE, chunks=None)
    # Sines differ in their last bit between processors, which can tip a rounding.
    xr.testing.assert_allclose(sample, weather(time=28, lat=36, lon=72), atol=1 / 16)
    assert sample.t2m.encoding["chunks"] == (1, 36, 72)
    assert sample.sst.isnull().any()
