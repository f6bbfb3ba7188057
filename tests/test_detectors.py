import json

import awkward as ak
import numpy as np
import pytest
import uproot
from scipy.stats import kstest, multivariate_normal, norm, spearmanr
from sklearn.ensemble import IsolationForest

import sideband as sb
from helpers import gaussian
from sideband import testing
from sideband.demo.anomalies import correlated
from sideband_anomaly.statistics import li_ma

EIGHT = correlated(np.random.default_rng(0), 10, 0).fields[1:]
TWENTY = [f"x{n}" for n in range(20)]


def events(seed, correlation=0.3, cluster=0, count=6000):
    return correlated(np.random.default_rng(seed), count, correlation, cluster)


def boxes(name="ranbox", **options):
    return sb.detector(name, **{"features": EIGHT, "subspaces": 150} | options)


@pytest.mark.parametrize("name", ["two-sample", "ranbox", "flatbox", "autoencoder", "isolation-forest"])
def test_the_contract(name):
    testing.check_detector(sb.detector(name, features=["x", "y"]))


def test_li_and_mas_significance():
    assert li_ma(np.array([20, 140]), np.array([5, 100]), np.array([1, 1.2])) == pytest.approx(
        [3.1044, 3.9978], abs=1e-4
    )


def test_ranbox_finds_the_authors_signal():
    random = np.random.default_rng(0)
    x = random.random((20, 5000))
    x[:15, :50] = random.normal(random.uniform(0.15, 0.85, (15, 1)), 0.05, (15, 50))
    result = sb.detector("ranbox", features=TWENTY).search(dict(zip(TWENTY, x, strict=True)))
    assert result.global_z > 5 and set(result.boxes[0]["ranges"]) <= set(TWENTY[:15])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"iterative": True},
        {"statistic": "ratio"},
        {"expectation": "volume"},
        {"expectation": "sideband"},
        {"drop_correlated": 1},
    ],
    ids=str,
)
def test_each_form_is_quiet_on_background_and_finds_a_cluster(options):
    assert boxes(**options).search(events(1, 0.1)).global_p > 0.01
    assert boxes(**options).search(events(1, 0.1, 120)).global_z > 5


@pytest.mark.parametrize("correlation", [0.3, 0.7])
def test_correlations_raise_no_alarm(correlation):
    p = [boxes(subspaces=30).search(events(seed, correlation, count=3000)).global_p for seed in range(20)]
    assert sum(each is None or each < 0.05 for each in p) <= 3


@pytest.mark.parametrize("options", [{}, {"components": 6}], ids=str)
def test_a_box_is_a_cut_in_the_users_units(options):
    data, reference = events(1, cluster=150), events(2, count=20_000)
    result = boxes(**options).search(data, reference=reference)
    best, held_out = result.boxes[0], np.isin(sb.Sample(data).ids, result.events.ids)
    assert len(sb.Sample(data[held_out], cut=best["cut"])) == best["observed"] > 2 * best["expected"]


def test_the_copulas_expectation_is_the_multivariate_normals():
    result = boxes(dimensions=3).search(events(1, 0.5))
    box, null = result.counted[0].box, result.null
    low, high = norm.ppf(null.space.ends(box)).T
    exact = multivariate_normal(cov=null.correlations[np.ix_(box.axes, box.axes)], seed=0).cdf(high, lower_limit=low)
    assert result.boxes[0]["expected"] == pytest.approx(exact * len(result.events), rel=0.01)


def test_an_increasing_transform_changes_nothing():
    data = events(1, cluster=80)
    plain, cubed = (boxes(features=[text.format(each) for each in EIGHT]).search(data) for text in ("{}", "{}^3"))
    assert (plain.local_z, plain.boxes[0]["observed"]) == (cubed.local_z, cubed.boxes[0]["observed"])


def test_data_that_do_not_follow_the_null_get_no_significance():
    def bent(seed):
        own = events(seed)
        return ak.with_field(own, own.jet_eta + np.log(own.met / 60) ** 2, "jet_eta")

    result = boxes().search(bent(1))
    assert result.global_p is None and result.boxes[0]["local_z"] is None
    assert "do not follow a Gaussian copula" in str(result) and "'met' and 'jet_eta'" in str(result)
    assert boxes().search(bent(1), reference=bent(2)).global_p > 0.01
    assert boxes().search(bent(1), reference=events(2)).global_p is None


def test_flatbox_cuts_a_gaussian_on_a_flat_background_at_the_known_width():
    random = np.random.default_rng(0)
    data, signal = {"x": random.random(400_000)}, {"x": random.normal(0.5, 0.1, 20_000)}
    low, high = sb.detector("flatbox", features="x").search(data, signal=signal).boxes[0]["ranges"]["x"]
    assert (high - low) / 2 == pytest.approx(0.14, abs=0.015)


def test_flatbox_for_a_signal_that_no_cut_helps():
    result = sb.detector("flatbox", features="y", subspaces=5).search(gaussian(0, 3000, 1), signal=gaussian(0, 1500, 3))
    assert result.boxes[0]["cut"] == "true" and not result.global_z


def test_flatbox_predicts_independent_background_from_its_outer_sideband():
    signal = {name: np.random.default_rng(n).normal(0.2 + 0.2 * n, 0.1, 2000) for n, name in enumerate(TWENTY[:4])}
    recipe, sums = sb.detector("flatbox", features=TWENTY[:4], subspaces=5), np.zeros(2)
    for seed in range(20):
        data = dict(zip(TWENTY, np.random.default_rng(seed).random((4, 20_000)), strict=False))
        (box,) = recipe.search(data, signal=signal).boxes
        sums += box["observed"], box["sideband"]
    assert sums[0] > 1000 and sums[1] == pytest.approx(sums[0], rel=0.07)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: boxes(dimensions=9), "cannot have 9 dimensions in 8 features"),
        (lambda: boxes(components=9), "too few for 9 components"),
        (lambda: boxes(features=["met", "ht > 400"]).search(events(1)), "'ht > 400' is discrete"),
        (lambda: boxes(features=["met", "0 * ht"]).search(events(1)), "is 0 in every event"),
        (lambda: boxes(features=["met", "sqrt(jet_eta)"]).search(events(1)), "is missing in"),
        (lambda: boxes().search(events(1)[:50]), "has 50 events"),
        (lambda: boxes("flatbox").search(events(1)), "needs a signal"),
        (lambda: sb.detector("autoencoder", features="x"), "more features than its bottleneck"),
        (lambda: compare(gaussian(0, 20, 1), gaussian(0, 999, 2)), "the data has 20 effective events"),
    ],
)
def test_mistakes_are_explained(make, message):
    with pytest.raises(sb.InputError, match=message):
        make()


def compare(data, reference, **options):
    return sb.detector("two-sample", **{"features": ["x", "y"]} | options).search(data, reference=reference)


def test_the_two_sample_test_is_calibrated_with_signed_weights_that_depend_on_the_features():
    results = []
    for seed in range(60):
        weight = "exp(0.5 * x) * (1 - 2 * (event % 8 == 0))"
        results.append(
            compare(gaussian(0.5, 1000, 2 * seed), sb.Sample(gaussian(0, 3000, 2 * seed + 1), weight=weight))
        )
    assert sum(each.global_p < 0.05 for each in results) <= 7
    assert kstest([each.classifier_z for each in results], norm.cdf).pvalue > 0.01


def test_equal_marginals_with_another_correlation_are_caught():
    data = gaussian(0, 5000, 1, z=np.random.default_rng(9).normal(size=5000))
    data["y"] = 0.4 * data["x"] + np.sqrt(0.84) * data["y"]
    result = compare(data, gaussian(0, 5000, 2, z=np.random.default_rng(8).normal(size=5000)), features=["x", "y", "z"])
    assert result.global_z > 5 and sorted(result.differing) == ["x", "y"]
    assert min(each["p"] for each in result.features.values()) > 0.01


def test_a_shifted_feature_is_named_and_a_sample_equals_itself():
    assert compare(gaussian(0.15, 4000, 1), gaussian(0, 4000, 2)).differing == ["x"]
    assert compare(gaussian(0, 4000, 1), gaussian(0, 4000, 1)).global_p > 0.5


def test_the_isolation_forest_agrees_with_scikit_learns():
    data = events(1)
    matrix = np.column_stack([data[name] for name in EIGHT])
    theirs = -IsolationForest(n_estimators=500, random_state=0).fit(matrix).score_samples(matrix)
    ours = sb.detector("isolation-forest", features=EIGHT, trees=500).search(data).scores
    assert spearmanr(ours, theirs).statistic > 0.97 and ours.mean() == pytest.approx(theirs.mean(), abs=0.005)


@pytest.mark.parametrize("name", ["autoencoder", "isolation-forest"])
def test_the_most_unusual_events_are_listed_by_id(name, write, tmp_path, cli):
    columns = gaussian(0, 4000, 1, run=np.full(4000, 7), gap=np.where(np.arange(4000) % 11 != 1, 1.0, np.nan))
    columns["event"] += np.uint64(2**63)
    columns["gap"][[11, 3000]] = np.nan
    columns["y"] = columns["x"] + 0.1 * columns["y"]
    columns["x"][[11, 3000]], columns["y"][[11, 3000]] = [30, -30], [5, -5]
    file = write("data.root", columns)
    (tmp_path / "job.yaml").write_text(
        f"cut: y != 0 && event != {columns['event'][0]}\nsamples: {{data: data.root}}\n"
        f"anomalies: {{data: data, detector: {{method: {name}, features: [x, y, x + y, gap], top: 2}}}}"
    )
    assert cli("run", tmp_path / "job.yaml", "--out", tmp_path / "out").status == 0
    summary = json.loads((tmp_path / "out/result.json").read_text())
    assert summary["global_p"] is None and {each["entry"] for each in summary["unusual"]} == {11, 3000}
    assert all(each["id"] == {"run": 7, "event": 2**63 + 10**7 + each["entry"]} for each in summary["unusual"])
    scores = uproot.open(tmp_path / "out/scores.root")["scores"]["score"].array(library="np")
    assert scores == pytest.approx(sb.load(tmp_path / "out/model.sb").score(sb.read(file)))


def test_a_placeholder_value_is_no_discovery():
    x = np.random.default_rng(0).normal(size=(4, 5000))
    x[:2, ::30] = -999
    result = sb.detector("ranbox", features=TWENTY[:4]).search(dict(zip(TWENTY, x, strict=False)))
    assert result.global_p is None and "= -999" in result.warnings[0]


def test_several_rows_of_one_event_are_no_discovery():
    def rows(seed):
        random = np.random.default_rng(seed)
        repeated = np.repeat(np.arange(2000), random.geometric(1 / 3, 2000))
        return {
            "x": random.normal(size=2000)[repeated],
            "y": random.normal(size=2000)[repeated],
            "z": random.normal(size=len(repeated)),
        }

    for seed in range(3):
        assert compare(rows(seed), rows(seed + 9), features=["x", "y", "z"]).global_p > 0.003
        assert (sb.detector("ranbox", features=["x", "y", "z"]).search(rows(seed)).global_z or 0) < 3
