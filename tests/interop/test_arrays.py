"""zarr-python writes an array, zgrid gives it other chunks, and zarr-python and TensorStore read that."""

import cases
import numpy as np
import pytest
import tensorstore
import zarr

formats = pytest.mark.parametrize("to", [2, 3], ids="to_v{}".format)


def check(target, original, *, with_tensorstore):
    """Returns the target, once it is known to hold the original's values bit for bit."""
    copy, expected = zarr.open_array(target, mode="r"), original[...]
    assert copy.shape == original.shape
    assert copy.dtype.kind == "T" or copy.dtype.newbyteorder("<") == original.dtype.newbyteorder("<")
    assert cases.canonical(copy[...]) == cases.canonical(expected)
    assert dict(copy.attrs) == dict(original.attrs)
    if with_tensorstore:
        driver = {2: "zarr", 3: "zarr3"}[copy.metadata.zarr_format]
        opened = tensorstore.open({"driver": driver, "kvstore": f"file://{target}"}).result()
        assert cases.canonical(opened.read().result()) == cases.canonical(expected)
    return copy


@formats
@pytest.mark.parametrize("start", [2, 3], ids="from_v{}".format)
@pytest.mark.parametrize("name", cases.TYPES)
def test_types(source, rechunk, name, start, to):
    original = cases.write_type(source, name, start, attributes={"note": "é", "big": 2**63 + 1})
    target = rechunk("--chunks", "2,5", "--zarr-format", to)
    copy = check(target, original, with_tensorstore=original.dtype.kind in "biufc")
    assert (copy.chunks, copy.metadata.zarr_format) == ((2, 5), to)
    assert copy.nchunks_initialized == 6
    fills = [np.array(array.fill_value, original.dtype) for array in (copy, original)]
    assert cases.canonical(fills[0]) == cases.canonical(fills[1])


@pytest.mark.parametrize("name", cases.TYPES)
def test_types_in_shards(source, rechunk, name):
    original = cases.write_type(source, name, 3, **cases.GRIDS["sharded"])
    target = rechunk("--chunks", "1,5", "--shards", "3,10")
    check(target, original, with_tensorstore=original.dtype.kind in "biufc")


# With the source's own chunks, bytes move undecoded wherever the formats allow.
@formats
@pytest.mark.parametrize("chunks", ["4,3", "7,8"])
@pytest.mark.parametrize(
    ("start", "name"), [*((2, name) for name in cases.V2_CODECS), *((3, name) for name in cases.V3_CODECS)]
)
def test_codecs_are_kept(source, rechunk, start, name, chunks, to):
    original = cases.write(source, start, **{2: cases.V2_CODECS, 3: cases.V3_CODECS}[start][name])
    is_numcodecs = name[0].isupper() or name == "shuffle_filter"
    target = rechunk("--chunks", chunks, "--zarr-format", to)
    # TensorStore has no checksums in v2.
    is_readable = not is_numcodecs and (to == 3 or name not in ("crc32c", "zstd_checksum"))
    copy = check(target, original, with_tensorstore=is_readable)
    if start == to:
        kept = (
            ["codecs"] if to == 3 else ["filters", "compressor", "order", "dimension_separator", "fill_value"]
        )
        ours, theirs = copy.metadata.to_dict(), original.metadata.to_dict()
        if to == 2 and (theirs["compressor"] or {}).get("shuffle") == -1:
            theirs["compressor"]["shuffle"] = 1  # What "automatic" means for 4-byte items.
        assert [ours[member] for member in kept] == [theirs[member] for member in kept]


@formats
@pytest.mark.parametrize(
    "codec", ["none", "zstd:9", "gzip", "blosc:lz4:5:shuffle", "blosc:zstd:3:bitshuffle"]
)
def test_a_chosen_codec(source, rechunk, codec, to):
    # Large enough that blosc compresses, in several blocks.
    original = cases.write(source, shape=(300, 1000), chunks=(100, 1000))
    target = rechunk("--chunks", "300,700", "--codec", codec, "--zarr-format", to)
    copy = check(target, original, with_tensorstore=True)
    names = [type(codec).__name__.lower().removesuffix("codec") for codec in copy.compressors]
    assert names == ([] if codec == "none" else [codec.split(":")[0]])


TARGET_GRIDS = {
    "regular": (["--chunks", "3,4"], ((3, 3, 1), (4, 4, 2))),
    "rectilinear": (["--chunks", "2+5,1x2+8"], ((2, 5), (1, 1, 8))),
    "sharded": (["--chunks", "2,2", "--shards", "6,4"], ((6, 1), (4, 4, 2))),
    "rectilinear_shards": (["--chunks", "1,2", "--shards", "2+5,6+4"], ((2, 5), (6, 4))),
}


@pytest.mark.parametrize("to", TARGET_GRIDS)
@pytest.mark.parametrize("start", cases.GRIDS)
def test_grids(source, rechunk, start, to):
    original = cases.write(source, **cases.GRIDS[start])
    options, stored_sizes = TARGET_GRIDS[to]
    copy = check(rechunk(*options), original, with_tensorstore="rectilinear" not in to)
    assert copy.write_chunk_sizes == stored_sizes


@pytest.mark.parametrize("start", cases.GRIDS)
def test_grids_to_v2(source, rechunk, start):
    original = cases.write(source, **cases.GRIDS[start])
    check(rechunk("--chunks", "3,4", "--zarr-format", 2), original, with_tensorstore=True)


@pytest.mark.parametrize("to", list(TARGET_GRIDS)[1:])
def test_v2_has_only_regular_grids(source, rechunk, to):
    cases.write(source)
    with pytest.raises(RuntimeError, match="v2"):
        rechunk(*TARGET_GRIDS[to][0], "--zarr-format", 2)


@formats
@pytest.mark.parametrize("start", [2, 3], ids="from_v{}".format)
@pytest.mark.parametrize("shape", [(), (3, 0)], ids=["scalar", "no_elements"])
def test_empty_and_scalar_arrays_are_copied(source, rechunk, shape, start, to):
    original = cases.write(source, start, shape=shape, chunks=(2,) * len(shape))
    copy = zarr.open_array(rechunk("--chunks", "auto", "--zarr-format", to), mode="r")
    assert (copy.shape, cases.canonical(copy[...])) == (shape, cases.canonical(original[...]))


def test_a_transpose_that_is_not_its_own_inverse_is_kept(source, rechunk):
    rotated = zarr.codecs.TransposeCodec(order=(1, 2, 0))
    original = cases.write(source, shape=(4, 5, 6), chunks=(4, 1, 6), filters=rotated)
    for shards in [[], ["--shards", "4,3,8"]]:
        copy = check(rechunk("--chunks", "2,3,4", *shards), original, with_tensorstore=True)
        assert copy.filters == (rotated,)


@pytest.mark.parametrize("driver", ["zarr", "zarr3"])
def test_zstd_frames_without_a_size_from_tensorstore_are_read(source, rechunk, driver):
    # TensorStore streams a chunk this large through zstd, so its frame states no size.
    data = cases.values(np.dtype("int32"), (1000, 1100))
    zstd = {"zarr": {"compressor": {"id": "zstd"}}, "zarr3": {"codecs": [{"name": "zstd"}]}}[driver]
    spec = {"driver": driver, "kvstore": f"file://{source}", "metadata": zstd}
    layout = tensorstore.ChunkLayout(chunk_shape=data.shape)
    created = tensorstore.open(spec, create=True, dtype="int32", shape=data.shape, chunk_layout=layout)
    created.result().write(data).result()
    assert np.array_equal(zarr.open_array(rechunk("--chunks", "500,500"), mode="r")[...], data)
