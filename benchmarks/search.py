"""Whole commands against the same work by hand: a search, scoring, start-up and the demo."""

import json
import tempfile
from pathlib import Path

import numpy as np
import uproot

import sideband as sb
from by_hand import FEATURES, SIGNAL_WEIGHT
from common import command, data

BY_HAND = Path(__file__).with_name("by_hand.py")


def copy(path, entries, times=1):
    events = uproot.open(data("simulated/dijet_qcd.root"))["Events"].arrays(entry_stop=entries, library="np")
    with uproot.recreate(path) as file:
        tree = file.mktree("Events", {name: values.dtype for name, values in events.items()})
        for number in range(times):
            tree.extend(events | {"event": events["event"] + np.uint64(number * 10**9)})
    return path


def fastest(*arguments, repeats=3):
    return min(command(*(str(each).format(run) for each in arguments)) for run in range(repeats))


def search(folder):
    signal, background = data("simulated/dijet_signal.root"), copy(folder / "qcd.root", 200_000)
    shifted = {
        side: {"columns": {f"j{n}_mass": f"j{n}_mass * {by}" for n in (1, 2)}}
        for side, by in (("up", 1.02), ("down", 0.98))
    }
    job = {
        "samples": {"signal": {"files": str(signal), "weight": SIGNAL_WEIGHT}, "qcd": str(background)},
        "search": {
            "signal": "signal",
            "backgrounds": "qcd",
            "classifier": {"method": "bdt", "features": FEATURES},
            "systematics": {"lumi": {"normalisation": 0.02}, "jms": shifted},
        },
    }
    (folder / "job.yaml").write_text(json.dumps(job))
    own, _, _ = fastest("-m", "sideband", "run", folder / "job.yaml", "--out", folder / "out{}")
    limit = json.loads((folder / "out0/result.json").read_text())["limit"]["expected"][2]
    peer, _, output = command(BY_HAND, "search", signal, background)
    print(f"search: {own:.1f} s with its report, limit {limit:.3f}")
    print(f"  by hand: {peer:.1f} s, limit {float(output):.3f}: {peer / own:.1f}x")


def score(folder):
    members = sb.load(folder / "out0/model.sb").members
    for number, member in enumerate(members):
        member.booster.save_model(folder / f"{number}.ubj")
    boosters = ",".join(str(folder / f"{number}.ubj") for number in range(len(members)))
    for times in (1, 10):
        events = copy(folder / f"large{times}.root", 780_000, times)
        own, memory, _ = fastest(
            "-m", "sideband", "score", folder / "out0/model.sb", events, "--out", folder / "s.root"
        )
        peer, _, _ = fastest(BY_HAND, "score", boosters, events, folder / "s.root")
        print(f"score {780_000 * times:,} events: {own:.2f} s in {memory:.0f} MB")
        print(f"  by hand: {peer:.2f} s, so sideband takes {own / peer:.2f} of that")


def start_up(folder):
    peer = fastest("-c", "import uproot", repeats=5)[0]
    for label, arguments in (
        ("import sideband", ("-c", "import sideband")),
        ("sideband plugins", ("-m", "sideband", "plugins")),
    ):
        own = fastest(*arguments, repeats=5)[0]
        print(f"{label}: {own:.2f} s, {own / peer:.2f} of the time of import uproot")
    for kind in ("search", "cms", "atlas", "lhcb"):
        print(f"sideband demo {kind}: {command('-m', 'sideband', 'demo', kind, '--out', folder / kind)[0]:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for step in (search, score, start_up):
            step(Path(scratch))
