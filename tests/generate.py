"""Writes data/weather.zarr with xarray. Run it through `cargo xtask fixtures`."""

import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "interop"))

from weather import weather, write_maps  # noqa: E402

write_maps(weather(time=28, lat=36, lon=72), HERE.parent / "data/weather.zarr", zarr_format=3)
