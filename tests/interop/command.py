"""Running the command that ZGRID names."""

import json
import os
import subprocess
import sys

MIB = 1 << 20

# A child's peak starts from its parent's size, so the parent has to be small. Its code counts for at most the
# 12 MiB of an optimised build, as that of a debug build takes several times as much.
MEASURE = r"""
import pathlib, re, resource, subprocess, sys, time
child, code = subprocess.Popen(sys.argv[1:]), 12 << 10
while child.poll() is None:
    status = pathlib.Path(f"/proc/{child.pid}/status").read_text()
    code = max([code, *map(int, re.findall(r"RssFile:\s*(\d+)", status))])
    time.sleep(0.01)
print((resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss - code + (12 << 10)) << 10)
sys.exit(child.returncode)
"""


def command(*arguments):
    return [os.environ["ZGRID"], *map(str, arguments)]


def measure(*arguments):
    """Returns the command's JSON report, and its peak resident memory in bytes."""
    output = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *command(*arguments, "--json")])
    report, _, peak = output.strip().rpartition(b"\n")
    print(f"peak RSS: {int(peak) / MIB:.1f} MiB")
    return json.loads(report), int(peak)
