"""How often the 95% limit covers the truth in pseudo-experiments on the demo's workspace."""

import tempfile
from pathlib import Path

import numpy as np
import pyhf

import sideband as sb
from sideband.demo.making import make_demo

EXPERIMENTS = 1000

with tempfile.TemporaryDirectory() as scratch:
    result = sb.run(make_demo("search", Path(scratch)))
truth, backend = 2 * result.limit.expected[2], sb.backend(result.backend)
model = pyhf.Workspace(result.workspace).model()
config = model.config
parameters = np.array(config.suggested_init())
parameters[config.poi_index] = truth
np.random.seed(0)  # noqa: NPY002 (pyhf draws from the global generator)
covered = 0
for toy in model.make_pdf(parameters).sample((EXPERIMENTS,)):
    ends = np.cumsum([config.param_set(name).n_parameters for name in config.auxdata_order])
    auxiliary = zip(config.auxdata_order, np.split(toy[config.nmaindata :], ends), strict=False)
    (measurement,) = result.workspace["measurements"]
    settings = measurement["config"]["parameters"] + [
        {"name": name, "auxdata": values.tolist()} for name, values in auxiliary
    ]
    workspace = result.workspace | {
        "observations": [{"name": name, "data": toy[bins].tolist()} for name, bins in config.channel_slices.items()],
        "measurements": [{"name": "toy", "config": {"poi": config.poi_name, "parameters": settings}}],
    }
    covered += backend.limit(workspace).observed >= truth
print(f"{result.backend} covers a true strength of {truth:.3f} in {covered} of {EXPERIMENTS} pseudo-experiments")
