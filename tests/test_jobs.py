"""Job files, the commands that use them, and what they write."""

import errno
import json
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import uproot

import sideband as sb
from helpers import gaussian
from sideband.jobs.jobfile import read_yaml

JOB = """\
luminosity: 2
define: {z: 2 * x}
cut: y > -2
generator_weight: genWeight
weight: 0.5
folds: 2
samples:
  stop: {files: stop.root, cross_section: 4e-2}
  no: {files: "top_*.root", cross_section: 2, cut: y < 2, weight: 2}
  data: {files: data.root}
search:
  signal: stop
  backgrounds: [no]
  data: data
  classifier: {method: bdt, features: [z, y], trees: 10, learning_rate: 0.3}
  systematics:
    lumi: {normalisation: 1e-2}
"""
TOP, DATA = gaussian(0, 4000, 2), gaussian(0, 3900, 3)


@pytest.fixture
def job(write_tree, tmp_path):
    write_tree("stop.root", gaussian(2, 1000, 1, genWeight=np.ones(1000)))
    for number in (0, 1):
        write_tree(
            f"top_{number}.root",
            {name: values[number::2] for name, values in TOP.items()} | {"genWeight": np.full(2000, 7.0)},
        )
    write_tree("data.root", DATA)

    def write(text=JOB, *changes):
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "job.yaml"

    return write


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".trainings" not in path.parts}


def test_a_run_writes_everything_and_a_rerun_gives_the_same(job, cli, tmp_path):
    done = cli("run", job())
    out = tmp_path / "job-results"
    result = json.loads((out / "result.json").read_text())
    assert done.status == 0 and done.err == "" and f"{result['limit']['observed']:.4g}" in done.out
    assert result["yields"]["no"] == pytest.approx(np.sum(np.abs(TOP["y"]) < 2))
    assert result["yields"]["data"] == np.sum(DATA["y"] > -2)
    assert (result["seed"], result["job"]["folds"], len(result["auc_folds"])) == (0, 2, 2)
    assert result["versions"]["sideband"] == sb.__version__
    assert {"model.sb", "workspace.json", "plots/roc.pdf", "plots/cls.pdf", "plots/impacts.pdf"} <= set(result["files"])
    page = (out / "report.html").read_text()
    titles = [
        "Result",
        "Yields",
        "Inputs",
        "Separation",
        "Overtraining",
        "Feature ranking",
        "Data at low scores",
        "Regions",
        "CLs",
        "Systematics",
        "Fit",
    ]
    assert re.findall("<h2>(.*)</h2>", page) == titles
    assert set(re.findall(r'(?:src|href)="(#|\w+)', page)) == {"#", "data"}
    assert cli("run", job(), "--out", tmp_path / "again", "--workers", 2).status == 0
    assert json.loads((tmp_path / "again/result.json").read_text()) == result
    assert sb.run(job(JOB + "seed: 1\n")).auc != result["auc"]


def test_files_as_editors_save_them(job):
    clean = read_yaml(job())
    for content in (
        JOB.encode("utf-8-sig"),
        JOB.replace("\n", " \r\n").encode(),
        JOB.encode("utf-16"),
        JOB.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        f"---\n{JOB}...\n".encode(),
    ):
        assert read_yaml(job(content)) == clean
    assert clean["search"]["backgrounds"] == ["no"] and clean["search"]["systematics"]["lumi"] == {
        "normalisation": 0.01
    }


def test_anchors_and_merges(job):
    assert read_yaml(job("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}\n2016_1: 2016_2")) == {
        "a": {"p": 1, "q": 2},
        "b": {"p": 1, "q": 3},
        "2016_1": "2016_2",
    }


FOREST = "{method: isolation-forest, features: x, trees: 2}"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folds: 2", "cut: x > 0", "line 6: the key 'cut' is repeated"),
        ("cut: y > -2", "cut: ! x && y > 1", "line 3: .*Put quotes"),
        ("weight: 0.5", "weight: # 0.5", "line 5: 'weight' has no value"),
        ("cut: y > -2", "cut: !HLT_x", "line 3: .*Put quotes"),
        ("[z, y]", "[z, max(x, y)]", "line 15: .*quote an expression that has a comma"),
        ("[z, y]", "[z, y[0]]", "line 15: .*Put quotes"),
        ('"top_*.root"', "*.root", "line 9: .*Put quotes"),
        ("folds: 2", BOMB, "more than the limit"),
        ("folds: 2", "folds: " + "[" * 99 + "]" * 99, "deeper than the limit"),
        ("folds: 2", "folds: 1", "folds: should be greater than or equal to 2"),
        ("search:", "serach:", "Did you mean 'search'"),
        ("cross_section: 2", "crosssection: 2", "samples: no: .*Did you mean 'cross_section'"),
        ("normalisation", "normalization", "Did you mean 'normalisation'"),
        ("method: bdt", "method: btd", "Did you mean 'bdt'"),
        ("signal: stop", "signal: stopp", "Did you mean 'stop'"),
        ("  data: data\n", "  bins: [-.inf, 0, .inf]\n", "edges must be finite"),
        ("signal: stop", "signal:", "signal: it has no value"),
        ("[no]", "[no, stop]", "'stop' is named twice"),
        ("stop.root", "stopp.root", "sample 'stop': no file matches"),
        ("[z, y]", "[z, genWeight]", r"data\.root.*no branch or definition 'genWeight'"),
        ("{normalisation: 1e-2}", "{up: {factor: genweigh}}", "systematic 'lumi'.*Did you mean 'genWeight'"),
        ("{z: 2 * x}", "{z: 2 * z}", "refers to itself"),
        ("weight: 0.5", "weight: 0.5 * genWeight", "would count twice"),
        ("folds: 2", "sum_of_weights: 5", "belongs to one sample"),
        (
            "  data: {files: data.root}",
            "  a: {files: data.root, process: data}\n  b: {files: d*.root, process: data}",
            "twice",
        ),
        ("folds: 2", "prepare: absent.py:f", "no file .*absent.py"),
    ],
    ids=lambda value: value[:16],
)
def test_a_mistake_is_one_message_before_any_training(job, cli, tmp_path, monkeypatch, old, new, message):
    monkeypatch.setattr(type(sb.classifier("bdt")), "train_many", lambda *_: 1 / 0)
    done = cli("run", job(JOB, (old, new)))
    assert done.status == 2 and re.fullmatch(f"Error: .*job.yaml: .*{message}.*\n", done.err)
    assert not (tmp_path / "job-results").exists()


def test_names_stay_text(job, tmp_path):
    changes = [
        ("no:", '"<script>":'),
        ("[no]", '["<script>"]'),
        ("stop:", '"$x_{":'),
        ("signal: stop", 'signal: "$x_{"'),
        ("lumi:", '"../_漢":'),
    ]
    sb.run(job(JOB + '  regions: {"../../up": {}}\n', *changes), tmp_path / "deep/out")
    page = (tmp_path / "deep/out/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "$x_{" in page
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["out"]


def _die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_failed_run_leaves_the_last_result_whole(job, tmp_path, monkeypatch, cli):
    out = tmp_path / "out"
    sb.run(job(), out)
    before, changed = contents(out), job(JOB, ("1e-2", "0.2"))
    for fault, status in ((KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left on device"), 2)):

        def fail(*_, fault=fault):
            raise fault

        monkeypatch.setattr("sideband.report.page.render", fail)
        assert cli("run", changed, "--out", out).status == status
        assert contents(out) == before
    monkeypatch.setattr("sideband.report.page.render", _die)
    done = cli("run", changed, "--out", out, "--workers", 2)
    assert done.status == 2 and "worker was killed" in done.err and contents(out) == before


def test_a_rerun_trains_nothing_and_removes_only_its_own_stale_files(job, tmp_path, monkeypatch):
    out = tmp_path / "out"
    sb.run(job(), out)
    (out / "plots/mine.pdf").write_text("mine")
    monkeypatch.setattr(type(sb.classifier("bdt")), "train_many", lambda *_: 1 / 0)
    sb.run(job(JOB, ("  data: data\n", "  bins: 3\n")), out)
    assert (out / "plots/mine.pdf").exists() and not (out / "plots/low_scores.pdf").exists()
    scored = [("folds: 2", "models: {old: out/model.sb}"), ("  data: data\n", "  observable: old\n")]
    plain = re.sub(r"  classifier:.*\n(    .*\n)*", "", JOB)
    sb.run(job(plain, *scored), out)
    assert (out / "model.sb").exists()  # an input now
    sb.run(job(f"{plain[: plain.index('search:')]}anomalies: {{data: data, detector: {FOREST}}}"), out)
    assert (out / "scores.root").exists() and not (out / "workspace.json").exists()


def test_an_output_that_is_an_input_is_refused(job, cli, tmp_path):
    (tmp_path / "data.root").rename(tmp_path / "templates.root")
    before = contents(job(JOB, ("data.root", "templates.root")).parent)
    done = cli("run", tmp_path / "job.yaml", "--out", tmp_path)
    assert done.status == 2 and "also an input" in done.err and contents(tmp_path) == before
    assert "not a folder" in cli("run", tmp_path / "job.yaml", "--out", tmp_path / "stop.root").err


def test_scores_as_a_friend_tree(job, cli, tmp_path):
    model = sb.run(job()).model
    model.save(tmp_path / "model.sb")
    assert (
        cli("score", tmp_path / "model.sb", f"{tmp_path}/top_*.root:Events", "--out", tmp_path / "scores.root").status
        == 0
    )
    tree = uproot.open(tmp_path / "scores.root")["scores"]
    scores = model.score(TOP)
    assert isinstance(tree, uproot.TTree) and np.array_equal(tree["score"].array(), np.r_[scores[::2], scores[1::2]])
    assert len(sb.read(tmp_path / "top_*.root", friends=str(tmp_path / "scores.root"), cut="score > 0")) == np.sum(
        scores > 0
    )
    done = cli("score", tmp_path / "model.sb", tmp_path / "data.root", "--out", tmp_path / "data.root")
    assert done.status == 2 and "also an input" in done.err
    assert (
        "would be lost"
        in cli("score", tmp_path / "model.sb", tmp_path / "data.root", "--out", tmp_path / "stop.root").err
    )
    assert cli("score", tmp_path / "model.sb", tmp_path / "data.root", "--out", tmp_path / "scores.root").status == 0
    assert "2 * x" in cli("inspect", tmp_path / "model.sb").out


def test_inspect_and_plugins(write, cli):
    listing = cli("inspect", write("a.root", {"met": [1.0, 2.0]}, Runs={"n": [1]})).out
    assert re.search(r"Events: 2 entries.*\n +met +double", listing) and "Runs: 1 entries" in listing
    assert re.search(r"max_depth +7 +The most splits", cli("plugins", "bdt").out)
    assert "Did you mean 'pyhf'" in cli("plugins", "phyf").err


def test_progress_is_shown_on_a_terminal(job, cli, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "Training" in cli("run", job()).err


def test_the_demo_keeps_a_job_file_that_is_not_its_own(job, cli, tmp_path):
    path = job()
    assert cli("demo", "--out", tmp_path).status == 2 and path.read_text() == JOB


@pytest.mark.parametrize("kind", ["bdt", "bins", "isolation-forest"])
def test_the_score_command_on_real_files(kind, write, cli, tmp_path):
    model, out = Path(__file__).parent / f"stored/1/{kind}.sb", tmp_path / "out.root"
    events = gaussian(0, 50, 1) | {"event": np.uint64(2**63) + np.arange(50, dtype=np.uint64)}
    events["x"][0] = np.nan
    files = [write("a: é.root", dict(reversed(events.items()))), write("none.root", gaussian(0, 0, 1))]
    assert cli("score", model, *files, "--out", out).status == 0
    (tree,), before = uproot.open(out).values(), out.read_bytes()
    assert np.array_equal(tree.branches[0].array(), sb.load(model).values(events, False, None))
    Path(short := write("short.root", events)).write_bytes(Path(short).read_bytes()[:-300])
    for bad in (short, write("lacking.root", {"event": [1], "x": [1.0]})):
        failed = cli("score", model, files[0], bad, "--out", out)
        assert failed.status == 2 and Path(bad).name in failed.err and out.read_bytes() == before
