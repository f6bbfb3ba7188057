"""How time and memory grow with ten times the events, files, samples or systematics.

It needs 3 GB in the temporary folder. Arguments: the names of the steps to run, or none for all.
"""

import json
import sys
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from common import command

BDT = {"method": "bdt", "features": ["MET_pt", "sum(Jet_pt)", "Jet_pt[0]"]}
JES = {
    "jes": {side: {"columns": {"Jet_pt": f"Jet_pt * {by}"}} for side, by in (("up", 1.02), ("down", 0.98))},
    "weight": {"up": {"factor": "1 + MET_pt / 5000"}},
}


def write(path, count, hardness=1.0, idle=0):
    """Without event numbers, and with so many branches that nothing uses."""
    random, size = np.random.default_rng(count), min(count, 100_000)
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        for number in range(count // size):
            jets = random.poisson(4, size)
            met, pt = (
                random.gamma(2, 40 * hardness, each).astype(np.float16).astype("f4") for each in (size, jets.sum())
            )
            columns = {"MET_pt": met, "Jet_pt": ak.unflatten(pt, jets)}
            columns |= {f"HLT_{n}": np.zeros(size, bool) for n in range(idle)}
            if not number:
                tree = file.mktree("Events", {name: ak.type(values).content for name, values in columns.items()})
            tree.extend(columns)
    return path


def copies(path, count):
    content, uuid = path.read_bytes(), uproot.open(path).file.uuid.bytes
    paths = [path.with_name(f"{path.stem}_{number}.root") for number in range(count)]
    for number, each in enumerate(paths):
        each.write_bytes(content.replace(uuid, number.to_bytes(16)))
    return list(map(str, paths))


def show(label, *arguments):
    seconds, memory, _ = command("-m", "sideband", *arguments)
    print(f"{label}: {seconds:.1f} s in {memory:.0f} MB", flush=True)


def search(label, folder, backgrounds, systematics):
    simulated = {"generator_weight": 1, "luminosity": 1}
    samples = {name: {"files": files, "cross_section": 100 / len(backgrounds)} for name, files in backgrounds.items()}
    samples["signal"] = {"files": "signal.root", "cross_section": 0.5}
    section = {"signal": "signal", "backgrounds": list(backgrounds), "classifier": BDT, "systematics": systematics}
    (folder / "job.yaml").write_text(json.dumps({**simulated, "samples": samples, "search": section}))
    show(f"search, {label}", "run", folder / "job.yaml", "--out", folder / label)
    return folder / label / "model.sb"


def events(folder):
    for count in (5_000_000, 50_000_000):
        path = write(folder / "events.root", count)
        model = search(f"{count:,} events", folder, {"background": str(path)}, JES)
        show(f"score, {count:,} events", "score", model, path, "--out", folder / "scores.root")


def files(folder):
    paths = copies(write(folder / "wide.root", 2000, idle=1000), 200)
    for count in (20, 200):
        search(f"{count} files of 1,000 branches", folder, {"background": paths[:count]}, JES)


def samples(folder):
    paths = copies(write(folder / "narrow.root", 2000), 200)
    for count in (20, 200):
        search(f"{count} samples", folder, {f"b{n}": path for n, path in enumerate(paths[:count])}, JES)


def systematics(folder):
    path = write(folder / "some.root", 200_000)
    for count in (50, 500):
        stated = {f"w{n}": {"up": {"factor": f"1 + sin(MET_pt / {20 + n}) / 100"}} for n in range(count * 9 // 10)}
        stated |= {f"j{n}": {"up": {"columns": {"Jet_pt": f"Jet_pt * {1.01 + n / 1e4}"}}} for n in range(count // 10)}
        search(f"{count} systematics", folder, {"background": str(path)}, stated)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch) / "signal.root", 50_000, hardness=1.5)
        for step in (events, files, samples, systematics):
            if step.__name__ in sys.argv[1:] or not sys.argv[1:]:
                step(Path(scratch))
