"""The peer in unfolding.py: the omnifold package at its defaults. Runs in an environment with TensorFlow."""

import os
import sys
import time

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
from omnifold import MLP, DataLoader, MultiFold

events = dict(np.load(sys.argv[1]))
for level, passes in (("reco", "pass_reco"), ("truth", "pass_truth")):
    known = events[level][events[passes]]
    for name in (level, "data") if level == "reco" else (level,):
        events[name] = (events[name] - known.mean(axis=0)) / known.std(axis=0)
    events[level][~events[passes]] = 0
start = time.process_time()
simulation = DataLoader(events["reco"], events["pass_reco"], events["truth"], events["pass_truth"])
networks = (MLP(events["reco"].shape[1]) for _ in range(2))
unfolder = MultiFold("peer", *networks, DataLoader(events["data"]), simulation)
unfolder.Unfold()
np.save(sys.argv[2], unfolder.weights_push[events["pass_truth"]])
print(time.process_time() - start)
