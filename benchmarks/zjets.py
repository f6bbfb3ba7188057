"""The Z + jet samples of the reweighting and unfolding benchmarks, and the closure that both are judged by."""

import numpy as np

import sideband as sb
from common import data

BINS = {
    "mass": (30, 0, 75),
    "sdmass": (30, 0, 75),
    "mult": (30, -0.5, 59.5),
    "width": (30, 0, 0.3),
    "tau21": (30, 0, 1.2),
    "zg": (20, 0.1, 0.5),
}
TRUTH, RECO = ([f"{jet}_{name}" for name in (*BINS, "pt")] for jet in ("GenJet", "Jet"))


def samples(**options):
    return [sb.read(data(f"simulated/zjet_{name}.root"), **options) for name in ("simulation", "nature")]


def matrix(sample, names):
    return np.column_stack([sample.numbers(name) for name in names]).astype(np.float32)


def closure(source, weights, target):
    """The triangular discriminator times 1,000, summed over the first six columns."""
    total = 0
    for first, second, (bins, *ends) in zip(source.T, target.T, BINS.values(), strict=False):
        p, q = np.histogram(first, bins, ends, weights=weights)[0], np.histogram(second, bins, ends)[0]
        p, q = p / p.sum(), q / q.sum()
        total += 500 * np.sum((p - q) ** 2 / np.maximum(p + q, 1e-300))
    return total
