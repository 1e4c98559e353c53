"""Crops and pyramids of OME-Zarr, against NumPy, ome-zarr-py and ome-zarr-models."""

import itertools
import json
import subprocess

import numpy as np
import pytest
import zarr
from command import command
from images import (
    SIZES,
    downsampled,
    metadata,
    placements,
    read_levels,
    validate,
    write_image,
    write_labels,
    write_plate,
)
from numpy.testing import assert_array_equal

METHODS = ["mean", "mode", "nearest", "max", "min"]
TYPES = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "?"]
WINDOW = {"min": 0, "max": 9, "start": 0, "end": 9}
OMERO = {
    "channels": [{"label": name, "color": "FFFFFF", "window": WINDOW} for name in ("dna", "actin", "gfp")],
    "rdefs": {"defaultZ": 4, "defaultT": 0},
}
formats = pytest.mark.parametrize(("before", "after"), [(2, 2), (2, 3), (3, 2), (3, 3)])


def zgrid(*words):
    done = subprocess.run(command(*words), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def noise(shape, dtype="u2", seed=0):
    return np.random.default_rng(seed).integers(1, 100, shape).astype(dtype)


def volume(path, values, chunks, names="zyx", **options):
    zarr.create_array(path, data=values, chunks=chunks, dimension_names=list(names), **options)


def assert_pyramid(levels, values, steps, method="mean"):
    assert len(levels) == len(steps) + 1
    assert_array_equal(levels[0], values, strict=True)
    for level, step in zip(levels[1:], steps, strict=True):
        values = downsampled(values, step, method)
        assert_array_equal(level, values, strict=True)


@formats
def test_levels_labels_and_channels_follow_a_crop(source, rechunk, before, after):
    values, cells = noise((3, 6, 61, 70)), noise((1, 6, 61, 70), "u4", 1)
    write_image(source, values, "czyx", before, levels=3, omero=dict(OMERO))
    write_labels(source, cells, "czyx", before, levels=3)
    target = rechunk("--select", "c=1:3,z=2:5,y=33:61,x=6:21", "--zarr-format", str(after))

    boxes = [np.s_[2:5, 33:61, 6:21], np.s_[2:5, 32:61:2, 6:21:2], np.s_[2:5, 32:61:4, 4:21:4]]
    found = zip(read_levels(target), read_levels(target / "labels/cells", "ImageLabel"), boxes, strict=True)
    for level, labels, box in found:
        assert_array_equal(level, values[(slice(1, 3), *box)])
        assert_array_equal(labels, cells[(slice(None), *box)])
    for path in (target, target / "labels/cells"):
        corners = [corner for _, corner in placements(path)]
        assert corners == [[0, 4, 16.5, 3], [0, 4, 16, 3], [0, 4, 16, 2]]
    omero = metadata(target)["omero"]
    assert [channel["label"] for channel in omero["channels"]] == ["actin", "gfp"]
    assert omero["rdefs"] == {"defaultZ": 2, "defaultT": 0}


@formats
def test_sel_takes_physical_units_and_channel_names(source, rechunk, before, after):
    values, cells = noise((3, 6, 20, 20)), noise((1, 6, 20, 20), "u1")
    sizes = SIZES | {"x": 0.1}
    write_image(source, values, "czyx", before, levels=2, sizes=sizes, omero=dict(OMERO))
    write_labels(source, cells, "czyx", before, levels=2, sizes=sizes)
    target = rechunk("--sel", "c=gfp+dna,z=3..6,x=0.2..0.7", "--zarr-format", str(after))
    labels = read_levels(target / "labels/cells", "ImageLabel")
    for level, named, step in zip(read_levels(target), labels, (1, 2), strict=True):
        assert_array_equal(level, values[[2, 0], 2:4, ::step, 2:8:step])
        assert_array_equal(named, cells[:, 2:4, ::step, 2:8:step])
    assert [channel["label"] for channel in metadata(target)["omero"]["channels"]] == ["gfp", "dna"]
    assert placements(target)[1][1] == [0, 4, 0, 0.2]
    for sel, message in [("c=rfp", "The channels are .*actin"), ("z=0+4", "one range")]:
        with pytest.raises(RuntimeError, match=message):
            rechunk("--sel", sel)


def test_converted_values_get_levels_that_verify(source, tmp_path):
    values, target = noise((300, 260, 2)), tmp_path / "image"
    # A chunk is converted in several strips.
    volume(source, values, (300, 130, 2), "yxc")
    options = ["--transpose", "c", "--astype", "float64", "--levels", "2", "--downsample", "max"]
    assert json.loads(zgrid("rechunk", source, target, *options, "--json"))["source_reads"] == 2
    expected = values.reshape(150, 2, 130, 2, 2).max(axis=(1, 3)).transpose(2, 0, 1)
    assert_array_equal(read_levels(target)[1], expected.astype("f8"), strict=True)
    zgrid("verify", source, target, *options)
    zarr.open_array(target / "1")[1, 2, 3] = -1
    assert (
        subprocess.run(
            command("verify", source, target, *options), capture_output=True, check=False
        ).returncode
        == 1
    )


def test_coarser_labels_are_cropped_to_the_same_place(source, rechunk):
    cells = noise((16, 16), "u1")
    write_image(source, noise((64, 64)), "yx", 3)
    write_labels(source, cells, "yx", 3, sizes={"y": 2.0, "x": 2.0})
    target = rechunk("--select", "y=40:64,x=9:18")
    assert_array_equal(read_levels(target / "labels/cells", "ImageLabel")[0], cells[10:16, 2:5])
    assert placements(target / "labels/cells") == [([2, 2], [20, 4])]


@pytest.mark.parametrize("version", [2, 3])
def test_a_plate_lists_what_is_left(source, rechunk, version):
    values = noise((2, 20, 20))
    write_plate(source, values, version, levels=3)
    target = rechunk("--vars", "A/2/1", "--drop-vars", "A/*/*/0", "--zarr-format", str(version))
    validate(target, "HCS")
    assert [well["path"] for well in metadata(target)["plate"]["wells"]] == ["A/2"]
    assert metadata(target / "A/2")["well"]["images"] == [{"path": "1"}]
    for level, step in zip(read_levels(target / "A/2/1"), (2, 4), strict=True):
        assert_array_equal(level, values[:, ::step, ::step] + 1)


@pytest.mark.parametrize("seed", range(30))
def test_levels_are_numpys(source, rechunk, seed):
    rng = np.random.default_rng(seed)
    method, dtype = METHODS[seed % 5], np.dtype(TYPES[(seed + seed // 5) % 12 if seed % 5 else seed // 5 * 2])
    names = ["yx", "zyx", "czyx"][seed % 3]
    shape = [int(rng.integers(*{"c": (1, 3), "z": (3, 8)}.get(name, (17, 30)))) for name in names]
    if dtype.kind == "f":
        values = np.where(rng.random(shape) < 0.3, np.nan, rng.integers(-9, 9, shape) / 4).astype(dtype)
    elif dtype.kind == "b":
        values = rng.random(shape) < 0.5
    else:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = rng.choice(np.array([least, least + 1, 2, 3, most - 1, most], dtype), shape)
    fill = np.nan if dtype.kind == "f" and seed % 2 else 1
    # Whole chunks are absent.
    values[..., : 12 if seed % 4 else 0] = fill
    # Even chunks let level 1 be computed as level 0 passes.
    edges = [2, 4, 6] if seed % 2 else [1, 3, 4, 5]
    volume(source, values, [int(rng.choice(edges)) for _ in names], names, fill_value=fill)

    factors = [{"c": 1, "x": 2}.get(name, int(rng.integers(1, 3 if seed % 2 else 4))) for name in names]
    start = int(rng.integers(0, 4))
    options = ["--levels", "3", "--downsample", method, "--select", f"x={start}:", "--chunks", "y=8,x=8"]
    options += ["--factors", ",".join(f"{name}={f}" for name, f in zip(names, factors, strict=True))]
    options += [["--shards", "y=16,x=16"], ["--zarr-format", "2"], ["--max-scratch", "0"], []][seed // 2 % 4]
    levels = read_levels(rechunk(*options))

    assert_array_equal(levels[0], values[..., start:], strict=True)
    for above, level in itertools.pairwise(levels):
        step = [f if n > 1 else 1 for f, n in zip(factors, above.shape, strict=True)]
        expected = downsampled(above, step, method)
        if dtype == "f8":
            np.testing.assert_allclose(level, expected, atol=1e-14, strict=True)
        else:
            assert_array_equal(level, expected, strict=True)


@formats
def test_auto_replaces_levels_and_lets_a_coarse_axis_wait(source, rechunk, before, after):
    values, cells = noise((1, 3, 35, 41)), noise((3, 35, 41), "u1", 1) // 30
    write_image(source, values, "czyx", before, levels=5)
    write_labels(source, cells, "zyx", before)
    target = rechunk("--levels", "auto", "--chunks", "z=4,y=6,x=6", "--zarr-format", str(after))

    steps = [(1, 2, 2), (1, 2, 2), (2, 2, 2)]
    assert_pyramid(read_levels(target), values, [(1, *step) for step in steps])
    assert_pyramid(read_levels(target / "labels/cells", "ImageLabel"), cells, steps, "mode")
    assert not (target / "4").exists()
    # The centre of a pixel is that of its block.
    assert placements(target) == [
        ([1, 2, 0.5, 0.5], [0, 0, 0, 0]),
        ([1, 2, 1, 1], [0, 0, 0.25, 0.25]),
        ([1, 2, 2, 2], [0, 0, 0.75, 0.75]),
        ([1, 4, 4, 4], [0, 1, 1.75, 1.75]),
    ]


@pytest.mark.parametrize("version", [2, 3])
def test_each_field_of_a_cropped_plate_gets_levels(source, rechunk, version):
    values = noise((2, 21, 20))
    write_plate(source, values, version)
    target = rechunk("--levels", "2", "--select", "y=3:", "--zarr-format", str(version))
    validate(target, "HCS")
    for well, field in [("A/1", 0), ("A/1", 1), ("A/2", 0), ("A/2", 1)]:
        assert_pyramid(read_levels(target / well / str(field)), values[:, 3:] + field, [(1, 2, 2)])
    assert placements(target / "A/2/1")[1][1] == [0, 3 * SIZES["y"] + 0.25, 0.25]


@pytest.mark.parametrize(
    ("chunks", "options", "times"),
    [
        ((4, 10, 10), ["--chunks", "8,8,8"], 1),
        ((1, 9, 30), ["--chunks", "8,8,8"], 1),
        ((4, 10, 10), ["--chunks", "8,8,8", "--select", "x=1:"], 1),
        # The chunks move undecoded, and are read again to be decoded.
        ((4, 10, 10), [], 2),
    ],
)
def test_level_0_is_decoded_once(source, tmp_path, chunks, options, times):
    volume(source, noise((8, 30, 30)), chunks)
    count = zarr.open_array(source).nchunks
    options = [*options, "--levels", "4", "--threads", "1", "--json"]
    plan = json.loads(zgrid("plan", source, *options))
    report = json.loads(zgrid("rechunk", source, tmp_path / "image", *options))
    assert plan["source_reads"] == report["source_reads"] == times * count
    assert plan["scratch_bytes"] > 0
    assert sorted(path.name for path in (tmp_path / "image").iterdir()) == ["0", "1", "2", "3", "zarr.json"]


def test_levels_of_parts_follow_a_source_that_changes(source, tmp_path):
    values, target = noise((8, 24, 24)), tmp_path / "image"
    volume(source, values, (4, 6, 6))
    job = ["rechunk", source, target, "--levels", "3", "--chunks", "4,4,4"]
    for part in range(3):
        zgrid(*job, "--stage", "0", "--part", f"{part}/3")
    values[5, 13, 2] = 60000
    zarr.open_array(source)[5, 13, 2] = 60000
    finish = subprocess.run(command(*job, "--finish"), capture_output=True, text=True, check=False)
    assert "have changed" in finish.stderr
    zgrid(*job, "--resume")
    assert_pyramid(read_levels(target), values, [(2, 2, 2)] * 2)


def test_a_resumed_job_computes_what_it_lacks(source, tmp_path):
    values, target = noise((8, 24, 24)), tmp_path / "image"
    volume(source, values, (4, 6, 6))
    job = ["rechunk", source, target, "--levels", "3", "--chunks", "4,4,4"]
    zgrid(*job, "--stage", "0", "--part", "1/2")
    other = subprocess.run(command(*job, "--downsample", "max", "--resume"), capture_output=True, check=False)
    assert other.returncode != 0
    zgrid(*job, "--resume")
    assert_pyramid(read_levels(target), values, [(2, 2, 2)] * 2)


@pytest.mark.parametrize(
    ("names", "dtype", "options", "message"),
    [
        (None, "u2", [], "a name for each axis"),
        ("yxc", "u2", [], "--transpose c,y,x"),
        ("tcx", "u2", [], "two or three axes of space"),
        ("zyx", "c8", [], "integers, floats or booleans"),
        ("zyx", "u2", ["--select", "y=2:2"], "no pixel"),
        ("zyx", "u2", ["--select", "z=:1,y=:1,x=:2"], "--levels 2 or fewer"),
        ("zyx", "u2", ["--factors", "w=2"], 'the axis "w"'),
        ("zyx", "u2", ["--factors", "y=1"], "no axis would shrink"),
        ("zyx", "u2", ["--factors", "y=0"], "is 0"),
        ("zyx", "u2", ["--factors", "y=999,x=999"], "blocks of over"),
        ("cyx", "u2", ["--factors", "c=2"], "channels"),
    ],
)
def test_levels_that_make_no_sense_are_refused(source, rechunk, tmp_path, names, dtype, options, message):
    zarr.create_array(source, data=noise((4, 8, 8), dtype), dimension_names=names and list(names))
    with pytest.raises(RuntimeError, match=message):
        rechunk("--levels", "3", *options)
    assert list(tmp_path.iterdir()) == [source]


def test_a_mask_or_a_plain_group_gets_no_levels(source, rechunk):
    group = zarr.create_group(source)
    group.create_array(
        "a", data=noise((4, 4), "i2"), dimension_names=["y", "x"], attributes={"_FillValue": -9}
    )
    with pytest.raises(RuntimeError, match="no OME-Zarr image"):
        rechunk("--levels", "2")
    with pytest.raises(RuntimeError, match="marks missing values"):
        rechunk("--levels", "2", source=source / "a")


def test_a_cast_leaves_labels_alone(source, rechunk):
    cells = noise((8, 8), "u4") + 2**24
    write_image(source, noise((8, 8)), "yx", 3)
    write_labels(source, cells, "yx", 3)
    target = rechunk("--astype", "float32")
    assert read_levels(target)[0].dtype == "f4"
    assert_array_equal(read_levels(target / "labels/cells", "ImageLabel")[0], cells, strict=True)


def test_the_mean_of_huge_floats_does_not_overflow(source, rechunk):
    values = np.repeat([[-np.finfo("f8").max, 1.5, np.inf]], 2, axis=1).repeat(2, axis=0)
    volume(source, values, (2, 6), "yx")
    assert_array_equal(read_levels(rechunk("--levels", "2"))[1], values[::2, ::2])
