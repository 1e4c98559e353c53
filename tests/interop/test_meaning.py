"""A copy means what its source meant, to xarray, TensorStore and netCDF-C."""

import json
import subprocess

import numpy as np
import pytest
import tensorstore
import xarray as xr
import zarr
from command import command

pytestmark = pytest.mark.filterwarnings("ignore")

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]


def copy(source, target, *options):
    """Returns the warnings."""
    done = subprocess.run(
        command("rechunk", source, target, *options), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def random_variable(rng, kind, shape, version):
    """Values, attributes and an encoding. Runs of zeros and of gaps leave some chunks unwritten."""
    counts = rng.integers(0, 100, shape) * rng.integers(0, 2, shape[:1] + (1,) * (len(shape) - 1))
    gappy = np.where(rng.random(shape) < rng.choice([0.3, 1.0]), np.nan, counts)
    match kind:
        case "float":
            return (
                gappy.astype(rng.choice(["f4", "f8"])),
                {},
                {"_FillValue": rng.choice([np.nan, -9999.0, None])},
            )
        case "missing_value":
            return gappy.astype("f4"), {}, {"missing_value": -1.0, "_FillValue": None}
        case "masked":
            return (
                gappy,
                {},
                {"dtype": rng.choice(["u1", "i2", "i8"]), "_FillValue": int(rng.choice([0, 127]))},
            )
        case "packed":
            return gappy, {}, {"dtype": "i2", "scale_factor": 0.01, "add_offset": 50.0, "_FillValue": -32767}
        case "unsigned":
            return (counts + 100).astype("u1").view("i1"), {"_Unsigned": "true"}, {}
        case "unmasked":
            return (
                np.where(counts > 50, 255, counts).astype("u1"),
                {},
                {"fill_value": 255} if version == 3 else {},
            )
        case "bool":
            return counts > 50, {}, {}
        case "text":
            return np.array(["", "0", "näme", "a b"], rng.choice(["U", "O"]))[counts % 4], {}, {}
        case "bytes":
            return np.array([b"", b"0", b"abc"])[counts % 3], {}, {}
        case "duration":
            return gappy.astype("m8[h]").astype("m8[ns]"), {}, {}
        case _:
            return np.datetime64("2001-01-01", "ns") + gappy.astype("m8[D]"), {}, {}


KINDS = ["float", "missing_value", "masked", "packed", "unsigned", "unmasked", "bool", "text", "bytes"]
KINDS += ["duration", "date"]


def random_dataset(rng, version):
    sizes = {name: int(rng.integers(2, 9)) for name in ("time", "y", "x")}
    calendar, step = str(rng.choice(CALENDARS)), rng.choice(["6h", "D", "MS"])
    start = rng.choice(["1582-09-28", "2000-02-26"])
    time = xr.date_range(start, periods=sizes["time"], freq=step, calendar=calendar, use_cftime=True)
    dataset = xr.Dataset(
        coords={
            "time": time,
            "x": [f"site {nth}" for nth in range(sizes["x"])],
            "lat": (("y", "x"), rng.random((sizes["y"], sizes["x"]))),
            "height": rng.choice([0.0, 2.0]),
        },
        attrs={"title": "Ünïcode", "range": [0.5, 2]},
    )
    for kind in rng.choice(KINDS, 6, replace=False):
        dims = [str(name) for name in rng.permutation(list(sizes))[: rng.integers(1, 4)]]
        values, attributes, encoding = random_variable(
            rng, kind, tuple(sizes[name] for name in dims), version
        )
        chunks = tuple(int(rng.integers(1, 5)) for _ in dims)
        dataset[str(kind)] = xr.Variable(dims, values, attributes, {**encoding, "chunks": chunks})
    return dataset


def tensorstore_reads(path):
    driver = "zarr3" if (path / "zarr.json").exists() else "zarr"
    try:
        return tensorstore.open({"driver": driver, "kvstore": f"file://{path}/"}).result().read().result()
    except ValueError:
        return None


@pytest.mark.parametrize("seed", range(24))
def test_random_datasets_through_both_versions_and_selections(tmp_path, seed):
    rng, first, source = np.random.default_rng(seed), 2 + seed % 2, tmp_path / "0"
    random_dataset(rng, first).to_zarr(source, zarr_format=first, consolidated=bool(rng.integers(2)))
    expected = xr.open_zarr(source, chunks=None).load()
    for step, version in enumerate([5 - first, int(rng.integers(2, 4))], 1):
        target, selection = tmp_path / str(step), {}
        for name in rng.choice(["time", "y", "x"], rng.integers(0, 3), replace=False):
            start = int(rng.integers(expected.sizes[name]))
            selection[str(name)] = slice(start, int(rng.integers(start, expected.sizes[name])) + 1)
        options = ["--zarr-format", version]
        if selection:
            options += [
                "--select",
                ",".join(f"{name}={at.start}:{at.stop}" for name, at in selection.items()),
            ]
        if rng.integers(2):
            options += ["--chunks", f"time={rng.integers(1, 6)},x={rng.integers(1, 6)}"]
        warnings, expected = copy(source, target, *options), expected.isel(selection)

        xr.testing.assert_identical(xr.open_zarr(target, chunks=None).load(), expected)
        for name, variable in expected.variables.items():
            before = tensorstore_reads(source / name)
            # Arrays with one problem share a warning, which names the first.
            lines = [line for line in warnings.splitlines() if f"/{name}" in line or " more: " in line]
            if before is not None and not any("TensorStore" in line for line in lines):
                after = tensorstore_reads(target / name)
                assert after is not None, name
                box = tuple(selection.get(dim, slice(None)) for dim in variable.dims)
                np.testing.assert_array_equal(after, before[box], name)
        source = target


def test_lossy_codecs_spare_coordinates_and_masks(tmp_path, source):
    values = np.random.default_rng(0).normal(280, 5, (300, 4)).astype("f4")
    values[::7] = np.nan
    variables = dict.fromkeys(["plain", "packed", "masked"], (("time", "lon"), values))
    coordinates = {"time": xr.date_range("2020", periods=300, freq="h"), "lon": np.arange(4) * 10.123}
    packing = {"dtype": "i2", "scale_factor": 0.002, "add_offset": 285.0, "_FillValue": -32767}
    xr.Dataset(variables, coordinates).to_zarr(
        source, encoding={"packed": packing, "masked": {"_FillValue": -9999}}
    )
    codecs = [{"name": "numcodecs.bitround", "configuration": {"keepbits": 7}}]
    warnings = copy(source, tmp_path / "copy", "--codec", json.dumps(codecs))
    before, after = xr.open_zarr(source), xr.open_zarr(tmp_path / "copy")
    xr.testing.assert_identical(after.drop_vars("plain"), before.drop_vars("plain"))
    assert 0.5 < abs(after.plain - before.plain).max() <= 1
    assert "packed" in warnings and "masked" in warnings and "lon" not in warnings


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1)])
def test_a_crop_stays_in_its_place(tmp_path, source, rows):
    x, y = 505.0 + 10 * np.arange(8), (3995.0 - 10 * np.arange(6))[rows]
    crs = (), 0, {"GeoTransform": "500.0 10.0 0.0 4000.0 0.0 -10.0"}
    height = ("y", "x"), np.ones((6, 8)), {"grid_mapping": "crs"}
    xr.Dataset({"height": height, "crs": crs}, {"x": x, "y": y}).to_zarr(source)
    assert not copy(source, tmp_path / "crop", "--select", "y=1:3,x=5:")
    crop = xr.open_zarr(tmp_path / "crop")
    corner = [float(crop.x.min()) - 5, 10, 0, float(crop.y.max()) + 5, 0, -10]
    assert [float(word) for word in crop.crs.GeoTransform.split()] == corner


def test_netcdf_opens_a_selection_of_nczarr(tmp_path, source):
    import netCDF4

    with netCDF4.Dataset(f"file://{source}#mode=nczarr,file", "w") as file:
        file.createDimension("time", None)
        inner = file.createGroup("inner")
        inner.createDimension("x", 4)
        inner.createVariable("v", "i4", ("time", "x"))[:3] = np.arange(12).reshape(3, 4)
    copy(source, tmp_path / "copy", "--select", "time=1:,x=:2", "--zarr-format", 2)
    with netCDF4.Dataset(f"file://{tmp_path}/copy#mode=nczarr,file") as file:
        assert file["inner/v"][:].tolist() == [[4, 5], [8, 9]]


def test_old_nczarr_names_its_dimensions_in_the_array(tmp_path, source):
    zarr.create_group(source, zarr_format=2).create_array("depth", data=np.arange(1.0, 5), fill_value=2)
    for key, name, member in [
        ("depth/.zarray", "_NCZARR_ARRAY", {"dimrefs": ["/step"]}),
        (".zgroup", "_NCZARR_GROUP", {"dims": {"step": 4}}),
    ]:
        (source / key).write_text(json.dumps({**json.loads((source / key).read_text()), name: member}))
    for version in (2, 3):
        copy(source, tmp_path / str(version), "--select", "step=1:", "--zarr-format", version)
        expected = xr.DataArray([np.nan, 3, 4], dims="step")
        xr.testing.assert_equal(xr.open_zarr(tmp_path / str(version)).depth, expected)
    assert json.loads((tmp_path / "2/.zgroup").read_text())["_NCZARR_GROUP"] == {"dims": {"step": 3}}


@pytest.mark.parametrize(
    ("options", "kept", "edge"),
    [(["--chunks", "variants=7"], slice(None), 7), (["--select", "variants=13:"], slice(13, None), 10)],
)
def test_the_index_of_variants_is_rebuilt(tmp_path, source, options, kept, edge):
    def index(contig, position, length, edge):
        keys = [(at // edge, int(name)) for at, name in enumerate(contig)]
        runs = {key: np.array([other == key for other in keys]) for key in keys}
        end = position + length - 1
        return [[*key, *position[run][[0, -1]], end[run].max(), run.sum()] for key, run in runs.items()]

    rng, group = np.random.default_rng(0), zarr.create_group(source, zarr_format=2)
    columns = np.array([np.arange(40) // 16, np.arange(40) % 16 * 10, rng.integers(1, 50, 40)], "i4")
    for name, data in zip(["contig", "position", "length"], columns, strict=True):
        group.create_array(
            f"variant_{name}", data=data, chunks=(10,), attributes={"_ARRAY_DIMENSIONS": ["variants"]}
        )
    names = {"_ARRAY_DIMENSIONS": ["region_index_values", "region_index_fields"]}
    group.create_array("region_index", data=np.array(index(*columns, 10), "i4"), attributes=names)
    assert not copy(source, tmp_path / "copy", *options)
    assert zarr.open_array(tmp_path / "copy/region_index")[:].tolist() == index(*columns[:, kept], edge)
