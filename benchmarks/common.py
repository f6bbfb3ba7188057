"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path


def data(name):
    """A file in the folder that SIDEBAND_DATA names."""
    if "SIDEBAND_DATA" not in os.environ:
        raise SystemExit("This benchmark needs SIDEBAND_DATA; see docs/performance.md.")
    return Path(os.environ["SIDEBAND_DATA"]).absolute() / name


def timed(function, repeats=1, clock=time.perf_counter):
    """The least time that a call took, and its result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = function()
        times.append(clock() - start)
    return min(times), result


# A process starts with its parent's peak memory as its own, so a small one stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print("\\n", time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def command(*arguments):
    """Run Python in a new process. Return its wall time, its peak memory in MB and its output."""
    words = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    output, seconds, memory = f". {subprocess.check_output(words, text=True)}".rsplit(maxsplit=2)
    return float(seconds), float(memory), output[2:]
