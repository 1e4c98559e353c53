"""Writes vectors.jsonl: one-chunk arrays as zarr-python stores and reads them.

Run it from this folder with the packages of the workspace's tests/requirements.txt.
"""

import base64
import bz2
import gzip
import json
import warnings
from pathlib import Path

import numcodecs as nc
import numpy as np
import zarr
from zarr.storage import MemoryStore

warnings.simplefilter("ignore")
RNG = np.random.default_rng(1)
LITTLE = {"name": "bytes", "configuration": {"endian": "little"}}
BIG = {"name": "bytes", "configuration": {"endian": "big"}}
CRC = {"name": "crc32c"}
LINES = []


def text(data):
    return base64.b64encode(data).decode()


def elements(values):
    if values.dtype.kind in "TO":
        return [text(x.encode() if isinstance(x, str) else x) for x in values.flat]
    return text(values.astype(values.dtype.newbyteorder("<")).tobytes())


def record(name, objects, array, values, same_bytes, rewrite=None):
    """`same_bytes` says that there is one right encoding, so another writer must give these bytes."""
    array[...] = values
    document = objects.get("zarr.json") or objects[".zarray"]
    (key,) = (key for key in objects if not key.endswith(("zarr.json", ".zarray", ".zattrs")))
    if rewrite:
        objects[key] = type(document).from_bytes(rewrite(values.tobytes()))
    line = {
        "name": name,
        "metadata": json.loads(document.to_bytes()),
        "stored": text(objects[key].to_bytes()),
        "read": elements(np.asarray(array[...])),
        "same_bytes": same_bytes,
    }
    if elements(values) != line["read"]:
        line["written"] = elements(values)
    LINES.append(json.dumps(line, separators=(",", ":")))


def v2(name, values, *codecs, same_bytes=True, order="C", rewrite=None):
    objects = {}
    array = zarr.create_array(
        MemoryStore(objects),
        shape=values.shape,
        chunks=values.shape,
        dtype=values.dtype,
        zarr_format=2,
        filters=codecs[:-1] or None,
        compressors=codecs[-1],
        order=order,
    )
    record(name, objects, array, values, same_bytes, rewrite)


def v3(name, values, *codecs, same_bytes=True, dtype=None):
    objects = {}
    array = zarr.create(
        store=MemoryStore(objects),
        shape=values.shape,
        chunks=values.shape,
        dtype=dtype or values.dtype,
        codecs=codecs,
    )
    record(name, objects, array, values, same_bytes)


def codec(name, **configuration):
    return {"name": name, "configuration": configuration}


def shard(chunk_shape, *codecs, index=(LITTLE, CRC), at="end"):
    return codec(
        "sharding_indexed", chunk_shape=chunk_shape, codecs=codecs, index_codecs=index, index_location=at
    )


def count(*shape, dtype="<i2"):
    return (np.arange(np.prod(shape, dtype=int)) + 1).reshape(shape).astype(dtype)


def noise(dtype, low, high):
    return RNG.uniform(low, high, 12).astype(dtype)


def layouts():
    v2("column-major plain", count(2, 3), None, order="F")
    v2("column-major compressed", count(2, 3), nc.Zlib(), order="F", same_bytes=False)
    v2("column-major filtered", count(2, 3) ** 2, nc.Delta("<i2"), None, order="F")
    for dtype in [">i4", ">f8", ">c8", ">U2", ">M8[s]"]:
        v2(f"byte-order {dtype}", count(3, dtype=dtype), None)
    for fields in [[("a", ">i4"), ("b", "<u2"), ("c", ">f8")], [("a", ">i4"), ("b", "u1")]]:
        v2("byte-order record", count(3).astype(fields), None)
    v3("byte-order v3", count(3, dtype="c16"), BIG)
    v3("transpose-cycle", count(2, 3, 4), codec("transpose", order=[1, 2, 0]), LITTLE)
    v3(
        "transpose-cycle twice",
        count(2, 3, 4),
        codec("transpose", order=[1, 2, 0]),
        codec("transpose", order=[0, 2, 1]),
        BIG,
    )
    words = np.array([["", "é", "abc"], ["雪", "x" * 40, "z"]], dtype="T")
    v3("text", words, codec("transpose", order=[1, 0]), codec("vlen-utf8"), CRC)
    v3("text compressed", words, codec("vlen-utf8"), codec("gzip", level=1), same_bytes=False)
    blobs = np.array([b"\xff\x00", b"", b"abc"], dtype=object)
    v3("bytes", blobs, codec("vlen-bytes"), dtype="variable_length_bytes")
    v3("text in shards", words, shard([1, 3], codec("vlen-utf8")))


def shards():
    holes = count(4, 6) * (count(4, 6) > 12)
    v3("plain-index", holes, shard([2, 6], LITTLE, index=[LITTLE]))
    v3("shard index first", count(4, 6), shard([2, 6], BIG, index=[BIG, CRC], at="start"))
    v3(
        "transposed-shard",
        count(6, 12, dtype="u1"),
        codec("transpose", order=[1, 0]),
        shard([3, 2], LITTLE),
        same_bytes=False,
    )
    v3(
        "transposed-shard cycle",
        count(2, 4, 6),
        codec("transpose", order=[1, 2, 0]),
        shard([2, 2, 1], LITTLE),
        same_bytes=False,
    )
    v3("nested-shards", count(4, 8), shard([2, 4], shard([1, 2], LITTLE)), same_bytes=False)
    v3("shard compressed", holes, shard([2, 3], LITTLE), codec("gzip", level=1), CRC, same_bytes=False)
    v3("shard filtered", count(24), codec("numcodecs.delta", dtype="<i2"), shard([12], LITTLE))


def compressors():
    ramp = count(150) // 9
    lzma1, lzma2, delta = {"id": 0x4000000000000001, "lc": 1}, {"id": 0x21, "preset": 1}, {"id": 3, "dist": 2}
    lzmas = [nc.LZMA(), nc.LZMA(2, preset=1), nc.LZMA(3, filters=[delta, lzma2]), nc.LZMA(3, filters=[lzma1])]
    for compressor in [nc.Zstd(3, checksum=True), nc.Zlib(9), nc.LZ4(), nc.BZ2(), *lzmas]:
        v2(compressor.codec_id, ramp, compressor, same_bytes=False)
    twice = {"gzip": lambda data: gzip.compress(data, mtime=0), "bz2": bz2.compress, "zstd": nc.Zstd().encode}
    for name, compress in twice.items():
        compressor = nc.get_codec({"id": name})
        v2(
            f"{name} in two",
            ramp,
            compressor,
            same_bytes=False,
            rewrite=lambda x, c=compress: c(x[:99]) + c(x[99:]),
        )
    for name in nc.blosc.list_compressors():
        for shuffle, length in [(0, 101), (1, 131), (2, 136)]:
            v2(f"blosc {name}", count(length) // 9, nc.Blosc(name, 9, shuffle), same_bytes=False)
    v3("blosc by numbers", ramp, LITTLE, codec("numcodecs.blosc", cname="zstd", shuffle=2), same_bytes=False)
    v2("two compressors", ramp, nc.Zlib(), nc.Zstd(), same_bytes=False)
    for checksum in [
        nc.CRC32(),
        nc.CRC32("end"),
        nc.Adler32(),
        nc.CRC32C(),
        nc.CRC32C("start"),
        nc.Fletcher32(),
    ]:
        v2(checksum.codec_id, count(5, dtype="u1"), checksum)
    v2("fletcher32 full", np.full(4, 255, "u1"), nc.Fletcher32())


def filters():
    for dtype, astype in [
        ("<i2", None),
        ("u1", None),
        (">i4", None),
        ("<i8", "i1"),
        ("<i2", ">i4"),
        ("<u4", "<i2"),
    ]:
        v2("delta", noise(dtype, 0, 100), nc.Delta(dtype, astype), None)
    for dtype, astype in [("<f4", None), ("<f2", None), ("<f8", "<f4"), ("<f4", "<f8"), ("<f4", "<i2")]:
        v2("delta", noise(dtype, -100, 100), nc.Delta(dtype, astype), None)
    for dtype, astype in [
        ("<f4", "<i2"),
        ("<f8", "u1"),
        (">f4", ">u2"),
        ("<f4", None),
        ("<f2", "<i2"),
        ("<i4", "u1"),
    ]:
        for offset, scale in [(1000, 10), (999.9, 7.3)]:
            v2(
                "fixedscaleoffset",
                noise(dtype, 1000, 1020),
                nc.FixedScaleOffset(offset, scale, dtype, astype),
                None,
            )
    for digits, dtype, astype in [
        (1, "<f8", None),
        (3, "<f4", None),
        (0, "<f2", None),
        (-1, "<f4", None),
        (2, ">f8", "<f2"),
    ]:
        v2("quantize", noise(dtype, -100, 100), nc.Quantize(digits, dtype, astype), None)
    for keep, dtype in [(0, "<f4"), (3, "<f2"), (10, "<f4"), (23, "<f4"), (30, "<f8")]:
        v2("bitround", noise(dtype, -100, 100), nc.BitRound(keep), None)
    for stored, dtype in [("<f4", "<f8"), ("<i2", "<f4"), ("<f2", "<i4"), (">i8", "i1")]:
        v2("astype", noise(dtype, -100, 100), nc.AsType(stored, dtype), None)
    v2("shuffle", count(9, dtype="<i4"), nc.Delta("<i4", "<i2"), nc.Shuffle(2), None)
    v2("shuffle", count(9, dtype="<i4"), nc.Shuffle(3), None)
    v2("packbits", noise("i1", 0, 2).astype(bool), nc.PackBits(), None)
    v3("packbits", noise("i1", 0, 2).astype(bool).reshape(3, 4), codec("numcodecs.packbits"), codec("bytes"))
    scaled = codec("numcodecs.fixedscaleoffset", offset=1000, scale=10, astype="u2")
    v3(
        "filters",
        noise("f4", 1000, 1020),
        scaled,
        codec("numcodecs.delta", dtype="u2"),
        BIG,
        codec("numcodecs.shuffle", elementsize=2),
    )


def number_compressors():
    for dtype in ["<f2", "<f4", "<f8", "<i2", "<u4", "<i8"]:
        v2("pcodec", noise(dtype, 0, 100), nc.PCodec(), same_bytes=False)
    v2("pcodec", count(3, 4), nc.Delta("<i2"), nc.PCodec(equal_pages_up_to=5), order="F", same_bytes=False)
    v3("pcodec", count(3, 4), codec("numcodecs.pcodec", delta_encoding_order=2), CRC, same_bytes=False)
    v2("zfpy", count(3, 4, dtype="<i4"), nc.Delta("<i4"), nc.ZFPY(), same_bytes=False)
    v2("zfpy", count(2, 3, 2, dtype="<i8"), nc.ZFPY())
    for settings in [{"mode": 2, "rate": 9}, {"mode": 3, "precision": 11}, {"mode": 4, "tolerance": 0.1}]:
        v2("zfpy", noise("<f4", -9, 9).reshape(2, 6), nc.ZFPY(**settings))
        v3("zfpy", noise("<f8", -9, 9).reshape(1, 2, 3, 2), codec("numcodecs.zfpy", **settings))


def casts():
    for dtype in ["f2", "f4", "f8"]:
        v3("scale_offset", noise(dtype, -9, 9), codec("scale_offset", offset=0.1, scale=7.3), LITTLE)
    v3("scale_offset", count(12), codec("scale_offset", offset=5, scale=-3), LITTLE)
    ties = np.array([0.5, 1.5, -0.5, -2.5, 2.4, -2.6, 2049, -2049, 2051, 1e-9, -1e-9, 0.1, 2**-25])
    wide = np.array([2**24 + 1, -(2**24) - 1, 2**24 + 3, 2**53 + 1, -(2**53) - 1, 2**60 + 2**36 + 1])
    for rounding in ["nearest-even", "nearest-away", "towards-zero", "towards-positive", "towards-negative"]:
        for values, to in [
            (ties, "int16"),
            (ties, "float16"),
            (ties, "float32"),
            (wide, "float32"),
            (wide, "float64"),
        ]:
            v3("cast_value", values, codec("cast_value", data_type=to, rounding=rounding), LITTLE)
    large = np.array([-1e300, -300.5, 127.5, 70000, 1e19])
    for to, rule in [("int8", "clamp"), ("uint16", "wrap"), ("uint64", "clamp"), ("float16", "clamp")]:
        v3("cast_value", large, codec("cast_value", data_type=to, out_of_range=rule), LITTLE)
    mapped = {"encode": [["NaN", 255], ["Infinity", 254]], "decode": [[255, "NaN"], [254, "Infinity"]]}
    v3(
        "cast_value",
        np.array([np.nan, np.inf, 0, 20.3], "f4"),
        codec("scale_offset", offset=-1, scale=4),
        codec("cast_value", data_type="uint8", scalar_map=mapped),
        LITTLE,
    )


layouts()
shards()
compressors()
filters()
number_compressors()
casts()
Path("vectors.jsonl").write_text("\n".join(LINES) + "\n")
