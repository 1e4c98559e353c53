"""One job in TensorStore, as a process of its own: peers.py JOB SOURCE TARGET."""

import math
import sys
from pathlib import Path

from jobs import JOBS, boxes, open_array

if __name__ == "__main__":
    job = JOBS[sys.argv[1]]
    source = open_array(Path(sys.argv[2]))
    target = open_array(Path(sys.argv[3]), job.metadata(job.after, job.shards))
    # It is fastest with the whole array in memory. One that is too large goes in slabs that cut no chunk.
    rows = (
        job.shape[0]
        if math.prod(job.shape) < 2**30
        else math.lcm(job.before[0], (job.shards or job.after)[0])
    )
    for box in boxes(job.shape, (rows, *job.shape[1:])):
        target[box].write(source[box].read().result()).result()
