import json
from dataclasses import dataclass

import awkward as ak
import numpy as np
import pytest
import torch
from scipy.stats import norm, spearmanr

import sideband as sb
from helpers import gaussian, quick
from sideband.learning.metrics import Roc
from sideband.testing import gaussian_events
from sideband_torch.losses import distance_correlation


def auc(model, signal, background):
    scores = [model.score(each) for each in (signal, background)]
    labels = np.repeat([1, 0], list(map(len, scores)))
    return Roc.of(np.concatenate(scores), labels, np.ones(len(labels))).auc


def three(is_signal, count, seed, width=1.0, weight=1.0):
    """The gaps between the classes are 2, 1 and 0, and the first feature's width is the nuisance."""
    columns = dict(zip(("noise", "b", "c"), np.random.default_rng(seed).normal(size=(3, count)), strict=True))
    columns |= {"event": seed * 10**7 + np.arange(count), "b": columns["b"] + is_signal}
    return sb.Sample(columns, define={"width": str(width), "a": f"{2 * is_signal} + width * noise"}, weight=weight)


WIDTH = {"width": {"up": {"columns": {"width": "4"}}, "down": {"columns": {"width": "0.3"}}}}


def search(classifier, count=6000, **options):
    samples = three(1, count, 1, weight=100 / count), {"background": three(0, count, 2, weight=2000 / count)}
    return sb.search(
        *samples, **{"classifier": classifier, "systematics": WIDTH, "folds": 2, "backend": "pyhf"} | options
    )


@pytest.mark.parametrize("name", ["bdt", "dnn"])
def test_aware_training_has_the_known_worst_and_nominal_auc(name):
    def aucs(aware):
        result = search(sb.classifier(name, features=["a", "b", "c"]), 20_000, aware=aware)
        found = [auc(result.model, three(1, 30_000, 3, each), three(0, 30_000, 4, each)) for each in (1, 0.3, 4)]
        assert result.auc == pytest.approx(found[0], abs=0.01)  # the reported one is the nominal events'
        return found

    naive, aware = aucs(False), aucs(True)
    assert min(aware) >= 0.74 and aware[0] >= 0.86 and naive[0] > aware[0] and min(naive) < 0.72


def test_the_naive_linear_score_has_the_known_worst_auc():
    model = sb.classifier("sklearn", estimator="LogisticRegression", features=["a", "b", "c"]).fit(
        three(1, 30_000, 1), three(0, 30_000, 2)
    )
    assert auc(model, three(1, 50_000, 3, 4), three(0, 50_000, 4, 4)) == pytest.approx(0.669, abs=0.006)


def test_an_events_variants_share_its_fold():
    noise = [sb.Sample(gaussian(0, 1500, seed)) for seed in (1, 2)]
    barely = {"tiny": {"up": {"columns": {"x": "x + 1e-6"}}}}
    memorising = quick(max_depth=12, trees=60, min_gain=0, l1=0, l2=0, min_child_weight=0)
    result = sb.search(noise[0].weighted(0.1), {"b": noise[1]}, classifier=memorising, systematics=barely, aware=True)
    assert result.auc == pytest.approx(0.5, abs=0.035)


def rotated(sign, count, seed, z):
    x, y = np.random.default_rng(seed).normal(0, 0.7, (2, count))
    return {
        "event": seed * 10**7 + np.arange(count),
        "x": x + sign * np.cos(z),
        "y": y + sign * np.sin(z),
        "z": z + 0 * x,
    }


@pytest.mark.parametrize("name", ["bdt", "dnn"])
def test_a_classifier_with_a_nuisance_parameter_has_the_known_auc(name, tmp_path):
    lots = np.random.default_rng(0).random((2, 30_000))
    training = rotated(1, 30_000, 1, lots[0] * np.pi / 2), rotated(-1, 30_000, 2, lots[1] ** 0.7 * np.pi / 2)
    sb.classifier(name, features=["x", "y"], parameter="z").fit(*training).save(tmp_path / "model.sb")
    model = sb.load(tmp_path / "model.sb")
    nominal = sb.classifier("sklearn", estimator="LogisticRegression", features=["x", "y"])
    nominal = nominal.fit(rotated(1, 30_000, 3, np.pi / 4), rotated(-1, 30_000, 4, np.pi / 4))
    test = rotated(1, 30_000, 5, np.pi / 2), rotated(-1, 30_000, 6, np.pi / 2)
    assert auc(nominal, *test) == pytest.approx(0.9234, abs=0.005)
    assert auc(model, *test) == auc(model.at(np.pi / 2), *test) == pytest.approx(0.9783, abs=0.004)
    for z in (0.3, 1.3):  # the parameter's own distribution says nothing
        assert model.at(z).score({"x": [0.0], "y": [0.0]}) == pytest.approx([0], abs=0.45)
    with pytest.raises(sb.InputError, match="z = 2 is outside the trained range"):
        model.score(rotated(1, 9, 7, 2.0))


def test_one_classifier_serves_several_masses(write_tree, tmp_path):
    for seed, mass in enumerate((-2, 0, 2)):
        write_tree(f"s{seed}.root", gaussian(mass, 3000, seed, 0.3))
    write_tree("b.root", gaussian(0, 9000, 5, 2))
    (tmp_path / "job.yaml").write_text("""
folds: 2
samples:
  low: {files: s0.root, mass: -2, weight: 1}
  middle: {files: s1.root, mass: 0, weight: 0.01}
  high: {files: s2.root, mass: 2, weight: 1e-4}
  b: b.root
search: {signal: [low, middle, high], backgrounds: b, classifier: {method: bdt, features: x, parameter: mass}}
""")
    results = sb.run(tmp_path / "job.yaml").signals
    assert [each.model.value for each in results.values()] == [-2, 0, 2]
    assert results["low"].model.members is results["high"].model.members
    assert [each.auc for each in results.values()] == pytest.approx([0.942, 0.905, 0.942], abs=0.012)


def test_a_search_scores_every_variation_at_the_nominal_parameter():
    result = search(quick("a", "b", parameter="width"), aware=True)
    varied = three(0, 6000, 2, 4)
    (channel,) = result.templates.channels.values()
    expected = np.histogram(result.model.at(1).score(varied), [-99, *channel.edges[1:-1], 99])[0] / 3
    assert channel.templates["background"].variations["width"][0][-1] == pytest.approx(expected[-1], rel=0.15)


def test_the_distance_correlation_of_a_bivariate_normal():
    x, y = np.random.default_rng(0).normal(size=(2, 4, 2500, 1))
    found = distance_correlation(
        torch.tensor(x), torch.tensor(0.5 * x + np.sqrt(0.75) * y), torch.ones(4, 2500).double()
    )
    assert found.mean() == pytest.approx(0.20623, abs=0.012)


def tagged(is_signal, count, seed):
    """``x`` gives the mass away, and ``y`` does not."""
    columns = gaussian(0, count, seed)
    mass = np.random.default_rng(seed + 99).normal(2 * is_signal, 1 - 0.6 * is_signal, count)
    return columns | {"mass": mass, "x": mass + 0.5 * columns["x"], "y": columns["y"] + 1.5 * is_signal}


@pytest.mark.parametrize(("name", "options"), [("bdt", {}), ("dnn", {"disco": 50, "layers": [16, 16], "epochs": 10})])
def test_decorrelation_removes_the_sculpting(name, options, tmp_path):
    samples, recipe = (
        (tagged(1, 8000, 1), tagged(0, 20_000, 2)),
        sb.classifier(name, features=["x", "y"], **options | {"disco": 0} if options else {}),
    )
    recipes = {"plain": recipe, "flat": recipe.but(decorrelate="mass", **options)}
    result = sb.classify(*samples, classifiers=recipes, mass="mass", folds=2)
    plain, flat = (each.summary()["sculpting"] for each in result.classifiers.values())
    assert flat["divergence"] < plain["divergence"] / 10 and flat["rejection"] > 9  # y alone gives 15
    result.classifiers["flat"].model.save(tmp_path / "model.sb")
    fresh = tagged(0, 20_000, 3)
    needed = {key: fresh[key] for key in fresh if key != "mass" or name == "bdt"}  # DisCo's model needs no mass
    assert abs(spearmanr(sb.load(tmp_path / "model.sb").score(needed), fresh["mass"]).statistic) < 0.1
    assert "Rejection against sculpting" in [item.title for item in result.sections()[0].items]


def test_the_signal_can_be_made_flat_in_two_variables():
    def events(mean, seed):
        columns, (u, v) = gaussian(mean, 30_000, seed), np.random.default_rng(seed + 9).random((2, 30_000))
        return columns | {"u": u, "v": v, "x": columns["x"] + mean * (3 * u * v + np.sin(4 * u))}

    model = quick(decorrelate=["u", "v"], flat_for="signal").fit(events(1, 1), events(0, 2))
    fresh = events(1, 3)
    passed, total = (np.histogram2d(fresh["u"], fresh["v"], 4, weights=w)[0] for w in (model.score(fresh) > 0, None))
    assert passed / total == pytest.approx(np.full((4, 4), 0.5), abs=0.045)


@dataclass
class Sum:
    def predict(self, inputs, context):
        return inputs.features.sum(axis=1) / 10


class Summing(sb.Classifier):
    name = "summing"

    def train(self, task, context):
        return Sum()

    def restore(self, state):
        return Sum()


def test_the_adversary_finds_the_known_loss():
    names, random = [f"x{n}" for n in range(100)], np.random.default_rng(0)

    def events(mean):
        x = random.normal(size=(100, 3000))
        x += mean - x.mean(axis=0) + norm.ppf((np.arange(3000) + 0.5) / 3000) / 10  # the sums are exact quantiles
        return dict(zip(names, x, strict=True))

    signal, background = events(0.2), events(0)
    model = Summing(features=names).fit(signal, background)
    found = sb.attack(model, signal, background, perturb=dict.fromkeys(names, 0.02), moves="signal", cut=2).sic
    assert (found["nominal"], found["adversary"]) == pytest.approx((3.315, 2.789), abs=0.01)
    assert found["random"] == pytest.approx(3.315, abs=0.03)


@pytest.mark.parametrize(
    "recipe",
    [
        sb.classifier("deepsets", particles=["p.x", "p.y"], particle_layers=[8], layers=[8], epochs=5),
        sb.classifier("bdt", features=["sum(p.x)", "p.x[0]"], trees=30, learning_rate=0.3),
    ],
    ids=["gradients", "search"],
)
def test_the_adversary_on_particles_beats_noise_within_its_bounds(recipe):
    signal, background = gaussian_events(1, 4000, 1), gaussian_events(0, 4000, 2)
    model, options = sb.KFold(recipe, 2).fit(signal, background), {"perturb": {"p_x": "0.2"}, "cut": 1}
    free = sb.attack(model, signal, background, unchanged="sum(p.x)", distance=1, **options)
    bound = sb.attack(model, signal, background, unchanged="sum(p.x)", distance=0.004, **options)
    assert bound.distances["sum(p.x)"]["adversary"] <= 0.004 < free.distances["sum(p.x)"]["adversary"]
    assert free.sic["adversary"] < bound.sic["adversary"] < 0.92 * bound.sic["random"]
    lowered = ak.with_field(signal, signal.p.x - 0.2, ("p", "x"))  # for a rising score, the worst that can happen
    assert free.efficiencies[0, 2] == pytest.approx(np.mean(model.score(lowered) >= 1), abs=0.035)
    assert np.abs(np.diff(free.observables["sum(p.x)"][::2], axis=0)).max() <= 0.6 + 1e-9


def test_the_budget_agrees_with_searches_that_leave_each_thing_out(tmp_path):
    recipe, systematics = quick("a", "b", "c"), WIDTH | {"rate": {"normalisation": 0.3, "samples": "signal"}}
    result = search(recipe, systematics=systematics, budget={"bootstraps": 3, "seeds": 3})
    budget, limit = result.summary()["budget"], result.limit.expected[2]
    assert budget["limit"] == pytest.approx(limit, rel=1e-3)
    assert limit * (1 + budget["without"]["rate"]) == pytest.approx(search(recipe).limit.expected[2], rel=1e-3)
    assert limit * (1 + budget["without_systematics"]) == pytest.approx(
        search(recipe, systematics={}).limit.expected[2], rel=1e-3
    )
    aware = search(recipe, systematics=systematics, aware=True).limit.expected[2]
    assert limit * (1 + budget["with_aware"]) == pytest.approx(aware, rel=1e-3)
    assert budget["without_simulation_error"] < 0 and all(
        0 < budget[f"{each}_spread"] < 0.3 for each in ("bootstrap", "seed", "simulation")
    )
    assert budget["aucs"]["width up"] == pytest.approx(auc(result.model, three(1, 6000, 1, 4), three(0, 6000, 2, 4)))
    assert "ROC under each variation" in sb.save(result, tmp_path).read_text()


def test_the_limit_chooses_a_robust_classifier_where_the_auc_does_not():
    recipes = {"fragile": quick("a"), "robust": quick("b")}
    shift = {
        "shift": {"samples": "background", "up": {"factor": "1 + 9 * (a > 1.5)"}},
        "other": {"samples": "signal", "up": {"columns": {"a": "a - 2"}}},
    }
    by_limit, by_auc = (search(None, classifiers=recipes, systematics=shift, measure=each) for each in ("limit", "auc"))
    assert (by_limit.summary()["best"], by_auc.summary()["best"]) == ("robust", "fragile")
    assert by_limit.limit.expected[2] < by_auc.limit.expected[2]
    assert by_limit.summary()["classifiers"]["robust"]["limit"] == pytest.approx(by_limit.limit.expected[2], rel=0.2)


def test_tuning_by_the_limit_never_sees_the_fold_that_it_serves(monkeypatch):
    from sideband.searching.expecting import Prediction

    seen, expected = [], Prediction.expected

    def spy(self, model, events, context, folds=()):
        templates = expected(self, model, events, context, folds)
        seen.append((folds, templates.totals(templates.channels["signal_region"]).sum(axis=1)))
        return templates

    monkeypatch.setattr(Prediction, "expected", spy)
    result = search(
        quick("a", "b", tune={"trees": [1, 30], "max_depth": [1, 3]}, trials=5, inner_folds=2), systematics={}
    )
    assert all(own["trees"] == 30 or own["max_depth"] == 3 for own in result.model.tuned)
    assert {tuple(folds) for folds, _ in seen} == {(False, True), (True, False)}
    halves = np.array([seen[0][1], seen[-1][1]])  # each is one fold, doubled
    assert halves[:, :2].mean(axis=0) == pytest.approx([100, 2000]) and halves[0, 1] != pytest.approx(2000)


def test_the_demo_gains_from_aware_training(cli, tmp_path):
    assert cli("demo", "aware", "--out", tmp_path).status == 0
    summary = json.loads((tmp_path / "result.json").read_text())
    budget, sic = summary["budget"], summary["adversary"]["sic"]
    assert budget["without_aware"] > 2 * budget["seed_spread"] and sic["adversary"] < sic["random"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aware": True, "systematics": {"lumi": {"normalisation": 0.1}}}, "aware: there is no variation to train on"),
        ({"aware": "widht"}, "Did you mean 'width'"),
        ({"classifier": None, "budget": True}, "'budget' needs a 'classifier'"),
        ({"adversary": {"perturb": {"bb": 0.1}}}, "perturb: .*no branch or definition 'bb'"),
        ({"adversary": {"perturb": {"event": 1}}}, "'event' is discrete"),
        ({"adversary": {"perturb": {"c": 1}}}, "no input of the classifier depends on 'c'"),
        ({"classifier": quick("a", decorrelate="width"), "aware": True}, "which the data do not measure"),
        ({"classifier": quick("a", parameter="width")}, "'width' does not vary"),
        ({"classifier": quick("a", parameter="c")}, "must have one value in the nominal signal"),
        ({"classifier": {"method": "dnn", "features": "a", "disco": 1}}, "'disco' needs the expressions"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(sb.InputError, match=message):
        search(options.pop("classifier", quick("a", "b")), 600, **options)


def test_a_parameterised_score_is_flat_at_each_value_and_beyond_the_training_cut():
    signals = {f"m{m}": sb.Sample(gaussian(m, 3000, m + 5, 0.4), define={"m": str(m)}, weight=0.01) for m in (-1, 1)}
    background, recipe = gaussian(0, 30_000, 1), quick(decorrelate="x + y / 2", parameter="m")
    for train in ({}, {"cut": "x < 1.2"}):
        scan = sb.search(signals, {"b": background}, classifier=recipe, folds=2, train=train, backend="pyhf")
        for result in scan.signals.values():
            quarters = np.split(
                (result.model.score(background) > norm.ppf(0.8))[np.argsort(background["x"] + background["y"] / 2)], 4
            )
            assert np.mean(quarters, axis=1) == pytest.approx([0.2] * 4, abs=0.035)


def test_variants_without_ids_must_match_row_by_row(write_tree):
    columns = {key: gaussian(0, 1000, 1)[key] for key in ("x", "y")}
    same, shuffled = ({key: 1.01 * values[::step] for key, values in columns.items()} for step in (1, -1))
    background = sb.read(write_tree("b.root", columns, same=same, shuffled=shuffled) + ":Events")

    def run(tree):
        systematics = {"it": {"samples": "b", "up": {"tree": tree}}}
        return sb.search(
            gaussian(1, 1000, 2), {"b": background}, classifier=quick(), systematics=systematics, aware=True, folds=2
        )

    assert run("same").auc > 0.7
    with pytest.raises(sb.InputError, match="do not match the nominal ones row by row"):
        run("shuffled")


def test_a_candidate_that_empties_a_region_loses():
    recipes = {"timid": quick("a", trees=1, learning_rate=0.01), "bold": quick("a")}
    assert search(None, 2000, classifiers=recipes, regions={"high": {"cut": "score > 0.5"}}).summary()["best"] == "bold"


def test_a_variation_of_a_background_from_data_may_not_reach_blinded_data():
    data = sb.Sample(gaussian(0, 4000, 1), define={"isolated": "y < 0"}, cut="isolated")
    fakes = sb.from_data(data, define={"isolated": "y >= 0"})
    wider = {"edge": {"samples": "fakes", "up": {"columns": {"isolated": "y >= -0.3"}}}}
    with pytest.raises(sb.InputError, match="would use blinded data"):
        sb.search(
            sb.Sample(gaussian(2, 500, 2), weight=0.1),
            {"fakes": fakes},
            data,
            observable="x",
            blind="x > 1",
            systematics=wider,
        )
