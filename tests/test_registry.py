import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import sideband as sb
from helpers import gaussian, textbook
from sideband import testing

pytestmark = pytest.mark.usefixtures("fresh_registry")


@dataclass
class Line:
    slope: float
    offset: float

    def predict(self, inputs, context):
        return np.nan_to_num(inputs.features[:, 0]) * self.slope + self.offset

    def state(self):
        return vars(self)

    def factors(self, events):
        return np.exp(np.asarray(events.x) * self.slope + self.offset)


class Fisher(sb.Classifier):
    """A straight line in the first feature."""

    name = "fisher"
    log_ratio = False

    def train(self, task, context):
        events = task.everything()
        b, s = np.bincount(events.labels, events.weights * np.nan_to_num(events.inputs.features[:, 0])) / events.totals
        return Line(s - b, (b**2 - s**2) / 2)

    def restore(self, state):
        return Line(**state)


def install(folder, monkeypatch, name, source):
    (folder / f"{name}.py").write_text(source)
    (record := folder / f"{name}-1.0.dist-info").mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[sideband]\n{name} = {name}\n")
    monkeypatch.syspath_prepend(folder)


def test_a_registered_class_works_in_folds_files_and_the_listing(tmp_path, cli):
    sb.register(Fisher)
    sb.register(Fisher)  # as when a notebook's cell is run again
    result = sb.classify(
        gaussian(1, 2000, 1), gaussian(0, 2000, 2), classifier={"method": "fisher", "features": ["x", "y"]}
    )
    result.model.save(tmp_path / "model.sb")
    assert sb.load(tmp_path / "model.sb").score({"x": [1.5], "y": [0]}, unseen=True) == pytest.approx(1, abs=0.1)
    assert list(result.validation.ranking) == ["x", "y"]
    assert "A straight line" in cli("plugins").out


def test_a_broken_plugin_is_listed_and_disables_no_other(tmp_path, monkeypatch, cli):
    install(tmp_path, monkeypatch, "a_broken", "import absent_library")
    install(
        tmp_path, monkeypatch, "a_misspelt", "import sideband\n@sideband.hookimpl\ndef sideband_classifers(): return []"
    )
    listing = cli("plugins").out
    assert "absent_library" in listing and "Did you mean 'sideband_classifiers'" in listing
    assert sb.classifier("bdt").name == "bdt"


def test_two_providers_of_one_name_are_both_named(tmp_path, monkeypatch):
    source = "import sideband, sideband_xgboost as x\nclass Mine(x.BDT): pass\n"
    source += "@sideband.hookimpl\ndef sideband_classifiers(): return [Mine]"
    install(tmp_path, monkeypatch, "rival", source)
    with pytest.raises(sb.PluginError, match="rival.*sideband_xgboost|sideband_xgboost.*rival"):
        sb.classifier("bdt")
    assert sb.backend("pyhf").limit(textbook()).observed


def test_wrong_names_and_values_are_explained():
    with pytest.raises(sb.InputError, match="Did you mean 'bdt'"):
        sb.classifier("btd")
    with pytest.raises(sb.InputError, match="Did you mean 'max_depth'"):
        sb.classifier("bdt", maxdepth=3)
    with pytest.raises(sb.InputError, match="max_depth: should be greater than or equal to 1"):
        sb.classifier("bdt", max_depth=0)


def test_the_classifier_check_passes_a_sound_plugin_and_names_a_broken_promise(monkeypatch):
    testing.check_classifier(Fisher(features=["x"]), events=2000)
    monkeypatch.setattr(
        Line, "predict", lambda self, inputs, context: inputs.features[:, 0] - inputs.features[:, 0].mean()
    )
    with pytest.raises(sb.PluginError, match="must not depend on the other events"):
        testing.check_classifier(Fisher(features=["x"]), events=2000)


class Tilt(sb.Reweighter):
    name = "tilt"
    share: float = 1.0

    def learn(self, events, context):
        means = np.bincount(events.labels, events.weights * events.inputs.features[:, 0]) / events.totals
        return Exponential(self.share * (means[1] - means[0]))

    def restore(self, state):
        return Exponential(**state)


@dataclass
class Exponential:
    slope: float

    def factors(self, inputs, ids, weights, context):
        return np.exp(self.slope * inputs.features[:, 0])

    def state(self):
        return vars(self)


@dataclass(repr=False)
class Plain(sb.Result):
    fields: dict

    def summary(self):
        return self.fields

    def sections(self):
        return [sb.Section("Result", items=[sb.Table("Result", ("", ""), list(self.fields.items()))])]


class Constant(sb.Detector):
    name = "constant"
    p: float = 0.5

    def detect(self, data, reference, signals, context):
        return Plain({"global_p": self.p})


class Mean(sb.Unfolder):
    name = "mean"
    share: float = 1.0

    def iterate(self, response, context):
        events = sb.Labelled.against(response.reco, response.data)
        factors = Tilt(share=self.share).learn(events, context).factors(response.truth.inputs, None, None, context)
        return [factors * response.signal_yield / (factors @ response.truth.weights)], []


@pytest.mark.parametrize(
    ("check", "make", "recipe", "options", "flaw", "message"),
    [
        (testing.check_reweighter, sb.reweighter, Tilt, {"features": "x"}, {"share": 0.5}, "moves the mean"),
        (testing.check_detector, sb.detector, Constant, {"features": "x"}, {"p": 1e-9}, "no anomaly"),
        (testing.check_unfolder, sb.unfolder, Mean, {"truth": "x", "reco": "y"}, {"share": 0.5}, "moves the mean"),
    ],
)
def test_the_other_hooks_and_their_checks(check, make, recipe, options, flaw, message):
    sb.register(recipe)
    check(make(recipe.name, **options))
    with pytest.raises(sb.PluginError, match=message):
        check(make(recipe.name, **options, **flaw))


def test_importing_and_listing_load_nothing_heavy():
    program = """
import sys, sideband
from sideband.cli.listings import describe_plugins
assert 'bdt' in describe_plugins()
print(*{'torch', 'xgboost', 'pyhf', 'matplotlib', 'coffea', 'uproot'} & set(sys.modules))"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_public_names():
    promised = "read Sample classifier reweighter unfolder detector backend KFold load "
    promised += "search classify run save templates from_data hookimpl register Context"
    assert set(promised.split()) <= set(dir(sb))
    assert all(getattr(sb, name) is not None for name in dir(sb))
