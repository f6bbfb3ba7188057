"""Training beside its peers: the BDT, DeepSets, and an ensemble of small networks.

TMVA is timed if ROOT_RUN is set as for limits.py, and energyflow if ENERGYFLOW_PYTHON is a Python that has it.
"""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import awkward as ak
import numpy as np
import torch

import sideband as sb
from common import data, timed
from jets import FEATURES, PARTICLES, auc, jets
from sideband_torch.optimiser import Optimiser

HERE = Path(__file__).parent.absolute()


def peer(prefix, folder, *arguments):
    command = [*shlex.split(prefix), *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.split()


def trees(folder):
    path = data("public/learning/Higgs_data.root")
    samples = [sb.read(f"{path}:{tree}") for tree in ("sig_tree", "bkg_tree")]
    arrays = [ak.Array({name: each[name] for name in each.fields}) for each in samples]
    recipe = sb.classifier("bdt", features=samples[0].fields, trees=200, max_depth=3, learning_rate=0.1, bins=21)
    own, model = timed(lambda: recipe.fit(*(each[:6000] for each in arrays)), 5)
    print(f"BDT of 200 trees on 12,000 events: {own:.3f} s, AUC {auc(*(model.score(e[6000:]) for e in arrays)):.4f}")
    if "ROOT_RUN" in os.environ:
        runs = (peer(os.environ["ROOT_RUN"], folder, "python", HERE / "tmva.py", path)[-3:] for _ in range(3))
        seconds, whole, area = min(tuple(map(float, each)) for each in runs)
        print(
            f"  TMVA's BDTG: {seconds:.2f} s, AUC {area:.4f}: {seconds / own:.1f}x ({whole / own:.1f}x with its set-up)"
        )


def padded(samples):
    columns = [ak.concatenate([each[text] for each in samples]) for text in PARTICLES]
    longest = int(ak.max(ak.num(columns[0])))
    return np.stack([ak.to_numpy(ak.fill_none(ak.pad_none(each, longest), 0)) for each in columns], axis=-1, dtype="f4")


def particles(folder, epochs=4):
    training, test = ([each.where(cut) for each in jets()] for cut in ("event % 5 != 0", "event % 5 == 0"))
    sizes = list(map(len, training))
    options = {"particles": PARTICLES, "epochs": epochs, "batch_size": 500}
    same = {"particle_layers": (100, 100, 128), "layers": (100, 100, 100), "activation": "relu", "learning_rate": 0.003}
    rates = {}
    for name, layers in (("the peer's layers", same), ("default layers", {})):
        recipe = sb.classifier("deepsets", **options, **layers)
        steps = []
        step = Optimiser.step
        with mock.patch.object(Optimiser, "step", lambda *arguments, s=steps, f=step: s.append(f(*arguments))):
            seconds, model = timed(lambda recipe=recipe: recipe.fit(*training))
        rates[name] = 500 * len(steps) / seconds
        print(f"DeepSets with {name}: {rates[name]:,.0f} jets/s, AUC {auc(*map(model.score, test)):.4f}")
    if "ENERGYFLOW_PYTHON" in os.environ:
        np.savez(folder / "jets.npz", x=padded(training), y=np.repeat([1, 0], sizes), test=padded(test))
        output = peer(os.environ["ENERGYFLOW_PYTHON"], folder, HERE / "pfn.py", "jets.npz", epochs, "scores.npy")
        rate, scores = epochs * sum(sizes) / float(output[-1]), np.load(folder / "scores.npy")
        ratios = " and ".join(f"{each / rate:.1f}x" for each in rates.values())
        print(f"  energyflow's PFN: {rate:,.0f} jets/s, AUC {auc(*np.split(scores, [len(test[0])])):.4f}: {ratios}")


def ensemble(folder, members=20, epochs=10, batch=256, width=32):
    arrays = [ak.Array({name: each[name] for name in FEATURES}) for each in jets()]
    training, test = [each[:10_000] for each in arrays], [each[10_000:30_000] for each in arrays]
    options = {"layers": (width, width), "epochs": epochs, "patience": epochs, "batch_size": batch}
    recipe = sb.classifier("dnn", features=FEATURES, ensemble=members, **options)
    own, model = timed(lambda: recipe.fit(*training), 3)
    print(
        f"{members} networks: {own / members / epochs:.4f} s a member and epoch, AUC {auc(*map(model.score, test)):.4f}"
    )

    x, *tests = (torch.tensor(np.column_stack(ak.unzip(e))).float() for e in (ak.concatenate(training), *test))
    x, *tests = ((each - x.mean(0)) / x.std(0) for each in (x, *tests))
    y = torch.tensor(np.repeat([1.0, 0.0], 10_000)).float()

    def one(seed):
        torch.manual_seed(seed)
        layers = torch.nn.Linear(8, width), torch.nn.ReLU(), torch.nn.Linear(width, width), torch.nn.ReLU()
        network = torch.nn.Sequential(*layers, torch.nn.Linear(width, 1), torch.nn.Flatten(0))
        optimiser, (learnt, checked) = (
            torch.optim.AdamW(network.parameters(), 3e-3),
            torch.randperm(20_000).split(17_000),
        )
        for _ in range(epochs):
            for rows in learnt[torch.randperm(len(learnt))].split(batch):
                optimiser.zero_grad()
                torch.nn.functional.binary_cross_entropy_with_logits(network(x[rows]), y[rows]).backward()
                optimiser.step()
            with torch.no_grad():
                torch.nn.functional.binary_cross_entropy_with_logits(network(x[checked]), y[checked])
        return network

    timings = []
    for threads in (1, sb.Context().threads):
        torch.set_num_threads(threads)
        timings.append(timed(lambda: [one(seed) for seed in range(members)]))
    seconds, networks = min(timings, key=lambda each: each[0])
    area = auc(*(sum(network(each) for network in networks).detach().numpy() for each in tests))
    print(f"  a torch loop: {seconds / members / epochs:.4f} s, AUC {area:.4f}: {seconds / own:.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (trees, ensemble, particles):
            part(Path(scratch))
