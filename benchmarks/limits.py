"""Limits and toys beside pyhf and RooStats, and how a limit's cost grows with the model.

RooStats is timed if ROOT_RUN is a command prefix that runs ROOT's programs, such as "micromamba run -p rootenv".
"""

import json
import os
import shlex
import signal
import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pyhf
import pyhf.writexml

import sideband as sb
from common import data, timed
from sideband_pyhf import inference
from sideband_pyhf.toys import Toys

PATIENCE = 60  # seconds


def roostats(workspace, reach):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in ("config", "data", "results"):
            (folder / name).mkdir()
        (folder / "top.xml").write_bytes(pyhf.writexml.writexml(workspace, folder / "config", folder / "data", "fit"))

        def run(*arguments):
            prefix = shlex.split(os.environ["ROOT_RUN"])
            return subprocess.run(
                [*prefix, *map(str, arguments)], cwd=folder, check=True, capture_output=True, text=True
            ).stdout

        run("hist2workspace", "top.xml")
        output = run(
            "python", Path(__file__).with_name("roostats.py").absolute(), next(folder.rglob("*combined*.root")), reach
        )
    return map(float, output.split()[-2:])


def against_peers(workspace, name):
    own, limit = timed(lambda: sb.backend().limit(workspace), 10)
    print(f"{name}: sideband {own:.4f} s, limit {limit.observed:.4f}", flush=True)
    if "ROOT_RUN" in os.environ:
        peer, value = roostats(workspace, 1.2 * max(limit.observed, *limit.expected))
        print(f"  RooStats on a grid of 20: {peer:.2f} s, limit {value:.4f}: {peer / own:.0f}x", flush=True)
    model = pyhf.Workspace(workspace).model()
    observed = pyhf.Workspace(workspace).data(model)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(PATIENCE)
    try:
        peer, (value, _) = timed(lambda: pyhf.infer.intervals.upper_limits.upper_limit(observed, model))
        print(f"  pyhf's upper_limit: {peer:.1f} s, limit {float(value):.4f}: {peer / own:.0f}x", flush=True)
    except KeyboardInterrupt:
        print(f"  pyhf's upper_limit: stopped after {PATIENCE} s: over {PATIENCE / own:.0f}x", flush=True)
    signal.alarm(0)


def toys(workspace, count=1000):
    """CLs at one strength, with as many toys for each hypothesis."""
    strength = sb.backend().limit(workspace).observed / 1.3

    def own_cls():
        with inference._observed(sb.backend(), workspace, testing=True) as observed:
            test, at = Toys(observed, count, sb.Context()), np.array([strength])
            return np.exp(test.log_cls(at)[0, 0]), test.errors(at)[0, 0]

    own, (cls, error) = timed(own_cls, 3)
    model = pyhf.Workspace(workspace).model()
    observed = pyhf.Workspace(workspace).data(model)
    np.random.seed(0)  # noqa: NPY002 (pyhf draws from the global generator)

    def stock_cls():
        calculator = pyhf.infer.calculators.ToyCalculator(observed, model, ntoys=count, track_progress=False)
        return calculator.pvalues(calculator.teststatistic(strength), *calculator.distributions(strength))[2]

    peer, value = timed(stock_cls)
    print(f"{count} toys: sideband {own:.3f} s, CLs {cls:.3f} ± {cls * error:.3f}")
    print(f"  pyhf's toy calculator: {peer:.0f} s, CLs {float(value):.3f}: {peer / own:.0f}x", flush=True)


def synthetic(bins, systematics, staterror):
    random, x = np.random.default_rng(0), np.linspace(0, 1, bins)
    rising = {
        "name": "s",
        "data": (300 * x**2 / bins + 1e-3).tolist(),
        "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
    }
    samples, total = [rising], 0
    for number in range(3):
        nominal = 2e4 / bins * np.exp(-(number + 1) * x) + 5
        modifiers = [{"name": "stat", "type": "staterror", "data": (0.03 * nominal).tolist()}] * staterror
        for name in (f"s{each}" for each in range(systematics)):
            size, shift = random.normal(0, 0.01), nominal * random.normal(0, 0.01) * np.cos(random.uniform(1, 9) * x)
            modifiers.append({"name": name, "type": "normsys", "data": {"hi": 1 + size, "lo": 1 - size}})
            modifiers.append(
                {
                    "name": name,
                    "type": "histosys",
                    "data": {"hi_data": (nominal + shift).tolist(), "lo_data": (nominal - shift).tolist()},
                }
            )
        samples.append({"name": f"b{number}", "data": nominal.tolist(), "modifiers": modifiers})
        total = total + nominal
    return {
        "channels": [{"name": "c", "samples": samples}],
        "observations": [{"name": "c", "data": random.poisson(total).tolist()}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def growth():
    for bins, systematics, staterror in [
        (10, 9, 0),
        (100, 9, 0),
        (1000, 9, 0),
        (10, 99, 0),
        (10, 999, 0),
        (100, 99, 0),
        (100, 999, 0),
        (1000, 99, 0),
        (990, 9, 1),
        (1000, 999, 0),
    ]:
        workspace = synthetic(bins, systematics, staterror)
        seconds, _ = timed(lambda workspace=workspace: sb.backend().limit(workspace), 2)
        tracemalloc.start()
        sb.backend().limit(workspace)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        print(
            f"{bins:5} bins, {1 + systematics + staterror * bins:5} parameters: {seconds:7.3f} s, {peak:5.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    small, large = (json.loads(data(f"simulated/workspace_{size}_parameters.json").read_text()) for size in (16, 101))
    growth()
    against_peers(small, "16 parameters")
    toys(small)
    against_peers(large, "101 parameters")
