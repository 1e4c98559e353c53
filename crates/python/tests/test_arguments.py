"""Arguments as people give them: each works, or gets a message in Python's terms."""

import icechunk
import numcodecs
import numpy as np
import pytest
import zarr
import zgrid
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ZstdCodec

VALUES = np.arange(24, dtype="i4").reshape(4, 6)


@pytest.mark.parametrize(
    ("codec", "expected"),
    [
        (ZstdCodec(level=7), [ZstdCodec(level=7)]),
        ([BytesCodec(), GzipCodec(level=2), Crc32cCodec()], [GzipCodec(level=2), Crc32cCodec()]),
        (
            BloscCodec(cname="lz4", clevel=4),
            [BloscCodec(cname="lz4", clevel=4, typesize=4, shuffle="shuffle")],
        ),
        (numcodecs.Zstd(level=7), [ZstdCodec(level=7)]),
        (numcodecs.Blosc("lz4", 4, 1), [BloscCodec(cname="lz4", clevel=4, typesize=4, shuffle="shuffle")]),
        (["gzip:2", "crc32c"], [GzipCodec(level=2), Crc32cCodec()]),
        ([], []),
    ],
)
def test_codec_objects(tmp_path, codec, expected):
    zgrid.rechunk(VALUES, tmp_path / "a", codec=codec)
    zgrid.create_array(tmp_path / "b", data=VALUES, codec=codec)
    for array in (zarr.open_array(tmp_path / name) for name in "ab"):
        assert list(array.compressors) == expected
        np.testing.assert_array_equal(array[:], VALUES)


def test_numcodecs_filters_in_v2(tmp_path):
    chain = [numcodecs.Delta("<i4"), numcodecs.Zlib(3)]
    zgrid.rechunk(VALUES, tmp_path / "a", codec=chain, zarr_format=2)
    array = zarr.open_array(tmp_path / "a")
    assert [*array.filters, *array.compressors] == chain
    np.testing.assert_array_equal(array[:], VALUES)


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ({"select": (slice(0.5, 2),)}, "select.*label"),
        ({"unpack": "yes"}, "unpack"),
        ({"keepbits": 1.5}, "keepbits"),
        ({"select": (1.5,)}, "select"),
        ({"select": {0: 1}}, "dimension's name"),
        ({"chunks": {0: 2}}, "dimension's name"),
        ({"chunks": (2.5, 2)}, "chunks"),
        ({"chunks": (["a"], 2)}, "list of edges"),
        ({"codec": 3}, "codec is 3"),
        ({"codec": [ZstdCodec(), 3]}, "codec is 3"),
        ({"zarr_format": "3"}, "zarr_format"),
        ({"max_mem": None}, "max_mem"),
        ({"target_path": 3}, "path of a node"),
        ({"threads": 1.5}, "threads"),
        ({"overwrite": "yes"}, "overwrite"),
        ({"other_files": None}, "other_files"),
        ({"vars": [1]}, "variable's name"),
        ({"source_version": 1}, "source_version"),
        ({"client": "tcp"}, "client or cluster"),
    ],
)
def test_a_wrong_type_names_the_argument(argument, words):
    with pytest.raises(TypeError, match=words):
        zgrid.rechunk(VALUES, zgrid.in_memory_storage(), **argument)


def test_icechunk_is_not_taken_for_an_empty_place(tmp_path):
    theirs = icechunk.Repository.create(icechunk.local_filesystem_storage(str(tmp_path / "ice")))
    with pytest.raises(zgrid.ZgridError, match="Icechunk repository"):
        zgrid.Repository.open(tmp_path / "ice")
    with pytest.raises(TypeError, match="give a session"):
        zgrid.plan(theirs)
    with pytest.raises(zgrid.NotFoundError, match=r"Repository\.create"):
        zgrid.Repository.open(tmp_path / "nothing")
