"""RanBox on its authors' synthetic sample, FlatBox's prediction, and the isolation forest against scikit-learn's."""

import numpy as np
from sklearn.ensemble import IsolationForest

import sideband as sb
from common import timed

NAMES = [f"x{n}" for n in range(20)]


def synthetic(seed, signal=50, count=5000):
    """Uniform features. In 15 of them the signal is a Gaussian of width 0.05, wholly inside the range."""
    random = np.random.default_rng(seed)
    x = random.random((20, count))
    x[:15, :signal] = random.normal(np.random.default_rng([seed, 1]).uniform(0.15, 0.85, (15, 1)), 0.05, (15, signal))
    return dict(zip(NAMES, x, strict=True))


ranbox = sb.detector("ranbox", features=NAMES)
found = [ranbox.search(synthetic(seed)).global_z or 0 for seed in range(20)]
print(f"RanBox, 50 events in 5,000: median global Z {np.median(found):.1f} of {np.sort(found).round(1)}")
seconds, _ = timed(lambda: ranbox.search(synthetic(0), context=sb.Context(threads=1)), 3)
print(
    f"  {seconds / ranbox.subspaces * 1000:.2f} ms a subspace on a core: {0.6 * ranbox.subspaces / seconds:.0f}x 0.6 s"
)

for features in (2, 4, 6):
    flatbox, sums = sb.detector("flatbox", features=NAMES[:features], subspaces=10), np.zeros(2)
    for seed in range(100):
        random = np.random.default_rng(seed)
        signal = dict(
            zip(NAMES, random.normal(random.uniform(0.2, 0.8, (features, 1)), 0.12, (features, 2000)), strict=False)
        )
        (box,) = flatbox.search(synthetic(1000 + seed, 0, 20_000), signal=signal).boxes
        sums += box["observed"], box["sideband"]
    print(f"FlatBox in {features} features: {sums[1] / 100:.1f} predicted and {sums[0] / 100:.1f} found, on average")

events = synthetic(0, 50, 500_000)
ours, _ = timed(
    lambda: sb.detector("isolation-forest", features=NAMES).search(events, context=sb.Context(threads=1)), 2
)
matrix = np.column_stack(list(events.values()))
theirs, _ = timed(lambda: IsolationForest(n_estimators=200).fit(matrix).score_samples(matrix))
print(f"Isolation forest on 500,000 events: {ours:.2f} s, and scikit-learn's {theirs:.2f} s: {theirs / ours:.1f}x")
