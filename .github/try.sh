#!/usr/bin/env bash
# Has the zgrid that the arguments start turn the included netCDF files into Zarr, and compare the two.
set -euo pipefail

"$@" rechunk 'data/daily/*.nc' target/series.zarr --chunks time=-1,lat=6,lon=12 --overwrite
"$@" verify 'data/daily/*.nc' target/series.zarr
