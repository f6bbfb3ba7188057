import contextlib
import json
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import sideband as sb
from helpers import gaussian, quick

EVENTS = gaussian(1, 600, 1)


@pytest.fixture(scope="module")
def model():
    samples = (sb.Sample(each, define={"z": "2 * x", "idle": "y"}) for each in (EVENTS, gaussian(0, 600, 2)))
    return sb.KFold(sb.classifier("bdt", features=["z", "y"]), k=2).fit(*samples)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.sb")
    return tmp_path / "model.sb"


def edited(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    change(document := json.loads(entries["model.json"]))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (entries | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return path


def test_an_early_stopped_model_scores_raw_events_alike_after_loading(model, path):
    assert np.array_equal(sb.load(path).score(EVENTS), model.score(EVENTS))
    assert sb.load(path).vocabulary.definitions == {"z": "2 * x"}


def test_a_pickle_scores_in_a_new_process_without_the_file(model, path):
    loaded = sb.load(path)
    path.unlink()
    program = "import pickle, sys; m, e = pickle.load(sys.stdin.buffer); pickle.dump(m.score(e), sys.stdout.buffer)"
    done = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps((loaded, EVENTS)), capture_output=True, check=True
    )
    assert np.array_equal(pickle.loads(done.stdout), model.score(EVENTS))


def _threads(model, context):
    model.score(EVENTS)
    return context.threads, json.loads(model.members[0].booster.save_config())["learner"]["generic_param"]["nthread"]


def test_each_worker_uses_one_thread(path, monkeypatch):
    monkeypatch.delitem(os.environ, "OMP_NUM_THREADS")
    with sb.Context(threads=2).workers(2) as context:
        assert list(context.map(_threads, [sb.load(path)] * 2)) == [(1, "1")] * 2


def test_a_file_that_is_cut_short(path):
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(sb.InputError, match="cut short"):
        sb.load(path)


def test_a_newer_format(path):
    with pytest.raises(sb.InputError, match="newer format 99"):
        sb.load(edited(path, lambda document: document.update(version=99)))


def test_an_absent_plugin(path):
    with pytest.raises(sb.InputError, match="no installed plugin provides the classifier 'os.system'"):
        sb.load(edited(path, lambda document: document["model"]["recipe"].update(method="os.system")))


def test_a_damaged_member(path):
    with pytest.raises(sb.InputError, match="damaged"):
        sb.load(edited(path, lambda document: document["model"]["members"].pop()))


def test_a_branch_that_the_users_function_replaced_is_not_silently_read_raw(write):
    def doubled(events, sample, variation):
        return {"x": 2 * events.x}

    files = [write("s.root", EVENTS), write("b.root", gaussian(0, 600, 2))]
    model = sb.classifier("bdt", features=["x"], trees=3).fit(*(sb.read(each, prepare=doubled) for each in files))
    assert np.array_equal(model.score(sb.read(files[0], prepare=doubled)), model.score({"x": 2 * EVENTS["x"]}))
    with pytest.raises(sb.InputError, match="'x' that 'prepare'"):
        model.score(sb.read(files[0]))


@pytest.fixture(scope="module")
def of_each_kind(tmp_path_factory):
    signal, background = gaussian(1, 400, 1, z=np.arange(400) % 3.0), gaussian(0, 400, 2)
    signed, both = sb.Sample(background, weight="where(y < -1, -1, 1)"), {"features": ["x", "y"]}
    models = [
        sb.KFold(quick(decorrelate="y"), 2).fit(signal, background),
        sb.classifier("dnn", layers=[4], epochs=1, **both).fit(signal, background),
        sb.classifier("overdensity", **both).fit(signal, background),
        sb.reweighter("classifier", parameter="z", **both).fit(background, signal).at(1),
        sb.reweighter("bins", **both).fit(background, signal),
        sb.reweighter("positive", **both).fit(signed),
        sb.detector("isolation-forest", trees=3, **both).search(signal).model,
        sb.detector("autoencoder", steps=2, **both).search(signal).model,
    ]
    paths = [tmp_path_factory.mktemp("kinds") / "model.sb" for _ in models]
    for model, path in zip(models, paths, strict=True):
        model.save(path)
    return paths


def places(tree, path=()):
    yield path
    for key, each in tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ():
        yield from places(each, (*path, key))


@settings(max_examples=int(os.environ.get("EXAMPLES", 300)))
@given(st.data())
def test_an_edited_model_file_gives_scores_or_an_error_of_sidebands(of_each_kind, choices):
    path = choices.draw(st.sampled_from(of_each_kind))
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    node = document = json.loads(entries["model.json"])
    *way, last = choices.draw(st.sampled_from(list(places(document))[1:]))
    for key in way:
        node = node[key]
    others = [
        None,
        -1,
        0,
        3,
        1e30,
        "",
        "x",
        "os.system",
        [],
        [[]],
        {},
        {"$array": "arrays/0.npy"},
        {"$array": "/etc/passwd"},
    ]
    node[last] = choices.draw(st.sampled_from(others))
    with zipfile.ZipFile(edited := path.with_name("edited.sb"), "w") as archive:
        for name, content in (entries | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    with contextlib.suppress(sb.SidebandError), np.errstate(all="ignore"):
        assert np.isfinite(sb.load(edited).values(gaussian(0, 30, 3), True, None)).all()


def test_a_file_that_would_unpack_beyond_the_limits_is_refused_unread(path, model, monkeypatch):
    monkeypatch.setattr("sideband.learning.archive.MAX_JSON", 100)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    before = path.read_bytes()
    for attempt in (sb.load, model.save):
        with pytest.raises(sb.InputError, match="more than the limit"):
            attempt(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("column", "value"),
    [("left_children", 0), ("left_children", 1), ("left_children", 10**6), ("split_indices", 2), ("sizes", -1)],
)
def test_broken_trees_never_reach_xgboost(model, column, value):
    state = model.members[0].state()
    broken = state[column].copy()
    broken[2] = value
    with pytest.raises(ValueError, match="its trees"):
        model.classifier.restore(state | {column: broken})


def test_a_tree_of_scikit_learn_that_leads_out_of_its_arrays(tmp_path):
    recipe = sb.classifier(
        "sklearn", features=["x"], estimator="RandomForestClassifier", parameters={"n_estimators": 2}
    )
    model = recipe.fit(EVENTS, gaussian(0, 600, 2))
    model.members[0].pipeline[-1].estimators_[1].tree_.children_right[0] = 10**8
    model.save(tmp_path / "model.sb")
    with pytest.raises(sb.InputError, match="do not fit together"):
        sb.load(tmp_path / "model.sb")
