"""Bad input and faults, for each kind of job."""

import errno
import json
from pathlib import Path

import numpy as np
import pytest
import uproot

import sideband as sb
from sideband_anomaly import Overdensity
from sideband_xgboost import BDT

TREES = "{method: bdt, features: [x, y], trees: 5}"
JOBS = {
    "search": f"search: {{signal: <b>, backgrounds: a, folds: 2, classifier: {TREES}}}",
    "classify": f"classify: {{signal: <b>, backgrounds: a, folds: 2, classifier: {TREES}}}",
    "reweight": f"reweight: {{source: a, target: <b>, reweighter: {{method: classifier, classifier: {TREES}}}}}",
    "unfold": "unfold: {simulation: a, data: <b>, pass_truth: true, pass_reco: true, "
    "unfolder: {method: omnifold, truth: x, reco: x + y, iterations: 1, bootstraps: 3}}",
    "hunt": "anomalies: {data: a, detector: {method: cwola-hunt, mass: y, range: [-2, 2], bins: 8, features: x}}",
    "two-sample": "anomalies: {data: a, reference: <b>, detector: {method: two-sample, features: [x, y]}}",
    "outliers": "anomalies: {data: a, detector: {method: isolation-forest, features: [x, y], trees: 5}}",
}
every_job = pytest.mark.parametrize("kind", JOBS)


def columns(seed, shift=0.0):
    x, y = np.random.default_rng(seed).normal(size=(2, 1500))
    return {"event": seed * 10**4 + np.arange(1500), "x": x + shift, "y": y, "w": np.ones(1500)}


@pytest.fixture
def job(kind, write_tree, tmp_path):
    for name, seed, shift in (("a1", 1, 0), ("a2", 2, 0), ("b", 3, 0.3)):
        write_tree(f"{name}.root", columns(seed, shift))
    path = tmp_path / "job.yaml"
    path.write_text(f"samples:\n  a: {{files: 'a*.root', weight: w}}\n  <b>: b.root\n{JOBS[kind]}\n")
    return path


def results(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".trainings" not in path.parts}


@every_job
def test_one_bad_file_among_many_is_named(job, write_tree, cli):
    whole = job.with_name("a2.root").read_bytes()
    spoilers = {
        "no branch or definition 'x'": lambda: write_tree("a2.root", {k: v for k, v in columns(2).items() if k != "x"}),
        "cut short": lambda: job.with_name("a2.root").write_bytes(whole[:-2000]),
        "as a ROOT file": lambda: job.with_name("a2.root").write_text("<html>" * 999),
    }
    if "forest" not in job.read_text():
        spoilers["is NaN, missing or infinite 1 time"] = lambda: write_tree(
            "a2.root", columns(2) | {"w": np.r_[np.nan, np.ones(1499)]}
        )
    for message, spoil in spoilers.items():
        spoil()
        failed = cli("run", job)
        assert failed.status == 2 and message in failed.err and "a2.root" in failed.err
    assert not (job.with_name("job-results") / "result.json").exists()


@every_job
def test_a_full_disk_or_ctrl_c_leaves_the_last_result_and_a_rerun_trains_nothing(job, tmp_path, monkeypatch):
    sb.run(job, out := tmp_path / "out")
    before = results(out)
    assert "<b>:" not in (out / "report.html").read_text() and '"<b>"' not in (out / "report.html").read_text()
    for recipe in (BDT, Overdensity):
        monkeypatch.setattr(recipe, "train", lambda *_: pytest.fail("it trained again"))
    for fault, raised in (
        (OSError(errno.ENOSPC, "No space left"), sb.InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ):
        with monkeypatch.context() as patch, pytest.raises(raised):
            patch.setattr(Path, "write_text", lambda *_, fault=fault, **__: (_ for _ in ()).throw(fault))
            sb.run(job, out)
        assert results(out) == before
    sb.run(job, out)
    assert results(out)[out / "result.json"] == before[out / "result.json"]


@every_job
def test_the_format_of_the_files_and_of_the_job_changes_nothing(job, tmp_path):
    def summary():
        return json.dumps(sb.run(job).summary())

    clean = summary()
    for name, seed in (("a1", 1), ("a2", 2)):
        with uproot.recreate(tmp_path / f"{name}.root") as file:
            file["Events"] = dict(reversed(columns(seed).items()))  # an RNTuple
    with uproot.recreate(tmp_path / "a3.root") as file:
        file.mktree("Events", {name: values.dtype for name, values in columns(1).items()})
    job.write_bytes(job.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert summary() == clean


@pytest.mark.parametrize("kind", ["unfold", "hunt"])
def test_a_job_does_not_resume_from_other_events_or_options(job, write_tree, tmp_path):
    def summary(out):
        return json.dumps(sb.run(job, out and tmp_path / out).summary())

    first = summary("out")
    write_tree("a2.root", columns(9))
    assert first != summary("out") == summary(None)
    job.write_text(job.read_text().replace("iterations: 1", "iterations: 2").replace("bins: 8", "bins: 8, folds: 2"))
    assert summary("out") == summary(None)
