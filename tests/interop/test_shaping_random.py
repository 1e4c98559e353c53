"""Random combinations of the options that shape a dataset give what the same steps give in xarray."""

import json
import os
import random
import subprocess

import numcodecs
import numpy as np
import pytest
import xarray as xr
from command import command

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDS = range(int(os.environ.get("ZGRID_SHAPING_SEEDS", "30")))
FLOATS = ("wind", "t2m", "packed", "masked")


def make(draw, seed):
    """A dataset, and how its variables are stored."""
    rng, (steps, rows, columns) = np.random.default_rng(seed), (draw.randint(9, 14), draw.randint(5, 9), 7)
    calendar = draw.choice(["standard", "360_day", "noleap"])
    time = xr.date_range("2020-02-26", periods=steps, freq="12h", calendar=calendar)
    lat = np.linspace(-40.3, 39.7, rows).astype(draw.choice(["f4", "f8"]))[:: draw.choice([1, -1])]
    maps, shape = ("time", "lat", "lon"), (steps, rows, columns)

    def gappy(values):
        values = np.where(rng.random(shape) < 0.2, np.nan, values)
        values[: draw.randint(0, 6)] = np.nan
        return values

    dataset = xr.Dataset(
        {
            "wind": (("time", "level", "lat", "lon"), rng.normal(0, 9, (steps, 4, rows, columns))),
            "t2m": (maps, gappy(rng.normal(280, 9, shape)).astype("f4"), {"units": "K"}),
            "packed": (maps, gappy(rng.integers(-999, 999, shape) * 0.01 + 3.3)),
            "masked": (maps, gappy(rng.normal(0, 9, shape)).astype("f4")),
            "count": (("lon", "time"), rng.integers(0, 100, (columns, steps), "i4")),
            "name": (("lat", "lon"), rng.integers(0, 9999, shape[1:]).astype(str).astype(object)),
        },
        {"time": time, "level": [1000, 850, 500, 200], "lat": lat, "lon": np.arange(columns) * 50.0},
    )
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 3.3, "_FillValue": -32767}
    return dataset, {"packed": packing, "masked": {"_FillValue": -9999.0}}


def store(draw, dataset, encoding, folder):
    """Stores the dataset in a random form, and gives its path and what xarray reads from it."""
    form = draw.choice([2, 3, "netcdf"])
    for name, variable in dataset.data_vars.items():
        edges = tuple(draw.randint(1, length) for length in variable.shape)
        encoding.setdefault(name, {})["chunksizes" if form == "netcdf" else "chunks"] = edges
        if form == 3 and draw.random() < 0.3:
            encoding[name]["shards"] = tuple(2 * edge for edge in edges)
    if form == "netcdf":
        dataset.to_netcdf(folder / "source.nc", encoding=encoding)
        return folder / "source.nc", xr.load_dataset(folder / "source.nc")
    dataset.to_zarr(folder / "source.zarr", encoding=encoding, zarr_format=form)
    return folder / "source.zarr", xr.open_zarr(folder / "source.zarr", chunks=None).load()


def pick(draw, dataset):
    """The text of a --sel, and what it picks."""
    entries = []
    for dimension in draw.sample(["time", "level", "lat", "lon"], draw.randint(1, 3)):
        labels = dataset[dimension].values
        texts = [str(label)[:10] if dimension == "time" else str(label) for label in labels]
        if draw.random() < 0.5:
            ends = sorted(draw.choices(range(len(labels)), k=2))
            first, last = (texts[end] if dimension == "time" else labels[end] for end in ends)
            dataset = dataset.sel({dimension: slice(first, last)})
            typed = ends[::-1] if labels[0] > labels[-1] and draw.random() < 0.5 else ends
            entries.append(f"{dimension}={texts[typed[0]]}..{texts[typed[1]]}")
        else:
            chosen = draw.sample(range(len(labels)), draw.randint(1, 4))
            dataset = dataset.sel({dimension: labels[chosen]})
            texts = [str(label)[:16].replace(" ", "T") for label in labels] if dimension == "time" else texts
            entries.append(f"{dimension}=" + "+".join(texts[index] for index in chosen))
    return ",".join(entries), dataset


def rounded(variable, bits):
    codec, values = numcodecs.BitRound(bits), np.ascontiguousarray(variable.values)
    return variable.copy(data=np.where(np.isfinite(values), codec.decode(codec.encode(values)), values))


def shape(draw, dataset):
    """Random options that change values, and what they make of the dataset."""
    options = []
    if draw.random() < 0.7:
        text, dataset = pick(draw, dataset)
        options += ["--sel", text]
    if draw.random() < 0.6:
        order = draw.sample(["time", "level", "lat", "lon"], draw.randint(1, 4))
        options, dataset = [*options, "--transpose", ",".join(order)], dataset.transpose(*order, ...)
    # Without --unpack, the packed variable stays integers, and reads as it did.
    floats = FLOATS if draw.random() < 0.5 else tuple(name for name in FLOATS if name != "packed")
    options += ["--unpack"] if "packed" in floats else []
    if draw.random() < 0.5:
        names, dtype = draw.sample(floats, 2), draw.choice(["float32", "float64", "float16"])
        options += ["--astype", f"{','.join(names)}@{dtype}", "--astype", "count@uint8"]
        dataset = dataset.assign({name: dataset[name].astype(dtype) for name in names})
        dataset["count"] = dataset["count"].astype("uint8")
    if draw.random() < 0.5:
        bits = dict.fromkeys(floats, draw.randint(0, 10)) | {"t2m": draw.randint(0, 10)}
        options += ["--keepbits", f"t2m@{bits['t2m']}", "--keepbits", bits["wind"]]
        dataset = dataset.assign({name: rounded(dataset[name], bits[name]) for name in floats})
    return options, dataset


def lay_out(draw):
    """Random options that change no value."""
    named = f"time={draw.choice([-1, 2, 4])},lat={draw.choice([1, 2, 'auto'])},lon=3"
    choices = [
        ["--chunks", named],
        ["--chunks", "wind@level=1,time=4"],
        draw.choice([["--chunk-size", "600"], ["--coords", "whole"]]),
        draw.choice([["--shards", "lon=-1"], ["--zarr-format", "2"]]),
        ["--codec", draw.choice(["none", "t2m,wind@blosc:lz4:5", "zstd:1"])],
    ]
    return [word for choice in choices if draw.random() < 0.6 for word in choice]


def run(*arguments):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{arguments}: {done.stdout}{done.stderr}"
    return done.stdout


@pytest.mark.parametrize("seed", SEEDS)
def test_a_shaped_copy_is_what_xarray_makes(seed, tmp_path):
    draw, target = random.Random(seed), tmp_path / "target.zarr"
    source, dataset = store(draw, *make(draw, seed), tmp_path)
    options, expected = shape(draw, dataset)
    job = [source, target, *options, *lay_out(draw)]
    print(*job)
    if draw.random() < 0.3:
        for stage in range(json.loads(run("plan", *job, "--json"))["stages"]):
            for part in (1, 0):
                run("rechunk", *job, "--stage", stage, "--part", f"{part}/2")
        run("rechunk", *job, "--finish")
    else:
        run("rechunk", *job)
    found = xr.open_zarr(target, chunks=None).load()
    xr.testing.assert_identical(found, expected)
    assert [found[name].dtype for name in (*FLOATS, "count")] == [
        expected[name].dtype for name in (*FLOATS, "count")
    ]
    run("verify", *job)
    assert "The target is complete" in run("rechunk", *job, "--resume")
