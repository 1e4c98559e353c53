"""Writes data/ with xarray, and tests/fixtures/ with zarr-python. Run it through `cargo xtask fixtures`.

The fixtures hold what other projects' test stores lack, so that `cargo test` checks it without Python.
"""

import hashlib
import json
import shutil
import sys
import zipfile
from pathlib import Path
from unittest import mock

import zarr

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "interop"))

import calendars  # noqa: E402
import cases  # noqa: E402
from weather import weather, write_days, write_maps  # noqa: E402

TYPES = ["float16", "complex64", "complex128", "big_complex64", "big_text", "fixed_bytes", "void", "uint64"]
TYPES += ["bytes", "datetime", "timedelta", "record", "nested_record"]
FILTERS = ["Quantize", "AsType", "CRC32", "FixedScaleOffset"]


def write_arrays(folder):
    """Yields each array's store and path."""
    two_chunks = {"chunks": (4, 6)}
    for zarr_format, codecs in [(2, cases.V2_CODECS), (3, cases.V3_CODECS)]:
        group = f"v{zarr_format}.zarr"
        zarr.create_group(folder / group, zarr_format=zarr_format)
        for name in TYPES:
            cases.write_type(folder / group / name, name, zarr_format, **two_chunks)
        for name in FILTERS:
            cases.write(folder / group / name.lower(), zarr_format, **two_chunks, **codecs[name])
        cases.write(folder / group / "no_elements", zarr_format, shape=(3, 0), chunks=(2, 2))
        cases.write(folder / group / "scalar", zarr_format, shape=(), chunks=(), dtype="complex64")
    for name, options in cases.GRIDS.items():
        cases.write(folder / "v3.zarr" / name, **options)
    cases.write_type(folder / "v3.zarr/sharded_strings", "string", 3, **cases.GRIDS["rectilinear_shards"])
    cases.write(folder / "v3.zarr/shrunk", **cases.GRIDS["rectilinear"]).resize((2, 8))
    rotated = zarr.codecs.TransposeCodec(order=(1, 2, 0))
    cases.write(folder / "v3.zarr/rotated", shape=(3, 3, 4), chunks=(2, 3, 4), filters=rotated)
    for group in ["v2.zarr", "v3.zarr"]:
        yield from ((group, path.name) for path in sorted((folder / group).iterdir()) if path.is_dir())


def write_archives(folder):
    # zarr-python's own archives hold a key again each time that it is written.
    with zarr.storage.ZipStore(folder / "appended.zip", mode="w") as store:
        cases.write(store)[5] = -1
    # Lowering the limit makes Python write the records of a huge archive for a small one.
    with (
        mock.patch("zipfile.ZIP64_LIMIT", 1),
        zipfile.ZipFile(folder / "deflated64.zip", "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for path in sorted((folder / "v3.zarr/sharded").rglob("*")):
            archive.write(path, path.relative_to(folder / "v3.zarr"))
    return [("appended.zip", ""), ("deflated64.zip", "")]


def entry(folder, store, path):
    source = zarr.storage.ZipStore(folder / store) if store.endswith(".zip") else folder / store
    # zgrid finds the one top folder of an archive by itself.
    inside = "sharded" if store == "deflated64.zip" else path
    array = zarr.open_array(source, path=inside, mode="r")
    digest = hashlib.sha256(cases.canonical(array[...])).hexdigest()
    return {"store": store, "array": path, "shape": array.shape, "sha256": digest}


def write_fixtures(folder):
    shutil.rmtree(folder, ignore_errors=True)
    with cases.permissive():
        arrays = [*write_arrays(folder), *write_archives(folder)]
        lines = [json.dumps(entry(folder, *array)) for array in arrays]
    (folder / "index.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
    (folder / "cftime.tsv").write_text(calendars.table())


if __name__ == "__main__":
    write_maps(weather(time=28, lat=36, lon=72), HERE.parent / "data/weather.zarr", zarr_format=3)
    write_days(weather(time=28, lat=18, lon=36), HERE.parent / "data/daily")
    write_fixtures(HERE / "fixtures")
