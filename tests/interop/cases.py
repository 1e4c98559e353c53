"""Small arrays of every data type, codec and grid, as zarr-python writes them."""

import warnings
from contextlib import contextmanager

import numcodecs as nc
import numpy as np
import zarr
from zarr import codecs as zc
from zarr.codecs import numcodecs as znc
from zarr.dtype import VariableLengthBytes

SHAPE = (7, 10)
RECORD = np.dtype([("id", "<u2"), ("x", "<f8"), ("tag", "S3")])
NESTED = np.dtype([("id", "i1"), ("at", [("x", "<f4"), ("y", "<f4")])])
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

# Each type, with a fill value that isn't its default.
TYPES = {
    "bool": ("bool", True),
    **{name: (name, int(np.iinfo(name).max) - 1) for name in INTEGERS},
    "float16": ("float16", -np.inf),
    "float32": ("float32", np.nan),
    "float64": ("float64", 0.1),
    "complex64": ("complex64", complex(np.nan, 2)),
    "complex128": ("complex128", 1 + 2j),
    "big_int32": (">i4", 258),
    "big_complex64": (">c8", 1 - 2j),
    "big_text": (">U4", "ab"),
    "fixed_text": ("<U4", "né"),
    "fixed_bytes": ("S5", b"abc"),
    "void": ("V3", b"\x01\x02\x03"),
    "string": (np.dtypes.StringDType(), "none"),
    "bytes": (VariableLengthBytes(), b"\xff\x00"),
    "datetime": ("M8[ns]", np.datetime64("NaT", "ns")),
    "timedelta": ("m8[10s]", np.timedelta64(3, "10s")),
    "record": (RECORD, np.array((1, 2.5, b"x"), RECORD)[()]),
    "nested_record": (NESTED, np.array((1, (2, 3)), NESTED)[()]),
}


def sharding(shape, *codecs, **more):
    return zc.ShardingCodec(chunk_shape=shape, codecs=codecs or [zc.BytesCodec()], **more)


@contextmanager
def permissive():
    """Lets zarr-python use what the specification doesn't have yet."""
    with warnings.catch_warnings(), zarr.config.set({"array.rectilinear_chunks": True}):
        warnings.simplefilter("ignore")
        yield


with permissive():
    SHUFFLES = ["noshuffle", "shuffle", "bitshuffle"]
    BLOSC = ["blosclz", "lz4", "lz4hc", "zlib", "zstd"]
    # Those of the core specification, which TensorStore reads too.
    CORE_CODECS = {
        "plain": {"compressors": None},
        "big_endian": {"serializer": zc.BytesCodec(endian="big")},
        "transpose": {"filters": zc.TransposeCodec(order=(1, 0))},
        "gzip": {"compressors": zc.GzipCodec(level=9)},
        "zstd_checksum": {"compressors": zc.ZstdCodec(level=-3, checksum=True)},
        "crc32c": {"compressors": [zc.ZstdCodec(), zc.Crc32cCodec()]},
        **{
            f"blosc_{name}": {"compressors": zc.BloscCodec(cname=name, shuffle=SHUFFLES[n % 3])}
            for n, name in enumerate(BLOSC)
        },
    }
    # A class name in numcodecs, with its settings.
    BYTE_CODECS = {
        "Zlib": {"level": 4},
        "BZ2": {"level": 2},
        "LZ4": {},
        "LZMA": {},
        "Shuffle": {"elementsize": 4},
        "Fletcher32": {},
        "Adler32": {},
        "CRC32": {},
    }
    FILTERS = {
        "Delta": {"dtype": "<f4"},
        "FixedScaleOffset": {"offset": 100, "scale": 4, "dtype": "<f4", "astype": "<i2"},
        "Quantize": {"digits": 1, "dtype": "<f4"},
        "BitRound": {"keepbits": 6},
        "AsType": {"encode_dtype": "<f2", "decode_dtype": "<f4"},
    }
    V3_CODECS = {
        **CORE_CODECS,
        **{name: {"compressors": getattr(znc, name)(**more)} for name, more in BYTE_CODECS.items()},
        **{name: {"filters": getattr(znc, name)(**more)} for name, more in FILTERS.items()},
    }
    V2_CODECS = {
        "plain": {"compressors": None},
        "column_major": {"order": "F"},
        "nested_keys": {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
        "null_fill": {"fill_value": None},
        "gzip": {"compressors": nc.GZip(5)},
        "zstd": {"compressors": nc.Zstd(5)},
        **{
            f"blosc_{name}": {"compressors": nc.Blosc(name, shuffle=n % 4 - 1)}
            for n, name in enumerate(BLOSC)
        },
        **{name: {"compressors": getattr(nc, name)(**more)} for name, more in BYTE_CODECS.items()},
        **{name: {"filters": getattr(nc, name)(**more)} for name, more in FILTERS.items()},
        "shuffle_filter": {"filters": [nc.Delta("<f4"), nc.Shuffle(4)], "compressors": nc.Zlib()},
    }
    GRIDS = {
        "regular": {},
        "rectilinear": {"chunks": [[1, 2, 4], [3, 3, 3, 1]]},
        "sharded": {"chunks": (2, 2), "shards": (4, 6)},
        "rectilinear_shards": {"chunks": (1, 2), "shards": [[3, 4], [2, 8]]},
        "index_first": {"chunks": (2, 2), "shards": {"shape": (4, 6), "index_location": "start"}},
        "nested_shards": {
            "chunks": (4, 8),
            "serializer": sharding((2, 4), sharding((1, 2), index_location="start")),
            "compressors": None,
        },
        "transposed_shards": {
            "chunks": (6, 6),
            "filters": zc.TransposeCodec(order=(1, 0)),
            "serializer": sharding((3, 2)),
            "compressors": None,
        },
        "compressed_shards": {"chunks": (4, 6), "serializer": sharding((2, 3))},
    }


def values(dtype, shape):
    """Distinct values, with the extremes that the type has."""
    count = int(np.prod(shape))
    index = np.arange(count)
    match dtype.kind:
        case "b":
            flat = index % 3 == 0
        case "i" | "u":
            flat = index.astype(dtype)
            flat[-2:] = [np.iinfo(dtype).min, np.iinfo(dtype).max][:count]
        case "f" | "c":
            flat = index * (1.25 - 0.5j if dtype.kind == "c" else 1.25)
        case "U" | "T":
            flat = np.array([["", "é", "🧊"][n % 3] + str(n) * (n % 2) for n in index])
        case "S" | "O":
            flat = np.array([b"\xfe\x00" * (n % 2) + b"%d" % n for n in index], dtype=object)
        case "V" if dtype.names:
            flat = np.empty(count, dtype)
            for name in dtype.names:
                flat[name] = values(dtype[name], count)
        case "V":
            flat = (np.arange(count * dtype.itemsize) % 251).astype("u1").view(dtype)
        case _:
            flat = index * 1001
    return flat.astype(dtype).reshape(shape)


def write(store, zarr_format=3, *, special=False, **options):
    """Writes all but the first four rows of the first six columns, so that some chunks are absent."""
    options = {"shape": SHAPE, "chunks": (4, 3), "dtype": "float32", "fill_value": 7, **options}
    with permissive():
        array = zarr.create_array(store, zarr_format=zarr_format, **options)
        data = values(array.dtype, array.shape)
        if special and array.dtype.kind in "fc":
            data.flat[-3:] = [np.nan, -0.0, np.inf]
        if array.shape == SHAPE:
            array[4:] = data[4:]
            array[:4, 6:] = data[:4, 6:]
        else:
            array[...] = data
        return array


def write_type(store, name, zarr_format, **options):
    dtype, fill = TYPES[name]
    return write(store, zarr_format, dtype=dtype, fill_value=fill, special=True, **options)


def canonical(data):
    """The elements as bytes: little-endian, or for text and bytes each after its length as a u32."""
    data = np.asarray(data)
    if data.dtype.kind not in "UTSO":
        return data.astype(data.dtype.newbyteorder("<")).tobytes()
    items = [item.encode() if isinstance(item, str) else item for item in data.ravel().tolist()]
    return b"".join(len(item).to_bytes(4, "little") + item for item in items)
