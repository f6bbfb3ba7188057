"""How often the 68% intervals cover in the Gaussian example, with fresh data and simulation in each trial.

Arguments: the number of trials, and the methods (omnifold, ibu, parameter).
"""

import sys

import numpy as np
from scipy.stats import norm

import sideband as sb

EVENTS, EDGES = 5000, np.array([-1.5, -0.75, -0.25, 0.25, 0.75, 1.25, 2.0])


def events(random, mean, width):
    t = random.normal(mean, width, count := random.poisson(EVENTS))
    return {"event": random.integers(2**62, size=count), "t": t, "m": t + random.normal(0, 0.5, count)}


def unfolded(name, random):
    recipe = sb.unfolder(name, truth="t", reco="m")
    result = recipe.unfold(events(random, 0, 1), events(random, 0.2, 0.8), pass_truth="true", pass_reco="true")
    histogram = result.histogram("t", EDGES)
    return (histogram.values() - EVENTS * np.diff(norm.cdf(EDGES, 0.2, 0.8))) / np.sqrt(histogram.variances())


def fitted(random):
    theta = random.uniform(-1, 1, 4 * EVENTS)
    source, target = {"t": random.normal(size=len(theta))}, {"t": random.normal(theta), "theta": theta}
    model = sb.reweighter("classifier", features="t", parameter="theta").fit(source, target)
    fit = model.fit_parameter(events(random, 0.2, 1), unseen=True)
    return (fit.value - 0.2) / np.diff(fit.interval) * 2


trials, methods = int(sys.argv[1]) if sys.argv[1:] else 100, sys.argv[2:] or ["parameter", "ibu", "omnifold"]
for name in methods:
    generators = map(np.random.default_rng, range(trials))
    pulls = np.array([fitted(each) if name == "parameter" else unfolded(name, each) for each in generators])
    covered = np.abs(pulls) < 1
    print(
        f"{name}: {covered.mean():.1%} covered, by bin {covered.mean(axis=0)}; pulls {pulls.mean(axis=0).round(2)}",
        flush=True,
    )
