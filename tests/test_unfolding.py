import json

import numpy as np
import pytest
import uproot

import sideband as sb
from sideband import testing
from sideband.demo.jets import jets

EDGES = np.linspace(-3, 3, 13)
KNOWN = {1: (0.160, 0.877), 2: (0.190, 0.834), 3: (0.197, 0.816), 5: (0.200, 0.804)}


def events(mean, width, count, seed, lost=0.0, fake=0.0):
    """The smearing is 0.5. What fails a level has -999 or NaN there."""
    random = np.random.default_rng(seed)
    t, lot = random.normal(mean, width, count), random.random(count)
    m = t + random.normal(0, 0.5, count)
    seen, true = lot >= lost * (1 + np.tanh(t)), lot < 1 - fake
    columns = {"t": np.where(true, t, np.nan), "m": np.where(seen, m, -999), "is_true": true, "is_seen": seen}
    return {"event": seed * 10**7 + np.arange(count), **columns}


def measured(nature):
    return {key: nature[key] for key in ("event", "m", "is_seen")}


def unfold(simulation, data, name="omnifold", unfolder=None, **options):
    recipe = sb.unfolder(name, **{"truth": "t", "reco": "m", "bootstraps": 0} | (unfolder or {}))
    return recipe.unfold(simulation, data, **{"pass_truth": "is_true", "pass_reco": "is_seen"} | options)


def moments(result, iteration=-1):
    t, weights = result.values("t"), result.runs.prior.weights * result.runs.steps[iteration]
    mean = np.average(t, weights=weights)
    return mean, np.sqrt(np.average((t - mean) ** 2, weights=weights))


@pytest.mark.parametrize("name", ["omnifold", "ibu"])
def test_the_contract(name):
    testing.check_unfolder(sb.unfolder(name, truth="x", reco="y", bootstraps=3))


@pytest.mark.parametrize(("name", "options"), [("omnifold", {}), ("ibu", {"bins": np.linspace(-5, 5, 101)})])
def test_the_gaussian_values_iteration_by_iteration(name, options):
    result = unfold(events(0, 1, 200_000, 1), measured(events(0.2, 0.8, 200_000, 2)), name, options | {"iterations": 5})
    for iteration, known in KNOWN.items():
        assert moments(result, iteration - 1) == pytest.approx(known, abs=0.007)


@pytest.mark.parametrize("name", ["omnifold", "ibu"])
def test_the_limit_is_the_same_with_losses_fakes_background_and_signed_weights(name):
    simulation, nature = events(0, 1, 150_000, 1, 0.2, 0.1), events(0.2, 0.8, 100_000, 2, 0.2, 0.1)
    cancelling = [sb.Sample(events(1, 0.5, 10_000, seed, 0.2, 0.1), weight=sign) for seed, sign in ((5, 1), (6, -1))]
    data = [measured(nature), measured(events(-1, 1.2, 20_000, 3))]
    background = sb.Sample(measured(events(-1, 1.2, 80_000, 4)), weight=0.25)
    result = unfold([simulation, *cancelling], data, name, background=background)
    assert moments(result) == pytest.approx((0.2, 0.8), abs=0.015)
    assert result.weights.sum() == pytest.approx(nature["is_true"].sum(), rel=0.01)


@pytest.mark.parametrize(("lost", "fake", "bins"), [(0, 0, EDGES), (0.3, 0.1, EDGES), (0.3, 0, None)])
def test_omnifold_on_bins_is_ibu(lost, fake, bins):
    simulation = sb.Sample(events(0, 1, 20_000, 1, lost, fake), weight="1 + event % 3")
    data, background = (
        events(0.2, 0.8, 20_000, 2, lost),
        sb.Sample(events(0, 0.5, 5000, 3), weight=0.2) if fake else None,
    )
    ibu = unfold(simulation, data, "ibu", {"bins": bins}, background=background)
    omnifold = unfold(
        simulation, data, unfolder={"reweighter": {"method": "bins", "bins": bins}}, background=background
    )
    assert omnifold.runs.steps == pytest.approx(ibu.runs.steps, rel=1e-6)
    assert omnifold.fake_factors == pytest.approx(ibu.fake_factors, rel=1e-6)


def test_ibu_follows_the_formula():
    simulation, data, edges = events(0, 1, 20_000, 1, 0.3), events(0.2, 0.8, 20_000, 2, 0.3), [-9, -1, 0, 0.5, 1, 9]
    t, d = np.histogram(simulation["t"], edges)[0] * 1.0, np.histogram(data["m"], edges)[0]
    response = np.histogram2d(simulation["m"], simulation["t"], [edges, edges])[0] / t
    result = unfold(simulation, data, "ibu", {"bins": edges, "iterations": 3})
    for iteration in (1, 2, 3):
        t = t / response.sum(axis=0) * (response.T @ (d / (response @ t)))
        assert result.histogram("t", edges, iteration=iteration).values() == pytest.approx(t, rel=1e-6)


def test_prior_weights_count_once():
    simulation = sb.Sample(events(0, 1, 60_000, 1), weight="225892 * exp(0.3 * t)")
    result = unfold(simulation, events(0.3, 1, 60_000, 2))
    factors = result.factors * simulation.weights.sum() / 60_000
    assert np.average((factors - 1) ** 2, weights=simulation.weights) < 0.06**2


def test_what_fails_a_selection_is_never_seen():
    simulation, data = events(0, 1, 5000, 1, 0.2, 0.1), events(0.2, 0.8, 5000, 2, 0.2, 0.1)
    other = [
        each | {"m": np.where(each["is_seen"], each["m"], np.inf), "t": np.nan_to_num(each["t"])}
        for each in (simulation, data)
    ]
    assert np.array_equal(unfold(simulation, data).factors, unfold(*other).factors)


def test_bootstraps_give_the_known_errors_of_a_perfect_detector():
    simulation, data = (each | {"m": each["t"]} for each in (events(0, 1, 8000, 1), events(0, 1, 8000, 2)))
    result = unfold(simulation, data, "ibu", {"bins": [-9, 0, 1, 9], "bootstraps": 300})
    parts, counts = result.covariances("t", [-9, 0, 1, 9]), np.histogram(data["t"], [-9, 0, 1, 9])[0]
    assert parts["data"] / np.sqrt(np.outer(counts, counts)) == pytest.approx(np.eye(3), abs=0.2)
    assert np.abs(parts["simulation"]).max() < 1e-3 and set(parts) == {"data", "simulation"}
    finer = result.covariances("t", [0, 0.5, 1])["simulation"]  # only the simulation divides a bin
    assert finer[0, 0] == pytest.approx(counts[1] * 0.56 * 0.44, rel=0.25) and finer[0, 1] == pytest.approx(
        -finer[0, 0], rel=1e-3
    )


def test_omnifold_shows_each_uncertainty_apart():
    simulation, data = events(0, 1, 10_000, 1), events(0.2, 0.8, 10_000, 2)
    systematics = {
        "scale": {"up": {"columns": {"m": "m + 0.1"}}, "down": {"columns": {"m": "m - 0.1"}}},
        "rate": {"normalisation": 0.1},
    }
    result = unfold(simulation, data, unfolder={"bootstraps": 6, "iterations": 3}, systematics=systematics)
    parts, histogram = result.covariances("t", [-9, 0.2, 9]), result.histogram("t", [-9, 0.2, 9])
    errors = {name: np.sqrt(each[0, 0]) for name, each in parts.items()}
    assert list(errors) == ["data", "simulation", "training", "scale", "rate"]
    assert (
        errors["scale"] == pytest.approx(10_000 * 0.1 / 0.8 / np.sqrt(2 * np.pi), rel=0.15) and parts["scale"][0, 1] < 0
    )
    assert errors["rate"] < errors["training"] < errors["data"] and 30 < errors["data"] < 150
    assert histogram.variances() == pytest.approx(np.diag(sum(parts.values())))


def test_without_bootstraps_there_are_no_errors():
    result = unfold(events(0, 1, 2000, 1), events(0.2, 0.8, 2000, 2), "ibu")
    assert np.isnan(result.histogram("abs(t)", 5, (0, 2)).variances()).all()


def test_workers_and_chunks_change_nothing():
    arguments = (
        events(0, 1, 3000, 1, 0.1, 0.1),
        events(0.2, 0.8, 3000, 2),
        "omnifold",
        {"bootstraps": 3, "iterations": 1},
    )
    with sb.Context(chunk_size=701).workers(2) as context:
        assert np.array_equal(unfold(*arguments, context=context).covariance("t"), unfold(*arguments).covariance("t"))


def test_all_the_particles_unfold_an_observable_that_was_not_given():
    simulation, nature = (jets(np.random.default_rng(n), 5000, activity, 0.15) for n, activity in ((1, 5.0), (2, 6.5)))
    network = {"method": "deepsets", "particle_layers": [16], "layers": [16], "epochs": 8}
    recipe = sb.unfolder(
        "omnifold",
        truth_particles=["log(GenPart_pt)"],
        reco_particles=["log(PFCand_pt)"],
        reweighter={"method": "classifier", "classifier": network},
        iterations=2,
    )
    result = recipe.unfold(
        simulation, nature, pass_truth="true", pass_reco="trigger", truth=nature, observables="nGenPart"
    )
    assert result.summary()["closure"]["unfolded"] < result.summary()["closure"]["prior"] / 5


def test_the_job_and_its_friend_tree(write, tmp_path, cli):
    parts, nature = [events(0, 1, 4000, seed, 0.2, 0.1) for seed in (1, 2)], events(0.2, 0.8, 5000, 3, 0.2, 0.1)
    for number, part in enumerate(parts):
        write(f"mc{number}.root", part | {"w": np.full(4000, 3.0)})
    write("data.root", measured(nature))
    (tmp_path / "job.yaml").write_text("""
cut: event % 10 > 0
weight: w
samples: {mc: "mc*.root", data: data.root}
unfold:
  simulation: mc
  data: data
  pass_truth: is_true
  pass_reco: is_seen
  unfolder: {method: omnifold, truth: [t], reco: [m], iterations: 2, bootstraps: 3}
  observables: {t: [-1, 0, 1], t^2: {bins: 4, range: [0, 2]}}
""")
    assert cli("run", tmp_path / "job.yaml", "--out", tmp_path / "out").status == 0
    found = json.loads((tmp_path / "out/result.json").read_text())["observables"]
    factors = uproot.open(tmp_path / "out/weights.root")["weights"]["factor"].array(library="np")
    whole = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    selected = whole["event"] % 10 > 0
    assert np.all(factors[~selected] == 1)
    assert np.histogram(whole["t"][selected], [-1, 0, 1], weights=3 * factors[selected])[0] == pytest.approx(
        found["t"]["values"]
    )
    assert 3 * factors[selected & whole["is_seen"]].sum() == pytest.approx(
        np.sum(nature["is_seen"] & (nature["event"] % 10 > 0))
    )
    assert np.shape(found["t^2"]["covariance"]) == (4, 4) and "ibu" in found["t"] and "ibu" not in found["t^2"]


SIMULATION, DATA = (events(0, 1, 2000, seed, 0.1) | {"u": np.arange(2000.0), "v": np.arange(2000.0)} for seed in (1, 2))


@pytest.mark.parametrize(
    ("unfolder", "options", "message"),
    [
        ({"truth": ["t", "u"]}, {}, "2 in 'truth' and 1 in 'reco' do not pair up"),
        ({"truth": ["t", "u"], "reco": ["v", "m"]}, {}, "'t' goes with 'm', and not with 'v'"),
        ({"reco": "v"}, {}, "'t' and 'v' are unrelated"),
        ({"truth_particles": "p"}, {}, "give both, or neither"),
        ({"truth": (), "reco": ()}, {}, "needs 'truth' and 'reco'"),
        ({"reweighter": "positive"}, {}, "takes a target"),
        ({"reweighter": {"method": "classifier", "features": "m"}}, {}, "sets its reweighter's inputs"),
        ({}, {"pass_truth": "t > 99"}, "no event of the simulation passes pass_truth, 't > 99'"),
        ({}, {"pass_reco": "m > 99"}, "no event of the data passes pass_reco"),
        ({}, {"pass_truth": "!is_seen"}, "passes both"),
        ({}, {"background": sb.Sample(DATA, weight=2)}, "Normalise the background"),
        ({}, {"observables": "sqrt(-1 - u)"}, "is missing in every event"),
        ({}, {"observables": "tt"}, "no branch or definition 'tt'"),
        ({}, {"systematics": {"pdf": {"spread": "w"}}}, "'pdf' is a list of weights"),
        ({}, {"systematics": {"data": {"normalisation": 0.1}}}, "'data' names a statistical"),
    ],
)
def test_mistakes_are_explained(unfolder, options, message):
    with pytest.raises(sb.InputError, match=message):
        unfold(SIMULATION, DATA, unfolder=unfolder, **options)


def test_ibu_keeps_the_yield_in_bins_that_negative_weights_outweigh():
    random = np.random.default_rng(0)
    simulation, data = ({"t": (t := random.normal(size=5000)), "m": random.normal(t, 0.5)} for _ in range(2))
    signed = sb.Sample(simulation, weight=random.choice([1, 1, 1, -1], 5000))
    recipe = sb.unfolder("ibu", truth="t", reco="m", bins=1000, bootstraps=0)
    result = recipe.unfold(signed, data, pass_truth="true", pass_reco="true", observables={"t": [0, 9]})
    assert result.weights.sum() == pytest.approx(5000, rel=1e-3)
    assert result.summary()["observables"]["t"]["left_out"] == pytest.approx(0.5, abs=0.05)


def test_default_bins_follow_a_long_tail():
    simulation, data = (
        {"t": (t := np.random.default_rng(seed).exponential(scale, 20_000)), "m": t}
        for seed, scale in ((1, 30), (2, 40))
    )
    result, edges = unfold(simulation, data, "ibu", pass_truth="true", pass_reco="true"), [0, 30, 80, 130, 180]
    assert result.histogram("t", edges).values() == pytest.approx(np.histogram(data["t"], edges)[0], rel=0.05)


@pytest.mark.parametrize("name", ["omnifold", "ibu"])
def test_data_beyond_the_simulation_are_refused(name):
    with pytest.raises(sb.InputError, match="of the data have 'm' outside"):
        unfold(SIMULATION, DATA | {"m": 1000 * DATA["m"]}, name)
