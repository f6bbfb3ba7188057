"""What users have stored must open in every later version. Each folder is a format version, and is never rewritten."""

import json
from pathlib import Path

import awkward as ak
import pytest

import sideband as sb
from sideband.core import registry
from sideband.jobs.jobfile import read_yaml
from sideband.jobs.schema import Job
from sideband.learning.archive import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"


def name(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.sb")), ids=name)
def test_a_stored_model_gives_its_values(path):
    kept, model = json.loads(path.with_name("values.json").read_text()), sb.load(path)
    values = model.factors if isinstance(model, sb.Reweighting) else model.score
    assert values(ak.Array(kept["events"])) == pytest.approx(kept["values"][path.stem], abs=1e-5)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.yaml")), ids=name)
def test_a_stored_job_opens_whole(path):
    stated = read_yaml(path)
    assert Job(**stated).model_fields_set == set(stated)


def test_every_method_with_a_model_has_one_stored_in_this_format():
    methods = (each.recipe for each in registry.installed().methods if "(sideband " in each.provider)
    names = {each.name for each in methods if issubclass(each, sb.Classifier | sb.Reweighter | sb.OutlierDetector)}
    assert names <= {path.stem for path in (STORED / str(FORMAT_VERSION)).glob("*.sb")}
