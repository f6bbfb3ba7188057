"""Feeds random expressions, spoilt model files and spoilt job files to sideband, under a cap on memory and time.

A case fails if it raises anything but sideband's own errors, crashes, takes too long or too much memory, starts a
program, unpickles or opens a file that is not its own.
Arguments: the seconds for each kind (60), and the kinds (all).
"""

import io
import json
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # OpenMP's threads do not survive a fork

import awkward as ak
import numpy as np

import sideband as sb
from sideband.events.functions import FUNCTIONS
from sideband.jobs.jobfile import read_yaml
from sideband.jobs.schema import Job

ROOT = Path(__file__).absolute().parent.parent
STORED = ROOT / "tests/stored/1"
MEMORY, SECONDS = 2**30, 20  # beyond what the libraries have taken; for one case
FORBIDDEN = ("os.system", "os.exec", "os.posix_spawn", "os.fork", "subprocess.", "socket.", "pickle.find_class")
READABLE = (sys.prefix, sys.base_prefix, str(ROOT), "/proc/", "/sys/", "/dev/")

JETS = ak.zip({name: [[50.0, 4.0, np.nan], [], [3.0], [9.0, -1.0]] for name in ("pt", "eta", "phi", "mass")})
EVENTS = {
    "Jet": JETS,
    "x": [1.5, None, np.inf, 0],
    "ok": [True, False, None, True],
    "text": ["a", "", "b", "a"],
    "event": np.array([0, 1, 2**53 + 1, 2**63 + 1], np.uint64),
    "nested": [[[1], []], [], [[2, 3]], [[0]]],
    "index": [[0, -1], [5], [], [1]],
    "tag": [["a"], [], ["b", "c"], []],
}
ATOMS = [*EVENTS, "Jet_pt", "nJet", "0", "1", "-1", "2.5", "1e400", "0xFFFFFFFFFFFFFFFF", "'a'", "true", "pi", "`x`"]
OPERATORS = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "**",
    "^",
    "<",
    "<=",
    "==",
    "!=",
    "&&",
    "||",
    "&",
    "|",
    "<<",
    ">>",
    "and",
    "or",
]
FORMS = [
    *(f"({{}} {symbol} {{}})" for symbol in OPERATORS),
    *[
        "{}[{}]",
        "{}[0]",
        "{}[:2]",
        "{}[:,-1]",
        "{}[:,:,0]",
        "[{},{}]",
        "[{}]",
        "!{}",
        "~{}",
        "-{}",
        "({}?{}:{})",
        "{}.pt",
        "{}.mass",
        "{}.energy",
    ]
    * 2,
]
VALUES = [None, True, -1, 0, 3, 10**6, 10**12, 1e300, "", "x", "os.system", "/etc/passwd", [], [[]], [10**6] * 3, {}]
VALUES += [{"$array": "arrays/0.npy"}, {"$array": "/etc/passwd"}, "__import__('os').system('true')"]


def formula(draw, depth=4):
    if not depth or draw.random() < 0.25:
        return draw.choice(ATOMS)
    call = f"{draw.choice(list(FUNCTIONS))}({', '.join(['{}'] * draw.choice([1, 1, 1, 2, 2, 3]))})"
    return draw.choice([call, draw.choice(FORMS)]).format(*(formula(draw, depth - 1) for _ in range(3)))


def spoilt_bytes(draw, content):
    """Something overwritten, cut out or repeated."""
    at = draw.randrange(len(content) + 1)
    piece = draw.choice([draw.randbytes(1), b"", content[(start := draw.randrange(at + 1)) : start + 9], b"\xff" * 4])
    return content[:at] + piece + content[at + draw.choice([len(piece), len(piece), 0, 5]) :]


def spoilt_tree(draw, tree):
    if not (isinstance(tree, dict | list) and tree) or draw.random() < 0.1:
        return tree + draw.choice([-1, 1, 10**4]) if type(tree) is int and draw.random() < 0.5 else draw.choice(VALUES)
    key = draw.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    tree[key] = spoilt_tree(draw, tree[key])
    return tree


def spoilt_array(draw, array):
    if array.dtype.names:
        array, name = array.copy(), draw.choice(array.dtype.names)
        array[name].flat[:: draw.randrange(1, 4)] = np.array(draw.choice([0, 1, -1, 77, 2**30])).astype(
            array[name].dtype
        )
        return array
    if draw.random() < 0.3 or not array.size:
        changes = [np.ravel, np.transpose, np.sum, lambda a: a[..., None], lambda a: a.ravel()[1:], np.zeros_like]
        changes += [lambda a, kind=kind: a.astype(kind) for kind in ("f4", "f8", "i8", "u1", ">i4", "U3", "c8")]
        return np.asarray(draw.choice(changes)(array))
    array = array.copy()
    array.flat[draw.randrange(array.size)] = np.array(draw.choice([0, 1, -1, 77, 2**30, np.nan, np.inf])).astype(
        array.dtype
    )
    return array


def spoilt_zip(draw, content):
    """With right checksums, so that the damage gets past them."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    name = draw.choice([draw.choice(list(entries)), draw.choice([each for each in entries if each.endswith("json")])])
    if draw.random() < 0.1 or not name.endswith((".json", ".npy")):
        entries[name] = spoilt_bytes(draw, entries[name])
    elif name.endswith(".json"):
        entries[name] = json.dumps(spoilt_tree(draw, json.loads(entries[name])))
    else:
        array = np.load(io.BytesIO(entries[name]))
        is_zip = array.tobytes().startswith(b"PK\3\4")
        array = np.frombuffer(spoilt_zip(draw, array.tobytes()), "u1") if is_zip else spoilt_array(draw, array)
        np.save(buffer := io.BytesIO(), array)
        entries[name] = buffer.getvalue()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, each in entries.items():
            archive.writestr(name, each)
    return buffer.getvalue()


def expression(draw, path):
    text = formula(draw)
    text = spoilt_bytes(draw, text.encode()).decode(errors="replace") if draw.random() < 0.2 else text
    path.write_text(text)
    events = sb.Sample(EVENTS)
    return lambda: (events[text], len(events.where(text)), events.weighted(text).weights)


def model(draw, path):
    content = draw.choice(sorted(STORED.glob("*.sb"))).read_bytes()
    path.write_bytes((spoilt_bytes if draw.random() < 0.05 else spoilt_zip)(draw, content))
    events = ak.Array(json.loads((STORED / "values.json").read_text())["events"])
    return lambda: sb.load(path).values(events, True, sb.Context(threads=1))


def job(draw, path):
    original = draw.choice(sorted(STORED.glob("*.yaml")))
    changed = json.dumps(spoilt_tree(draw, read_yaml(original))).encode()
    path.write_bytes(draw.choice([changed, spoilt_bytes(draw, original.read_bytes())]))
    return lambda: Job(**read_yaml(path))


def work(kind, path, seed, end):
    """Runs cases until the time is up or one fails. The parent then finds that case's seed."""

    def watch(event, arguments):
        file = arguments[0] if event == "open" and not isinstance(arguments[0], int) else str(path)
        if event == "pickle.find_class" and "numba/core" in "".join(traceback.format_stack()):
            return  # its own cache of compiled code
        if event.startswith(FORBIDDEN) or not os.fsdecode(file).startswith((str(path), *READABLE)):
            print(f"  {event}: {arguments}", flush=True)
            os._exit(3)

    warnings.simplefilter("ignore")
    taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (taken + MEMORY,) * 2)
    sys.addaudithook(watch)
    while time.monotonic() < end:
        seed.value += 1
        case = kind(random.Random(seed.value), path)
        signal.alarm(SECONDS)
        try:
            case()
        except Exception as error:
            if not isinstance(error, sb.SidebandError) or isinstance(error.__cause__, MemoryError):
                print(" ", *traceback.format_exc().splitlines()[-4:], sep="\n  ", flush=True)
                os._exit(1)


if __name__ == "__main__":
    failures, forking = Counter(), multiprocessing.get_context("fork")
    for each in STORED.glob("*.sb"):  # so that every library is imported before the cap
        sb.load(each)
    for kind in (each for each in (expression, model, job) if each.__name__ in sys.argv[2:] or not sys.argv[2:]):
        seed, end = forking.Value("q", int(os.environ.get("SEED", 0))), time.monotonic() + float([*sys.argv, 60][1])
        first, path = seed.value, Path(tempfile.mkdtemp()) / "case"
        while time.monotonic() < end:
            (child := forking.Process(target=work, args=(kind, path, seed, end))).start()
            child.join()
            if child.exitcode:
                failures[kind] += 1
                print(f"status {child.exitcode} for {path.rename(path.with_name(str(seed.value)))}", flush=True)
        print(f"{kind.__name__}: {failures[kind]} failures in {seed.value - first:,} cases", flush=True)
    sys.exit(bool(failures))
