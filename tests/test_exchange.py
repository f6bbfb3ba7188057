"""ONNX, TMVA and ROOT itself. The checks against ROOT need ROOT_RUN, a command prefix that runs its Python."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import awkward as ak
import numpy as np
import onnxruntime
import pytest

import sideband as sb
from helpers import gaussian, quick
from sideband.testing import gaussian_events

SMALL = {"epochs": 2, "layers": [8]}
SIGNAL, BACKGROUND = (
    ak.with_field(each, np.where(each.y > 1, np.nan, each.y), "y")
    for each in (gaussian_events(n, 1500, 1 + n) for n in (1, 0))
)


def mix(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


@pytest.mark.parametrize(
    "recipe",
    [
        quick(ensemble=2),
        sb.classifier("dnn", features=["x", "y"], activation="elu", fold_averaging=True, **SMALL),
        sb.classifier("deepsets", particles=["p.x", "p.y"], particle_layers=[8], **SMALL),
        sb.classifier("deepsets", features="y", particles={"a": "p.x", "b": "p.y"}, energy={"a": "exp(p.y)"}, **SMALL),
    ],
    ids=["bdt", "dnn", "deepsets", "energy"],
)
def test_the_onnx_file_alone_gives_the_scores(recipe, tmp_path, cli):
    model = sb.KFold(recipe, 3).fit(SIGNAL, BACKGROUND)
    model.save(tmp_path / "model.sb")
    assert cli("export", tmp_path / "model.sb", "--out", tmp_path / "model.onnx").status == 0
    session, sample = onnxruntime.InferenceSession(tmp_path / "model.onnx"), sb.Sample(SIGNAL)
    stated = json.loads(session.get_modelmeta().custom_metadata_map["sideband"])
    assert stated["ids"] == [["event"]]
    fed = {
        "fold": np.array(
            [stated["folds"] * (mix(each ^ int(stated["salt"])) >> 11) >> 53 for each in SIGNAL.event.tolist()]
        )
    }
    fed["features"] = (
        np.array([sample.numbers(text) for text in stated["features"]], np.float32).reshape(-1, len(sample)).T
    )
    for n, texts in enumerate(stated["particles"]):
        fed[f"particles_{n}"] = np.array([ak.flatten(sample[text]) for text in texts], np.float32).T
        fed[f"owners_{n}"] = np.repeat(np.arange(len(sample)), ak.num(SIGNAL.p))
    assert session.run(["score"], fed)[0] == pytest.approx(model.score(SIGNAL), abs=1e-5)


def test_what_has_no_export_is_refused_and_a_wrong_one_is_caught(tmp_path, monkeypatch):
    for recipe in (sb.classifier("sklearn", features="x"), quick(decorrelate="x")):
        with pytest.raises(sb.InputError, match="no export to ONNX"):
            recipe.fit(SIGNAL, BACKGROUND).export(tmp_path / "model.onnx")
    model = quick().fit(SIGNAL, BACKGROUND)
    right = type(model.members[0]).onnx
    monkeypatch.setattr(type(model.members[0]), "onnx", lambda self, graph: graph.add("Neg", right(self, graph)))
    with pytest.raises(sb.PluginError, match="scores differ"):
        model.export(tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


def weights_file(path, boost="AdaBoost", method="BDT", transform=""):
    def tree(weight, axis, cut, kind):
        leaves = '<Node pos="l" nType="-1" res="-0.25" purity="0.1"/><Node pos="r" nType="1" res="0.5" purity="0.9"/>'
        root = f'<Node nType="0" IVar="{axis}" Cut="{cut}" cType="{kind}">{leaves}</Node>'
        return f'<BinaryTree boostWeight="{weight}">{root}</BinaryTree>'

    path.write_text(f"""<MethodSetup Method="{method}::mine">
<GeneralInfo><Info name="AnalysisType" value="Classification"/></GeneralInfo>
<Options><Option name="BoostType">{boost}</Option><Option name="UseYesNoLeaf">True</Option></Options>
<Variables><Variable Expression="x"/><Variable Expression="TMath::Abs(y)"/></Variables>
<Transformations>{transform}</Transformations>
<Weights>{tree(3, 0, 0.5, 1)}{tree(1, 1, 2, 0)}</Weights></MethodSetup>""")
    return path


def test_tmvas_trees_by_hand(tmp_path):
    events = {"x": [0.5, 0.4, 1, np.nan], "y": [0, -1, -2, 0]}
    sb.load(weights_file(tmp_path / "a.xml")).save(tmp_path / "model.sb")
    assert sb.load(tmp_path / "model.sb").score(events) == pytest.approx([1, -0.5, 0.5, -999])
    assert sb.load(weights_file(tmp_path / "g.xml", "Grad")).score(events)[:3] == pytest.approx(
        np.tanh([1, 0.25, 0.25])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "MLP"}, "method MLP is not supported"),
        ({"boost": "AdaCost"}, "BoostType=AdaCost"),
        ({"transform": '<Transform Name="Gauss"/>'}, "VarTransform Gauss"),
        ({"transform": "<"}, "cut short, damaged"),
    ],
)
def test_what_tmva_has_and_sideband_lacks_is_named(options, message, tmp_path):
    with pytest.raises(sb.InputError, match=f"a.xml: .*{message}"):
        sb.load(weights_file(tmp_path / "a.xml", **options))


@pytest.fixture
def root(write_tree, tmp_path):
    if "ROOT_RUN" not in os.environ:
        pytest.skip("ROOT_RUN is not set")
    for name, mean in (("signal", 1), ("background", 0)):
        write_tree(f"{name}.root", gaussian(mean, 2000, 1 + mean))
    command = [*shlex.split(os.environ["ROOT_RUN"]), "python", Path(__file__).with_name("root_checks.py")]
    return lambda step: json.loads(subprocess.check_output([*command, step], cwd=tmp_path).splitlines()[-1])


def test_imported_trees_match_tmvas_reader(root, tmp_path):
    for name, scores in root("tmva").items():
        model = sb.load(tmp_path / f"trained/weights/test_{name}.weights.xml")
        assert model.score(sb.read(tmp_path / "signal.root")) == pytest.approx(scores, abs=1e-6), name
    for name, message in {
        "decorrelated": "VarTransform Decorrelation",
        "fisher": "UseFisherCuts",
        "linear": "LD",
    }.items():
        with pytest.raises(sb.InputError, match=message):
            sb.load(tmp_path / f"trained/weights/test_{name}.weights.xml")


def test_root_opens_the_friend_trees(root, tmp_path, cli):
    signal, background = (sb.read(tmp_path / f"{name}.root") for name in ("signal", "background"))
    (model := quick().fit(signal, background)).save(tmp_path / "model.sb")
    cli("score", tmp_path / "model.sb", tmp_path / "signal.root", "--out", tmp_path / "scores.root")
    sb.save(result := sb.reweight(signal, background, reweighter=sb.reweighter("bins", features="x")), tmp_path / "out")
    assert root("friends") == pytest.approx(
        [signal.numbers("x") @ (model.score(signal) * result.model.factors(signal))] * 2
    )
