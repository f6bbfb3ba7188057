"""Ensembles, fold averaging, tuning, curves and comparisons."""

import json

import numpy as np
import pytest

import sideband as sb
from helpers import gaussian, quick
from sideband.learning.inputs import Inputs
from sideband.learning.routing import fold_of

SIGNAL, BACKGROUND = gaussian(1, 1500, 1), gaussian(0, 1500, 2)


@pytest.fixture
def tasks(monkeypatch):
    """Every task that the BDT is given."""
    seen, train = [], type(quick()).train
    monkeypatch.setattr(
        type(quick()), "train", lambda self, task, context: seen.append(task) or train(self, task, context)
    )
    return seen


def board(sign, seed):
    return sb.Sample(gaussian(0, 3000, seed), cut=f"{sign} * x * y > 0")


def member_scores(model, events):
    inputs = Inputs(np.column_stack([events["x"], events["y"]]).astype(np.float32))
    return np.array([member.predict(inputs, sb.Context()) for member in model.members])


def test_an_ensemble_scores_by_the_mean_and_knows_the_spread(tmp_path):
    sb.KFold(quick(ensemble=3), k=2).fit(SIGNAL, BACKGROUND).save(tmp_path / "model.sb")
    model = sb.load(tmp_path / "model.sb")
    own = member_scores(model, SIGNAL).reshape(2, 3, -1)[fold_of(SIGNAL["event"], 2), :, np.arange(1500)]
    np.testing.assert_allclose(model.score(SIGNAL), own.mean(axis=1), atol=1e-6)
    np.testing.assert_allclose(model.spread(SIGNAL), own.std(axis=1, ddof=1), atol=1e-6)
    with pytest.raises(sb.InputError, match="no spread"):
        quick().fit(SIGNAL, BACKGROUND).spread(SIGNAL)


def test_the_spread_of_bootstraps_is_the_statistical_error_of_the_score():
    line = {"estimator": "LogisticRegression", "features": ["x"]}
    spread = sb.classifier("sklearn", ensemble=100, bootstrap=True, **line).fit(SIGNAL, BACKGROUND).spread({"x": [3.0]})
    again = [
        sb.classifier("sklearn", **line).fit(gaussian(1, 1500, n), gaussian(0, 1500, n + 99)).score({"x": [3.0]})
        for n in range(80)
    ]
    assert spread[0] == pytest.approx(np.std(again), rel=0.3)


def test_fold_averaging_trains_on_single_folds_and_scores_by_the_others(tasks):
    model = sb.KFold(quick(fold_averaging=True), k=3).fit(SIGNAL, BACKGROUND)
    assert [set(fold_of(task.everything().ids, 3)) for task in tasks] == [{0}, {1}, {2}]
    scores = member_scores(model, SIGNAL)
    others = scores.sum(axis=0) - scores[fold_of(SIGNAL["event"], 3), np.arange(1500)]
    np.testing.assert_allclose(model.score(SIGNAL), others / 2, atol=1e-6)


def test_tuning_finds_the_depth_that_is_needed_and_never_sees_the_outer_fold(tasks, tmp_path):
    result = sb.classify(
        board(1, 1), board(-1, 2), classifier=quick(max_depth=1, tune={"max_depth": [1, 5]}, trials=6), folds=2
    )
    assert result.summary()["tuned"] == [{"max_depth": 5}] * 2 and result.auc > 0.95
    assert len(tasks) > 14 and all(len(set(fold_of(task.everything().ids, 2))) == 1 for task in tasks)
    sb.save(result, tmp_path)
    assert np.array_equal(sb.load(tmp_path / "model.sb").score(SIGNAL), result.model.score(SIGNAL))


def test_the_tuned_auc_of_pure_noise_is_one_half_within_its_error():
    recipe = quick(tune=True, trials=6, inner_folds=2)
    results = [
        sb.classify(gaussian(0, 400, n), gaussian(0, 400, n + 50), classifier=recipe, folds=3) for n in range(12)
    ]
    pulls = np.array([(each.auc - 0.5) / each.auc_error for each in results])
    assert abs(pulls.mean()) < 2.5 * pulls.std(ddof=1) / np.sqrt(len(pulls))
    assert np.median(np.abs(pulls)) < 1.2


def test_a_tuned_network_keeps_each_members_own_layers(tmp_path):
    recipe = sb.classifier("dnn", features=["x"], epochs=2, trials=2, inner_folds=2, tune={"layers": [[3], [4, 4]]})
    model = recipe.fit(SIGNAL, BACKGROUND)
    model.save(tmp_path / "model.sb")
    assert np.array_equal(sb.load(tmp_path / "model.sb").score(SIGNAL), model.score(SIGNAL))


def test_a_float_is_tuned_as_one_and_numpys_numbers_can_be_stored(tmp_path):
    recipe = quick(l2=5000, tune={"l2": {"low": 0, "high": 9}, "max_depth": list(np.arange(1, 3))}, trials=2)
    result = sb.classify(
        SIGNAL,
        BACKGROUND,
        classifier=recipe,
        folds=2,
        complexity={"bins": np.array([8, 99])},
        learning_curve=[0.001, 1],
    )
    sb.save(result, tmp_path)
    assert sb.load(tmp_path / "model.sb").tuned[0]["l2"] % 1 and result.summary()["learning_curve"]["x"] == [1]


def test_scikit_learns_parameters_are_tuned_by_name():
    recipe = sb.classifier(
        "sklearn", estimator="KNeighborsClassifier", features=["x"], tune={"n_neighbors": [1, 99]}, trials=6
    )
    assert recipe.fit(SIGNAL, BACKGROUND).tuned == ({"n_neighbors": 99},)


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ({"depth": [1, 2]}, "Did you mean 'max_depth'"),
        ({"max_depth": {"low": 0, "high": 3}}, "max_depth: should be greater"),
        ({"max_depth": {"low": 4, "high": 3}}, "'low' must be under 'high'"),
        ({"features": [["x"], ["y"]]}, "'features' cannot be varied"),
    ],
)
def test_a_space_is_checked_at_once(tune, message):
    with pytest.raises(sb.InputError, match=message):
        quick(tune=tune)


def test_learning_and_complexity_curves():
    options = {"learning_curve": [1, 0.03], "complexity": {"max_depth": [1, 6]}}
    result = sb.classify(board(1, 1), board(-1, 2), classifier=quick(max_depth=6, l1=0, l2=1, min_gain=0), **options)
    learning, complexity = (result.summary()[name]["auc"] for name in ("learning_curve", "complexity_max_depth"))
    assert learning["held out"][0] + 0.03 < learning["held out"][1] == pytest.approx(result.auc)
    assert learning["training"][0] > learning["held out"][0] + 0.03
    assert complexity["held out"][0] < 0.6 < complexity["held out"][1] == pytest.approx(result.auc)


def test_a_job_compares_classifiers_on_the_same_folds(write_tree, tmp_path, cli):
    write_tree("s.root", SIGNAL), write_tree("b.root", BACKGROUND)
    (tmp_path / "job.yaml").write_text("""
samples: {s: s.root, b: b.root}
folds: 2
classify:
  signal: s
  backgrounds: b
  learning_curve: [0.5, 1]
  classifiers:
    - {method: bdt, features: [y], trees: 5}
    - {method: dnn, features: [x, y], ensemble: 2}
    - {method: bdt, features: [x, y], trees: 30, learning_rate: 0.3, max_depth: 3}
""")
    assert cli("run", tmp_path / "job.yaml", "--out", tmp_path).status == 0
    result = json.loads((tmp_path / "result.json").read_text())
    useless, network, trees = result["classifiers"].values()
    assert list(result["classifiers"]) == ["bdt 1", "dnn", "bdt 2"] and result["auc"] == max(
        network["auc"], trees["auc"]
    )
    assert trees["auc"] == sb.classify(SIGNAL, BACKGROUND, classifier=quick(trees=30), folds=2).auc
    assert 0 < trees["auc_gap_error"] + network["auc_gap_error"] < trees["auc_error"] / 2 < useless["auc_gap_error"]
    assert {"model.sb", "model_bdt_1.sb", "plots/roc.pdf", "plots/dnn_learning_curve.pdf"} <= set(result["files"])
