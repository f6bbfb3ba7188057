"""Real inputs and faults, for each kind of job."""

import errno
import json
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import uproot

import sideband as sb
from sideband.core.output import atomic_folder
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
def test_unusable_inputs_are_named(kind, job, write_tree, cli):
    clean = job.read_text()
    for name, seed in (("a1", 1), ("a2", 2), ("b", 3)):
        own = columns(seed)
        write_tree(f"{name}.root", own | {"v": own["x"], "jets": [[1.0, 2.0]] * 1500})
    mistakes = {
        "define: {x: jets}": "any.*sum|sum.*any|jets\\[0\\]",
        "cut: jets > 1": "any.*sum|sum.*any",
        "define: {x: 1 / (v > 0)}": "'x.*' is infinite",
        "define: {x: 'jets[5]'}": "'x.*' is missing in",
        "cut: jetz[0] > 1": "Did you mean 'jets'",
        "cut: ! v && y > 1": "Put quotes",
        "ids: w": "ids hardly vary",
        "tree: Evnts": "Did you mean 'Events'",
    }
    for line, message in mistakes.items():
        job.write_text(f"{line}\n{clean}")
        failed = cli("run", job)
        assert failed.status == 2 and re.search(message, failed.err), (line, failed.err)


@every_job
def test_weights_count_by_their_sign_and_not_by_their_scale(kind, job):
    def summary(weight):
        job.write_text(clean.replace("weight: w", f"weight: '{weight}'"))
        return sb.run(job).summary()

    clean, signed = job.read_text(), "where(event % 5, 1, -1)"
    if kind == "hunt":
        with pytest.raises(sb.InputError, match="must not be weighted"):
            summary(signed)
        return
    field = {"reweight": "auc_after", "unfold": "largest_factor", "two-sample": "global_p", "outliers": "unusual"}
    plain, *scaled = (summary(f"{signed} * {by}")[field.get(kind, "auc")] for by in (1, 2**-20, 2**18))
    assert scaled == [plain if kind == "outliers" else pytest.approx(plain, rel=1e-5)] * 2
    with pytest.raises(sb.InputError, match="positive"):
        summary("-w")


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
    with uproot.recreate((tmp_path / "b: é.root").open("w+b")) as file:
        for cycle in (columns(9), columns(3, 0.3)):
            file.mktree("in/Events", {name: values.dtype for name, values in cycle.items()}).extend(cycle)
    job.write_text(job.read_text().replace("b.root", "'b: é.root'"), encoding="utf-8")
    with uproot.recreate(tmp_path / "a3.root") as file:
        file.mktree("Events", {name: values.dtype for name, values in columns(1).items()})
    job.write_bytes(job.read_text("utf-8").replace("\n", "\r\n").encode("utf-8-sig"))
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


@every_job
def test_chunks_and_event_numbers_beyond_the_reach_of_floats(job, write_tree):
    def numbers(size):
        text = json.dumps(sb.run(job, context=sb.Context(chunk_size=size)).summary())
        return json.loads(text, parse_float=lambda each: round(float(each), 3))

    for name, seed in (("a1", 1), ("a2", 2)):
        write_tree(
            f"{name}.root", columns(seed) | {"event": np.uint64(2**63) + 2 * columns(seed)["event"].astype("u8")}
        )
    assert numbers(200) == numbers(10**6)


FAULTY = """
import os, resource, signal, sys
from sideband import cli
from sideband.learning import archive
from sideband.report import page

def after(module, name, fault):
    plain = getattr(module, name)
    setattr(module, name, lambda *arguments: (plain(*arguments), fault())[0])

def send(name):
    return lambda: os.kill(os.getpid(), signal.Signals[name])

def fill():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

signal.signal(signal.SIGINT, signal.default_int_handler)
{}
cli.main()
"""


def faulty(fault, *arguments):
    """The command in a process of its own. It returns only when every process that holds its output has ended."""
    words = [sys.executable, "-c", FAULTY.format(fault), *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=200)


@every_job
def test_a_kill_or_a_real_lack_of_space_leaves_the_last_result(job, tmp_path):
    sb.run(job, out := tmp_path / "out")
    before = results(out)
    job.write_text(f"seed: 1\n{job.read_text()}")
    full = faulty("after(page, 'file_stems', fill)", "run", job, "--out", out)
    assert full.returncode == 2 and re.fullmatch("Error: cannot write .*\n", full.stderr) and results(out) == before
    assert faulty("after(page, 'render', send('SIGKILL'))", "run", job, "--out", out).returncode == -signal.SIGKILL
    (unfinished,) = out.glob(".sideband-*")
    assert {path: each for path, each in results(out).items() if unfinished not in path.parents} == before
    sb.run(job, out)
    assert results(out).keys() == before.keys() and results(out) != before


@pytest.mark.parametrize("kind", ["search"])
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_job_that_is_stopped_ends_its_workers_and_resumes(job, tmp_path, monkeypatch, name, status):
    out, plain, trained = tmp_path / "out", BDT.train, []
    stopped = faulty(f"after(archive, 'write', send({name!r}))", "run", job, "--out", out, "--workers", 2)
    assert stopped.returncode == status and "Traceback" not in stopped.stderr and not results(out)
    whole = sb.run(job).summary()
    monkeypatch.setattr(BDT, "train", lambda *arguments: trained.append(1) or plain(*arguments))
    assert sb.run(job, out).summary() == whole and len(trained) == 1


def test_ctrl_c_does_not_stop_the_move_of_a_finished_result(tmp_path, monkeypatch):
    plain = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (plain(*paths), paths[0].name == "a" and interrupt()))

    def interrupt():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path, last="b") as scratch:
        for name in "ab":
            (scratch / name).write_text(name)
    signal.signal(signal.SIGUSR1, earlier)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
