"""The example plugin, installed as a package of its own, in processes that know nothing else of it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from helpers import gaussian

PROGRAM = """
import numpy as np
import sideband as sb
from sideband import testing
from sideband.demo.anomalies import dijets

testing.check_classifier(sb.classifier("lightgbm", features=["x", "y"]))
testing.check_reweighter(sb.reweighter("classifier", classifier="lightgbm", features="x"))
step = {"method": "classifier", "classifier": "lightgbm"}
testing.check_unfolder(sb.unfolder("omnifold", truth="x", reco="y", reweighter=step, bootstraps=0, iterations=3))
random = np.random.default_rng(0)
hunt = {"mass": "mjj", "range": [2000, 3200], "bins": 8, "features": ["j1_mass", "j2_mass", "j1_tau21"], "folds": 2}
data = [dijets(random, 20_000), dijets(random, 250, (2500, 400, 100))]
assert sb.detector("cwola-hunt", classifier="lightgbm", **hunt).search(data).global_z > 5
"""


def test_the_example_plugin_works_everywhere_once_installed(write_tree, tmp_path):
    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *map(str, arguments)], env=environment, cwd=tmp_path, text=True)

    example = Path(__file__).parent.parent / "examples/sideband-lightgbm"
    run(
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "site",
        example,
    )
    assert "sideband-lightgbm 0.1.0" in run("-m", "sideband", "plugins")
    run("-c", PROGRAM)
    for seed, name in enumerate(("b", "s")):
        write_tree(f"{name}.root", gaussian(seed, 3000, seed))
    (tmp_path / "job.yaml").write_text(
        "samples: {s: {files: s.root, weight: 0.02}, b: b.root}\n"
        "search: {signal: s, backgrounds: b, classifier: {method: lightgbm, features: [x, y], leaves: 4}}"
    )
    run("-m", "sideband", "run", "job.yaml", "--workers", 2)
    assert np.isclose(json.loads((tmp_path / "job-results/result.json").read_text())["auc"], 0.76, atol=0.02)
    assert "3,000 scores" in run("-m", "sideband", "score", "job-results/model.sb", "s.root", "--out", "scores.root")
