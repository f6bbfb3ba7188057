"""How often each detector raises a false alarm on fresh background, and whether it finds a stated signal.

Arguments: the names of the cases to run, or none for all. RUNS sets the runs of each.
"""

import os
import sys
import time

import awkward as ak
import numpy as np
from scipy.special import ndtr

import sideband as sb
from sideband.demo.anomalies import correlated, dijets

EVENTS = 20_000
JETS = ["j1_mass", "j2_mass", "j1_tau21", "j2_tau21"]
EIGHT = correlated(np.random.default_rng(0), 10, 0).fields[1:]
HUNT = {"mass": "mjj", "range": [2000, 4000], "features": JETS}


def hunt(name, **options):
    """The signal is 60 events at 2,800 GeV with jets of 400 and 100 GeV: S / sqrt(B) is 1.0."""

    def run(random, signal):
        events = ak.concatenate([dijets(random, EVENTS), dijets(random, 60 * signal, (2800, 400, 100))])
        return sb.detector(name, **HUNT | options).search(events)

    return run


def awkward_features(random, signal):
    """A count, a flag and a value that may be missing, and a pT in proportion to the mass. All drift with the mass."""
    events = ak.concatenate([dijets(random, EVENTS), dijets(random, 60 * signal, (2800, 400, 100))])
    mjj = np.asarray(events.mjj)
    events["count"], events["flag"] = random.poisson(mjj / 500), random.random(len(mjj)) < mjj / 8000
    events["gap"] = np.where(random.random(len(mjj)) < mjj / 10_000, np.nan, events.j1_tau21)
    events["pt"] = mjj * random.beta(6, 2, len(mjj)) / 2
    return sb.detector(
        "cwola-hunt", **HUNT | {"features": ["j1_mass", "j2_mass", "count", "flag", "gap", "pt"]}
    ).search(events)


def boxes(name, correlation, reference=False):
    """The signal is 100 events in a cluster in five of eight features."""

    def run(random, signal):
        others = {"reference": correlated(random, 2 * EVENTS, correlation)} if reference else {}
        others |= {"signal": correlated(random, 2000, correlation, 2000)} if name == "flatbox" else {}
        return sb.detector(name, features=EIGHT).search(correlated(random, EVENTS, correlation, 100 * signal), **others)

    return run


def other_dependence(kind):
    def run(random, signal):
        x = np.sqrt(0.3) * random.normal(size=EVENTS) + np.sqrt(0.7) * random.normal(size=(8, EVENTS))
        if kind.startswith("student"):
            x /= np.sqrt(random.chisquare(freedom := int(kind[7:]), EVENTS) / freedom)
        elif kind == "clayton":
            x = (1 - np.log(ndtr(random.normal(size=x.shape))) / random.gamma(2, size=EVENTS)) ** -2
        elif kind == "mixture":
            x += (random.random(EVENTS) < 0.2) * np.linspace(-1, 1, 8)[:, None]
        else:
            x[1] += float(kind[6:]) * x[0] ** 2
        return sb.detector("ranbox", features=EIGHT).search(dict(zip(EIGHT, x, strict=True)))

    return run


def two_sample(weighted):
    """The signal raises every correlation from 0.3 to 0.36. The weighted reference is another sample, reweighted."""

    def run(random, signal):
        data, reference = correlated(random, EVENTS // 2, 0.3 + 0.06 * signal), correlated(random, EVENTS, 0.3)
        weights = np.exp(0.6 * random.normal(size=EVENTS)) * np.where(random.random(EVENTS) < 0.1, -1, 1)
        return sb.detector("two-sample", features=EIGHT).search(
            data, reference=sb.Sample(reference, weight=weights if weighted else 1)
        )

    return run


CASES = {
    "cwola-hunt": hunt("cwola-hunt"),
    "cwola-hunt:spectrum": hunt("cwola-hunt", test="spectrum"),
    "cwola-hunt:bdt": hunt("cwola-hunt", classifier="bdt"),
    "cwola-hunt:awkward": awkward_features,
    "cathode": hunt("cathode"),
    **{f"{name}:{each}": boxes(name, each) for name in ("ranbox", "flatbox") for each in (0, 0.3, 0.7)},
    "ranbox:reference": boxes("ranbox", 0.3, reference=True),
    **{
        f"other:{each}": other_dependence(each)
        for each in ("student5", "student30", "student100", "clayton", "mixture", "square0.3", "square0.03")
    },
    "two-sample": two_sample(False),
    "two-sample:weighted": two_sample(True),
}

for number, (case, run) in enumerate(CASES.items()):
    if sys.argv[1:] and case not in sys.argv and case.partition(":")[0] + ":" not in sys.argv:
        continue
    start, runs = time.perf_counter(), int(os.environ.get("RUNS", 50 if case == "cathode" or "other" in case else 200))
    p = np.array([run(np.random.default_rng([number, 0, seed]), 0).global_p for seed in range(runs)], dtype=float)
    seconds = (time.perf_counter() - start) / runs
    text = f"{case}: p < 0.05 in {np.sum(p < 0.05)} of {runs}, < 0.01 in {np.sum(p < 0.01)}"
    text += f", none given in {np.isnan(p).sum()}"
    if "other" not in case:
        found = [run(np.random.default_rng([number, 1, seed]), 1).global_z or 0 for seed in range(5)]
        text += f"; with the signal, global Z {np.sort(found).round(1)}"
    print(f"{text}; {seconds:.1f} s a run", flush=True)
