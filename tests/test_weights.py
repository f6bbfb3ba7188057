import gzip
import json

import hist
import numpy as np
import pytest
import uproot

import sideband as sb
from sideband.demo.cms import _correction

NORMALISED = {"generator_weight": "genWeight", "cross_section": 2.0, "luminosity": 3.0}


@pytest.mark.parametrize("size", [1e-6, 225892.0])
def test_the_uncut_yield_is_cross_section_times_luminosity(write, size):
    path = write("a.root", {"genWeight": size * np.array([1, 1, -1, 1, 1]), "x": np.arange(5.0)})
    assert sb.read(path, **NORMALISED).weights.sum() == pytest.approx(6000)
    assert sb.read(path, cut="x >= 2", weight=0.5, **NORMALISED).weights.tolist() == pytest.approx([-1000, 1000, 1000])


@pytest.mark.parametrize("branch", ["genEventSumw", "genEventSumw_"])
def test_the_runs_trees_of_all_files_count_even_with_no_passing_event(write, branch):
    files = [
        write("a.root", {"genWeight": [2.0, 2.0], "x": [1.0, 1.0]}, Runs={branch: [10.0, 20.0]}),
        write("b.root", {"genWeight": [2.0], "x": [0.0]}, Runs={branch: [30.0]}),
        write("c.root", {"genWeight": np.zeros(0), "x": np.zeros(0)}, Runs={branch: [40.0]}),
    ]
    assert sb.read(files, cut="x > 0", **NORMALISED).weights.sum() == pytest.approx(6000 * 4 / 100)
    assert sb.read(files, cut="x > 0", sum_of_weights=8, **NORMALISED).weights.sum() == pytest.approx(3000)


def test_the_runs_tree_normalises_only_the_weight_that_it_summed(write):
    path = write("a.root", {"genWeight": [4.0], "same": [4.0], "other": [1.0]}, Runs={"genEventSumw": [8.0]})
    assert sb.read(path, **NORMALISED | {"generator_weight": "same"}).weights.tolist() == [3000]
    for name in ("other", "unit"):
        with pytest.raises(sb.InputError, match="sums genWeight"):
            sb.read(path, define={"unit": "sign(genWeight)"}, **NORMALISED | {"generator_weight": name})


def test_sums_from_a_named_tree_or_a_histogram(write):
    path = write("a.root", {"genWeight": [2.0]}, sumWeights={"total": [3.0, 5.0]})
    flow = hist.Hist.new.StrCat(["events", "weights"]).Double().fill(["events", "weights"], weight=[99, 8])
    with uproot.update(path) as file:
        file["cutflow"] = flow
    for place in (
        {"tree": "sumWeights", "branch": "total"},
        {"histogram": "cutflow", "bin": 2},
        {"histogram": "cutflow", "bin": "weights"},
    ):
        assert sb.read(path, sum_of_weights=place, **NORMALISED).weights.tolist() == [1500]
    with pytest.raises(sb.InputError, match="no bin '7'"):
        sb.read(path, sum_of_weights={"histogram": "cutflow", "bin": 7}, **NORMALISED)


def test_a_cross_section_needs_its_companions(write):
    path = write("a.root", {"genWeight": [1.0, -1.0]})
    for lacking in ("generator_weight", "luminosity"):
        with pytest.raises(sb.InputError, match=f"needs a '{lacking}'"):
            sb.read(path, **NORMALISED | {lacking: None})
    with pytest.raises(sb.InputError, match="sum to 0"):
        sb.read(path, **NORMALISED)


def test_sums_are_in_double_precision(write):
    assert (
        sb.read(write("a.root", {"w": np.array([2**24, 1, 1], dtype=np.float32)}), weight="w").weights.sum()
        == 2**24 + 2
    )


def test_bad_weights_are_counted_and_their_file_named(write):
    with pytest.raises(sb.InputError, match=r"bad\.root.*'w'.* 2 time"):
        sb.read(write("bad.root", {"w": [1.0, np.nan, np.inf]}), weight="w").weights.sum()


@pytest.fixture
def scale_factors(tmp_path):
    document = _correction(np.array([[0.9, 0.8], [0.7, 0.6]]))
    for table in document["corrections"][0]["data"]["content"]:
        table["value"]["flow"] = "error"
    (tmp_path / "sf.json.gz").write_bytes(gzip.compress(json.dumps(document).encode()))
    return {"sf": f"{tmp_path}/sf.json.gz:tight_id"}


def test_corrections_per_particle_and_with_missing_values(scale_factors):
    events = sb.Sample({"eta": [[0.5, 2.0], [], [0.5]], "pt": [[20.0, 60.0], [], [60.0]]}, corrections=scale_factors)
    assert events["prod(sf(eta, pt, 'nominal'))"].tolist() == pytest.approx([0.54, 1, 0.8])
    assert events["sf(eta[0], pt[0], 'up')"].tolist() == pytest.approx([0.91, np.nan, 0.81], nan_ok=True)
    with pytest.raises(sb.ExpressionError, match=r"tight_id\(abseta: real.*outside its range"):
        events["sf(eta, 10 * pt, 'up')"]
    with pytest.raises(sb.ExpressionError, match="do not fit the correction"):
        events["sf(eta, pt)"]
    with pytest.raises(sb.InputError, match="Did you mean 'tight_id'"):
        sb.Sample({"x": [1]}, corrections={"sf": scale_factors["sf"][:-1]})


def test_a_model_file_holds_the_corrections_of_its_features(scale_factors, tmp_path):
    random = np.random.default_rng(0)
    signal, background = ({"pt": random.uniform(low, 110, 300)} for low in (45, 16))
    recipe = sb.classifier("bdt", features=["sf(1, pt, 'nominal')"], trees=5)
    model = recipe.fit(*(sb.Sample(each, corrections=scale_factors) for each in (signal, background)))
    model.save(tmp_path / "model.sb")
    (tmp_path / "sf.json.gz").unlink()
    low, high = sb.load(tmp_path / "model.sb").score({"pt": [20.0, 100.0]})
    assert low < 0 < high


def test_a_luminosity_mask(write, tmp_path):
    (tmp_path / "golden.json").write_text('{"7": [[5, 6], [1, 2]], "9": [[3, 3]]}')
    runs, blocks = np.repeat([6, 7, 8, 9], 7), np.tile(np.arange(1, 8), 4)
    events = sb.read(write("a.root", {"run": runs, "luminosityBlock": blocks}), lumi_mask=tmp_path / "golden.json")
    assert events["10 * run + luminosityBlock"].tolist() == [71, 72, 75, 76, 93]
