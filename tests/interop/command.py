"""Running the command that ZGRID names."""

import json
import os
import subprocess
import sys

MIB = 1 << 20

# A child's peak starts from its parent's size, so the parent has to be small.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def command(*arguments):
    return [os.environ["ZGRID"], *map(str, arguments)]


def measure(*arguments):
    """Returns the command's JSON report, and its peak resident memory in bytes."""
    output = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *command(*arguments, "--json")])
    report, _, peak = output.strip().rpartition(b"\n")
    print(f"peak RSS: {int(peak) / MIB:.1f} MiB")
    return json.loads(report), int(peak)
