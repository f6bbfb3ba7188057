"""The peer in training.py: energyflow's PFN on padded jets. Runs in an environment with TensorFlow and tf-keras."""

import os
import sys
import time
from unittest import mock

os.environ["TF_USE_LEGACY_KERAS"] = "1"
sys.modules["energyflow.emd"] = mock.MagicMock(__all__=[])  # needs NumPy 1, and has no part in the networks

import numpy as np  # noqa: E402
from energyflow.archs import PFN  # noqa: E402

jets, epochs = np.load(sys.argv[1]), int(sys.argv[2])
x, y = jets["x"], np.eye(2)[jets["y"]]
network = PFN(input_dim=x.shape[-1], Phi_sizes=(100, 100, 128), F_sizes=(100, 100, 100), summary=False)
network.fit(x[:1000], y[:1000], batch_size=500, verbose=0)  # builds the graph
start = time.perf_counter()
network.fit(x, y, epochs=epochs, batch_size=500, verbose=0)
seconds = time.perf_counter() - start
np.save(sys.argv[3], network.predict(jets["test"], batch_size=500, verbose=0)[:, 1])
print(seconds)
