import json
import pickle

import awkward as ak
import numpy as np
import pytest
import uproot
from scipy.stats import norm

import sideband as sb
from helpers import gaussian, modifiers_of, quick
from sideband import testing

SOURCE, TARGET = gaussian(0, 40_000, 1), gaussian(0.5, 40_000, 2)
POINTS = {"event": np.arange(9) + 10**12, "x": np.linspace(-1.5, 1.5, 9), "y": np.zeros(9)}


def by(name="classifier", **options):
    return sb.reweighter(name, **{"features": ["x"]} | options)


@pytest.mark.parametrize(
    "recipe",
    [
        by(),
        by("bins"),
        by("positive"),
        by(classifier="dnn"),
        by(classifier="sklearn"),
        by(particles=["p.x"], features=(), folds=2),
    ],
    ids=["bdt", "bins", "positive", "dnn", "sklearn", "deepsets"],
)
def test_the_contract(recipe):
    testing.check_reweighter(recipe)


@pytest.mark.parametrize("name", ["classifier", "bins"])
def test_a_shifted_gaussian_has_the_known_ratio_and_effective_fraction(name):
    result = sb.reweight(SOURCE, TARGET, reweighter=by(name))
    assert np.log(result.model.factors(POINTS)) == pytest.approx(0.5 * POINTS["x"] - 0.125, abs=0.15)
    assert result.effective_fraction == pytest.approx(np.exp(-0.25), abs=0.025)
    assert result.auc_before == pytest.approx(norm.cdf(0.5 / np.sqrt(2)), abs=0.01)
    assert result.auc_after == pytest.approx(0.5, abs=0.008)
    assert result.uncovered_fraction < 0.005 and not result.warnings
    assert result.model.factors(SOURCE).sum() == pytest.approx(40_000)


def test_closure_shows_what_a_reweighting_misses():
    target = TARGET | {"y": TARGET["y"] + 0.3}
    summary = sb.reweight(SOURCE, target, reweighter=by("bins", bins=2), observables="y").summary()
    assert summary["auc_after"] > 0.53 and "still tells them apart" in summary["warnings"][0]
    assert summary["closure"]["y"]["after"] == pytest.approx(summary["closure"]["y"]["before"], rel=0.15)
    assert 3 < summary["closure"]["x"]["after"] < summary["closure"]["x"]["before"] / 2


def test_closure_is_on_held_out_events_even_if_the_method_overfits():
    small = [gaussian(0, 3000, seed) for seed in (3, 4)]
    result = sb.reweight(*small, reweighter=by("bins", bins=1000))
    assert result.auc_after > 0.515  # on its training events, it would match the target


def test_bins_equal_the_ratio_of_numpys_histograms():
    edges = {"x": [-9, -1, 0, 1, 9], "y": [-9, 0, 9]}
    weights = np.random.default_rng(0).uniform(0.5, 2, 40_000)
    model = by("bins", features=["x", "y"], bins=edges, normalise_to="target").fit(
        sb.Sample(SOURCE, weight=weights), TARGET
    )
    filled = np.histogram2d(SOURCE["x"], SOURCE["y"], list(edges.values()), weights=weights * model.factors(SOURCE))[0]
    assert filled == pytest.approx(np.histogram2d(TARGET["x"], TARGET["y"], list(edges.values()))[0])


@pytest.mark.parametrize("name", ["classifier", "bins"])
def test_an_uncovered_target_is_reported_first(name):
    random = np.random.default_rng(0)
    source, target = {"x": random.uniform(0, 1, 20_000)}, {"x": random.uniform(0.5, 2, 20_000)}
    result = sb.reweight(source, target, reweighter=by(name))
    assert next(iter(result.summary().items())) == ("uncovered_fraction", pytest.approx(2 / 3, abs=0.02))
    assert "does not cover" in str(result).splitlines()[1]
    factors = result.model.factors(source)
    assert np.isfinite(factors).all() and factors[source["x"] < 0.48].max() < 0.1
    assert np.quantile(factors[source["x"] > 0.52], [0.05, 0.95]) == pytest.approx([2, 2], abs=0.5)


def test_a_hole_inside_the_features_ranges_counts_as_uncovered():
    hole = "x > 0 && y > 0"
    result = sb.reweight(
        sb.Sample(SOURCE, cut=f"!({hole})"), gaussian(0, 20_000, 3), reweighter=by(features=["x", "y"])
    )
    assert result.uncovered_fraction == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(("name", "options"), [("classifier", {}), ("bins", {"bins": 30})])
def test_prior_weights_count_once(name, options):
    source = sb.Sample(SOURCE, weight="1e-6 * exp(0.5 * x)")
    factors = by(name, **options).fit(source, TARGET).factors(source)
    assert np.average((factors - 1) ** 2, weights=source.weights) < 0.06**2


def test_negative_weights_keep_their_sign():
    source = [sb.Sample(SOURCE), *(sb.Sample(gaussian(1, 10_000, n), weight=sign) for n, sign in ((5, 1), (6, -1)))]
    factors = by().fit(source, TARGET).factors(POINTS)
    assert np.log(factors) == pytest.approx(0.5 * POINTS["x"] - 0.125, abs=0.2)


def test_a_capped_training_still_keeps_the_yield():
    model = by(classifier=sb.classifier("bdt", max_events=5000)).fit(SOURCE, TARGET)
    assert model.factors(SOURCE).sum() == pytest.approx(40_000)


SIGNED = {key: np.r_[gaussian(0, 90_000, 7)[key], gaussian(0, 30_000, 8, 0.5)[key]] for key in ("event", "x")}
SIGNED["w"] = np.repeat([1.0, -1.0], [90_000, 30_000])


def test_positive_resampling_has_the_known_answers():
    sample = sb.Sample(SIGNED, weight="w")
    smooth = SIGNED["w"] * by("positive", resample=False).fit(sample).factors(sample)
    assert smooth[np.abs(SIGNED["x"]) < 0.1].mean() == pytest.approx(0.2, abs=0.02)
    assert sb.reweight(sample, reweighter=by("positive")).summary()["kept_fraction"] == pytest.approx(0.3258, abs=0.01)


@pytest.mark.parametrize("weight", ["w", "w * 225892 * (1 + event % 3)"])
def test_positive_resampling_keeps_yields_and_variances(weight, tmp_path):
    sample = sb.Sample(SIGNED, weight=weight)
    by("positive").fit(sample).save(tmp_path / "model.sb")
    before = sample.weights
    after = before * sb.load(tmp_path / "model.sb").factors(SIGNED)  # the model knows the weight's expression
    assert after.min() == 0 and after.sum() == pytest.approx(before.sum())
    (old, variance), (new, kept) = (
        [np.histogram(SIGNED["x"], [-5, -1.5, -0.5, 0, 0.5, 1.5, 5], weights=each**n)[0] for n in (1, 2)]
        for each in (before, after)
    )
    assert np.abs((new - old) / np.sqrt(variance)).max() < 3
    assert kept == pytest.approx(variance, rel=0.1)


def test_positive_resampling_leaves_positive_weights_alone():
    sample = sb.Sample(SOURCE, weight="exp(y)")
    assert by("positive").fit(sample).factors(sample) == pytest.approx(np.ones(40_000))


@pytest.fixture(scope="module")
def tunable():
    target = gaussian(0, 90_000, 9, theta=np.random.default_rng(1).uniform(-1, 1, 90_000))
    return by(parameter="theta").fit(gaussian(0, 90_000, 10), target | {"x": target["x"] + target["theta"]})


@pytest.mark.parametrize("theta", [-0.6, 0.0, 0.45])
def test_a_parameterised_reweighter_and_its_fit(tunable, theta, tmp_path):
    tunable.save(tmp_path / "model.sb")
    model = sb.load(tmp_path / "model.sb")
    factors = model.at(theta).factors(SOURCE)
    assert factors.mean() == pytest.approx(1, abs=0.02)
    assert np.average(SOURCE["x"], weights=factors) == pytest.approx(theta, abs=0.05)
    data = gaussian(theta, 2500, 11)
    fit = model.fit_parameter(data, context=sb.Context(chunk_size=999))
    assert fit.value == pytest.approx(data["x"].mean(), abs=0.02)
    assert np.diff(fit.interval) / 2 == pytest.approx(0.02, rel=0.2)


def test_a_parameter_outside_its_range_is_refused(tunable):
    with pytest.raises(sb.InputError, match="theta = 1.5 is outside the trained range"):
        tunable.at(1.5)
    with pytest.raises(sb.InputError, match="need a 'theta' outside the trained range"):
        tunable.fit_parameter(gaussian(2, 2000, 3))
    with pytest.raises(sb.InputError, match="lack the parameter 'theta'"):
        tunable.factors(SOURCE)


@pytest.mark.parametrize("name", ["classifier", "bins"])
def test_a_saved_reweighter_gives_the_same_factors_everywhere(name, write, tmp_path, cli):
    files = [write(f"{n}.root", gaussian(mean, 4000, n)) for n, mean in ((1, 0), (2, 0.5), (3, 0))]
    source, target, new = (sb.read(file, define={"z": "2 * x"}) for file in files)
    model = by(name, features="z").fit(source, target)
    model.save(tmp_path / "model.sb")
    loaded, factors = sb.load(tmp_path / "model.sb"), model.factors(new)
    assert np.array_equal(loaded.factors(sb.read(files[2]), context=sb.Context(chunk_size=571)), factors)
    assert np.array_equal(
        pickle.loads(pickle.dumps(loaded)).factors(ak.Array(gaussian(0, 4000, 3))[[7, 2]]), factors[[7, 2]]
    )
    assert cli("score", tmp_path / "model.sb", files[2], "--out", tmp_path / "out.root").status == 0
    assert np.array_equal(uproot.open(tmp_path / "out.root")["weights"]["factor"].array(library="np"), factors)
    assert f"reweighter {name}" in cli("inspect", tmp_path / "model.sb").out


def test_events_without_ids_are_refused_unless_unseen():
    model = by().fit({"x": SOURCE["x"]}, {"x": TARGET["x"]})
    with pytest.raises(sb.InputError, match="cannot tell whether it trained"):
        model.factors({"x": POINTS["x"]})
    assert len(model.factors({"x": POINTS["x"]}, unseen=True)) == 9


def test_the_job_writes_a_friend_with_a_row_for_each_entry(write, tmp_path, cli):
    parts = [gaussian(0, 3000, seed, w=np.full(3000, 2.0)) for seed in (1, 2)]
    for name, columns in {"a1": parts[0], "a2": parts[1], "data": gaussian(0.5, 5000, 3)}.items():
        write(f"{name}.root", columns)
    (tmp_path / "job.yaml").write_text(
        "cut: y > -1\nweight: w\nfolds: 4\nsamples: {mc: 'a*.root', data: data.root}\n"
        "reweight: {source: mc, target: data, reweighter: {method: classifier, classifier: {method: bdt, features: x}}}"
    )
    assert cli("run", tmp_path / "job.yaml", "--out", tmp_path / "out").status == 0
    summary = json.loads((tmp_path / "out/result.json").read_text())
    assert summary["auc_before"] > 0.6 > 0.53 > summary["auc_after"]
    befriended = sb.read(tmp_path / "a*.root", friends=str(tmp_path / "out/weights.root"))
    factors, passes, model = (
        befriended.numbers("factor"),
        befriended.numbers("y") > -1,
        sb.load(tmp_path / "out/model.sb"),
    )
    assert np.all(factors[~passes] == 1) and np.array_equal(factors[passes], model.factors(befriended)[passes])
    assert 2 * factors[passes].sum() == pytest.approx(summary["yields"]["source"]) and model.reweighter.folds == 4


def test_a_job_fits_a_parameter_from_a_grid_of_samples(write_tree, tmp_path):
    for seed, (name, width) in enumerate({"a": 0.8, "b": 1.0, "c": 1.2, "nominal": 1.0, "data": 1.1}.items()):
        write_tree(f"{name}.root", gaussian(0, 10_000, seed, width))
    (tmp_path / "job.yaml").write_text("""
samples:
  a: {files: a.root, define: {width: 0.8}}
  b: {files: b.root, define: {width: 1.0}}
  c: {files: c.root, define: {width: 1.2}}
  nominal: nominal.root
  data: data.root
reweight:
  {source: nominal, target: [a, b, c], data: data, reweighter: {method: classifier, features: x, parameter: width}}
""")
    fit = sb.run(tmp_path / "job.yaml", tmp_path / "out").summary()["parameter"]
    assert fit["value"] == pytest.approx(1.1, abs=0.03) and 0.007 < np.diff(fit["interval"]) / 2 < 0.015
    assert sb.load(tmp_path / "out/model.sb").value == fit["value"] and (tmp_path / "out/weights.root").exists()


def test_a_search_applies_a_reweighter_as_a_correction_and_as_a_systematic(write, tmp_path):
    for name, columns in {"signal": gaussian(2, 2000, 3), "background": SOURCE}.items():
        write(f"{name}.root", columns)
    model = by(features="z").fit(*(sb.Sample(each, define={"z": "x"}) for each in (SOURCE, TARGET)))
    model.save(tmp_path / "shower.sb")
    job = """
cut: y > 0
define: {{z: -x}} # the model keeps its own
models: {{shower: shower.sb}}
samples: {{signal: {{files: signal.root, weight: 0.01}}, background: {{files: background.root, weight: {weight}}}}}
search:
  signal: signal
  backgrounds: background
  observable: x
  bins: [-9, 0, 1, 9]
  systematics: {{it: {{samples: background, smooth: false, up: {up}}}}}
"""

    def filled(shift, reweighted):
        x = SOURCE["x"] + shift
        factors = model.factors(SOURCE | {"x": x}) if reweighted else 1
        return np.histogram(x, [-9, 0, 1, 9], weights=factors * (SOURCE["y"] > 0) * 1.0)[0]

    for weight, up, nominal, varied in (
        (1, "{factor: shower}", filled(0, False), filled(0, True)),
        ("shower", "{columns: {x: x + 0.2}}", filled(0, True), filled(0.2, True)),
    ):
        (tmp_path / "job.yaml").write_text(job.format(weight=weight, up=up))
        result = sb.run(tmp_path / "job.yaml")
        assert result.summary()["regions"]["signal_region"]["bins"]["background"] == pytest.approx(nominal)
        modifiers = modifiers_of(result, "background")
        scale = modifiers.get(("it", "normsys"), {"hi": 1})["hi"]
        assert scale * np.array(modifiers["it", "histosys"]["hi_data"]) == pytest.approx(varied, rel=2e-3)


def test_models_are_columns_in_python():
    reweighting, tagger = by().fit(SOURCE, TARGET), sb.KFold(quick(), 2).fit(TARGET, SOURCE)
    sample = sb.Sample(SOURCE, models={"tagger": tagger}, cut="tagger > 0").weighted(reweighting)
    assert np.array_equal(sample.weights, reweighting.factors(SOURCE)[tagger.score(SOURCE) > 0])
    signed = sb.Sample(SIGNED, weight="w")
    assert signed.weighted(by("positive").fit(signed)).weights.min() == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: by().fit(SOURCE), "needs a target"),
        (lambda: by("positive").fit(SOURCE, TARGET), "takes no target"),
        (lambda: by(features=()).fit(SOURCE, TARGET), "has no 'features'"),
        (lambda: by().fit(sb.Sample(SOURCE, cut="x > 99"), TARGET), "the source has no events"),
        (lambda: by().fit(SOURCE, sb.Sample(TARGET, weight=-1)), "the target has 40,000 events whose weights sum"),
        (lambda: by(classifier={"method": "sklearn", "estimator": "LinearSVC"}), "only ranks"),
        (lambda: by(classifier="bdt", particles="p.x"), "takes no particles"),
        (lambda: by(parameter="theta").fit(SOURCE, TARGET), "'theta' does not vary"),
        (lambda: by("bins", bins=[3, 2]), "edges must rise"),
        (lambda: by("bins", bins={"X": 3}).fit(SOURCE, TARGET), "no entry for 'x'"),
        (lambda: by("bins", bins=[-9, 9, 19]).fit(SOURCE, gaussian(14, 100, 3, 0.1)), "no events where the target"),
        (lambda: sb.reweight(SOURCE, TARGET, data=TARGET, reweighter=by()), "make it the 'target'"),
    ],
)
def test_mistakes_are_explained(make, message):
    with pytest.raises(sb.InputError, match=message):
        make()


def test_trees_interpolate_between_the_values_of_a_grid():
    target = [sb.Sample(gaussian(a, 20_000, n), define={"a": str(a)}) for n, a in enumerate((-0.5, 0, 0.5), 3)]
    model = by(parameter="a").fit(SOURCE, target)
    for a in (-0.4, -0.01, 0.25):
        assert np.average(SOURCE["x"], weights=model.at(a).factors(SOURCE)) == pytest.approx(a, abs=0.04)


def test_default_bins_keep_rare_values_apart():
    source, target = ({"x": (np.arange(10_000) % every == 0) * 1} for every in (50, 10))
    assert by("bins").fit(source, target).factors({"x": [0, 1]}) == pytest.approx([0.9 / 0.98, 5])


def test_positive_resampling_places_a_few_negative_events():
    parts = [
        sb.Sample(gaussian(0, 3000, 1), weight=1),
        *(sb.Sample(gaussian(2, 60, n, 0.3), weight=w) for n, w in ((2, 1), (3, -1))),
    ]
    model = by("positive", resample=False).fit(parts)
    tail = sum(np.sum((each.weights * model.factors(each))[each.numbers("x") > 1.5]) for each in parts)
    assert tail == pytest.approx(np.sum(gaussian(0, 3000, 1)["x"] > 1.5), abs=40)
