"""Times TensorStore and zarrs on the arrays that throughput.rs left in a folder.

    python throughput.py FOLDER tensorstore|zarrs [plain|compressed|sharded]...

zarrs runs as zarr-python's codec pipeline. As in zgrid's own figures, nothing is synced to disk.
"""

import json
import random
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

RANDOM_READS = 1000


def opened(peer: str, path: Path) -> Any:
    if peer == "tensorstore":
        import tensorstore

        spec = {"driver": "zarr3", "kvstore": f"file://{path.resolve()}", "context": {"file_io_sync": False}}
        return tensorstore.open(spec).result()
    import zarr

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline", "codec_pipeline.strict": True})
    return zarr.open_array(path)


def best(prepare: Callable[[], Any], work: Callable[[Any], object]) -> float:
    times = []
    for _ in range(3):
        array = prepare()
        start = time.perf_counter()
        result = work(array)
        times.append(time.perf_counter() - start)
        del result
    return min(times)


def measure(peer: str, source: Path) -> None:
    copy = source.with_suffix(".copy")

    def empty() -> Any:
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        shutil.copy(source / "zarr.json", copy)
        return opened(peer, copy)

    values = np.asarray(opened(peer, source)[...])
    write = best(empty, lambda array: array.__setitem__(..., values))
    shutil.rmtree(copy)
    read = best(lambda: opened(peer, source), lambda array: np.asarray(array[...]))
    print(f"{source.name:10} write {write:.3f} s  read {read:.3f} s")
    if source.name != "sharded":
        return
    edge = json.loads((source / "zarr.json").read_text())["shape"][0]
    rng = random.Random(1)
    corners = [[rng.randrange(0, edge, 64) for _ in range(3)] for _ in range(RANDOM_READS)]

    def each(array: Any) -> None:
        for z, y, x in corners:
            np.asarray(array[z : z + 64, y : y + 64, x : x + 64])

    print(f"{RANDOM_READS} random chunks, one at a time: {best(lambda: opened(peer, source), each):.3f} s")


if __name__ == "__main__":
    for name in sys.argv[3:] or ["plain", "compressed", "sharded"]:
        measure(sys.argv[2], Path(sys.argv[1]) / name)
