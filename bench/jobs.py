"""The rechunking jobs that are measured, and their seeded sources."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorstore

Shape = tuple[int, ...]
Box = tuple[slice, ...]

COMPRESSORS: dict[str, dict[str, Any]] = {
    "zstd": {"level": 3},
    "blosc": {"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "typesize": 4},
}


@dataclass(frozen=True)
class Job:
    shape: Shape
    before: Shape
    after: Shape
    shards: Shape | None = None
    dtype: str = "float32"
    compressor: str = "blosc"
    column_major: bool = False
    stored_fraction: float = 1.0

    def metadata(self, chunks: Shape, shards: Shape | None = None) -> dict[str, Any]:
        order = list(reversed(range(len(chunks))))
        codecs: list[Any] = [{"name": "transpose", "configuration": {"order": order}}] * self.column_major
        codecs.append({"name": "bytes", "configuration": {"endian": "little"}})
        codecs.append({"name": self.compressor, "configuration": COMPRESSORS[self.compressor]})
        if shards:
            codecs = [
                {"name": "sharding_indexed", "configuration": {"chunk_shape": chunks, "codecs": codecs}}
            ]
        grid = {"name": "regular", "configuration": {"chunk_shape": shards or chunks}}
        return {"shape": self.shape, "data_type": self.dtype, "chunk_grid": grid, "codecs": codecs}


MONTH = Job((720, 721, 1440), (1, 721, 1440), (720, 16, 32))
TEN_DAYS = Job((240, 721, 1440), (1, 721, 1440), (240, 16, 32))

HEADLINE = {
    "series-zstd": replace(MONTH, compressor="zstd"),
    "series-blosc": MONTH,
    "reshard": Job((512, 1024, 1024), (100,) * 3, (64,) * 3, (256,) * 3, "uint16", "zstd"),
    "small-chunks": Job((8192, 8192), (50, 50), (64, 64), (1024, 1024)),
}
AWKWARD = {
    "off-by-one": Job((16000, 16000), (1000, 1000), (999, 999)),
    "last-axis-of-1": Job((1024, 1024, 240), (64, 64, 240), (1024, 1024, 1)),
    "series-to-maps": replace(TEN_DAYS, before=TEN_DAYS.after, after=TEN_DAYS.before),
    "column-major": replace(TEN_DAYS, column_major=True),
    "mostly-absent": Job((60000, 60000), (250, 250), (300, 200), stored_fraction=0.01),
    "million-chunks": Job((8000, 8000), (8, 8), (10, 10), (1000, 1000)),
}
GROWTH = {
    f"{days}-days": Job((24 * days, 721, 1440), (1, 721, 1440), (24 * days, 16, 32)) for days in (3, 30, 300)
}
REMOTE = {name: HEADLINE[name] for name in ("series-blosc", "reshard", "small-chunks")} | {
    "from-shards": Job((16000, 16000), (50, 50), (512, 512)),
    "one-second": Job((64, 721, 1440), (1, 721, 1440), (64, 64, 128)),
}
JOBS = HEADLINE | AWKWARD | GROWTH | REMOTE


def boxes(shape: Shape, chunks: Shape) -> Iterator[Box]:
    cuts = (
        [slice(at, min(at + edge, n)) for at in range(0, n, edge)]
        for n, edge in zip(shape, chunks, strict=True)
    )
    return itertools.product(*cuts)


def open_array(path: Path, metadata: dict[str, Any] | None = None) -> Any:
    """Opens an array, or creates it from `metadata`."""
    spec: dict[str, Any] = {
        "driver": "zarr3",
        "kvstore": path.absolute().as_uri(),
        "context": {"file_io_sync": False},
    }
    return tensorstore.open(spec | ({"metadata": metadata, "create": True} if metadata else {})).result()


def field(box: Box, dtype: str, rng: np.random.Generator) -> npt.NDArray[Any]:
    """Waves and noise, kept to an instrument's precision, so that they compress about as measurements do."""
    waves = sum(np.sin(axis / (20 + 30 * nth), dtype="f4") for nth, axis in enumerate(np.ogrid[box]))
    noise = rng.standard_normal([side.stop - side.start for side in box], dtype="f4")
    values = (
        2000 + 300 * waves + 4 * noise
        if dtype == "uint16"
        else np.round(17920 + 640 * waves + 13 * noise) / 64
    )
    return np.asarray(values, dtype)


def source(name: str, folder: Path) -> Path:
    """The job's source, which is written once."""
    job, path = JOBS[name], folder / f"{name}.zarr"
    if not path.exists():
        draft, rng = path.with_suffix(".draft"), np.random.default_rng(1)
        array = open_array(draft, job.metadata(job.before))
        # Tiny chunks are written many at a time.
        many = (
            max(1, round((2**20 / math.prod(job.before)) ** (1 / len(job.before))))
            if job.stored_fraction == 1
            else 1
        )
        for box in boxes(job.shape, tuple(edge * many for edge in job.before)):
            if rng.random() < job.stored_fraction:
                array[box] = field(box, job.dtype, rng)
        draft.rename(path)
    return path
