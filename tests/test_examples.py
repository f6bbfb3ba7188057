"""The demos, each against an independent calculation in plain awkward."""

import json
import shutil

import awkward as ak
import numpy as np
import pytest
import uproot

import sideband as sb
from sideband.demo import atlas, cms
from sideband.demo.making import make_demo
from sideband.demo.nanoaod import write_trees

CROSS_SECTIONS = {"stop": 0.012, "ttbar": 9.0, "single_top": 1.5, "wjets": 4.0}
STRENGTH = 4
SIGMAS = 2  # one sample lies within one error only 68% of the time; benchmarks/injection.py measures that


def edited(job, old, new):
    assert old in job.read_text()
    job.with_name("edited.yaml").write_text(job.read_text().replace(old, new))
    return job.with_name("edited.yaml")


def test_the_demo_ends_with_a_limit_and_a_report(cli, tmp_path):
    assert cli("demo", "--out", tmp_path).status == 0
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["limit"]["expected"][0] < result["limit"]["observed"] < result["limit"]["expected"][4] < 1
    assert result["fit"]["goodness_of_fit"] > 0.01
    assert "are excluded" in (tmp_path / "report.html").read_text()
    assert ak.any(uproot.open(tmp_path / "demo_files/ttbar.root")["Events/genWeight"].array() < 0)


@pytest.fixture(scope="module")
def cms_job(tmp_path_factory):
    job = make_demo("cms", tmp_path_factory.mktemp("cms"), STRENGTH)
    return job, sb.run(job, job.parent / "out")


def cms_weights(folder, name, era, isolated=True):
    """Each event's weight in the signal region and in the control region."""
    file = uproot.open(folder / f"{name}_{era}.root")
    e = file["Events"].arrays()
    muon = (e.Muon_pt > 26) & ((e.Muon_pfRelIso04_all < 0.15) == isolated)
    pt, eta, phi = (
        ak.to_numpy(ak.fill_none(ak.firsts(e[f"Muon_{x}"][muon]), 0)).astype(float) for x in ("pt", "eta", "phi")
    )
    apart = np.hypot(e.Jet_eta - eta, (e.Jet_phi - phi + np.pi) % (2 * np.pi) - np.pi) > 0.4
    jet = (e.Jet_pt > 30) & (abs(e.Jet_eta) < 2.4) & apart
    weights = (
        ak.to_numpy(e.HLT_IsoMu24 & (ak.sum(muon, axis=1) == 1) & (ak.sum(jet, axis=1) >= 3) & (e.MET_pt > 30)) * 1.0
    )
    if name == "data":
        weights *= ak.to_numpy((e.luminosityBlock <= 40) | ((e.luminosityBlock >= 51) & (e.luminosityBlock <= 90)))
    else:
        weights *= ak.to_numpy(e.genWeight * e.puWeight) * cms.SCALE_FACTORS[era][1 * (abs(eta) >= 1.2), 1 * (pt >= 50)]
        weights *= 1000 * CROSS_SECTIONS[name] * cms.ERAS[era][0] / file["Runs/genEventSumw"].array()[0]
    tagged = ak.to_numpy(ak.any(jet & (e.Jet_btagDeepFlavB > 0.3), axis=1))
    return np.array([weights * tagged, weights * ~tagged])


@pytest.mark.xdist_group("cms")
def test_cms_yields(cms_job):
    job, result = cms_job

    def total(*names, isolated=True):
        return sum(
            cms_weights(job.parent / "demo_files", n, era, isolated).sum(axis=1) for n in names for era in cms.ERAS
        )

    expected = {"stop": total("stop"), "top": total("ttbar", "single_top"), "wjets": total("wjets")}
    expected["fakes"] = 0.396 * (total("data", isolated=False) - total("ttbar", "single_top", "wjets", isolated=False))
    for name, yields in expected.items():
        assert [region["yields"][name] for region in result.regions.values()] == pytest.approx(yields, rel=1e-6)
    assert result.regions["w_control"]["yields"]["data"] == total("data")[1]
    assert {"jes_2017", "jes_2018", "lumi", "lumi_era_2017", "muon_id", "scale", "pdf"} <= set(result.fit.pulls)


@pytest.mark.xdist_group("cms")
def test_cms_recovers_the_injected_signal_once_unblinded(cms_job):
    job, blinded = cms_job
    assert blinded.limit.observed is None
    fit = sb.run(
        edited(job, "  blind: signal_region && score > 0\n", ""),
        context=sb.Context(cache=job.parent / "out/.trainings"),
    ).fit
    assert fit.values["mu"] == pytest.approx(STRENGTH, abs=SIGMAS * fit.errors["mu"])


def outputs(folder):
    files = {
        path.name: path.read_bytes()
        for path in [*folder.glob("plots/*"), *folder.glob("*.json"), *folder.glob("*.html"), *folder.glob("*.txt")]
    }
    stored = uproot.open(folder / "templates.root")
    return files | {name: each.values().tolist() for name, each in stored.items(filter_classname="TH1*")}


def tampered(job, folder, tree, hidden):
    """A copy of the demo in which each blinded event of each file of data appears three times."""
    shutil.copytree(job.parent, folder)
    for name, rows in hidden.items():
        events = uproot.open(folder / "demo_files" / name)[tree].arrays()
        events = events[[field for field in events.fields if field[0] != "n"]]
        assert rows.sum() > 20
        write_trees(folder / "demo_files" / name, {tree: ak.concatenate([events, events[rows], events[rows]])})
    return folder / job.name


@pytest.mark.xdist_group("cms")
def test_cms_blinded_data_change_no_result_or_plot(cms_job, tmp_path):
    job, result = cms_job
    files, hidden = job.parent / "demo_files", {}
    for era in cms.ERAS:
        data = sb.read(
            files / f"data_{era}.root",
            prepare=f"{files}/analysis.py:prepare",
            define=result.model.vocabulary.definitions,
        )
        hidden[f"data_{era}.root"] = (cms_weights(files, "data", era)[0] > 0) & (result.model.score(data) > 0)
    sb.run(tampered(job, tmp_path / "copy", "Events", hidden), tmp_path / "copy/out")
    assert outputs(tmp_path / "copy/out") == outputs(job.parent / "out")


@pytest.fixture(scope="module")
def atlas_job(tmp_path_factory):
    job = make_demo("atlas", tmp_path_factory.mktemp("atlas"), STRENGTH)
    return job, sb.run(job, job.parent / "out")


def atlas_weights(path, tree="nominal"):
    e = uproot.open(path)[tree].arrays()
    weights = ak.to_numpy((ak.num(e.jet_pt) >= 3) & (e.met_met > 50_000)) * 1.0
    if path.stem != "data":
        total = uproot.open(path)["sumWeights/totalEventsWeighted"].array(library="np").sum()
        weights *= (
            ak.to_numpy(e.weight_mc * e.weight_pileup * e.weight_bTagSF).astype(float)
            * 3000
            * CROSS_SECTIONS[path.stem]
            / total
        )
    tagged = ak.to_numpy(ak.any(e.jet_isbtagged, axis=1))
    return np.array([weights * tagged, weights * ~tagged])


@pytest.mark.xdist_group("atlas")
def test_atlas_yields_variations_and_the_injected_signal(atlas_job):
    job, result = atlas_job
    files = job.parent / "demo_files"
    for name in ("stop", "ttbar", "wjets", "data"):
        expected = atlas_weights(files / f"{name}.root").sum(axis=1)
        assert [region["yields"][name] for region in result.regions.values()] == pytest.approx(expected, rel=1e-6)
    trees = [name for name in uproot.open(files / "ttbar.root").keys(cycle=False) if "__1" in name]
    assert len(trees) == 20
    for tree in trees:
        name, side = tree.split("__1")
        varied = result.templates.channels["SR"].templates["ttbar"].variations[name][side == "down"]
        assert varied.sum() == pytest.approx(atlas_weights(files / "ttbar.root", tree)[0].sum(), rel=1e-6)
    assert result.fit.values["mu"] == pytest.approx(STRENGTH, abs=SIGMAS * result.fit.errors["mu"])
    assert result.fit.values["norm_wjets"] == pytest.approx(
        atlas.W_FACTOR, abs=SIGMAS * result.fit.errors["norm_wjets"]
    )


@pytest.mark.xdist_group("atlas")
def test_atlas_blinded_data_change_no_result_or_plot(atlas_job, tmp_path):
    job = edited(atlas_job[0], "  floating:", "  blind: SR\n  floating:")
    copy = tampered(
        job, tmp_path / "copy", "nominal", {"data.root": atlas_weights(job.parent / "demo_files/data.root")[0] > 0}
    )
    for each in (job, copy):
        sb.run(each, each.parent / "out")
    assert outputs(copy.parent / "out") == outputs(job.parent / "out")


def test_lhcb(tmp_path):
    result = sb.run(make_demo("lhcb", tmp_path), tmp_path)
    simulation, data = (
        uproot.open(tmp_path / f"demo_files/{n}.root")["B2KMuMu/DecayTree"].arrays() for n in ("simulation", "data")
    )
    weights = uproot.open(tmp_path / "demo_files/sweights.root")["sweights/sw_signal"].array()[simulation.B_PT > 1500]
    sideband = data[(data.B_PT > 1500) & (data.B_M > 5450)]
    assert result.yields == pytest.approx({"simulation": ak.sum(weights), "sideband": 0.38 * len(sideband)})
    assert ak.any(weights < 0) and len(np.unique(sideband.eventNumber)) < len(sideband)
    cut = result.best_cut
    efficiency = ak.sum(weights[result.model.score(simulation[simulation.B_PT > 1500]) >= cut.threshold]) / ak.sum(
        weights
    )
    background = 0.38 * np.sum(result.model.score(sideband) >= cut.threshold)
    assert cut.value == pytest.approx(efficiency / (2.5 + np.sqrt(background)))
    assert cut.value > 1 / (2.5 + np.sqrt(0.38 * len(sideband)))
    summary = json.loads((tmp_path / "result.json").read_text())
    assert summary["best_cut"]["sculpting"]["mass"] == "B_M" and {"auc", "auc_error", "overtraining_p"} <= set(summary)
