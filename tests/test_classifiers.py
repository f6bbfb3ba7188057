"""Every built-in classifier under the one contract, and what is particular to each."""

import sys

import awkward as ak
import numpy as np
import pytest
import torch
from sklearn import ensemble, linear_model, pipeline, tree

import sideband as sb
from helpers import gaussian
from sideband import testing
from sideband_sklearn import MODULES
from sideband_torch.architectures import _Pooled, image

SIGNAL, BACKGROUND = testing.gaussian_events(1, 600, 1), testing.gaussian_events(0, 600, 2)
SMALL = {"layers": [16], "patience": 3}
RECIPES = {
    "bdt": {"features": ["x", "y"]},
    "dnn": {"features": ["x", "y"]},
    "deepsets": {"particles": ["p.x", "p.y"], "particle_layers": [16], **SMALL},
    "deepsets with energy": {"particles": ["p.x"], "energy": "exp(p.y)", "particle_layers": [16], **SMALL},
    "cnn": {"particles": ["1", "0 * p.y", "0", "p.x"], "pixels": 5, "channels": [8], "learning_rate": 0.01, **SMALL},
    "sklearn": {"features": ["x", "y"]},
    "sklearn on a line": {"features": ["x", "y"], "estimator": "LogisticRegression"},
}


@pytest.mark.parametrize("name", RECIPES)
def test_the_contract(name, fresh_registry):
    options = RECIPES[name]
    testing.check_classifier(sb.classifier(name.split()[0], **options))


def jets(count, seed, spread=0.1):
    random = np.random.default_rng(seed)
    counts = random.integers(2, 9, count)
    fields = {
        "pt": random.exponential(10, counts.sum()),
        "eta": random.normal(0, spread, counts.sum()),
        "phi": random.normal(0, spread, counts.sum()),
    }
    return ak.Array({"event": seed * 10**6 + np.arange(count), "p": ak.unflatten(ak.zip(fields), counts)})


def with_particles(events, *parts):
    return ak.with_field(events, ak.concatenate(parts, axis=1), "p")


@pytest.mark.parametrize("safe", [False, True])
def test_deepsets_ignores_order_and_its_energy_form_ignores_soft_and_collinear_splitting(safe):
    options = {"particles": ["p.eta", "p.phi"], "energy": "p.pt"} if safe else {"particles": ["p.pt", "p.eta", "p.phi"]}
    model, events = sb.classifier("deepsets", epochs=10, **options).fit(jets(600, 1), jets(600, 2, 0.2)), jets(50, 3)
    scores, first = model.score(events), events.p[:, :1]
    assert scores.std() > 0.1
    np.testing.assert_allclose(model.score(with_particles(events, events.p[:, ::-1])), scores, atol=1e-5)
    halves = (ak.with_field(first, share * first.pt, "pt") for share in (0.3, 0.7))
    soft = ak.zip({"pt": 1e-7 * first.pt, "eta": first.eta + 0.3, "phi": first.phi})
    for changed in (with_particles(events, *halves, events.p[:, 1:]), with_particles(events, events.p, soft)):
        assert np.allclose(model.score(changed), scores, atol=1e-4) == safe


@pytest.mark.parametrize("name", ["deepsets", "deepsets with energy", "cnn"])
def test_events_that_all_have_no_particles_get_a_finite_score(name):
    model = sb.classifier(name.split()[0], epochs=1, **RECIPES[name]).fit(SIGNAL, BACKGROUND)
    rows = ak.num(SIGNAL.p) == 0
    assert ak.any(rows) and model.score(SIGNAL[rows]) == pytest.approx(model.score(SIGNAL)[rows], abs=1e-5)


def test_deepsets_takes_several_collections_and_event_features():
    options = {
        "particles": {"a": ["p.y"], "b": ["p.x[:1]"]},
        "energy": {"a": "exp(p.y)"},
        "features": ["y"],
        "epochs": 10,
    }
    result = sb.classify(SIGNAL, BACKGROUND, classifier=sb.classifier("deepsets", **options), folds=2)
    assert result.auc > 0.7 and next(iter(result.validation.ranking)) == "p.x[:1]"


def test_the_gradient_of_the_sum_over_particles():
    owners, shares = torch.tensor([0, 0, 2]), torch.tensor([0.5, 2.0, 3.0])
    values, outer = torch.arange(10.0).view(5, 2).requires_grad_(), torch.arange(8.0).view(4, 2)
    plain = torch.zeros(4, 2).index_add(0, owners, values[:3] * shares[:, None])
    pooled = _Pooled.apply(values, owners, 4, shares)
    assert torch.equal(pooled, plain)
    assert torch.equal(*(torch.autograd.grad((each * outer).sum(), values)[0] for each in (pooled, plain)))


def test_an_image_is_a_histogram_about_the_jets_centre_even_across_the_seam_in_phi():
    pt, eta, phi = np.array([[6, 3, 0.5, 0.5], [0.0, 0.1, -0.3, 2.0], [0.05, -0.1, 0.2, 0.0]])
    values = torch.tensor(np.column_stack([pt, eta + 1, (phi + 2 * np.pi) % (2 * np.pi) - np.pi]), dtype=torch.float32)
    made = image(sb.classifier("cnn", particles=["a", "b", "c"]), values, torch.zeros(4, dtype=torch.long), 2)
    offsets = (each - np.average(each, weights=pt) for each in (eta, phi))
    np.testing.assert_allclose(made[0, 0], np.histogram2d(*offsets, 33, [[-0.4, 0.4]] * 2, weights=pt)[0], atol=1e-5)
    assert not made[1].any()


def test_long_tails_and_the_fact_of_being_missing_are_learnt():
    signal, background = gaussian(1, 3000, 1), gaussian(0, 3000, 2)
    assert (
        sb.classify(signal, background, classifier=sb.classifier("dnn", features=["1e9 * exp(4 * x)"]), folds=2).auc
        > 0.74
    )
    signal["y"] = np.where(np.arange(3000) % 2, np.nan, signal["y"])
    assert sb.classify(signal, background, classifier=sb.classifier("dnn", features=["y"]), folds=2).auc > 0.72


def test_a_member_learns_alike_in_a_batched_pass_and_alone():
    recipe = sb.classifier("dnn", features=["x", "y"], epochs=3, layers=[8])
    together, alone = (recipe.with_options({"ensemble": size}).fit(SIGNAL, BACKGROUND) for size in (4, 1))
    np.testing.assert_allclose(together.members[0].parameters, alone.members[0].parameters, atol=1e-4)
    assert not np.allclose(together.members[1].parameters, alone.members[0].parameters, atol=1e-2)


def test_threads_and_workers_change_no_network():
    folds = sb.KFold(sb.classifier("deepsets", particles=["p.x"], epochs=2), k=3)
    with sb.Context().workers(2) as workers:
        first, *others = (
            folds.fit(SIGNAL, BACKGROUND, each).score(SIGNAL)
            for each in (sb.Context(threads=1), sb.Context(threads=2), workers)
        )
    assert all(np.array_equal(first, each) for each in others)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("name", ["dnn", "deepsets", "cnn"])
def test_a_model_from_cuda_scores_alike_on_the_cpu(name, monkeypatch):
    model = sb.classifier(name, device="cuda", epochs=3, **RECIPES[name]).fit(SIGNAL, BACKGROUND)
    scores = model.score(SIGNAL)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    np.testing.assert_allclose(model.score(SIGNAL), scores, atol=1e-2)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("dnn", {"features": ["x"], "learning_rate": 1e4}, "loss diverged.*Lower 'learning_rate'"),
        ("dnn", {"features": ["x"], "device": "cuda:99"}, "cannot use the device 'cuda:99'"),
        ("dnn", {"features": ["x"], "loss": "llp"}, "needs 'mixtures', each with its signal fraction"),
        ("deepsets", {"particles": ["p.x", "p.y[:1]"]}, "different lengths"),
        ("deepsets", {"particles": ["x"]}, "one list of values per event"),
        ("deepsets", {"features": ["x"]}, "needs 'particles'"),
        ("deepsets", {"particles": ["p.x"], "energy": "p.y"}, "'p.y' is taken as each particle's pT"),
        ("cnn", {"particles": ["p.x", "p.y"]}, r"\[pT, eta, phi\]"),
        ("sklearn", {"features": ["x"], "estimator": "os.system"}, "not among the supported"),
        ("sklearn", {"features": ["x"], "estimator": pipeline.Pipeline([])}, "Pipeline is not among the supported"),
        ("sklearn", {"features": ["x"], "parameters": {"depth": 3}}, "Invalid parameter 'depth'"),
        ("sklearn", {"features": ["x"], "parameters": {"max_depth": -3}}, "'max_depth' parameter"),
    ],
)
def test_mistakes_are_explained(name, options, message):
    with pytest.raises(sb.SidebandError, match=message):
        sb.classifier(name, **options).fit(SIGNAL, BACKGROUND)


@pytest.mark.parametrize(("name", "library"), [("dnn", "torch"), ("sklearn", "skops")])
def test_an_absent_library_is_named(name, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(sb.InputError, match=f"pip install .*{library}"):
        sb.classifier(name, features=["x"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", MODULES)
def test_each_estimator_takes_weights_and_gaps_and_survives_the_model_file(estimator, tmp_path):
    signal = sb.Sample(
        ak.with_field(BACKGROUND, np.where(BACKGROUND.y > 2, np.nan, BACKGROUND.y), "y"), weight="x > 0 ? 1 : 1e-3"
    )
    leaves = {"min_samples_leaf": 20} if "Tree" in estimator or "Forest" in estimator else {}
    recipe = sb.classifier("sklearn", estimator=estimator, parameters=leaves, features=["x", "y"])
    model = recipe.fit(signal, testing.gaussian_events(0, 600, 3))
    model.save(tmp_path / "model.sb")
    events = testing.gaussian_events(0, 300, 4)
    scores = sb.load(tmp_path / "model.sb").score(events)
    assert np.array_equal(scores, model.score(events))
    assert scores[events.x > 0.5].mean() > scores[events.x < -0.5].mean() + 0.2  # only the weights differ


def test_an_instance_is_the_same_as_its_name_and_scores_as_scikit_learn_does():
    nested = ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), n_estimators=5)
    parameters = {
        "n_estimators": 5,
        "estimator": {"estimator": "DecisionTreeClassifier", "parameters": {"max_depth": 2}},
    }
    assert sb.classifier("sklearn", estimator=nested) == sb.classifier(
        "sklearn", estimator="AdaBoostClassifier", parameters=parameters
    )
    line = linear_model.LogisticRegression(C=1e9)
    model = sb.classifier("sklearn", estimator=line, features=["x"]).fit(SIGNAL, BACKGROUND)
    x = np.r_[SIGNAL.x, BACKGROUND.x][:, None]
    np.testing.assert_allclose(
        model.score(SIGNAL), line.fit(x, np.repeat([1, 0], 600)).decision_function(x[:600]), atol=2e-3
    )


@pytest.mark.parametrize("name", ["bdt", "dnn", "sklearn"])
def test_a_rare_signal_keeps_its_scale(name):
    signal = gaussian(1, 100, 1)
    model = sb.KFold(sb.classifier(name, features=["x", "y"])).fit(signal, gaussian(0, 4000, 2))
    assert np.median(model.score(signal)) == pytest.approx(0.5, abs=0.5)


def test_settings_that_change_what_an_estimator_stores_or_means(tmp_path):
    parameters = {"p": np.int64(1), "algorithm": "ball_tree"}
    model = sb.classifier("sklearn", estimator="KNeighborsClassifier", parameters=parameters, features="x").fit(
        SIGNAL, BACKGROUND
    )
    model.save(tmp_path / "model.sb")
    assert np.array_equal(sb.load(tmp_path / "model.sb").score(SIGNAL), model.score(SIGNAL))
    assert sb.classifier("sklearn", estimator=linear_model.LogisticRegression).log_ratio
    assert not sb.classifier("sklearn", estimator=linear_model.LogisticRegression(class_weight={0: 1, 1: 3})).log_ratio


def test_a_stored_estimator_may_hold_only_allowed_types():
    import skops.io

    foreign = pipeline.Pipeline([("run", sb.Context())])
    with pytest.raises(sb.InputError, match="which a model file may not"):
        sb.classifier("sklearn").restore({"skops": np.frombuffer(skops.io.dumps(foreign), dtype=np.uint8)})
