"""Other people's files, from the folder that SIDEBAND_DATA names."""

import json
import tarfile

import awkward as ak
import numpy as np
import pyhf
import pytest
import uproot

import sideband as sb

# A file and tree, a jagged column as an expression, and the way to the same column through uproot.
JAGGED = [
    ("Run2012BC_*", "Events", "Muon_pt", ["Muon_pt"]),
    ("cmsopendata2015_*", "Events", "Jet.pt", ["Jet_pt"]),
    ("nanoAOD_2015_*", "Events", "Jet_pt", ["Jet_pt"]),
    ("nano_dimuon.root", "Events", "Muon.pt", ["Muon_pt"]),
    ("nano_dy.root", "Events", "Jet[Jet.pt > 0].pt", ["Jet_pt"]),
    ("nano_dy_rntuple.root", "Events", "Jet_pt", ["Jet_pt"]),
    ("uproot-HZZ.root", "events", "Muon.Px", ["Muon_Px"]),
    ("uproot-HZZ-objects.root", "events", "muonp4.px", ["muonp4", "fP", "fX"]),
    ("uproot-issue513.root", "Delphes", "Jet.PT", ["Jet.PT"]),
    ("uproot-physlite-*", "EventData", "AnalysisJetsAuxDyn.pt", ["AnalysisJetsAuxDyn:pt"]),
]


@pytest.mark.parametrize(("pattern", "tree", "expression", "way"), JAGGED, ids=[row[0] for row in JAGGED])
def test_cuts_on_jagged_branches(data, cli, pattern, tree, expression, way):
    (path,) = (data / "public/formats").glob(pattern)
    values = uproot.open(path)[tree][way[0]].array()
    values = values[tuple(way[1:])] if way[1:] else values
    threshold = float(np.quantile(ak.to_numpy(ak.drop_none(ak.max(values, axis=1))), 0.5, method="midpoint")) + 1e-3
    events = sb.read(path, cut=f"any({expression} > {threshold})")
    assert events[expression].tolist() == values[ak.any(values > threshold, axis=1)].tolist() != []
    assert tree in cli("inspect", path).out


def test_the_flat_and_the_empty_files(data):
    folder = data / "public/formats"
    assert len(sb.read(folder / "nano_dy_empty.root", cut="any(Jet_pt > 30)")) == 0
    assert len(sb.read(folder / "uproot-Zmumu.root", cut="Type == 'GT' && M > 0")) == np.sum(
        uproot.open(folder / "uproot-Zmumu.root")["events/Type"].array() == "GT"
    )
    nested = f"{folder}/uproot-nesteddirs.root:one/two/tree"
    slices = uproot.open(nested)["SliceInt32"].array()
    assert len(sb.read(nested, cut="sum(SliceInt32) > 100")) == ak.sum(ak.sum(slices, axis=1) > 100)
    twins = [sb.read(folder / name) for name in ("nano_dy.root", "nano_dy_rntuple.root")]
    assert twins[0].ids.tolist() == twins[1].ids.tolist()


def test_a_search_on_cabinetrys_example(data):
    prediction = data / "public/formats/cabinetry_prediction.root"
    signal, background = (sb.read(prediction, tree=tree, weight="weight") for tree in ("signal", "background"))
    systematics = {
        "lumi": {"normalisation": 0.05},
        "model": {"samples": "background", "up": {"tree": "background_varied"}},
    }
    observed = sb.read(data / "public/formats/cabinetry_data.root")
    result = sb.search(
        signal, background, observed, classifier=sb.classifier("bdt", features=["jet_pt"]), systematics=systematics
    )
    assert result.yields == pytest.approx({"signal": 125, "background": 1000, "data": 1150})
    assert result.auc > 0.8389  # tuned xgboost reaches 0.8419
    workspace = pyhf.Workspace(result.workspace)
    model = workspace.model()
    assert pyhf.infer.hypotest(result.limit.observed, workspace.data(model), model) == pytest.approx(0.05, rel=0.01)


def test_the_published_sbottom_values(data, tmp_path, cli):
    with tarfile.open(data / "public/workspaces/sbottom.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    for point in json.loads((data / "public/workspaces/sbottom_expected.json").read_text()):
        patch = tmp_path / point["patch"]
        (found,) = json.loads(cli("limit", patch.parent / "BkgOnly.json", "--patch", patch, "--json").out)
        assert [found["cls_observed"], *found["cls_expected"]] == pytest.approx(
            [point["CLs_obs"], *point["CLs_exp"]], abs=1e-4
        )


def test_pyhfs_example_patchset(data, cli):
    folder = data / "public/workspaces"
    (found,) = json.loads(
        cli("limit", folder / "example_bkgonly.json", "--patch", folder / "example_patchset.json", "--json").out
    )
    patches, background = (
        json.loads((folder / f"example_{name}.json").read_text()) for name in ("patchset", "bkgonly")
    )
    workspace = pyhf.PatchSet(patches).apply(pyhf.Workspace(background), found["name"])
    model = workspace.model()
    assert found["cls_observed"] == pytest.approx(
        pyhf.infer.hypotest(1.0, workspace.data(model), model), rel=1e-3, abs=1e-6
    )
