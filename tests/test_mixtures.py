"""Training without labels."""

import json

import numpy as np
import pytest
from scipy import stats

import sideband as sb
from helpers import gaussian, quick
from sideband.learning.inputs import Inputs
from sideband.learning.metrics import Roc
from sideband.learning.mixtures import consistency, unmixed
from sideband.learning.task import Labelled


def mixture(fraction, count, seed, shift=0.0):
    events = gaussian(0, count, seed)
    events["x"] += np.random.default_rng([seed, 1]).random(count) < fraction
    events["y"] += shift
    return events


def true_auc(model):
    scores = [model.score(gaussian(mean, 5000, 90 + mean)) for mean in (1, 0)]
    return Roc.of(np.concatenate(scores), np.repeat([1, 0], 5000), np.ones(10_000)).auc


def test_the_known_aucs_from_two_mixtures():
    result = sb.classify(
        mixtures=[(mixture(0.2, 40_000, 1), 0.2), (mixture(0.8, 25_000, 2), 0.8)], classifier=quick("x", trees=30)
    )
    assert result.auc_mixed == pytest.approx(0.65615, abs=0.6 * 2.5 * result.auc_error)
    assert result.auc == pytest.approx(0.5 + (result.auc_mixed - 0.5) / 0.6)
    assert true_auc(result.model) == pytest.approx(0.76025, abs=0.012)
    x = np.linspace(-0.5, 1.5, 20)
    assert np.abs(np.log(result.signal_ratio(result.model.score({"x": x}, unseen=True))) - (x - 0.5)).mean() < 0.1


def test_without_fractions_the_first_mixture_is_the_richer():
    result = sb.classify(
        mixtures={"a": (mixture(0.9, 3000, 1), None), "b": (mixture(0.3, 3000, 2), None)}, classifier=quick()
    )
    assert result.auc == result.auc_mixed < 0.7 < true_auc(result.model)


def test_fractions_that_imply_an_auc_above_one_are_refused():
    with pytest.raises(sb.InputError, match="differ more than their signal fractions allow"):
        sb.classify(mixtures=[(mixture(0.9, 2000, 1), 0.6), (mixture(0.1, 2000, 2), 0.4)], classifier=quick())


def labelled(fractions, count, seed, weights=1.0, shifts=(0, 0, 0, 0)):
    parts = [
        mixture(f, count, 10 * seed + n, shift) for n, (f, shift) in enumerate(zip(fractions, shifts, strict=False))
    ]
    x, y = (np.concatenate([part[name] for part in parts]) for name in "xy")
    each = np.repeat(fractions, count)
    return Labelled(
        Inputs(np.column_stack([x, y])), 1 * (each > 0.5), weights * np.ones(len(x)), np.arange(len(x)), None, each
    )


def test_efficiencies_follow_the_formula_and_the_error_is_the_spread():
    events = labelled((0.7, 0.1), 1000, 0)
    x, (rows, labels, weights) = events.inputs.features[:, 0], unmixed(events)
    first, second = np.mean(x[:1000] > 1), np.mean(x[1000:] > 1)
    expected = (0.7 * second - 0.1 * first) / 0.6, (0.9 * first - 0.3 * second) / 0.6
    assert np.bincount(labels, weights * (x[rows] > 1)) == pytest.approx(expected)
    found = []
    for seed in range(200):
        events = labelled((0.7, 0.4, 0.1), 500, seed)
        rows, labels, weights = unmixed(events)
        roc = Roc.of(events.inputs.features[rows, 0], labels, weights)
        found.append((roc.auc, np.linalg.norm(roc.influence(labels, weights, events.ids[rows]))))
    aucs, errors = np.transpose(found)
    assert aucs.mean() == pytest.approx(0.76025, abs=0.006) and errors.mean() == pytest.approx(aucs.std(), rel=0.15)


def test_the_consistency_p_is_uniform_for_weighted_mixtures_and_small_for_a_third_source():
    weights = np.random.default_rng(0).normal(1, 0.7, 8000)
    null = (labelled((0.9, 0.6, 0.4, 0.1), 2000, seed, weights) for seed in range(300))
    assert stats.kstest([consistency(each, [each.inputs.features[:, 0]]) for each in null], "uniform").pvalue > 0.01
    other = labelled((0.9, 0.5, 0.1), 2000, 0, shifts=(0, 0.25, 0))
    assert consistency(other, other.inputs.features.T) < 1e-4


@pytest.mark.parametrize("fractions", [(0.8, 0.2), (0.9, 0.7, 0.5, 0.3, 0.1)])
@pytest.mark.parametrize("loss", ["cross-entropy", "llp"])
def test_a_network_learns_from_any_number_of_mixtures(fractions, loss):
    mixtures = [(mixture(fraction, 10_000 // len(fractions), n), fraction) for n, fraction in enumerate(fractions)]
    recipe = sb.classifier("dnn", features=["x", "y"], loss=loss)
    assert true_auc(recipe.fit_mixtures(mixtures)) > 0.74
    assert recipe.log_ratio == (loss != "llp")


def test_llp_on_particles_and_with_negative_weights():
    mixtures = [
        (sb.Sample(events | {"p": events["x"][:, None]}, weight="event % 5 == 0 ? -1 : 1"), fraction)
        for events, fraction in ((mixture(0.9, 3000, 1), 0.9), (mixture(0.1, 3000, 2), 0.1))
    ]
    recipe = sb.classifier("deepsets", particles=["p"], loss="llp", particle_layers=[8], layers=[8])
    assert sb.classify(mixtures=mixtures, classifier=recipe, folds=2).auc > 0.72


@pytest.mark.parametrize(
    ("fractions", "loss", "message"),
    [
        ((0.5, 0.5), "cross-entropy", "the same signal fraction"),
        ((80, 0.2), "cross-entropy", "must be from 0 to 1, not 80"),
        ((0.8, None), "cross-entropy", "fraction of every mixture"),
        ((0.8,), "cross-entropy", "at least two mixtures"),
        ((None, None), "llp", "each with its signal fraction"),
    ],
)
def test_mistakes_are_explained(fractions, loss, message):
    with pytest.raises(sb.InputError, match=message):
        sb.classify(
            mixtures=[(mixture(0.5, 100, 1), f) for f in fractions],
            classifier=sb.classifier("dnn", features="x", loss=loss),
        )


@pytest.mark.parametrize(
    "recipe", [quick(), sb.classifier("dnn", features=["x", "y"], loss="llp", layers=[8])], ids=["bdt", "llp"]
)
def test_performance_rises_with_purity_and_size(recipe):
    purity = {"values": [0.52, 1.0], "sizes": [200, 6000]}
    study = sb.classify(
        gaussian(1, 3000, 1), gaussian(0, 3000, 2), classifier=recipe, purity=purity, folds=2
    ).summary()["purity"]
    small, large = study["auc"].values()
    assert large[1] == pytest.approx(0.76025, abs=0.02) and small[0] < large[1] - 0.02 and large[0] < large[1]


def test_a_job_on_three_mixtures(write_tree, tmp_path, cli):
    for seed, (name, fraction) in enumerate({"a": 0.9, "b": 0.5, "c": 0.1}.items()):
        write_tree(f"{name}.root", mixture(fraction, 3000, seed))
    job = "samples: {a: a.root, b: b.root, c: c.root}\nclassify:\n  mixtures: {a: 0.9, b: B, c: 0.1}\n"
    job += "  classifier: {method: bdt, features: [x, y], trees: 50}"
    for stated, consistent in (("0.5", True), ("0.85", False)):
        (tmp_path / "job.yaml").write_text(job.replace("B", stated))
        assert cli("run", tmp_path / "job.yaml", "--out", tmp_path).status == 0
        result = json.loads((tmp_path / "result.json").read_text())
        assert (
            (result["consistency_p"] > 0.01)
            == consistent
            == ("which these do not" not in (tmp_path / "report.html").read_text())
        )
        assert result["yields"] == {"a": 3000, "b": 3000, "c": 3000}
