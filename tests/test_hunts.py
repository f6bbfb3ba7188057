import json

import awkward as ak
import numpy as np
import pytest
from scipy.stats import kstest, norm

import sideband as sb
from helpers import gaussian
from sideband import testing
from sideband.demo.anomalies import dijets
from sideband_anomaly import excess
from sideband_anomaly.statistics import significances

JETS = ["j1_mass", "j2_mass", "j1_tau21", "j2_tau21"]
QCD = dijets(np.random.default_rng(0), 20_000)
RESONANCE = dijets(np.random.default_rng(1), 3000, (2500, 400, 100))


def hunt(name="cwola-hunt", **options):
    return sb.detector(name, **{"mass": "mjj", "range": [2000, 3200], "features": JETS, "bins": 9} | options)


def test_the_original_studys_counts_give_its_significance():
    edges = np.array([2001, 2107, 2219, 2337, 2461, 2592, 2730, 2875, 3028, 3189, 3358, 3536, 3724, 3922, 4131, 4350])
    counts = np.array([148, 119, 103, 93, 97, 93, 106, 114, 71, 32, 31, 23, 15, 12, 8.0])
    found = excess.spectrum(edges, counts, (edges[:-1] >= 2730) & (edges[:-1] < 3189), 13_000)
    assert found.published_z == pytest.approx(6.19, abs=0.005) and 5.5 < found.z < 6.19 and found.is_valid


PLACES, INSIDE = np.linspace(0, 1, 13), (np.arange(13) >= 4) & (np.arange(13) < 7)


def test_the_pass_fraction_is_calibrated_whatever_the_spectrum():
    random, totals = np.random.default_rng(0), np.random.default_rng(1).integers(5000, 50_000, 13)
    kept = random.binomial(totals, 0.01 * np.exp(PLACES - PLACES**2), (400, 13))
    z = [excess.pass_fraction(PLACES, each * 1.0, totals * 1.0, INSIDE).z for each in kept]
    assert kstest(z, norm.cdf).pvalue > 0.01


def test_a_step_in_a_flat_pass_fraction_has_the_textbook_significance():
    totals = np.full(13, 1e5)
    middle = np.abs(np.arange(13) - 6) < 2
    found = excess.pass_fraction(PLACES, 100 + 30.0 * middle, totals, middle)
    n, off = 390, 1000
    assert found.z == pytest.approx(
        np.sqrt(2 * (n * np.log(n / 1390 * 13 / 3) + off * np.log(off / 1390 * 1.3))), rel=2e-3
    )
    assert (found.expected, found.error) == pytest.approx((300, 0.3 * np.sqrt(1000)), rel=2e-3)


def test_a_fit_that_misses_its_sidebands_gives_no_significance():
    events = ak.with_field(
        QCD, np.where(np.floor(np.log(QCD.mjj / 2000) / np.log(1.6) * 9) % 2, QCD.mjj, 0), "every_other"
    )
    result = hunt(test="spectrum", cuts=0.5).search(
        [events, ak.with_field(events[events.every_other > 0], events.event[events.every_other > 0] + 10**6, "event")]
    )
    assert (result.local_z, result.global_p, result.window) == (None, None, None)
    assert "does not describe its sidebands" in str(result)


def test_the_global_p_value_allows_for_the_trials():
    assert significances(3, 30)["global_p"] == pytest.approx(1 - norm.cdf(3) ** 30)
    assert significances(50, 30)["global_z"] == pytest.approx(np.sqrt(2500 - 2 * np.log(30)), abs=1e-3)


def test_conditional_quantiles_are_the_known_ones():
    random = np.random.default_rng(0)
    mass, z = random.random((100_000, 1)), random.normal(size=100_000)
    values = 5 * mass[:, 0] ** 2 + (1 + mass[:, 0]) * z
    found = sb.Quantiles.fit(values, mass)(values, mass)
    assert np.abs(found - z)[np.abs(z) < 2].max() < 0.08


@pytest.mark.parametrize("name", ["cwola-hunt", "cathode"])
def test_the_contract(name):
    testing.check_detector(
        sb.detector(name, mass="y", range=[-2, 2], bins=8, features="x", folds=2, injections=1, repeats=1)
    )


def test_overdensity_keeps_the_contract():
    testing.check_classifier(sb.classifier("overdensity", features=["x", "y"]))


def test_overdensity_finds_a_cluster_among_many_useless_features():
    random, names = np.random.default_rng(0), [f"x{n}" for n in range(12)]
    first, second, cluster = random.normal(size=(3, 12, 20_000))
    cluster[[2, 7, 11]] = cluster[[2, 7, 11]] * 0.15 + [[0.5], [-1], [1]]
    first[:, :150] = cluster[:, :150]
    first, second, cluster = (dict(zip(names, each, strict=True)) for each in (first, second, cluster))
    model = sb.classifier("overdensity", features=names).fit(first, second)
    assert np.mean(model.score(cluster) > np.quantile(model.score(second), 0.99)) > 0.8


@pytest.mark.parametrize(
    "recipe",
    [hunt(), hunt(test="spectrum"), hunt(classifier="bdt"), hunt("cathode", folds=2)],
    ids=["default", "spectrum", "bdt", "cathode"],
)
def test_a_hunt_is_quiet_on_background_and_finds_a_signal(recipe):
    assert recipe.search(QCD).global_p > 0.01
    result = recipe.search([QCD, RESONANCE[:160]])
    assert result.global_z > 5 and result.window[0] < 2500 < result.window[1]
    assert np.isin(result.selected, np.asarray(RESONANCE.event)).mean() > 0.2


def test_discrete_and_missing_features_do_not_give_the_mass_away():
    random, mjj = np.random.default_rng(2), np.asarray(QCD.mjj)
    events = ak.with_field(QCD, random.poisson(mjj / 1000), "n")
    events["gap"] = np.where(random.random(len(mjj)) < mjj / 8000, -999, events.j1_mass)
    scan = hunt(features=["n", "gap"]).search(events).summary()["scan"]
    assert len(scan) > 5 and max(abs(each["local_z"]) for each in scan) < 3.3


def test_workers_chunks_and_order_change_nothing():
    recipe = hunt(features=JETS[:2], folds=2)
    with sb.Context(chunk_size=7001).workers(2) as context:
        assert recipe.search(QCD, context=context).summary() == recipe.search(QCD).summary()


def test_the_job_gives_limits_for_several_signals(write, tmp_path, cli):
    other = dijets(np.random.default_rng(2), 3000, (2500, 250, 150))
    for name, events in {"data": QCD, "a": RESONANCE, "b": other}.items():
        write(f"{name}.root", {key: events[key] for key in events.fields})
    (tmp_path / "job.yaml").write_text(f"""
samples: {{data: data.root, a: {{files: a.root, weight: 0.1}}, b: {{files: b.root, weight: 1e-3}}}}
anomalies:
  data: data
  signal: [a, b]
  detector:
    {{method: cwola-hunt, mass: mjj, range: [2000, 3200], features: {JETS}, injections: [0.01, 0.8, 1.6], repeats: 1}}
""")
    assert cli("run", tmp_path / "job.yaml", "--out", tmp_path / "out").status == 0
    summary = json.loads((tmp_path / "out/result.json").read_text())
    assert summary["global_p"] > 0.01 and len(summary["window"]) == 2
    for own in summary["signals"].values():
        assert own["local_z"][0] < 3 and own["local_z"][2] > 5
        assert (
            own["strengths"][1] <= own["limit"]["expected"] <= own["strengths"][2] < own["inclusive_limit"]["expected"]
        )
        assert own["strengths"][1] * own["events"] == pytest.approx(
            0.8 * np.sqrt(np.sum((QCD.mjj >= own["window"][0]) & (QCD.mjj < own["window"][1])))
        )


def test_a_signal_in_the_data_is_not_excluded():
    signal = sb.Sample(RESONANCE[150:], weight=150 / 2850)
    result = hunt(injections=[0.5, 1, 2], repeats=1).search([QCD, RESONANCE[:150]], signal=signal)
    assert 1 < result.summary()["signals"]["signal"]["limit"]["observed"] < 2


def sample(**options):
    return sb.Sample(ak.with_field(QCD, np.log(QCD.mjj), "hidden"), define={"ratio": "j1_mass / mjj"}, **options)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"features": ["j1_mass", "mjj"]}, sample(), "'mjj' is made from the mass"),
        ({"features": ["ratio"]}, sample(), "'ratio' is made from the mass"),
        ({"features": ["sin(9 * hidden)"]}, sample(), "is made from the mass"),
        ({"features": ["j1_mass", "7"]}, sample(), "'7' is 7 in every event"),
        ({"features": ()}, sample(), "has no 'features'"),
        ({"range": [1000, 3000]}, sample(), "reaches outside the data, in which 'mjj' runs from 2000"),
        ({"range": [20, 30]}, sample(), "reaches outside the data"),
        ({"range": [3, 2]}, sample(), r"must be \[low, high\]"),
        ({"range": [4500, 6000]}, sample(), "no window has the 100 events"),
        ({"window": 7}, sample(), "leave no room"),
        ({}, sample(weight="j1_tau21"), "must not be weighted"),
    ],
)
def test_mistakes_are_explained(options, data, message):
    with pytest.raises(sb.InputError, match=message):
        hunt(**options).search(data)


def test_the_samples_must_suit_the_detector():
    with pytest.raises(sb.InputError, match="takes no reference"):
        hunt().search(QCD, reference=QCD)
    with pytest.raises(sb.InputError, match="needs a reference"):
        sb.detector("two-sample", features="x").search(gaussian(0, 500, 1))
    with pytest.raises(sb.InputError, match="too few to inject"):
        hunt().search(QCD, signal=RESONANCE[:50])


@pytest.mark.parametrize("with_ids", [True, False])
def test_several_rows_of_one_event_count_once(with_ids):
    events = QCD if with_ids else ak.without_field(QCD, "event")
    scan = hunt().search(events[np.repeat(np.arange(len(QCD)), 4)]).summary()["scan"]
    assert len(scan) > 8 and np.std([each["local_z"] for each in scan]) < 1.5


def test_features_whose_joint_shape_follows_the_mass_raise_no_alarm(data):
    qcd = sb.read(data / "simulated/dijet_qcd.root").parts(20_000)
    recipe = sb.detector("cwola-hunt", mass="mjj", range=[2900, 4600], features=["j1_pt", "j2_pt"])
    assert max(recipe.search(each).global_z or 0 for each in qcd[1:5]) < 2.5
