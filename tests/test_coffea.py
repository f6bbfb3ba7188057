import json
import os
import shutil
import signal
import time

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema, NanoAODSchema, NanoEventsFactory
from distributed import Client, LocalCluster

import sideband as sb
from helpers import gaussian, quick, textbook
from sideband.demo import stops
from sideband.demo.nanoaod import collide, random_for, simulate, write_trees
from sideband.processor import SearchProcessor

pytestmark = [
    pytest.mark.xdist_group("coffea"),
    pytest.mark.filterwarnings("ignore:Missing cross-ref", "ignore:Branch Photon"),
]
FEATURES = ["MET_pt", "sum(jets.pt)", "nJet", "Muon_pt[0]"]
DEFINE = {"jets": "Jet[Jet.pt > 30]"}
JOB = f"""
luminosity: 0.5
define: {DEFINE}
cut: HLT_IsoMu24 && count(jets) >= 2
generator_weight: genWeight
folds: 2
samples:
  stop: {{files: stop.root, cross_section: 0.012}}
  ttbar: {{files: "ttbar_*.root", cross_section: 9.0, friends: extra.root, weight: extra}}
  data: data.root
search:
  signal: stop
  backgrounds: ttbar
  data: data
  blind: score > 2
  backend: pyhf
  classifier: {{method: bdt, features: {FEATURES}, trees: 15, learning_rate: 0.3}}
  systematics:
    lumi: {{normalisation: 0.02}}
    jes: {{up: {{columns: {{Jet_pt: Jet_pt * 1.03}}}}, down: {{columns: {{Jet_pt: Jet_pt * 0.97}}}}}}
    isr: {{samples: ttbar, up: {{factor: "PSWeight[0]"}}}}
    generator: {{samples: stop, up: {{files: other.root}}}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nano")
    for name, process in {"stop": "stop", "other": "stop", "ttbar_1": "ttbar", "ttbar_2": "ttbar"}.items():
        write_trees(folder / f"{name}.root", simulate(stops.PROCESSES[process], random_for(name, 0), 5000))
    write_trees(folder / "data.root", {"Events": collide(stops.nature(["ttbar"], 0), 0.5, random_for("data", 0), [1])})
    rows = sum(uproot.open(folder / f"ttbar_{n}.root")["Events"].num_entries for n in (1, 2))
    write_trees(folder / "extra.root", {"extra": ak.Array({"extra": np.linspace(0.9, 1.1, rows)})})
    (folder / "job.yaml").write_text(JOB)
    return folder


@pytest.fixture(scope="module")
def cluster():
    """A real scheduler and two worker processes, on loopback."""
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def numbers(value):
    if isinstance(value, dict):
        return numbers(list(value.values()))
    return (
        [x for each in value for x in numbers(each)]
        if isinstance(value, list | tuple)
        else [value] * isinstance(value, float)
    )


@pytest.fixture(scope="module")
def is_as_in_one_process(folder):
    alone = sb.run(folder / "job.yaml")

    def check(workspace, limit):
        assert numbers(workspace["channels"]) == pytest.approx(
            numbers(alone.workspace["channels"]), rel=1e-9, abs=1e-12
        )
        assert limit == pytest.approx(alone.limit.expected, rel=1e-4)

    return check


def nano(path, mode="virtual", schema=NanoAODSchema, **options):
    return NanoEventsFactory.from_root({str(path): "Events"}, mode=mode, schemaclass=schema, **options).events()


@pytest.fixture(scope="module")
def models(folder):
    stop, ttbar = (sb.read(folder / f"{name}.root", define=DEFINE) for name in ("stop", "ttbar_1"))
    return {
        "score": sb.KFold(quick(*FEATURES), 3).fit(stop, ttbar).score,
        "factors": sb.reweighter("classifier", features=FEATURES).fit(ttbar, stop).factors,
        "anomaly": sb.detector("isolation-forest", features=FEATURES, trees=10).search(ttbar).model.score,
    }


@pytest.mark.parametrize("schema", [NanoAODSchema, BaseSchema])
@pytest.mark.parametrize("mode", ["virtual", "eager", "dask"])
def test_every_model_works_on_nanoevents(folder, models, mode, schema):
    events = nano(folder / "ttbar_1.root", mode, schema)
    selected = events[(events.MET.pt if schema is NanoAODSchema else events.MET_pt) > 80]
    for model in models.values():
        found = model(selected).compute(scheduler="sync") if mode == "dask" else model(selected)
        assert np.array_equal(found, model(sb.read(folder / "ttbar_1.root", cut="MET_pt > 80")))


def test_only_the_branches_that_are_used_are_read(folder, models):
    import dask_awkward

    models["score"](nano(folder / "ttbar_1.root", access_log=(log := [])))
    (needed,) = dask_awkward.report_necessary_columns(models["score"](nano(folder / "ttbar_1.root", "dask"))).values()
    used = {"MET_pt", "Jet_pt", "nJet", "Muon_pt", "nMuon", "run", "luminosityBlock", "event"}
    assert {each.branch for each in log} == used and set(needed) == used


def test_scores_are_equal_however_a_nanoaod_file_is_read(data, models, tmp_path, cli):
    path, twin = (data / f"public/formats/nano_dy{suffix}.root" for suffix in ("", "_rntuple"))
    models["score"].__self__.save(tmp_path / "model.sb")
    assert cli("score", tmp_path / "model.sb", path, "--out", tmp_path / "out.root").status == 0
    written = uproot.open(tmp_path / "out.root")["scores"]["score"].array(library="np")
    for events in (sb.read(path), sb.read(twin), nano(path), nano(path, "eager")):
        assert np.array_equal(models["score"](events), written) and len(np.unique(written)) > 10


@pytest.mark.parametrize("executor", ["iterative", "futures", "dask"])
def test_the_ready_processor_gives_the_jobs_result(folder, is_as_in_one_process, executor, request):
    executors = {
        "iterative": lambda: processor.IterativeExecutor(status=False),
        "futures": lambda: processor.FuturesExecutor(workers=2, status=False),
        "dask": lambda: processor.DaskExecutor(client=request.getfixturevalue("cluster"), status=False),
    }
    ready = SearchProcessor(folder / "job.yaml")
    output = processor.Runner(executors[executor](), schema=NanoAODSchema, chunksize=2000)(ready.fileset, ready)
    is_as_in_one_process(output["workspace"], sb.backend().limit(output["workspace"]).expected)
    result = ready.result(output)
    is_as_in_one_process(result.workspace, result.limit.expected)


def test_the_processor_uses_the_events_that_it_is_given_and_needs_them_all(folder, tmp_path):
    class Harder(SearchProcessor):
        def process(self, events):
            events["HLT_IsoMu24"] = events.HLT_IsoMu24 & (events.MET_pt > 90)
            return super().process(events)

    ready, executor = Harder(folder / "job.yaml"), processor.IterativeExecutor(status=False)
    output = processor.Runner(executor, schema=BaseSchema)(ready.fileset, ready)
    options = {"generator_weight": "genWeight", "cross_section": 0.012, "luminosity": 0.5, "define": DEFINE}
    stop = sb.read(folder / "stop.root", cut="HLT_IsoMu24 && count(jets) >= 2 && MET_pt > 90", **options)
    assert ready.result((output, {})).yields["stop"] == pytest.approx(stop.weights.sum())
    with pytest.raises(sb.InputError, match="were processed, so the yield of 'stop'"):
        processor.Runner(executor, schema=BaseSchema, chunksize=1000, maxchunks=1)(ready.fileset, ready)
    replica = str(shutil.copy(folder / "ttbar_1.root", tmp_path))
    twice = {"files": dict.fromkeys([str(folder / "ttbar_1.root"), replica], "Events")}
    with pytest.raises(sb.InputError, match="ttbar_1.root:Events.* were processed"):
        processor.Runner(executor, schema=BaseSchema)(ready.fileset | {"ttbar": twice}, ready)


def test_a_fileset_may_name_replicas_but_no_other_trees(folder, monkeypatch):
    monkeypatch.chdir(folder)
    ready = SearchProcessor("job.yaml")
    events = nano("stop.root", metadata={"dataset": "stop", "filename": "stop.root", "treename": "Events"})
    events.metadata.update(fileuuid=str(uproot.open("stop.root").file.uuid), entrystart=0, entrystop=len(events))
    assert ready.process(events)["entries"] == {("stop", 0): len(events)}
    events.metadata["treename"] = "Runs"
    with pytest.raises(sb.InputError, match="stop.root:Runs is no tree of 'stop'"):
        ready.process(events)


def test_what_a_users_processor_accumulates_trains_and_sets_a_limit(folder):
    def process(events):
        name, jets = events.metadata["dataset"], events.Jet.pt
        filled = hist.Hist.new.StrCat([], name="dataset", growth=True).StrCat([], name="systematic", growth=True)
        filled = filled.Reg(4, 50, 450, name="met").Weight()
        for systematic, scale in {"nominal": 1, "metUp": 1.02, "metDown": 0.98}.items():
            filled.fill(name, systematic, events.MET.pt * scale, weight=0.01 if name == "stop" else 1)
        columns = {"event": events.event, "met": events.MET.pt, "jet_pt": jets}
        return {
            "hist": filled,
            name: {key: processor.column_accumulator(ak.materialize(each)) for key, each in columns.items()},
        }

    fileset = {"stop": [str(folder / "stop.root")], "ttbar": [str(folder / "ttbar_1.root")]}
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema, chunksize=2000)
    output = runner(fileset, process, treename="Events")
    assert (
        sb.classify(sb.Sample(output["stop"]), output["ttbar"], classifier=quick("met", "sum(jet_pt)"), folds=2).auc
        > 0.8
    )
    workspace = sb.templates(output["hist"], signal="stop")
    assert "met" in json.dumps(workspace["channels"]) and 0 < sb.backend().limit(workspace).expected[2] < 10


@pytest.mark.parametrize("option", ["--workers", "--scheduler"])
def test_workers_and_a_cluster_give_the_same(folder, is_as_in_one_process, option, request, cli, tmp_path):
    value = 2 if option == "--workers" else request.getfixturevalue("cluster").scheduler.address
    assert cli("run", folder / "job.yaml", option, value, "--out", tmp_path).status == 0
    workspace, summary = (json.loads((tmp_path / name).read_text()) for name in ("workspace.json", "result.json"))
    is_as_in_one_process(workspace, summary["limit"]["expected"])


def threads_in_use(item, context):
    import threadpoolctl

    return {context.threads, *(each["num_threads"] for each in threadpoolctl.threadpool_info())}


def test_toys_and_bootstraps_run_on_the_cluster_with_one_thread_each(cluster):
    toys, ibu = sb.backend("pyhf-toys"), sb.unfolder("ibu", truth="x", reco="x + y / 2", bootstraps=3)
    cuts, samples = {"pass_truth": "true", "pass_reco": "true"}, (gaussian(0, 2000, 1), gaussian(0.1, 2000, 2))
    with sb.Context().scheduler(cluster.scheduler.address) as context:
        assert list(context.map(threads_in_use, range(2))) == [{1}, {1}]
        assert toys.limit(textbook(), context=context).expected == toys.limit(textbook()).expected
        covariances = [ibu.unfold(*samples, **cuts, context=each).covariance("x") for each in (context, None)]
    assert np.array_equal(*covariances)


def test_killing_a_worker_midway_changes_nothing(folder, is_as_in_one_process, cluster):
    killed = []

    def progress(label, done, total):
        if label == "Filling" and done == 1 and not killed:
            killed.append(min(cluster.run(os.getpid).values()))
            os.kill(killed[0], signal.SIGKILL)
            time.sleep(0.1)

    with sb.Context(chunk_size=400, progress=progress).scheduler(cluster.scheduler.address) as context:
        result = sb.run(folder / "job.yaml", context=context)
    is_as_in_one_process(result.workspace, result.limit.expected)
    cluster.wait_for_workers(2)
    assert killed[0] not in cluster.run(os.getpid).values()


def test_a_bad_scheduler_is_explained(folder, cli):
    assert (
        "cannot reach a Dask scheduler" in cli("run", folder / "job.yaml", "--scheduler", "nonsense://127.0.0.1:1").err
    )
    assert "not both" in cli("run", folder / "job.yaml", "--scheduler", "x", "--workers", 2).err


def test_a_worker_without_a_parent_process_uses_one_thread(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    with Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0", set_as_default=False) as client:
        assert (client.submit(lambda: sb.Context().threads).result(), sb.Context().threads) == (1, 8)
