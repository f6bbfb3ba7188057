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


def command(*arguments):
    """Run Python in a new process. Return its wall time, its peak memory in MB and its output."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output
