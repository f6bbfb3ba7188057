import awkward as ak
import numpy as np
import pytest

import sideband as sb
from helpers import gaussian, modifiers_of, quick
from sideband.events.rootfile import TreeSource

S, B = gaussian(1.5, 1000, 1), gaussian(0, 3000, 2)
for _events in (S, B):
    _events |= {
        "w": 1 + 0 * _events["x"],
        "w_a_up": 1 + 0.1 * _events["x"],
        "w_a_down": 1 - 0.1 * _events["x"],
        "w_b_up": 1.2 + 0 * _events["x"],
    }
EDGES = [-9, 0, 1, 9]


def search(systematics, background=None, signal=None, **options):
    signal = sb.Sample(S, weight="w") if signal is None else signal
    backgrounds = {"top": sb.Sample(B, weight="w") if background is None else background}
    return sb.search(signal, backgrounds, systematics=systematics, **{"observable": "x", "bins": EDGES} | options)


def sides(result, name, process="top"):
    return np.array(result.templates.channels["signal_region"].templates[process].variations[name])


def counts(x, weights=None):
    return np.histogram(x, EDGES, weights=weights)[0]


def test_normalisations():
    result = search({"lumi": {"normalisation": 0.02}, "rate": {"normalisation": {"t*": [0.5, 2]}}})
    assert modifiers_of(result, "signal")["lumi", "normsys"] == pytest.approx({"hi": 1.02, "lo": 0.98})
    assert modifiers_of(result, "top")["rate", "normsys"] == pytest.approx({"hi": 2, "lo": 0.5})
    assert ("rate", "normsys") not in modifiers_of(result, "signal")


def test_a_shift_recomputes_definitions_cuts_and_scores():
    background = sb.Sample(B, define={"z": "2 * x"}, cut="z > -1")
    shift = {"smooth": False, "samples": "top", "up": {"columns": {"x": "x + 0.2", "y": "x"}}}
    result = search({"shift": shift}, background, classifier=quick(), observable=None, bins=EDGES)
    scores = result.model.score(B | {"x": B["x"] + 0.2, "y": B["x"]})
    assert sides(result, "shift")[0] == pytest.approx(counts(scores[B["x"] + 0.2 > -0.5]))


def test_weight_variations_neither_read_nor_score_again(write, monkeypatch):
    samples = [
        sb.read(write(f"{n}.root", each), define={"sf": "w"}, weight="sf", cut="y < 2") for n, each in enumerate((B, S))
    ]
    calls = []
    read, predict = TreeSource.read, sb.Model.predict
    monkeypatch.setattr(TreeSource, "read", lambda self, name: calls.append(len(self) and name) or read(self, name))
    monkeypatch.setattr(sb.Model, "predict", lambda *arguments: calls.append("score") or predict(*arguments))

    def work(systematics):
        calls.clear()
        result = search(systematics, *samples, classifier=quick(), observable=None)
        return result, [calls.count(name) for name in ("x", "w", "score")]

    result, with_weights = work(
        {
            "a": {"up": {"columns": {"w": "w_a_up"}}, "down": {"columns": {"sf": "w_a_down"}}},
            "b": {"up": {"factor": "1 + x / 9"}},
        }
    )
    assert with_weights == work({})[1]
    kept, scores = B["y"] < 2, result.model.score(samples[0])
    assert sides(result, "a") == pytest.approx(
        np.array([counts(scores, B[name][kept]) for name in ("w_a_up", "w_a_down")])
    )


def test_patterns_over_branches():
    result = search({"sf_*": {"up": {"columns": {"w": "w_*_up * 1"}}, "down": {"columns": {"w": "w_*_down"}}}})
    assert list(result.systematics) == ["sf_a", "sf_b"]
    assert sides(result, "sf_a")[1] == pytest.approx(counts(B["x"], B["w_a_down"]))
    assert sides(result, "sf_b") == pytest.approx(np.outer([1.2, 0.8], counts(B["x"])))


def test_other_trees_keep_the_nominal_sum_of_weights_and_other_files_have_their_own(write):
    fewer = {name: values[:1500] for name, values in B.items()}
    options = {"generator_weight": "w", "cross_section": 3, "luminosity": 1}
    background = sb.read(write("b.root", B, JES__1up=fewer), tree="Events", **options)
    systematics = {
        "*": {"samples": "top", "smooth": False, "up": {"tree": "*__1up"}},
        "other": {"smooth": False, "down": {"files": {"top": write("other.root", fewer)}}},
    }
    result = search(systematics, background)
    assert sides(result, "JES")[0] == pytest.approx(counts(fewer["x"]))
    assert sides(result, "other")[1] == pytest.approx(2 * counts(fewer["x"]))


def test_a_varied_tree_without_ids_follows_its_nominal_twin(write):
    signal, same = ({name: each[name] for name in "xy"} for each in (S, B))
    path = write("b.root", same, copy=same, shorter={name: values[:-1] for name, values in same.items()})
    samples = sb.read(path, tree="Events"), sb.read(write("s.root", signal))
    result = search(
        {"v": {"samples": "top", "smooth": False, "up": {"tree": "copy"}}},
        *samples,
        classifier=quick(),
        observable=None,
    )
    assert sides(result, "v")[0].tolist() == result.regions["signal_region"]["bins"]["top"]
    with pytest.raises(sb.InputError, match="cannot be matched"):
        search({"v": {"samples": "top", "up": {"tree": "shorter"}}}, *samples)


def test_another_tree_takes_its_own_friends(write):
    friends = [write(f"f{factor}.root", {"k": np.full(3000, factor)}) for factor in (1.0, 1.5)]
    background = sb.read(write("b.root", B, other=B), tree="Events", friends=friends[0], weight="k")
    result = search({"v": {"samples": "top", "up": {"tree": "other", "friends": friends[1]}}}, background)
    assert sides(result, "v")[0] == pytest.approx(1.5 * counts(B["x"]))
    with pytest.raises(sb.InputError, match="may need 'friends'"):
        search({"v": {"samples": "top", "up": {"tree": "other"}}}, background)


def test_a_variation_may_empty_a_bin_and_one_without_effect_is_pointed_out():
    systematics = {"v": {"samples": "top", "up": {"factor": "x > 0"}}, "idle": {"up": {"columns": {"y": "2 * y"}}}}
    result = search(systematics, data=gaussian(0, 3000, 3), signal=sb.Sample(S, weight=0.05))
    assert np.isfinite(result.limit.observed) and "idle has no effect" in repr(result)


def test_envelopes_and_spreads():
    factors = 1 + np.outer(B["x"], [0.1, -0.05, 0.02])
    background = sb.Sample(B | {"f": ak.from_regular(factors)})
    result = search({kind: {"samples": "top", kind: "f"} for kind in ("envelope", "spread", "hessian")}, background)
    nominal, varied = counts(B["x"]), np.array([counts(B["x"], each) for each in factors.T])
    assert sides(result, "envelope") == pytest.approx(np.array([varied.max(axis=0), varied.min(axis=0)]))
    assert sides(result, "spread")[0] == pytest.approx(nominal + varied.std(axis=0, ddof=1))
    assert sides(result, "hessian")[1] == pytest.approx(nominal - np.linalg.norm(varied - nominal, axis=0))


def test_eras_are_correlated_or_not():
    eras = {"early": sb.Sample(B, era="A", weight=0.25), "late": sb.Sample(B, era="B", weight=0.75)}
    systematics = {
        "apart": {"normalisation": 0.1, "correlated": False},
        "one": {"samples": "late", "normalisation": 0.2},
    }
    modifiers = modifiers_of(search(systematics, eras, sb.Sample(S, era="A")), "top")
    found = {name: data["hi"] for (name, kind), data in modifiers.items() if kind == "normsys"}
    assert found == pytest.approx({"apart_A": 1.025, "apart_B": 1.075, "one": 1.15})


def test_the_users_function_is_told_the_sample_and_the_variation_and_sees_shifts():
    told = set()

    def prepare(events, sample, variation):
        told.add((sample, variation))
        return {
            "x": events.x + 1,
            "z": events["2 * x"],
            "sf": np.full(len(events), 1.1 if variation == "own_up" else 1.0),
        }

    systematics = {
        "own": {"up": {}},
        "shift": {"smooth": False, "up": {"columns": {"x": "x + 0.5"}}},
        "after": {"smooth": False, "up": {"columns": {"z": "z + 1"}}},
    }
    samples = (sb.Sample(each, prepare=prepare, weight="sf") for each in (B, S))
    result = search(systematics, *samples, observable="z - x")
    assert told == {(sample, v) for sample in ("top", "signal") for v in ("nominal", "own_up", "shift_up", "after_up")}
    assert sides(result, "own")[0] == pytest.approx(1.1 * counts(B["x"] - 1))
    assert sides(result, "shift")[0] == pytest.approx(counts(B["x"] - 0.5))
    assert sides(result, "after")[0] == pytest.approx(counts(B["x"]))


def test_a_fault_in_the_users_function_is_located():
    with pytest.raises(sb.InputError, match=r"test_systematics\.py, line \d+: ZeroDivisionError"):
        search({}, sb.Sample(B, prepare=lambda *_: 1 / 0))
    with pytest.raises(sb.InputError, match="'z': it has 1 rows for 100 events"):
        search({}, sb.Sample(B, prepare=lambda *_: {"z": [1.0]}))


def test_a_hard_pull_and_a_tight_constraint_are_flagged():
    systematics = {
        "wide": {"normalisation": 0.5},
        "tilt": {"up": {"factor": "1 - 0.05 * x"}},
        "idle": {"normalisation": 0.001},
    }
    result = search(systematics, data=gaussian(-0.2, 3000, 3), signal=sb.Sample(S, weight=0.01))
    assert (
        result.flagged["wide"] == "constrained" and "pulled" in result.flagged["tilt"] and "idle" not in result.flagged
    )


@pytest.mark.parametrize(
    ("systematic", "message"),
    [
        ({"v": {"normalisation": 1.05}}, "would mean ±105%"),
        ({"v": {"normalisation": 0.1, "samples": "topp"}}, "Did you mean 'top'"),
        ({"v": {"normalisation": 0.1, "correlated": False}}, "has no 'era'"),
        ({"v": {}}, "give one of"),
        ({"v": {"up": {}}}, "'up' needs"),
        ({"v": {"up": {"columns": {"ww": "w"}}}}, "systematic 'v'.*Did you mean 'w'"),
        ({"v": {"envelope": "w"}}, "must be a list"),
        ({"v": {"up": {"files": "other.root"}}}, "replace one sample"),
        ({"v_*": {"up": {"factor": "w_*_UP"}}}, r"'w_\*_UP' matches no branch"),
    ],
)
def test_mistakes_are_explained_before_training(systematic, message, monkeypatch):
    monkeypatch.setattr(type(quick()), "train_many", lambda *_: 1 / 0)
    with pytest.raises(sb.InputError, match=message):
        search(systematic, classifier=quick())
